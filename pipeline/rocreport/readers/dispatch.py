"""Open a source of the config as splits, with a checksum for each of its inputs."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import polars as pl

from rocreport.config.sources import Source
from rocreport.errors import ConfigError
from rocreport.execution import Executor
from rocreport.issues import DataIssue, FatalReadError, IssueCollector, get_file_offset
from rocreport.readers.base import Batch, ReadOptions, Split
from rocreport.readers.buffering import BatchBuffer, PersistedSplit, encode_as_csv
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.csv_parser import CsvParser
from rocreport.readers.file_system import FetchedFile, FileSystem, LocalFileSystem
from rocreport.readers.formats import TEXT_READERS, get_reader, open_file
from rocreport.readers.frames import open_frame
from rocreport.readers.listing import build_missing_file_issue, list_files
from rocreport.readers.nested import iter_path_candidates
from rocreport.readers.paths import expand_source_paths, is_remote, substitute_as_of
from rocreport.readers.table_formats import find_table_format_issue, is_delta_table
from rocreport.readers.text_blocks import TextSplit
lazy from rocreport.readers.delta import find_input_version, open_delta_table
lazy from rocreport.readers.s3 import S3FileSystem
lazy from rocreport.readers.sql import build_query, iter_query_batches

_PATH_CHECK_ROWS = 10_000


@dataclass(frozen=True)
class ReadContext:
    """The state that all sources of a run share."""

    config_directory: Path
    as_of: date
    executor: Executor
    checksums: ChecksumCache
    input_names: Mapping[str, Collection[str]] | None = None
    """By dataset, the input names in an earlier run's manifest. If set, only those files and versions are read."""

    def get_input_names(self, dataset_name: str) -> Collection[str] | None:
        return None if self.input_names is None else frozenset(self.input_names.get(dataset_name, ()))


@dataclass
class OpenedSource:
    splits: list[Split | PersistedSplit] = field(default_factory=list)
    inputs: dict[str, Callable[[], str]] = field(default_factory=dict)
    """Each input's name, and a function that blocks until its SHA-256 is available."""
    separators: set[str] = field(default_factory=set)
    """The field separators of the source's delimited files."""


def describe_source(source: Source, as_of: date) -> str:
    """Return the name of `source` in error messages."""
    if source.sql:
        return "the query"
    return ", ".join(substitute_as_of(path, as_of) for path in source.path) or "the frame"


def open_source(
    source: Source | pl.DataFrame, options: ReadOptions, context: ReadContext, collector: IssueCollector
) -> OpenedSource:
    """Open `source` for the columns in `options`, and register its files with `collector` for row locations."""
    if isinstance(source, pl.DataFrame):
        collector.files.append((collector.source_name, "row"))
        split = open_frame(source, options)
        _require_nested_paths([split.batch])
        return OpenedSource([split])
    if source.sql:
        collector.files.append((collector.source_name, "row"))
        return _open_query(source, options, context)
    options = replace(
        options,
        encoding=source.encoding,
        sheet=source.sheet,
        header=source.header,
        separator=source.separator,
        time_zone=getattr(source, "time_zone", None),
    )
    opened = open_paths(
        source,
        options,
        context.config_directory,
        context.as_of,
        context.checksums,
        collector,
        context.get_input_names(collector.dataset_name),
    )
    if any(any(iter_path_candidates(name)) for name in options.column_names):
        splits = (split for split in opened.splits if not isinstance(split, PersistedSplit))
        _require_nested_paths(read() for split in splits for _, read in split.iter_batch_readers(_PATH_CHECK_ROWS))
    return opened


def _require_nested_paths(batches: Iterable[Batch]) -> None:
    """Raise `FatalReadError` for a path that no row of `batches` has. Stops reading once each path was found."""
    unresolved: dict[str, DataIssue] | None = None
    for batch in batches:
        if batch.frame.height:
            names = batch.unresolved_paths if unresolved is None else unresolved
            unresolved = {name: issue for name, issue in names.items() if name in batch.unresolved_paths}
            if not unresolved:
                return
    if unresolved:
        raise FatalReadError(*unresolved.values())


def _open_query(source: Source, options: ReadOptions, context: ReadContext) -> OpenedSource:
    query = build_query(source, context.config_directory, context.as_of)
    buffer, digest, first_rows = BatchBuffer(context.executor), hashlib.sha256(), []

    def iter_buffered_frames() -> Iterator[pl.DataFrame]:
        for batch in iter_query_batches(query, options):
            buffer.add_batch(batch)
            first_rows.append(
                Batch(batch.frame.clear(min(batch.frame.height, 1)), range(0), (), batch.unresolved_paths)
            )
            yield batch.frame

    # Encoding and hashing release the GIL, so one batch is hashed while the next is fetched.
    with ThreadPoolExecutor(1) as thread_pool:
        list(thread_pool.map(lambda frame: digest.update(encode_as_csv(frame)), iter_buffered_frames(), buffersize=1))
    _require_nested_paths(first_rows)
    return OpenedSource([*buffer.splits], {query.database_name: digest.hexdigest})


