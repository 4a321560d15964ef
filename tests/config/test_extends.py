"""`extends`, in a config and in a policy."""

import hashlib
import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import rocreport
from rocreport import ConfigError
from rocreport.config import build_config, load_config
from tests.project.job import SCORES, run_command

SHARED_POLICY = """\
fpr_limit: 25%
threshold: {choose_on: current, rule: fpr_limit, assurance: 0.5}
gates:
  - {name: discrimination, metric: roc_auc, min: 0.7, evidence: observed}
  - {metric: ks, min: 0.3}
  - {metric: ks, min: 0.2, over: segments}
waivers: {gate: ks, owner: Risk, reason: Retraining, until: 2026-06-30}
"""
BASE_CONFIG = """\
as_of: 2026-03-31
datasets: {current: {path: base.csv, missing: exclude}}
columns: {label: outcome, score: score, id: id}
segments: [region]
policy: policy.yaml
report: {formats: none, model: {owner: Risk}}
"""


@pytest.fixture(autouse=True)
def shared_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shared").mkdir()
    Path("model").mkdir()
    Path("shared/policy.yaml").write_text(SHARED_POLICY)
    Path("shared/base.yaml").write_text(BASE_CONFIG)
    Path("shared/base.csv").write_text(SCORES)


def load_child(text="", policy="", overrides=()):
    """Load model/config.yaml, which extends shared/base.yaml with `text` and the flow-style keys in `policy`."""
    lines = ["extends: ../shared/base.yaml", f"policy: {{positive_class: fraud, {policy}}}", text]
    Path("model/config.yaml").write_text("\n".join(lines))
    return load_config(Path("model/config.yaml"), overrides)


def capture_child_error(*arguments, **options):
    with pytest.raises(ConfigError) as caught:
        load_child(*arguments, **options)
    return str(caught.value)


def test_the_merged_config_equals_one_written_out():
    merged = load_child(
        "datasets: {current: own.csv}\nColumns: {Score: p}\nreport: {model: {name: a}}\nsegments: [plan]",
        "FPR-limit: 10%, threshold: {assurance: 0.9}",
    )
    expected = yaml.safe_load(BASE_CONFIG) | {
        "datasets": {"current": {"path": "own.csv", "missing": "exclude"}},
        "columns": {"label": "outcome", "score": "p", "id": "id"},
        "segments": ["plan"],
        "report": {"formats": "none", "model": {"owner": "Risk", "name": "a"}},
        "policy": yaml.safe_load(SHARED_POLICY)
        | {
            "positive_class": "fraud",
            "fpr_limit": 0.1,
            "threshold": {"choose_on": "current", "rule": "fpr_limit", "assurance": 0.9},
        },
    }
    assert merged.model_dump() == build_config(expected).model_dump()


@pytest.mark.parametrize(
    ("gates", "expected_bounds"),
    [
        ("{name: discrimination, min: 0.8}", [0.8, 0.3, 0.2]),
        ("{metric: KS, min: 0.4}", [0.7, 0.4, 0.2]),
        ("{name: ks over segments, min: 0.1}", [0.7, 0.3, 0.1]),
        ("{metric: roc_auc, min: 0.6}", [0.7, 0.3, 0.2, 0.6]),
        ("{name: stricter, metric: ks, min: 0.5}", [0.7, 0.3, 0.2, 0.5]),
        ("{metric: ks, min: 0.1, over: region}", [0.7, 0.3, 0.2, 0.1]),
        ("[]", [0.7, 0.3, 0.2]),
        ("", [0.7, 0.3, 0.2]),
    ],
)
def test_gates_merge_by_name(gates, expected_bounds):
    merged_gates = load_child(policy=f"gates: {gates}").policy.gates
    assert [gate.min for gate in merged_gates] == expected_bounds
    assert (merged_gates[0].metric, merged_gates[0].evidence) == ("roc_auc", "observed")


def test_an_ambiguous_gate_merge_is_rejected():
    assert capture_child_error(policy="gates: [{metric: ks, min: 0.4}, {metric: ks, max: 0.9}]").endswith(
        "so the merge is ambiguous. Give each of them a distinct `name`."
    )
    Path("shared/policy.yaml").write_text("gates:\n- {metric: ks, min: 0.3}\n- {metric: ks, max: 0.9}")
    assert "the gates at shared/policy.yaml:2, shared/policy.yaml:3" in capture_child_error(
        policy="gates: {metric: ks, min: 0.4}"
    )


def test_waivers_are_concatenated_and_a_file_inherited_twice_counts_once():
    waiver = "waivers: {gate: discrimination, owner: Fraud, reason: New data, until: 2026-04-30}"
    policy = load_child(policy=f"extends: ../shared/policy.yaml, {waiver}").policy
    assert [waiver.owner for waiver in policy.waivers] == ["Risk", "Fraud"]
    assert len(policy.gates) == 3


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        ("0.5", 0.5),
        ("{score: 0.4}", {"score": 0.4}),
        ("{choose_on: current, rule: youden}", {"choose_on": "current", "rule": "youden"}),
    ],
)
def test_another_form_of_threshold_replaces_the_inherited_one(threshold, expected):
    assert load_child(policy=f"threshold: {threshold}").policy.model_dump(exclude_none=True)["threshold"] == expected


