from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from rocreport.feature_column import FeatureColumn
from rocreport.parsing.features import parse_feature


def list_values(column):
    values = [None] * column.row_count
    for row in range(column.row_count):
        if column.numbers is not None and not np.isnan(column.numbers[row]):
            values[row] = float(column.numbers[row])
        if column.text_codes is not None and column.text_codes[row]:
            values[row] = column.texts[int(column.text_codes[row]) - 1]
    return values


CASES = [
    ([1, None, 3], [1, None, 3]),
    ([0.5, float("nan"), 1e300], [0.5, None, float("inf")]),
    ([Decimal("1.5")], [1.5]),
    (["0.5", " 2", None], [0.5, 2, None]),
    (["0,5", "2"], [0.5, 2]),
    (["1", "error", "", "NA"], [1, "error", None, "NA"]),
    ([True, None], ["true", None]),
    (["TRUE", "false"], ["true", "false"]),
    (pl.Series(["b", "7"], dtype=pl.Categorical), ["b", 7]),
    ([None, None], [None, None]),
    ([date(2026, 1, 1), None], ["(date)", None]),
    (["2026-01-01 10:00", "31/01/2026"], ["(date)", "(date)"]),
    ([timedelta(minutes=1)], [60]),
    ([[1, 2], None], ["(nested)", None]),
    ([f"value {index}" for index in range(300)], [f"value {index}" for index in range(300)]),
]


@pytest.mark.parametrize(("values", "expected"), CASES)
def test_any_column_is_split_into_numbers_and_texts(values, expected):
    assert list_values(parse_feature(pl.Series(values))) == expected


def test_batches_of_different_types_are_concatenated():
    column = FeatureColumn.concat([parse_feature(pl.Series(values)) for values, _ in CASES])
    expected = [value for _, values in CASES for value in values]
    assert list_values(column) == expected
    assert list_values(column.take(np.arange(0, len(expected), 2))) == expected[::2]
