"""Whatever a reader relies on, `verify` or the digest shows a change to it, even with the checksums updated."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rocreport
from rocreport.api.verification import verify_run
from rocreport.errors import RocreportError
from rocreport.storage.manifest import hash_file
from tests.builders import make_synthetic_data, run_config
from tests.project.job import SCORES, run_command

WAIVER = {"gate": "roc_auc", "owner": "Risk", "reason": "Retraining", "until": "2027-06-30"}


def update_checksum(file):
    manifest_file = file.with_name("manifest.json")
    manifest = json.loads(manifest_file.read_text())
    manifest["outputs"][file.name] = hash_file(file)
    manifest_file.write_text(json.dumps(manifest))


def change_value(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, date):
        return value + timedelta(1)
    if isinstance(value, str):
        return value[:-1] + ("1" if value[-1:] != "1" else "2")
    return value + 1 if isinstance(value, int) else 0.25 if value == 0 or abs(value) > 1e300 else value * (1 - 1e-15)


def iter_leaves(parent):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(value, dict | list):
            yield from iter_leaves(value)
        elif value is not None:
            yield parent, key


def is_detected(directory):
    try:
        return bool(verify_run(directory).problems)
    except RocreportError:
        return True


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    gates = [{"metric": "roc_auc", "min": 0.95}, {"metric": "psi", "max": 0.2, "over": "segments"}]
    run_config(
        directory,
        {"then": make_synthetic_data(300), "now": make_synthetic_data(300, seed=1)},
        sources={"then": "then.parquet", "now": {"path": "now.parquet", "where": {"plan": "a"}}},
        out=directory / "out",
        baseline="then",
        segments=["region"],
        policy={"threshold": 0.5, "fpr_limit": 0.3, "gates": gates, "waivers": [WAIVER]},
        report={"model": {"name": "Churn", "version": "3", "owner": "Growth"}},
    )
    assert not is_detected(directory / "out")
    return directory / "out"


@settings(max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_table_value(saved_run, tmp_path_factory, data):
    directory = Path(shutil.copytree(saved_run, tmp_path_factory.mktemp("edited") / "out"))
    file = directory / data.draw(st.sampled_from(sorted(path.name for path in directory.glob("*.parquet"))))
    table = pl.read_parquet(file)
    column = data.draw(st.sampled_from([column.name for column in table if column.count()]))
    row = data.draw(st.sampled_from(table[column].is_not_null().arg_true().to_list()))
    table[row, column] = change_value(table[row, column])
    table.write_parquet(file)
    update_checksum(file)
    assert is_detected(directory)


def test_every_policy_value_filter_and_identity_field(saved_run, tmp_path):
    file = shutil.copytree(saved_run, tmp_path / "out") / "manifest.json"
    manifest = json.loads(file.read_text())
    config = manifest["config"]
    covered = [config["policy"], config["report"]["model"], config["datasets"]["now"]["where"], manifest["inputs"]]
    leaves = list(iter_leaves(covered))
    assert len(leaves) > 20
    for parent, key in leaves:
        original, parent[key] = parent[key], change_value(parent[key])
        file.write_text(json.dumps(manifest))
        assert is_detected(file.parent), (key, original)
        parent[key] = original


def test_an_edited_waiver_is_neither_verified_nor_rendered(saved_run, tmp_path):
    file = shutil.copytree(saved_run, tmp_path / "out") / "manifest.json"
    file.write_text(file.read_text().replace('"owner": "Risk"', '"owner": "Board"'))
    assert run_command("verify", file.parent).code == 4
    assert "it was edited" in run_command("render", file.parent, "--out", tmp_path / "new").err


def test_render_keeps_the_model_and_changes_only_the_second_hash(saved_run, tmp_path):
    arguments = ["render", saved_run, "--out", tmp_path, "--format", "none", "--set"]
    refused = run_command(*arguments, "report.model.name=other")
    assert (refused.code, "the digest covers this key" in refused.err) == (2, True)
    assert run_command(*arguments, "report.comments=Approved").code == 0
    before, after = (json.loads((directory / "manifest.json").read_text()) for directory in (saved_run, tmp_path))
    assert before["digest"] == after["digest"]
    assert before["presentation_hash"] != after["presentation_hash"]


def test_a_recompute_finds_a_figure_edited_in_the_html(job):
    rocreport.run(job, "out", formats="html")
    report = Path("out/report.html")
    report.write_text(report.read_text().replace("0.833", "0.933"))
    update_checksum(report)
    verified = run_command("verify", "out", "--recompute")
    assert (verified.code, "report.html is not what the run's tables render to" in verified.out) == (4, True)

    manifest = Path("out/manifest.json")
    manifest.write_text(manifest.read_text().replace('"jinja2": "', '"jinja2": "0.'))
    assert "Not checked: report.html" in run_command("verify", "out", "--recompute").out


def test_a_recompute_ignores_a_file_that_joined_the_glob_later(job):
    rocreport.run(job, "out", overrides=["datasets.current=scores*.csv"])
    Path("scores-later.csv").write_text(SCORES.replace("row-", "later-"))
    assert run_command("verify", "out", "--recompute").code == 0


def test_a_run_keeps_file_modes_and_stops_at_an_edited_file(job):
    rocreport.run(job, "out")
    Path("out/segments.csv").chmod(0o600)
    rocreport.run(job, "out", overrides=["policy.threshold=0.35"])
    assert Path("out/segments.csv").stat().st_mode & 0o777 == 0o600
    Path("out/segments.csv").write_text("annotated")
    assert run_command("run", job, "--out", "out").code == 2
    assert Path("out/segments.csv").read_text() == "annotated"
