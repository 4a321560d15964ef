import os
import subprocess
import sys
from datetime import date

import numpy as np
import polars as pl
import pytest

from rocreport.errors import DataError
from rocreport.execution import LocalExecutor
from rocreport.ingest import load_datasets
from rocreport.planning import build_run_plan
from tests.ingest.support import AS_OF, capture_data_error, ingest_rows, make_config, make_small_executor

CSV_WITH_THREE_ISSUES = "y,p\n0,0.1\n1,0.9\n2,0.5\n0,\n1,1.7\n"
TWO_ROWS = {"y": [1, 0], "p": [0.9, 0.1]}


def test_all_issues_are_reported_in_one_message_and_one_table(write_file):
    with pytest.raises(DataError) as caught:
        ingest_rows(write_file(CSV_WITH_THREE_ISSUES), expect={"columns": {"p": {"max": 1}}})
    assert str(caught.value) == (
        "scores.csv has 3 problems:\n"
        "  y: found 3 labels: 1 (2), 0 (2), 2 (1). 1 row has an unexpected label (line 4)."
        " List the negative ones in `negative_class`.\n"
        "  p: 1 row has no score (line 5). Set `missing: exclude` to leave them out.\n"
        "  p: 1 row has a value above the expected maximum of 1 (line 6). Correct the data, or `expect`."
    )
    table = caught.value.problems
    assert table.columns == ["dataset", "source", "column", "problem", "count", "lines", "advice"]
    assert table.row(1)[:6] == ("data", "scores.csv", "p", "1 row has no score", 1, "line 5")


@pytest.mark.parametrize("depth", ["SCHEMA_ONLY", "schema_only"])
def test_pandera_environment_variables_do_not_disable_checks(write_file, depth):
    write_file(CSV_WITH_THREE_ISSUES)
    config = write_file(
        "{datasets: {d: scores.csv}, columns: {label: y, score: p}, policy: {positive_class: 1},"
        " expect: {columns: {p: {max: 1}}}}",
        "config.yaml",
    )
    variables = {"VALIDATION_ENABLED": "False", "VALIDATION_DEPTH": depth, "USE_NARWHALS_BACKEND": "True"}
    environment = os.environ | {f"PANDERA_{name}": value for name, value in variables.items()}
    command = [sys.executable, "-c", "from rocreport.cli import main; main()", "validate", config]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (process.returncode, "has 3 problems" in process.stderr) == (3, True), process.stderr


def test_issues_of_all_datasets_are_reported_together(write_file, tmp_path):
    write_file("y,p\n1,\n", "a.csv")
    with pytest.raises(DataError, match=r"(?s)a\.csv has 1 problem.*b\.csv has 1 problem"):
        load_datasets(
            build_run_plan(make_config(tmp_path, datasets={"a": "a.csv", "b": "b.csv"}), AS_OF), LocalExecutor()
        )


def test_an_issue_reports_the_row_count_and_the_first_locations():
    assert "1,500 rows have no score (rows 1, 2, 3, ...)" in capture_data_error({"y": [1] * 1500, "p": [None] * 1500})


@pytest.mark.parametrize(
    ("contract", "column", "message"),
    [
        ({"min": 0}, [0, -1], "a value below the expected minimum of 0 (row 2)"),
        ({"max": 0.7}, ["0,7", "0,8"], "a value above the expected maximum of 0.7 (row 2)"),
        ({"max": 0.7}, pl.Series([0.7, 0.8], dtype=pl.Float32), "maximum of 0.7 (row 2)"),
        ({"values": ["east", "west"]}, [None, "East"], "a value other than the expected east, west (row 2)"),
        ({"values": [1, 2]}, [1.0, 3.0], "a value other than the expected 1, 2 (row 2)"),
        ({"nullable": False}, ["a", " "], "no value, which `expect` forbids (row 2)"),
        ({"nullable": False}, [1.0, float("nan")], "no value, which `expect` forbids (row 2)"),
        ({"unique": True}, ["a", "a "], "a value that another row has too (rows 1, 2)"),
    ],
)
def test_the_contract_is_checked(contract, column, message):
    assert message in capture_data_error(TWO_ROWS | {"x": column}, expect={"columns": {"x": contract}})


def test_the_contract_follows_a_dataset_that_renames_its_columns():
    message = capture_data_error(
        {"y": [1], "q": [2.0]}, {"columns": {"score": "q"}}, expect={"columns": {"p": {"max": 1}}}
    )
    assert "q: 1 row has a value above" in message


def test_the_summary_lists_the_passed_checks():
    rows = ingest_rows(TWO_ROWS | {"x": [None, None]}, expect={"columns": {"p": {"min": 0}, "x": {"unique": True}}})
    assert {("p", "is at least 0"), ("p", "is finite"), ("x", "has no repeated values")} < set(rows.summary.checks)


def test_too_few_rows_and_a_stale_extract_are_refused():
    assert "`expect.min_rows` is 3" in capture_data_error(TWO_ROWS, expect={"min_rows": 3})
    data, dated_input = TWO_ROWS | {"t": [date(2026, 6, 27), date(2026, 7, 1)]}, {"columns": {"time": "t"}}
    assert ingest_rows(data, expect={"max_age_days": 3}, **dated_input).summary.excluded == {
        "scored after the as-of date": 1
    }
    assert "the newest row is from 2026-06-27, 3 days before" in capture_data_error(
        data, expect={"max_age_days": 2}, **dated_input
    )


