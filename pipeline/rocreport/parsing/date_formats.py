"""The table of date formats that are recognized without `date_format`, and the parser that applies it."""

from typing import NamedTuple

import polars as pl

from rocreport.parsing.time_zones import TimeZones, localize_times

DATE_ORDERS = {
    "day first": ("year", "month", "day"),
    "month first": ("year", "day", "month"),
    "year first": ("day", "month", "year"),
}
"""For each order, the capture groups of the ambiguous format that hold the year, the month and the day."""

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, len(name))}
_TWO_DIGIT_YEAR_PIVOT = "69"
"""As in POSIX `strptime`, 68 is 2068 and 69 is 1969."""

_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +|\([月火水木金土日]\)"
_FIRST_SEPARATOR = "[-/., 年]+"
_SECOND_SEPARATOR = "[-/., 月]+"
_ORDINAL = "(?:(?:st|nd|rd|th)(?: of)?)?"
_DAY = f"(?<day>[0-9][0-9]?){_ORDINAL}"
_MONTH_NAME = "(?<month>[a-z]{3,9})"
_MONTH = "(?<month>[0-9][0-9]?|[a-z]{3,9})"
_YEAR = "(?<year>[0-9]{1,4})"
_FULL_YEAR = "(?<year>[0-9]{4})"
_RECENT_YEAR = "(?<year>(?:19|2[01])[0-9]{2})"
_COMPACT_DATE = _RECENT_YEAR + "(?<month>[0-9]{2})(?<day>[0-9]{2})"
_CLOCK = (
    "(?<hour>[0-9][0-9]?)[:.時]?(?<minute>[0-9]{2})分?(?:[:.]?(?<second>[0-9]{2})秒?(?:[.,][0-9]+)?)?"
    r" ?(?<meridiem>[ap])?(?:\.?m\.?)? ?"
)
_COMPACT_CLOCK = "(?<hour>[0-9]{2})(?<minute>[0-9]{2})(?<second>[0-9]{2})?"
_ZONE = "(?<zone>(?:z|utc|gmt)?(?:(?<offset_sign>[-+])(?<offset_hours>[0-9]{2}):?(?<offset_minutes>[0-9]{2})?)?)"
_OPTIONAL_TIME = rf"日?\.?(?:(?:t|,? +(?:at )?){_CLOCK}{_ZONE})?"
_GROUP_DEFAULTS = {"month": "1", "day": "1"} | dict.fromkeys(
    ["hour", "minute", "second", "meridiem", "zone", "offset_sign", "offset_hours", "offset_minutes"]
)


class DateFormat(NamedTuple):
    example: str
    pattern: str
    """Matches a whole lower-case NFKC text without its weekday. A missing `month` or `day` group means 1."""
    has_ambiguous_order: bool = False


DATE_FORMATS = (
    DateFormat("2026-03-04 10:00", f"{_FULL_YEAR}{_FIRST_SEPARATOR}{_MONTH}{_SECOND_SEPARATOR}{_DAY}{_OPTIONAL_TIME}"),
    DateFormat(
        "04/03/2026 10:00",
        f"{_DAY}{_FIRST_SEPARATOR}(?<month>[0-9][0-9]?){_ORDINAL}{_SECOND_SEPARATOR}{_YEAR}{_OPTIONAL_TIME}",
        has_ambiguous_order=True,
    ),
    DateFormat("4 mar 2026 10:00", f"{_DAY}{_FIRST_SEPARATOR}{_MONTH_NAME}{_SECOND_SEPARATOR}{_YEAR}{_OPTIONAL_TIME}"),
    DateFormat(
        "march 4th, 2026 10:00", f"{_MONTH_NAME}{_FIRST_SEPARATOR}{_DAY}{_SECOND_SEPARATOR}{_YEAR}{_OPTIONAL_TIME}"
    ),
    DateFormat("20260304t10:00", f"{_COMPACT_DATE}{_OPTIONAL_TIME}"),
    DateFormat("20260304100000z", f"{_COMPACT_DATE}{_COMPACT_CLOCK}{_ZONE}"),
    DateFormat("04mar2026:10:00:00", f"{_DAY}(?<month>[a-z]{{3}}){_FULL_YEAR}:? *(?:(?:at )?{_CLOCK}{_ZONE})?"),
    DateFormat("2026-03", f"{_RECENT_YEAR}[-/.年](?<month>[0-9][0-9]?)月?"),
    DateFormat("202603", f"{_RECENT_YEAR}(?<month>[0-9]{{2}})月?"),
    DateFormat("mar 2026", f"{_MONTH}[-/., ]+{_FULL_YEAR}"),
    DateFormat("2026", _RECENT_YEAR),
    # Seconds or milliseconds since 1970, from 2001 to 2030. No other format has ten or thirteen digits.
    DateFormat("1772582400", r"(?<epoch_seconds>1[0-8][0-9]{8})(?:[0-9]{3}|\.[0-9]+)?"),
)
"""The first format that matches a text is applied to it."""


