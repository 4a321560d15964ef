"""The confusion counts, and the effective sample size of every rate that follows from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rocreport.dataset import UNLABELLED, Chunk
from rocreport.metrics.row_terms import DecisionRule
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking import Grouping
from rocreport.ranking.score_index import build_counts_frame, list_count_columns, sum_counts
from rocreport.ranking.segmented_array import Floats
from rocreport.ranking.shard import Counts, get_row_weights
from rocreport.ranking.unit_sums import UnitBlock
from rocreport.stats.effective_size import compute_prior_weight, shrink_design_effect

CELL_NAMES = ("tn", "fp", "fn", "tp", "unlabelled_unflagged", "unlabelled_flagged")
"""A cell's index is twice that of its class, plus one if it is flagged."""
TN, FP, FN, TP, UNLABELLED_UNFLAGGED, UNLABELLED_FLAGGED = range(len(CELL_NAMES))
NEGATIVE_CELLS, POSITIVE_CELLS, LABELLED_CELLS = [TN, FP], [FN, TP], [TN, FP, FN, TP]

_PROPORTIONS = {
    "tpr": ([TP], [FN]),
    "fpr": ([FP], [TN]),
    "precision": ([TP], [FP]),
    "npv": ([TN], [FN]),
    "jaccard": ([TP], [FP, FN]),
    "accuracy": ([TP, TN], [FP, FN]),
    "flag_rate": ([TP, FP, UNLABELLED_FLAGGED], [TN, FN, UNLABELLED_UNFLAGGED]),
}
"""The cells of the successes and of the failures."""
_CLUSTER_COUNT_CELLS = {
    "scored_clusters": list(range(len(CELL_NAMES))),
    "labelled_clusters": LABELLED_CELLS,
    "positive_clusters": POSITIVE_CELLS,
    "negative_clusters": NEGATIVE_CELLS,
    "flagged_clusters": [TP, FP],
    "unflagged_clusters": [TN, FN],
}
_PSEUDO_ROWS = 2
"""The rows added to each cell before a variance is linearized, so that an empty cell still contributes."""


def _interpolate_weights(start: Floats, end: Floats, share: Floats) -> Floats:
    """Interpolate linearly, without rounding where both ends are equal, as they are for unweighted rows."""
    return np.where(start == end, start, (1 - share) * start + share * end)


def _compute_cells(chunk: Chunk, rows: slice, rule: DecisionRule) -> np.ndarray:
    labels = chunk.label[rows]
    classes = (labels == rule.score_spec.columns[0][1]).view(np.uint8) + (labels == UNLABELLED) * np.uint8(2)
    return np.asarray(classes * np.uint8(2) + rule.compute_flags(chunk, rows))


def _count_cells(chunk: Chunk, rule: DecisionRule, grouping: Grouping) -> Counts:
    cells = _compute_cells(chunk, slice(None), rule) * np.intp(grouping.size) + grouping.get_group_indices(chunk)
    row_weights = get_row_weights(chunk)
    suffixes = ("", "_square", "_rows") if "_square" in row_weights else ("",)
    counts: Counts = {}
    for suffix in suffixes:
        sums = np.bincount(cells, row_weights.get(suffix), len(CELL_NAMES) * grouping.size).astype(np.float64)
        counts |= dict(zip((name + suffix for name in CELL_NAMES), sums.reshape(len(CELL_NAMES), -1), strict=True))
    return counts


def sum_cluster_cells(item: tuple[Chunk, list[UnitBlock]], rule: DecisionRule, group_count: int) -> Counts:
    """Return one chunk's cluster counts and, in `products`, its part of `CellMoments.cluster_products`."""
    chunk, blocks = item
    totals = {name: np.zeros(group_count) for name in _CLUSTER_COUNT_CELLS}
    products = np.zeros((len(CELL_NAMES), len(CELL_NAMES), group_count))
    for block in blocks:
        weights = get_row_weights(chunk, block.rows).get("")
        unit_sums = block.sum_by_category(_compute_cells(chunk, block.rows, rule), len(CELL_NAMES), weights)
        block.add_products(products, unit_sums)
        has_rows = unit_sums > 0
        for name, cells in _CLUSTER_COUNT_CELLS.items():
            block.add_to_groups(totals[name], has_rows[cells].any(axis=0))
    return totals | {"products": products}


