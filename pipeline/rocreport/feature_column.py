"""The in-memory form of a model input feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class FeatureColumn:
    """A column in which each row is a number, a text or missing.

    Numbers and texts can be mixed, so a batch is parsed without a dataset-wide decision on the column's type.
    """

    row_count: int
    numbers: NDArray[np.float32] | None = None
    """NaN in the rows without a number. None if no row has one."""
    text_codes: NDArray[np.unsignedinteger[Any]] | None = None
    """One plus the index of each row's text in `texts`, and 0 in the rows without a text. None if no row has one."""
    texts: pl.Series | None = None
    """It may hold duplicates, and texts that no row has."""

    @staticmethod
    def from_nulls(row_count: int) -> FeatureColumn:
        return FeatureColumn(row_count)

    @staticmethod
    def concat(columns: Sequence[FeatureColumn]) -> FeatureColumn:
        if len(columns) == 1:
            return columns[0]
        row_count = sum(column.row_count for column in columns)
        numbers = None
        if any(column.numbers is not None for column in columns):
            numbers = np.concatenate(
                [np.full(c.row_count, np.nan, np.float32) if c.numbers is None else c.numbers for c in columns]
            )
        dictionaries = [column.texts for column in columns if column.texts is not None]
        if not dictionaries:
            return FeatureColumn(row_count, numbers)
        texts = pl.concat(dictionaries)
        text_codes = np.zeros(row_count, np.min_scalar_type(len(texts)))
        first_row, code_offset = 0, 0
        for column in columns:
            if column.texts is not None and column.text_codes is not None:
                new_codes = np.arange(code_offset, code_offset + len(column.texts) + 1, dtype=text_codes.dtype)
                new_codes[0] = 0
                text_codes[first_row : first_row + column.row_count] = new_codes[column.text_codes]
                code_offset += len(column.texts)
            first_row += column.row_count
        return FeatureColumn(row_count, numbers, text_codes, texts)

    def take(self, rows: NDArray[Any]) -> FeatureColumn:
        """Return the rows that an index array or a Boolean mask selects."""
        return FeatureColumn(
            int(np.count_nonzero(rows)) if rows.dtype == bool else rows.size,
            None if self.numbers is None else self.numbers[rows],
            None if self.text_codes is None else self.text_codes[rows],
            self.texts,
        )
