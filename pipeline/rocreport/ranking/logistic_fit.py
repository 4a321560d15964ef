"""Logistic recalibration of each group's scores by Newton's method. Each step's sums add up across shards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rocreport.ranking.score_index import ScoreIndex
from rocreport.ranking.segmented_array import Floats, iter_blocks, sum_between_offsets
from rocreport.ranking.shard import Shard

PROBABILITY_EPSILON = float(np.finfo(np.float64).eps)
"""Probabilities are clipped to this distance from 0 and 1 before a logarithm, as in scikit-learn."""
_STEP_TOLERANCE = 1e-5
"""Newton's method converges quadratically, so a step below this leaves an error of about its square."""
_MAX_ITERATIONS = 60
_BLOCK_LENGTH = 1 << 14
_GRID_SIZE = 1 << 14
_MIN_ROWS_FOR_GRID = 200_000
"""A single group of at least this many rows is first fitted on a grid of scores, which saves passes over the rows."""

_SUM_COUNT = 8


@dataclass(frozen=True)
class LogisticFit:
    """Two fits for each group, with x = logit(score). A fit that does not exist or converge is NaN."""

    coefficients: Floats
    """Shape (3, groups): a and b of the fit on a + b x, then c of the fit on c + x."""
    sums: Floats
    """Shape (8, groups): the sums of `compute_newton_terms` at the last step."""

    @property
    def slope_influence(self) -> Floats:
        """Shape (2, groups): the slope's row of the inverse information matrix. Its second entry is the variance."""
        information, information_x, information_xx = self.sums[2:5]
        determinant = information * information_xx - information_x**2
        return np.asarray(np.array([-information_x, information]) / determinant, np.float64)


def compute_logits(probabilities: Floats) -> Floats:
    clipped = probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    return np.log(clipped / (1 - clipped))


def compute_newton_terms(
    probabilities: Floats, is_positive: bool | NDArray[np.bool], coefficients: Floats
) -> list[Floats]:
    """Return each row's terms of both fits. `coefficients` has shape (3, 1) or (3, rows).

    With the residual r and its model variance v, the terms are r, r x, v, v x and v x x for the slope fit, then
    r, v and r r for the intercept fit.
    """
    clipped = probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    odds = clipped / (1 - clipped)
    logits = np.log(odds)
    intercept, slope, offset = coefficients
    fitted = 1 / (1 + np.exp(-intercept - slope * logits))
    residual, variance = is_positive - fitted, fitted * (1 - fitted)
    variance_x = variance * logits
    offset_complement = 1 / (1 + odds * np.exp(offset))
    offset_fitted = 1 - offset_complement
    offset_residual = is_positive - offset_fitted
    return [
        *(residual, residual * logits, variance, variance_x, variance_x * logits),
        *(offset_residual, offset_fitted * offset_complement, offset_residual * offset_residual),
    ]


def fit_logistic_calibration(score_index: ScoreIndex, mean_scores: Floats, has_slope: NDArray[np.bool]) -> LogisticFit:
    """Fit every group that has both classes. The slope is fitted only where `has_slope`."""
    positives, negatives = score_index.totals["tp"], score_index.totals["fp"]
    with np.errstate(all="ignore"):
        log_odds = np.log(positives / negatives)
        log_odds[~np.isfinite(log_odds)] = np.nan
        start = np.array([log_odds, np.zeros_like(log_odds), log_odds - compute_logits(mean_scores)])
        start[:2, ~has_slope] = np.nan
        if score_index.grouping.size == 1 and score_index.dataset.summary.rows_evaluated >= _MIN_ROWS_FOR_GRID:
            grid_fit = _fit_on_grid(score_index, start)
            start = np.where(np.isnan(grid_fit), start, grid_fit)

        def sum_terms(coefficients: Floats) -> Floats:
            parts = score_index.executor.map_collect(_sum_newton_terms, score_index.shards, coefficients)
            return sum(parts, np.zeros((_SUM_COUNT, coefficients.shape[1])))

        return _solve_newton(sum_terms, start)


