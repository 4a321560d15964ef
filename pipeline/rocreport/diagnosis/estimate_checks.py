"""Warnings from estimates: rows of the `health` table, which can neither fail a run nor let it pass."""

from collections.abc import Iterator
from statistics import NormalDist

import polars as pl

from rocreport.config.policy import Gate
from rocreport.diagnosis.context import DiagnosisContext
from rocreport.diagnosis.explanation import METRIC_LABELS
from rocreport.gates.evaluation import DEFAULT_MIN_ROWS
from rocreport.gates.scope import select_gate_rows
from rocreport.messages import Parameter, define_message
from rocreport.results.group_keys import OVERALL, format_segment
from rocreport.results.schemas import COMPUTED_SCHEMAS, KEYS
from rocreport.stats.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction

_MAX_WARNINGS = 10

_WARNING = define_message(
    "estimate_beyond_bound",
    "{group}: {source} put {metric} at about {value}, where the gate “{gate}” expects {bound}. "
    "This is an estimate, not a measurement.",
)
_SOURCES = {
    "early_labels": define_message("estimate_from_early_labels", "the positives reported so far"),
    "calibration": define_message("estimate_from_calibration", "the scores"),
}
_BOUNDS = {
    "min": define_message("estimate_at_least", "at least {value}"),
    "max": define_message("estimate_at_most", "at most {value}"),
}
_UNLABELLED_ROWS = define_message("estimate_unlabelled_rows", "Unlabelled rows")


def _select_current_estimates(context: DiagnosisContext, estimates: pl.DataFrame) -> pl.DataFrame:
    """Return the estimates of the whole dataset, and of the immature windows or else the latest one."""
    windows, last_mature_day = context.plan.config.windows, context.dataset.last_mature_day
    is_current = pl.col("window") == pl.col("window").max()
    if windows and last_mature_day:
        is_current = pl.col("window") >= windows.get_window_name(last_mature_day)
    return estimates.filter(pl.col("window").is_null() | is_current).drop_nulls("value")


def _test_gate(context: DiagnosisContext, gate: Gate, estimates: pl.DataFrame) -> pl.DataFrame:
    """Return the estimates that are significantly beyond a bound of `gate`, the most significant of each group."""
    name = gate.metric.removesuffix("_change")
    rows = estimates.filter(metric=name).with_columns(metric=pl.lit(gate.metric), origin=0.0, origin_error=0.0)
    if name != gate.metric and context.baseline_tables is not None:
        baseline = (
            context.baseline_tables["metrics"].filter(pl.col("window").is_null(), metric=name).drop_nulls("value")
        )
        baseline = baseline.select(*KEYS[1:-1], origin="value", origin_error=pl.col("standard_error").fill_null(0))
        rows = rows.drop("origin", "origin_error").join(baseline, KEYS[1:-1], nulls_equal=True, maintain_order="left")
    rows = select_gate_rows(gate, rows, context.plan).filter(pl.col("rows") >= (gate.min_rows or DEFAULT_MIN_ROWS))
    if rows["window"].count():  # The whole dataset's unlabelled rows are those of its windows.
        rows = rows.drop_nulls("window")
    bounds = [(key.removeprefix("warn_"), bound) for key, bound in gate.bounds.items()]
    strictest = {side: (max if side == "min" else min)(b for s, b in bounds if s == side) for side, _ in bounds}
    rows = rows.join(pl.DataFrame({"side": list(strictest), "bound": list(strictest.values())}), how="cross")
    rows = rows.with_columns(expected=pl.col("origin") + pl.col("bound"))

    # The interval is asymmetric, so the standard error is taken from its end that faces the bound.
    value, is_minimum = pl.col("value"), pl.col("side") == "min"
    z = NormalDist().inv_cdf((1 + context.plan.config.uncertainty.confidence) / 2)
    error = pl.when(is_minimum).then(pl.col("upper") - value).otherwise(value - pl.col("lower")) / z
    margin = (value - pl.col("expected")) * pl.when(is_minimum).then(1).otherwise(-1)
    z_scores = rows.select(margin / (error**2 + pl.col("origin_error") ** 2).sqrt().clip(lower_bound=1e-12)).to_series()
    rows = rows.with_columns(z=z_scores, p_unadjusted=pl.Series(map(NormalDist().cdf, z_scores), dtype=pl.Float64))
    significant = apply_holm_correction(rows, ["dataset"]).filter(pl.col("p_value") <= SIGNIFICANCE_LEVEL)
    return significant.sort("z", maintain_order=True).unique(KEYS, keep="first", maintain_order=True)


def _iter_warnings(context: DiagnosisContext, gate: Gate, estimates: pl.DataFrame) -> Iterator[dict[str, object]]:
    name = gate.metric.removesuffix("_change")
    number_format = ".3f" if name in ("roc_auc", "average_precision") else ".2%"
    for row in _test_gate(context, gate, estimates).head(_MAX_WARNINGS).to_dicts():
        segment = row["segment_by"] != OVERALL and format_segment(
            context.plan.config, row["segment_by"], row["segment"]
        )
        group: Parameter = " · ".join(filter(None, [row["class"], segment, row["window"]])) or _UNLABELLED_ROWS
        reason = _WARNING.with_params(
            group=group,
            source=_SOURCES[row["method"]],
            metric=METRIC_LABELS[name],
            value=format(row["value"], number_format),
            gate=gate.title,
            bound=_BOUNDS[row["side"]].with_params(value=format(row["expected"], number_format)),
        )
        fields = {key: row[key] for key in (*KEYS, "value", "expected", "p_value")}
        yield fields | {"check": "estimate", "gate": gate.title, "outcome": "warn", "reason": reason.encode()}


def check_estimates(context: DiagnosisContext, estimates: pl.DataFrame) -> pl.DataFrame:
    """Return a warning for each group whose estimate is significantly beyond a gate on that metric or its change."""
    estimates = _select_current_estimates(context, estimates)
    gates = [
        gate
        for gate in context.plan.config.policy.all_gates
        if gate.metric.removesuffix("_change") in estimates["metric"]
    ]
    warnings = [warning for gate in gates for warning in _iter_warnings(context, gate, estimates)]
    return pl.DataFrame(warnings, schema=COMPUTED_SCHEMAS["health"])
