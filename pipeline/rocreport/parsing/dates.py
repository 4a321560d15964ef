"""Temporal, numeric and text columns to the calendar date of each value in a time zone."""

import re
from dataclasses import replace
from datetime import date

import polars as pl
from polars.exceptions import PolarsError

from rocreport.errors import ConfigError
from rocreport.parsing.categoricals import NULL_TOKENS, cast_to_string, encode_dictionary
from rocreport.parsing.date_formats import parse_known_formats
from rocreport.parsing.format_inference import ParsedColumn, compact_mask, select_format
from rocreport.parsing.time_zones import TimeZones, convert_to_dates, resolve_zone_names

_ISO_TIMESTAMP = r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
_ISO_OFFSET = r"(?P<offset>Z|[-+][01][0-9](?::?[0-5][0-9])?)"
_NAIVE_TIME_SUFFIX = r",? (?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?$"
_EPOCH_SECONDS_RANGE = 1_000_000_000, 1_899_999_999
_TIME_DIRECTIVE = r"%[-_0:#]*[HIklRTXrc+sz]"
_UTC_MILLISECONDS = pl.Datetime("ms", "UTC")
_MIN_DATE = date(1000, 1, 1)
"""An earlier date is a placeholder such as 0001-01-01, or a two-digit year parsed with `%Y`."""


def _parse_with_format(texts: pl.Series, date_format: str, zones: TimeZones) -> pl.Series:
    if date_format == "%s":
        return convert_to_dates((texts.cast(pl.Int64, strict=False) * 1000).cast(_UTC_MILLISECONDS), zones)
    times = texts.str.to_datetime(date_format, time_unit="ms", strict=False, cache=False)
    if not re.search(_TIME_DIRECTIVE, date_format):
        return times.dt.date()
    if "%Z" in date_format and times.dtype == pl.Datetime("ms", None):
        times = resolve_zone_names(times, texts, zones)
    return convert_to_dates(times, zones)


def validate_date_format(date_format: str, error_prefix: str) -> None:
    """Raise a `ConfigError` that starts with `error_prefix` unless `date_format` is a usable strftime pattern."""
    message = f"{error_prefix}: `{date_format}` is not a date format. Write one like `%d/%m/%Y`."
    if "%" not in date_format:
        raise ConfigError(message)
    try:
        _parse_with_format(pl.Series(["x"]), date_format, TimeZones("UTC"))
    except (PolarsError, ValueError) as error:
        raise ConfigError(message) from error


def _parse_offset_minutes(offset: str) -> int:
    """Convert `Z`, `+02`, `-0530` or `+05:30` to minutes east of UTC."""
    digits = offset[1:].replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 60 + int(digits[2:])) * (-1 if offset[0] == "-" else 1)


def _parse_iso_timestamps(texts: pl.Series, zones: TimeZones) -> pl.Series | None:
    """Parse ISO 8601 timestamps by position, or return None unless all `texts` are such, with offsets or all without.

    Timestamps are nearly all distinct, so dictionary encoding would save nothing.
    """
    first_match = re.fullmatch(f"{_ISO_TIMESTAMP}{_ISO_OFFSET}?", texts.drop_nulls().first() or "")  # type: ignore[arg-type]
    if not first_match:
        return None
    has_offset = bool(first_match["offset"])
    if not texts.str.contains(f"^{_ISO_TIMESTAMP}{_ISO_OFFSET if has_offset else ''}$").all():
        return None
    dates = texts.str.head(10).str.to_date("%Y-%m-%d", strict=False, cache=False)
    if has_offset or zones.converts_naive_times:
        minutes = texts.str.slice(11, 2).cast(pl.Int64) * 60 + texts.str.slice(14, 2).cast(pl.Int64)
        if has_offset:
            offsets, indices = encode_dictionary(texts.str.tail(6).str.strip_chars_start("0123456789:."))
            minutes -= pl.Series(map(_parse_offset_minutes, offsets), dtype=pl.Int64).gather(indices)
        milliseconds = (dates.cast(pl.Int64) * 1440 + minutes) * 60_000
        dates = convert_to_dates(milliseconds.cast(pl.Datetime("ms", "UTC" if has_offset else None)), zones)
    return dates if dates.count() == texts.count() else None


