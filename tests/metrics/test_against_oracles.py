import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from tests import oracles
from tests.builders import evaluate_frame, filter_group, get_metric_values, make_frame, make_synthetic_data

EDGE_FLOATS = [0.0, -0.0, 5e-324, -5e-324, 1e-310, 0.1, 0.3, 0.1 + 0.2, 1.0, math.nextafter(1, 0), 1e308, -1e308]
scores = st.lists(st.sampled_from(EDGE_FLOATS) | st.floats(-2, 2), min_size=2, max_size=12)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(scores, scores, st.sampled_from(["0.1", "0.25", "0.3", "0.5", "1"]))
def test_exact_pair_counting(positives, negatives, limit):
    result = evaluate_frame(make_frame(positives, negatives), fpr_limit=float(limit))
    actual = get_metric_values(result)
    assert actual["roc_auc"] == float(oracles.compute_auc_by_pairs(positives, negatives))
    variance = get_metric_values(result, "standard_error")["roc_auc"] ** 2
    assert variance == pytest.approx(float(oracles.compute_delong_variance(positives, negatives)), abs=1e-14)
    tpr, threshold = oracles.find_best_within_limit(positives, negatives, limit)
    assert (actual["tpr_at_fpr_limit"], actual["threshold_at_fpr_limit"]) == (float(tpr), threshold)
    points = oracles.compute_curve(positives, negatives)
    assert result.curves.select("threshold", "tp", "fp").rows() == points
    assert result.curves["fpr"].to_list() == [fp / len(negatives) for _, _, fp in points]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=4, max_size=14))
def test_paired_variance(pairs):
    challenger, champion = ((list(model[::2]), list(model[1::2])) for model in zip(*pairs, strict=True))
    result = evaluate_frame(make_frame(*champion).with_columns(t=make_frame(*challenger)["s"]), score=["s", "t"])
    difference = oracles.compute_auc_by_pairs(*challenger) - oracles.compute_auc_by_pairs(*champion)
    assert get_metric_values(result, model="t")["roc_auc_diff"] == pytest.approx(float(difference), abs=1e-15)
    error = get_metric_values(result, "standard_error", model="t")["roc_auc_diff"]
    assert error**2 == pytest.approx(float(oracles.compute_paired_variance(challenger, champion)), abs=1e-15)


def compute_with_scikit_learn(rows, weighted):
    y, s = rows["y"].to_numpy(), rows["s"].to_numpy()
    w = {"sample_weight": rows["w"].to_numpy() if weighted else np.ones(y.size)}
    flagged = s >= 0.4
    precision, recall, _ = sk.precision_recall_curve(y, s, **w)
    fpr, tpr, _ = sk.roc_curve(y, s, drop_intermediate=False, **w)
    return dict(zip(["tn", "fp", "fn", "tp"], sk.confusion_matrix(y, flagged, **w).ravel(), strict=True)) | {
        "roc_auc": sk.roc_auc_score(y, s, **w),
        "average_precision": sk.average_precision_score(y, s, **w),
        "pr_auc_trapezoid": sk.auc(recall, precision),
        "partial_auc_mcclish": sk.roc_auc_score(y, s, max_fpr=0.13, **w),
        "tpr_at_fpr_limit": tpr[fpr <= 0.13].max(),
        "ks": np.abs(tpr - fpr).max(),
        "tpr": sk.recall_score(y, flagged, **w),
        "precision": sk.precision_score(y, flagged, **w),
        "npv": sk.precision_score(y, flagged, pos_label=0, **w),
        "f1": sk.f1_score(y, flagged, **w),
        "accuracy": sk.accuracy_score(y, flagged, **w),
        "brier": sk.brier_score_loss(y, s, **w),
        "log_loss": sk.log_loss(y, s, **w),
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "decimals"), [(300, None), (300, 1), (5000, 3), (280_000, None)])
def test_scikit_learn_in_every_group(rows, decimals, weighted):
    data = make_synthetic_data(rows, seed=rows, decimals=decimals)
    segments = [["region", "plan"]]
    result = evaluate_frame(data, segments=segments, threshold=0.4, fpr_limit=0.13, weight="w" if weighted else None)
    groups = {",".join(key): part for key, part in data.partition_by(*segments, as_dict=True).items()}
    for segment, part in (groups | {"overall": data}).items():
        expected, actual = compute_with_scikit_learn(part, weighted), get_metric_values(result, segment=segment)
        assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-9, rel=1e-12)


