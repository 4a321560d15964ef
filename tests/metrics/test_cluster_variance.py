"""`columns.cluster`: clusters, not rows, are the independent units."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

from tests.builders import evaluate_frame, get_metric_values, make_synthetic_data

DATA = make_synthetic_data(300, decimals=2).with_columns(c=np.arange(300) % 70)
OPTIONS = {"threshold": 0.4, "fpr_limit": 0.2}
METRICS = ["roc_auc", "ks", "average_precision", "partial_auc", "tpr_at_fpr_limit", "tpr", "precision", "f1", "mcc"]


def compute_obuchowski_variance(wins, positive_clusters, negative_clusters):
    """`wins` has one value per (positive, negative) pair."""
    x = np.bincount(positive_clusters, wins.mean(axis=1) - wins.mean(), 70) / wins.shape[0]
    z = np.bincount(negative_clusters, wins.mean(axis=0) - wins.mean(), 70) / wins.shape[1]
    counts = [
        np.unique(c).size for c in (positive_clusters, negative_clusters, [*positive_clusters, *negative_clusters])
    ]
    return sum(term * count / (count - 1) for term, count in zip((x @ x, z @ z, 2 * x @ z), counts, strict=True))


def test_auc_errors_are_obuchowskis():
    result = evaluate_frame(DATA, score=["s", "t"], cluster="c", segments=["plan"])
    for segment, rows in (("overall", DATA), ("b", DATA.filter(plan="b"))):
        positives, negatives = rows.filter(y=1), rows.filter(y=0)
        wins = {m: (1 + np.sign(np.subtract.outer(positives[m].to_numpy(), negatives[m].to_numpy()))) / 2 for m in "st"}
        errors = get_metric_values(result, "standard_error", model="t", segment=segment)
        for name, pairs in (("roc_auc", wins["t"]), ("roc_auc_diff", wins["t"] - wins["s"])):
            expected = compute_obuchowski_variance(pairs, positives["c"].to_numpy(), negatives["c"].to_numpy())
            assert errors[name] ** 2 == pytest.approx(expected, rel=1e-10)


def test_repeating_each_row_within_its_own_cluster_changes_no_error():
    repeated = pl.concat([DATA.with_row_index("row")] * 5)
    clustered, plain = evaluate_frame(repeated, cluster="row", **OPTIONS), evaluate_frame(DATA, **OPTIONS)
    for field in ("standard_error", "lower", "upper"):
        actual, expected = (get_metric_values(result, field) for result in (clustered, plain))
        names = [name for name in METRICS if name != "tpr_at_fpr_limit"]
        assert {name: actual[name] for name in names} == pytest.approx({name: expected[name] for name in names})


def test_clusters_that_span_chunks_give_the_same_metrics():
    data = make_synthetic_data(40_000).with_columns(c=np.arange(40_000) % 3001)
    options = {"cluster": "c", "weight": "w", "segments": ["region"], "uncertainty": {"bootstrap": 5}} | OPTIONS
    whole, chunked = (
        evaluate_frame(data, metrics=METRICS, **options, **engine).metrics
        for engine in ({}, {"engine": {"memory_limit": "1MB"}})
    )
    assert_frame_equal(whole, chunked, rel_tol=1e-9)


def test_the_bootstrap_agrees_with_resampling_the_clusters():
    data = pl.concat([DATA] * 3)
    result = evaluate_frame(data, cluster="c", metrics=["average_precision"], uncertainty={"bootstrap": 1000})
    weights = np.random.default_rng(0).multinomial(70, np.full(70, 1 / 70), 300)[:, data["c"]]
    replicates = [sk.average_precision_score(data["y"], data["s"], sample_weight=row) for row in weights]
    actual = get_metric_values(result, "standard_error")["average_precision"]
    assert actual == pytest.approx(np.std(replicates), rel=0.12)


def test_min_rows_counts_clusters():
    gate = {"metric": "roc_auc", "min": 0.5, "over": "segments"}
    data = DATA.with_columns(pl.col("c") % 6)
    for options, expected in (({}, "pass"), ({"cluster": "c"}, "undetermined")):
        gates = evaluate_frame(data, segments=["plan"], gates=[gate], **options).gates
        assert set(gates["outcome"]) == {expected}


def test_assurance_counts_a_repeated_row_once():
    rows = make_synthetic_data(1500).with_row_index("row")
    options = {"fpr_limit": 0.1, "threshold": {"rule": "fpr_limit", "assurance": 0.95}, "metrics": ["fpr"]}
    repeated = pl.concat([rows] * 8)
    results = evaluate_frame(rows, **options), evaluate_frame(repeated, cluster="row", **options)
    plain, clustered = (result.summary.thresholds[0].value for result in results)
    assert plain == clustered > evaluate_frame(repeated, **options).summary.thresholds[0].value


def test_multiclass_accuracy_counts_a_repeated_row_once():
    options = {"class_scores": {0: "t", 1: "s"}, "metrics": ["accuracy"]}
    clustered = evaluate_frame(pl.concat([DATA.with_row_index("row")] * 3), cluster="row", **options)
    assert get_metric_values(clustered, "effective_rows", class_=None)["accuracy"] == pytest.approx(300)
