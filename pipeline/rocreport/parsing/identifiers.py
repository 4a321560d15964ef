"""Row identifiers and other columns in which nearly every value is distinct."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.parsing.categoricals import canonicalize_values

_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BUCKET_HASH_BITS = 24


def parse_keys(column: pl.Series) -> pl.Series:
    """Cast `column` to Int64 if every canonical value is an integer, else to String. `007` stays apart from `7`."""
    if (column.dtype.is_integer() or column.dtype == pl.String) and (integers := _cast_to_integers(column)) is not None:
        return integers
    texts = canonicalize_values(column)
    integers = _cast_to_integers(texts)
    return texts if integers is None else integers


def _cast_to_integers(column: pl.Series) -> pl.Series | None:
    """Return `column` as Int64, or None unless every value survives the round trip."""
    first_row = column.head(1)
    if first_row.cast(pl.Int64, strict=False).count() < first_row.count():
        return None
    integers = column.cast(pl.Int64, strict=False)
    if integers.count() == column.count() and (column.dtype != pl.String or integers.cast(pl.String).equals(column)):
        return integers
    return None


def unify_key_dtypes(columns: list[pl.Series]) -> list[pl.Series]:
    """Cast all `columns` to String if their dtypes differ."""
    if len({column.dtype for column in columns}) > 1:
        return [column.cast(pl.String) for column in columns]
    return columns


def normalize_keys(keys: pl.Series) -> pl.Series:
    """Remove from String `keys` what an export may change: letter case and a `.0` suffix."""
    return keys.str.to_lowercase().str.strip_suffix(".0")


def hash_keys(keys: pl.Series) -> NDArray[np.int64]:
    """Return a 64-bit hash of each key. An integer is its own hash, in any dtype.

    Keys that differ only in leading zeros or `normalize_keys`, such as `007` and `7` or `A1` and `a1`, collide.
    """
    if keys.dtype == pl.String:
        keys = normalize_keys(keys)
        keys = keys.cast(pl.Int64, strict=False).fill_null(keys.hash().reinterpret(signed=True))
    return keys.fill_null(0).to_numpy()


def hash_keys_exactly(keys: pl.Series) -> pl.Series:
    """Return an Int64 hash of each of the parsed `keys`, or null. Unlike `hash_keys`, it keeps `007` apart from `7`."""
    if keys.dtype != pl.String:
        return keys
    key = pl.col("key")
    integer = key.cast(pl.Int64, strict=False)
    text_hash = pl.when(key.is_not_null()).then(key.hash().reinterpret(signed=True))
    key_hash = pl.when(integer.cast(pl.String) == key).then(integer).otherwise(text_hash)
    return keys.to_frame("key").select(key_hash).to_series()


@dataclass
class HashedKeys:
    """Row identifiers and their 64-bit hashes.

    Duplicate detection compares `hashes` first, and deserializes `values` only for rows whose hashes collide.
    """

    hashes: NDArray[np.int64]
    storage: pl.Series | NDArray[np.uint8]
    """The identifiers or, after unpickling, their Arrow IPC bytes."""

    @staticmethod
    def from_batches(hashes: NDArray[np.int64], batches: list[pl.Series]) -> HashedKeys:
        """Concatenate `batches`. Non-null integer keys equal `hashes`, and share its buffer."""
        values = pl.concat(batches)
        return HashedKeys(hashes, pl.Series(hashes) if values.dtype == pl.Int64 and not values.has_nulls() else values)

    @cached_property
    def values(self) -> pl.Series:
        return self.storage if isinstance(self.storage, pl.Series) else pl.read_ipc(self.storage.tobytes()).to_series()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as numpy arrays, which an executor can memory-map."""
        if not isinstance(self.storage, pl.Series):
            return HashedKeys, (self.hashes, self.storage)
        buffer = io.BytesIO()
        self.storage.to_frame("key").write_ipc(buffer, compression="lz4")
        return HashedKeys, (self.hashes, np.frombuffer(buffer.getbuffer(), np.uint8))


def assign_buckets(hashes: NDArray[np.int64], bucket_count: int) -> NDArray[np.uint64]:
    """Return the index of each of `hashes` among `bucket_count` buckets of about equal size."""
    # Sequential integers are their own hashes, so Fibonacci hashing distributes them first.
    mixed_hashes = (hashes.view(np.uint64) * _FIBONACCI_MULTIPLIER) >> np.uint64(64 - _BUCKET_HASH_BITS)
    return (mixed_hashes * np.uint64(bucket_count)) >> np.uint64(_BUCKET_HASH_BITS)
