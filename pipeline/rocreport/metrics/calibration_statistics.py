"""The sums behind the calibration metrics, and the `calibration` table.

A row's error is |outcome - score|. Every sum here is a weighted sum of powers of the score and the error, or of
the log likelihood, so one pass over the sorted rows gives them all. Clusters take one more pass.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rocreport.metrics.binning import (
    build_bin_table,
    build_labelled_bins,
    find_labelled_score_ranges,
    gather_group_values,
)
from rocreport.metrics.row_terms import RowBlock
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.logistic_fit import PROBABILITY_EPSILON
from rocreport.ranking.segmented_array import Floats
from rocreport.stats.bin_tests import BinOutcomes, apply_holm_by_row, estimate_unit_weights
from rocreport.stats.hypothesis_tests import SIGNIFICANCE_LEVEL
from rocreport.stats.skewed_means import compute_t_quantiles

MATERIAL_ODDS_RATIO = 1.5
"""A bin is materially miscalibrated if its observed and predicted odds differ by more than this factor."""


class ErrorSums(NamedTuple):
    """Weighted sums over the labelled rows, with shape (groups, bins). e is the error and L the log likelihood."""

    weight: Floats
    positives: Floats
    score: Floats
    positive_score: Floats
    error: Floats
    error_2: Floats
    error_3: Floats
    error_4: Floats
    log_loss: Floats
    log_loss_2: Floats

    @property
    def spiegelhalter_term(self) -> Floats:
        """The sum of (y - p)(1 - 2p)."""
        return 2 * self.error_2 - self.error

    @property
    def spiegelhalter_term_2(self) -> Floats:
        return (self.error_2 - 4 * self.error_3 + 4 * self.error_4).clip(0)

    @property
    def spiegelhalter_variance(self) -> Floats:
        """The sum of (1 - 2p)^2 p (1 - p)."""
        return (self.error - 5 * self.error_2 + 8 * self.error_3 - 4 * self.error_4).clip(0)

    @property
    def score_2(self) -> Floats:
        return (self.error_2 - self.positives + 2 * self.positive_score).clip(0)

    def sum_bins(self) -> ErrorSums:
        return ErrorSums(*(values.sum(axis=1) for values in self))


def _compute_log_likelihoods(probabilities: Floats) -> Floats:
    return np.log(
        probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON, out=probabilities), out=probabilities
    )


def _compute_error_terms(keys: Floats, is_positive: bool) -> list[Floats]:
    """Return the key, e^2, +-e^3, e^4, L and L^2. The key of a probability is its negative."""
    signed_error = 1 + keys if is_positive else keys
    error_2 = signed_error * signed_error
    log_likelihood = _compute_log_likelihoods(-keys if is_positive else 1 + keys)
    return [keys, error_2, error_2 * signed_error, error_2 * error_2, log_likelihood, log_likelihood * log_likelihood]


def _sum_errors(context: StatisticContext, suffix: str) -> ErrorSums:
    """Return the sums with each row's weight or, with the `suffix` `_square`, its squared weight."""
    bins = context.get_cached(build_labelled_bins)
    negative_sums, positive_sums = map(np.abs, bins.sum_terms(_compute_error_terms, suffix))
    positives, negatives = bins.counts["tp" + suffix], bins.counts["fp" + suffix]
    score, *other_sums = negative_sums + positive_sums
    error = negative_sums[0] + (positives - positive_sums[0]).clip(0)
    return ErrorSums(positives + negatives, positives, score, positive_sums[0], error, *other_sums)


def sum_weighted_errors(context: StatisticContext) -> ErrorSums:
    return _sum_errors(context, "")


def _compute_centered_terms(block: RowBlock, centers: Floats) -> list[Floats]:
    """Return the terms whose variances `CalibrationSample` describes, in the order of its `centers`."""
    brier, log_loss, spiegelhalter_mean, oe_ratio = gather_group_values(centers, block)
    error = np.abs(block.is_positive - block.scores)
    error_2 = error * error
    log_likelihood = _compute_log_likelihoods(np.abs(~block.is_positive - block.scores))
    terms = [error_2 - brier, -log_likelihood - log_loss, 2 * error_2 - error - spiegelhalter_mean]
    terms.append(block.is_positive - oe_ratio * block.scores)
    return terms if block.is_labelled.all() else [term * block.is_labelled for term in terms]


