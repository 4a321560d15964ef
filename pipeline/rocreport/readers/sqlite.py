"""Queries on a SQLite file, through the standard library."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.config.sql_text import mask_non_code
from rocreport.errors import ConfigError, RocreportError
from rocreport.issues import FatalReadError
from rocreport.readers.base import ReadOptions
from rocreport.readers.columns import ColumnLayout, resolve_layout
from rocreport.readers.file_system import LocalFileSystem
from rocreport.readers.listing import build_missing_file_issue

_BATCH_ROWS = 10_000
_DATE_TEXT = r"(?::as_of\b|\bcurrent_(?:date|timestamp)\b|\bdate(?:time)?\s*\([^()]*\))"
_DATE_ARITHMETIC = re.compile(rf"{_DATE_TEXT}\s*[-+]|[-+]\s*{_DATE_TEXT}", re.IGNORECASE)
_VOLATILE_EXPRESSION = re.compile(
    r"""\bcurrent_(date|time|timestamp)\b | 'now' | \brandom(blob)?\s*\(
    | \b(date|time|datetime|julianday|unixepoch)\s*\(\s*\) | \bstrftime\s*\(\s*'[^']*'\s*\)""",
    re.IGNORECASE | re.VERBOSE,
)
_QUERY_ERROR_NAMES = ("SQLITE_ERROR", "SQLITE_READONLY", "SQLITE_AUTH")


@dataclass(frozen=True)
class SqliteQuery:
    file_name: str
    text: str
    as_of: date
    config_directory: Path

    @property
    def database_name(self) -> str:
        return f"sqlite:///{self.file_name}"

    @property
    def _path(self) -> Path:
        return self.config_directory / self.file_name

    def list_local_files(self) -> list[Path]:
        """The write-ahead log holds the latest changes."""
        log_path = Path(f"{self._path}-wal")
        return [self._path, log_path] if log_path.exists() else [self._path]

    def is_repeatable(self) -> bool:
        """False if the query, or a view that it reads, uses the clock or a random number."""
        view_names = set()

        def record_view(_action: int, _table: Any, _column: Any, _database: Any, view_name: str | None) -> int:
            view_names.add(view_name)
            return sqlite3.SQLITE_OK

        try:
            with closing(self._connect()) as connection:
                views = dict(connection.execute("select name, sql from sqlite_schema where type = 'view'"))
                connection.set_authorizer(record_view)
                connection.execute(f"explain {self.text}", {"as_of": self.as_of.isoformat()})
        except sqlite3.Error:
            return False
        definitions = [self.text, *(views[name] for name in view_names & views.keys())]
        return not any(map(_VOLATILE_EXPRESSION.search, definitions))

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=ro", uri=True)
        # By default, SQLite reads a double-quoted name that matches no column as a string.
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
        connection.set_authorizer(_deny_attach)
        connection.set_progress_handler(lambda: None, 1_000_000)  # Lets Python run its signal handlers.
        return connection

    def fetch_columns(self, options: ReadOptions) -> Iterator[tuple[ColumnLayout, list[pl.Series]]]:
        if _DATE_ARITHMETIC.search(mask_non_code(self.text)):
            raise ConfigError(
                "`sql.query` adds to or subtracts from a date. In SQLite a date is text, and arithmetic uses only its "
                "year. Write `date(:as_of, '-90 days')`, or subtract `julianday(...)` values."
            )
        if not self._path.is_file():
            raise FatalReadError(build_missing_file_issue(LocalFileSystem(self.config_directory), self.file_name))
        try:
            with closing(self._connect()) as connection:
                cursor = connection.execute(self.text, {"as_of": self.as_of.isoformat()})
                header = [column[0] for column in cursor.description or ()]
                layout = resolve_layout(header, options)
                # One flat list, sliced by column, costs half as much as a list of rows.
                while cells := list(chain.from_iterable(islice(cursor, _BATCH_ROWS))):
                    yield layout, [_build_column(cells[index :: len(header)]) for index in layout.get_indices()]
        except sqlite3.Error as error:
            error_name = getattr(error, "sqlite_errorname", None)
            if error_name == "SQLITE_INTERRUPT":
                raise KeyboardInterrupt from None
            if error_name in _QUERY_ERROR_NAMES or isinstance(error, sqlite3.ProgrammingError):
                raise ConfigError(f"{self.database_name} refuses the query: {error}") from error
            reason = str(error).partition(" with text")[0]  # The rest of a decoding error is a value from the data.
            raise RocreportError(f"Cannot read {self.database_name}: {reason}") from None


def _deny_attach(action: int, *_: str | None) -> int:
    """ATTACH would create a file, even on a read-only connection."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _build_column(values: Sequence[Any]) -> pl.Series:
    """SQLite types values, not columns. A column of several types becomes text, at full precision."""
    if len(set(map(type, values)) - {type(None)}) <= 1:
        return pl.Series(values)
    return pl.Series([None if value is None else _format_value(value) for value in values])


def _format_value(value: str | bytes | float) -> str:
    if isinstance(value, str):
        return value
    return value.hex() if isinstance(value, bytes) else repr(value).removesuffix(".0")
