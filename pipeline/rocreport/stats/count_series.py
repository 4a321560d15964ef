"""Detect a decline in a series of counts, against the earlier part of the same series.

Real counts vary more than independent rows would: by weekday, by season and from day to day. So the expected count
follows the weekday profile, and the test divides by the dispersion that the earlier periods show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import stdtr

Floats = NDArray[np.float64]

WEEK_DAYS = 7
_PRIOR_DEGREES = 4
"""The weight of the assumed dispersion, in periods. It dominates only while there are few earlier periods."""
_PRIOR_VOLUME_VARIATION = 0.15
"""The assumed coefficient of variation of one period's volume."""
_MIN_COUNT_PER_WEEKDAY = 10
_SPLIT_TEST_COUNT = 10
"""The number of independent tests that the search over all split points is counted as."""
_RECOVERY_LOG_LIKELIHOOD = 4.0
_MAX_REFINED_P_VALUE = 0.02
"""A larger p-value is significant at no level in use, so the dispersion, which can only raise it, is not applied."""
_MIN_LOST_SHARE = 0.05
_POISSON_SCALE = 1e9
"""Multiplies the exposure of a volume, which turns the binomial deviance into the Poisson deviance."""


@dataclass(frozen=True)
class SpanComparison:
    """The count in periods `start` to `stop` (exclusive), against what the periods before `start` predict."""

    start: int
    stop: int
    observed: float
    expected: float
    exposure: float
    p_value: float

    @property
    def ratio(self) -> float:
        return self.observed / self.expected if self.expected else 1.0


@dataclass(frozen=True)
class DeclineRule:
    """What counts as a material decline. Each ratio is the observed count over the expected count."""

    max_window_ratio: float
    max_trailing_ratio: float
    min_trailing_periods: int = 1
    max_trailing_periods: int | None = None
    step_periods: int | None = None
    """If set, the ratio must also hold between this many periods on each side of the span's start, which a gradual
    seasonal change does not meet."""


