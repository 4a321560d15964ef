"""Each segment's rates as ratios to, and differences from, those of a reference segment."""

from functools import partial

import numpy as np
import polars as pl

from rocreport.config.fairness import FairnessComparison
from rocreport.messages import define_message
from rocreport.metrics.evaluation import evaluate_metrics, list_input_columns
from rocreport.metrics.registry import (
    REGISTRY,
    SCORED_ROWS,
    Estimate,
    Metric,
    Precondition,
    register_metric,
    require_rows,
)
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.stats.hypothesis_tests import Floats, TestInput
from rocreport.stats.intervals import MAX_TRIALS
from rocreport.stats.proportion_comparisons import ProportionPair
from rocreport.text import N_, normalize_text

MIN_REFERENCE_ROWS = 30
"""The rules `largest` and `highest` choose no segment with fewer rows than this."""
MISSING_SEGMENT = "(missing)"

RATIO_TEXTS = {
    "flag_rate": (N_("Flag rate ratio"), N_("The segment's flag rate divided by the reference segment's.")),
    "tpr": (N_("TPR ratio"), N_("The segment's TPR divided by the reference segment's.")),
    "fpr": (N_("FPR ratio"), N_("The segment's FPR divided by the reference segment's.")),
    "fnr": (N_("FNR ratio"), N_("The segment's FNR divided by the reference segment's.")),
    "precision": (N_("Precision ratio"), N_("The segment's precision divided by the reference segment's.")),
}
GAP_TEXTS = {
    "flag_rate": (N_("Flag rate gap"), N_("The segment's flag rate minus the reference segment's.")),
    "tpr": (N_("TPR gap"), N_("The segment's TPR minus the reference segment's.")),
    "fpr": (N_("FPR gap"), N_("The segment's FPR minus the reference segment's.")),
    "fnr": (N_("FNR gap"), N_("The segment's FNR minus the reference segment's.")),
    "precision": (N_("Precision gap"), N_("The segment's precision minus the reference segment's.")),
    "roc_auc": (N_("AUC gap"), N_("The segment's ROC AUC minus the reference segment's.")),
}
"""The label and the definition of each compared metric's ratio and gap."""

NOT_COMPARED = define_message("not_in_fairness", "`fairness` does not list this segmentation")
REFERENCE_NOT_FOUND = define_message("reference_not_found", "the reference segment has no rows")
NO_ELIGIBLE_REFERENCE = define_message("no_eligible_reference", "no segment has enough rows to be the reference")
UNDEFINED_IN_REFERENCE = define_message("undefined_in_reference", "undefined in the reference segment")
ZERO_IN_REFERENCE = define_message("zero_in_reference", "the reference segment's rate is 0")
NO_OTHER_SEGMENT = define_message("no_other_segment", "no other segment has a value to compare")
IS_REFERENCE = define_message("is_reference", "the reference segment")

_PAIR_FIELDS = ("value", "trials", "reference", "reference_trials")
_FIELDS = (
    *_PAIR_FIELDS,
    *("support", "reference_support", "has_reference", "is_reference", "defined_segments", "candidates"),
    *("ratio_lower", "ratio_upper", "gap_lower", "gap_upper"),
)


def get_comparison_column(metric_name: str, field: str) -> pl.Expr:
    """Return one of `_FIELDS` of the comparison of `metric_name` with the reference."""
    return pl.col(f"fairness_{metric_name}_{field}")


def _find_comparison(context: StatisticContext) -> FairnessComparison | None:
    segmentation = context.grouping.keys["segment_by"].first()
    return next((item for item in context.config.fairness if item.segmentation == segmentation), None)


def _find_named_segment(segments: pl.Series, name: str) -> str | None:
    """Return the segment called `name`, else the only one that differs from it just in letter case or width."""
    names = segments.unique().to_list()
    matches = [segment for segment in names if normalize_text(segment) == normalize_text(name)]
    return name if name in names else matches[0] if len(matches) == 1 else None


def _mark_references(rows: pl.DataFrame, comparison: FairnessComparison, min_rows: int) -> pl.DataFrame:
    """Add `is_reference`, and in `candidates` the number of segments that the choice of `highest` looked at.

    `rows` has one row per segment, window and metric. `largest` is the same segment in every window.
    """
    segment, peers = pl.col("segment"), ["metric", "window"]
    is_known = ~segment.str.contains(MISSING_SEGMENT, literal=True)
    if comparison.rule == "highest":
        eligible_value = pl.when(is_known & (pl.col("support") >= min_rows)).then("value")
        is_reference = (pl.int_range(pl.len()) == eligible_value.arg_max()).over(peers)
        return rows.with_columns(
            is_reference=is_reference.fill_null(False), candidates=eligible_value.count().over(peers)
        )
    if comparison.rule == "largest":
        sizes = (
            rows.filter(metric=rows["metric"][0]).group_by("segment", maintain_order=True).agg(pl.sum("scored_rows"))
        )
        eligible = sizes.filter(is_known, pl.col("scored_rows") >= min_rows)
        name = eligible.sort("scored_rows", descending=True, maintain_order=True)["segment"].first()
    else:
        name = _find_named_segment(rows["segment"], comparison.reference)
    return rows.with_columns(is_reference=segment.eq_missing(pl.lit(name, pl.String)), candidates=1)


