"""The rows that a gate judges."""

import polars as pl

from rocreport.config.policy import Gate
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS

GROUP_KEYS = [key for key in KEYS if key != "window"]
SERIES_KEYS = [*GROUP_KEYS, "side"]
"""Identify one check of a gate across windows and runs."""


def select_gate_rows(gate: Gate, metrics: pl.DataFrame, plan: RunPlan) -> pl.DataFrame:
    """Return the rows of `metrics`, a frame with the six keys and `metric`, that are in the scope of `gate`."""
    is_in_scope = pl.col("segment_by").is_in(gate.scope) | (~IS_OVERALL & ("segments" in gate.scope))
    rows = metrics.filter(pl.col("metric") == gate.metric, is_in_scope)
    if gate.features:
        rows = rows.filter(pl.col("feature").is_in(gate.features))
    if gate.period:
        rows = rows.filter(pl.col("window").is_null() == (gate.period == "dataset"))
    if plan.get_metric(gate.metric).requires != "challenger":
        rows = rows.filter(~pl.col("model").is_in(plan.challengers))
    if "fairness" in plan.get_metric(gate.metric).requirements:
        rows = rows.filter(pl.col("segment_by").is_in([comparison.segmentation for comparison in plan.config.fairness]))
    # A multiclass metric that has a value for all classes together is judged on that value alone.
    return rows.filter(pl.col("class").is_null()) if rows["class"].has_nulls() else rows
