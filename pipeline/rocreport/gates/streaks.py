"""How long a check has been breaching its bound: the consecutive periods, and the first of them."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from rocreport.config.policy import Gate
from rocreport.config.window_calendar import add_days, parse_window_name
from rocreport.gates.scope import SERIES_KEYS
from rocreport.planning import RunPlan
from rocreport.results.past_runs import PastRun, PastRuns

_WINDOW, _BREACH = pl.col("window"), pl.col("breach")
_PERIOD_COLUMNS = [*SERIES_KEYS, "window", "as_of", "breach", "failing_since"]
_FIRST_BATCH_RUNS = 4
_MAX_BATCH_RUNS = 64


def _read_past_periods(
    past: PastRuns, runs: Sequence[PastRun], gate: Gate, series: pl.DataFrame, window: str | None
) -> pl.DataFrame:
    """Return the judged rows of `series` in `runs`: whole datasets, and windows of the same length as `window`.

    A past breach counts only if its value is also beyond the current bound, or was suppressed for privacy.
    """
    name_patterns = pl.Series([window], dtype=pl.String).str.replace_all(r"\d", "0").drop_nulls().to_list()
    is_comparable = pl.all_horizontal(
        pl.col("gate") == gate.title,
        pl.col("metric") == gate.metric,
        pl.col("outcome") != "undetermined",
        pl.col("segment").is_in(series["segment"].unique().implode()),
        _WINDOW.is_null() | _WINDOW.str.replace_all(r"\d", "0").is_in(name_patterns),
    )
    lower_bound, upper_bound = (pl.lit(bound, pl.Float64) for bound in (gate.min, gate.max))
    is_beyond = pl.when(side="max").then(pl.col("value") > upper_bound).otherwise(pl.col("value") < lower_bound)
    return (
        past.read_table("gates", runs, is_comparable)
        .join(series, SERIES_KEYS, "semi", nulls_equal=True)
        .with_columns(_BREACH & is_beyond.fill_null(pl.col("value").is_null()))
        .select(_PERIOD_COLUMNS)
    )


def _deduplicate_periods(periods: pl.DataFrame) -> pl.DataFrame:
    """Keep the latest judgement of each period, which is a window or, for a whole dataset, an as-of date."""
    keys = [*SERIES_KEYS, "window", "period"]
    return (
        periods.with_columns(period=pl.coalesce(_WINDOW, pl.col("as_of").cast(pl.String)))
        .with_columns(pl.col("failing_since").min().over(keys))
        .sort("period", "as_of")
        .unique(keys, keep="last", maintain_order=True)
    )


def _label_streaks(periods: pl.DataFrame, first_current_window: str | None) -> pl.DataFrame:
    """Add `streak`, `since` (its first day) and `is_open` (whether it reaches back to the first known period).

    A window before `first_current_window` belongs to an earlier version of the model, and continues no streak.
    """
    windows = periods["window"].drop_nulls().unique()
    window_start = _WINDOW.replace_strict(
        {window: parse_window_name(window).start for window in windows}, default=None, return_dtype=pl.Date
    )
    old_window = pl.when(pl.lit(first_current_window, pl.String) > _WINDOW).then(_WINDOW)
    series = [*SERIES_KEYS, "is_whole", "old_window"]
    return (
        periods.with_columns(
            is_whole=_WINDOW.is_null(), old_window=old_window, start=pl.coalesce(window_start, "as_of")
        )
        .with_columns(streak_id=(~_BREACH).cum_sum().over(series))
        .with_columns(is_open=pl.col("streak_id") == 0)
        .with_columns(
            streak=_BREACH.cum_sum().over(*series, "streak_id"),
            # A streak that reaches the first known period began no later than the history recorded.
            since=pl.when(_BREACH)
            .then(pl.min_horizontal("start", pl.when("is_open").then("failing_since")))
            .cum_min()
            .over(*series, "streak_id"),
        )
    )


def _join_streaks(rows: pl.DataFrame, streaks: pl.DataFrame, as_of: date) -> pl.DataFrame:
    """Add `streak`, `is_open` and `failing_since` to `rows`.

    With windows, a whole dataset has the streak of its latest judged window that is due and not early.
    """
    keys = [*SERIES_KEYS, "is_whole", "period"]
    own_streaks = streaks.select(*keys, "streak", "is_open", failing_since="since")
    rows = rows.with_columns(is_whole=_WINDOW.is_null(), period=pl.coalesce(_WINDOW, pl.lit(as_of.isoformat())))
    rows = rows.join(own_streaks, keys, "left", nulls_equal=True, maintain_order="left")
    if rows["window"].is_not_null().any():
        last_window = _WINDOW.filter(pl.col("decisive") & ~pl.col("is_early")).max()
        window_streaks = (
            streaks.join(rows.group_by("dataset").agg(last_window=last_window), "dataset", maintain_order="left")
            .filter(pl.col("last_window") >= _WINDOW)
            .group_by(SERIES_KEYS)
            .agg(window_streak=pl.col("streak").last(), is_window_open=pl.col("is_open").last())
        )
        rows = rows.join(window_streaks, SERIES_KEYS, "left", nulls_equal=True, maintain_order="left").with_columns(
            streak=pl.when("is_whole").then("window_streak").otherwise("streak"),
            is_open=pl.when("is_whole").then("is_window_open").otherwise("is_open"),
        )
    return rows.with_columns(pl.col("streak").fill_null(0))


def count_consecutive_breaches(rows: pl.DataFrame, gate: Gate, plan: RunPlan, past: PastRuns | None) -> pl.DataFrame:
    """Add `streak`, the number of consecutive breaches up to each window or run, and `failing_since`.

    A period that could not be judged neither extends nor ends a streak. The history supplies the periods that the
    data does not hold. It is read from the newest run backward, and only until every decisive streak is settled.
    """
    no_date = pl.lit(None, pl.Date)
    series = rows.filter("breach").select(SERIES_KEYS).unique()
    if series.is_empty():
        return rows.with_columns(streak=0, failing_since=no_date)
    periods = (
        rows.filter("is_judged")
        .join(series, SERIES_KEYS, "semi", nulls_equal=True)
        .with_columns(as_of=plan.as_of, failing_since=no_date)
        .select(_PERIOD_COLUMNS)
    )
    first_current_window = None
    if past and past.last_run_of_other_version and plan.config.windows:
        first_current_window = plan.config.windows.get_window_name(add_days(past.last_run_of_other_version.as_of, 1))
    any_window = rows.select(_WINDOW.max()).item()
    unread, batch_size = list(past.same_version_runs) if past else [], _FIRST_BATCH_RUNS
    while True:
        if past and unread:
            past_periods = _read_past_periods(past, unread[-batch_size:], gate, series, any_window)
            periods = pl.concat([periods.select(_PERIOD_COLUMNS), past_periods])
            unread, batch_size = unread[:-batch_size], min(2 * batch_size, _MAX_BATCH_RUNS)
        periods = _deduplicate_periods(periods)
        counted = _join_streaks(rows, _label_streaks(periods, first_current_window), plan.as_of)
        unsettled = counted.filter("decisive", "breach", "is_open", pl.col("streak") < gate.consecutive)
        if not unread or unsettled.is_empty() or gate.consecutive == 1:
            break
        series = unsettled.select(SERIES_KEYS).unique()
    # Without a history, nothing tells how long a whole dataset has been failing.
    is_known = pl.lit(past is not None) | _WINDOW.is_not_null()
    return counted.with_columns(failing_since=pl.when(is_known & _BREACH).then("failing_since"))
