"""A model's AUC across its cross-validation folds."""

from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.messages import Message, define_message
from rocreport.metrics.aggregates import compute_auc
from rocreport.metrics.registry import BOTH_CLASSES, Estimate, Precondition, metric
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking import ScoreIndex
from rocreport.stats.hypothesis_tests import Floats, TestInput, compute_chi_square_p_values
from rocreport.text import N_

NO_FOLDS = define_message("no_folds", "the dataset has no folds")
SOME_FOLDS = define_message("some_folds", "over {used} of {total} folds")
NO_FOLD_WITH_BOTH_CLASSES = define_message("no_fold_with_both_classes", "no fold has both classes")
TOO_FEW_FOLDS = define_message("too_few_folds", "fewer than two folds have both classes")

FOLD_COUNT, USED_FOLD_COUNT = pl.col("fold_count"), pl.col("used_fold_count")
HAS_FOLDS = (Precondition(FOLD_COUNT.is_not_null(), NO_FOLDS), *BOTH_CLASSES)


def build_partial_mean_note(used: pl.Expr, total: pl.Expr, message: Message) -> pl.Expr:
    """Return `message` for the groups whose mean covers only `used` of `total` folds or classes."""
    return pl.when(used < total).then(message.to_expr(used=used.cast(pl.Int64), total=total.cast(pl.Int64)))


FOLDS_NOTE = build_partial_mean_note(USED_FOLD_COUNT, FOLD_COUNT, SOME_FOLDS)


def _compute_spread_p_values(data: TestInput) -> Floats:
    """The folds' sum of squares over the sampling variance of the smallest fold is at most noncentral chi-square."""
    return compute_chi_square_p_values(replace(data, value=data.value**2, bound=data.bound**2))


@statistic(
    provides=("fold_mean", "fold_sd", "used_fold_count", "fold_count", "fold_mean_trials", "fold_min_trials"),
    requires=("auc_trials", "positives_rows", "negatives_rows"),
    tables=("folds",),
    applies=lambda context: context.dataset.categories.get("fold"),
)
def fold_aucs(context: StatisticContext) -> StatisticOutput:
    """The AUC of each fold of each group, and their mean and standard deviation."""
    fold_names = context.dataset.categories["fold"]
    grouping = context.grouping.split_groups("fold", fold_names)
    score_index = ScoreIndex(context.dataset, context.score_spec, grouping, context.executor)
    folds = pl.DataFrame(
        {
            "group": np.arange(grouping.size) // len(fold_names),
            "fold": grouping.keys["fold"],
            "roc_auc": compute_auc(score_index.build_threshold_table())["auc"],
        }
    )
    # A fold's effective size is its share of the group's, by the class of which it has the smaller share.
    groups = context.frame[folds["group"]]
    sizes = score_index.get_class_sizes()
    shares = [sizes[name] / groups[name] for name in ("positives_rows", "negatives_rows")]
    auc = pl.col("roc_auc")
    folds = folds.with_columns(trials=pl.when(auc.is_not_null()).then(pl.min_horizontal(shares) * groups["auc_trials"]))
    summary = (
        folds.lazy()
        .group_by("group", maintain_order=True)
        .agg(
            fold_mean=auc.mean(),
            fold_sd=auc.std(),
            used_fold_count=auc.count(),
            fold_count=pl.len(),
            fold_mean_trials=pl.when(pl.col("trials").count() > 0).then(
                auc.count() ** 2 / (1 / pl.col("trials")).sum()
            ),
            fold_min_trials=pl.col("trials").min(),
        )
    )
    return StatisticOutput(summary.drop("group").collect(engine="in-memory"), {"folds": folds})


@metric(
    N_("Mean AUC of the folds"),
    N_("Mean of the ROC AUC within each cross-validation fold."),
    direction="higher",
    preconditions=(*HAS_FOLDS, Precondition(USED_FOLD_COUNT > 0, NO_FOLD_WITH_BOTH_CLASSES)),
    requires="folds",
    test="binomial",
)
def roc_auc_fold_mean() -> Estimate:
    return Estimate(pl.col("fold_mean"), note=FOLDS_NOTE, trials=pl.col("fold_mean_trials"))


@metric(
    N_("Spread of the folds' AUC"),
    N_("Sample standard deviation of the ROC AUC across the folds."),
    direction="lower",
    preconditions=(*HAS_FOLDS, Precondition(USED_FOLD_COUNT > 1, TOO_FEW_FOLDS)),
    requires="folds",
    test=_compute_spread_p_values,
)
def roc_auc_fold_sd() -> Estimate:
    trials = pl.col("fold_min_trials")
    mean = (pl.col("fold_mean") * trials + 1) / (trials + 2)
    fold_variance, degrees = mean * (1 - mean) / trials, USED_FOLD_COUNT.cast(pl.Float64) - 1
    return Estimate(pl.col("fold_sd"), note=FOLDS_NOTE, trials=degrees / fold_variance, degrees=degrees)
