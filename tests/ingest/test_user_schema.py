"""`expect.schema`, and failures that are tolerated."""

from datetime import date

import pandas as pd
import pandera.pandas as pandas_pa
import pandera.polars as pa
import polars as pl
import pytest

from rocreport.errors import ConfigError
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor

VALID_ROWS = pl.DataFrame(
    {
        "y": [1, 0, 0, 1],
        "p": [0.9, 0.1, 0.2, 0.8],
        "age": [30, 41, 52, 63],
        "region": ["east", "west", "east", None],
        "is_new": [True, False, True, True],
        "opened": [date(2024, month, 1) for month in range(1, 5)],
    }
)


def make_schema(api, **options):
    is_pandas = api is pandas_pa
    return api.DataFrameSchema(
        {
            "y": api.Column(int, api.Check.isin([0, 1])),
            "p": api.Column(float, api.Check.in_range(0, 1)),
            "age": api.Column(int, api.Check.ge(18)),
            "region": api.Column(str, api.Check.str_matches("^(east|west)$"), nullable=True),
            "is_new": api.Column(bool),
            "opened": api.Column(
                "datetime64[ns]" if is_pandas else pl.Date,
                api.Check.gt(pd.Timestamp("2020-01-01") if is_pandas else date(2020, 1, 1)),
            ),
            "note": api.Column(str, required=False),
        },
        **options,
    )


@pytest.fixture(params=["polars object", "pandas object", "polars yaml", "pandas json"])
def schema(request, write_file):
    library, form = request.param.split()
    schema = make_schema(pa if library == "polars" else pandas_pa)
    return schema if form == "object" else write_file(getattr(schema, f"to_{form}")(), f"schema.{form}").name


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_schema_passes_valid_rows_from_any_format(write_file, schema, name):
    summary = ingest_rows(write_file(VALID_ROWS, name), expect={"schema": schema}).summary
    assert ("age", "meets the pandera schema") in summary.checks
    assert [source.name for source in summary.inputs[1:]] == ([schema] if isinstance(schema, str) else [])


def test_schema_failures_have_line_numbers_and_quote_no_value(write_file, schema):
    path = write_file(
        "y,p,age,region,is_new,opened\n1,1.5,17,secret,true,2024-01-01\n0,0.5,4.5,east,maybe,2019-01-01\n0,0.5,,,false,x\n"
    )
    message = capture_data_error(path, expect={"schema": schema})
    for column, rule, line in [
        ("p", "in_range(0, 1)", 2),
        ("age", "greater_than_or_equal_to(18)", 2),
        ("region", "str_matches('^(east|west)$')", 2),
        ("age", "dtype(integer)", 3),
        ("is_new", "dtype(boolean)", 3),
        ("age", "not_nullable", 4),
    ]:
        assert f"{column}: 1 row has a value that fails the schema's rule `{rule}` (line {line})" in message
    assert ("has 8 problems" in message, "secret" in message) == (True, False)


def test_a_schema_requires_its_columns_and_checks_only_selected_rows():
    expect = {"schema": make_schema(pa)}
    assert "age: no such column" in capture_data_error(VALID_ROWS.drop("age"), expect=expect)
    rows = VALID_ROWS.with_columns(age=pl.Series([30, 1, 2, 63]))
    assert len(ingest_rows(rows, {"where": {"y": 1}}, expect=expect)["score"]) == 2
    assert "(row 3)" in capture_data_error(rows, {"where": {"region": "east"}}, expect=expect)


def test_a_schema_follows_renamed_columns_and_omits_late_labels(write_file):
    rows = VALID_ROWS.drop("y").with_row_index("id").with_columns(q=pl.col("p") + 0.15).drop("p")
    write_file("id,y\n0,1\n", "labels.csv")
    source = {"columns": {"score": "q"}, "labels": {"path": "labels.csv", "unmatched": "negative"}}
    message = capture_data_error(write_file(rows), source, columns={"id": "id"}, expect={"schema": make_schema(pa)})
    assert "has 1 problem:\n  q: 1 row has a value that fails" in message


def test_strict_and_regex_schemas_see_every_column():
    schema = pa.DataFrameSchema({"^x_.*$": pa.Column(float, pa.Check.ge(0), regex=True)}, strict=True)
    rows = {"y": [1, 0], "p": 0.5, "x_1": [1, 2], "x_2": [1, -1], "other": 0}
    message = capture_data_error(rows, expect={"schema": schema})
    assert "x_2: 1 row has a value that fails" in message
    assert "it has columns that the strict `expect.schema` lacks: other." in message
    assert "no column matches this pattern" in capture_data_error({"y": [1], "p": 0.5}, expect={"schema": schema})


class PolarsModel(pa.DataFrameModel):
    age: int = pa.Field(unique=True)

    @pa.check("age")
    def is_near_the_mean(cls, data):
        return data.lazyframe.select(pl.col(data.key) < 2 * pl.col(data.key).mean())


