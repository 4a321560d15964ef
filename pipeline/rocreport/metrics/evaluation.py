"""The evaluation of metrics: from a frame with one row per group to the long `metrics` table."""

from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

import numpy as np
import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.aggregates import list_root_columns
from rocreport.metrics.bootstrap import build_reported_estimate
from rocreport.metrics.propagation import COUNT_ERRORS, propagate_errors
from rocreport.metrics.registry import LABELLED_ROWS, SCORED_ROWS, Metric, Precondition, SupportUnit
from rocreport.ranking.threshold_table import WEIGHT_TOLERANCE as WEIGHT_TOLERANCE
from rocreport.results.schemas import KEYS
from rocreport.stats.estimate import NULL_FLOAT
from rocreport.stats.intervals import Z

NOT_FINITE = define_message("not_finite", "too large or too small to compute")
_SUPPORT_UNITS = pl.Enum(get_args(SupportUnit))
_NUMERIC_FIELDS = ("value", "lower", "upper", "standard_error", "trials", "degrees")


def _select_smallest_support(counts: Sequence[pl.Expr], units: Sequence[pl.Expr]) -> dict[str, pl.Expr]:
    """Return the smallest of `counts` as `support`, and its entry of `units`. Among equals, the last one is taken."""
    support = pl.min_horizontal(NULL_FLOAT, *counts)
    matches = [pl.when(count == support).then(unit) for count, unit in zip(counts, units, strict=True)]
    return {"support": support, "support_unit": pl.coalesce(*reversed(matches), pl.lit(None, _SUPPORT_UNITS))}


def _build_support(preconditions: Sequence[Precondition]) -> dict[str, pl.Expr]:
    counts, units = [], []
    for item in preconditions:
        for count, unit in ((item.rows, item.unit), (item.clusters, "clusters")):
            if count is not None:
                counts.append(count)
                units.append(pl.lit(unit, _SUPPORT_UNITS))
    return _select_smallest_support(counts, units)


@lru_cache(maxsize=1024)
def _build_field_expressions(metric: Metric) -> dict[str, pl.Expr]:
    """Return the estimate's fields, `test_columns`, `support`, and in `failure` the first unmet precondition."""
    estimate = build_reported_estimate(metric)
    preconditions = [*metric.preconditions, Precondition(estimate.value.is_finite(), NOT_FINITE)]
    failures = [
        pl.when(item.condition.cast(pl.Boolean)).then(None).otherwise(item.reason.to_expr()) for item in preconditions
    ]
    test_columns = [column.cast(pl.Float64) for column in estimate.test_columns.values()]
    return estimate.get_fields() | {
        "test_columns": pl.concat_list(test_columns) if test_columns else pl.lit(None, pl.List(pl.Float64)),
        "failure": pl.coalesce(failures),
        **_build_support(preconditions),
    }


@lru_cache(maxsize=1024)
def list_input_columns(metric: Metric) -> frozenset[str]:
    """Return the columns of statistics that `metric` reads."""
    if metric.depends_on:
        count_errors = [COUNT_ERRORS[item.name] for item in metric.depends_on if item.name in COUNT_ERRORS]
        return list_root_columns([Z, *count_errors]).union(*map(list_input_columns, metric.depends_on))
    columns = list_root_columns(_build_field_expressions(metric).values())
    if (base := metric.base_metric) is None:
        return columns
    return list_input_columns(base) | (columns - set(map(base.get_field_column, _build_field_expressions(base))))


def _evaluate_fields(inputs: pl.DataFrame, metrics: Sequence[Metric]) -> list[pl.DataFrame]:
    """Return a frame of fields for each of `metrics`, with one row per row of `inputs`. One query computes all."""
    expressions = [_build_field_expressions(metric) for metric in metrics]
    wide = inputs.with_columns(
        expression.alias(f"{index} {name}")
        for index, fields in enumerate(expressions)
        for name, expression in fields.items()
    )
    return [
        pl.DataFrame({name: wide[f"{index} {name}"] for name in fields}) for index, fields in enumerate(expressions)
    ]


def _evaluate_derived_metric(groups: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Evaluate a metric over the values of `metric.depends_on`, whose failures and support it inherits."""
    dependencies = _evaluate_all_fields(groups, metric.depends_on)
    values = {item.name: fields["value"] for item, fields in zip(metric.depends_on, dependencies, strict=True)}
    (fields,) = _evaluate_fields(pl.DataFrame(values), [metric])
    standard_error = propagate_errors(metric, groups, dict(zip(metric.depends_on, dependencies, strict=True)))
    if standard_error is not None:
        half_width = groups["z"] * standard_error if metric.test else NULL_FLOAT
        value = pl.col("value")
        fields = fields.with_columns(standard_error=standard_error, lower=value - half_width, upper=value + half_width)
    return fields.with_columns(
        pl.col("value").cast(pl.Float64),
        failure=pl.coalesce(*(pl.lit(dependency["failure"]) for dependency in dependencies), "failure"),
        **_select_smallest_support(
            *([pl.lit(dependency[name]) for dependency in dependencies] for name in ("support", "support_unit"))
        ),
    )


def _evaluate_all_fields(groups: pl.DataFrame, metrics: Sequence[Metric]) -> list[pl.DataFrame]:
    """Evaluate the metrics that read only statistics, then their changes, then the derived metrics."""
    changes = [metric for metric in metrics if metric.base_metric]
    bases = [metric.base_metric for metric in changes if metric.base_metric]
    direct = list(dict.fromkeys([*bases, *(item for item in metrics if not item.depends_on and not item.base_metric)]))
    fields = dict(zip(direct, _evaluate_fields(groups, direct), strict=True))
    base_columns = [column.alias(base.get_field_column(column.name)) for base in bases for column in fields[base]]
    fields.update(zip(changes, _evaluate_fields(groups.hstack(base_columns), changes), strict=True))
    return [_evaluate_derived_metric(groups, metric) if metric.depends_on else fields[metric] for metric in metrics]


def evaluate_metrics(groups: pl.DataFrame, metrics: Sequence[Metric]) -> pl.DataFrame:
    """Return one row per group and metric. `groups` has the keys and every metric's `list_input_columns`.

    Besides the columns of the `metrics` table, the result has those that gates read: `labelled_rows`, `scored_rows`,
    `support`, `support_unit`, `trials`, `degrees` and `test_columns`.
    """
    group_indices, metric_indices = np.divmod(np.arange(groups.height * len(metrics)), len(metrics))
    by_metric = pl.concat(_evaluate_all_fields(groups, metrics), how="vertical_relaxed", rechunk=True)
    return (
        groups.select(*KEYS, labelled_rows=LABELLED_ROWS, scored_rows=SCORED_ROWS)[group_indices]
        .with_columns(metric=pl.Series([metric.name for metric in metrics]).gather(metric_indices))
        .hstack(by_metric[metric_indices * groups.height + group_indices])
        .with_columns(
            pl.when(pl.col("failure").is_null()).then(pl.col(_NUMERIC_FIELDS).fill_nan(None)),
            reason=pl.coalesce("failure", "note"),
        )
        .with_columns(effective_rows="trials")
        .drop("failure", "note")
    )
