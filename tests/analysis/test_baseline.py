import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import rocreport
from tests import oracles
from tests.builders import evaluate_frame, get_metric_values, make_frame, make_synthetic_data, run_config

THEN, NOW = make_synthetic_data(900, 1, decimals=2), make_synthetic_data(700, 2, shift=0.6, decimals=2)
CHANGES = ["roc_auc_change", "psi", "positive_rate_change", "flag_rate_change"]


def test_an_empty_bin_and_tied_edges(tmp_path):
    result = run_config(
        tmp_path, {"then": make_frame([0.8] * 5, [0.2] * 5), "now": make_frame([0.2] * 5, [0.2] * 5)}, baseline="then"
    )
    assert get_metric_values(result, dataset="now")["psi"] == pytest.approx(5 / 11 * math.log(21), abs=1e-14)


@pytest.mark.parametrize("direction", ["high", "low"])
def test_changes_are_the_direct_ones(tmp_path, direction):
    policy = {"threshold": 0.5, "positive_scores": direction}
    result = run_config(
        tmp_path,
        {"now": NOW, "then": THEN},
        baseline="then",
        segments=["region"],
        policy=policy,
        uncertainty={"auc_interval": "delong"},
    )
    for segment in ("overall", "west"):
        then, now = (rows if segment == "overall" else rows.filter(region=segment) for rows in (THEN, NOW))
        edges = oracles.compute_deciles(then["s"].to_list())
        before, after = (
            np.bincount(np.searchsorted(edges, rows["s"]), minlength=len(edges) + 1) + 0.5 for rows in (then, now)
        )
        before, after = before / before.sum(), after / after.sum()
        actual, baseline_values = (get_metric_values(result, dataset=name, segment=segment) for name in ("now", "then"))
        assert actual["psi"] == pytest.approx(((after - before) * np.log(after / before)).sum(), abs=1e-13)
        for name in ("roc_auc", "positive_rate", "flag_rate"):
            assert actual[f"{name}_change"] == pytest.approx(actual[name] - baseline_values[name], abs=1e-15)
        errors = [
            get_metric_values(result, "standard_error", dataset=name, segment=segment)["roc_auc"]
            for name in ("now", "then")
        ]
        upper = get_metric_values(result, "upper", dataset="now", segment=segment)["roc_auc_change"]
        assert upper == pytest.approx(actual["roc_auc_change"] + 1.959963984540054 * math.hypot(*errors))


@pytest.mark.parametrize("weight", [{}, {"weight": "w"}])
def test_an_earlier_run_gives_the_same_as_its_rows(tmp_path, weight):
    gates = [
        {"metric": "psi", "max": 0.01, "over": "segments"},
        {"metric": "roc_auc_change", "min": -0.02, "over": "segments"},
    ]
    shared = {"segments": ["region", ["region", "plan"]], "columns": {"label": "y", "score": ["s", "t"]} | weight}
    then, now = THEN.cast({"s": pl.Float32}), NOW.cast({"s": pl.Float32})
    run_config(tmp_path / "a", {"then": then}, out=tmp_path / "earlier", policy={"threshold": 0.5}, **shared)
    (tmp_path / "a" / "then.parquet").unlink()
    shared["policy"] = {"threshold": 0.5, "gates": gates}
    stored = run_config(tmp_path / "b", {"now": now}, baseline={"run": "../earlier"}, **shared)
    direct = run_config(tmp_path / "c", {"then": then, "now": now}, baseline="then", **shared)
    assert stored.metrics.filter(pl.col("metric").is_in(CHANGES))["value"].null_count() == 0
    for table in ("metrics", "gates", "drift"):
        assert_frame_equal(stored.tables[table], direct.tables[table].filter(dataset="now"), check_exact=True)


@pytest.mark.parametrize("policy", [{"positive_class": 0}, {"positive_scores": "low"}])
def test_a_baseline_with_another_meaning_is_refused(tmp_path, policy):
    run_config(tmp_path, {"then": THEN}, out=tmp_path / "earlier")
    with pytest.raises(rocreport.ConfigError, match=f"has `{next(iter(policy))}: .*cannot be compared"):
        run_config(tmp_path, {"now": NOW}, baseline={"run": "earlier"}, policy=policy)


def test_what_cannot_be_compared_says_why(tmp_path):
    then = THEN.filter(pl.col("region") != "east").with_columns(s=pl.when(region="west").then(0.5).otherwise("s"))
    run_config(tmp_path, {"then": then}, out=tmp_path / "earlier", segments=["region"], policy={"threshold": 0.4})
    result = run_config(
        tmp_path, {"now": NOW}, baseline={"run": "earlier"}, segments=["region"], policy={"threshold": 0.5}
    )
    assert get_metric_values(result, "reason")["flag_rate_change"] == "the baseline was run with another threshold"
    assert get_metric_values(result, "reason", segment="east")["roc_auc_change"] == "the baseline has no such group"


def test_evaluate_takes_an_earlier_run_too(tmp_path):
    run_config(tmp_path, {"then": THEN}, out=tmp_path / "earlier")
    change = get_metric_values(evaluate_frame(NOW, baseline={"run": str(tmp_path / "earlier")}))["roc_auc_change"]
    assert change == pytest.approx(roc_auc_score(NOW["y"], NOW["s"]) - roc_auc_score(THEN["y"], THEN["s"]))


def test_an_earlier_run_may_spell_the_classes_in_another_case(tmp_path):
    rows = THEN.with_columns(y=pl.col("region"), u=1 - pl.col("s"))
    for names, options in (
        (["east", "North", "west"], {"out": tmp_path / "earlier"}),
        (["East", "north", "west"], {"baseline": {"run": "earlier"}}),
    ):
        columns = {"label": "y", "class_scores": dict(zip(names, "stu", strict=True))}
        result = run_config(tmp_path, {"now": rows}, columns=columns, policy={"positive_class": None}, **options)
    assert [get_metric_values(result, class_=name)["roc_auc_change"] for name in names] == [0, 0, 0]
