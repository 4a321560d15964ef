"""A small job on disk, for the tests of the store, the commands and make."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from rocreport.cli.main import invoke_command

COMMAND = [sys.executable, "-m", "rocreport"]
SCORES = """\
id,outcome,score,region
row-a,fraud,0.9,east
row-b,fraud,0.6,west
row-c,fraud,0.4,east
row-d,ok,0.7,west
row-e,ok,0.3,east
row-f,ok,0.2,west
row-g,ok,0.1,east
"""
"""AUC 5/6. At 0.5: TP 2, FP 1, FN 1, TN 3."""
RESTATED = SCORES.replace("row-d,ok", "row-d,fraud")
"""AUC 1."""
CONFIG = """\
title: Review
as_of: 2026-03-31
datasets: {current: scores.csv}
columns: {label: outcome, score: score, id: id}
segments: [region]
policy:
  positive_class: fraud
  fpr_limit: 0.25
  threshold: 0.5
  gates: [{metric: roc_auc, min: 0.8}]
report: {formats: none}
"""


def write_job(directory=Path()):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "scores.csv").write_text(SCORES)
    (directory / "config.yaml").write_text(CONFIG)
    return directory / "config.yaml"


def read_directory(directory):
    """Every file below the directory, hidden ones too."""
    return {
        file.relative_to(directory).as_posix(): file.read_bytes()
        for file in Path(directory).rglob("*")
        if file.is_file()
    }


@dataclass(frozen=True)
class CommandResult:
    code: int
    out: str
    err: str


def run_command(*arguments):
    """The command, in this process."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = invoke_command(list(map(str, arguments)))
    return CommandResult(code, out.getvalue(), err.getvalue())
