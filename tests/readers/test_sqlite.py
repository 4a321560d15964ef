import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from rocreport.config import load_config
from rocreport.config.sources import Source
from rocreport.errors import ConfigError
from rocreport.readers.dependencies import depends_on_date, is_watchable, list_source_paths
from tests.ingest.support import AS_OF, capture_data_error, ingest_rows
from tests.readers.support import capture_error, make_query_source


@pytest.fixture
def uri(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a b.db")) as database:
        database.executescript(
            "create table t (y, p, d); insert into t values (1, 1, '2026-06-30'),"
            " (0, 0.123456789012345678, '2026-01-01'), ('0', '0.5', '2026-01-01'), (1, null, '2026-07-01');"
            "create view recent as select * from t where d > date('now', '-90 days');"
        )
    return f"sqlite:///{tmp_path}/a b.db"


def test_the_date_is_bound_and_mixed_types_stay_exact(uri, tmp_path):
    source = make_query_source(uri, "select * from t where d <= :as_of;")
    assert ingest_rows(None, source).columns == {"label": [1, 0, 0], "score": [1, 0.123456789012345678, 0.5]}
    assert list_source_paths(Source(**source), tmp_path, AS_OF) == [tmp_path / "a b.db"]
    message = capture_data_error(None, make_query_source(uri, "select * from t"))
    assert "the query has 1 problem:\n  p: 1 row has no score (row 4)" in message


def test_the_database_is_only_read(uri, tmp_path):
    assert "readonly" in capture_error(make_query_source(uri, "delete from t returning *"), ConfigError)
    assert "no such table" in capture_error(make_query_source(uri, "select * from u"), ConfigError)
    source = make_query_source("sqlite:///typo.db", "select 1")
    assert "no file is found at typo.db" in capture_data_error(None, source, directory=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["a b.db"]


@pytest.mark.parametrize("bound", [":as_of - 90", "date(:as_of)-90", "-90 + :as_of", "CURRENT_DATE - 90"])
def test_arithmetic_on_a_date_is_refused(uri, bound):
    source = make_query_source(uri, f"select * from t where d > {bound}")
    assert "Write `date(:as_of, '-90 days')`" in capture_error(source, ConfigError)


@pytest.mark.parametrize(
    "condition",
    ["d > date(:as_of, '-90 days') -- not :as_of - 90", "julianday(:as_of) - julianday(d) < 90 and d <> ':as_of - 1'"],
)
def test_date_functions_select_by_date(uri, condition):
    assert ingest_rows(None, make_query_source(uri, f"select * from t where p not null and {condition}"))["label"] == [
        1
    ]


def test_a_quoted_name_that_matches_no_column_is_refused(uri):
    source = make_query_source(uri, """select * from t where "data split" <> 'train'""")
    assert "no such column" in capture_error(source, ConfigError)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select * from t where d <= :as_of", (True, True)),
        ("select *, ':as_of' from t", (True, False)),
        ("select * from t where d < current_date", (False, False)),
        ("select * from t where d < date()", (False, False)),
        ("select * from t order by random() limit 2", (False, False)),
        ("select * from recent", (False, False)),
    ],
)
def test_a_query_that_reads_the_clock_cannot_be_watched(uri, tmp_path, query, expected):
    source = Source(**make_query_source(uri, query))
    assert (is_watchable(source, tmp_path), depends_on_date(source)) == expected


@pytest.mark.parametrize("style", [">", ">-", "", "|"])
def test_a_comment_that_yaml_folds_over_the_next_line_is_refused(write_file, style):
    def write_config(query_lines):
        query = "".join(f"\n        {line}" for line in query_lines)
        sql = f"    sql:\n      uri: sqlite:///a.db\n      query: {style}{query}\n"
        return write_file(
            f"columns: {{label: y, score: p}}\npolicy: {{positive_class: 1}}\ndatasets:\n  d:\n{sql}", "c.yaml"
        )

    assert load_config(write_config(["select * from t", "where g <> '--'", "and p > 0 -- scored"]))
    file = write_config(["select * from t -- all models", "where p > 0"])
    if style == "|":
        assert load_config(file).datasets["d"].sql.query == "select * from t -- all models\nwhere p > 0\n"
    else:
        with pytest.raises(ConfigError, match=r"c\.yaml:\d+: .* `--` comment hides what follows. Write `query: \|`"):
            load_config(file)


def test_sigint_stops_an_infinite_query(uri):
    query = "with recursive n(i) as (select 1 union all select i + 1 from n) select 1 as y, max(i) as p from n"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ingest_rows(None, make_query_source(uri, query))


def test_rows_and_labels_from_one_database_each_have_a_checksum(uri):
    labels = make_query_source(uri, "select rowid as id, y from t") | {"unmatched": "exclude"}
    source = make_query_source(uri, "select rowid as id, p from t where p is not null") | {"labels": labels}
    ingested = ingest_rows(None, source, columns={"id": "id"})
    assert ingested["label"] == [1, 0, 0]
    assert [item.name for item in ingested.summary.inputs] == [uri, f"{uri} (labels)"]
