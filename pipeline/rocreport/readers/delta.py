"""Delta tables. deltalake replays the log; the data files are then read and hashed like any Parquet file."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.issues import DataIssue, FatalReadError, format_list
from rocreport.readers.base import ReadOptions, Split, import_optional_dependency
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.columnar import open_table
from rocreport.readers.columns import resolve_layout
from rocreport.readers.file_system import FetchedFile, FileSystem, join_name
from rocreport.readers.parquet import ParquetTable, open_parquet_table
from rocreport.readers.table_formats import DELTA_LOG_DIRECTORY

_SUPPORTED_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_MAX_READER_VERSION = 3
_CHECKPOINT_FILE = re.compile(r"(\d{20})\.checkpoint\.parquet")
_EXPORT_ADVICE = "Export the table to Parquet, or query it with `sql`."
_NO_ROWS = np.empty(0, np.int64)

DeltaField = Mapping[str, Any]
"""A field of the table's schema, in the protocol's JSON form."""


def format_input_name(directory: str, version: int) -> str:
    return f"{directory} (version {version})"


def find_input_version(directory: str, input_names: Collection[str]) -> int | None:
    """Return the version of the table `directory` that `input_names` lists: the inverse of `format_input_name`."""
    matches = (re.fullmatch(rf"{re.escape(directory)} \(version (\d+)\)", name) for name in input_names)
    return next((int(match[1]) for match in matches if match), None)


@dataclass(frozen=True)
class _DataFile:
    """A data file in the table's logical schema, without its deleted rows."""

    parquet: ParquetTable
    fields: Sequence[DeltaField]
    dtypes: Sequence[pl.DataType]
    physical_indices: Mapping[int, int]
    """The index in `parquet` of each selected column that the file stores. It lacks those that were added later."""
    partition_values: Mapping[str, Any]
    deleted_rows: NDArray[np.int64] = field(compare=False)

    @property
    def row_count(self) -> int:
        return self.parquet.row_count - len(self.deleted_rows)

    def get_block_offsets(self) -> Sequence[int]:
        offsets = np.array(self.parquet.get_block_offsets(), np.int64)
        return (offsets - np.searchsorted(self.deleted_rows, offsets)).tolist()  # type: ignore[no-any-return]

    def read_columns(
        self, indices: Sequence[int], start_row: int, row_count: int, categorical_indices: Collection[int] = ()
    ) -> list[pl.Series]:
        stored_columns = self._read_stored_columns(start_row, row_count, categorical_indices)
        columns = []
        for index in indices:
            delta_field, dtype = self.fields[index], self.dtypes[index]
            if index in self.physical_indices:
                columns.append(
                    _convert_column(stored_columns[self.physical_indices[index]], delta_field["type"], dtype)
                )
            else:
                value = self.partition_values.get(delta_field["name"])
                columns.append(pl.Series([value], dtype=dtype).new_from_index(0, row_count))
        return columns

    def _read_stored_columns(
        self, start_row: int, row_count: int, categorical_indices: Collection[int]
    ) -> dict[int, pl.Series]:
        if not (indices := sorted(self.physical_indices.values())):
            return {}
        categorical = {stored for index, stored in self.physical_indices.items() if index in categorical_indices}
        if not len(self.deleted_rows):
            return dict(
                zip(indices, self.parquet.read_columns(indices, start_row, row_count, categorical), strict=True)
            )
        # A row's index in the file is its index among the kept rows, plus the number of deleted rows before it.
        kept_rows_before_deletion = self.deleted_rows - np.arange(len(self.deleted_rows))
        rows = np.arange(start_row, start_row + row_count)
        rows += np.searchsorted(kept_rows_before_deletion, rows, side="right")
        columns = self.parquet.read_columns(indices, int(rows[0]), int(rows[-1] - rows[0]) + 1, categorical)
        return {index: column.gather(rows - rows[0]) for index, column in zip(indices, columns, strict=True)}


def _find_stored_field(delta_field: DeltaField, stored_names: Sequence[str]) -> int | None:
    """Return the index of `delta_field` in `stored_names`. Delta compares names without regard to letter case."""
    name = delta_field["metadata"].get("delta.columnMapping.physicalName", delta_field["name"]).lower()
    return next((index for index, stored_name in enumerate(stored_names) if stored_name.lower() == name), None)


