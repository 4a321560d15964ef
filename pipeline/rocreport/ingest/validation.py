"""Compiles column checks to a pandera schema, runs it once, and converts its row-level results to issues."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from rocreport.ingest.column_specs import ColumnSpec, DType
from rocreport.issues import DataIssue, RowLocations, select_locations
from rocreport.messages import Message
from rocreport.pandera_runtime import SchemaError, SchemaErrorReason, SchemaErrors, enforce_validation, pa

type Constraint = Literal["dtype", "not_null", "unique"]

_CONSTRAINT_OF_REASON: dict[SchemaErrorReason, Constraint] = {
    SchemaErrorReason.SERIES_CONTAINS_NULLS: "not_null",
    SchemaErrorReason.SERIES_CONTAINS_DUPLICATES: "unique",
}


@dataclass(frozen=True, eq=False)
class ColumnCheck:
    """One requirement on the parsed column of `spec`."""

    spec: ColumnSpec
    rule: Constraint | pl.Expr
    """An option of a pandera `Column`, or a predicate that is false for a failing row. A null result passes."""
    issue: DataIssue
    message: Message | None = None
    """The entry in `DatasetSummary.passed_checks`. None omits the check there."""

    def has_constraint(self, constraint: Constraint) -> bool:
        return isinstance(self.rule, str) and self.rule == constraint


def validate_frame(frame: pl.DataFrame, checks: Sequence[ColumnCheck], row_locations: RowLocations) -> list[DataIssue]:
    """Return the issue of each of `checks` that fails on `frame`. `row_locations` has one entry for each row."""
    checks_by_column: defaultdict[str, list[ColumnCheck]] = defaultdict(list)
    for check in checks:
        checks_by_column[check.spec.parsed_name].append(check)
    columns = {name: _compile_column(column_checks, frame.schema) for name, column_checks in checks_by_column.items()}
    try:
        with enforce_validation():
            pa.DataFrameSchema(columns).validate(frame, lazy=True)
    except SchemaErrors as errors:
        issues = []
        for error in errors.schema_errors:
            for check in _find_failed_checks(error, checks_by_column[error.schema.name], frame.schema):
                failed = ~error.check_output.to_series()
                if check.has_constraint("not_null") and check.spec.invalid_mask_name in frame:
                    # An unparseable value is null too, but the dtype check reports it.
                    failed &= ~frame[check.spec.invalid_mask_name].fill_null(False)
                if failed.any():
                    issues.append(check.issue.with_locations(select_locations(row_locations, failed.to_numpy())))
        return issues
    return []


def _list_predicates(checks: Sequence[ColumnCheck], schema: pl.Schema) -> list[tuple[ColumnCheck, pl.Expr]]:
    """Return the checks that become pandera `Check`s, each with its predicate."""
    predicates = []
    for check in checks:
        if isinstance(check.rule, pl.Expr):
            predicates.append((check, check.rule))
        elif check.rule == "dtype" and check.spec.invalid_mask_name in schema:
            predicates.append((check, ~pl.col(check.spec.invalid_mask_name)))
    return predicates


def _compile_column(checks: Sequence[ColumnCheck], schema: pl.Schema) -> pa.Column:
    """Return the pandera column for `checks`, which share one parsed column."""
    spec = checks[0].spec
    float_dtype = pl.Float32 if schema[spec.parsed_name] == pl.Float32 else pl.Float64
    return pa.Column(
        {DType.NUMBER: float_dtype, DType.DATE: pl.Date}.get(spec.dtype),
        checks=[
            pa.Check(partial(_apply_predicate, predicate), name=check.issue.description, n_failure_cases=1)
            for check, predicate in _list_predicates(checks, schema)
        ],
        nullable=not any(check.has_constraint("not_null") for check in checks),
        unique=any(check.has_constraint("unique") for check in checks),
    )


def _apply_predicate(predicate: pl.Expr, data: pa.PolarsData) -> pl.LazyFrame:
    return data.lazyframe.select(predicate)


def _find_failed_checks(error: SchemaError, checks: Sequence[ColumnCheck], schema: pl.Schema) -> list[ColumnCheck]:
    """Return those of one column's `checks` that `error` reports. Any other error is a bug, and is re-raised."""
    if error.reason_code == SchemaErrorReason.DATAFRAME_CHECK:
        check, _ = _list_predicates(checks, schema)[error.check_index]
        return [check]
    if constraint := _CONSTRAINT_OF_REASON.get(error.reason_code):
        return [check for check in checks if check.has_constraint(constraint)]
    raise error
