"""One chunk's rows, sorted within each class of each group, and the counts that add up across chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.dataset import Chunk
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray, Side, iter_blocks, sum_between_offsets

Counts = dict[str, Floats]
"""Arrays by name. With sampling weights, `x` sums them, `x_square` sums their squares and `x_rows` counts rows."""

_TERM_BLOCK_LENGTH = 1 << 15
"""Short enough for all the terms of a block to stay in the CPU cache."""


def get_row_weights(chunk: Chunk, row_indices: Ints | slice = slice(None)) -> Counts:
    """Return what each of `row_indices` adds to a count, keyed by suffix. Empty if every row adds one."""
    count = None if chunk.count is None else chunk.count[row_indices].astype(np.float64)
    if chunk.weight is None:
        return {} if count is None else {"": count}
    weight = chunk.weight[row_indices]
    if count is None:
        return {"": weight, "_square": weight * weight}
    return {"": count * weight, "_square": count * weight * weight, "_rows": count}


def _name_counts(name: str, row_counts: Floats, sums: Counts) -> Counts:
    defaults = {"": row_counts, "_rows": row_counts} if "_square" in sums else {"": row_counts}
    return {name + suffix: counts for suffix, counts in (defaults | sums).items()}


@dataclass(frozen=True)
class ClassSegments(SegmentedArray):
    """The rows of one class."""

    row_indices: Ints | None = None
    """Each key's row in the chunk."""
    row_weights: Counts = field(default_factory=dict)
    """Each key's `get_row_weights`."""
    cumulative_weights: Counts = field(default_factory=dict)
    """`row_weights`, accumulated from the start of each segment."""

    @property
    def weights(self) -> Floats | None:
        return self.row_weights.get("")

    def count_before(self, name: str, thresholds: SegmentedArray, positions: Ints) -> Counts:
        """Return the counts from the start of each threshold's segment up to its index in `positions`."""
        row_counts = np.subtract(positions, thresholds.repeat_per_group(self.starts[:-1]), dtype=np.float64)
        sums = {
            suffix: SegmentedArray(totals, self.starts).take_keys(positions - 1) * (row_counts > 0)
            for suffix, totals in self.cumulative_weights.items()
        }
        return _name_counts(name, row_counts, sums)

    def count_between(self, name: str, bounds: Ints) -> Counts:
        """Return the counts between consecutive `bounds`. Subtracting cumulative sums would lose small weights."""
        sums = {suffix: sum_between_offsets(values, bounds) for suffix, values in self.row_weights.items()}
        return _name_counts(name, np.diff(bounds).astype(np.float64), sums)

    def sum_terms(self, terms: Callable[[Floats], list[Floats]], bounds: Ints) -> Floats:
        """Return the weighted sum per (term, interval between consecutive `bounds`) of `terms(keys)`."""
        totals = np.zeros((len(terms(self.keys[:0])), bounds.size - 1))
        for block in iter_blocks(self.keys.size, _TERM_BLOCK_LENGTH):
            first, last = np.searchsorted(bounds, block.start, "right") - 1, np.searchsorted(bounds, block.stop)
            block_bounds = bounds[first : last + 1].clip(block.start, block.stop) - block.start
            for total, term in zip(totals, terms(self.keys[block]), strict=True):
                total[first:last] += sum_between_offsets(
                    term if self.weights is None else term * self.weights[block], block_bounds
                )
        return totals


class Shard(NamedTuple):
    """A chunk's sorted rows by class. Each field has the name of the count that its flagged rows add to."""

    fp: ClassSegments
    tp: ClassSegments
    unlabelled: ClassSegments


def count_flagged_rows(shard: Shard, thresholds: SegmentedArray) -> Counts:
    """Count the rows of each class whose key is at most each of `thresholds`."""
    counts: Counts = {}
    for name, segments in zip(shard._fields, shard, strict=True):
        counts |= segments.count_before(name, thresholds, segments.search_sorted(thresholds, "right"))
    return counts


def count_rows_in_bins(shard: Shard, thresholds: SegmentedArray, side: Side) -> Counts:
    """Count the rows of each class between consecutive `thresholds`, which ascend to infinity within each group."""
    counts: Counts = {}
    for name, segments in zip(shard._fields, shard, strict=True):
        counts |= segments.count_between(name, np.append(0, segments.search_sorted(thresholds, side)))
    return counts


def collect_thresholds(shard: Shard, every_score: bool) -> tuple[SegmentedArray, SegmentedArray]:
    """Return the keys that need a row in the threshold table, and each group's last negative key."""
    positives = shard.tp.deduplicate_keys()
    return positives.merge_keys(shard.fp.deduplicate_keys()) if every_score else positives, shard.fp.get_last_keys()


def count_at_thresholds(shard: Shard, thresholds: SegmentedArray) -> tuple[Counts, Floats]:
    """Return the threshold table's counts at `thresholds`, and the key of the last negative before each."""
    left, right = shard.fp.find_equal_range(thresholds)
    counts = shard.tp.count_before("tp", thresholds, shard.tp.search_sorted(thresholds, "right"))
    counts |= shard.fp.count_before("fp", thresholds, right) | shard.fp.count_before("fp_before", thresholds, left)
    previous_keys: NDArray[Any] = np.where(counts["fp_before"] > 0, shard.fp.take_keys(left - 1), -np.inf)
    return counts, previous_keys
