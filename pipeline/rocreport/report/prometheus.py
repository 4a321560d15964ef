"""A result in the Prometheus text format, for a textfile collector."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Any, get_args

import polars as pl

from rocreport.config.fingerprints import get_model_id
from rocreport.config.window_calendar import parse_window_name
from rocreport.results.group_keys import IS_OVERALL, IS_WHOLE_DATASET
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import OUTCOMES
from rocreport.results.summary import Check, Verdict

type Sample = tuple[Mapping[str, Any], float]
"""A series' labels and its value."""

MAX_CHECK_SERIES = 100
_CHECK_LABELS = {"kind", "gate", "dataset", "model", "class_", "segment_by", "segment", "window", "side", "outcome"}
_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def _format_labels(labels: Mapping[str, Any]) -> str:
    return ",".join(
        f'{name}="{value.translate(_LABEL_ESCAPES)}"' for name, value in labels.items() if value is not None
    )


def _iter_outcome_counts(result: AnalysisResult) -> Iterator[Sample]:
    for (gate,), rows in result.gates.filter("decisive").group_by("gate", maintain_order=True):
        for outcome in OUTCOMES:
            yield {"gate": gate, "outcome": outcome}, int((rows["outcome"] == outcome).sum())


def _iter_metric_values(metrics: pl.DataFrame) -> Iterator[Sample]:
    for row in metrics.filter(pl.col("value").is_finite()).iter_rows(named=True):
        yield {key: row[key] for key in ("dataset", "model", "class", "metric")}, row["value"]


def _to_timestamp(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())


def _get_check_labels(check: Check) -> dict[str, Any]:
    return {"check": check.name} | check.model_dump(include=_CHECK_LABELS)


def render_prometheus(result: AnalysisResult) -> bytes:
    """Return the run's gauges. Segments appear only in the worst checks, which bounds the number of series."""
    summary = result.summary
    run_labels = {"report": summary.title or "rocreport", "model_name": get_model_id(result.config)}
    lines = []

    def add_gauge(name: str, description: str, samples: Iterable[Sample]) -> None:
        lines.extend([f"# HELP rocreport_{name} {description}", f"# TYPE rocreport_{name} gauge"])
        # A collector rejects the whole file if a series occurs twice.
        series = {_format_labels({**run_labels, **labels}): value for labels, value in samples}
        lines.extend(f"rocreport_{name}{{{labels}}} {value!r}" for labels, value in series.items())

    as_of_timestamp, period = _to_timestamp(summary.as_of), summary.period
    verdicts = [({"verdict": verdict}, int(verdict == summary.verdict)) for verdict in get_args(Verdict)]
    add_gauge("exit_code", "The exit code that the verdict gives.", [({}, summary.exit_code)])
    add_gauge("as_of_timestamp_seconds", "The run's as-of date, at midnight UTC.", [({}, as_of_timestamp)])
    add_gauge("verdict", "1 for the run's verdict, 0 for the others.", verdicts)
    add_gauge("findings", "How many findings the run has.", [({}, len(summary.findings))])
    add_gauge("gate_checks", "The checks that set the verdict, by gate and outcome.", _iter_outcome_counts(result))
    add_gauge(
        "metric",
        "A metric of a whole dataset. An undefined one is left out.",
        _iter_metric_values(result.metrics.filter(IS_WHOLE_DATASET)),
    )
    add_gauge("gated", "1 if the policy has a gate, 0 if the run is not gated.", [({}, int(summary.gated))])
    add_gauge("model_info", "Always 1. The label is the model's version.", [({"version": summary.model.version}, 1)])
    for name, description, age in (
        ("data_age_days", "Days from the newest row to the as-of date.", period.data_age_days),
        ("label_age_days", "Days from the newest row that has a label to the as-of date.", period.label_age_days),
    ):
        if age is not None:
            add_gauge(name, description, [({}, age)])
    if period.latest_window:
        start = _to_timestamp(parse_window_name(period.latest_window).start)
        gated_datasets = [record.dataset for record in summary.records if record.gated]
        metrics = result.metrics.filter(
            IS_OVERALL, pl.col("dataset").is_in(gated_datasets), window=period.latest_window
        )
        add_gauge("window_start_timestamp_seconds", "The first day of the latest judged window.", [({}, start)])
        add_gauge("window_metric", "A metric of the latest judged window.", _iter_metric_values(metrics))
    checks = summary.checks[:MAX_CHECK_SERIES]
    add_gauge("failing_check", "1 for each check that did not pass.", [(_get_check_labels(each), 1) for each in checks])
    add_gauge(
        "failing_since_timestamp_seconds",
        "The day since which a check has not passed.",
        [(_get_check_labels(check), _to_timestamp(check.failing_since)) for check in checks if check.failing_since],
    )
    return "\n".join([*lines, ""]).encode()
