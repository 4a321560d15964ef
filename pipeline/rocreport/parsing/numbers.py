"""Numeric and text columns to correctly rounded floats. An ambiguous decimal mark is reported, never guessed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from rocreport.parsing.categoricals import NULL_TOKENS, cast_to_string, widen_float16
from rocreport.parsing.format_inference import FormatCandidates, ParsedColumn, compact_mask, select_format

NUMBER_FORMATS = {"point": (".", ","), "comma": (",", ".")}
"""Each format's decimal mark and thousands separator."""
SCORE_SCALES = ("percent", "above one")

_MAX_EXACT_INTEGER = 2**53
_AMBIGUOUS_POINT_PATTERN = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_AMBIGUOUS_COMMA_PATTERN = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"
_UNDERFLOW_PATTERN = r"[1-9][0-9.,]*[eE]"
_OVER_17_DIGITS_PATTERN = r"^[^eE1-9]*[1-9]([.,]?[0-9]){16,}[.,]?[1-9]"


def _normalize_texts(texts: pl.Series) -> pl.Series:
    """Convert `texts` to stripped lower-case NFKC with an ASCII minus sign. `NULL_TOKENS` become null."""
    texts = texts.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace("−", "-", literal=True)
    return texts.set(texts.is_in(NULL_TOKENS).fill_null(False), None)


def _convert_to_float_literals(texts: pl.Series, decimal_mark: str, thousands_separator: str) -> pl.Series:
    """Rewrite normalized `texts` in Python's float syntax, with null where a text is no number in this format."""
    separator = f"[{thousands_separator} '’]"
    fraction = f"([{decimal_mark}][0-9]*)?"
    ungrouped = f"[0-9]*{fraction}(e[-+]?[0-9]+| ?%)?"
    grouped = f"[1-9][0-9]{{0,2}}({separator}[0-9]{{2,3}})*{separator}[0-9]{{3}}{fraction}( ?%)?"
    text = pl.col(texts.name)
    is_number = text.str.contains(f"^[-+]?({ungrouped}|{grouped}|inf|infinity)$")
    # An exponent shifts the decimal point exactly, where a division by 100 would round a second time.
    replacements = {thousands_separator: "", " ": "", "'": "", "’": "", decimal_mark: ".", "%": "e-2"}
    literal = text.str.replace_many(list(replacements), list(replacements.values()))
    return texts.to_frame().select(pl.when(is_number).then(literal)).to_series()


def _resolve_float_literals(texts: pl.Series, values: pl.Series, resolved_format: str | None) -> ParsedColumn:
    """Wrap `values`, the direct cast of `texts`. A text such as 1.234 is 1234 if `resolved_format` is `comma`."""
    ambiguous_mask = texts.str.len_bytes().is_between(5, 8) & (values.abs() >= 1)
    if ambiguous_mask.any():
        ambiguous_mask &= texts.str.contains(_AMBIGUOUS_POINT_PATTERN)
    has_decimal_point = any(  # The first rows usually suffice.
        (texts[:row_count].str.contains(".", literal=True) & ~ambiguous_mask[:row_count]).any()
        for row_count in (min(100, len(texts)), len(texts))
    )
    candidates = FormatCandidates(["point"] if has_decimal_point else list(NUMBER_FORMATS), requires_evidence=False)
    if ambiguous_mask.any():
        candidates.assumed_formats = {resolved_format or "point"}
        if resolved_format == "comma":
            values = (values * 1000).round().zip_with(ambiguous_mask.fill_null(False), values)
    return ParsedColumn(values, ambiguous_mask=compact_mask(ambiguous_mask), candidates=candidates)


def _parse_under_all_formats(texts: pl.Series, resolved_format: str | None) -> ParsedColumn:
    texts = _normalize_texts(texts).alias("text")
    values_by_format = {
        name: _convert_to_float_literals(texts, *separators).cast(pl.Float64, strict=False)
        for name, separators in NUMBER_FORMATS.items()
    }
    parsed = select_format(pl.DataFrame(values_by_format), resolved_format)
    assert parsed.candidates
    is_valid = parsed.values.is_not_null()
    parsed.candidates.requires_evidence = bool((texts.str.contains(",", literal=True) & is_valid).any())
    return replace(
        parsed,
        invalid_mask=compact_mask(~is_valid & texts.is_not_null()),
        percent_mask=compact_mask(texts.str.ends_with("%")),
    )


