"""Default checks that no segment has stopped, shrunk, or lost its labels or scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.config.data import SegmentColumn
from rocreport.config.window_calendar import DateRange
from rocreport.gates.health_table import HEALTH_LEVEL, HealthRow
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.rate_checks import RateCheck, describe_days, find_decline, list_decisive_spans
from rocreport.gates.timeline import Timeline
from rocreport.messages import Parameter, define_message
from rocreport.metrics.daily_counts import Counts, get_counted_days
from rocreport.results.group_keys import IS_OVERALL, encode_segment_key, format_segment, format_segment_condition
from rocreport.stats.count_series import WEEK_DAYS, CountSeries, DeclineRule

MAX_SEGMENT_DAYS = 1_000_000
"""A column with more values times days than this is not followed by day."""
MAX_FOLLOWED_SEGMENTS = 200
"""Of one column's segments, only the largest are followed by day."""
_MIN_EXPECTED_SEGMENT_ROWS = 15
_MAX_SEGMENT_ROWS = 20

SEGMENT_SHRANK = define_message(
    "segment_shrank", "The segment {segment} has {value:.1%} of {rows}, against the usual {expected:.1%}."
)
SEGMENT_STOPPED = define_message(
    "segment_stopped", "The segment {segment} has had no rows since {day}. It used to have {expected:.1%} of them."
)
SEGMENT_LEFT_BASELINE = define_message(
    "segment_left_baseline", "The segment {segment} has no rows. In the baseline it had {expected:.1%} of them."
)
SEGMENT_LEFT_RUN = define_message(
    "segment_left_run", "The segment {segment} has no rows. In the previous run it had {expected:.1%} of them."
)


def _find_share_decline(
    monitored: MonitoredDataset, timeline: Timeline, total_rows: Counts, level: float, segment: str
) -> HealthRow | None:
    """Return a row if the segment's share has fallen because its own rows fell, and not because others grew."""
    rows = timeline.counts.received_rows
    series = CountSeries(rows, total_rows)
    windows = list_decisive_spans(monitored, timeline, needs_labels=False)
    step_days = monitored.step_days
    rules = [DeclineRule(0.1, 0.1), DeclineRule(0.6, 0.6, max_trailing_periods=2 * step_days, step_periods=step_days)]
    declines = [span for rule in rules for span in series.find_declines(windows, rule, level)]
    for span in sorted(declines, key=lambda span: (span.start, span.p_value)):
        earlier_rows = rows[max(span.start - step_days, 0) : span.start]
        if earlier_rows.any() and rows[span.start : span.stop].mean() > 0.75 * earlier_rows.mean():
            continue
        days = DateRange(timeline.get_day(span.start), timeline.get_day(span.stop - 1))
        value, expected = span.observed / span.exposure, span.expected / span.exposure
        params: dict[str, Parameter] = {"segment": segment, "expected": round(expected, 6)}
        reason = SEGMENT_SHRANK.with_params(**params, value=round(value, 6), rows=describe_days(days))
        since = days.start
        if not rows[span.start :].any():
            last_index = int(timeline.active_indices[-1])
            reason = SEGMENT_STOPPED.with_params(**params, day=timeline.get_day(last_index).isoformat())
            since = timeline.get_day(last_index + 1)
        return HealthRow(
            "segment_share", "warn", reason, value=value, expected=expected, p_value=span.p_value, failing_since=since
        )
    return None


def check_segment_rates(
    monitored: MonitoredDataset, checks: Sequence[RateCheck], *, include_shares: bool
) -> Iterator[HealthRow]:
    """Follow the segments of each segment column by day, and yield the first decline that each one shows."""
    days = get_counted_days(monitored.dataset)
    if days is None or days.day_count < 2 or not (checks or include_shares):
        return
    columns: list[SegmentColumn] = list(
        dict.fromkeys(part for parts in monitored.plan.config.segments for part in parts)
    )
    for column in columns:
        values = monitored.dataset.categories[column]
        if len(values) < 2 or len(values) * days.day_count > MAX_SEGMENT_DAYS:
            continue
        counts = monitored.count_daily_rows(column)
        largest = np.sort(np.argsort(-counts.received_rows.sum(axis=1), kind="stable")[:MAX_FOLLOWED_SEGMENTS])
        level = HEALTH_LEVEL / len(columns) / largest.size
        for index in largest:
            timeline = Timeline(days.start, counts.select_segment(index))
            name = format_segment_condition([column.column], [values[index]])
            row = None
            if include_shares:
                row = _find_share_decline(monitored, timeline, monitored.counts.received_rows, level, name)
            for check in checks:
                row = row or find_decline(monitored, check, timeline, level, name)
            if row:
                yield replace(row, segment_by=column.column, segment=encode_segment_key([values[index]]))


def check_vanished_segments(monitored: MonitoredDataset) -> Iterator[HealthRow]:
    """Report the segments with no rows at all, of which the baseline or the previous run predicts many."""
    config, past, row_counts = monitored.plan.config, monitored.past, monitored.counts.scored_rows
    # A segment may be absent on some weekdays, so less than a week of rows shows nothing.
    if not config.segments or (monitored.timeline and row_counts.size < WEEK_DAYS and monitored.window_days == 1):
        return
    is_size = pl.col("window").is_null() & (pl.col("metric") == "scored_rows")
    references = [(SEGMENT_LEFT_BASELINE, monitored.baseline_metrics)]
    if past and past.runs:
        previous = past.read_table("metrics", past.runs[-1:], is_size & (pl.col("dataset") == monitored.name))
        references.append((SEGMENT_LEFT_RUN, previous))
    keys = ["segment_by", "segment"]
    known = monitored.metrics.filter(pl.col("window").is_null()).select(keys).unique()
    for message, metrics in references:
        if metrics is None:
            continue
        vanished = (
            metrics.filter(is_size)
            .unique(keys, maintain_order=True)
            .select(*keys, share=pl.col("value") / pl.col("value").filter(IS_OVERALL).first())
            .filter(
                pl.col("segment_by").is_in(list(config.segmentations)),
                pl.col("share") * row_counts.sum() >= _MIN_EXPECTED_SEGMENT_ROWS,
            )
            .join(known, keys, "anti", maintain_order="left")
            .sort("share", descending=True, maintain_order=True)
        )
        known = pl.concat([known, vanished.select(keys)])
        for segment_by, segment, share in vanished.head(_MAX_SEGMENT_ROWS).iter_rows():
            reason = message.with_params(segment=format_segment(config, segment_by, segment), expected=round(share, 6))
            yield HealthRow("segment_share", "warn", reason, segment_by, segment, value=0, expected=share)
