"""The Makefile of `init --project`, with twelve models."""

import json
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, UnixStreamServer

import polars as pl
import pytest

from tests.project.job import run_command

MODEL = """\
datasets: {{current: ../data/{data}.csv}}
columns: {{label: churned, score: p_churn}}
policy: {{extends: ../{policy}.yaml, positive_class: yes, gates: [{gates}]}}
"""
CLIENT = """\
import json, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect("rocreport.socket")
connection.sendall(json.dumps(sys.argv[1:]).encode() + b"\\n")
sys.exit(connection.recv(1)[0])
"""


class CommandHandler(StreamRequestHandler):
    def handle(self):
        arguments = json.loads(self.rfile.readline())
        self.server.jobs.append(Path(arguments[1]).stem if arguments[0] == "run" else arguments[0])
        self.wfile.write(bytes([run_command(*arguments).code]))


@pytest.fixture
def run_make(tmp_path, monkeypatch):
    """A function that runs make in a new project, and returns its status, its stderr and the jobs that it started.

    make's commands run in this process, through a socket, which saves the start-up time of twenty processes.
    """
    monkeypatch.chdir(tmp_path)
    assert run_command("init", "--project", "my project").out.endswith("  make -C 'my project' -j report\n")
    monkeypatch.chdir("my project")
    Path("client.py").write_text(CLIENT)
    client = shlex.join([sys.executable, "-I", "-S", "client.py"])
    variables = [f"ROCREPORT={client}", "ARGS=--format none", "INDEX_ARGS=--format html"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}

    def run_targets(*targets):
        server.jobs = []
        command = ["make", "-j2", *variables, *targets]
        completed = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        return completed.returncode, completed.stderr, set(server.jobs)

    with UnixStreamServer("rocreport.socket", CommandHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run_targets
        server.shutdown()


def read_statuses():
    return dict(pl.read_csv("out/index.csv").select("directory", "status").rows())


def write_model(name, *, data="customers", policy="other", gates="", extra=""):
    Path(f"models/{name}.yaml").write_text(MODEL.format(data=data, policy=policy, gates=gates) + extra)


def test_twelve_models_from_one_command(run_make):
    rows = Path("data/customers.csv").read_text()
    Path("data/bad.csv").write_text(rows.replace("0.1561", "high", 1))
    Path("other.yaml").write_text("gates: [{name: discrimination, metric: roc_auc, min: 0.6}]")
    write_model("failing", gates="{name: discrimination, min: 0.99}")
    write_model("bad-data", data="bad")
    write_model("overdue", extra="as_of: 2020-01-31")
    passing = {"churn", "tenure-rule", "モデル_v1.2", *(f"model-{number}" for number in range(6))}
    for name in passing - {"churn", "tenure-rule"}:
        write_model(name)

    status, errors, jobs = run_make()
    expected = {"failing": "fail", "bad-data": "error", "overdue": "overdue"} | dict.fromkeys(passing, "pass")
    assert read_statuses() == expected
    assert (status, jobs) == (2, {*expected, "index"})
    assert errors.endswith("gate] Error 4\n")
    assert "line 2" in Path("out/index.html").read_text(encoding="utf-8")
    assert run_make() == (2, errors.splitlines(keepends=True)[-1], set())
    assert run_make("report")[::2] == (2, set())

    Path("policy.yaml").write_text(Path("policy.yaml").read_text().replace("10%", "1%"))
    assert run_make()[2] == {"churn", "tenure-rule", "index"}
    assert read_statuses()["churn"] == "fail"

    Path("data/bad.csv").write_text(rows)
    Path("models/overdue.yaml").unlink()
    assert run_make("report")[::2] == (0, {"bad-data", "index"})
    assert (read_statuses()["bad-data"], len(read_statuses())) == ("pass", 11)

    Path("models/model-0.yaml").write_text("datasets: [")
    assert run_make("report")[::2] == (2, {"model-0", "index"})
    assert read_statuses()["model-0"] == "error"


@pytest.mark.parametrize("name", ["a b.yaml", "a.yml", "a;b.yaml", "team/a.yaml"])
def test_a_config_that_make_cannot_name_is_not_left_out(run_make, name):
    Path("models/team").mkdir()
    Path("models", name).touch()
    status, errors, jobs = run_make()
    assert (status, jobs) == (2, set())
    assert f"models/{name}" in errors


@pytest.mark.usefixtures("run_make")
def test_a_project_is_not_written_over_another():
    completed = run_command("init", "--project", ".")
    assert (completed.code, "already contains" in completed.err) == (2, True)
