"""Parquet files.

polars reads a local file of ordinary types. pyarrow, which takes longer to import, reads what polars would reject or
misread (fixed UTC offsets, INT96, ordered dictionaries), and reads by byte range where there is no local copy.
"""

import base64
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, BinaryIO

import polars as pl
lazy import pyarrow.parquet

from rocreport.readers.arrow_types import convert_arrow_table, is_ordered_dictionary
from rocreport.readers.base import InputFile, ReadOptions, make_local_categorical
from rocreport.readers.columnar import ColumnarSplit, find_blocks, open_table, translate_format_errors
from rocreport.readers.columns import resolve_layout

_FIXED_OFFSET = re.compile(rb"[+-]\d\d:\d\d\0")
"""A time zone such as +05:30 in a serialized Arrow schema."""


@dataclass(frozen=True)
class ParquetTable:
    file: InputFile
    column_names: Sequence[str]
    row_count: int
    polars_dtypes: Sequence[pl.DataType] | None
    """None if polars must not read the file."""
    has_arrow_schema: bool
    """Whether the writer stored each column's Arrow type, which then says if an INT96 column has a time zone."""
    row_group_offsets: Sequence[int] = ()
    utc_indices: frozenset[int] = frozenset()
    """The INT96 columns that hold UTC instants."""

    @property
    def _uses_polars(self) -> bool:
        return self.polars_dtypes is not None and self.file.path is not None

    def get_block_offsets(self) -> Sequence[int]:
        return () if self._uses_polars else self.row_group_offsets

    def read_columns(
        self, indices: Sequence[int], start_row: int, row_count: int, categorical_indices: Collection[int] = ()
    ) -> list[pl.Series]:
        with translate_format_errors(self.file.name):
            if not self._uses_polars:
                return self._read_with_pyarrow(indices, start_row, row_count)
            dtypes = self.polars_dtypes or ()
            selection = (
                pl.nth(index).cast(make_local_categorical())
                if index in categorical_indices and dtypes[index] == pl.String
                else pl.nth(index)
                for index in indices
            )
            return _scan_file(self.file).slice(start_row, row_count).select(selection).collect().get_columns()

    def _read_with_pyarrow(self, indices: Sequence[int], start_row: int, row_count: int) -> list[pl.Series]:
        row_groups = find_blocks(self.row_group_offsets, start_row, row_count)
        names = [self.column_names[index] for index in indices]
        with self.file.open_stream() as stream:
            table = _open_with_pyarrow(stream).read_row_groups(row_groups, names, use_threads=False).select(names)
        columns = convert_arrow_table(table.slice(start_row - self.row_group_offsets[row_groups.start], row_count))
        return [
            column.dt.replace_time_zone("UTC") if index in self.utc_indices else column
            for index, column in zip(indices, columns, strict=True)
        ]

    def prepare_columns(self, indices: Sequence[int], *, is_int96_utc: bool = True) -> ParquetTable:
        """Return this table, set up to read the columns at `indices` with the library that reads them correctly."""
        dtypes = self.polars_dtypes
        # polars shows INT96 as naive nanoseconds, and an ordered dictionary as a plain Categorical.
        ambiguous_dtypes = [pl.Categorical] if self.has_arrow_schema else [pl.Datetime("ns")]
        if dtypes is not None and not any(dtypes[index] in ambiguous_dtypes for index in indices):
            return self._read_row_group_offsets() if self.file.is_remote else self
        with translate_format_errors(self.file.name), self.file.open_stream() as stream:
            reader = _open_with_pyarrow(stream)
            leaves, arrow_types = reader.schema, reader.schema_arrow.types
        int96_names = {leaf.path for leaf in map(leaves.column, range(len(leaves))) if leaf.physical_type == "INT96"}
        int96_indices = frozenset(index for index in indices if self.column_names[index] in int96_names)
        if int96_indices or any(is_ordered_dictionary(arrow_types[index]) for index in indices):
            dtypes = None
        is_utc = is_int96_utc and not self.has_arrow_schema
        table = replace(self, polars_dtypes=dtypes, utc_indices=int96_indices if is_utc else frozenset())
        return table._read_row_group_offsets()

    def _read_row_group_offsets(self) -> ParquetTable:
        with translate_format_errors(self.file.name), self.file.open_stream() as stream:
            metadata = _open_with_pyarrow(stream).metadata
        row_counts = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
        return replace(self, row_group_offsets=(0, *accumulate(row_counts)))


def _scan_file(file: InputFile) -> pl.LazyFrame:
    return pl.scan_parquet(file.local_path, glob=False, hive_partitioning=False)


def _open_with_pyarrow(stream: BinaryIO) -> Any:
    """INT96 is read in microseconds, because nanoseconds overflow on the common sentinel 9999-12-31."""
    return pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)


def _count_rows_with_polars(scan: pl.LazyFrame) -> int | None:
    """Return the footer's row count, or None unless the row groups confirm it. polars trusts the footer."""
    row_count: int = scan.select(pl.len()).collect().item()
    # This filter is evaluated on the row groups' own counts, and decodes no column.
    last_rows = scan.select(pl.row_index()).filter(pl.first() >= row_count - 1)
    return row_count if row_count and last_rows.collect().height == 1 else None


def open_parquet_table(file: InputFile) -> ParquetTable:
    """Read the footer of `file`. Call `prepare_columns` on the result before reading rows."""
    with translate_format_errors(file.name):
        arrow_schema = pl.read_parquet_metadata(file.local_path).get("ARROW:schema", "")
        if not _FIXED_OFFSET.search(base64.b64decode(arrow_schema)):  # polars panics on one, even in an unused column.
            scan = _scan_file(file)
            schema = scan.collect_schema()
            if row_count := _count_rows_with_polars(scan):
                return ParquetTable(file, schema.names(), row_count, schema.dtypes(), bool(arrow_schema))
        with file.open_stream() as stream:
            column_names = _open_with_pyarrow(stream).schema_arrow.names
    table = ParquetTable(file, column_names, 0, None, bool(arrow_schema))._read_row_group_offsets()
    return replace(table, row_count=table.row_group_offsets[-1])


def open_parquet(file: InputFile, options: ReadOptions, location_offset: int) -> ColumnarSplit:
    table = open_parquet_table(file)
    layout = resolve_layout(table.column_names, options)
    table = table.prepare_columns(layout.get_indices(), is_int96_utc=options.time_zone is None)
    return open_table(table, layout, options, location_offset)
