"""run, validate and check: their output and exit codes."""

import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from tests.project.job import COMMAND, SCORES, read_directory, run_command

RUN = ["run", "config.yaml", "--out", "out"]
pytestmark = pytest.mark.usefixtures("job")


def test_the_summary():
    completed = run_command(*RUN, "--set", "policy.gates.0.min=0.83334", "--format", "junit", "--format", "html")
    lines = completed.out.splitlines()
    assert lines[0].startswith("Review, as of 2026-03-31: FAIL (checks: 1 fail, ")
    assert all(text in lines[1] for text in ("fail", "roc_auc", "0.8333", "0.83334"))
    assert "7 rows, 42.9% positive; at 0.5: TP 2, FP 1, FN 1, TN 3\n" in completed.out
    assert (lines[-1], completed.err) == ("Wrote junit.xml, report.html and the tables to out", "")


@pytest.mark.parametrize(
    ("gate", "code"),
    [("{metric: ks, min: 0.1}", 0), ("{metric: ks, min: 0.9}", 4), ("{metric: ks, min: 0, over: region}", 5)],
)
def test_the_verdict_sets_the_exit_code_and_check_repeats_it(gate, code):
    completed = run_command(*RUN, "--set", f"policy.gates={gate}")
    checked = run_command("check", "out")
    assert completed.code == checked.code == code
    assert completed.out.startswith(checked.out)
    assert run_command(*RUN, "--set", f"policy.gates={gate}", "--exit-zero").code == 0


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--as-of", "03/04/2026"], 2, "The as-of date `03/04/2026` must be a date with the year first"),
        (["--as-of", ""], 2, "The as-of date `` must be a date with the year first"),
        (
            ["--format", "docx"],
            2,
            "--format takes any of html, pdf, xlsx, junit, prometheus, markdown, or none; not `docx`.",
        ),
        (["--set", "policy.gates.0.metric=roc_au"], 2, "Did you mean `roc_auc`?"),
        (["--out", "scores.csv/a"], 2, "Cannot write to scores.csv/a: scores.csv is a file, not a directory."),
        (["--frmat", "pdf"], 2, "No such option"),
        (["--set", "columns.score=scor"], 3, "scores.csv has 1 problem"),
        (["--depfile", "scores.csv/a.d"], 2, "scores.csv is a file, not a directory."),
    ],
)
def test_a_failure_writes_nothing_even_with_exit_zero(arguments, code, message):
    completed = run_command(*RUN, "--exit-zero", *arguments)
    assert (completed.code, completed.out) == (code, "")
    assert message in completed.err
    assert not Path("out").exists()


def test_the_as_of_date_is_the_option_then_the_config_then_today():
    def run_and_get_as_of(*arguments):
        run_command(*RUN, *arguments)
        return date.fromisoformat(json.loads(Path("out/summary.json").read_text())["as_of"])

    assert (run_and_get_as_of("--as-of", "2026-01-05"), run_and_get_as_of()) == (date(2026, 1, 5), date(2026, 3, 31))
    assert date.today() <= run_and_get_as_of("--set", "as_of=null") <= date.today()  # noqa: DTZ011


def test_a_bug_is_one_message_without_secrets(monkeypatch):
    def raise_key_error(*_, **__):
        raise KeyError("postgresql://user:secret@db/scores")

    monkeypatch.setattr("rocreport.api.pipeline.analyze_datasets", raise_key_error)
    completed = run_command(*RUN)
    assert completed.code == 1
    assert completed.err.splitlines() == [
        "Internal error: KeyError: 'postgresql://***@db/scores'",
        "Report this as a bug. ROCREPORT_DEBUG=1 prints the traceback.",
    ]


def test_text_from_the_data_stays_text():
    Path("scores.csv").write_text(SCORES.replace("east", "[b]x[/b] {{ 7*7 }}\x1b[2J"))
    out = run_command(*RUN, "--set", "policy.gates.0.over=region").out
    assert r"region = [b]x[/b] {{ 7*7 }}\x1b[2J" in out
    assert "\x1b" not in out


