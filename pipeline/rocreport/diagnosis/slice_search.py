"""The search for slices in which the score separates the classes less than its calibration predicts.

With r = label - calibrated score and u = the score's rank, a slice's statistic is the covariance of r and u divided
by its standard error. It is near 0 wherever the scores are calibrated, however narrow their range is there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.diagnosis.binned_metrics import compute_midpoint_sums
from rocreport.diagnosis.calibration_method import Calibrations
from rocreport.diagnosis.row_weights import RowWeights, divide_or_zero
from rocreport.diagnosis.slice_conditions import Condition
from rocreport.execution import Executor, ResultHandle
from rocreport.ranking.segmented_array import Floats

SEARCH_BIN_COUNT = 16
MAX_SLICES = 5
MIN_CLASS_ROWS = 10

_CANDIDATE_Z = -3.0
_BOUND_PENALTY = 6.0
"""Each bound must add this much to the squared z statistic, so that noise does not lengthen a condition."""
_MAX_PAIRED_FEATURES = 32
_TERM_COUNT = 7

type Slice = tuple[tuple[int, Condition], ...]
"""One or two conditions, each with the index of its feature."""
type FeaturePair = tuple[int, int | None]


class SearchRows(NamedTuple):
    feature_bins: NDArray[np.uint8]
    """Shape (features, rows)."""
    outcome_bins: NDArray[np.uint8]
    """Twice the row's search bin, plus 1 for a positive."""
    row_weights: RowWeights


def match_slice(feature_bins: NDArray[np.uint8], conditions: Slice) -> NDArray[np.bool]:
    return np.asarray(np.all([condition.bin_mask[feature_bins[index]] for index, condition in conditions], axis=0))


def add_margins(conditions: Slice) -> Slice:
    """Return the rows that later slices leave out, so that they cannot be the edges of this one."""
    return tuple((index, condition.add_margin()) for index, condition in conditions)


def _count_outcomes(rows: SearchRows) -> Floats:
    return rows.row_weights.sum_by_cell(rows.outcome_bins, 2 * SEARCH_BIN_COUNT)


def _build_terms(outcome_sums: Floats) -> Floats:
    """Return what a row adds to each of a slice's sums, by outcome bin, with shape (2, outcome bins, terms).

    The first matrix is multiplied by the weight, the second by the squared weight. The terms are r, r * u, v, v * u,
    v * u**2, label and 1 - label, where v is the variance of the label.
    """
    effective_fraction = outcome_sums[0].sum() / outcome_sums[1].sum()
    negatives, positives = outcome_sums[0].reshape(-1, 2).T * effective_fraction
    calibration = Calibrations.fit(positives[None], (positives + negatives)[None])
    ranks = -sum(compute_midpoint_sums(counts) / counts.sum() for counts in (positives, negatives))
    ranks, rates, variances = (
        np.repeat(values, 2) for values in (ranks, calibration.rates, calibration.label_variances)
    )
    labels, zeros = np.tile([0.0, 1.0], SEARCH_BIN_COUNT), np.zeros(2 * SEARCH_BIN_COUNT)
    residuals = labels - rates
    class_terms = [labels * effective_fraction, (1 - labels) * effective_fraction]
    weight_terms = [residuals, residuals * ranks, zeros, zeros, zeros, *class_terms]
    square_terms = [zeros, zeros, variances, variances * ranks, variances * ranks**2, zeros, zeros]
    return np.array([weight_terms, square_terms]).transpose(0, 2, 1)


def _sum_terms(
    rows: SearchRows,
    pairs: Sequence[FeaturePair],
    bin_counts: Sequence[int],
    terms: Floats,
    within: Slice | None,
    excluded: Sequence[Slice],
) -> list[Floats]:
    """Return each pair's sums of `terms`, with shape (terms, first feature's bins, second feature's bins or 1).

    With `within`, only the rows of that slice that are in no `excluded` slice are summed.
    """
    if within is not None:
        mask = match_slice(rows.feature_bins, within)
        for conditions in excluded:
            mask &= ~match_slice(rows.feature_bins, conditions)
        rows = SearchRows(rows.feature_bins[:, mask], rows.outcome_bins[mask], rows.row_weights.take(mask))
    outcome_count, sums = 2 * SEARCH_BIN_COUNT, []
    first_cells, previous_first = np.empty(0, np.uint32), None
    for first, second in pairs:
        if first != previous_first:
            first_cells = rows.feature_bins[first] * np.uint32(outcome_count) + rows.outcome_bins
            previous_first = first
        stride, second_bin_count = bin_counts[first] * outcome_count, 1 if second is None else bin_counts[second]
        cells = first_cells if second is None else rows.feature_bins[second] * np.uint32(stride) + first_cells
        counts = rows.row_weights.sum_by_cell(cells, stride * second_bin_count).reshape(2, -1, outcome_count)
        sums.append((counts @ terms).sum(axis=0).reshape(second_bin_count, -1, _TERM_COUNT).transpose(2, 1, 0))
    return sums


