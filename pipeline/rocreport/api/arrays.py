"""Lets `evaluate` take arrays in place of column names."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
lazy import narwhals as nw

from rocreport.api.frames import CONVERSION_ERRORS, convert_series, list_frame_columns
from rocreport.config.data import SegmentColumn
from rocreport.errors import DataError
from rocreport.readers.columns import match_column_names

type Column = str | npt.ArrayLike
"""The name of one of the frame's columns, or one value for each row."""


class ArrayColumns:
    """Replaces the arrays among `evaluate`'s arguments with column names, and collects them as columns."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._columns: dict[str, pl.Series] = {}
        self._pandas_index = None if frame is None or isinstance(frame, pl.DataFrame) else _get_pandas_index(frame)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def _frame_header(self) -> list[str]:
        return [] if self._frame is None else list_frame_columns(self._frame)

    def resolve_column(self, name: str, value: Any) -> Any:
        """Return `value` unless it is an array. An array becomes a column, whose name is returned.

        That is `name`, with a suffix if the frame has such a column, which another argument may refer to.
        """
        if not _is_array(value):
            return value
        self._check_index_order(name, value)
        column = _convert_array(name, value)
        while match_column_names([*self._frame_header, *self._columns], [name]):
            name += "_array"
        self._columns[name] = column.alias(name)
        return name

    def resolve_columns(self, default_name: str, value: Any) -> Any:
        """Resolve an argument that takes several columns: names, one array, or a mapping from names to arrays."""
        if isinstance(value, Mapping) and not value.keys() & SegmentColumn.model_fields.keys():
            return [self.resolve_column(str(name), array) for name, array in value.items()]
        return value if self._is_name_list(value) else self.resolve_column(default_name, value)

    def _is_name_list(self, value: Any) -> bool:
        """With a frame, a sequence that is not a series and has only names and column specifications is names."""
        if not (self._frame is not None and _is_array(value)):
            return False
        if not isinstance(value, Sequence) and _is_series(value):
            return False
        return all(isinstance(item, str | Mapping) or _is_list_of_names(item) for item in value)

    def _check_index_order(self, name: str, array: Any) -> None:
        """Reject a pandas series with the same index as another input in another order: rows pair by position."""
        index, expected = _get_pandas_index(array), self._pandas_index
        if index is None:
            return
        if expected is None:
            self._pandas_index = index
        elif len(index) == len(expected) and not index.equals(expected) and index.isin(expected).all():
            raise DataError(
                f"{name}: its index has the same labels as the other inputs, in another order. "
                "Reindex it to pair rows by label, or pass `.to_numpy()` to pair them by position."
            )

    def attach_to(self, frame: pl.DataFrame | None) -> pl.DataFrame:
        """Return `frame` with the collected columns."""
        lengths = {name: len(column) for name, column in self._columns.items()}
        if frame is not None and frame.width:
            lengths["frame"] = frame.height
        if len(set(lengths.values())) > 1:
            descriptions = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise DataError(f"The inputs have different row counts: {descriptions}.")
        return pl.DataFrame(self._columns) if frame is None else frame.hstack(list(self._columns.values()))


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (hasattr(value, "__array__") and not np.isscalar(value))


def _is_series(value: Any) -> bool:
    return isinstance(value, pl.Series) or (not isinstance(value, np.ndarray) and nw.dependencies.is_into_series(value))


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str | Mapping) for item in value)


def _get_pandas_index(value: Any) -> Any:
    if isinstance(value, np.ndarray | pl.Series | Sequence):
        return None
    is_pandas = nw.dependencies.is_pandas_series(value) or nw.dependencies.is_pandas_dataframe(value)
    return value.index if is_pandas else None


def _convert_array(name: str, array: Any) -> pl.Series:
    if isinstance(array, pl.Series):
        return array.alias(name)
    try:
        if not isinstance(array, Sequence) and _is_series(array):
            return convert_series(nw.from_native(array, series_only=True).alias(name))
        if isinstance(array, np.ma.MaskedArray):
            array = array.tolist()  # Masked entries become None, whereas `np.asarray` would unmask them.
        values = np.asarray(array, dtype=object if isinstance(array, Sequence) else None)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise DataError(
                f"{name}: must have one value for each row, but has the shape {values.shape}. "
                "From `predict_proba`, pass the positive class's column, or each column in `class_scores`."
            )
        if values.dtype != object:
            return pl.Series(name, values)
        # NaN marks a missing value among strings, where polars would turn it into the string "NaN".
        return pl.Series(name, [None if value != value else value for value in values.tolist()], strict=False)
    except CONVERSION_ERRORS as error:
        raise DataError(f"{name}: cannot be read as an array: {error}") from error
