"""Buffer the rows of a source that can be read only once, such as a query result."""

from dataclasses import dataclass

import polars as pl

from rocreport.execution import Executor, ResultHandle
from rocreport.readers.base import Batch, concat_batches_by_schema
from rocreport.readers.frames import InMemorySplit

_CELL_BYTES = 200
"""The most memory that processing one cell takes. A persisted split cannot be split again, so it is sized for this."""


@dataclass(frozen=True)
class PersistedSplit:
    """A split that the executor stores."""

    row_count: int
    handle: ResultHandle[InMemorySplit]


def encode_as_csv(frame: pl.DataFrame) -> bytes:
    """Return the values of `frame` for hashing, in a form that does not depend on batching or storage."""
    scalar_columns = frame.select(~(pl.selectors.nested() | pl.selectors.duration()))
    return scalar_columns.with_columns(pl.selectors.binary().bin.encode("hex")).write_csv(include_header=False).encode()


def _get_split(split: InMemorySplit) -> InMemorySplit:
    return split


class BatchBuffer:
    """Holds batches in memory up to a quarter of the executor's memory budget, then persists them in the executor."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self._persisted_splits: list[PersistedSplit] = []
        self._pending_batches: list[Batch] = []
        self._pending_bytes = 0

    @property
    def splits(self) -> list[InMemorySplit | PersistedSplit]:
        """All rows that were added, in order."""
        return [*self._persisted_splits, *map(InMemorySplit, self._pending_batches)]

    def add_batch(self, batch: Batch) -> None:
        self._pending_batches.append(batch)
        self._pending_bytes += int(batch.frame.estimated_size())
        if self._pending_bytes > self.executor.memory_budget // 4:
            max_rows = max(self.executor.memory_budget // (_CELL_BYTES * batch.frame.width), 1)
            batches = concat_batches_by_schema(self._pending_batches)
            splits = [split for batch in batches for split in InMemorySplit(batch).split_rows(max_rows)]
            self._pending_batches, self._pending_bytes = [], 0
            handles = self.executor.map_persist(_get_split, splits)
            self._persisted_splits += [
                PersistedSplit(split.row_count, handle) for split, handle in zip(splits, handles, strict=True)
            ]
