"""Compares two runs, a run with its manifest, and a run with its recomputation."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import KEYS
from rocreport.storage.filesystem import lock_directory
from rocreport.storage.manifest import MANIFEST_FILE, hash_file, read_manifest
from rocreport.storage.migration import VERSION_1_CHANGED_METRICS, VERSION_1_UNCHANGED_TABLES
from rocreport.storage.serialization import FORMAT_FILES, SUMMARY_FILE, TABLE_FILES, SavedRun, read_run_manifest

RELATIVE_TOLERANCE = 1e-10
"""Far above the difference between sums taken in another order, on another machine or engine."""
_MAX_FIELDS_SHOWN = 3

Change = tuple[str, Any, Any]
"""A dotted name, the value before and the value after. None stands for an absent value."""


@dataclass(frozen=True)
class RunDifference:
    verdicts: tuple[str, str]
    inputs: list[Change]
    settings: list[Change]
    row_counts: list[Change]
    versions: list[Change]
    metrics: pl.DataFrame
    """The rows that differ: the first run's columns, then the second's with the suffix `_after`."""
    gates: pl.DataFrame


def compare_runs(before: SavedRun, after: SavedRun) -> RunDifference:
    old, new = before.result, after.result
    return RunDifference(
        verdicts=(old.verdict, new.verdict),
        inputs=list(iter_changes(_get_input_checksums(before), _get_input_checksums(after))),
        settings=list(iter_changes(_get_settings(before), _get_settings(after))),
        row_counts=list(iter_changes(_get_row_counts(before), _get_row_counts(after))),
        versions=list(iter_changes(before.manifest.versions, after.manifest.versions)),
        metrics=_join_changed_rows(old.metrics, new.metrics, ["metric"], ["value", "lower", "upper", "reason_code"]),
        gates=_join_changed_rows(old.gates, new.gates, ["gate", "side"], ["outcome"]),
    )


def _get_input_checksums(run: SavedRun) -> dict[str, Any]:
    inputs = run.manifest.inputs.items()
    checksums = {f"{dataset}: {source.name}": source.sha256 for dataset, sources in inputs for source in sources}
    return checksums | {"the baseline run": run.manifest.baseline_digest}


def _get_settings(run: SavedRun) -> dict[str, Any]:
    """Return the migrated config, so that the keys which an earlier format lacks have their defaults."""
    return run.result.config.model_dump(mode="json") | {"as_of": run.result.summary.as_of.isoformat()}


def _get_row_counts(run: SavedRun) -> dict[str, Any]:
    fields = {"rows_read", "rows_evaluated", "labels", "excluded", "unlabelled", "unused_labels"}
    return {dataset.name: dataset.model_dump(include=fields) for dataset in run.result.summary.datasets}


def iter_changes(before: Any, after: Any, name: str = "") -> Iterator[Change]:
    """Yield the leaves in which two JSON values differ. `name` is the dotted path of the two values."""
    if isinstance(before, list) and isinstance(after, list) and any(isinstance(item, dict) for item in before + after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from iter_changes(before.get(key), after.get(key), f"{name}.{key}" if name else str(key))
    elif isinstance(before, float) and isinstance(after, float):
        if not math.isclose(before, after, rel_tol=RELATIVE_TOLERANCE):
            yield name, before, after
    elif before != after:
        yield name, before, after


def _is_different(before: pl.Expr, after: pl.Expr, column: str, dtype: pl.DataType) -> pl.Expr:
    """Compare floats within the tolerance, except a threshold, which is one of the data's scores and must be equal."""
    is_unequal = before.ne_missing(after)
    if not dtype.is_float() or column == "threshold":
        return is_unequal
    is_close = before.is_close(after, rel_tol=RELATIVE_TOLERANCE, abs_tol=RELATIVE_TOLERANCE / 100)
    return is_unequal & ~is_close.fill_null(False)


