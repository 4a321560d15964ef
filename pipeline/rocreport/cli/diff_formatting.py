"""The text that `diff` prints."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import polars as pl

from rocreport.cli.formatting import format_count, format_list
from rocreport.config import Config
from rocreport.report.check_text import format_group_name
from rocreport.results.group_keys import IS_OVERALL, IS_WHOLE_DATASET
from rocreport.results.schemas import OUTCOMES
from rocreport.storage.comparison import Change, RunDifference

_HEADLINE_METRICS = ["roc_auc", "average_precision", "tpr", "fpr", "precision", "rows", "positives", "threshold"]


def format_run_diff(difference: RunDifference, config: Config, max_lines: int | None) -> list[str]:
    """Return at most `max_lines` lines for each section. `config` names the columns of the segmentations.

    Changed outcomes come first, the worst and the decisive ones at the top, and then the headline metrics.
    """
    metrics = difference.metrics.sort(
        ~IS_OVERALL, pl.col("window").is_not_null(), ~pl.col("metric").is_in(_HEADLINE_METRICS), maintain_order=True
    )
    gates = difference.gates.sort(
        pl.col("decisive_after").fill_null(pl.col("decisive")).not_(),
        pl.col("outcome_after").cast(pl.Enum(OUTCOMES)),
        ~IS_OVERALL,
        nulls_last=True,
        maintain_order=True,
    )
    is_headline = IS_WHOLE_DATASET & pl.col("metric").is_in(_HEADLINE_METRICS)
    sections: dict[str, tuple[Any, Callable[[Any], str]]] = {
        "Gate outcomes": (gates, partial(_format_outcome_change, config)),
        "Headline metrics": (metrics.filter(is_headline), partial(_format_metric_change, config)),
        "Config and policy": (difference.settings, _format_value_change),
        "Inputs": (difference.inputs, _format_input_change),
        "Rows": (difference.row_counts, _format_value_change),
        "Versions": (difference.versions, _format_value_change),
        "Other metrics": (metrics.filter(~is_headline), partial(_format_metric_change, config)),
    }
    lines = []
    for heading, (changes, format_change) in sections.items():
        if len(changes):
            lines += [f"{heading} ({len(changes):,} changed)", *format_list(changes, format_change, max_lines)]
    before, after = difference.verdicts
    verdict = f"Verdict: {before} in both" if before == after else f"Verdict: {before} -> {after}"
    return [verdict, *(lines or ["The inputs, the config and the numbers are the same."])]


def _format_value_change(change: Change) -> str:
    name, *values = change
    before, after = ("not set" if value is None else json.dumps(value, ensure_ascii=False) for value in values)
    return f"{name}: {before} -> {after}"


def _format_input_change(change: Change) -> str:
    name, before, after = change
    return f"{name}: {'added' if before is None else 'removed' if after is None else 'other content'}"


def _format_outcome_change(config: Config, row: Mapping[str, Any]) -> str:
    before, after = (row[name] or "not checked" for name in ("outcome", "outcome_after"))
    return f"{row['gate']} [{format_group_name(config, row)}]: {before} -> {after}"


def _format_metric_value(row: Mapping[str, Any], suffix: str, digits: int) -> str:
    """Format one run's value. `suffix` is empty for the first run's columns, and `_after` for the second's."""
    if not row[f"present{suffix}"]:
        return "absent"
    value, lower, upper = (row[f"{name}{suffix}"] for name in ("value", "lower", "upper"))
    if value is None:
        return f"undefined ({row[f'reason{suffix}']})"
    if row["value"] == row["value_after"] and lower is not None:
        return f"{value:.{digits}g} ({lower:.{digits}g} to {upper:.{digits}g})"
    return format_count(value) if value.is_integer() else f"{value:.{digits}g}"


def _format_metric_change(config: Config, row: Mapping[str, Any]) -> str:
    """Format both values with four significant digits, or as many as distinguish them."""
    pairs = [[_format_metric_value(row, suffix, digits) for suffix in ("", "_after")] for digits in range(4, 18)]
    before, after = next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
    return f"{row['metric']} [{format_group_name(config, row)}]: {before} -> {after}"
