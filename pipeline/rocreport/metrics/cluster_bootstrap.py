"""A bootstrap that draws whole clusters. Rows are not sorted again: each replicate reweights the table's cells."""

import numpy as np
import polars as pl

from rocreport.dataset import Chunk, Role
from rocreport.metrics.ranking_variance import get_row_cells
from rocreport.metrics.statistic import StatisticContext
from rocreport.ranking.placements import split_cell_values
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray, compute_offsets
from rocreport.ranking.shard import get_row_weights
from rocreport.ranking.threshold_table import ThresholdTable


def _sum_resampled_cells(
    item: tuple[Chunk, Ints], cell_count: int, cluster_count: int, seed: int, replicates: range
) -> Floats:
    """Return one chunk's weight per (replicate, cell). Every chunk and grouping draws the same clusters."""
    chunk, cells = item
    cells, weights = cells.astype(np.intp), get_row_weights(chunk).get("", 1.0)
    sums = np.empty((len(replicates), cell_count))
    for index, replicate in enumerate(replicates):
        drawn = np.random.default_rng((seed, replicate)).integers(cluster_count, size=cluster_count)
        multiplicities = np.bincount(drawn, minlength=cluster_count).take(chunk.arrays[Role.CLUSTER])
        sums[index] = np.bincount(cells, multiplicities * weights, cell_count)
    return sums


def resample_clusters(context: StatisticContext, replicates: range) -> ThresholdTable:
    """Return a threshold table with one group per (replicate, group of `context`)."""
    thresholds = context.threshold_table.thresholds
    items = list(zip(context.dataset.chunks, context.get_cached(get_row_cells), strict=True))
    arguments = (3 * thresholds.keys.size + 1, context.dataset.cluster_count, context.config.uncertainty.seed)
    cell_sums = np.asarray(sum(context.executor.map_collect(_sum_resampled_cells, items, *arguments, replicates)))
    positive, gap, tied = (values.ravel() for values in split_cell_values(cell_sums))
    sizes = np.tile(thresholds.sizes, len(replicates))
    increments = pl.DataFrame({"group": np.repeat(np.arange(sizes.size), sizes), "tp": positive, "fp": gap + tied})
    cumulative = increments.set_sorted("group").select(pl.col("tp", "fp").cum_sum().over("group"))
    tp, fp = cumulative["tp"].to_numpy(), cumulative["fp"].to_numpy()
    return ThresholdTable(SegmentedArray(tp, compute_offsets(sizes)), {"tp": tp, "fp": fp, "fp_before": fp - tied})
