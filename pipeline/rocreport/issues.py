"""Data issues: collected from every batch, merged, and reported in one error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.errors import DataError
from rocreport.messages import Message

RowLocations = range | NDArray[np.int64]
"""Row locations, packed as `(file_index << 40) + line_number`. Line and row numbers start at 1."""

MAX_LOCATIONS_SHOWN = 3
_LINE_NUMBER_BITS = 40


def get_file_offset(file_index: int) -> int:
    """Return the value that is added to a line number of file `file_index` to form a row location."""
    return file_index << _LINE_NUMBER_BITS


def select_locations(row_locations: RowLocations, selection: Any = slice(None)) -> NDArray[np.int64]:
    """Return `row_locations[selection]` as an array. `selection` is a slice, a Boolean mask or an index array."""
    if isinstance(row_locations, range):
        row_locations = np.arange(row_locations.start, row_locations.stop, dtype=np.int64)
    selected: NDArray[np.int64] = row_locations[selection]
    return selected


@dataclass(frozen=True)
class DataIssue:
    """One kind of defect. Two issues are equal if they differ only in the rows that they affect."""

    column: str | None
    description: str
    """If `row_count` is not zero, this completes the sentence "3 rows have ..."."""
    advice: str = ""
    prefix: str = ""
    """The text before the row count."""
    expectation: Message | None = None
    """The check that failed, if it comes from `expect`. Only such a failure can be tolerated."""
    is_warning: bool = False
    """Whether the user's pandera check has `raise_warning`."""
    row_count: int = field(default=0, compare=False)
    row_locations: tuple[int, ...] = field(default=(), compare=False)
    """The first `MAX_LOCATIONS_SHOWN` affected rows."""

    def with_locations(self, row_locations: Iterable[int] | NDArray[np.int64]) -> DataIssue:
        """Return a copy that affects the rows at `row_locations`."""
        ordered = np.sort(row_locations if isinstance(row_locations, np.ndarray) else list(row_locations))
        return replace(self, row_count=len(ordered), row_locations=tuple(ordered[:MAX_LOCATIONS_SHOWN].tolist()))

    def format_description(self) -> str:
        """Return the description with its prefix and row count."""
        if not self.row_count:
            return self.description
        subject = "1 row has" if self.row_count == 1 else f"{self.row_count:,} rows have"
        return f"{self.prefix}{subject} {self.description}"


def merge_issues(issues: Iterable[DataIssue]) -> list[DataIssue]:
    """Sum equal issues, and sort them by their first row. The result does not depend on how rows were batched."""
    merged: dict[DataIssue, DataIssue] = {}
    for issue in issues:
        if (previous := merged.setdefault(issue, issue)) is not issue:
            first_locations = sorted(previous.row_locations + issue.row_locations)[:MAX_LOCATIONS_SHOWN]
            row_count = previous.row_count + issue.row_count
            merged[issue] = replace(previous, row_count=row_count, row_locations=tuple(first_locations))
    return sorted(
        merged.values(),
        key=lambda issue: (not issue.row_locations, issue.row_locations[:1], issue.column or "", issue.description),
    )


class FatalReadError(Exception):
    """Issues that prevent any further reading of a source."""

    def __init__(self, *issues: DataIssue) -> None:
        super().__init__(*issues)
        self.issues = issues


class IssueRecord(NamedTuple):
    """One row of `InvalidData.problems`."""

    dataset: str
    source: str
    column: str | None
    problem: str
    row_count: int | None
    lines: str | None
    advice: str

    def format_line(self) -> str:
        column = f"{self.column}: " if self.column else ""
        lines = f" ({self.lines})" if self.lines else ""
        return f"  {column}{self.problem}{lines}. {self.advice}".rstrip()


_ISSUE_TABLE_SCHEMA = {
    "dataset": pl.String,
    "source": pl.String,
    "column": pl.String,
    "problem": pl.String,
    "count": pl.Int64,
    "lines": pl.String,
    "advice": pl.String,
}


@dataclass
class IssueCollector:
    """The issues of one source, and the file names that their row locations refer to."""

    dataset_name: str
    source_name: str
    files: list[tuple[str, str]] = field(default_factory=list)
    """By file index: the file's name, and the unit of its row locations, "line" or "row"."""
    issues: list[DataIssue] = field(default_factory=list)

    def format_locations(self, issue: DataIssue) -> str:
        """Return text such as `lines 8, 20, 204, ...`. File names are included if the source has several."""
        locations = [divmod(location, get_file_offset(1)) for location in issue.row_locations]
        ellipsis = ", ..." if issue.row_count > len(locations) else ""
        if len(self.files) > 1:
            return ", ".join("{} {} {}".format(*self.files[index], number) for index, number in locations) + ellipsis
        _, unit = self.files[0]
        numbers = ", ".join(str(number) for _, number in locations)
        return f"{unit}{'s' if len(locations) > 1 else ''} {numbers}{ellipsis}"

    def build_records(self) -> list[IssueRecord]:
        return [
            IssueRecord(
                dataset=self.dataset_name,
                source=self.source_name,
                column=issue.column,
                problem=issue.format_description(),
                row_count=issue.row_count or None,
                lines=self.format_locations(issue) if issue.row_count else None,
                advice=issue.advice,
            )
            for issue in merge_issues(self.issues)
        ]


def format_list(names: Sequence[str], max_count: int = 10) -> str:
    """Join the first `max_count` of `names` with commas, and append an ellipsis if any are omitted."""
    return ", ".join([*names[:max_count], "..."] if len(names) > max_count else names)


class InvalidData(DataError):
    """All issues of all datasets, as a message and, in `problems`, as a table."""

    def __init__(self, message: str, problems: pl.DataFrame | None = None) -> None:
        super().__init__(message)
        self.problems = problems

    @classmethod
    def from_collectors(cls, collectors: Sequence[IssueCollector]) -> InvalidData:
        lines: list[str] = []
        all_records: list[IssueRecord] = []
        for collector in collectors:
            if not (records := collector.build_records()):
                continue
            heading = collector.source_name
            if sum(other.source_name == collector.source_name for other in collectors) > 1:
                heading += f" (dataset {collector.dataset_name})"
            lines.append(f"{heading} has {len(records)} problem{'s' if len(records) > 1 else ''}:")
            lines += [record.format_line() for record in records]
            all_records += records
        rows = [tuple(record) for record in all_records]
        return cls("\n".join(lines), pl.DataFrame(rows, schema=_ISSUE_TABLE_SCHEMA, orient="row"))
