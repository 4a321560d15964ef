"""The two hashes that a signed report quotes.

The digest covers every table, the summary, and every setting that decides or describes a result. It covers message
codes and parameters, never their English. Values equal to their default, null columns and empty tables are omitted, so
that a release which adds a field, a column or a table computes the same digest for a saved run.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.config import Config
from rocreport.config.base import KeyPath
from rocreport.config.secrets import dump_redacted_config
from rocreport.results.summary import Summary

DIGEST_REPORT_KEYS = ("model.name", "model.version", "model.owner", "mistakes", "positive_rates")
"""The keys under `report` that the digest covers."""

_ENGLISH = {"__all__": {"message"}}
_SUMMARY_ENGLISH: dict[str, Any] = {
    "findings": _ENGLISH,
    "checks": _ENGLISH,
    "datasets": {"__all__": {"row_counts": _ENGLISH, "passed_checks": _ENGLISH, "tolerated_failures": _ENGLISH}},
}
_UNCOVERED_SECTIONS = {"as_of", "engine", "history", "notify", "report"}
"""The summary holds the as-of date that was used. The others change no result."""
_SOURCE_ADDRESS_KEYS = ("path", "sql", "storage_options")
"""The summary holds the name and the checksum of each input instead."""


def compute_digest(config: Config, summary: Summary, tables: Mapping[str, pl.DataFrame]) -> str:
    covered = {
        "settings": _dump_covered_settings(config),
        "summary": summary.model_dump(
            mode="json", exclude=_SUMMARY_ENGLISH, exclude_defaults=True, exclude_computed_fields=True
        ),
        "tables": {name: _hash_columns(table) for name, table in tables.items() if table.height},
    }
    return _hash_json(covered)


def compute_presentation_hash(config: Config) -> str:
    """Return the SHA-256 of the comments, the model's purpose, the sign-off roles, the logo and the house templates."""
    report, files = config.report, {}
    for key, setting in (("logo", report.logo), ("templates", report.templates)):
        if setting is not None:
            root = config.directory / Path(setting).expanduser()
            for file in (path for path in (root, *root.rglob("*")) if path.is_file()):
                if not any(part.startswith(".") for part in file.relative_to(root).parts):
                    files[f"{key}/{file.relative_to(root).as_posix()}"] = hashlib.sha256(file.read_bytes()).hexdigest()
    return _hash_json([report.comments, report.model.purpose, report.sign_off, files])


def get_digest_report_values(config: Config) -> dict[str, Any]:
    return {key: attrgetter(key)(config.report) for key in DIGEST_REPORT_KEYS}


def _dump_covered_settings(config: Config) -> dict[str, Any]:
    settings = config.model_dump(mode="json", exclude=_UNCOVERED_SECTIONS, exclude_defaults=True)
    redacted = dump_redacted_config(config)
    for key_path, source in config.sources:
        covered_source = _get_nested_value(settings, key_path)
        for key in _SOURCE_ADDRESS_KEYS:
            covered_source.pop(key, None)
        if source.sql:
            covered_source["query"] = _get_nested_value(redacted, key_path)["sql"]["query"]
    return settings | {"report": {key: value for key, value in get_digest_report_values(config).items() if value}}


def _get_nested_value(values: Any, key_path: KeyPath) -> Any:
    return reduce(getitem, key_path, values)


def _hash_columns(table: pl.DataFrame) -> dict[str, str]:
    """Hash floats as little-endian bytes with NaN for null, and other columns as the CSV of their run lengths."""
    hashes = {}
    for column in table.drop("reason", strict=False):
        if column.null_count() == len(column):
            continue
        if column.dtype == pl.Float64:
            content = column.fill_null(math.nan).to_numpy().astype("<f8", copy=False).data
        else:
            content = memoryview(column.rle().struct.unnest().write_csv(include_header=False).encode())
        hashes[column.name] = hashlib.sha256(content).hexdigest()
    return hashes


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
