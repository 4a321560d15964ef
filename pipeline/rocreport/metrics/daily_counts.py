"""A dataset's rows by day and label state, from which the data-health checks are computed."""

from dataclasses import dataclass, fields
from datetime import date
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config.data import SegmentColumn
from rocreport.config.window_calendar import DateRange, add_days
from rocreport.dataset import EPOCH, NO_DAY, POSITIVE, UNLABELLED, Chunk, Role, ValidatedDataset
from rocreport.execution import Executor

Counts = NDArray[np.float64]

MAX_DAYS = 1_500
"""Only the newest days are counted, so that a placeholder date such as 1900-01-01 costs no memory."""
_OTHER_LABEL, _POSITIVE_LABEL, _NO_LABEL = range(3)


@dataclass(frozen=True)
class RowCounts:
    """Counts of rows, ignoring weights. All arrays have one shape, whose last axis is the period."""

    scored_rows: Counts
    due_rows: Counts
    """The rows that should have a label: mature scored rows, and rows that were excluded for a missing label."""
    labelled_rows: Counts
    positives: Counts
    """Zero in a multiclass run."""
    excluded_rows: Counts
    excluded_positives: Counts
    excluded_negatives: Counts

    @property
    def received_rows(self) -> Counts:
        return self.scored_rows + self.excluded_rows

    def to_dict(self) -> dict[str, Counts]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        return cls(*(frame[field.name].fill_null(0).cast(pl.Float64).to_numpy() for field in fields(cls)))

    def select_segment(self, index: int) -> Self:
        return type(self)(*(counts[index] for counts in self.to_dict().values()))


@dataclass(frozen=True)
class _Layout:
    """The axes of one pass: the values of `column` (one if None), and the days (one if `first_day` is None)."""

    column: SegmentColumn | None
    value_count: int
    first_day: int | None
    day_count: int
    is_multiclass: bool


def _count_label_states(chunk: Chunk, layout: _Layout) -> Counts:
    """Return the rows of `chunk` as [value, day, label state]."""
    shape = (layout.value_count, layout.day_count + 1, 3)
    index = np.zeros(chunk.label.size, np.int32)
    if layout.first_day is not None:
        days = chunk.arrays[Role.TIME]
        # The extra last bin collects the rows before `first_day` and those with no time.
        index = np.where((days < layout.first_day) | (days == NO_DAY), layout.day_count, days - layout.first_day)
    if layout.column is not None:
        index = index + chunk.codes[layout.column].astype(np.int32) * shape[1]
    states = np.full(256, _OTHER_LABEL, np.uint8)
    states[POSITIVE] = _OTHER_LABEL if layout.is_multiclass else _POSITIVE_LABEL
    states[UNLABELLED] = _NO_LABEL
    counts = np.bincount(index * 3 + states[chunk.label], chunk.count, np.prod(shape))
    return counts.reshape(shape)[:, :-1].astype(np.float64)


def get_counted_days(dataset: ValidatedDataset) -> DateRange | None:
    """Return the days that `count_daily_rows` covers, or None if the dataset has no time column."""
    first_day, last_day = dataset.summary.first_row_date, dataset.summary.last_row_date
    if first_day is None or last_day is None:
        return None
    return DateRange(max(first_day, add_days(last_day, 1 - MAX_DAYS)), last_day)


def _to_epoch_day(day: date) -> int:
    return (day - EPOCH).days


def count_daily_rows(
    dataset: ValidatedDataset,
    executor: Executor,
    column: SegmentColumn | None = None,
    *,
    is_multiclass: bool,
    has_late_labels: bool,
) -> RowCounts:
    """Return counts as [value of `column`, day]. An axis has length 1 without `column`, or without a time column."""
    days = get_counted_days(dataset)
    value_count = 1 if column is None else len(dataset.categories[column])
    first_day, day_count = (_to_epoch_day(days.start), days.day_count) if days else (None, 1)
    layout = _Layout(column, value_count, first_day, day_count, is_multiclass)
    kept = np.sum(list(executor.map_collect(_count_label_states, dataset.chunks, layout)), axis=0)
    excluded = np.zeros_like(kept) if dataset.excluded is None else _count_label_states(dataset.excluded, layout)

    scored_rows = kept.sum(axis=2)
    due_rows = scored_rows + (0 if has_late_labels else excluded[..., _NO_LABEL])
    if first_day is not None and dataset.last_mature_day is not None:
        due_rows[:, max(_to_epoch_day(dataset.last_mature_day) - first_day + 1, 0) :] = 0
    return RowCounts(
        scored_rows=scored_rows,
        due_rows=due_rows,
        labelled_rows=scored_rows - kept[..., _NO_LABEL],
        positives=kept[..., _POSITIVE_LABEL],
        excluded_rows=excluded.sum(axis=2),
        excluded_positives=excluded[..., _POSITIVE_LABEL],
        excluded_negatives=excluded[..., _OTHER_LABEL],
    )
