"""Converts a caller's data frames to polars."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import polars as pl
lazy import narwhals as nw

from rocreport.errors import DataError
from rocreport.ingest import list_required_columns
from rocreport.planning import RunPlan
from rocreport.readers.columns import find_required_columns

CONVERSION_ERRORS = (TypeError, ValueError, NotImplementedError, ImportError, pl.exceptions.PolarsError)


class ArrowStream(Protocol):
    """An object with Arrow's PyCapsule interface, such as a pandas frame, an Arrow table or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type Frame = pl.DataFrame | pl.LazyFrame | ArrowStream | Mapping[str, Any]


def convert_frames(plan: RunPlan, frames: Mapping[str, Frame]) -> dict[str, pl.DataFrame]:
    """Convert the frame of each dataset or label source of `plan` that `frames` names."""
    return {
        name: convert_frame(frame, list_required_columns(plan, name) if name in plan.datasets else None)
        for name, frame in frames.items()
    }


def convert_frame(frame: Any, column_names: Sequence[str] | None) -> pl.DataFrame:
    """Return `frame` as a polars DataFrame. It may be any frame that narwhals or the polars constructor accepts.

    Only the columns that `column_names` need are converted or collected. All are if it is None, or if one is missing,
    so that the error from ingestion can list them.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    with _translate_conversion_errors():
        wrapped = _wrap_frame(frame)
        if column_names and (indices := find_required_columns(_get_header(wrapped), column_names)):
            wrapped = wrapped.select(nw.nth(indices))
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect(backend="polars")
        return pl.DataFrame([convert_series(series) for series in wrapped.iter_columns()])


def list_frame_columns(frame: Any) -> list[str]:
    """Return the column names of `frame`, including the named index levels of a pandas frame."""
    with _translate_conversion_errors():
        return _get_header(_wrap_frame(frame))


@contextmanager
def _translate_conversion_errors() -> Iterator[None]:
    try:
        yield
    except CONVERSION_ERRORS as error:
        raise DataError(f"The frame cannot be read as a polars, pandas or Arrow table: {error}") from error


def _wrap_frame(frame: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any]:
    wrapped = nw.from_native(_reset_named_index(frame), pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame) else nw.from_native(pl.DataFrame(frame))


def _get_header(frame: nw.DataFrame[Any] | nw.LazyFrame[Any]) -> list[str]:
    return [str(name) for name in frame.collect_schema()]  # pandas allows any hashable as a name.


def _reset_named_index(frame: Any) -> Any:
    """Turn the named index levels of a pandas frame into columns, unless a column has that name."""
    if not nw.dependencies.is_pandas_dataframe(frame):
        return frame
    level_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(level=level_names) if level_names else frame


def convert_series(series: nw.Series[Any]) -> pl.Series:
    """Return `series` in polars. An ordered pandas categorical of text or of `pd.cut` intervals keeps its order."""
    native, name = series.to_native(), str(series.name)
    is_ordered = nw.dependencies.is_pandas_series(native) and series.dtype == nw.Enum
    try:
        if is_ordered and native.cat.categories.inferred_type in ("string", "interval"):
            native = native.cat.rename_categories(str)
            return pl.Series(name, native).cast(pl.Enum(list(native.cat.categories)))
        return series.to_polars().alias(name)
    except CONVERSION_ERRORS as error:
        raise DataError(f"{name}: the column cannot be converted to Arrow. Give it one type: {error}") from error
