"""Intervals and tests on small, unequal and weighted samples."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

from rocreport.metrics import REGISTRY
from tests.builders import evaluate_frame, get_metric_values, make_frame, make_synthetic_data, run_config


def make_segments(seed, segment_count, positives, auc):
    label = np.tile(np.arange(5 * positives) < positives, segment_count).astype(int)
    score = np.random.default_rng(seed).normal(size=label.size) + stats.norm.ppf(auc) * 2**0.5 * label
    return pl.DataFrame({"g": np.arange(label.size) // (5 * positives), "y": label, "s": score})


def test_the_auc_interval_covers_at_ten_positives():
    result = evaluate_frame(make_segments(0, 1000, 10, 0.95), segments=["g"], metrics=["roc_auc"])
    rows = result.metrics.filter(segment_by="g", metric="roc_auc")
    assert ((rows["lower"] <= 0.95) & (rows["upper"] >= 0.95)).sum() >= 930


def test_a_perfect_auc_has_the_interval_of_its_prior_size():
    result = evaluate_frame(make_frame(range(50, 60), range(40)))
    trials = 1 / (2 / 3 / 10 + 1 / 3 / 40)
    assert get_metric_values(result, "lower")["roc_auc"] == pytest.approx(stats.beta.ppf(0.025, trials + 0.5, 0.5))
    assert get_metric_values(result, "upper")["roc_auc"] == 1


@pytest.mark.parametrize("sizes", [(10, 200), (200, 10)])
def test_unchanged_segments_of_unequal_size_pass_a_change_gate(tmp_path, sizes):
    datasets = {name: make_segments(size, 100, size, 0.95) for name, size in zip(("then", "now"), sizes, strict=True)}
    gates = [{"metric": f"{name}_change", "min": -0.02, "over": "segments"} for name in ("roc_auc", "ks", "tpr", "mcc")]
    result = run_config(tmp_path, datasets, baseline="then", segments=["g"], policy={"threshold": 1, "gates": gates})
    assert "warn" in result.gates["outcome"]
    assert "fail" not in result.gates["outcome"]


def test_a_real_fall_fails_the_change_gates(tmp_path):
    datasets = {"then": make_segments(1, 1, 300, 0.8), "now": make_segments(2, 1, 300, 0.65)}
    names = ("roc_auc", "gini", "ks", "average_precision", "partial_auc_mcclish", "f1", "balanced_accuracy", "mcc")
    gates = [{"metric": f"{name}_change", "min": -0.02, "over": "segments"} for name in names]
    policy = {"threshold": 1, "fpr_limit": 0.2, "gates": gates}
    result = run_config(tmp_path, datasets, baseline="then", segments=["g"], policy=policy)
    assert result.gates.filter(outcome="fail")["metric"].to_list() == [gate["metric"] for gate in gates]


def test_a_change_against_a_huge_baseline_is_the_exact_binomial_test(tmp_path):
    counts = {"then": [95 * 10**8, 5 * 10**8, 10], "now": [7, 3, 10]}
    datasets = {name: make_frame([0.9, 0.1], [0.2], n=values) for name, values in counts.items()}
    policy = {"threshold": 0.5, "gates": [{"metric": "tpr_change", "min": 0, "evidence": "significant"}]}
    columns = {"label": "y", "score": "s", "count": "n"}
    result = run_config(tmp_path, datasets, baseline="then", columns=columns, policy=policy)
    assert result.gates["p_unadjusted"].item() == pytest.approx(stats.binom.cdf(7, 10, 0.95), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("average_precision", sk.average_precision_score),
        ("partial_auc_mcclish", lambda y, s, **weights: sk.roc_auc_score(y, s, max_fpr=0.23, **weights)),
        ("ks", lambda y, s, **weights: np.abs(np.subtract(*sk.roc_curve(y, s, **weights)[:2])).max()),
    ],
)
def test_linearized_errors_match_numerical_derivatives(name, oracle):
    data = make_synthetic_data(70, seed=3)
    y, s, w = (data[column].to_numpy() for column in "ysw")
    steps = [oracle(y, s, sample_weight=w * (1 + 1e-6 * row)) - oracle(y, s, sample_weight=w) for row in np.eye(70)]
    expected = np.linalg.norm(steps) / 1e-6 * np.sqrt(y.sum() / (y.sum() - 1))
    actual = get_metric_values(evaluate_frame(data, weight="w", fpr_limit=0.23), "standard_error")[name]
    assert actual == pytest.approx(expected, rel=1e-4)


def test_unsampled_heavy_negatives_widen_the_precision_interval():
    rows = make_frame([0.9] * 100, [0.1] * 40, w=[1.0] * 100 + [50.0] * 40)
    assert get_metric_values(evaluate_frame(rows, weight="w", threshold=0.5), "effective_rows")["precision"] == 2


@pytest.mark.parametrize("options", [{"threshold": 0.5}, {"prediction": "d"}, {"prediction": "d", "threshold": 0.1}])
def test_rates_match_scikit_learn_by_threshold_or_logged_prediction(options):
    data = make_synthetic_data(300).with_columns(d=pl.col("s") >= 0.5)
    arguments, weights = (data["y"], data["d"].cast(int)), {"sample_weight": data["w"]}
    expected = {
        "tp": data.filter("d", y=1)["w"].sum(),
        "fnr": 1 - sk.recall_score(*arguments, **weights),
        "specificity": sk.recall_score(*arguments, pos_label=0, **weights),
        "balanced_accuracy": sk.balanced_accuracy_score(*arguments, **weights),
        "mcc": sk.matthews_corrcoef(*arguments, **weights),
    }
    actual = get_metric_values(evaluate_frame(data, weight="w", **options))
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_a_custom_rate_has_a_test_and_a_custom_total_has_none():
    formulas = {"cost": "5 * fp + 100 * fn", "unit_cost": "cost / rows"}
    gates = [{"metric": name, "max": 0, "over": "segments"} for name in formulas]
    options = {"threshold": 0.5, "segments": ["plan"], "custom_metrics": formulas, "gates": gates}
    rows = evaluate_frame(make_synthetic_data(400), **options).gates
    assert set(rows.select("metric", "evidence", "outcome").rows()) == {
        ("cost", "observed", "fail"),
        ("unit_cost", "significant", "fail"),
    }


def test_every_change_has_a_test():
    changes = [metric for metric in REGISTRY.values() if metric.base_metric]
    assert len(changes) > 20
    assert [metric.name for metric in changes if metric.test is None] == []
