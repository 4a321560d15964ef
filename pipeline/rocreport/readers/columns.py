"""Match the config's column names against a source's header, and build batches under those names."""

import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from rocreport.issues import DataIssue, FatalReadError, RowLocations, format_list, select_locations
from rocreport.readers.base import Batch, ReadOptions
from rocreport.readers.nested import NestedPath, extract_path, iter_path_candidates, suggest_nested_path
from rocreport.text import normalize_text, suggest_name

_MAX_EPOCH_DAYS = 3_000_000
"""Days from 1970 to just past the year 9999. polars panics on dates far outside that range."""
_TICKS_PER_DAY = {"ms": 86_400_000, "us": 86_400_000_000}


def _strip_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip("\ufeff").strip()


def _normalize_case(name: str) -> str:
    return normalize_text(_strip_name(name))


def _normalize_word_separators(name: str) -> str:
    return re.sub(r"[\s_]+", " ", _normalize_case(name))


def match_column_names(header: Sequence[str], names: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices in `header` of each of `names` that it contains.

    An exact match wins over one that ignores letter case and width, which wins over one that also treats underscores
    as spaces. A name has several indices if `header` repeats it.
    """
    matches: dict[str, list[int]] = {}
    for normalize in (_strip_name, _normalize_case, _normalize_word_separators):
        if not (unmatched_names := [name for name in names if name not in matches]):
            break
        header_indices: dict[str, list[int]] = {}
        for index, cell in enumerate(header):
            header_indices.setdefault(normalize(cell), []).append(index)
        matches |= {name: indices for name in unmatched_names if (indices := header_indices.get(normalize(name)))}
    return {name: matches[name] for name in names if name in matches}


@dataclass(frozen=True)
class ColumnLayout:
    """Where each requested column is in a source."""

    indices: Mapping[str, list[int]]
    """The header indices of each requested name."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """The value of each requested name that a partition provides in place of the header."""
    paths: Mapping[str, NestedPath] = field(default_factory=dict)
    """For each requested name that selects a nested value: its path within the column at `indices`."""

    @property
    def names(self) -> set[str]:
        return {*self.indices, *self.constants}

    def get_indices(self, names: Container[str] | None = None) -> list[int]:
        """Return the sorted, distinct header indices of `names`, or of all requested columns."""
        return sorted(
            {index for name, indices in self.indices.items() if names is None or name in names for index in indices}
        )


def match_columns(header: Sequence[str], options: ReadOptions) -> ColumnLayout:
    """Return the layout of those of `options.column_names` that `header` or `options.partition_values` provides."""
    indices = match_column_names(header, options.column_names)
    paths = {}
    for name in (name for name in options.column_names if name not in indices):  # A column of that very name wins.
        for column_name, path in iter_path_candidates(name):
            if matches := match_column_names(header, [column_name]):
                indices[name], paths[name] = matches[column_name], path
                break
    if not indices:  # The row count must come from a column of the file.
        return ColumnLayout({})
    partition_keys = list(options.partition_values)
    key_indices = match_column_names(partition_keys, [name for name in options.column_names if name not in indices])
    constants = {name: options.partition_values[partition_keys[matches[-1]]] for name, matches in key_indices.items()}
    return ColumnLayout(indices, constants, paths)


def find_required_columns(header: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Return the indices of the columns in `header` that reading `names` requires, or None if a name has no match."""
    layout = match_columns(header, ReadOptions(tuple(names)))
    return layout.get_indices() if layout.names == set(names) else None


def resolve_layout(header: Sequence[str], options: ReadOptions, *, may_be_data: bool = False) -> ColumnLayout:
    """Return the layout of the columns that `options` selects, or raise `FatalReadError` for those `header` lacks.

    `may_be_data` marks a header that was detected and might be a data row. Unless a name matches, errors omit it.
    """
    header_names = [name for name in map(_strip_name, header) if name]
    if not options.column_names:
        return _add_other_columns(ColumnLayout({}), header, options)
    layout = match_columns(header, options)
    matched_names = layout.names
    if missing_names := [name for name in options.column_names if name not in matched_names]:
        advice = f"The columns are: {format_list(header_names, 30)}."
        if may_be_data and not layout.indices:
            advice = (
                "Check `columns`, and that the header is within the first 100 lines. If there is none, set `header`."
            )
        raise FatalReadError(
            *(
                DataIssue(name, "no such column", suggest_name(name, header_names).strip() or advice)
                for name in missing_names
            )
        )
    if options.optional_columns:
        names = tuple(dict.fromkeys(options.column_names + options.optional_columns))
        layout = match_columns(header, replace(options, column_names=names))
    return _add_other_columns(layout, header, options) if options.include_other_columns else layout


def _add_other_columns(layout: ColumnLayout, header: Sequence[str], options: ReadOptions) -> ColumnLayout:
    """Return `layout` with every other named column and partition key, each under its own name."""
    selected_indices, names = set(layout.get_indices()), layout.names
    other_names = [_strip_name(cell) for index, cell in enumerate(header) if index not in selected_indices]
    other_indices = match_column_names(header, [name for name in other_names if name and name not in names])
    indices = {**layout.indices, **other_indices}
    known_names = [*names, *header]
    constants = {
        key: value for key, value in options.partition_values.items() if not match_column_names(known_names, [key])
    }
    return replace(layout, indices=indices, constants={**layout.constants, **constants})


def _unwrap_extension(column: pl.Series) -> pl.Series:
    """Return an Arrow extension column, such as PostgreSQL's numeric, in its storage type.

    A pandas period keeps its type, because its ordinals mean nothing without the frequency.
    """
    is_extension = isinstance(column.dtype, pl.BaseExtension) and column.dtype.ext_name() != "pandas.period"
    return column.ext.storage() if is_extension else column


def _find_out_of_range_dates(column: pl.Series) -> pl.Series | None:
    """Return the mask of dates beyond `_MAX_EPOCH_DAYS`, or None if there are none. Nanoseconds cannot reach that."""
    ticks_per_day = 1 if column.dtype == pl.Date else _TICKS_PER_DAY.get(getattr(column.dtype, "time_unit", ""))
    if not ticks_per_day or column.dtype == pl.Duration:
        return None
    max_ticks = _MAX_EPOCH_DAYS * ticks_per_day
    mask = ~column.to_physical().is_between(-max_ticks, max_ticks).fill_null(True)
    return mask if mask.any() else None


def _find_differences(column: pl.Series, duplicate: pl.Series) -> pl.Series:
    if column.dtype == duplicate.dtype:
        return column.ne_missing(duplicate)
    if column.dtype.is_nested() or duplicate.dtype.is_nested():
        return column.is_not_null() | duplicate.is_not_null()
    return column.cast(pl.String).ne_missing(duplicate.cast(pl.String))


def build_batch(
    columns: Mapping[int, pl.Series],
    layout: ColumnLayout,
    row_locations: RowLocations,
    issues: Sequence[DataIssue] = (),
) -> Batch:
    """Return the batch of the names in `layout`, given the source's `columns` by header index.

    Adds to `issues` the out-of-range dates, and the rows in which two columns of one name differ.
    """
    issues, unresolved_paths = list(issues), {}

    def add_issue(issue: DataIssue, mask: pl.Series) -> None:
        issues.append(issue.with_locations(select_locations(row_locations, mask.to_numpy())))

    def prepare_column(name: str, index: int) -> pl.Series:
        column = _unwrap_extension(columns[index])
        if name in layout.paths:
            parent, (column, is_found) = column, extract_path(name, column, layout.paths[name])
            if not is_found:
                path_length = len(layout.paths[name])
                parent_name = next(prefix for prefix, path in iter_path_candidates(name) if len(path) == path_length)
                advice = suggest_nested_path(parent_name, parent) or f"The values of `{parent_name}` are not nested."
                unresolved_paths[name] = DataIssue(name, "no row has a value at this path", advice)
        if (mask := _find_out_of_range_dates(column)) is None:
            return column
        add_issue(DataIssue(name, "a date thousands of years away", "Check the column's type and its unit."), mask)
        return column.set(mask, None)

    named_columns = {}
    for name, indices in layout.indices.items():
        column, *duplicates = (prepare_column(name, index) for index in indices)
        for duplicate in duplicates:
            if (mask := _find_differences(column, duplicate)).any():
                add_issue(
                    DataIssue(name, "different values in two columns of this name", "Rename or remove one."), mask
                )
        named_columns[name] = column
    for name, value in layout.constants.items():
        named_columns[name] = pl.repeat(value, len(row_locations), eager=True)
    return Batch(pl.DataFrame(named_columns), row_locations, issues, unresolved_paths)
