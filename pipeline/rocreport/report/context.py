"""`ReportContext`: the lookups and the formatting of groups and metric values that all sections share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from rocreport.config.policy import Gate
from rocreport.metrics import REGISTRY, Metric
from rocreport.metrics.features import FEATURE_METRICS
from rocreport.planning import build_run_plan
from rocreport.report import numbers
from rocreport.report.i18n import _, translate_reason
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import Cell
from rocreport.results.group_keys import (
    IS_WHOLE_DATASET,
    OVERALL,
    format_segment_condition,
    list_segment_columns,
    parse_segment_key,
)
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import KEYS, OUTCOMES, REASON_COLUMNS
from rocreport.results.summary import ModelSummary, Threshold
from rocreport.text import N_

DASH = "–"
"""Displayed for an undefined value."""
MAX_KEY_LENGTH = 70
MAX_CHART_BOUNDS = 3
OUTCOME_SYMBOLS = {"fail": "✕", "warn": "▲", "undetermined": "?", "waived": "◇", "pass": "✓"}
OUTCOME_LABELS = {
    "fail": N_("Fail"),
    "warn": N_("Warning"),
    "undetermined": N_("Undetermined"),
    "waived": N_("Waived"),
    "pass": N_("Pass"),
}
SHORT_LABELS = {"roc_auc": N_("AUC"), "average_precision": N_("AP")}
"""Metric labels for column headings. The definitions section gives the full ones."""

SEVERITY = pl.col("outcome").cast(pl.Enum(OUTCOMES))
"""Sorts the most severe outcome first."""


class Group(NamedTuple):
    """The keys of a group, in the order of `KEYS`."""

    dataset: str
    model: str
    class_: str | None = None
    segment_by: str = OVERALL
    segment: str = OVERALL
    window: str | None = None

    @property
    def overall_group(self) -> Group:
        """The same model or class on the whole dataset."""
        return Group(self.dataset, self.model, self.class_)


class MetricValue(NamedTuple):
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None
    """In the report's language."""


MetricValues = defaultdict[str, MetricValue]
"""One group's values by metric name. A missing metric reads as an empty `MetricValue`."""


def list_groups(table: pl.DataFrame) -> list[Group]:
    """Return the distinct groups of `table`, in row order."""
    return [Group(*keys) for keys in table.select(KEYS).unique(maintain_order=True).iter_rows()]


def filter_groups(table: pl.DataFrame, *groups: Group) -> pl.DataFrame:
    """Return the rows of `table` that belong to `groups`.

    Keys that all `groups` share are compared directly, which is much faster than a join on six string columns.
    """
    keys = pl.DataFrame(list(groups), schema=dict.fromkeys(KEYS, pl.String), orient="row")
    constant_keys = [key for key in KEYS if keys[key].n_unique() == 1]
    rows = table.filter(True, *(pl.col(key).eq_missing(keys[key][0]) for key in constant_keys))
    if varying_keys := [key for key in KEYS if key not in constant_keys]:
        return rows.join(keys, on=varying_keys, how="semi", nulls_equal=True, maintain_order="left")
    return rows


def filter_defined_metrics(metrics: Iterable[str], group_values: Iterable[MetricValues]) -> list[str]:
    """Return the `metrics` that have a value in at least one of `group_values`."""
    groups = list(group_values)
    return [metric for metric in metrics if any(values[metric].value is not None for values in groups)]


def make_outcome_cell(outcome: str | None) -> Cell:
    if outcome is None:
        return Cell("", "text")
    text = f"{OUTCOME_SYMBOLS[outcome]} {_(OUTCOME_LABELS[outcome])}"
    return Cell(text, f"outcome {outcome}", OUTCOMES.index(outcome))


def _list_segment_values(group: Group) -> list[str]:
    return [_("(missing)") if value == "(missing)" else value for value in parse_segment_key(group.segment)]


def format_segment_values(group: Group) -> str:
    """Return the values of the segment of `group`, without the column names."""
    return truncate_text(" × ".join(_list_segment_values(group)))


