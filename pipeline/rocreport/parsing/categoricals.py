"""Labels, segments and other low-cardinality columns. String operations run on the distinct values, not on rows."""

import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.exceptions import ComputeError

from rocreport.readers.base import CATEGORIES_NAMESPACE, make_local_categorical
from rocreport.text import normalize_text

MISSING_SEGMENT = "(missing)"
NULL_TOKENS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "."]
"""Lower-case strings that stand for a null number, date or label. In a segment column they are ordinary values."""

_SAMPLE_SIZE = 2000
_MAX_SAMPLED_CATEGORIES = _SAMPLE_SIZE // 16
_UUID_BYTES = 16
_PADDING_CHARACTERS = " \t\r\n\0\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
_INTEGER_PATTERN = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_DECIMAL_PATTERN = r"^-?(0|[1-9][0-9]*)\.[0-9]+$"
_R_EXPONENT_PATTERN = r"^-?[1-9](\.[0-9]{1,4})?e\+(0[5-9]|1[0-4])$"
"""How R prints round integers such as 100000."""
_TIMESTAMP_PATTERN = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]([0-9]{2}:[0-9]{2}:[0-9]{2})(\.0+)?$"
_DIGITS_PATTERN = re.compile(r"\d+")
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_LOWERCASE_BOOLEANS = {variant: word for word in _BOOLEAN_DIGITS for variant in (word.upper(), word.title())}


def normalize_literal(text: str) -> str:
    """Remove the differences that file formats introduce: `1.0` and `TRUE` become `1`, and `1.50` becomes `1.5`."""
    if match := _INTEGER_PATTERN.fullmatch(text):
        return match[1]
    if re.match(_DECIMAL_PATTERN, text):
        return text.rstrip("0")
    return _BOOLEAN_DIGITS.get(text.lower(), text)


def normalize_label(text: str) -> str:
    """Return the form in which a label is compared with the config's classes."""
    return normalize_literal(normalize_text(text))


def sort_naturally(texts: Iterable[str], explicit_order: Iterable[str] = ()) -> list[str]:
    """Sort `texts`: `explicit_order` first, then numbers by value, then words with `2` before `10`, then missing."""
    ranks = {text: rank for rank, text in enumerate(dict.fromkeys(explicit_order))}

    def build_sort_key(text: str) -> tuple[Any, ...]:
        priority = text == MISSING_SEGMENT, ranks.get(text, len(ranks))
        if _NUMBER_PATTERN.fullmatch(text):
            return priority, 0, Decimal(text), text
        zero_padded = _DIGITS_PATTERN.sub(lambda match: match[0].zfill(20), text.casefold())
        return priority, 1, zero_padded, text

    return sorted(texts, key=build_sort_key)


def _decode_binary(column: pl.Series) -> pl.Series:
    """Decode a Binary column as UTF-8, else as 16-byte UUIDs, else as UTF-8 with escapes for the invalid bytes."""
    with suppress(ComputeError):
        return column.cast(pl.String)
    if (column.bin.size() == _UUID_BYTES).all():
        return column.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    return pl.Series([value.decode(errors="backslashreplace") if value else None for value in column], dtype=pl.String)


@cache
def _build_float16_table() -> NDArray[np.float32]:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(str).astype(np.float32)


def widen_float16(column: pl.Series) -> pl.Series:
    """Return the Float32 nearest to each value's shortest decimal: 0.9, where a cast would give 0.8999023."""
    return pl.Series(column.name, _build_float16_table()[column.to_numpy().view(np.uint16)], nan_to_null=True)


def cast_to_string(column: pl.Series) -> pl.Series:
    """Cast `column` to String, without padding or a float's `.0` suffix. NaN and blank strings become null."""
    if column.dtype == pl.Float16:
        column = widen_float16(column)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    if column.dtype == pl.Binary:
        column = _decode_binary(column)
    if column.dtype.is_integer():
        return column.cast(pl.String)
    texts = column.cast(pl.String).str.strip_chars(_PADDING_CHARACTERS)
    blank_mask = texts == ""
    return texts.set(blank_mask, None) if blank_mask.any() else texts


