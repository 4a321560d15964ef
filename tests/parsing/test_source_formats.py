"""Values as Spark, R, SAS, pandas and Excel write them, and the dataset keys that say how to read them."""

# ruff: noqa: DTZ001

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rocreport.parsing.categoricals import canonicalize_values, widen_float16
from rocreport.parsing.dates import parse_dates
from rocreport.parsing.periods import convert_periods
from tests.builders import evaluate_frame
from tests.ingest.support import capture_data_error, ingest_rows
from tests.parsing.support import make_scored_rows


@pytest.mark.parametrize(
    ("expected", "values"),
    [
        ("1", [1, 1.0, "1.0", " 1 ", Decimal("1.0000000000")]),
        ("1.5", [1.5, "1.50", Decimal("1.50"), np.float16(1.5)]),
        ("0", [-0.0, "-0.0", "0.00"]),
        ("100000", [100_000, 1e5, "1e+05", "100000.0"]),
        ("2026-01-01", [date(2026, 1, 1), datetime(2026, 1, 1), "2026-01-01 00:00:00", "2026-01-01T00:00:00.000"]),
        ("2026-01-01 10:00:00", [datetime(2026, 1, 1, 10), "2026-01-01T10:00:00"]),
        ("Île de France", ["Île\u00a0de\u202fFrance", "I\u0302le de France\u00a0"]),
        ("007", ["007"]),
        ("01.10", ["01.10"]),
        ("1e5", ["1e5"]),
    ],
)
def test_a_value_has_one_canonical_text_in_every_dtype(expected, values):
    assert {canonicalize_values(pl.Series([value])).item() for value in values} == {expected}


def test_a_segment_is_the_same_in_files_that_write_it_differently(write_file, tmp_path):
    write_file("y,p,g\n1,0.9,1\n0,0.2,007\n0,0.2,7\n", "january.csv")
    write_file("y,p,g\n1,0.4,1.0\n0,0.6,1.50\n0,0.1,\n", "february.csv")
    write_file(pl.DataFrame({"y": [1], "p": [0.5], "g": [Decimal("1.500")]}), "march.parquet")
    rows = ingest_rows(None, {"path": "*"}, directory=tmp_path, segments="g")
    assert rows.get_categories("g") == ["1", "1.5", "007", "7", "(missing)"]
    assert len(ingest_rows(None, {"path": "*", "where": {"g": "1.50"}}, directory=tmp_path)["score"]) == 2


def test_a_segment_with_a_decimal_comma_follows_the_decimal_mark(write_file):
    path = write_file("y;p;g\n1;0,9;1,50\n0;0,1;2,0\n0;0,1;a,b\n")
    assert ingest_rows(path, {"decimal_mark": "comma"}, segments="g")["g"] == ["1.5", "2", "a,b"]
    assert ingest_rows(path, segments="g")["g"] == ["1,50", "2,0", "a,b"]


def test_decimal_ids_match_integer_labels(write_file, tmp_path):
    identifiers = pl.Series([1, 2, 3, 4]).cast(pl.Decimal(38, 10))
    write_file(pl.DataFrame({"id": identifiers, "p": [0.9, 0.8, 0.2, 0.1]}), "a.parquet")
    write_file(pl.DataFrame({"id": [5, 6], "p": [0.7, 0.3]}), "b.parquet")
    write_file("id,y\n1,1\n2.00,1\n5,1\n", "labels.csv")
    source = {"path": "*.parquet", "labels": {"path": "labels.csv", "unmatched": "negative"}}
    assert ingest_rows(None, source, directory=tmp_path, columns={"id": "id"})["label"] == [1, 1, 0, 0, 1, 0]


def test_a_sas_dot_is_missing(write_file):
    path = write_file("y,p\n1,.9\n0,.2\n1,.4\n0,.6\n.,.95\n1,.\n")
    rows = ingest_rows(path, {"missing": "exclude"})
    assert (rows["score"], rows.summary.excluded) == ([0.9, 0.2, 0.4, 0.6], {"no label": 1, "no score": 1})
    assert "y: 1 row has no label (line 6)" in capture_data_error(path)


@pytest.mark.parametrize(
    "scores", [["0,5", "-999,0", "0,7"], [0.5, -999.0, 0.7], pl.Series([0.5, -999, 0.7], dtype=pl.Float32)]
)
def test_missing_values_apply_to_every_column_but_the_id(scores):
    data = {"id": [-999, 1, 2], "y": ["1", "0", "Unknown"], "p": scores, "g": [-999, 1, 1]}
    source = {"missing": "exclude", "missing_values": [-999, "unknown"]}
    rows = ingest_rows(data, source, columns={"id": "id"}, segments="g")
    assert (rows["score"], rows["g"]) == ([0.5], ["(missing)"])
    assert rows.summary.excluded == {"no label": 1, "no score": 1}


def test_text_in_a_score_column_is_not_blamed_on_a_totals_row():
    message = capture_data_error(make_scored_rows(["low", "high"]))
    assert ("`columns.score_order`" in message, "totals" in message) == (True, False)


def test_a_float16_score_equal_to_the_threshold_is_flagged():
    frame = pl.DataFrame({"y": [1, 0], "s": pl.Series([0.9, 0.2], dtype=pl.Float16)})
    metrics = evaluate_frame(frame, threshold=0.9).metrics
    assert metrics.filter(metric="tp")["value"].item() == 1


