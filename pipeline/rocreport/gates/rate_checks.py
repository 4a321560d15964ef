"""Default checks that labels have not thinned out, and exclusions have not risen.

Each is a rate that is compared with the earlier days of the same group, the earlier runs, and the baseline.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from rocreport.config.policy import HealthCheckName
from rocreport.config.window_calendar import DateRange
from rocreport.gates.group_lists import WHOLE_DATASET
from rocreport.gates.health_table import HEALTH_LEVEL, HealthRow
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.timeline import Timeline
from rocreport.messages import Message, Parameter, define_message
from rocreport.metrics.daily_counts import Counts, RowCounts
from rocreport.results.group_keys import IS_WHOLE_DATASET
from rocreport.stats.count_series import CountSeries, DeclineRule, SpanComparison, compute_decline_p_value

MAX_PAST_RUNS = 30
_MIN_JUDGED_SHARE = 0.5

DAYS = define_message("rows_of_days", "the rows from {start} to {end}")
ONE_DAY = define_message("rows_of_day", "the rows of {day}")
SEGMENT_DAYS = define_message("rows_of_segment", "{rows} with {segment}")
LAST_LABEL = define_message("last_label", " The newest row with a label is from {day}.")
LABELS_FELL = define_message(
    "labels_fell", "Labels are missing: {value:.0%} of {rows} have one, against the usual {expected:.0%}.{last_label}"
)
LABELS_BELOW_BASELINE = define_message(
    "labels_below_baseline",
    "Labels are missing: {value:.0%} of {rows} have one, against {expected:.0%} in the baseline.{last_label}",
)
FEW_LABELS = define_message("few_labels", "Only {value:.0%} of the rows that should have a label have one.{last_label}")
POSITIVES_FELL = define_message(
    "positives_fell",
    "Labels may be missing: {value:.2%} of {rows} are positive, against the usual {expected:.2%}.{last_label}",
)
EXCLUSIONS_ROSE = define_message(
    "exclusions_rose", "Missing values left {value:.0%} of {rows} out, against the usual {expected:.0%}."
)
MANY_EXCLUSIONS = define_message("many_exclusions", "Missing values left {value:.0%} of the rows out.")
UNEVEN_EXCLUSIONS = define_message(
    "uneven_exclusions",
    "Missing values left out {positive_rate:.0%} of the positives but {negative_rate:.0%} of the negatives in {rows}, "
    "so the figures may be biased.",
)


@dataclass(frozen=True)
class RateCheck:
    name: HealthCheckName
    get_counts: Callable[[RowCounts], tuple[Counts, Counts]]
    """Returns the numerator, whose decline is the fault, and the denominator."""
    rule: DeclineRule
    message: Message
    needs_labels: bool = True
    is_complement: bool = False
    """Whether the reported value is one minus the rate."""
    undetermined_ratio: float = 0.0
    """Below this share of the usual rate in a decisive window, the outcome is `undetermined`."""


LABEL_COVERAGE = RateCheck(
    "label_coverage",
    lambda counts: (counts.labelled_rows, counts.due_rows),
    DeclineRule(max_window_ratio=0.9, max_trailing_ratio=0.75),
    LABELS_FELL,
    undetermined_ratio=0.5,
)
KEPT_RATE = RateCheck(
    "excluded_rate",
    lambda counts: (counts.scored_rows, counts.received_rows),
    DeclineRule(max_window_ratio=0.95, max_trailing_ratio=0.9),
    EXCLUSIONS_ROSE,
    needs_labels=False,
    is_complement=True,
)
POSITIVE_COLLAPSE = RateCheck(
    "positive_labels",
    lambda counts: (counts.positives, counts.labelled_rows),
    DeclineRule(max_window_ratio=0.25, max_trailing_ratio=0.25),
    POSITIVES_FELL,
)


def list_rate_checks(monitored: MonitoredDataset) -> list[RateCheck]:
    checks = [KEPT_RATE]
    if monitored.expects_labels:
        checks.append(LABEL_COVERAGE)
    if monitored.expects_labels and not monitored.plan.is_multiclass:
        if not monitored.infers_negatives:
            return [*checks, POSITIVE_COLLAPSE]
        # Here the positives are the label feed. A seasonal positive rate moves gradually, and a broken feed in a step.
        step_rule = DeclineRule(0.7, 0.7, step_periods=monitored.step_days)
        checks += [replace(POSITIVE_COLLAPSE, undetermined_ratio=0.25), replace(POSITIVE_COLLAPSE, rule=step_rule)]
    return checks


def describe_days(days: DateRange) -> Message:
    if days.start == days.end:
        return ONE_DAY.with_params(day=days.start.isoformat())
    return DAYS.with_params(start=days.start.isoformat(), end=days.end.isoformat())


def describe_last_label(monitored: MonitoredDataset) -> Parameter:
    day = monitored.dataset.summary.last_labelled_row_date
    return LAST_LABEL.with_params(day=day.isoformat()) if day else ""


def list_decisive_spans(
    monitored: MonitoredDataset, timeline: Timeline, *, needs_labels: bool
) -> list[tuple[int, int]]:
    selection = monitored.get_windows(needs_labels=needs_labels)
    spans = [timeline.get_span(selection.get_due_days(window)) for window in selection.decisive]
    return [(start, stop) for start, stop in spans if start < stop]


def _build_row(
    monitored: MonitoredDataset, check: RateCheck, span: SpanComparison, rows: Message, since: date | None
) -> HealthRow:
    value, expected = span.observed / span.exposure, span.expected / span.exposure
    if check.is_complement:
        value, expected = 1 - value, 1 - expected
    params: dict[str, Parameter] = {"value": round(value, 6), "expected": round(expected, 6), "rows": rows}
    if check.needs_labels:
        params["last_label"] = describe_last_label(monitored)
    reason = check.message.with_params(**params)
    return HealthRow(
        check.name, "warn", reason, value=value, expected=expected, p_value=span.p_value, failing_since=since
    )


def find_decline(
    monitored: MonitoredDataset, check: RateCheck, timeline: Timeline, level: float, segment: str | None = None
) -> HealthRow | None:
    """Return the most significant decline of `check` in the decisive windows or up to the last due day."""
    counts, exposure = check.get_counts(timeline.counts)
    if np.array_equal(counts, exposure):
        return None
    stop = int(np.flatnonzero(exposure)[-1]) + 1
    series = CountSeries(counts[:stop], exposure[:stop])
    spans = list_decisive_spans(monitored, timeline, needs_labels=check.needs_labels)
    windows = [(start, min(end, stop)) for start, end in spans if start < stop]
    declines = list(series.find_declines(windows, check.rule, level))
    span = min(declines, key=lambda span: (span.p_value, span.start), default=None)
    if span is None and segment is None:
        earlier_spans = monitored.list_unreviewed_spans(needs_labels=check.needs_labels)
        span = series.find_past_loss([each for each in earlier_spans if each[1] <= stop], check.rule, level)
        if span is None and earlier_spans and check.name != "positive_labels":
            span = series.find_initial_loss(min(earlier_spans[-1][1], stop), check.rule.max_window_ratio, level)
    if span is None:
        return None
    days = DateRange(timeline.get_day(span.start), timeline.get_day(span.stop - 1))
    rows = SEGMENT_DAYS.with_params(rows=describe_days(days), segment=segment) if segment else describe_days(days)
    row = _build_row(monitored, check, span, rows, days.start)
    # The verdict is undetermined only if the loss covers a whole decisive window or, without windows, a month.
    lost_spans = [window for window in windows if any(each.start <= window[0] < each.stop for each in declines)]
    if not monitored.window_days and stop - span.start >= monitored.step_days:
        lost_spans = [(span.start, stop)]
    usual_rate = span.expected / span.exposure
    is_lost = any(
        counts[start:end].sum() < check.undetermined_ratio * usual_rate * exposure[start:end].sum()
        for start, end in lost_spans
    )
    return replace(row, outcome="undetermined") if is_lost and segment is None else row


def read_past_totals(monitored: MonitoredDataset) -> RowCounts | None:
    """Return the totals of the last runs and then of this one, for a dataset that has no time column."""
    if monitored.past is None or monitored.timeline is not None:
        return None
    is_total = pl.col("day").is_null() & (pl.col("dataset") == monitored.name)
    earlier = monitored.past.read_table("daily_counts", monitored.past.runs[-MAX_PAST_RUNS:], is_total)
    if earlier.is_empty():
        return None
    totals = RowCounts.from_frame(earlier.sort("as_of")).to_dict()
    return RowCounts(**{name: np.append(totals[name], counts) for name, counts in monitored.counts.to_dict().items()})


def _compare_with_past_runs(monitored: MonitoredDataset, check: RateCheck, totals: RowCounts) -> HealthRow | None:
    series = CountSeries(*check.get_counts(totals), cycle=1)
    run_count = series.counts.size
    span = series.compare_span(run_count - 1, run_count)
    if span is None or span.ratio >= check.rule.max_window_ratio or span.p_value > HEALTH_LEVEL:
        return None
    row = _build_row(monitored, check, span, WHOLE_DATASET, None)
    return replace(row, outcome="undetermined") if span.ratio < check.undetermined_ratio else row


def _get_baseline_rate(monitored: MonitoredDataset, check: RateCheck) -> tuple[float, float] | None:
    """Return the baseline's numerator and rate for `check`, or None if it has none that can be compared."""
    if monitored.baseline_metrics is None:
        return None
    values = dict(monitored.baseline_metrics.filter(IS_WHOLE_DATASET).select("metric", "value").reverse().iter_rows())
    count, rate = values.get("rows"), values.get("label_coverage")
    if check is KEPT_RATE:
        excluded_rate = values.get("excluded_rate")
        count, rate = values.get("scored_rows"), None if excluded_rate is None else 1 - excluded_rate
    elif check.name == "positive_labels":
        # A baseline is often a sample with another class balance, so it serves only where nothing else can.
        is_only_reference = monitored.infers_negatives and monitored.timeline is None and "positive_rows" not in values
        count, rate = values.get("positives"), values.get("positive_rate") if is_only_reference else None
    return (count, rate) if count and rate else None


