"""Metrics and their gradients from the class totals of score bins.

Every array's last axis is the bins, from the most positive score to the least. Totals need not be integers.
"""

from typing import NamedTuple

import numpy as np

from rocreport.ranking.segmented_array import Floats

RANKING_METRICS = ("roc_auc", "average_precision", "positive_rate")
THRESHOLD_METRICS = ("tpr", "fpr", "precision")


class BinnedMetric(NamedTuple):
    value: Floats
    """NaN where the metric is undefined."""
    gradient: Floats
    """For each bin, the derivative of `value` when weight moves from the bin's negatives to its positives."""


def compute_midpoint_sums(totals: Floats) -> Floats:
    """Return the total of the earlier bins plus half of each bin's own."""
    return np.cumsum(totals, axis=-1) - totals / 2


def compute_binned_metrics(positives: Floats, rows: Floats, flagged_bin_count: int | None) -> dict[str, BinnedMetric]:
    """Compute `RANKING_METRICS` and, if the first `flagged_bin_count` bins are flagged, `THRESHOLD_METRICS`.

    `rows` counts both classes. Rows that share a bin are treated as tied.
    """

    def sum_bins(totals: Floats) -> Floats:
        return np.sum(totals, axis=-1, keepdims=True)

    negatives = rows - positives
    positive_total, negative_total = sum_bins(positives), sum_bins(negatives)
    with np.errstate(invalid="ignore", divide="ignore"):
        positive_placements = 1 - compute_midpoint_sums(negatives) / negative_total
        negative_placements = compute_midpoint_sums(positives) / positive_total
        auc = sum_bins(positives * positive_placements) / positive_total
        auc_gradient = (positive_placements - auc) / positive_total - (negative_placements - auc) / negative_total

        flagged_rows = np.cumsum(rows, axis=-1)
        flagged_rows[flagged_rows <= 0] = np.inf
        precisions = np.cumsum(positives, axis=-1) / flagged_rows
        average_precision = sum_bins(positives * precisions) / positive_total
        later_precision_gains = np.cumsum((positives / flagged_rows)[..., ::-1], axis=-1)[..., ::-1]

        row_total = sum_bins(rows)
        metrics = {
            "roc_auc": (auc, auc_gradient),
            "average_precision": (
                average_precision,
                (precisions + later_precision_gains - average_precision) / positive_total,
            ),
            "positive_rate": (positive_total / row_total, np.ones_like(rows) / row_total),
        }
        if flagged_bin_count is not None:
            is_flagged = np.arange(rows.shape[-1]) < flagged_bin_count
            tp, fp = sum_bins(positives * is_flagged), sum_bins(negatives * is_flagged)
            tpr, fpr = tp / positive_total, fp / negative_total
            metrics["tpr"] = tpr, (is_flagged - tpr) / positive_total
            metrics["fpr"] = fpr, (fpr - is_flagged) / negative_total
            metrics["precision"] = tp / (tp + fp), is_flagged / (tp + fp)
    return {name: BinnedMetric(value[..., 0], gradient) for name, (value, gradient) in metrics.items()}
