"""Chooses the cells to suppress. A cell is one group of one dataset.

The counts of a segmentation, a crossing or a window add up to those of each coarser one. These sums are linear
equations, so hiding only a small cell would let a reader solve for it. Complementary cells are hidden until no small
cell is determined by the equations, and no equation's hidden cells add up to a small cell.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.linalg import lsqr

type Dimensions = frozenset[str | None]
"""The columns that split a table. None stands for the window."""
type Coordinates = frozenset[tuple[str | None, str]]
"""A cell's value in each dimension of its table."""

_NULL_SPACE_TOLERANCE = 1e-7
_PROBE_COUNT = 2
"""Random vectors to project. An undetermined cell is missed only if it is near zero in each projection."""


@dataclass(frozen=True)
class Equation:
    """The cell `total` is the sum of the cells `parts`. All are indices into the cells."""

    total: int
    parts: Sequence[int]


def select_hidden_cells(
    cells: Sequence[Coordinates], row_counts: Sequence[NDArray[np.float64]], min_rows: int
) -> NDArray[np.bool_]:
    """Return a mask of the `cells` to hide: those with 1 to `min_rows` - 1 rows, and their complements.

    `row_counts` has one array over `cells` for each way of counting rows, such as scored and labelled.
    """
    equations, cell_count = _build_equations(cells)
    is_hidden = np.arange(cell_count) >= len(cells)  # No output shows the unlisted marginals.
    for counts in row_counts:
        rows = np.zeros(cell_count)
        rows[: len(cells)] = counts
        for equation in equations:
            if equation.total >= len(cells) and not rows[equation.total]:
                rows[equation.total] = rows[equation.parts].sum()
        is_small = (rows > 0) & (rows < min_rows)
        is_hidden |= is_small
        _add_complements(equations, rows, is_small, is_hidden, min_rows)
    return is_hidden[: len(cells)]


def _build_equations(cells: Sequence[Coordinates]) -> tuple[list[Equation], int]:
    """Return the equations, the finest tables first, and the number of cells with the unlisted marginals added.

    Two crossings that share a column both add up to that column's marginal, even if no table lists it.
    """
    indices = {cell: index for index, cell in enumerate(cells)}
    tables: dict[Dimensions, list[Coordinates]] = defaultdict(list)
    for cell in cells:
        tables[frozenset(dimension for dimension, _ in cell)].append(cell)
    marginals = set(tables)
    while new_marginals := {first & second for first, second in combinations(marginals, 2)} - marginals:
        marginals |= new_marginals

    equations = []
    for dimensions in sorted(marginals, key=_get_order, reverse=True):
        for coarser in sorted((marginal for marginal in marginals if marginal < dimensions), key=_get_order):
            parts_by_total = defaultdict(list)
            for cell in tables[dimensions]:
                parts_by_total[frozenset(pair for pair in cell if pair[0] in coarser)].append(indices[cell])
            for total, parts in parts_by_total.items():
                if total not in indices:
                    indices[total] = len(indices)
                    tables[coarser].append(total)
                equations.append(Equation(indices[total], parts))
    return equations, len(indices)


def _get_order(dimensions: Dimensions) -> tuple[int, list[str]]:
    return len(dimensions), sorted(map(repr, dimensions))


def _add_complements(
    equations: Sequence[Equation],
    rows: NDArray[np.float64],
    is_small: NDArray[np.bool_],
    is_hidden: NDArray[np.bool_],
    min_rows: int,
) -> None:
    """Extend `is_hidden` in place. Empty cells are ignored: their counts are known to be zero."""
    relevant = [(equation.total, np.array(equation.parts)[rows[equation.parts] > 0]) for equation in equations]
    relevant = [(total, parts) for total, parts in relevant if parts.size]
    while is_small.any():
        # Prefer cells that are hidden anyway: each pass sees the cells that earlier equations added.
        hidden_count = is_hidden.sum()
        for total, parts in relevant:
            while not is_hidden[total] and _is_remainder_revealing(parts[is_hidden[parts]], rows, min_rows):
                if not _hide_smallest(parts, rows, is_hidden):
                    break
        if is_hidden.sum() > hidden_count:
            continue
        is_determined = _find_determined_cells(relevant, is_hidden)
        if not (is_determined & is_small).any():
            return
        _hide_neighbors(relevant, rows, is_determined, is_hidden)
        if is_hidden.sum() == hidden_count:
            return


def _is_remainder_revealing(hidden_parts: NDArray[np.int64], rows: NDArray[np.float64], min_rows: int) -> bool:
    """Return whether a visible total minus its visible parts gives the counts of fewer than `min_rows` rows."""
    return bool(0 < rows[hidden_parts].sum() < min_rows)


def _hide_smallest(candidates: NDArray[np.int64], rows: NDArray[np.float64], is_hidden: NDArray[np.bool_]) -> bool:
    visible = candidates[~is_hidden[candidates]]
    if visible.size:
        is_hidden[visible[np.argmin(rows[visible])]] = True
    return bool(visible.size)


def _hide_neighbors(
    equations: Sequence[tuple[int, NDArray[np.int64]]],
    rows: NDArray[np.float64],
    is_determined: NDArray[np.bool_],
    is_hidden: NDArray[np.bool_],
) -> None:
    """Hide one more cell in each equation with a single unknown or, failing that, in one with a determined cell."""
    members = [np.append(parts, total) for total, parts in equations]
    single_unknown = [cells for cells in members if is_hidden[cells].sum() == 1 and is_determined[cells].any()]
    if any([_hide_smallest(cells, rows, is_hidden) for cells in single_unknown if is_hidden[cells].sum() == 1]):  # noqa: C419
        return
    for cells in members:
        if is_determined[cells].any() and _hide_smallest(cells[:-1], rows, is_hidden):
            return
    for cells in members:
        if is_determined[cells].any() and _hide_smallest(cells, rows, is_hidden):
            return


def _find_determined_cells(
    equations: Sequence[tuple[int, NDArray[np.int64]]], is_hidden: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the hidden cells that are zero throughout the null space of the equations."""
    members = [np.append(parts, total) for total, parts in equations]
    columns = np.concatenate(members)
    equation_indices = np.repeat(np.arange(len(members)), [cells.size for cells in members])
    signs = np.where(np.diff(equation_indices, append=-1) != 0, -1.0, 1.0) * is_hidden[columns]
    matrix = coo_array((signs, (equation_indices, columns)), shape=(len(members), is_hidden.size)).tocsr()
    matrix.eliminate_zeros()
    is_determined = is_hidden.copy()
    for probe in np.random.default_rng(0).normal(size=(_PROBE_COUNT, is_hidden.size)):
        row_space_part = lsqr(matrix, matrix @ probe, atol=1e-14, btol=1e-14, conlim=0)[0]
        is_determined &= np.abs(probe - row_space_part) < _NULL_SPACE_TOLERANCE
    return is_determined
