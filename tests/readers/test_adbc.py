import sys
import types

import adbc_driver_postgresql
import duckdb
import pytest

from rocreport.errors import ConfigError
from tests import servers
from tests.ingest.support import capture_data_error, ingest_rows, make_config
from tests.readers.support import capture_error, make_query_source
from tests.servers import PASSWORD, USER


@pytest.fixture
def make_source(tmp_path):
    with duckdb.connect(tmp_path / "a.duckdb") as database:
        database.execute(
            "create table t as select n % 2 as y, (n / 8)::decimal(9, 3) as p, {'scores': [0, n / 8]} as nested,"
            " date '2026-06-28' + n::int as d from range(1, 4) as r(n)"
        )
    return lambda query: make_query_source(str(tmp_path / "a.duckdb"), query, driver="duckdb")


def test_duckdb_is_read_with_the_as_of_date(make_source, tmp_path):
    query = "select * from t where d <= :as_of and d > :as_of - 90 order by d; -- :as_of"
    expected = {"label": [1, 0], "score": [0.125, 0.25]}
    assert ingest_rows(None, make_source(query)).columns == expected
    assert ingest_rows(None, make_source(query), columns={"score": "nested.scores[1]"}).columns == expected
    ingested = ingest_rows(None, make_query_source("duckdb:///a.duckdb", query), directory=tmp_path)
    assert (ingested.columns, ingested.summary.inputs[0].name) == (expected, "duckdb:///a.duckdb")


def test_duckdb_in_memory_finds_files_beside_the_config(write_file, tmp_path):
    write_file("y,p\n1,0.5\n")
    source = make_query_source(":memory:", "select * from read_csv('scores.csv')", driver="duckdb")
    assert ingest_rows(None, source, directory=tmp_path)["score"] == [0.5]


def test_duckdb_is_only_read(make_source, tmp_path):
    content = (tmp_path / "a.duckdb").read_bytes()
    for query in ("delete from t returning *", "select * from t; drop table t"):
        assert "must be one `select`" in capture_error(make_source(query), ConfigError)
    assert "read-only" in capture_error(make_source("with x as (select 1) delete from t returning *"), ConfigError)
    assert "refuses the query" in capture_error(make_source("select * from absent"), ConfigError)
    source = make_query_source("typo.duckdb", "select 1", driver="duckdb")
    assert "no file is found at typo.duckdb" in capture_data_error(None, source, directory=tmp_path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.duckdb", content)]


def test_an_error_after_the_first_rows_gives_no_partial_result(make_source):
    query = "select n % 2 as y, case when n < 400000 then n else error('broken') end as p from range(400001) as r(n)"
    assert "broken" in capture_error(make_source(query))


def test_a_timeout_stops_a_long_query(make_source):
    source = make_source("select 1 as y, max(n % 7) as p from range(1000000000000) as r(n)")
    assert "did not respond within 0.5 seconds" in capture_error(source | {"timeout_seconds": 0.5})


def test_a_driver_is_loaded_from_its_package_or_its_manifest(write_file, monkeypatch, tmp_path):
    """PostgreSQL's driver stands in under other names, so that it takes the generic code path."""
    package = types.ModuleType("adbc_driver_packaged")
    package.__spec__, package.connect = adbc_driver_postgresql.__spec__, adbc_driver_postgresql.connect
    monkeypatch.setitem(sys.modules, package.__name__, package)
    write_file(f"[Driver]\nshared = '{adbc_driver_postgresql._driver_path()}'\n", "listed.toml")
    monkeypatch.setenv("ADBC_DRIVER_PATH", str(tmp_path))
    with servers.start_postgres() as uri:
        for driver in ("packaged", "listed"):
            ingested = ingest_rows(None, make_query_source(uri, "select 1 as y, 0.5 as p", driver=driver))
            assert (ingested["score"], ingested.summary.inputs[0].name) == ([0.5], f"the {driver} database")
        message = capture_error(make_query_source(uri.replace(PASSWORD, f"{PASSWORD}x"), "select 1", driver="listed"))
    assert ("password authentication failed" in message, USER in message) == (True, False)


def test_a_driver_must_be_an_installed_name():
    assert "`absent` in `sql.driver` is not installed" in capture_error(
        make_query_source("x", "select 1", driver="absent")
    )
    with pytest.raises(ConfigError, match="not a path"):
        make_config(datasets={"d": make_query_source("x", "select 1", driver="./lib.so")})
