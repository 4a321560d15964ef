"""Runs the scheduled statistics for one grouping of one dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

import rocreport.analysis.table_statistics  # noqa: F401
from rocreport.dataset import ValidatedDataset
from rocreport.execution import Executor
from rocreport.metrics import Metric
from rocreport.metrics.baseline import Baseline
from rocreport.metrics.evaluation import list_input_columns
from rocreport.metrics.statistic import (
    Statistic,
    StatisticContext,
    StatisticOutput,
    StatisticSchedule,
    resolve_statistics,
)
from rocreport.planning import RunPlan
from rocreport.ranking import Grouping, ScoreSpec
from rocreport.results.schemas import COMPUTED_SCHEMAS, KEYS


@dataclass(frozen=True)
class DatasetContext:
    """What all groupings of one dataset have in common."""

    plan: RunPlan
    dataset: ValidatedDataset
    score_specs: Sequence[ScoreSpec]
    groupings: Sequence[Grouping]
    thresholds: Mapping[str, float]
    baseline: Baseline | None
    executor: Executor

    @cached_property
    def score_metrics(self) -> list[Metric]:
        """The metrics of a single model or class."""
        return [metric for metric in self.plan.metrics if "classes" not in metric.requirements]

    @cached_property
    def class_summary_metrics(self) -> list[Metric]:
        """The metrics of all classes together."""
        return [metric for metric in self.plan.metrics if "classes" in metric.requirements or metric.in_class_summary]

    @cached_property
    def class_summary_schedule(self) -> StatisticSchedule:
        if not self.plan.is_multiclass:
            return StatisticSchedule({})
        columns = frozenset().union(*map(list_input_columns, self.class_summary_metrics))
        return resolve_statistics(columns, "all_classes", include_tables=self.plan.include_diagnostic_tables)

    @cached_property
    def score_schedule(self) -> StatisticSchedule:
        """The statistics of each model or class, including those that the class summary reads."""
        columns = set[str]().union(*map(list_input_columns, self.score_metrics))
        for statistic, requested in self.class_summary_schedule.columns.items():
            columns.update(requested if statistic.scope == "dataset" else statistic.class_requires)
        return resolve_statistics(columns, "score", include_tables=self.plan.include_diagnostic_tables)


@dataclass(frozen=True)
class GroupStatistics:
    """The statistics of one model or class in one grouping."""

    frame: pl.DataFrame
    """The keys and the columns that metrics read, with one row per group."""
    tables: Mapping[str, pl.DataFrame]


def compute_statistics(dataset_context: DatasetContext, grouping: Grouping) -> list[GroupStatistics]:
    """Return the statistics of each model or class. In a multiclass run, those of all classes together come first."""
    finished: list[StatisticContext] = []
    shared_cache: dict[str, Any] = {}

    def run_schedule(score_spec: ScoreSpec, schedule: StatisticSchedule) -> StatisticContext:
        context = StatisticContext(
            plan=dataset_context.plan,
            dataset=dataset_context.dataset,
            executor=dataset_context.executor,
            grouping=grouping,
            score_spec=score_spec,
            threshold=dataset_context.thresholds.get(score_spec.name),
            baseline=dataset_context.baseline,
            requested_columns=schedule.requested_columns,
            previous=tuple(finished),
            shared_cache=shared_cache,
        )
        _run_statistics(context, schedule)
        return context

    for score_spec in dataset_context.score_specs:
        finished.append(run_schedule(score_spec, dataset_context.score_schedule))
    if dataset_context.plan.is_multiclass:
        columns = tuple(column for score_spec in dataset_context.score_specs for column in score_spec.columns)
        pooled_spec = replace(dataset_context.score_specs[0], class_=None, columns=columns, single_precision=False)
        finished.insert(0, run_schedule(pooled_spec, dataset_context.class_summary_schedule))
    return [GroupStatistics(context.frame, context.tables) for context in finished]


def _run_statistics(context: StatisticContext, schedule: StatisticSchedule) -> None:
    """Fill `context.columns` and `context.tables`, then release the sorted rows."""
    applicable = {statistic for statistic in schedule.columns if statistic.applies(context)}
    is_pooled = len(context.score_spec.columns) > 1
    context.keep_row_indices = (context.has_clusters and not is_pooled) or any(
        statistic.needs_row_indices for statistic in applicable
    )
    for statistic, requested in schedule.columns.items():
        if statistic.scope == "dataset" and context.previous:
            first_columns = context.previous[0].columns
            output = StatisticOutput(
                {name: first_columns[name] for name in first_columns if name in statistic.provides}
            )
        elif statistic in applicable:
            output = statistic.compute(context)
        else:
            output = StatisticOutput(dict.fromkeys(sorted(requested)))
        _store_output(context, statistic, output, requested)
    context.cache.clear()


def _store_output(
    context: StatisticContext, statistic: Statistic, output: StatisticOutput, requested: frozenset[str]
) -> None:
    """Check `output` against the declaration of `statistic`, and add it to `context`. A None column is all null."""
    columns = output.columns.to_dict() if isinstance(output.columns, pl.DataFrame) else output.columns
    undeclared = [name for name in columns if name not in statistic.provides]
    undeclared += [name for name in output.tables if name not in statistic.tables]
    missing = sorted(requested - columns.keys())
    if undeclared or missing:
        raise ValueError(f"Statistic {statistic.name!r} returned undeclared {undeclared} and omitted {missing}.")
    for name, values in columns.items():
        if values is None:
            context.columns[name] = pl.Series(name, dtype=pl.Float64).clear(context.grouping.size)
        else:
            context.columns[name] = pl.Series(name, values)
    for name, rows in output.tables.items():
        values = [pl.col(column).cast(dtype) for column, dtype in COMPUTED_SCHEMAS[name].items() if column not in KEYS]
        keyed = context.keys.select(KEYS)[rows["group"]].hstack(rows.select(values))
        context.tables[name] = pl.concat([context.tables[name], keyed]) if name in context.tables else keyed
