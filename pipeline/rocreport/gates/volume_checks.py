"""Default checks that the rows are recent, and that none were lost."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rocreport.config.window_calendar import DateRange, add_days, parse_window_name
from rocreport.exclusions import BEFORE_LAST_WINDOWS
from rocreport.gates.health_table import HEALTH_LEVEL, HealthRow
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.rate_checks import read_past_totals
from rocreport.gates.timeline import Timeline
from rocreport.gates.windows import get_due_day
from rocreport.messages import define_message
from rocreport.stats.count_series import WEEK_DAYS, CountSeries, DeclineRule, SpanComparison

MAX_VOLUME_RATIO = 0.7

DATA_IS_STALE = define_message(
    "data_is_stale", "The newest row is from {day}, {age:,} days before the as-of date. Later rows were not judged."
)
VOLUME_FELL = define_message(
    "volume_fell", "Rows may be missing: there are {rows:,} from {start} to {end}, where about {expected:,} are usual."
)
RUN_VOLUME_FELL = define_message(
    "run_volume_fell", "Rows may be missing: there are {rows:,}, where earlier runs had about {expected:,}."
)
LEFT_BEFORE_MATURITY = define_message(
    "left_before_maturity",
    "{rows:,} rows from {start} to {end} left the data before their labels were due, so they were never judged.",
)
WINDOW_SKIPPED = define_message(
    "window_skipped", "No run has seen rows between {start} and {end}, so that period was never judged."
)
PREVIOUS_WINDOW_DROPPED = define_message(
    "previous_window_dropped",
    "The window {window} is incomplete, and windows.last leaves out the one before it, which is therefore not judged.",
)


def check_data_age(monitored: MonitoredDataset) -> Iterator[HealthRow]:
    """Report a newest row that is over a window old, or, without windows, older than the previous run."""
    timeline, past = monitored.timeline, monitored.past
    max_age = monitored.window_days
    if max_age is None and past and past.runs:
        max_age = (monitored.plan.as_of - past.runs[-1].as_of).days
    if timeline is None or max_age is None:
        return
    age = (monitored.reference_day - timeline.last_day).days
    if age > max_age and age > (max_age := max(max_age, timeline.get_usual_gap(timeline.last_day))):
        reason = DATA_IS_STALE.with_params(
            day=timeline.last_day.isoformat(), age=(monitored.plan.as_of - timeline.last_day).days
        )
        since = add_days(timeline.last_day, 1)
        row = HealthRow("data_age_days", "warn", reason, value=age, expected=max_age, failing_since=since)
        yield replace(row, outcome="undetermined") if past and monitored.window_days else row


def _build_volume_row(span: SpanComparison, days: DateRange) -> HealthRow:
    reason = VOLUME_FELL.with_params(
        rows=round(span.observed), expected=round(span.expected), start=days.start.isoformat(), end=days.end.isoformat()
    )
    return HealthRow(
        "volume_ratio", "warn", reason, value=span.ratio, expected=1, p_value=span.p_value, failing_since=days.start
    )


def _find_daily_volume_decline(monitored: MonitoredDataset, timeline: Timeline, window_days: int) -> HealthRow | None:
    plan, selection = monitored.plan, monitored.get_windows(needs_labels=False)
    last_day = timeline.last_day
    # The days after the newest row may be the extract's lag. They count as lost once their window is over.
    window_end = parse_window_name(selection.decisive[-1]).end
    is_window_over = window_end <= selection.due_day and plan.config.expect.max_age_days is None
    if is_window_over and (window_end - last_day).days > max(timeline.get_usual_gap(last_day), window_days // 3):
        last_day = window_end
    if plan.is_as_of_day_open:
        last_day = min(last_day, add_days(plan.as_of, -1))
    series = timeline.build_volume_series(last_day)

    # Rows that were lost matter again when their window's labels fall due.
    decisive = sorted({*selection.decisive, *monitored.get_windows(needs_labels=True).decisive})
    ranges = [parse_window_name(window).intersect(timeline.first_day, last_day) for window in decisive]
    min_days = min(WEEK_DAYS, window_days)
    starts = [(days.start - timeline.first_day).days for days in ranges]
    windows = [
        (start, start + days.day_count)
        for start, days in zip(starts, ranges, strict=True)
        if days.day_count >= min_days
    ]
    step_days = monitored.step_days
    rule = DeclineRule(MAX_VOLUME_RATIO, MAX_VOLUME_RATIO, min(3, window_days), 2 * step_days, step_days)
    span = min(series.find_declines(windows, rule, HEALTH_LEVEL), key=lambda span: span.p_value, default=None)
    span = span or series.find_past_loss(monitored.list_unreviewed_spans(needs_labels=False), rule, HEALTH_LEVEL)
    return (
        _build_volume_row(span, DateRange(timeline.get_day(span.start), timeline.get_day(span.stop - 1)))
        if span
        else None
    )


def _find_total_volume_decline(totals: list[float], index: int, level: float) -> SpanComparison | None:
    """Compare `totals[index]` with the earlier totals, and require a step from the one before it."""
    series = CountSeries(np.array(totals), np.ones(len(totals)), cycle=1, is_volume=True, max_reference_periods=12)
    span = (
        series.compare_span(index, index + 1)
        if index and totals[index] < MAX_VOLUME_RATIO * totals[index - 1]
        else None
    )
    return span if span and span.ratio < MAX_VOLUME_RATIO and span.p_value <= level else None


def _find_window_volume_decline(monitored: MonitoredDataset, timeline: Timeline) -> HealthRow | None:
    """Compare whole windows, for rows that are dated in batches."""
    windows, selection = monitored.plan.config.windows, monitored.get_windows(needs_labels=False)
    assert windows
    names = sorted({windows.get_window_name(timeline.get_day(int(index))) for index in timeline.active_indices})
    totals = [timeline.sum_days(timeline.counts.received_rows, parse_window_name(name)) for name in names]
    for index, name in enumerate(names):
        is_complete = name in selection.decisive and name != selection.incomplete
        if is_complete and (span := _find_total_volume_decline(totals, index, 2 * HEALTH_LEVEL)):
            return _build_volume_row(span, parse_window_name(name))
    return None


def check_volume(monitored: MonitoredDataset) -> Iterator[HealthRow]:
    """Report a material and significant fall in the number of rows, by window or, without a time column, by run."""
    timeline, row = monitored.timeline, None
    if timeline and monitored.window_days and monitored.get_windows(needs_labels=False).decisive:
        if timeline.is_batched:
            row = _find_window_volume_decline(monitored, timeline)
        else:
            row = _find_daily_volume_decline(monitored, timeline, monitored.window_days)
    elif past_totals := read_past_totals(monitored):
        totals = past_totals.received_rows.tolist()
        if span := _find_total_volume_decline(totals, len(totals) - 1, 2 * HEALTH_LEVEL):
            reason = RUN_VOLUME_FELL.with_params(rows=round(span.observed), expected=round(span.expected))
            row = HealthRow("volume_ratio", "warn", reason, value=span.ratio, expected=1, p_value=span.p_value)
    if row:
        yield row


def check_unseen_rows(monitored: MonitoredDataset, *, needs_labels: bool) -> Iterator[HealthRow]:
    """Report due rows that precede the data, and that no earlier run could judge."""
    plan, timeline, past, summary = monitored.plan, monitored.timeline, monitored.past, monitored.dataset.summary
    selection = monitored.get_windows(needs_labels=needs_labels)
    is_truncated = summary.count_rows("excluded", BEFORE_LAST_WINDOWS.code) > 0
    if is_truncated and selection.incomplete and len(selection.decisive) == 1:
        reason = PREVIOUS_WINDOW_DROPPED.with_params(window=selection.incomplete)
        yield HealthRow("unjudged_window", "warn", reason, window=selection.incomplete)
    if not (timeline and past and past.runs and summary.first_row_date and monitored.window_days):
        return
    previous_due_day = get_due_day(plan, monitored.name, past.runs[-1].as_of, needs_labels=needs_labels)
    days = DateRange(add_days(previous_due_day, 1), add_days(summary.first_row_date, -1))
    if days.start < timeline.first_day or not days.day_count:
        return
    dates = {"start": days.start.isoformat(), "end": days.end.isoformat()}
    if row_count := timeline.sum_days(timeline.counts.scored_rows, days):
        reason = LEFT_BEFORE_MATURITY.with_params(rows=round(row_count), **dates)
        yield HealthRow("unjudged_window", "warn", reason, failing_since=days.start)
    elif days.day_count >= max(monitored.window_days - 3, 1):
        gap = timeline.find_gap(days)
        if gap.day_count - 1 > max(
            timeline.get_usual_gap(gap.start), 1.5 * monitored.window_days * timeline.is_batched
        ):
            yield HealthRow("unjudged_window", "warn", WINDOW_SKIPPED.with_params(**dates), failing_since=days.start)
