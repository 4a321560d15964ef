"""How complete and how recent each group's data is. These metrics count rows, and ignore weights."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config.window_calendar import parse_window_name
from rocreport.dataset import EPOCH, NEGATIVE, NO_DAY, POSITIVE, UNLABELLED, Chunk, Role
from rocreport.messages import define_message
from rocreport.metrics.registry import (
    ANY_ROWS,
    LABELLED_ROWS,
    NEGATIVE_ROWS,
    NO_NEGATIVES,
    NO_POSITIVES,
    NO_ROWS,
    POSITIVE_ROWS,
    SCORED_ROWS,
    Estimate,
    Precondition,
    metric,
    require_rows,
)
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking import Grouping
from rocreport.stats.intervals import WeightSums, compute_wilson_interval
from rocreport.text import N_

Floats = NDArray[np.float64]

REFERENCE_WINDOW_COUNT = 6
NO_LABELS_DUE = define_message("no_labels_due", "no label is due yet")
NO_EARLIER_WINDOW = define_message("no_earlier_window", "no comparable earlier window has rows")
NO_TIME_COLUMN = define_message("no_time_column", "the dataset has no time column")

_SIZE_COLUMNS = ("positives_rows", "negatives_rows", "unlabelled_rows")
EXCLUDED_ROWS, EXCLUDED_POSITIVES, EXCLUDED_NEGATIVES = map(
    pl.col, ("excluded_rows", "excluded_positives", "excluded_negatives")
)
DUE_ROWS = SCORED_ROWS - pl.col("immature_rows") + pl.col("excluded_unlabelled")


def _count_rows(chunk: Chunk, grouping: Grouping, after_day: int | None) -> Floats:
    """Return each group's rows in `chunk`: all of them, or those scored after `after_day`."""
    mask = slice(None) if after_day is None else chunk.arrays[Role.TIME] > after_day
    counts = None if chunk.count is None else chunk.count[mask]
    return np.bincount(grouping.get_group_indices(chunk)[mask], counts, grouping.size).astype(np.float64)


def _sum_row_counts(context: StatisticContext, grouping: Grouping, after_day: int | None = None) -> Floats:
    return np.sum(list(context.executor.map_collect(_count_rows, context.dataset.chunks, grouping, after_day)), axis=0)


def _get_scored_rows(context: StatisticContext) -> Floats:
    """Return the rows as [segment, window], with one column if the grouping has no windows."""
    rows = context.frame.select(SCORED_ROWS.cast(pl.Float64)).to_series().to_numpy()
    return rows.reshape(-1, context.grouping.keys["window"].n_unique())


@statistic(provides=("immature_rows",), scope="dataset")
def immature_counts(context: StatisticContext) -> StatisticOutput:
    if (last_mature_day := context.dataset.last_mature_day) is None:
        return StatisticOutput({"immature_rows": np.zeros(context.grouping.size)})
    return StatisticOutput(
        {"immature_rows": _sum_row_counts(context, context.grouping, (last_mature_day - EPOCH).days)}
    )


@statistic(
    provides=("excluded_rows", "excluded_positives", "excluded_negatives", "excluded_unlabelled"), scope="dataset"
)
def exclusion_counts(context: StatisticContext) -> StatisticOutput:
    """The rows that `missing: exclude` left out. `excluded_unlabelled` are those that lack a label of their own."""
    grouping, excluded = context.grouping, context.dataset.excluded
    counts = np.zeros((grouping.size, 3))
    if excluded is not None:
        is_grouped = grouping.contains_rows(excluded)
        if grouping.splits:
            is_grouped &= excluded.arrays[Role.TIME] != NO_DAY
        kept_codes = {column: codes[is_grouped] for column, codes in excluded.codes.items()}
        rows = Chunk(excluded.label[is_grouped], (), kept_codes)
        states = np.where(rows.label == UNLABELLED, 2, rows.label == POSITIVE)
        np.add.at(counts, (grouping.get_group_indices(rows), states), excluded.arrays[Role.COUNT][is_grouped])
    has_late_labels = context.config.datasets[context.dataset.summary.name].labels is not None
    columns = {
        "excluded_rows": counts.sum(axis=1),
        "excluded_positives": counts[:, POSITIVE],
        "excluded_negatives": counts[:, NEGATIVE],
        "excluded_unlabelled": counts[:, 2] * (not has_late_labels),
    }
    return StatisticOutput(columns)


@statistic(provides=("period_rows",), requires=_SIZE_COLUMNS, scope="dataset")
def period_totals(context: StatisticContext) -> StatisticOutput:
    """The scored rows of all segments together, in each group's window or in the whole dataset."""
    rows = _get_scored_rows(context)
    return StatisticOutput({"period_rows": np.tile(rows.sum(axis=0), rows.shape[0])})


def _predict_window_rows(context: StatisticContext, rows: Floats) -> Floats:
    """Return the median rows a day in the earlier windows, times each window's days. `rows` is [segment, window].

    A day is compared with the same weekday. The last window counts its days up to the newest row, unless it is over.
    """
    ranges = [parse_window_name(name) for name in context.dataset.categories["window"]]
    day_counts = np.array([days.day_count for days in ranges], np.float64)
    daily_rows, stride = rows / day_counts, 7 if day_counts[0] == 1 else 1
    if ranges[-1].end > context.as_of:
        day_counts[-1] = ranges[-1].intersect(None, context.dataset.summary.last_row_date).day_count
    expected = np.zeros_like(rows)
    for index in range(stride, len(ranges)):
        earlier = daily_rows[:, index - stride :: -stride][:, :REFERENCE_WINDOW_COUNT]
        expected[:, index] = np.median(earlier, axis=1) * day_counts[index]
    return expected