def _join_changed_rows(before: pl.DataFrame, after: pl.DataFrame, keys: list[str], columns: list[str]) -> pl.DataFrame:
    """Join on the group keys and `keys`, and keep the rows that only one side has or that differ in `columns`."""
    joined = before.with_columns(present=True).join(
        after.with_columns(present=True),
        on=[*KEYS, *keys],
        how="full",
        nulls_equal=True,
        coalesce=True,
        suffix="_after",
        maintain_order="left_right",
    )
    differences = [
        _is_different(pl.col(name), pl.col(f"{name}_after"), name, joined.schema[name])
        for name in [*columns, "present"]
    ]
    if "value" in columns:
        is_threshold = pl.col("metric").str.starts_with("threshold")
        differences.append(is_threshold & pl.col("value").ne_missing(pl.col("value_after")))
    return joined.filter(pl.any_horizontal(differences))


def list_altered_files(directory: Path, ignored: Collection[str] = ()) -> list[str]:
    """Return a line for each listed file that is missing or changed, and each unlisted file with an output's name."""
    if (directory / SUMMARY_FILE).is_file() and read_manifest(directory) is None:
        return [f"{MANIFEST_FILE} is missing or damaged."]
    read_run_manifest(directory)  # The directory must exist before it can be locked.
    lines = []
    with lock_directory(directory, shared=True):
        checksums = read_run_manifest(directory).outputs
        for name, checksum in checksums.items():
            if not (directory / name).is_file():
                lines.append(f"{name} is missing.")
            elif name not in ignored and hash_file(directory / name) != checksum:
                lines.append(f"{name} was changed.")
        unlisted = sorted({*FORMAT_FILES.values(), *TABLE_FILES.values()} - checksums.keys())
        return lines + [f"{name} was not written by this run." for name in unlisted if (directory / name).exists()]


def list_altered_inputs(saved: AnalysisResult, recomputed: AnalysisResult, ignored: Collection[str] = ()) -> list[str]:
    """Return a line for each input of `saved` that `recomputed` lacks or that has other content."""
    return [
        f"{source.name} of the dataset {dataset.name} is not what the run read."
        for dataset, recomputed_dataset in zip(saved.summary.datasets, recomputed.summary.datasets, strict=False)
        for source in dataset.inputs
        if source not in recomputed_dataset.inputs and source.name not in ignored
    ]


def list_altered_version_1_results(saved: AnalysisResult, recomputed: AnalysisResult) -> list[str]:
    """Like `list_altered_inputs` and `list_altered_results`, for what has kept its version 1 definition."""
    names = [source.name for dataset in saved.summary.datasets for source in dataset.inputs]
    lines = list_altered_inputs(saved, recomputed, ignored=[name for name in names if "://" in name])
    old_metrics = saved.metrics.filter(~pl.col("metric").is_in(VERSION_1_CHANGED_METRICS))
    changed = _join_changed_rows(old_metrics, recomputed.metrics, ["metric"], ["value"]).filter("present")
    if changed.height:
        lines.append(f"metrics.parquet differs in {changed.height:,} of {old_metrics.height:,} rows.")
    old, new = saved.tables, recomputed.tables
    lines += filter(
        None, (_describe_table_difference(name, old[name], new[name]) for name in VERSION_1_UNCHANGED_TABLES)
    )
    return lines


def list_altered_results(saved: AnalysisResult, recomputed: AnalysisResult) -> list[str]:
    """Return a line for each summary field and table of `saved` that differs in `recomputed`."""
    lines = []
    before, after = (
        result.summary.model_dump(mode="json", exclude_computed_fields=True) for result in (saved, recomputed)
    )
    if fields := [name for name, *_ in iter_changes(before, after) if not name.endswith((".sha256", ".message"))]:
        more = " and more" if len(fields) > _MAX_FIELDS_SHOWN else ""
        lines.append(f"summary.json differs in {', '.join(fields[:_MAX_FIELDS_SHOWN])}{more}.")
    for name, table in saved.tables.items():
        if line := _describe_table_difference(name, table.drop("reason", strict=False), recomputed.tables[name]):
            lines.append(line)
    return lines


def _describe_table_difference(name: str, saved: pl.DataFrame, recomputed: pl.DataFrame) -> str | None:
    if saved.height != recomputed.height:
        return f"{name}.parquet has {saved.height:,} rows, and the new run gives {recomputed.height:,}."
    differences = [
        _is_different(pl.lit(saved[column]), pl.lit(recomputed[column]), column, dtype)
        for column, dtype in saved.schema.items()
    ]
    row_count = pl.select(pl.any_horizontal(differences).sum()).item()
    return f"{name}.parquet differs in {row_count:,} of {saved.height:,} rows." if row_count else None
