import re
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from rocreport.errors import ConfigError
from rocreport.parsing.date_formats import DATE_FORMATS
from rocreport.parsing.dates import parse_dates
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor
from tests.parsing.support import make_scored_rows


def load_days(times, source=None, time_zone="UTC", **options):
    windows = {"every": "day", "time_zone": time_zone}
    return ingest_rows(
        make_scored_rows([0.5] * len(times), t=times), source, columns={"time": "t"}, windows=windows, **options
    )["window"]


@pytest.mark.parametrize(
    "text",
    [
        *["2025-03-04", "2025/3/4", "2025.03.04", "20250304", "2025年3月4日", "２０２５年３月４日(火)", " 2025-03-04 "],
        *[
            "4 Mar 2025",
            "04-MAR-2025",
            "March 4, 2025",
            "Mar. 4th, 2025",
            "Tuesday, 4 March 2025",
            "04MAR2025:10:00:00",
        ],
        *["2025-03-04 23:59:59", "2025-03-04T23:59:59.123456789", "2025/03/04 9:05", "20250304T101500Z", "Mar 4, 25"],
        *["2025-03-04T10:00:00Z", "2025-03-05T01:00:00+02:00", "2025-03-03 22:00:00-05", "2025-03-04 10:00 UTC"],
        *["4 Mar 2025, 11:30 PM", "3 Mar 2025 11:30 pm -0100", "1741082400", "1741082400000", 20250304, "04-Mar-25"],
    ],
)
def test_an_unambiguous_date_format_is_parsed(text):
    assert load_days([text]) == ["2025-03-04"]
    assert load_days(["4 March 2025", str(text)]) == ["2025-03-04"] * 2


@pytest.mark.parametrize(
    "text", ["2025-03", "2025/3", "03/2025", "Mar 2025", "March-2025", "2025年3月", "202503", 202503]
)
def test_a_month_is_parsed_as_its_first_day(text):
    assert load_days([text]) == ["2025-03-01"]


@pytest.mark.parametrize("executor", [None, make_small_executor(1)])
def test_date_order_is_inferred_from_the_whole_column(executor):
    assert load_days(["03/04/2025", "25/04/2025"], executor=executor) == ["2025-04-03", "2025-04-25"]
    assert load_days(["03/04/2025 10:00", "4/25/2025 1:00 PM"], executor=executor) == ["2025-03-04", "2025-04-25"]
    assert load_days(["03.03.2025", "2025-04-03"], executor=executor) == ["2025-03-03", "2025-04-03"]
    assert load_days(["03/04/2025"], {"date_format": "%m/%d/%Y"}, executor=executor) == ["2025-03-04"]
    for times in (["03/04/2025"], ["03/04/2025", "25/04/2025", "04/25/2025"], ["13/04/25"]):
        message = capture_data_error(
            make_scored_rows([0.5] * len(times), t=times), columns={"time": "t"}, executor=executor
        )
        assert "whose order no other date settles (row 1). Set `date_format`" in message


@pytest.mark.parametrize(
    "text", ["2025-02-30", "31/31/2025", "2025-03-04 25:00", "soon", "0000-01-01", "45720", "2025-03-04 10:00 EST"]
)
def test_an_invalid_date_is_refused(text):
    message = capture_data_error(make_scored_rows([0.5, 0.5], t=["2025-03-04 10:00:00", text]), columns={"time": "t"})
    assert "t: 1 row has a value that is not a date (row 2)" in message


def test_a_date_format_is_applied_or_refused():
    assert load_days(["25/04/03"], {"date_format": "%y/%m/%d"}) == ["2025-04-03"]
    assert load_days(["04.03.2025 10:15"], {"date_format": "%d.%m.%Y %H:%M"}) == ["2025-03-04"]
    assert load_days(["03|2025"], {"date_format": "%m|%Y"}) == ["2025-03-01"]
    assert "not a date" in capture_data_error(
        make_scored_rows([0.5], t=["03/04/25"]), {"date_format": "%d/%m/%Y"}, columns={"time": "t"}
    )
    with pytest.raises(ConfigError, match="date_format: `DD/MM/YYYY` is not a date format"):
        load_days(["03/04/2025"], {"date_format": "DD/MM/YYYY"})


@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "Asia/Kathmandu", "America/St_Johns", "UTC"])
def test_days_follow_the_time_zone_across_a_dst_transition(time_zone):
    start = datetime(2026, 3, 28, tzinfo=UTC).timestamp()
    times = [datetime.fromtimestamp(start + 449 * step, UTC) for step in range(600)]
    expected = [time.astimezone(ZoneInfo(time_zone)).date().isoformat() for time in times]
    tokyo_times = pl.Series(times).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    for column in (times, tokyo_times, [time.isoformat() for time in times], [f"{t:%d %b %Y %H:%M %z}" for t in times]):
        assert load_days(column, time_zone=time_zone) == expected


def test_a_naive_time_keeps_its_date():
    assert load_days([datetime(2026, 1, 31, 23, 30)], time_zone="Asia/Tokyo") == ["2026-01-31"]  # noqa: DTZ001


@pytest.mark.parametrize(
    ("every", "windows"),
    [
        ("week", ["2026-W01", "2026-W02", "2026-W03"]),
        ("month", ["2025-12", "2026-01"]),
        ("quarter", ["2025-Q4", "2026-Q1"]),
        ("year", ["2025", "2026"]),
    ],
)
def test_windows_run_from_the_first_row_to_the_last_with_no_gap(every, windows):
    ingested = ingest_rows(
        make_scored_rows([0.5, 0.5], t=[date(2026, 1, 12), date(2025, 12, 29)]), columns={"time": "t"}, windows=every
    )
    assert (ingested.get_categories("window"), ingested["window"]) == (windows, [windows[-1], windows[0]])


@pytest.mark.parametrize("column", ["y", "p", "g", "t", "i"])
@pytest.mark.parametrize(
    "out_of_range",
    [
        pl.Series([0, 2**31 - 1]).cast(pl.Date),
        pl.Series([0, -(2**62)]).cast(pl.Datetime("ms")),
        pl.Series([0, 2**63 - 1]).cast(pl.Datetime("us", "UTC")),
    ],
)
def test_an_out_of_range_date_is_refused_in_any_column(column, out_of_range):
    data = make_scored_rows([0.5, 0.6], g=["a", "b"], t=[date(2026, 1, 1)] * 2, i=[1, 2]) | {column: out_of_range}
    message = capture_data_error(data, columns={"time": "t", "id": "i"}, segments="g")
    assert f"{column}: 1 row has a date thousands of years away (row 2). Check the column's type" in message


@pytest.mark.parametrize("date_format", DATE_FORMATS, ids=lambda date_format: date_format.example)
def test_each_format_is_the_first_to_match_its_example(date_format):
    patterns = [other.pattern.replace("(?<", "(?P<") for other in DATE_FORMATS]
    first_match = next(index for index, pattern in enumerate(patterns) if re.fullmatch(pattern, date_format.example))
    assert DATE_FORMATS[first_match] == date_format
    parsed = parse_dates(pl.Series([date_format.example, "soon"]), "UTC", resolved_order="day first")
    assert parsed.values[0] in (date(2026, 3, 4), date(2026, 3, 1), date(2026, 1, 1))


@pytest.mark.parametrize("text", ["25 Mar", "25-Mar", "2025 3"])
def test_a_missing_year_or_day_is_never_copied_from_another_field(text):
    assert parse_dates(pl.Series([text]), "UTC").invalid_mask.to_list() == [True]
