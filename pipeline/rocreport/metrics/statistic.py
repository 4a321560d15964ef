"""The declaration of statistics: the computations over rows that produce the columns that metrics read."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack

import polars as pl

from rocreport.metrics.context import StatisticContext as StatisticContext

Scope = Literal["score", "dataset", "all_classes"]
"""What a statistic is computed for, within one grouping.

`score`: each model or class. `dataset`: the first model or class only; its columns are shared with the others.
`all_classes`: the classes of a multiclass run together, after each class.
"""


@dataclass(frozen=True)
class StatisticOutput:
    """The result of one statistic for one grouping."""

    columns: Mapping[str, Any] | pl.DataFrame = field(default_factory=dict)
    """Arrays or series with one value per group."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Rows of output tables. Each has the table's non-key columns, and a `group` index that becomes the keys."""


@dataclass(frozen=True, eq=False)
class Statistic:
    """A computation that runs when one of its columns is read, or when one of its tables is written."""

    name: str
    compute: Callable[[StatisticContext], StatisticOutput]
    provides: Container[str] = ()
    requires: tuple[str, ...] = ()
    """Columns of other statistics, which `compute` finds in `context.columns`."""
    class_requires: tuple[str, ...] = ()
    """For the scope `all_classes`: columns of each class, which `compute` finds in `context.previous`."""
    tables: tuple[str, ...] = ()
    scope: Scope = "score"
    applies: Callable[[StatisticContext], object] = lambda _: True
    """If the result is false, `compute` is skipped and the provided columns are null. It reads no columns."""
    always: bool = False
    """Whether it also runs when the caller selects metrics that do not read it."""
    needs_row_indices: bool = False
    """Whether `context.score_index` must record the row of each sorted key, which makes sorting slower."""


class StatisticOptions(TypedDict, total=False):
    """The fields of `Statistic` that the `statistic` decorator takes."""

    provides: Container[str]
    requires: tuple[str, ...]
    class_requires: tuple[str, ...]
    tables: tuple[str, ...]
    scope: Scope
    applies: Callable[[StatisticContext], object]
    always: bool
    needs_row_indices: bool


STATISTICS: dict[str, Statistic] = {}


def statistic(
    **options: Unpack[StatisticOptions],
) -> Callable[[Callable[[StatisticContext], StatisticOutput]], Statistic]:
    """Return a decorator that registers a function as the statistic of the same name."""

    def register_statistic(compute: Callable[[StatisticContext], StatisticOutput]) -> Statistic:
        if compute.__name__ in STATISTICS:
            raise ValueError(f"A statistic named {compute.__name__!r} is already registered.")
        declared = Statistic(compute.__name__, compute, **options)
        for column in declared.provides if isinstance(declared.provides, Iterable) else ():
            if providers := _list_providers(column, declared.scope):
                raise ValueError(f"Column {column!r} is already provided by the statistic {providers[0].name!r}.")
        STATISTICS[declared.name] = declared
        return declared

    return register_statistic


def _list_providers(column: str, scope: Scope) -> list[Statistic]:
    return [
        candidate
        for candidate in STATISTICS.values()
        if column in candidate.provides and (scope == "dataset" or candidate.scope in (scope, "dataset"))
    ]


def find_provider(column: str, scope: Scope) -> Statistic:
    """Return the one statistic that provides `column` in `scope`. Raises `LookupError` for none or several."""
    providers = _list_providers(column, scope)
    if len(providers) != 1:
        names = [provider.name for provider in providers]
        raise LookupError(f"Expected one statistic to provide column {column!r} in scope {scope!r}, found {names}.")
    return providers[0]


@dataclass(frozen=True)
class StatisticSchedule:
    """The statistics to run, each after those that it requires, and the columns that are read from each."""

    columns: Mapping[Statistic, frozenset[str]]

    @property
    def requested_columns(self) -> frozenset[str]:
        return frozenset().union(*self.columns.values())


def resolve_statistics(columns: Iterable[str], scope: Scope, *, include_tables: bool) -> StatisticSchedule:
    """Schedule the statistics that provide `columns`, those that always run, and everything that they require.

    `scope` is `score` or `all_classes`. With `include_tables`, statistics that emit a table are scheduled too.
    """
    schedule: dict[Statistic, frozenset[str]] = {}

    def add_statistic(added: Statistic, dependents: tuple[Statistic, ...]) -> None:
        if added in dependents:
            raise ValueError(f"Statistics require each other: {[item.name for item in (*dependents, added)]}.")
        if added not in schedule:
            # The class summary copies the columns of a dataset statistic from the first class, and never computes it.
            is_copied = (added.scope, scope) == ("dataset", "all_classes")
            for required in () if is_copied else added.requires:
                add_column(required, (*dependents, added))
            schedule[added] = frozenset()

    def add_column(column: str, dependents: tuple[Statistic, ...]) -> None:
        provider = find_provider(column, scope)
        add_statistic(provider, dependents)
        schedule[provider] |= {column}

    for candidate in STATISTICS.values():
        is_in_scope = candidate.scope == scope or (candidate.scope, scope) == ("dataset", "score")
        if is_in_scope and (candidate.always or (candidate.tables and include_tables)):
            add_statistic(candidate, ())
    for column in sorted(columns):
        add_column(column, ())
    return StatisticSchedule(schedule)