def test_null_and_alternative_keys_remove_inherited_values():
    config = load_child("datasets: {current: null, other: b.csv}\ncolumns: {label: null}", "threshold: null")
    assert (list(config.datasets), config.columns.label, config.policy.threshold) == (["other"], None, None)
    dataset = load_child("datasets: {current: {sql: {uri: 'sqlite:///a.db', query: q}}}").datasets["current"]
    assert (dataset.path, dataset.sql.uri.get_secret_value(), dataset.missing) == ((), "sqlite:///a.db", "exclude")


def test_a_path_is_relative_to_the_file_that_contains_it(monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    Path("shared/base.yaml").write_text(
        BASE_CONFIG.replace(
            "{current: {path: base.csv, missing: exclude}}",
            "\n  current: [a.csv, '${DATA}/b.csv', s3://bucket/c.csv, ~/d.csv]"
            "\n  table: {sql: {uri: 'sqlite:///a.db', query: q}}"
            "\n  warehouse: {sql: {driver: duckdb, uri: a.duckdb, query: q}}",
        )
        + "history: history\nbaseline: {run: approved}"
    )
    config = load_child("datasets: {own: own.csv}", overrides=["datasets.current.missing=exclude", "history=h"])
    assert config.datasets["current"].path == ("../shared/a.csv", "/data/b.csv", "s3://bucket/c.csv", "~/d.csv")
    assert config.datasets["table"].sql.uri.get_secret_value() == "sqlite:///../shared/a.db"
    assert config.datasets["warehouse"].sql.uri.get_secret_value() == "../shared/a.duckdb"
    assert (config.datasets["own"].path, config.baseline.run, config.history) == (
        ("own.csv",),
        "../shared/approved",
        "h",
    )


def test_an_error_names_the_file_that_has_the_mistake():
    Path("shared/policy.yaml").write_text(SHARED_POLICY.replace("min: 0.2", "min: low"))
    Path("shared/base.yaml").write_text(BASE_CONFIG.replace("id: id", "idd: id"))
    assert capture_child_error(policy="gates: {name: discrimination, max: high}").splitlines()[1:] == [
        "  shared/base.yaml:3: columns.idd: is not a known key. Did you mean `id`?",
        "  model/config.yaml:2: policy.gates.0.max: must be a number, such as 0.05 or 5%.",
        "  shared/policy.yaml:6: policy.gates.2.min: must be a number, such as 0.05 or 5%.",
    ]


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        (
            "base",
            "extends: ../model/config.yaml",
            "shared/base.yaml:1: extends: the files form a cycle: "
            "model/config.yaml -> shared/base.yaml -> model/config.yaml.",
        ),
        (
            "policy",
            "extends: ./policy.yaml",
            "shared/policy.yaml:1: policy.extends: the files form a cycle: shared/policy.yaml -> shared/policy.yaml.",
        ),
        ("base", "extends: a.yaml", "shared/base.yaml:1: extends: Cannot read shared/a.yaml: No such file"),
        ("base", "extends: [a.yaml, b.yaml]", "shared/base.yaml:1: extends: must be the name of one file."),
        ("base", "extends: base.csv", "shared/base.csv: Not a config"),
        ("base", "extend: a.yaml", "shared/base.yaml:1: extend: is not a known key. Did you mean `extends`?"),
        ("base", "extends: ${UNSET_NAME}", "shared/base.yaml:1: extends: the environment variable UNSET_NAME"),
    ],
)
def test_invalid_extends(file, line, message):
    path = Path(f"shared/{file}.yaml")
    path.write_text(f"{line}\n{path.read_text()}")
    assert capture_child_error().startswith(message)


def test_a_long_chain_is_rejected():
    for index in range(12):
        Path(f"shared/{index}.yaml").write_text(f"extends: {index + 1}.yaml")
    assert "may have at most 10 files" in capture_child_error(policy="extends: ../shared/0.yaml")


def test_the_manifest_hashes_every_file_and_the_run_recomputes():
    load_child(policy="threshold: 0.5")
    assert rocreport.run("model/config.yaml", "out").summary.records[0].metrics["roc_auc"] == pytest.approx(5 / 6)
    recorded = {
        file["name"]: file["sha256"] for file in json.loads(Path("out/manifest.json").read_text())["config_files"]
    }
    names = ["config.yaml", "../shared/base.yaml", "../shared/policy.yaml"]
    assert recorded == {name: hashlib.sha256(Path("model", name).read_bytes()).hexdigest() for name in names}
    assert run_command("verify", "out", "--recompute").code == 0


def test_the_json_schema_accepts_a_partial_config_only_with_extends():
    validator = jsonschema.Draft202012Validator(json.loads(run_command("schema").out))
    policy = {"extends": "policy.yaml", "gates": [{"name": "discrimination", "min": 0.8}]}
    assert validator.is_valid({"extends": "base.yaml", "policy": policy})
    assert not validator.is_valid({"policy": policy})