@dataclass(frozen=True)
class CalibrationSample:
    """The sums of one model's groups and their sampling variances.

    The variances have shape (4, groups). They belong to the sums of the squared error, the log loss and
    Spiegelhalter's term, each minus its mean, and to the sum of y - p * (O/E).
    """

    context: StatisticContext
    sums: ErrorSums
    squared_sums: ErrorSums
    """`sums` with squared weights."""

    @cached_property
    def totals(self) -> ErrorSums:
        return self.sums.sum_bins()

    @cached_property
    def centers(self) -> Floats:
        totals = self.totals
        means = np.array([totals.error_2, totals.log_loss, totals.spiegelhalter_term]) / totals.weight
        return np.asarray(np.nan_to_num(np.vstack([means, totals.positives / totals.score]), posinf=0), np.float64)

    @cached_property
    def row_variances(self) -> Floats:
        """The variances if rows are independent."""
        squares = self.squared_sums.sum_bins()
        first = np.array([squares.error_2, squares.log_loss, squares.spiegelhalter_term])
        second = np.array([squares.error_4, squares.log_loss_2, squares.spiegelhalter_term_2])
        means, oe_ratio = self.centers[:3], self.centers[3]
        residual = squares.positives - 2 * oe_ratio * squares.positive_score + oe_ratio**2 * squares.score_2
        return np.vstack([second - 2 * means * first + means**2 * squares.weight, residual]).clip(0)

    @cached_property
    def row_counts(self) -> Floats:
        totals = self.context.score_index.totals
        return totals.get("tp_rows", totals["tp"]) + totals.get("fp_rows", totals["fp"])

    @cached_property
    def unit_variances(self) -> tuple[Floats, Floats]:
        """The variances over the independent units, which are rows or clusters, and the number of those units."""
        if not self.context.has_clusters:
            return self.row_variances, self.row_counts
        cluster_sums = self.context.sum_row_terms(_compute_centered_terms, self.centers)
        return np.diagonal(cluster_sums.products, axis1=1, axis2=2).T, cluster_sums.labelled_units

    @cached_property
    def design_effects(self) -> Floats:
        """The variances with clusters over those without, at least 1.

        A sample with few positives says little about how they cluster, so one extra event counts as a whole cluster.
        """
        variances, unit_counts = self.unit_variances
        event_variance = (self.squared_sums.weight.sum(axis=1) / self.totals.weight) ** 2
        cluster_size = self.row_counts / unit_counts
        ratios = (variances + event_variance * cluster_size**2) / (self.row_variances + event_variance * cluster_size)
        return np.nan_to_num(ratios, nan=1).clip(1)

    @cached_property
    def row_outcomes(self) -> BinOutcomes:
        """The bins' outcomes if rows are independent."""
        counts = self.context.get_cached(build_labelled_bins).counts
        fallback = self.squared_sums.weight.sum() / self.sums.weight.sum() if self.sums.weight.any() else 1
        unit_weights = [
            estimate_unit_weights(counts[name], counts.get(f"{name}_square", counts[name]), fallback)
            for name in ("tp", "fp")
        ]
        return BinOutcomes(counts["tp"], counts["fp"], *unit_weights)

    def average_unit_weights(self, outcomes: BinOutcomes) -> Floats:
        """Return each group's typical weight of a positive and of a negative, with shape (2, groups)."""
        unit_weights = np.array([outcomes.positive_unit_weight, outcomes.negative_unit_weight])
        return np.asarray((unit_weights * self.sums.weight).sum(axis=-1) / self.totals.weight)

    @cached_property
    def outcomes(self) -> BinOutcomes:
        """The bins' outcomes, with the design effect of the group's residuals in each bin."""
        rows, effect = self.row_outcomes, self.design_effects[3][:, None]
        return BinOutcomes(
            rows.positives, rows.negatives, rows.positive_unit_weight * effect, rows.negative_unit_weight * effect
        )

    @cached_property
    def mean_scores(self) -> Floats:
        """Each bin's mean score, which is exactly its score if it has only one. NaN in an empty bin."""
        min_scores, max_scores = self.context.get_cached(find_labelled_score_ranges)
        return np.minimum(np.maximum(self.sums.score / self.sums.weight, min_scores), max_scores)

    @cached_property
    def observed_rates(self) -> Floats:
        return self.sums.positives / self.sums.weight

    @cached_property
    def jeffreys_p_values(self) -> Floats:
        return self.outcomes.compute_jeffreys_p_values(self.mean_scores)

    @cached_property
    def understatement_p_values(self) -> Floats:
        """Holm-adjusted. A bin without positives counts as 1, although Jeffreys' p is small there for tiny scores."""
        return apply_holm_by_row(np.where(self.observed_rates == 0, 1, self.jeffreys_p_values))


