"""Loads a whole source in partitions that fit the executor, and reads it again if a batch assumed a wrong format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import polars as pl

from rocreport import exclusions
from rocreport.dataset import Role
from rocreport.execution import Executor, ResultHandle
from rocreport.ingest.batch import MAX_GROUPS, build_cardinality_issue
from rocreport.ingest.column_specs import ColumnSpec, DType
from rocreport.ingest.partition import Partition, load_partition
from rocreport.ingest.read_plan import DECIMAL_MARK, ReadPlan
from rocreport.ingest.statistics import IngestStatistics
from rocreport.ingest.user_schema_checks import check_retained_rows
from rocreport.issues import DataIssue, FatalReadError, IssueCollector
from rocreport.messages import Message
from rocreport.parsing.numbers import SCORE_SCALES
from rocreport.readers.base import Split
from rocreport.readers.buffering import PersistedSplit
from rocreport.readers.dispatch import OpenedSource, ReadContext, open_source
from rocreport.results.summary import ToleratedFailure

_SPLITS_PER_PARTITION = 8


@dataclass(frozen=True)
class LoadedSource:
    plan: ReadPlan
    collector: IssueCollector
    opened: OpenedSource
    partitions: list[ResultHandle[Partition]]
    """The partitions that have kept rows, in source order."""
    statistics: IngestStatistics
    all_partitions: list[ResultHandle[Partition]]
    row_counts: list[int]
    """The number of rows in each of `partitions`."""
    tolerated_failures: list[ToleratedFailure] = field(default_factory=list)

    def add_issues(self, *issues: DataIssue) -> None:
        self.collector.issues += issues

    def record_check(self, spec: ColumnSpec, message: Message) -> None:
        """Add a check on the column of `spec` to those that the summary lists."""
        self.statistics.checks[spec.name, message] = None


def load_source(
    plan: ReadPlan, frame: pl.DataFrame | None, context: ReadContext, collector: IssueCollector
) -> LoadedSource:
    """Load `frame` if it is given, and otherwise `plan.source`.

    Issues that permit further checks are added to `collector`. The others are raised as a `FatalReadError`.
    """
    opened = open_source(plan.source if frame is None else frame, plan.read_options, context, collector)
    # The plan is sent to workers, which need none of the source's credentials.
    public_source = plan.source.model_copy(update={"path": (), "sql": None, "storage_options": {}, "labels": None})
    return load_partitions(opened, replace(plan, source=public_source), collector, context.executor)


def load_partitions(
    opened: OpenedSource, plan: ReadPlan, collector: IssueCollector, executor: Executor
) -> LoadedSource:
    """Read the splits of `opened`, again for as long as a pass revises `plan`."""
    split_groups = group_splits(opened.splits, plan.bytes_per_row, executor)
    while True:
        partitions = executor.map_persist(load_partition, split_groups, plan, executor.memory_budget)
        partition_statistics, fatal_issues = zip(*executor.map_collect(_get_outcome, partitions), strict=True)
        if any(fatal_issues):
            raise FatalReadError(*next(filter(None, fatal_issues)))
        statistics = IngestStatistics.merge_all(partition_statistics)
        if (revised_plan := _revise_plan(plan, statistics)) == plan:
            break
        plan = revised_plan
        del partitions  # Release the first pass before the second allocates.

    collector.issues += [
        *statistics.issues,
        *_iter_format_issues(plan, statistics, opened.separators),
    ]
    if plan.user_schema and statistics.schema_rows:
        collector.issues += check_retained_rows(plan.user_schema, statistics.schema_rows)
    if cardinality_issues := [
        build_cardinality_issue(spec.name)
        for spec in plan.retained_specs
        if spec.dtype == DType.CATEGORY and len(statistics.kept_categories[spec.parsed_name]) > MAX_GROUPS
    ]:
        raise FatalReadError(*cardinality_issues)
    non_empty = [handle for handle, each in zip(partitions, partition_statistics, strict=True) if each.rows_kept]
    row_counts = [each.rows_kept for each in partition_statistics if each.rows_kept]
    return LoadedSource(plan, collector, opened, non_empty, statistics, partitions, row_counts)


def group_splits(
    splits: Sequence[Split | PersistedSplit], bytes_per_row: int, executor: Executor
) -> list[tuple[Any, ...]]:
    """Group `splits`, in order, into the fewest similar-sized partitions that fit the budget and occupy all workers."""
    max_rows = max(executor.memory_budget // bytes_per_row, 1)
    estimated_rows = sum(split.row_count for split in splits)
    min_partitions = 1
    # Near the limit an estimate is not sufficient, and `split_rows` returns exact row counts.
    if executor.worker_count > 1 or estimated_rows > max_rows // 2:
        split_rows = max(min(max_rows, estimated_rows // executor.worker_count) // _SPLITS_PER_PARTITION, 1)
        splits = [
            smaller
            for split in splits
            for smaller in ([split] if isinstance(split, PersistedSplit) else split.split_rows(split_rows))
        ]
        min_partitions = executor.worker_count
    total_rows = sum(split.row_count for split in splits)
    target_rows = total_rows / max(min_partitions, ceil(total_rows / max_rows))
    groups: list[list[Any]] = [[]]
    group_rows = assigned_rows = 0
    for split in splits:
        exceeds_budget = group_rows + split.row_count > max_rows
        exceeds_target = assigned_rows + split.row_count / 2 > target_rows * len(groups)
        if group_rows and split.row_count and (exceeds_budget or exceeds_target):
            groups.append([])
            group_rows = 0
        groups[-1].append(split.handle if isinstance(split, PersistedSplit) else split)
        group_rows += split.row_count
        assigned_rows += split.row_count
    return [tuple(group) for group in groups]


def _get_outcome(partition: Partition) -> tuple[IngestStatistics, tuple[DataIssue, ...]]:
    return partition.statistics, partition.fatal_issues


def build_score_order_issue(column_name: str, scope: str) -> DataIssue:
    """Return the issue for ordered categoricals that differ between `scope`, "files" or "datasets"."""
    return DataIssue(column_name, f"its ordered grades differ between {scope}", "List them in `columns.score_order`.")


def _revise_plan(plan: ReadPlan, statistics: IngestStatistics) -> ReadPlan:
    """Return the plan that `statistics`, from a complete pass with `plan`, show to be the right one."""
    corrected_formats = {
        setting: candidates.resolved_format
        for setting, candidates in statistics.merge_format_candidates().items()
        if candidates.resolved_format and candidates.assumed_formats != {candidates.resolved_format}
    }
    score_orders = dict(statistics.score_orders)
    if len(score_orders) < len(statistics.score_orders):
        names = [name for name, order in sorted(statistics.score_orders) if score_orders[name] != order]
        raise FatalReadError(build_score_order_issue(names[0], "files"))
    revised_plan = replace(
        plan,
        role_specs=tuple(
            replace(spec, levels=score_orders.get(spec.name, spec.levels)) if spec.role == Role.SCORE else spec
            for spec in plan.role_specs
        ),
        resolved_formats={**corrected_formats, **plan.resolved_formats},
        high_precision_scores=plan.high_precision_scores | statistics.high_precision_scores,
    )
    if revised_plan != plan:
        return revised_plan
    has_only_blank_labels = not statistics.rows_kept and statistics.exclusions[exclusions.NO_LABEL]
    return plan.without_label() if has_only_blank_labels else plan


def _iter_format_issues(
    plan: ReadPlan, statistics: IngestStatistics, separators: Collection[str]
) -> Iterator[DataIssue]:
    """Yield the issues of ambiguous or inconsistent values. `separators` are those of the source's CSV files."""
    merged_candidates = statistics.merge_format_candidates()
    if plan.source.decimal_mark:
        merged_candidates.pop(DECIMAL_MARK, None)
    elif ";" in separators and DECIMAL_MARK in merged_candidates:
        # Spreadsheets separate with semicolons where the decimal mark is a comma, so the point is no safe default.
        merged_candidates[DECIMAL_MARK].requires_evidence = True
    unresolved = {setting for setting, candidates in merged_candidates.items() if candidates.resolved_format is None}
    yield from (issue for setting, issue in statistics.ambiguity_issues if setting in unresolved)
    for spec in plan.get_specs(Role.SCORE):
        if {(spec.name, 4), (spec.name, 8)} <= statistics.score_item_sizes:
            advice = "A threshold is compared in the column's own precision, so write all files with one type."
            yield DataIssue(spec.name, "it is Float32 in some files and not in others", advice)
        if {(spec.name, scale) for scale in SCORE_SCALES} <= statistics.score_scales:
            description = "some scores have a % sign, and others lack it but are above 1"
            yield DataIssue(spec.name, description, "Write them all with the sign, or all without.")
