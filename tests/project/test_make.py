"""The project's Makefile and the starter's, run by GNU make in a scratch checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project.job import COMMAND, SCORES, run_command, write_job

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _create_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "Makefile", tmp_path)
    Path("pipeline").mkdir()


def run_make(*arguments):
    """With this environment in place of the one that make would install."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS", "ARGS"))}
    command = ["make", f"PY={shlex.quote(sys.executable)}", "RUNTIME=", "SYSTEM=true", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_examples_build_in_parallel_once_and_a_failed_gate_keeps_its_report():
    write_job(Path("configs/good"))
    bad = write_job(Path("configs/bad"))
    bad.write_text(bad.read_text().replace("min: 0.8", "min: 0.9"))
    built = run_make("-j4", "report")
    assert (built.returncode, built.stderr, built.stdout.count("Wrote")) == (0, "", 2)
    index_time = Path("out/index.html").stat().st_mtime_ns
    gated = run_make("-j4", "gate")
    assert ("out/index.html" in built.stdout, Path("out/index.html").stat().st_mtime_ns) == (True, index_time)
    assert (gated.returncode, "FAIL" in gated.stdout, "Wrote" in gated.stdout) == (2, True, False)
    assert run_command("verify", "out/bad").code == 0


def test_a_users_config_is_rebuilt_when_anything_that_it_reads_changes():
    config_directory = Path("Q1 [it's] 得点 (v2) #$1")
    config = write_job(config_directory)
    text = config.read_text()
    text = text[: text.index("policy:")].replace("scores.csv", "data/*.csv")
    config.write_text(f"{text}policy: our policy.yaml\nreport: {{formats: none, templates: style}}\n")
    files = {"our policy.yaml": "positive_class: fraud", "data/a [1].csv": SCORES, "style/style.css": "p {}"}
    for name, content in files.items():
        (config_directory / name).parent.mkdir(exist_ok=True)
        (config_directory / name).write_text(content)

    def is_stale(*arguments):
        process = run_make("-q", "report", f"CONFIG={config}", *arguments)
        assert (process.returncode in (0, 1), process.stderr) == (True, "")
        return bool(process.returncode)

    assert run_make("gate", f"CONFIG={config}").returncode == 0
    (config_directory / "scores.csv").touch()
    assert not is_stale()
    assert is_stale("ARGS=--as-of 2026-01-01")
    assert is_stale("OUT=other [place]")

    (state_file,) = Path("build").glob("*.json")
    watched = {Path(path).resolve() for path in json.loads(state_file.read_text())["paths"]}
    assert watched >= {(config_directory / name).resolve() for name in ("config.yaml", "data", *files)}
    os.utime(config_directory / "data/a [1].csv", (1, 1))
    assert is_stale()
    assert run_make("report", f"CONFIG={config}").returncode == 0
    assert not is_stale()
    (Path("out", config_directory) / "segments.csv").unlink()
    assert is_stale()


def test_the_starters_makefile():
    run_command("init", "demo")
    config = Path("demo/config.yaml")
    config.write_text(config.read_text().replace("report:", "report:\n  formats: none"))

    def run_demo(*arguments):
        return run_make("-C", "demo", f"ROCREPORT={shlex.join(COMMAND)}", *arguments).returncode

    assert (run_demo("gate"), run_demo("-q", "out/manifest.json")) == (0, 0)
    assert run_demo("-q", "out/manifest.json", "ARGS=--as-of 2026-01-01") == 1
    os.utime("demo/data/customers.csv", (1, 1))
    assert run_demo("-q", "out/manifest.json") == 1
