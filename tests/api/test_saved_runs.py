"""verify, diff and render."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from rocreport.storage.output_directory import publish_files
from rocreport.storage.serialization import load_run, serialize_result
from tests.project.job import RESTATED, SCORES, read_directory, run_command


@pytest.fixture(autouse=True)
def _finished_run(job):
    assert run_command("run", job, "--out", "out").code == 0


def test_an_untouched_run_verifies():
    digest = json.loads(Path("out/summary.json").read_text())["digest"]
    completed = run_command("verify", "out")
    assert completed.code == 0
    assert completed.out.endswith(f"files match the manifest. The numbers were not computed again.\nDigest: {digest}\n")
    assert "The data gives the same numbers again." in run_command("verify", "out", "--recompute").out


def test_changed_and_missing_files():
    Path("out/summary.json").write_text("{}")
    Path("out/curves.parquet").unlink()
    completed = run_command("verify", "out")
    assert completed.code == 4
    assert completed.out == "out does not verify:\n  curves.parquet is missing.\n  summary.json was changed.\n"
    checked = run_command("check", "out")
    assert checked.code == 1
    assert checked.err == "out/summary.json is missing or was changed after the run. Restore it, or run again.\n"


def test_a_report_that_the_run_did_not_write_and_a_lost_manifest():
    Path("out/report.pdf").touch()
    Path("out/notes.txt").touch()
    assert run_command("verify", "out").out == "out does not verify:\n  report.pdf was not written by this run.\n"
    Path("out/manifest.json").write_text("{")
    assert run_command("verify", "out").out == "out does not verify:\n  manifest.json is missing or damaged.\n"


def raise_gini(metrics):
    return metrics.with_columns(pl.col("value") + pl.when(metric="gini", segment_by="overall").then(1e-7).otherwise(0))


def test_an_edit_with_a_new_hash_breaks_the_digest():
    old = hashlib.sha256(Path("out/metrics.parquet").read_bytes()).hexdigest()
    raise_gini(pl.read_parquet("out/metrics.parquet")).write_parquet("out/metrics.parquet")
    new = hashlib.sha256(Path("out/metrics.parquet").read_bytes()).hexdigest()
    Path("out/manifest.json").write_text(Path("out/manifest.json").read_text().replace(old, new))
    completed = run_command("verify", "out")
    assert (completed.code, completed.out.splitlines()[1]) == (
        4,
        "  The results and settings do not give the digest that the manifest states.",
    )


def test_only_a_recompute_finds_an_edit_that_is_consistent():
    saved = load_run(Path("out"))
    edited = replace(saved.result, metrics=raise_gini(saved.result.metrics))
    publish_files(
        Path("out"),
        saved.manifest.model_copy(update={"digest": edited.digest}).add_checksums(serialize_result(edited)),
    )
    assert run_command("verify", "out").code == 0
    completed = run_command("verify", "out", "--recompute")
    assert completed.code == 4
    assert f"metrics.parquet differs in 1 of {edited.metrics.height} rows." in completed.out


def test_a_recompute_names_changed_data():
    Path("scores.csv").write_text(SCORES.replace("row-a", "row-z"))
    completed = run_command("verify", "out", "--recompute")
    assert completed.code == 4
    assert completed.out == "out does not verify:\n  scores.csv of the dataset current is not what the run read.\n"


def test_a_recompute_uses_the_saved_config_wherever_things_have_moved(job):
    run_command("run", job, "--out", "out", "--set", "policy.threshold=0.35")
    shutil.copytree("out", "archive/2026/out")
    assert run_command("verify", "archive/2026/out", "--recompute").code == 0

    Path("moved").mkdir()
    for name in ("out", "config.yaml", "scores.csv"):
        shutil.move(name, "moved")
    assert run_command("verify", "moved/out", "--recompute").code == 0
    lost = run_command("verify", "archive/2026/out", "--recompute")
    assert (lost.code, lost.err.splitlines()[0]) == (
        3,
        "The run's data cannot be read again. If it has moved, give --config.",
    )
    elsewhere = ["verify", "archive/2026/out", "--config", "moved/config.yaml"]
    assert run_command(*elsewhere).code == 4
    assert run_command(*elsewhere, "--set", "policy.threshold=0.35").code == 0


def test_diff_of_a_run_with_itself():
    completed = run_command("diff", "out", "out")
    assert (completed.code, completed.out) == (
        0,
        "Verdict: warn in both\nThe inputs, the config and the numbers are the same.\n",
    )


def test_diff_shows_what_late_labels_and_a_new_policy_changed(job):
    Path("scores.csv").write_text(RESTATED)
    gates = "policy.gates=[{metric: roc_auc, min: 0.85}, {metric: flag_rate, max: 0.1}]"
    run_command("run", job, "--out", "later", "--as-of", "2026-04-30", "--set", gates)
    lines = run_command("diff", "out", "later").out.splitlines()
    assert lines[0] == "Verdict: warn -> fail"
    assert {
        "  current: scores.csv: other content",
        '  as_of: "2026-03-31" -> "2026-04-30"',
        "  policy.gates.0.min: 0.8 -> 0.85",
        "  current.labels.fraud: 3 -> 4",
        "  flag_rate [current, score]: not checked -> fail",
        "  positives [current, score]: 3 -> 4",
        "  roc_auc [current, score]: 0.8333 -> 1",
    } <= set(lines)
    assert lines[-1].startswith("  ... and ")
    everything = run_command("diff", "out", "later", "--all").out
    assert "  roc_auc [current, score, region = west]: 0.5 -> 1\n" in everything
    assert "region = east" not in everything


def test_render_gives_the_runs_own_report_without_the_rows(job):
    run_command("run", job, "--out", "direct", "--format", "html", "--set", "report.language=ja")
    Path("scores.csv").unlink()
    job.unlink()
    assert run_command("render", "out", "--out", "ja", "--format", "html", "--language", "ja").code == 0
    assert read_directory("ja") | {"manifest.json": b""} == read_directory("direct") | {"manifest.json": b""}
    assert run_command("verify", "ja").out.splitlines()[1] == run_command("verify", "out").out.splitlines()[1]


def test_render_changes_no_result():
    completed = run_command("render", "out", "--out", "other", "--set", "policy.threshold=0.1")
    assert completed.code == 2
    assert completed.err == "--set: a finished run takes only `report.*` keys. For any other, run it again.\n"
    for key in ("mistakes=5", "positive_rates=1%"):
        assert (
            "the digest covers this key" in run_command("render", "out", "--out", "other", "--set", f"report.{key}").err
        )


@pytest.mark.parametrize("command", [["check"], ["verify"], ["diff", "out"], ["render", "--out", "a"]])
def test_a_directory_that_holds_no_run(command):
    completed = run_command(*command, "nope")
    assert completed.code == 2
    assert completed.err == "nope holds no finished run: it has no manifest.json that `rocreport run` wrote.\n"
