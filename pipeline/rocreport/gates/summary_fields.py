"""The fields of summary.json that describe the verdict: its checks, the data's period and the model."""

from collections.abc import Iterator, Mapping
from datetime import date
from itertools import groupby
from typing import Any

import polars as pl

from rocreport.gates.verdict import RunEvaluation, compute_verdict
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_OVERALL, IS_WHOLE_DATASET
from rocreport.results.past_runs import PastRuns
from rocreport.results.reasons import get_reason
from rocreport.results.summary import (
    EXIT_CODES,
    Check,
    DataPeriod,
    EarlierFailure,
    ModelIdentity,
    ModelVersion,
    TrendPoint,
)

MAX_CHECKS = 1_000
MAX_TREND_POINTS = 12
_IS_PROBLEM = pl.col("outcome") != "pass"


def list_problems(gates: pl.DataFrame, health: pl.DataFrame) -> pl.DataFrame:
    """Return the decisive rows of both tables that did not pass, the worst first, with `kind` and `name`.

    The order is by effect on the verdict, then by the distance beyond the bound relative to the bound.
    """
    gate_rows = gates.filter("decisive", _IS_PROBLEM).with_columns(kind=pl.lit("gate"), name="gate")
    health_rows = health.filter(_IS_PROBLEM).with_columns(kind=pl.lit("health"), name="check")
    is_health, outcome = pl.col("kind") == "health", pl.col("outcome")
    distance = (pl.col("value") - pl.col("bound")) * pl.when(side="min").then(-1).otherwise(1)
    return pl.concat([health_rows, gate_rows], how="diagonal").sort(
        outcome == "fail",
        is_health & (outcome == "undetermined"),
        outcome == "warn",
        outcome == "waived",
        is_health,
        distance / pl.col("bound").abs().clip(lower_bound=0.01),
        descending=True,
        nulls_last=True,
        maintain_order=True,
    )


def _iter_checks(gates: pl.DataFrame, health: pl.DataFrame) -> Iterator[Check]:
    for row in list_problems(gates, health).head(MAX_CHECKS).iter_rows(named=True):
        reason = get_reason(row)
        assert reason
        yield Check.from_message(reason, **row)


def _iter_earlier_failures(gates: pl.DataFrame) -> Iterator[EarlierFailure]:
    failed = gates.filter(~pl.col("decisive"), outcome="fail")
    windows = failed.group_by("gate", "dataset", maintain_order=True).agg(windows=pl.col("window").unique().sort())
    return map(EarlierFailure.model_validate, windows.iter_rows(named=True))


def _count_days_since(day: date | None, as_of: date) -> int | None:
    return (as_of - day).days if day else None


def _describe_period(plan: RunPlan, evaluation: RunEvaluation) -> DataPeriod:
    summaries = [monitored.dataset.summary for monitored in evaluation.datasets]
    end = max(filter(None, (summary.last_row_date for summary in summaries)), default=None)
    last_label_date = max(filter(None, (summary.last_labelled_row_date for summary in summaries)), default=None)

    headline = evaluation.datasets[0]
    gates = [gate for gate in plan.config.policy.all_gates if gate.period != "dataset"]
    label_needs = {plan.get_metric(gate.metric).needs_labels for gate in gates} or {headline.expects_labels}
    selection = headline.get_windows(needs_labels=any(label_needs))
    judged = list(selection.decisive)
    if gates:
        titles = [gate.title for gate in gates if plan.get_metric(gate.metric).needs_labels == any(label_needs)]
        is_judged = pl.col("gate").is_in(titles) & (pl.col("outcome") != "undetermined")
        judged = (
            evaluation.tables["gates"]
            .filter(is_judged, dataset=headline.name)["window"]
            .drop_nulls()
            .unique()
            .to_list()
        )
    complete = [window for window in judged if window != selection.incomplete]
    decisive = {
        window
        for monitored in evaluation.datasets
        for needs_labels in label_needs
        for window in monitored.get_windows(needs_labels=needs_labels).decisive
    }
    return DataPeriod(
        start=min(filter(None, (summary.first_row_date for summary in summaries)), default=None),
        end=end,
        data_age_days=_count_days_since(end, plan.as_of),
        last_label_date=last_label_date,
        label_age_days=_count_days_since(last_label_date, plan.as_of),
        latest_window=max(complete or judged, default=None),
        decisive_windows=tuple(sorted(decisive)),
        is_as_of_day_open=plan.is_as_of_day_open and plan.config.windows is not None,
    )


def _describe_model(plan: RunPlan, past: PastRuns | None) -> ModelIdentity:
    model, versions = plan.config.report.model, []
    if past:
        runs = [*((run.model_version, run.as_of) for run in past.runs), (model.version, plan.as_of)]
        stated = [(version, as_of) for version, as_of in runs if version is not None]
        versions = [
            ModelVersion(version=version, since=next(group)[1])
            for version, group in groupby(stated, lambda run: run[0])
        ]
    return ModelIdentity(name=model.name, version=model.version, owner=model.owner, versions=tuple(versions))


def _list_trend_points(plan: RunPlan, evaluation: RunEvaluation) -> list[TrendPoint]:
    """Return the champion's AUC in the last due windows or, without windows, in the last runs."""
    headline = evaluation.datasets[0]
    is_headline = pl.all_horizontal(
        pl.col("dataset") == headline.name,
        pl.col("model") == headline.champion,
        pl.col("metric") == ("roc_auc_macro" if plan.is_multiclass else "roc_auc"),
    )
    points = []
    if decisive := headline.get_windows(needs_labels=True).decisive:
        by_window = headline.metrics.filter(is_headline, IS_OVERALL, pl.col("window") <= decisive[-1])
        points = by_window.sort("window").select("window", "value").rows()
    elif headline.past:
        is_whole = is_headline & IS_WHOLE_DATASET
        by_run = headline.past.read_table("metrics", headline.past.runs[-MAX_TREND_POINTS:], is_whole).sort("as_of")
        points = by_run.select(pl.col("as_of").cast(pl.String), "value").rows()
        points += [(plan.as_of.isoformat(), value) for value in headline.metrics.filter(is_whole)["value"]]
    return [TrendPoint(period=period, value=value) for period, value in points[-MAX_TREND_POINTS:]]


def summarize_evaluation(
    plan: RunPlan, evaluation: RunEvaluation, tables: Mapping[str, pl.DataFrame]
) -> dict[str, Any]:
    """Return the fields of `Summary` that follow from the gates. `tables` are in the schema that a result holds."""
    gates, health = tables["gates"], tables["health"]
    is_gated = bool(plan.config.policy.all_gates)
    verdict, outcome_counts = compute_verdict(gates, health) if is_gated else ("pass", {})
    return {
        "verdict": verdict,
        "exit_code": EXIT_CODES[verdict],
        "outcomes": outcome_counts,
        "gated": is_gated,
        "model": _describe_model(plan, evaluation.datasets[0].past),
        "period": _describe_period(plan, evaluation),
        "checks": tuple(_iter_checks(gates, health)),
        "earlier_failures": tuple(_iter_earlier_failures(gates)),
        "trend": tuple(_list_trend_points(plan, evaluation)),
    }
