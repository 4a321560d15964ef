"""Columns of any dtype to `FeatureColumn`. No value is invalid, so that a broken feature cannot stop a run."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.feature_column import FeatureColumn
from rocreport.parsing.categoricals import canonicalize_values, cast_to_string, get_enum_categories, parse_enum
from rocreport.parsing.numbers import parse_numbers

_DATE_PLACEHOLDER, _NESTED_PLACEHOLDER = "(date)", "(nested)"
"""Dates always differ from the baseline's, and nested values have no bins. Only their presence is compared."""
_DATE_PATTERN = r"^([0-9]{4}[-/][0-9][0-9]?[-/][0-9][0-9]?|[0-9][0-9]?[./][0-9][0-9]?[./][0-9]{4})([ T].*)?$"


def _convert_to_float32(numbers: pl.Series) -> NDArray[np.float32]:
    """Float32 halves the memory, and makes a Float32 file's 0.1 equal to a CSV file's."""
    return numbers.cast(pl.Float32, strict=False).to_numpy()


def _replace_with_placeholder(column: pl.Series, placeholder: str) -> FeatureColumn:
    return FeatureColumn(len(column), None, column.is_not_null().to_numpy().astype(np.uint8), pl.Series([placeholder]))


def parse_feature(column: pl.Series, resolved_format: str | None = None) -> FeatureColumn:
    """Split `column` into numbers and texts. `resolved_format` is the source's key of `NUMBER_FORMATS`, if known."""
    dtype, row_count = column.dtype, len(column)
    if column.null_count() == row_count:
        return FeatureColumn.from_nulls(row_count)
    if dtype.is_nested() or dtype == pl.Object:
        return _replace_with_placeholder(column, _NESTED_PLACEHOLDER)
    if dtype in (pl.Date, pl.Datetime):
        return _replace_with_placeholder(column, _DATE_PLACEHOLDER)
    if dtype in (pl.Duration, pl.Time):
        column = column.cast(pl.Duration("ms")).dt.total_seconds(fractional=True)
    first_rows = column.head(100)
    if dtype == pl.String and first_rows.cast(pl.Float64, strict=False).count() == first_rows.count():
        parsed = parse_numbers(column, resolved_format)
        if parsed.values.count() == column.count():
            return FeatureColumn(row_count, _convert_to_float32(parsed.values))
    if column.dtype.is_numeric():
        return FeatureColumn(row_count, _convert_to_float32(parse_numbers(column).values))

    # Canonical texts would lose the zeros of 1.050, which may be a thousand.
    encoded = parse_enum(column, format_values=cast_to_string)
    dictionary = pl.Series([None, *get_enum_categories(encoded)], dtype=pl.String)
    codes = (encoded.to_physical().cast(pl.UInt32) + 1).fill_null(0).to_numpy()
    numbers = parse_numbers(dictionary, resolved_format).values
    is_text = (numbers.is_null() & dictionary.is_not_null()).to_numpy()
    text_codes = (np.cumsum(is_text) * is_text).astype(np.min_scalar_type(len(dictionary)))
    return FeatureColumn(
        row_count,
        _convert_to_float32(numbers)[codes] if numbers.count() else None,
        text_codes[codes] if is_text.any() else None,
        canonicalize_values(dictionary.filter(is_text)).str.replace(_DATE_PATTERN, _DATE_PLACEHOLDER)
        if is_text.any()
        else None,
    )
