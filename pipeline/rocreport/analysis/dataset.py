"""One dataset's rows of every output table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from rocreport.analysis.engine import DatasetContext, compute_statistics
from rocreport.dataset import RANKING_BYTES_PER_SCORE
from rocreport.metrics import Metric
from rocreport.metrics.evaluation import evaluate_metrics
from rocreport.results.schemas import create_empty_table


@dataclass(frozen=True)
class DatasetResult:
    tables: dict[str, pl.DataFrame]
    """`metrics` also has the columns that gates read. A table without rows may be absent."""
    groups: list[pl.DataFrame]
    """For each model or class: the keys and the statistics' columns, with one row per group."""


def _iter_metric_lists(context: DatasetContext) -> Iterator[list[Metric]]:
    """Yield the metrics to evaluate on each item that `compute_statistics` returns."""
    if context.plan.is_multiclass:
        yield context.class_summary_metrics
    yield [metric for metric in context.score_metrics if "challenger" not in metric.requirements]
    for _ in context.score_specs[1:]:
        yield context.score_metrics


def _estimate_grouping_bytes(context: DatasetContext) -> int:
    """Return the working memory of one grouping. A single chunk needs half, since its results are not spilled."""
    ranking_bytes = context.dataset.summary.rows_read * len(context.score_specs) * RANKING_BYTES_PER_SCORE
    return ranking_bytes if len(context.dataset.chunks) > 1 else ranking_bytes // 2


def analyze_dataset(context: DatasetContext) -> DatasetResult:
    """Compute the statistics of every grouping, and evaluate the run's metrics on them."""
    by_grouping = context.executor.map_threads(
        partial(compute_statistics, context), context.groupings, _estimate_grouping_bytes(context)
    )
    is_weighted = context.plan.datasets[context.dataset.summary.name].is_weighted
    table_parts: dict[str, list[pl.DataFrame]] = defaultdict(list, deciles=[create_empty_table("deciles")])
    group_frames = []
    for metrics, score_statistics in zip(_iter_metric_lists(context), zip(*by_grouping, strict=True), strict=True):
        groups = pl.concat([item.frame for item in score_statistics], how="diagonal_relaxed", rechunk=True)
        group_frames.append(groups)
        if metrics:
            table_parts["metrics"].append(evaluate_metrics(groups, metrics).with_columns(weighted=is_weighted))
        for item in score_statistics:
            for name, table in item.tables.items():
                table_parts[name].append(table)
    tables = {name: pl.concat(parts) for name, parts in table_parts.items()}
    return DatasetResult(tables, group_frames[1:] if context.plan.is_multiclass else group_frames)
