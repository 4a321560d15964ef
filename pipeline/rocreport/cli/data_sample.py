"""Reads the first rows of a data file as flat columns, for `init --data`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.issues import FatalReadError
from rocreport.readers.base import ReadOptions
from rocreport.readers.sampling import iter_frames

SAMPLE_ROWS = 50_000
_MAX_PATHS_PER_COLUMN = 100
_MAX_NESTED_COLUMNS = 20
_MAX_REPEATED_CELLS = 10
_DECIMAL_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?|[+-]?\de-\d+", re.IGNORECASE)
_SPARK_VECTOR_FIELDS = {"type", "size", "indices", "values"}


@dataclass(frozen=True)
class DataSample:
    column_names: tuple[str, ...]
    """The file's own columns."""
    columns: dict[str, pl.Series]
    """Each scalar column, and each value within a nested column under its path."""
    options: ReadOptions
    """The options that read the file, with generated names in `header` if it has no header row."""


def read_sample(file: Path, options: ReadOptions) -> DataSample:
    frame = _read_first_frame(file, options)
    # A fraction in place of a column name is a score, so the first row is data.
    header_cells = _split_header(frame.columns)
    if any(map(_DECIMAL_FRACTION.fullmatch, header_cells)) and file.suffix.lower() not in (".parquet", ".arrow"):
        frame, options = _read_without_header(file, options, len(header_cells)) or (frame, options)
    columns = {column.name: column for column in frame.iter_columns()}
    paths_by_column = dict(islice(_iter_nested_columns(frame), _MAX_NESTED_COLUMNS))
    for name, paths in paths_by_column.items():
        with suppress(FatalReadError):  # The column stays as it is, and gets no role.
            nested = _read_first_frame(file, replace(options, column_names=tuple(paths)))
            if nested.height == frame.height:
                del columns[name]
                columns |= nested.to_dict()
    scalar_columns = {
        name: column for name, column in columns.items() if not column.dtype.is_nested() and column.dtype != pl.Duration
    }
    return DataSample(tuple(frame.columns), scalar_columns, options)


def _read_first_frame(file: Path, options: ReadOptions) -> pl.DataFrame:
    return next((frame for frame in iter_frames(file, options, SAMPLE_ROWS) if frame.height), pl.DataFrame())


def _split_header(column_names: list[str]) -> list[str]:
    """Return the first row's cells. The reader finds the separator from column names, so it may not split numbers."""
    if len(column_names) != 1:
        return column_names
    (line,) = column_names
    return re.split(r"[;\t|]" if re.search(r"[;\t|]", line) else ",", line)


def _read_without_header(file: Path, options: ReadOptions, cell_count: int) -> tuple[pl.DataFrame, ReadOptions] | None:
    """Read `file` with generated column names. `cell_count` may be too low, since equal cells give one column."""
    for column_count in range(cell_count, cell_count + _MAX_REPEATED_CELLS):
        named_options = replace(options, header=tuple(f"column_{number}" for number in range(1, column_count + 1)))
        with suppress(FatalReadError):
            return _read_first_frame(file, named_options), named_options
    return None


def _iter_nested_columns(frame: pl.DataFrame) -> Iterator[tuple[str, list[str]]]:
    """Yield the name of each nested or JSON column, and the paths to the scalars in its first value."""
    for column in frame.iter_columns():
        if not (column.dtype.is_nested() or column.dtype == pl.String):
            continue
        value = next(iter(column.drop_nulls().head(1).to_list()), None)
        paths = list(islice(_iter_paths(column.name, value), _MAX_PATHS_PER_COLUMN + 1))
        if paths != [column.name] and 0 < len(paths) <= _MAX_PATHS_PER_COLUMN:  # A longer one is an embedding.
            yield column.name, paths


def _iter_paths(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict) and value.keys() == _SPARK_VECTOR_FIELDS:
        yield from (f"{path}.values[{index}]" for index in range(value["size"] or len(value["values"])))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_paths(f'{path}["{key}"]' if re.search(r"[.\[\]]", str(key)) else f"{path}.{key}", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_paths(f"{path}[{index}]", item)
    else:
        yield path
