"""Queries through any installed ADBC driver."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.config.secrets import redact_secrets
from rocreport.config.sql_text import mask_non_code, substitute_as_of_parameter
from rocreport.errors import ConfigError, RocreportError
from rocreport.issues import FatalReadError
from rocreport.readers.adbc_session import AdbcSession
from rocreport.readers.base import ReadOptions, import_optional_dependency
from rocreport.readers.columns import ColumnLayout, resolve_layout
from rocreport.readers.file_system import LocalFileSystem
from rocreport.readers.listing import build_missing_file_issue

_SELECT_STATEMENT = re.compile(r"[\s(]*(select|with|from|values|table)\b[^;]*", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"(?:password|pwd|token|secret|key|user|uid)\w*=([^&;\s]*)", re.IGNORECASE)
_DUCKDB_IN_MEMORY = ":memory:"
_DUCKDB_QUERY_ERROR = re.compile(r"\b(Parser|Binder|Catalog) Error|read-only mode")


@dataclass(frozen=True)
class AdbcQuery:
    driver: str
    uri: str = field(repr=False)
    text: str
    as_of: date
    timeout_seconds: float | None
    config_directory: Path

    @property
    def _duckdb_file_name(self) -> str | None:
        """None for another driver, and for a URI such as `md:db?token=...`, which is no file."""
        file_name = self.uri.removeprefix("duckdb:///")
        return file_name if self.driver == "duckdb" and not re.match(r"\w{2,}:|:memory:", file_name) else None

    @property
    def database_name(self) -> str:
        """Each driver has its own URI syntax, so no part of an unknown one is safe to show."""
        return f"duckdb:///{self._duckdb_file_name}" if self._duckdb_file_name else f"the {self.driver} database"

    def list_local_files(self) -> list[Path]:
        return [self.config_directory / self._duckdb_file_name] if self._duckdb_file_name else []

    def is_repeatable(self) -> bool:
        """Even DuckDB can read other files, and the clock."""
        return False

    def _open_database(self) -> Any:
        """Load the driver from its Python package if it has one, and otherwise by its manifest or library name."""
        manager = import_module("adbc_driver_manager")
        module_name = f"adbc_driver_{self.driver}"
        if not find_spec(module_name):
            try:
                return manager.AdbcDatabase(driver=self.driver, uri=self.uri)
            except manager.Error as error:
                if not re.search(r"\[Driver Manager\]", str(error)):
                    raise
                package = "duckdb" if self.driver == "duckdb" else module_name.replace("_", "-")
                raise RocreportError(
                    f"The ADBC driver `{self.driver}` in `sql.driver` is not installed. Install its manifest or its "
                    f"Python package, which is usually named {package}."
                ) from None
        module = import_module(module_name)
        if self.driver != "duckdb":
            return module.connect(self.uri)
        options = {
            "path": self.uri.removeprefix("duckdb:///"),
            "file_search_path": str(self.config_directory.absolute()),
        }
        if files := self.list_local_files():
            options |= {"path": str(files[0]), "access_mode": "read_only"}
        return manager.AdbcDatabase(driver=module.driver_path(), entrypoint="duckdb_adbc_init", **options)

    def _redact_message(self, message: str) -> str:
        if self._duckdb_file_name or self.uri.endswith(_DUCKDB_IN_MEMORY):
            return redact_secrets(message)
        user_info = self.uri.rpartition("@")[0].rpartition("://")[2]
        return redact_secrets(message, [self.uri, *user_info.split(":", 1), *_SECRET_PARAMETER.findall(self.uri)])

    def fetch_columns(self, options: ReadOptions) -> Iterator[tuple[ColumnLayout, list[pl.Series]]]:
        manager = import_optional_dependency("adbc_driver_manager", "adbc", "a database through ADBC")
        query = substitute_as_of_parameter(self.text, f"cast('{self.as_of}' as date)")
        if not _SELECT_STATEMENT.fullmatch(mask_non_code(query)):
            raise ConfigError("`sql.query` must be one `select` statement.")
        if (file_name := self._duckdb_file_name) and not (self.config_directory / file_name).is_file():
            raise FatalReadError(build_missing_file_issue(LocalFileSystem(self.config_directory), file_name))
        session = AdbcSession(self.database_name, self.timeout_seconds)

        def set_connection_option(name: str, value: str) -> None:
            with suppress(manager.Error):  # Both are optional in ADBC.
                session.connection.set_options(**{name: value})

        with session.connect(self._open_database, self._redact_message):
            session.call_driver(set_connection_option, "adbc.connection.readonly", "true")
            session.call_driver(set_connection_option, "adbc.connection.autocommit", "false")
            try:
                reader = session.execute_query(query)
            except manager.Error as error:
                if self.driver == "duckdb" and _DUCKDB_QUERY_ERROR.search(str(error)):  # It sets no SQLSTATE.
                    raise manager.ProgrammingError(str(error), status_code=error.status_code) from None
                raise
            layout = resolve_layout(reader.schema.names, options)
            yield from ((layout, columns) for columns in session.iter_columns(reader, layout.get_indices()))
