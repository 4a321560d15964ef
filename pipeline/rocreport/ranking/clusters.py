"""The reordering of a clustered dataset, so that all rows of a cluster are adjacent in one chunk."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from itertools import batched, pairwise
from typing import Any

import numpy as np
import polars as pl

from rocreport.dataset import Chunk, Role, ValidatedDataset
from rocreport.execution import Executor, ResultHandle
from rocreport.feature_column import FeatureColumn
from rocreport.ranking.segmented_array import Ints

_OUTPUT_CHUNKS_PER_BATCH = 4
"""Each output chunk holds one slice of every input chunk while it is built, and each slice may be an open file."""


def _map_row_arrays(function: Callable[[Sequence[Any]], Any], values: Sequence[Any]) -> Any:
    """Apply `function` to the corresponding arrays or series of `values`: chunks, or the same field of each."""
    match values[0]:
        case Chunk():
            names = [field.name for field in fields(Chunk)]
            return Chunk(**{name: _map_row_arrays(function, [getattr(v, name) for v in values]) for name in names})
        case dict():
            return {key: _map_row_arrays(function, [value[key] for value in values]) for key in values[0]}
        case tuple():
            return tuple(_map_row_arrays(function, parts) for parts in zip(*values, strict=True))
        case None:
            return None
    return function(values)


def _take_rows(chunk: Chunk, row_indices: Ints) -> Chunk:
    def take_array(arrays: Sequence[Any]) -> Any:
        (array,) = arrays
        return array.take(row_indices) if isinstance(array, FeatureColumn) else array[row_indices]

    taken: Chunk = _map_row_arrays(take_array, [chunk])
    return taken


def _sort_by_cluster(chunk: Chunk) -> Chunk:
    """Sorting the cluster and the row index packed into one integer is several times as fast as a stable argsort."""
    packed = chunk.arrays[Role.CLUSTER].astype(np.uint64) << np.uint64(32)
    packed |= np.arange(packed.size, dtype=np.uint64)
    packed.sort()
    packed &= np.uint64(0xFFFFFFFF)
    return _take_rows(chunk, packed.view(np.int64))


def _count_cluster_rows(chunk: Chunk, cluster_count: int) -> Ints:
    return np.bincount(chunk.arrays[Role.CLUSTER], minlength=cluster_count)


def _select_cluster_range(item: tuple[Chunk, int, int]) -> Chunk:
    chunk, first_cluster, stop_cluster = item
    clusters = chunk.arrays[Role.CLUSTER]
    return _take_rows(chunk, np.flatnonzero((clusters >= first_cluster) & (clusters < stop_cluster)))


def _concatenate_arrays(arrays: Sequence[Any]) -> Any:
    if isinstance(arrays[0], FeatureColumn):
        return FeatureColumn.concat(arrays)
    return pl.concat(arrays) if isinstance(arrays[0], pl.Series) else np.concatenate(arrays)


def _merge_slices(slices: tuple[Chunk, ...]) -> Chunk:
    return _sort_by_cluster(_map_row_arrays(_concatenate_arrays, slices))


def colocate_clusters(dataset: ValidatedDataset, executor: Executor) -> ValidatedDataset:
    """Return `dataset` with each chunk holding a range of whole clusters, in order. Chunks keep about their size."""
    chunk_count = len(dataset.chunks)
    if not dataset.cluster_count:
        return dataset
    if chunk_count == 1:
        return replace(dataset, chunks=executor.map_persist(_sort_by_cluster, dataset.chunks))
    cumulative_rows = np.cumsum(sum(executor.map_collect(_count_cluster_rows, dataset.chunks, dataset.cluster_count)))
    range_starts = np.searchsorted(cumulative_rows, np.arange(chunk_count) * cumulative_rows[-1] / chunk_count, "right")
    cluster_ranges = pairwise([*np.unique(range_starts).tolist(), dataset.cluster_count])
    chunks: list[ResultHandle[Chunk]] = []
    for batch in batched(cluster_ranges, _OUTPUT_CHUNKS_PER_BATCH, strict=False):
        items = [(chunk, *cluster_range) for cluster_range in batch for chunk in dataset.chunks]
        slices = executor.map_persist(_select_cluster_range, items)
        chunks += executor.map_persist(_merge_slices, list(batched(slices, chunk_count, strict=True)))
    return replace(dataset, chunks=chunks)
