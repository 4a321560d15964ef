"""Small inputs whose right values were worked out on paper."""

import math

import numpy as np
import polars as pl
import pytest

import rocreport
from tests.builders import SET_B, evaluate_frame, filter_group, get_metric_values, make_frame


def to_exact_approx(expected):
    return pytest.approx(expected, abs=1e-14)


def assert_metric_values(result, expected, **keys):
    actual = get_metric_values(result, **keys)
    assert {name: actual[name] for name in expected} == to_exact_approx(expected)


@pytest.mark.parametrize("scale", [1, 10])
def test_textbook_curve(scale):
    result = evaluate_frame(make_frame(np.array([0.95, 0.75, 0.65]) * scale, np.array([0.85, 0.45, 0.15]) * scale))
    assert_metric_values(
        result,
        {"roc_auc": 7 / 9, "average_precision": 29 / 36, "pr_auc_trapezoid": 55 / 72, "gini": 5 / 9, "ks": 2 / 3},
    )
    assert get_metric_values(result, "standard_error")["roc_auc"] ** 2 == to_exact_approx(5 / 81)
    assert result.curves["threshold"].to_list() == [t * scale for t in (math.inf, 0.95, 0.85, 0.75, 0.65, 0.45, 0.15)]
    assert result.curves["tp"].to_list() == [0, 1, 1, 2, 3, 3, 3]
    assert result.curves["fp"].to_list() == [0, 0, 1, 1, 1, 2, 3]
    assert result.curves["precision"][0] is None


def test_counts_at_a_threshold():
    result = evaluate_frame(make_frame([0.82, 0.58, 0.74, 0.89], [0.35, 0.62, 0.55, 0.10, 0.40, 0.68]), threshold=0.5)
    assert_metric_values(
        result, {"roc_auc": 11 / 12, "tp": 4, "fp": 3, "fn": 0, "tn": 3, "f1": 8 / 11, "npv": 1, "flag_rate": 0.7}
    )


def test_grades_with_counts():
    result = evaluate_frame(make_frame([3, 2, 1], [3, 2, 1], n=[6, 2, 2, 1, 2, 7]), count="n")
    assert result.curves.select("fpr", "tpr").rows() == [(0, 0), (0.1, 0.6), (0.3, 0.8), (1, 1)]
    assert get_metric_values(result)["roc_auc"] == 0.8


def test_precision_at_other_positive_rates():
    result = evaluate_frame(
        make_frame([1, 0], [1, 0], n=[80, 20, 15, 285]), count="n", threshold=1, report={"positive_rates": [0.02]}
    )
    rates = {rate: rest for rate, *rest in result.projection.select("positive_rate", "tp", "fp", "precision").rows()}
    assert rates[0.5] == pytest.approx([4000, 250, 4000 / 4250])
    assert rates[0.01] == pytest.approx([80, 495, 80 / 575])
    assert 0.02 in rates
    assert result.projection.filter("observed")["positive_rate"].to_list() == [0.25]


def test_nothing_flagged():
    result = evaluate_frame(make_frame([0.2], [0.1] * 19), threshold=0.5)
    assert_metric_values(result, {"accuracy": 0.95, "tpr": 0, "precision": None, "f1": 0})
    assert get_metric_values(result, "reason")["precision"] == "nothing is flagged"


def test_rating_grades():
    predicted, defaults, sizes = [0.005, 0.015, 0.04, 0.08], [2, 6, 10, 12], [400, 300, 200, 100]
    counts = defaults + [size - bad for size, bad in zip(sizes, defaults, strict=True)]
    gate = {"metric": "roc_auc", "min": 0.85, "evidence": "significant"}
    result = evaluate_frame(
        make_frame(predicted, predicted, n=counts), count="n", gates=[gate], uncertainty={"auc_interval": "delong"}
    )
    assert get_metric_values(result)["roc_auc"] == pytest.approx(0.778351, abs=5e-7)
    assert get_metric_values(result, "standard_error")["roc_auc"] ** 2 == pytest.approx(0.00157604, abs=5e-9)
    assert result.gates.select("p_value", "outcome").row(0) == (pytest.approx(0.035553, abs=5e-7), "fail")
    grades = result.calibration.filter(bins="grade")
    assert grades["p_value"].to_list() == pytest.approx([0.450945, 0.225908, 0.226862, 0.076511], abs=5e-7)
    assert grades["rows"].to_list() == sizes


@pytest.mark.parametrize("seed", range(3))
def test_ties_in_any_row_order(seed):
    rows = make_frame([0.8, 0.8, 0.3], [0.8, 0.3, 0.3, 0.3]).sample(fraction=1, shuffle=True, seed=seed)
    assert_metric_values(evaluate_frame(rows), {"roc_auc": 17 / 24, "average_precision": 37 / 63})