class ReportContext:
    """One result, indexed for one report. Construct and use it within `use_locale`."""

    def __init__(self, result: AnalysisResult) -> None:
        self.result, self.summary, self.config = result, result.summary, result.config
        self.plan = build_run_plan(self.config, self.summary.as_of)
        self.metrics = REGISTRY | FEATURE_METRICS | {metric.name: metric for metric in self.plan.metrics}
        """Every metric that a section can name, including those that this run does not have."""
        self.displayed_metrics: set[str] = set()
        """The metrics whose labels were requested, which the definitions section then lists."""
        self._interval_reasons: set[str] = set()
        """The translated reasons that explain a missing interval rather than the value."""
        self.is_multiclass = self.plan.is_multiclass
        self.dataset_summaries = {dataset.name: dataset for dataset in self.summary.datasets}
        self.model_summaries = {
            Group(model.dataset, model.model, model.class_): model for model in self.summary.records
        }
        for group, model in list(self.model_summaries.items()):
            # A multiclass result that is limited to per-class metrics has no record of the model as a whole.
            empty_record = model.model_copy(update={"class_": None, "auc_band": None, "metrics": {}})
            self.model_summaries.setdefault(group._replace(class_=None), empty_record)
        self.gated_datasets = list(dict.fromkeys(model.dataset for model in self.summary.records if model.gated))
        model_groups = [group for group in self.model_summaries if group.class_ is None]
        self.headline = next((group for group in model_groups if self.model_summaries[group].gated), model_groups[0])
        """The group that page 1 describes: the champion on the first gated dataset."""
        self.overall_values = self.get_metric_values(self.model_summaries, result.metrics.filter(IS_WHOLE_DATASET))

    # Groups

    @property
    def headline_summary(self) -> ModelSummary:
        return self.model_summaries[self.headline]

    @cached_property
    def dataset_groups(self) -> list[Group]:
        """The headline's model on each dataset: the headline, the other gated datasets, then the references."""
        groups = [group for group in self.model_summaries if group[1:] == self.headline[1:]]
        return sorted(groups, key=lambda group: (group != self.headline, not self.model_summaries[group].gated))

    @cached_property
    def curve_groups(self) -> list[Group]:
        """The groups with a ROC curve on the headline's dataset: each class, or else the champion."""
        groups = [group for group in self.model_summaries if group.dataset == self.headline.dataset]
        return [group for group in groups if group.class_ is not None] or [self.headline]

    @cached_property
    def comparison_groups(self) -> list[Group]:
        """The groups that sections compare: the classes, or else the datasets."""
        return self.curve_groups if self.is_multiclass else self.dataset_groups

    @cached_property
    def window_breaches(self) -> pl.DataFrame:
        """The headline's decisive checks of single windows that are in breach: the worst first, then the latest."""
        checks = self.result.gates.filter(
            "decisive",
            pl.col("window").is_not_null() & pl.col("class").is_null() & pl.col("value").is_not_null(),
            pl.col("outcome").is_in(["fail", "warn", "waived"]),
            dataset=self.headline.dataset,
            model=self.headline.model,
        )
        return checks.sort(SEVERITY, "window", "p_unadjusted", descending=[False, True, False], maintain_order=True)

    @property
    def focus_window(self) -> str | None:
        """The window that charts should show: the latest that failed, or None if no window set a fail."""
        failures = self.window_breaches.filter(outcome="fail")
        return failures["window"][0] if failures.height else None

    def has_labels(self, group: Group) -> bool:
        return self.dataset_summaries[group.dataset].rows_evaluated > 0

    def is_weighted(self, group: Group) -> bool:
        return self.plan.datasets[group.dataset].is_weighted

    def get_threshold(self, group: Group) -> Threshold | None:
        thresholds = self.summary.thresholds
        return next((item for item in thresholds if (item.model, item.class_) == (group.model, group.class_)), None)

    def qualify_title(self, title: str) -> str:
        """Append the headline's dataset to `title` if the run has several datasets."""
        if len(self.dataset_groups) == 1:
            return title
        return f"{title} · {truncate_text(self.headline.dataset, MAX_KEY_LENGTH)}"

    def format_segmentation(self, segment_by: str) -> str:
        """Return the column names of the segmentation `segment_by`, joined by multiplication signs."""
        return truncate_text(" × ".join(list_segment_columns(self.config, segment_by)))

    def format_group_name(self, group: Group, among: Sequence[Group] = ()) -> str:
        """Return the keys that distinguish `group` from `among` or, by default, from the other gated groups."""
        datasets = {other.dataset for other in among} if among else {*self.gated_datasets, self.headline.dataset}
        parts = []
        if datasets != {group.dataset}:
            parts.append(truncate_text(group.dataset, MAX_KEY_LENGTH))
        if any(other.model != group.model for other in among or [self.headline]):
            parts.append(truncate_text(group.model, MAX_KEY_LENGTH))
        if group.class_:
            parts.append(truncate_text(group.class_, MAX_KEY_LENGTH))
        if group.segment_by != OVERALL:
            columns = list_segment_columns(self.config, group.segment_by)
            parts.append(truncate_text(format_segment_condition(columns, _list_segment_values(group))))
        if group.window:
            parts.append(group.window)
        return " · ".join(parts) or (truncate_text(group.dataset) if among else _("All rows"))

    # Metrics

    @property
    def auc_metric(self) -> str:
        """The name of the metric that summarizes the model's ranking."""
        return "roc_auc_macro" if self.is_multiclass else "roc_auc"

    def get_metric(self, name: str) -> Metric:
        return self.metrics[name]

    def get_metric_values(
        self, groups: Iterable[Group], metrics: pl.DataFrame | None = None
    ) -> dict[Group, MetricValues]:
        """Return the values of each of `groups` in `metrics`, which defaults to the result's metrics table."""
        values: dict[Group, MetricValues] = {group: defaultdict(MetricValue) for group in groups}
        rows = filter_groups(self.result.metrics if metrics is None else metrics, *values)
        columns = [*KEYS, "metric", "value", "lower", "upper", "reason", *REASON_COLUMNS]
        for *keys, metric, value, lower, upper, reason, code, params in rows.select(columns).iter_rows():
            text = translate_reason(reason, code, params)
            if text and value is not None and (code or "").startswith("no_interval"):
                self._interval_reasons.add(text)
            values[Group(*keys)][metric] = MetricValue(value, lower, upper, text)
        return values

    def get_metric_label(self, metric: str, *, short: bool = False) -> str:
        """Return the translated label of `metric`, and add the metric to `displayed_metrics`."""
        self.displayed_metrics.add(metric)
        return _(SHORT_LABELS[metric]) if short and metric in SHORT_LABELS else self.get_metric(metric).format_label(_)

    def get_metric_headings(self, metrics: Iterable[str]) -> list[str]:
        return [self.get_metric_label(metric, short=True) for metric in metrics]

    def is_percentage(self, metric: str) -> bool:
        base_name = metric.removesuffix("_change").removesuffix("_gap") if metric in REGISTRY else metric
        return self.get_metric(base_name).kind == "proportion"

    def get_gate(self, title: str) -> Gate:
        return next(gate for gate in self.config.policy.all_gates if gate.title == title)

    def list_gates(self, metric: str) -> list[Gate]:
        return [gate for gate in self.config.policy.all_gates if gate.metric == metric]

    def is_higher_worse(self, metric: str) -> bool:
        """Return whether a high value is the worse one: by the bounds of its gates, or else by its direction."""
        has_min = any((gate.min, gate.warn_min) != (None, None) for gate in self.list_gates(metric))
        has_max = any((gate.max, gate.warn_max) != (None, None) for gate in self.list_gates(metric))
        return has_max if has_min != has_max else self.get_metric(metric).direction == "lower"

    def get_gate_bounds(self, metric: str, *, overall: bool, warning: bool = False) -> list[float]:
        """Return the bounds to draw for `metric`: those on whole datasets if `overall`, else those on segments.

        With `warning`, return the amber bounds instead.
        """
        gates = [gate for gate in self.list_gates(metric) if any((scope == OVERALL) == overall for scope in gate.scope)]
        pairs = [(gate.warn_min, gate.warn_max) if warning else (gate.min, gate.max) for gate in gates]
        bounds = {bound for pair in pairs for bound in pair if bound is not None}
        return sorted(bounds)[:MAX_CHART_BOUNDS]

    # Values

    @property
    def interval_title(self) -> str:
        return _("{confidence} interval", confidence=numbers.format_exact_percent(self.config.uncertainty.confidence))

    def _find_nearest_bound(self, metric: str, value: float) -> float:
        """Return the nearest gate bound that `value` breaches or that has over 3 decimals, or 0 if there is none."""
        candidates = [
            bound
            for gate in self.list_gates(metric)
            for bound, sign in ((gate.min, 1), (gate.max, -1), (gate.warn_min, 1), (gate.warn_max, -1))
            if bound is not None and (sign * (value - bound) < 0 or round(bound, 3) != bound)
        ]
        return min(candidates, key=lambda bound: abs(bound - value), default=0)

    def format_value(self, metric: str, value: float | None, bound: float | None = None) -> str:
        """Format `value` with the metric's decimals, or more if it would round to `bound` (by default, a gate's)."""
        if value is None:
            return DASH
        if bound is None:
            bound = self._find_nearest_bound(metric, value)
        kind = self.get_metric(metric).kind
        if kind == "score":
            return numbers.format_exact(value)
        if kind == "count":
            return numbers.format_count(value, bound) if metric.endswith("rows") else self.format_count(value, bound)
        if metric in ("delong_p", "calibration_p"):
            return numbers.format_p_value(value, bound or 0.05)
        is_difference = metric.endswith(("_change", "_diff", "_gap"))
        sign = "+" if is_difference and value > 0 else ""
        magnitude = abs(self.overall_values[self.curve_groups[0]][metric.removesuffix("_change")].value or 1)
        extra_decimals = (magnitude < 0.03) + (magnitude < 0.001)
        if not self.is_percentage(metric):
            decimals = 3 if is_difference or metric == "psi" else 3 + extra_decimals
            return sign + numbers.format_decimal(value, decimals, bound)
        text = numbers.format_percent(value, 1 + extra_decimals, bound)
        return _("{difference} pp", difference=sign + text.removesuffix("%")) if is_difference else text

    def format_count(self, value: float, bound: float = 0) -> str:
        """Format a row count or, if the headline's dataset is weighted, a sum of weights."""
        return numbers.format_count(value, bound, weighted=self.is_weighted(self.headline))

    def format_bound(self, metric: str, bound: float) -> str:
        if not self.is_percentage(metric):
            return f"{bound:,.15g}".replace("-", numbers.MINUS_SIGN)
        text = numbers.format_exact_percent(bound)
        return _("{difference} pp", difference=text.removesuffix("%")) if metric.endswith(("_change", "_gap")) else text

    def format_interval(self, metric: str, estimate: MetricValue, bound: float = 0) -> str:
        """Format the interval of `estimate`, or return "" if it has none."""
        if estimate.lower is None or estimate.upper is None:
            return ""
        lower, upper = (self.format_value(metric, limit, bound) for limit in (estimate.lower, estimate.upper))
        return _("{lower} to {upper}", lower=lower, upper=upper)

    def format_labelled_value(self, metric: str, value: float | None) -> str:
        """Return the short label and the value, such as `AUC 0.912`."""
        return f"{self.get_metric_label(metric, short=True)} {self.format_value(metric, value)}"

    def make_value_cell(self, values: MetricValues, metric: str) -> Cell:
        """Return the value of `metric`, with its reason as a footnote unless that explains a missing interval."""
        estimate = values[metric]
        note = None if estimate.reason in self._interval_reasons else estimate.reason
        return Cell(self.format_value(metric, estimate.value), sort=estimate.value, note=note)

    def make_interval_cell(self, values: MetricValues, metric: str, blank: str = DASH) -> Cell:
        """Return the interval of `metric`. A missing one is a dash with its reason, or else `blank`."""
        estimate = values[metric]
        note = estimate.reason if estimate.reason in self._interval_reasons else None
        text = self.format_interval(metric, estimate) or (DASH if note else blank)
        return Cell(text, "number soft", estimate.lower, note)
