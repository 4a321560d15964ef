"""Select a scalar from a nested column by path, such as `probability.values[1]` or `prediction.scores.fraud`."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rocreport.issues import DataIssue, FatalReadError, format_list

NestedPath = tuple[str, ...]
"""The struct fields, map keys and list indices that lead from a column to a value."""

_STEP = re.compile(r"""\.([^.\[\]]+)|\[(\d+)\]|\["([^"]*)"\]|\['([^']*)'\]""")
_SPARK_VECTOR_FIELDS = {"type", "size", "indices", "values"}
_MAX_INDEX_DIGITS = 9
_UNDEFINED = object()


def iter_path_candidates(name: str) -> Iterator[tuple[str, NestedPath]]:
    """Yield each way to read `name` as a column name and a path, longest column name first."""
    for boundary in reversed([match.start() for match in re.finditer(r"(?<=.)[.\[]", name)]):
        steps = list(_STEP.finditer(name, boundary))
        if sum(len(step[0]) for step in steps) == len(name) - boundary:
            yield name[:boundary], tuple(step[step.lastindex or 0] for step in steps)


def _parse_index(step: str) -> int | None:
    return int(step) if step.isascii() and step.isdigit() and len(step) <= _MAX_INDEX_DIGITS else None


def extract_path(name: str, column: pl.Series, path: NestedPath) -> tuple[pl.Series, bool]:
    """Return the value at `path` in each row of `column`, and whether any row has that path.

    A row without the path gives null. Raises `FatalReadError` for `name` if a struct type lacks a field of `path`.
    """
    is_found = True
    while path:
        step, dtype = path[0], column.dtype
        index = _parse_index(step)
        if isinstance(dtype, pl.Struct):
            field_names = [field.name for field in dtype.fields]
            if set(field_names) == _SPARK_VECTOR_FIELDS and (element_index := _parse_vector_index(path)) is not None:
                column = _extract_vector_element(column, element_index)
                return column, column.count() > 0
            if step not in field_names:
                advice = f"The fields are: {format_list(field_names, 30)}."
                raise FatalReadError(DataIssue(name, f"no such nested field: {step}", advice))
            column = column.struct.field(step)
        elif isinstance(dtype, pl.List | pl.Array) and index is not None:
            lists = column.arr.to_list() if isinstance(dtype, pl.Array) else column
            column, is_found = lists.list.get(index, null_on_oob=True), bool((lists.list.len() > index).any())
        elif isinstance(dtype, pl.Map):
            key = pl.lit(step).cast(dtype.key, strict=False)
            frame = column.to_frame("map").select(
                value=pl.col("map").map.get(key), has=pl.col("map").map.contains_key(key)
            )
            column, is_found = frame["value"], frame["has"].any()
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            return _extract_from_text(column.cast(pl.String), path)
        else:
            return pl.repeat(None, len(column), dtype=pl.String, eager=True), False
        path = path[1:]
    return column, is_found


def _parse_vector_index(path: NestedPath) -> int | None:
    """Return i if `path` is `[i]` or `values[i]`."""
    return _parse_index(path[-1]) if path[:-1] in ((), ("values",)) else None


def _extract_vector_element(vectors: pl.Series, index: int) -> pl.Series:
    """Return element `index` of Spark ML vectors. A sparse one (type 0) stores only its nonzero `values`."""
    fields, values = vectors.struct.unnest(), pl.col("values")
    dense_element = values.list.get(index, null_on_oob=True)
    is_sparse = pl.col("type") == 0
    if not fields.select(is_sparse.any()).item():
        return fields.select(dense_element).to_series()
    position = pl.col("indices").list.eval((pl.element() == index).arg_true()).list.first()
    sparse_element = pl.when(pl.col("size") > index).then(values.list.get(position, null_on_oob=True).fill_null(0))
    return fields.select(pl.when(is_sparse).then(sparse_element).otherwise(dense_element)).to_series()