def _iter_file_systems(source: Source, config_directory: Path, as_of: date) -> Iterator[tuple[FileSystem, str]]:
    """Yield each path of `source` with its file system."""
    local, remote = LocalFileSystem(config_directory), None
    for path in expand_source_paths(source, as_of):
        if is_remote(path):
            remote = remote or S3FileSystem(source)
            yield remote, path
        else:
            yield local, path


def _filter_names(names: list[str], input_names: Collection[str] | None) -> list[str]:
    return names if input_names is None else [name for name in names if name in input_names]


def is_pending_source(source: Source, context: ReadContext, dataset_name: str) -> bool:
    """Return whether the paths of `source` are all globs that match no file yet. A literal path must exist."""
    input_names = context.get_input_names(dataset_name)
    file_systems = _iter_file_systems(source, context.config_directory, context.as_of)
    listings = (list_files(file_system, path) for file_system, path in file_systems)
    try:
        return bool(source.path) and all(
            listing.is_glob and not _filter_names(listing.file_names, input_names) for listing in listings
        )
    except FatalReadError:  # Opening the source reports it.
        return False


def open_paths(
    source: Source,
    options: ReadOptions,
    config_directory: Path,
    as_of: date,
    checksums: ChecksumCache,
    collector: IssueCollector,
    input_names: Collection[str] | None = None,
) -> OpenedSource:
    """Open the Delta table or the files that `source.path` selects. `input_names`, if set, limits them."""
    paths = list(_iter_file_systems(source, config_directory, as_of))
    if len(paths) == 1 and is_delta_table(*paths[0]):
        file_system, directory = paths[0]
        version = source.version if input_names is None else find_input_version(directory, input_names)
        collector.files.append((directory, "row"))
        table = open_delta_table(file_system, directory, version, options, get_file_offset(0), checksums)
        return OpenedSource([*table.splits], {table.input_name: table.get_checksum})
    names_by_path = _list_file_names(paths, input_names)
    if source.version is not None:
        raise ConfigError(f"`version` is {source.version}, but {describe_source(source, as_of)} is not a Delta table.")
    for _, names in names_by_path:
        for name in names:
            get_reader(name)  # An unknown format is reported before anything is downloaded.
    files = [file for file_system, names in names_by_path for file in file_system.fetch_files(names, checksums)]
    return _open_files(files, options, collector)


def _list_file_names(
    paths: Sequence[tuple[FileSystem, str]], input_names: Collection[str] | None
) -> list[tuple[FileSystem, list[str]]]:
    """Return the files of each of `paths`. A file occurs once, even if two paths or a symlink lead to it."""
    names_by_path, identities, issues = [], set(), []
    for file_system, path in paths:
        if not (names := _filter_names(list_files(file_system, path).file_names, input_names)):
            issues.append(build_missing_file_issue(file_system, path))
        elif issue := find_table_format_issue(file_system, names):
            issues.append(issue)
        new_names = []
        for name in names:
            if (identity := file_system.resolve_name(name)) not in identities:
                identities.add(identity)
                new_names.append(name)
        names_by_path.append((file_system, new_names))
    if issues:
        raise FatalReadError(*issues)
    return names_by_path


def _open_files(files: Sequence[FetchedFile], options: ReadOptions, collector: IssueCollector) -> OpenedSource:
    opened, failures = OpenedSource(), []
    for file_index, fetched in enumerate(files):
        name = fetched.file.name
        try:
            split = open_file(fetched.file, options, get_file_offset(file_index))
        except FatalReadError as error:
            collector.files.append((name, "line" if get_reader(name) in TEXT_READERS else "row"))
            failures.append((name, error.issues))
            continue
        collector.files.append((name, "line" if isinstance(split, TextSplit) else "row"))
        if isinstance(split, TextSplit) and isinstance(split.parser, CsvParser):
            opened.separators.add(split.parser.separator)
        opened.splits.append(fetched.guard_split(split))
        opened.inputs[name] = fetched.get_checksum
    if failures:
        raise FatalReadError(*_merge_file_issues(failures, len(files)))
    return opened


def _merge_file_issues(failures: Sequence[tuple[str, Sequence[DataIssue]]], file_count: int) -> list[DataIssue]:
    """Merge the equal issues of the (file name, issues) `failures`.

    A column's issue names the first file that has it, unless all `file_count` files do.
    """
    file_names_by_issue: dict[DataIssue, list[str]] = {}
    for file_name, issues in failures:
        for issue in issues:
            file_names_by_issue.setdefault(issue, []).append(file_name)
    merged_issues = []
    for issue, file_names in file_names_by_issue.items():
        if issue.column and len(file_names) < file_count:
            suffix = " and others" if len(file_names) > 1 else ""
            issue = replace(issue, description=f"{issue.description} in {file_names[0]}{suffix}")
        merged_issues.append(issue)
    return merged_issues
