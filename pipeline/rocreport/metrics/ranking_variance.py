"""The standard error and the effective sample size of each ranking metric."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
lazy from scipy.special import betaincinv

from rocreport.dataset import Chunk
from rocreport.metrics.aggregates import NEGATIVES_RANKED_AFTER, aggregate
from rocreport.metrics.confusion import NEGATIVE_CELLS, POSITIVE_CELLS, get_cell_moments
from rocreport.metrics.registry import NEGATIVES, POSITIVES
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.influence import Influence, InfluenceCalculator
from rocreport.ranking.placements import RowValues, compute_row_cells, stack_cell_values
from rocreport.ranking.segmented_array import Floats, Ints
from rocreport.ranking.shard import get_row_weights
from rocreport.ranking.unit_sums import UnitBlock
from rocreport.stats.effective_size import compute_two_class_trials, shrink_design_effect
from rocreport.stats.intervals import MAX_TRIALS

CLASS_COLUMNS = (
    *("positives", "negatives", "positives_square", "negatives_square", "positives_rows", "negatives_rows"),
    *("positive_clusters", "negative_clusters", "labelled_clusters"),
)
"""What `ClassSizes.from_context` reads."""
_NEGATIVES_NEAR_LIMIT = 1.5
"""For a metric up to an FPR limit, the prior counts this many negatives for each one within the limit."""


@aggregate
def positive_sum_of_squares() -> pl.Expr:
    return (pl.col("pos_square") * (NEGATIVES_RANKED_AFTER / NEGATIVES - pl.col("auc")) ** 2).sum()


@aggregate
def negative_sum_of_squares() -> pl.Expr:
    gap_deviation = pl.col("tp_before") / POSITIVES - pl.col("auc")
    tied_deviation = (pl.col("tp") + pl.col("tp_before")) * 0.5 / POSITIVES - pl.col("auc")
    return (pl.col("gap_square") * gap_deviation**2 + pl.col("tied_square") * tied_deviation**2).sum()


@dataclass(frozen=True)
class ClassSizes:
    """The sizes of the two classes. Arrays of shape (class, group) have the positives first."""

    weights: Floats
    effective_rows: Floats
    units: Floats
    """The rows or, in a clustered dataset, the clusters."""
    effective_units: Floats
    labelled_units: Floats

    @staticmethod
    def from_context(context: StatisticContext) -> ClassSizes:
        def stack_classes(template: str) -> Floats:
            return np.array([context.columns[template.format(name)] for name in ("positive", "negative")], np.float64)

        weights = stack_classes("{}s")
        effective_rows = np.nan_to_num(weights**2 / stack_classes("{}s_square"))
        if not context.has_clusters:
            rows = stack_classes("{}s_rows")
            return ClassSizes(weights, effective_rows, rows, effective_rows, rows.sum(axis=0))
        effective_units = np.array(list(map(get_cell_moments(context).count_units, (POSITIVE_CELLS, NEGATIVE_CELLS))))
        labelled_units = context.columns["labelled_clusters"].to_numpy()
        return ClassSizes(weights, effective_rows, stack_classes("{}_clusters"), effective_units, labelled_units)

    def compute_delong_variance(self, class_variances: Floats, covariance: Floats | float = 0.0) -> Floats:
        """Apply the small-sample factors of DeLong and, with `covariance` between the classes, of Obuchowski."""
        variance = (class_variances * self.units / (self.units - 1)).sum(axis=0)
        variance += 2 * covariance * self.labelled_units / (self.labelled_units - 1)
        return np.where(self.units.min(axis=0) > 1, variance.clip(0), np.nan)

    def compute_trials(
        self, value: Floats, variance: Floats, design_effect: Floats | None, negative_share: float = 1.0
    ) -> Floats:
        """Return the effective size of a metric in [0, 1] that depends on `negative_share` of the negatives.

        `design_effect` is the observed ratio of the cluster-level variance to the row-level one, or None.
        """
        shares = np.array([[1.0], [negative_share]])
        sizes, unit_count = self.effective_rows * shares, (self.effective_units * shares).min(axis=0)
        if design_effect is not None:
            maximum = (self.effective_rows / self.effective_units).max(axis=0)
            shrunk = shrink_design_effect(design_effect, maximum, 4 * unit_count * value * (1 - value))
            variance = variance * np.where(design_effect > 0, shrunk / design_effect, 1)
            sizes = sizes / shrunk
        trials = compute_two_class_trials(value, variance, sizes[0], sizes[1], unit_count)
        return np.where(np.isnan(variance), np.nan, np.minimum(trials, MAX_TRIALS))


def add_class_products(totals: Floats, block: UnitBlock, chunk: Chunk, positive_label: int, row_values: Floats) -> None:
    """Add to `totals`, of shape (class, class, group), the products of each unit's sums of `row_values` by class."""
    weights = get_row_weights(chunk, block.rows).get("")
    is_negative = chunk.label[block.rows] != positive_label
    block.add_products(
        totals, block.sum_by_category(is_negative, 2, row_values if weights is None else row_values * weights)
    )