def test_wilson_intervals_are_scipys():
    result = evaluate_frame(make_synthetic_data(200), threshold=0.5, uncertainty={"confidence": 0.9})
    actual, lower, upper = (get_metric_values(result, name) for name in ("value", "lower", "upper"))
    for metric, successes, failures in [
        ("tpr", "tp", "fn"),
        ("fpr", "fp", "tn"),
        ("precision", "tp", "fp"),
        ("npv", "tn", "fn"),
    ]:
        interval = stats.binomtest(int(actual[successes]), int(actual[successes] + actual[failures])).proportion_ci(
            0.9, "wilson"
        )
        assert (lower[metric], upper[metric]) == pytest.approx(tuple(interval), abs=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_multiclass(weighted):
    generator = np.random.default_rng(1)
    names = ["bird", "cat", "dog", "fox"]
    label = generator.choice(4, 900, p=[0.1, 0.2, 0.3, 0.4])
    raw = np.exp(generator.normal(size=(900, 4)) + np.eye(4)[label])
    data = pl.DataFrame(raw / raw.sum(axis=1, keepdims=True), schema=names).with_columns(
        y=np.array(names)[label], g=generator.choice(["p", "q"], 900), w=generator.integers(1, 4, 900)
    )
    result = evaluate_frame(data, class_scores={n: n for n in names}, segments=["g"], weight="w" if weighted else None)
    for segment, part in [("overall", data), ("q", data.filter(g="q"))]:
        # scikit-learn's one-vs-one takes no weights, so whole weights are spelled out as repeated rows.
        part = part[np.repeat(np.arange(part.height), part["w"] if weighted else 1)]
        y, s = part["y"].to_numpy(), part[names].to_numpy()
        top = np.array(names)[s.argmax(axis=1)]
        expected = {
            f"roc_auc_{kind}": sk.roc_auc_score(y, s, multi_class="ovr", average=kind)
            for kind in ("macro", "weighted", "micro")
        }
        expected |= {"roc_auc_ovo": sk.roc_auc_score(y, s, multi_class="ovo"), "accuracy": sk.accuracy_score(y, top)}
        actual = get_metric_values(result, class_=None, segment=segment)
        assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-12)
        assert get_metric_values(result, class_="cat", segment=segment)["average_precision"] == pytest.approx(
            sk.average_precision_score(y == "cat", s[:, 1])
        )
        assert (
            filter_group(result.confusion, segment=segment)["rows"].to_list()
            == sk.confusion_matrix(y, top).ravel().tolist()
        )


def test_folds():
    data = make_synthetic_data(600).filter((pl.col("k") != 2) | (pl.col("region") != "east") | (pl.col("y") == 0))
    result = evaluate_frame(data, fold="k", segments=["region"])
    for segment, part, folds in [("overall", data, [0, 1, 2, 3]), ("east", data.filter(region="east"), [0, 1, 3])]:
        fold_aucs = [sk.roc_auc_score(*part.filter(k=fold).select("y", "s")) for fold in folds]
        actual = get_metric_values(result, segment=segment)
        assert filter_group(result.folds, segment=segment)["roc_auc"].drop_nulls().to_list() == pytest.approx(fold_aucs)
        assert (actual["roc_auc_fold_mean"], actual["roc_auc_fold_sd"]) == pytest.approx(
            (np.mean(fold_aucs), np.std(fold_aucs, ddof=1))
        )
    assert get_metric_values(result, "reason", segment="east")["roc_auc_fold_mean"] == "over 3 of 4 folds"


@pytest.mark.parametrize("direction", ["high", "low"])
def test_long_curves_keep_few_exact_points(direction):
    data = make_synthetic_data(120_000).with_columns(pl.col("s") * (1 if direction == "high" else -1))
    options = {"positive_scores": direction, "segments": ["plan"], "fpr_limit": 0.07}
    thinned, full = evaluate_frame(data, **options), evaluate_frame(data, curves="all", **options)
    assert filter_group(full.curves).height == data["s"].n_unique() + 1
    assert thinned.curves.join(full.curves, thinned.curves.columns, "anti", nulls_equal=True).is_empty()
    for (segment,), curve in thinned.curves.partition_by("segment", as_dict=True).items():
        actual = get_metric_values(thinned, segment=segment)
        assert 400 < curve.height <= 1000
        assert curve.select("fpr", "tpr")[[0, -1]].rows() == [(0, 0), (1, 1)]
        assert actual["threshold_at_fpr_limit"] in curve["threshold"]
        assert sk.auc(curve["fpr"], curve["tpr"]) == pytest.approx(actual["roc_auc"], abs=1e-3)


def test_tradeoff_rows_are_true_counts():
    data = make_synthetic_data(3000)
    rows = filter_group(evaluate_frame(data, threshold=0.5, fpr_limit=0.05).tradeoff)
    assert rows.filter("chosen")["threshold"].to_list() == [0.5]
    assert rows.height == 6
    for row in rows.iter_rows(named=True):
        flagged = data.filter(pl.col("s") >= row["threshold"])
        assert (row["tp"], row["fp"]) == (flagged["y"].sum(), flagged.height - flagged["y"].sum())
        assert row["flag_rate"] == flagged.height / 3000
