"""Loads one partition of a source, batch by batch, into contiguous arrays. This runs on a worker."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from rocreport.feature_column import FeatureColumn
from rocreport.ingest.batch import DictionaryArray, ProcessedBatch, process_batch
from rocreport.ingest.column_specs import ColumnSpec, DType
from rocreport.ingest.read_plan import ReadPlan
from rocreport.ingest.statistics import IngestStatistics
from rocreport.issues import DataIssue, FatalReadError, RowLocations, select_locations
from rocreport.messages import Message
from rocreport.parsing.identifiers import HashedKeys, unify_key_dtypes
from rocreport.readers.base import Batch, Split, concat_batches_by_schema
from rocreport.readers.frames import InMemorySplit

_MAX_THREADS = 8
_MIN_BATCH_ROWS = 1000
_MAX_BATCH_CELLS = 2_500_000
_BYTES_PER_CELL = 50
"""The peak memory for one cell while its batch is read and parsed."""


@dataclass(frozen=True)
class Partition:
    """Parsed and validated rows, before the steps that need the whole dataset. Keys are `ColumnSpec.parsed_name`."""

    statistics: IngestStatistics
    batch_locations: list[RowLocations] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    categoricals: dict[str, list[DictionaryArray]] = field(default_factory=dict)
    """One dictionary array for each batch."""
    keys: dict[str, HashedKeys] = field(default_factory=dict)
    features: dict[str, FeatureColumn] = field(default_factory=dict)
    excluded_id_hashes: dict[Message, NDArray[np.int64]] = field(default_factory=dict)
    fatal_issues: tuple[DataIssue, ...] = ()

    @property
    def row_count(self) -> int:
        return self.statistics.rows_kept

    def get_row_locations(self, selection: Any = slice(None)) -> NDArray[np.int64]:
        """Return the locations of the rows that `selection`, a slice, a mask or an index array, selects."""
        return select_locations(np.concatenate([select_locations(batch) for batch in self.batch_locations]), selection)

    def map_categories(self, spec: ColumnSpec, mapping: Mapping[str | None, int], dtype: DTypeLike) -> NDArray[Any]:
        """Return `mapping[value]` for each row of the categorical column of `spec`, or 0 if `mapping` lacks it."""
        mapped, start = np.empty(self.row_count, dtype), 0
        for batch in self.categoricals[spec.parsed_name]:
            lookup_table = np.fromiter(map(mapping.get, batch.categories, repeat(0)), dtype)
            lookup_table.take(batch.codes, out=mapped[start : start + len(batch.codes)], mode="clip")
            start += len(batch.codes)
        return mapped


class _ArrayBuilder:
    """Appends batches to a preallocated array. Unwritten pages are not committed, so spare capacity costs nothing.

    Nothing is copied while the batches are consecutive views of `source_array`, a column of the caller's frame.
    """

    def __init__(self, capacity: int, dtype: DTypeLike, source_array: NDArray[Any] | None) -> None:
        self._capacity = capacity
        self._is_borrowed = source_array is not None
        self._buffer = np.empty(capacity, dtype) if source_array is None else source_array
        self.values = np.empty(0, dtype)

    def append_values(self, values: NDArray[Any]) -> None:
        start, stop = len(self.values), len(self.values) + len(values)
        target = self._buffer[start:stop]
        if target.__array_interface__ != values.__array_interface__:
            if self._is_borrowed or len(target) < len(values) or values.itemsize > target.itemsize:
                self._buffer = np.empty(max(2 * stop, self._capacity), np.result_type(values, self.values))
                self._buffer[:start] = self.values
                self._is_borrowed = False
            self._buffer[start:stop] = values
        self.values = self._buffer[:stop]


class _PartitionBuilder:
    """Concatenates processed batches. `capacity` is the expected row count."""

    def __init__(self, capacity: int, source_arrays: Mapping[str, NDArray[Any]]) -> None:
        self._capacity, self._source_arrays = capacity, source_arrays
        self._partition = Partition(IngestStatistics())
        self._arrays: dict[str, _ArrayBuilder] = {}
        self._key_values: dict[str, list[pl.Series]] = {}
        self._batch_features: list[tuple[int, dict[str, FeatureColumn]]] = []
        self._excluded_id_hashes: dict[Message, list[NDArray[np.int64]]] = {}

    def append_batch(self, batch: ProcessedBatch) -> None:
        partition = self._partition
        partition.statistics.add_statistics(batch.statistics)
        for reason, id_hashes in batch.excluded_id_hashes:
            self._excluded_id_hashes.setdefault(reason, []).append(id_hashes)
        if not batch.statistics.rows_kept:
            return
        self._batch_features.append((batch.statistics.rows_kept, batch.features))
        partition.batch_locations.append(batch.row_locations)
        for name, values in (batch.arrays | {name: keys.hashes for name, keys in batch.keys.items()}).items():
            if name not in self._arrays:
                self._arrays[name] = _ArrayBuilder(self._capacity, values.dtype, self._source_arrays.get(name))
            self._arrays[name].append_values(values)
        for name, categorical in batch.categoricals.items():
            partition.categoricals.setdefault(name, []).append(categorical)
        for name, keys in batch.keys.items():
            self._key_values.setdefault(name, []).append(keys.values)

    def build_partition(self) -> Partition:
        partition = self._partition
        partition.arrays.update({name: builder.values for name, builder in self._arrays.items()})
        for name, key_values in self._key_values.items():
            partition.keys[name] = HashedKeys.from_batches(partition.arrays.pop(name), unify_key_dtypes(key_values))
        for name in partition.statistics.feature_names if self._batch_features else ():
            partition.features[name] = FeatureColumn.concat(
                [
                    features.pop(name, FeatureColumn.from_nulls(row_count))
                    for row_count, features in self._batch_features
                ]
            )
        for reason, id_hashes in self._excluded_id_hashes.items():
            partition.excluded_id_hashes[reason] = np.concatenate(id_hashes)
        return partition


def load_partition(splits: tuple[Split, ...], plan: ReadPlan, memory_budget: int) -> Partition:
    """Read and process `splits` in order. A `FatalReadError` is returned in `Partition.fatal_issues`."""
    thread_count = min(pl.thread_pool_size(), _MAX_THREADS)
    batch_cells = min(memory_budget // (4 * thread_count * _BYTES_PER_CELL), _MAX_BATCH_CELLS)
    column_count = len(plan.read_options.column_names) + plan.estimated_feature_count
    batch_rows = max(batch_cells // column_count, _MIN_BATCH_ROWS)
    capacity = sum(split.row_count for split in splits) * 5 // 4
    if capacity < 2 * batch_rows and len(splits) == 1:
        thread_count = 1
    builder = _PartitionBuilder(capacity, _get_source_arrays(splits, plan))
    try:
        for batches in _map_ordered(
            partial(_process_readers, plan=plan), _group_readers(splits, batch_rows), thread_count
        ):
            for batch in batches:
                builder.append_batch(batch)
    except FatalReadError as error:
        return Partition(IngestStatistics(), fatal_issues=error.issues)
    return builder.build_partition()


def _get_source_arrays(splits: tuple[Split, ...], plan: ReadPlan) -> dict[str, NDArray[Any]]:
    """Return zero-copy views of the float columns of an in-memory frame, by parsed name."""
    if len(splits) != 1 or not isinstance(splits[0], InMemorySplit):
        return {}
    frame = splits[0].batch.frame
    columns = {spec.parsed_name: frame[spec.name] for spec in plan.role_specs if spec.dtype == DType.NUMBER}
    return {
        name: column.to_numpy()
        for name, column in columns.items()
        if column.dtype in (pl.Float32, pl.Float64) and column.n_chunks() == 1 and not column.has_nulls()
    }


def _group_readers(splits: Iterable[Split], batch_rows: int) -> Iterator[list[Callable[[], Batch]]]:
    """Group batch readers to at least a quarter of `batch_rows`, so that small files are validated together."""
    readers, row_count = [], 0
    for split in splits:
        for reader_rows, read_batch in split.iter_batch_readers(batch_rows):
            readers.append(read_batch)
            row_count += reader_rows
            if row_count >= batch_rows // 4:
                yield readers
                readers, row_count = [], 0
    if readers:
        yield readers


def _process_readers(readers: Sequence[Callable[[], Batch]], plan: ReadPlan) -> list[ProcessedBatch]:
    return [process_batch(batch, plan) for batch in concat_batches_by_schema([read_batch() for read_batch in readers])]


def _map_ordered[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Iterator[R]:
    """Like `map`, on `thread_count` threads, with at most that many results pending."""
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as threads:
        yield from threads.map(function, items, buffersize=thread_count)
