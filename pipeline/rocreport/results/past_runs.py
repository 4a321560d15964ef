"""The earlier runs of the same model, as the gates read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from rocreport.messages import Message


@dataclass(frozen=True)
class PastRun:
    name: str
    """The run's directory in the history."""
    as_of: date
    model_version: str | None


@dataclass(frozen=True)
class PastRuns:
    runs: Sequence[PastRun]
    """The latest version of each earlier as-of date, oldest first."""
    read_table: Callable[[str, Sequence[PastRun], pl.Expr], pl.DataFrame]
    """Returns the rows of a table that match a filter in some of `runs`, with the column `as_of`."""
    model_version: str | None
    """The current run's."""
    discontinuity: Message | None = None
    """Set if `runs` is empty although the history has runs that may be this model's."""

    @property
    def same_version_runs(self) -> Sequence[PastRun]:
        """The runs since the model's version last changed. A run that states no version continues the version."""
        other_versions = [
            index
            for index, run in enumerate(self.runs)
            if None not in (run.model_version, self.model_version) and run.model_version != self.model_version
        ]
        return self.runs[max(other_versions, default=-1) + 1 :]

    @property
    def last_run_of_other_version(self) -> PastRun | None:
        count = len(self.runs) - len(self.same_version_runs)
        return self.runs[count - 1] if count else None
