"""Output directories and history that a released format wrote still open. The fixtures hold synthetic data."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import rocreport
from rocreport.messages import TEMPLATES
from rocreport.results.reasons import get_reason
from rocreport.storage.manifest import hash_file
from rocreport.storage.serialization import load_run
from tests.project.job import RESTATED, read_directory, run_command

FIXTURES = sorted(path.name for path in Path(__file__).parent.glob("format-*"))


def enter_fixture(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(name), tmp_path / "old"))
    return json.loads(Path("out/summary.json").read_text())


@pytest.fixture(params=FIXTURES)
def stored_summary(request, tmp_path, monkeypatch):
    return enter_fixture(request.param, tmp_path, monkeypatch)


def test_it_checks_and_verifies_under_the_signed_digest_without_being_rewritten(stored_summary):
    files = read_directory(Path())
    assert run_command("check", "out").code == stored_summary["exit_code"]
    for options in ([], ["--recompute"]):
        verified = run_command("verify", "out", *options)
        assert verified.code == 0, verified.out
        assert stored_summary["digest"] in verified.out
    assert read_directory(Path()) == files


@pytest.mark.parametrize("language", ["en", "ja"])
def test_it_renders_under_the_signed_digest(stored_summary, language):
    formats = "html,xlsx,junit,prometheus"
    rendered = run_command("render", "out", "--out", "new", "--format", formats, "--language", language)
    assert rendered.code == 0, rendered.err
    assert stored_summary["digest"] in Path("new/report.html").read_text(encoding="utf-8")
    assert stored_summary["digest"] in run_command("verify", "new").out
    assert "the numbers are the same" in run_command("diff", "out", "out").out


def test_every_stored_sentence_gets_a_defined_code(stored_summary):
    result = load_run(Path("out")).result
    reasons = [get_reason(row) for table in (result.metrics, result.gates) for row in table.iter_rows(named=True)]
    stored = [entry for dataset in result.summary.datasets for entry in (*dataset.row_counts, *dataset.passed_checks)]
    messages = [*filter(None, reasons), *(entry.to_message() for entry in (*stored, *result.findings))]
    assert {message.code for message in messages} <= TEMPLATES.keys()
    assert all(message.format_text() for message in messages)
    assert [dataset.excluded for dataset in result.summary.datasets] == [
        dataset["excluded"] for dataset in stored_summary["datasets"]
    ]


def test_an_edit_with_a_new_checksum_breaks_the_signed_digest(stored_summary):
    metrics, manifest = Path("out/metrics.parquet"), Path("out/manifest.json")
    checksum = hash_file(metrics)
    pl.read_parquet(metrics).with_columns(pl.col("value") + 1e-9).write_parquet(metrics)
    manifest.write_text(manifest.read_text().replace(checksum, hash_file(metrics)))
    assert run_command("verify", "out").code == 4


@pytest.mark.parametrize("name", [name for name in FIXTURES if name[-1].isdigit()])
def test_it_serves_as_a_baseline_and_as_history(name, tmp_path, monkeypatch):
    enter_fixture(name, tmp_path, monkeypatch)
    Path("scores.csv").write_text(RESTATED)
    gate = "policy.gates={metric: roc_auc, min: 0.8, consecutive: 2}"
    overrides = ["history=history", "baseline.run=out", gate]
    result = rocreport.run("config.yaml", "new", as_of="2026-04-30", overrides=overrides)
    assert result.trend.filter(metric="roc_auc")["value"].to_list() == pytest.approx([5 / 6, 1])
    assert result.summary.records[0].metrics["roc_auc_change"] == pytest.approx(1 / 6)
    assert "roc_auc [current, score]: 0.8333 -> 1" in run_command("diff", "out", "new").out
    assert run_command("run", "config.yaml", "--out", "out").code == 0


def test_a_windowed_version_1_history_continues(tmp_path, monkeypatch):
    enter_fixture("format-1-monitoring", tmp_path, monkeypatch)
    result = rocreport.run("config.yaml", "out", as_of="2026-05-15")
    trend = result.trend.filter(metric="roc_auc", dataset="current", model="old")
    assert trend["as_of"].cast(pl.String).to_list() == ["2026-03-31", "2026-04-30", "2026-05-15"]
