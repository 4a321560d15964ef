"""The calibration slope and intercept: the logistic fit of the outcome on the logit of the score."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.messages import define_message
from rocreport.metrics.binning import build_labelled_bins, gather_group_values
from rocreport.metrics.calibration import CLIPPING_NOTE, IS_PROBABILITY
from rocreport.metrics.calibration_statistics import build_calibration_sample, has_probabilities
from rocreport.metrics.registry import BOTH_CLASSES, Estimate, Precondition, metric
from rocreport.metrics.row_terms import RowBlock
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.logistic_fit import compute_logits, compute_newton_terms, fit_logistic_calibration
from rocreport.ranking.segmented_array import Floats
from rocreport.stats.skewed_means import compute_coefficient_p_values, compute_t_quantiles, estimate_coefficient
from rocreport.text import N_

FIT_NOT_REQUESTED = define_message(
    "calibration_fit_not_requested", "fitted for whole datasets only, unless a gate or extra_metrics names it"
)
CLASSES_SEPARATED = define_message("classes_separated", "the scores of the two classes do not overlap")
FIT_NOT_CONVERGED = define_message("calibration_fit_not_converged", "the logistic fit did not converge")

_FITTED = (*IS_PROBABILITY, *BOTH_CLASSES, Precondition(pl.col("fit_degrees").is_not_null(), FIT_NOT_REQUESTED))


def _is_fit_needed(context: StatisticContext) -> bool:
    is_requested = context.is_requested("calibration_slope") or context.is_requested("calibration_intercept")
    return has_probabilities(context) and (context.grouping.is_overall or is_requested)


def _find_overlapping_groups(context: StatisticContext) -> NDArray[np.bool]:
    """Return where each class has a score strictly above one of the other class. Elsewhere the slope is infinite."""
    key_ranges = context.get_cached(build_labelled_bins).find_class_key_ranges().min(axis=-1)
    max_logits, min_logits = compute_logits(-key_ranges[:, 0]), compute_logits(key_ranges[:, 1])
    return np.asarray((max_logits > min_logits[::-1]).all(axis=0))


def _compute_influence_terms(
    block: RowBlock, coefficients: Floats, slope_influence: Floats, unit_weights: Floats
) -> list[Floats]:
    """Return each row's influence on the slope and its residual in the intercept fit, then their squares.

    The last two terms are the squares' expectations under the fits, given each class's `unit_weights`.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        terms = compute_newton_terms(block.scores, block.is_positive, gather_group_values(coefficients, block))
    residuals, variances = np.array([terms[0], terms[5]]), np.array([terms[2], terms[6]])
    slope_influence, unit_weights = (gather_group_values(values, block) for values in (slope_influence, unit_weights))
    leverages = slope_influence[0] + slope_influence[1] * compute_logits(block.scores)
    fitted = block.is_positive - residuals
    expected_weights = unit_weights[0] * (1 - fitted) + unit_weights[1] * fitted
    residuals[0] *= leverages
    variances[0] *= leverages**2
    row_terms = [*residuals, *(residuals * residuals), *(variances * expected_weights)]
    return [np.where(block.is_labelled & np.isfinite(term), term, 0) for term in row_terms]


@statistic(
    provides=(
        "fit_slope",
        "fit_intercept",
        "fit_slope_error",
        "fit_intercept_error",
        "fit_degrees",
        "fit_t_quantile",
        "classes_overlap",
    ),
    requires=("positives_rows", "negatives_rows"),
    applies=_is_fit_needed,
)
@np.errstate(all="ignore")
def logistic_fit(context: StatisticContext) -> StatisticOutput:
    sample, overlaps = context.get_cached(build_calibration_sample), _find_overlapping_groups(context)
    fit = fit_logistic_calibration(context.score_index, sample.totals.score / sample.totals.weight, overlaps)
    # With a slope below 1, the intercept fit's residuals vary more than its model says.
    information, squared_residuals = fit.sums[6:]
    variances = np.array([fit.slope_influence[1], np.maximum(information, squared_residuals) / information**2])
    unit_counts = np.minimum(context.columns["positives_rows"].to_numpy(), context.columns["negatives_rows"].to_numpy())
    if context.has_clusters or context.score_index.weighted:
        # The design effect: the sandwich variance over the units, relative to that with weights as frequencies.
        unit_weights = sample.average_unit_weights(sample.row_outcomes)
        unit_sums = context.sum_row_terms(_compute_influence_terms, fit.coefficients, fit.slope_influence, unit_weights)
        variances *= np.diagonal(unit_sums.products, axis1=1, axis2=2).T[:2] / unit_sums.sums.T[2:4]
        # The sandwich is too small when a few heavy rows happen to be missing from the sample.
        variances = np.maximum(variances, [unit_sums.sums[:, 4], unit_sums.sums[:, 5] / information**2])
        # A few clusters dominate the sandwich, so large clusters give a third of a degree of freedom each.
        units = unit_sums.labelled_units
        unit_counts = np.minimum(unit_counts, units * (1 + 2 * units / sample.row_counts) / 3)
    slope_error, intercept_error = np.sqrt(variances)
    return StatisticOutput(
        {
            "fit_slope": fit.coefficients[1],
            "fit_intercept": fit.coefficients[2],
            "fit_slope_error": slope_error,
            "fit_intercept_error": intercept_error,
            "fit_degrees": unit_counts - 1,
            "fit_t_quantile": compute_t_quantiles(unit_counts - 1, context.config.uncertainty.confidence),
            "classes_overlap": overlaps.astype(np.float64),
        }
    )


def _estimate_fitted_coefficient(column: str) -> Estimate:
    estimate = estimate_coefficient(
        pl.col(column), pl.col(f"{column}_error"), pl.col("fit_degrees"), pl.col("fit_t_quantile")
    )
    return replace(estimate, note=pl.coalesce(CLIPPING_NOTE, estimate.note))


@metric(
    N_("Calibration slope"),
    N_("The slope of the outcome's log odds on the score's. 1 is ideal; below 1, the scores are too extreme."),
    preconditions=(
        *_FITTED,
        Precondition(pl.col("classes_overlap") > 0, CLASSES_SEPARATED),
        Precondition(pl.col("fit_slope").is_finite(), FIT_NOT_CONVERGED),
    ),
    test=compute_coefficient_p_values,
    value_range=(-np.inf, np.inf),
    has_change=True,
)
def calibration_slope() -> Estimate:
    return _estimate_fitted_coefficient("fit_slope")


@metric(
    N_("Calibration intercept"),
    N_("The shift in log odds that would make the scores right on average. 0 is ideal; above 0, they are too low."),
    preconditions=(*_FITTED, Precondition(pl.col("fit_intercept").is_finite(), FIT_NOT_CONVERGED)),
    test=compute_coefficient_p_values,
    value_range=(-np.inf, np.inf),
    has_change=True,
)
def calibration_intercept() -> Estimate:
    return _estimate_fitted_coefficient("fit_intercept")
