"""The invariants of the output tables. A violation is a bug in rocreport, and stops the run before it is written."""

from collections.abc import Mapping

import polars as pl

from rocreport.errors import RocreportError
from rocreport.pandera_runtime import SchemaErrors, enforce_validation, pa
from rocreport.results.schemas import KEYS, OUTCOMES, SCHEMAS

value, tp, fp = map(pl.col, ("value", "tp", "fp"))
_REQUIRED_KEYS = [key for key in KEYS if key not in ("class", "window")]
_COMMON_INVARIANTS = {
    "no number is NaN": ~pl.any_horizontal(pl.col(pl.Float64).is_nan()),
    "no required key is null": pl.all_horizontal(pl.col(_REQUIRED_KEYS).is_not_null()),
}
_OPERATING_POINT_INVARIANTS = {
    "counts are not negative": pl.min_horizontal("tp", "fp", "fn", "tn") >= 0,
    "rates lie between 0 and 1": pl.all_horizontal(pl.col("tpr", "fpr", "precision").is_between(0, 1)),
    "precision is null only when nothing is flagged": pl.col("precision").is_null() == (tp + fp == 0),
}
_INVARIANTS = {
    "metrics": {
        "a null value has a reason": value.is_not_null() | pl.col("reason").is_not_null(),
        "an interval has both ends, in order": (pl.col("lower").is_null() == pl.col("upper").is_null())
        & (pl.col("lower") <= pl.col("upper")),
    },
    "curves": _OPERATING_POINT_INVARIANTS,
    "tradeoff": _OPERATING_POINT_INVARIANTS,
    "gates": {
        "the outcome is known": pl.col("outcome").is_in(OUTCOMES) & pl.col("outcome").is_not_null(),
        "a null value is undetermined": value.is_not_null() | (pl.col("outcome") == "undetermined"),
    },
}


def _check_row_totals(data: pa.PolarsData) -> pl.LazyFrame:
    """Check that every segmentation, with and without windows, has the same number of rows as its dataset."""
    segmentation = ["dataset", "model", "class", "segment_by"]
    totals = data.lazyframe.filter(metric="rows").group_by(*segmentation, pl.col("window").is_null()).agg(value.sum())
    return totals.select(value == value.first().over("dataset"))


def _build_check(name: str, invariant: pl.Expr) -> pa.Check:
    return pa.Check(lambda data: data.lazyframe.select(invariant.fill_null(True).all()), name=name)


def _build_schema(table_name: str) -> pa.DataFrameSchema:
    """Return table-level checks only. A pandera `Column` costs several queries, which would dominate a small run."""
    expected_schema = pl.Schema(SCHEMAS[table_name])
    invariants = _COMMON_INVARIANTS | _INVARIANTS.get(table_name, {})
    checks = [
        pa.Check(lambda data: data.lazyframe.collect_schema() == expected_schema, name="the columns are as declared"),
        *(_build_check(name, invariant) for name, invariant in invariants.items()),
    ]
    if table_name == "metrics":
        checks.append(pa.Check(_check_row_totals, name="every segmentation's rows add up to the dataset's"))
    return pa.DataFrameSchema(checks=checks, name=table_name)


def validate_tables(tables: Mapping[str, pl.DataFrame]) -> None:
    """Validate each table that has rows with pandera, regardless of the `PANDERA_*` environment variables."""
    with enforce_validation():
        for table_name, table in tables.items():
            try:
                if table.height:
                    _build_schema(table_name).validate(table, lazy=True)
            except SchemaErrors as errors:
                failed_checks = "; ".join(sorted(set(errors.failure_cases["check"])))
                raise RocreportError(
                    f"Internal error: output table `{table_name}` failed schema validation "
                    f"(failed checks: {failed_checks}). Report this as a bug."
                ) from errors
