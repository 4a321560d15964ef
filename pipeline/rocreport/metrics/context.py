"""The inputs from which statistics are computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Protocol, cast

import polars as pl

from rocreport.config import Config
from rocreport.config.columns import Columns
from rocreport.dataset import Chunk, Role, ValidatedDataset
from rocreport.execution import Executor, ResultHandle
from rocreport.metrics.baseline import Baseline
from rocreport.metrics.registry import Metric
from rocreport.metrics.row_terms import DecisionRule, RowSums, TermFunction, sum_chunk_terms
from rocreport.ranking import Grouping, ScoreIndex, ScoreSpec
from rocreport.ranking.score_index import sum_counts
from rocreport.ranking.threshold_table import ThresholdTable
from rocreport.ranking.unit_sums import UnitBlock, build_unit_blocks


class DatasetPlanView(Protocol):
    """The part of `planning.DatasetPlan` that statistics read."""

    @property
    def columns(self) -> Columns: ...
    @property
    def is_baseline(self) -> bool: ...
    @property
    def is_gated(self) -> bool: ...
    @property
    def is_weighted(self) -> bool: ...


class RunPlanView(Protocol):
    """The part of `planning.RunPlan` that statistics read. `planning` imports this package, not the reverse."""

    @property
    def config(self) -> Config: ...
    @property
    def as_of(self) -> date: ...
    @property
    def datasets(self) -> Mapping[str, DatasetPlanView]: ...
    @property
    def metrics(self) -> tuple[Metric, ...]: ...
    @property
    def include_diagnostic_tables(self) -> bool: ...

    def get_max_curve_points(self, group_count: int) -> int | None: ...


@dataclass(eq=False, kw_only=True)
class StatisticContext:
    """One model or class in one grouping of one dataset, and the statistics computed for it so far."""

    plan: RunPlanView
    dataset: ValidatedDataset
    executor: Executor
    grouping: Grouping
    score_spec: ScoreSpec
    threshold: float | None
    baseline: Baseline | None
    requested_columns: frozenset[str]
    """The columns that the run's metrics and statistics read. A statistic may omit its other columns."""
    previous: Sequence[StatisticContext] = ()
    """The finished contexts of this grouping: the earlier models or classes, champion first."""
    keep_row_indices: bool = False
    columns: dict[str, pl.Series] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    shared_cache: dict[str, Any] = field(default_factory=dict)
    """Intermediate results that all models or classes of this grouping share."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """Intermediate results of this model or class."""

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def as_of(self) -> date:
        return self.plan.as_of

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.plan.metrics

    @property
    def dataset_plan(self) -> DatasetPlanView:
        return self.plan.datasets[self.dataset.summary.name]

    @property
    def score_index(self) -> ScoreIndex:
        """The rows in score order. They are sorted on first use."""
        return self.get_cached(_build_score_index)

    @property
    def threshold_table(self) -> ThresholdTable:
        return self.get_cached(_build_threshold_table)

    @property
    def has_clusters(self) -> bool:
        return self.dataset.cluster_count > 0

    @property
    def decision_rule(self) -> DecisionRule:
        """`columns.prediction` is the champion's decision. Challengers are flagged by their thresholds."""
        return DecisionRule(
            self.score_spec, self.threshold, Role.PREDICTION in self.dataset.roles and not self.previous
        )

    @property
    def chunks_with_units(self) -> list[tuple[ResultHandle[Chunk], ResultHandle[list[UnitBlock]]]]:
        """Executor items that pair each chunk with its independent units in this grouping."""
        if "unit_blocks" not in self.shared_cache:
            blocks = self.executor.map_persist(build_unit_blocks, self.dataset.chunks, self.grouping)
            self.shared_cache["unit_blocks"] = blocks
        return list(zip(self.dataset.chunks, self.shared_cache["unit_blocks"], strict=True))

    def sum_row_terms(self, compute_terms: TermFunction, *args: Any) -> RowSums:
        """Sum the arrays that `compute_terms(RowBlock, *args)` returns, in one pass over all rows, labelled or not."""
        arguments = (self.decision_rule, self.grouping, compute_terms, *args)
        totals = sum_counts(self.executor.map_collect(sum_chunk_terms, self.chunks_with_units, *arguments))
        return RowSums(totals["sums"].T, totals["products"].T, totals["labelled_units"])

    @cached_property
    def keys(self) -> pl.DataFrame:
        """The six key columns, with one row per group."""
        names = {"dataset": self.dataset.summary.name, "model": self.score_spec.model, "class": self.score_spec.class_}
        return self.grouping.keys.with_columns(pl.lit(name, pl.String).alias(key) for key, name in names.items())

    @property
    def frame(self) -> pl.DataFrame:
        """`keys` and the columns computed so far, which include all that the current statistic `requires`."""
        return self.keys.hstack(list(self.columns.values()))

    def get_cached[R](self, compute: Callable[[StatisticContext], R]) -> R:
        """Return `compute(self)`, which is evaluated once for this model or class."""
        if compute not in self.cache:
            self.cache[compute] = compute(self)
        return cast(R, self.cache[compute])

    def is_requested(self, metric_name: str) -> bool:
        """Whether a gate, `extra_metrics` or the caller names the metric, its change or a metric derived from it."""
        names = {*self.config.extra_metrics, *(gate.metric for gate in self.config.policy.all_gates)}
        named = [metric for metric in self.metrics if metric.name in names or not self.plan.include_diagnostic_tables]
        while named:
            metric = named.pop()
            if metric.name in (metric_name, f"{metric_name}_change"):
                return True
            named += metric.depends_on
        return False


def _build_score_index(context: StatisticContext) -> ScoreIndex:
    return ScoreIndex(
        context.dataset,
        context.score_spec,
        context.grouping,
        context.executor,
        keep_row_indices=context.keep_row_indices,
    )


def _build_threshold_table(context: StatisticContext) -> ThresholdTable:
    return context.score_index.build_threshold_table()
