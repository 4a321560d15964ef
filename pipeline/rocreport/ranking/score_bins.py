"""Partitions of each group's rows into bins: by score range, by distinct score, or by named grade."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocreport.ranking.quantiles import compute_quantiles, sum_all_classes, sum_included_classes
from rocreport.ranking.score_index import ScoreIndex, sum_counts
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray
from rocreport.ranking.shard import ClassSegments, Counts, Shard, count_rows_in_bins

DECILE_LEVELS = np.arange(1, 10) / 10
MIN_TIED_SHARE = 0.1
MIN_TIED_ROWS = 5
"""A score with at least `MIN_TIED_SHARE` of a group's weight, in at least this many rows, has a bin of its own."""

type KeyTerms = Callable[[Floats, bool], list[Floats]]
"""Maps the keys of one class, and whether it is the positive class, to arrays of the same length."""


@dataclass(frozen=True)
class BinEdges:
    """The scores that separate each group's bins. Both arrays have shape (groups, edges), ascending in each row."""

    scores: Floats
    is_open: NDArray[np.bool]
    """True where the edge's score belongs to the bin above it. An open edge precedes a closed edge at its score."""

    @property
    def is_distinct(self) -> NDArray[np.bool]:
        """False where an edge repeats the previous one, so that the bin below it cannot hold any score."""
        is_repeat = (self.scores[:, 1:] == self.scores[:, :-1]) & (self.is_open[:, 1:] == self.is_open[:, :-1])
        return np.column_stack([np.ones(len(self.scores), dtype=bool), ~is_repeat])


