"""The declaration of metrics. The tables, the gates, the report and the glossary all read these declarations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict, Unpack

import polars as pl

from rocreport.messages import Message, define_message
from rocreport.stats.estimate import Estimate as Estimate
from rocreport.stats.hypothesis_tests import Test

Kind = Literal["count", "proportion", "score", "number"]
Direction = Literal["higher", "lower"]
Requirement = Literal[
    "always",
    "weights",
    "clusters",
    "bootstrap",
    "challenger",
    "folds",
    "baseline",
    "classes",
    "fairness",
    "time",
    "windows",
    "segments",
    "exclusions",
]
SupportUnit = Literal["rows", "positives", "negatives", "clusters"]


@dataclass(frozen=True, eq=False)
class Precondition:
    """A metric is null, with `reason`, in every group where `condition` is false or null."""

    condition: pl.Expr
    reason: Message
    rows: pl.Expr | None = None
    """The number of rows that satisfy the precondition. A gate compares the smallest one with `min_rows`."""
    unit: SupportUnit = "rows"
    clusters: pl.Expr | None = None
    """The number of clusters that hold those rows. Where it is not null, it replaces `rows`."""


def require_rows(
    rows: pl.Expr, reason: Message, unit: SupportUnit = "rows", clusters: pl.Expr | None = None
) -> Precondition:
    return Precondition(rows > 0, reason, rows, unit, clusters)


@dataclass(frozen=True, eq=False)
class Metric:
    """A value per group, as an expression over the columns that statistics provide."""

    name: str
    label: str
    definition: str
    build: Callable[[], pl.Expr | Estimate]
    direction: Direction | None = None
    """Which values are better."""
    kind: Kind = "number"
    preconditions: tuple[Precondition, ...] = ()
    requires: Requirement = "always"
    """What a run must have for its tables to list the metric."""
    test: Test | None = None
    resampled: bool = False
    """Whether `uncertainty.bootstrap` gives its interval."""
    needs_labels: bool = True
    value_range: tuple[float, float] = (0, 1)
    """The possible values. Counts and scores ignore this."""
    is_biased: bool = False
    """Whether small samples inflate the value, so that its gates need significant evidence by default."""
    in_class_summary: bool = False
    """Whether a multiclass run lists it for all classes together as well as for each class."""
    has_change: bool = False
    """Whether a run with a baseline also has `NAME_change`."""
    base_metric: Metric | None = None
    """For a change: the metric that it compares, whose label fills `{metric}` in `label` and `definition`."""
    depends_on: tuple[Metric, ...] = ()
    """If not empty, `build` reads the values of these metrics by name, in place of the columns of statistics."""

    def build_estimate(self) -> Estimate:
        built = self.build()
        return built if isinstance(built, Estimate) else Estimate(built)

    def get_field_column(self, field: str) -> str:
        """Return the column in which the metric's change reads an evaluated `field` of this metric's `Estimate`."""
        return f"{self.name}.{field}"

    @cached_property
    def requirements(self) -> frozenset[Requirement]:
        """`requires`, and the requirements of the metrics that this one depends on."""
        inputs = [*self.depends_on, *filter(None, [self.base_metric])]
        return frozenset([self.requires]).union(*(item.requirements for item in inputs))

    def format_label(self, translate: Callable[[str], str] = str) -> str:
        return self._fill_template(self.label, translate)

    def format_definition(self, translate: Callable[[str], str] = str) -> str:
        return self._fill_template(self.definition, translate)

    def _fill_template(self, template: str, translate: Callable[[str], str]) -> str:
        text = translate(template)
        return text if self.base_metric is None else text.format(metric=self.base_metric.format_label(translate))

    @cached_property
    def uses_threshold(self) -> bool:
        """Whether the value depends on the decision to flag a row."""
        reasons = [precondition.reason for precondition in self.preconditions]
        return NO_THRESHOLD in reasons or any(dependency.uses_threshold for dependency in self.depends_on)


class MetricOptions(TypedDict, total=False):
    """The fields of `Metric` that the `metric` decorator takes by keyword."""

    direction: Direction | None
    kind: Kind
    preconditions: tuple[Precondition, ...]
    requires: Requirement
    test: Test | None
    resampled: bool
    needs_labels: bool
    value_range: tuple[float, float]
    is_biased: bool
    in_class_summary: bool
    has_change: bool


REGISTRY: dict[str, Metric] = {}
"""The built-in metrics in table order. A run's metrics are `RunPlan.metrics`."""


def register_metric(new_metric: Metric) -> Metric:
    if new_metric.name in REGISTRY:
        raise ValueError(f"A metric named {new_metric.name!r} is already registered.")
    REGISTRY[new_metric.name] = new_metric
    return new_metric


def metric(
    label: str, definition: str, **options: Unpack[MetricOptions]
) -> Callable[[Callable[[], pl.Expr | Estimate]], Metric]:
    """Return a decorator that registers a function as the metric of the same name."""
    return lambda build: register_metric(Metric(build.__name__, label, definition, build, **options))


POSITIVES, NEGATIVES = pl.col("positives"), pl.col("negatives")
POSITIVE_ROWS, NEGATIVE_ROWS = pl.col("positives_rows"), pl.col("negatives_rows")
LABELLED_ROWS = POSITIVE_ROWS + NEGATIVE_ROWS
SCORED_ROWS = LABELLED_ROWS + pl.col("unlabelled_rows")

NO_ROWS = define_message("no_rows", "no rows")
NO_LABELLED_ROWS = define_message("no_labelled_rows", "no labelled rows")
NO_POSITIVES = define_message("no_positives", "no positives")
NO_NEGATIVES = define_message("no_negatives", "no negatives")
NO_THRESHOLD = define_message("no_threshold", "the policy sets no threshold")
NO_FPR_LIMIT = define_message("no_fpr_limit", "the policy sets no FPR limit")

ANY_ROWS = require_rows(SCORED_ROWS, NO_ROWS, clusters=pl.col("scored_clusters"))
ANY_LABELS = (ANY_ROWS, require_rows(LABELLED_ROWS, NO_LABELLED_ROWS, clusters=pl.col("labelled_clusters")))
ANY_POSITIVES = (*ANY_LABELS, require_rows(POSITIVE_ROWS, NO_POSITIVES, "positives", pl.col("positive_clusters")))
ANY_NEGATIVES = (*ANY_LABELS, require_rows(NEGATIVE_ROWS, NO_NEGATIVES, "negatives", pl.col("negative_clusters")))
BOTH_CLASSES = (*ANY_POSITIVES, ANY_NEGATIVES[-1])
HAS_THRESHOLD = Precondition(pl.col("threshold").is_not_null(), NO_THRESHOLD)
HAS_DECISION = Precondition(pl.col("tp").is_not_null(), NO_THRESHOLD)
"""Rows are flagged, by the threshold or by `columns.prediction`."""
HAS_FPR_LIMIT = Precondition(pl.col("fpr_limit").is_not_null(), NO_FPR_LIMIT)
