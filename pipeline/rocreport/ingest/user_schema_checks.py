"""Validates rows against `expect.schema`. Values are parsed first, so that a CSV file can meet a typed schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from rocreport.dataset import Role
from rocreport.ingest.coercion import parse_column, prepare_column
from rocreport.ingest.column_specs import ColumnSpec, DType
from rocreport.ingest.read_plan import ReadPlan
from rocreport.ingest.statistics import IngestStatistics
from rocreport.ingest.user_schema import SchemaColumn, UserSchema, ValueKind
from rocreport.issues import DataIssue, RowLocations, format_list, select_locations
from rocreport.messages import Message, define_message
from rocreport.pandera_runtime import SchemaError, SchemaErrorReason, SchemaErrors, enforce_validation, pa
from rocreport.parsing.categoricals import NULL_TOKENS, cast_to_string
from rocreport.parsing.format_inference import ParsedColumn

CHECK_SCHEMA = define_message("check_schema", "meets the pandera schema")
CHECK_SCHEMA_RULE = define_message("check_schema_rule", "meets the schema's rule {rule}")

_ADVICE = "Correct the data, or `expect.schema`."
_MAX_RULE_LENGTH = 80
_BOOLEANS = {"true": True, "1": True, "1.0": True, "t": True, "false": False, "0": False, "0.0": False, "f": False}
_KIND_DTYPES: dict[ValueKind, DType] = {
    "integer": DType.NUMBER,
    "number": DType.NUMBER,
    "date": DType.DATE,
    "datetime": DType.DATE,
}
_INVALID_SUFFIX = "\0invalid"
"""Appended to a column's name for its mask of unparseable rows."""


def check_batch(frame: pl.DataFrame, row_locations: RowLocations, plan: ReadPlan, statistics: IngestStatistics) -> None:
    """Validate the selected, unparsed rows in `frame`, or retain them in `statistics` for `check_retained_rows`."""
    schema = plan.user_schema
    assert schema
    columns: dict[str, pl.Series] = {}
    for column in _expand_columns(schema, frame.columns, statistics):
        source_name = schema.get_source_name(column.name)
        parsed = _parse_values(frame[source_name], column.kind, plan)
        columns[column.name] = parsed.values
        if parsed.invalid_mask is not None and (is_invalid := parsed.invalid_mask.fill_null(False)).any():
            columns[column.name + _INVALID_SUFFIX] = is_invalid
            issue = _build_issue(source_name, f"dtype({column.kind})")
            statistics.issues.append(issue.with_locations(select_locations(row_locations, is_invalid.to_numpy())))
        statistics.checks[source_name, CHECK_SCHEMA] = None
    if schema.is_strict:
        known_names = {*map(schema.get_source_name, columns), *(spec.name for spec in plan.specs)}
        if extra_names := [name for name in frame.columns if name not in known_names]:
            description = f"it has columns that the strict `expect.schema` lacks: {format_list(extra_names)}"
            statistics.issues.append(DataIssue(None, description, _ADVICE))
    if frame.is_empty():
        return
    if schema.needs_all_rows:
        statistics.schema_rows.append((pl.DataFrame(columns), row_locations))
    else:
        statistics.issues += _run_checks(pl.DataFrame(columns), row_locations, schema)


def check_retained_rows(schema: UserSchema, batches: Sequence[tuple[pl.DataFrame, RowLocations]]) -> list[DataIssue]:
    """Validate all `batches` as one frame."""
    frame = pl.concat([frame for frame, _ in batches], how="diagonal_relaxed")
    return _run_checks(frame, np.concatenate([select_locations(locations) for _, locations in batches]), schema)


def _expand_columns(
    schema: UserSchema, names: Sequence[str], statistics: IngestStatistics | None = None
) -> Iterator[SchemaColumn]:
    """Yield the schema's columns that are among `names`, and one column for each match of a regular expression.

    With `statistics`, `names` are the source's, and a required expression without a match is reported.
    """
    for column in schema.columns:
        if column.is_regex:
            matches = [name for name in names if re.match(column.name, name) and not name.endswith(_INVALID_SUFFIX)]
            if statistics and column.is_required and not matches:
                statistics.issues.append(DataIssue(column.name, "no column matches this pattern", _ADVICE))
            yield from (replace(column, name=name) for name in matches)
        elif (schema.get_source_name(column.name) if statistics else column.name) in names:
            yield column