def _parse_texts(texts: pl.Series, resolved_format: str | None) -> ParsedColumn:
    """Try the fast paths in turn: float literals, those with null tokens or padding, and plain decimal commas."""
    values = texts.cast(pl.Float64, strict=False)
    if values.count() == texts.count():
        return _resolve_float_literals(texts, values, resolved_format)
    if not texts.str.contains(",", literal=True).any():
        failed_mask = values.is_null() & texts.is_not_null()
        normalized = _normalize_texts(texts.filter(failed_mask))
        if normalized.cast(pl.Float64, strict=False).count() == normalized.count():
            texts = texts.clone().scatter(failed_mask.arg_true(), normalized)
            return _resolve_float_literals(texts, texts.cast(pl.Float64), resolved_format)
    elif not texts.str.contains(f"[^0-9,eE+-]|{_AMBIGUOUS_COMMA_PATTERN}").any():
        values = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if values.count() == texts.count():
            return ParsedColumn(values, candidates=FormatCandidates(["comma"]))
    return _parse_under_all_formats(texts, resolved_format)


def parse_numbers(column: pl.Series, resolved_format: str | None = None) -> ParsedColumn:
    """Parse `column` as Float64, or as Float32 if it is a narrower float. NaN becomes null.

    `resolved_format` is the key of `NUMBER_FORMATS` that the source's other rows have established, if any.
    """
    dtype = column.dtype
    if dtype == pl.Float16:
        parsed = ParsedColumn(widen_float16(column))
    elif dtype.is_float() or dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        parsed = ParsedColumn(column.cast(pl.Float32 if dtype == pl.Float32 else pl.Float64))
    elif dtype.is_decimal():
        parsed = ParsedColumn(column.cast(pl.String).cast(pl.Float64))  # A direct cast rounds twice.
    else:
        parsed = _parse_texts(column if dtype == pl.String else cast_to_string(column), resolved_format)
    return replace(parsed, values=parsed.values.fill_nan(None)) if parsed.values.is_nan().any() else parsed


def replace_decimal_commas(column: pl.Series) -> pl.Series:
    """Rewrite each text such as `1,5` as `1.5`, in a column that is not parsed as numbers."""
    if column.dtype not in (pl.String, pl.Categorical):
        return column
    return cast_to_string(column).str.replace(r"^(-?(?:0|[1-9][0-9]*)),([0-9]+)$", "${1}.${2}")


def detect_score_scales(parsed: ParsedColumn) -> set[str]:
    """Return the `SCORE_SCALES` that `parsed` holds. Both together, as in `90%` and `20`, suggest a lost % sign."""
    percent_mask = parsed.percent_mask
    plain_values = parsed.values if percent_mask is None else parsed.values.filter(~percent_mask)
    is_present = (percent_mask is not None, (plain_values > 1).any())
    return {scale for scale, present in zip(SCORE_SCALES, is_present, strict=True) if present}


def has_excess_precision(column: pl.Series, values: pl.Series) -> bool:
    """Return whether `column` has more digits than its parsed `values` keep, so that distinct values may be equal."""
    if column.dtype.is_float() or not values.count():
        return False
    if max(values.max(), -values.min()) >= _MAX_EXACT_INTEGER:  # type: ignore[operator, type-var]
        return True
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return False
    texts = column if column.dtype == pl.String else cast_to_string(column)
    magnitudes = np.abs(values.to_numpy())
    if not magnitudes.all() and texts.filter(magnitudes == 0).str.contains(_UNDERFLOW_PATTERN).any():
        return True
    # A printed Float64 has at most 17 significant digits. Only texts that are long enough for more are matched.
    leading_zero_counts = sum((magnitudes < limit).view(np.uint8) for limit in (1, 0.1, 0.01, 0.001))
    long_texts = texts.filter(texts.str.len_bytes().fill_null(0).to_numpy() > 18 + leading_zero_counts)
    return bool(long_texts.str.contains(_OVER_17_DIGITS_PATTERN).any())


def format_exact_decimals(column: pl.Series, resolved_format: str | None) -> pl.Series:
    """Return each number of `column` with all its digits, as a string that `Decimal` accepts."""
    texts = _normalize_texts(cast_to_string(column)).alias("text")
    separators = NUMBER_FORMATS[resolved_format if resolved_format and column.dtype == pl.String else "point"]
    literals = _convert_to_float_literals(texts, *separators)
    return literals.fill_null(_convert_to_float_literals(texts, *reversed(separators)))


def format_range_names(breaks: Sequence[float]) -> list[str]:
    """Return the names of the `len(breaks) + 1` ranges that ascending `breaks` delimit."""
    edges = [np.format_float_positional(edge, trim="-") for edge in breaks]
    return [f"<{edges[0]}", *(f"{lower} to <{upper}" for lower, upper in pairwise(edges)), f">={edges[-1]}"]


def bin_into_ranges(values: pl.Series, breaks: Sequence[float]) -> pl.Series:
    """Return each value's range as an Enum. A value equal to a break, in its own dtype, is in the upper range."""
    numbers = values.to_numpy()
    # The NaN edge gives null values a code past the last range, which the lenient cast turns back into null.
    codes = np.searchsorted(np.array([*breaks, np.nan], numbers.dtype), numbers, side="right")
    return pl.Series(codes).cat.to(pl.Enum(format_range_names(breaks)), strict=False)