def _convert_column(column: pl.Series, delta_type: Any, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype or (dtype == pl.String and column.dtype == pl.Categorical):
        return column
    return (
        column.to_frame("stored").select(_convert_value(pl.col("stored"), column.dtype, delta_type, dtype)).to_series()
    )


def _convert_value(value: pl.Expr, stored_dtype: Any, delta_type: Any, dtype: Any) -> pl.Expr:
    """Return `value` in the table's current type `dtype`, with the logical names of its struct fields."""
    if isinstance(dtype, pl.List) and isinstance(stored_dtype, pl.List):
        return value.list.eval(_convert_value(pl.element(), stored_dtype.inner, delta_type["elementType"], dtype.inner))
    if isinstance(dtype, pl.Struct) and isinstance(stored_dtype, pl.Struct) and isinstance(delta_type, dict):
        members = []
        for delta_field, member in zip(delta_type["fields"], dtype.fields, strict=True):
            index = _find_stored_field(delta_field, [stored.name for stored in stored_dtype.fields])
            if index is None:
                members.append(pl.lit(None, member.dtype).alias(member.name))
            else:
                stored_member = stored_dtype.fields[index]
                converted = _convert_value(value.struct[index], stored_member.dtype, delta_field["type"], member.dtype)
                members.append(converted.alias(member.name))
        return pl.when(value.is_not_null()).then(pl.struct(members))
    if isinstance(dtype, pl.Datetime) and isinstance(stored_dtype, pl.Datetime):
        instant = value.dt.convert_time_zone("UTC") if stored_dtype.time_zone else value
        return instant.dt.replace_time_zone(dtype.time_zone)
    return value if dtype.is_nested() else value.cast(dtype)


@dataclass(frozen=True)
class OpenedDeltaTable:
    input_name: str
    splits: list[Split]
    get_checksum: Callable[[], str]


@contextmanager
def _translate_log_errors(directory: str, version: int | None) -> Iterator[None]:
    deltalake = import_optional_dependency("deltalake", "delta", "Delta tables")
    try:
        yield
    except deltalake.exceptions.DeltaError as error:
        subject = "the log" if version is None else f"version {version}"
        reason = str(error).partition("\n")[0].rstrip(".")
        advice = "Check `version`, and that the table was copied completely."
        description = f"{subject} of the Delta table {directory} cannot be read ({reason})"
        raise FatalReadError(DataIssue(None, description, advice)) from error


def _list_tree(file_system: FileSystem, directory: str, prefix: str) -> Iterator[str]:
    """Yield the names of the files under `directory`/`prefix`, relative to `directory`."""
    for name, kind in file_system.list_directory(join_name(directory, prefix), is_recursive=True).items():
        if kind == "directory":
            yield from _list_tree(file_system, directory, join_name(prefix, name))
        elif kind == "file":
            yield join_name(prefix, name)


def _select_log_files(relative_names: Sequence[str], version: int | None) -> list[str]:
    """Return the files that loading `version` needs: the log from its latest checkpoint on, and deletion vectors."""
    log_prefix = f"{DELTA_LOG_DIRECTORY}/"
    log_names = [name.removeprefix(log_prefix) for name in relative_names if name.startswith(log_prefix)]
    checkpoints = (int(match[1]) for match in map(_CHECKPOINT_FILE.fullmatch, log_names) if match)
    first_version = max((number for number in checkpoints if version is None or number <= version), default=0)
    return [
        *(log_prefix + name for name in log_names if name[:20].isdecimal() and int(name[:20]) >= first_version),
        *(log_prefix + name for name in log_names if name.startswith("_sidecars/")),
        *(name for name in relative_names if name.rpartition("/")[2].startswith("deletion_vector_")),
    ]


def _check_protocol(table: Any, directory: str) -> None:
    protocol = table.protocol()
    features = sorted(set(protocol.reader_features or ()) - _SUPPORTED_READER_FEATURES)
    if protocol.min_reader_version > _MAX_READER_VERSION:
        features.append(f"reader version {protocol.min_reader_version}")
    if table.metadata().configuration.get("delta.columnMapping.mode") == "id":
        features.append("column mapping by id")
    if features:
        description = f"the Delta table {directory} uses features that are not supported: {format_list(features)}"
        raise FatalReadError(DataIssue(None, description, _EXPORT_ADVICE))


def _read_deleted_rows(table: Any, log_root: Path) -> dict[str, NDArray[np.int64]]:
    """Return the sorted indices of the deleted rows of each data file that has a deletion vector."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    vectors = pl.DataFrame(table.deletion_vectors())
    return {
        Path.from_uri(uri).relative_to(log_root).as_posix(): np.flatnonzero(~is_kept.to_numpy())
        for uri, is_kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }


def _list_active_files(table: Any, directory: str, stored_names: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return the partition values of each data file of the loaded version, by relative name, in name order."""
    if not table.file_uris():
        return {}
    actions = pl.DataFrame(table.get_add_actions())
    partitions = actions["partition"].to_list() if "partition" in actions else [{}] * actions.height
    files = dict(sorted(zip(map(unquote, actions["path"]), partitions, strict=True), key=lambda pair: pair[0]))
    for name in files:
        if re.match(r"/|\w+:/", name):
            description = f"the Delta table {directory} is a shallow clone, whose files are in another table"
            raise FatalReadError(DataIssue(None, description, _EXPORT_ADVICE))
        if name not in stored_names:
            description = f"version {table.version()} of the Delta table {directory} needs {name}, which is missing"
            raise FatalReadError(DataIssue(None, description, "VACUUM removes old files. Read a later `version`."))
    return files


def open_delta_table(
    file_system: FileSystem,
    directory: str,
    version: int | None,
    options: ReadOptions,
    location_offset: int,
    checksums: ChecksumCache,
) -> OpenedDeltaTable:
    """Open `version` of the table `directory`, or its latest. Rows are numbered through the table's files."""
    deltalake = import_optional_dependency("deltalake", "delta", "Delta tables")
    stored_names = list(_list_tree(file_system, directory, ""))
    log_root = file_system.mirror_files(directory, _select_log_files(stored_names, version), checksums).resolve()
    with _translate_log_errors(directory, version):
        table = deltalake.DeltaTable(log_root.as_uri(), version=version)
        _check_protocol(table, directory)
        partitions_by_file = _list_active_files(table, directory, set(stored_names))
        deleted_rows = _read_deleted_rows(table, log_root)
        fields, dtypes = json.loads(table.schema().to_json())["fields"], pl.Schema(table.schema()).dtypes()
    layout = resolve_layout([delta_field["name"] for delta_field in fields], options)
    fetched_files = file_system.fetch_files([join_name(directory, name) for name in partitions_by_file], checksums)
    splits = []
    for (name, partition_values), fetched in zip(partitions_by_file.items(), fetched_files, strict=True):
        parquet = open_parquet_table(fetched.file)
        physical_indices = {
            index: physical_index
            for index in layout.get_indices()
            if fields[index]["name"] not in partition_values
            and (physical_index := _find_stored_field(fields[index], parquet.column_names)) is not None
        }
        parquet = parquet.prepare_columns(sorted(physical_indices.values()))
        data_file = _DataFile(
            parquet, fields, dtypes, physical_indices, partition_values, deleted_rows.get(name, _NO_ROWS)
        )
        splits.append(fetched.guard_split(open_table(data_file, layout, options, location_offset)))
        location_offset += data_file.row_count

    def hash_table() -> str:
        files = zip(partitions_by_file, fetched_files, strict=True)
        lines = (_format_checksum_line(name, fetched, deleted_rows.get(name, _NO_ROWS)) for name, fetched in files)
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    return OpenedDeltaTable(format_input_name(directory, table.version()), splits, hash_table)


def _format_checksum_line(name: str, fetched: FetchedFile, deleted_rows: NDArray[np.int64]) -> str:
    """Return the line that `sha256sum` prints for a data file, followed by the indices of its deleted rows."""
    return " ".join([f"{fetched.get_checksum()}  {name}", *map(str, deleted_rows.tolist())]) + "\n"
