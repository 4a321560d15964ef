"""What must hold of every metric in the registry, so that a new one is tested on arrival."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rocreport.metrics import REGISTRY
from tests.builders import evaluate_frame, make_synthetic_data

OPTIONS = {
    "score": ["s", "t"],
    "segments": ["region"],
    "fold": "k",
    "threshold": 0.4,
    "fpr_limit": 0.2,
    "uncertainty": {"bootstrap": 40},
}
DATA = make_synthetic_data(400, decimals=2)
COVERED_REQUIREMENTS = {"always", "weights", "bootstrap", "challenger", "folds"}
COVERED = [name for name, metric in REGISTRY.items() if metric.requirements <= COVERED_REQUIREMENTS]
COUNTS = [name for name, metric in REGISTRY.items() if metric.kind == "count"]


def compute_metrics(data=DATA, **options):
    return evaluate_frame(data, **OPTIONS | options).metrics


def assert_metrics_equal(left, right, without=()):
    left, right = (table.filter(~pl.col("metric").is_in(list(without))) for table in (left, right))
    assert left["value"].count() > 30
    assert_frame_equal(left, right, rel_tol=1e-11, abs_tol=1e-12)


def test_the_laws_reach_every_metric_of_one_binary_dataset():
    assert set(compute_metrics(weight="w")["metric"]) >= set(COVERED)


def test_row_order_changes_nothing():
    assert_metrics_equal(compute_metrics(), compute_metrics(DATA.reverse()))


def test_other_segments_change_nothing():
    assert_metrics_equal(
        compute_metrics().filter(segment="north"),
        compute_metrics(DATA.filter(region="north")).filter(segment="north"),
        without=["segment_share"],
    )


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"score": None, "class_scores": {0: "t", 1: "s"}}])
def test_a_count_equals_repetition(options):
    repeated = DATA[np.repeat(np.arange(DATA.height), DATA["n"])]
    counted, plain = evaluate_frame(DATA, **OPTIONS | options, count="n"), evaluate_frame(repeated, **OPTIONS | options)
    assert_metrics_equal(counted.metrics, plain.metrics)
    for table in ("curves", "calibration", "deciles", "tradeoff", "confusion"):
        assert_frame_equal(counted.tables[table], plain.tables[table], rel_tol=1e-11)


@pytest.mark.parametrize("scale", [1e-6, 37.5])
def test_scaling_weights_changes_no_rate_and_no_interval(scale):
    assert_metrics_equal(
        compute_metrics(weight="w"), compute_metrics(DATA.with_columns(pl.col("w") * scale), weight="w"), without=COUNTS
    )


def test_equal_weights_are_no_weights():
    assert_metrics_equal(compute_metrics(), compute_metrics(DATA.with_columns(w=0.1), weight="w"), without=COUNTS)


@pytest.mark.parametrize(
    ("transform", "direction"), [(lambda s: s * 64 - 7, "high"), (lambda s: -s, "low")], ids=["rising", "mirrored"]
)
def test_only_the_order_of_scores_matters(transform, direction):
    transformed = DATA.with_columns(transform(pl.col("s", "t")))
    actual = compute_metrics(transformed, threshold=transform(0.4), positive_scores=direction)
    needs_probabilities = actual.filter(
        pl.col("reason_code").is_in(["low_scores_positive", "scores_outside_unit_interval"])
    )
    without = {*needs_probabilities["metric"], "threshold", "threshold_at_fpr_limit", "net_benefit"}
    assert_metrics_equal(compute_metrics(), actual, without=without)


@pytest.fixture(scope="module")
def all_metrics():
    return compute_metrics(weight="w", segments=None)


@pytest.mark.parametrize("name", COVERED)
def test_a_metric_asked_for_alone_is_the_same(name, all_metrics):
    alone = compute_metrics(metrics=[name], weight="w", segments=None).filter(metric=name)
    assert alone.height
    assert_frame_equal(alone, all_metrics.filter(metric=name))


def test_the_curves_setting_changes_no_metric():
    assert_frame_equal(compute_metrics(curves="all"), compute_metrics(curves=10), check_exact=True)
    assert evaluate_frame(DATA, curves=10, fpr_limit=0.1).curves.height <= 10
