import signal
import threading

import pytest
from adbc_driver_postgresql import dbapi

from rocreport.errors import ConfigError
from tests import servers
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor
from tests.readers.support import capture_error, make_query_source, start_silent_server
from tests.servers import PASSWORD, USER


@pytest.fixture(scope="module")
def uri():
    with servers.start_postgres() as server_uri:
        yield server_uri


def execute_sql(uri, sql):
    """Run `sql` as another client, and return its first row if it is a `select`."""
    with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
        if not sql.startswith("select"):
            return cursor.executescript(sql)
        return cursor.execute(sql).fetchall()[0]


@pytest.mark.parametrize("uri", [f"mysql://me:{PASSWORD}@127.0.0.1/db", f"postgresql://me:a@{PASSWORD}@127.0.0.1/db"])
def test_an_invalid_uri_is_not_shown(uri):
    assert "`sql.uri`" in capture_error(make_query_source(uri, "select 1"), ConfigError)


def test_types_and_the_as_of_date(uri):
    query = """
        select n = 1 as y, (n / 8.0)::numeric(30, 25) as p, md5(n::text)::uuid as id, ':as_of' as g, array[n] as unused,
            (:as_of - n)::timestamp at time zone 'UTC' + interval '23 hours' as t, interval '1 month' as gap
        from generate_series(1, 2) as n where :as_of = date '2026-06-30'; -- it's :as_of
    """
    sections = {"columns": {"id": "id", "time": "t"}, "segments": "g", "report": {"mistakes": 1}}
    windows = {"every": "day", "time_zone": "Asia/Tokyo"}
    ingested = ingest_rows(None, make_query_source(uri, query), windows=windows, **sections)
    assert {name: ingested[name] for name in ("label", "score", "g", "window", "id")} == {
        "label": [1, 0],
        "score": [0.125, 0.25],
        "g": [":as_of"] * 2,
        "window": ["2026-06-30", "2026-06-29"],
        "id": ["c4ca4238-a0b9-2382-0dcc-509a6f75849b", "c81e728d-9d4c-2f63-6f06-7f89cc14862c"],
    }
    assert ingested.summary.inputs[0].name == uri.replace(f"{USER}:{PASSWORD}@", "")


def test_other_types_are_read_as_psql_shows_them(uri):
    execute_sql(uri, "create type tier as enum ('gold'); create domain probability as float8 check (value <= 1)")
    values = {
        "uuid": "00000000-0000-0000-0000-000000000001",
        "inet": "192.0.2.1",
        "interval": "1 mon 2 days",
        "timetz": "10:00:00+05:30",
        "money": "$1.50",
        "int4range": "[1,5)",
        "tier": "gold",
        "json": '{"a": 1}',
        "point": "(1,2)",
    }
    columns = ", ".join(
        f"nullif(case n when 1 then '{text}' end, '')::{name} as {name}_" for name, text in values.items()
    )
    query = f"select n - 1 as y, 0.5::probability as p, 1.5::money as w, {columns} from generate_series(1, 2) as n"
    segments = [f"{name}_" for name in values]
    ingested = ingest_rows(None, make_query_source(uri, query), columns={"weight": "w"}, segments=segments)
    assert ingested["weight"] == [1.5, 1.5]
    assert [ingested[name] for name in segments] == [[text, "(missing)"] for text in values.values()]


@pytest.mark.parametrize("score", ["a[1]", "j.scores.fraud"])
def test_arrays_and_json_are_read_by_path(uri, score):
    query = """
        select 1 as y, array[0.7, 0.1::float8 + 0.2] as a, '{"scores": {"fraud": 0.30000000000000004}}'::jsonb as j
    """
    assert ingest_rows(None, make_query_source(uri, query), columns={"score": score})["score"] == [0.1 + 0.2]


def test_a_latin1_database_compares_and_returns_the_right_text(uri):
    execute_sql(uri, "create database latin encoding 'LATIN1' template template0")
    query = (
        "select * from (values (1, 0.9, 'Z' || chr(252) || 'rich'), (0, 0.1, 'Gen' || chr(232) || 've')) as t(y, p, g)"
    )
    source = make_query_source(uri.removesuffix("postgres") + "latin", f"{query} where g <> 'Zürich'")
    assert ingest_rows(None, source, segments="g")["g"] == ["Genève"]


