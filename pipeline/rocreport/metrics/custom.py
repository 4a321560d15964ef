"""Builds the metrics of a config's `custom_metrics`."""

import math
from collections.abc import Callable, Mapping, Sequence

from rocreport.config import Config
from rocreport.config.custom_metrics import CustomMetric
from rocreport.errors import ConfigError
from rocreport.metrics.formulas import FUNCTIONS, KEYWORDS, FormulaError, compile_formula
from rocreport.metrics.propagation import add_propagated_test
from rocreport.metrics.registry import REGISTRY, Metric

MAX_EXPANDED_INPUTS = 100
"""The limit on a formula's inputs, counted with each custom metric among them replaced by its own inputs."""


def build_custom_metrics(
    config: Config, applicable: Sequence[Metric], find_error: Callable[[str, Sequence[Metric]], str | None]
) -> list[Metric]:
    """Return the config's custom metrics. Each may read the `applicable` built-in ones and the custom ones above it.

    `find_error(name, available)` returns why the run cannot have the metric `name`, if so. Raises `ConfigError`.
    """
    custom_metrics: list[Metric] = []
    for name, settings in config.custom_metrics.items():
        available = [*applicable, *custom_metrics]
        try:
            metric = _build_custom_metric(name, settings, REGISTRY | {item.name: item for item in available})
            if error := next(filter(None, (find_error(item.name, available) for item in metric.depends_on)), None):
                raise FormulaError(error)
        except FormulaError as formula_error:
            raise ConfigError(f"{config.locate_key('custom_metrics', name)}: {formula_error}") from None
        custom_metrics.append(metric)
    return custom_metrics


def _build_custom_metric(name: str, settings: CustomMetric, registry: Mapping[str, Metric]) -> Metric:
    if name in registry or name in (*KEYWORDS, *FUNCTIONS):
        raise FormulaError("is the name of a built-in metric or of a SQL word. Choose another name.")
    formula = compile_formula(settings.formula, registry)
    inputs = tuple(registry[input_name] for input_name in formula.metric_names)
    across_classes = [item for item in inputs if "classes" in item.requirements]
    per_class = [item for item in inputs if item not in across_classes and not item.in_class_summary]
    if across_classes and per_class:
        raise FormulaError(
            f"mixes `{across_classes[0].name}`, a metric of all classes, with `{per_class[0].name}`, of one class."
        )
    metric = Metric(
        name=name,
        label=settings.label or name,
        definition=" ".join(settings.formula.split()),
        build=lambda: formula.expression,
        direction=settings.better,
        needs_labels=any(item.needs_labels for item in inputs),
        value_range=(-math.inf, math.inf),
        is_biased=any(item.is_biased for item in inputs),
        in_class_summary=all(item.in_class_summary for item in inputs),
        depends_on=inputs,
    )
    if _count_expanded_inputs(metric) > MAX_EXPANDED_INPUTS:
        raise FormulaError(f"reads more than {MAX_EXPANDED_INPUTS} metrics, counting those of other formulas.")
    return add_propagated_test(metric)


def _count_expanded_inputs(metric: Metric) -> int:
    return sum(1 + _count_expanded_inputs(item) for item in metric.depends_on)
