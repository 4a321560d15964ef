"""A stratified bootstrap that resamples the threshold table's counts, so that no replicate needs sorting."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rocreport.config.model import Uncertainty
from rocreport.messages import define_message
from rocreport.metrics.aggregates import aggregate_threshold_table, compute_auc, list_root_columns
from rocreport.metrics.cluster_bootstrap import resample_clusters
from rocreport.metrics.registry import NEGATIVE_ROWS, POSITIVE_ROWS, REGISTRY, Estimate, Metric
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.segmented_array import Floats, SegmentedArray, compute_offsets
from rocreport.ranking.shard import Counts
from rocreport.ranking.threshold_table import ThresholdTable
from rocreport.stats.intervals import MIN_STANDARD_ERROR, NO_INTERVAL_SINGLE_ROW

UNEVEN_WEIGHTS = define_message("no_interval_uneven_weights", "no interval: the weights are too uneven")
IDENTICAL_REPLICATES = define_message("no_interval_identical_replicates", "no interval: the replicates agree")

_BATCH_ROWS = 250_000
"""The approximate number of threshold-table rows, over all replicates, that are evaluated at once."""
_BYTES_PER_ROW = 200
_SUFFIXES = ("lower", "upper", "error")


@dataclass(frozen=True)
class _ReplicateRange:
    """Consecutive replicates of one group. `seed` depends only on the config, the group's keys and `replicates`."""

    group: int
    table_rows: slice
    replicates: slice
    seed: tuple[int, ...]

    @property
    def replicate_count(self) -> int:
        return int(self.replicates.stop - self.replicates.start)

    @property
    def table_row_count(self) -> int:
        return int(self.table_rows.stop - self.table_rows.start)


def _resample_cells(generator: np.random.Generator, cells: Counts, replicate_count: int) -> Floats:
    """Draw one class's rows with replacement, and return the weight per (replicate, cell).

    `cells` holds each cell's sum of weights, sum of squared weights and row count, keyed by suffix.
    """
    nonempty = np.flatnonzero(cells["_rows"])
    resampled = np.zeros((replicate_count, cells["_rows"].size))
    if not nonempty.size:
        return resampled
    weight_sums, squared_sums, row_counts = (cells[suffix][nonempty] for suffix in ("", "_square", "_rows"))
    total_rows = int(row_counts.sum())
    if total_rows < 4 * nonempty.size:  # Drawing rows is then faster than one binomial draw per cell.
        cell_of_row = np.repeat(np.arange(nonempty.size), row_counts.astype(np.int64))
        drawn_rows = generator.integers(total_rows, size=replicate_count * total_rows)
        drawn_cells = cell_of_row[drawn_rows].reshape(replicate_count, total_rows)
        drawn_cells += np.arange(replicate_count)[:, None] * nonempty.size
        draws = np.bincount(drawn_cells.ravel(), minlength=replicate_count * nonempty.size).reshape(replicate_count, -1)
    else:
        draws = generator.multinomial(total_rows, row_counts / total_rows, size=replicate_count)
    mean = weight_sums / row_counts
    resampled[:, nonempty] = draws * mean
    # Where weights differ within a cell, the drawn sum is a gamma variate with the same mean and variance.
    variance = squared_sums / row_counts - mean**2
    mixed = np.flatnonzero((row_counts > 1) & (mean > 0) & (variance > 1e-6 * mean**2))
    scale = variance[mixed] / mean[mixed]
    resampled[:, nonempty[mixed]] = generator.standard_gamma(draws[:, mixed] * (mean[mixed] / scale)) * scale
    return resampled


def _resample_counts(task: _ReplicateRange, increments: dict[str, Counts]) -> Counts:
    """Return the cumulative counts of the replicates in `task`, one threshold table after another."""
    generator, rows = np.random.default_rng(task.seed), task.table_rows
    positives = {suffix: counts["pos"][rows] for suffix, counts in increments.items()}
    negatives = {
        suffix: np.column_stack([counts["gap"][rows], counts["tied"][rows]]).ravel()
        for suffix, counts in increments.items()
    }
    tp = _resample_cells(generator, positives, task.replicate_count).cumsum(axis=1)
    fp = _resample_cells(generator, negatives, task.replicate_count).cumsum(axis=1)
    return {"tp": tp.ravel(), "fp": fp[:, 1::2].ravel(), "fp_before": fp[:, ::2].ravel()}


