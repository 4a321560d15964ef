"""One ADBC connection, in which every call has a timeout and returns on a signal.

A driver blocks in C while it waits for its server, so each call runs on a daemon thread that can be abandoned.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl
lazy import pyarrow

from rocreport.config.sources import DEFAULT_QUERY_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS
from rocreport.errors import ConfigError, RocreportError
from rocreport.readers.arrow_types import convert_arrow_table
from rocreport.readers.base import import_optional_dependency
from rocreport.readers.threads import submit_to_daemon_thread

_MIN_BATCH_ROWS = 50_000
_CLEANUP_TIMEOUT_SECONDS = 2
_QUERY_ERROR_SQLSTATES = ("42", "25", "0A")
"""The classes for a syntax or access error, a write in a read-only transaction, and an unsupported feature."""


class AdbcSession:
    def __init__(self, database_name: str, timeout_seconds: float | None) -> None:
        self._manager = import_optional_dependency("adbc_driver_manager", "adbc", "a database through ADBC")
        self._database_name = database_name
        self._connect_timeout_seconds = timeout_seconds or DEFAULT_TIMEOUT_SECONDS
        self.query_timeout_seconds = timeout_seconds or DEFAULT_QUERY_TIMEOUT_SECONDS
        self.connection: Any = None
        self._resources: list[Any] = []
        """What must be closed, in the order of opening."""
        self._last_call: Future[Any] | None = None

    def call_driver[R](self, function: Callable[..., R], *args: Any) -> R:
        """Return `function(*args)`, or raise `RocreportError` after the timeout."""
        timeout_seconds = self.query_timeout_seconds if self.connection else self._connect_timeout_seconds
        self._last_call = call = submit_to_daemon_thread(function, *args)
        if not wait([call], timeout_seconds).done:
            raise RocreportError(
                f"Cannot read {self._database_name}: the server did not respond within {timeout_seconds:g} seconds. "
                "Check the server, or raise `timeout_seconds`."
            )
        return call.result()

    @contextmanager
    def connect(self, open_database: Callable[[], Any], redact_message: Callable[[str], str]) -> Iterator[None]:
        """Connect to the database that `open_database` returns, and translate the driver's errors."""

        def open_connection() -> Any:
            self._resources.append(database := open_database())
            self._resources.append(connection := self._manager.AdbcConnection(database))
            return connection

        try:
            self.connection = self.call_driver(open_connection)
            yield
        except (self._manager.Error, pyarrow.ArrowException, OSError) as error:
            reason = " ".join(redact_message(str(error).partition("Query was:")[0]).split())
            if self.connection and self._is_query_error(error):
                raise ConfigError(f"{self._database_name} refuses the query: {reason}") from None
            raise RocreportError(f"Cannot read {self._database_name}: {reason}") from None
        finally:
            self._close()

    def _is_query_error(self, error: Exception) -> bool:
        if sqlstate := getattr(error, "sqlstate", None):
            return bool(sqlstate.startswith(_QUERY_ERROR_SQLSTATES))
        return isinstance(error, self._manager.ProgrammingError)

    def _close(self) -> None:
        """Cancel a call that is still running, roll back, and disconnect. A silent server delays this only briefly."""
        last_call = self._last_call

        def release_resources() -> None:
            if last_call and not last_call.done():
                with suppress(self._manager.Error):
                    self.connection.cancel()
                wait([last_call])
            while self._resources:
                resource = self._resources.pop()
                with suppress(self._manager.Error, pyarrow.ArrowException, OSError):
                    if resource is self.connection:
                        resource.rollback()
                with suppress(self._manager.Error, pyarrow.ArrowException, OSError):
                    resource.close()

        if self.connection or (last_call and last_call.done()):
            wait([submit_to_daemon_thread(release_resources)], _CLEANUP_TIMEOUT_SECONDS)

    def _prepare_statement(self, sql: str) -> Any:
        self._resources.append(statement := self._manager.AdbcStatement(self.connection))
        statement.set_sql_query(sql)
        return statement

    def execute_command(self, sql: str) -> None:
        self.call_driver(lambda: self._prepare_statement(sql).execute_update())

    def execute_query(self, sql: str) -> pyarrow.RecordBatchReader:
        def open_reader() -> pyarrow.RecordBatchReader:
            stream, _ = self._prepare_statement(sql).execute_query()
            self._resources.append(reader := pyarrow.RecordBatchReader.from_stream(stream))
            return reader

        return self.call_driver(open_reader)

    def fetch_table(self, sql: str) -> pyarrow.Table:
        return self.call_driver(self.execute_query(sql).read_all)

    def iter_columns(self, reader: pyarrow.RecordBatchReader, indices: Sequence[int]) -> Iterator[list[pl.Series]]:
        """Yield the columns at `indices`, joining the driver's small batches."""

        def read_record_batches() -> list[pyarrow.RecordBatch]:
            record_batches, row_count = [], 0
            for record_batch in reader:
                record_batches.append(record_batch.select(indices))
                if (row_count := row_count + record_batch.num_rows) >= _MIN_BATCH_ROWS:
                    break
            return record_batches if row_count else []

        while record_batches := self.call_driver(read_record_batches):
            yield convert_arrow_table(pyarrow.Table.from_batches(record_batches))
