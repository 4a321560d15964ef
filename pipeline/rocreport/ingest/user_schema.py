"""Loads `expect.schema`, a pandera schema for polars or pandas, into a form that applies to any source."""

import ast
import hashlib
import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, Literal

import polars as pl
import yaml

from rocreport.config import Config
from rocreport.config.data import PYTHON_SCHEMA
from rocreport.errors import ConfigError
from rocreport.pandera_runtime import load_polars_schema, pa
from rocreport.results.summary import InputChecksum
from rocreport.text import suggest_name

type ValueKind = Literal["integer", "number", "boolean", "datetime", "date", "text", "any"]

_KIND_PATTERNS: dict[ValueKind, str] = {
    "integer": r"u?int\d*(\[|$)",
    "number": "float|double|decimal",
    "boolean": "bool",
    "datetime": "datetime|timestamp",
    "date": "date",
    "text": "str|utf8|large_string|categor|enum",
}
"""The first pattern that matches the start of a dtype's lower-case name gives its kind."""
_COLUMN_OPTIONS = {
    "name",
    "title",
    "description",
    "metadata",
    "dtype",
    "checks",
    "nullable",
    "unique",
    "coerce",
    "required",
    "regex",
    "default",
    "report_duplicates",
    "drop_invalid_rows",
}


@dataclass(frozen=True)
class SchemaColumn:
    name: str
    """A regular expression if `is_regex`."""
    kind: ValueKind
    checks: tuple[pa.Check, ...]
    is_nullable: bool
    is_unique: bool
    is_required: bool
    is_regex: bool


@dataclass(frozen=True)
class UserSchema:
    """Its checks run on the polars backend, on a frame with the schema's own column names."""

    columns: tuple[SchemaColumn, ...]
    frame_checks: tuple[pa.Check, ...]
    is_strict: bool
    checksum: InputChecksum | None = None
    source_names: tuple[tuple[str, str], ...] = ()
    """Pairs of a column name in the schema and a different one in the source."""

    def get_source_name(self, name: str) -> str:
        return dict(self.source_names).get(name, name)

    def list_source_names(self, *, required: bool) -> list[str]:
        columns = [column for column in self.columns if not column.is_regex and column.is_required == required]
        return [self.get_source_name(column.name) for column in columns]

    @property
    def needs_all_columns(self) -> bool:
        return self.is_strict or any(column.is_regex for column in self.columns)

    @property
    def needs_all_rows(self) -> bool:
        """Whether a check may compare rows with each other, so that a batch cannot be validated on its own."""
        checks = [*self.frame_checks, *(check for column in self.columns for check in column.checks)]
        return any(column.is_unique for column in self.columns) or not all(map(_is_row_wise, checks))

    def for_dataset(self, renames: Mapping[str, str | None], id_name: str | None) -> UserSchema:
        """Apply `renames`, dropping a column that maps to None. The id's uniqueness is checked elsewhere."""
        columns = [
            replace(column, is_unique=False) if renames.get(column.name, column.name) == id_name else column
            for column in self.columns
            if renames.get(column.name, column.name) is not None
        ]
        source_names = tuple((name, source_name) for name, source_name in renames.items() if source_name)
        return replace(self, columns=tuple(columns), source_names=source_names)

    def without_columns(self, source_names: Container[str]) -> UserSchema:
        columns = tuple(column for column in self.columns if self.get_source_name(column.name) not in source_names)
        return replace(self, columns=columns)


def _is_builtin(check: pa.Check) -> bool:
    return pa.Check.is_builtin_check(check.name or "") and bool(check.statistics)


def _is_row_wise(check: pa.Check) -> bool:
    return check.element_wise or (_is_builtin(check) and check.name != "unique_values_eq")


def load_user_schema(config: Config) -> UserSchema | None:
    """Return the config's `expect.schema`, if it has one. Raises `ConfigError` if it cannot be used."""
    source: Any = config.expect.schema
    if source is None:
        return None
    error_prefix = config.locate_key("expect", "schema")
    if not isinstance(source, str):
        schema = source.to_schema() if hasattr(source, "to_schema") else source
        dtypes = {name: column.dtype or schema.dtype for name, column in schema.columns.items()}
        return _convert_schema(schema, {name: str(dtype or "") for name, dtype in dtypes.items()})
    if source == PYTHON_SCHEMA:
        raise ConfigError(f"{error_prefix}: the schema was a Python object, which a run does not save. Use a file.")
    try:
        content = (config.directory / source).read_bytes()
        user_schema = _deserialize_schema(yaml.safe_load(content))
    except OSError as error:
        raise ConfigError(f"{error_prefix}: cannot read {source}: {error.strerror}.") from error
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        advice = "Write the file with the schema's `to_yaml` or `to_json`."
        raise ConfigError(f"{error_prefix}: {source} is not a pandera schema: {error}. {advice}") from error
    return replace(user_schema, checksum=InputChecksum(name=source, sha256=hashlib.sha256(content).hexdigest()))


