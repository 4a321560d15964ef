"""The run plan: every decision that follows from the config alone, resolved once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain

from rocreport.config import Config
from rocreport.config.columns import Columns
from rocreport.config.data import Dataset
from rocreport.config.policy import Gate, ThresholdRule
from rocreport.errors import ConfigError
from rocreport.forking import check_not_forked
from rocreport.metrics import REGISTRY, Metric
from rocreport.metrics.custom import build_custom_metrics
from rocreport.metrics.features import FEATURE_METRICS
from rocreport.metrics.registry import Requirement
from rocreport.text import suggest_name

DEFAULT_CURVE_POINTS = 1_000
"""The maximum points of one group's curve when the config does not set `curves`."""
_SHARED_CURVE_POINTS = 500_000
"""The points that the groups of one segmentation share when the config does not set `curves`."""
_MIN_CURVE_POINTS = 20

_REQUIRED_KEYS: dict[Requirement, str] = {
    "weights": "`columns.weight`",
    "clusters": "`columns.cluster`",
    "bootstrap": "`uncertainty.bootstrap`",
    "challenger": "several columns in `columns.score`",
    "folds": "`columns.fold`",
    "baseline": "a `baseline`",
    "classes": "`columns.class_scores`",
    "fairness": "`fairness`",
    "time": "`columns.time`",
    "windows": "`windows`",
    "segments": "`segments`",
    "exclusions": "`missing: exclude`",
}


@dataclass(frozen=True)
class DatasetPlan:
    """One dataset's source, columns and role."""

    name: str
    source: Dataset
    columns: Columns
    """The config's `columns` with this dataset's overrides applied."""
    is_baseline: bool
    is_gated: bool
    """Whether gates and freshness checks apply. A dataset that is not gated is a reference, and may be old."""

    @property
    def is_weighted(self) -> bool:
        return self.columns.weight is not None


