"""`notify` and the Markdown summary. Every URL points to a server that the test starts on loopback."""

import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import rocreport
from tests.project.job import CONFIG, SCORES, read_directory, run_command

TOKEN = "s3cr3t-token"
HEADER, *ROWS = SCORES.splitlines()
PASSING_SCORES = "\n".join([HEADER, *(f"{copy}-{row}" for copy in range(5) for row in ROWS)])
FAILING = ["--set", "policy.gates.0.min=0.9"]
pytestmark = pytest.mark.usefixtures("job")


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status is None:
            self.server.released.wait(10)
            return
        if self.server.status == 200:
            self.server.payloads.append(payload)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(job, monkeypatch):
    """A server that records JSON payloads, and to which config.yaml notifies. With `status=None` it never answers."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler)
    server.status, server.payloads, server.released = 200, [], threading.Event()
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    monkeypatch.setenv("ALERT_URL", f"json://127.0.0.1:{server.server_port}/{TOKEN}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("scores.csv").write_text(PASSING_SCORES)
    job.write_text(f'{CONFIG}notify: {{urls: ["${{ALERT_URL}}"]}}\n')
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()
    thread.join()


def run_job(*arguments, out="out"):
    return run_command("run", "config.yaml", "--out", out, *arguments)


@pytest.mark.parametrize(
    ("trigger", "expected_types"),
    [
        ("change", ["failure", "failure", "success"]),
        ("fail", ["failure", "failure", "failure"]),
        ("always", ["success", "failure", "failure", "failure", "success"]),
    ],
)
def test_triggers(webhook, trigger, expected_types):
    second_failure = [*FAILING, "--set", "policy.fpr_limit=0.1"]
    for arguments in ([], FAILING, FAILING, second_failure, []):
        run_job("--set", f"notify.on={trigger}", *arguments)
    assert [payload["type"] for payload in webhook.payloads] == expected_types


def test_the_message_has_the_verdict_and_the_failing_check(webhook):
    completed = run_job(*FAILING)
    (payload,) = webhook.payloads
    assert (completed.code, completed.err, payload["title"]) == (4, "", "✕ Failed: Review")
    assert all(text in payload["message"] for text in ("0.833", "0.9", "2026-03-31"))


def test_the_history_keeps_the_state_across_dated_output_directories(webhook):
    for month, arguments in enumerate([FAILING, FAILING, []], start=1):
        options = ["--as-of", f"2026-0{month}-28", "--set", "history=history", "--set", "report.model.name=churn"]
        assert run_job(*options, *arguments, out=f"out-{month}").err == ""
    assert [payload["title"] for payload in webhook.payloads] == ["✕ Failed: churn", "✓ Passed: churn"]


def test_bad_data_notifies_and_so_does_the_recovery(webhook):
    run_job()
    Path("scores.csv").write_text(PASSING_SCORES.replace("0.6", "", 1))
    assert [run_job().code, run_job().code] == [3, 3]
    Path("scores.csv").write_text(PASSING_SCORES)
    run_job()
    assert [payload["title"] for payload in webhook.payloads] == ["✕ Could not be run: Review", "✓ Passed: Review"]
    assert "exit code 3" in webhook.payloads[0]["message"]
    assert "line 3" in webhook.payloads[0]["message"]


def test_an_internal_error_notifies_without_secrets(webhook, monkeypatch):
    def raise_key_error(*_, **__):
        raise KeyError("postgresql://user:s3cr3t@db/scores")

    monkeypatch.setattr("rocreport.api.pipeline.analyze_datasets", raise_key_error)
    assert run_job().code == 1
    assert "postgresql://***@db/scores" in webhook.payloads[0]["message"]


@pytest.mark.parametrize(("status", "cause"), [(500, "HTTP status 500"), (None, "timed out after 0.3 seconds")])
def test_a_failed_delivery_is_reported_and_repeated_and_loses_no_output(webhook, caplog, status, cause):
    caplog.set_level(logging.INFO)
    webhook.status = status
    completed = run_job(*FAILING, "--set", "notify.timeout=0.3", "--format", "html,junit,markdown,prometheus")
    assert completed.code == 4
    assert completed.err == f"Warning: notify.urls.0: the notification was not delivered: {cause}.\n"
    assert run_command("verify", "out").code == 0
    outputs = b"".join(read_directory("out").values()) + f"{completed.out}{caplog.text}".encode()
    assert TOKEN.encode() not in outputs
    assert b"127.0.0.1" not in outputs

    webhook.status = 200
    run_job(*FAILING)
    assert len(webhook.payloads) == 1


def test_python_warns_of_a_failed_delivery_and_sends_nothing_without_out(webhook):
    rocreport.run("config.yaml", overrides={"notify.on": "always"})
    assert webhook.payloads == []
    webhook.status = 500
    with pytest.warns(RuntimeWarning, match="HTTP status 500"):
        assert rocreport.run("config.yaml", "out", overrides={"notify.on": "always"}).verdict == "pass"


def test_an_unsupported_url_is_rejected_before_the_run_and_not_quoted(webhook, monkeypatch):
    monkeypatch.setenv("ALERT_URL", f"unknown://127.0.0.1:{webhook.server_port}/{TOKEN}")
    completed = run_job()
    assert completed.code == 2
    assert "notify.urls.0: is not a URL that Apprise supports." in completed.err
    assert TOKEN not in completed.err
    assert not Path("out").exists()


def test_the_url_variable_does_not_make_the_job_always_out_of_date(webhook):
    assert rocreport.run("config.yaml").config.source_map.unexpanded_values == {}


@pytest.mark.parametrize(("language", "heading"), [("en", "## ✕ Failed: Review"), ("ja", "## ✕ 不合格: Review")])
def test_the_markdown_summary(language, heading):
    run_job(*FAILING, "--format", "markdown", "--set", f"report.language={language}")
    text = Path("out/summary.md").read_text(encoding="utf-8")
    assert text.splitlines()[0] == heading
    assert "0.833" in text
    assert json.loads(Path("out/summary.json").read_text())["digest"] in text


def test_markup_in_names_stays_text():
    name = "<b>*a*</b> [x](y) ![i](j) `c` _d_ e_f ~~g~~ | &amp; \\ @all"
    Path("scores.csv").write_text(PASSING_SCORES.replace("east", name))
    gate = "policy.gates={metric: roc_auc, min: 0.99, over: region, min_rows: 1, evidence: observed}"
    run_job("--format", "markdown", "--set", gate, "--set", f"title={name}", "--set", f"report.model.owner={name}")
    text = Path("out/summary.md").read_text(encoding="utf-8")
    tokens = [child for block in MarkdownIt().enable("strikethrough").parse(text) for child in block.children or ()]
    assert {token.type for token in tokens} == {"text", "strong_open", "strong_close", "code_inline"}
    assert sum(name in token.content.replace("\N{WORD JOINER}", "") for token in tokens) >= 2
    assert "@all" not in text
