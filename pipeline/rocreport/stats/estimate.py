"""A metric's value together with its uncertainty."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

NULL_FLOAT = pl.lit(None, pl.Float64)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Expressions over a frame that has one row per group. All but `value` default to null."""

    value: pl.Expr
    lower: pl.Expr = field(default_factory=lambda: NULL_FLOAT)
    upper: pl.Expr = field(default_factory=lambda: NULL_FLOAT)
    standard_error: pl.Expr = field(default_factory=lambda: NULL_FLOAT)
    note: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))
    """An encoded `Message`, which becomes the `reason` of a non-null value."""
    trials: pl.Expr = field(default_factory=lambda: NULL_FLOAT)
    """The effective sample size."""
    degrees: pl.Expr = field(default_factory=lambda: NULL_FLOAT)
    """The degrees of freedom of the metric's test."""
    test_columns: Mapping[str, pl.Expr] = field(default_factory=dict)
    """Further numeric inputs of the metric's test, which receives them as `TestInput.columns`."""

    def get_fields(self) -> dict[str, pl.Expr]:
        """Return the expressions by field name, without `test_columns`."""
        return {name: value for name, value in vars(self).items() if name != "test_columns"}
