"""Seeded synthetic rows, written in each source's format."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet

from benchmarks.jobs import DataSpec

_BATCH_ROWS = 1_000_000
_SEGMENT_COUNTS = {"region": 20, "product": 5, "channel": 12}
_PARQUET_SOURCES = ("parquet", "s3", "postgresql")
"""A server's rows are cached as Parquet, and loaded when it starts."""


def _draw_segments(rng: np.random.Generator, column: str, segment_count: int, row_count: int, skewed: bool = False):
    """Draw segment names with equal shares or, if `skewed`, with Zipf's."""
    shares = 1 / np.arange(1, segment_count + 1) ** (1.2 * skewed)
    names = pl.Series([f"{column} {index:02}" for index in range(segment_count)])
    return names[rng.choice(segment_count, row_count, p=shares / shares.sum())]


def _draw_labels_and_scores(rng: np.random.Generator, spec: DataSpec, row_count: int):
    """Return the labels, and the scores with shape (models or classes, rows)."""
    if spec.class_count:
        labels = rng.integers(spec.class_count, size=row_count)
        is_true_class = labels == np.arange(spec.class_count)[:, None]
        odds = np.exp(rng.normal(size=(spec.class_count, row_count)) + 1.5 * is_true_class)
        return labels, odds / odds.sum(axis=0)
    labels = rng.random(row_count) < spec.positive_rate
    champion_logits = rng.normal(size=row_count) + 1.5 * labels - 2
    noise = np.arange(spec.model_count)[:, None] * 0.3 * rng.normal(size=(spec.model_count, row_count))
    return labels, 1 / (1 + np.exp(-champion_logits - noise))


def _generate_batch(spec: DataSpec, first_row_index: int) -> pl.DataFrame:
    rng, row_count = np.random.default_rng(first_row_index), min(_BATCH_ROWS, spec.row_count - first_row_index)
    labels, scores = _draw_labels_and_scores(rng, spec, row_count)
    if spec.score_type == "decimals":
        scores = scores.round(3)
    elif spec.score_type == "grades":
        scores = (np.floor(scores * 10) + 0.5) / 10
    columns = {"label": labels.astype(np.int8), **dict(zip(spec.score_columns, scores, strict=True))}
    columns |= {column: _draw_segments(rng, column, count, row_count) for column, count in _SEGMENT_COUNTS.items()}
    if spec.unit_count:
        columns["unit"] = _draw_segments(rng, "unit", spec.unit_count, row_count, spec.has_skewed_units)
    if spec.has_weights:
        columns["weight"] = rng.uniform(0.5, 2, row_count)
    if spec.has_times:
        offsets = rng.integers(365 * 86400, size=row_count) * np.timedelta64(1, "s")
        columns["time"] = np.datetime64(datetime.fromisoformat("2026-01-01"), "us") + offsets
    if spec.has_late_labels:
        columns["id"] = first_row_index + rng.permutation(row_count)
    for index in range(spec.unused_column_count):
        columns[f"unused_{index}"] = rng.integers(100, size=row_count, dtype=np.int8)
    for index, column in enumerate(spec.feature_columns):
        is_text = index % 4 == 3
        columns[column] = _draw_segments(rng, column, 8, row_count) if is_text else rng.lognormal(size=row_count)
    return pl.DataFrame(columns)


def _iter_batches(spec: DataSpec) -> Iterator[pl.DataFrame]:
    return (_generate_batch(spec, first_row_index) for first_row_index in range(0, spec.row_count, _BATCH_ROWS))


def _write_sqlite(rows: pl.DataFrame, path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("create table scores (label integer, score_0 real, region text, product text, channel text)")
        database.executemany("insert into scores values (?, ?, ?, ?, ?)", rows.iter_rows())


def _write_with_late_labels(rows: pl.DataFrame, path: Path) -> None:
    reported = pl.col("time") + pl.duration(days=pl.col("id") % 60)
    rows.filter(label=1).select("id", "label", reported=reported).write_parquet(path.with_name("labels.parquet"))
    rows.drop("label").write_parquet(path)


def _write_spark_vectors(rows: pl.DataFrame, path: Path) -> None:
    """Write the score as Spark ML does: in a dense vector of both classes' probabilities."""
    vector = pl.struct(
        type=pl.lit(1, pl.Int8),
        size=pl.lit(None, pl.Int32),
        indices=pl.lit(None, pl.List(pl.Int32)),
        values=pl.concat_list(1 - pl.col("score_0"), "score_0"),
    )
    rows.with_columns(probability=vector).drop("score_0").write_parquet(path, row_group_size=250_000)


WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": pl.DataFrame.write_csv,
    "csv.gz": lambda rows, path: rows.write_csv(path, compression="gzip"),
    "arrow": pl.DataFrame.write_ipc,
    "jsonl": pl.DataFrame.write_ndjson,
    "hive": lambda rows, path: rows.write_parquet(path, partition_by="region"),
    "xlsx": pl.DataFrame.write_excel,
    "sqlite": _write_sqlite,
    "delta": pl.DataFrame.write_delta,
    "nested.parquet": _write_spark_vectors,
}
"""The writer of each `DataSpec.source` that is not in `_PARQUET_SOURCES`."""


def _write_baseline(spec: DataSpec, path: Path) -> None:
    """The first row index, which is also the seed, lies beyond those of the main dataset."""
    rows = _generate_batch(replace(spec, row_count=10**10 + spec.baseline_row_count), 10**10)
    rows.with_columns(pl.selectors.datetime().dt.offset_by("-1y")).write_parquet(path)


def _write_data_file(spec: DataSpec, path: Path) -> None:
    if spec.baseline_row_count:
        _write_baseline(spec, path.with_name("baseline.parquet"))
    if spec.has_late_labels:
        _write_with_late_labels(pl.concat(_iter_batches(spec)), path)
    elif spec.source in _PARQUET_SOURCES:  # A batch at a time, since the largest jobs do not fit in memory.
        schema = _generate_batch(spec, 0).to_arrow().schema
        with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in _iter_batches(spec):
                writer.write_table(batch.to_arrow(), row_group_size=250_000)
    else:
        WRITERS[spec.source](pl.concat(_iter_batches(spec)), path)


def prepare_data_file(spec: DataSpec, cache_directory: Path) -> Path:
    """Return the path of the data that `spec` describes, and write it first unless it is cached."""
    directory = cache_directory / hashlib.sha256(repr(spec).encode()).hexdigest()[:12]
    path = directory / f"scores.{'parquet' if spec.source in _PARQUET_SOURCES else spec.source}"
    marker_path = directory / "done"
    if not marker_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        _write_data_file(spec, path)
        marker_path.touch()
    return path
