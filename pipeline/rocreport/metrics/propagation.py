"""The sampling error of a metric that is a formula over other metrics.

Each input is moved by its standard error, and the formula's absolute changes are added. That is the delta method
for perfectly correlated inputs, so it is an upper bound for any others.
"""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from rocreport.metrics.registry import NEGATIVES, POSITIVES, Metric
from rocreport.stats.estimate import NULL_FLOAT
from rocreport.stats.intervals import estimate_proportion


def _compute_count_error(count: pl.Expr, total: pl.Expr, trials: str) -> pl.Expr:
    return total * estimate_proportion(count / total, pl.col(trials)).standard_error


def _compute_cell_error(cell: str, class_size: pl.Expr, trials: str) -> pl.Expr:
    """Return the error of a confusion count, from that of its rate and that of its class's size."""
    variance = _compute_count_error(pl.col(cell), class_size, trials) ** 2
    variance += (pl.col(cell) / class_size * _CLASS_SIZE_ERROR) ** 2
    return pl.when(class_size > 0).then(variance.sqrt()).otherwise(_CLASS_SIZE_ERROR)


_CLASS_SIZE_ERROR = _compute_count_error(POSITIVES, POSITIVES + NEGATIVES, "positive_rate_trials")
COUNT_ERRORS = {
    "positives": _CLASS_SIZE_ERROR,
    "negatives": _CLASS_SIZE_ERROR,
    **{cell: _compute_cell_error(cell, POSITIVES, "tpr_trials") for cell in ("tp", "fn")},
    **{cell: _compute_cell_error(cell, NEGATIVES, "fpr_trials") for cell in ("fp", "tn")},
}
"""The standard errors of the counts, given the number of labelled rows. The counts themselves report none."""


def _is_total(metric: Metric) -> bool:
    """Whether `metric` grows with the number of rows, which is found by scaling the counts in its formula."""
    if not metric.depends_on:
        return metric.kind == "count"
    inputs = {
        item.name: [scale / (index + 3) if _is_total(item) else 1 / (index + 3) for scale in (1e4, 1e6)]
        for index, item in enumerate(metric.depends_on)
    }
    small, large = pl.DataFrame(inputs).select(metric.build_estimate().value.cast(pl.Float64).abs()).to_series()
    return bool(small is not None and large is not None and large > 2 * small)


def _has_standard_error(metric: Metric) -> bool:
    if metric.depends_on:
        return any(map(_has_standard_error, metric.depends_on)) and all(
            _has_standard_error(item) or item.test is None for item in metric.depends_on
        )
    return metric.name in COUNT_ERRORS or metric.build_estimate().standard_error is not NULL_FLOAT


def add_propagated_test(metric: Metric) -> Metric:
    """Return the derived `metric` with a normal test, unless it is a total, which like a count has none."""
    return replace(metric, test="normal") if _has_standard_error(metric) and not _is_total(metric) else metric


def propagate_errors(
    metric: Metric, groups: pl.DataFrame, dependencies: Mapping[Metric, pl.DataFrame]
) -> pl.Series | None:
    """Return the standard error of `metric` for each of `groups`, given the evaluated fields of its inputs."""
    if not _has_standard_error(metric):
        return None
    values = pl.DataFrame({item.name: fields["value"].cast(pl.Float64) for item, fields in dependencies.items()})
    formula = metric.build_estimate().value.cast(pl.Float64)
    center, total = values.select(formula).to_series(), pl.zeros(values.height, eager=True)
    for item, fields in dependencies.items():
        if _has_standard_error(item):
            is_count = item.name in COUNT_ERRORS
            error = groups.select(COUNT_ERRORS[item.name]).to_series() if is_count else fields["standard_error"]
            shifted = [values.with_columns(pl.col(item.name) + sign * error).select(formula) for sign in (1, -1)]
            up, down = ((frame.to_series() - center).abs() for frame in shifted)
            total += pl.select(pl.max_horizontal(pl.when(d.is_finite()).then(d) for d in (up, down))).to_series()
    return total
