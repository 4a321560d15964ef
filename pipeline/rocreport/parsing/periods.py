"""pandas periods, which Arrow stores as the number of periods since 1970."""

import json

import polars as pl

_MONTH_ANCHORS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAY_ANCHORS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_PER_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MILLISECONDS_PER_PERIOD = {"h": 3_600_000, "H": 3_600_000, "min": 60_000, "T": 60_000, "s": 1000, "S": 1000}
_FIRST_WEEK_START = -10
"""The first day, counted from 1970, of the week with ordinal 0 that ends on a Sunday."""


def convert_periods(column: pl.Series, *, as_text: bool) -> pl.Series | None:
    """Return the start of each period in `column` or, `as_text`, its name. Return None for an unknown frequency."""
    assert isinstance(column.dtype, pl.BaseExtension)
    frequency, _, anchor = json.loads(column.dtype.ext_metadata() or "{}").get("freq", "").partition("-")
    ordinal = pl.col("ordinal")
    if frequency in _MONTHS_PER_PERIOD:
        # A fiscal year is named for the calendar year in which it ends.
        month = ordinal * _MONTHS_PER_PERIOD[frequency] + _MONTH_ANCHORS.index(anchor or "DEC") - 11
        start = pl.date(1970 + month // 12, month % 12 + 1, 1)
        names = {"M": start.dt.strftime("%Y-%m"), "Q": pl.format("{}Q{}", 1970 + ordinal // 4, ordinal % 4 + 1)}
        name = names.get(frequency, (1970 + ordinal).cast(pl.String))
    elif frequency == "W":
        first_day = ordinal * 7 + _FIRST_WEEK_START + _WEEKDAY_ANCHORS.index(anchor or "SUN")
        start = first_day.cast(pl.Date)
        name = pl.format("{}/{}", start, (first_day + 6).cast(pl.Date))
    elif frequency == "D":
        start = name = ordinal.cast(pl.Date)
    elif frequency in _MILLISECONDS_PER_PERIOD:
        start = name = (ordinal * _MILLISECONDS_PER_PERIOD[frequency]).cast(pl.Datetime("ms"))
    else:
        return None
    return column.ext.storage().to_frame("ordinal").select((name if as_text else start).alias(column.name)).to_series()