def canonicalize_values(column: pl.Series) -> pl.Series:
    """Return the one text of each segment value or id, whatever file format or dtype it came from.

    Texts are NFC with ordinary spaces, numbers have no trailing zeros, and a timestamp at midnight is a date.
    """
    texts = cast_to_string(column)
    if column.dtype.is_integer() or column.dtype.is_float():
        return texts
    if texts.str.len_bytes().sum() != texts.str.len_chars().sum():
        texts = texts.str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")
    if not texts.str.contains(f"{_DECIMAL_PATTERN}|{_R_EXPONENT_PATTERN}|{_TIMESTAMP_PATTERN}").any():
        return texts
    text = pl.col("text")
    canonical_text = (
        pl.when(text.str.contains(_DECIMAL_PATTERN))
        .then(text.str.strip_chars_end("0").str.strip_suffix(".").replace("-0", "0"))
        .when(text.str.contains(_R_EXPONENT_PATTERN))
        .then(text.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String))
        .when(text.str.contains(_TIMESTAMP_PATTERN))
        .then(text.str.replace(_TIMESTAMP_PATTERN, "${1} ${2}").str.strip_suffix(" 00:00:00"))
        .otherwise(text)
    )
    return texts.to_frame("text").select(canonical_text.alias(column.name)).to_series()


def _encode_from_sample(texts: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Dictionary-encode `texts` with the distinct values of a sample. Return None if the sample misses a value.

    A lookup by 16-bit hash, verified against `texts`, takes half the time of a cast to Categorical.
    """
    if len(texts) < 10 * _SAMPLE_SIZE or texts.has_nulls():
        return None
    dictionary = texts.gather_every(len(texts) // _SAMPLE_SIZE).unique(maintain_order=True)
    if len(dictionary) > _MAX_SAMPLED_CATEGORIES:
        return None
    dictionary_hashes, row_hashes = (column.hash().to_numpy().astype(np.uint16) for column in (dictionary, texts))
    index_by_hash = np.zeros(1 << 16, np.uint8)
    index_by_hash[dictionary_hashes] = np.arange(len(dictionary))
    indices = pl.Series(texts.name, index_by_hash.take(row_hashes))
    return (dictionary, indices) if dictionary.gather(indices).equals(texts) else None


def encode_dictionary(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return a dictionary that holds every value of `column`, and each row's index in it, or null for a null."""
    dtype = column.dtype
    if dtype == pl.String:
        return _encode_from_sample(column) or encode_dictionary(column.cast(make_local_categorical()))
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == CATEGORIES_NAMESPACE:
        return dtype.categories.to_series(), column.to_physical()
    dictionary = column.unique().drop_nulls().sort()
    if dictionary.is_empty():
        return dictionary, pl.repeat(None, len(column), dtype=pl.UInt32, eager=True)
    row_codes, dictionary_codes = (
        series.cast(pl.UInt8) if dtype == pl.Boolean else series.to_physical() for series in (column, dictionary)
    )
    if row_codes.dtype.is_integer() and (dictionary_codes == pl.int_range(len(dictionary), eager=True)).all():
        return dictionary, row_codes
    indices = row_codes.replace_strict(dictionary_codes, range(len(dictionary)), default=None, return_dtype=pl.UInt32)
    return dictionary, indices


def parse_enum(
    column: pl.Series,
    null_labels: Container[str] = (),
    format_values: Callable[[pl.Series], pl.Series] = canonicalize_values,
) -> pl.Series:
    """Convert `column` to an Enum of the texts that `format_values` gives for its distinct values.

    A value whose `normalize_label` is in `null_labels` becomes null.
    """
    dictionary, indices = encode_dictionary(column)
    texts = format_values(dictionary)
    if dictionary.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Binary):
        texts = texts.replace(_LOWERCASE_BOOLEANS)
    if null_labels:
        labels = [None if text is None or normalize_label(text) in null_labels else text for text in texts]
        texts = pl.Series(labels, dtype=pl.String)
    enum_dtype = pl.Enum(texts.drop_nulls().unique(maintain_order=True))
    if len(enum_dtype.categories) == len(texts):  # No values were merged, so the indices are the Enum's codes.
        physical_dtype = pl.Series(dtype=enum_dtype).to_physical().dtype
        return indices.cast(physical_dtype).cat.to(enum_dtype)
    return texts.cast(enum_dtype).gather(indices)


def get_enum_categories(column: pl.Series) -> list[str]:
    """Return the categories of `column` in order, or an empty list if it is not an Enum."""
    return column.dtype.categories.to_list() if isinstance(column.dtype, pl.Enum) else []


def list_declared_order(column: pl.Series) -> list[str]:
    """Return the categories of an Enum `column` in order, in the form that `parse_enum` gives them."""
    categories = get_enum_categories(column)
    return parse_enum(pl.Series(categories)).drop_nulls().to_list() if categories else []
