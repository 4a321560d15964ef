"""`METRIC_change`: a group's value minus that of the same segment in the baseline, for each metric that has one."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.registry import (
    LABELLED_ROWS,
    NEGATIVE_ROWS,
    NO_FPR_LIMIT,
    NO_LABELLED_ROWS,
    NO_NEGATIVES,
    NO_POSITIVES,
    POSITIVE_ROWS,
    REGISTRY,
    SCORED_ROWS,
    Estimate,
    Metric,
    Precondition,
    register_metric,
    require_rows,
)
from rocreport.stats.change_tests import compute_change_p_values
from rocreport.stats.hypothesis_tests import Floats, TestInput, get_test_function
from rocreport.stats.intervals import MAX_TRIALS, MIN_STANDARD_ERROR, NO_INTERVAL_SINGLE_ROW, Z
from rocreport.text import N_

IS_BASELINE = define_message("is_baseline", "this dataset is the baseline")
NOT_IN_BASELINE = define_message("not_in_baseline", "the baseline has no such group")
UNDEFINED_IN_BASELINE = define_message("undefined_in_baseline", "undefined in the baseline")
THRESHOLD_DIFFERS = define_message("baseline_threshold_differs", "the baseline was run with another threshold")
FPR_LIMIT_DIFFERS = define_message("baseline_fpr_limit_differs", "the baseline was run with another FPR limit")

_LABEL = N_("{metric} change")
_DEFINITION = N_("{metric} minus that of the same group in the baseline.")
_SHARED_TEST_COLUMNS = ("offset", "scale")
"""The test columns that depend on the policy alone, and so hold for the baseline too."""


def get_baseline_column(name: str) -> pl.Expr:
    return pl.col(f"baseline_{name}")


IN_BASELINE = (
    Precondition(~pl.col("is_baseline"), IS_BASELINE),
    require_rows(get_baseline_column("scored_rows"), NOT_IN_BASELINE, clusters=get_baseline_column("clusters")),
)
_BASELINE_POSITIVES = pl.coalesce(get_baseline_column("positive_rows"), get_baseline_column("positives"))
_BASELINE_NEGATIVES = pl.coalesce(get_baseline_column("negative_rows"), get_baseline_column("negatives"))
_BASELINE_PRECONDITIONS = {
    NO_LABELLED_ROWS: require_rows(get_baseline_column("rows"), UNDEFINED_IN_BASELINE),
    NO_POSITIVES: require_rows(
        _BASELINE_POSITIVES, UNDEFINED_IN_BASELINE, "positives", get_baseline_column("positive_clusters")
    ),
    NO_NEGATIVES: require_rows(
        _BASELINE_NEGATIVES, UNDEFINED_IN_BASELINE, "negatives", get_baseline_column("negative_clusters")
    ),
    NO_FPR_LIMIT: Precondition(pl.col("baseline_has_same_fpr_limit"), FPR_LIMIT_DIFFERS),
}
"""For a reason that a metric can give: what the baseline must satisfy for the metric's change."""


def _compute_size_ratio(base: Metric) -> pl.Expr:
    """Return the baseline's size over this group's, by the class for which that ratio is smallest."""
    if not base.needs_labels:
        return get_baseline_column("scored_rows") / SCORED_ROWS
    ratios = [_BASELINE_POSITIVES / POSITIVE_ROWS, _BASELINE_NEGATIVES / NEGATIVE_ROWS]
    return pl.min_horizontal(get_baseline_column("rows") / LABELLED_ROWS, *(pl.when(r > 0).then(r) for r in ratios))


def _get_evaluated_estimate(base: Metric) -> Estimate:
    """Return the estimate of `base` as references to its evaluated fields, which keeps the expressions small."""
    estimate, test_columns = base.build_estimate(), pl.col(base.get_field_column("test_columns"))
    return Estimate(
        **{name: pl.col(base.get_field_column(name)) for name in estimate.get_fields()},
        test_columns={name: test_columns.list.get(index) for index, name in enumerate(estimate.test_columns)},
    )


