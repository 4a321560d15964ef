"""Select the reader for a query: SQLite, PostgreSQL, or any ADBC driver."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Protocol

import polars as pl

from rocreport.config.sources import Source
from rocreport.errors import ConfigError
from rocreport.readers.base import Batch, ReadOptions
from rocreport.readers.columns import ColumnLayout, build_batch
lazy from rocreport.readers.adbc import AdbcQuery
lazy from rocreport.readers.postgres import PostgresQuery
lazy from rocreport.readers.sqlite import SqliteQuery


class Query(Protocol):
    """One read-only `select`."""

    @property
    def database_name(self) -> str:
        """The name in messages and in the manifest. It holds no user name and no password."""

    def list_local_files(self) -> list[Path]:
        """Return the database's files, if it has any on this machine."""

    def is_repeatable(self) -> bool:
        """Return whether the result depends only on `list_local_files` and the as-of date."""

    def fetch_columns(self, options: ReadOptions) -> Iterator[tuple[ColumnLayout, Sequence[pl.Series]]]:
        """Yield, for each batch of rows, the layout and the columns at `layout.get_indices()`."""


def build_query(source: Source, config_directory: Path, as_of: date) -> Query:
    assert source.sql
    uri, driver, text = source.sql.uri.get_secret_value().strip(), source.sql.driver, source.sql.query
    if driver == "sqlite" or (not driver and uri.startswith("sqlite:///")):
        return SqliteQuery(uri.removeprefix("sqlite:///"), text, as_of, config_directory)
    if driver == "postgresql" or (not driver and uri.startswith("postgres")):
        return PostgresQuery(uri, text, as_of, source.timeout_seconds)
    if driver or uri.startswith("duckdb:///"):
        return AdbcQuery(driver or "duckdb", uri, text, as_of, source.timeout_seconds, config_directory)
    raise ConfigError(
        "`sql.uri` must be like `postgresql://user:password@host/database` or `sqlite:///file.db`. "
        "For another database, name its ADBC driver in `sql.driver`."
    )


def iter_query_batches(query: Query, options: ReadOptions) -> Iterator[Batch]:
    first_row = 1
    for layout, columns in query.fetch_columns(options):
        row_locations = range(first_row, first_row + len(columns[0]))
        yield build_batch(dict(zip(layout.get_indices(), columns, strict=True)), layout, row_locations)
        first_row = row_locations.stop
