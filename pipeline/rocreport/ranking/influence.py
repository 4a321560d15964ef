"""The influence of each row on a ranking metric: the derivative of the metric with respect to the row's weight.

The weighted influences of a group's independent units, squared and summed, are the metric's linearized variance.
Rows in the same cell of the threshold table have the same influence. A group that lacks a class gives NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rocreport.ranking.segmented_array import Floats, SegmentedArray, sum_between_offsets
from rocreport.ranking.threshold_table import WEIGHT_TOLERANCE, ThresholdTable

_SLOPE_BANDWIDTH = 2.0
"""The half-width over which the ROC curve's slope is measured, in standard errors of the FPR."""


@dataclass(frozen=True)
class Influence:
    """For each row of a threshold table: the influence of its positives, its tied negatives and its gap."""

    positive: Floats
    tied: Floats
    gap: Floats
    within_cell_variance: Floats | float = 0.0
    """For each group: the variance from rows whose influence differs from that of their cell."""


class InfluenceCalculator:
    """Computes influences on one threshold table. Arrays have one entry per table row unless stated otherwise."""

    def __init__(self, table: ThresholdTable, fpr_limit: float | None) -> None:
        self._table, self._fpr_limit, self._starts = table, fpr_limit or 1.0, table.thresholds.starts
        self._repeat = table.thresholds.repeat_per_group
        self._columns = {column.name: column.to_numpy() for column in table.frame}

    def _sum_per_group(self, values: Floats) -> Floats:
        return sum_between_offsets(values, self._starts)

    def _subtract_mean(self, values: Floats) -> Floats:
        """Return the influence of each positive on the mean of `values` over its group's positives."""
        positives = self._columns["positives"]
        mean = self._repeat(self._sum_per_group(self._columns["pos"] * values)) / positives
        return np.asarray((values - mean) / positives)

    @cached_property
    def _rates(self) -> dict[str, Floats]:
        totals = {"tp": "positives", "tp_before": "positives", "fp": "negatives", "fp_before": "negatives"}
        return {name: self._columns[name] / self._columns[total] for name, total in totals.items()}

    def compute_row_variance(self, influence: Influence) -> Floats:
        """Return each group's variance with rows as the independent units, without `within_cell_variance`."""
        squares = self._columns["pos_square"] * influence.positive**2
        squares += self._columns["tied_square"] * influence.tied**2
        squares += self._columns["gap_square"] * influence.gap**2
        return self._sum_per_group(squares)

    def compute_auc(self) -> Influence:
        return self._compute_area(1.0)

    def compute_partial_auc(self) -> Influence:
        """The influence on the normalized partial AUC."""
        return self._compute_area(self._fpr_limit)

    def _compute_area(self, limit: float) -> Influence:
        """The influence on the mean TPR up to the FPR `limit`."""
        rates, negatives = self._rates, self._columns["negatives"]
        remaining, tied_share = (limit - rates["fp_before"]).clip(0), rates["fp"] - rates["fp_before"]
        outranked = np.where(remaining >= tied_share, remaining - tied_share / 2, remaining**2 / (2 * tied_share))
        tpr_at_limit = self._repeat(self._interpolate_tpr(np.full(self._table.group_count, limit)))
        gap = np.minimum(rates["tp_before"], tpr_at_limit)
        tied = np.minimum((rates["tp"] + rates["tp_before"]) / 2, tpr_at_limit)
        mean = self._repeat(self._sum_per_group(self._columns["gap"] * gap + self._columns["tied"] * tied)) / negatives
        scale = 1 / (limit * negatives)
        return Influence(self._subtract_mean(outranked / limit), (tied - mean) * scale, (gap - mean) * scale)

    def _interpolate_tpr(self, fpr: Floats) -> Floats:
        """Return each group's TPR at its `fpr`, on the ROC curve that crosses ties in a straight line."""
        rates = {name: SegmentedArray(np.nan_to_num(values), self._starts) for name, values in self._rates.items()}
        rows = rates["fp"].search_sorted(SegmentedArray.from_matrix(fpr[:, None]), "right")
        rows = np.minimum(rows, self._starts[1:] - 1)
        tp, tp_before, fp, fp_before = (array.take_keys(rows) for array in rates.values())
        share = np.where(fp > fp_before, ((fpr - fp_before) / (fp - fp_before)).clip(0, 1), fpr >= fp)
        return np.asarray(tp_before + share * (tp - tp_before))

    def compute_average_precision(self) -> Influence:
        """A row changes the precision at its own threshold and at every later one."""
        tp, fp, positives = (self._columns[name] for name in ("tp", "fp", "positives"))
        flagged = tp + fp
        precision, scale = tp / flagged, self._columns["pos"] / flagged / positives
        terms = pl.DataFrame({"group": self._table.frame["group"], "all": scale, "tp": scale * precision})
        later = terms.select(pl.col("all", "tp").cum_sum(reverse=True).over("group"))
        negative = -later["tp"].to_numpy()
        return Influence(self._subtract_mean(precision) + later["all"].to_numpy() + negative, negative, negative)

    def compute_ks(self) -> Influence:
        """The influence on TPR - FPR at the threshold where the gap is widest, up to its sign."""
        rates = self._rates
        above, below = rates["tp"] - rates["fp"], rates["fp_before"] - rates["tp_before"]
        gaps = np.nan_to_num(np.maximum(above, below))
        nonempty = self._table.thresholds.sizes > 0
        widest = np.zeros(self._table.group_count)
        widest[nonempty] = np.maximum.reduceat(gaps, self._starts[:-1][nonempty])
        candidates = np.append(np.flatnonzero(gaps >= self._repeat(widest - WEIGHT_TOLERANCE)), gaps.size)
        rows = candidates[np.searchsorted(candidates, self._starts[:-1])]

        def take_rows(values: Floats) -> Floats:
            return SegmentedArray(values, self._starts).take_keys(rows)

        includes_row = take_rows(above) >= take_rows(below) - WEIGHT_TOLERANCE
        tpr = self._repeat(np.where(includes_row, take_rows(rates["tp"]), take_rows(rates["tp_before"])))
        fpr = self._repeat(np.where(includes_row, take_rows(rates["fp"]), take_rows(rates["fp_before"])))
        indices, negatives = np.arange(gaps.size), self._columns["negatives"]
        is_flagged = indices < self._repeat(rows + includes_row)
        return Influence(
            (is_flagged - tpr) / self._columns["positives"],
            (fpr - is_flagged) / negatives,
            (fpr - (indices <= self._repeat(rows))) / negatives,
        )

    def compute_tpr_at_limit(self) -> Influence:
        """A negative moves the threshold, and so the TPR, in proportion to the slope of the ROC curve."""
        rates, limit, negatives = self._rates, self._fpr_limit, self._columns["negatives"]
        negative_squares = self._sum_per_group(self._columns["gap_square"] + self._columns["tied_square"])
        inverse_size = negative_squares / self._table.get_totals("fp") ** 2
        half_width = np.nan_to_num(_SLOPE_BANDWIDTH * np.sqrt(limit * (1 - limit) * inverse_size))
        low, high = (limit - half_width).clip(0), (limit + half_width).clip(max=1)
        slope = np.nan_to_num((self._interpolate_tpr(high) - self._interpolate_tpr(low)) / (high - low))
        scale = self._repeat(slope) / negatives
        influences, within_cell = [], np.zeros(negatives.size)
        for name, end in (("tied", "fp"), ("gap", "fp_before")):
            size = self._columns[name] / negatives
            share_within = np.nan_to_num(1 - (rates[end] - limit) / size).clip(0, 1)
            influences.append((limit - share_within) * scale)
            within_cell += self._columns[f"{name}_square"] * share_within * (1 - share_within) * scale**2
        is_within = (rates["fp"] <= limit * (1 + WEIGHT_TOLERANCE)).astype(np.float64)
        return Influence(self._subtract_mean(is_within), influences[0], influences[1], self._sum_per_group(within_cell))
