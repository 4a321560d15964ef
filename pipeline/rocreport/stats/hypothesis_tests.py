"""One-sided tests of a metric against a gate's bound, and their correction for multiplicity."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from scipy.special import betainc, betaincc, chndtr, ndtr

from rocreport.stats.estimate import Estimate
from rocreport.stats.intervals import MAX_TRIALS, MIN_STANDARD_ERROR

SIGNIFICANCE_LEVEL = 0.05

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class TestInput:
    """The fields of an `Estimate` and the bound to test it against. Arrays have one entry per row, NaN for null."""

    value: Floats
    bound: Floats
    is_upper_bound: NDArray[np.bool]
    """True where the gate has a `max`, so that a high `value` is evidence against it."""
    standard_error: Floats
    trials: Floats
    degrees: Floats
    columns: Mapping[str, Floats] = field(default_factory=dict)


type TestFunction = Callable[[TestInput], Floats]
"""Returns, for each row, the probability of a value at least this far beyond `bound` if the true value is `bound`."""
type Test = Literal["normal", "binomial", "chi_square"] | TestFunction


class TestedMetric(Protocol):
    """The part of a metric that `compute_p_values` reads."""

    @property
    def test(self) -> Test | None: ...

    def build_estimate(self) -> Estimate: ...


def compute_normal_p_values(data: TestInput) -> Floats:
    """Test with `standard_error`. Zero variance, as when all scores of a segment are equal, gives 0 or 1."""
    margin = np.where(data.is_upper_bound, data.bound - data.value, data.value - data.bound)
    return np.asarray(ndtr(margin / np.maximum(data.standard_error, MIN_STANDARD_ERROR)))


def compute_binomial_p_values(data: TestInput) -> Floats:
    """Test `value` as a proportion of `trials`, with exact tails that extend to fractional counts."""
    successes, failures = data.value * data.trials, (1 - data.value) * data.trials
    probability = data.bound.clip(0, 1)
    upper_tail = np.where(successes > 0, betainc(successes, failures + 1, probability), 1)
    lower_tail = np.where(failures > 0, betaincc(successes + 1, failures, probability), 1)
    return np.asarray(np.where(data.is_upper_bound, upper_tail, lower_tail))


def compute_chi_square_p_values(data: TestInput) -> Floats:
    """Test `value * trials` as a chi-square variate with `degrees` and the noncentrality `bound * trials`."""
    lower_tail = chndtr(data.value * data.trials, data.degrees, data.bound.clip(0) * data.trials)
    return np.asarray(np.where(data.is_upper_bound, 1 - lower_tail, lower_tail))


def get_test_function(test: Test | None) -> TestFunction:
    """Resolve a test's name. The default is the normal test."""
    if callable(test):
        return test
    functions = {"binomial": compute_binomial_p_values, "chi_square": compute_chi_square_p_values}
    return functions.get(test or "normal", compute_normal_p_values)


def compute_p_values(metric: TestedMetric, rows: pl.DataFrame) -> pl.Series:
    """Return the unadjusted p-value of each of `rows`, or null where it cannot be tested.

    `rows` are `metric`'s rows from `evaluate_metrics`, with the columns `bound` and `side` (`min` or `max`) added.
    """
    data = TestInput(
        value=rows["value"].to_numpy(),
        bound=rows["bound"].to_numpy(),
        is_upper_bound=(rows["side"] == "max").to_numpy(),
        standard_error=rows["standard_error"].to_numpy(),
        trials=np.minimum(rows["trials"].to_numpy(), MAX_TRIALS),
        degrees=rows["degrees"].to_numpy(),
        columns={
            name: rows["test_columns"].list.get(index).to_numpy()
            for index, name in enumerate(metric.build_estimate().test_columns)
        },
    )
    with np.errstate(all="ignore"):
        p_values = get_test_function(metric.test)(data)
    return pl.Series(np.where(np.isnan(data.value), np.nan, p_values), nan_to_null=True)


def apply_holm_correction(rows: pl.DataFrame, family: list[str]) -> pl.DataFrame:
    """Add `p_value`: `p_unadjusted` after Holm's correction within each combination of the `family` columns."""
    p_value = pl.col("p_unadjusted")
    remaining_tests = p_value.count() - pl.int_range(pl.len())
    adjusted = (p_value * remaining_tests).cum_max().clip(upper_bound=1).over(family)
    ascending = rows.with_row_index("original_index").sort("p_unadjusted", nulls_last=True, maintain_order=True)
    return ascending.with_columns(p_value=adjusted).sort("original_index").drop("original_index")
