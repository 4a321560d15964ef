"""Sample sizes. The AUC variances assume two normal score distributions of equal variance."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

lazy from scipy.special import betaincc, owens_t

from rocreport.errors import ConfigError

_NORMAL = NormalDist()
_MAX_ROWS = 10**15


@dataclass(frozen=True)
class SampleSize:
    rows: int
    positives: int
    negatives: int


def _require_proportions(**proportions: float) -> None:
    for name, value in proportions.items():
        if not 0 < value < 1:
            raise ConfigError(f"The {name.replace('_', ' ')} must lie between 0 and 1; it is {value:g}.")


def _compute_unit_variance(auc: float, positive_rate: float) -> float:
    """Return the variance of an estimated AUC multiplied by the row count."""
    placement_variance = auc * (1 - auc) - 2 * float(owens_t(_NORMAL.inv_cdf(auc), 1 / math.sqrt(3)))
    return placement_variance / (positive_rate * (1 - positive_rate))


def _split_rows_by_class(rows: float, positive_rate: float) -> SampleSize:
    positives, negatives = (max(2, math.ceil(rows * share)) for share in (positive_rate, 1 - positive_rate))
    return SampleSize(positives + negatives, positives, negatives)


def compute_auc_interval_size(auc: float, margin: float, positive_rate: float, confidence: float = 0.95) -> SampleSize:
    """Return the rows at which the AUC's interval is about `auc` plus or minus `margin`."""
    _require_proportions(AUC=auc, margin=margin, positive_rate=positive_rate, confidence=confidence)
    return _split_rows_by_class(
        _compute_unit_variance(auc, positive_rate) * (_NORMAL.inv_cdf((1 + confidence) / 2) / margin) ** 2,
        positive_rate,
    )


def compute_auc_difference_size(
    auc: float,
    difference: float,
    positive_rate: float,
    correlation: float = 0.0,
    confidence: float = 0.95,
    power: float = 0.8,
) -> SampleSize:
    """The rows at which a two-sided test finds that another AUC is `auc + difference`.

    `correlation` is that of the two estimates: 0 for separate datasets, which each need this many rows, and
    commonly 0.5 to 0.9 for two models on the same rows.
    """
    _require_proportions(AUC=auc, other_AUC=auc + difference, size_of_the_difference=abs(difference))
    _require_proportions(positive_rate=positive_rate, confidence=confidence, power=power)
    if not -1 < correlation < 1:
        raise ConfigError(f"The correlation must lie between -1 and 1; it is {correlation:g}.")
    variance, other_variance = (
        _compute_unit_variance(auc, positive_rate),
        _compute_unit_variance(auc + difference, positive_rate),
    )
    difference_variance = variance + other_variance - 2 * correlation * math.sqrt(variance * other_variance)
    z = _NORMAL.inv_cdf((1 + confidence) / 2) + _NORMAL.inv_cdf(power)
    return _split_rows_by_class(difference_variance * (z / difference) ** 2, positive_rate)


def compute_exceedance_probability(false_positives: float, negatives: float, limit: float) -> float:
    """Return BinomialCDF(false_positives; negatives, limit): the probability that the true FPR exceeds `limit`."""
    if false_positives >= negatives:
        return float(limit < 1)
    return float(betaincc(false_positives + 1, negatives - false_positives, limit))


def compute_fpr_limit_size(fpr_limit: float, assurance: float = 0.95, false_positives: int = 0) -> int:
    """Return the negatives needed for a threshold with `false_positives` to keep `fpr_limit` with `assurance`."""
    _require_proportions(FPR_limit=fpr_limit, assurance=assurance)
    if false_positives < 0:
        raise ConfigError(f"The false positives cannot be negative; they are {false_positives}.")
    return bisect_left(
        range(_MAX_ROWS),
        True,
        key=lambda negatives: compute_exceedance_probability(false_positives, negatives, fpr_limit) <= 1 - assurance,
    )
