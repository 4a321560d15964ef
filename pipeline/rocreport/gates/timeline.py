"""A gated dataset's row counts over time, continued backward through the history."""

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config.window_calendar import MAX_WINDOW_DAYS, DateRange, add_days
from rocreport.metrics.daily_counts import Counts, RowCounts
from rocreport.planning import RunPlan
from rocreport.results.past_runs import PastRuns
from rocreport.stats.count_series import WEEK_DAYS, CountSeries

_MIN_HISTORY_DAYS = 120
_MIN_HISTORY_WINDOWS = 4
_VOLUME_REFERENCE_DAYS = 91
_MIN_GAPS_PER_WEEKDAY = 2
_MIN_GAPS_TO_DROP_LONGEST = 8
_FRIDAY, _WEEKEND_GAP_DAYS = 4, 3
MIN_EXPECTED_ROWS = 7
"""With fewer expected rows, none at all occur by chance in more than one case in a thousand."""


@dataclass(frozen=True)
class Timeline:
    """`counts` has one entry for each day from `first_day` to the newest row."""

    first_day: date
    counts: RowCounts

    @property
    def last_day(self) -> date:
        return self.get_day(self.counts.scored_rows.size - 1)

    def get_day(self, index: int) -> date:
        return add_days(self.first_day, index)

    def get_span(self, days: DateRange) -> tuple[int, int]:
        """Return the start and stop indices of the part of `days` that the timeline covers."""
        size = self.counts.scored_rows.size
        start = min(max((days.start - self.first_day).days, 0), size)
        return start, min(max((days.end - self.first_day).days + 1, start), size)

    def sum_days(self, counts: Counts, days: DateRange) -> float:
        return float(counts[slice(*self.get_span(days))].sum())

    @cached_property
    def active_indices(self) -> NDArray[np.intp]:
        """The days that have rows."""
        return np.flatnonzero(self.counts.received_rows)

    @property
    def is_batched(self) -> bool:
        """Whether the rows are dated on a few days, such as month ends, so that daily volumes mean nothing."""
        active_count = self.active_indices.size
        is_sparse = active_count < self.counts.scored_rows.size / 4 or active_count < 3
        return is_sparse and float(self.counts.received_rows.sum()) >= 3 * active_count

    def build_volume_series(self, last_day: date) -> CountSeries:
        """Return the rows received on each day up to `last_day`, which may be after the newest row."""
        counts = np.zeros(max((last_day - self.first_day).days + 1, 0))
        received_rows = self.counts.received_rows[: counts.size]
        counts[: received_rows.size] = received_rows
        return CountSeries(counts, np.ones(counts.size), is_volume=True, max_reference_periods=_VOLUME_REFERENCE_DAYS)

    def find_gap(self, days: DateRange) -> DateRange:
        """Return the nearest days with rows before and after `days`, which have none and lie inside the timeline."""
        position = int(np.searchsorted(self.active_indices, self.get_span(days)[0]))
        before, after = self.active_indices[[max(position - 1, 0), min(position, self.active_indices.size - 1)]]
        return DateRange(self.get_day(int(before)), self.get_day(int(after)))

    def get_usual_gap(self, day: date, *, any_weekday: bool = False) -> int:
        """Return the most days from `day`, which has rows, to the next day with rows that the earlier gaps explain.

        Only gaps that began on the same weekday count, so a weekend explains nothing on a Tuesday. Among many gaps
        the longest is dropped, since it may be an outage.
        """
        day_index = (day - self.first_day).days
        active = self.active_indices[self.active_indices <= day_index]
        if not active.size:
            return 1
        gaps = np.diff(active)
        same_weekday = gaps[(day_index - active[:-1]) % WEEK_DAYS == 0]
        if same_weekday.size >= _MIN_GAPS_PER_WEEKDAY and not (any_weekday or self.is_batched):
            gaps = same_weekday
        longest = np.sort(gaps)[-2 if gaps.size >= _MIN_GAPS_TO_DROP_LONGEST else -1] if gaps.size else 1
        is_weekend_unknown = day.weekday() == _FRIDAY and not same_weekday.size
        return max(int(longest), self._compute_chance_gap(day_index), _WEEKEND_GAP_DAYS * is_weekend_unknown)

    def _compute_chance_gap(self, day_index: int) -> int:
        """Return the days after `day_index` in which `MIN_EXPECTED_ROWS` rows would usually arrive."""
        series = self.build_volume_series(self.get_day(day_index + WEEK_DAYS))
        next_week = None if self.is_batched else series.predict_counts(day_index + 1, day_index + 1 + WEEK_DAYS)
        if next_week is not None and next_week.sum() >= MIN_EXPECTED_ROWS:
            return int(np.searchsorted(next_week.cumsum(), MIN_EXPECTED_ROWS)) + 1
        return math.ceil(MIN_EXPECTED_ROWS / self.counts.received_rows[: day_index + 1].mean())


def build_timeline(plan: RunPlan, dataset: str, days: DateRange, counts: RowCounts, past: PastRuns | None) -> Timeline:
    """Return `counts`, which cover `days`, after the earlier days that the history's runs counted."""
    window_days = MAX_WINDOW_DAYS[plan.config.windows.every] if plan.config.windows else 0
    horizon = add_days(days.end, -max(_MIN_HISTORY_DAYS, _MIN_HISTORY_WINDOWS * window_days))
    if past is None or days.start <= horizon:
        return Timeline(days.start, counts)
    is_earlier_day = pl.col("day").is_between(horizon, days.start, closed="left") & (pl.col("dataset") == dataset)
    earlier = past.read_table("daily_counts", [run for run in past.runs if run.as_of >= horizon], is_earlier_day)
    if earlier.is_empty():
        return Timeline(days.start, counts)
    # A rolling extract may hold only part of its oldest day, so the run that saw the most rows of a day supplies it.
    earlier = earlier.sort(pl.col("scored_rows") + pl.col("excluded_rows"), "as_of").unique("day", keep="last")
    first_day: date = earlier.select(pl.col("day").min()).item()
    all_days = pl.date_range(first_day, days.start, closed="left", eager=True).to_frame("day")
    prefix = RowCounts.from_frame(all_days.join(earlier, "day", "left", maintain_order="left")).to_dict()
    joined = {name: np.concatenate([prefix[name], values]) for name, values in counts.to_dict().items()}
    return Timeline(first_day, RowCounts(**joined))
