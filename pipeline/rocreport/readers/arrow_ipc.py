"""Arrow IPC files (Feather version 2) and streams."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, BinaryIO

import polars as pl
lazy import pyarrow
lazy import pyarrow.ipc

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.arrow_types import convert_arrow_table
from rocreport.readers.base import InputFile, ReadOptions, Split
from rocreport.readers.columnar import find_blocks, open_table, translate_format_errors
from rocreport.readers.columns import build_batch, resolve_layout
from rocreport.readers.frames import InMemorySplit

_STREAM_MARKER = b"\xff" * 4
_FEATHER_V1_MARKER = b"FEA1"


@dataclass(frozen=True)
class IpcTable:
    file: InputFile
    record_batch_offsets: Sequence[int]

    @property
    def row_count(self) -> int:
        return self.record_batch_offsets[-1]

    def get_block_offsets(self) -> Sequence[int]:
        return self.record_batch_offsets

    def read_columns(
        self, indices: Sequence[int], start_row: int, row_count: int, categorical_indices: Collection[int] = ()
    ) -> list[pl.Series]:
        batch_indices = find_blocks(self.record_batch_offsets, start_row, row_count)
        with _open_reader(self.file, indices) as reader:
            table = pyarrow.Table.from_batches(map(reader.get_batch, batch_indices))
            table.validate(full=True)
            return convert_arrow_table(table.slice(start_row - self.record_batch_offsets[batch_indices[0]], row_count))


@contextmanager
def _open_reader(file: InputFile, indices: Sequence[int] = ()) -> Iterator[Any]:
    """Yield a reader of the columns at `indices` of an IPC file, or of all its columns."""
    options = pyarrow.ipc.IpcReadOptions(included_fields=list(indices), use_threads=False)
    with translate_format_errors(file.name), file.open_stream() as stream:
        yield pyarrow.ipc.open_file(stream, options=options)


def open_arrow(file: InputFile, options: ReadOptions, location_offset: int) -> Split:
    with file.open_stream() as stream, translate_format_errors(file.name):
        marker = stream.peek(4)[:4]  # type: ignore[attr-defined]
        if marker == _STREAM_MARKER:
            return _read_streams(file.name, stream, options, location_offset)
    if marker == _FEATHER_V1_MARKER:
        raise FatalReadError(DataIssue(None, f"{file.name} is in Feather version 1", "Write it as version 2."))
    with _open_reader(file) as reader:
        layout = resolve_layout(reader.schema.names, options)
    with _open_reader(file, layout.get_indices()[:1]) as reader:  # The footer has no row counts.
        row_counts = [reader.get_batch(index).num_rows for index in range(reader.num_record_batches)]
    return open_table(IpcTable(file, (0, *accumulate(row_counts))), layout, options, location_offset)


def _read_streams(file_name: str, stream: BinaryIO, options: ReadOptions, location_offset: int) -> InMemorySplit:
    """Read every IPC stream in a file, since a job that appends writes one after another. They have no index."""
    reader = pyarrow.ipc.open_stream(stream)
    schema = reader.schema
    layout = resolve_layout(schema.names, options)
    indices = layout.get_indices()
    record_batches = [batch.select(indices) for batch in reader]
    while stream.peek(1):  # type: ignore[attr-defined]
        reader = pyarrow.ipc.open_stream(stream)
        if reader.schema != schema:
            description = f"{file_name} holds Arrow streams with different schemas"
            raise FatalReadError(DataIssue(None, description, "Write each stream to its own file."))
        record_batches += [batch.select(indices) for batch in reader]
    table = pyarrow.Table.from_batches(record_batches, pyarrow.schema(map(schema.field, indices)))
    table.validate(full=True)
    columns = dict(zip(indices, convert_arrow_table(table), strict=True))
    return InMemorySplit(build_batch(columns, layout, range(location_offset + 1, location_offset + 1 + table.num_rows)))
