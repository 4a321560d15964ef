"""Expected metrics of rows whose labels are not used: a row with calibrated score c counts as c of a positive."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport.diagnosis.binned_metrics import compute_binned_metrics
from rocreport.diagnosis.row_weights import divide_or_zero
from rocreport.ranking.segmented_array import Floats

_RELIABLE_BLOCK_ROWS = 100
"""Two adjacent blocks with this many effective rows each keep their own rates, even out of order."""
_MIN_BLOCK_ROWS = 1
MIN_SEGMENT_CLASS_ROWS = 50
"""A segment with this many effective rows of each class gets its own calibration."""


class MetricEstimate(NamedTuple):
    """Arrays with an entry for each group. `value` is NaN where there is no estimate."""

    value: Floats
    variance: Floats


def _pool_adjacent_violators(positives: Floats, rows: Floats) -> NDArray[np.intp]:
    """Return each bin's block in a non-increasing isotonic regression that leaves large blocks unpooled.

    Pooling large blocks would only add bias, as where the outcome is not monotone in the score.
    """
    blocks: list[tuple[float, float, int]] = []
    for block_positives, block_rows in zip(positives.tolist(), rows.tolist(), strict=True):
        bin_count = 1
        while blocks:
            previous_positives, previous_rows, previous_bin_count = blocks[-1]
            smaller_rows = min(block_rows, previous_rows)
            is_violation = block_positives * previous_rows >= previous_positives * block_rows * (1 - 1e-9)
            if smaller_rows >= _RELIABLE_BLOCK_ROWS or (smaller_rows >= _MIN_BLOCK_ROWS and not is_violation):
                break
            blocks.pop()
            block_positives += previous_positives
            block_rows += previous_rows
            bin_count += previous_bin_count
        blocks.append((block_positives, block_rows, bin_count))
    return np.repeat(np.arange(len(blocks)), [bin_count for _, _, bin_count in blocks])


@dataclass(frozen=True)
class Calibrations:
    """Several calibrations on the same score bins. Each array has shape (calibrations, bins)."""

    positives: Floats
    rows: Floats
    """The effective counts that were fitted."""
    blocks: NDArray[np.intp]
    rates: Floats
    label_variances: Floats
    """rate * (1 - rate), with half a row of each class added so that it is never 0."""
    block_rows: Floats

    @staticmethod
    def fit(positives: Floats, rows: Floats) -> Calibrations:
        blocks = np.array(list(map(_pool_adjacent_violators, positives, rows, strict=True)))
        block_positives, block_rows = (
            np.take_along_axis(_sum_blocks(counts, blocks), blocks, axis=1) for counts in (positives, rows)
        )
        smoothed_rates = (block_positives + 0.5) / (block_rows + 1)
        rates = divide_or_zero(block_positives, block_rows)
        return Calibrations(positives, rows, blocks, rates, smoothed_rates * (1 - smoothed_rates), block_rows)

    def estimate_metrics(
        self, indices: NDArray[np.intp], rows: Floats, squares: Floats, flagged_bin_count: int | None
    ) -> dict[str, MetricEstimate]:
        """Estimate the metrics of groups that each consist of one or more parts with different calibrations.

        `indices`, with shape (groups, parts), selects the calibration of each part. `rows` and `squares`, with shape
        (groups, parts, bins), are sums of weights and of squared weights. The variance is that of the difference
        from the value that the labels will give: label noise plus the calibrations' sampling error.
        """
        rates, label_variances = self.rates[indices], self.label_variances[indices]
        expected = compute_binned_metrics((rows * rates).sum(axis=1), rows.sum(axis=1), flagged_bin_count)
        # An isotonic fit ranks its own rows better than their scores do. That optimism is measured and removed.
        fitted_rows = self.rows[indices].sum(axis=1)
        observed = compute_binned_metrics(self.positives[indices].sum(axis=1), fitted_rows, flagged_bin_count)
        fitted = compute_binned_metrics((self.rows * self.rates)[indices].sum(axis=1), fitted_rows, flagged_bin_count)
        rate_errors = np.sqrt(divide_or_zero(self.label_variances, self.block_rows))[indices]
        estimates = {}
        for name, (value, group_gradient) in expected.items():
            gradient = np.nan_to_num(group_gradient, posinf=0, neginf=0)[:, None]
            label_noise = (gradient**2 * squares * label_variances).sum(axis=(1, 2))
            block_errors = _sum_blocks(gradient * rows * rate_errors, self.blocks[indices])
            optimism = np.nan_to_num(fitted[name].value - observed[name].value)
            estimates[name] = MetricEstimate(value - optimism, label_noise + (block_errors**2).sum(axis=(1, 2)))
        return estimates


def _sum_blocks(values: Floats, blocks: NDArray[np.intp]) -> Floats:
    """Sum `values` within each block along the last axis. The result has the same shape, and is indexed by block."""
    offsets = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return np.bincount((blocks + offsets).ravel(), values.ravel(), values.size).reshape(values.shape).astype(np.float64)


@dataclass(frozen=True)
class SegmentCalibrations:
    """The calibrations of one segmentation: the overall one at index 0, then those of segments with enough rows."""

    calibrations: Calibrations
    indices: NDArray[np.intp]
    """The calibration of each segment."""
    heterogeneity: float
    """Roughly a z statistic for the segments' positive counts differing from what the overall calibration predicts."""

    @staticmethod
    def fit(overall_totals: Floats, segment_totals: Floats) -> SegmentCalibrations:
        """The totals are effective positives and rows, with shapes (2, 1, bins) and (2, segments, bins)."""
        positive_counts, row_counts = segment_totals.sum(axis=2)
        has_own = np.minimum(positive_counts, row_counts - positive_counts) >= MIN_SEGMENT_CLASS_ROWS
        calibrations = Calibrations.fit(*np.concatenate([overall_totals, segment_totals[:, has_own]], axis=1))
        own_rows = calibrations.rows[1:]
        residuals = positive_counts[has_own] - own_rows @ calibrations.rates[0]
        chi_square, degrees = (residuals**2 / (own_rows @ calibrations.label_variances[0])).sum(), max(len(own_rows), 1)
        heterogeneity = float(np.sqrt(2 * chi_square) - np.sqrt(2 * degrees))
        return SegmentCalibrations(calibrations, np.cumsum(has_own) * has_own, heterogeneity)

    def estimate_segments(self, totals: Floats, flagged_bin_count: int | None) -> dict[str, MetricEstimate]:
        """Estimate each segment from `totals`, its sums of weights and squares with shape (2, segments, bins)."""
        rows, squares = totals[:, :, None]
        return self.calibrations.estimate_metrics(self.indices[:, None], rows, squares, flagged_bin_count)

    def estimate_overall(self, totals: Floats, flagged_bin_count: int | None) -> dict[str, MetricEstimate]:
        """Estimate all segments together, each under its own calibration."""
        parts = np.zeros((2, *self.calibrations.rows.shape))
        np.add.at(parts, (slice(None), self.indices), totals)
        used = np.unique(self.indices)
        rows, squares = parts[:, None, used]
        return self.calibrations.estimate_metrics(used[None], rows, squares, flagged_bin_count)
