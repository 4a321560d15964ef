"""Evaluates all gates and default checks of a run, and derives its verdict.

A pass means that every row that should have been judged by now was judged, and met its bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from rocreport.config.policy import HealthCheckName
from rocreport.gates import rate_checks, segment_checks, volume_checks
from rocreport.gates.coverage_checks import check_gate_coverage
from rocreport.gates.evaluation import evaluate_gate
from rocreport.gates.health_table import NOTHING_UNUSUAL, HealthRow, build_health_table
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.outcomes import find_active_waiver
from rocreport.planning import RunPlan
from rocreport.results.past_runs import PastRuns
from rocreport.results.schemas import COMPUTED_SCHEMAS, OUTCOMES
from rocreport.results.summary import Verdict

_REPLACING_GATES: dict[HealthCheckName, tuple[str, str]] = {
    "label_coverage": ("label_coverage", "min"),
    "positive_labels": ("positive_rate", "min"),
    "excluded_rate": ("excluded_rate", "max"),
    "volume_ratio": ("volume_ratio", "min"),
    "segment_share": ("segment_share", "min"),
    "data_age_days": ("data_age_days", "max"),
}
"""A gate on this metric and side states what is acceptable, and so replaces the default check."""
_MAX_SEGMENT_ROWS = 50


@dataclass(frozen=True)
class RunEvaluation:
    """The tables `gates`, `health` and `daily_counts`, and the datasets that they are about."""

    tables: dict[str, pl.DataFrame]
    datasets: Sequence[MonitoredDataset]


def _list_replaced_checks(plan: RunPlan) -> set[HealthCheckName]:
    stated = {(gate.metric, key.removeprefix("warn_")) for gate in plan.config.policy.gates for key in gate.bounds}
    if plan.config.expect.max_age_days is not None:
        stated.add(_REPLACING_GATES["data_age_days"])
    return {check for check, bound in _REPLACING_GATES.items() if bound in stated}


def _list_applicable_checks(monitored: MonitoredDataset) -> list[HealthCheckName]:
    """Return the default checks that could find something in this dataset."""
    config, source = monitored.plan.config, monitored.plan.datasets[monitored.name].source
    has_time = monitored.dataset.summary.last_row_date is not None
    has_history = bool(monitored.past and monitored.past.runs)
    has_earlier_rows, may_exclude = has_time or has_history, source.missing == "exclude"
    is_binary = monitored.expects_labels and not monitored.plan.is_multiclass
    applies: dict[HealthCheckName, object] = {
        "data_age_days": has_time and (config.windows or has_history),
        "volume_ratio": config.windows if has_time else has_history,
        "label_coverage": monitored.has_late_labels or (monitored.expects_labels and may_exclude),
        "positive_labels": is_binary and (has_earlier_rows or monitored.infers_negatives),
        "excluded_rate": may_exclude,
        "uneven_exclusions": is_binary and may_exclude,
        "segment_share": config.segments and (config.windows or config.baseline or has_history),
    }
    replaced = _list_replaced_checks(monitored.plan)
    return [check for check, is_applicable in applies.items() if is_applicable and check not in replaced]


def _iter_health_problems(monitored: MonitoredDataset, checks: Sequence[HealthCheckName]) -> Iterator[HealthRow]:
    plan = monitored.plan
    age_rows = list(volume_checks.check_data_age(monitored)) if "data_age_days" in checks else []
    yield from age_rows
    if "volume_ratio" in checks and not age_rows:
        yield from volume_checks.check_volume(monitored)
    rates = [check for check in rate_checks.list_rate_checks(monitored) if check.name in checks]
    overall_rows = list(rate_checks.check_overall_rates(monitored, rates)) if rates else []
    yield from overall_rows
    if "uneven_exclusions" in checks:
        yield from rate_checks.check_uneven_exclusions(monitored)
    # Segments are followed by day only in a monitoring job. A fault of the whole dataset is not repeated for each.
    if plan.config.windows or monitored.past or monitored.has_late_labels:
        segment_rates = [check for check in rates if all(row.check != check.name for row in overall_rows)]
        rows = segment_checks.check_segment_rates(monitored, segment_rates, include_shares="segment_share" in checks)
        yield from sorted(rows, key=lambda row: row.p_value or 0)[:_MAX_SEGMENT_ROWS]
    if plan.config.segments and (monitored.baseline_metrics is not None or monitored.past):
        yield from segment_checks.check_vanished_segments(monitored)
    if plan.config.windows:
        needs_labels = any(plan.get_metric(gate.metric).needs_labels for gate in plan.config.policy.all_gates)
        yield from volume_checks.check_unseen_rows(monitored, needs_labels=needs_labels)


def check_data_health(monitored: MonitoredDataset) -> list[HealthRow]:
    """Return the problems that the default checks find, and a pass for each check that finds none."""
    checks = _list_applicable_checks(monitored)
    problems = list(_iter_health_problems(monitored, checks))
    passed = [check for check in checks if all(row.check != check for row in problems)]
    return problems + [HealthRow(check, "pass", NOTHING_UNUSUAL) for check in passed]


def _apply_waivers(health: pl.DataFrame, plan: RunPlan) -> pl.DataFrame:
    """A waiver covers a default check only by naming it: one for a gate's failure does not excuse missing labels."""
    names = health.filter(pl.col("outcome") != "pass")["check"].unique()
    indices = (pl.when(check=name).then(find_active_waiver(plan, name)) for name in names)
    waiver = pl.when(pl.col("outcome") != "pass").then(pl.coalesce(*indices, pl.lit(None, pl.Int64)))
    return health.with_columns(
        waiver=waiver.cast(pl.Int64), outcome=pl.when(waiver.is_null()).then("outcome").otherwise(pl.lit("waived"))
    )


