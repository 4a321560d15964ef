"""Effective sample sizes: the number of independent, unweighted trials that estimate a proportion as precisely.

A variance estimated from few rows or clusters is often far too small. Each function here therefore moves it
towards a conservative prior, whose weight vanishes as the sample grows. Arrays have one entry per group.
"""

import numpy as np

from rocreport.stats.hypothesis_tests import Floats

_PRIOR_OBSERVATIONS = 5
_PRIOR_UNITS = 3
_SMALLER_CLASS_SHARE = 2 / 3
"""The share of the prior variance that is attributed to the smaller class."""


def compute_prior_weight(unit_count: Floats) -> Floats:
    """Return the weight of the prior for a quantity estimated from `unit_count` units: 1 at one, 0.1 at ten."""
    return np.asarray(_PRIOR_UNITS**2 / (np.nan_to_num(unit_count - 1).clip(0) ** 2 + _PRIOR_UNITS**2))


def shrink_design_effect(observed: Floats, maximum: Floats, unit_count: Floats) -> Floats:
    """Return the factor by which clustering multiplies a variance.

    `observed` is the ratio of the cluster-level variance to the row-level one, and NaN if both are zero. `maximum`
    is the ratio if the rows of a cluster were identical. `unit_count` is the number of informative clusters.
    """
    prior_weight = compute_prior_weight(unit_count)
    observed = np.maximum(np.where(np.isfinite(observed), observed, maximum), prior_weight)
    return np.asarray(observed * np.maximum(maximum / observed, 1) ** prior_weight)


def compute_two_class_trials(
    value: Floats, variance: Floats, positive_count: Floats, negative_count: Floats, smaller_unit_count: Floats
) -> Floats:
    """Return the effective size of a two-class statistic such as the AUC, whose `value` lies in [0, 1].

    `positive_count` and `negative_count` are the classes' effective sizes. `smaller_unit_count` is the number of
    independent units in the smaller class, from which `variance` was estimated.
    """
    smaller, larger = np.minimum(positive_count, negative_count), np.maximum(positive_count, negative_count)
    prior = _SMALLER_CLASS_SHARE / smaller + (1 - _SMALLER_CLASS_SHARE) / larger
    information = 4 * smaller_unit_count * value * (1 - value)
    observed = np.where(information > 0, 4 * smaller_unit_count * variance, 0)
    return np.asarray((information + _PRIOR_OBSERVATIONS) / (observed + _PRIOR_OBSERVATIONS * prior))
