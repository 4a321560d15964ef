"""Regroups the rows of all partitions by key hash, so that a join or a duplicate search fits the memory budget."""

import io
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.execution import Executor
from rocreport.parsing.identifiers import assign_buckets, unify_key_dtypes

_MAX_BUCKETS = 256

type FrameBuilder = Callable[[Any], pl.DataFrame]
"""A picklable function from an executor item to a frame with an Int64 column `hash`."""


def count_buckets(total_bytes: int, executor: Executor) -> int:
    """Return the number of hash buckets at which work on `total_bytes` fits the executor's memory budget."""
    return min(max(ceil(total_bytes / executor.memory_budget), 1), _MAX_BUCKETS)


def concat_key_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames`. If they have a `key` column, its dtype may differ between them."""
    if "key" not in frames[0]:
        return pl.concat(frames)
    key_columns = unify_key_dtypes([frame["key"] for frame in frames])
    return pl.concat(frame.with_columns(key=keys) for frame, keys in zip(frames, key_columns, strict=True))


def iter_buckets(
    build_frame: FrameBuilder, items: Sequence[Any], bucket_count: int, executor: Executor
) -> Iterator[pl.DataFrame]:
    """Yield, for each bucket, its rows from the frames of all `items`.

    Each frame is built and divided once, so the total work does not grow with `bucket_count`.
    """
    if bucket_count == 1:
        yield concat_key_frames(list(executor.map_collect(build_frame, items)))
        return
    handles = executor.map_persist(_serialize_buckets, items, build_frame, bucket_count)
    for bucket in range(bucket_count):
        yield concat_key_frames(list(executor.map_collect(_deserialize_bucket, handles, bucket)))


def _serialize_buckets(item: Any, build_frame: FrameBuilder, bucket_count: int) -> list[NDArray[np.uint8]]:
    """Return each bucket's rows as Arrow IPC bytes, which an executor can memory-map and read one at a time."""
    frame = build_frame(item)
    buckets = assign_buckets(frame["hash"].to_numpy(), bucket_count).astype(np.uint8)
    boundaries = np.cumsum(np.bincount(buckets, minlength=bucket_count))[:-1]
    buffers = []
    for row_indices in np.split(np.argsort(buckets, kind="stable"), boundaries):
        buffer = io.BytesIO()
        frame[row_indices].write_ipc(buffer, compression="uncompressed")
        buffers.append(np.frombuffer(buffer.getbuffer(), np.uint8))
    return buffers


def _deserialize_bucket(buffers: list[NDArray[np.uint8]], bucket: int) -> pl.DataFrame:
    return pl.read_ipc(buffers[bucket].tobytes())
