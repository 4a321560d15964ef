"""The executor of one process: a single chunk stays in memory, and several chunks are spilled to temporary files."""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from rocreport.errors import RocreportError
from rocreport.execution.base import ResultHandle, map_elements

_ALIGNMENT_BYTES = 64


def get_total_memory(cgroup_root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Return the machine's memory, or the lowest limit of the process's cgroups and their ancestors.

    Free memory is not used, so that repeated runs are chunked alike. `membership` lists the process's cgroups.
    """
    limits: list[int] = [psutil.virtual_memory().total]
    cgroups = {Path()}
    with suppress(OSError):
        cgroups |= {Path(line.split(":", 2)[2].lstrip("/")) for line in membership.read_text().splitlines()}
    for cgroup in {path for member in cgroups for path in (member, *member.parents)}:
        for file in (cgroup_root / cgroup / "memory.max", cgroup_root / "memory" / cgroup / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # An absent controller, or the value `max`.
                limits.append(int(file.read_text()))
    return min(limits)


class _MemoryHandle[R](ResultHandle[R]):
    def __init__(self, value: R) -> None:
        self._value = value

    def load_value(self) -> R:
        return self._value


class _SpilledHandle[R](ResultHandle[R]):
    """A pickled value in an unlinked temporary file. Its arrays are memory-mapped when it is loaded."""

    def __init__(self, value: R) -> None:
        self._buffer_ranges: list[slice] = []
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._pickle_range = self._write_bytes(pickle.dumps(value, protocol=5, buffer_callback=self._write_buffer))
        except OSError as error:
            raise RocreportError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more free space, or raise `engine.memory_limit`."
            ) from None

    def _write_bytes(self, data: bytes | memoryview) -> slice:
        """Append `data` at an aligned offset, and return its range in the file."""
        start = self._file.seek(-self._file.tell() % _ALIGNMENT_BYTES, os.SEEK_CUR)
        with open(self._file.fileno(), "wb", closefd=False) as stream:
            return slice(start, start + stream.write(data))

    def _write_buffer(self, buffer: pickle.PickleBuffer) -> None:
        self._buffer_ranges.append(self._write_bytes(buffer.raw()))

    def load_value(self) -> R:
        view = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        value: R = pickle.loads(view[self._pickle_range], buffers=[view[part] for part in self._buffer_ranges])
        return value


def _resolve_handles(item: Any) -> Any:
    return map_elements(item, ResultHandle, lambda handle: handle.load_value())


class LocalExecutor:
    """An `Executor` that runs every function in this process."""

    worker_count = 1

    def __init__(self, memory_limit: int | None = None) -> None:
        # Half of the limit is for the current chunk, and the rest for the libraries and the threshold tables.
        self.memory_budget = (memory_limit or get_total_memory() * 3 // 4) // 2

    def map_persist[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> list[ResultHandle[R]]:
        if len(items) == 1:
            return [_MemoryHandle(function(_resolve_handles(items[0]), *args))]
        # One result is spilled while the next is computed, so at most two are in memory.
        spills: list[Future[_SpilledHandle[R]]] = []
        with ThreadPoolExecutor(1) as writer:
            for item in items:
                value = function(_resolve_handles(item), *args)
                if spills:
                    spills[-1].result()
                spills.append(writer.submit(_SpilledHandle, value))
                del value
        return [spill.result() for spill in spills]

    def map_collect[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> Iterator[R]:
        return (function(_resolve_handles(item), *args) for item in items)

    def map_threads[R](self, function: Callable[[Any], R], jobs: Sequence[Any], job_bytes: int) -> list[R]:
        # The remainder of the jobs starts in the first round, so that no last round leaves cores idle.
        core_count = pl.thread_pool_size()
        thread_count = min(core_count + len(jobs) % core_count, self.memory_budget // max(job_bytes, 1))
        if thread_count < 2:
            return list(map(function, jobs))
        with ThreadPoolExecutor(thread_count) as threads:
            return list(threads.map(function, jobs))
