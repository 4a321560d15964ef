"""Serializes a result to the data files of an output directory, and loads it again."""

import io
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import Field

from rocreport.errors import ConfigError, RocreportError
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import SCHEMAS, create_empty_table
from rocreport.results.summary import Summary
from rocreport.storage.filesystem import lock_directory
from rocreport.storage.manifest import FORMAT_VERSION, MANIFEST_FILE, Manifest, hash_bytes, read_manifest
from rocreport.storage.migration import compute_version_1_digest, migrate_summary, migrate_table

SUMMARY_FILE = "summary.json"
SEGMENTS_FILE = "segments.csv"
TABLE_FILES = {name: f"{name}.parquet" for name in SCHEMAS}
FORMAT_FILES = {
    "html": "report.html",
    "pdf": "report.pdf",
    "xlsx": "report.xlsx",
    "junit": "junit.xml",
    "prometheus": "metrics.prom",
    "markdown": "summary.md",
}
_REQUIRED_TABLES = ("metrics", "curves", "gates")
"""The tables that are written even when they have no rows."""


class SummaryFile(Summary):
    """summary.json: what a scheduler needs to know about a run."""

    format_version: int = Field(description="Rises only when a field changes its meaning or goes away.")
    digest: str = Field(description="SHA-256 of the results, as the report's sign-off block quotes it.")


@dataclass(frozen=True)
class SavedRun:
    """A finished run, migrated to the current format."""

    result: AnalysisResult
    manifest: Manifest
    data_files: dict[str, bytes]
    """summary.json and the tables, as they are on disk."""


def list_required_files(formats: Collection[str]) -> list[str]:
    """Return the names of the files that every run in these report `formats` writes."""
    tables = [TABLE_FILES[name] for name in _REQUIRED_TABLES]
    return [MANIFEST_FILE, SUMMARY_FILE, SEGMENTS_FILE, *tables, *(FORMAT_FILES[name] for name in formats)]


def serialize_table(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer)  # Without `rechunk`, the chunk boundaries would change the bytes.
    return buffer.getvalue()


def serialize_summary(result: AnalysisResult) -> bytes:
    summary = {"format_version": FORMAT_VERSION, "digest": result.digest} | result.summary.model_dump(mode="json")
    return f"{json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)}\n".encode()


def serialize_result(result: AnalysisResult) -> dict[str, bytes]:
    """Return the name and content of each file from which `load_run` restores `result`."""
    files = {SUMMARY_FILE: serialize_summary(result)}
    for name, table in result.tables.items():
        if table.height or name in _REQUIRED_TABLES:
            files[TABLE_FILES[name]] = serialize_table(table)
    return files


def read_run_manifest(directory: Path) -> Manifest:
    """Return the manifest of the run in `directory`. Raises `ConfigError` if there is none."""
    manifest = read_manifest(directory)
    if manifest is None or manifest.kind != "run":
        raise ConfigError(f"{directory} holds no finished run: it has no manifest.json that `rocreport run` wrote.")
    return manifest


def load_run(directory: Path) -> SavedRun:
    """Load the run in `directory`. Raises `RocreportError` if a checksum or the digest does not match."""
    saved = read_run(directory)
    if saved.result.digest != saved.manifest.digest:
        raise RocreportError(
            f"The run in {directory} does not give the digest that its manifest states: it was edited."
        )
    return saved


def read_run(directory: Path) -> SavedRun:
    """Like `load_run`, without comparing the digest."""
    read_run_manifest(directory)  # The directory must exist before it can be locked.
    with lock_directory(directory, shared=True):
        manifest = read_run_manifest(directory)
        names = [SUMMARY_FILE, *(name for name in TABLE_FILES.values() if name in manifest.outputs)]
        data_files = {name: _read_verified_file(directory / name, manifest) for name in names}
    with _translate_format_errors(directory, manifest):
        return SavedRun(_deserialize_result(directory, manifest, data_files), manifest, data_files)


def load_summary(directory: Path) -> tuple[Manifest, Summary]:
    """Load the manifest and the summary of the run in `directory`, as `load_run` does, and no table."""
    read_run_manifest(directory)
    with lock_directory(directory, shared=True):
        manifest = read_run_manifest(directory)
        content = _read_verified_file(directory / SUMMARY_FILE, manifest)
    with _translate_format_errors(directory, manifest):
        return manifest, Summary.model_validate(migrate_summary(json.loads(content), manifest.format_version))


@contextmanager
def _translate_format_errors(directory: Path, manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except ValueError, KeyError, pl.exceptions.PolarsError:
        version = manifest.versions.get("rocreport")
        raise RocreportError(
            f"Cannot read the run in {directory}: it was edited, or needs rocreport {version}."
        ) from None


def _deserialize_result(directory: Path, manifest: Manifest, data_files: dict[str, bytes]) -> AnalysisResult:
    version = manifest.format_version
    stored_summary = json.loads(data_files[SUMMARY_FILE])
    stored_tables = {
        name: pl.read_parquet(data_files[file]) for name, file in TABLE_FILES.items() if file in data_files
    }
    tables = {
        name: migrate_table(stored_tables[name], name, version) if name in stored_tables else create_empty_table(name)
        for name in SCHEMAS
    }
    return AnalysisResult(
        manifest.restore_config(directory),
        Summary.model_validate(migrate_summary(stored_summary, version)),
        **tables,
        fixed_digest=compute_version_1_digest(stored_summary, stored_tables) if version == 1 else None,
    )


def _read_verified_file(file: Path, manifest: Manifest) -> bytes:
    content = file.read_bytes() if file.is_file() else b""
    if hash_bytes(content) != manifest.outputs.get(file.name):
        raise RocreportError(f"{file} is missing or was changed after the run. Restore it, or run again.")
    return content
