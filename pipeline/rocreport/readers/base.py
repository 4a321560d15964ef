"""The interface that every reader implements: options in, splits out, and batches from each split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, Protocol, Self

import numpy as np
import polars as pl

from rocreport.errors import RocreportError
from rocreport.issues import DataIssue, RowLocations, select_locations

CATEGORIES_NAMESPACE = "rocreport"


@dataclass(frozen=True)
class ReadOptions:
    """The columns to read, and how to decode the source."""

    column_names: tuple[str, ...] = ()
    """The required columns. An empty tuple selects every column."""
    numeric_columns: frozenset[str] = frozenset()
    categorical_columns: frozenset[str] = frozenset()
    """Low-cardinality columns, which are cheaper to read as Categorical."""
    encoding: str = "utf-8"
    sheet: str | None = None
    optional_columns: tuple[str, ...] = ()
    """Read if the source has them. A batch from a file that lacks one omits it."""
    include_other_columns: bool = False
    """Whether to also read every column that no name selects, under its own name."""
    header: tuple[str, ...] = ()
    """The column names of a CSV file or a sheet that has no header row."""
    separator: str | None = None
    time_zone: str | None = None
    """If set, Parquet INT96 values are local times in this zone, and are returned without a zone."""
    partition_values: Mapping[str, Any] = field(default_factory=dict)
    """The constant value of each column that the file itself may lack."""


@dataclass(frozen=True)
class InputFile:
    name: str
    """The name in messages and in the manifest. Its extension selects the reader."""
    path: Path | None
    """None only for a remote file, in a process that has no copy of it."""

    @property
    def is_remote(self) -> bool:
        return False

    @property
    def local_path(self) -> Path:
        assert self.path
        return self.path

    def open_stream(self) -> BinaryIO:
        """Return a buffered, seekable stream of the file's bytes."""
        return self.local_path.open("rb")


@dataclass(frozen=True)
class Batch:
    """Rows under the requested column names, in the source's types. `row_locations` has one entry for each row."""

    frame: pl.DataFrame
    row_locations: RowLocations
    issues: Sequence[DataIssue] = ()
    unresolved_paths: Mapping[str, DataIssue] = field(default_factory=dict)
    """The nested names that no row of this batch has, each with the issue to report if no other batch has it either."""


BatchReader = tuple[int, Callable[[], Batch]]
"""The estimated row count of a batch, and a thread-safe function that reads it."""


class Split(Protocol):
    """A picklable range of rows: a whole table, or part of one."""

    @property
    def row_count(self) -> int:
        """Exact for a result of `split_rows`, and otherwise possibly an estimate."""

    def split_rows(self, max_rows: int) -> Sequence[Split]:
        """Return the same rows, in order, as splits of about `max_rows` rows."""

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        """Yield readers of the same rows, in order, for batches of about `max_rows` rows."""


@dataclass(frozen=True)
class SplitWrapper:
    """Base class for a split that decorates the `iter_batch_readers` of another."""

    split: Split

    @property
    def row_count(self) -> int:
        return self.split.row_count

    def split_rows(self, max_rows: int) -> Sequence[Self]:
        return [replace(self, split=split) for split in self.split.split_rows(max_rows)]


def concat_batches_by_schema(batches: Sequence[Batch]) -> list[Batch]:
    """Concatenate consecutive batches that have the same schema, keeping the row order."""
    if len(batches) == 1:
        return list(batches)
    # Each batch has its own category mapping, so Categorical columns are concatenated as strings.
    decoded_batches = [
        replace(batch, frame=batch.frame.with_columns(pl.selectors.categorical().cast(pl.String))) for batch in batches
    ]
    return [_concat_batches(list(group)) for _, group in groupby(decoded_batches, lambda batch: batch.frame.schema)]


def _concat_batches(batches: Sequence[Batch]) -> Batch:
    return Batch(
        pl.concat(batch.frame for batch in batches),
        np.concatenate([select_locations(batch.row_locations) for batch in batches]),
        [issue for batch in batches for issue in batch.issues],
    )


def make_local_categorical() -> pl.Categorical:
    """Return a Categorical type whose codes start at zero and are shared with no other column."""
    return pl.Categorical(pl.Categories.random(CATEGORIES_NAMESPACE))


def import_optional_dependency(module_name: str, extra_name: str, source_kind: str) -> ModuleType:
    """Import `module_name`, or raise an error that names the extra which reading `source_kind` requires."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise RocreportError(
            f"Reading {source_kind} requires the module {module_name}: pip install 'rocreport[{extra_name}]'"
        ) from error
