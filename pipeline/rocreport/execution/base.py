"""The executor protocol."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol


class ResultHandle[T]:
    """A value that an executor keeps in memory, on disk or on a worker, for as long as this handle is alive."""


def map_elements(item: Any, element_type: type, replace: Callable[[Any], Any]) -> Any:
    """Return `item` with `replace` applied to each instance of `element_type`, at any depth of plain tuples."""
    if type(item) is tuple:
        return tuple(map_elements(element, element_type, replace) for element in item)
    return replace(item) if isinstance(item, element_type) else item


class Executor(Protocol):
    """Applies a function to each chunk. An item is a plain value, a `ResultHandle`, or a tuple of items.

    The function receives the item with each handle replaced by its value, followed by `args`. It must be pure, leave
    its input unchanged and be picklable, because a worker may run it more than once.
    """

    @property
    def memory_budget(self) -> int:
        """The bytes that the work on one chunk may use."""

    @property
    def worker_count(self) -> int:
        """The number of processes that share the chunks."""

    def map_persist[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> list[ResultHandle[R]]:
        """Keep each result with the executor, and return its handle."""

    def map_collect[R](self, function: Callable[..., R], items: Sequence[Any], *args: Any) -> Iterator[R]:
        """Return the results to this process, in the order of `items`."""

    def map_threads[R](self, function: Callable[[Any], R], jobs: Sequence[Any], job_bytes: int) -> list[R]:
        """Run independent `jobs` in this process, concurrently as far as `job_bytes` each fit the memory budget."""
