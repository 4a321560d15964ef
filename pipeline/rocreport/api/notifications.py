"""Decides whether a run notifies, and builds the message."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rocreport.api.notification_delivery import Notification, NotificationSender, Severity
from rocreport.config import Config
from rocreport.config.notify import Notify
from rocreport.report.i18n import _, use_locale
from rocreport.report.markdown import build_markdown_summary, escape_markdown
from rocreport.report.table_layout import truncate_text
from rocreport.results.result import AnalysisResult
from rocreport.storage.error_record import ErrorRecord

_STATE_FILE_PREFIX = ".notified-"
_PASSING_STATE = "pass"
_MAX_ERROR_LINES = 20
_SEVERITIES: dict[str, Severity] = {"pass": "success", "warn": "warning", "fail": "failure", "undetermined": "failure"}


class Notifier:
    """Sends the outcome of one run. Each method returns a line for each delivery that failed.

    For `on: change`, a state file has a fingerprint of the last outcome that reached every URL, so the next run
    repeats a failed delivery. Without the file the previous outcome counts as a pass.
    """

    def __init__(self, config: Config, settings: Notify, output_directory: Path) -> None:
        self._config = config
        self._trigger = settings.on
        self._sender = NotificationSender(config, settings)
        self._model_name = config.report.model.name or config.title or output_directory.resolve().name
        # The history outlives output directories that are named by date.
        directory = config.directory / Path(config.history).expanduser() if config.history else output_directory
        self._state_file = directory / f"{_STATE_FILE_PREFIX}{_hash_json(config.report.model.name)}"

    def notify_result(self, result: AnalysisResult) -> list[str]:
        summary = result.summary
        # The window is omitted, so that a failure that continues into the next window is not a change.
        checks = {
            json.dumps(
                [check.name, check.dataset, check.model, check.class_, check.segment_by, check.segment, check.outcome]
            )
            for check in summary.checks
        }
        state = _PASSING_STATE if summary.verdict == _PASSING_STATE else _hash_json([summary.verdict, sorted(checks)])

        def build_notification() -> Notification:
            markdown = build_markdown_summary(result)
            return Notification(self._format_title(markdown.verdict), markdown.body, _SEVERITIES[summary.verdict])

        return self._send_if_triggered(state, summary.exit_code, build_notification)

    def notify_error(self, error: ErrorRecord) -> list[str]:
        def build_notification() -> Notification:
            with use_locale(self._config.report.language):
                status = _("Could not be run")
                lead = _("The run stopped with exit code {code}, so the model was not judged.", code=error.exit_code)
            lines = [f"    {truncate_text(line, 300)}" for line in error.message.splitlines()[:_MAX_ERROR_LINES]]
            return Notification(self._format_title(f"✕ {status}"), "\n".join([lead, "", *lines]), "failure")

        return self._send_if_triggered(f"exit {error.exit_code}", error.exit_code, build_notification)

    def _format_title(self, status: str) -> str:
        return f"{status}: {escape_markdown(truncate_text(self._model_name))}"

    def _send_if_triggered(
        self, state: str, exit_code: int, build_notification: Callable[[], Notification]
    ) -> list[str]:
        has_changed = state != self._read_state()
        if not {"change": has_changed, "fail": exit_code != 0, "always": True}[self._trigger]:
            return []
        failures = self._sender.send_notification(build_notification())
        if self._trigger == "change" and not failures:
            with suppress(OSError):  # Without the file, the next run only repeats the notification.
                self._state_file.write_text(state, encoding="utf-8")
        return failures

    def _read_state(self) -> str:
        try:
            return self._state_file.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return _PASSING_STATE


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
