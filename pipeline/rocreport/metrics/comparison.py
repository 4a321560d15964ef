"""A challenger against the champion on the same rows."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from scipy.special import erfc, ndtri, stdtr

from rocreport.dataset import POSITIVE, UNLABELLED, Chunk
from rocreport.messages import define_message
from rocreport.metrics.aggregates import AUC
from rocreport.metrics.ranking_variance import CLASS_COLUMNS, ClassSizes, add_class_products
from rocreport.metrics.registry import BOTH_CLASSES, Estimate, Precondition, metric
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking import Grouping
from rocreport.ranking.placements import compute_row_placements, sum_paired_squares
from rocreport.ranking.unit_sums import UnitBlock
from rocreport.stats.hypothesis_tests import Floats, TestInput
from rocreport.stats.intervals import MIN_STANDARD_ERROR, compute_normal_interval
from rocreport.text import N_

SINGLE_ROW_CLASS = define_message("single_row_class", "a class has only one row")
ZERO_VARIANCE = define_message("zero_variance", "the estimated variance is zero")

_DISCORDANT_PSEUDO_ROWS = 0.25
_PAIRED_COLUMNS = ("champion_auc", "paired_error", "paired_test_error", "paired_degrees")
DIFFERENCE, STANDARD_ERROR = AUC - pl.col("champion_auc"), pl.col("paired_error")
HAS_SAME_RANKING = (STANDARD_ERROR <= MIN_STANDARD_ERROR) & (DIFFERENCE.abs() <= MIN_STANDARD_ERROR)
TESTABLE = (
    *BOTH_CLASSES,
    Precondition(STANDARD_ERROR.is_not_null(), SINGLE_ROW_CLASS),
    Precondition((STANDARD_ERROR > MIN_STANDARD_ERROR) | HAS_SAME_RANKING, ZERO_VARIANCE),
)


def _sum_paired_products(
    item: tuple[tuple[Chunk, list[UnitBlock]], Floats, Floats], grouping: Grouping, mean_difference: Floats
) -> Floats:
    """Return the products per (class, class, group) of the clusters' sums of centered placement differences."""
    (chunk, blocks), placements, champion_placements = item
    groups, products = grouping.get_group_indices(chunk), np.zeros((2, 2, grouping.size))
    for block in blocks:
        deviations = placements[block.rows] - champion_placements[block.rows] - mean_difference.take(groups[block.rows])
        add_class_products(products, block, chunk, POSITIVE, deviations * (chunk.label[block.rows] != UNLABELLED))
    return products


def _compute_paired_variance(context: StatisticContext, sizes: ClassSizes, mean_difference: Floats) -> Floats:
    score_index, table = context.score_index, context.threshold_table
    champion_placements = context.shared_cache["champion_placements"]
    if not context.has_clusters:
        squares = np.array(sum_paired_squares(score_index, table, champion_placements, mean_difference))
        return sizes.compute_delong_variance(squares / sizes.weights**2)
    placements = compute_row_placements(score_index, table)
    items = list(zip(context.chunks_with_units, placements, champion_placements, strict=True))
    products = sum(context.executor.map_collect(_sum_paired_products, items, context.grouping, mean_difference))
    covariances = products / sizes.weights / sizes.weights[:, None]
    return sizes.compute_delong_variance(covariances[[0, 1], [0, 1]], covariances[0, 1])