def test_a_baseline_may_be_old():
    frames = {
        name: pl.DataFrame(TWO_ROWS | {"t": [day] * 2}) for name, day in (("old", date(2020, 1, 1)), ("new", AS_OF))
    }
    sections = {"columns": {"time": "t"}, "baseline": "old", "expect": {"max_age_days": 0}}
    assert list(
        load_datasets(
            build_run_plan(make_config(datasets={"old": {}, "new": {}}, **sections), AS_OF), LocalExecutor(), frames
        )
    ) == [*frames]


def test_where_selects_rows_and_only_those_are_checked():
    data = {"y": [1, 0, 7, 0], "p": [0.9, 0.1, None, 0.2], "split": ["Test", "test", "train", None]}
    rows = ingest_rows(data, {"where": {"split": "test"}})
    assert (rows["score"], rows.summary.excluded) == ([0.9, 0.1], {"not selected by where": 2})
    assert ingest_rows(data, {"where": {"split": ["test", "(missing)"], "y": 0}})["score"] == [0.1, 0.2]
    assert "Check `where`. `split` holds: Test, test, train." in capture_data_error(data, {"where": {"split": "tset"}})


def test_weights_counts_and_folds_are_validated():
    data = {"y": [1, 0, 0, 0], "p": [0.9, 0.95, 0.2, 0.1], "w": [2, 0, 3, 1], "n": [1.0, 1, 0, 4], "f": [10, 1, 1, 2]}
    rows = ingest_rows(data, columns={"weight": "w", "count": "n", "fold": "f"})
    assert (rows["weight"], rows["count"], rows.get_categories("fold")) == ([2.0, 1.0], [1, 4], ["2", "10"])
    assert rows.summary.excluded == {"a count of zero": 1, "a weight of zero": 1}
    assert "w: 1 row has a negative value (row 2)" in capture_data_error(
        TWO_ROWS | {"w": [1, -1]}, columns={"weight": "w"}
    )
    assert "w: 1 row has no weight (row 2)" in capture_data_error(TWO_ROWS | {"w": [1, None]}, columns={"weight": "w"})
    assert "not a whole number" in capture_data_error(TWO_ROWS | {"n": [1, 0.5][::-1]}, columns={"count": "n"})


@pytest.mark.parametrize("executor", [None, make_small_executor(200)])
def test_repeated_ids_are_found_across_chunks_and_types(write_file, tmp_path, executor):
    write_file(pl.DataFrame({"y": 1, "p": 0.5, "id": range(98760, 98770)}), "a.parquet")
    write_file("y,p,id\n0,0.5,098765\n0,0.5,x\n0,0.5,X\n", "b.csv")
    options = {"directory": tmp_path, "columns": {"id": "id"}, "executor": executor}
    assert ingest_rows(None, {"path": "*"}, report={"mistakes": 1}, **options)["id"][-4:] == [
        "98769",
        "098765",
        "x",
        "X",
    ]
    write_file("y,p,id\n0,0.5,98765\n0,0.5,\n", "c.csv")
    message = capture_data_error(None, {"path": "*"}, **options)
    assert "id: 2 rows have a value that another row has too (a.parquet row 6, c.csv line 2)" in message
    assert "id: 1 row has no id (c.csv line 3)" in message
    assert "98765" not in message


def test_too_many_groups_name_the_likely_mistake():
    index = np.arange(100_001)
    data = pl.DataFrame(
        {"y": index % 2, "p": 0.5, "id": index, "a": index % 1000, "b": index // 1000, "c": index % 500}
    )
    assert "id: it has more than 100,000 distinct values. Is it an id" in capture_data_error(data, segments="id")
    assert "more than 100,000 groups: `a,b` gives over 100,000 segments" in capture_data_error(
        data, segments=[["a", "b"]]
    )
    assert len(ingest_rows(data.head(2000), segments=[["a", "c"]]).get_categories("a")) == 1000
    dated_input = TWO_ROWS | {"t": [date(1900, 1, 1), AS_OF], "g": ["a", "b"]}
    message = capture_data_error(dated_input, columns={"time": "t"}, windows="day", segments="g")
    assert "46,202 windows, from 1900-01-01 to 2026-06-30" in message


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_a_weight_that_would_underflow_or_overflow_is_rejected(weight):
    message = capture_data_error(TWO_ROWS | {"w": [1.0, weight]}, columns={"weight": "w"})
    assert "w: 1 row has a nonzero weight outside the range 1e-100 to 1e+100 (row 2). Rescale" in message


def test_counts_whose_sum_is_not_exact_in_float64_are_rejected():
    message = capture_data_error({"y": [1, 0] * 5, "p": 0.5, "n": 9.5e14}, columns={"count": "n"})
    assert "n: the counts add up to 9.5e+15, and the limit is 9e+15" in message


def test_an_unparseable_value_is_not_also_reported_as_missing():
    message = capture_data_error({"y": [1, 0, 0], "p": ["x", "", "0.5"]})
    assert "1 row has text that is not a number (row 1)" in message
    assert "1 row has no score (row 2)" in message
