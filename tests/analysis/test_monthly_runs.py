"""A year of scheduled runs. Chargebacks arrive up to 30 days late, and from 1 July the model fails in the west."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.builders import get_metric_values, make_synthetic_data, run_config

MATURITY = 30


def test_each_month_counts_what_is_known_and_the_gate_fails_as_soon_as_it_can(tmp_path):
    generator, rows = np.random.default_rng(0), 24_000
    days = pl.duration(days=pl.Series(generator.integers(0, 365, rows)))
    year = make_synthetic_data(rows, 1).with_row_index("id").with_columns(at=date(2026, 1, 1) + days)
    broken = (pl.col("region") == "west") & (pl.col("at") >= date(2026, 7, 1))
    year = year.with_columns(
        s=pl.when(broken).then(pl.col("s").shuffle(0)).otherwise("s"),
        reported=pl.col("at") + pl.duration(days=pl.Series(generator.integers(1, MATURITY + 1, rows))),
    )
    year.filter(y=1).select("id", "y", "reported").write_csv(tmp_path / "chargebacks.csv")
    labels = {"path": "chargebacks.csv", "unmatched": "negative", "known_at": "reported", "maturity_days": MATURITY}
    files = {
        "reference": make_synthetic_data(9000, 2).with_row_index("id").with_columns(at=date(2025, 12, 1)),
        "current": year.select("id", "at", "s", "region"),
    }
    config = {
        "columns": {"label": "y", "score": "s", "id": "id", "time": "at"},
        "segments": ["region"],
        "windows": "month",
        "baseline": "reference",
        "history": "history",
        "policy": {"threshold": 0.5, "gates": [{"metric": "roc_auc_change", "min": -0.02, "over": "segments"}]},
    }
    failed = {}
    for month in range(1, 13):
        as_of = date(2026, month, 25)
        sources = {"reference": "reference.parquet", "current": {"path": "current.parquet", "labels": labels}}
        result = run_config(tmp_path, files, as_of=as_of, out=tmp_path / "out", sources=sources, **config)
        scored = year.filter(pl.col("at") <= as_of)
        mature = scored.filter(pl.col("at") <= as_of - timedelta(MATURITY))
        for window in range(1, month + 1):
            in_window = pl.col("at").dt.month() == window
            known, metrics = (
                mature.filter(in_window),
                get_metric_values(result, dataset="current", window=f"2026-{window:02}"),
            )
            assert metrics["flag_rate"] == (scored.filter(in_window)["s"] >= 0.5).mean()
            assert (metrics["rows"], metrics["positives"]) == (known.height, known["y"].sum())
            if known.height:
                flagged = known.filter(pl.col("s") >= 0.5)["y"]
                assert (metrics["tp"], metrics["fp"]) == (flagged.sum(), flagged.len() - flagged.sum())
                assert metrics["roc_auc"] == pytest.approx(roc_auc_score(known["y"], known["s"]), abs=1e-12)
            else:
                assert (metrics["tp"], metrics["roc_auc"]) == (None, None)
        row_counts = result.summary.datasets[1]
        assert (row_counts.rows_read, row_counts.rows_evaluated) == (rows, mature.height)
        assert sum(row_counts.unlabelled.values()) == scored.height - mature.height
        assert sum(row_counts.excluded.values()) == rows - scored.height
        failed[month] = (result.verdict, set(result.gates.filter("decisive", outcome="fail")["segment"]))
    assert failed[1] == ("undetermined", set())
    assert {failed[month][0] for month in range(2, 8)} <= {"pass", "warn"}
    assert all(failed[month] == ("fail", {"west"}) for month in range(8, 13))
    assert result.trend["as_of"].n_unique() == 12
