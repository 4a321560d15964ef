"""In memory, chunk by chunk and on a cluster, a run gives the same tables."""

import os
import signal
from datetime import date

import numpy as np
import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

import rocreport
from rocreport.analysis import analyze_datasets, prepare_datasets
from rocreport.config import build_config
from rocreport.execution import LocalExecutor, open_executor
from rocreport.execution.dask import create_local_cluster
from rocreport.ingest import load_datasets
from rocreport.planning import build_run_plan
from tests.builders import make_synthetic_data

AS_OF, ROWS = date(2026, 12, 31), 6000
SHARED = {
    "segments": ["region", ["region", "plan"]],
    "policy": {"fpr_limit": 0.1, "threshold": {"choose_on": "then", "rule": "f1"}},
}
CONFIGS = {
    "tied": {
        "columns": {"label": "y", "score": ["s", "t"], "id": "id", "time": "at", "count": "n", "fold": "k"},
        "uncertainty": {"bootstrap": 20},
        "report": {"mistakes": 5},
    },
    "weighted": {
        "columns": {"label": "y", "score": ["t", "s"], "weight": "w", "id": "id", "time": "at"},
        "windows": "quarter",
    },
    "multiclass": {"columns": {"label": "y", "class_scores": {0: "t", 1: "s"}}},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Files in score order, so that chunks differ. One score is tied, and one segment has only negatives."""
    directory = tmp_path_factory.mktemp("chunks")
    rows = make_synthetic_data(ROWS).with_row_index("id")
    rows = rows.with_columns(
        pl.col("s").round(2),
        y=pl.when(region="west").then(0).otherwise("y"),
        at=date(2026, 7, 1) + pl.duration(days=pl.Series(np.arange(ROWS) % 183)),
    ).sort("t")
    rows[::3].write_parquet(directory / "then.parquet")
    rows.filter(y=1).select("id", "y").write_csv(directory / "labels.csv")
    for index, part in enumerate(rows.iter_slices(ROWS // 4)):
        part.write_parquet(directory / f"now-{index}.parquet", row_group_size=500)
        part.drop("y").write_csv(directory / f"unlabelled-{index}.csv")
    return directory


def make_config(directory, name, **engine):
    late = {"path": "unlabelled-*.csv", "labels": {"path": "labels.csv", "unmatched": "negative", "maturity_days": 20}}
    datasets = {"then": "then.parquet", "now": late if name == "weighted" else "now-*.parquet"}
    policy = SHARED["policy"] | ({} if name == "multiclass" else {"positive_class": 1})
    return build_config(
        SHARED | CONFIGS[name] | {"datasets": datasets, "baseline": "then", "policy": policy, "engine": engine},
        directory,
    )


def run_analysis(config, executor, **options):
    plan = build_run_plan(
        config,
        AS_OF,
    )
    rows = load_datasets(plan, executor)
    return len(rows["now"].chunks), analyze_datasets(plan, prepare_datasets(plan, rows, executor), executor, **options)


def assert_matches_in_memory_run(directory, name, actual):
    chunks, expected = run_analysis(make_config(directory, name), LocalExecutor())
    assert chunks == 1
    assert actual.summary.datasets == expected.summary.datasets
    assert actual.findings == expected.findings
    for table, rows in expected.tables.items():
        assert_frame_equal(actual.tables[table], rows, rel_tol=1e-12, abs_tol=1e-12)
    if name != "weighted":
        assert_frame_equal(actual.curves, expected.curves, check_exact=True)


@pytest.mark.parametrize("name", CONFIGS)
def test_chunk_by_chunk(directory, name):
    chunks, actual = run_analysis(make_config(directory, name), LocalExecutor(600_000))
    assert chunks > 1
    assert_matches_in_memory_run(directory, name, actual)


@pytest.fixture(scope="module")
def cluster():
    with create_local_cluster(2) as cluster:
        yield cluster


@pytest.mark.parametrize("name", ["tied", "weighted"])
def test_on_a_cluster_that_loses_a_worker(directory, cluster, name):
    killed = []

    def kill_worker(stage):
        if stage == "Measuring now":
            with Client(cluster, set_as_default=False) as client:
                holder = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
                killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    cluster.wait_for_workers(2)
    config = make_config(directory, name, dask=cluster.scheduler_address)
    with open_executor(config.engine) as executor:
        chunks, actual = run_analysis(config, executor, progress=kill_worker)
    assert chunks > 1
    assert len(killed) == 1
    assert_matches_in_memory_run(directory, name, actual)


def test_a_local_cluster_reports_bad_data_as_such(tmp_path):
    make_synthetic_data(50).with_columns(y=pl.int_range(50) % 3).write_parquet(tmp_path / "bad.parquet")
    bad = {"datasets": {"now": "bad.parquet"}, "columns": {"label": "y", "score": "s"}, "policy": {"positive_class": 1}}
    config = build_config(bad | {"engine": {"dask": "local"}}, tmp_path)
    with open_executor(config.engine) as executor, pytest.raises(rocreport.DataError, match="3 labels"):
        run_analysis(config, executor)
