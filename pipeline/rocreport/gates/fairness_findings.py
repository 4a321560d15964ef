"""The finding that a segment's rate is far from the reference segment's."""

import numpy as np
import polars as pl

from rocreport.gates.findings import FindingContext, Params, register_finding
from rocreport.messages import Message, define_message
from rocreport.metrics.fairness import MIN_REFERENCE_ROWS, RATIO_TEXTS, get_comparison_column
from rocreport.results.group_keys import format_segment
from rocreport.stats.hypothesis_tests import SIGNIFICANCE_LEVEL
from rocreport.stats.proportion_comparisons import ProportionPair

LARGE_RATIO = 1.25
"""A ratio above this or below its reciprocal, 0.8, is large: the four-fifths rule of thumb."""

_RATE_NAMES: dict[str, Message] = {
    "flag_rate": define_message("flag_rate_name", "flag rate"),
    "tpr": define_message("tpr_name", "true positive rate"),
    "fpr": define_message("fpr_name", "false positive rate"),
    "fnr": define_message("fnr_name", "false negative rate"),
    "precision": define_message("precision_name", "precision"),
}


def _list_comparisons(groups: pl.DataFrame, metric_name: str, min_rows: int) -> pl.DataFrame:
    """Return the segments whose `metric_name` can be tested against the reference's, with the reference's name."""
    fields = ("value", "trials", "reference", "reference_trials", "support", "reference_support", "candidates")
    is_reference = get_comparison_column(metric_name, "is_reference") > 0
    return (
        groups.select(
            "segment_by",
            "segment",
            **{field: get_comparison_column(metric_name, field) for field in fields},
            reference_segment=pl.col("segment").filter(is_reference).first().over("segment_by"),
            metric=pl.lit(metric_name),
        )
        .drop_nulls()
        .filter(
            pl.col("segment") != pl.col("reference_segment"),
            pl.min_horizontal("support", "reference_support") >= min_rows,
        )
    )


@register_finding(
    define_message(
        "fairness_gap",
        "{model} differs between segments: its {rate} is {value:.1%} for {segment}, "
        "against {reference_value:.1%} for {reference}. See Fairness.",
    )
)
def detect_fairness_gap(context: FindingContext) -> Params | None:
    """Report the most significant of the large ratios, if it is significant among all the comparisons."""
    if not context.is_first_score or "fairness_names_reference" not in context.groups.columns:
        return None
    rows = pl.concat(_list_comparisons(context.groups, name, MIN_REFERENCE_ROWS) for name in RATIO_TEXTS)
    pair = ProportionPair(*(rows[field].to_numpy() for field in ("value", "trials", "reference", "reference_trials")))
    with np.errstate(all="ignore"):
        p_values = 2 * pair.compute_p_values(np.ones(rows.height), pair.value > pair.reference, is_ratio=True)
        scores = np.abs(pair.compute_ratio_score(np.ones(rows.height)))
    is_large = np.maximum(pair.value, pair.reference) > LARGE_RATIO * np.minimum(pair.value, pair.reference)
    is_significant = p_values * rows["candidates"].to_numpy() * rows.height <= SIGNIFICANCE_LEVEL
    if not (is_large & is_significant).any():
        return None
    row = rows.row(int(np.where(is_large & is_significant, scores, 0).argmax()), named=True)
    config = context.plan.config
    return {
        "rate": _RATE_NAMES[row["metric"]],
        "value": round(row["value"], 6),
        "segment": format_segment(config, row["segment_by"], row["segment"]),
        "reference_value": round(row["reference"], 6),
        "reference": format_segment(config, row["segment_by"], row["reference_segment"]),
    }