@statistic(provides=_PAIRED_COLUMNS, requires=("auc", *CLASS_COLUMNS), needs_row_indices=True)
def paired_placements(context: StatisticContext) -> StatisticOutput:
    """A challenger's placements against the champion's. For the champion, this only stores its placements."""
    if not context.previous:
        context.shared_cache["champion_placements"] = compute_row_placements(
            context.score_index, context.threshold_table
        )
        return StatisticOutput(dict.fromkeys(_PAIRED_COLUMNS))
    champion_auc = context.previous[0].columns["auc"]
    with np.errstate(all="ignore"):
        sizes = ClassSizes.from_context(context)
        variance = _compute_paired_variance(
            context, sizes, (context.columns["auc"] - champion_auc).fill_null(0).to_numpy()
        )
        # A small sample often lacks the few rows on which the models disagree, so the test adds part of one.
        test_variance = variance + _DISCORDANT_PSEUDO_ROWS * (sizes.effective_units**-2.0).sum(axis=0)
    degrees = (sizes.effective_units.min(axis=0) - 1).clip(1)
    if context.config.uncertainty.auc_interval == "delong":
        test_variance, degrees = variance, np.full(variance.size, np.inf)
    columns = [pl.Series(values, nan_to_null=True) for values in (np.sqrt(variance), np.sqrt(test_variance), degrees)]
    return StatisticOutput(dict(zip(_PAIRED_COLUMNS, (champion_auc, *columns), strict=True)))


def _add_test_inputs(estimate: Estimate) -> Estimate:
    columns = {"paired_error": STANDARD_ERROR, "test_error": pl.col("paired_test_error"), "difference": DIFFERENCE}
    return replace(estimate, degrees=pl.col("paired_degrees"), test_columns=columns)


def _test_difference(data: TestInput, difference: Floats, bound: Floats, is_upper_bound: NDArray[np.bool]) -> Floats:
    margin = np.where(is_upper_bound, bound - difference, difference - bound)
    return np.asarray(stdtr(data.degrees, margin / np.maximum(data.columns["test_error"], MIN_STANDARD_ERROR)))


def _compute_difference_p_values(data: TestInput) -> Floats:
    return _test_difference(data, data.value, data.bound, data.is_upper_bound)


def _compute_z_p_values(data: TestInput) -> Floats:
    bound = data.bound * data.columns["paired_error"]
    return _test_difference(data, data.columns["difference"], bound, data.is_upper_bound)


def _compute_two_sided_p_values(data: TestInput) -> Floats:
    """A `min` on `delong_p` is breached by any real difference, and a `max` by one too small for that p-value."""
    distance = np.abs(data.columns["difference"])
    bound = np.where(data.is_upper_bound, -ndtri(data.bound / 2) * data.columns["paired_error"], 0)
    p_values = _test_difference(data, distance, bound, ~data.is_upper_bound)
    return np.where(data.is_upper_bound, p_values, 2 * p_values)


@metric(
    N_("AUC difference"),
    N_("This model's ROC AUC minus the champion's, on the same rows, with the paired DeLong interval."),
    direction="higher",
    preconditions=BOTH_CLASSES,
    requires="challenger",
    test=_compute_difference_p_values,
    value_range=(-1, 1),
)
def roc_auc_diff() -> Estimate:
    return _add_test_inputs(compute_normal_interval(DIFFERENCE, STANDARD_ERROR, -1, 1))


@metric(
    N_("DeLong z"),
    N_("The AUC difference over its standard error."),
    preconditions=TESTABLE,
    requires="challenger",
    value_range=(-math.inf, math.inf),
    test=_compute_z_p_values,
)
def delong_z() -> Estimate:
    return _add_test_inputs(Estimate(pl.when(HAS_SAME_RANKING).then(0.0).otherwise(DIFFERENCE / STANDARD_ERROR)))


@metric(
    N_("DeLong p"),
    N_("Two-sided p-value of the paired DeLong test that the two AUCs are equal."),
    preconditions=TESTABLE,
    requires="challenger",
    test=_compute_two_sided_p_values,
)
def delong_p() -> Estimate:
    scaled = delong_z.build_estimate().value.abs() / math.sqrt(2)
    p_value = scaled.map_batches(lambda z: pl.Series(erfc(z.to_numpy()), dtype=pl.Float64), return_dtype=pl.Float64)
    return _add_test_inputs(Estimate(p_value))
