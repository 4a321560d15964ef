"""Exact quantiles of each group's scores, computed by a bracketing search that never merges the shards."""

import numpy as np

from rocreport.ranking.score_index import ScoreIndex
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray
from rocreport.ranking.shard import Counts, Shard

_LEVEL_TOLERANCE = 1e-12
"""Makes a level that lies exactly between two scores select the lower one, despite rounding."""


def sum_all_classes(counts: Counts, suffix: str = "") -> Floats:
    """Return the count with `suffix` over all scored rows. Without weights, every suffix gives the row count."""
    suffix = suffix if "tp" + suffix in counts else ""
    return counts["tp" + suffix] + counts["fp" + suffix] + counts["unlabelled" + suffix]


def sum_included_classes(counts: Counts, suffix: str = "", *, labelled_only: bool) -> Floats:
    """Return `sum_all_classes` or, with `labelled_only`, the same count over the labelled rows."""
    if not labelled_only:
        return sum_all_classes(counts, suffix)
    suffix = suffix if "tp" + suffix in counts else ""
    return counts["tp" + suffix] + counts["fp" + suffix]


def compute_quantiles(score_index: ScoreIndex, levels: Floats, *, labelled_only: bool = False) -> Floats:
    """Return the lowest score with at least each of `levels` of the group's weight at or below it.

    The result has shape (groups, levels). It is infinite for a group without rows.
    """
    totals = sum_included_classes(score_index.totals, labelled_only=labelled_only)
    if score_index.score_spec.high_is_positive:
        key_levels = (1 - levels) * (1 + _LEVEL_TOLERANCE)
    else:
        key_levels = levels * (1 - _LEVEL_TOLERANCE)
    # There is one bracket for each group and level. Its quantile's key lies in (low_keys, high_keys].
    target_counts = np.outer(totals, key_levels).ravel()
    low_keys, high_keys = np.full(target_counts.size, -np.inf), np.full(target_counts.size, np.inf)
    low_counts, high_counts = np.zeros(target_counts.size), np.repeat(totals, levels.size)
    group_offsets = np.arange(totals.size + 1) * levels.size
    active = np.flatnonzero(high_counts)
    while active.size:
        fractions = (target_counts - low_counts)[active] / (high_counts - low_counts)[active]
        starts = np.searchsorted(active, group_offsets)
        shard_pivots = score_index.executor.map_collect(
            _select_pivots, score_index.shards, starts, low_keys[active], high_keys[active], fractions
        )
        pivots = np.column_stack([column for columns in shard_pivots for column in columns])
        interior_mask = pivots < high_keys[active, None]
        bracket_indices, pivot_keys = active[np.nonzero(interior_mask)[0]], pivots[interior_mask]
        needles = SegmentedArray(pivot_keys, np.searchsorted(bracket_indices, group_offsets))
        pivot_counts = sum_included_classes(score_index.count_at_keys(needles), labelled_only=labelled_only)
        is_high = pivot_counts >= target_counts[bracket_indices]
        np.minimum.at(high_keys, bracket_indices[is_high], pivot_keys[is_high])
        np.minimum.at(high_counts, bracket_indices[is_high], pivot_counts[is_high])
        np.maximum.at(low_keys, bracket_indices[~is_high], pivot_keys[~is_high])
        np.maximum.at(low_counts, bracket_indices[~is_high], pivot_counts[~is_high])
        active = active[interior_mask.any(axis=1)]
    return score_index.score_spec.to_scores(high_keys).reshape(totals.size, levels.size)


def _select_pivots(shard: Shard, starts: Ints, low_keys: Floats, high_keys: Floats, fractions: Floats) -> list[Floats]:
    """Return two arrays of pivot keys for each class of `shard`, each with one entry per bracket.

    One pivot is interpolated at `fractions` of the bracket's keys; the other is their median, which guarantees
    progress. A bracket that strictly contains no key gets its entry of `high_keys`.
    """
    pivots = []
    for segments in shard:
        if not segments.keys.size:
            continue
        first_indices = segments.search_sorted(SegmentedArray(low_keys, starts), "right")
        key_counts = segments.search_sorted(SegmentedArray(high_keys, starts), "left") - first_indices
        for offsets in (np.ceil(key_counts * fractions).astype(np.int64) - 1, key_counts // 2):
            keys = segments.take_keys(first_indices + offsets.clip(0, key_counts - 1))
            pivots.append(np.where(key_counts > 0, keys, high_keys))
    return pivots
