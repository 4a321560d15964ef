"""Weights and counts so large, small or uneven that careless arithmetic would show."""

import numpy as np
import polars as pl
import pytest

from tests.builders import SET_B, evaluate_frame, filter_group, get_metric_values, make_frame, make_synthetic_data

UNEVEN = make_frame([0.9, 0.8, 0.2, 0.1], [0.7, 0.6, 0.3, 0.05], w=[1e20, 1e20, 1.0, 2.0, 1e20, 1e20, 3.0, 6.0])


@pytest.mark.parametrize("sign", [1, -1])
def test_light_rows_are_not_lost_behind_heavy_ones(sign):
    rows, direction = UNEVEN.with_columns(pl.col("s") * sign), "high" if sign > 0 else "low"
    actual = get_metric_values(evaluate_frame(rows, weight="w", threshold=0.5 * sign, positive_scores=direction))
    assert (actual["fn"], actual["tn"], actual["npv"]) == (3, 9, 0.75)


def test_a_bin_of_light_rows_keeps_its_weight():
    bins = filter_group(evaluate_frame(UNEVEN, weight="w").tables["calibration"])
    assert set(bins.filter(pl.col("mean_score") < 0.25).group_by("bins").agg(pl.sum("positives"))["positives"]) == {3}


@pytest.mark.parametrize("power", [5, 20, 90])
def test_an_interval_holds_its_value_or_says_why_there_is_none(power):
    rows = make_synthetic_data(120).with_columns(w=10 ** np.random.default_rng(power).uniform(-power, power, 120))
    options = {"threshold": 0.4, "fpr_limit": 0.1, "uncertainty": {"bootstrap": 50}}
    metrics = evaluate_frame(rows, weight="w", segments=["region"], **options).metrics
    rates = metrics.filter(pl.col("metric").is_in(["tpr", "fpr", "precision", "npv", "accuracy"])).drop_nulls("value")
    assert rates.select(pl.col("value").is_between("lower", "upper").all(ignore_nulls=False)).item()
    resampled = metrics.filter(metric="average_precision")
    assert (resampled["lower"].is_null() == resampled["reason"].is_not_null()).all()


def test_a_test_of_huge_counts_still_decides():
    rows = make_frame(*SET_B, n=[10**14] * 7, g=["a"] * 7)
    gates = [{"metric": "fpr", "max": 0.2, "over": "segments"}]
    result = evaluate_frame(rows, count="n", segments=["g"], threshold=0.5, gates=gates)
    assert result.gates.select("outcome", "p_value").row(0) == ("fail", 0)
    assert result.tables["calibration"]["p_value"].is_between(0, 1).all()


def test_a_tiny_weighted_rate_is_beyond_a_bound_of_zero():
    rows = make_frame([0.9], [0.8, 0.1], w=[1.0, 1e-18, 1.0])
    assert evaluate_frame(rows, weight="w", threshold=0.5, gates=[{"metric": "fpr", "max": 0}]).verdict == "fail"


def test_the_finest_fpr_limit():
    assert get_metric_values(evaluate_frame(make_frame(*SET_B), fpr_limit=1e-310))["tpr_at_fpr_limit"] == 1 / 3
