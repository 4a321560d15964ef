"""What the gates and the default checks know about one gated dataset."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import polars as pl

from rocreport.config.data import SegmentColumn
from rocreport.config.window_calendar import MAX_WINDOW_DAYS, parse_window_name
from rocreport.dataset import NEGATIVE, NO_DAY, POSITIVE, Role, ValidatedDataset
from rocreport.execution import Executor
from rocreport.gates.timeline import Timeline, build_timeline
from rocreport.gates.windows import WindowSelection, select_windows
from rocreport.metrics.daily_counts import RowCounts, count_daily_rows, get_counted_days
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_OVERALL, OVERALL
from rocreport.results.past_runs import PastRuns
from rocreport.results.schemas import COMPUTED_SCHEMAS
from rocreport.stats.count_series import WEEK_DAYS


@dataclass(frozen=True, eq=False)
class MonitoredDataset:
    plan: RunPlan
    dataset: ValidatedDataset
    executor: Executor
    metrics: pl.DataFrame
    """The dataset's rows from `evaluate_metrics`."""
    baseline_metrics: pl.DataFrame | None
    past: PastRuns | None

    @property
    def name(self) -> str:
        return self.dataset.summary.name

    @property
    def champion(self) -> str:
        return str(self.metrics["model"][0])

    @property
    def has_late_labels(self) -> bool:
        return self.plan.datasets[self.name].source.labels is not None

    @property
    def expects_labels(self) -> bool:
        return self.has_late_labels or self.plan.datasets[self.name].columns.label is not None

    @property
    def infers_negatives(self) -> bool:
        """Whether a row with no label is a negative, so that a lost label shows only as a missing positive."""
        labels = self.plan.datasets[self.name].source.labels
        return labels is not None and labels.unmatched == "negative"

    @property
    def window_days(self) -> int | None:
        windows = self.plan.config.windows
        return MAX_WINDOW_DAYS[windows.every] if windows else None

    @property
    def step_days(self) -> int:
        """The days on each side of a change point over which a step is told from a seasonal drift."""
        return max(4 * WEEK_DAYS, self.window_days or 0)

    @property
    def reference_day(self) -> date:
        """The day on which the newest row is expected: the as-of date, or the end of the dataset's `period`."""
        return self.get_windows(needs_labels=False).due_day

    def count_daily_rows(self, column: SegmentColumn | None = None) -> RowCounts:
        return count_daily_rows(
            self.dataset,
            self.executor,
            column,
            is_multiclass=self.plan.is_multiclass,
            has_late_labels=self.has_late_labels,
        )

    @cached_property
    def counts(self) -> RowCounts:
        """The rows of each counted day or, without a time column, of the whole dataset."""
        return self.count_daily_rows().select_segment(0)

    @cached_property
    def totals(self) -> RowCounts:
        """The whole dataset's rows, including those that were excluded because they have no time."""
        totals = {name: counts.sum(keepdims=True) for name, counts in self.counts.to_dict().items()}
        if (excluded := self.dataset.excluded) and self.timeline:
            undated = excluded.arrays[Role.COUNT] * (excluded.arrays[Role.TIME] == NO_DAY)
            totals["excluded_rows"] += undated.sum()
            totals["excluded_positives"] += undated[excluded.label == POSITIVE].sum()
            totals["excluded_negatives"] += undated[excluded.label == NEGATIVE].sum()
        return RowCounts(**totals)

    @cached_property
    def timeline(self) -> Timeline | None:
        days = get_counted_days(self.dataset)
        return build_timeline(self.plan, self.name, days, self.counts, self.past) if days else None

    @cached_property
    def _selections(self) -> dict[bool, WindowSelection]:
        overall, first_row_day = self.metrics.filter(IS_OVERALL), self.dataset.summary.first_row_date
        return {
            needs_labels: select_windows(
                self.plan, self.name, self.timeline, overall, self.past, first_row_day, needs_labels=needs_labels
            )
            for needs_labels in (False, True)
        }

    def get_windows(self, *, needs_labels: bool) -> WindowSelection:
        return self._selections[needs_labels]

    def list_unreviewed_spans(self, *, needs_labels: bool) -> list[tuple[int, int]]:
        """Return the spans before the decisive windows, if they count in a decisive result and no run has seen them.

        Each is a window, and at least a week. Indices are the timeline's.
        """
        decisive, gates = self.get_windows(needs_labels=needs_labels).decisive, self.plan.config.policy.all_gates
        if (
            not (self.timeline and decisive)
            or (self.past and self.past.runs)
            or all(gate.period == "window" for gate in gates)
        ):
            return []
        if self.window_days == 1:
            stop = self.timeline.get_span(parse_window_name(decisive[0]))[0]
            return [(start, start + WEEK_DAYS) for start in range(stop % WEEK_DAYS, stop, WEEK_DAYS)]
        windows = [window for window in self.dataset.categories["window"] if window < decisive[0]]
        spans = [self.timeline.get_span(parse_window_name(window)) for window in windows]
        return [(start, stop) for start, stop in spans if start < stop]

    def build_daily_counts_table(self) -> pl.DataFrame:
        """Return the days that have rows. Without a time column, one row is kept for the history's later runs."""
        days, schema, windows = (
            get_counted_days(self.dataset),
            COMPUTED_SCHEMAS["daily_counts"],
            self.plan.config.windows,
        )
        if days is None and self.past is None:
            return pl.DataFrame(schema=schema)
        dates = pl.date_range(days.start, days.end, eager=True).to_list() if days else [None]
        keys = {"dataset": self.name, "model": self.champion, "class": None, "segment_by": OVERALL, "segment": OVERALL}
        columns = {"day": dates, "window": [windows and day and windows.get_window_name(day) for day in dates]}
        table = pl.DataFrame(keys | columns | self.counts.to_dict(), schema_overrides=schema)
        return table.filter(self.counts.received_rows > 0).select(*schema)