@dataclass(frozen=True)
class ScoreBins:
    """The same number of bins for every group, some of them empty.

    Methods return arrays of shape (groups, bins), with the bins in order of ascending score.
    """

    score_index: ScoreIndex
    """For named grades, its groups are the binned groups split by grade."""
    last_keys: SegmentedArray
    """For each group of `score_index`, the greatest key of each of its bins, ascending and ending at infinity."""
    order: Ints
    """The position of each bin among a binned group's entries of `last_keys`."""
    grade_names: tuple[str, ...] = ()

    @cached_property
    def counts(self) -> Counts:
        parts = self._map_shards(count_rows_in_bins, "right")
        return {name: self._reshape_values(values) for name, values in sum_counts(parts).items()}

    def sum_terms(self, compute_terms: KeyTerms, suffix: str = "") -> tuple[Floats, Floats]:
        """Return the weighted sums of `compute_terms` over the negatives and over the positives.

        Each has shape (terms, groups, bins). With the `suffix` `_square`, the weights are squared.
        """
        negative_sums, positive_sums = reduce(np.add, self._map_shards(_sum_class_terms, compute_terms, suffix))
        return self._reshape_values(negative_sums), self._reshape_values(positive_sums)

    def find_score_ranges(self) -> tuple[Floats, Floats]:
        """Return the minimum and maximum score of the labelled rows, which are infinite in a bin without any."""
        min_keys, negated_max_keys = self.find_class_key_ranges().min(axis=0)
        score_spec = self.score_index.score_spec
        ends = score_spec.to_scores(min_keys), score_spec.to_scores(-negated_max_keys)
        return (ends[1], ends[0]) if score_spec.high_is_positive else ends

    def find_class_key_ranges(self) -> Floats:
        """Return the minimum key and the negated maximum key of each class, with shape (class, 2, groups, bins)."""
        return self._reshape_values(reduce(np.minimum, self._map_shards(_find_key_ranges)))

    def _map_shards(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.score_index.executor.map_collect(function, self.score_index.shards, self.last_keys, *args)

    def _reshape_values(self, values: Floats) -> Floats:
        group_count = values.shape[-1] // self.order.size
        return values.reshape(*values.shape[:-1], group_count, self.order.size)[..., self.order]


def build_score_bins(score_index: ScoreIndex, edges: BinEdges) -> ScoreBins:
    """Return the bins below, between and above `edges`."""
    high_is_positive = score_index.score_spec.high_is_positive
    keys = score_index.score_spec.to_keys(edges.scores)
    with np.errstate(over="ignore"):
        keys = np.where(edges.is_open == high_is_positive, keys, np.nextafter(keys, -np.inf))
    # Rounding to Float32 can merge the edges of a Float64 baseline, and so reverse an open and a closed one.
    direction = -1 if high_is_positive else 1
    keys = np.maximum.accumulate(keys[:, ::direction], axis=1)
    last_keys = np.column_stack([keys, np.full(len(keys), np.inf)])
    return ScoreBins(score_index, SegmentedArray.from_matrix(last_keys), np.arange(last_keys.shape[1])[::direction])


def build_grade_bins(score_index: ScoreIndex, grade_names: list[str]) -> ScoreBins:
    """Return one bin for each value of the grade column, ordered by its mean score in the whole dataset."""
    grouping = score_index.grouping.split_groups("grade", grade_names)
    grade_index = ScoreIndex(score_index.dataset, score_index.score_spec, grouping, score_index.executor)
    last_keys = SegmentedArray.from_matrix(np.full((grouping.size, 1), np.inf))
    key_sums = sum(grade_index.executor.map_collect(_sum_keys, grade_index.shards), np.zeros(grouping.size))
    weights = sum_all_classes(grade_index.totals)
    with np.errstate(all="ignore"):
        mean_keys = key_sums.reshape(-1, len(grade_names)).sum(axis=0) / weights.reshape(-1, len(grade_names)).sum(0)
    # Rounding to Float32 keeps grades of one score in the order of `grade_names`, whatever the summation order.
    with np.errstate(over="ignore"):
        mean_scores = (-mean_keys if score_index.score_spec.high_is_positive else mean_keys).astype(np.float32)
    order = np.argsort(mean_scores, kind="stable")
    return ScoreBins(grade_index, last_keys, order, tuple(grade_names[index] for index in order))


def build_distinct_score_edges(score_index: ScoreIndex) -> BinEdges:
    """Return an open and a closed edge at each of `score_spec.grades`, so that each has a bin of its own."""
    grades, group_count = score_index.score_spec.grades, score_index.grouping.size
    return BinEdges(np.tile(np.repeat(grades, 2), (group_count, 1)), np.tile([True, False], (group_count, len(grades))))


def compute_decile_edges(score_index: ScoreIndex, *, labelled_only: bool = False) -> BinEdges:
    """Return a closed edge at each decile of each group, preceded by an open edge if its score is heavily tied."""
    deciles = compute_quantiles(score_index, DECILE_LEVELS, labelled_only=labelled_only)
    paired_scores = np.repeat(deciles, 2, axis=1)
    is_first = np.column_stack([np.ones(len(deciles), dtype=bool), deciles[:, 1:] != deciles[:, :-1]])
    is_open = np.zeros(paired_scores.shape, dtype=bool)
    is_open[:, ::2] = is_first
    counts = build_score_bins(score_index, BinEdges(paired_scores, is_open)).counts
    tied_weights = sum_included_classes(counts, labelled_only=labelled_only)[:, 1::2]
    tied_rows = sum_included_classes(counts, "_rows", labelled_only=labelled_only)[:, 1::2]
    totals = sum_included_classes(score_index.totals, labelled_only=labelled_only)
    is_open[:, ::2] &= (tied_weights >= MIN_TIED_SHARE * (1 - 1e-12) * totals[:, None]) & (tied_rows >= MIN_TIED_ROWS)
    if is_open.any():
        return BinEdges(paired_scores, is_open)
    return BinEdges(deciles, np.zeros(deciles.shape, dtype=bool))


def _find_bin_offsets(segments: ClassSegments, last_keys: SegmentedArray) -> Ints:
    return np.append(0, segments.search_sorted(last_keys, "right"))


def _sum_class_terms(shard: Shard, last_keys: SegmentedArray, compute_terms: KeyTerms, suffix: str) -> Floats:
    def sum_class(segments: ClassSegments, is_positive: bool) -> Floats:
        if suffix in segments.row_weights:
            segments = replace(segments, row_weights={"": segments.row_weights[suffix]})
        return segments.sum_terms(lambda keys: compute_terms(keys, is_positive), _find_bin_offsets(segments, last_keys))

    with np.errstate(over="ignore", invalid="ignore"):
        return np.array([sum_class(shard.fp, False), sum_class(shard.tp, True)])


def _sum_keys(shard: Shard) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        key_sums: Floats = np.sum(
            [segments.sum_terms(lambda keys: [keys], segments.starts)[0] for segments in shard], 0
        )
    return key_sums


def _find_key_ranges(shard: Shard, last_keys: SegmentedArray) -> Floats:
    ranges = []
    for segments in (shard.fp, shard.tp):
        offsets = _find_bin_offsets(segments, last_keys)
        ends = [segments.take_keys(offsets[:-1]), -segments.take_keys(offsets[1:] - 1)]
        ranges.append(np.where(np.diff(offsets) > 0, ends, np.inf))
    return np.array(ranges)
