"""Selects the windows that set the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from rocreport.config.window_calendar import MAX_WINDOW_DAYS, DateRange, add_days, parse_window_name
from rocreport.gates.timeline import Timeline
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.past_runs import PastRuns

_SCORE_FINGERPRINT = ["scored_rows", "flag_rate"]
_LABEL_FINGERPRINT = ["rows", "positives", "roc_auc", "accuracy"]
"""The overall metrics whose change shows that a window's rows or labels were restated."""
_THRESHOLD_METRICS = ["flag_rate", "accuracy"]


@dataclass(frozen=True)
class WindowSelection:
    """The decisive windows of one dataset, for the metrics that need labels or for those that do not."""

    due_day: date
    """The last day whose rows should be known: the as-of date, less `maturity_days` if labels are needed."""
    decisive: Sequence[str] = ()
    """Ascending."""
    incomplete: str | None = None
    """The latest due window, if some of its days are not due yet."""
    is_early: bool = False
    """Whether at most half of `incomplete` is due."""
    skipped: Sequence[str] = ()
    """The windows that are not due yet, and the empty ones in a usual gap. Even a count cannot be judged in them."""
    known_shares: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For each window that the data covers in part, the least and the greatest share of its rows that it holds."""

    def get_due_days(self, window: str) -> DateRange:
        return parse_window_name(window).intersect(None, self.due_day)


def get_due_day(plan: RunPlan, dataset: str, as_of: date, *, needs_labels: bool) -> date:
    source = plan.datasets[dataset].source
    maturity_days = source.labels.maturity_days if source.labels and needs_labels else 0
    period_end = source.period.end if source.period else None
    return min(add_days(as_of, -maturity_days), period_end or date.max)


def find_changed_windows(metrics: pl.DataFrame, dataset: str, past: PastRuns, *, needs_labels: bool) -> set[str] | None:
    """Return the windows whose rows or labels differ from the previous run's, or None if that had no such windows.

    `metrics` holds the overall rows of `dataset`.
    """
    names = [*_SCORE_FINGERPRINT, *(_LABEL_FINGERPRINT if needs_labels else ()), "threshold"]
    is_fingerprint = IS_OVERALL & pl.col("window").is_not_null() & pl.col("metric").is_in(names)
    previous = past.read_table("metrics", past.runs[-1:], is_fingerprint & (pl.col("dataset") == dataset))
    current = metrics.filter(is_fingerprint)
    if previous.is_empty() or current.is_empty() or not _have_same_length(previous["window"][0], current["window"][0]):
        return None
    value, previous_value, metric = pl.col("value"), pl.col("value_right"), pl.col("metric")
    pairs = current.join(previous, ["model", "class", "window", "metric"], nulls_equal=True)
    differs = ~value.is_close(previous_value, rel_tol=1e-9).fill_null(value.is_null() & previous_value.is_null())
    changes = pairs.filter(differs)
    if "threshold" in changes["metric"]:
        changes = changes.filter(~metric.is_in([*_THRESHOLD_METRICS, "threshold"]))
    # A rolling extract drops the oldest rows, which were judged before.
    truncated = changes.filter(metric == "scored_rows", value < previous_value, window=current["window"].min())
    changed = set(changes["window"]) - set(truncated["window"])
    return changed | (set(current["window"]) - set(previous["window"]))


def _have_same_length(window: str, other_window: str) -> bool:
    return abs(parse_window_name(window).day_count - parse_window_name(other_window).day_count) <= 3


def _is_usual_gap(timeline: Timeline, window: str) -> bool:
    """Return whether `window` has no rows, and lies in a gap such as a weekend that the earlier data explains."""
    days = parse_window_name(window)
    if days.end < timeline.first_day or timeline.sum_days(timeline.counts.received_rows, days):
        return False
    gap = timeline.find_gap(days)
    return gap.day_count - 1 <= timeline.get_usual_gap(gap.start)


def _compute_known_share(timeline: Timeline, window: str, known_days: DateRange) -> float:
    """Return the share of a whole window's rows that usually falls on `known_days`."""
    days = parse_window_name(window)
    start = (days.start - timeline.first_day).days
    profile = None
    if start > 0 and not timeline.is_batched:
        profile = timeline.build_volume_series(days.end).predict_counts(start, start + days.day_count)
    if profile is None or not profile.any():
        return known_days.day_count / days.day_count
    offset = (known_days.start - days.start).days
    return float(profile[offset : offset + known_days.day_count].sum() / profile.sum())