@statistic(
    provides=("fairness_names_reference", *(f"fairness_{name}_{field}" for name in GAP_TEXTS for field in _FIELDS)),
    requires=tuple(sorted({"z"}.union(*(list_input_columns(REGISTRY[name]) for name in GAP_TEXTS)))),
    applies=_find_comparison,
)
def reference_comparisons(context: StatisticContext) -> StatisticOutput:
    comparison, groups, value = _find_comparison(context), context.frame, pl.col("value")
    assert comparison is not None
    rows = evaluate_metrics(groups, [REGISTRY[name] for name in GAP_TEXTS]).with_columns(
        scored_rows=groups.select(SCORED_ROWS).to_series().to_numpy().repeat(len(GAP_TEXTS)),
        trials=pl.coalesce("trials", value * (1 - value) / pl.col("standard_error") ** 2).clip(upper_bound=MAX_TRIALS),
    )
    peers = ["metric", "window"]

    def get_reference_value(column: str) -> pl.Expr:
        return pl.col(column).filter("is_reference").first().over(peers)

    rows = _mark_references(rows, comparison, MIN_REFERENCE_ROWS).with_columns(
        reference=get_reference_value("value"),
        reference_trials=get_reference_value("trials"),
        reference_support=get_reference_value("support"),
        has_reference=pl.col("is_reference").any().over(peers),
        defined_segments=value.count().over(peers),
    )
    pair, z = ProportionPair(*(rows[field].to_numpy() for field in _PAIR_FIELDS)), groups["z"][0]
    with np.errstate(all="ignore"):
        limits = (*pair.compute_ratio_interval(z), *pair.compute_difference_interval(z))
    rows = rows.with_columns(**dict(zip(_FIELDS[-4:], limits, strict=True))).select(pl.col(_FIELDS).cast(pl.Float64))
    columns = {
        f"fairness_{name}_{field}": rows[field].gather_every(len(GAP_TEXTS), offset=index)
        for index, name in enumerate(GAP_TEXTS)
        for field in _FIELDS
    }
    return StatisticOutput(columns | {"fairness_names_reference": np.full(groups.height, float(not comparison.rule))})


def _estimate_comparison(metric_name: str, kind: str) -> Estimate:
    get_column = partial(get_comparison_column, metric_name)
    value, reference, is_reference = get_column("value"), get_column("reference"), get_column("is_reference") > 0
    comparison = value / reference if kind == "ratio" else value - reference
    has_interval = ~is_reference & (get_column("trials") * get_column("reference_trials")).is_finite()
    return Estimate(
        comparison,
        lower=pl.when(has_interval).then(pl.min_horizontal(get_column(f"{kind}_lower"), comparison)),
        upper=pl.when(has_interval).then(pl.max_horizontal(get_column(f"{kind}_upper"), comparison)),
        note=pl.when(is_reference).then(IS_REFERENCE.to_expr()),
        test_columns={field: pl.when(has_interval).then(get_column(field)) for field in (*_PAIR_FIELDS, "candidates")},
    )


def compute_comparison_p_values(data: TestInput, *, is_ratio: bool) -> Floats:
    """Test a ratio or gap. The highest of several rates is inflated by chance, so Bonferroni's factor covers it."""
    pair = ProportionPair(*(data.columns[field] for field in _PAIR_FIELDS))
    p_values = pair.compute_p_values(data.bound, data.is_upper_bound, is_ratio=is_ratio)
    return np.minimum(p_values * data.columns["candidates"], 1)


def _register_comparison_metric(metric_name: str, kind: str, label: str, definition: str) -> None:
    compared, get_column = REGISTRY[metric_name], partial(get_comparison_column, metric_name)
    names_reference, has_reference = pl.col("fairness_names_reference"), get_column("has_reference") > 0
    preconditions = [
        Precondition(names_reference.is_not_null(), NOT_COMPARED),
        *compared.preconditions,
        Precondition(has_reference | (names_reference == 0), REFERENCE_NOT_FOUND),
        Precondition(has_reference, NO_ELIGIBLE_REFERENCE),
        Precondition(get_column("reference").is_not_null(), UNDEFINED_IN_REFERENCE),
        require_rows(get_column("reference_support"), UNDEFINED_IN_REFERENCE),
        Precondition(get_column("defined_segments") > 1, NO_OTHER_SEGMENT),
    ]
    if kind == "ratio":
        preconditions.append(Precondition(get_column("reference") > 0, ZERO_IN_REFERENCE))
    register_metric(
        Metric(
            f"{metric_name}_{kind}",
            label,
            definition,
            partial(_estimate_comparison, metric_name, kind),
            preconditions=tuple(preconditions),
            requires="fairness",
            test=partial(compute_comparison_p_values, is_ratio=kind == "ratio"),
            needs_labels=compared.needs_labels,
            value_range=(0, np.inf) if kind == "ratio" else (-1, 1),
        )
    )


for _kind, _texts in (("ratio", RATIO_TEXTS), ("gap", GAP_TEXTS)):
    for _name, (_label, _definition) in _texts.items():
        _register_comparison_metric(_name, _kind, _label, _definition)
