"""Group sizes, and the counts and rates at the policy's threshold."""

import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.registry import (
    ANY_LABELS,
    ANY_NEGATIVES,
    ANY_POSITIVES,
    ANY_ROWS,
    BOTH_CLASSES,
    HAS_DECISION,
    HAS_THRESHOLD,
    LABELLED_ROWS,
    NEGATIVE_ROWS,
    NO_THRESHOLD,
    POSITIVE_ROWS,
    SCORED_ROWS,
    Estimate,
    Precondition,
    metric,
    require_rows,
)
from rocreport.stats.intervals import WeightSums, estimate_proportion, rescale_estimate
from rocreport.stats.proportion_tests import compute_f1_p_values, compute_scaled_p_values
from rocreport.text import N_

NOTHING_FLAGGED = define_message("nothing_flagged", "nothing is flagged")
EVERYTHING_FLAGGED = define_message("everything_flagged", "everything is flagged")
NO_POSITIVES_OR_FLAGS = define_message("no_positives_or_flags", "no positives and nothing is flagged")

P, N = WeightSums.from_column("positives"), WeightSums.from_column("negatives")
TP, FP, FN, TN = map(pl.col, ("tp", "fp", "fn", "tn"))
FLAGGED_ROWS = pl.col("tp_rows") + pl.col("fp_rows")
ANY_FLAGGED = require_rows(FLAGGED_ROWS, NOTHING_FLAGGED, clusters=pl.col("flagged_clusters"))
ANY_UNFLAGGED = require_rows(LABELLED_ROWS - FLAGGED_ROWS, EVERYTHING_FLAGGED, clusters=pl.col("unflagged_clusters"))
HAS_CONFUSION_COUNTS = (HAS_DECISION, *ANY_LABELS)


def _estimate_rate(name: str, successes: pl.Expr, failures: pl.Expr) -> Estimate:
    """Estimate a proportion whose effective size is the column `NAME_trials`."""
    return estimate_proportion(successes / (successes + failures), pl.col(f"{name}_trials"))


@metric(N_("Rows"), N_("Labelled rows that were evaluated."), kind="count", in_class_summary=True)
def rows() -> pl.Expr:
    return LABELLED_ROWS


@metric(
    N_("Scored rows"),
    N_("Rows with a score, whether or not their label is known."),
    kind="count",
    needs_labels=False,
    in_class_summary=True,
)
def scored_rows() -> pl.Expr:
    return SCORED_ROWS


@metric(N_("Positives"), N_("Rows of the positive class; with weights, the sum of theirs."), kind="count")
def positives() -> pl.Expr:
    return P.weight_sum


@metric(N_("Negatives"), N_("Rows of the negative class; with weights, the sum of theirs."), kind="count")
def negatives() -> pl.Expr:
    return N.weight_sum


@metric(N_("Positive rows"), N_("Rows of the positive class, ignoring weights."), kind="count", requires="weights")
def positive_rows() -> pl.Expr:
    return POSITIVE_ROWS


@metric(N_("Negative rows"), N_("Rows of the negative class, ignoring weights."), kind="count", requires="weights")
def negative_rows() -> pl.Expr:
    return NEGATIVE_ROWS


@metric(
    N_("Clusters"),
    N_("Clusters that have a scored row."),
    kind="count",
    requires="clusters",
    needs_labels=False,
    in_class_summary=True,
)
def clusters() -> pl.Expr:
    return pl.col("scored_clusters")


@metric(N_("Clusters with a positive"), N_("Clusters that have a positive row."), kind="count", requires="clusters")
def positive_clusters() -> pl.Expr:
    return pl.col("positive_clusters")


@metric(N_("Clusters with a negative"), N_("Clusters that have a negative row."), kind="count", requires="clusters")
def negative_clusters() -> pl.Expr:
    return pl.col("negative_clusters")


@metric(
    N_("Positive rate"),
    N_("Share of rows that are positive."),
    kind="proportion",
    preconditions=ANY_LABELS,
    test="binomial",
    has_change=True,
)
def positive_rate() -> Estimate:
    return _estimate_rate("positive_rate", P.weight_sum, N.weight_sum)


@metric(
    N_("Threshold"),
    N_("The score from which a row is flagged."),
    kind="score",
    preconditions=(HAS_THRESHOLD,),
    needs_labels=False,
)
def threshold() -> pl.Expr:
    return pl.col("threshold")


@metric(
    N_("TP"),
    N_("True positives: positives that are flagged."),
    direction="higher",
    kind="count",
    preconditions=HAS_CONFUSION_COUNTS,
)
def tp() -> pl.Expr:
    return TP


@metric(
    N_("FP"),
    N_("False positives: negatives that are flagged."),
    direction="lower",
    kind="count",
    preconditions=HAS_CONFUSION_COUNTS,
)
def fp() -> pl.Expr:
    return FP


@metric(
    N_("FN"),
    N_("False negatives: positives that are missed."),
    direction="lower",
    kind="count",
    preconditions=HAS_CONFUSION_COUNTS,
)
def fn() -> pl.Expr:
    return FN


@metric(
    N_("TN"),
    N_("True negatives: negatives that are not flagged."),
    direction="higher",
    kind="count",
    preconditions=HAS_CONFUSION_COUNTS,
)
def tn() -> pl.Expr:
    return TN


