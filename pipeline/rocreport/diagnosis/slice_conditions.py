"""Conditions on a feature's bins, and their text."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.diagnosis.feature_bins import FIRST_VALUE_BIN, MISSING_BIN, FeatureBins

_MAX_RANGE_BINS = 12
"""A feature with more numeric bins gets one-sided ranges and single values only."""
_EDGE_TOLERANCE = 0.05
"""An edge may be rounded by this share of the distance to its nearest neighbor."""


class Condition(NamedTuple):
    text: str
    bin_mask: NDArray[np.bool]
    bound_count: int
    """2 for a two-sided range, else 1. The search prefers conditions with fewer bounds."""
    is_continuous: bool = False

    def add_margin(self) -> Condition:
        """Widen a range of a continuous feature by one bin on each side, where the true boundary may lie."""
        bin_mask = self.bin_mask.copy()
        if self.is_continuous:
            selected = np.flatnonzero(bin_mask)
            bin_mask[max(selected[0] - 1, FIRST_VALUE_BIN) : selected[-1] + 2] = True
        return self._replace(bin_mask=bin_mask)


def _format_number(number: np.float32) -> str:
    return np.format_float_positional(number, trim="-")


def round_edges(bins: FeatureBins) -> FeatureBins:
    """Return `bins` with each edge rounded to the fewest significant digits that barely move it."""
    edges = bins.numbers[np.isfinite(bins.numbers)]
    if bins.is_discrete or edges.size < 2:
        return bins
    gaps = np.diff(edges.astype(np.float64))
    tolerances = _EDGE_TOLERANCE * np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    rounded = bins.numbers.copy()
    rounded[np.isfinite(rounded)] = [
        next(short for digits in range(1, 18) if abs((short := float(f"{edge:.{digits}g}")) - edge) <= tolerance)
        for edge, tolerance in zip(edges.tolist(), tolerances, strict=True)
    ]
    return replace(bins, numbers=rounded)


def _format_range(name: str, bins: FeatureBins, start: int, stop: int) -> tuple[str, int]:
    """Return the text and the bound count of the condition that selects the numeric bins `start` to `stop - 1`."""
    upper = _format_number(bins.numbers[stop - 1])
    if bins.is_discrete and stop - start == 1:
        return f"{name} = {upper}", 1
    if start == 0:
        return f"{name} <= {upper}", 1
    lower = _format_number(bins.numbers[start if bins.is_discrete else start - 1])
    if stop == bins.numbers.size:
        return f"{name} {'>=' if bins.is_discrete else '>'} {lower}", 1
    return f"{lower} {'<=' if bins.is_discrete else '<'} {name} <= {upper}", 2


def list_conditions(name: str, bins: FeatureBins) -> list[Condition]:
    """Return the conditions on one feature: missing, each frequent text, and ranges of numbers."""
    bin_indices, number_count = np.arange(bins.bin_count), bins.numbers.size
    conditions = [Condition(f"{name} = (missing)", bin_indices == MISSING_BIN, 1)]
    for index, text in enumerate(bins.texts, FIRST_VALUE_BIN + number_count):
        conditions.append(Condition(f"{name} = {text}", bin_indices == index, 1))
    for start, stop in combinations(range(number_count + 1), 2):
        text, bound_count = _format_range(name, bins, start, stop)
        is_every_number = stop - start == number_count > 1
        if not is_every_number and (bound_count == 1 or number_count <= _MAX_RANGE_BINS or stop - start == 1):
            bin_mask = (bin_indices >= FIRST_VALUE_BIN + start) & (bin_indices < FIRST_VALUE_BIN + stop)
            conditions.append(Condition(text, bin_mask, bound_count, not bins.is_discrete))
    return conditions
