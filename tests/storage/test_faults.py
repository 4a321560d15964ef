"""Whole processes that are killed, interrupted, starved of disk or started together."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.project.job import COMMAND, RESTATED, read_directory, run_command

RUN = ["run", "config.yaml", "--out", "out", "--set", "history=history"]
SIGNALLED = [sys.executable, Path(__file__).with_name("signalled.py")]
DROP_ROOT_CAPABILITY = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)


@pytest.fixture
def previous_files(job):
    """The files after a first run. The data has changed since."""
    assert run_command(*RUN).code == 0
    Path("scores.csv").write_text(RESTATED)
    return read_directory(Path())


def run_process(*command, **options):
    return subprocess.run([*command, *RUN], capture_output=True, text=True, check=False, **options)


def assert_next_run_succeeds():
    assert run_command(*RUN).code == run_command("verify", "out").code == 0
    assert pl.read_parquet("history/runs/*/run.parquet")["version"].to_list() == [1, 2]
    assert not [path for path in Path().rglob("*") if path.is_symlink() or path.name.startswith(".")]


@pytest.mark.parametrize(
    "audit_event",
    [
        ("open", "new/gates.parquet"),
        ("open", ".incoming/gates.parquet"),
        ("os.rename", ".incoming"),
        ("os.rename", ".rocreport-work/current"),
    ],
    ids=["writing the output", "writing the history", "adding to the history", "switching the output"],
)
def test_a_kill(previous_files, audit_event):
    assert run_process(*SIGNALLED, "SIGKILL", *audit_event).returncode == -signal.SIGKILL
    assert previous_files.items() < read_directory(Path()).items()
    assert run_command("verify", "out").code == 0
    assert pl.read_parquet("history/runs/*/gates.parquet")["version"].min() == 1
    assert_next_run_succeeds()


@pytest.mark.parametrize(
    ("audit_event", "code"),
    [
        (("SIGINT", "import", "polars"), 130),
        (("SIGINT", "open", "new/gates.parquet"), 130),
        (("SIGTERM", "os.rename", ".incoming"), 143),
    ],
    ids=["Ctrl-C while starting", "Ctrl-C while writing", "SIGTERM"],
)
def test_a_request_to_stop(previous_files, audit_event, code):
    completed = run_process(*SIGNALLED, *audit_event)
    assert (completed.returncode, completed.stderr) == (code, "Interrupted.\n")
    assert read_directory(Path()) == previous_files
    assert_next_run_succeeds()


def test_a_write_that_the_disk_cuts_short(previous_files):
    completed = run_process(*COMMAND, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    assert (completed.returncode, completed.stderr) == (1, "Cannot write to out: File too large.\n")
    assert read_directory(Path()) == previous_files
    assert_next_run_succeeds()


@pytest.mark.parametrize("name", ["out", "history"])
def test_an_unwritable_directory(previous_files, name):
    Path(name).chmod(0o555)
    completed = run_process(*DROP_ROOT_CAPABILITY, *COMMAND)
    Path(name).chmod(0o755)
    assert (completed.returncode, completed.stderr) == (1, f"Cannot write to {name}: Permission denied.\n")
    assert read_directory(Path()) == previous_files
    assert_next_run_succeeds()


@pytest.mark.usefixtures("job")
def test_two_runs_into_one_directory():
    jobs = [subprocess.Popen([*COMMAND, *RUN, "--set", f"title={title}"]) for title in "ab"]
    assert [job.wait() for job in jobs] == [0, 0]
    assert run_command("verify", "out", "--recompute").code == 0
    history = pl.read_parquet("history/runs/*/run.parquet")
    assert sorted(history["title"]) == ["a", "b"]
    assert history["digest"][-1] in run_command("verify", "out").out
