"""Many sorted lists in one array, with one segment of keys per group."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Side = Literal["left", "right"]

BLOCK_LENGTH = 1 << 17
"""Long arrays are processed in blocks of this length, so that temporaries stay in the CPU cache."""
_MIN_NEEDLES_PER_CALL = 1000


def compute_offsets(sizes: Ints | NDArray[np.bool]) -> Ints:
    """Return the start of each segment of the given `sizes`, followed by the total size."""
    return np.concatenate([[0], np.cumsum(sizes)])


def iter_blocks(size: int, length: int = BLOCK_LENGTH) -> Iterable[slice]:
    return (slice(start, min(start + length, size)) for start in range(0, size, length))


def iter_nonempty_slices(starts: Ints) -> Iterable[slice]:
    """Yield the slice of each nonempty segment."""
    return (slice(start, stop) for start, stop in pairwise(starts.tolist()) if stop > start)


def sum_between_offsets(values: Floats, bounds: Ints) -> Floats:
    """Sum `values` between consecutive `bounds`, which ascend from 0 to `values.size`."""
    sums, nonempty = np.zeros(bounds.size - 1), np.flatnonzero(np.diff(bounds))
    sums[nonempty] = np.add.reduceat(values, bounds[nonempty])
    return sums


@dataclass(frozen=True)
class SegmentedArray:
    """Group g's keys are `keys[starts[g] : starts[g + 1]]`."""

    keys: Floats
    starts: Ints

    @staticmethod
    def from_matrix(keys: Floats) -> SegmentedArray:
        """Use each row of `keys` as one group's segment."""
        return SegmentedArray(keys.ravel(), np.arange(keys.shape[0] + 1) * keys.shape[1])

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def repeat_per_group(self, by_group: NDArray[Any]) -> NDArray[Any]:
        """Repeat each group's value in `by_group` once per key of that group."""
        return np.repeat(by_group, self.sizes)

    def take_keys(self, positions: Ints) -> Floats:
        """Return the keys at `positions`. An out-of-range position gives an arbitrary value, for the caller to mask."""
        return self.keys.take(positions, mode="clip") if self.keys.size else np.zeros(positions.shape)

    def get_last_keys(self) -> SegmentedArray:
        nonempty = self.sizes > 0
        return SegmentedArray(self.keys[self.starts[1:][nonempty] - 1], compute_offsets(nonempty))

    def deduplicate_keys(self) -> SegmentedArray:
        is_distinct = np.ones(self.keys.size, dtype=bool)
        np.not_equal(self.keys[1:], self.keys[:-1], out=is_distinct[1:])
        is_distinct[self.starts[:-1][self.sizes > 0]] = True
        distinct_indices = np.flatnonzero(is_distinct)
        return SegmentedArray(self.keys[distinct_indices], np.searchsorted(distinct_indices, self.starts))

    def merge_keys(self, other: SegmentedArray) -> SegmentedArray:
        """Return the distinct keys of `self` and `other`, group by group."""
        smaller, larger = sorted((self, other), key=lambda array: array.keys.size)
        return SegmentedArray(
            np.insert(larger.keys, larger.search_sorted(smaller, "left"), smaller.keys), larger.starts + smaller.starts
        ).deduplicate_keys()

    def search_sorted(self, needles: SegmentedArray, side: Side) -> Ints:
        """Return the index in `keys` at which each of `needles` would be inserted into its group's segment."""
        indices = needles.repeat_per_group(self.starts[:-1])
        if not self.keys.size:
            return indices
        has_many_needles = needles.sizes >= _MIN_NEEDLES_PER_CALL
        for group in np.flatnonzero(has_many_needles):
            key_slice, needle_slice = slice(*self.starts[group : group + 2]), slice(*needles.starts[group : group + 2])
            indices[needle_slice] += (
                pl.Series(self.keys[key_slice]).search_sorted(pl.Series(needles.keys[needle_slice]), side).to_numpy()
            )
        if not has_many_needles.all():
            remaining = np.flatnonzero(needles.repeat_per_group(~has_many_needles))
            stops = np.repeat(self.starts[1:][~has_many_needles], needles.sizes[~has_many_needles])
            for block in iter_blocks(remaining.size):
                batch = remaining[block]
                indices[batch] = self._bisect_segments(needles.keys[batch], indices[batch], stops[block], side)
        return indices

    def _bisect_segments(self, needles: Floats, low: Ints, high: Ints, side: Side) -> Ints:
        """Bisect many short segments at once, where one call per segment would cost more than the search."""
        precedes = np.less if side == "left" else np.less_equal
        for bit in reversed(range(int((high - low).max()).bit_length())):
            probe = low + ((1 << bit) - 1)
            low += (precedes(self.keys.take(probe, mode="clip"), needles) & (probe < high)) * (1 << bit)
        return low

    def find_equal_range(self, needles: SegmentedArray) -> tuple[Ints, Ints]:
        """Return the start and stop index of the keys equal to each of `needles`."""
        left = self.search_sorted(needles, "left")
        tied = np.flatnonzero(self.take_keys(left) == needles.keys)
        right = left.copy()
        right[tied] = self.search_sorted(
            SegmentedArray(needles.keys[tied], np.searchsorted(tied, needles.starts)), "right"
        )
        return left, right
