"""The status of one output directory among several, for `index` and `check`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from rocreport.results.summary import Summary

Status = Literal["fail", "error", "damaged", "missing", "undetermined", "overdue", "warn", "ungated", "pass"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""Worst first."""
_EXIT_CODES_BY_SEVERITY = (4, 3, 2, 1, 5, 0)


@dataclass(frozen=True)
class RunStatus:
    directory: Path
    status: Status
    exit_code: int
    name: str
    """The model's name, or else the run's title, or else the directory's name."""
    summary: Summary | None = None
    """None unless the directory has an intact result from its latest run."""
    digest: str | None = None
    error: str = ""
    """Why `summary` is None."""
    overdue_limit_days: int | None = None
    """The age limit that the run or its data exceeds, if any. A worse `status` takes precedence over `overdue`."""
    linked_file: str | None = None
    """The name of the file in `directory` that has the details."""

    @property
    def severity(self) -> int:
        """0 is the worst."""
        return STATUSES.index(self.status)


def select_worst_exit_code(exit_codes: Iterable[int]) -> int:
    """Return 4 if a gate failed, or else the code of a run without a result, or else 5 or 0."""
    return min(exit_codes, key=_EXIT_CODES_BY_SEVERITY.index, default=0)