def _build_date(year_group: str, month_group: str, day_group: str) -> pl.Expr:
    """Build the date from the named string columns, or null if it is not in the calendar."""
    year, month = pl.col(year_group), pl.col(month_group)
    month_number = month.replace_strict(_MONTH_NUMBERS, default=month.cast(pl.Int64, strict=False))
    century = pl.when(year < _TWO_DIGIT_YEAR_PIVOT).then(pl.lit("20")).otherwise(pl.lit("19"))
    full_year = pl.when(year.str.len_bytes() == 4).then(year).when(year.str.len_bytes() == 2).then(century + year)
    return pl.format("{}-{}-{}", full_year, month_number, pl.col(day_group)).str.to_date("%Y-%m-%d", strict=False)


def _convert_to_local_date(epoch_seconds: pl.Expr, time_zone: str) -> pl.Expr:
    return (epoch_seconds * 1000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(time_zone).dt.date()


def _apply_time_of_day(written_date: pl.Expr, zones: TimeZones) -> pl.Expr:
    """Return null for an invalid time, the date in `zones.target` if the zone is known, else `written_date`."""
    hour, minute, second, offset_hours, offset_minutes = (
        pl.col(group).cast(pl.Int64).fill_null(0)
        for group in ("hour", "minute", "second", "offset_hours", "offset_minutes")
    )
    is_valid = (hour < 24) & (minute < 60) & (second < 61)
    meridiem = pl.col("meridiem")
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p"))
    offset = (offset_hours * 60 + offset_minutes) * pl.when(pl.col("offset_sign") == "-").then(-1).otherwise(1)
    epoch_seconds = written_date.cast(pl.Int64) * 86_400 + (hour * 60 + minute - offset) * 60
    local_date = _convert_to_local_date(epoch_seconds, zones.target)
    if zones.converts_naive_times:
        source_time = localize_times((epoch_seconds * 1000).cast(pl.Datetime("ms")), str(zones.source))
        converted_date = source_time.dt.convert_time_zone(zones.target).dt.date()
        written_date = pl.when(pl.col("hour").is_not_null()).then(converted_date).otherwise(written_date)
    return pl.when(is_valid).then(pl.when(pl.col("zone") != "").then(local_date).otherwise(written_date))


def _build_dates_by_order(groups: pl.DataFrame, date_format: DateFormat, zones: TimeZones) -> pl.DataFrame:
    """Convert the capture `groups` of one format to `row_index` and a date column for each of `DATE_ORDERS`."""
    if "epoch_seconds" in groups:
        local_date = _convert_to_local_date(pl.col("epoch_seconds").cast(pl.Int64), zones.target)
        return groups.select("row_index", **dict.fromkeys(DATE_ORDERS, local_date))
    orders = list(DATE_ORDERS) if date_format.has_ambiguous_order else ["day first"]
    defaults = [pl.lit(value, pl.String).alias(name) for name, value in _GROUP_DEFAULTS.items() if name not in groups]
    dates = groups.with_columns(defaults).with_columns(_build_date(*DATE_ORDERS[name]).alias(name) for name in orders)
    if dates["hour"].count():
        dates = dates.with_columns(_apply_time_of_day(pl.col(name), zones).alias(name) for name in orders)
    return dates.select("row_index", **{name: pl.col(name if name in orders else orders[0]) for name in DATE_ORDERS})


def parse_known_formats(texts: pl.Series, zones: TimeZones) -> pl.DataFrame:
    """Parse lower-case NFKC `texts` with `DATE_FORMATS`.

    The result has a row for each text and a Date column for each of `DATE_ORDERS`, null where the text does not parse.
    """
    unmatched = texts.str.replace(_WEEKDAY, "").str.strip_chars().to_frame("text").with_row_index("row_index")
    all_rows = unmatched.select("row_index")
    unmatched = unmatched.drop_nulls("text")
    parsed = [pl.DataFrame(schema=all_rows.schema | dict.fromkeys(DATE_ORDERS, pl.Date))]
    for date_format in DATE_FORMATS:
        if unmatched.is_empty():
            break
        groups = unmatched.with_columns(pl.col("text").str.extract_groups(f"^{date_format.pattern}$").struct.unnest())
        match_mask = groups["year" if "year" in groups else "epoch_seconds"].is_not_null()
        if match_mask.any():
            parsed.append(_build_dates_by_order(groups.filter(match_mask), date_format, zones))
            unmatched = unmatched.filter(~match_mask)
    return all_rows.join(pl.concat(parsed), "row_index", "left", maintain_order="left").drop("row_index")
