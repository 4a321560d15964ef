"""Compares each group's metric with the bounds of one gate."""

from collections.abc import Mapping

import polars as pl

from rocreport.config.policy import Gate
from rocreport.gates.feature_gates import add_feature_to_reasons, select_worst_features
from rocreport.gates.outcomes import IS_PREMATURE, assign_outcomes
from rocreport.gates.scope import select_gate_rows
from rocreport.gates.streaks import count_consecutive_breaches
from rocreport.gates.windows import WindowSelection, mark_windows
from rocreport.metrics import Metric
from rocreport.metrics.features import FEATURE_METRICS
from rocreport.planning import RunPlan
from rocreport.ranking.threshold_table import WEIGHT_TOLERANCE
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.past_runs import PastRuns
from rocreport.results.schemas import KEYS
from rocreport.stats.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction, compute_p_values

DEFAULT_MIN_ROWS = 10
_CHANCE_DEVIATIONS = 2.5
"""A count may miss its prorated bound by this many Poisson standard deviations while the window is incomplete."""
_VALUE, _BOUND = pl.col("value"), pl.col("bound")


def _repeat_for_each_side(rows: pl.DataFrame, gate: Gate) -> pl.DataFrame:
    """Add `side`, `bound`, `warn_bound` and `can_fail`. A side with only an amber bound has it in both columns."""
    sides = [
        (side, warn_bound if bound is None else bound, warn_bound, bound is not None)
        for side, bound, warn_bound in (("min", gate.min, gate.warn_min), ("max", gate.max, gate.warn_max))
        if bound is not None or warn_bound is not None
    ]
    schema = {"side": pl.String, "bound": pl.Float64, "warn_bound": pl.Float64, "can_fail": pl.Boolean}
    return rows.join(pl.DataFrame(sides, schema=schema, orient="row"), how="cross", maintain_order="left_right")


def _is_beyond_bound(metric: Metric, value: pl.Expr, bound: pl.Expr) -> pl.Expr:
    """Return whether `value` is beyond `bound`, on the row's `side`, by more than its rounding error."""
    # A ratio of counts is correctly rounded, so it compares exactly. Other values accumulate rounding error.
    has_rounding_error = (pl.col("weighted") | (metric.kind == "number")) & (metric.kind != "score")
    # The error of a sum is proportional to its magnitude. A difference near zero keeps the error of its terms.
    magnitude = bound.abs().clip(lower_bound=0.01 if metric.kind == "number" else 0)
    tolerance = pl.when(has_rounding_error).then(WEIGHT_TOLERANCE * magnitude).otherwise(0)
    return pl.when(side="max").then(value > bound + tolerance).otherwise(value < bound - tolerance)


