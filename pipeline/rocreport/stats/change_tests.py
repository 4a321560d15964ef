"""The test of a difference between two independent samples, built from the metric's one-sample test.

A normal test of the difference trusts two estimated variances and a symmetric tail, and a small sample has neither.
This test finds the pair of true values, `bound` apart, that is least surprising under the one-sample tests, and
adds the squares of the two normal scores. That is the likelihood-ratio test with each sample's own tail.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtr, ndtri

from rocreport.stats.hypothesis_tests import Floats, TestFunction, TestInput
from rocreport.stats.intervals import MIN_STANDARD_ERROR

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SEARCH_STEPS = 30
_MAX_NORMAL_SCORE = 40.0
"""Above the normal score of the smallest positive Float64."""


def _find_minimum(objective: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """Return the minimum of a unimodal, elementwise `objective` on each [`low`, `high`], by golden-section search."""
    at_ends = np.minimum(objective(low), objective(high))
    best = low + _GOLDEN_RATIO * (high - low)
    best_value = objective(best)
    for _ in range(_SEARCH_STEPS):
        is_left = best - low > high - best
        probe = np.where(is_left, low + _GOLDEN_RATIO * (best - low), high - _GOLDEN_RATIO * (high - best))
        probe_value = objective(probe)
        is_better = probe_value < best_value
        worse = np.where(is_better, best, probe)
        best, best_value = np.where(is_better, probe, best), np.minimum(probe_value, best_value)
        low, high = np.where(worse < best, worse, low), np.where(worse > best, worse, high)
    return np.asarray(np.minimum(at_ends, best_value))


def _select_rows(data: TestInput, mask: NDArray[np.bool]) -> TestInput:
    arrays = {name: values[mask] for name, values in vars(data).items() if name != "columns"}
    return TestInput(**arrays, columns={name: values[mask] for name, values in data.columns.items()})


def _compute_squared_score(test: TestFunction, sample: TestInput, true_value: Floats, distance: Floats) -> Floats:
    """Return the squared normal score of `sample`. Where the p-value underflows, it keeps rising with `distance`."""
    score = -ndtri(test(replace(sample, bound=true_value)).clip(0, 0.5))
    return np.asarray(np.where(np.isinf(score), _MAX_NORMAL_SCORE * (1 + distance), score) ** 2)


def compute_change_p_values(
    test: TestFunction, current: TestInput, baseline: TestInput, value_range: tuple[float, float]
) -> Floats:
    """Test `current.value - baseline.value` against `current.bound`, on the side `current.is_upper_bound`.

    `test` is the metric's one-sample test, and `value_range` holds its possible values. A difference within the
    bound is no evidence against it, and gets the normal p-value, which is at least 0.5.
    """
    sign = np.where(current.is_upper_bound, 1.0, -1.0)
    excess = sign * (current.value - baseline.value - current.bound)
    standard_error = np.nan_to_num(np.hypot(current.standard_error, baseline.standard_error))
    p_values = np.asarray(ndtr(-excess / np.maximum(standard_error, MIN_STANDARD_ERROR)))
    is_beyond = excess > 0
    if not is_beyond.any():
        return p_values
    current = _select_rows(current, is_beyond)
    baseline = replace(_select_rows(baseline, is_beyond), is_upper_bound=~current.is_upper_bound)
    shift = (sign * excess)[is_beyond]

    def sum_squared_scores(share: Floats) -> Floats:
        """`share` is the part of the excess that is attributed to the baseline's sampling error."""
        baseline_score = _compute_squared_score(test, baseline, baseline.value + share * shift, share)
        return baseline_score + _compute_squared_score(test, current, current.value - (1 - share) * shift, 1 - share)

    low, high = value_range
    max_share = ((np.where(shift > 0, high, low) - baseline.value) / shift).clip(0, 1)
    min_share = (1 - (current.value - np.where(shift > 0, low, high)) / shift).clip(0, max_share)
    p_values[is_beyond] = ndtr(-np.sqrt(_find_minimum(sum_squared_scores, min_share, max_share)))
    return p_values
