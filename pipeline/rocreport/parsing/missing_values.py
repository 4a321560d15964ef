"""A source's own placeholders for a missing value, such as -999."""

from collections.abc import Sequence

import polars as pl

from rocreport.parsing.categoricals import canonicalize_values
from rocreport.parsing.numbers import parse_numbers


def replace_missing_values(column: pl.Series, missing_values: Sequence[str], *, is_numeric: bool) -> pl.Series:
    """Return `column` with null in place of `missing_values`, which are compared in canonical form and any case.

    If `is_numeric`, texts are also compared as numbers, so that -999 matches `-999,00`.
    """
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        return column
    placeholders = pl.Series(missing_values, dtype=pl.String)
    is_missing = pl.repeat(False, len(column), eager=True)
    if is_numeric or column.dtype.is_float():
        numbers = parse_numbers(column).values
        is_missing |= numbers.is_in(parse_numbers(placeholders).values.cast(numbers.dtype).implode()).fill_null(False)
    if not column.dtype.is_float():
        texts, placeholder_texts = (canonicalize_values(each).str.to_lowercase() for each in (column, placeholders))
        is_missing |= texts.is_in(placeholder_texts.implode()).fill_null(False)
    if not is_missing.any():
        return column
    return pl.select(pl.when(~is_missing).then(column)).to_series().alias(column.name)