def test_validate_computes_and_writes_nothing():
    before = read_directory(Path())
    completed = run_command("validate", "config.yaml")
    assert (completed.code, completed.out) == (
        0,
        "The config and the data are valid.\n  current: 7 rows read, 7 evaluated\n",
    )
    assert read_directory(Path()) == before


def test_validate_writes_the_problems_and_then_clears_them():
    Path("scores.csv").write_text(SCORES.replace("0.6", ""))
    completed = run_command("validate", "config.yaml", "--out", "problems")
    assert completed.code == 3
    assert completed.err.endswith("The problems are in problems/problems.html and problems/problems.csv.\n")
    assert pl.read_csv("problems/problems.csv").select("column", "count", "lines").rows() == [("score", 1, "line 3")]
    assert "line 3" in Path("problems/problems.html").read_text()
    assert run_command("check", "problems").code == 2

    Path("scores.csv").write_text(SCORES)
    assert run_command("validate", "config.yaml", "--out", "problems").code == 0
    assert pl.read_csv("problems/problems.csv").is_empty()


def test_validate_leaves_a_finished_run_alone():
    run_command(*RUN)
    before = read_directory("out")
    completed = run_command("validate", "config.yaml", "--out", "out")
    assert (completed.code, completed.err) == (
        2,
        "out holds a finished run, which this would replace. Choose another --out.\n",
    )
    assert read_directory("out") == before


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert all(line.startswith("import time:") for line in log.splitlines())  # No progress, as this is no terminal.
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_commands_import_only_what_they_need():
    assert not list_imported_modules("--help") & {"polars", "pandera", "pydantic", "numpy", "rich"}
    modules = list_imported_modules(*RUN)
    assert "polars" in modules
    assert not modules & {"weasyprint", "jinja2", "babel", "rich", "distributed", "scipy.stats", "xlsxwriter"}


def test_a_terminal_shows_progress():
    reader, terminal = pty.openpty()
    script = "from rocreport.cli import main, terminal; terminal.PROGRESS_DELAY_SECONDS = 0; main()"
    process = subprocess.Popen(
        [sys.executable, "-c", script, *RUN], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    terminal_output = b""
    with suppress(OSError):
        while part := os.read(reader, 4096):
            terminal_output += part
    os.close(reader)
    assert process.wait() == 0
    assert b"Writing the report" in terminal_output


def test_a_closed_pipe_and_an_ascii_encoding_keep_the_exit_code():
    run_command(*RUN, "--set", "title=大阪", "--set", "policy.gates.0.min=0.9")
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    completed = subprocess.run(
        [*COMMAND, "check", "out"], stdout=writer, stderr=subprocess.PIPE, env=environment, check=False
    )
    os.close(writer)
    assert (completed.returncode, completed.stderr) == (4, b"")


def test_a_run_does_not_replace_its_own_baseline():
    run_command(*RUN)
    before = read_directory("out")
    completed = run_command(*RUN, "--set", "baseline.run=./out")
    assert (completed.code, read_directory("out")) == (2, before)
    assert completed.err == "--set: baseline.run: writing to out would replace this baseline. Choose another --out.\n"


def test_labels_with_no_scored_row_are_counted_in_the_terminal():
    Path("late.csv").write_text("id,outcome\nrow-a,fraud\nrow-z,fraud\n")
    completed = run_command(*RUN, "--set", "datasets.current.labels={path: late.csv, unmatched: negative}")
    assert "  current: 7 rows read, 7 evaluated; labels with no scored row: 1\n" in completed.out


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", ">/dev/full 2>/dev/full"])
def test_closed_or_full_standard_streams_lose_neither_the_report_nor_the_exit_code(redirection):
    command = shlex.join([*COMMAND, *RUN, "--set", "policy.gates.0.min=0.9"])
    assert subprocess.run(f"{command} {redirection}", shell=True, capture_output=True, check=False).returncode == 4
    assert run_command("verify", "out").code == 0
