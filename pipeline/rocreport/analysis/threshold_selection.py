"""The rules that select a threshold on one dataset."""

import math
from bisect import bisect_right
from dataclasses import replace

import numpy as np

from rocreport.config.policy import ThresholdRule
from rocreport.errors import DataError
from rocreport.metrics.confusion import FP, NEGATIVE_CELLS, TN, CellMoments, sum_cluster_cells
from rocreport.metrics.row_terms import DecisionRule
from rocreport.ranking import ScoreIndex
from rocreport.ranking.score_index import sum_counts
from rocreport.ranking.segmented_array import Floats
from rocreport.ranking.threshold_table import WEIGHT_TOLERANCE
from rocreport.ranking.unit_sums import build_unit_blocks
from rocreport.results.summary import Threshold
from rocreport.stats.sample_size import compute_exceedance_probability, compute_fpr_limit_size


def compute_max_false_positives(negatives: float, fpr_limit: float, assurance: float) -> int:
    """Return the largest k with BinomialCDF(k; negatives, fpr_limit) <= 1 - assurance, or -1 if there is none."""
    counts = range(math.ceil(negatives))
    return (
        bisect_right(counts, 1 - assurance, key=lambda k: compute_exceedance_probability(k, negatives, fpr_limit)) - 1
    )


def _compute_objective(
    rule: ThresholdRule, tp: Floats, fp: Floats, fpr_limit: float, tolerance: float
) -> tuple[Floats, str]:
    """Return the objective of `rule` at each threshold, and the constraint's text for error messages.

    `tp` and `fp` are cumulative. An objective <= 0 marks an infeasible threshold. `tolerance` is relative.
    """
    positives, negatives, flagged = tp[-1], fp[-1], tp + fp
    if rule.rule == "fpr_limit":
        return tp * (
            fp / negatives <= fpr_limit * (1 + tolerance)
        ), f"finds a positive within an FPR of {fpr_limit:.6g}"
    if rule.rule == "min_tpr" and rule.min_tpr:
        return 1.0 * (tp / positives >= rule.min_tpr * (1 - tolerance)), f"reaches a TPR of {rule.min_tpr:g}"
    if rule.rule == "min_precision" and rule.min_precision:
        constraint = f"reaches a precision of {rule.min_precision:g}; the best is {(tp / flagged).max():.6g}"
        return tp * (tp / flagged >= rule.min_precision * (1 - tolerance)), constraint
    if rule.rule == "max_flagged" and rule.max_flagged:
        flagged_amount = flagged / flagged[-1] if rule.max_flagged < 1 else flagged
        return tp * (
            flagged_amount <= rule.max_flagged * (1 + tolerance)
        ), f"finds a positive within {rule.max_flagged:g} flagged"
    if rule.rule == "cost" and rule.cost:
        saved, spent = rule.cost.fn * tp, rule.cost.fp * fp
        return (saved - spent) * (saved > spent * (1 + WEIGHT_TOLERANCE)), "costs less than flagging nothing"
    if rule.rule == "youden":
        return tp * negatives - fp * positives, "has a TPR above its FPR"
    return 2 * tp / (flagged + positives), "finds a positive"


def _count_effective_negatives(score_index: ScoreIndex, threshold: float) -> float:
    """Return the number of independent, unweighted negatives that would estimate the FPR near `threshold` as well."""
    counts, dataset, executor = score_index.count_confusion(threshold), score_index.dataset, score_index.executor
    products = None
    if dataset.cluster_count:
        blocks = executor.map_persist(build_unit_blocks, dataset.chunks, score_index.grouping)
        items, rule = list(zip(dataset.chunks, blocks, strict=True)), DecisionRule(score_index.score_spec, threshold)
        products = sum_counts(executor.map_collect(sum_cluster_cells, items, rule, 1))["products"]
    moments = CellMoments.from_counts(counts, products)
    with np.errstate(all="ignore"):
        trials = float(moments.compute_proportion_trials([FP], [TN]).item())
    # A stricter threshold flags other rows, whose weights may be larger, so Kish's size is an upper bound.
    return min(trials, float(replace(moments, cluster_products=None).count_units(NEGATIVE_CELLS).item()))


def select_threshold(
    score_index: ScoreIndex, rule: ThresholdRule, fpr_limit: float | None, error_prefix: str
) -> Threshold:
    """Return the best threshold under `rule`, the strictest among equals. `score_index` has the overall group only."""
    score_spec, sizes = score_index.score_spec, score_index.get_class_sizes().row(0, named=True)
    error_start = (
        f"{error_prefix}: the rule `{rule.rule}` cannot choose a threshold for {score_spec.name} on `{rule.choose_on}`:"
    )
    for name in ("positives", "negatives"):
        if not sizes[name]:
            raise DataError(f"{error_start} it has no {name}.")
    table = score_index.build_threshold_table()

    def find_best_row(limit: float) -> int:
        tolerance = WEIGHT_TOLERANCE * score_index.weighted
        objective, constraint = _compute_objective(rule, table.counts["tp"], table.counts["fp"], limit, tolerance)
        if objective.max() <= 0:
            raise DataError(f"{error_start} no threshold {constraint}. Loosen the rule, or check `positive_scores`.")
        is_rounded = score_index.weighted or rule.rule == "cost"
        return int(np.argmax(objective >= objective.max() * (1 - WEIGHT_TOLERANCE * is_rounded)))

    def get_score(row: int) -> float:
        return float(score_spec.to_scores(table.thresholds.keys[row : row + 1]).item())

    best_index = find_best_row(fpr_limit or 1.0)
    negatives = _count_effective_negatives(score_index, get_score(best_index))
    if rule.assurance is not None and fpr_limit is not None:
        if (allowed := compute_max_false_positives(negatives, fpr_limit, rule.assurance)) < 0:
            is_adjusted = score_index.weighted or score_index.dataset.cluster_count > 0
            raise DataError(
                f"{error_start} an FPR limit of {fpr_limit:g} with assurance {rule.assurance:g} needs "
                f"{compute_fpr_limit_size(fpr_limit, rule.assurance):,} negatives, and it has {math.floor(negatives):,}"
                f"{' after adjusting for weights and clusters' * is_adjusted}. Add rows, or lower the assurance."
            )
        best_index = find_best_row(allowed / negatives)
    false_positives = table.counts["fp"][best_index] / sizes["negatives"] * negatives
    return Threshold.model_validate(
        {
            "model": score_spec.model,
            "class": score_spec.class_,
            "value": get_score(best_index),
            "rule": rule.rule,
            "chosen_on": rule.choose_on,
            "positives": sizes["positives_rows"],
            "negatives": sizes["negatives_rows"],
            "assurance": rule.assurance,
            "chance_over_limit": fpr_limit and compute_exceedance_probability(false_positives, negatives, fpr_limit),
        }
    )
