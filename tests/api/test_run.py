"""`run` with frames and override mappings, `load` and `Result.save`."""

import inspect
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rocreport
from tests.project.job import RESTATED, read_directory, run_command

pytestmark = pytest.mark.usefixtures("job")
LATE_LABELS = "datasets.current.labels={path: labels.csv, unmatched: negative}"


def get_auc(result):
    return result.summary.records[0].metrics["roc_auc"]


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy, pl.DataFrame.to_pandas])
def test_a_frame_gives_the_same_tables_as_its_file(convert):
    from_file = rocreport.run("config.yaml")
    from_frame = rocreport.run("config.yaml", datasets={"current": convert(pl.read_csv("scores.csv"))})
    for name, table in from_file.tables.items():
        assert_frame_equal(from_frame.tables[name], table)


def test_a_frame_replaces_the_source_and_the_manifest_names_no_file():
    frame = pl.read_csv(RESTATED.encode())
    overrides = {"datasets.current.path": "${UNSET_NAME}"}
    assert get_auc(rocreport.run("config.yaml", "out", datasets={"current": frame}, overrides=overrides)) == 1
    assert json.loads(Path("out/manifest.json").read_text())["config"]["datasets"]["current"]["path"] == []
    assert run_command("verify", "out").code == 0
    recomputed = run_command("verify", "out", "--recompute")
    assert (recomputed.code != 0, "--config" in recomputed.err) == (True, True)
    assert get_auc(rocreport.run(rocreport.run("config.yaml").config, datasets={"current": frame})) == 1


def test_late_labels_from_a_frame():
    scores = pl.read_csv("scores.csv")
    labels = scores.filter(outcome="fraud").select("id", "outcome")
    frames = {"current": scores.drop("outcome"), "current.labels": labels.to_pandas().set_index("id")}
    assert get_auc(rocreport.run("config.yaml", datasets=frames, overrides=LATE_LABELS)) == pytest.approx(5 / 6)


def test_a_config_without_datasets_takes_them_from_the_frames():
    config = {
        "columns": {"label": "outcome", "score": "score"},
        "baseline": "old",
        "policy": {"positive_class": "fraud"},
    }
    result = rocreport.run(config, datasets={"old": pl.read_csv("scores.csv"), "new": pl.read_csv(RESTATED.encode())})
    assert result.metrics.filter(metric="roc_auc_change", dataset="new")["value"].item() == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": {"curent": {}}}, "datasets: the config has no dataset `curent`. Did you mean `current`?"),
        ({"datasets": {"current.labels": {}}}, "datasets: the frame `current.labels` needs `datasets.current.labels."),
        ({"datasets": pl.DataFrame()}, "datasets: must be a mapping from names to frames"),
        ({"datasets": {"current": {}}, "depfile": "out.d"}, "depfile: make cannot watch the frames"),
        ({"overrides": {"policy.fpr_limit": 5}}, "overrides: policy.fpr_limit: must be at most 1."),
        ({"overrides": {"segments": ["region", None]}}, "overrides: segments.1: has no value."),
        ({"formats": "docx"}, "formats takes any of html,"),
    ],
)
def test_errors_name_arguments(arguments, message):
    with pytest.raises(rocreport.ConfigError) as caught:
        rocreport.run("config.yaml", "out", **arguments)
    assert str(caught.value).startswith(message)


def test_an_override_mapping_takes_python_values_and_keeps_the_other_keys():
    overrides = {"policy": {"threshold": 0.65, "fpr_limit": None}, "policy.gates.0.min": 0.9, "title": "[null]"}
    config = rocreport.run("config.yaml", overrides=overrides).config
    assert (config.policy.threshold, config.policy.fpr_limit, config.title) == (0.65, None, "[null]")
    assert [(gate.metric, gate.min) for gate in config.policy.gates] == [("roc_auc", 0.9)]


def test_save_writes_what_run_writes():
    rocreport.run("config.yaml", "expected", formats="junit")
    rocreport.run("config.yaml").save("saved", formats="junit")
    assert read_directory("saved") == read_directory("expected")


def test_load_and_save_keep_the_tables_and_the_digest():
    result = rocreport.run("config.yaml", "out")
    loaded = rocreport.load("out")
    assert (type(loaded), loaded.digest, loaded.summary) == (rocreport.Result, result.digest, result.summary)
    assert_frame_equal(loaded.metrics, result.metrics)
    loaded.save("copy")
    assert run_command("verify", "copy", "--recompute").out.count(result.digest) == 1


def test_a_version_1_run_loads_and_saves_under_its_digest():
    shutil.copytree(Path(__file__).parents[1] / "storage/format-1", "old")
    rocreport.load("old/out").save("copy", formats=[])
    assert rocreport.load("copy").digest == json.loads(Path("old/out/summary.json").read_text())["digest"]
    assert run_command("verify", "copy").code == 0


def test_a_saved_evaluation_serves_as_a_baseline():
    frame = pl.read_csv(RESTATED.encode())
    options = {"label": "outcome", "score": "score", "positive_class": "fraud", "segments": "region"}
    rocreport.evaluate(frame, as_of="2026-01-31", **options).save("approved", formats=[])
    metrics = rocreport.run("config.yaml", overrides={"baseline.run": "approved"}).metrics
    assert metrics.filter(metric="roc_auc_change", segment="overall")["value"].item() == pytest.approx(-1 / 6)


def test_load_rejects_a_directory_without_a_current_result():
    with pytest.raises(rocreport.ConfigError, match="no finished run"):
        rocreport.load("out")
    rocreport.run("config.yaml", "out")
    run_command("run", "config.yaml", "--out", "out", "--record-error", "--set", "columns.score=absent")
    with pytest.raises(rocreport.DataError, match="The latest run into out stopped without a result"):
        rocreport.load("out")


@pytest.mark.parametrize("function", [rocreport.run, rocreport.evaluate, rocreport.load, rocreport.Result.save])
def test_every_public_parameter_is_documented(function):
    names = inspect.signature(function).parameters.keys() - {"self"}
    assert not [name for name in names if f"{name}: " not in function.__doc__]
