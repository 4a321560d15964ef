"""The `curves` table: the points of the ROC and precision-recall curves."""

import numpy as np
import polars as pl

from rocreport.metrics.evaluation import WEIGHT_TOLERANCE
from rocreport.ranking import ScoreSpec
from rocreport.ranking.segmented_array import Floats, Ints, SegmentedArray, compute_offsets
from rocreport.ranking.threshold_table import ThresholdTable

_RESERVED_POINTS = 7
"""The origin, and two points each for a curve's first row, last row and best row within the FPR limit."""


def build_curve_table(
    table: ThresholdTable, score_spec: ScoreSpec, max_points: int | None, fpr_limit: float | None
) -> pl.DataFrame:
    """Return at most `max_points` exact operating points for each group, or all of them if it is None.

    A curve starts at the infinite threshold. Each selected row of `table` then adds its own point, preceded by a
    corner point if negatives lie between its threshold and the previous one.
    """
    assert table.previous_negative_keys is not None
    has_corner = table.frame["gap"].to_numpy() > 0
    if max_points is None:
        row_indices = np.arange(has_corner.size)
    else:
        row_indices = _select_curve_rows(table, has_corner, max_points, fpr_limit)
    point_mask = np.column_stack([has_corner[row_indices], np.ones(row_indices.size, dtype=bool)]).ravel()
    group_offsets = compute_offsets(point_mask)[2 * np.searchsorted(row_indices, table.thresholds.starts)]

    def interleave_values(origin_value: float, corner_values: Floats, row_values: Floats) -> Floats:
        values = np.column_stack([corner_values[row_indices], row_values[row_indices]]).ravel()[point_mask]
        return np.insert(values, group_offsets[:-1], origin_value)

    return build_operating_points(
        table,
        np.repeat(np.arange(group_offsets.size - 1), np.diff(group_offsets) + 1),
        score_spec.to_scores(interleave_values(-np.inf, table.previous_negative_keys, table.thresholds.keys)),
        interleave_values(0, table.frame["tp_before"].to_numpy(), table.counts["tp"]),
        interleave_values(0, table.counts["fp_before"], table.counts["fp"]),
    )


def build_operating_points(
    table: ThresholdTable, group_indices: Ints, thresholds: Floats, tp: Floats, fp: Floats
) -> pl.DataFrame:
    """Return the confusion counts and rates of each point. The four arrays have one entry per point."""
    positives, negatives = table.get_totals("tp")[group_indices], table.get_totals("fp")[group_indices]
    columns = {
        "group": group_indices,
        "threshold": thresholds,
        "tp": tp,
        "fp": fp,
        "fn": positives - tp,
        "tn": negatives - fp,
        "tpr": _divide_counts(tp, positives),
        "fpr": _divide_counts(fp, negatives),
        "precision": _divide_counts(tp, tp + fp),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def find_best_rows_within_fpr(table: ThresholdTable, fpr_limits: Floats) -> Ints:
    """Return the index of the first row of `table` that has the highest TPR within each of `fpr_limits`.

    The result has shape (groups, limits), with -1 where no row is within the limit.
    """
    starts = table.thresholds.starts
    if "tp_square" in table.counts:
        fpr_limits = fpr_limits * (1 + WEIGHT_TOLERANCE)
    negatives = table.thresholds.repeat_per_group(table.get_totals("fp"))
    fpr = SegmentedArray(np.nan_to_num(_divide_counts(table.counts["fp"], negatives)), starts)
    tp = SegmentedArray(table.counts["tp"], starts)
    group_limits = np.tile(fpr_limits, (starts.size - 1, 1))
    stop_indices = fpr.search_sorted(SegmentedArray.from_matrix(group_limits), "right").reshape(group_limits.shape)
    best_tp = SegmentedArray.from_matrix(tp.take_keys(stop_indices - 1))
    best_indices = tp.search_sorted(best_tp, "left").reshape(group_limits.shape)
    return np.where(stop_indices > starts[:-1, None], best_indices, -1)


def _select_curve_rows(table: ThresholdTable, has_corner: np.ndarray, max_points: int, fpr_limit: float | None) -> Ints:
    """Return the indices of the rows of `table` to draw.

    A curve of more than `max_points` keeps rows evenly spaced in TPR + sqrt(FPR), so they are denser at low FPR.
    """
    thresholds = table.thresholds
    corner_counts = np.diff(compute_offsets(has_corner)[thresholds.starts])
    keep_mask = thresholds.repeat_per_group(thresholds.sizes + corner_counts < max_points)
    if keep_mask.all():
        return np.flatnonzero(keep_mask)
    tpr, fpr = pl.col("tp") / pl.col("positives"), pl.col("fp") / pl.col("negatives")
    step_count = (max_points - _RESERVED_POINTS) // 2
    step_index = ((tpr.fill_nan(0) + fpr.sqrt().fill_nan(0)) * (step_count / 2)).floor()
    keep_mask |= np.diff(table.frame.select(step_index).to_series().to_numpy(), prepend=-1) != 0
    nonempty_mask = thresholds.sizes > 0
    keep_mask[thresholds.starts[:-1][nonempty_mask]] = True
    keep_mask[thresholds.starts[1:][nonempty_mask] - 1] = True
    if fpr_limit is not None:
        best_indices = find_best_rows_within_fpr(table, np.array([fpr_limit]))
        keep_mask[best_indices[best_indices >= 0]] = True
    return np.flatnonzero(keep_mask)


def _divide_counts(numerators: Floats, denominators: Floats) -> Floats:
    """Return the quotients, NaN for 0 / 0. numpy rounds correctly, whereas polars may multiply by a reciprocal."""
    with np.errstate(invalid="ignore"):
        return numerators / denominators
