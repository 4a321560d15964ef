"""Averages over the classes' one-vs-rest curves, and the confusion matrix of the top-scoring class."""

from functools import reduce

import numpy as np
import polars as pl

from rocreport.dataset import UNLABELLED, Chunk
from rocreport.messages import define_message
from rocreport.metrics.aggregates import compute_auc
from rocreport.metrics.confusion import LABELLED_CELLS, POSITIVE_CELLS, CellMoments, get_cell_moments
from rocreport.metrics.folds import build_partial_mean_note
from rocreport.metrics.ranking_variance import CLASS_COLUMNS
from rocreport.metrics.registry import ANY_LABELS, Estimate, Precondition, metric
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking import Grouping
from rocreport.ranking.placements import sum_placements_by_label
from rocreport.ranking.score_index import sum_counts
from rocreport.ranking.segmented_array import Floats, Ints, iter_blocks
from rocreport.ranking.shard import Counts, get_row_weights
from rocreport.ranking.unit_sums import UnitBlock
from rocreport.text import N_

TIE = N_("(tie)")
SINGLE_CLASS = define_message("single_class", "only one class has rows")
SOME_CLASSES = define_message("some_classes", "over {used} of {total} classes")

USED_CLASS_COUNT = pl.col("used_class_count")
TWO_CLASSES = (*ANY_LABELS, Precondition(USED_CLASS_COUNT > 1, SINGLE_CLASS, pl.col("smallest_class_rows")))
_ROW_COUNT_COLUMNS = ("positives_rows", "negatives_rows", "unlabelled_rows", "scored_clusters", "labelled_clusters")


def _stack_classes(context: StatisticContext, column: str) -> Floats:
    """Return `column` per (group, class)."""
    return np.column_stack([class_context.columns[column] for class_context in context.previous])


@statistic(provides=_ROW_COUNT_COLUMNS, class_requires=_ROW_COUNT_COLUMNS, scope="all_classes", always=True)
def all_class_sizes(context: StatisticContext) -> StatisticOutput:
    """The first class's row counts. Its positives and negatives add up to the labelled rows of all classes."""
    return StatisticOutput({name: context.previous[0].columns[name] for name in _ROW_COUNT_COLUMNS})


@statistic(
    provides=("macro", "weighted", "used_class_count", "class_count", "smallest_class_rows"),
    class_requires=("auc", "positives", "positives_rows", "positive_clusters"),
    scope="all_classes",
)
def class_averages(context: StatisticContext) -> StatisticOutput:
    auc, weights, row_counts = (_stack_classes(context, name) for name in ("auc", "positives", "positives_rows"))
    row_counts = np.fmin(row_counts, _stack_classes(context, "positive_clusters"))
    has_rows = row_counts > 0
    used_class_count = has_rows.sum(axis=1).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        return StatisticOutput(
            {
                "macro": np.nansum(auc, axis=1) / used_class_count,
                "weighted": np.nansum(auc * weights, axis=1) / weights.sum(axis=1),
                "used_class_count": used_class_count,
                "class_count": np.full(context.grouping.size, float(len(context.previous))),
                "smallest_class_rows": np.where(has_rows, row_counts, np.inf).min(axis=1),
            }
        )


@statistic(provides=("class_units", "labelled_units"), requires=CLASS_COLUMNS)
def effective_class_sizes(context: StatisticContext) -> StatisticOutput:
    """Kish's effective number of rows or clusters, of this class and of all classes."""
    with np.errstate(all="ignore"):
        moments = get_cell_moments(context)
        units = {"class_units": POSITIVE_CELLS, "labelled_units": LABELLED_CELLS}
        return StatisticOutput({name: moments.count_units(cells) for name, cells in units.items()})