def _build_change_estimate(base: Metric) -> Estimate:
    """Combine the two samples' intervals by the method of variance estimates recovery (Newcombe, Zou and Donner)."""
    current = _get_evaluated_estimate(base)
    value, error, lower, upper, trials = (
        get_baseline_column(base.name + suffix) for suffix in ("", "_error", "_lower", "_upper", "_trials")
    )
    # A baseline from format version 1 has no effective sizes, and lacks most errors. They are scaled from this group's.
    is_migrated, size_ratio = pl.col("baseline_lacks_trials").cast(pl.Boolean), _compute_size_ratio(base)
    trials = pl.when(is_migrated).then(current.trials * size_ratio).otherwise(trials)
    error = pl.coalesce(error, pl.when(is_migrated).then(current.standard_error / size_ratio.sqrt()))
    below, above = (
        pl.coalesce(width * Z / pl.col("baseline_z"), Z * error) for width in (value - lower, upper - value)
    )
    change, span = current.value - value, base.value_range[1] - base.value_range[0]
    change_lower = change - ((current.value - current.lower) ** 2 + above**2).sqrt()
    change_upper = change + ((current.upper - current.value) ** 2 + below**2).sqrt()
    has_interval = change_upper - change_lower > MIN_STANDARD_ERROR
    return Estimate(
        change,
        lower=pl.when(has_interval).then(change_lower.clip(-span, span)),
        upper=pl.when(has_interval).then(change_upper.clip(-span, span)),
        standard_error=(current.standard_error**2 + error**2).sqrt(),
        note=pl.coalesce(
            current.note, pl.when(current.lower.is_not_null() & below.is_null()).then(NO_INTERVAL_SINGLE_ROW.to_expr())
        ),
        trials=current.trials,
        degrees=current.degrees,
        test_columns={
            **current.test_columns,
            "current_value": current.value,
            "current_error": current.standard_error,
            "baseline_value": value,
            "baseline_error": error,
            "baseline_trials": trials,
        },
    )


def _compute_p_values(base: Metric, data: TestInput) -> Floats:
    columns = data.columns
    current = replace(data, value=columns["current_value"], standard_error=columns["current_error"])
    baseline = replace(
        data,
        value=columns["baseline_value"],
        standard_error=columns["baseline_error"],
        trials=np.minimum(columns["baseline_trials"], MAX_TRIALS),
        columns={name: values if name in _SHARED_TEST_COLUMNS else values * np.nan for name, values in columns.items()},
    )
    return compute_change_p_values(get_test_function(base.test), current, baseline, base.value_range)


def build_change_metric(base: Metric) -> Metric:
    reasons = [precondition.reason for precondition in base.preconditions]
    preconditions = [*IN_BASELINE, *base.preconditions]
    if base.uses_threshold:
        preconditions.append(Precondition(pl.col("baseline_has_same_threshold"), THRESHOLD_DIFFERS))
    if base.name == "ece":  # Format version 1 computed it over other bins.
        preconditions.append(Precondition(~pl.col("baseline_lacks_trials").cast(pl.Boolean), UNDEFINED_IN_BASELINE))
    preconditions += [_BASELINE_PRECONDITIONS[reason] for reason in reasons if reason in _BASELINE_PRECONDITIONS]
    preconditions.append(Precondition(get_baseline_column(base.name).is_not_null(), UNDEFINED_IN_BASELINE))
    span = base.value_range[1] - base.value_range[0]
    return Metric(
        f"{base.name}_change",
        N_("AUC change") if base.name == "roc_auc" else _LABEL,
        _DEFINITION,
        partial(_build_change_estimate, base),
        direction=base.direction,
        preconditions=tuple(preconditions),
        requires="baseline",
        test=None if base.test is None else partial(_compute_p_values, base),
        needs_labels=base.needs_labels,
        value_range=(-span, span),
        is_biased=base.is_biased,
        in_class_summary=base.in_class_summary,
        base_metric=base,
    )


def register_change_metrics() -> None:
    """Register the change of every metric with `has_change`. Call it after all modules of metrics are imported."""
    for base in list(REGISTRY.values()):
        if base.has_change:
            register_metric(build_change_metric(base))
