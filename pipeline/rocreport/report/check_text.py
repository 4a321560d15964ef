"""One-line English descriptions of a gate's rows, for the terminal and for JUnit."""

from collections.abc import Mapping
from typing import Any

from rocreport.config import Config
from rocreport.results.group_keys import OVERALL, format_segment
from rocreport.results.summary import Check


def format_group_name(config: Config, row: Mapping[str, Any]) -> str:
    """Return the keys of `row` in a form such as `current, p_fraud, region = east, 2026-03`."""
    segment = None if row["segment_by"] == OVERALL else format_segment(config, row["segment_by"], row["segment"])
    return ", ".join(filter(None, [row["dataset"], row["model"], row["class"], segment, row["window"]]))


def _format_distinct_value(value: float | None, bound: float) -> str:
    """Format `value` with four significant digits, or as many as distinguish it from `bound`."""
    if value is None:
        return "undefined"
    candidates = (f"{value:.{digits}g}" for digits in range(4, 17))
    return next((text for text in candidates if float(text) != bound), f"{value:.15g}")


def format_gate_row(row: Mapping[str, Any]) -> str:
    """Return a description such as `roc_auc is 0.8123, min 0.85 (beyond the bound)`."""
    value = _format_distinct_value(row["value"], row["bound"])
    reason = f" ({row['reason']})" if row["reason"] else ""
    return f"{row['metric']} is {value}, {row['side']} {row['bound']:.15g}{reason}"


def format_check(config: Config, check: Check) -> str:
    """Return one line with the outcome, the gate's or the default check's name, the group and the reason."""
    row = check.model_dump() | {"reason": check.message}
    if check.kind == "health":
        return f"{check.outcome}: {check.name}: {check.dataset}: {check.message}"
    since = f", since {check.failing_since}" if check.failing_since else ""
    return f"{check.outcome}: {check.name}: {format_group_name(config, row)}: {format_gate_row(row)}{since}"
