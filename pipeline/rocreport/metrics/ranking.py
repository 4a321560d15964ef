"""Metrics of the whole ranking, from the threshold table. `ThresholdTable.frame` documents its columns."""

from dataclasses import replace

import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.aggregates import AUC, aggregate
from rocreport.metrics.ranking_variance import CLASS_COLUMNS, estimate_variance
from rocreport.metrics.registry import (
    ANY_POSITIVES,
    BOTH_CLASSES,
    HAS_FPR_LIMIT,
    NEGATIVE_ROWS,
    NEGATIVES,
    POSITIVE_ROWS,
    POSITIVES,
    Estimate,
    Precondition,
    metric,
)
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.influence import InfluenceCalculator
from rocreport.stats.intervals import (
    NO_INTERVAL_SINGLE_ROW,
    compute_normal_interval,
    estimate_proportion,
    rescale_estimate,
)
from rocreport.stats.proportion_tests import compute_ks_p_values, compute_scaled_p_values
from rocreport.text import N_

NO_THRESHOLD_WITHIN_LIMIT = define_message(
    "no_threshold_within_limit", "no threshold finds a positive within the FPR limit"
)

NEW_POSITIVES, TIED_NEGATIVES, FPR_LIMIT = pl.col("pos"), pl.col("tied"), pl.col("fpr_limit")
TP, TP_BEFORE, FP, FP_BEFORE = map(pl.col, ("tp", "tp_before", "fp", "fp_before"))
IS_WITHIN_LIMIT = (NEW_POSITIVES > 0) & (FPR_LIMIT * (1 + pl.col("tolerance")) >= FP / NEGATIVES)
WITHIN_FPR_LIMIT = (HAS_FPR_LIMIT, *BOTH_CLASSES)


@aggregate
def ks_numerator() -> pl.Expr:
    return pl.max_horizontal(TP * NEGATIVES - FP * POSITIVES, FP_BEFORE * POSITIVES - TP_BEFORE * NEGATIVES).max()


@aggregate
def precision_sum() -> pl.Expr:
    return pl.when(NEW_POSITIVES > 0).then(NEW_POSITIVES * TP / (TP + FP)).otherwise(0.0).sum()


@aggregate
def previous_precision_sum() -> pl.Expr:
    flagged = TP_BEFORE + FP_BEFORE
    return (NEW_POSITIVES * pl.when(flagged > 0).then(TP_BEFORE / flagged).otherwise(1.0)).sum()


@aggregate
def concordant_pairs_within_limit() -> pl.Expr:
    # A positive outranks the negatives between itself and the limit. A tie across the limit adds a triangle.
    remaining = (FPR_LIMIT * NEGATIVES - FP_BEFORE).clip(lower_bound=0)
    outranked = (
        pl.when(remaining >= TIED_NEGATIVES)
        .then(remaining - TIED_NEGATIVES * 0.5)
        .otherwise(remaining**2 / (2 * TIED_NEGATIVES))
    )
    return (NEW_POSITIVES * outranked).sum()


@aggregate
def tp_within_limit() -> pl.Expr:
    return pl.when(IS_WITHIN_LIMIT).then(TP).otherwise(0.0).max()


@aggregate
def key_within_limit() -> pl.Expr:
    return pl.when(IS_WITHIN_LIMIT).then(pl.col("key")).max()


@statistic(provides=("score_within_limit",), requires=("key_within_limit",))
def best_score_within_limit(context: StatisticContext) -> StatisticOutput:
    keys = context.columns["key_within_limit"].to_numpy()
    return StatisticOutput({"score_within_limit": context.score_spec.to_scores(keys)})


KS = ks_numerator / (POSITIVES * NEGATIVES)
AVERAGE_PRECISION = (precision_sum / POSITIVES).clip(0, 1)
NORMALIZED_PARTIAL_AUC = (concordant_pairs_within_limit / (POSITIVES * NEGATIVES * FPR_LIMIT)).clip(0, 1)
TPR_AT_LIMIT = tp_within_limit / POSITIVES


def _has_fpr_limit(context: StatisticContext) -> bool:
    return context.config.policy.fpr_limit is not None


