"""Each row's placement: the share of the other class that it is ranked correctly against, a tie counting half.

The mean placement of either class is the group's AUC. These functions need a `ScoreIndex` with `keep_row_indices`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.dataset import Chunk
from rocreport.execution import ResultHandle
from rocreport.ranking.score_index import ScoreIndex
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray, iter_blocks, sum_between_offsets
from rocreport.ranking.shard import ClassSegments, Shard, get_row_weights
from rocreport.ranking.threshold_table import ThresholdTable

RowValues = list[ResultHandle[NDArray[Any]]]
"""For each chunk, one value per row, in the order of its rows."""


class _PlacementLevels(NamedTuple):
    """The placement of the positives at each threshold, and of the negatives before it and tied with it."""

    thresholds: SegmentedArray
    positive: NDArray[Any]
    negative: NDArray[Any]

    @staticmethod
    def from_table(table: ThresholdTable) -> _PlacementLevels:
        tp, tp_before = table.counts["tp"], table.get_previous_counts("tp")
        positives, negatives = (
            table.thresholds.repeat_per_group(np.where(total > 0, total, 1))
            for total in map(table.get_totals, ("tp", "fp"))
        )
        positive = 1 - (table.counts["fp"] + table.counts["fp_before"]) / 2 / negatives
        negative = np.column_stack([tp_before / positives, (tp + tp_before) / 2 / positives]).ravel()
        return _PlacementLevels(table.thresholds, positive, negative)


def _iter_sorted_placements(shard: Shard, levels: _PlacementLevels) -> Iterator[tuple[ClassSegments, Ints, Floats]]:
    """Yield the negatives and then the positives, each with its row indices and placements in key order."""
    for segments, values, ends in (
        (shard.fp, levels.negative, np.column_stack(shard.fp.find_equal_range(levels.thresholds)).ravel()),
        (shard.tp, levels.positive, shard.tp.search_sorted(levels.thresholds, "right")),
    ):
        assert segments.row_indices is not None
        yield segments, segments.row_indices, np.repeat(values, np.diff(ends, prepend=0))


def _scatter_placements(shard: Shard, levels: _PlacementLevels) -> Floats:
    placements = np.zeros(sum(segments.keys.size for segments in shard), levels.positive.dtype)
    for _, row_indices, sorted_placements in _iter_sorted_placements(shard, levels):
        placements[row_indices] = sorted_placements
    return placements


def compute_row_placements(score_index: ScoreIndex, table: ThresholdTable) -> RowValues:
    return score_index.executor.map_persist(_scatter_placements, score_index.shards, _PlacementLevels.from_table(table))


def compute_row_cells(score_index: ScoreIndex, table: ThresholdTable) -> RowValues:
    """Return each row's cell of `table`, as an index into the result of `stack_cell_values`."""
    row_count = table.thresholds.keys.size
    cells = np.arange(1, 3 * row_count + 1, dtype=np.min_scalar_type(3 * row_count + 1))
    levels = _PlacementLevels(table.thresholds, cells[2 * row_count :], cells[: 2 * row_count])
    return score_index.executor.map_persist(_scatter_placements, score_index.shards, levels)


def stack_cell_values(positive: Floats, gap: Floats, tied: Floats) -> Floats:
    """Return one value per cell, given one per row of the threshold table. Unlabelled rows get 0."""
    return np.concatenate([[0.0], np.column_stack([gap, tied]).ravel(), positive])


def split_cell_values(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Invert `stack_cell_values` along the last axis of `values`."""
    first_positive = 1 + 2 * (values.shape[-1] // 3)
    return values[..., first_positive:], values[..., 1:first_positive:2], values[..., 2:first_positive:2]


def _sum_squared_differences(item: tuple[Chunk, Shard, Floats], levels: _PlacementLevels) -> Floats:
    chunk, shard, champion_placements = item
    sums = []
    for segments, row_indices, sorted_placements in _iter_sorted_placements(shard, levels):
        for block in iter_blocks(row_indices.size):
            sorted_placements[block] = (sorted_placements[block] - champion_placements.take(row_indices[block])) ** 2
            if row_weights := get_row_weights(chunk, row_indices[block]):
                sorted_placements[block] *= row_weights.get("_square", row_weights[""])
        sums.append(sum_between_offsets(sorted_placements, segments.starts))
    return np.array(sums)


def sum_paired_squares(
    score_index: ScoreIndex, table: ThresholdTable, champion_placements: RowValues, mean_difference: Floats
) -> tuple[Floats, Floats]:
    """Return, for each group's positives and negatives, the sum of squares of the centered placement differences."""
    items = list(zip(score_index.dataset.chunks, score_index.shards, champion_placements, strict=True))
    thresholds, positive, negative = _PlacementLevels.from_table(table)
    centered = _PlacementLevels(
        thresholds,
        positive - thresholds.repeat_per_group(mean_difference),
        negative - np.repeat(thresholds.repeat_per_group(mean_difference), 2),
    )
    negatives, positives = np.sum(
        list(score_index.executor.map_collect(_sum_squared_differences, items, centered)), axis=0
    )
    return positives, negatives


def _sum_placements_by_label(item: tuple[Chunk, Shard], levels: _PlacementLevels, class_count: int) -> Floats:
    chunk, shard = item
    segments, row_indices, sorted_placements = next(_iter_sorted_placements(shard, levels))
    cell = segments.repeat_per_group(np.arange(segments.sizes.size) * class_count)
    cell += chunk.label.take(row_indices)
    sums = np.bincount(
        cell,
        sorted_placements if segments.weights is None else sorted_placements * segments.weights,
        segments.sizes.size * class_count,
    )
    return sums.astype(np.float64).reshape(-1, class_count)


def sum_placements_by_label(score_index: ScoreIndex, table: ThresholdTable, class_count: int) -> Floats:
    """Return the weighted sum of the negatives' placements per (group, true class)."""
    items = list(zip(score_index.dataset.chunks, score_index.shards, strict=True))
    sums: Floats = np.sum(
        list(
            score_index.executor.map_collect(
                _sum_placements_by_label, items, _PlacementLevels.from_table(table), class_count
            )
        ),
        axis=0,
    )
    return sums
