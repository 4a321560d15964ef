"""Score intervals and tests for the ratio and the difference of two independent proportions.

Both use the proportions that are likeliest under the hypothesis (Koopman 1984; Mee 1984; Farrington and Manning
1990). Trials are effective sample sizes, so they need not be integers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtr, rel_entr

from rocreport.stats.hypothesis_tests import Floats

_BISECTION_STEPS = 52


@dataclass(frozen=True)
class ProportionPair:
    """Arrays of one shape. The results are NaN where a proportion is."""

    value: Floats
    trials: Floats
    reference: Floats
    reference_trials: Floats

    def fit_ratio(self, ratio: Floats) -> tuple[Floats, Floats]:
        """Return the likeliest two proportions whose ratio is `ratio`."""
        successes, reference_successes = self.value * self.trials, self.reference * self.reference_trials
        quadratic = (self.trials + self.reference_trials) * ratio
        linear = (self.trials + reference_successes) * ratio + successes + self.reference_trials
        constant = successes + reference_successes
        reference = 2 * constant / (linear + np.sqrt((linear**2 - 4 * quadratic * constant).clip(0)))
        return (ratio * reference).clip(0, 1), reference.clip(0, 1)

    def fit_difference(self, difference: Floats) -> tuple[Floats, Floats]:
        """Return the likeliest two proportions whose difference is `difference`, the middle root of a cubic."""
        size_ratio = self.reference_trials / self.trials
        cubic = 1 + size_ratio
        quadratic = -(cubic + self.value + size_ratio * self.reference + difference * (size_ratio + 2)) / cubic
        linear = (difference * (difference + 2 * self.value + cubic) + self.value + size_ratio * self.reference) / cubic
        constant = -self.value * difference * (1 + difference) / cubic
        radius = np.sqrt((quadratic**2 / 9 - linear / 3).clip(1e-200))
        cosine = (quadratic**3 / 27 - quadratic * linear / 6 + constant / 2) / radius**3
        value = 2 * radius * np.cos((np.pi + np.arccos(cosine.clip(-1, 1))) / 3) - quadratic / 3
        value = value.clip(difference.clip(0), 1 + difference.clip(max=0))
        return value, (value - difference).clip(0, 1)

    def compute_ratio_score(self, ratio: Floats) -> Floats:
        return self._compute_score(self.value - ratio * self.reference, ratio, *self.fit_ratio(ratio))

    def compute_difference_score(self, difference: Floats) -> Floats:
        return self._compute_score(self.value - self.reference - difference, 1, *self.fit_difference(difference))

    def _compute_score(self, deviation: Floats, factor: Floats | float, value: Floats, reference: Floats) -> Floats:
        variance = value * (1 - value) / self.trials + factor**2 * reference * (1 - reference) / self.reference_trials
        return np.asarray(deviation / np.sqrt(variance))

    def compute_ratio_interval(self, z: float) -> tuple[Floats, Floats]:
        """Return the limits of `value / reference`, searched on the bounded scale ratio / (1 + ratio)."""
        estimate = self.value / (self.value + self.reference)
        lower, upper = _invert_score(lambda share: self.compute_ratio_score(share / (1 - share)), estimate, 0, 1, z)
        return lower / (1 - lower), upper / (1 - upper)

    def compute_difference_interval(self, z: float) -> tuple[Floats, Floats]:
        return _invert_score(self.compute_difference_score, self.value - self.reference, -1, 1, z)

    def compute_p_values(self, bound: Floats, is_upper_bound: NDArray[np.bool], *, is_ratio: bool) -> Floats:
        """Return one-sided p-values from the likelihood ratio, with each count moved by a half toward `bound`.

        Unlike the score, this statistic keeps its level far out in the tail of a small count.
        """
        shift = np.where(is_upper_bound, 0.5, -0.5)
        corrected = replace(
            self,
            value=(self.value - shift / self.trials).clip(0, 1),
            reference=(self.reference + shift / self.reference_trials).clip(0, 1),
        )
        value, reference = corrected.fit_ratio(bound) if is_ratio else corrected.fit_difference(bound)
        deviance = 2 * self.trials * _compute_divergence(corrected.value, value)
        deviance += 2 * self.reference_trials * _compute_divergence(corrected.reference, reference)
        deviation = corrected.value - (bound * corrected.reference if is_ratio else bound + corrected.reference)
        return np.asarray(ndtr(-np.copysign(np.sqrt(deviance.clip(0)), deviation * shift)))


def _compute_divergence(observed: Floats, fitted: Floats) -> Floats:
    return np.asarray(rel_entr(observed, fitted) + rel_entr(1 - observed, 1 - fitted))


def _invert_score(
    compute_score: Callable[[Floats], Floats], estimate: Floats, low: float, high: float, z: float
) -> tuple[Floats, Floats]:
    """Return the values on each side of `estimate`, within `low` and `high`, whose score has the magnitude `z`."""
    inside = np.array([estimate, estimate])
    outside = np.array([np.full_like(estimate, low), np.full_like(estimate, high)])
    for _ in range(_BISECTION_STEPS):
        middle = (inside + outside) / 2
        is_rejected = np.abs(compute_score(middle)) > z
        inside, outside = np.where(is_rejected, inside, middle), np.where(is_rejected, middle, outside)
    return inside[0], inside[1]