def _extract_from_text(texts: pl.Series, path: NestedPath) -> tuple[pl.Series, bool]:
    """polars reads plain JSON. Python reads the rows for which that gives nothing, and sparse vectors."""
    values = pl.repeat(None, len(texts), dtype=pl.String, eager=True)
    if all(re.fullmatch(r"[\w -]+", step) for step in path):
        values = texts.str.json_path_match(_format_json_path(path, texts.first(ignore_nulls=True)))
    needs_python = (values.is_null() | texts.str.contains('"indices"', literal=True)) & texts.is_not_null()
    row_indices = needs_python.arg_true()
    is_found = texts.count() > len(row_indices)
    if len(row_indices):
        results = [_get_nested_value(text, path) for text in texts.gather(row_indices)]
        is_found = is_found or any(result is not _UNDEFINED for result in results)
        formatted = [None if result is _UNDEFINED else format_json_value(result) for result in results]
        values = values.scatter(row_indices, pl.Series(formatted, dtype=pl.String))
    return values, is_found


def _format_json_path(path: NestedPath, first_text: Any) -> str:
    """A number can be a list index or an object key. `first_text`, a sample value, decides which."""
    json_path = "$"
    for depth, step in enumerate(path):
        container = _get_nested_value(_parse_container(first_text or ""), path[:depth])
        is_index = _parse_index(step) is not None and not isinstance(container, dict)
        json_path += f"[{int(step)}]" if is_index else f"['{step}']"
    return json_path


def format_json_value(value: Any) -> str | None:
    """Return a JSON value as polars returns it under a String schema."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return value if value is None or isinstance(value, str) else json.dumps(value, default=str)


def _parse_container(text: str) -> Any:
    """Parse a list or a dict as JSON, Python or numpy prints it. Return None for other text."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        return None
    try:
        return json.loads(text, parse_constant=str)
    except ValueError, RecursionError:
        pass
    if re.fullmatch(r"\[[-+\d.eE\sna]*\]", text) and "..." not in text:
        return text[1:-1].split()
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None


def _get_nested_value(value: Any, path: NestedPath) -> Any:
    """Return the value at `path` in `value`, or `_UNDEFINED`. Text on the way is parsed as a container."""
    for depth, step in enumerate(path):
        if isinstance(value, str):
            value = _parse_container(value)
        if isinstance(value, dict):
            is_vector = {"type", "values"} <= value.keys() <= _SPARK_VECTOR_FIELDS
            if is_vector and (index := _parse_vector_index(path[depth:])) is not None:
                return _get_vector_element(value, index)
            value = next((item for key, item in value.items() if str(key) == step), _UNDEFINED)
        elif isinstance(value, list) and (index := _parse_index(step)) is not None and index < len(value):
            value = value[index]
        else:
            return _UNDEFINED
    return value


def _get_vector_element(vector: dict[str, Any], index: int) -> Any:
    try:
        if vector["type"] != 0:
            return vector["values"][index]
        elements = dict(zip(vector["indices"], vector["values"], strict=True))
        return elements.get(index, 0) if index < vector["size"] else _UNDEFINED
    except LookupError, TypeError, ValueError:
        return _UNDEFINED


def suggest_nested_path(name: str, column: pl.Series) -> str:
    """Return advice that offers a path into `column`, which is named `name`, or "" if its values are not nested."""
    if not (column.dtype.is_nested() or column.dtype in (pl.String, pl.Categorical)):
        return ""
    value = next(iter(column.drop_nulls().head(1).to_list()), None)
    path = name
    while isinstance(value := _parse_container(value) if isinstance(value, str) else value, dict | list) and value:
        if isinstance(value, list):
            path, value = f"{path}[{len(value) - 1}]", value[-1]
        else:
            key = next(reversed(value))  # Libraries put the positive class last.
            path += f'["{key}"]' if re.search(r"[.\[\]]", str(key)) else f".{key}"
            value = value[key]
    return f"Its values are nested: select one by path, such as `{path}`." if path != name else ""