def _parse_epoch_timestamps(column: pl.Series, zones: TimeZones) -> pl.Series | None:
    """Parse integer seconds or milliseconds since 1970, or return None unless all of `column` has one such unit."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return None
    first_value = column.drop_nulls().head(1).cast(pl.Int64, strict=False)
    for ticks_per_second in (1, 1000):
        if (first_value // ticks_per_second).is_between(*_EPOCH_SECONDS_RANGE).any():
            seconds = column.cast(pl.Int64, strict=False) // ticks_per_second
            if seconds.is_between(*_EPOCH_SECONDS_RANGE).sum() == column.count():
                return convert_to_dates((seconds * 1000).cast(_UTC_MILLISECONDS), zones)
    return None


def _parse_distinct_values(
    column: pl.Series, zones: TimeZones, date_format: str | None, resolved_order: str | None
) -> ParsedColumn:
    """Parse each distinct value of `column` once, and expand the results to its rows."""
    dictionary, indices = encode_dictionary(column)
    original_texts = cast_to_string(dictionary).str.normalize("NFKC")
    texts = original_texts.str.to_lowercase()
    texts = texts.set(texts.is_in(NULL_TOKENS).fill_null(False), None)
    if date_format:
        # A spreadsheet's date cells arrive as ISO 8601 whatever `date_format` says, unless it could be mistaken for it.
        is_iso = texts.str.contains(r"^\d{4}-\d\d-\d\d").fill_null(False) & (not date_format.startswith("%Y-%d"))
        iso_dates = parse_known_formats(texts.set(~is_iso, None), zones)["year first"]
        parsed = ParsedColumn(_parse_with_format(original_texts, date_format, zones).fill_null(iso_dates))
    else:
        parsed = select_format(parse_known_formats(texts, zones), resolved_order)
    masks = (compact_mask(parsed.values.is_null() & texts.is_not_null()), parsed.ambiguous_mask)
    invalid_mask, ambiguous_mask = (None if mask is None else mask.gather(indices) for mask in masks)
    return ParsedColumn(parsed.values.gather(indices), invalid_mask, ambiguous_mask, parsed.candidates)


def _parse_by_dtype(
    column: pl.Series, zones: TimeZones, date_format: str | None, resolved_order: str | None
) -> ParsedColumn:
    if column.dtype in (pl.Date, pl.Datetime):
        return ParsedColumn(convert_to_dates(column, zones))
    if not date_format:
        is_text = column.dtype == pl.String
        if is_text and (dates := _parse_iso_timestamps(column, zones)) is not None:
            return ParsedColumn(dates)
        if (dates := _parse_epoch_timestamps(column, zones)) is not None:
            return ParsedColumn(dates)
        # Here a time without an offset cannot change the date, and would make every value distinct.
        if is_text and not zones.converts_naive_times and column.head(100).str.contains(_NAIVE_TIME_SUFFIX).any():
            column = column.str.replace(_NAIVE_TIME_SUFFIX, "")
    return _parse_distinct_values(column, zones, date_format, resolved_order)


def parse_dates(
    column: pl.Series,
    time_zone: str,
    date_format: str | None = None,
    resolved_order: str | None = None,
    source_time_zone: str | None = None,
) -> ParsedColumn:
    """Parse `column` as Dates in `time_zone`. Times without an offset are in `source_time_zone`, if it is given.

    `date_format` is the config's strftime pattern. Without one, `DATE_FORMATS` apply, and `resolved_order` is the key
    of `DATE_ORDERS` that the source's other rows have established, if any.
    """
    parsed = _parse_by_dtype(column, TimeZones(time_zone, source_time_zone), date_format, resolved_order)
    too_early_mask = compact_mask(parsed.values < _MIN_DATE)
    if too_early_mask is None:
        return parsed
    invalid_mask = too_early_mask if parsed.invalid_mask is None else too_early_mask | parsed.invalid_mask
    return replace(parsed, values=parsed.values.set(too_early_mask, None), invalid_mask=invalid_mask)
