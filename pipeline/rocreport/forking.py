"""Detects a fork after polars has started its threads. A query in such a child process would never return."""

import os
from contextlib import suppress
from pathlib import Path

from rocreport.errors import RocreportError

_POLARS_THREAD_PREFIXES = ("tokio-", "async-executor", "polars-0")
_had_polars_threads = False
_is_unusable = False


def check_not_forked() -> None:
    """Raise if this process was forked from one in which polars had run a query. Detection needs Linux."""
    if _is_unusable:
        raise RocreportError(
            "This process was forked after polars had started its threads, so a query would hang. "
            'Start it with multiprocessing.get_context("spawn") or "forkserver".'
        )


def _record_threads() -> None:
    global _had_polars_threads
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            _had_polars_threads |= file.read_text().startswith(_POLARS_THREAD_PREFIXES)


def _mark_child() -> None:
    global _is_unusable
    _is_unusable = _had_polars_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_record_threads, after_in_child=_mark_child)
