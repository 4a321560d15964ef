"""Score intervals and tests for a mean whose variance comes from rare, large terms, such as a loss at a low rate.

A sample that happens to lack those terms understates both the mean and its variance. So the variance under the
hypothesis that the true value is a distance D away is `standard_error ** 2 + jump * D`, where `jump` is the effect
on the mean of one missing term. For a Poisson count, this is the usual score interval.
"""

import numpy as np
import polars as pl
lazy from scipy.special import stdtr, stdtrit

from rocreport.stats.estimate import Estimate
from rocreport.stats.hypothesis_tests import Floats, TestInput
from rocreport.stats.intervals import MIN_STANDARD_ERROR, NO_INTERVAL_SINGLE_ROW


def compute_t_quantiles(degrees: Floats, confidence: float) -> Floats:
    """Return the half-width, in standard errors, of Student's interval. It is NaN unless `degrees` is positive."""
    distinct_degrees, indices = np.unique(degrees, return_inverse=True)
    return np.asarray(stdtrit(distinct_degrees, (1 + confidence) / 2)[indices])


def estimate_skewed_mean(
    value: pl.Expr,
    variance: pl.Expr,
    degrees: pl.Expr,
    quantile: pl.Expr,
    *,
    upward_jump: pl.Expr,
    downward_jump: pl.Expr,
    value_range: tuple[float, float],
    bias: pl.Expr | None = None,
) -> Estimate:
    """Return `value` with the interval that inverts `compute_skewed_p_values`.

    `variance` is the plug-in variance over `degrees + 1` independent rows or clusters, and `quantile` is from
    `compute_t_quantiles`. `upward_jump` applies where the true value is above `value`, and `downward_jump` where it
    is below; a negative jump reduces the variance.
    `bias` is an upper bound on the expected excess of `value` over the true value.
    """
    variance = pl.when(degrees > 0).then(variance * (1 + 1 / degrees))
    bias = pl.lit(0.0) if bias is None else bias

    def compute_distance(jump: pl.Expr) -> pl.Expr:
        shift = quantile * jump / 2
        return quantile * (shift + (shift**2 + variance).sqrt())

    lower, upper = value - bias - compute_distance(downward_jump), value + compute_distance(upward_jump)
    has_interval = (variance + upward_jump + downward_jump + bias).is_finite()
    return Estimate(
        value,
        lower=pl.when(has_interval).then(lower.clip(*value_range)),
        upper=pl.when(has_interval).then(upper.clip(*value_range)),
        standard_error=variance.sqrt(),
        note=pl.when(degrees <= 0).then(NO_INTERVAL_SINGLE_ROW.to_expr()),
        trials=1 / pl.max_horizontal(upward_jump, downward_jump, bias, MIN_STANDARD_ERROR),
        degrees=degrees,
        test_columns={"upward_jump": upward_jump, "downward_jump": downward_jump, "bias": bias},
    )


def compute_skewed_p_values(data: TestInput) -> Floats:
    """Test an estimate of `estimate_skewed_mean`.

    A saved baseline has no test columns. Its `trials`, the reciprocal of the largest of them, then stands for both
    jumps, which is conservative.
    """

    def get_column(name: str, fallback: Floats | float) -> Floats:
        values = data.columns.get(name, np.nan)
        return np.where(np.isnan(values), fallback, values)

    excess = data.value - get_column("bias", 0) - data.bound
    distance = np.where(data.is_upper_bound, excess, data.bound - data.value)
    is_truth_below = data.is_upper_bound == (distance > 0)
    jump = np.where(
        is_truth_below, get_column("downward_jump", 1 / data.trials), get_column("upward_jump", 1 / data.trials)
    )
    variance = np.maximum(data.standard_error**2 + jump * np.abs(distance), data.standard_error**2 / 2)
    statistic = distance / np.maximum(np.sqrt(variance), MIN_STANDARD_ERROR)
    return np.asarray(stdtr(np.where(np.isnan(data.degrees), 1e9, data.degrees), -statistic))


def estimate_coefficient(value: pl.Expr, standard_error: pl.Expr, degrees: pl.Expr, quantile: pl.Expr) -> Estimate:
    """Return `value` with Student's interval. `trials` holds `degrees`, because a saved baseline keeps `trials`."""
    half_width = quantile * standard_error
    has_interval = half_width.is_finite()
    return Estimate(
        value,
        lower=pl.when(has_interval).then(value - half_width),
        upper=pl.when(has_interval).then(value + half_width),
        standard_error=pl.when(has_interval).then(standard_error),
        note=pl.when(degrees <= 0).then(NO_INTERVAL_SINGLE_ROW.to_expr()),
        trials=pl.when(has_interval).then(degrees),
    )


def compute_coefficient_p_values(data: TestInput) -> Floats:
    """Test an estimate of `estimate_coefficient`."""
    margin = np.where(data.is_upper_bound, data.bound - data.value, data.value - data.bound)
    return np.asarray(stdtr(data.trials, margin / np.maximum(data.standard_error, MIN_STANDARD_ERROR)))