def _compare_with_bounds(rows: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Add `is_beyond` and `is_amber`. The bounds of a count are prorated in a window that is known only in part."""
    is_prorated = (pl.col("known_share") < 1) & (metric.kind == "count")
    bounds = pl.col("bound", "warn_bound")
    rows = rows.with_columns(
        pl.when(is_prorated).then((bounds * pl.col("known_share")).round_sig_figs(4)).otherwise(bounds).name.keep(),
        is_prorated=is_prorated,
        # A count only grows, so one that exceeds the whole window's maximum needs no further evidence.
        is_conclusive=(metric.kind == "count") & (pl.col("side") == "max") & (_VALUE > _BOUND),
    )
    allowance = pl.when(pl.col("is_prorated") & ~pl.col("is_conclusive")).then(_CHANCE_DEVIATIONS * _BOUND.abs().sqrt())
    value = _VALUE + allowance.fill_null(0) * pl.when(side="max").then(-1).otherwise(1)
    return rows.with_columns(
        is_beyond=pl.col("can_fail") & _is_beyond_bound(metric, value, _BOUND),
        is_amber=_is_beyond_bound(metric, value, pl.col("warn_bound")).fill_null(False),
        is_within_chance=_is_beyond_bound(metric, _VALUE, _BOUND) & ~_is_beyond_bound(metric, value, _BOUND),
    )


def _mark_inverted_scores(rows: pl.DataFrame, metrics: pl.DataFrame, metric: Metric, plan: RunPlan) -> pl.DataFrame:
    """Add `is_inverted`. KS ignores the direction of the scores, so a lower bound on it also requires an AUC of 0.5."""
    if metric.name != "ks":
        return rows.with_columns(is_inverted=False)
    auc = metrics.filter(metric="roc_auc").with_columns(side=pl.lit("min"), bound=0.5)
    inverted = auc.with_columns(inversion_p=compute_p_values(plan.get_metric("roc_auc"), auc))
    inverted = inverted.filter(_VALUE < 0.5 - WEIGHT_TOLERANCE).select(*KEYS, "side", "inversion_p", is_inverted=True)
    return (
        rows.join(inverted, [*KEYS, "side"], "left", nulls_equal=True, maintain_order="left")
        .with_columns(is_inverted=pl.col("is_inverted").fill_null(False) & ~pl.col("is_beyond"))
        .with_columns(
            is_beyond=pl.col("is_beyond") | (pl.col("is_inverted") & pl.col("can_fail")),
            is_amber=pl.col("is_amber") | pl.col("is_inverted"),
            p_unadjusted=pl.when("is_inverted").then("inversion_p").otherwise("p_unadjusted"),
        )
    )


def _select_evidence(rows: pl.DataFrame, gate: Gate, metric: Metric, plan: RunPlan) -> pl.DataFrame:
    """Add `evidence`, `is_judged` and `p_unadjusted`."""
    has_test = metric.test is not None or (metric.resampled and plan.config.uncertainty.bootstrap > 1)
    requires_test = ~IS_OVERALL | pl.col("is_early") | metric.is_biased
    if gate.evidence:
        requires_test = pl.lit(gate.evidence != "observed")
    default_min_rows = pl.when(IS_OVERALL).then(0).otherwise(DEFAULT_MIN_ROWS)
    min_rows = default_min_rows if gate.min_rows is None else pl.lit(gate.min_rows)
    return rows.with_columns(
        pl.col("support").cast(pl.Int64),
        min_rows=min_rows,
        is_judged=_VALUE.is_not_null() & ~pl.col("is_skipped") & (pl.col("support") >= min_rows).fill_null(True),
        evidence=pl.when(requires_test & has_test)
        .then(pl.lit("confirmed" if gate.evidence == "confirmed" else "significant"))
        .otherwise(pl.lit("observed")),
        is_untestable=requires_test & (not has_test),
        p_unadjusted=compute_p_values(metric, rows) if has_test else pl.lit(None, pl.Float64),
    )


def _mark_unconfirmed(rows: pl.DataFrame, metric: Metric, confidence: float) -> pl.DataFrame:
    """Add `is_unconfirmed`: `evidence` is `confirmed`, and the interval straddles the bound.

    A metric that has a test but no interval straddles unless the two-sided test rejects the bound.
    """
    is_lower_beyond, is_upper_beyond = (_is_beyond_bound(metric, pl.col(end), _BOUND) for end in ("lower", "upper"))
    tail = (1 - confidence) / 2
    straddles = pl.coalesce(is_lower_beyond != is_upper_beyond, pl.col("p_unadjusted").is_between(tail, 1 - tail), True)
    is_confirmable = (pl.col("evidence") == "confirmed") & pl.col("can_fail") & ~pl.col("is_inverted")
    return rows.with_columns(is_unconfirmed=is_confirmable & straddles)


def _detect_breaches(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `p_value`, and `breach`: whether the value is beyond the bound with the required evidence."""
    # A dataset's decisive rows are one family of tests, and each other window is a family of its own.
    rows = rows.with_columns(
        p_unadjusted=pl.when("is_judged").then("p_unadjusted"), family=pl.when(~pl.col("decisive")).then("window")
    )
    evidence = pl.col("evidence")
    has_evidence = pl.any_horizontal(
        (evidence == "observed") & ~IS_PREMATURE,
        (evidence == "confirmed") & IS_OVERALL & ~pl.col("is_inverted"),
        pl.col("p_value") <= SIGNIFICANCE_LEVEL,
    )
    is_breach = pl.col("is_judged") & pl.col("is_beyond") & ~pl.col("is_unconfirmed") & has_evidence
    return apply_holm_correction(rows, ["dataset", "family"]).with_columns(breach=is_breach.fill_null(False))


def evaluate_gate(
    gate: Gate, metrics: pl.DataFrame, plan: RunPlan, windows: Mapping[str, WindowSelection], past: PastRuns | None
) -> pl.DataFrame:
    """Return the rows of `gate`, with the columns of the gates table and the intermediate ones.

    `metrics` holds the gated datasets' rows from `evaluate_metrics`, and `windows` each dataset's decisive windows.
    """
    metric = plan.get_metric(gate.metric)
    rows = _repeat_for_each_side(select_gate_rows(gate, metrics, plan), gate).with_columns(gate=pl.lit(gate.title))
    rows = _compare_with_bounds(mark_windows(rows, windows), metric)
    rows = _mark_inverted_scores(_select_evidence(rows, gate, metric, plan), metrics, metric, plan)
    rows = _detect_breaches(_mark_unconfirmed(rows, metric, plan.config.uncertainty.confidence))
    if metric.name not in FEATURE_METRICS:
        rows = rows.with_columns(feature=pl.lit(None, pl.String))
        return assign_outcomes(count_consecutive_breaches(rows, gate, plan, past), gate, plan)
    rows = count_consecutive_breaches(select_worst_features(rows), gate, plan, past)
    return add_feature_to_reasons(assign_outcomes(rows, gate, plan))
