"""Runs the command, and sends it a real signal at one moment: `signalled.py SIGNAL EVENT PATH_END ARGUMENTS...`."""

import os
import signal
import sys

from rocreport.cli import main

_, name, expected_event, path_end, *sys.argv[1:] = sys.argv
pending = [signal.Signals[name]]


def send_signal_on_event(event, arguments):
    if pending and event == expected_event and any(str(path).endswith(path_end) for path in arguments[:2]):
        os.kill(os.getpid(), pending.pop())


signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with Ctrl-C ignored.
sys.addaudithook(send_signal_on_event)
main()