def _solve_newton(sum_terms: Callable[[Floats], Floats], start: Floats) -> LogisticFit:
    """Iterate all groups together from `start`. A group is frozen once both of its fits have converged."""
    coefficients, final_sums = start.copy(), np.full((_SUM_COUNT, start.shape[1]), np.nan)
    is_active = ~np.isnan(start[2])
    step, previous_gain = np.zeros_like(start), np.full(start.shape[1], np.inf)
    is_converged = np.zeros(start.shape, dtype=bool)
    for _ in range(_MAX_ITERATIONS):
        if not is_active.any():
            break
        sums = sum_terms(np.where(is_active, coefficients, np.nan))
        gradient, gradient_x, information, information_x, information_xx, offset_gradient, offset_information, _ = sums
        determinant = information * information_xx - information_x**2
        newton_step = np.array(
            [
                (information_xx * gradient - information_x * gradient_x) / determinant,
                (information * gradient_x - information_x * gradient) / determinant,
                (offset_gradient / offset_information).clip(-1, 1),
            ]
        )
        # The previous step overshot if the likelihood now falls along it faster than it rose. Half of it is undone.
        is_overshoot = gradient * step[0] + gradient_x * step[1] < -previous_gain
        step[:2] = np.where(is_overshoot, step[:2] / 2, newton_step[:2])
        previous_gain = np.where(is_overshoot, previous_gain / 2, gradient * step[0] + gradient_x * step[1])
        change = np.vstack([np.where(is_overshoot, -step[:2], step[:2]), newton_step[2:]])
        coefficients[:, is_active] += change[:, is_active]
        final_sums[:, is_active] = sums[:, is_active]
        is_converged[:, is_active] = np.abs(change[:, is_active]) < _STEP_TOLERANCE
        is_active &= ~(is_converged | np.isnan(coefficients)).all(axis=0)
    is_converged[:2] = is_converged[:2].all(axis=0)
    return LogisticFit(np.where(is_converged, coefficients, np.nan), final_sums)


def _fit_on_grid(score_index: ScoreIndex, start: Floats) -> Floats:
    """Return the coefficients of a single group after its scores are rounded to a fine grid of logits."""
    score_spec = score_index.score_spec
    min_logit, max_logit = compute_logits(np.array([score_spec.min_score, score_spec.max_score]))
    grid = 1 / (1 + np.exp(-np.linspace(min_logit, max_logit, 2 * _GRID_SIZE + 1)))
    centers, counts = grid[::2], score_index.count_in_bins(grid[1::2], closed="left")

    def sum_terms(coefficients: Floats) -> Floats:
        negative_terms, positive_terms = (compute_newton_terms(centers, label, coefficients) for label in (False, True))
        sums: Floats = (counts["fp"] * negative_terms + counts["tp"] * positive_terms).sum(axis=1, keepdims=True)
        return sums

    return _solve_newton(sum_terms, start).coefficients


def _sum_newton_terms(shard: Shard, coefficients: Floats) -> Floats:
    """Return the weighted sums of `compute_newton_terms`, with shape (8, groups). Frozen groups are NaN or 0."""
    totals = np.zeros((_SUM_COUNT, coefficients.shape[1]))
    for segments, is_positive in ((shard.fp, False), (shard.tp, True)):
        for block in iter_blocks(segments.keys.size, _BLOCK_LENGTH):
            first = np.searchsorted(segments.starts, block.start, "right") - 1
            stop = np.searchsorted(segments.starts, block.stop)
            block_coefficients = coefficients[:, first:stop]
            if np.isnan(block_coefficients[2]).all():
                continue
            offsets = segments.starts[first : stop + 1].clip(block.start, block.stop) - block.start
            if stop - first > 1:
                block_coefficients = np.repeat(block_coefficients, np.diff(offsets), axis=1)
            with np.errstate(over="ignore", invalid="ignore"):
                terms = compute_newton_terms(-segments.keys[block], is_positive, block_coefficients)
            for total, term in zip(totals, terms, strict=True):
                weighted = term if segments.weights is None else term * segments.weights[block]
                total[first:stop] += sum_between_offsets(weighted, offsets) if stop - first > 1 else weighted.sum()
    return totals
