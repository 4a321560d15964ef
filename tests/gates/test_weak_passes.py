"""Amber bounds, confirmed evidence, and passes that rest on too little."""

import numpy as np
import polars as pl
import pytest

import rocreport
from tests.builders import evaluate_frame, make_frame, make_synthetic_data
from tests.gates.builders import (
    AUC_GATE,
    evaluate_fpr_gate,
    get_message,
    get_outcomes,
    invert_scores,
    make_fpr_segments,
    make_orders,
    run_monitoring,
    select_days,
)


@pytest.mark.parametrize(
    ("gate", "verdicts"),
    [
        ({"warn_max": 0.05}, ["pass", "warn", "warn", "fail"]),
        ({"warn_max": 0.05, "max": None}, ["pass", "warn", "warn", "warn"]),
        ({"warn_min": 0.06, "max": None}, ["warn", "pass", "pass", "pass"]),
    ],
)
def test_an_amber_bound_warns(gate, verdicts):
    assert [evaluate_fpr_gate(make_fpr_segments(a=(fp, 100)), gate).verdict for fp in (5, 6, 10, 11)] == verdicts


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"warn_max": 0.2}, "`warn_max` must be below `max`"),
        ({"warn_min": 0.2}, "`warn_min` is above `max`"),
        ({"warn_max": 5, "max": None}, "add the sign: 5%"),
        ({"period": "window"}, "needs `windows`"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(gate, message):
    with pytest.raises(rocreport.ConfigError, match=message):
        evaluate_fpr_gate(make_fpr_segments(a=(1, 100)), gate)


def test_confirmed_evidence_is_undetermined_while_the_interval_straddles_the_bound():
    results = [evaluate_fpr_gate(make_fpr_segments(a=(fp, 100)), {"evidence": "confirmed"}) for fp in (3, 8, 13, 17)]
    assert [result.verdict for result in results] == ["pass", "undetermined", "undetermined", "fail"]
    assert [row["lower"] < 0.1 < row["upper"] for result in results for row in result.gates.to_dicts()] == [0, 1, 1, 0]


def test_a_gate_that_judges_one_site_in_twenty_warns():
    sites = make_fpr_segments(large=(10, 9000), **{f"small {index}": (0, 5) for index in range(19)})
    result = evaluate_fpr_gate(sites, {"over": "segments"})
    assert result.verdict == "warn"
    assert "could not judge 19 of 20 groups" in get_message(result, "unjudged_groups")


@pytest.mark.parametrize(("negatives", "verdict"), [(100, "warn"), (200, "pass")])
def test_a_gate_that_leaves_a_tenth_of_the_rows_unjudged_warns(negatives, verdict):
    segments = make_fpr_segments(a=(1, negatives), b=(1, negatives), c=(0, 9))
    assert evaluate_fpr_gate(segments, {"over": "segments"}).verdict == verdict


def test_a_pass_on_two_positives_warns_unless_the_gate_accepts_that():
    rows = make_frame([0.9, 0.8], [0.4, 0.3, 0.2, 0.1])
    result = evaluate_frame(rows, gates=[AUC_GATE])
    assert (result.verdict, result.gates["reason"].item()) == (
        "warn",
        "within the bound, but that rests on only 2 positives",
    )
    assert evaluate_frame(rows, gates=[AUC_GATE | {"min_rows": 2}]).verdict == "pass"


def test_too_few_rows_names_the_class():
    rows = make_frame(np.linspace(0.5, 1, 8), np.linspace(0, 0.6, 127), g=["a"] * 135)
    result = evaluate_frame(rows, segments=["g"], gates=[AUC_GATE | {"over": "g"}])
    assert result.gates["reason"].item() == "too few positives: 8, and the gate needs 10"


def test_a_pass_on_the_rows_that_chose_the_threshold_warns():
    gates = [{"metric": "tpr", "min": 0.1}, AUC_GATE | {"min": 0.6}]
    result = evaluate_frame(make_synthetic_data(500), threshold={"rule": "youden"}, gates=gates)
    assert get_outcomes(result, "gate") == {"tpr": "warn", "roc_auc": "pass"}


@pytest.mark.parametrize("over", ["overall", "segments"])
def test_a_ks_gate_fails_on_inverted_scores(over):
    rows = make_synthetic_data(900).with_columns(s=1 - pl.col("s"))
    result = evaluate_frame(rows, segments=["plan"], metrics=["ks"], gates=[{"metric": "ks", "min": 0.3, "over": over}])
    assert (set(result.gates["outcome"]), set(result.gates["reason_code"])) == ({"fail"}, {"inverted_scores"})


def test_a_run_without_gates_says_so():
    summary = evaluate_frame(make_synthetic_data(100)).summary
    assert (summary.gated, summary.verdict, summary.outcomes) == (False, "pass", {})


def test_a_waiver_can_name_a_window_or_a_model(tmp_path):
    orders = invert_scores(make_orders(), select_days("2026-06-01", "2026-06-12")).with_columns(rival=pl.col("s") ** 2)

    def run_waiver(**keys):
        waiver = {"gate": "roc_auc", "owner": "Risk", "reason": "Outage", "until": "2026-12-31", **keys}
        columns = {"label": "y", "score": ["s", "rival"], "time": "t"}
        return run_monitoring(tmp_path, orders, columns=columns, policy={"waivers": [waiver]}).verdict

    assert [run_waiver(window="2026-06"), run_waiver(window="2026-05")] == ["warn", "fail"]
    assert [run_waiver(model="s"), run_waiver(model="rival")] == ["warn", "fail"]
    with pytest.raises(rocreport.ConfigError, match="`2026-W24` is not the name of a month, such as 2026-03"):
        run_waiver(window="2026-W24")