def _compare_totals(monitored: MonitoredDataset, check: RateCheck) -> HealthRow | None:
    """Compare the whole dataset's rate with the baseline's, and then with `_MIN_JUDGED_SHARE`."""
    count, exposure = (float(counts.sum()) for counts in check.get_counts(monitored.totals))
    if count == exposure:
        return None
    if baseline := _get_baseline_rate(monitored, check):
        baseline_count, baseline_rate = baseline
        if count < check.rule.max_window_ratio * baseline_rate * exposure:
            p_value = compute_decline_p_value(count, exposure, baseline_count, baseline_count / baseline_rate)
            if p_value <= HEALTH_LEVEL:
                span = SpanComparison(0, 1, count, baseline_rate * exposure, exposure, p_value)
                named = replace(check, message=LABELS_BELOW_BASELINE) if check is LABEL_COVERAGE else check
                row = _build_row(monitored, named, span, WHOLE_DATASET, None)
                # With several windows, the dataset's own earlier windows define the usual coverage.
                is_usual = check is LABEL_COVERAGE and monitored.metrics["window"].drop_nulls().n_unique() < 2
                return (
                    replace(row, outcome="undetermined") if is_usual and span.ratio < check.undetermined_ratio else row
                )
    rate = count / exposure
    if check is LABEL_COVERAGE and rate <= _MIN_JUDGED_SHARE:
        reason = FEW_LABELS.with_params(value=round(rate, 6), last_label=describe_last_label(monitored))
        return HealthRow(check.name, "warn", reason, value=rate)
    if check is KEPT_RATE and rate <= _MIN_JUDGED_SHARE:
        return HealthRow(check.name, "warn", MANY_EXCLUSIONS.with_params(value=round(1 - rate, 6)), value=1 - rate)
    return None


