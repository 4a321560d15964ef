"""Run blocking network calls so that a timeout or a signal can abandon them."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any


def submit_to_daemon_thread[R](function: Callable[..., R], *args: Any) -> Future[R]:
    """Call `function` on a new daemon thread. Unlike a `ThreadPoolExecutor`, it is not joined at exit."""
    future: Future[R] = Future()

    def run_function() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future
