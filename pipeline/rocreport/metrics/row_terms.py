"""Weighted sums of per-row terms, with the products that give their weighted, cluster-robust variances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocreport.dataset import UNLABELLED, Chunk, CodeArray, Role
from rocreport.ranking import Grouping, ScoreSpec
from rocreport.ranking.segmented_array import Floats
from rocreport.ranking.shard import Counts, get_row_weights
from rocreport.ranking.unit_sums import UnitBlock


@dataclass(frozen=True)
class RowBlock:
    """Some rows of one model or class, as arrays of equal length."""

    scores: Floats
    is_positive: NDArray[np.bool]
    is_labelled: NDArray[np.bool]
    is_flagged: NDArray[np.bool]
    """The logged prediction or the decision at the threshold. All false if there is neither."""
    groups: CodeArray


type TermFunction = Callable[..., Sequence[NDArray[Any]]]
"""Maps a `RowBlock`, and further arguments, to arrays with one value per row. It must be picklable."""


@dataclass(frozen=True)
class RowSums:
    """The sums of K terms. A unit is a cluster or, in a dataset without clusters, a row."""

    sums: Floats
    """The weighted sum per (group, term)."""
    products: Floats
    """Per (group, term, term): the sum over units of the product of the unit's two weighted sums.

    For centered terms this is the covariance matrix of `sums`.
    """
    labelled_units: Floats
    """The number of units per group that have a labelled row."""


@dataclass(frozen=True)
class DecisionRule:
    """How the rows of one model or class are flagged: by `columns.prediction`, by `threshold`, or not at all."""

    score_spec: ScoreSpec
    threshold: float | None
    uses_prediction: bool = False

    def compute_flags(self, chunk: Chunk, rows: slice) -> NDArray[np.bool]:
        if self.uses_prediction:
            return chunk.arrays[Role.PREDICTION][rows]
        scores = chunk.scores[self.score_spec.columns[0][0]][rows]
        if self.threshold is None:
            return np.zeros(scores.size, dtype=bool)
        return self.score_spec.to_keys(scores) <= self.score_spec.to_keys(self.threshold)


def sum_chunk_terms(
    item: tuple[Chunk, list[UnitBlock]],
    rule: DecisionRule,
    grouping: Grouping,
    compute_terms: TermFunction,
    *args: Any,
) -> Counts:
    """Return one chunk's part of the fields of `RowSums`, with the group as the last axis."""
    chunk, blocks = item
    ((column, positive_label),) = rule.score_spec.columns
    groups, has_clusters = grouping.get_group_indices(chunk), Role.CLUSTER in chunk.arrays

    def build_row_block(rows: slice) -> RowBlock:
        scores, labels = np.asarray(chunk.scores[column][rows], np.float64), chunk.label[rows]
        flags = rule.compute_flags(chunk, rows)
        return RowBlock(scores, labels == positive_label, labels != UNLABELLED, flags, groups[rows])

    term_count = len(compute_terms(build_row_block(slice(0)), *args))
    sums, products = np.zeros((term_count, grouping.size)), np.zeros((term_count, term_count, grouping.size))
    labelled_units = np.zeros(grouping.size)
    for block in blocks:
        rows, weights = build_row_block(block.rows), get_row_weights(chunk, block.rows).get("")
        unit_sums = [
            block.sum_by_unit(term if weights is None else term * weights) for term in compute_terms(rows, *args)
        ]
        for totals, values in zip(sums, unit_sums, strict=True):
            block.add_to_groups(totals, values)
        labelled = block.sum_by_unit(rows.is_labelled) > 0
        if has_clusters or chunk.count is None:
            block.add_to_groups(labelled_units, labelled)
        else:  # A row with a count stands for that many independent rows.
            counts = block.sum_by_unit(chunk.count[block.rows])
            block.add_to_groups(labelled_units, labelled * counts)
            unit_sums = [values / np.sqrt(counts) for values in unit_sums]
        block.add_products(products, unit_sums)
    return {"sums": sums, "products": products, "labelled_units": labelled_units}