def _deserialize_schema(document: Any) -> UserSchema:
    """Convert a schema that was saved from polars or pandas. Its dtypes are replaced, so pandas is not needed."""
    if not (isinstance(document, dict) and isinstance(document.get("columns"), dict) and document["columns"]):
        raise ValueError("it has no `columns`")
    dtypes, columns = {}, {}
    for name, saved_options in document["columns"].items():
        options = dict(saved_options or {})
        for key in options.keys() - _COLUMN_OPTIONS:
            # pandera ignores an unknown key, so a misspelled check would never run.
            if not pa.Check.is_builtin_check(key):
                raise ValueError(
                    f"column `{name}` has the unknown key `{key}`.{suggest_name(key, dir(pa.Check))}".rstrip(".")
                )
        dtypes[str(name)] = dtype = str(options.pop("dtype", None) or document.get("dtype") or "")
        if (kind := _classify_dtype(dtype)) in ("date", "datetime"):
            options = _convert_temporal_values(options, kind)
        columns[str(name)] = options
    schema_options = {key: document.get(key) for key in ("checks", "unique", "strict") if document.get(key)}
    return _convert_schema(load_polars_schema({"columns": columns, **schema_options}), dtypes)


def _convert_temporal_values(value: Any, kind: ValueKind) -> Any:
    """Replace each ISO 8601 text or date nested in `value` with a date, or a naive UTC datetime."""
    if isinstance(value, dict):
        return {key: _convert_temporal_values(item, kind) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_temporal_values(item, kind) for item in value]
    if isinstance(value, str | date):
        with suppress(ValueError):
            time = datetime.fromisoformat(str(value))
            if kind == "date":
                return time.date()
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return value


def _classify_dtype(dtype: str, checks: Iterable[pa.Check] = ()) -> ValueKind:
    """Return the kind of `dtype`. Without a dtype, a check with a numeric bound implies a number."""
    for kind, pattern in _KIND_PATTERNS.items():
        if re.match(pattern, dtype.lower()):
            return kind
    arguments = [value for check in checks for value in (check.statistics or {}).values() if check.name != "str_length"]
    values = [
        value
        for argument in arguments
        for value in (argument if isinstance(argument, list | tuple | set) else [argument])
    ]
    return "number" if any(type(value) in (int, float) for value in values) else "any"


def _convert_schema(schema: Any, dtypes: Mapping[str, str]) -> UserSchema:
    is_pandas = not isinstance(schema, pa.DataFrameSchema)

    def convert_checks(checks: Iterable[pa.Check]) -> list[pa.Check]:
        return [
            _wrap_pandas_check(check, schema) if is_pandas and not _is_builtin(check) else check for check in checks
        ]

    columns = []
    for name, column in schema.columns.items():
        checks = convert_checks(column.checks)
        if match := re.fullmatch(r"Enum\(categories=(.*)\)", dtypes[name]):
            checks.append(pa.Check.isin(ast.literal_eval(match[1])))
        kind = _classify_dtype(dtypes[name], checks)
        columns.append(
            SchemaColumn(name, kind, tuple(checks), column.nullable, column.unique, column.required, column.regex)
        )
    frame_checks = convert_checks(schema.checks)
    unique: list[Any] = [schema.unique] if isinstance(schema.unique, str) else schema.unique or []
    for names in unique if all(isinstance(entry, list) for entry in unique) else [unique]:
        frame_checks.append(pa.Check(partial(_check_jointly_unique, names), name=f"unique({', '.join(names)})"))
    return UserSchema(tuple(columns), tuple(frame_checks), is_strict=schema.strict is True)


def _check_jointly_unique(names: list[str], data: pa.PolarsData) -> pl.LazyFrame:
    return data.lazyframe.select(pl.struct(names).is_unique())


def _wrap_pandas_check(check: pa.Check, schema: Any) -> pa.Check:
    """Return a polars check that runs the custom pandas `check` of `schema`."""
    return pa.Check(
        partial(_run_pandas_check, check, type(schema)),
        name=check.name,
        error=check.error,
        raise_warning=check.raise_warning,
    )


def _run_pandas_check(check: pa.Check, schema_type: Any, data: pa.PolarsData) -> pl.LazyFrame | bool:
    frame = data.lazyframe.collect().to_pandas()
    schema_type.register_default_backends(type(frame))
    output = check(frame, None if data.key == "*" else data.key).check_output
    if not getattr(output, "ndim", 0):
        return bool(output)
    passed = output.all(axis="columns") if output.ndim == 2 else output
    return pl.LazyFrame({"passed": passed.reindex(frame.index, fill_value=True).to_numpy(dtype=bool)})