@statistic(
    provides=("macro_trials", "weighted_trials", "micro_trials", "one_vs_one_trials"),
    class_requires=("auc_trials", "positives", "class_units", "labelled_units"),
    scope="all_classes",
)
def class_average_sizes(context: StatisticContext) -> StatisticOutput:
    """Lower bounds on the averages' effective sizes, which hold however the classes' AUCs are correlated."""
    weights, units = _stack_classes(context, "positives"), _stack_classes(context, "class_units")
    has_rows, labelled_units = units > 0, context.previous[0].columns["labelled_units"].to_numpy()
    used_class_count = has_rows.sum(axis=1)
    with np.errstate(all="ignore"):
        trials = np.nan_to_num(_stack_classes(context, "auc_trials"), nan=1.0)
        relative_errors = np.where(has_rows, trials**-0.5, 0)
        pair_trials = used_class_count**2 / (2 * np.where(has_rows, 1 / units, 0).sum(axis=1))
        return StatisticOutput(
            {
                "macro_trials": (used_class_count / relative_errors.sum(axis=1)) ** 2,
                "weighted_trials": (weights.sum(axis=1) / (weights * relative_errors).sum(axis=1)) ** 2,
                "micro_trials": labelled_units / 2,
                "one_vs_one_trials": np.minimum(pair_trials, labelled_units / 2),
            }
        )


@statistic(provides=("placement_sums",), needs_row_indices=True)
def placements_by_label(context: StatisticContext) -> StatisticOutput:
    class_count = len(context.config.columns.class_scores)
    return StatisticOutput(
        {"placement_sums": sum_placements_by_label(context.score_index, context.threshold_table, class_count)}
    )


@statistic(
    provides=("one_vs_one",), class_requires=("placement_sums", "positives", "positives_rows"), scope="all_classes"
)
def pairwise_auc(context: StatisticContext) -> StatisticOutput:
    """The mean placement of class b's rows among class a's is the AUC of a against b alone."""
    weights, has_rows = _stack_classes(context, "positives"), _stack_classes(context, "positives_rows") > 0
    used_class_count = has_rows.sum(axis=1)
    auc_sum = np.zeros(context.grouping.size)
    with np.errstate(invalid="ignore", divide="ignore"):
        for index, class_context in enumerate(context.previous):
            pair_aucs = class_context.columns["placement_sums"].to_numpy() / weights
            auc_sum += np.where(has_rows, pair_aucs, 0).sum(axis=1) * has_rows[:, index]
        return StatisticOutput({"one_vs_one": auc_sum / (used_class_count * (used_class_count - 1))})


@statistic(provides=("micro",), scope="all_classes")
def pooled_auc(context: StatisticContext) -> StatisticOutput:
    return StatisticOutput({"micro": compute_auc(context.threshold_table)["auc"]})


def _predict_classes(chunk: Chunk, rows: slice, high_is_positive: bool) -> Ints:
    """Return the top-scoring class of each of `rows`, or the number of classes where the top score is tied."""
    scores = [column[rows] for column in chunk.scores]
    top_score = reduce(np.maximum if high_is_positive else np.minimum, scores)
    has_top_score = [(column == top_score).view(np.uint8) for column in scores]
    predicted = sum(mask * np.uint8(label) for label, mask in enumerate(has_top_score))
    return np.where(sum(has_top_score) > 1, len(scores), predicted)


def _sum_cluster_outcomes(item: tuple[Chunk, list[UnitBlock]], group_count: int, high_is_positive: bool) -> Floats:
    """Return the products per (outcome, outcome, group) of the clusters' incorrect and correct weights."""
    chunk, blocks = item
    products = np.zeros((2, 2, group_count))
    for block in blocks:
        labels = chunk.label[block.rows]
        weights = (labels != UNLABELLED) * np.asarray(get_row_weights(chunk, block.rows).get("", 1.0))
        is_correct = _predict_classes(chunk, block.rows, high_is_positive) == labels
        block.add_products(products, block.sum_by_category(is_correct, 2, weights))
    return products


