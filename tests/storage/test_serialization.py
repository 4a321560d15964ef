"""The files of a run."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from prometheus_client.parser import text_string_to_metric_families

import rocreport
from rocreport.storage.serialization import load_run
from tests.project.job import SCORES, read_directory, run_command, write_job

SPECIAL_CHARACTERS = 'a "b" <c> & \\n\n\x07 大阪'


def test_the_directory_holds_the_result(job):
    result = rocreport.run(job, "out")
    files = read_directory("out")
    assert {"metrics.parquet", "curves.parquet", "gates.parquet", "segments.csv", "summary.json"} < files.keys()
    assert not {"report.html", "mistakes.parquet", "trend.parquet"} & files.keys()

    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["outputs"] == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    assert manifest["inputs"] == {
        "current": [{"name": "scores.csv", "sha256": hashlib.sha256(SCORES.encode()).hexdigest()}]
    }
    assert manifest["config_files"] == [{"name": "config.yaml", "sha256": hashlib.sha256(job.read_bytes()).hexdigest()}]
    assert (manifest["format_version"], manifest["versions"]["polars"]) == (2, pl.__version__)
    assert manifest["config"]["uncertainty"]["confidence"] == 0.95

    summary = json.loads(files["summary.json"], parse_constant=pytest.fail)
    jsonschema.validate(summary, json.loads(run_command("schema", "summary").out))
    assert summary["records"][0]["metrics"]["roc_auc"] == pytest.approx(5 / 6)

    loaded = load_run(Path("out")).result
    assert (loaded.summary, loaded.digest) == (result.summary, summary["digest"])
    for name, table in result.tables.items():
        assert_frame_equal(loaded.tables[name], table, check_exact=True)


def test_the_same_inputs_give_the_same_bytes_anywhere(job):
    rocreport.run(job, "out", formats=["html", "junit", "prometheus", "xlsx"])
    rocreport.run(write_job(Path("other place")).absolute(), "a/b", formats="html,junit,prometheus,xlsx")
    assert read_directory("out") | {"manifest.json": b""} == read_directory("a/b") | {"manifest.json": b""}


def test_without_out_nothing_is_written(job):
    mapping = {
        "datasets": {"current": "scores.csv"},
        "columns": {"label": "outcome", "score": "score"},
        "policy": {"positive_class": "fraud"},
        "history": "history",
    }
    assert rocreport.run(mapping).verdict == "pass"
    assert sorted(path.name for path in Path().iterdir()) == ["config.yaml", "scores.csv"]


def test_row_ids_appear_only_in_the_side_file_and_on_request(job):
    def list_files_with_ids():
        texts = {
            name: pl.read_parquet(content).write_csv().encode() if name.endswith(".parquet") else content
            for name, content in read_directory("out").items()
        }
        return [name for name, text in texts.items() if b"row-d" in text]

    rocreport.run(job, "out", formats="html,junit,prometheus", overrides=["report.mistakes=3"])
    assert list_files_with_ids() == ["mistakes.parquet"]
    rocreport.run(job, "out")
    assert list_files_with_ids() == []


def test_secrets_reach_no_file_and_still_allow_a_recompute(job, monkeypatch):
    with closing(sqlite3.connect("scores.db")) as database, database:
        database.execute("create table t (id, outcome, score, region)")
        database.executemany("insert into t values (?, ?, ?, ?)", pl.read_csv("scores.csv").rows())
    monkeypatch.setenv("PHRASE", "hush-hush")
    sql = "{sql: {uri: 'sqlite:///scores.db', query: \"select * from t where id != '${PHRASE}'\"}}"
    job.write_text(job.read_text().replace("scores.csv", sql))
    rocreport.run(job, "out", formats="html,junit,prometheus")
    assert not [name for name, content in read_directory("out").items() if b"hush" in content]
    assert run_command("verify", "out", "--recompute").code == 0


def test_an_earlier_run_is_a_baseline_without_its_rows(job):
    rocreport.run(job, "2026/run")
    Path("scores.csv").write_text(SCORES.replace("row-d,ok", "row-d,fraud"))
    result = rocreport.run(job, "out", overrides=["baseline.run=./{as_of:%Y}/run"])
    change = result.metrics.filter(metric="roc_auc_change", segment_by="overall")["value"].item()
    assert change == pytest.approx(1 / 6)
    shutil.rmtree("2026")
    with pytest.raises(rocreport.ConfigError, match=r"overrides: baseline\.run: 2026 holds no finished run"):
        rocreport.run(job, overrides=["baseline.run=2026"])


def test_a_newer_format_is_refused(job):
    rocreport.run(job, "out")
    file = Path("out/manifest.json")
    file.write_text(file.read_text().replace('"format_version": 2', '"format_version": 3'))
    for command in (["check", "out"], ["run", job, "--out", "out"]):
        assert run_command(*command).err == "out is in format 3, which a newer rocreport wrote. Upgrade rocreport.\n"


@pytest.fixture
def exported(job):
    gates = [
        {"metric": "roc_auc", "min": 0.9, "name": SPECIAL_CHARACTERS},
        {"metric": "ks", "min": 0.1, "over": "segments"},
    ]
    overrides = [f"title={SPECIAL_CHARACTERS}", f"policy.gates={json.dumps(gates)}"]
    rocreport.run(job, "out", formats="junit,prometheus", overrides=overrides)


@pytest.mark.usefixtures("exported")
def test_junit():
    root = ElementTree.parse("out/junit.xml").getroot()
    assert root.attrib == {
        "name": SPECIAL_CHARACTERS.replace("\x07", "\ufffd"),
        "tests": "5",
        "failures": "1",
        "errors": "3",
        "skipped": "0",
    }
    assert root.find(".//failure").get("message") == "fail: roc_auc is 0.8333, min 0.9 (beyond the bound)"
    assert [case.get("name") for case in root[2]] == [f"current, score, region = {r}: min" for r in ("east", "west")]


@pytest.mark.usefixtures("exported")
def test_prometheus():
    families = text_string_to_metric_families(Path("out/metrics.prom").read_text(encoding="utf-8"))
    samples = [sample for family in families for sample in family.samples]
    assert {sample.labels.pop("report") for sample in samples} == {SPECIAL_CHARACTERS}
    assert len({sample.labels.pop("model_name") for sample in samples}) == 1
    values = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert len(values) == len(samples)
    assert values["rocreport_exit_code",] == 4
    assert values["rocreport_as_of_timestamp_seconds",] == 1_774_915_200
    assert values["rocreport_gate_checks", SPECIAL_CHARACTERS, "fail"] == values["rocreport_verdict", "fail"] == 1
    assert values["rocreport_metric", "current", "roc_auc", "score"] == pytest.approx(5 / 6)
