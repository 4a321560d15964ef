import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from rocreport.diagnosis.binned_metrics import compute_binned_metrics
from tests.diagnosis.support import make_rows, run_frames, shuffle_labels, split_late_labels

IN_JUNE = pl.col("t").dt.month() == 6


def get_estimates(result, method, window=None, segment="overall"):
    rows = result.estimates.filter(pl.col("window").eq_missing(window), method=method, segment=segment)
    return {row["metric"]: row for row in rows.to_dicts()}


def test_binned_metrics_match_scikit_learn_and_their_gradients_match_differences():
    rng = np.random.default_rng(0)
    rows = rng.uniform(5, 20, 12)
    positives = rows * rng.uniform(0.1, 0.9, 12)
    metrics = compute_binned_metrics(positives, rows, 4)
    labels, scores, weights = np.repeat([1, 0], 12), np.tile(-np.arange(12), 2), np.append(positives, rows - positives)
    assert metrics["roc_auc"].value == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    assert metrics["average_precision"].value == pytest.approx(
        average_precision_score(labels, scores, sample_weight=weights)
    )
    shifted = compute_binned_metrics(positives + 1e-6 * np.eye(12), np.tile(rows, (12, 1)), 4)
    for name, (value, gradient) in metrics.items():
        assert (shifted[name].value - value) / 1e-6 == pytest.approx(gradient, abs=1e-6)


def test_calibration_follows_a_shift_of_inputs_like_plain_isotonic_regression():
    then, now = make_rows(20_000, 0), make_rows(20_000, 1).filter(pl.col("amount") > 1)
    result = run_frames({"then": then, "now": now.drop("y")}, policy={"threshold": 0.3})
    estimates = get_estimates(result, "calibration")
    rates = IsotonicRegression(out_of_bounds="clip").fit(then["s"], then["y"]).predict(now["s"])
    labels, weights = np.repeat([1, 0], now.height), np.append(rates, 1 - rates)
    assert estimates["roc_auc"]["value"] == pytest.approx(
        roc_auc_score(labels, np.tile(now["s"], 2), sample_weight=weights), abs=3e-3
    )
    assert estimates["precision"]["value"] == pytest.approx(rates[now["s"] >= 0.3].mean(), abs=2e-3)
    assert estimates["roc_auc"]["lower"] < roc_auc_score(now["y"], now["s"]) < estimates["roc_auc"]["upper"]
    assert result.metrics.filter(dataset="now", metric="roc_auc")["value"].to_list() == [None]


def test_segments_with_their_own_calibration_carry_over_to_the_overall_estimate():
    def understate_risk(rows):
        return rows.with_columns(s=pl.when(g="c").then(pl.col("s") / 4).otherwise("s"))

    then, now = understate_risk(make_rows(20_000, 0)), understate_risk(make_rows(20_000, 1, (0.1, 0.1, 0.8)))
    result = run_frames({"then": then, "now": now.drop("y")}, segments=["region", "g"])
    for segment, rows in [("c", now.filter(g="c")), ("overall", now)]:
        estimate = get_estimates(result, "calibration", segment=segment)["positive_rate"]
        assert estimate["value"] == pytest.approx(rows["y"].mean(), abs=0.015)


def test_low_positive_scores_give_the_same_estimates():
    then, now = make_rows(3000, 0), make_rows(3000, 1).drop("y")
    high = run_frames({"then": then, "now": now}, policy={"threshold": 0.3}).estimates
    frames = {"then": then.with_columns(-pl.col("s")), "now": now.with_columns(-pl.col("s"))}
    low = run_frames(frames, policy={"threshold": -0.3, "positive_scores": "low"}).estimates
    assert low["value"].to_list() == pytest.approx(high["value"].to_list())


@pytest.mark.parametrize("is_delay_dependent", [False, True])
def test_early_labels_see_a_change_of_outcomes_that_calibration_misses(is_delay_dependent):
    rows = shuffle_labels(make_rows(60_000, 0), IN_JUNE & (pl.col("n") == 1))
    frames, config = split_late_labels(rows, is_delay_dependent=is_delay_dependent)
    result = run_frames(frames, **config)
    june = rows.filter(IN_JUNE)
    early, calibration = (get_estimates(result, method, "2026-06") for method in ("early_labels", "calibration"))
    for metric, truth in [("roc_auc", roc_auc_score(june["y"], june["s"])), ("positive_rate", june["y"].mean())]:
        assert early[metric]["lower"] < truth < early[metric]["upper"]
    assert early["roc_auc"]["upper"] < calibration["roc_auc"]["lower"] - 0.03
    assert early["roc_auc"]["rows"] == june.height
    assert early["roc_auc"]["backtests"] == 3  # January had no mature rows before it.
    assert 0 < early["roc_auc"]["backtest_error"] < 0.03


def test_a_backtest_that_missed_widens_the_interval():
    then, rows = make_rows(20_000, 1), make_rows(20_000, 0)
    widths = []
    for shuffled in (pl.lit(False), pl.col("t").dt.month() == 3):
        frames, config = split_late_labels(shuffle_labels(rows, shuffled & (pl.col("n") > 0)))
        config["datasets"]["then"] = {}
        result = run_frames(frames | {"then": then.with_row_index("id", 10**6)}, **config)
        estimate = get_estimates(result, "calibration", "2026-06")["roc_auc"]
        widths.append(estimate["upper"] - estimate["lower"])
    measured = result.metrics.filter(dataset="now", metric="roc_auc").drop_nulls("window")["value"][:4]
    assert estimate["backtest_error"] == pytest.approx((measured - estimate["value"]).abs().mean(), abs=0.01)
    assert widths[1] > 5 * widths[0]


def test_an_early_estimate_is_withheld_with_a_reason():
    frames, config = split_late_labels(make_rows(600, 0))
    estimate = get_estimates(run_frames(frames, **config), "early_labels", "2026-06")["roc_auc"]
    assert (estimate["value"], estimate["reason"]) == (None, "too few positives have been reported so far")
