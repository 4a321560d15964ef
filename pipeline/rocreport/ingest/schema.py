"""The row-level checks that follow from a read plan's column specs and contracts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.config.data import ColumnContract
from rocreport.dataset import Role
from rocreport.ingest.column_specs import ROLES, ColumnSpec, DType
from rocreport.ingest.read_plan import ReadPlan, deduplicate_specs
from rocreport.ingest.validation import ColumnCheck
from rocreport.issues import DataIssue, format_list
from rocreport.messages import define_message
from rocreport.parsing.categoricals import normalize_label, normalize_literal

CHECK_NUMERIC = define_message("check_numeric", "holds numbers")
CHECK_KNOWN_GRADES = define_message("check_known_grades", "holds only known grades")
CHECK_DATES = define_message("check_dates", "holds dates")
CHECK_NOT_NULL = define_message("check_not_null", "has no missing values")
CHECK_FINITE = define_message("check_finite", "is finite")
CHECK_NON_NEGATIVE = define_message("check_non_negative", "is not negative")
CHECK_INTEGER = define_message("check_integer", "holds whole numbers")
CHECK_MIN = define_message("check_min", "is at least {bound}")
CHECK_MAX = define_message("check_max", "is at most {bound}")
CHECK_ALLOWED_VALUES = define_message("check_allowed_values", "holds only the expected values")

MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100
"""Within this range, the product of two sums of weights neither overflows nor underflows."""
_MAX_COUNT = 1e15

_CELL_ADVICE = "Correct those cells."
_CONTRACT_ADVICE = "Correct the data, or `expect`."


def build_column_checks(plan: ReadPlan, schema: pl.Schema) -> list[ColumnCheck]:
    """Return the checks for a batch that `coerce_batch` parsed. `schema` is that batch's."""
    checks: list[ColumnCheck] = []
    binned_columns = {spec.name for spec in plan.role_specs if spec.dtype == DType.RANGE}
    for spec in deduplicate_specs(plan.specs):
        is_only_in_contract = spec.role == Role.CONTRACT and spec.name not in binned_columns
        checks += [_make_tolerable(check) if is_only_in_contract else check for check in _iter_dtype_checks(spec, plan)]
    for spec in plan.role_specs:
        checks += _iter_null_checks(spec, plan)
        if spec.dtype == DType.NUMBER:
            checks += _iter_range_checks(spec)
    for name, contract in plan.contracts.items():
        checks += map(
            _make_tolerable, _iter_contract_checks([spec for spec in plan.specs if spec.name == name], contract, schema)
        )
    return checks


def _make_tolerable(check: ColumnCheck) -> ColumnCheck:
    return replace(check, issue=replace(check.issue, expectation=check.message))


def match_categories(spec: ColumnSpec, schema: pl.Schema, values: Sequence[str], *, as_labels: bool) -> pl.Expr:
    """Return whether the Enum column of `spec` is one of `values`. With `as_labels`, case and width are ignored."""
    normalize = normalize_label if as_labels else normalize_literal
    dtype = schema[spec.parsed_name]
    assert isinstance(dtype, pl.Enum)
    normalized_values = set(map(normalize, values))
    codes = [code for code, category in enumerate(dtype.categories) if normalize(category) in normalized_values]
    return pl.col(spec.parsed_name).to_physical().cast(pl.Int64).is_in(codes)


def _iter_dtype_checks(spec: ColumnSpec, plan: ReadPlan) -> Iterator[ColumnCheck]:
    if spec.levels:
        description = f"a grade other than {format_list(spec.levels)}"
        issue = DataIssue(spec.name, description, "List every grade in `columns.score_order`.")
        yield ColumnCheck(spec, "dtype", issue, CHECK_KNOWN_GRADES)
    elif spec.dtype == DType.NUMBER:
        advice = "Correct those cells, or list a placeholder in `missing_values`."
        if spec.role == Role.SCORE:
            advice += " If the scores are text grades, set `columns.score_order`."
        yield ColumnCheck(spec, "dtype", DataIssue(spec.name, "text that is not a number", advice), CHECK_NUMERIC)
    elif spec.dtype == DType.DATE:
        advice = "Set `date_format`, such as `%d/%m/%Y`. In a spreadsheet, format day numbers like 46000 as dates."
        if "%Z" in (plan.source.date_format or ""):
            advice = "Check `date_format`. A zone name such as PST is ambiguous: set `time_zone` to its zone."
        yield ColumnCheck(spec, "dtype", DataIssue(spec.name, "a value that is not a date", advice), CHECK_DATES)


