"""Default checks that each gate judged the rows that were due."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.config.policy import Gate
from rocreport.config.window_calendar import parse_window_name
from rocreport.gates.group_lists import WHOLE_DATASET, format_groups, list_group_params
from rocreport.gates.health_table import HealthRow
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.rate_checks import describe_last_label
from rocreport.gates.timeline import MIN_EXPECTED_ROWS
from rocreport.messages import Message, Parameter, define_message
from rocreport.metrics.daily_counts import Counts
from rocreport.results.group_keys import IS_OVERALL, OVERALL
from rocreport.stats.count_series import CountSeries

ABSENCE_LEVEL = 0.001
"""Below this p-value, chance does not explain a window that has no labels, or none of one class."""
MAX_UNJUDGED_ROW_SHARE = 0.1
_MIN_USUAL_SEGMENT_ROWS = 15
_IS_DECIDED = pl.col("outcome") != "undetermined"
_SEGMENT_KEYS = ["segment_by", "segment"]

NOTHING_JUDGED = define_message("gate_judged_nothing", "The gate “{gate}” could not judge {period}: {cause}.")
NO_DUE_WINDOW = define_message("no_due_window", "no window is due yet")
WINDOW_LOST = define_message(
    "window_lost",
    "The gate “{gate}” could not judge {period}: {cause}, although earlier windows show that there should be some."
    "{last_label}",
)
GROUPS_UNJUDGED = define_message(
    "groups_unjudged",
    "In {period}, the gate “{gate}” could not judge {count} of {group_count:,} groups, which hold {share:.0%} of the "
    "rows: {groups}{total}.",
)
SEGMENTS_UNJUDGED = define_message(
    "segments_unjudged",
    "In {period}, the gate “{gate}” had no rows to judge for {groups}{total}, which used to have some.",
)


def _is_absence_significant(counts: Counts, exposure: Counts, start: int, stop: int) -> bool:
    """Return whether `counts` is zero from `start` to `stop`, in a run of zeros that chance does not explain."""
    earlier = np.flatnonzero(counts[:start])
    if counts[start:stop].any() or not exposure[start:stop].any() or not earlier.size:
        return False
    span = CountSeries(counts, exposure).compare_span(int(earlier[-1]) + 1, stop)
    return span is not None and span.p_value <= ABSENCE_LEVEL


def _is_window_lost(monitored: MonitoredDataset, window: str, *, needs_labels: bool) -> bool:
    """Return whether the earlier windows show that `window` should have the rows, labels or class that it lacks."""
    timeline = monitored.timeline
    assert timeline
    days = monitored.get_windows(needs_labels=needs_labels).get_due_days(window)
    counts, (start, stop) = timeline.counts, timeline.get_span(days)
    if not counts.received_rows[start:stop].any():
        # A gap no longer than a usual weekend may be a holiday.
        gap = timeline.find_gap(days)
        is_long_gap = gap.day_count - 1 > timeline.get_usual_gap(gap.start, any_weekday=True) + 1
        return (
            start > 0
            and is_long_gap
            and float(counts.received_rows[:start].mean()) * days.day_count >= MIN_EXPECTED_ROWS
        )
    rates = [(counts.scored_rows, counts.received_rows)]
    if needs_labels:
        negatives = counts.labelled_rows - counts.positives
        rates += [(counts.labelled_rows, counts.due_rows)]
        rates += [(counts.positives, counts.labelled_rows), (negatives, counts.labelled_rows)]
    return any(_is_absence_significant(*rate, start, stop) for rate in rates)


def _check_undecided_period(
    monitored: MonitoredDataset, gate: Gate, rows: pl.DataFrame, window: str | None
) -> HealthRow | None:
    """Return the outcome of a decisive period in which `gate` decided no group."""
    cause = Message.decode(rows["reason"][0])
    reason = NOTHING_JUDGED.with_params(gate=gate.title, period=window or WHOLE_DATASET, cause=cause)
    if window is None:
        return HealthRow("unjudged_groups", "undetermined", reason, gate=gate.title)
    needs_labels = monitored.plan.get_metric(gate.metric).needs_labels
    since = parse_window_name(window).start
    row = HealthRow("unjudged_window", "warn", reason, window=window, gate=gate.title, failing_since=since)
    if rows["value"].is_null().all() and _is_window_lost(monitored, window, needs_labels=needs_labels):
        last_label = describe_last_label(monitored) if needs_labels else ""
        return replace(
            row, outcome="undetermined", reason=WINDOW_LOST.with_params(**reason.params, last_label=last_label)
        )
    if window == monitored.get_windows(needs_labels=needs_labels).incomplete:
        return None  # Its predecessor is decisive, and it will be judged again when it is complete.
    is_unconfirmed = rows.select((IS_OVERALL & pl.col("is_judged")).any()).item()
    return replace(row, outcome="undetermined") if is_unconfirmed else row


def _find_stopped_segments(rows: pl.DataFrame, window: str) -> pl.DataFrame:
    """Return the segments that had rows in every window until they stopped, and have none in `window`."""
    by_window = rows.filter(pl.col("window") <= window).filter(pl.col("received_rows").sum().over("window") > 0)
    has_rows = pl.col("received_rows").sort_by("window") > 0
    return (
        by_window.group_by(_SEGMENT_KEYS, maintain_order=True)
        .agg(
            has_stopped=(has_rows.rle_id().max() == 2 - has_rows.first().cast(pl.UInt32)) & ~has_rows.last(),
            usual_rows=pl.col("received_rows").filter(pl.col("received_rows") > 0).mean(),
        )
        .filter("has_stopped", pl.col("usual_rows") >= _MIN_USUAL_SEGMENT_ROWS)
    )


def _name_undecided_groups(
    monitored: MonitoredDataset, rows: pl.DataFrame, undecided: pl.DataFrame
) -> dict[str, Parameter]:
    """Name the `undecided` segments or, overall, the classes or challengers whose `rows` are undecided."""
    if rows["segment_by"][0] != OVERALL:
        return format_groups(monitored.plan.config, undecided)
    names = rows.filter(~_IS_DECIDED).select(pl.coalesce("class", "model").unique(maintain_order=True)).to_series()
    return list_group_params(names.to_list(), len(names))


def _check_undecided_groups(
    monitored: MonitoredDataset, gate: Gate, all_rows: pl.DataFrame, rows: pl.DataFrame, window: str | None
) -> HealthRow | None:
    """Warn if `gate` left most groups, a tenth of the rows, or a segment that used to have rows undecided."""
    config, period = monitored.plan.config, window or WHOLE_DATASET
    for (segment_by,), segmentation in rows.group_by("segment_by", maintain_order=True):
        groups = segmentation.group_by(_SEGMENT_KEYS, maintain_order=True).agg(
            pl.col("received_rows").max(), is_decided=_IS_DECIDED.all()
        )
        if groups["is_decided"].all():
            continue
        populated = groups.filter(pl.col("received_rows") > 0)
        undecided = populated.filter(~pl.col("is_decided")).sort("received_rows", descending=True, maintain_order=True)
        share = float(undecided["received_rows"].sum()) / max(float(populated["received_rows"].sum()), 1)
        row = None
        if 2 * undecided.height > populated.height or share >= MAX_UNJUDGED_ROW_SHARE:
            if segment_by == OVERALL:
                populated = segmentation.unique(["model", "class"])
            params = _name_undecided_groups(monitored, segmentation, undecided) | {
                "group_count": populated.height,
                "share": round(share, 6),
            }
            row = GROUPS_UNJUDGED.with_params(gate=gate.title, period=period, **params)
        elif window and populated.height < groups.height:
            stopped = _find_stopped_segments(all_rows.filter(segment_by=segment_by), window)
            if stopped.height:
                row = SEGMENTS_UNJUDGED.with_params(gate=gate.title, period=period, **format_groups(config, stopped))
        if row:
            return HealthRow("unjudged_groups", "warn", row, window=window, gate=gate.title, value=share)
    return None


def _add_received_rows(rows: pl.DataFrame, metrics: pl.DataFrame) -> pl.DataFrame:
    """Add `received_rows`: each group's scored and excluded rows, which are the support of `excluded_rate`."""
    keys = [*_SEGMENT_KEYS, "window"]
    sizes = metrics.filter(metric="excluded_rate").select(*keys, received_rows="support").unique(keys)
    joined = rows.join(sizes, keys, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(pl.col("received_rows").fill_null(pl.col("scored_rows")))


def check_gate_coverage(monitored: MonitoredDataset, gate: Gate, rows: pl.DataFrame) -> Iterator[HealthRow]:
    """Report what `gate` left undecided. `rows` are its evaluated rows for the dataset."""
    decisive = rows.filter("decisive")
    is_decided = decisive.select(_IS_DECIDED).to_series()
    if not is_decided.any():
        cause = Message.decode(decisive["reason"][0]) if decisive.height else NO_DUE_WINDOW
        period = (decisive["window"][0] if decisive.height else None) or WHOLE_DATASET
        reason = NOTHING_JUDGED.with_params(gate=gate.title, period=period, cause=cause)
        yield HealthRow("unjudged_groups", "undetermined", reason, gate=gate.title)
    elif not is_decided.all():
        rows = _add_received_rows(rows, monitored.metrics)
        for period_rows in rows.filter("decisive").partition_by("window", maintain_order=True):
            window, row = period_rows["window"][0], None
            if period_rows.filter(_IS_DECIDED).is_empty():
                row = _check_undecided_period(monitored, gate, period_rows, window)
            elif not period_rows["incomplete"][0]:
                row = _check_undecided_groups(monitored, gate, rows, period_rows, window)
            if row:
                yield row
