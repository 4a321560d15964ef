import polars as pl
import pytest

from tests.diagnosis.support import compute_auc, make_rows, run_frames, shuffle_labels

ROWS = make_rows(20_000, 0)
OPTIONS = {"features": ["amount", "country", "g", "n", "w"], "slice_search": True}


def test_a_weak_slice_is_listed_once_with_its_exact_figures():
    in_slice = (pl.col("country") == "FR") & (pl.col("n") == 2)
    rows = shuffle_labels(ROWS, in_slice)
    (row,) = run_frames({"now": rows}, **OPTIONS).slices.to_dicts()
    expected = rows.filter(in_slice)
    assert (row["condition"], row["rows"], row["positives"]) == (
        "country = FR and n = 2",
        len(expected),
        expected["y"].sum(),
    )
    assert row["roc_auc"] == pytest.approx(compute_auc(expected["y"], expected["s"], [1] * len(expected)), abs=1e-12)
    assert row["expected_roc_auc"] > 0.75
    assert run_frames({"now": rows.reverse()}, **OPTIONS).slices.to_dicts() == [row]


def test_a_numeric_condition_selects_the_rows_that_it_reports():
    rows = shuffle_labels(ROWS, pl.col("w") > 1.7)
    row = run_frames({"now": rows}, **OPTIONS).slices.row(0, named=True)
    assert row["condition"] == "w > 1.7"
    assert row["rows"] == (rows["w"] > 1.7).sum()


@pytest.mark.parametrize("columns", [{}, {"weight": "w"}])
def test_slicing_on_the_scores_own_input_finds_nothing(columns):
    rows = ROWS.with_columns(amount="s")
    assert run_frames({"now": rows}, columns=columns, **OPTIONS).slices.is_empty()


def test_repeated_rows_of_one_cluster_confirm_nothing():
    rows = pl.concat([ROWS.head(400).with_row_index("customer")] * 50).with_columns(
        pl.col("s") + pl.int_range(20_000) * 1e-7
    )
    assert run_frames({"now": rows}, **OPTIONS).slices.height
    assert run_frames({"now": rows}, columns={"cluster": "customer"}, **OPTIONS).slices.is_empty()


@pytest.mark.parametrize("rows", [ROWS.head(3), ROWS.head(500).with_columns(s=0.5), ROWS.head(500).drop("y")])
def test_degenerate_data_has_no_slice(rows):
    assert run_frames({"now": rows}, **OPTIONS).slices.is_empty()
