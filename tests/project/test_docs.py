"""The manual keeps up with the product."""

import re
import shlex
from pathlib import Path

import pytest

from rocreport.config import Config
from rocreport.results.schemas import SCHEMAS
from rocreport.storage.manifest import Manifest
from rocreport.storage.serialization import FORMAT_FILES, SummaryFile
from tests.project.job import run_command

DOCS = Path(__file__).parents[2] / "docs"


def read_page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def extract_code_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(name), re.S)


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [
        line
        for block in extract_code_blocks("tutorial", "sh") + extract_code_blocks("config", "sh")
        for line in block.splitlines()
    ]
    printed = ""
    for _, command, *arguments in (shlex.split(line) for line in lines if line.startswith("rocreport ")):
        quick = ["--format", "junit"] * (command in ("run", "render"))
        completed = run_command(command, *arguments, *quick)
        assert completed.code == (4 if command == "run" and "lower" in arguments else 0), completed.err
        printed += completed.out
    assert extract_code_blocks("tutorial", "text")[0].splitlines()[1] in printed

    names = {}
    exec(extract_code_blocks("python", "python")[0], names)
    assert names["result"].verdict == "pass"


def test_every_config_key_is_in_the_reference():
    schema = Config.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
    assert not {key for key in keys if not re.search(rf"`{key}`|\b{key}:", read_page("config"))}


@pytest.mark.parametrize(
    "names",
    [SummaryFile.model_fields, Manifest.model_fields, FORMAT_FILES.values(), [f"{name}.parquet" for name in SCHEMAS]],
)
def test_every_output_is_in_the_reference(names):
    assert not [name for name in names if f"`{name}`" not in read_page("outputs")]
