"""The validated dataset that ingestion returns, and its chunks."""

from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config.data import SegmentColumn
from rocreport.execution import ResultHandle
from rocreport.feature_column import FeatureColumn
from rocreport.messages import Message
from rocreport.results.summary import DatasetSummary

CodeArray = NDArray[np.unsignedinteger[Any]]

NEGATIVE, POSITIVE = 0, 1
UNLABELLED = 255
EPOCH = date(1970, 1, 1)
"""Day 0 of every array of days."""
NO_DAY = np.iinfo(np.int32).max
"""The null value in an array of days."""
RANKING_BYTES_PER_SCORE = 48
"""The working memory that ranking needs for each score of each row, in addition to the chunk."""


class Role(StrEnum):
    """The purpose of a column. A role that the config's `columns` can assign has the name of its key."""

    LABEL = "label"
    SCORE = "score"
    ID = "id"
    TIME = "time"
    WEIGHT = "weight"
    COUNT = "count"
    FOLD = "fold"
    CLUSTER = "cluster"
    GRADE = "grade"
    PREDICTION = "prediction"
    KNOWN_AT = "known_at"
    SEGMENT = "segment"
    FEATURE = "feature"
    FILTER = "filter"
    CONTRACT = "contract"
    # Derived arrays, which have no source column.
    LABEL_STATUS = "label_status"
    REPORTED_LABEL = "reported_label"
    EXCLUSION_REASON = "exclusion_reason"


class LabelStatus(IntEnum):
    """The result of joining a row to late labels."""

    MATCHED = 0
    BLANK = 1
    UNMATCHED = 2
    """The label source has no such id. With `unmatched: negative` the row's label is NEGATIVE."""
    IMMATURE = 3


@dataclass(frozen=True)
class Chunk:
    """Validated rows, as equal-length arrays without nulls. An executor can memory-map arrays, but not frames."""

    label: NDArray[np.uint8]
    """NEGATIVE, POSITIVE or UNLABELLED. In a multiclass run, the index of the class in `class_scores` or UNLABELLED."""
    scores: tuple[NDArray[np.floating[Any]], ...]
    """Finite values, in the order of `Columns.scores`. Float32 if the source column is, otherwise Float64."""
    codes: dict[SegmentColumn | str, CodeArray] = field(default_factory=dict)
    """For each segment column, "window", "fold" and "grade": row's index into `ValidatedDataset.categories`."""
    arrays: dict[Role, NDArray[Any]] = field(default_factory=dict)
    """The optional columns. Each is present if the config sets the key in parentheses.

    - WEIGHT (`columns.weight`): float64, above zero.
    - COUNT (`columns.count`): int64, above zero.
    - TIME (`columns.time`): int32 days since `EPOCH`.
    - CLUSTER (`columns.cluster`): uint32, below `ValidatedDataset.cluster_count`. A cluster can span chunks.
    - PREDICTION (`columns.prediction`): bool, true for a flagged row.
    - LABEL_STATUS (`labels`): uint8 `LabelStatus`.
    - REPORTED_LABEL (`labels`): like `label`, but as the label source states it, for immature rows too.
    - KNOWN_AT (`labels.known_at`): int32 days since `EPOCH`, or `NO_DAY` for a row without a label.
    """
    ids: pl.Series | None = None
    """The values of `columns.id`. Retained only for `report.mistakes`."""
    features: dict[str, FeatureColumn] = field(default_factory=dict)
    """One column for each of `ValidatedDataset.feature_names`."""

    @property
    def weight(self) -> NDArray[np.float64] | None:
        return self.arrays.get(Role.WEIGHT)

    @property
    def count(self) -> NDArray[np.int64] | None:
        return self.arrays.get(Role.COUNT)


@dataclass(frozen=True)
class ValidatedDataset:
    """One dataset's chunks, which the executor holds, and the metadata that describes all of them."""

    summary: DatasetSummary
    chunks: list[ResultHandle[Chunk]]
    categories: dict[SegmentColumn | str, list[str]]
    """The distinct values behind each of `Chunk.codes`, in display order. "window" includes the empty windows."""
    roles: frozenset[Role] = frozenset()
    """The keys of each chunk's `arrays`."""
    cluster_count: int = 0
    score_orders: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """For each index into `Chunk.scores` that holds text grades: their names. The grade at index k scores k + 1."""
    feature_names: tuple[str, ...] = ()
    """The same in every dataset of a run. A feature that a file lacks is null in its rows."""
    last_mature_day: date | None = None
    """The date of the newest rows that `labels.maturity_days` allows to have a label."""
    excluded: Chunk | None = None
    """The rows that `missing: exclude` removed, aggregated, without scores.

    `codes` has the segment columns and "window". `arrays` has COUNT, EXCLUSION_REASON and, with `columns.time`, TIME.
    A row without a time has the day `NO_DAY` and the window code 0.
    """
    exclusion_reasons: tuple[Message, ...] = ()
    """The reasons that the EXCLUSION_REASON array of `excluded` indexes."""
    shared_id_count: int = 0
    """The number of this dataset's ids that the baseline dataset also has."""
