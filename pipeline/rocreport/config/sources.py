"""The config keys that locate and decode a source."""

import re
from typing import Annotated, Any

from pydantic import Field, SecretStr, field_serializer, field_validator

from rocreport.config.base import AsNumber, AsText, ConfigModel, Count, Name, Names, Text, optional_field
from rocreport.config.columns import Columns

DEFAULT_TIMEOUT_SECONDS = 30
"""For connecting to a database, and for each S3 request."""
DEFAULT_QUERY_TIMEOUT_SECONDS = 3600
_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}

Secret = Annotated[SecretStr, Field(min_length=1), AsText]


class Sql(ConfigModel):
    """A query on SQLite, PostgreSQL or a database with an ADBC driver."""

    uri: Secret = Field(description="The database. It reaches no output.")
    query: Name = Field(description="The query that gives the rows.")
    driver: Name | None = optional_field("The name of an installed ADBC driver, such as duckdb or snowflake.")

    @field_validator("driver")
    @classmethod
    def _validate_driver(cls, name: str | None) -> str | None:
        """A path would let a config load any shared library."""
        if name is not None and not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
            raise ValueError("must be the name of a driver, such as duckdb, and not a path.")
        return name and re.sub("^adbc_driver_", "", name.lower().replace("-", "_"))


class Source(ConfigModel):
    """Where rows come from. Paths are relative to the config file."""

    shorthand = "path"

    path: Names = optional_field("A file, a directory, a glob, a Delta table or an `s3://` address, or several.", ())
    sql: Sql | None = optional_field("A query, instead of `path`.")
    where: dict[Name, Annotated[Names, Field(min_length=1)]] = optional_field("Keep only rows with these values.", dict)
    encoding: Name = optional_field("The encoding of a text file, such as cp932, cp1252 or utf-16.", "utf-8")
    sheet: Name | None = optional_field("The sheet of an Excel workbook.")
    header: Names = optional_field("The column names of a CSV file or a sheet that has no header row.", ())
    separator: Text | None = optional_field("The field separator of a CSV file: one character, `tab` or `space`.")
    version: Count | None = optional_field("The version of a Delta table. By default, the latest.")
    timeout_seconds: Annotated[float, Field(gt=0, le=1_000_000), AsNumber] | None = optional_field(
        "The longest wait for a server. By default 30 for S3 and for connecting, and 3600 for a query."
    )
    date_format: Name | None = optional_field("How dates are written, such as `%d/%m/%Y`.")
    storage_options: dict[Name, Secret] = optional_field("Settings for object storage. They reach no output.", dict)
    columns: Columns | None = optional_field("Column names that differ from the config's `columns`.")

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError, ValueError:
            raise ValueError("is not a known encoding. Common ones are utf-8, utf-16, cp1252 and cp932.") from None
        return name

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, text: str | None) -> str | None:
        if text is None:
            return None
        separator = _SEPARATOR_NAMES.get(text.lower(), text)
        if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
            raise ValueError("must be `tab`, `space`, or one ASCII character that is not a letter, digit or quote.")
        return separator

    @field_serializer("columns")
    def _serialize_columns(self, columns: Columns | None) -> Any:
        """Only the names that were set override the config's `columns`, so only those are serialized."""
        return columns and columns.model_dump(mode="json", exclude_unset=True)