@statistic(provides=("ks_error", "ks_trials"), requires=("ks_numerator", *CLASS_COLUMNS))
def ks_variance(context: StatisticContext) -> StatisticOutput:
    return estimate_variance(context, "ks", (1 + KS) / 2, InfluenceCalculator.compute_ks, scale=0.5)


@statistic(provides=("average_precision_error", "average_precision_trials"), requires=("precision_sum", *CLASS_COLUMNS))
def average_precision_variance(context: StatisticContext) -> StatisticOutput:
    """Where negatives outweigh positives, a sample can lack the few that would lower the first precisions."""
    columns = estimate_variance(
        context, "average_precision", AVERAGE_PRECISION, InfluenceCalculator.compute_average_precision
    ).columns
    excess_weight = pl.col("negatives_square") / NEGATIVES - pl.col("positives_square") / POSITIVES
    unseen_variance = AVERAGE_PRECISION**2 * excess_weight.clip(lower_bound=0) / POSITIVES
    trials = columns["average_precision_trials"]
    trials = trials / (1 + trials * context.frame.select(unseen_variance.fill_nan(0)).to_series())
    return StatisticOutput(
        {"average_precision_error": columns["average_precision_error"], "average_precision_trials": trials}
    )


@statistic(
    provides=("partial_auc_error", "partial_auc_trials"),
    requires=("concordant_pairs_within_limit", "fpr_limit", *CLASS_COLUMNS),
    applies=_has_fpr_limit,
)
def partial_auc_variance(context: StatisticContext) -> StatisticOutput:
    return estimate_variance(
        context, "partial_auc", NORMALIZED_PARTIAL_AUC, InfluenceCalculator.compute_partial_auc, is_partial=True
    )


@statistic(
    provides=("tpr_at_limit_error", "tpr_at_limit_trials"),
    requires=("tp_within_limit", *CLASS_COLUMNS),
    applies=_has_fpr_limit,
)
def tpr_at_limit_variance(context: StatisticContext) -> StatisticOutput:
    return estimate_variance(
        context, "tpr_at_limit", TPR_AT_LIMIT, InfluenceCalculator.compute_tpr_at_limit, is_partial=True
    )


def _build_missing_interval_note(trials: pl.Expr) -> pl.Expr:
    has_both_classes = (POSITIVE_ROWS > 0) & (NEGATIVE_ROWS > 0)
    return pl.when(trials.is_null() & has_both_classes).then(NO_INTERVAL_SINGLE_ROW.to_expr())


def _estimate_linearized(name: str, proportion: pl.Expr) -> Estimate:
    """Return `proportion` with the columns that `estimate_variance` provides under `name`."""
    trials = pl.col(f"{name}_trials")
    return replace(
        estimate_proportion(proportion, trials),
        standard_error=pl.col(f"{name}_error"),
        note=_build_missing_interval_note(trials),
    )


def _estimate_auc() -> Estimate:
    """Return the AUC with the interval that `uncertainty.auc_interval` selects."""
    delong, trials = compute_normal_interval(AUC, pl.col("auc_error"), 0, 1), pl.col("auc_trials")
    with_delong = pl.when(pl.col("uses_delong_interval"))
    return replace(
        delong,
        lower=with_delong.then(delong.lower).otherwise("auc_lower"),
        upper=with_delong.then(delong.upper).otherwise("auc_upper"),
        note=with_delong.then(delong.note).otherwise(_build_missing_interval_note(trials)),
        trials=with_delong.then(None).otherwise(trials),
    )


@metric(
    N_("ROC AUC"),
    N_("Chance that a positive is ranked ahead of a negative; a tie counts half."),
    direction="higher",
    preconditions=BOTH_CLASSES,
    test=compute_scaled_p_values,
    has_change=True,
)
def roc_auc() -> Estimate:
    return _estimate_auc()


@metric(
    N_("ROC AUC (bootstrap)"),
    N_("The ROC AUC with a bootstrap interval."),
    direction="higher",
    preconditions=BOTH_CLASSES,
    requires="bootstrap",
    resampled=True,
    test=compute_scaled_p_values,
)
def roc_auc_bootstrap() -> Estimate:
    return _estimate_auc()