def check_overall_rates(monitored: MonitoredDataset, checks: Sequence[RateCheck]) -> Iterator[HealthRow]:
    """Yield at most one row for each check's name: the first of its comparisons that finds a decline."""
    past_totals = read_past_totals(monitored)
    reported = set()
    for check in checks:
        if check.name in reported:
            continue
        row = None
        if monitored.timeline:
            row = find_decline(monitored, check, monitored.timeline, HEALTH_LEVEL)
        elif past_totals:
            row = _compare_with_past_runs(monitored, check, past_totals)
        if row := row or _compare_totals(monitored, check):
            reported.add(check.name)
            yield row


def check_uneven_exclusions(monitored: MonitoredDataset) -> Iterator[HealthRow]:
    """Warn if the classes' exclusion rates differ by 5 points, significantly, overall or in a decisive window."""
    spans = [(WHOLE_DATASET, monitored.totals, slice(None))]
    if timeline := monitored.timeline:
        for start, stop in list_decisive_spans(monitored, timeline, needs_labels=True):
            days = DateRange(timeline.get_day(start), timeline.get_day(stop - 1))
            spans.append((describe_days(days), timeline.counts, slice(start, stop)))
    for rows, counts, span in spans:
        kept = np.array([counts.positives[span].sum(), (counts.labelled_rows - counts.positives)[span].sum()])
        excluded = np.array([counts.excluded_positives[span].sum(), counts.excluded_negatives[span].sum()])
        totals = kept + excluded
        if not totals.all():
            continue
        rates = excluded / totals
        worse, better = rates.argmax(), rates.argmin()
        if rates[worse] - rates[better] < 0.05:
            continue
        p_value = min(2 * compute_decline_p_value(kept[worse], totals[worse], kept[better], totals[better]), 1)
        if p_value <= HEALTH_LEVEL / len(spans):
            positive_rate, negative_rate = (round(float(rate), 6) for rate in rates)
            reason = UNEVEN_EXCLUSIONS.with_params(positive_rate=positive_rate, negative_rate=negative_rate, rows=rows)
            yield HealthRow(
                "uneven_exclusions", "warn", reason, value=positive_rate, expected=negative_rate, p_value=p_value
            )
            return
