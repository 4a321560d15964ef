"""Confidence intervals as polars expressions. The column `z` holds the normal quantile of the confidence level."""

from dataclasses import dataclass, replace

import polars as pl

from rocreport.messages import define_message
from rocreport.stats.estimate import Estimate

Z = pl.col("z")
MIN_STANDARD_ERROR = 1e-13
"""A standard error at or below this is rounding error, and is treated as zero."""
MAX_TRIALS = 1e10
"""Tests cap the effective sample size here, because scipy's distributions fail on much larger ones."""

NO_INTERVAL_SINGLE_ROW = define_message("no_interval_single_row", "no interval: a class has only one row")
NO_INTERVAL_ZERO_VARIANCE = define_message("no_interval_zero_variance", "no interval: the estimated variance is zero")


@dataclass(frozen=True, eq=False)
class WeightSums:
    """The sum of the weights of a set of rows, and the sum of their squared weights."""

    weight_sum: pl.Expr
    squared_weight_sum: pl.Expr

    @staticmethod
    def from_column(column: str) -> WeightSums:
        """Read the columns `column` and `column_square`."""
        return WeightSums(pl.col(column), pl.col(f"{column}_square"))

    def __add__(self, other: WeightSums) -> WeightSums:
        return WeightSums(self.weight_sum + other.weight_sum, self.squared_weight_sum + other.squared_weight_sum)


def compute_effective_rows(successes: WeightSums, failures: WeightSums) -> pl.Expr:
    """Return the number of unweighted rows that would estimate the proportion of `successes` as precisely.

    This is p(1 - p) over the linearized variance, which stays valid when weights differ by outcome. With one
    outcome only, that variance is undefined and Kish's effective sample size is used.
    """
    total = successes.weight_sum + failures.weight_sum
    success_term = successes.squared_weight_sum / successes.weight_sum * failures.weight_sum
    failure_term = failures.squared_weight_sum / failures.weight_sum * successes.weight_sum
    kish_size = total**2 / (successes.squared_weight_sum + failures.squared_weight_sum)
    has_both_outcomes = (successes.squared_weight_sum > 0) & (failures.squared_weight_sum > 0)
    return pl.when(has_both_outcomes).then(total**2 / (success_term + failure_term)).otherwise(kish_size)


def compute_wilson_interval(successes: WeightSums, failures: WeightSums) -> Estimate:
    """Estimate the proportion of `successes` among independent rows."""
    proportion = successes.weight_sum / (successes.weight_sum + failures.weight_sum)
    return estimate_proportion(proportion, compute_effective_rows(successes, failures))


def estimate_proportion(proportion: pl.Expr, trials: pl.Expr) -> Estimate:
    """Return `proportion` with Wilson's interval for the effective size `trials`.

    The standard error adds one success and one failure (Agresti and Caffo), so it is never zero.
    """
    center = proportion * trials + Z**2 / 2
    half_width = Z * (proportion * (1 - proportion) * trials + Z**2 / 4).sqrt()
    scale = trials + Z**2
    smoothed = (proportion * trials + 1) / (trials + 2)
    return Estimate(
        proportion,
        lower=((center - half_width) / scale).clip(0, proportion) * (proportion > 0),
        upper=((center + half_width) / scale).clip(proportion, 1),
        standard_error=(smoothed * (1 - smoothed) / (trials + 2)).sqrt(),
        trials=trials,
    )


def rescale_estimate(proportion: Estimate, value: pl.Expr, offset: pl.Expr | float, scale: pl.Expr | float) -> Estimate:
    """Return the estimate of `value`, which equals `offset + scale * proportion.value` up to rounding."""
    offset, scale = (term if isinstance(term, pl.Expr) else pl.lit(term, pl.Float64) for term in (offset, scale))
    return replace(
        proportion,
        value=value,
        lower=(offset + scale * proportion.lower).clip(upper_bound=value),
        upper=(offset + scale * proportion.upper).clip(lower_bound=value),
        standard_error=scale * proportion.standard_error,
        test_columns={"offset": offset, "scale": scale},
    )


def compute_normal_interval(value: pl.Expr, standard_error: pl.Expr, low: float, high: float) -> Estimate:
    """Return `value` with a symmetric interval clipped to [`low`, `high`]. An interval of zero width is null."""
    half_width = pl.when(standard_error > MIN_STANDARD_ERROR).then(Z * standard_error)
    return Estimate(
        value,
        lower=(value - half_width).clip(low, high),
        upper=(value + half_width).clip(low, high),
        standard_error=standard_error,
        note=pl.when(standard_error.is_null())
        .then(NO_INTERVAL_SINGLE_ROW.to_expr())
        .when(standard_error <= MIN_STANDARD_ERROR)
        .then(NO_INTERVAL_ZERO_VARIANCE.to_expr()),
    )
