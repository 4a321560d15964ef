"""Redacts secrets from messages and saved configs, and restores them to a saved config."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from rocreport.config.base import KeyPath
from rocreport.config.model import Config
from rocreport.config.source_map import normalize_key_path
from rocreport.config.sources import Source

MASK = "***"
_URL_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)|(?i:(?<=password=)|(?<=pwd=))[^\s&;'\"]+")
_URL_QUERY = re.compile(r"(://[^\s?]*\?)\S*=\S*")


def redact_secrets(text: str, secret_values: Iterable[str | None] = ()) -> str:
    """Mask the credentials and the query string of every URL in `text`, and each of `secret_values`.

    A secret value is also masked in its percent-decoded form. Empty values are ignored.
    """
    variants = {variant for value in secret_values if value for variant in (value, unquote(value))}
    for variant in sorted(variants, key=len, reverse=True):  # One secret may contain another.
        text = text.replace(variant, MASK)
    return _URL_QUERY.sub(rf"\1{MASK}", _URL_CREDENTIALS.sub(MASK, text))


def _iter_dumped_sources(config: Config, values: dict[str, Any]) -> Iterator[tuple[KeyPath, Source, dict[str, Any]]]:
    """Yield each source's key path, its model, and its mutable entry in `values`, which is a dump of `config`."""
    for key_path, source in config.sources:
        entry: Any = values
        for key in key_path:
            entry = entry[key]
        yield key_path, source, entry


def dump_redacted_config(config: Config) -> dict[str, Any]:
    """Return every value of `config` as JSON, with secrets masked and each query's `${NAME}` unexpanded."""
    values = config.model_dump(mode="json")
    for key_path, source, entry in _iter_dumped_sources(config, values):
        entry["path"] = [redact_secrets(path) for path in source.path]
        if source.sql:
            query_path = normalize_key_path((*key_path, "sql", "query"))
            entry["sql"]["query"] = redact_secrets(
                config.source_map.unexpanded_values.get(query_path, source.sql.query)
            )
    values["engine"]["dask"] = config.engine.dask and redact_secrets(config.engine.dask)
    return values


def has_redacted_secrets(source: Source) -> bool:
    """Return whether a saved `source` lacks a value that is needed to read it."""
    return bool(source.sql or source.storage_options or any(MASK in path for path in source.path))


def restore_secrets(saved: Config, original: Config) -> Config:
    """Return `saved` with the `path`, `sql` and `storage_options` of each redacted source taken from `original`."""
    values = saved.model_dump()
    original_sources = dict(original.sources)
    for key_path, source, entry in _iter_dumped_sources(saved, values):
        if has_redacted_secrets(source) and key_path in original_sources:
            entry |= original_sources[key_path].model_dump(include={"path", "sql", "storage_options"})
    return Config.from_values(values, saved.source_map)
