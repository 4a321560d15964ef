"""Errors, the environment, overrides, policy files and limits."""

from pathlib import Path

import pytest

from rocreport import ConfigError, config
from rocreport.config import secrets


def test_all_problems_come_at_once_with_their_lines(capture_error):
    text = """\
datasets:
  current: {pth: scores.csv, missing: exlude}
columns: {label: y, score: s}
policy:
  positive_class: yes
  fpr_limit: 5
  threshold: {choose_on: current, rule: youden, zzz: 1}
  gates:
    - {metric: roc_auc, min: 0.8}
    - {min: high}
"""
    assert capture_error(text=text).splitlines() == [
        "The config has 6 problems:",
        "  config.yaml:2: datasets.current.missing: must be `error` or `exclude`. Did you mean `exclude`?",
        "  config.yaml:2: datasets.current.pth: is not a known key. Did you mean `path`?",
        "  config.yaml:6: policy.fpr_limit: must be at most 1. For a percentage, add the sign: 5%.",
        "  config.yaml:7: policy.threshold.zzz: is not a known key. The keys here are choose_on, rule, assurance, "
        "min_tpr, min_precision, max_flagged, cost.",
        "  config.yaml:10: policy.gates.1.metric: is required.",
        "  config.yaml:10: policy.gates.1.min: must be a number, such as 0.05 or 5%.",
    ]


def test_a_repeated_key_names_both_lines(capture_error):
    text = "policy:\n  fpr_limit: 0.1\n  positive_class: a\n  fpr_limit: 0.2\n"
    assert capture_error(text=text) == "config.yaml:4: policy.fpr_limit: is given twice, on lines 2 and 4. Keep one."


def test_a_key_repeated_in_another_letter_case(capture_error, minimal_config):
    message = capture_error(text=minimal_config.replace("threshold", "FPR_limit"))
    assert message == "config.yaml:5: policy.FPR_limit: repeats the key `fpr_limit`. Keep one."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "config.yaml: Not a config"),
        ("a,b\n1,2\n", "config.yaml: Not a config"),
        ("datasets:\n\tcurrent: a.csv\n", "Indent with spaces, not tabs."),
        ("datasets: {a: {sql: {uri: ${URI}}}}\n", "put a value with ${NAME} in quotes."),
        ('datasets: {a: "C:\\Users\\a.csv"}\n', "use / in paths"),
        ("title:\u00a0Review\n\ndatasets: {}\n", "Retype the no-break spaces"),
        ("title：検証\ndatasets: {}\n", "Use a half-width colon"),
        ("```yaml\ntitle: a\n```\n", "Remove the ``` lines."),
        ("policy: {fpr_limit:0.1}\n", "config.yaml:1: policy.fpr_limit:...: needs a plain colon and a plain space"),
        ("title: Review: March\n", "config.yaml:1: Not valid YAML"),
        ("datasets:\n  a: *.csv\n", "config.yaml:2: Not valid YAML"),
        ("title: Möre\n".encode("cp1252"), "Save the config as UTF-8."),
        ("title: !!python/name:os.getcwd\n", "config.yaml:1: YAML tags are not read."),
        ("title: a\n---\ntitle: b\n", "config.yaml:2: A second document starts here."),
        ("a: &a [*a]\n", "config.yaml:1: An alias refers to an undefined anchor."),
        ("a: " + "[" * 50 + "]" * 50, "Nested more than 20 levels deep."),
        ("a: " + "[" * 100_000, "config.yaml:1: "),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)), "Nested more than 20 levels"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
            "config.yaml:6: More than 100,000 values, aliases included.",
        ),
        ("#" * 1_000_001, "at most 1,000,000 bytes. Is this a data file?"),
    ],
    ids=range(20),
)
def test_invalid_files(capture_error, text, message):
    assert message in capture_error(text=text)


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"Cannot read .*nope\.yaml: No such file or directory\."):
        config.load_config(tmp_path / "nope.yaml")


def test_anchors_and_merges(load_yaml, minimal_config):
    datasets = "a: &base {path: a.csv, missing: exclude}\n  b: {<<: *base, path: b.csv}\n  c: *base"
    loaded = load_yaml("datasets.c.path=c.csv", text=minimal_config.replace("current: scores.csv", datasets))
    datasets = [(*dataset.path, dataset.missing) for dataset in loaded.datasets.values()]
    assert datasets == [("a.csv", "exclude"), ("b.csv", "exclude"), ("c.csv", "exclude")]


def test_the_environment_gives_text_and_never_yaml(load_yaml, monkeypatch):
    monkeypatch.setenv("NAME", "a: [b] ${LIMIT}")
    monkeypatch.setenv("LIMIT", "2%")
    loaded = load_yaml("title=${NAME} $${NAME} ${UNSET_NAME:-x} $5", "policy.fpr_limit=${LIMIT}")
    assert (loaded.title, loaded.policy.fpr_limit) == ("a: [b] ${LIMIT} ${NAME} x $5", 0.02)


