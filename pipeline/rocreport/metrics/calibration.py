"""The metrics that say whether scores can be read as probabilities."""

from dataclasses import replace

import numpy as np
import polars as pl

import rocreport.metrics.calibration_statistics  # noqa: F401
from rocreport.messages import define_message
from rocreport.metrics.registry import ANY_LABELS, NEGATIVES, POSITIVES, Estimate, Precondition, metric
from rocreport.stats.hypothesis_tests import Floats, TestInput
from rocreport.stats.skewed_means import compute_skewed_p_values, estimate_skewed_mean
from rocreport.text import N_

LOW_SCORES_POSITIVE = define_message(
    "low_scores_positive", "low scores are the positive ones, so scores are not probabilities"
)
SCORES_OUTSIDE_UNIT_INTERVAL = define_message("scores_outside_unit_interval", "some scores lie outside 0 to 1")
LOG_LOSS_CLIPPED = define_message(
    "log_loss_clipped", "a score is certain and wrong; it is taken as the smallest step from certainty"
)
ALL_SCORES_ZERO = define_message("all_scores_zero", "every score is 0")
NO_SPIEGELHALTER_VARIANCE = define_message("no_spiegelhalter_variance", "every score is 0, 0.5 or 1")

IS_PROBABILITY = (
    Precondition(pl.col("high"), LOW_SCORES_POSITIVE),
    Precondition(pl.col("is_probability"), SCORES_OUTSIDE_UNIT_INTERVAL),
)
PROBABILITIES = (*IS_PROBABILITY, *ANY_LABELS)
LABELLED_WEIGHT = POSITIVES + NEGATIVES
CLIPPING_NOTE = pl.when(pl.col("certain_errors") > 0).then(LOG_LOSS_CLIPPED.to_expr())
DEGREES, T_QUANTILE = pl.col("calibration_degrees"), pl.col("calibration_t_quantile")
_POSITIVE_UNIT_WEIGHT, _NEGATIVE_UNIT_WEIGHT = pl.col("positive_unit_weight"), pl.col("negative_unit_weight")


def _estimate_mean_loss(name: str, loss_sum: pl.Expr, max_value: float) -> Estimate:
    return estimate_skewed_mean(
        loss_sum / LABELLED_WEIGHT,
        pl.col(f"{name}_variance"),
        DEGREES,
        T_QUANTILE,
        upward_jump=pl.col(f"{name}_upward_jump"),
        downward_jump=pl.col(f"{name}_downward_jump"),
        value_range=(0, max_value),
    )


@metric(
    N_("Brier score"),
    N_("Mean squared gap between score and outcome."),
    direction="lower",
    preconditions=PROBABILITIES,
    test=compute_skewed_p_values,
    has_change=True,
)
def brier() -> Estimate:
    return _estimate_mean_loss("brier", pl.col("squared_error"), 1)


@metric(
    N_("Log loss"),
    N_("Mean negative logarithm of the probability given to the true outcome."),
    direction="lower",
    preconditions=PROBABILITIES,
    test=compute_skewed_p_values,
    value_range=(0, np.inf),
    has_change=True,
)
def log_loss() -> Estimate:
    estimate = _estimate_mean_loss("log_loss", pl.col("log_error"), np.inf)
    return replace(estimate, note=pl.coalesce(CLIPPING_NOTE, estimate.note))


@metric(
    N_("ECE"),
    N_("Expected calibration error: the mean gap between score and positive rate, over the grades or score deciles."),
    direction="lower",
    preconditions=PROBABILITIES,
    test=compute_skewed_p_values,
    is_biased=True,
    has_change=True,
)
def ece() -> Estimate:
    return estimate_skewed_mean(
        pl.col("calibration_error") / LABELLED_WEIGHT,
        pl.col("ece_variance"),
        DEGREES,
        T_QUANTILE,
        upward_jump=_POSITIVE_UNIT_WEIGHT / LABELLED_WEIGHT,
        downward_jump=pl.lit(0.0),
        value_range=(0, 1),
        bias=pl.col("ece_bias"),
    )


@metric(
    N_("O/E"),
    N_("Observed over expected: the number of positives divided by the sum of the scores. 1 is ideal."),
    preconditions=(*PROBABILITIES, Precondition(pl.col("score_sum") > 0, ALL_SCORES_ZERO)),
    test=compute_skewed_p_values,
    value_range=(0, np.inf),
    has_change=True,
)
def oe_ratio() -> Estimate:
    expected = pl.col("score_sum")
    value, variance = POSITIVES / expected, pl.col("residual_variance") / expected**2
    # A count's variance falls with its mean. Allowing for a quarter of that slope keeps the test conservative.
    variance_slope = pl.when(value > 0).then(variance / value).otherwise(0)
    return estimate_skewed_mean(
        value,
        variance,
        DEGREES,
        T_QUANTILE,
        upward_jump=pl.max_horizontal(
            _POSITIVE_UNIT_WEIGHT * (1 - POSITIVES / LABELLED_WEIGHT) / expected, variance_slope
        ),
        downward_jump=2 * _NEGATIVE_UNIT_WEIGHT * value * pl.col("squared_score_sum") / expected**2
        - variance_slope / 4,
        value_range=(0, np.inf),
    )


@metric(
    N_("Spiegelhalter z"),
    N_("The Brier score's distance, in standard errors, from what true probabilities would give. 0 is ideal."),
    preconditions=(*PROBABILITIES, Precondition(pl.col("spiegelhalter_variance") > 0, NO_SPIEGELHALTER_VARIANCE)),
    test="normal",
    value_range=(-np.inf, np.inf),
    has_change=True,
)
def spiegelhalter_z() -> Estimate:
    variance = pl.col("spiegelhalter_variance")
    # One positive among tiny scores gives a large z, and raises the sample variance just as much.
    standard_error = (pl.col("spiegelhalter_sample_variance") / variance).clip(lower_bound=1).sqrt()
    return Estimate(pl.col("spiegelhalter_sum") / variance.sqrt(), standard_error=standard_error)


def compute_understatement_p_values(data: TestInput) -> Floats:
    """Test `calibration_p` by the exact binomial tails, since Jeffreys' p is too small far out in the tail.

    The hypothesis is that no bin is understated. A p-value above a `max` is no evidence against it.
    """
    return np.where(data.is_upper_bound, 1.0, data.columns["exact_p"])


@metric(
    N_("Calibration p"),
    N_("The smallest Holm-adjusted Jeffreys p of the grades or score deciles. A small one means understated risk."),
    direction="higher",
    preconditions=PROBABILITIES,
    test=compute_understatement_p_values,
)
def calibration_p() -> Estimate:
    return Estimate(pl.col("min_jeffreys_p"), test_columns={"exact_p": pl.col("min_exact_p")})
