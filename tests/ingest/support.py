"""Helpers that ingest a small source and return its rows as lists."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from rocreport.config import build_config
from rocreport.dataset import ValidatedDataset
from rocreport.errors import DataError
from rocreport.execution import LocalExecutor
from rocreport.ingest import load_datasets
from rocreport.planning import build_run_plan

AS_OF = date(2026, 6, 30)


def make_small_executor(budget):
    return LocalExecutor(2 * budget)


@dataclass
class IngestedRows:
    """A dataset's columns, each concatenated over all chunks into one list, with codes decoded to their categories."""

    columns: dict
    dataset: ValidatedDataset
    chunks: list

    def __getitem__(self, name):
        return self.columns[name]

    @property
    def summary(self):
        return self.dataset.summary

    def get_categories(self, name):
        return next(values for key, values in self.dataset.categories.items() if get_code_name(key) == name)

    def __eq__(self, other):
        left, right = (
            (rows.columns, rows.dataset.categories, rows.summary.model_dump(exclude={"inputs"}))
            for rows in (self, other)
        )
        return left == right


def get_code_name(key):
    return getattr(key, "column", key)


def decode_chunk(chunk, dataset):
    """Return each column of `chunk` as a list."""
    arrays = {"label": chunk.label, **chunk.arrays}
    arrays |= {f"score{index or ''}": scores for index, scores in enumerate(chunk.scores)}
    columns = {name: array.tolist() for name, array in arrays.items()}
    for key, codes in chunk.codes.items():
        columns[get_code_name(key)] = [dataset.categories[key][code] for code in codes]
    if chunk.ids is not None:
        columns["id"] = chunk.ids.cast(pl.String).to_list()
    return columns


def collect_chunks(dataset, executor):
    """Collect the chunks of `dataset`, and assert that its summary accounts for every row."""
    chunks = list(executor.map_collect(lambda chunk: chunk, dataset.chunks))
    columns = {}
    for chunk in chunks:
        for name, values in decode_chunk(chunk, dataset).items():
            columns.setdefault(name, []).extend(values)
    summary = dataset.summary
    assert len(columns["label"]) == summary.rows_evaluated + sum(summary.unlabelled.values())
    assert summary.rows_read == len(columns["label"]) + sum(summary.excluded.values())
    assert summary.rows_evaluated == sum(summary.labels.values())
    return IngestedRows(columns, dataset, chunks)


def make_config(directory=Path(), *, datasets, columns=None, positive=1, negative=None, **sections):
    columns = {"label": "y", "score": "p"} | (columns or {})
    policy = {"positive_class": positive} | ({"negative_class": negative} if negative else {})
    if "class_scores" in columns:
        del columns["score"], policy["positive_class"]
    policy |= sections.pop("policy", {})
    return build_config({"datasets": datasets, "columns": columns, "policy": policy, **sections}, directory)


def ingest_rows(data, source=None, *, executor=None, as_of=AS_OF, directory=Path(), **sections):
    """`data` is a file, a dict of columns, a frame, or None if `source` has a `path` or `sql`."""
    executor, source, frames = executor or LocalExecutor(), dict(source or {}), {}
    if isinstance(data, Path):
        directory, source["path"] = data.parent, data.name
    elif data is not None:
        frames["data"] = pl.DataFrame(data)
    config = make_config(directory, datasets={"data": source}, **sections)
    return collect_chunks(load_datasets(build_run_plan(config, as_of), executor, frames)["data"], executor)


def load_frames(frames, sources=None, *, executor=None, as_of=AS_OF, **sections):
    """Ingest one dataset for each of `frames`. `sources` has the dataset keys of any of them."""
    executor = executor or LocalExecutor()
    config = make_config(datasets={name: (sources or {}).get(name, {}) for name in frames}, **sections)
    frames = {name: pl.DataFrame(frame) for name, frame in frames.items()}
    datasets = load_datasets(build_run_plan(config, as_of), executor, frames)
    return {name: collect_chunks(dataset, executor) for name, dataset in datasets.items()}


def capture_data_error(*args, **options):
    with pytest.raises(DataError) as caught:
        ingest_rows(*args, **options)
    return str(caught.value)
