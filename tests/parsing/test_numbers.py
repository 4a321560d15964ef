from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor
from tests.parsing.support import make_scored_rows


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1.234", "2"], [1.234, 2]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1.234.567,5", "1 234,5", "−2"], [1234567.5, 1234.5, -2]),
        (["1,234,567.5", "1'234.5", "12,34,567"], [1234567.5, 1234.5, 1234567]),
        (["0.7%", "33,3 %", "1,5E-3"], [0.007, 0.333, 0.0015]),
    ],
)
def test_decimal_mark_is_inferred_from_other_rows_in_any_chunking(texts, numbers):
    assert (
        ingest_rows(make_scored_rows(texts))["score"]
        == ingest_rows(make_scored_rows(texts), executor=make_small_executor(1))["score"]
        == numbers
    )


def test_decimal_mark_is_inferred_from_another_column():
    assert ingest_rows(make_scored_rows(["0,5"], n=["1.200"]), columns={"count": "n"})["count"] == [1200]


@pytest.mark.parametrize(
    "texts", [["1,234", "2"], ["1,234", "0.5", "0,5"], ["1.234", "0.5", "0,5"], ["1.234", "0.5", "1.234.567"]]
)
def test_a_number_that_stays_ambiguous_is_refused(texts):
    assert "may be a fraction or a thousand (row 1)" in capture_data_error(make_scored_rows(texts))
    assert capture_data_error(make_scored_rows(texts), executor=make_small_executor(1)) == capture_data_error(
        make_scored_rows(texts)
    )


@pytest.mark.parametrize("text", ["high", "1,2,3", "0.5.1", "-", "$5", "1_0", "0x10", "%", "1 2"])
def test_text_is_never_parsed_as_a_missing_score(text):
    assert "text that is not a number (row 2)" in capture_data_error(
        make_scored_rows(["0.5", text]), {"missing": "exclude"}
    )


def test_nan_is_a_missing_score_and_infinity_is_an_error():
    assert "p: 1 row has no score (row 2)" in capture_data_error(make_scored_rows([0.5, float("nan")]))
    for missing in (float("nan"), None, "NaN", "NA", "#N/A", " "):
        scores = ["0.5" if isinstance(missing, str) else 0.5, missing]
        assert ingest_rows(make_scored_rows(scores), {"missing": "exclude"}).summary.excluded == {"no score": 1}
    for scores in ([0.5, float("inf")], ["0.5", "-inf"], ["0.5", "1e999"]):
        assert "p: 1 row has an infinite value (row 2)" in capture_data_error(
            make_scored_rows(scores), {"missing": "exclude"}
        )


def test_scores_keep_their_precision(write_file, tmp_path):
    float32_rows = pl.DataFrame(make_scored_rows(pl.Series([0.7], dtype=pl.Float32)))
    assert ingest_rows(float32_rows).chunks[0].scores[0].dtype == np.float32
    assert ingest_rows(make_scored_rows([3])).chunks[0].scores[0].dtype == np.float64
    write_file(float32_rows, "a.parquet")
    write_file(float32_rows, "b.csv")
    assert "p: it is Float32 in some files and not in others" in capture_data_error(
        None, {"path": "*"}, directory=tmp_path
    )


def test_decimals_and_long_texts_are_rounded_correctly():
    rng = np.random.default_rng(0)
    texts = [f"0.{a:012}{b:012}" for a, b in rng.integers(10**12, size=(300, 2))]
    expected = [float(Fraction(text)) for text in texts]
    assert (
        ingest_rows(make_scored_rows(texts))["score"]
        == ingest_rows(make_scored_rows(list(map(Decimal, texts))))["score"]
        == expected
    )


@pytest.mark.parametrize(
    "scores",
    [
        [2**53, 5, 2**53 + 1],
        ["9007199254740992", "5", "9007199254740993"],
        ["0.1", "0.5", "0.10000000000000000001"],
        ["0,10000000000000000001", "0,5", "0,1"],
        ["0", "0.5", "1e-400"],
        ["0", "0.5", "1e-" + "9" * 30],
        [Decimal("0.1"), Decimal("0.5"), Decimal("0.10000000000000000001")],
    ],
)
def test_scores_that_a_float_would_merge_are_refused(scores):
    for executor in (None, make_small_executor(1)):
        assert "only past the digits of a 64-bit float (rows 1, 3)" in capture_data_error(
            make_scored_rows(scores), executor=executor
        )


def test_long_scores_that_remain_distinct_are_accepted():
    assert ingest_rows(make_scored_rows([2**60, 2**60, 2**61]))["score"] == [2**60, 2**60, 2**61]
    assert ingest_rows(make_scored_rows(["1.000000000000000056e-01", "0.5", "0.50"]))["score"] == [0.1, 0.5, 0.5]


def test_breaks_put_a_value_at_a_break_in_the_range_above():
    ages = [65, 24.9, 25, None, 100]
    ingested = ingest_rows(
        make_scored_rows([0.5] * 5, age=pl.Series(ages, strict=False)),
        segments=[{"column": "age", "breaks": [25, 45, 65]}],
    )
    assert ingested["age"] == [">=65", "<25", "25 to <45", "(missing)", ">=65"]
    assert ingested.get_categories("age") == ["<25", "25 to <45", ">=65", "(missing)"]
    float32_rows = make_scored_rows(pl.Series([0.7], dtype=pl.Float32))
    assert ingest_rows(float32_rows, segments=[{"column": "p", "breaks": [0.7]}])["p"] == [">=0.7"]


def test_a_column_of_lists_is_refused():
    assert "p: its type is List" in capture_data_error(make_scored_rows([[0.1, 0.9]]))


@pytest.mark.parametrize("executor", [None, make_small_executor(1)])
def test_a_score_that_may_have_lost_its_percent_sign_is_refused(executor):
    assert "p: some scores have a % sign, and others lack it" in capture_data_error(
        make_scored_rows(["90%", "20"]), executor=executor
    )
    assert ingest_rows(make_scored_rows(["120%", "0.2", "1"]), executor=executor)["score"] == [1.2, 0.2, 1]
