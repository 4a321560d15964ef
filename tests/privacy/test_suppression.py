"""Small cells are hidden, and cannot be recovered from what is shown."""

import json
from datetime import date
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rocreport
from rocreport.privacy import hide_small_segments
from rocreport.privacy.cells import select_hidden_cells
from tests.builders import evaluate_frame, make_synthetic_data, run_config
from tests.project.job import run_command

SECRET_SCORE = 0.98765


def is_recoverable(target, visible):
    """Whether the indicator vector `target` is a linear combination of the vectors `visible`."""
    return np.linalg.matrix_rank(np.array([*visible, target])) == np.linalg.matrix_rank(np.array(visible))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    counts=st.lists(st.sampled_from([0, 0, 1, 2, 4, 9, 30, 200]), min_size=18, max_size=18),
    tables=st.sets(st.sampled_from([d for n in (1, 2, 3) for d in combinations(range(3), n)]), min_size=1),
)
def test_no_linear_combination_of_visible_cells_gives_a_small_cell(counts, tables):
    counts, grid = np.array([counts[0] + 20, *counts[1:]]), np.indices((3, 3, 2)).reshape(3, -1)
    cells = {
        frozenset((str(d), str(point[d])) for d in dimensions): (point[[*dimensions]] == grid[[*dimensions]].T).all(1)
        for dimensions in [(), *sorted(tables)]
        for point in grid.T
    }
    indicators = np.array(list(cells.values()), dtype=float)
    rows = indicators @ counts
    indicators = indicators[:, ~indicators[rows == 0].any(axis=0)]  # The parts of an empty cell are known to be empty.
    is_hidden = select_hidden_cells(list(cells), [rows], 5)
    is_small = (rows > 0) & (rows < 5)
    assert is_hidden[is_small].all()
    assert is_small.any() or not is_hidden.any()
    visible = [*indicators[~is_hidden], indicators[0]]
    assert not any(is_recoverable(target, visible) for target in indicators[is_small])


@pytest.fixture(scope="module")
def rows():
    rows = make_synthetic_data(900).with_row_index("index")
    is_rare = pl.col("index") < 2
    return rows.with_columns(
        region=pl.when(is_rare).then(pl.lit("island")).otherwise("region"),
        s=pl.when(is_rare).then(SECRET_SCORE).otherwise("s"),
        day=pl.date(2026, 10 + pl.col("index") % 3, 28),
    )


def test_counts_cannot_be_subtracted_across_crossings_and_windows(rows, tmp_path):
    result = run_config(
        tmp_path,
        {"current": rows},
        out=tmp_path / "out",
        columns={"label": "y", "score": "s", "time": "day"},
        segments=["region", "plan", ["region", "plan"]],
        windows="month",
        history="history",
        policy={"threshold": 0.5, "gates": [{"metric": "flag_rate", "max": 0.01, "over": "segments", "min_rows": 1}]},
        privacy={"min_rows": 11},
    )
    visible, small = [], []
    for cell in result.metrics.filter(metric="positives").iter_rows(named=True):
        keys = (
            []
            if cell["segment"] == "overall"
            else zip(*(cell[k].split(",") for k in ("segment_by", "segment")), strict=True)
        )
        in_window = pl.col("day").dt.strftime("%Y-%m") == cell["window"] if cell["window"] else pl.col("index") >= 0
        indicator = rows.select(pl.all_horizontal(in_window, *(pl.col(k) == v for k, v in keys))).to_series().to_numpy()
        if 0 < indicator.sum() < 11:
            assert (cell["value"], cell["reason"]) == (None, "hidden: fewer than 11 rows")
            small.append(indicator.astype(float))
        elif cell["value"] is not None:
            visible.append(indicator.astype(float))
    assert len(small) > 3
    assert len(visible) > 20
    assert not any(is_recoverable(target, visible) for target in small)

    for file in tmp_path.glob("[oh]*/**/*.parquet"):
        table = pl.read_parquet(file)
        if "segment" in table.columns:
            numbers = table.filter(pl.col("segment") == "island", pl.col("window").ne_missing("2026-12")).select(
                pl.col(pl.Float64).exclude("^.*bound$")
            )
            assert numbers.is_empty() or not numbers.select(pl.any_horizontal(pl.all() > 0).any()).item(), file
    checks = json.loads((tmp_path / "out/summary.json").read_text())["checks"]
    assert {check["value"] for check in checks if "island" in check["segment"]} == {None}
    assert run_command("verify", tmp_path / "out", "--recompute").code == 0


def test_by_default_only_the_report_hides_a_small_segment(rows):
    result = evaluate_frame(rows, segments="region", threshold=0.5)
    assert result.metrics.filter(segment="island", metric="tp")["value"].item() is not None
    shown = hide_small_segments(result)
    assert shown.digest == result.digest
    assert shown.metrics.filter(segment="island")["value"].count() == 0
    assert "island" not in shown.curves["segment"]
    others = shown.metrics.filter(pl.col("segment_by") == "region", pl.col("segment") != "island")
    assert others.filter(metric="tp")["value"].null_count() == 1
    assert others.filter(metric="roc_auc")["value"].null_count() == 0
    assert "fewer than 5 rows" in result._repr_html_()


def test_a_change_does_not_reveal_a_hidden_baseline_segment(rows, tmp_path):
    later = make_synthetic_data(900, seed=1).with_columns(pl.col("region").replace("east", "island"))
    datasets = {"then": rows, "now": later}
    result = run_config(tmp_path, datasets, baseline="then", segments=["region"], privacy={"min_rows": 5})
    island = dict(result.metrics.filter(dataset="now", segment="island").select("metric", "value").iter_rows())
    assert island["positive_rate"] is not None
    assert island["positive_rate_change"] is None


def test_a_dataset_below_the_minimum_is_refused():
    with pytest.raises(rocreport.DataError, match=r"`privacy\.min_rows`, which is 11"):
        evaluate_frame(make_synthetic_data(8), privacy={"min_rows": 11}, as_of=date(2026, 1, 1))