def test_constant_score():
    assert_metric_values(evaluate_frame(make_frame([0.4], [0.4] * 4)), {"roc_auc": 0.5, "average_precision": 0.2})


def test_no_tolerance_makes_ties():
    small, large = (evaluate_frame(make_frame(*SET_B).with_columns(pl.col("s") * scale)) for scale in (1e-12, 1000))
    assert_metric_values(small, {"roc_auc": 5 / 6})
    assert_metric_values(large, {"roc_auc": 5 / 6, "brier": None, "log_loss": None, "ece": None})
    assert get_metric_values(large, "reason")["brier"] == "some scores lie outside 0 to 1"
    assert large.calibration.is_empty()


def test_pair_counts_do_not_overflow():
    assert get_metric_values(evaluate_frame(make_frame(np.arange(70_000) + 1e5, np.arange(70_000.0))))["roc_auc"] == 1
    assert (
        get_metric_values(evaluate_frame(make_frame([2, 0], [1], n=[3 * 10**9, 10**9, 5 * 10**9]), count="n"))[
            "roc_auc"
        ]
        == 0.75
    )


def test_one_class_segment():
    rows = pl.concat([make_frame(*SET_B, g=["both"] * 7), make_frame([], [0.8, 0.2, 0.1], g=["one"] * 3)])
    result = evaluate_frame(
        rows, segments=["g"], threshold=0.5, gates=[{"metric": "roc_auc", "min": 0.5, "over": "segments"}]
    )
    assert_metric_values(result, {"roc_auc": None, "fp": 1, "tn": 2, "tpr": None}, segment="one")
    assert get_metric_values(result, "reason", segment="one")["roc_auc"] == "no positives"
    assert filter_group(result.gates, segment="one").select("outcome", "reason").row(0) == (
        "undetermined",
        "no positives",
    )


def test_partial_areas():
    expected = {"partial_auc": 1 / 30, "partial_auc_normalized": 1 / 3, "partial_auc_mcclish": 37 / 57}
    assert_metric_values(evaluate_frame(make_frame(*SET_B), fpr_limit=0.1), expected)


def test_what_the_policy_leaves_out_is_null_with_that_reason():
    reasons = get_metric_values(evaluate_frame(make_frame(*SET_B)), "reason")
    assert reasons["tp"] == reasons["accuracy"] == reasons["threshold"] == "the policy sets no threshold"
    assert reasons["partial_auc"] == reasons["tpr_at_fpr_limit"] == "the policy sets no FPR limit"


def test_weights():
    rows = make_frame(SET_B[0], [*SET_B[1], 0.95], w=[2, 1, 1, 3, 1, 1, 1, 0])
    result = evaluate_frame(rows, weight="w")
    assert_metric_values(result, {"roc_auc": 3 / 4, "average_precision": 43 / 56, "positives": 4, "positive_rows": 3})
    assert 0.95 not in result.curves["threshold"]
    with pytest.raises(rocreport.DataError):
        evaluate_frame(rows.with_columns(w=pl.col("w") - 1), weight="w")


def test_absent_class():
    rows = pl.DataFrame({"y": list("aabb"), "a": [0.7, 0.4, 0.5, 0.1], "b": [0.2, 0.5, 0.4, 0.8], "c": 0.1})
    result = evaluate_frame(rows, class_scores={name: name for name in "abc"})
    assert [get_metric_values(result, class_=name)["roc_auc"] for name in "abc"] == [0.75, 0.75, None]
    assert_metric_values(result, {"roc_auc_macro": 0.75, "roc_auc_ovo": 0.75, "accuracy": 0.5}, class_=None)
    assert get_metric_values(result, "reason", class_=None)["roc_auc_macro"] == "over 2 of 3 classes"


def test_a_shared_top_score_is_no_prediction():
    rows = pl.DataFrame({"y": list("ab"), "a": [0.5, 0.2], "b": [0.5, 0.8]})
    result = evaluate_frame(rows, class_scores={"a": "a", "b": "b"})
    assert result.confusion.filter(pl.col("rows") > 0).select("actual", "predicted").rows() == [
        ("a", "(tie)"),
        ("b", "b"),
    ]
    assert get_metric_values(result, class_=None)["accuracy"] == 0.5


def test_a_score_at_the_threshold_is_flagged():
    assert_metric_values(evaluate_frame(make_frame(*SET_B), threshold=0.6), {"tp": 2, "fp": 1})
    single = evaluate_frame(make_frame(*SET_B).cast({"s": pl.Float32}), threshold=0.7, fpr_limit=0.25)
    assert_metric_values(single, {"tp": 1, "fp": 1, "threshold_at_fpr_limit": 0.4})
    assert single.curves["threshold"].to_list() == [math.inf, 0.9, 0.7, 0.6, 0.4, 0.3, 0.2, 0.1]