def build_calibration_sample(context: StatisticContext) -> CalibrationSample:
    sums = context.get_cached(sum_weighted_errors)
    return CalibrationSample(context, sums, _sum_errors(context, "_square") if context.score_index.weighted else sums)


def has_probabilities(context: StatisticContext) -> bool:
    return context.score_spec.is_probability


def _compute_loss_columns(
    sample: CalibrationSample, name: str, index: int, losses: tuple[Floats, Floats]
) -> dict[str, Floats]:
    """Return the variance and jumps of a mean loss. `losses` are a positive's and a negative's at each mean score."""
    outcomes, rates, weight = sample.outcomes, sample.mean_scores, sample.totals.weight
    class_weights = sample.sums.weight * np.array([rates, 1 - rates])
    unit_weights = np.array([outcomes.positive_unit_weight, outcomes.negative_unit_weight])
    jumps = unit_weights * losses / weight[:, None]
    # The expected jump weighs each class of each bin by its share of the variance, if the scores are calibrated.
    variance_terms = class_weights * losses * jumps
    expected_jump = np.nansum(variance_terms * jumps, axis=(0, 2)) / np.nansum(variance_terms, axis=(0, 2))
    # The weights of the bins miss a subsampled class where it is rarest, so its largest excess jump is added.
    expected_jump += np.fmax.reduce(jumps * (1 - unit_weights.min(axis=0) / unit_weights), axis=(0, 2))
    mean, variance = sample.centers[index], sample.unit_variances[0][index] / weight**2
    max_unit_weight = sample.average_unit_weights(outcomes).max(axis=0)
    return {
        f"{name}_variance": variance,
        f"{name}_upward_jump": np.nan_to_num(np.fmax(expected_jump, variance / mean)),
        f"{name}_downward_jump": max_unit_weight * mean / weight,
    }


def _compute_ece_columns(sample: CalibrationSample) -> dict[str, Floats]:
    """By the triangle inequality, the ECE exceeds its true value by at most the sum of the bins' absolute noise."""
    outcomes, weight = sample.outcomes, sample.totals.weight
    variances = np.nan_to_num(np.maximum(*map(outcomes.compute_variance, (sample.mean_scores, sample.observed_rates))))
    return {
        "calibration_error": np.abs(sample.sums.positives - sample.sums.score).sum(axis=1),
        "ece_variance": variances.sum(axis=1) / weight**2,
        "ece_bias": np.sqrt(2 / np.pi * variances).sum(axis=1) / weight,
    }


def _compute_spiegelhalter_columns(sample: CalibrationSample) -> dict[str, Floats]:
    rows, rates, effect = sample.row_outcomes, sample.mean_scores, sample.design_effects[2]
    unit_weights = rows.positive_unit_weight * (1 - rates) + rows.negative_unit_weight * rates
    return {
        "spiegelhalter_sum": sample.totals.spiegelhalter_term,
        "spiegelhalter_variance": np.nansum(sample.sums.spiegelhalter_variance * unit_weights, axis=1) * effect,
        "spiegelhalter_sample_variance": sample.unit_variances[0][2],
    }


def _compute_bin_test_columns(sample: CalibrationSample) -> dict[str, Floats]:
    """Return the smallest adjusted p-values of each group's bins."""
    predicted, observed = sample.mean_scores, sample.observed_rates
    upper_tails, lower_tails = sample.outcomes.compute_exact_p_values(predicted)
    observed_term, predicted_term = observed * (1 - predicted), predicted * (1 - observed)
    is_material = np.maximum(observed_term, predicted_term) > MATERIAL_ODDS_RATIO * np.minimum(
        observed_term, predicted_term
    )
    material_p_values = np.where(is_material, 2 * np.minimum(upper_tails, lower_tails), 1)
    bin_counts = (sample.sums.weight > 0).sum(axis=1)
    return {
        "min_jeffreys_p": np.fmin.reduce(sample.understatement_p_values, axis=1),
        "min_exact_p": (upper_tails.min(axis=1) * bin_counts).clip(max=1),
        "miscalibration_p": np.where(bin_counts > 0, material_p_values.min(axis=1) * bin_counts, 1).clip(max=1),
    }