def _compute_known_shares(
    plan: RunPlan, dataset: str, timeline: Timeline, windows: Sequence[str], due_day: date, first_row_day: date
) -> dict[str, tuple[float, float]]:
    period = plan.datasets[dataset].source.period
    # Without a stated start, only a first window that has successors is taken to begin at its first row.
    start = (period.start if period else None) or (first_row_day if len(windows) > 1 else None)
    if timeline.is_batched:
        start = period.start if period else None
    last_complete_day = add_days(due_day, -1) if plan.is_as_of_day_open and due_day == plan.as_of else due_day
    # The newest row may lag the as-of date by the usual gap.
    certain_end = max(timeline.last_day, add_days(last_complete_day, -timeline.get_usual_gap(timeline.last_day)))
    shares = {}
    for window in {windows[0], windows[-1]}:
        days = parse_window_name(window)
        is_over = days.end <= last_complete_day
        if not is_over or (start and start > days.start):
            least_end = None if is_over else min(certain_end, last_complete_day)
            least, greatest = (
                _compute_known_share(timeline, window, days.intersect(start, end)) for end in (least_end, due_day)
            )
            # A batch may hold the whole window's rows already.
            shares[window] = (least, 1.0 if timeline.is_batched else greatest)
    return shares


def select_windows(
    plan: RunPlan,
    dataset: str,
    timeline: Timeline | None,
    metrics: pl.DataFrame,
    past: PastRuns | None,
    first_row_day: date | None,
    *,
    needs_labels: bool,
) -> WindowSelection:
    """Select the latest due window, its predecessor while it is incomplete, and those changed since the last run.

    A window is selected by the calendar, whether or not it has a value. Only an empty window in a usual gap is
    skipped. `metrics` holds the overall rows of `dataset`.
    """
    due_day = get_due_day(plan, dataset, plan.as_of, needs_labels=needs_labels)
    all_windows = metrics["window"].drop_nulls().unique().sort()
    windows = [window for window in all_windows if parse_window_name(window).start <= due_day]
    if not (windows and timeline and first_row_day and plan.config.windows):
        return WindowSelection(due_day, skipped=all_windows.to_list())

    candidates = [window for window in windows if not _is_usual_gap(timeline, window)]
    latest = candidates[-1]
    latest_days = parse_window_name(latest)
    is_day_open = plan.is_as_of_day_open and due_day == plan.as_of
    is_incomplete = latest_days.end > due_day or (is_day_open and latest_days.end == due_day)
    ends_early = (latest_days.end - timeline.last_day).days > timeline.get_usual_gap(timeline.last_day)
    decisive = set(candidates[-2:] if is_incomplete or ends_early else [latest])

    changed = find_changed_windows(metrics, dataset, past, needs_labels=needs_labels) if past and past.runs else None
    if past and changed is not None:
        previous_due_day = get_due_day(plan, dataset, past.runs[-1].as_of, needs_labels=needs_labels)
        decisive |= {name for name in candidates if name in changed or parse_window_name(name).end > previous_due_day}

    due_day_count = latest_days.intersect(None, due_day).day_count - is_day_open
    is_early = is_incomplete and due_day_count <= (MAX_WINDOW_DAYS[plan.config.windows.every] - 1) // 2
    known_shares = _compute_known_shares(plan, dataset, timeline, windows, due_day, first_row_day)
    skipped = sorted(set(all_windows) - set(candidates))
    incomplete = latest if is_incomplete else None
    return WindowSelection(due_day, sorted(decisive), incomplete, is_early, skipped, known_shares)


def mark_windows(rows: pl.DataFrame, selections: Mapping[str, WindowSelection]) -> pl.DataFrame:
    """Add `decisive`, `incomplete`, `is_early`, `is_skipped` and `known_share`, given the selection of each dataset."""
    records = []
    for dataset, selection in selections.items():
        decisive, skipped = set(selection.decisive), set(selection.skipped)
        for window in sorted({*decisive, *skipped, *selection.known_shares}):
            is_incomplete = window == selection.incomplete
            flags = (window in decisive, is_incomplete, is_incomplete and selection.is_early, window in skipped)
            records.append((dataset, window, *flags, *selection.known_shares.get(window, (1.0, 1.0))))
    flag_names = ["decisive", "incomplete", "is_early", "is_skipped"]
    schema = (
        dict.fromkeys(["dataset", "window"], pl.String)
        | dict.fromkeys(flag_names, pl.Boolean)
        | dict.fromkeys(["least_share", "greatest_share"], pl.Float64)
    )
    marks = pl.DataFrame(records, schema=schema, orient="row")
    return rows.join(marks, ["dataset", "window"], "left", maintain_order="left").with_columns(
        pl.col("incomplete", "is_early", "is_skipped").fill_null(False),
        decisive=pl.col("decisive").fill_null(pl.col("window").is_null()),
        known_share=pl.when(side="min").then("least_share").otherwise("greatest_share").fill_null(1.0),
    )
