"""Partitions of a dataset's rows into numbered groups."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.config import Config
from rocreport.config.data import SegmentColumn
from rocreport.dataset import Chunk, CodeArray, ValidatedDataset
from rocreport.errors import ConfigError
from rocreport.execution import Executor
from rocreport.ranking.segmented_array import iter_blocks
from rocreport.results.group_keys import OVERALL

Dimensions = tuple[tuple[SegmentColumn | str, int], ...]
"""Keys of `Chunk.codes`, each with its number of values."""

_MAX_LOOKUP_SIZE = 1 << 24


def _combine_codes(
    chunk: Chunk, dimensions: Dimensions, prefix: CodeArray | None = None, prefix_count: int = 1
) -> CodeArray:
    """Return each row's codes as the digits of one mixed-radix number, after `prefix`, in the narrowest dtype."""
    dtype = np.min_scalar_type(prefix_count * math.prod(category_count for _, category_count in dimensions))
    combined = np.zeros(chunk.label.size, dtype) if prefix is None else prefix.astype(dtype)
    for column, category_count in dimensions:
        combined *= category_count
        np.add(combined, chunk.codes[column], out=combined, casting="unsafe")
    return combined


def _list_combinations(chunk: Chunk, dimensions: Dimensions) -> CodeArray:
    return pl.Series(_combine_codes(chunk, dimensions)).unique().sort().to_numpy()


@dataclass(frozen=True)
class Grouping:
    """The segments that have rows, each optionally split into all windows or folds, including empty ones."""

    keys: pl.DataFrame
    """One row a group: `segment_by`, `segment`, `window`, and `fold` once split by it."""
    columns: Dimensions = ()
    present: CodeArray | None = None
    """The combinations of `columns` that have rows, ascending; None when all do."""
    splits: Dimensions = ()

    @property
    def size(self) -> int:
        return self.keys.height

    @property
    def is_overall(self) -> bool:
        return not self.columns and not self.splits

    def split_groups(self, name: str, values: list[str]) -> Grouping:
        """Return a grouping with each group repeated for each of `values` of the key `name`."""
        parts = pl.DataFrame({name: values}, schema={name: pl.String})
        keys = self.keys.drop(name, strict=False).join(parts, how="cross", maintain_order="left_right")
        return replace(self, keys=keys, splits=(*self.splits, (name, len(values))))

    def contains_rows(self, chunk: Chunk) -> NDArray[np.bool_]:
        """Return whether each row of `chunk` has a group. An excluded row may be in a crossing that has no rows."""
        if self.present is None:
            return np.ones(chunk.label.size, bool)
        return np.isin(_combine_codes(chunk, self.columns), self.present)

    def get_group_indices(self, chunk: Chunk) -> CodeArray:
        """Return the group index of each row of `chunk`."""
        if self.present is None:
            return _combine_codes(chunk, self.columns + self.splits)
        combined = _combine_codes(chunk, self.columns)
        segment = np.empty(combined.size, np.min_scalar_type(self.present.size))
        lookup = None
        if self.present[-1] < _MAX_LOOKUP_SIZE:
            lookup = np.zeros(int(self.present[-1]) + 1, segment.dtype)
            lookup[self.present] = np.arange(self.present.size)
        for block in iter_blocks(combined.size):
            segment[block] = (
                np.searchsorted(self.present, combined[block]) if lookup is None else lookup[combined[block]]
            )
        return _combine_codes(chunk, self.splits, segment, self.present.size)


def _quote_csv_field(text: pl.Expr) -> pl.Expr:
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(text.str.contains('[,"\r\n]')).then(quoted).otherwise(text)


def _build_keys(segment_by: str, values: list[pl.Series]) -> pl.DataFrame:
    record = pl.concat_str([_quote_csv_field(pl.lit(column)) for column in values], separator=",")
    return pl.select(segment_by=pl.lit(segment_by), segment=record, window=pl.lit(None, pl.String))


def _build_segment_grouping(
    segment_by: str, columns: tuple[SegmentColumn, ...], dataset: ValidatedDataset, executor: Executor
) -> Grouping:
    dimensions = tuple((column, len(dataset.categories[column])) for column in columns)
    shape = [values for _, values in dimensions]
    if math.prod(shape) >= 1 << 63:
        raise ConfigError(f"The crossing {segment_by} has too many combinations of values. Cross fewer columns.")
    present: CodeArray = np.arange(shape[0], dtype=np.uint32)
    if len(columns) > 1:
        present = reduce(np.union1d, executor.map_collect(_list_combinations, dataset.chunks, dimensions))
    codes = np.unravel_index(present.astype(np.int64), shape)
    values = [
        pl.Series(dataset.categories[column], dtype=pl.String).gather(code)
        for column, code in zip(columns, codes, strict=True)
    ]
    return Grouping(_build_keys(segment_by, values), dimensions, None if present.size == math.prod(shape) else present)


def build_overall_grouping() -> Grouping:
    return Grouping(_build_keys(OVERALL, [pl.Series([OVERALL])]))


def build_groupings(config: Config, dataset: ValidatedDataset, executor: Executor) -> list[Grouping]:
    """Return the overall grouping and one per segmentation, followed by each of them split by window."""
    unwindowed = [
        build_overall_grouping(),
        *(
            _build_segment_grouping(segment_by, columns, dataset, executor)
            for segment_by, columns in config.segmentations.items()
        ),
    ]
    windows = dataset.categories.get("window")
    return unwindowed + [grouping.split_groups("window", windows) for grouping in unwindowed if windows]
