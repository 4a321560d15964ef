"""What the typed formats that can be sliced by row share: Parquet, Arrow IPC and Delta."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import polars as pl
from polars.exceptions import PanicException, PolarsError

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import Batch, BatchReader, ReadOptions
from rocreport.readers.columns import ColumnLayout, build_batch
from rocreport.readers.frames import InMemorySplit


def build_damaged_file_error(file_name: str) -> FatalReadError:
    advice = "Check that it was written and copied completely, and that its extension names its format."
    return FatalReadError(DataIssue(None, f"{file_name} is damaged or cut short", advice))


@contextmanager
def translate_format_errors(file_name: str) -> Iterator[None]:
    """Raise `FatalReadError` for an error of polars or pyarrow. An `OSError` with an errno is I/O, and propagates."""
    try:
        yield
    except NotImplementedError as error:
        description = f"{file_name} uses a feature that is not supported ({error})"
        raise FatalReadError(DataIssue(None, description, "Write it again with default settings.")) from error
    except (PolarsError, PanicException, OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise build_damaged_file_error(file_name) from error


class ColumnarTable(Protocol):
    """A picklable table with random access to its rows."""

    @property
    def row_count(self) -> int: ...

    def get_block_offsets(self) -> Sequence[int]:
        """Return the ascending row offsets, from 0 to `row_count`, of the blocks that can only be decoded whole.

        Empty if any range of rows is cheap to read.
        """

    def read_columns(
        self, indices: Sequence[int], start_row: int, row_count: int, categorical_indices: Collection[int] = ()
    ) -> list[pl.Series]:
        """Return the columns at the sorted `indices`. Strings at `categorical_indices` may come as Categorical."""


def find_blocks(block_offsets: Sequence[int], start_row: int, row_count: int) -> range:
    """Return the indices of the blocks that hold the `row_count` rows from `start_row`."""
    return range(bisect_right(block_offsets, start_row) - 1, bisect_left(block_offsets, start_row + row_count))


@dataclass(frozen=True)
class ColumnarSplit:
    """Rows `start_row` to `start_row + row_count` of `table`."""

    table: ColumnarTable
    layout: ColumnLayout
    categorical_indices: frozenset[int]
    location_offset: int
    start_row: int
    row_count: int

    def split_rows(self, max_rows: int) -> list[ColumnarSplit]:
        stop_row = self.start_row + self.row_count
        return self._split_at([*range(self.start_row, stop_row, max_rows), stop_row])

    def _split_at(self, row_offsets: Sequence[int]) -> list[ColumnarSplit]:
        return [replace(self, start_row=start, row_count=stop - start) for start, stop in pairwise(row_offsets)]

    def _split_at_blocks(self, max_rows: int) -> list[ColumnarSplit]:
        """Return splits that end on block boundaries: as many whole blocks as fit in `max_rows`, or a larger one."""
        stop_row = self.start_row + self.row_count
        inner_offsets = (offset for offset in self.table.get_block_offsets() if self.start_row < offset < stop_row)
        row_offsets = [self.start_row]
        for offset, next_offset in pairwise([*inner_offsets, stop_row]):
            if next_offset - row_offsets[-1] > max_rows and offset > row_offsets[-1]:
                row_offsets.append(offset)
        return self._split_at([*row_offsets, stop_row]) if self.row_count else []

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        for split in self._split_at_blocks(max_rows) if self.table.get_block_offsets() else self.split_rows(max_rows):
            if split.row_count <= max_rows:
                yield split.row_count, split.read_batch
            else:
                yield from InMemorySplit(split.read_batch()).iter_batch_readers(max_rows)

    def read_batch(self) -> Batch:
        indices = self.layout.get_indices()
        columns = self.table.read_columns(indices, self.start_row, self.row_count, self.categorical_indices)
        first_location = self.location_offset + self.start_row + 1
        row_locations = range(first_location, first_location + self.row_count)
        return build_batch(dict(zip(indices, columns, strict=True)), self.layout, row_locations)


def open_table(table: ColumnarTable, layout: ColumnLayout, options: ReadOptions, location_offset: int) -> ColumnarSplit:
    categorical_indices = frozenset(layout.get_indices(options.categorical_columns.difference(layout.paths)))
    return ColumnarSplit(table, layout, categorical_indices, location_offset, 0, table.row_count)
