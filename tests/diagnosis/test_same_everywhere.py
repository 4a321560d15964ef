"""The diagnosis tables are the same from a saved baseline, in chunks and on Dask."""

import subprocess
import sys

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import rocreport
from tests.diagnosis.support import AS_OF, make_rows, shuffle_labels, split_late_labels

TABLES = ["feature_drift", "attribution", "slices", "estimates"]


def run_datasets(directory, datasets, out=None, **config):
    values = {
        "datasets": datasets,
        "columns": {"label": "y", "score": "s", "time": "t", "id": "id", "weight": "w", "cluster": "customer"},
        "segments": ["g"],
        "windows": "quarter",
        "features": ["amount", "country"],
        "slice_search": True,
        "policy": {"positive_class": 1, "threshold": 0.3},
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(values | config))
    return rocreport.run(directory / "config.yaml", out=out, as_of=AS_OF, formats=[])


def write_dataset(directory, name, rows):
    frames, config = split_late_labels(rows.with_columns(customer=pl.int_range(pl.len()) % (rows.height // 2)))
    frames["now"].write_parquet(directory / f"{name}.parquet", row_group_size=2000)
    frames["now.labels"].write_parquet(directory / f"{name}-labels.parquet")
    labels = config["datasets"]["now"]["labels"] | {"path": f"{name}-labels.parquet"}
    return {"path": f"{name}.parquet", "labels": labels}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    directory = tmp_path_factory.mktemp("diagnosis")
    then = make_rows(8000, 0).with_columns(pl.col("t").dt.offset_by("-1y"))
    now = shuffle_labels(make_rows(12_000, 1, (0.2, 0.3, 0.5)), pl.col("country") == "FR")
    datasets = {"then": write_dataset(directory, "then", then), "now": write_dataset(directory, "now", now)}
    expected = run_datasets(directory, datasets, baseline="then")
    assert all(expected.tables[name].height for name in TABLES)
    run_datasets(directory, {"then": datasets["then"]}, out=directory / "saved")
    return directory, datasets, expected


def assert_tables_equal(result, expected):
    for name in TABLES:
        assert_frame_equal(result.tables[name], expected.tables[name], rel_tol=1e-6, abs_tol=1e-9)


def test_a_saved_baseline_gives_the_same_tables(scenario):
    directory, datasets, expected = scenario
    assert_tables_equal(run_datasets(directory, {"now": datasets["now"]}, baseline={"run": "saved"}), expected)


@pytest.mark.parametrize("engine", [{"memory_limit": "3MB"}, {"memory_limit": "6MB", "dask": "local"}])
def test_chunks_give_the_same_tables(scenario, engine):
    directory, datasets, expected = scenario
    assert_tables_equal(run_datasets(directory, datasets, baseline="then", engine=engine), expected)


def test_a_saved_baseline_provides_the_delays_for_a_dataset_without_mature_rows(scenario):
    directory, datasets, _ = scenario
    june = datasets["now"] | {"period": {"from": "2026-06-01"}}
    estimates = run_datasets(directory, {"now": june}, baseline={"run": "saved"}).estimates
    row = estimates.filter(method="early_labels", segment="overall", metric="positive_rate").row(0, named=True)
    assert row["lower"] < make_rows(12_000, 1, (0.2, 0.3, 0.5))["y"].mean() < row["upper"]


def test_a_plain_run_imports_no_method():
    code = (
        "import sys, polars, rocreport;"
        "rocreport.evaluate(polars.DataFrame({'y': [0, 1], 's': [0.1, 0.9]}), label='y', score='s', positive_class=1);"
        "print(*sorted(name for name in sys.modules if name.startswith('rocreport.diagnosis.')))"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert modules == ["rocreport.diagnosis.context", "rocreport.diagnosis.pipeline"]