@dataclass(frozen=True)
class CellMoments:
    """The first and second moments of the cells. The last axis of each array is the group."""

    sums: Floats
    """The weight per (cell, group)."""
    squares: Floats
    """The sum of squared row weights per (cell, group)."""
    cluster_products: Floats | None
    """Per (cell, cell, group): the sum over clusters of the product of the cluster's two weights."""

    @staticmethod
    def from_counts(counts: pl.DataFrame, cluster_products: Floats | None) -> CellMoments:
        sums, squares = (np.array([counts[name + suffix] for name in CELL_NAMES]) for suffix in ("", "_square"))
        return CellMoments(sums, squares, cluster_products)

    def _sum_unit_squares(self, cells: Sequence[int]) -> Floats:
        if self.cluster_products is None:
            return np.asarray(self.squares[cells].sum(axis=0))
        return np.asarray(self.cluster_products[np.ix_(cells, cells)].sum(axis=(0, 1)))

    def count_units(self, cells: Sequence[int]) -> Floats:
        """Return Kish's effective number of rows or clusters in `cells`."""
        return np.nan_to_num(self.sums[cells].sum(axis=0) ** 2 / self._sum_unit_squares(cells))

    def compute_max_design_effect(self, cells: Sequence[int]) -> Floats:
        """Return the design effect on a mean over `cells` if the rows of each cluster were identical."""
        return np.asarray(self._sum_unit_squares(cells) / self.squares[cells].sum(axis=0))

    def _compute_design_effect(self, gradient: Floats, maximum: Floats, unit_count: Floats) -> Floats | float:
        if self.cluster_products is None:
            return 1.0
        cluster_variance = np.einsum("ag,abg,bg->g", gradient, self.cluster_products, gradient)
        return shrink_design_effect(cluster_variance / (gradient**2 * self.squares).sum(axis=0), maximum, unit_count)

    def _estimate_row_weight(self, cells: Sequence[int]) -> Floats:
        """Return the weighted mean weight of the rows in `cells`. With few rows, that of their classes counts too."""
        class_cells = sorted({cell ^ flag for cell in cells for flag in (0, 1)})
        weight, squares = self.sums[cells].sum(axis=0), self.squares[cells].sum(axis=0)
        prior = self.squares[class_cells].sum(axis=0) / self.sums[class_cells].sum(axis=0)
        observed = np.where(squares > 0, squares / weight, prior)
        return _interpolate_weights(observed, prior, compute_prior_weight(weight**2 / squares))

    def compute_proportion_trials(self, successes: list[int], failures: list[int]) -> Floats:
        """Return the effective size of the share of `successes` among `successes` and `failures`."""
        cells = successes + failures
        total = self.sums[cells].sum(axis=0)
        proportion = self.sums[successes].sum(axis=0) / total
        success_weight, failure_weight = map(self._estimate_row_weight, (successes, failures))
        success_weight = np.where(np.isnan(success_weight), failure_weight, success_weight)
        failure_weight = np.where(np.isnan(failure_weight), success_weight, failure_weight)
        gradient = np.zeros_like(self.sums)
        gradient[successes], gradient[failures] = 1 - proportion, -proportion
        unit_count = np.minimum(self.count_units(successes), self.count_units(failures))
        design_effect = self._compute_design_effect(gradient, self.compute_max_design_effect(cells), unit_count)
        return np.asarray(total / _interpolate_weights(success_weight, failure_weight, proportion) / design_effect)

    def compute_linearized_trials(self, linearize: Callable[[Floats], tuple[Floats, Floats]]) -> Floats:
        """Return the effective size of a function of the labelled cells.

        `linearize` maps their weights per (cell, group) to the function's value in [0, 1] and its gradient.
        """
        row_weights = np.array([self._estimate_row_weight([cell]) for cell in LABELLED_CELLS])
        gradient = np.zeros_like(self.sums)
        gradient[LABELLED_CELLS] = linearize(self.sums[LABELLED_CELLS])[1]
        classes = (POSITIVE_CELLS, NEGATIVE_CELLS)
        unit_count = np.minimum(*map(self.count_units, classes))
        max_design_effect = np.maximum(*map(self.compute_max_design_effect, classes))
        design_effect = self._compute_design_effect(gradient, max_design_effect, unit_count)
        # Smoothing changes the shares within each class, and must not enlarge the class.
        sums = self.sums[LABELLED_CELLS].reshape(2, 2, -1)
        smoothed = sums + _PSEUDO_ROWS * design_effect * row_weights.reshape(sums.shape)
        smoothed *= sums.sum(axis=1, keepdims=True) / smoothed.sum(axis=1, keepdims=True)
        smoothed = smoothed.reshape(row_weights.shape)
        value, smoothed_gradient = linearize(smoothed)
        variance = (smoothed_gradient**2 * smoothed * row_weights).sum(axis=0) * design_effect
        return np.asarray(value * (1 - value) / variance / (1 + _PSEUDO_ROWS / unit_count))


