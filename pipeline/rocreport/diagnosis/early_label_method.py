"""Metrics of immature rows from the positives reported so far, each weighted by its inverse chance of a report."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.diagnosis.binned_metrics import compute_binned_metrics, compute_midpoint_sums
from rocreport.diagnosis.calibration_method import MetricEstimate
from rocreport.diagnosis.row_weights import divide_or_zero
from rocreport.diagnosis.score_bins import ScoreBins
from rocreport.ranking.segmented_array import Floats

MIN_MATURE_POSITIVES = 30
MIN_REPORTED_POSITIVES = 20
MIN_REPORTED_SHARE = 0.02

_BAND_TPR_EDGES = np.array([0.2, 0.4, 0.6, 0.75, 0.88, 0.95])
"""Bands are narrower among the low-scoring positives, whose placements vary the most."""
BAND_COUNT = _BAND_TPR_EDGES.size + 1
_DEPENDENCE_Z = 1.96
_PRIOR_POSITIVES = 3
"""Each band's delays are shrunk toward the pooled ones by this many pseudo-observations."""


def assign_bands(bins: ScoreBins) -> NDArray[np.intp]:
    """Return the band of each score bin. Delays may differ between bands."""
    positives, _ = bins.interpolate_totals(bins.overall_curve)
    return np.asarray(np.searchsorted(_BAND_TPR_EDGES, compute_midpoint_sums(positives) / positives.sum()))


@dataclass(frozen=True)
class ReportingCurve:
    """The distribution of the delay from a row's date to the report of its positive label."""

    reported_shares: Floats
    """Shape (ages in days, bands): the share of positives reported by each age. The last row holds for older rows."""
    positive_counts: Floats
    """The effective positives behind each band's curve, or one count if all bands share a curve."""

    @staticmethod
    def fit(delays: pl.DataFrame, max_age_days: int) -> ReportingCurve | None:
        """Fit to the `band`, `delay_days`, `positives` and `effective_positives` of mature rows, if there are enough.

        The bands get their own curves only if a rank test finds that the delay depends on the score.
        """
        effective_count = float(delays["effective_positives"].sum())
        if effective_count < MIN_MATURE_POSITIVES:
            return None
        counts = np.zeros((max_age_days + 2, BAND_COUNT))
        cells = delays["delay_days"].clip(0, max_age_days + 1).to_numpy(), delays["band"].to_numpy()
        np.add.at(counts, cells, delays["positives"].to_numpy())
        counts *= effective_count / counts.sum()
        pooled_shares = np.cumsum(counts.sum(axis=1))[:, None] / effective_count
        if abs(_compute_rank_correlation(counts)) * np.sqrt(effective_count) < _DEPENDENCE_Z:
            return ReportingCurve(np.repeat(pooled_shares, BAND_COUNT, axis=1), np.array([effective_count]))
        band_counts = counts.sum(axis=0) + _PRIOR_POSITIVES
        return ReportingCurve((np.cumsum(counts, axis=0) + _PRIOR_POSITIVES * pooled_shares) / band_counts, band_counts)

    def estimate_metrics(
        self, rows: Floats, reported: Floats, exposures: Floats, bands: NDArray[np.intp], flagged_bin_count: int | None
    ) -> dict[str, MetricEstimate]:
        """Estimate each group's metrics as they will be once its rows are mature.

        `rows`, with shape (groups, bins), sums all weights. `reported`, with shape (2, groups, bins), sums the weights
        and squared weights of the reported positives. `exposures`, with shape (groups, bands), sums each row's weight
        times its chance of having been reported if it is positive. `bands` maps bins to bands.
        """
        membership = np.eye(BAND_COUNT)[bands]
        band_shares = divide_or_zero(exposures, rows @ membership)
        shares = band_shares[:, bands]
        positives = divide_or_zero(reported[0], shares)
        # One more report, distributed like the rows, keeps the variance from vanishing when no positive scores low.
        report_square = divide_or_zero(reported[1].sum(axis=1), reported[0].sum(axis=1)) ** 2
        prior_squares = divide_or_zero(rows, rows.sum(axis=1, keepdims=True)) * report_square[:, None]
        report_variances = divide_or_zero((reported[1] + prior_squares) * (1 - shares), shares**2)
        relative_share_errors = np.sqrt(
            divide_or_zero((1 - band_shares).clip(min=0), band_shares * self.positive_counts)
        )
        estimates = {}
        for name, (value, raw_gradient) in compute_binned_metrics(positives, rows, flagged_bin_count).items():
            gradient = np.nan_to_num(raw_gradient, posinf=0, neginf=0)
            band_errors = (gradient * positives) @ membership * relative_share_errors
            is_pooled = self.positive_counts.size == 1
            curve_variance = band_errors.sum(axis=1) ** 2 if is_pooled else (band_errors**2).sum(axis=1)
            estimates[name] = MetricEstimate(value, (gradient**2 * report_variances).sum(axis=1) + curve_variance)
        return estimates


def _compute_rank_correlation(counts: Floats) -> float:
    """Return Spearman's correlation between the rows and the columns of a contingency table."""
    shares = counts / counts.sum()
    row_shares, column_shares = shares.sum(axis=1), shares.sum(axis=0)
    row_ranks, column_ranks = compute_midpoint_sums(row_shares) - 0.5, compute_midpoint_sums(column_shares) - 0.5
    variance_product = (row_shares @ row_ranks**2) * (column_shares @ column_ranks**2)
    return float(row_ranks @ shares @ column_ranks / np.sqrt(variance_product)) if variance_product > 1e-18 else 0.0