def test_widening_float16_keeps_every_value_distinct_and_ordered():
    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    widened = widen_float16(pl.Series(values)).to_numpy()
    assert (np.diff(widened) > 0).all()
    assert (widened.astype(np.float16) == values).all()


def test_a_point_before_three_digits_is_ambiguous_in_a_semicolon_file(write_file):
    text = "y;p\n1;1.050\n1;1.200\n0;950\n0;400\n"
    assert "(lines 2, 3). Set `decimal_mark`" in capture_data_error(write_file(text))
    assert ingest_rows(write_file(text), {"decimal_mark": ","})["score"] == [1050, 1200, 950, 400]
    assert ingest_rows(write_file(text), {"decimal_mark": "point"})["score"] == [1.05, 1.2, 950, 400]
    assert ingest_rows(write_file(text + "0;0.5\n"))["score"][0] == 1.05
    assert ingest_rows(write_file(text.replace(";", ",")))["score"][0] == 1.05


@pytest.mark.parametrize(("decimal_mark", "expected"), [(".", 1050), ("comma", 1.05)])
def test_the_decimal_mark_resolves_a_comma_before_three_digits(decimal_mark, expected):
    assert ingest_rows(make_scored_rows(["1,050"]), {"decimal_mark": decimal_mark})["score"] == [expected]


@pytest.mark.parametrize("frequency", ["M", "D", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "W-SAT"])
def test_pandas_periods_have_the_names_and_start_dates_that_pandas_gives(frequency):
    periods = pd.period_range("1969-11-01", periods=60, freq=frequency)
    dtype = pl.Extension("pandas.period", pl.Int64, f'{{"freq": "{periods.freqstr}"}}')
    column = pl.Series(periods.asi8).ext.to(dtype)
    assert convert_periods(column, as_text=True).cast(pl.String).to_list() == list(periods.astype(str))
    assert convert_periods(column, as_text=False).to_list() == list(periods.start_time.date)


def test_a_pandas_period_is_a_segment_or_a_time(tmp_path):
    months = pd.PeriodIndex(["2026-01", "2026-02", None], freq="M")
    pd.DataFrame({"y": [1, 0, 0], "p": 0.5, "month": months}).to_parquet(tmp_path / "scores.parquet")
    assert ingest_rows(tmp_path / "scores.parquet", segments="month")["month"] == ["2026-01", "2026-02", "(missing)"]
    rows = ingest_rows(tmp_path / "scores.parquet", {"missing": "exclude"}, columns={"time": "month"}, windows="month")
    assert rows["window"] == ["2026-01", "2026-02"]


@pytest.mark.parametrize(("source_zone", "target_zone"), [("America/Los_Angeles", "UTC"), ("UTC", "Asia/Kolkata")])
@pytest.mark.parametrize(
    ("text_format", "date_format"),
    [(None, None), ("%Y-%m-%d %H:%M:%S", None), ("%d %b %Y %I:%M %p", None), ("%d/%m/%Y %H.%M", "%d/%m/%Y %H.%M")],
)
def test_times_without_an_offset_are_in_the_source_zone(source_zone, target_zone, text_format, date_format):
    # The range includes 2026-03-08 02:00 to 03:00, which Los Angeles skips.
    times = [datetime(2026, 3, 7) + timedelta(minutes=10 * step) for step in range(500)]
    column = pl.Series([time.strftime(text_format) for time in times] if text_format else times)
    expected = [time.replace(tzinfo=ZoneInfo(source_zone)).astimezone(ZoneInfo(target_zone)).date() for time in times]
    assert parse_dates(column, target_zone, date_format, None, source_zone).values.to_list() == expected


def test_the_source_zone_moves_neither_dates_nor_times_with_an_offset():
    for values, date_format in [
        (["2026-02-01", "2026-02-01 00:30:00Z"], None),
        (["01.02.2026"], "%d.%m.%Y"),
        ([datetime(2026, 2, 1, tzinfo=UTC)], None),
    ]:
        assert set(parse_dates(pl.Series(values), "UTC", date_format, None, "Asia/Tokyo").values) == {date(2026, 2, 1)}


def test_a_zone_name_must_belong_to_the_source_zone():
    times = ["2026-01-15 12:00:00 PST", "2026-01-31 22:00:00 PST", "2026-02-01 02:00:00 UTC"]
    data, source = make_scored_rows([0.5] * 3, t=times), {"date_format": "%Y-%m-%d %H:%M:%S %Z"}
    options = {"columns": {"time": "t"}, "windows": {"every": "month", "time_zone": "America/New_York"}}
    assert "(rows 1, 2). Check `date_format`. A zone name such as PST" in capture_data_error(data, source, **options)
    rows = ingest_rows(data, source | {"time_zone": "America/Los_Angeles"}, **options)
    assert rows["window"] == ["2026-01", "2026-02", "2026-01"]


@pytest.mark.parametrize("scores", [[[0.1, 0.9]], ["[0.1, 0.9]"]])
def test_a_nested_score_without_a_path_is_offered_one(scores):
    assert "such as `p[1]`" in capture_data_error(make_scored_rows(scores))
