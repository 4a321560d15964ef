"""Rows that are already in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from rocreport.readers.base import Batch, BatchReader, ReadOptions
from rocreport.readers.columns import build_batch, resolve_layout


@dataclass(frozen=True)
class InMemorySplit:
    batch: Batch

    @property
    def row_count(self) -> int:
        return self.batch.frame.height

    def split_rows(self, max_rows: int) -> list[InMemorySplit]:
        """The first split carries the batch's issues, so an empty batch still gives one split."""
        batch = self.batch
        return [
            InMemorySplit(
                replace(
                    batch,
                    frame=batch.frame.slice(start, max_rows),
                    row_locations=batch.row_locations[start : start + max_rows],
                    issues=() if start else batch.issues,
                )
            )
            for start in range(0, max(self.row_count, 1), max_rows)
        ]

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        return ((split.row_count, partial(getattr, split, "batch")) for split in self.split_rows(max_rows))


class EmptySplit:
    """A file without rows, whose columns are unknown."""

    row_count = 0

    def split_rows(self, max_rows: int) -> list[EmptySplit]:
        return []

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        return iter(())


def open_frame(frame: pl.DataFrame, options: ReadOptions, location_offset: int = 0) -> InMemorySplit:
    """Return the columns of `frame` that `options` selects. Row n, from 1, has the location `location_offset + n`."""
    layout = resolve_layout(frame.columns, options)
    row_locations = range(location_offset + 1, location_offset + 1 + frame.height)
    return InMemorySplit(build_batch(dict(enumerate(frame.get_columns())), layout, row_locations))
