"""The commands init and schema, and the global options."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from rocreport import __version__, config
from rocreport.resources import get_resource_directory
from tests.project.job import SCORES, read_directory, run_command

pytestmark = pytest.mark.usefixtures("job")


def test_init_writes_an_example_that_runs_and_overwrites_nothing():
    assert run_command("init", "my demo").out.endswith("  rocreport run 'my demo/config.yaml' --out 'my demo/out'\n")
    written = read_directory("my demo")
    assert written.keys() == {"config.yaml", "data/customers.csv", "Makefile"}
    assert run_command("run", "my demo/config.yaml", "--out", "out", "--format", "none").code == 0
    second_run = run_command("init", "my demo")
    assert (second_run.code, second_run.err) == (
        2,
        "my demo already contains config.yaml, data/customers.csv. Choose another directory.\n",
    )
    assert read_directory("my demo") == written


@pytest.mark.parametrize(("name", "region"), [("scores.csv", "region"), ("得点 #1 [a] ${B}.csv", "area: {x}, 'y'")])
def test_init_for_a_file_leaves_the_positive_class_to_the_user(name, region):
    rows = [f"{n}-{line}" for n in range(9) for line in SCORES.splitlines()[1:]]
    Path(name).write_text("\n".join([f'id,outcome,score,"{region}"', *rows]))
    assert run_command("init", "draft", "--data", name).code == 0
    file = Path("draft/config.yaml")
    assert "# The labels found: ok (36), fraud (27)" in file.read_text()
    completed = run_command("validate", file)
    assert (completed.code, completed.err.partition(": ")[2]) == (
        2,
        "policy.positive_class: has no value. Give one, or remove the key if it is optional.\n",
    )

    file.write_text(file.read_text().replace("positive_class:", "positive_class: fraud"))
    loaded = config.load_config(file)
    assert (loaded.columns.label, loaded.columns.score, list(loaded.segmentations)) == ("outcome", ("score",), [region])
    assert run_command("validate", file).code == 0


def test_init_for_a_file_in_another_encoding():
    command = ["init", "draft", "--data", get_resource_directory("configs") / "japanese/data/契約.csv"]
    assert run_command(*command).err.endswith("For `init`, use the option --encoding.\n")
    assert run_command(*command, "--encoding", "ansi2").err.startswith("--encoding: is not a known encoding.")
    assert run_command(*command, "--encoding", "cp932").code == 0
    overrides = ["--set", "columns.label=結果", "--set", "policy.positive_class=解約"]
    assert run_command("validate", "draft/config.yaml", *overrides).code == 0


def test_init_for_a_missing_file():
    assert run_command("init", "draft", "--data", "nope.csv").code == 3
    assert not Path("draft").exists()


def test_the_schema_accepts_the_examples_and_refuses_a_misspelt_key():
    schemas = {name: json.loads(run_command("schema", name).out) for name in ("config", "policy")}
    validators = {name: jsonschema.Draft202012Validator(schema) for name, schema in schemas.items()}
    jsonschema.Draft202012Validator.check_schema(schemas["config"])
    for file in get_resource_directory("configs").glob("*/*.yaml"):
        validators[file.stem].validate(json.loads(json.dumps(yaml.safe_load(file.read_bytes()), default=str)))
    assert not validators["policy"].is_valid({"fpr_limt": 0.1})
    assert not validators["policy"].is_valid({"fpr_limit": 5})
    for section in (schemas["config"], *schemas["config"]["$defs"].values()):
        assert all("description" in key or "$ref" in key for key in section["properties"].values())


def test_version_and_help():
    assert run_command("--version").out == f"rocreport {__version__}\n"
    assert "Exit codes: 0 passed" in run_command("--help").out
    assert run_command().code == run_command("rn").code == 2
