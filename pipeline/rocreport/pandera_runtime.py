"""The one place that imports and configures pandera, so that no `PANDERA_*` environment variable changes a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from pandera.io import polars_io

__all__ = ["SchemaError", "SchemaErrorReason", "SchemaErrors", "enforce_validation", "load_polars_schema", "pa"]

_DEPTH_VARIABLE = "PANDERA_VALIDATION_DEPTH"


@contextmanager
def _hide_invalid_depth() -> Iterator[None]:
    """Importing pandera raises a `ValueError` for a depth that it does not know, such as `schema_only`."""
    if os.environ.get(_DEPTH_VARIABLE) in (None, "SCHEMA_ONLY", "DATA_ONLY", "SCHEMA_AND_DATA"):
        yield
        return
    depth = os.environ.pop(_DEPTH_VARIABLE)
    try:
        yield
    finally:
        os.environ[_DEPTH_VARIABLE] = depth


with _hide_invalid_depth():
    import pandera.polars as pa
    from pandera.config import CONFIG, ValidationDepth, config_context, set_config
    from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors


@contextmanager
def enforce_validation() -> Iterator[None]:
    """Run schema and data checks in this thread, on pandera's native polars backend."""
    # The narwhals backend reports no per-row results. The backend registry is global, so it cannot be scoped.
    if CONFIG.use_narwhals_backend:
        set_config(use_narwhals_backend=False)
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        yield


def load_polars_schema(document: dict[str, Any]) -> pa.DataFrameSchema:
    """Build a schema from the parsed content of a file that `to_yaml` or `to_json` wrote."""
    schema: pa.DataFrameSchema = polars_io.deserialize_schema(document)  # type: ignore[no-untyped-call]
    return schema
