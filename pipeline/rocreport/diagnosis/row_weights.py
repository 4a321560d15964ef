"""Weights, counts and clusters, reduced to the sums that the methods of this package need."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.dataset import Chunk, Role, ValidatedDataset
from rocreport.execution import Executor
from rocreport.ranking import Grouping
from rocreport.ranking.segmented_array import Floats
from rocreport.ranking.shard import get_row_weights

type Indices = NDArray[np.integer[Any]]
type RowSelection = NDArray[Any] | slice


@dataclass(frozen=True)
class RowWeights:
    """Arrays with an entry for each row. None stands for weights of 1, or for independent rows."""

    weights: Floats | None
    squares: Floats | None
    """The squared sampling weight times the row's count."""
    clusters: Indices | None

    @staticmethod
    def from_chunk(chunk: Chunk) -> RowWeights:
        weights = get_row_weights(chunk)
        return RowWeights(weights.get(""), weights.get("_square", weights.get("")), chunk.arrays.get(Role.CLUSTER))

    def take(self, rows: RowSelection) -> RowWeights:
        weights = None if self.weights is None else self.weights[rows]
        squares = weights if self.squares is None or self.squares is self.weights else self.squares[rows]
        return RowWeights(weights, squares, None if self.clusters is None else self.clusters[rows])

    def sum_by_cell(self, cells: Indices, cell_count: int) -> Floats:
        """Return the sums of the weights and of their squares in each cell, with shape (2, cell_count)."""
        weight_sums = np.bincount(cells, self.weights, cell_count)
        square_sums = weight_sums if self.squares is self.weights else np.bincount(cells, self.squares, cell_count)
        return np.array([weight_sums, square_sums], np.float64)

    def sum_by_cluster(self, groups: Indices) -> pl.DataFrame | None:
        """Return `weight` and `square` sums for each `group` and `cluster`, or None without clusters."""
        if self.clusters is None:
            return None
        rows = pl.DataFrame({"group": groups.astype(np.int64), "cluster": self.clusters})
        sums = {"weight": self.weights, "square": self.squares}
        rows = rows.with_columns(
            **{name: 1.0 if values is None else pl.Series(values) for name, values in sums.items()}
        )
        return rows.group_by("group", "cluster").sum()


def compute_cluster_inflation(cluster_sums: Iterable[pl.DataFrame | None], group_count: int) -> Floats:
    """Return each group's variance inflation if the rows of a cluster are identical, which bounds the true one.

    `cluster_sums` holds each chunk's result of `RowWeights.sum_by_cluster`.
    """
    inflation = np.ones(group_count)
    if frames := [frame for frame in cluster_sums if frame is not None]:
        clusters = pl.concat(frames).group_by("group", "cluster").sum().sort("group", "cluster")
        groups = clusters.group_by("group").agg(inflation=(pl.col("weight") ** 2).sum() / pl.col("square").sum())
        inflation[groups["group"].to_numpy()] = groups["inflation"].to_numpy()
    return inflation


def _sum_group_weights(chunk: Chunk, grouping: Grouping) -> tuple[Floats, pl.DataFrame | None]:
    row_weights, groups = RowWeights.from_chunk(chunk), grouping.get_group_indices(chunk)
    return row_weights.sum_by_cell(groups, grouping.size), row_weights.sum_by_cluster(groups)


def count_effective_rows(dataset: ValidatedDataset, grouping: Grouping, executor: Executor) -> tuple[Floats, Floats]:
    """Return each group's Kish effective sample size over its independent units, and its cluster inflation."""
    chunk_sums, cluster_sums = zip(*executor.map_collect(_sum_group_weights, dataset.chunks, grouping), strict=True)
    weight_sums, square_sums = np.sum(chunk_sums, axis=0)
    inflation = compute_cluster_inflation(cluster_sums, grouping.size)
    return divide_or_zero(weight_sums**2, square_sums * inflation), inflation


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Return the quotient where `denominator` is positive, and 0 elsewhere."""
    quotient = np.zeros(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)))
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
