"""Recognize the files of a table format, whose directory also holds rows that were deleted or replaced."""

import re
from collections.abc import Iterable

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.file_system import FileSystem, join_name

DELTA_LOG_DIRECTORY = "_delta_log"
_ICEBERG_METADATA_FILE = re.compile(r"(v\d+|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?")
_PAIMON_SNAPSHOT_FILE = re.compile(r"snapshot-\d+")
_DUCKLAKE_DATA_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")
_OBSOLETE_ROWS = "Its directory also holds rows that were deleted or replaced."
_EXPORT_ADVICE = f"{_OBSOLETE_ROWS} Export the table to Parquet, or query it with `sql`."


def is_delta_table(file_system: FileSystem, directory: str) -> bool:
    return file_system.has_directory(join_name(directory, DELTA_LOG_DIRECTORY))


def _has_entry(file_system: FileSystem, directory: str, pattern: re.Pattern[str]) -> bool:
    try:
        return file_system.has_directory(directory) and any(
            map(pattern.fullmatch, file_system.list_directory(directory))
        )
    except FatalReadError:  # An unreadable directory beside an ancestor is no part of the source.
        return False


def _detect_unsupported_format(file_system: FileSystem, directory: str) -> str | None:
    if file_system.has_directory(join_name(directory, ".hoodie")):
        return "a Hudi"
    if _has_entry(file_system, join_name(directory, "metadata"), _ICEBERG_METADATA_FILE):
        return "an Iceberg"
    if _has_entry(file_system, join_name(directory, "snapshot"), _PAIMON_SNAPSHOT_FILE):
        return "a Paimon"
    return None


def find_table_format_issue(file_system: FileSystem, file_names: Iterable[str]) -> DataIssue | None:
    """Return an issue if one of `file_names` belongs to a table format, and so cannot be read as a plain file."""
    name_by_directory = {}
    for name in file_names:
        directory, _, base_name = name.rpartition("/")
        name_by_directory[directory] = name
        if _DUCKLAKE_DATA_FILE.fullmatch(base_name):
            return DataIssue(None, "it is part of a DuckLake table", _EXPORT_ADVICE)
    ancestors = (ancestor for name in name_by_directory.values() for ancestor in file_system.list_ancestors(name))
    for directory in dict.fromkeys(ancestors):
        if is_delta_table(file_system, directory):
            advice = f"{_OBSOLETE_ROWS} Set `path` to the table itself, {directory}, and select rows with `where`."
            return DataIssue(None, "it is part of a Delta table", advice)
        if format_name := _detect_unsupported_format(file_system, directory):
            return DataIssue(None, f"it is part of {format_name} table", _EXPORT_ADVICE)
    return None