def test_a_pooled_session_is_left_as_it_was(uri):
    settings = (
        "select pg_backend_pid(), current_setting('transaction_read_only'), current_setting('statement_timeout'),"
        " current_setting('work_mem'), current_setting('rocreport.as_of', true)"
    )
    query = (
        "select 1 as y, 1 as p, current_setting('transaction_read_only') || set_config('work_mem', '5MB', false) as g"
    )
    with servers.start_pgbouncer(uri) as pooled_uri:
        before = execute_sql(pooled_uri, settings)
        assert ingest_rows(None, make_query_source(pooled_uri, query), segments="g")["g"] == ["on5MB"]
        assert "refuses the query" in capture_error(make_query_source(pooled_uri, "select absent"), ConfigError)
        assert execute_sql(pooled_uri, settings) == before
    assert before[1:] == ("off", "0", "4MB", None)


def test_a_function_cannot_write(uri):
    execute_sql(uri, "create sequence counter")
    source = make_query_source(uri, "select 1 as y, nextval('counter') as p")
    assert "read-only transaction" in capture_error(source)


def test_a_large_result_has_the_same_rows_and_checksum_in_chunks(uri):
    query = "select n % 2 as y, n::float8 as p from generate_series(1, {}) as n"
    source = make_query_source(uri, query.format(60_000))
    in_memory, chunked = ingest_rows(None, source), ingest_rows(None, source, executor=make_small_executor(10**6))
    assert (chunked, chunked.summary.inputs) == (in_memory, in_memory.summary.inputs)
    assert len(chunked.chunks) > 2
    assert in_memory["score"] == list(range(1, 60_001))
    assert ingest_rows(None, make_query_source(uri, query.format(2))).summary.inputs != in_memory.summary.inputs


def test_a_connection_that_drops_during_the_query_gives_no_partial_result(uri):
    query = """
        select n % 2 as y, n as p from generate_series(1, 300000) as n
        where case when n = 200000 then pg_terminate_backend(pg_backend_pid()) else true end
    """
    assert capture_error(make_query_source(uri, query)).startswith("Cannot read postgresql://127.0.0.1:")


def test_errors_name_the_cause_and_hide_the_credentials(uri):
    source = make_query_source(uri, "select * from absent")
    assert 'relation "absent" does not exist' in capture_error(source, ConfigError)
    assert "refuses the query" in capture_error(make_query_source(uri, "select 1 as y, 1 as p into t"), ConfigError)
    message = capture_error(make_query_source(uri.replace(PASSWORD, f"{PASSWORD}-wrong"), "select 1"))
    assert ("password authentication failed" in message, USER in message) == (True, False)
    assert "Cannot read" in capture_error(make_query_source(uri.replace(PASSWORD, f"{PASSWORD}%zz"), "select 1"))
    assert "p: no such column" in capture_data_error(None, make_query_source(uri, "select 1 as y"))
    assert "it has no rows" in capture_data_error(None, make_query_source(uri, "select 1 as y, 1 as p where false"))


def test_a_repeated_column_of_a_join_must_have_equal_values(uri):
    assert ingest_rows(None, make_query_source(uri, "select 1 as y, 0.5 as p, 1 as y, 1 as x, 2 as x"))["score"] == [
        0.5
    ]
    source = make_query_source(uri, "select 1 as y, 0.5 as p, 0.6 as p")
    assert "different values in two columns" in capture_data_error(None, source)


def count_sleeping_queries(uri):
    return execute_sql(uri, "select count(*) from pg_stat_activity where wait_event = 'PgSleep'")[0]


def test_a_timeout_or_sigint_cancels_the_query_on_the_server(uri):
    source = make_query_source(uri, "select 1 as y, 1 as p from pg_sleep(60)")
    assert "did not respond within 0.7 seconds" in capture_error(source | {"timeout_seconds": 0.7})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
    threading.Timer(0.7, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ingest_rows(None, source)
    assert count_sleeping_queries(uri) == 0


def test_a_silent_server_times_out():
    with start_silent_server() as listener:
        source = make_query_source(f"postgresql://me:{PASSWORD}@127.0.0.1:{listener.getsockname()[1]}/db", "select 1")
        assert "did not respond within 0.1 seconds" in capture_error(source | {"timeout_seconds": 0.1})
