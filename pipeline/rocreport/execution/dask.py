"""The executor of a dask.distributed cluster. Workers read their own files, and return only counts."""

# mypy: allow-untyped-calls

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl
from distributed import Client, Future, KilledWorker, LocalCluster

from rocreport import version
from rocreport.errors import RocreportError
from rocreport.execution.base import ResultHandle, map_elements
from rocreport.execution.local import LocalExecutor

TIMEOUT_SECONDS = 60
"""The time to wait for the scheduler, and for a worker when there is none."""


class _WorkerHandle[R](ResultHandle[R]):
    """A value on a worker. If the worker dies, the scheduler computes the value again from the files."""

    def __init__(self, future: Future[Any]) -> None:
        self.future = future


@dataclass(frozen=True)
class _HandleIndex:
    """An index into a task's dependencies."""

    index: int


class _Task:
    """A function with its plain arguments, wrapped so that Dask does not search them for nested tasks."""

    def __init__(self, function: Callable[..., Any], template: Any, args: tuple[Any, ...]) -> None:
        """`template` is the item with a `_HandleIndex` in place of each handle."""
        self.function, self.template, self.args = function, template, args

    def __call__(self, *handle_values: Any) -> Any:
        item = map_elements(self.template, _HandleIndex, lambda handle: handle_values[handle.index])
        return self.function(item, *self.args)


def _describe_versions() -> str:
    """Return the versions that all processes must share. Joins use the hash of polars, which varies by release."""
    return f"rocreport {version.__version__} and polars {pl.__version__}"


class DaskExecutor(LocalExecutor):
    def __init__(self, client: Client, memory_limit: int | None) -> None:
        self._client = client
        self._wait_for_workers()
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        thread_limits = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
        super().__init__(min(filter(None, [memory_limit, *thread_limits]), default=None))
        self.worker_count = len(workers)
        expected = _describe_versions()
        for address, actual in client.run(_describe_versions, on_error="return").items():
            if actual != expected:
                raise RocreportError(f"The Dask worker {address} needs {expected}; it reported: {actual}")

    def _wait_for_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
        except TimeoutError:
            raise RocreportError(f"The Dask cluster has had no workers for {TIMEOUT_SECONDS} seconds.") from None

    def _submit_task[R](self, function: Callable[..., R], item: Any, args: tuple[Any, ...]) -> Future[R]:
        dependencies: list[Future[Any]] = []

        def add_dependency(handle: _WorkerHandle[Any]) -> _HandleIndex:
            dependencies.append(handle.future)
            return _HandleIndex(len(dependencies) - 1)

        task = _Task(function, map_elements(item, _WorkerHandle, add_dependency), args)
        future: Future[R] = self._client.submit(task, *dependencies, pure=False)
        return future

    def _wait_for_result[R](self, future: Future[R]) -> R:
        while True:
            try:
                return future.result(timeout=TIMEOUT_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    raise
                self._wait_for_workers()
            except KilledWorker:
                raise RocreportError(
                    f"A Dask task failed with KilledWorker (memory budget per chunk: {self.memory_budget:,} bytes). "
                    "Reduce `engine.memory_limit`."
                ) from None
            except CancelledError:
                raise RocreportError("engine.dask: the scheduler disconnected, or cancelled the run.") from None

    def map_persist[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> list[ResultHandle[R]]:
        return [_WorkerHandle(self._submit_task(function, item, args)) for item in items]

    def map_collect[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> Iterator[R]:
        """Keep two tasks per worker pending at most, because each result may be as large as a threshold table."""
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(self._submit_task(function, item, args))
            if len(pending) > 2 * self.worker_count:
                yield self._wait_for_result(pending.popleft())
        while pending:
            yield self._wait_for_result(pending.popleft())


def create_local_cluster(worker_count: int | None = None) -> LocalCluster:
    """Start a cluster that listens on loopback only. `worker_count` defaults to one process per core."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def open_dask_executor(address: str, memory_limit: int | None) -> Iterator[DaskExecutor]:
    """Connect to the scheduler at `address`, or start a cluster if it is `local`."""
    with ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(create_local_cluster()).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise RocreportError(f"engine.dask: cannot reach the scheduler. {error}") from None
        yield DaskExecutor(client, memory_limit)