def _parse_values(column: pl.Series, kind: ValueKind, plan: ReadPlan) -> ParsedColumn:
    """Parse `column` to the one dtype of `kind`."""
    spec = ColumnSpec(Role.CONTRACT, _KIND_DTYPES.get(kind, DType.CATEGORY), column.name)
    column = prepare_column(column, spec, plan)
    if kind == "any":
        return ParsedColumn(cast_to_string(column) if column.dtype in (pl.String, pl.Categorical) else column)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        return ParsedColumn(pl.repeat(None, len(column), eager=True), invalid_mask=column.is_not_null())
    if kind == "text":
        return ParsedColumn(cast_to_string(column))
    if kind == "boolean":
        texts = cast_to_string(column).str.to_lowercase()
        values = texts.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
        return ParsedColumn(values, invalid_mask=values.is_null() & ~texts.is_in(NULL_TOKENS))
    if kind == "integer" and column.dtype.is_integer():
        return ParsedColumn(column)
    parsed = parse_column(column, spec, plan)
    if kind == "integer":
        is_fraction = (parsed.values != parsed.values.floor()) | parsed.values.is_infinite()
        is_invalid = is_fraction if parsed.invalid_mask is None else is_fraction | parsed.invalid_mask
        # Text is cast directly where possible, because a float rounds integers above 2**53.
        values = parsed.values.cast(pl.Int64, strict=False)
        if column.dtype == pl.String:
            values = column.cast(pl.Int64, strict=False).fill_null(values)
        return ParsedColumn(values.set(is_fraction.fill_null(False), None), invalid_mask=is_invalid)
    return replace(parsed, values=_parse_datetimes(column, parsed.values)) if kind == "datetime" else parsed


def _parse_datetimes(column: pl.Series, dates: pl.Series) -> pl.Series:
    """Return naive times, in UTC where `column` has a zone. A text that is not ISO 8601 is midnight of `dates`."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit)).cast(pl.Datetime("us"))
    texts = cast_to_string(column).str.replace(" ", "T", literal=True)
    times = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    zoned_times = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
    return times.fill_null(zoned_times.dt.replace_time_zone(None)).fill_null(dates.cast(pl.Datetime("us")))


def _prepare_check(check: pa.Check) -> pa.Check:
    """Return a check that has a result for each row, reports failures as errors, and formats only one of them."""
    return pa.Check(partial(_evaluate_by_row, check), name=check.name, error=check.error, n_failure_cases=1)


def _evaluate_by_row(check: pa.Check, data: pa.PolarsData) -> pl.LazyFrame:
    """Run `check`. The one result of an aggregate check applies to every row."""
    passed = check(data.lazyframe, None if data.key == "*" else data.key).check_output.collect().to_series()
    return passed.to_frame().lazy() if len(passed) > 1 else data.lazyframe.select(pl.repeat(passed.all(), pl.len()))


def _run_checks(frame: pl.DataFrame, row_locations: RowLocations, schema: UserSchema) -> list[DataIssue]:
    columns: dict[str, SchemaColumn] = {}
    for column in _expand_columns(schema, frame.columns):
        # As in pandera, a column's own entry takes precedence over a regular expression.
        if not (column.is_regex and column.name in columns):
            columns[column.name] = column
    pandera_columns = {
        name: pa.Column(
            checks=list(map(_prepare_check, column.checks)), nullable=column.is_nullable, unique=column.is_unique
        )
        for name, column in columns.items()
    }
    pandera_schema = pa.DataFrameSchema(pandera_columns, checks=list(map(_prepare_check, schema.frame_checks)))
    try:
        with enforce_validation():
            pandera_schema.validate(frame.select(pl.selectors.by_name(*columns)), lazy=True)
    except SchemaErrors as errors:
        issues = (
            _convert_error(error, frame, row_locations, schema, columns.get(error.schema.name))
            for error in errors.schema_errors
        )
        return [issue for issue in issues if issue]
    return []


def _build_issue(source_name: str | None, rule: str) -> DataIssue:
    rule = rule if len(rule) <= _MAX_RULE_LENGTH else f"{rule[:_MAX_RULE_LENGTH]}..."
    expectation: Message = CHECK_SCHEMA_RULE.with_params(rule=rule)
    return DataIssue(source_name, f"a value that fails the schema's rule `{rule}`", _ADVICE, expectation=expectation)


def _convert_error(
    error: SchemaError,
    frame: pl.DataFrame,
    row_locations: RowLocations,
    schema: UserSchema,
    column: SchemaColumn | None,
) -> DataIssue | None:
    """Convert one pandera error, of `column` or of the whole frame. pandera's text is not used, as it quotes values."""
    source_name = schema.get_source_name(column.name) if column else None
    check = error.check
    rule = check if isinstance(check, str) else str(check.error or check.name)
    if error.reason_code == SchemaErrorReason.CHECK_ERROR:
        exception_name = str(error.failure_cases).partition("(")[0]
        description = f"the schema's rule `{rule[:_MAX_RULE_LENGTH]}` raised {exception_name}"
        return DataIssue(source_name, description, "Check that the rule suits the column's dtype in `expect.schema`.")
    issue = _build_issue(source_name, rule)
    if error.check_index is not None:
        issue = replace(
            issue, is_warning=(column.checks if column else schema.frame_checks)[error.check_index].raise_warning
        )
    is_failed = ~error.check_output.to_series()
    if column and error.reason_code == SchemaErrorReason.SERIES_CONTAINS_NULLS:
        is_failed &= ~frame.get_column(column.name + _INVALID_SUFFIX, default=pl.Series([False])).fill_null(False)
    return issue.with_locations(select_locations(row_locations, is_failed.to_numpy())) if is_failed.any() else None
