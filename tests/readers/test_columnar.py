import os
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from rocreport.readers.base import InputFile, ReadOptions
from rocreport.readers.formats import open_file
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor
from tests.readers.support import FRAME, write_to_bytes

TIMES = [datetime(2026, 1, 31, hour, 30, tzinfo=UTC) for hour in (12, 22, 23)]
BERLIN_MONTHS = {"columns": {"time": "t"}, "windows": {"every": "month", "time_zone": "Europe/Berlin"}}


def write_table(table, path, **options):
    if path.suffix == ".parquet":
        parquet.write_table(table, path, **options)
    elif path.suffix == ".arrow":
        feather.write_feather(table, path, **options)
    else:
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    return path


def read_frame(path, **options):
    split = open_file(InputFile(path.name, path), ReadOptions(**options))
    return pl.concat(read().frame for _, read in split.iter_batch_readers(2))


def test_int96_is_utc_unless_the_source_has_a_time_zone(tmp_path):
    sentinel = [datetime(9999, 12, 31)] * 3  # noqa: DTZ001
    table = FRAME.with_columns(t=pl.Series(TIMES).dt.replace_time_zone(None), valid_to=pl.Series(sentinel)).to_arrow()
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False, "row_group_size": 2}
    file = write_table(table, tmp_path / "a.parquet", **options)
    assert ingest_rows(file, **BERLIN_MONTHS)["window"] == ["2026-01", "2026-01", "2026-02"]
    assert read_frame(file, time_zone="Asia/Tokyo")["valid_to"].to_list() == sentinel


@pytest.mark.parametrize(("time_zone", "last_month"), [(None, "2026-01"), ("UTC", "2026-02")])
def test_a_stored_arrow_schema_says_whether_int96_has_a_time_zone(tmp_path, time_zone, last_month):
    table = FRAME.with_columns(t=pl.Series(TIMES).dt.replace_time_zone(time_zone)).to_arrow()
    file = write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert ingest_rows(file, **BERLIN_MONTHS)["window"] == ["2026-01", "2026-01", last_month]


def test_naive_nanoseconds_stay_naive(write_file):
    frame = FRAME.with_columns(t=pl.Series(TIMES).dt.replace_time_zone(None).dt.cast_time_unit("ns"))
    assert ingest_rows(write_file(frame, "a.parquet"), **BERLIN_MONTHS)["window"] == ["2026-01"] * 3


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
def test_a_fixed_utc_offset_is_read_without_a_panic(tmp_path, capfd, name):
    times = pa.array(TIMES, pa.timestamp("us", "+05:30"))
    table = FRAME.to_arrow().append_column("t", times).append_column("s", pa.StructArray.from_arrays([times], ["t"]))
    file = write_table(table, tmp_path / name)
    assert ingest_rows(file, segments="g") == ingest_rows(FRAME, segments="g")
    assert ingest_rows(file, **BERLIN_MONTHS)["window"] == ["2026-01", "2026-01", "2026-02"]
    assert read_frame(file, column_names=("s.t",))["s.t"].to_list() == TIMES
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
def test_an_ordered_dictionary_keeps_its_order(tmp_path, name):
    grades = pa.DictionaryArray.from_arrays([3, 0, None, 1], ["low", "mid", "unused", "high"], ordered=True)
    column = read_frame(write_table(pa.table({"grade": grades}), tmp_path / name))["grade"]
    assert (column.dtype, column.to_list()) == (pl.Enum(["low", "mid", "unused", "high"]), ["high", "low", None, "mid"])


@pytest.mark.parametrize("footer_row_count", [0, 2, 3, 8])
def test_the_row_groups_decide_the_row_count_and_not_the_footer(tmp_path, capfd, footer_row_count):
    frame = pl.concat([FRAME, FRAME])
    file = write_table(frame.to_arrow(), tmp_path / "a.parquet", row_group_size=2)
    content = file.read_bytes()
    footer_offset = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    offset = content.index(b"\x16\x0c\x19", footer_offset) + 1  # Thrift field 3, zigzag 6, then the row group list.
    file.write_bytes(content[:offset] + bytes([2 * footer_row_count]) + content[offset + 1 :])
    assert parquet.read_metadata(file).num_rows == footer_row_count
    assert ingest_rows(file) == ingest_rows(frame)
    assert capfd.readouterr().err == ""


def test_every_stream_in_a_file_is_read(write_file):
    stream = write_to_bytes(FRAME.write_ipc_stream)
    assert ingest_rows(write_file(stream * 2, "a.arrows")) == ingest_rows(pl.concat([FRAME, FRAME]))
    other_stream = write_to_bytes(FRAME.reverse().select("p", "y").write_ipc_stream)
    assert "streams with different schemas" in capture_data_error(write_file(stream + other_stream, "b.arrows"))
    assert "c.arrows is damaged" in capture_data_error(write_file(stream + stream[:-30], "c.arrows"))


def test_each_record_batch_is_decoded_once(tmp_path, monkeypatch):
    frame = pl.DataFrame({"y": [0, 1] * 30, "p": range(60)})
    file = write_table(frame.to_arrow(), tmp_path / "a.arrow", chunksize=25)
    split, ranges = open_file(InputFile(file.name, file), ReadOptions()), []
    read_columns = type(split.table).read_columns

    def record_range(table, indices, start_row, row_count, *args):
        ranges.append((start_row, row_count))
        return read_columns(table, indices, start_row, row_count, *args)

    with monkeypatch.context() as patch:
        patch.setattr(type(split.table), "read_columns", record_range)
        assert pl.concat(read().frame for _, read in split.iter_batch_readers(7)).equals(frame)
    assert ranges == [(0, 25), (25, 25), (50, 10)]
    assert ingest_rows(file, executor=make_small_executor(1000)) == ingest_rows(frame)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_file_without_rows_adds_none(write_file, tmp_path, name):
    write_file(FRAME.clear(), f"t/{name}")
    write_file(FRAME, "t/b.parquet")
    assert ingest_rows(tmp_path / "t") == ingest_rows(FRAME)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.98])
def test_a_truncated_file_is_named(write_file, name, fraction):
    file = write_file(FRAME, name)
    os.truncate(file, int(file.stat().st_size * fraction))
    assert f"{name} is damaged" in capture_data_error(file)


def test_a_parquet_file_with_a_damaged_page_is_named(write_file):
    file = write_file(FRAME, "a.parquet")
    file.write_bytes(b"PAR1" + b"\xff" * 60 + file.read_bytes()[64:])
    assert "a.parquet is damaged" in capture_data_error(file)


def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(write_file):
    assert "a.parquet is encrypted" in capture_data_error(write_file(b"PARE" + bytes(20) + b"PARE", "a.parquet"))
    assert "Feather version 1" in capture_data_error(write_file(b"FEA1" + bytes(20) + b"FEA1", "a.feather"))
    assert "b.parquet holds Arrow data" in capture_data_error(write_file(write_to_bytes(FRAME.write_ipc), "b.parquet"))
    assert "c.csv holds Parquet data" in capture_data_error(write_file(write_to_bytes(FRAME.write_parquet), "c.csv"))
