"""Runs a command, and converts any exception to one message and an exit code."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
lazy import traceback

from rocreport.cli.commands import app
from rocreport.cli.startup import exit_without_teardown
from rocreport.cli.terminal import print_lines
from rocreport.errors import RocreportError
lazy from rocreport.config.error_text import describe_error

_SIGNAL_EXIT_CODE_OFFSET = 128
_received_signals: list[int] = []


def main() -> None:
    _reopen_closed_streams()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            signal.signal(signal_number, _handle_signal)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # PDF layout allocates many long-lived objects.
    exit_code = RocreportError.exit_code
    # Registered first, so that it runs after the exit handlers of every library.
    atexit.register(lambda: exit_without_teardown(exit_code))
    exit_code = invoke_command(sys.argv[1:])
    sys.exit(exit_code)


def _handle_signal(signal_number: int, _: object) -> None:
    """Record the signal and raise `KeyboardInterrupt`, which an interrupted library may replace with its own error."""
    _received_signals.append(signal_number)
    raise KeyboardInterrupt


def invoke_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments` in this process, and return the exit code."""
    try:
        app(list(arguments), prog_name="rocreport")
    except BaseException as error:  # A polars panic is not an Exception.
        exit_code = int(error.code or 0) if isinstance(error, SystemExit) else None
        if _received_signals or exit_code == _SIGNAL_EXIT_CODE_OFFSET + signal.SIGINT:
            print_lines(["Interrupted."], sys.stderr)
            return _SIGNAL_EXIT_CODE_OFFSET + next(iter(_received_signals), signal.SIGINT)
        if exit_code is not None:
            return exit_code
        if os.environ.get("ROCREPORT_DEBUG"):
            traceback.print_exc()
        exit_code, message = describe_error(error)
        print_lines([message], sys.stderr)
        return exit_code
    return 0


def _reopen_closed_streams() -> None:
    """Open the null device on each standard descriptor that is closed, so that no output file gets that descriptor."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            null_descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(null_descriptor, True)
            setattr(sys, name, os.fdopen(null_descriptor, "w" if descriptor else "r", errors="backslashreplace"))
