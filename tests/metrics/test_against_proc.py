"""Values frozen from pROC 1.18.0 by proc/freeze.R."""

from pathlib import Path

import polars as pl
import pytest

from tests.builders import evaluate_frame, get_metric_values

FROZEN = Path(__file__).parent / "proc"


def test_intervals_partial_auc_and_paired_test():
    result = evaluate_frame(
        pl.read_csv(FROZEN / "scores.csv"),
        score=["s", "t"],
        segments=["segment"],
        fpr_limit=0.2,
        uncertainty={"auc_interval": "delong"},
    )
    rows = pl.read_csv(FROZEN / "expected.csv").to_dicts()
    assert len(rows) == 5
    for expected in rows:
        keys = {"model": "t", "segment": expected.pop("segment")}
        actual = get_metric_values(result, **keys)
        actual |= {
            f"{name}_{end}": value
            for end in ("lower", "upper")
            for name, value in get_metric_values(result, end, **keys).items()
        }
        assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-9)
