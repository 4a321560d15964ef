"""Sums of products over a group's independent units, from which robust variances follow.

A unit is a row or, in a clustered dataset, the rows of one cluster within the group. Clustered datasets must have
passed through `colocate_clusters`, so that these sums add across blocks and chunks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocreport.dataset import Chunk, CodeArray, Role
from rocreport.ranking.grouping import Grouping
from rocreport.ranking.segmented_array import BLOCK_LENGTH, Floats, Ints

_UNIT_BLOCK_LENGTH = BLOCK_LENGTH // 2


@dataclass(frozen=True)
class UnitBlock:
    """Consecutive rows of a chunk that hold whole clusters. Its units are numbered in the order of their groups."""

    rows: slice
    unit_of_row: NDArray[np.unsignedinteger[Any]]
    unit_count: int
    groups: CodeArray
    """The groups that have rows in the block, ascending."""
    group_starts: Ints
    """The first unit of each of `groups`."""

    def sum_by_unit(self, row_values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.unit_of_row, row_values, self.unit_count), np.float64)

    def sum_by_category(self, categories: NDArray[Any], category_count: int, weights: Floats | None) -> Floats:
        """Return the sum of `weights`, or the row count, per (category, unit)."""
        cells = categories * np.intp(self.unit_count) + self.unit_of_row
        sums = np.bincount(cells, weights, category_count * self.unit_count)
        return np.asarray(sums, np.float64).reshape(category_count, self.unit_count)

    def add_to_groups(self, totals: Floats, unit_values: NDArray[Any]) -> None:
        """Add each group's sum of `unit_values` to `totals`, which has one entry per group of the grouping."""
        totals[self.groups] += np.add.reduceat(unit_values, self.group_starts, dtype=np.float64)

    def add_products(self, totals: Floats, unit_sums: Sequence[Floats] | Floats) -> None:
        """Add the products of each pair of `unit_sums` to `totals`, whose shape is (term, term, group)."""
        nonzero = [index for index, sums in enumerate(unit_sums) if sums.any()]
        for position, first in enumerate(nonzero):
            for second in nonzero[position:]:
                self.add_to_groups(totals[first, second], unit_sums[first] * unit_sums[second])
                totals[second, first, self.groups] = totals[first, second, self.groups]


def build_unit_blocks(chunk: Chunk, grouping: Grouping) -> list[UnitBlock]:
    """Split `chunk` into blocks that fit the CPU cache, and number the units of each."""
    groups, clusters = grouping.get_group_indices(chunk), chunk.arrays.get(Role.CLUSTER)
    if clusters is None:
        clusters = np.arange(groups.size)
    block_starts = np.unique(np.searchsorted(clusters, clusters[::_UNIT_BLOCK_LENGTH]))
    blocks = []
    for start, stop in pairwise([*block_starts.tolist(), groups.size]):
        order = np.argsort(groups[start:stop], kind="stable")
        sorted_groups, sorted_clusters = groups[start:stop].take(order), clusters[start:stop].take(order)
        starts_group = np.append(True, sorted_groups[1:] != sorted_groups[:-1])
        starts_unit = starts_group.copy()
        starts_unit[1:] |= sorted_clusters[1:] != sorted_clusters[:-1]
        units = np.cumsum(starts_unit) - 1
        unit_of_row = np.empty(stop - start, np.uint32)
        unit_of_row[order] = units
        first_rows = np.flatnonzero(starts_group)
        blocks.append(
            UnitBlock(slice(start, stop), unit_of_row, int(units[-1]) + 1, sorted_groups[first_rows], units[first_rows])
        )
    return blocks
