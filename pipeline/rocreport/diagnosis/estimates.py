"""The tables `estimates` and `label_delays`: both methods on each group's unlabelled rows, with their backtests."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from rocreport.dataset import EPOCH, Role
from rocreport.diagnosis import early_label_method
from rocreport.diagnosis.binned_metrics import compute_binned_metrics
from rocreport.diagnosis.calibration_method import MetricEstimate, SegmentCalibrations
from rocreport.diagnosis.context import DiagnosisContext, Tables, filter_score_rows
from rocreport.diagnosis.dated_rows import DatedRows, PeriodSums
from rocreport.diagnosis.early_label_method import ReportingCurve
from rocreport.diagnosis.periods import Calendar, Period
from rocreport.diagnosis.row_weights import divide_or_zero
from rocreport.diagnosis.score_bins import OVERALL_SEGMENT, Curve, ScoreBins, compute_effective_fraction, read_curves
from rocreport.messages import Message, define_message
from rocreport.metrics.baseline import SEGMENT_KEYS
from rocreport.ranking import ScoreSpec
from rocreport.ranking.segmented_array import Floats

type Estimates = dict[str, MetricEstimate]
"""By metric. The arrays run over the segments of all segmentations, the overall group first."""

UNDEFINED_ESTIMATE = define_message("estimate_undefined", "no row is flagged, or no row of one class is expected")
TOO_FEW_DELAYS = define_message("estimate_too_few_delays", "too few mature positives show how long reports take")
TOO_FEW_REPORTS = define_message("estimate_too_few_reports", "too few positives have been reported so far")

_MIN_REFERENCE_CLASS_ROWS = 10
_MIN_BINS, _MAX_BINS = 64, 1000
_SHARED_BINS = 50_000
"""The bins that all segments share, within the limits above."""
_HETEROGENEITY_Z = 3.0
"""Above this, the overall estimate adds up the segments' calibrations in place of using the overall one."""


class _Backtest(NamedTuple):
    period: Period
    errors: Estimates
    """Each `value` is the estimate minus the value that the labels gave."""


class _Reference(NamedTuple):
    """The labelled rows that the calibration is fitted to."""

    curves: dict[tuple[str, str], Curve]
    effective_fraction: float
    is_baseline: bool


def _find_reference(context: DiagnosisContext, score_spec: ScoreSpec) -> _Reference | None:
    """Return the baseline if it has enough labels, else the dataset's own labelled rows if they are enough."""
    for tables in filter(None, (context.baseline_tables, context.tables)):
        curves = read_curves(tables, score_spec)
        if (overall := curves.get(OVERALL_SEGMENT)) and overall.has_both_classes:
            fraction = compute_effective_fraction(tables, score_spec)
            if min(overall.tp[-1], overall.fp[-1]) * fraction >= _MIN_REFERENCE_CLASS_ROWS * (1 - 1e-9):
                return _Reference(curves, fraction, tables is context.baseline_tables)
    return None


def _concatenate_estimates(parts: Sequence[Estimates]) -> Estimates:
    return {name: MetricEstimate(*np.concatenate([part[name] for part in parts], axis=1)) for name in parts[0]}


def _stack_segments(sums: Sequence[PeriodSums]) -> PeriodSums:
    return PeriodSums(*(np.concatenate(arrays, axis=-2) for arrays in zip(*sums, strict=True)))


