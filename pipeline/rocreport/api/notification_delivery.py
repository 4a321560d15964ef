"""Sends a message to the URLs of `notify`, through Apprise. No URL, or part of one, leaves this module."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

lazy import apprise

from rocreport.config import Config
from rocreport.config.notify import Notify
from rocreport.config.source_map import raise_config_errors
from rocreport.errors import RocreportError

type Severity = Literal["success", "warning", "failure"]

_HTTP_STATUS = re.compile(r"\berror=(\d{3})\b")


@dataclass(frozen=True)
class Notification:
    title: str
    markdown: str
    severity: Severity


class NotificationSender:
    """The services that `notify.urls` names."""

    def __init__(self, config: Config, settings: Notify) -> None:
        """Raise if Apprise is not installed, or does not accept one of the URLs. Nothing is sent."""
        if find_spec("apprise") is None:
            raise RocreportError("`notify` needs an extra: `pip install 'rocreport[notify]'`.")
        self._timeout_seconds = settings.timeout
        self._clients: list[apprise.Apprise] = []
        errors = []
        with _isolate_apprise_log():
            for index, url in enumerate(settings.urls):
                if (service := apprise.Apprise.instantiate(url.get_secret_value())) is None:
                    errors.append(
                        f"{config.locate_key('notify', 'urls', index)}: is not a URL that Apprise supports. "
                        "For a generic webhook, write the scheme `jsons` in place of `https`."
                    )
                else:
                    self._clients.append(apprise.Apprise(service))
        raise_config_errors(errors)

    def send_notification(self, notification: Notification) -> list[str]:
        """Send `notification` to every URL, and return a line for each delivery that failed."""
        failures = []
        with _isolate_apprise_log():
            for index, client in enumerate(self._clients):
                with client.notify(
                    body=notification.markdown,
                    title=notification.title,
                    notify_type=notification.severity,
                    body_format="markdown",
                    timeout=self._timeout_seconds,
                ) as delivery:
                    if not delivery:
                        cause = self._describe_failure(delivery)
                        failures.append(f"notify.urls.{index}: the notification was not delivered: {cause}.")
        return failures

    def _describe_failure(self, delivery: apprise.AppriseResult) -> str:
        """Return the cause without quoting Apprise's log, which names the host."""
        if delivery.timeout_count:
            return f"timed out after {self._timeout_seconds:g} seconds"
        if match := _HTTP_STATUS.search(" ".join(entry.message for entry in delivery.logs())):
            return f"HTTP status {match[1]}"
        return "the connection failed or timed out, or the service rejected the message"


@contextmanager
def _isolate_apprise_log() -> Iterator[None]:
    """Keep Apprise's log records, which contain parts of URLs, from the application's handlers and from stderr."""
    logger, null_handler = logging.getLogger("apprise"), logging.NullHandler()
    was_propagating, logger.propagate = logger.propagate, False
    logger.addHandler(null_handler)
    try:
        yield
    finally:
        logger.removeHandler(null_handler)
        logger.propagate = was_propagating
