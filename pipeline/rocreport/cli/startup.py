"""Shortens process start-up and exit, which dominate the run time of a small job."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module


def import_pipeline() -> None:
    """Import `rocreport.api` with the garbage collector off, and exempt the imported objects from later collections."""
    # OpenBLAS's worker threads busy-wait when they start, and the pipeline has no large matrix product.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        import_module("rocreport.api")
    finally:
        gc.freeze()
        gc.enable()


def exit_without_teardown(exit_code: int) -> None:
    """Flush the standard streams and exit without finalizing modules. Call it from the last `atexit` handler."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(exit_code)