class _Estimator:
    """Estimates for one score of one dataset."""

    def __init__(self, context: DiagnosisContext, score_spec: ScoreSpec, reference: _Reference) -> None:
        self._context, self._score_spec, self._reference = context, score_spec, reference
        self._segments = pl.concat(segmentation.keys for segmentation in context.segmentations)
        max_bins = min(max(_SHARED_BINS // self._segments.height, _MIN_BINS), _MAX_BINS)
        # A logged decision need not follow the score, so its rates cannot be estimated from score bins.
        has_logged_decision = Role.PREDICTION in context.dataset.roles and score_spec == context.score_specs[0]
        threshold = None if has_logged_decision else context.thresholds.get(score_spec.name)
        self._bins = ScoreBins.from_curve(reference.curves[OVERALL_SEGMENT], score_spec, max_bins, threshold)
        self._rows = DatedRows(context.dataset, self._bins, context.segmentations, context.executor)
        first_day, last_day, self._unlabelled_days = self._rows.find_days()
        labels = context.plan.datasets[context.dataset.summary.name].source.labels
        self._calendar = Calendar.build(
            Period(first_day, last_day, (context.plan.as_of - EPOCH).days),
            labels.maturity_days if labels else 0,
            context.plan.config.windows if Role.TIME in context.dataset.roles else None,
        )
        self.has_report_dates = Role.KNOWN_AT in context.dataset.roles and score_spec.class_ is None

    def _fit_calibrations(self, totals: Sequence[Floats]) -> list[SegmentCalibrations]:
        """`totals` holds each segmentation's labelled positives and rows, with shape (2, segments, bins)."""
        overall, *segmentations = (counts * self._reference.effective_fraction for counts in totals)
        # The overall group is passed without rows, so that it takes the overall calibration and no copy of it.
        return [SegmentCalibrations.fit(overall, counts) for counts in (np.zeros_like(overall), *segmentations)]

    @cached_property
    def _calibrations(self) -> list[SegmentCalibrations]:
        curves, no_rows = self._reference.curves, np.zeros((2, self._bins.bin_count))
        totals = []
        for segmentation in self._context.segmentations:
            keys = segmentation.keys.select(SEGMENT_KEYS).iter_rows()
            segment_totals = [self._bins.interpolate_totals(curves[key]) if key in curves else no_rows for key in keys]
            totals.append(np.stack(segment_totals, axis=1))
        return self._fit_calibrations(totals)

    def _apply_calibrations(self, calibrations: Sequence[SegmentCalibrations], sums: Sequence[PeriodSums]) -> Estimates:
        flagged_bin_count = self._bins.flagged_bin_count
        parts = [
            calibration.estimate_segments(segment_sums.totals, flagged_bin_count)
            for calibration, segment_sums in zip(calibrations, sums, strict=True)
        ]
        index = int(np.argmax([calibration.heterogeneity for calibration in calibrations]))
        if calibrations[index].heterogeneity > _HETEROGENEITY_Z:
            # Clusters may span segments, so the segments' squares are scaled up to the overall group's.
            totals = sums[index].totals.copy()
            totals[1] *= divide_or_zero(sums[0].totals[1].sum(), totals[1].sum())
            parts[0] = calibrations[index].estimate_overall(totals, flagged_bin_count)
        return _concatenate_estimates(parts)

    def _compute_errors(self, estimates: Estimates, sums: Sequence[PeriodSums]) -> Estimates:
        stacked = _stack_segments(sums)
        observed = compute_binned_metrics(stacked.positives, stacked.totals[0], self._bins.flagged_bin_count)
        return {
            name: estimate._replace(value=estimate.value - observed[name].value) for name, estimate in estimates.items()
        }

    def _iter_calibration_backtests(self) -> Iterator[_Backtest]:
        """Replay each mature period on its last day, with the baseline or with the rows that were mature by then."""
        calendar = self._calendar
        known_totals: list[Floats] = []
        next_day = calendar.all_rows.first_day
        for period in calendar.list_mature_periods(by_window=bool(calendar.windows)):
            if self._reference.is_baseline:
                calibrations = self._calibrations
            else:
                last_known_day = min(period.as_of_day - calendar.maturity_days, period.first_day - 1)
                if last_known_day < next_day:
                    continue
                new_sums = self._rows.sum_period(Period(next_day, last_known_day, period.as_of_day), labelled=True)
                new_totals = [np.array([sums.positives, sums.totals[0]]) for sums in new_sums]
                known_totals = list(map(np.add, known_totals, new_totals, strict=True)) if known_totals else new_totals
                next_day = last_known_day + 1
                positives, rows = known_totals[0].sum(axis=(1, 2)) * self._reference.effective_fraction
                if min(positives, rows - positives) < _MIN_REFERENCE_CLASS_ROWS:
                    continue
                calibrations = self._fit_calibrations(known_totals)
            sums = self._rows.sum_period(period, labelled=True)
            yield _Backtest(period, self._compute_errors(self._apply_calibrations(calibrations, sums), sums))

    @cached_property
    def _delays(self) -> pl.DataFrame:
        delays = self._rows.count_delays()
        positives = pl.col("positives")
        return delays.with_columns(effective_positives=positives * positives.sum() / pl.col("squares").sum())

    def build_delays_table(self) -> pl.DataFrame:
        """Return `label_delays`. A band is stored as a score within it, since another run has other bins."""
        bands, bins = self._rows.bands, self._bins
        middle_bins = (np.searchsorted(bands, bands, "left") + np.searchsorted(bands, bands, "right") - 1) // 2
        band_keys = np.zeros(early_label_method.BAND_COUNT)
        band_keys[bands] = np.append(bins.edges, bins.overall_curve.keys[-1])[middle_bins]
        delays = self._delays.group_by("band", "delay_days", maintain_order=True).sum().sort("band", "delay_days")
        scores = self._score_spec.to_scores(band_keys)[delays["band"].to_numpy()]
        keys = self._context.build_keys(self._segments.head(1), self._score_spec.model, None)
        return keys.join(
            delays.with_columns(pl.col("delay_days").cast(pl.Int64), score=scores), how="cross", maintain_order="right"
        )

    def _fit_reporting_curve(self, as_of_day: int) -> ReportingCurve | None:
        """Fit to the rows that were mature on `as_of_day` or, if they are too few, to the baseline's."""
        maturity_days, day = self._calendar.maturity_days, pl.col("day")
        known = self._delays.filter(day <= as_of_day - maturity_days, day + pl.col("delay_days") <= as_of_day)
        curve = ReportingCurve.fit(known, maturity_days)
        saved_delays = (self._context.baseline_tables or {}).get("label_delays")
        if curve is None and saved_delays is not None:
            saved = filter_score_rows(saved_delays, self._score_spec)
            bands = self._rows.bands[self._bins.assign_bins(saved["score"].to_numpy())]
            return ReportingCurve.fit(saved.with_columns(band=bands), maturity_days)
        return curve

    @cached_property
    def _label_coverage(self) -> float:
        """The share of mature rows that have a label. It is below 1 only under `unmatched: exclude` or blank labels."""
        mature = self._calendar.all_rows._replace(last_day=self._calendar.last_mature_day)
        curve = read_curves(self._context.tables, self._score_spec, OVERALL_SEGMENT[0]).get(OVERALL_SEGMENT)
        if curve is None or self._unlabelled_days[0] > mature.last_day:
            return 1.0
        labelled = curve.tp[-1] + curve.fp[-1]
        return float(labelled / (labelled + self._rows.sum_period(mature, labelled=False)[0].totals[0].sum()))

    def _apply_early_labels(self, curve: ReportingCurve, sums: Sequence[PeriodSums], coverage: float = 1) -> Estimates:
        """Groups with too few reported positives, or whose rows are too young, get NaN."""
        totals, _, reported, exposures = _stack_segments(sums)
        rows, exposures = totals[0] * coverage, exposures * coverage
        estimates = curve.estimate_metrics(rows, reported, exposures, self._rows.bands, self._bins.flagged_bin_count)
        report_counts = divide_or_zero(reported[0].sum(axis=1) ** 2, reported[1].sum(axis=1))
        band_rows = rows @ np.eye(early_label_method.BAND_COUNT)[self._rows.bands]
        is_usable = report_counts >= early_label_method.MIN_REPORTED_POSITIVES * (1 - 1e-9)
        is_usable &= (exposures >= early_label_method.MIN_REPORTED_SHARE * band_rows).all(axis=1)
        return {name: MetricEstimate(*np.where(is_usable, estimate, np.nan)) for name, estimate in estimates.items()}

    def _iter_early_label_backtests(self, immature: Period, window: str | None) -> Iterator[_Backtest]:
        for period in self._calendar.list_replays(immature, window):
            if curve := self._fit_reporting_curve(period.as_of_day):
                sums = self._rows.sum_period(period, labelled=True, curve=curve)
                yield _Backtest(period, self._compute_errors(self._apply_early_labels(curve, sums), sums))

    def iter_tables(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of `estimates` for the whole dataset, then for each window that has unlabelled rows."""
        calendar, days = self._calendar, self._unlabelled_days
        if not days.size:
            return
        calibration_backtests = list(self._iter_calibration_backtests())
        curve = self._fit_reporting_curve(calendar.all_rows.as_of_day) if self.has_report_dates else None
        for window, period in [(None, calendar.all_rows), *calendar.windows.items()]:
            if not ((days >= period.first_day) & (days <= period.last_day)).any():
                continue
            sums = self._rows.sum_period(period, labelled=False)
            estimates = self._apply_calibrations(self._calibrations, sums)
            backtests = [
                test for test in calibration_backtests if not window or test.period.last_day < period.first_day
            ]
            yield self._build_table(window, "calibration", sums, estimates, backtests, UNDEFINED_ESTIMATE)
            if not self.has_report_dates or not (immature := calendar.find_immature_period(window)):
                continue
            sums = self._rows.sum_period(immature, labelled=False, curve=curve)
            if curve is None:
                withheld = MetricEstimate(*np.full((2, self._segments.height), np.nan))
                yield self._build_table(
                    window, "early_labels", sums, dict.fromkeys(estimates, withheld), [], TOO_FEW_DELAYS
                )
            else:
                estimates = self._apply_early_labels(curve, sums, self._label_coverage)
                backtests = list(self._iter_early_label_backtests(immature, window))
                yield self._build_table(window, "early_labels", sums, estimates, backtests, TOO_FEW_REPORTS)

    def _build_table(
        self,
        window: str | None,
        method: str,
        sums: Sequence[PeriodSums],
        estimates: Estimates,
        backtests: Sequence[_Backtest],
        null_reason: Message,
    ) -> pl.DataFrame:
        groups = self._segments.with_columns(window=pl.lit(window, pl.String))
        keys = self._context.build_keys(groups, self._score_spec.model, self._score_spec.class_).with_row_index("group")
        row_counts = np.concatenate([segment_sums.totals[0].sum(axis=1) for segment_sums in sums])
        z = NormalDist().inv_cdf((1 + self._context.plan.config.uncertainty.confidence) / 2)
        metric_tables = [
            keys.hstack(
                _summarize_estimate(estimate, [backtest.errors[name] for backtest in backtests], z)
            ).with_columns(metric=pl.lit(name), rows=row_counts)
            for name, estimate in estimates.items()
        ]
        table = pl.concat(metric_tables).filter(pl.col("rows") > 0).sort("group", maintain_order=True)
        return table.with_columns(
            method=pl.lit(method), reason=pl.when(pl.col("value").is_null()).then(null_reason.to_expr())
        )


def _compute_interval(value: Floats, variance: Floats, z: float) -> tuple[Floats, Floats]:
    """Return the hull of the normal interval and of the Wilson interval of a proportion with this variance.

    The error is skewed away from 0 and 1 for some metrics, such as a high AUC, and toward them for others.
    """
    spread = z**2 * np.where(
        np.abs(value - 0.5) < 0.5, divide_or_zero(variance, value * (1 - value)), np.sqrt(variance)
    )
    center = (value + spread / 2) / (1 + spread)
    half_width = np.sqrt(value * (1 - value) * spread + spread**2 / 4) / (1 + spread)
    margin = z * np.sqrt(variance)
    lower, upper = np.minimum(center - half_width, value - margin), np.maximum(center + half_width, value + margin)
    return lower.clip(min=0), upper.clip(max=1)


def _summarize_estimate(estimate: MetricEstimate, backtest_errors: Sequence[MetricEstimate], z: float) -> pl.DataFrame:
    """Return the value, its interval and its backtest columns for each group.

    The variance grows by the part of the backtests' mean squared error that their own variances do not explain,
    with an allowance for the chance variation of a mean over so few backtests.
    """
    value = np.where(np.isfinite(estimate.value), estimate.value.clip(0, 1), np.nan)
    errors, variances = np.array(backtest_errors).reshape(-1, 2, value.size).transpose(1, 0, 2)
    is_tested = np.isfinite(errors)
    backtest_counts = is_tested.sum(axis=0).astype(np.float64)
    explained = variances * (1 + np.sqrt(2 / backtest_counts.clip(min=1)))
    excess_variance = divide_or_zero(np.sum(errors**2 - explained, axis=0, where=is_tested), backtest_counts)
    variance = estimate.variance + excess_variance.clip(min=0)
    lower, upper = _compute_interval(value, variance, z)
    mean_absolute_error = divide_or_zero(np.sum(np.abs(errors), axis=0, where=is_tested), backtest_counts)
    columns = {
        "value": value,
        "lower": lower,
        "upper": upper,
        "standard_error": np.where(np.isnan(value), np.nan, np.sqrt(variance)),
        "backtest_error": np.where(backtest_counts > 0, mean_absolute_error, np.nan),
        "backtests": backtest_counts,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def estimate_unlabelled_rows(context: DiagnosisContext) -> Tables:
    """Return `estimates` and, with `known_at`, `label_delays`. A table that would be empty is left out."""
    estimates: list[pl.DataFrame] = []
    delays: list[pl.DataFrame] = []
    for score_spec in context.score_specs:
        if reference := _find_reference(context, score_spec):
            estimator = _Estimator(context, score_spec, reference)
            if context.plan.datasets[context.dataset.summary.name].is_gated:
                estimates += estimator.iter_tables()
            if estimator.has_report_dates:
                delays.append(estimator.build_delays_table())
    return {name: pl.concat(parts) for name, parts in (("estimates", estimates), ("label_delays", delays)) if parts}
