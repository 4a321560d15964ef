"""Terminal output: lines of text and a progress spinner."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

from rocreport.text import escape_control_characters

PROGRESS_DELAY_SECONDS = 0.5
"""The delay before the spinner appears, so that a short run never imports rich."""


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print `lines` to `stream` (default: stdout) with control characters escaped.

    A write error, as after `| head` or on a full disk, is ignored, so that it does not change the exit code.
    """
    stream = stream or sys.stdout
    try:
        print(escape_control_characters("\n".join(lines)), file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def show_progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the current step's name. A spinner shows the name if stderr is a terminal."""
    step_names = ["Starting"]
    display_stack = ExitStack()

    def start_spinner() -> None:
        spinner = Spinner("line")

        def update_spinner() -> Spinner:
            spinner.text = Text(escape_control_characters(step_names[-1]))
            return spinner

        display_stack.enter_context(Live(get_renderable=update_spinner, console=Console(stderr=True), transient=True))

    if not sys.stderr.isatty():
        yield step_names.append
        return
    timer = threading.Timer(PROGRESS_DELAY_SECONDS, start_spinner)
    timer.start()
    try:
        yield step_names.append
    finally:
        timer.cancel()
        timer.join()
        display_stack.close()
