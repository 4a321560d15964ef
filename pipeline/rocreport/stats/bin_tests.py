"""Intervals and tests for the positive rate of a score bin, with sampling weights and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import betainc

from rocreport.stats.hypothesis_tests import Floats
from rocreport.stats.intervals import MAX_TRIALS


def estimate_unit_weights(weights: Floats, squared_weights: Floats, fallback: float = 1) -> Floats:
    """Return the weight of a typical row in each bin: its sum of squared weights over its sum of weights.

    The arrays have shape (groups, bins). Each bin gets one extra row with its group's typical weight, and each
    group one with the dataset's, so that a bin without rows has a value too. `fallback` is for an empty dataset.
    """
    dataset_weight = squared_weights.sum() / weights.sum() if weights.any() else fallback

    def shrink_weights(sums: Floats, squared_sums: Floats, prior: Floats | float) -> Floats:
        return np.asarray((squared_sums + prior**2) / (sums + prior))

    group_weights = shrink_weights(weights.sum(1, keepdims=True), squared_weights.sum(1, keepdims=True), dataset_weight)
    return shrink_weights(weights, squared_weights, group_weights)


@dataclass(frozen=True)
class BinOutcomes:
    """The outcomes of some bins, as arrays of one shape.

    Each class counts as `weight / unit_weight` independent rows. Those rows are a binomial sample whose odds are
    the population's odds times `negative_unit_weight / positive_unit_weight`. This is exact for weights that are
    constant within a class, even in a bin where no row of the heavier class was sampled.
    """

    positives: Floats
    negatives: Floats
    positive_unit_weight: Floats
    negative_unit_weight: Floats

    @cached_property
    def effective_counts(self) -> tuple[Floats, Floats]:
        positives, negatives = self.positives / self.positive_unit_weight, self.negatives / self.negative_unit_weight
        scale = np.maximum((positives + negatives) / MAX_TRIALS, 1)
        return positives / scale, negatives / scale

    def compute_variance(self, rate: Floats) -> Floats:
        """Return the variance of `positives - rate * (positives + negatives)` if the true rate is `rate`."""
        unit_weight = self.positive_unit_weight * (1 - rate) + self.negative_unit_weight * rate
        return (self.positives + self.negatives) * rate * (1 - rate) * unit_weight

    def compute_jeffreys_p_values(self, rate: Floats) -> Floats:
        """Return the posterior probability, under the Jeffreys prior, that the true rate is at most `rate`."""
        positives, negatives = self.effective_counts
        return np.asarray(betainc(positives + 0.5, negatives + 0.5, self._to_sample_rate(rate)))

    def compute_exact_p_values(self, rate: Floats) -> tuple[Floats, Floats]:
        """Return the binomial probabilities, at `rate`, of at least as many positives and of at most as many."""
        positives, negatives = self.effective_counts
        sample_rate = self._to_sample_rate(rate)
        upper_tail = np.where(positives > 0, betainc(positives, negatives + 1, sample_rate), 1)
        lower_tail = np.where(negatives > 0, betainc(negatives, positives + 1, 1 - sample_rate), 1)
        return upper_tail, lower_tail

    def compute_wilson_interval(self, z: float) -> tuple[Floats, Floats]:
        """Return the lower and upper limit of the true rate, for the normal quantile `z`."""
        positives, negatives = self.effective_counts
        trials = positives + negatives
        center, half_width = positives + z**2 / 2, z * np.sqrt(positives * negatives / trials + z**2 / 4)
        lower = np.where(positives > 0, (center - half_width) / (trials + z**2), 0)
        upper = np.where(negatives > 0, (center + half_width) / (trials + z**2), 1)
        odds_factor = self.positive_unit_weight / self.negative_unit_weight
        return _scale_odds(lower.clip(0, 1), odds_factor), _scale_odds(upper.clip(0, 1), odds_factor)

    def _to_sample_rate(self, rate: Floats) -> Floats:
        return _scale_odds(rate, self.negative_unit_weight / self.positive_unit_weight)


def _scale_odds(rate: Floats, factor: Floats) -> Floats:
    return rate * factor / (rate * factor + (1 - rate))


def apply_holm_by_row(p_values: Floats) -> Floats:
    """Return Holm's adjustment within each row of `p_values`. NaN entries are not tests, and stay NaN."""
    order = np.argsort(p_values, axis=1)
    remaining_tests = np.isfinite(p_values).sum(axis=1, keepdims=True) - np.arange(p_values.shape[1])
    ascending = np.maximum.accumulate(np.take_along_axis(p_values, order, axis=1) * remaining_tests, axis=1)
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.minimum(ascending, 1), axis=1)
    return adjusted