def compute_deviance(count: Floats, trials: Floats, reference_count: Floats, reference_trials: Floats) -> Floats:
    """Return the likelihood-ratio statistic of two binomial samples, elementwise."""
    pooled_rate = (count + reference_count) / (trials + reference_trials)

    def compute_term(observed: Floats, expected: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(observed > 0, observed * np.log1p((observed - expected) / expected), 0.0)

    terms = [
        compute_term(successes, total * pooled_rate) + compute_term(total - successes, total * (1 - pooled_rate))
        for successes, total in ((count, trials), (reference_count, reference_trials))
    ]
    return np.maximum(2 * (terms[0] + terms[1]), 0.0)


def compute_corrected_deviance(count: float, trials: float, reference_count: float, reference_trials: float) -> float:
    """Return the deviance of a rate below the reference's after a continuity correction; 0 if it is not below."""
    if min(trials, reference_trials) <= 0 or (count + 0.5) / trials >= (reference_count - 0.5) / reference_trials:
        return 0.0
    return float(compute_deviance(*np.array([count + 0.5, trials, reference_count - 0.5, reference_trials])))


def compute_decline_p_value(count: float, trials: float, reference_count: float, reference_trials: float) -> float:
    """Return the one-sided p-value of a rate below the reference's, for independent rows."""
    return 0.5 * math.erfc(math.sqrt(compute_corrected_deviance(count, trials, reference_count, reference_trials) / 2))


@dataclass(frozen=True)
class CountSeries:
    """`counts` out of `exposure` in consecutive periods. A period with no exposure carries no information.

    For a rate, `exposure` is the number of rows. For a volume (`is_volume`), it is the period's length in days.
    `cycle` is 7 if the periods are days, else 1. Only the last `max_reference_periods` before a span predict it.
    """

    counts: Floats
    exposure: Floats
    cycle: int = WEEK_DAYS
    is_volume: bool = False
    max_reference_periods: int = 366

    def _get_reference_indices(self, start: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.exposure[:start])[-self.max_reference_periods :]

    def _fit_rates(self, reference: NDArray[np.intp]) -> tuple[Floats, int]:
        """Return the rate for each position in the cycle, and the number of parameters that were fitted."""
        counts, exposure = self.counts[reference], self.exposure[reference]
        rates = np.full(self.cycle, counts.sum() / exposure.sum())
        has_enough_counts = self.is_volume or counts.sum() >= _MIN_COUNT_PER_WEEKDAY * self.cycle
        if reference[-1] - reference[0] + 1 < (1 if self.is_volume else 2) * self.cycle or not has_enough_counts:
            return rates, 1
        position = reference % self.cycle
        position_exposure = np.bincount(position, exposure, self.cycle)
        np.divide(np.bincount(position, counts, self.cycle), position_exposure, rates, where=position_exposure > 0)
        return rates, int(np.count_nonzero(position_exposure))

    def _compute_level(self, reference: NDArray[np.intp], fitted: Floats) -> float:
        """Return the factor, at most 1, that removes a past peak from an expected volume: the median cycle's level."""
        if not self.is_volume:
            return 1.0
        cycle_index = (reference[-1] - reference) // self.cycle
        observed, expected = (np.bincount(cycle_index, values) for values in (self.counts[reference], fitted))
        has_counts = observed > 0
        return min(float(np.median(observed[has_counts] / expected[has_counts])), 1.0) if has_counts.any() else 1.0

    def predict_counts(self, start: int, stop: int) -> Floats | None:
        """Return the expected count of each period from `start` to `stop`, or None without enough earlier periods."""
        reference = self._get_reference_indices(start)
        if reference.size < (self.cycle if self.is_volume else 1):
            return None
        rates, _ = self._fit_rates(reference)
        level = self._compute_level(reference, rates[reference % self.cycle] * self.exposure[reference])
        return level * rates[np.arange(start, stop) % self.cycle] * self.exposure[start:stop]

    def compare_span(self, start: int, stop: int) -> SpanComparison | None:
        """Test one-sidedly for a decline in periods `start` to `stop`. Return None if nothing predicts them."""
        predicted = self.predict_counts(start, stop)
        if predicted is None:
            return None
        observed, expected = float(self.counts[start:stop].sum()), float(predicted.sum())
        comparison = SpanComparison(start, stop, observed, expected, float(self.exposure[start:stop].sum()), 1.0)
        if observed >= expected:
            return comparison

        reference = self._get_reference_indices(start)
        counts, exposure = self.counts[reference], self.exposure[reference]
        dispersion, degrees = self._estimate_dispersion(reference)
        reference_trials = exposure.sum() * (_POISSON_SCALE if self.is_volume else 1)
        # The trials that would give `expected` at the pooled rate: this applies the weekday profile.
        trials = expected * reference_trials / counts.sum()
        deviance = compute_corrected_deviance(observed, trials, counts.sum(), reference_trials)
        p_value = compute_decline_p_value(observed, trials, counts.sum(), reference_trials)
        if p_value < _MAX_REFINED_P_VALUE:
            p_value = max(p_value, float(stdtr(degrees, -math.sqrt(deviance / dispersion))))
        return replace(comparison, p_value=p_value)

    def _estimate_dispersion(self, reference: NDArray[np.intp]) -> tuple[float, int]:
        """Return the reference's variance as a multiple of that of independent rows, and its degrees of freedom."""
        counts, exposure = self.counts[reference], self.exposure[reference]
        rates, parameter_count = self._fit_rates(reference)
        period_rates = rates[reference % self.cycle]
        fitted = period_rates * exposure
        variances = fitted if self.is_volume else fitted * (1 - period_rates)
        if not variances.any():
            return 1.0, 10**6
        degrees = max(int(np.count_nonzero(variances)) - parameter_count, 0)
        assumed = 1 + _PRIOR_VOLUME_VARIATION**2 * (fitted**2).sum() / fitted.sum() if self.is_volume else 1.0
        squares = ((counts - fitted) ** 2).sum() / variances[variances > 0].mean()
        return float(squares + _PRIOR_DEGREES * assumed) / (degrees + _PRIOR_DEGREES), degrees + _PRIOR_DEGREES

    def _find_trailing_start(self, rule: DeclineRule) -> int | None:
        """Return the start of the span up to the last period that has the most evidence of a material decline."""
        exposure = self.exposure
        if self.cycle > 1 and (reference := np.flatnonzero(exposure)).size and self.is_volume:
            exposure = exposure * self._fit_rates(reference)[0][np.arange(exposure.size) % self.cycle]
        scale = _POISSON_SCALE if self.is_volume else 1
        count_sums, trial_sums = (np.concatenate([[0], values.cumsum()]) for values in (self.counts, exposure * scale))
        size = self.counts.size
        starts = np.arange(max(1, size - (rule.max_trailing_periods or size)), size - rule.min_trailing_periods + 1)
        reference_starts = np.maximum(starts - self.max_reference_periods, 0) if self.is_volume else 0
        count, trials = count_sums[-1] - count_sums[starts], trial_sums[-1] - trial_sums[starts]
        reference_count = count_sums[starts] - count_sums[reference_starts]
        reference_trials = trial_sums[starts] - trial_sums[reference_starts]
        is_material = count * reference_trials < rule.max_trailing_ratio * reference_count * trials
        if not is_material.any():
            return None
        samples = (values[is_material] for values in (count, trials, reference_count, reference_trials))
        return int(starts[is_material][np.argmax(compute_deviance(*samples))])

    def _has_recovered(self, span: SpanComparison) -> bool:
        """Return whether some last periods of `span` clearly fit the earlier level better than the span's own."""
        predicted = self.predict_counts(span.start, span.stop)
        assert predicted is not None
        if not span.observed:
            return False
        observed, expected = (values[::-1].cumsum() for values in (self.counts[span.start : span.stop], predicted))
        log_likelihood_ratio = -observed * np.log(span.ratio) - expected * (1 - span.ratio)
        dispersion, _ = self._estimate_dispersion(self._get_reference_indices(span.start))
        return bool(log_likelihood_ratio.max() > _RECOVERY_LOG_LIKELIHOOD * max(dispersion, 1.0))

    def _is_step(self, span: SpanComparison, max_ratio: float, step_periods: int | None) -> bool:
        if step_periods is None:
            return True
        recent = replace(self, max_reference_periods=step_periods)
        stop = min(span.stop, span.start + step_periods)
        predicted = recent.predict_counts(span.start, stop)
        return predicted is None or bool(self.counts[span.start : stop].sum() <= max_ratio * predicted.sum())

    def find_past_loss(
        self, spans: Sequence[tuple[int, int]], rule: DeclineRule, level: float
    ) -> SpanComparison | None:
        """Return the largest decline among `spans`, if together they lost `_MIN_LOST_SHARE` of the series' count."""
        declines = list(self.find_declines(spans, replace(rule, max_trailing_ratio=0), level))
        lost_count = sum(span.expected - span.observed for span in declines)
        if not declines or lost_count < _MIN_LOST_SHARE * (self.counts.sum() + lost_count):
            return None
        return max(declines, key=lambda span: span.expected - span.observed)

    def find_initial_loss(self, stop: int, max_ratio: float, level: float) -> SpanComparison | None:
        """Return the periods before `stop`, if they fall short of the later ones. Nothing earlier could show that."""
        size = self.counts.size
        span = replace(self, counts=self.counts[::-1], exposure=self.exposure[::-1]).compare_span(size - stop, size)
        return replace(span, start=0, stop=stop) if span and span.ratio < max_ratio and span.p_value <= level else None

    def find_declines(
        self, windows: Sequence[tuple[int, int]], rule: DeclineRule, level: float
    ) -> Iterator[SpanComparison]:
        """Yield the spans whose decline is material by `rule`, and significant at `level` for all spans together.

        The spans are `windows`, as (start, stop), and the one from the likeliest change point to the last period.
        The latter sees a decline that began late in a window, or that takes several windows to become significant.
        """
        spans = [(start, stop, rule.max_window_ratio, level / 2 / len(windows)) for start, stop in windows]
        if (trailing_start := self._find_trailing_start(rule)) is not None:
            spans.append((trailing_start, self.counts.size, rule.max_trailing_ratio, level / 2 / _SPLIT_TEST_COUNT))
        for index, (start, stop, max_ratio, span_level) in enumerate(spans):
            predicted = self.predict_counts(start, stop)
            if predicted is None or self.counts[start:stop].sum() >= max_ratio * predicted.sum():
                continue
            span = self.compare_span(start, stop)
            assert span is not None
            is_decline = span.p_value <= span_level and self._is_step(span, max_ratio, rule.step_periods)
            if is_decline and not (index == len(windows) and self._has_recovered(span)):
                yield span