def _sum_auc_products(
    item: tuple[tuple[Chunk, list[UnitBlock]], Ints], influences: Floats, positive_label: int, group_count: int
) -> Floats:
    (chunk, blocks), cells = item
    products = np.zeros((2, 2, group_count))
    for block in blocks:
        add_class_products(products, block, chunk, positive_label, influences.take(cells[block.rows]))
    return products


def _sum_squared_influences(
    item: tuple[tuple[Chunk, list[UnitBlock]], Ints], influences: Floats, group_count: int
) -> Floats:
    (chunk, blocks), cells = item
    totals = np.zeros(group_count)
    for block in blocks:
        values, weights = influences.take(cells[block.rows]), get_row_weights(chunk, block.rows).get("")
        block.add_to_groups(totals, block.sum_by_unit(values if weights is None else values * weights) ** 2)
    return totals


def get_row_cells(context: StatisticContext) -> RowValues:
    return compute_row_cells(context.score_index, context.threshold_table)


def _build_calculator(context: StatisticContext) -> InfluenceCalculator:
    return InfluenceCalculator(context.threshold_table, context.config.policy.fpr_limit)


def _sum_over_clusters(
    context: StatisticContext, function: Callable[..., Floats], influence: Influence, *args: int
) -> Floats:
    items = list(zip(context.chunks_with_units, context.get_cached(get_row_cells), strict=True))
    influences = stack_cell_values(influence.positive, influence.gap, influence.tied)
    return np.asarray(sum(context.executor.map_collect(function, items, influences, *args, context.grouping.size)))


def _to_column(values: Floats) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


@statistic(
    provides=("auc_error", "auc_trials", "auc_lower", "auc_upper", "auc_design_effect"),
    requires=("auc", "positive_sum_of_squares", "negative_sum_of_squares", *CLASS_COLUMNS),
)
def auc_variance(context: StatisticContext) -> StatisticOutput:
    """DeLong's or Obuchowski's standard error, and the interval of the AUC as a proportion of `auc_trials`."""
    auc = context.columns["auc"].to_numpy()
    with np.errstate(all="ignore"):
        sizes = ClassSizes.from_context(context)
        squares = np.array([context.columns[f"{name}_sum_of_squares"] for name in ("positive", "negative")], np.float64)
        row_variances, design_effect = squares / sizes.weights**2, None
        if context.has_clusters:
            influence = context.get_cached(_build_calculator).compute_auc()
            products = _sum_over_clusters(context, _sum_auc_products, influence, context.score_spec.columns[0][1])
            variance = sizes.compute_delong_variance(products[[0, 1], [0, 1]], products[0, 1])
            design_effect = products.sum(axis=(0, 1)) / row_variances.sum(axis=0)
        else:
            variance = sizes.compute_delong_variance(row_variances)
        trials = sizes.compute_trials(auc, variance, design_effect)
    tail = (1 - context.config.uncertainty.confidence) / 2
    lower, upper = betaincinv(auc * trials + 0.5, (1 - auc) * trials + 0.5, [[tail], [1 - tail]])
    columns = {
        "auc_error": np.sqrt(variance),
        "auc_trials": trials,
        "auc_lower": np.minimum(lower, auc),
        "auc_upper": np.maximum(upper, auc),
        "auc_design_effect": np.ones(auc.size) if design_effect is None else design_effect,
    }
    return StatisticOutput({name: _to_column(values) for name, values in columns.items()})


def estimate_variance(
    context: StatisticContext,
    name: str,
    value: pl.Expr,
    compute_influence: Callable[[InfluenceCalculator], Influence],
    *,
    is_partial: bool = False,
    scale: float = 1.0,
) -> StatisticOutput:
    """Return the columns `NAME_error` and `NAME_trials` of the proportion `value`. Reads `CLASS_COLUMNS`.

    `value` has `scale` times the influence that `compute_influence` returns. `is_partial` marks a metric that
    depends only on the curve up to the FPR limit.
    """
    calculator, fpr_limit = context.get_cached(_build_calculator), context.config.policy.fpr_limit
    with np.errstate(all="ignore"):
        sizes, influence = ClassSizes.from_context(context), compute_influence(calculator)
        variance, design_effect = calculator.compute_row_variance(influence), None
        if context.has_clusters:
            cluster_variance = _sum_over_clusters(context, _sum_squared_influences, influence)
            variance, design_effect = cluster_variance, cluster_variance / variance
        variance = variance + influence.within_cell_variance * (
            1 if design_effect is None else np.nan_to_num(design_effect)
        )
        unit_count = sizes.units.min(axis=0)
        variance = np.where(unit_count > 1, scale**2 * variance * unit_count / (unit_count - 1), np.nan)
        negative_share = min(1.0, _NEGATIVES_NEAR_LIMIT * fpr_limit) if is_partial and fpr_limit else 1.0
        proportion = context.frame.select(value).to_series().to_numpy().clip(0, 1)
        trials = sizes.compute_trials(proportion, variance, design_effect, negative_share)
    return StatisticOutput({f"{name}_error": _to_column(np.sqrt(variance)), f"{name}_trials": _to_column(trials)})
