from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from rocreport.parsing.categoricals import parse_enum
from tests.ingest.support import ingest_rows, make_small_executor
from tests.parsing.support import make_scored_rows


@pytest.mark.parametrize(
    ("column", "order"),
    [
        ([10, None, -1, 9], ["-1", "9", "10", "(missing)"]),
        ([2**62, -(2**62), 0], [str(-(2**62)), "0", str(2**62)]),
        (["b10", "B2", " ", "a", "1.5", "NA"], ["1.5", "a", "B2", "b10", "NA", "(missing)"]),
        ([2015.0, 0.5, float("nan"), -0.0, 0.0], ["0", "0.5", "2015", "(missing)"]),
        (["TRUE", "True", "false\0"], ["false", "true"]),
        ([True, False], ["false", "true"]),
        ([Decimal("10.50"), Decimal("9.25")], ["9.25", "10.5"]),
        ([date(2026, 2, 1), date(2025, 1, 1)], ["2025-01-01", "2026-02-01"]),
        (pl.Series(["high", "low", None], dtype=pl.Enum(["low", "mid", "high"])), ["low", "high", "(missing)"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["a", "b"]),
        ([b"a", b"\xff"], ["\\xff", "a"]),
        ([None, None], ["(missing)"]),
    ],
)
def test_segment_values_are_exact_and_in_natural_order(column, order):
    data = make_scored_rows([0.5] * len(column), g=column)
    assert ingest_rows(data, segments="g").get_categories("g") == order
    assert ingest_rows(data, segments="g", executor=make_small_executor(1)) == ingest_rows(data, segments="g")


@pytest.mark.parametrize("category_count", [2, 120, 3000])
@pytest.mark.parametrize("rare_values", [[], ["once"], [None]])
def test_sampled_encoding_keeps_rare_values(category_count, rare_values):
    texts = [f"text {n}" for n in np.random.default_rng(category_count).integers(0, category_count, 30_001)]
    texts[7:7] = rare_values
    assert parse_enum(pl.Series(texts)).to_list() == texts
