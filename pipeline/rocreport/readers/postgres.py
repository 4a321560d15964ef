"""Queries on PostgreSQL, in one read-only transaction whose settings end with it.

Nothing is set on the session, because behind a pooler such as PgBouncer other clients use that session next.
"""

import re
from collections.abc import Iterator
from datetime import date
from math import ceil
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from rocreport.config.secrets import MASK, redact_secrets
from rocreport.config.sql_text import substitute_as_of_parameter
from rocreport.errors import ConfigError
from rocreport.readers.adbc_session import AdbcSession
from rocreport.readers.base import ReadOptions, import_optional_dependency
from rocreport.readers.columns import ColumnLayout, resolve_layout

_URI = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user_info>.*)@)?(?P<location>[^@?]*)(?:\?(?P<parameters>[^@]*))?", re.DOTALL
)
_NULL_ROW = "(select) as one left join (select * from {query} as whole limit 0) as q{aliases} on true"
"""One row of nulls with the columns of the query, which is planned but not run."""
_BINARY_TYPES = {
    *("boolean", "smallint", "integer", "bigint", "real", "double precision"),
    *("text", "character varying", "bytea"),
    *("date", "timestamp without time zone", "timestamp with time zone"),
}
"""The types that the driver decodes correctly. The server sends every other as text."""
_MAX_STATEMENT_TIMEOUT_MILLISECONDS = 2**31 - 1


class PostgresQuery:
    def __init__(self, uri: str, text: str, as_of: date, timeout_seconds: float | None) -> None:
        if not (parts := _URI.fullmatch(uri)):
            raise ConfigError("`sql.uri` must be like `postgresql://user:password@host/database`.")
        user_info = parts["user_info"] or ""
        if re.search("[@/]", user_info):
            raise ConfigError("`sql.uri` has an @ or a / in its user, password or options. Write them as %40 and %2F.")
        self.database_name = f"postgresql://{parts['location']}"
        user, _, password = user_info.partition(":")
        self._passwords = [password, *re.findall(r"password=([^&]*)", uri)]
        self._user_names = [unquote(name) for name in (user, *re.findall(r"[?&]user=([^&]*)", uri)) if name]
        # The last of two equal parameters wins. Without client_encoding, text travels in the database's encoding.
        parameters = ["fallback_application_name=rocreport", parts["parameters"], "client_encoding=UTF8"]
        authority = f"{user_info}@" if user_info else ""
        self._uri = f"postgresql://{authority}{parts['location']}?{'&'.join(filter(None, parameters))}"
        # The driver streams only a query without parameters. The line feed ends a final comment.
        self._subquery = f"({substitute_as_of_parameter(text, f"(date '{as_of}')")}\n)"
        self._timeout_seconds = timeout_seconds

    def list_local_files(self) -> list[Path]:
        return []

    def is_repeatable(self) -> bool:
        return False

    def _redact_message(self, message: str) -> str:
        """A user name is masked only where it is quoted, since it may be a common word such as `postgres`."""
        message = re.sub(r'\b(user|role) "[^"]*"', rf'\1 "{MASK}"', message)
        for name in self._user_names:  # For a server that translates its messages.
            message = re.sub(rf'(?<=["»«“]) ?{re.escape(name)} ?(?=["»«”])', MASK, message)
        return redact_secrets(message, self._passwords)

    def fetch_columns(self, options: ReadOptions) -> Iterator[tuple[ColumnLayout, list[pl.Series]]]:
        driver = import_optional_dependency("adbc_driver_postgresql", "postgres", "PostgreSQL")
        session = AdbcSession(self.database_name, self._timeout_seconds)
        with session.connect(lambda: driver.connect(self._uri), self._redact_message):
            session.call_driver(lambda: session.connection.set_autocommit(False))
            session.execute_command("set transaction read only")
            # The server stops by itself if this process is killed, or its cancel request is lost.
            milliseconds = min(ceil(session.query_timeout_seconds * 1000) + 1000, _MAX_STATEMENT_TIMEOUT_MILLISECONDS)
            session.fetch_table(
                f"select set_config('statement_timeout', '{milliseconds}', true)"
                " where current_setting('statement_timeout') = '0'"
            )
            null_row = _NULL_ROW.format(query=self._subquery, aliases="")
            names_query = f"select json_object_keys(row_to_json(r)) from (select q.* from {null_row}) as r"
            header = session.fetch_table(names_query).column(0).to_pylist()
            layout = resolve_layout(header, options)
            # Columns are selected by position, because names can repeat.
            aliases = f"({', '.join(f'c{index}' for index in range(len(header)))})"
            selection = ", ".join(self._build_selection(session, layout, options, aliases))
            reader = session.execute_query(f"select {selection} from {self._subquery} as q{aliases}")
            yield from ((layout, columns) for columns in session.iter_columns(reader, range(len(reader.schema))))

    def _build_selection(
        self, session: AdbcSession, layout: ColumnLayout, options: ReadOptions, aliases: str
    ) -> list[str]:
        """Return the SQL expression that fetches each column of `layout`."""
        indices = layout.get_indices()
        # `case` turns a domain into its base type.
        type_list = ", ".join(f"pg_typeof(case when false then c{index} end)::text" for index in indices)
        null_row = _NULL_ROW.format(query=self._subquery, aliases=aliases)
        type_names = session.fetch_table(f"select unnest(array[{type_list}]) from {null_row}").column(0).to_pylist()
        nested_indices, numeric_indices = layout.get_indices(layout.paths), layout.get_indices(options.numeric_columns)
        expressions = []
        for index, type_name in zip(indices, type_names, strict=True):
            column = f"c{index}"
            if type_name in _BINARY_TYPES:
                expression = f"{column}::{type_name}"
            elif index in nested_indices:
                expression = f"to_json({column})::text"
            elif type_name == "numeric" or (type_name == "money" and index in numeric_indices):
                expression = f"{column}::numeric::text"
            else:  # `concat` uses the type's output function, as psql does. A cast to text can differ, as for inet.
                expression = f"case when {column} is distinct from null then concat({column}) end"
            expressions.append(f"{expression} as {column}")
        return expressions