def _compute_z(sums: Floats) -> Floats:
    """Return the statistic from sums of terms along the first axis, or 0 for a slice with too few rows of a class."""
    residual, residual_rank, variance, variance_rank, variance_rank_square, positives, negatives = sums
    mean_rank = divide_or_zero(variance_rank, variance)
    covariance_variance = variance_rank_square - mean_rank * variance_rank
    is_testable = (np.minimum(positives, negatives) >= MIN_CLASS_ROWS - 1e-6) & (covariance_variance > 1e-9 * variance)
    return divide_or_zero(residual_rank - mean_rank * residual, np.sqrt(np.where(is_testable, covariance_variance, 0)))


@dataclass(frozen=True)
class SliceSearch:
    chunks: Sequence[ResultHandle[SearchRows]]
    conditions: Sequence[Sequence[Condition]]
    """The conditions of each feature."""
    executor: Executor

    def _sum_pairs(
        self, pairs: Sequence[FeaturePair], terms: Floats, within: Slice | None = None, excluded: Sequence[Slice] = ()
    ) -> list[Floats]:
        bin_counts = [conditions[0].bin_mask.size for conditions in self.conditions]
        chunk_sums = self.executor.map_collect(_sum_terms, self.chunks, pairs, bin_counts, terms, within, excluded)
        return reduce(lambda totals, sums: list(map(np.add, totals, sums, strict=True)), chunk_sums)

    def _find_best_slice(self, pair: FeaturePair, cell_sums: Floats) -> tuple[float, float, Slice]:
        """Return the penalized squared statistic, the statistic and the conditions of the pair's weakest slice."""
        features = [index for index in pair if index is not None]
        masks = [np.array([condition.bin_mask for condition in self.conditions[index]], float) for index in features]
        bound_counts = [np.array([condition.bound_count for condition in self.conditions[index]]) for index in features]
        sums = masks[0] @ cell_sums
        z = _compute_z(sums[..., 0] if len(features) == 1 else sums @ masks[1].T)
        objective = (z.clip(max=0) ** 2).round(6) - _BOUND_PENALTY * reduce(np.add.outer, bound_counts)
        best = np.unravel_index(np.argmax(objective), objective.shape)
        conditions = tuple(
            (index, self.conditions[index][int(choice)]) for index, choice in zip(features, best, strict=True)
        )
        return float(objective[best]), float(z[best]), conditions

    def iter_candidates(self) -> Iterator[Slice]:
        """Yield the weakest slice, then the weakest among the remaining rows, and so on."""
        outcome_sums = reduce(np.add, self.executor.map_collect(_count_outcomes, self.chunks))
        if not outcome_sums[0].reshape(-1, 2).sum(axis=0).all():
            return
        terms = _build_terms(outcome_sums)
        singles: list[FeaturePair] = [(index, None) for index in range(len(self.conditions))]
        sums = self._sum_pairs(singles, terms)
        objectives = [self._find_best_slice(*arguments)[0] for arguments in zip(singles, sums, strict=True)]
        paired = sorted(np.argsort(np.negative(objectives), kind="stable")[:_MAX_PAIRED_FEATURES].tolist())
        pairs = singles + list(combinations(paired, 2))
        sums += self._sum_pairs(pairs[len(singles) :], terms)
        excluded: list[Slice] = []
        while len(excluded) < MAX_SLICES:
            _, z, candidate = max(map(self._find_best_slice, pairs, sums, strict=True), key=lambda result: result[0])
            if z > _CANDIDATE_Z:
                return
            yield candidate
            sums = list(
                map(np.subtract, sums, self._sum_pairs(pairs, terms, add_margins(candidate), excluded), strict=True)
            )
            excluded.append(add_margins(candidate))