def _carry_failing_since(health: pl.DataFrame, plan: RunPlan, past: PastRuns | None) -> pl.DataFrame:
    """Date each problem no later than the previous run dated the same one."""
    is_problem, keys = pl.col("outcome") != "pass", ["dataset", "segment_by", "segment", "check", "gate"]
    if past is None or health.filter(is_problem).is_empty():
        return health
    previous = past.read_table("health", past.runs[-1:], is_problem).group_by(keys).agg(earlier=pl.min("failing_since"))
    since = pl.coalesce(pl.min_horizontal("failing_since", "earlier"), pl.lit(plan.as_of))
    joined = health.join(previous, keys, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(failing_since=pl.when(is_problem).then(since)).drop("earlier")


def evaluate_run(
    plan: RunPlan,
    datasets: Sequence[MonitoredDataset],
    extra_checks: Sequence[pl.DataFrame] = (),
    feature_metrics: Sequence[pl.DataFrame] = (),
) -> RunEvaluation:
    """Evaluate the policy's gates and the default checks on the gated `datasets`.

    `extra_checks` are further rows of the `health` table, which set the verdict like the others.
    `feature_metrics` are further metric rows, one for each `feature`, for the gates on features.
    """
    past = datasets[0].past
    metrics = pl.concat([*(monitored.metrics for monitored in datasets), *feature_metrics], how="diagonal_relaxed")
    health_rows = {monitored.name: check_data_health(monitored) for monitored in datasets}
    if past and past.discontinuity:
        health_rows[datasets[0].name].append(HealthRow("history", "warn", past.discontinuity))

    gate_tables = [pl.DataFrame(schema=COMPUTED_SCHEMAS["gates"])]
    for gate in plan.config.policy.all_gates:
        needs_labels = plan.get_metric(gate.metric).needs_labels
        windows = {monitored.name: monitored.get_windows(needs_labels=needs_labels) for monitored in datasets}
        rows = evaluate_gate(gate, metrics, plan, windows, past)
        for monitored in datasets:
            health_rows[monitored.name] += check_gate_coverage(monitored, gate, rows.filter(dataset=monitored.name))
        gate_tables.append(rows.select(*COMPUTED_SCHEMAS["gates"]))

    health_tables = [build_health_table(health_rows[each.name], each.name, each.champion) for each in datasets]
    health = pl.concat([*health_tables, *extra_checks], how="diagonal_relaxed").select(*COMPUTED_SCHEMAS["health"])
    tables = {
        "gates": pl.concat(gate_tables, how="vertical_relaxed"),
        "health": _carry_failing_since(_apply_waivers(health, plan), plan, past),
        "daily_counts": pl.concat(monitored.build_daily_counts_table() for monitored in datasets),
    }
    return RunEvaluation(tables, datasets)


def compute_verdict(gates: pl.DataFrame, health: pl.DataFrame) -> tuple[Verdict, dict[str, int]]:
    """Return the verdict, and the number of decisive gate rows and failed default checks with each outcome.

    An undetermined gate row affects the verdict only through the `health` table, which says whether it matters.
    """
    outcomes = pl.concat([gates.filter("decisive")["outcome"], health.filter(pl.col("outcome") != "pass")["outcome"]])
    counts = {outcome: int((outcomes == outcome).sum()) for outcome in OUTCOMES}
    if counts["fail"]:
        return "fail", counts
    if "undetermined" in health["outcome"]:
        return "undetermined", counts
    return "warn" if counts["warn"] or counts["waived"] else "pass", counts