@statistic(
    provides=(
        *("squared_error", "log_error", "certain_errors", "score_sum", "residual_variance"),
        *("calibration_degrees", "calibration_t_quantile"),
        *(
            "squared_score_sum",
            "positive_unit_weight",
            "negative_unit_weight",
            "calibration_error",
            "ece_variance",
            "ece_bias",
        ),
        *(f"{loss}_{part}" for loss in ("brier", "log_loss") for part in ("variance", "upward_jump", "downward_jump")),
        *("spiegelhalter_sum", "spiegelhalter_variance", "spiegelhalter_sample_variance"),
        *("min_jeffreys_p", "min_exact_p", "miscalibration_p"),
    ),
    applies=has_probabilities,
)
@np.errstate(all="ignore")
def calibration_sums(context: StatisticContext) -> StatisticOutput:
    sample = context.get_cached(build_calibration_sample)
    totals, rates, degrees = sample.totals, sample.mean_scores, sample.unit_variances[1] - 1
    extremes = context.score_index.count_in_bins(
        np.array([PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON]), closed="left"
    )
    log_losses = (-_compute_log_likelihoods(rates.copy()), -_compute_log_likelihoods(1 - rates))
    positive_unit_weights, negative_unit_weights = sample.average_unit_weights(sample.outcomes)
    columns = {
        "squared_error": totals.error_2,
        "log_error": totals.log_loss,
        "certain_errors": extremes["tp"][:, 0] + extremes["fp"][:, -1],
        "score_sum": totals.score,
        "squared_score_sum": totals.score_2,
        "calibration_degrees": degrees,
        "calibration_t_quantile": compute_t_quantiles(degrees, context.config.uncertainty.confidence),
        "residual_variance": sample.unit_variances[0][3],
        "positive_unit_weight": positive_unit_weights,
        "negative_unit_weight": negative_unit_weights,
    }
    columns |= _compute_loss_columns(sample, "brier", 0, ((1 - rates) ** 2, rates**2))
    columns |= _compute_loss_columns(sample, "log_loss", 1, log_losses)
    columns |= _compute_ece_columns(sample) | _compute_spiegelhalter_columns(sample) | _compute_bin_test_columns(sample)
    return StatisticOutput(columns)


@statistic(requires=("z",), tables=("calibration",), applies=has_probabilities)
@np.errstate(all="ignore")
def calibration_bins(context: StatisticContext) -> StatisticOutput:
    sample, bins = context.get_cached(build_calibration_sample), context.get_cached(build_labelled_bins)
    min_scores, max_scores = context.get_cached(find_labelled_score_ranges)
    rate_lower, rate_upper = sample.outcomes.compute_wilson_interval(context.columns["z"][0])
    table = build_bin_table(
        bins,
        sample.sums.weight > 0,
        lower=min_scores,
        upper=max_scores,
        rows=sample.sums.weight,
        positives=sample.sums.positives,
        mean_score=sample.mean_scores,
        observed_rate=sample.observed_rates,
        p_value=sample.jeffreys_p_values,
        rate_lower=rate_lower,
        rate_upper=rate_upper,
        p_adjusted=sample.understatement_p_values,
        overstatement_p=apply_holm_by_row(np.where(sample.observed_rates == 1, 1, 1 - sample.jeffreys_p_values)),
    ).with_columns(
        bins=pl.lit("grade" if bins.grade_names or context.score_spec.grades else "equal_count"),
        test_result=pl.when(pl.col("p_adjusted") <= SIGNIFICANCE_LEVEL)
        .then(pl.lit("understated"))
        .when(pl.col("overstatement_p") <= SIGNIFICANCE_LEVEL)
        .then(pl.lit("overstated"))
        .otherwise(pl.lit("consistent")),
    )
    return StatisticOutput(tables={"calibration": table})