def _count_confusion(chunk: Chunk, grouping: Grouping, high_is_positive: bool) -> Counts:
    """Return counts per (group, true class, top-scoring class), keyed by suffix. The last top class is a tie."""
    class_count = len(chunk.scores)
    cell = grouping.get_group_indices(chunk).astype(np.intp) * (class_count + 1)
    cell += np.where(chunk.label == UNLABELLED, class_count, chunk.label)
    cell *= class_count + 1
    for block in iter_blocks(cell.size):
        cell[block] += _predict_classes(chunk, block, high_is_positive)
    shape, row_weights = (grouping.size, class_count + 1, class_count + 1), get_row_weights(chunk)
    counts = {suffix: np.bincount(cell, row_weights.get(suffix), np.prod(shape)) for suffix in row_weights or [""]}
    return {suffix: values.astype(np.float64).reshape(shape)[:, :class_count] for suffix, values in counts.items()}


@statistic(provides=("correct", "incorrect", "accuracy_trials"), tables=("confusion",), scope="all_classes")
def top_class_confusion(context: StatisticContext) -> StatisticOutput:
    """True class against top-scoring class. A row whose top score is tied counts as incorrect."""
    grouping, class_names = context.grouping, [class_context.score_spec.name for class_context in context.previous]
    counts = sum_counts(
        context.executor.map_collect(
            _count_confusion, context.dataset.chunks, grouping, context.score_spec.high_is_positive
        )
    )
    diagonal = np.eye(len(class_names), len(class_names) + 1, dtype=bool)
    sums, squares = (
        np.array([counts.get(suffix, counts[""])[:, cells].sum(axis=1) for cells in (~diagonal, diagonal)])
        for suffix in ("", "_square")
    )
    products = None
    if context.has_clusters:
        arguments = (grouping.size, context.score_spec.high_is_positive)
        products = np.asarray(
            sum(context.executor.map_collect(_sum_cluster_outcomes, context.chunks_with_units, *arguments))
        )
    with np.errstate(all="ignore"):
        trials = CellMoments(sums, squares, products).compute_proportion_trials([1], [0])
    columns = {"incorrect": sums[0], "correct": sums[1], "accuracy_trials": trials}
    is_listed = counts[""] > 0
    is_listed[:, :, :-1] |= grouping.is_overall
    group, actual, predicted = np.nonzero(is_listed)
    labels = pl.Series([*class_names, TIE])
    table = {"group": group, "actual": labels[actual], "predicted": labels[predicted], "rows": counts[""][is_listed]}
    return StatisticOutput(columns, {"confusion": pl.DataFrame(table)})


def _build_class_average(column: str) -> Estimate:
    return Estimate(
        pl.col(column),
        note=build_partial_mean_note(USED_CLASS_COUNT, pl.col("class_count"), SOME_CLASSES),
        trials=pl.col(f"{column}_trials"),
    )


@metric(
    N_("Macro AUC"),
    N_("Mean of the classes' one-vs-rest ROC AUCs."),
    direction="higher",
    preconditions=TWO_CLASSES,
    requires="classes",
    test="binomial",
    has_change=True,
)
def roc_auc_macro() -> Estimate:
    return _build_class_average("macro")


@metric(
    N_("Weighted AUC"),
    N_("Mean of the one-vs-rest ROC AUCs, each weighted by its class's share of the rows."),
    direction="higher",
    preconditions=TWO_CLASSES,
    requires="classes",
    test="binomial",
    has_change=True,
)
def roc_auc_weighted() -> Estimate:
    return _build_class_average("weighted")


@metric(
    N_("Micro AUC"),
    N_("ROC AUC of all classes' scores pooled, each positive where it is the row's true class."),
    direction="higher",
    preconditions=ANY_LABELS,
    requires="classes",
    test="binomial",
    has_change=True,
)
def roc_auc_micro() -> Estimate:
    return Estimate(pl.col("micro"), trials=pl.col("micro_trials"))


@metric(
    N_("One-vs-one AUC"),
    N_("Mean ROC AUC over all pairs of classes (Hand and Till). It does not depend on the classes' shares."),
    direction="higher",
    preconditions=TWO_CLASSES,
    requires="classes",
    test="binomial",
    has_change=True,
)
def roc_auc_ovo() -> Estimate:
    return _build_class_average("one_vs_one")