def test_an_unset_variable_is_one_problem(capture_error, minimal_config):
    message = "config.yaml:5: policy.fpr_limit: the environment variable UNSET_NAME is not set, or is empty."
    assert capture_error(text=minimal_config.replace("0.05", '"${UNSET_NAME}"')) == message


def test_overrides_reach_into_shorthands_and_lists(load_yaml):
    loaded = load_yaml(
        "datasets.current.missing=exclude",
        "segments.1=[region, plan]",
        "policy.gates=[{metric: ks, min: 0.3}]",
        "policy.gates.0.min=0.4",
        "report.model.name=a=b: c #1",
    )
    assert (loaded.datasets["current"].path, loaded.datasets["current"].missing) == (("scores.csv",), "exclude")
    assert list(loaded.segmentations) == ["region", "region,plan"]
    assert (loaded.policy.gates[0].min, loaded.report.model.name) == (0.4, "a=b: c #1")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.fpr_limit", "--set takes key.path=value, such as --set policy.fpr_limit=0.02."),
        ("polcy.fpr_limit=1%", "--set: polcy: is not a known key. Did you mean `policy`?"),
        ("segments.5=a", "--set: segments.5: the list has 1 entries, indexed from 0."),
        ("segments.a=b", "--set: segments.a: `segments` is a list. Select an entry by its index, starting at 0."),
        ("uncertainty.bootstrap=1e6", "--set: uncertainty.bootstrap: must be at most 100,000."),
        ("engine.memory_limit=2", "--set: engine.memory_limit: needs a unit, such as 2GB or 1.5GB."),
    ],
)
def test_bad_overrides(capture_error, override, message):
    assert capture_error(override) == message


@pytest.mark.parametrize(
    "policy", ["\npositive_class: a\nfpr_limit: {}", "policy:\n positive_class: a\n fpr_limit: {}"]
)
def test_a_policy_in_its_own_file(load_yaml, capture_error, minimal_config, policy):
    text = minimal_config[: minimal_config.index("policy")] + "policy: approved.yaml"
    Path("approved.yaml").write_text(policy.format("1%"))
    loaded = load_yaml("policy.threshold=0.3", text=text)
    assert (loaded.policy.fpr_limit, loaded.policy.threshold) == (0.01, 0.3)
    assert loaded.files == (Path("config.yaml"), Path("approved.yaml"))
    Path("approved.yaml").write_text(policy.format("0"))
    assert capture_error(text=text) == "approved.yaml:3: policy.fpr_limit: must be above 0."
    Path("approved.yaml").unlink()
    assert capture_error(text=text) == "config.yaml:5: policy: Cannot read approved.yaml: No such file or directory."


def test_a_saved_config_loads_again(load_yaml):
    loaded = load_yaml("columns.weight=w", "datasets.current.columns={weight: null, score: s}", "title=$${A}")
    reloaded = config.Config.model_validate(secrets.dump_redacted_config(loaded))
    assert reloaded.model_dump() == loaded.model_dump()
    assert reloaded.resolve_columns(reloaded.datasets["current"]) == loaded.resolve_columns(loaded.datasets["current"])


def test_a_saved_config_holds_no_secret(load_yaml, monkeypatch):
    monkeypatch.setenv("PHRASE", "s3cr3t1")
    loaded = load_yaml(
        "datasets.current={sql: {uri: 'postgresql://u:s3cr3t2@db/x', query: \"select decrypt(a, '${PHRASE}')\"}}",
        "datasets.other={path: 's3://id:s3cr3t3@bucket/a?.csv', storage_options: {aws_secret_access_key: s3cr3t4}}",
        "datasets.signed=s3://bucket/a.csv?X-Amz-Signature=s3cr3t5",
        "engine.dask=tls://u:s3cr3t6@scheduler:8786",
    )
    saved = secrets.dump_redacted_config(loaded)
    assert "s3cr3t" not in str(saved)
    assert saved["datasets"]["current"]["sql"]["query"] == "select decrypt(a, '${PHRASE}')"
    assert secrets.restore_secrets(config.Config.model_validate(saved), loaded).datasets == loaded.datasets


@pytest.mark.parametrize(
    "line",
    [
        "{uri: 'postgresql://u:s3cr3t@db/x",
        "{uri: ['postgresql://u:s3cr3t@db']}",
        "s3cr3t",
        "{uri:postgresql://u:s3cr3t@db}",
    ],
)
def test_errors_quote_no_secret(capture_error, minimal_config, line):
    assert "s3cr3t" not in capture_error(text=minimal_config.replace("scores.csv", f"\n    sql: {line}"))


def test_an_override_can_be_an_empty_list(load_yaml):
    assert load_yaml("report.sign_off=[]").report.sign_off == ()