def _iter_null_checks(spec: ColumnSpec, plan: ReadPlan) -> Iterator[ColumnCheck]:
    if spec.role == Role.ID:
        yield ColumnCheck(spec, "not_null", DataIssue(spec.name, "no id", "Give every row an id."), CHECK_NOT_NULL)
    elif spec.role == Role.KNOWN_AT:
        (label_spec,) = plan.get_specs(Role.LABEL)
        is_invalid = pl.selectors.by_name(spec.invalid_mask_name, require_all=False)
        rule = pl.any_horizontal(
            pl.col(spec.parsed_name).is_not_null(), pl.col(label_spec.parsed_name).is_null(), is_invalid
        )
        issue = DataIssue(spec.name, "no date", "Give every label the date when it became known.")
        yield ColumnCheck(spec, rule, issue, CHECK_NOT_NULL)
    elif (reason := ROLES[spec.role].missing_reason) and not plan.exclude_missing:
        issue = DataIssue(spec.name, reason.format_text(), "Set `missing: exclude` to leave them out.")
        yield ColumnCheck(spec, "not_null", issue, CHECK_NOT_NULL)


def _iter_range_checks(spec: ColumnSpec) -> Iterator[ColumnCheck]:
    value = pl.col(spec.parsed_name)
    yield ColumnCheck(spec, value.is_finite(), DataIssue(spec.name, "an infinite value", _CELL_ADVICE), CHECK_FINITE)
    if ROLES[spec.role].zero_reason:
        yield ColumnCheck(spec, value >= 0, DataIssue(spec.name, "a negative value", _CELL_ADVICE), CHECK_NON_NEGATIVE)
    if spec.role == Role.WEIGHT:
        description = f"a nonzero weight outside the range {MIN_WEIGHT:g} to {MAX_WEIGHT:g}"
        advice = "Rescale the weights, which changes no rate, or set tiny ones to zero."
        is_in_range = value.cast(pl.Float64).is_between(MIN_WEIGHT, MAX_WEIGHT)
        yield ColumnCheck(
            spec, is_in_range | (value <= 0) | value.is_infinite(), DataIssue(spec.name, description, advice)
        )
    if spec.role == Role.COUNT:
        description = "a count that is not a whole number below 10^15"
        issue = DataIssue(spec.name, description, "Fractions belong in `columns.weight`.")
        is_integer = (value == value.floor()) & (value < _MAX_COUNT)
        yield ColumnCheck(spec, is_integer | value.is_infinite(), issue, CHECK_INTEGER)


def _iter_contract_checks(
    specs: Sequence[ColumnSpec], contract: ColumnContract, schema: pl.Schema
) -> Iterator[ColumnCheck]:
    """Yield the checks of one entry of `expect.columns`. `specs` are all the specs of its source column."""

    def find_spec(*dtypes: DType) -> ColumnSpec:
        return next(spec for dtype in dtypes for spec in specs if spec.dtype == dtype)

    def make_issue(description: str) -> DataIssue:
        return DataIssue(specs[0].name, description, _CONTRACT_ADVICE)

    if not contract.nullable:
        spec = find_spec(DType.LABEL, DType.DATE, DType.NUMBER, DType.CATEGORY, DType.KEY, DType.HASH)
        yield ColumnCheck(spec, "not_null", make_issue("no value, which `expect` forbids"), CHECK_NOT_NULL)
    if contract.min is not None:
        spec, bound = find_spec(DType.NUMBER), np.format_float_positional(contract.min, trim="-")
        issue = make_issue(f"a value below the expected minimum of {bound}")
        yield ColumnCheck(spec, pl.col(spec.parsed_name) >= contract.min, issue, CHECK_MIN.with_params(bound=bound))
    if contract.max is not None:
        spec, bound = find_spec(DType.NUMBER), np.format_float_positional(contract.max, trim="-")
        issue = make_issue(f"a value above the expected maximum of {bound}")
        yield ColumnCheck(spec, pl.col(spec.parsed_name) <= contract.max, issue, CHECK_MAX.with_params(bound=bound))
    if contract.values is not None:
        spec = find_spec(DType.LABEL, DType.CATEGORY)
        rule = match_categories(spec, schema, contract.values, as_labels=spec.dtype == DType.LABEL)
        issue = make_issue(f"a value other than the expected {format_list(contract.values)}")
        yield ColumnCheck(spec, rule, issue, CHECK_ALLOWED_VALUES)
