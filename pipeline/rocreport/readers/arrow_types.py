"""Convert Arrow columns to polars, including the types that polars rejects or weakens."""

import polars as pl
lazy import pyarrow

from rocreport.issues import DataIssue, FatalReadError


def convert_arrow_table(table: pyarrow.Table) -> list[pl.Series]:
    """Return the columns of `table`. A fixed UTC offset becomes UTC, and an ordered dictionary of strings an Enum."""
    return [_convert_column(field, column) for field, column in zip(table.schema, table.columns, strict=True)]


def _convert_column(field: pyarrow.Field, column: pyarrow.ChunkedArray) -> pl.Series:
    arrow_type = _replace_fixed_offsets(field.type)
    if arrow_type != field.type:
        field, column = field.with_type(arrow_type), column.cast(arrow_type)
    try:
        # Through a table, because the field's metadata holds the extension type.
        series = pl.DataFrame(pyarrow.Table.from_arrays([column], schema=pyarrow.schema([field]))).to_series()
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        advice = "Write it as a number, text or a time."
        raise FatalReadError(DataIssue(field.name, f"its Arrow type {arrow_type} is not supported", advice)) from None
    if is_ordered_dictionary(arrow_type) and series.dtype == pl.Categorical:
        categories = (value for chunk in column.chunks for value in chunk.dictionary.drop_null().to_pylist())
        return series.cast(pl.String).cast(pl.Enum(list(dict.fromkeys(categories))))
    return series


def is_ordered_dictionary(arrow_type: pyarrow.DataType) -> bool:
    return bool(pyarrow.types.is_dictionary(arrow_type) and arrow_type.ordered)


def _replace_fixed_offsets(arrow_type: pyarrow.DataType) -> pyarrow.DataType:
    """Return `arrow_type` with UTC for each time zone such as +05:30, which polars cannot represent."""
    if pyarrow.types.is_timestamp(arrow_type) and (arrow_type.tz or "").startswith(("+", "-")):
        return pyarrow.timestamp(arrow_type.unit, "UTC")
    if pyarrow.types.is_struct(arrow_type):
        return pyarrow.struct([field.with_type(_replace_fixed_offsets(field.type)) for field in arrow_type])
    if pyarrow.types.is_list(arrow_type):
        return pyarrow.list_(arrow_type.value_field.with_type(_replace_fixed_offsets(arrow_type.value_type)))
    return arrow_type
