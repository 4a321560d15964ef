import numpy as np
import polars as pl
import pytest

from rocreport.gates.findings import get_auc_band
from tests.builders import SET_B, evaluate_frame, get_metric_values, make_frame, make_synthetic_data, run_config


def get_messages(result):
    """Return the findings by code, except `miscalibrated`: the synthetic scores are not probabilities."""
    return {finding.code: finding.message for finding in result.findings if finding.code != "miscalibrated"}


def test_a_sound_model_has_no_findings():
    options = {"score": ["s", "t"], "segments": ["region"], "threshold": 0.5, "fpr_limit": 0.1}
    assert get_messages(evaluate_frame(make_synthetic_data(2000), **options)) == {}


def test_an_inverted_segment_is_reported_and_not_flipped():
    rows = pl.concat(
        [make_frame(*SET_B, g=["a"] * 7), make_frame(*SET_B[::-1], g=["b"] * 7), make_frame(*SET_B, g=["c"] * 7)]
    )
    result = evaluate_frame(rows, segments=["g"])
    assert get_metric_values(result, segment="b")["roc_auc"] == 1 / 6
    assert "in g = b. Check" in get_messages(result)["auc_below_half"]
    assert result.summary.exit_code == 0


@pytest.mark.parametrize(
    ("code", "rows", "options", "text"),
    [
        ("auc_near_one", make_synthetic_data(500, shift=6), {}, "Look for leakage"),
        ("hard_predictions", make_synthetic_data(500, decimals=0), {}, "two distinct values"),
        ("small_class", make_synthetic_data(120), {}, "fewer than 50 rows of a class in the whole dataset"),
        ("low_precision", make_synthetic_data(9000, positive_rate=0.01, shift=2), {"threshold": 0.5}, "has a high AUC"),
        ("threshold_outside_scores", make_synthetic_data(500), {"threshold": 40}, "one side of its threshold, 40"),
        ("threshold_outside_scores", make_synthetic_data(500), {"threshold": 0}, "one side of its threshold, 0"),
        ("fpr_limit_too_fine", make_synthetic_data(500), {"fpr_limit": 0.001}, "needs 1,000 negatives"),
        ("in_sample_threshold", make_synthetic_data(500), {"threshold": {"rule": "youden"}}, "in-sample"),
        (
            "lookalike_segments",
            make_synthetic_data(900).with_columns(pl.col("region").replace({"north": "ＥＡＳＴ"})),
            {"segments": ["region"]},
            "ＥＡＳＴ",
        ),
    ],
)
def test_each_finding_is_detected_alone(code, rows, options, text):
    findings = get_messages(evaluate_frame(rows, **options))
    assert list(findings) == [code]
    assert text in findings[code]


def test_crossing_curves():
    rows = make_synthetic_data(2000)
    wide_scores = np.random.default_rng(0).normal(size=2000) * (1 + 2 * rows["y"]) + 2.5 * rows["y"]
    assert (
        "curves of t and s cross"
        in get_messages(evaluate_frame(rows.with_columns(t=wide_scores), score=["s", "t"]))["curves_cross"]
    )


def test_new_and_vanished_segments(tmp_path):
    current = make_synthetic_data(900).with_columns(pl.col("region").replace({"north": "south"}))
    findings = get_messages(
        run_config(
            tmp_path,
            {"reference": make_synthetic_data(900), "current": current},
            baseline="reference",
            segments=["region"],
        )
    )
    assert "region = south" in findings["new_segment"]
    assert "region = north" in findings["vanished_segment"]


def test_ids_that_are_also_in_the_baseline(tmp_path):
    rows = make_synthetic_data(900).with_row_index("id")
    columns = {"label": "y", "score": "s", "id": "id"}
    result = run_config(
        tmp_path, {"reference": rows[:500], "current": rows[400:]}, baseline="reference", columns=columns
    )
    assert get_messages(result)["shared_ids"].startswith("100 of these rows")


def test_auc_bands():
    bands = [get_auc_band(value) for value in (0.3, 0.5, 0.55, 0.65, 0.75, 0.85, 0.95, 1, None)]
    assert bands == ["none", "none", "very low", "low", "moderate", "high", "very high", "very high", None]


def test_a_long_list_of_groups_ends_in_their_number():
    result = evaluate_frame(make_synthetic_data(900).with_columns(g=np.arange(900) % 30), segments=["g"])
    assert "in g = 0; g = 1; g = 2; g = 3; g = 4; … (30 in all)." in get_messages(result)["small_class"]


def test_the_rounding_of_weights_makes_no_finding():
    weights = np.random.default_rng(0).random((60, 10))
    rows = pl.concat(
        make_frame([1, 2, 3, 4, 5], [1, 2, 3, 4, 5], w=np.tile(w[:5], 2), g=[g] * 10) for g, w in enumerate(weights)
    )
    result = evaluate_frame(rows, weight="w", segments=["g"])
    assert "auc_below_half" not in get_messages(result)
    assert get_auc_band(0.5 + 1e-15) == "none"


def test_a_finding_is_a_code_and_parameters():
    rows = make_synthetic_data(120).with_columns(pl.col("plan").alias("City, State"))
    (finding,) = evaluate_frame(rows, segments=["City, State"]).findings
    groups = [{"code": "whole_dataset", "params": {}}, "City, State = a", "City, State = b"]
    assert (finding.code, finding.params["groups"]) == ("small_class", groups)
    assert finding.to_message().format_text() == finding.message
