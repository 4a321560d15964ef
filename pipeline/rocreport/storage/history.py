"""An append-only directory of Parquet files with every run's metrics, gates and data health.

Each run is a directory, `runs/<as-of date>_v<version>`, that is published by one rename and never modified.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from datetime import date
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.config import Config
from rocreport.errors import ConfigError, RocreportError
from rocreport.messages import Message
from rocreport.results.group_keys import IS_WHOLE_DATASET
from rocreport.results.past_runs import PastRun, PastRuns
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import SCHEMAS
from rocreport.storage import filesystem, manifest
from rocreport.storage.model_identity import ModelRuns, RunIdentity, StoredRun, select_model_runs
from rocreport.storage.serialization import serialize_table
from rocreport.version import __version__

_RUN_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_v(\d+)")
_TABLES = ("metrics", "gates")
_OPTIONAL_TABLES = ("health", "daily_counts")
"""Stored only if they have rows. Format version 1 has neither."""
_IDENTITY_SCHEMA = {field.name: pl.String for field in fields(RunIdentity)} | {
    "datasets": pl.List(pl.String),
    "scores": pl.List(pl.String),
}
_RUN_SCHEMA = _IDENTITY_SCHEMA | {
    "digest": pl.String,
    "format_version": pl.Int64,
    "as_of": pl.Date,
    "version": pl.Int64,
}
_FILES_PER_SCAN = 64
"""Bounds the memory and the open files of one scan."""


class History:
    """The history directory of one config. Other models may share it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.directory = config.directory / Path(config.history or "").expanduser()
        self.runs_directory = self.directory / "runs"
        self._stored_runs: dict[str, StoredRun] = {}

    def prepare_directory(self, output_directory: Path) -> None:
        """Create the directory, so that a run fails before its work if the history cannot be written."""
        if output_directory.resolve().is_relative_to(self.runs_directory.resolve()):
            raise ConfigError(f"{output_directory} is inside the history's `runs` directory. Choose another --out.")
        with filesystem.translate_write_errors(self.directory):
            self.runs_directory.mkdir(parents=True, exist_ok=True)

    def list_runs_before(self, as_of: date) -> list[str]:
        """Return the latest version of each of this model's earlier as-of dates, oldest first."""
        latest = {run.as_of: run.name for run in self._select_model_runs().runs if run.as_of < as_of}
        return list(latest.values())

    def find_discontinuity(self, as_of: date) -> Message | None:
        return self._select_model_runs().find_discontinuity(as_of)

    def open_past_runs(self, names: Sequence[str], discontinuity: Message | None) -> PastRuns:
        runs = [PastRun(run.name, run.as_of, run.identity.model_version) for run in self._read_runs(names)]
        return PastRuns(runs, self._read_table, self._config.report.model.version, discontinuity)

    def append_run(self, result: AnalysisResult) -> None:
        """Add the run as the next version of its date, unless it repeats the model's latest one."""
        as_of = result.summary.as_of
        with (
            filesystem.translate_write_errors(self.directory),
            filesystem.lock_directory(self.runs_directory),
            filesystem.use_staging_directory(self.directory / ".incoming") as staging_directory,
        ):
            model_runs = self._select_model_runs()
            digests = [run.digest for run in model_runs.runs if run.as_of == as_of]
            if digests[-1:] == [result.digest]:
                return
            version = 1 + max((run.version for run in self._stored_runs.values() if run.as_of == as_of), default=0)
            name = f"{as_of.isoformat()}_v{version:03}"
            identity = model_runs.identity
            if not identity.model_name:
                identity = replace(identity, lineage=identity.lineage or name)
            tables = {"run": _describe_run(result, identity)} | {table: result.tables[table] for table in _TABLES}
            tables |= {table: result.tables[table] for table in _OPTIONAL_TABLES if result.tables[table].height}
            run_columns = {"as_of": pl.lit(as_of), "version": pl.lit(version, pl.Int64)}
            files = {
                f"{key}.parquet": serialize_table(table.with_columns(**run_columns)) for key, table in tables.items()
            }
            filesystem.write_directory(staging_directory, files)
            staging_directory.rename(self.runs_directory / name)
            filesystem.sync_directory(self.runs_directory)

    def _select_model_runs(self) -> ModelRuns:
        names = [entry.name for entry in self.runs_directory.iterdir()] if self.runs_directory.is_dir() else []
        stored = self._read_runs([name for name in names if _RUN_NAME.fullmatch(name)])
        return select_model_runs(self._config, self.directory, sorted(stored, key=lambda run: (run.as_of, run.version)))

    def _read_runs(self, names: Sequence[str]) -> list[StoredRun]:
        unread = [name for name in names if name not in self._stored_runs]
        files = [self.runs_directory / name / "run.parquet" for name in unread]
        for name, row in zip(unread, _scan_files(files, _RUN_SCHEMA, pl.lit(True)).iter_rows(named=True), strict=True):
            manifest.check_format_version(row["format_version"], self.runs_directory / name)
            identity = RunIdentity(**{key: row[key] for key in _IDENTITY_SCHEMA})
            self._stored_runs[name] = StoredRun(name, row["as_of"], row["version"], row["digest"], identity)
        return [self._stored_runs[name] for name in names]

    def _read_table(self, table: str, runs: Sequence[PastRun], predicate: pl.Expr) -> pl.DataFrame:
        files = [self.runs_directory / run.name / f"{table}.parquet" for run in runs]
        if table in _OPTIONAL_TABLES:
            files = [file for file in files if file.exists()]
        return _scan_files(files, SCHEMAS[table] | {"as_of": pl.Date}, predicate)


def build_trend(past: PastRuns, result: AnalysisResult) -> pl.DataFrame:
    """Return the whole datasets' metrics in the past runs and in `result`."""
    as_of = result.summary.as_of
    current = result.metrics.filter(IS_WHOLE_DATASET).with_columns(as_of=as_of)
    versions = {run.as_of: run.model_version for run in past.runs} | {as_of: past.model_version}
    return (
        pl.concat([past.read_table("metrics", past.runs, IS_WHOLE_DATASET), current])
        .with_columns(model_version=pl.col("as_of").replace_strict(versions, return_dtype=pl.String))
        .select(*SCHEMAS["trend"])
    )


def _describe_run(result: AnalysisResult, identity: RunIdentity) -> pl.DataFrame:
    outcome = {"verdict": result.verdict, "digest": result.digest}
    versions = {"format_version": manifest.FORMAT_VERSION, "rocreport": __version__}
    return pl.DataFrame([asdict(identity) | outcome | versions], schema_overrides=_IDENTITY_SCHEMA)


def _scan_files(files: Sequence[Path], schema: Mapping[str, Any], predicate: pl.Expr) -> pl.DataFrame:
    """Return the rows of `files` that match `predicate`, in order. A column that an older format lacks is null."""
    tables = [pl.DataFrame(schema=schema)]
    for batch in batched(files, _FILES_PER_SCAN, strict=False):
        try:
            scan = pl.scan_parquet(
                list(batch),
                schema=schema,
                glob=False,
                hive_partitioning=False,
                missing_columns="insert",
                extra_columns="ignore",
            )
            tables.append(scan.filter(predicate).collect())
        except OSError, pl.exceptions.PolarsError:
            if len(batch) == 1:
                raise RocreportError(
                    f"Cannot read {batch[0]}. Restore it, or move its directory out of the history."
                ) from None
            tables += [_scan_files([file], schema, predicate) for file in batch]
    return pl.concat(tables)
