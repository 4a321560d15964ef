"""Net benefit at the policy's threshold, and the `decision_curve` table of other thresholds (Vickers and Elkin)."""

import numpy as np
import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.binning import gather_group_values
from rocreport.metrics.calibration import DEGREES, IS_PROBABILITY, LABELLED_WEIGHT, T_QUANTILE
from rocreport.metrics.calibration_statistics import has_probabilities
from rocreport.metrics.registry import ANY_LABELS, HAS_THRESHOLD, Estimate, Precondition, metric
from rocreport.metrics.row_terms import RowBlock
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.segmented_array import Floats
from rocreport.stats.skewed_means import compute_skewed_p_values, estimate_skewed_mean
from rocreport.text import N_

DECISION_THRESHOLDS = np.concatenate([np.arange(1, 10) / 10_000, np.arange(1, 100) / 1_000, np.arange(10, 100) / 100])

THRESHOLD_NOT_PROBABILITY = define_message("threshold_not_probability", "the threshold is negative, or 1 or more")


def _has_probability_threshold(context: StatisticContext) -> bool:
    return has_probabilities(context) and context.threshold is not None and 0 <= context.threshold < 1


def _compute_benefit_terms(block: RowBlock, odds: float, means: Floats) -> list[Floats]:
    benefits = (block.is_positive & block.is_flagged) - odds * (block.is_flagged & ~block.is_positive)
    return [(benefits - gather_group_values(means, block)) * block.is_labelled]


@statistic(
    provides=("mean_benefit", "benefit_variance"),
    requires=("positives", "negatives", "tp", "fp", "tp_square", "fp_square", "positives_square", "negatives_square"),
    applies=_has_probability_threshold,
)
@np.errstate(all="ignore")
def benefit_sums(context: StatisticContext) -> StatisticOutput:
    """A row's benefit is 1 for a true positive, minus the threshold's odds for a false positive, and otherwise 0."""
    assert context.threshold is not None
    odds = context.threshold / (1 - context.threshold)

    def get_column(name: str) -> Floats:
        return context.columns[name].to_numpy()

    weights = get_column("positives") + get_column("negatives")
    means = (get_column("tp") - odds * get_column("fp")) / weights
    if context.has_clusters:
        squared_sums = context.sum_row_terms(_compute_benefit_terms, odds, np.nan_to_num(means)).products[:, 0, 0]
    else:
        tp_square, fp_square = get_column("tp_square"), get_column("fp_square")
        unflagged_square = get_column("positives_square") + get_column("negatives_square") - tp_square - fp_square
        squared_sums = tp_square * (1 - means) ** 2 + fp_square * (odds + means) ** 2 + unflagged_square * means**2
    return StatisticOutput({"mean_benefit": means, "benefit_variance": squared_sums / weights**2})


@metric(
    N_("Net benefit"),
    N_("True positives less false positives weighted by the threshold's odds, as a share of all rows."),
    direction="higher",
    preconditions=(
        HAS_THRESHOLD,
        *IS_PROBABILITY,
        Precondition(pl.col("threshold").is_between(0, 1, closed="left"), THRESHOLD_NOT_PROBABILITY),
        *ANY_LABELS,
    ),
    test=compute_skewed_p_values,
    value_range=(-np.inf, 1),
    has_change=True,
)
def net_benefit() -> Estimate:
    value, odds = pl.col("mean_benefit"), pl.col("threshold") / (1 - pl.col("threshold"))
    return estimate_skewed_mean(
        value,
        pl.col("benefit_variance"),
        DEGREES,
        T_QUANTILE,
        upward_jump=pl.col("positive_unit_weight") * (1 - value) / LABELLED_WEIGHT,
        downward_jump=pl.col("negative_unit_weight") * (odds + value) / LABELLED_WEIGHT,
        value_range=(-np.inf, 1),
    )


@statistic(
    tables=("decision_curve",), applies=lambda context: context.grouping.is_overall and has_probabilities(context)
)
def decision_points(context: StatisticContext) -> StatisticOutput:
    """Return the net benefit at each of `DECISION_THRESHOLDS` up to the highest score, and at the policy's."""
    totals = context.score_index.totals
    positives, negatives = totals["tp"][0], totals["fp"][0]
    if positives + negatives == 0:
        return StatisticOutput()
    thresholds = DECISION_THRESHOLDS[context.score_spec.max_score >= DECISION_THRESHOLDS]
    if context.threshold is not None and _has_probability_threshold(context):
        thresholds = np.union1d(thresholds, [context.threshold])
    flagged, odds = context.score_index.count_flagged(thresholds), thresholds / (1 - thresholds)
    columns = {
        "group": np.zeros(thresholds.size, dtype=np.int64),
        "threshold": thresholds,
        "net_benefit": (flagged["tp"][0] - odds * flagged["fp"][0]) / (positives + negatives),
        "flag_all": (positives - odds * negatives) / (positives + negatives),
    }
    return StatisticOutput(tables={"decision_curve": pl.DataFrame(columns)})