def test_low_scores_are_flagged_at_or_below_the_threshold():
    result = evaluate_frame(
        make_frame([500, 600, 650], [600, 700]), positive_scores="low", threshold=600, fpr_limit=0.5
    )
    assert_metric_values(result, {"tp": 2, "fp": 1, "roc_auc": 4.5 / 6, "threshold_at_fpr_limit": 650, "brier": None})
    assert result.curves["threshold"].to_list() == [-math.inf, 500, 600, 650, 700]


@pytest.mark.parametrize(
    ("positives", "negatives", "limit", "tpr", "threshold"),
    [
        ([0.95, 0.65], [0.9, 0.8, 0.7, *[0.1] * 7], 0.3, 1, 0.65),
        ([0.9, 0.6, 0.6], [0.6, 0.6, 0.2, 0.1], 0.25, 1 / 3, 0.9),
        ([0.5], [0.9, 0.1], 0.1, 0, None),
    ],
    ids=["at the limit", "inside a tie", "out of reach"],
)
def test_best_tpr_within_the_limit(positives, negatives, limit, tpr, threshold):
    result = evaluate_frame(make_frame(positives, negatives), fpr_limit=limit, threshold=threshold)
    assert_metric_values(result, {"tpr_at_fpr_limit": tpr, "threshold_at_fpr_limit": threshold})
    # A pass on under 10 rows of a class is a warning. The FPR limit must not be breached.
    assert result.verdict in ("pass", "warn")


def test_delong_edges():
    result = evaluate_frame(make_frame(*SET_B), uncertainty={"auc_interval": "delong"})
    assert get_metric_values(result, "standard_error")["roc_auc"] ** 2 == to_exact_approx(5 / 144)
    assert (get_metric_values(result, "lower")["roc_auc"], get_metric_values(result, "upper")["roc_auc"]) == (
        pytest.approx(0.4681, abs=5e-5),
        1,
    )
    for rows, reason in [
        (make_frame([0.5], [0.1, 0.7]), "only one row"),
        (make_frame([3, 4], [1, 2]), "variance is zero"),
    ]:
        row = (
            evaluate_frame(rows, uncertainty={"auc_interval": "delong"})
            .metrics.filter(metric="roc_auc")
            .row(0, named=True)
        )
        assert (row["lower"], row["upper"]) == (None, None)
        assert row["value"] is not None
        assert reason in row["reason"]


def test_a_model_against_its_copy():
    result = evaluate_frame(make_frame(*SET_B).with_columns(t="s"), score=["s", "t"])
    assert_metric_values(result, {"roc_auc_diff": 0, "delong_z": 0, "delong_p": 1}, model="t")
    assert [record.rank for record in result.summary.records] == [1, 1]


def test_a_certain_wrong_score_is_noted_beside_log_loss():
    result = evaluate_frame(make_frame([0.0, 1.0], [0.0]))
    assert get_metric_values(result)["log_loss"] == pytest.approx(52 * math.log(2) / 3)
    assert "certain and wrong" in get_metric_values(result, "reason")["log_loss"]


def test_mistakes_are_listed_only_on_request():
    rows = make_frame([0.9, 0.1, 0.2, 0.2], [0.7, 0.8, 0.5, 0.3], key=list("abdcefgh"))
    assert evaluate_frame(rows, id="key", threshold=0.5).mistakes.is_empty()
    listed = evaluate_frame(rows, id="key", threshold=0.5, report={"mistakes": 2}).mistakes
    assert listed.select("kind", "id", "score").rows() == [
        ("false_positive", "f", 0.8),
        ("false_positive", "e", 0.7),
        ("false_negative", "b", 0.1),
        ("false_negative", "c", 0.2),
    ]


def test_segment_keys_are_csv_records():
    rows = make_frame([0.9, 0.8], [0.1, 0.2], a=["x,y", "x", 'say "hi"', None], b=["z", "y,z", "z", "z"])
    segments = evaluate_frame(rows, segments=[["a", "b"]]).metrics.filter(segment_by="a,b")["segment"]
    assert set(segments) == {'"x,y",z', 'x,"y,z"', '"say ""hi""",z', "(missing),z"}


def test_the_tradeoff_offers_no_threshold_that_only_adds_false_alarms():
    rows = evaluate_frame(make_frame([0.9, 0.2], [0.8, 0.7, 0.6, 0.5, 0.1]), fpr_limit=0.25).tables["tradeoff"]
    assert rows.select("threshold", "tp", "fp").rows() == [(0.9, 1, 0)]