def _linearize_balanced_accuracy(cells: Floats) -> tuple[Floats, Floats]:
    tn, fp, fn, tp = cells
    tpr, tnr = tp / (tp + fn), tn / (tn + fp)
    gradient = [(1 - tnr) / (tn + fp), -tnr / (tn + fp), -tpr / (tp + fn), (1 - tpr) / (tp + fn)]
    return (tpr + tnr) / 2, np.array(gradient) / 2


def _linearize_mcc(cells: Floats) -> tuple[Floats, Floats]:
    """Linearize (1 + MCC) / 2. Cells are normalized first, since a product of four weight sums can overflow."""
    total = cells.sum(axis=0)
    tn, fp, fn, tp = cells / total
    positives, negatives, flagged, unflagged = tp + fn, tn + fp, tp + fp, tn + fn
    scale = np.sqrt(positives * negatives) * np.sqrt(flagged * unflagged)
    mcc = (tp * tn - fp * fn) / scale
    margins = [(negatives, unflagged), (negatives, flagged), (positives, unflagged), (positives, flagged)]
    gradient = np.array([tp, -fn, -fp, tn]) / scale - mcc / 2 * (1 / np.array(margins)).sum(axis=1)
    return (1 + mcc) / 2, gradient / (2 * total)


def _count_confusion(context: StatisticContext) -> pl.DataFrame:
    """Return the cells' counts. Without a threshold or a prediction, every row is unflagged."""
    rule = context.decision_rule
    if rule.uses_prediction:
        parts = context.executor.map_collect(_count_cells, context.dataset.chunks, rule, context.grouping)
        return build_counts_frame(sum_counts(parts))
    unreachable = np.inf if rule.score_spec.high_is_positive else -np.inf
    return context.score_index.count_confusion(unreachable if rule.threshold is None else rule.threshold)


def _sum_clusters(context: StatisticContext) -> Counts:
    arguments = (context.decision_rule, context.grouping.size)
    return sum_counts(context.executor.map_collect(sum_cluster_cells, context.chunks_with_units, *arguments))


def get_cell_moments(context: StatisticContext) -> CellMoments:
    products = context.get_cached(_sum_clusters)["products"] if context.has_clusters else None
    return CellMoments.from_counts(context.get_cached(_count_confusion), products)


def _has_decision(context: StatisticContext) -> bool:
    return context.threshold is not None or context.decision_rule.uses_prediction


@statistic(provides=(*list_count_columns(*CELL_NAMES), "correct", "incorrect"), applies=_has_decision, always=True)
def confusion_counts(context: StatisticContext) -> StatisticOutput:
    counts = context.get_cached(_count_confusion)
    return StatisticOutput(
        counts.with_columns(correct=pl.col("tp") + pl.col("tn"), incorrect=pl.col("fp") + pl.col("fn"))
    )


@statistic(provides=tuple(_CLUSTER_COUNT_CELLS), applies=lambda context: context.has_clusters)
def cluster_counts(context: StatisticContext) -> StatisticOutput:
    return StatisticOutput({name: context.get_cached(_sum_clusters)[name] for name in _CLUSTER_COUNT_CELLS})


@statistic(provides=("positive_rate_trials",))
def positive_rate_size(context: StatisticContext) -> StatisticOutput:
    with np.errstate(all="ignore"):
        trials = get_cell_moments(context).compute_proportion_trials(POSITIVE_CELLS, NEGATIVE_CELLS)
    return StatisticOutput({"positive_rate_trials": trials})


@statistic(
    provides=tuple(f"{name}_trials" for name in (*_PROPORTIONS, "balanced_accuracy", "mcc")), applies=_has_decision
)
def rate_sizes(context: StatisticContext) -> StatisticOutput:
    moments = get_cell_moments(context)
    with np.errstate(all="ignore"):
        trials = {name: moments.compute_proportion_trials(*cells) for name, cells in _PROPORTIONS.items()}
        trials["balanced_accuracy"] = moments.compute_linearized_trials(_linearize_balanced_accuracy)
        trials["mcc"] = moments.compute_linearized_trials(_linearize_mcc)
    return StatisticOutput({f"{name}_trials": values for name, values in trials.items()})