class PandasModel(pandas_pa.DataFrameModel):
    age: int = pandas_pa.Field(unique=True)

    @pandas_pa.check("age")
    def is_near_the_mean(cls, ages):
        return ages < 2 * ages.mean()


@pytest.mark.parametrize("model", [PolarsModel, PandasModel])
@pytest.mark.parametrize("executor", [None, make_small_executor(1)])
def test_checks_that_compare_rows_see_the_whole_dataset(model, executor):
    rows = VALID_ROWS.with_columns(age=pl.Series([1, 2, 50, 1]))
    message = capture_data_error(rows, expect={"schema": model}, executor=executor)
    assert "`is_near_the_mean` (row 3)" in message
    assert "`field_uniqueness` (rows 1, 4)" in message


def test_frame_checks_aggregates_and_broken_checks_are_reported():
    checks = [
        pandas_pa.Check(lambda frame: frame["age"].mean() > 99, name="is_old"),
        pandas_pa.Check(lambda frame: frame["x"]),
    ]
    schema = pandas_pa.DataFrameSchema(
        {"age": pandas_pa.Column(int), "y": pandas_pa.Column(int), "is_new": pandas_pa.Column(bool)},
        checks=checks,
        unique=["y", "is_new"],
    )
    message = capture_data_error(VALID_ROWS, expect={"schema": schema})
    assert "4 rows have a value that fails the schema's rule `is_old`" in message
    assert "`unique(y, is_new)` (rows 1, 4)" in message
    assert "`<lambda>` raised KeyError" in message


def test_an_enum_dtype_limits_the_values():
    schema = pa.DataFrameSchema({"region": pa.Column(pl.Enum(["east"]), nullable=True)})
    assert "(row 2)" in capture_data_error(VALID_ROWS, expect={"schema": schema})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read schema.yaml"),
        ("- a", "has no `columns`"),
        ("columns: [", "is not a pandera schema"),
        ("columns: {age: {greater_then: 0}}", "unknown key `greater_then`. Did you mean `greater_than`?"),
        ("columns: {age: {checks: {system: 0}}}", "is not a pandera schema"),
        ("columns: !!python/object/apply:os.getcwd []", "is not a pandera schema"),
    ],
)
def test_an_unusable_schema_file_is_a_config_error(write_file, content, message):
    if content:
        write_file(content, "schema.yaml")
    with pytest.raises(ConfigError) as caught:
        ingest_rows(write_file(VALID_ROWS), expect={"schema": "schema.yaml"})
    assert message in str(caught.value)


def list_failures(rows):
    return [
        (failure.column, failure.message, failure.rows, failure.rows_checked)
        for failure in rows.summary.tolerated_failures
    ]


@pytest.mark.parametrize("executor", [None, make_small_executor(1)])
def test_failures_up_to_the_maximum_rate_are_counted(executor):
    def make_options(rate):
        return {"expect": {"columns": {"age": {"min": 40, "max": 99, "max_failure_rate": rate}}}, "executor": executor}

    rows = ingest_rows(VALID_ROWS, **make_options("25%"))
    assert (list_failures(rows), len(rows["score"])) == ([("age", "is at least 40", 1, 4)], 4)
    assert [check for column, check in rows.summary.checks if column == "age"] == ["holds numbers", "is at most 99"]
    assert "That is 25%, and `max_failure_rate` is 24%." in capture_data_error(VALID_ROWS, **make_options(0.24))


def test_warnings_tolerate_contract_and_schema_failures():
    schema = pa.DataFrameSchema(
        {"age": pa.Column(int, pa.Check.lt(0)), "p": pa.Column(float, pa.Check.lt(0.5, raise_warning=True))}
    )
    contracts = {"age": {"severity": "warn"}, "region": {"unique": True, "nullable": False, "severity": "warn"}}
    rows = ingest_rows(VALID_ROWS, expect={"schema": schema, "columns": contracts})
    assert sorted(list_failures(rows)) == [
        ("age", "meets the schema's rule less_than(0)", 4, 4),
        ("p", "meets the schema's rule less_than(0.5)", 2, 4),
        ("region", "has no missing values", 1, 4),
        ("region", "has no repeated values", 2, 4),
    ]
    assert ("age", "meets the pandera schema") not in rows.summary.checks


def test_the_checks_that_the_metrics_depend_on_are_never_tolerated():
    contract = {"min": 0, "severity": "warn"}
    rows = {"y": [1, 0, 0], "p": ["x", "inf", ""], "id": [1, 1, 2]}
    expect = {"columns": {"p": contract, "id": {"unique": True, "severity": "warn"}}}
    assert "has 4 problems" in capture_data_error(rows, columns={"id": "id"}, expect=expect)