@metric(
    N_("Gini"),
    N_("Twice the ROC AUC, minus one."),
    direction="higher",
    preconditions=BOTH_CLASSES,
    value_range=(-1, 1),
    test=compute_scaled_p_values,
    has_change=True,
)
def gini() -> Estimate:
    value = ((2 * pl.col("concordant_pairs") - POSITIVES * NEGATIVES) / (POSITIVES * NEGATIVES)).clip(-1, 1)
    return rescale_estimate(_estimate_auc(), value, -1, 2)


@metric(
    N_("KS"),
    N_("Kolmogorov-Smirnov statistic: the widest gap between TPR and FPR, in either direction."),
    direction="higher",
    preconditions=BOTH_CLASSES,
    test=compute_ks_p_values,
    has_change=True,
)
def ks() -> Estimate:
    estimate = rescale_estimate(_estimate_linearized("ks", ((1 + KS) / 2).clip(0, 1)), KS, -1, 2)
    return replace(estimate, lower=estimate.lower.clip(lower_bound=0))


@metric(
    N_("Average precision"),
    N_("Precision at each threshold, weighted by the recall that it adds."),
    direction="higher",
    preconditions=ANY_POSITIVES,
    resampled=True,
    test=compute_scaled_p_values,
    has_change=True,
)
def average_precision() -> Estimate:
    return _estimate_linearized("average_precision", AVERAGE_PRECISION)


@metric(
    N_("PR area (trapezoid)"),
    N_("Area under straight lines between the precision-recall points. It can flatter a model with tied scores."),
    direction="higher",
    preconditions=ANY_POSITIVES,
    test=compute_scaled_p_values,
    has_change=True,
)
def pr_auc_trapezoid() -> Estimate:
    return _estimate_linearized(
        "average_precision", ((precision_sum + previous_precision_sum) / (2 * POSITIVES)).clip(0, 1)
    )


@metric(
    N_("Partial AUC"),
    N_("Area under the ROC curve up to the FPR limit."),
    direction="higher",
    preconditions=WITHIN_FPR_LIMIT,
    resampled=True,
    test=compute_scaled_p_values,
    has_change=True,
)
def partial_auc() -> Estimate:
    value = concordant_pairs_within_limit / (POSITIVES * NEGATIVES)
    return rescale_estimate(partial_auc_normalized.build_estimate(), value, 0, FPR_LIMIT)


@metric(
    N_("Partial AUC (normalized)"),
    N_("The partial AUC divided by the FPR limit: the mean TPR within the limit."),
    direction="higher",
    preconditions=WITHIN_FPR_LIMIT,
    resampled=True,
    test=compute_scaled_p_values,
    has_change=True,
)
def partial_auc_normalized() -> Estimate:
    return _estimate_linearized("partial_auc", NORMALIZED_PARTIAL_AUC)


@metric(
    N_("Partial AUC (McClish)"),
    N_("The partial AUC rescaled so that chance gives 0.5 and a perfect ranking gives 1."),
    direction="higher",
    preconditions=WITHIN_FPR_LIMIT,
    resampled=True,
    test=compute_scaled_p_values,
    has_change=True,
)
def partial_auc_mcclish() -> Estimate:
    value = (1 + (NORMALIZED_PARTIAL_AUC - FPR_LIMIT / 2) / (1 - FPR_LIMIT / 2)) / 2
    scale = 1 / (2 - FPR_LIMIT)
    return rescale_estimate(partial_auc_normalized.build_estimate(), value, 1 - scale, scale)


@metric(
    N_("Best TPR within the FPR limit (hindsight)"),
    N_("The highest TPR that any threshold gives on these rows within the FPR limit. It is known only afterwards."),
    direction="higher",
    kind="proportion",
    preconditions=WITHIN_FPR_LIMIT,
    resampled=True,
    test=compute_scaled_p_values,
    has_change=True,
)
def tpr_at_fpr_limit() -> Estimate:
    return _estimate_linearized("tpr_at_limit", TPR_AT_LIMIT)


@metric(
    N_("Threshold for the best TPR (hindsight)"),
    N_("The strictest threshold that gives the best TPR within the FPR limit on these rows."),
    kind="score",
    preconditions=(
        *WITHIN_FPR_LIMIT,
        Precondition(key_within_limit.is_not_null(), NO_THRESHOLD_WITHIN_LIMIT),
    ),
)
def threshold_at_fpr_limit() -> pl.Expr:
    return pl.col("score_within_limit")
