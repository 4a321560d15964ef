"""A forked child gets an error in place of a deadlock."""

import os
import signal
import sys

import pytest

from rocreport import RocreportError
from tests.builders import SET_B, evaluate_frame, make_frame


@pytest.mark.skipif(sys.platform != "linux", reason="Threads are listed through /proc.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_evaluate_after_a_fork_is_refused():
    frame = make_frame(*SET_B)
    evaluate_frame(frame)
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        return
    status = 1
    try:
        signal.alarm(20)
        evaluate_frame(frame)
    except RocreportError as error:
        status = 7 if "spawn" in str(error) else 2
    finally:
        os._exit(status)