@statistic(
    provides=("expected_rows", "compared_rows"),
    requires=_SIZE_COLUMNS,
    scope="dataset",
    applies=lambda context: context.dataset.categories.get("window"),
)
def expected_volume(context: StatisticContext) -> StatisticOutput:
    """Each window's rows and its expected rows. A whole dataset sums the windows that have an expectation."""
    grouping, windows = context.grouping, context.dataset.categories["window"]
    if grouping.splits:
        rows = _get_scored_rows(context)
    else:
        rows = _sum_row_counts(context, grouping.split_groups("window", windows)).reshape(-1, len(windows))
    expected = _predict_window_rows(context, rows)
    columns = {"expected_rows": expected, "compared_rows": rows * (expected > 0)}
    return StatisticOutput(
        {name: values.ravel() if grouping.splits else values.sum(axis=1) for name, values in columns.items()}
    )


def _find_newest_days(chunk: Chunk, grouping: Grouping) -> NDArray[np.int32]:
    days = chunk.arrays[Role.TIME]
    newest = np.full(grouping.size, np.iinfo(days.dtype).min, days.dtype)
    np.maximum.at(newest, grouping.get_group_indices(chunk), days)
    return newest


@statistic(provides=("newest_row_age",), scope="dataset", applies=lambda context: context.dataset_plan.columns.time)
def row_ages(context: StatisticContext) -> StatisticOutput:
    """The days from each group's newest row to the as-of date, or to the end of its window or `period` if earlier."""
    grouping, period = context.grouping, context.config.datasets[context.dataset.summary.name].period
    end = min(context.as_of, (period.end if period else None) or context.as_of)
    windows = context.dataset.categories["window"] if grouping.splits else []
    end_days = [(day - EPOCH).days for day in [min(parse_window_name(name).end, end) for name in windows] or [end]]
    newest = np.max(list(context.executor.map_collect(_find_newest_days, context.dataset.chunks, grouping)), axis=0)
    return StatisticOutput({"newest_row_age": np.resize(np.array(end_days, np.float64), grouping.size) - newest})


def _estimate_share(count: pl.Expr, total: pl.Expr) -> Estimate:
    return compute_wilson_interval(WeightSums(count, count), WeightSums(total - count, total - count))


@metric(
    N_("Label coverage"),
    N_("Share of the rows whose label is due that have one."),
    direction="higher",
    kind="proportion",
    preconditions=(Precondition(SCORED_ROWS + EXCLUDED_ROWS > 0, NO_ROWS), require_rows(DUE_ROWS, NO_LABELS_DUE)),
    test="binomial",
    in_class_summary=True,
)
def label_coverage() -> Estimate:
    return _estimate_share(LABELLED_ROWS, DUE_ROWS)


@metric(
    N_("Excluded rate"),
    N_("Share of rows that were left out because a value was missing."),
    direction="lower",
    kind="proportion",
    preconditions=(require_rows(SCORED_ROWS + EXCLUDED_ROWS, NO_ROWS),),
    test="binomial",
    needs_labels=False,
    in_class_summary=True,
)
def excluded_rate() -> Estimate:
    return _estimate_share(EXCLUDED_ROWS, SCORED_ROWS + EXCLUDED_ROWS)


@metric(
    N_("Excluded rate of positives"),
    N_("Share of positives that were left out because a value was missing."),
    direction="lower",
    kind="proportion",
    preconditions=(require_rows(POSITIVE_ROWS + EXCLUDED_POSITIVES, NO_POSITIVES),),
    requires="exclusions",
    test="binomial",
)
def excluded_positive_rate() -> Estimate:
    return _estimate_share(EXCLUDED_POSITIVES, POSITIVE_ROWS + EXCLUDED_POSITIVES)


@metric(
    N_("Excluded rate of negatives"),
    N_("Share of negatives that were left out because a value was missing."),
    direction="lower",
    kind="proportion",
    preconditions=(require_rows(NEGATIVE_ROWS + EXCLUDED_NEGATIVES, NO_NEGATIVES),),
    requires="exclusions",
    test="binomial",
)
def excluded_negative_rate() -> Estimate:
    return _estimate_share(EXCLUDED_NEGATIVES, NEGATIVE_ROWS + EXCLUDED_NEGATIVES)


@metric(
    N_("Volume ratio"),
    N_("Scored rows, as a multiple of the usual number in the six windows before."),
    preconditions=(Precondition(pl.col("expected_rows") > 0, NO_EARLIER_WINDOW),),
    requires="windows",
    needs_labels=False,
    value_range=(0, np.inf),
    in_class_summary=True,
)
def volume_ratio() -> pl.Expr:
    return pl.col("compared_rows") / pl.col("expected_rows")


@metric(
    N_("Segment share"),
    N_("The segment's share of all scored rows in the same period."),
    kind="proportion",
    preconditions=(require_rows(pl.col("period_rows"), NO_ROWS),),
    requires="segments",
    test="binomial",
    needs_labels=False,
    in_class_summary=True,
)
def segment_share() -> Estimate:
    return _estimate_share(SCORED_ROWS, pl.col("period_rows"))


@metric(
    N_("Data age"),
    N_("Days from the newest row to the as-of date, or to the end of its window."),
    direction="lower",
    preconditions=(
        Precondition(pl.col("newest_row_age").is_not_null(), NO_TIME_COLUMN),
        Precondition(ANY_ROWS.condition, NO_ROWS),
    ),
    requires="time",
    needs_labels=False,
    value_range=(0, np.inf),
    in_class_summary=True,
)
def data_age_days() -> pl.Expr:
    return pl.col("newest_row_age")
