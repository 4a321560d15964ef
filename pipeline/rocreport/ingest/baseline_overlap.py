"""Detects a gated dataset that has the same rows as the baseline dataset, or shares ids with it."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config.data import SegmentColumn
from rocreport.dataset import Chunk, Role, ValidatedDataset
from rocreport.execution import Executor
from rocreport.ingest.buckets import count_buckets
from rocreport.ingest.duplicates import BYTES_PER_HASH, iter_bucket_hashes
from rocreport.ingest.source import LoadedSource

_COMPARED_ROLES = (Role.WEIGHT, Role.COUNT, Role.TIME)


def count_shared_ids(rows: LoadedSource, baseline_rows: LoadedSource, executor: Executor) -> int:
    """Return the number of ids of `rows` that `baseline_rows` also has, ignoring case and leading zeros."""
    id_spec, baseline_id_spec = rows.plan.get_spec(Role.ID), baseline_rows.plan.get_spec(Role.ID)
    if not (id_spec and baseline_id_spec):
        return 0
    row_count = rows.statistics.rows_kept + baseline_rows.statistics.rows_kept
    bucket_count = count_buckets(BYTES_PER_HASH * row_count, executor)
    buckets = zip(
        iter_bucket_hashes(rows, id_spec, bucket_count, executor),
        iter_bucket_hashes(baseline_rows, baseline_id_spec, bucket_count, executor),
        strict=True,
    )
    shared_count = 0
    for hashes, baseline_hashes in buckets:
        # Sequential ids of different periods have disjoint ranges, which this filter handles without a hash table.
        candidates = hashes.filter(hashes.is_between(baseline_hashes.min(), baseline_hashes.max()).fill_null(False))
        if len(candidates):
            shared_count += int(candidates.is_in(baseline_hashes.implode()).sum())
    return shared_count


def has_same_rows(dataset: ValidatedDataset, baseline: ValidatedDataset, executor: Executor) -> bool:
    """Return whether both have the same labels, scores, segments, weights, counts and days, in any row order."""
    row_counts = {each.summary.rows_read - each.summary.count_rows("excluded") for each in (dataset, baseline)}
    if len(row_counts) > 1:
        return False
    roles = [role for role in _COMPARED_ROLES if role in dataset.roles | baseline.roles]
    if Role.TIME not in dataset.roles & baseline.roles:
        roles = [role for role in roles if role != Role.TIME]
    return _sum_row_hashes(dataset, roles, executor) == _sum_row_hashes(baseline, roles, executor)


def _sum_row_hashes(dataset: ValidatedDataset, roles: Collection[Role], executor: Executor) -> int:
    category_hashes = {
        key: np.array([zlib.crc32(category.encode()) for category in categories])
        for key, categories in dataset.categories.items()
        if isinstance(key, SegmentColumn)
    }
    return sum(executor.map_collect(_sum_chunk_row_hashes, dataset.chunks, roles, category_hashes)) % 2**64


def _sum_chunk_row_hashes(
    chunk: Chunk, roles: Collection[Role], category_hashes: Mapping[SegmentColumn, NDArray[Any]]
) -> int:
    columns = [pl.Series(chunk.label), *map(pl.Series, chunk.scores)]
    columns += [pl.Series(chunk.arrays[role]) for role in roles if role in chunk.arrays]
    columns += [pl.Series(hashes[chunk.codes[key]]) for key, hashes in category_hashes.items()]
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    return int(frame.hash_rows().to_numpy().sum(dtype=np.uint64))