def _iter_batches(table: ThresholdTable, keys: pl.DataFrame, settings: Uncertainty) -> Iterator[list[_ReplicateRange]]:
    batch: list[_ReplicateRange] = []
    batch_rows = 0
    for group, key in enumerate(keys.select("segment_by", "segment", "window").iter_rows()):
        start, stop = table.thresholds.starts[group : group + 2].tolist()
        if start == stop:
            continue
        key_hash = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8])
        step = max(1, _BATCH_ROWS // (stop - start))
        for first in range(0, settings.bootstrap, step):
            replicates = slice(first, min(first + step, settings.bootstrap))
            batch.append(_ReplicateRange(group, slice(start, stop), replicates, (settings.seed, key_hash, first)))
            batch_rows += (stop - start) * batch[-1].replicate_count
            if batch_rows >= _BATCH_ROWS // 2:
                yield batch
                batch, batch_rows = [], 0
    if batch:
        yield batch


def evaluate_replicates(
    table: ThresholdTable, metrics: Sequence[Metric], fpr_limit: float | None, *, is_weighted: bool
) -> Floats:
    """Return the value per (group of `table`, metric). Each group of `table` is one replicate."""
    values = {metric.name: metric.build_estimate().value for metric in metrics}
    concordance = compute_auc(table)
    aggregates = aggregate_threshold_table(
        table, list_root_columns(values.values()), concordance["auc"], fpr_limit, is_weighted=is_weighted
    )
    inputs = concordance.with_columns(
        *aggregates,
        positives=table.get_totals("tp"),
        negatives=table.get_totals("fp"),
        fpr_limit=pl.lit(fpr_limit, pl.Float64),
    )
    return inputs.select(**values).to_numpy()


def _resample_rows(context: StatisticContext, metrics: Sequence[Metric]) -> Floats:
    """Return the value per (metric, group, replicate)."""
    table, settings, is_weighted = context.threshold_table, context.config.uncertainty, context.score_index.weighted
    increments = {
        suffix: table.compute_increments(suffix if is_weighted else "") for suffix in ("", "_square", "_rows")
    }
    values = np.zeros((len(metrics), context.grouping.size, settings.bootstrap))

    def evaluate_batch(batch: list[_ReplicateRange]) -> None:
        parts = [_resample_counts(task, increments) for task in batch]
        counts = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        replicate_counts = [task.replicate_count for task in batch]
        sizes = np.repeat([task.table_row_count for task in batch], replicate_counts)
        resampled = ThresholdTable(SegmentedArray(counts["tp"], compute_offsets(sizes)), counts)
        results = evaluate_replicates(resampled, metrics, context.config.policy.fpr_limit, is_weighted=is_weighted)
        for task, result in zip(batch, np.split(results, np.cumsum(replicate_counts)[:-1]), strict=True):
            values[:, task.group, task.replicates] = result.T

    batches = list(_iter_batches(table, context.grouping.keys, settings))
    context.executor.map_threads(evaluate_batch, batches, _BYTES_PER_ROW * _BATCH_ROWS)
    return values


def _resample_clusters(context: StatisticContext, metrics: Sequence[Metric]) -> Floats:
    """Return the value per (metric, group, replicate), which is NaN for a replicate that lacks a class."""
    replicate_count, fpr_limit = context.config.uncertainty.bootstrap, context.config.policy.fpr_limit
    batch_size = max(1, _BATCH_ROWS // (context.threshold_table.thresholds.keys.size + context.grouping.size))
    batches = []
    for first in range(0, replicate_count, batch_size):
        table = resample_clusters(context, range(first, min(first + batch_size, replicate_count)))
        batches.append(evaluate_replicates(table, metrics, fpr_limit, is_weighted=context.score_index.weighted))
    return np.concatenate(batches).reshape(replicate_count, context.grouping.size, len(metrics)).T


def _get_column_name(metric: Metric, suffix: str) -> str:
    return f"bootstrap_{metric.name}_{suffix}"


class _BootstrapColumns:
    """The interval and the standard error of every registered metric that is `resampled`."""

    def __contains__(self, column: object) -> bool:
        name, _, suffix = str(column).removeprefix("bootstrap_").rpartition("_")
        return suffix in _SUFFIXES and name in REGISTRY and column == _get_column_name(REGISTRY[name], suffix)


@statistic(provides=_BootstrapColumns(), applies=lambda context: context.config.uncertainty.bootstrap)
def bootstrap_intervals(context: StatisticContext) -> StatisticOutput:
    """The percentile interval and the standard error of each resampled metric."""
    settings = context.config.uncertainty
    metrics = [metric for metric in REGISTRY.values() if _get_column_name(metric, "error") in context.requested_columns]
    tail, ddof = (1 - settings.confidence) / 2, min(1, settings.bootstrap - 1)
    if context.has_clusters:
        values = _resample_clusters(context, metrics)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # For groups that lack a class.
            lower, upper = np.nanquantile(values, [tail, 1 - tail], axis=2)
            standard_error = np.nanstd(values, axis=2, ddof=ddof)
    else:
        values = _resample_rows(context, metrics)
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=2)
        standard_error = values.std(axis=2, ddof=ddof)
    return StatisticOutput(
        {
            _get_column_name(metric, suffix): by_metric[index]
            for index, metric in enumerate(metrics)
            for suffix, by_metric in zip(_SUFFIXES, (lower, upper, standard_error), strict=True)
        }
    )


def build_reported_estimate(metric: Metric) -> Estimate:
    """Return the metric's estimate. In a run with replicates, a `resampled` metric takes the bootstrap's interval."""
    estimate = metric.build_estimate()
    if not metric.resampled:
        return estimate
    lower, upper, standard_error = (pl.col(_get_column_name(metric, suffix)) for suffix in _SUFFIXES)
    has_enough_rows = (pl.coalesce("positive_clusters", POSITIVE_ROWS) != 1) & (
        pl.coalesce("negative_clusters", NEGATIVE_ROWS) != 1
    )
    note = pl.coalesce(
        pl.when(~has_enough_rows).then(NO_INTERVAL_SINGLE_ROW.to_expr()),
        pl.when(standard_error.is_nan()).then(UNEVEN_WEIGHTS.to_expr()),
        pl.when(upper - lower <= MIN_STANDARD_ERROR).then(IDENTICAL_REPLICATES.to_expr()),
    )
    with_replicates = pl.when(pl.col("replicates") > 0)
    return replace(
        estimate,
        lower=with_replicates.then(pl.when(note.is_null()).then(lower)).otherwise(estimate.lower),
        upper=with_replicates.then(pl.when(note.is_null()).then(upper)).otherwise(estimate.upper),
        standard_error=with_replicates.then(pl.when(has_enough_rows).then(standard_error)).otherwise(
            estimate.standard_error
        ),
        note=with_replicates.then(note).otherwise(estimate.note),
    )