@dataclass(frozen=True)
class RunPlan:
    """What one run reads, computes and judges. Stages read these decisions here, and never derive them again."""

    config: Config
    as_of: date
    datasets: Mapping[str, DatasetPlan]
    metrics: tuple[Metric, ...]
    """The metrics that the run's tables list, in registry order."""
    include_diagnostic_tables: bool
    """False when the caller selected metrics by name. Only `metrics`, `curves` and `gates` are then computed."""

    is_as_of_day_open: bool = False
    """Whether the run takes place on its as-of date, so that it has only part of that day's rows."""

    @property
    def gated_datasets(self) -> list[str]:
        return [name for name, dataset in self.datasets.items() if dataset.is_gated]

    @property
    def challengers(self) -> tuple[str, ...]:
        """The models after the champion. Only metrics that compare them with the champion are gated."""
        return self.config.columns.score[1:]

    @property
    def is_multiclass(self) -> bool:
        return bool(self.config.columns.class_scores)

    def get_metric(self, name: str) -> Metric:
        return next(metric for metric in (*self.metrics, *FEATURE_METRICS.values()) if metric.name == name)

    def get_max_curve_points(self, group_count: int) -> int | None:
        """Return the point limit of each curve in a segmentation of `group_count` groups, or None for no limit."""
        if self.config.curves is None:
            return min(DEFAULT_CURVE_POINTS, max(_MIN_CURVE_POINTS, _SHARED_CURVE_POINTS // group_count))
        return None if self.config.curves == "all" else self.config.curves


def build_run_plan(config: Config, as_of: date, metric_names: Sequence[str] | None = None) -> RunPlan:
    """Resolve `config` for one as-of date. No data is read.

    `metric_names` limits the run to those metrics and the ones that gates need. Raises `ConfigError` for a gate or
    a name whose metric this run cannot have, and for a bound outside its metric's range.
    """
    check_not_forked()
    gated = _select_gated_datasets(config)
    datasets = {
        name: DatasetPlan(name, source, config.resolve_columns(source), name == config.baseline, name in gated)
        for name, source in config.datasets.items()
    }
    metrics = _list_applicable_metrics(config, list(datasets.values()))
    metrics += build_custom_metrics(config, metrics, _find_metric_error)
    _validate_gate_metrics(config, [*metrics, *FEATURE_METRICS.values()])
    if metric_names is not None:
        metrics = _select_metrics(config, metrics, metric_names)
    return RunPlan(
        config,
        as_of,
        datasets,
        tuple(metrics),
        include_diagnostic_tables=metric_names is None,
        is_as_of_day_open=as_of == date.today(),  # noqa: DTZ011
    )


def _select_gated_datasets(config: Config) -> list[str]:
    """Return all datasets but the baseline and the one that chose the champion's threshold, if that leaves any."""
    gated_scores = config.columns.score[:1] or config.columns.class_scores
    thresholds = [config.policy.get_threshold(name) for name in gated_scores]
    selection_datasets = {rule.choose_on for rule in thresholds if isinstance(rule, ThresholdRule)}
    candidates = [name for name in config.datasets if name != config.baseline] or list(config.datasets)
    return [name for name in candidates if name not in selection_datasets] or candidates


def _list_applicable_metrics(config: Config, datasets: Sequence[DatasetPlan]) -> list[Metric]:
    is_available: dict[Requirement, bool] = {
        "always": True,
        "weights": any(dataset.is_weighted for dataset in datasets),
        "clusters": any(dataset.columns.cluster for dataset in datasets),
        "bootstrap": config.uncertainty.bootstrap > 0,
        "challenger": len(config.columns.score) > 1,
        "folds": any(dataset.columns.fold for dataset in datasets),
        "baseline": config.baseline is not None,
        "classes": bool(config.columns.class_scores),
        "fairness": bool(config.fairness),
        "time": any(dataset.columns.time for dataset in datasets),
        "windows": config.windows is not None,
        "segments": bool(config.segments),
        "exclusions": any(dataset.source.missing == "exclude" for dataset in datasets),
    }
    return [metric for metric in REGISTRY.values() if all(map(is_available.get, metric.requirements))]


def _select_metrics(config: Config, applicable: Sequence[Metric], names: Sequence[str]) -> list[Metric]:
    if errors := [f"metrics: {error}" for name in names if (error := _find_metric_error(name, applicable))]:
        raise ConfigError("\n".join(errors))
    if not names:
        raise ConfigError("metrics: name at least one metric, or omit the argument to compute all of them.")
    selected = {
        *names,
        *(("rows", "scored_rows") if config.privacy else ()),
        *config.extra_metrics,
        *(gate.metric for gate in config.policy.all_gates),
    }
    if any(gate.metric == "ks" for gate in config.policy.gates):
        selected.add("roc_auc")  # A KS gate also checks the direction of the scores.
    return [metric for metric in applicable if metric.name in selected]


def _find_metric_error(name: str, applicable: Sequence[Metric]) -> str | None:
    applicable_names = [metric.name for metric in applicable]
    if name in applicable_names:
        return None
    if name not in REGISTRY:
        hint = suggest_name(name, [*REGISTRY, *applicable_names]) or f" The metrics are {', '.join(REGISTRY)}."
        return f"there is no metric `{name}`.{hint}"
    if REGISTRY[name] not in applicable:
        keys = [text for requirement, text in _REQUIRED_KEYS.items() if requirement in REGISTRY[name].requirements]
        return f"`{name}` needs {' and '.join(keys)}."
    return None


def _iter_gate_errors(gate: Gate, applicable: Sequence[Metric]) -> Iterator[tuple[str, str]]:
    """Yield the key and the text of each error in `gate`."""
    if error := _find_metric_error(gate.metric, applicable):
        yield "metric", error
        return
    metric = next(metric for metric in applicable if metric.name == gate.metric)
    if metric.kind in ("count", "score"):
        return
    lowest, highest = metric.value_range
    for key, bound in gate.bounds.items():
        if not lowest <= bound <= highest:
            hint = f" For a percentage, add the sign: {bound:g}%." if lowest <= bound / 100 <= highest else ""
            yield key, f"`{gate.metric}` lies between {lowest:g} and {highest:g}, so {bound:g} is out of range.{hint}"


def _iter_fairness_scope_errors(gate: Gate, config: Config, applicable: Sequence[Metric]) -> Iterator[tuple[str, str]]:
    if any(metric.name == gate.metric and "fairness" in metric.requirements for metric in applicable):
        compared = [comparison.segmentation for comparison in config.fairness]
        if not set(gate.scope) <= {"segments", *compared}:
            yield "over", f"`{gate.metric}` exists only for the segmentations in `fairness`. Set `over: {compared[0]}`."


def _validate_gate_metrics(config: Config, applicable: Sequence[Metric]) -> None:
    errors = [
        f"{config.locate_key('policy', 'gates', index, key)}: {error}"
        for index, gate in enumerate(config.policy.gates)
        for key, error in chain(
            _iter_gate_errors(gate, applicable), _iter_fairness_scope_errors(gate, config, applicable)
        )
    ]
    errors += [
        f"{config.locate_key('extra_metrics', index)}: {error}"
        for index, name in enumerate(config.extra_metrics)
        if (error := _find_metric_error(name, applicable))
    ]
    if errors:
        raise ConfigError("\n".join(errors))