@metric(
    N_("TPR"),
    N_("True positive rate, or recall: the share of positives that are flagged."),
    direction="higher",
    kind="proportion",
    preconditions=(HAS_DECISION, *ANY_POSITIVES),
    test="binomial",
    has_change=True,
)
def tpr() -> Estimate:
    return _estimate_rate("tpr", TP, FN)


@metric(
    N_("FPR"),
    N_("False positive rate: the share of negatives that are flagged."),
    direction="lower",
    kind="proportion",
    preconditions=(HAS_DECISION, *ANY_NEGATIVES),
    test="binomial",
    has_change=True,
)
def fpr() -> Estimate:
    return _estimate_rate("fpr", FP, TN)


@metric(
    N_("FNR"),
    N_("False negative rate: the share of positives that are missed."),
    direction="lower",
    kind="proportion",
    preconditions=(HAS_DECISION, *ANY_POSITIVES),
    test="binomial",
    has_change=True,
)
def fnr() -> Estimate:
    return _estimate_rate("tpr", FN, TP)


@metric(
    N_("Specificity"),
    N_("True negative rate: the share of negatives that are not flagged."),
    direction="higher",
    kind="proportion",
    preconditions=(HAS_DECISION, *ANY_NEGATIVES),
    test="binomial",
    has_change=True,
)
def specificity() -> Estimate:
    return _estimate_rate("fpr", TN, FP)


@metric(
    N_("Precision"),
    N_("Share of flagged rows that are positive."),
    direction="higher",
    kind="proportion",
    preconditions=(*HAS_CONFUSION_COUNTS, ANY_FLAGGED),
    test="binomial",
    has_change=True,
)
def precision() -> Estimate:
    return _estimate_rate("precision", TP, FP)


@metric(
    N_("NPV"),
    N_("Negative predictive value: the share of unflagged rows that are negative."),
    direction="higher",
    kind="proportion",
    preconditions=(
        *HAS_CONFUSION_COUNTS,
        ANY_UNFLAGGED,
    ),
    test="binomial",
    has_change=True,
)
def npv() -> Estimate:
    return _estimate_rate("npv", TN, FN)


@metric(
    N_("F1"),
    N_("Harmonic mean of precision and recall."),
    direction="higher",
    preconditions=(
        *HAS_CONFUSION_COUNTS,
        require_rows(POSITIVE_ROWS + pl.col("fp_rows"), NO_POSITIVES_OR_FLAGS),
    ),
    test=compute_f1_p_values,
    has_change=True,
)
def f1() -> Estimate:
    # F1 rises with the proportion TP / (TP + FP + FN), so that proportion's interval carries over.
    jaccard_index = _estimate_rate("jaccard", TP, FP + FN)
    lower, upper = (2 * end / (1 + end) for end in (jaccard_index.lower, jaccard_index.upper))
    standard_error = 2 * jaccard_index.standard_error / (1 + jaccard_index.value) ** 2
    return Estimate(2 * TP / (2 * TP + FP + FN), lower, upper, standard_error, trials=jaccard_index.trials)


@metric(
    N_("Accuracy"),
    N_("Share of rows that are classed rightly; with several classes, by their top score."),
    direction="higher",
    kind="proportion",
    preconditions=(Precondition(pl.col("correct").is_not_null(), NO_THRESHOLD), *ANY_LABELS),
    test="binomial",
    has_change=True,
    in_class_summary=True,
)
def accuracy() -> Estimate:
    return _estimate_rate("accuracy", pl.col("correct"), pl.col("incorrect"))


@metric(
    N_("Balanced accuracy"),
    N_("Mean of the TPR and the specificity."),
    direction="higher",
    kind="proportion",
    preconditions=(HAS_DECISION, *BOTH_CLASSES),
    test="binomial",
    has_change=True,
)
def balanced_accuracy() -> Estimate:
    return estimate_proportion((TP / (TP + FN) + TN / (TN + FP)) / 2, pl.col("balanced_accuracy_trials"))


@metric(
    N_("MCC"),
    N_("Matthews correlation coefficient: the correlation between being flagged and being positive."),
    direction="higher",
    preconditions=(HAS_DECISION, *BOTH_CLASSES, ANY_FLAGGED, ANY_UNFLAGGED),
    test=compute_scaled_p_values,
    has_change=True,
    value_range=(-1, 1),
)
def mcc() -> Estimate:
    # Two square roots, because a product of four weight sums can overflow.
    value = ((TP * TN - FP * FN) / ((TP + FN) * (TN + FP)).sqrt() / ((TP + FP) * (TN + FN)).sqrt()).clip(-1, 1)
    return rescale_estimate(estimate_proportion((1 + value) / 2, pl.col("mcc_trials")), value, -1, 2)


@metric(
    N_("Flag rate"),
    N_("Share of scored rows that are flagged, whether or not their label is known."),
    kind="proportion",
    preconditions=(HAS_DECISION, ANY_ROWS),
    test="binomial",
    has_change=True,
    needs_labels=False,
)
def flag_rate() -> Estimate:
    return _estimate_rate("flag_rate", TP + FP + pl.col("unlabelled_flagged"), FN + TN + pl.col("unlabelled_unflagged"))
