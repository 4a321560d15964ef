"""The same rows give identical tables from every format and service."""

import sqlite3
from compression import gzip, zstd
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pyarrow import parquet

from rocreport.api.pipeline import compute_result
from rocreport.planning import build_run_plan
from tests import servers
from tests.ingest.support import AS_OF, ingest_rows, make_config
from tests.readers.support import make_query_source, write_workbook

ROWS = st.tuples(
    st.sampled_from(["fraud", "ok"]),
    st.floats(-1e6, 1e6).filter(lambda x: x == 0 or abs(x) > 1e-200).map(lambda x: float(f"{x:.15g}")),
    st.sampled_from(["007", "7", "a,b", 'c"d', "e;f", "大阪", "NA", "=1+1", None]),
    st.sampled_from([1.0, 1.5, 20.0, None]),
    st.integers(1, 5000),
    st.datetimes(datetime(2026, 1, 31, 20), datetime(2026, 2, 1, 4), timezones=st.just(UTC)),  # noqa: DTZ001
)
# Both classes, and a time on each side of the month's end in Berlin.
FIXED_ROWS = [
    ("fraud", 0.5, "7", 1.0, 1, datetime(2026, 1, 31, 22, 59, tzinfo=UTC)),
    ("ok", 0.5, "7", 1.5, 1, datetime(2026, 1, 31, 23, 0, tzinfo=UTC)),
]
SECTIONS = {
    "columns": {"count": "n", "time": "t"},
    "segments": ["g", "tier"],
    "windows": {"every": "month", "time_zone": "Europe/Berlin"},
    "positive": "fraud",
}


@pytest.fixture(scope="module")
def s3_server():
    with servers.start_s3() as client_and_options:
        yield client_and_options


def write_files(frame, directory):
    """Write `frame` in each file format, and yield the source of each."""
    texts = frame.with_columns(pl.col("t").dt.convert_time_zone("America/New_York").dt.to_string("%FT%T%.f%:z"))
    frame.write_parquet(directory / "a.parquet")
    frame.with_columns(pl.col("tier").cast(pl.Decimal(9, 2))).write_parquet(directory / "decimal.parquet")
    table = frame.to_arrow()
    parquet.write_table(table, directory / "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    offset_times = table["t"].cast(pa.timestamp("us", "+05:30"))
    parquet.write_table(table.drop_columns("t").append_column("t", offset_times), directory / "offset.parquet")
    frame.write_ipc(directory / "a.arrow", compression="zstd")
    frame.write_ipc_stream(directory / "a.arrows")
    texts.write_ndjson(directory / "a.jsonl")
    texts.write_json(directory / "a.json")
    frame.write_csv(directory / "a.csv")
    regional_options = {"separator": ";", "decimal_comma": True, "line_terminator": "\r\n", "include_bom": True}
    texts.cast({"tier": pl.String}).write_csv(directory / "b.csv", **regional_options)
    texts.write_csv(directory / "c.csv", quote_style="always")
    (directory / "a.tsv.gz").write_bytes(gzip.compress(texts.write_csv(separator="\t").encode()))
    write_workbook(directory / "a.xlsx", Notes=[["Synthetic"]], Scores=[["Title"], [], frame.columns, *texts.rows()])
    frame.write_parquet(directory / "hive", partition_by="y")
    frame.write_delta(directory / "delta")
    yield from [{"path": path.name} for path in directory.iterdir()]

    (directory / "a.txt").write_bytes(texts.write_csv(separator="\t").encode("utf-16"))
    yield {"path": "a.txt", "encoding": "utf-16"}
    (directory / "a.csv.zst").write_bytes(zstd.compress(texts.write_csv(include_header=False).encode()))
    yield {"path": "a.csv.zst", "header": frame.columns, "separator": ","}
    nested = texts.with_columns(result=pl.struct(scores=pl.concat_list(-pl.col("p"), "p"))).drop("p")
    nested.write_parquet(directory / "nested.parquet")
    nested.write_ndjson(directory / "nested.jsonl")
    yield from ({"path": name, "columns": {"score": "result.scores[1]"}} for name in ("nested.parquet", "nested.jsonl"))

    with closing(sqlite3.connect(directory / "a.db")) as database, database:
        database.execute(f"create table t ({', '.join(frame.columns)})")
        database.executemany("insert into t values (?, ?, ?, ?, ?, ?)", texts.rows())
    yield make_query_source("sqlite:///a.db", "select * from t")
    with duckdb.connect(directory / "a.duckdb") as database:
        database.from_arrow(table).create("t")
    yield make_query_source("a.duckdb", "select * from t", driver="duckdb")


@settings(
    max_examples=2,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    database=None,
    phases=[Phase.generate],
)
@given(rows=st.lists(ROWS, min_size=12, max_size=25))
def test_the_same_rows_give_the_same_tables_from_every_source(tmp_path_factory, s3_server, rows):
    schema = {"y": pl.String, "p": pl.Float64, "g": pl.String, "tier": pl.Float64, "n": pl.Int64}
    frame = pl.DataFrame(rows + FIXED_ROWS, schema | {"t": pl.Datetime("us", "UTC")}, orient="row").sort("y")
    directory, (client, storage_options) = tmp_path_factory.mktemp("sources"), s3_server
    sources = list(write_files(frame, directory))
    client.upload_file(directory / "a.parquet", "scores", "a.parquet")
    sources.append({"path": "s3://scores/a.parquet", "storage_options": storage_options})
    assert len(sources) == 22

    expected = ingest_rows(frame, **SECTIONS)
    assert expected.get_categories("window") == ["2026-01", "2026-02"]
    for source in sources:
        ingested = ingest_rows(None, source, directory=directory, **SECTIONS)
        assert (ingested.columns, ingested.dataset.categories) == (expected.columns, expected.dataset.categories), (
            source
        )

    datasets = {"text": "b.csv", "delta": "delta", "duckdb": sources[-2], "s3": sources[-1]}
    metrics = compute_result(build_run_plan(make_config(directory, datasets=datasets, **SECTIONS), AS_OF)).metrics
    first, *others = metrics.partition_by("dataset", include_key=False)
    assert len(others) == 3
    for other in others:
        assert_frame_equal(first, other, check_exact=True)
