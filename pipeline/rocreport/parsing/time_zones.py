"""Converts times to the calendar dates on which they fall in a time zone."""

from typing import NamedTuple

import polars as pl

_TICKS_PER_QUARTER_HOUR = {"ms": 900_000, "us": 900_000_000, "ns": 900_000_000_000}


class TimeZones(NamedTuple):
    target: str
    """The zone whose dates are returned."""
    source: str | None = None
    """The zone of times without an offset. With None, such a time keeps its own date."""

    @property
    def converts_naive_times(self) -> bool:
        return self.source not in (None, self.target)


def localize_times(naive_times: pl.Expr, time_zone: str) -> pl.Expr:
    """Attach `time_zone`. A repeated time is its first occurrence, and a skipped time is moved forward by an hour."""
    return pl.coalesce(
        times.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
        for times in (naive_times, naive_times + pl.duration(hours=1))
    )


def convert_to_dates(times: pl.Series, zones: TimeZones) -> pl.Series:
    """Return the date of each of `times` in `zones.target`. A Date column is returned unchanged."""
    dtype = times.dtype
    if not isinstance(dtype, pl.Datetime):
        return times
    is_naive = dtype.time_zone is None
    if not (zones.converts_naive_times if is_naive else zones.target != "UTC"):
        return times.to_physical().cast(pl.Datetime(dtype.time_unit)).dt.date()

    def convert_times(values: pl.Series) -> pl.Series:
        instants = localize_times(pl.first(), str(zones.source)) if is_naive else pl.first()
        return values.to_frame().select(instants.dt.convert_time_zone(zones.target).dt.date()).to_series()

    # Zone offsets are whole quarter hours, so convert each quarter hour once if they are fewer than the rows.
    quarter_hours = times.to_physical() // _TICKS_PER_QUARTER_HOUR[dtype.time_unit]
    first, last = quarter_hours.min(), quarter_hours.max()
    if not (isinstance(first, int) and isinstance(last, int) and last - first < len(times)):
        return convert_times(times)
    start_times = pl.int_range(first, last + 1, eager=True) * _TICKS_PER_QUARTER_HOUR["ms"]
    return convert_times(start_times.cast(pl.Datetime("ms", None if is_naive else "UTC"))).gather(quarter_hours - first)


def resolve_zone_names(naive_times: pl.Series, texts: pl.Series, zones: TimeZones) -> pl.Series:
    """Return the UTC instants of `naive_times`, which were parsed from `texts` that include a zone abbreviation.

    An abbreviation can belong to several zones, so the result is null unless it is UTC's or the source zone's.
    """
    time, words = pl.col("time"), pl.col("text").str.to_uppercase().str.extract_all(r"[A-Z]+(?:[-+][0-9:]+)?")
    instant = pl.when(words.list.eval(pl.element().is_in(["UTC", "GMT", "Z"])).list.any()).then(
        time.dt.replace_time_zone("UTC")
    )
    candidates = [instant]
    for occurrence in ("earliest", "latest"):
        local_time = time.dt.replace_time_zone(zones.source or zones.target, ambiguous=occurrence, non_existent="null")
        has_name = words.list.contains(local_time.dt.strftime("%Z").str.to_uppercase())
        candidates.append(pl.when(has_name).then(local_time.dt.convert_time_zone("UTC")))
    return pl.DataFrame({"time": naive_times, "text": texts}).select(pl.coalesce(candidates)).to_series()
