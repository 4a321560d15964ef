import numpy as np
import polars as pl
import pytest
from scipy import stats

import rocreport
from tests.builders import (
    SET_B,
    evaluate_frame,
    filter_group,
    get_metric_values,
    make_frame,
    make_synthetic_data,
    run_config,
)
from tests.gates.builders import (
    evaluate_fpr_gate,
    get_outcomes,
    make_fpr_segments,
    make_monthly_rows,
    make_orders,
    run_monitoring,
)

SEGMENTS = make_fpr_segments(bad=(30, 100), marginal=(16, 100), healthy=(10, 100), small=(9, 9))


def test_segments_need_significance_and_holm_adjusts_it():
    result = evaluate_fpr_gate(SEGMENTS, {"over": "segments"})
    assert get_outcomes(result) == {"bad": "fail", "marginal": "warn", "healthy": "pass", "small": "undetermined"}
    unadjusted = [stats.binom.sf(fp - 1, 100, 0.1) for fp in (30, 16, 10)]
    assert unadjusted[1] < 0.05
    tested = result.gates.drop_nulls("p_value").sort("p_value")
    assert tested["p_unadjusted"].to_list() == pytest.approx(unadjusted)
    assert tested["p_value"].to_list() == pytest.approx([3 * unadjusted[0], 2 * unadjusted[1], unadjusted[2]])
    assert filter_group(result.gates, segment="small")["reason"].item() == "too few negatives: 9, and the gate needs 10"
    assert (result.verdict, result.summary.exit_code) == ("fail", 4)


def test_a_lower_bound_tests_the_other_tail():
    result = evaluate_fpr_gate(make_fpr_segments(a=(3, 100)), {"over": "segments", "min": 0.08, "max": None})
    assert result.gates["p_value"].item() == pytest.approx(stats.binom.cdf(3, 100, 0.08))


def test_evidence_and_minimum_can_be_set():
    result = evaluate_fpr_gate(SEGMENTS, {"over": "g", "evidence": "observed", "min_rows": 5})
    assert get_outcomes(result) == {"bad": "fail", "marginal": "fail", "healthy": "pass", "small": "fail"}


@pytest.mark.parametrize(
    ("segments", "over", "verdict", "code"),
    [
        ({"a": (11, 100)}, "overall", "fail", 4),
        ({"a": (11, 100)}, "segments", "warn", 0),
        ({"a": (1, 300), "b": (1, 2)}, "segments", "pass", 0),
        ({"a": (0, 9)}, "segments", "undetermined", 5),
    ],
)
def test_verdicts(segments, over, verdict, code):
    summary = evaluate_fpr_gate(make_fpr_segments(**segments), {"over": over}).summary
    assert (summary.verdict, summary.exit_code) == (verdict, code)


@pytest.mark.parametrize(("fp", "negatives", "limit"), [(3, 10, 0.3), (7, 100, 0.07), (29, 100, 0.29), (57, 100, 0.57)])
def test_a_limit_is_met_exactly(fp, negatives, limit):
    for role, scale in [("count", 1), ("weight", 0.1)]:
        options = {role: "n", "threshold": 0.5, "gates": [{"metric": "fpr", "max": limit, "min_rows": 1}]}
        verdicts = [
            evaluate_frame(make_fpr_segments(a=(k, negatives)).with_columns(pl.col("n") * scale), **options).verdict
            for k in (fp, fp + 1)
        ]
        assert verdicts == ["pass", "fail"]


def test_both_bounds_are_judged():
    result = evaluate_fpr_gate(make_fpr_segments(a=(1, 100)), {"min": 0.05})
    assert get_outcomes(result, "side") == {"min": "fail", "max": "pass"}


def test_a_metric_without_a_test_is_judged_as_observed():
    row = evaluate_fpr_gate(SEGMENTS, {"metric": "fp", "max": 20, "over": "segments"}).gates.filter(segment="bad")
    assert row.select("outcome", "evidence", "p_value").row(0) == ("fail", "observed", None)
    assert "no sampling test" in row["reason"].item()


def test_a_ranking_metric_has_a_test_without_the_bootstrap():
    rows = make_synthetic_data(300)
    gate = {"metric": "average_precision", "min": get_metric_values(evaluate_frame(rows))["average_precision"] + 0.01}
    verdicts = [evaluate_frame(rows, gates=[gate | {"evidence": kind}]).verdict for kind in ("observed", "significant")]
    assert verdicts == ["fail", "warn"]


def test_a_segment_whose_score_is_constant_fails():
    result = evaluate_frame(
        make_frame([0.5] * 20, [0.5] * 20, g=["a"] * 40),
        segments=["g"],
        gates=[{"metric": "roc_auc", "min": 0.7, "over": "g"}],
    )
    assert result.verdict == "fail"


def test_gates_judge_the_champion_but_a_comparison_judges_challengers():
    gates = [{"metric": "roc_auc", "min": 0.5}, {"metric": "roc_auc_diff", "min": 0}]
    result = evaluate_frame(make_synthetic_data(500), score=["s", "t"], gates=gates)
    assert result.gates.select("model", "outcome").rows() == [("s", "pass"), ("t", "fail")]


def test_multiclass_gates_judge_each_class_or_all_together():
    gates = [{"metric": "roc_auc", "min": 0.5}, {"metric": "accuracy", "min": 0.1}]
    result = evaluate_frame(
        make_synthetic_data(200).with_columns(t=1 - pl.col("s")), class_scores={0: "t", 1: "s"}, gates=gates
    )
    assert result.gates.select("class", "outcome").rows() == [("0", "pass"), ("1", "pass"), (None, "pass")]


@pytest.mark.parametrize(
    ("metric", "message"),
    [("roc_acu", "no metric `roc_acu`. Did you mean `roc_auc`?"), ("psi", "`psi` needs a `baseline`")],
)
def test_a_gate_on_a_metric_that_the_run_lacks(metric, message):
    with pytest.raises(rocreport.ConfigError) as error:
        evaluate_frame(make_frame(*SET_B), gates=[{"metric": metric, "min": 0}])
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("as_of", "segment", "outcome", "verdict"),
    [
        ("2026-06-30", "bad", "waived", "warn"),
        ("2026-07-01", "bad", "fail", "fail"),
        ("2026-06-30", "healthy", "fail", "fail"),
    ],
)
def test_a_waiver_covers_its_group_until_it_ends(tmp_path, as_of, segment, outcome, verdict):
    waiver = {
        "gate": "alarms",
        "segment": segment,
        "owner": "Fraud team",
        "reason": "Retraining",
        "until": "2026-06-30",
    }
    policy = {
        "threshold": 0.5,
        "gates": [{"name": "alarms", "metric": "fpr", "max": 0.1, "over": "g"}],
        "waivers": [waiver],
    }
    result = run_config(
        tmp_path,
        {"current": SEGMENTS},
        as_of=as_of,
        columns={"label": "y", "score": "s", "count": "n"},
        segments=["g"],
        policy=policy,
    )
    assert (get_outcomes(result)["bad"], result.verdict) == (outcome, verdict)
    assert ("expired" in filter_group(result.gates, segment="bad")["reason"].item()) == (as_of == "2026-07-01")


def evaluate_monthly_gate(false_positives, **gate):
    return evaluate_fpr_gate(make_monthly_rows(false_positives), gate, time="at", windows="month", as_of="2026-03-31")


def test_the_whole_dataset_and_the_latest_window_set_the_verdict():
    early, late, spread = (
        evaluate_monthly_gate([15, None, 1]),
        evaluate_monthly_gate([1, None, 15]),
        evaluate_monthly_gate([40, 1]),
    )
    assert get_outcomes(early, "window") == {
        None: "pass",
        "2026-01": "fail",
        "2026-02": "undetermined",
        "2026-03": "pass",
    }
    assert early.gates.filter("decisive")["window"].to_list() == [None, "2026-03"]
    assert (early.verdict, late.verdict, spread.verdict) == ("pass", "fail", "fail")


@pytest.mark.parametrize(
    ("false_positives", "expected"),
    [
        ([1, 1, 50], ["warn", "pass", "pass", "warn"]),
        ([1, 20, 20], ["fail", "pass", "warn", "fail"]),
        ([20, 1, 20], ["warn", "warn", "pass", "warn"]),
        ([20, None, 20], ["fail", "warn", "undetermined", "fail"]),
    ],
)
def test_consecutive_windows(false_positives, expected):
    assert evaluate_monthly_gate(false_positives, consecutive=2).gates["outcome"].to_list() == expected


@pytest.mark.parametrize("windows", [{}, {"windows": "month"}])
def test_the_history_supplies_earlier_periods(tmp_path, windows):
    data = make_monthly_rows([20, 1, 20, 20])
    config = {
        "columns": {"label": "y", "score": "s", "count": "n", "time": "at"},
        "history": "history",
        "policy": {"threshold": 0.5, "gates": [{"metric": "fpr", "max": 0.1, "consecutive": 2}]},
    }
    verdicts = [
        run_config(
            tmp_path,
            {"current": data.filter(pl.col("at").dt.month() == month)},
            as_of=f"2026-0{month}-28",
            out=tmp_path / "out",
            **config | windows,
        ).verdict
        for month in (1, 2, 3, 3, 4)
    ]
    assert verdicts == ["warn", "pass", "warn", "warn", "fail"]


def test_small_segments_do_not_fail_a_psi_gate_by_chance(tmp_path):
    reference, current = (make_synthetic_data(4000, seed).with_columns(g=np.arange(4000) % 40) for seed in (1, 2))
    current = current.with_columns(s=pl.when(g=7).then(pl.col("s") ** 3).otherwise("s"))
    policy = {"gates": [{"metric": "psi", "max": 0.1, "over": "segments"}]}
    gates = run_config(
        tmp_path, {"reference": reference, "current": current}, baseline="reference", segments=["g"], policy=policy
    ).gates
    assert gates.filter(outcome="fail")["segment"].to_list() == ["7"]
    assert gates.filter(outcome="warn").height > 20


@pytest.mark.parametrize(
    ("false_positives", "as_of", "expected"),
    [
        ([1, 15, 1], "2026-03-15", {"2026-02": "fail", "2026-03": "pass"}),
        ([1, 15, 12], "2026-03-16", {"2026-02": "fail", "2026-03": "fail"}),
        ([1, 15, 1], "2026-03-31", {"2026-03": "pass"}),
        ([1, 1, 12], "2026-03-06", {"2026-02": "pass", "2026-03": "warn"}),
        ([1, 1, 25], "2026-03-06", {"2026-02": "pass", "2026-03": "fail"}),
    ],
)
def test_an_early_window_neither_replaces_its_predecessor_nor_fails_by_chance(false_positives, as_of, expected):
    gates = evaluate_fpr_gate(make_monthly_rows(false_positives), {}, time="at", windows="month", as_of=as_of).gates
    assert dict(gates.filter("decisive").select("window", "outcome").iter_rows()) == {None: "pass"} | expected


@pytest.mark.parametrize(("max_rows", "outcome"), [(620, "pass"), (300, "warn"), (100, "fail")])
def test_a_count_in_an_early_window_fails_only_beyond_the_whole_windows_bound(tmp_path, max_rows, outcome):
    result = run_monitoring(tmp_path, make_orders(), "2026-06-06", gates=[{"metric": "rows", "max": max_rows}])
    assert get_outcomes(result, "window")["2026-06"] == outcome


def test_a_bound_that_no_value_could_cross_is_refused():
    with pytest.raises(rocreport.ConfigError, match=r"`fpr` lies between 0 and 1, so 5 is out of range.* 5%"):
        evaluate_fpr_gate(SEGMENTS, {"max": 5})


@pytest.mark.parametrize(
    ("earlier", "verdict"), [({}, "fail"), ({"max": 0.01, "fp": 5}, "warn"), ({"windows": "day"}, "warn")]
)
def test_a_streak_takes_only_comparable_history(tmp_path, earlier, verdict):
    def run_month(number, fp=20, max=0.1, windows="month"):
        gate = {"name": "alarms", "metric": "fpr", "max": max, "consecutive": 2}
        return run_config(
            tmp_path,
            {"current": make_monthly_rows([fp] * 2).filter(pl.col("at").dt.month() == number)},
            as_of=f"2026-0{number}-28",
            out=tmp_path / "out",
            columns={"label": "y", "score": "s", "count": "n", "time": "at"},
            history="history",
            windows=windows,
            policy={"threshold": 0.5, "gates": [gate]},
        )

    assert set(run_month(1, **earlier).gates["outcome"]) == {"warn"}
    assert run_month(2).verdict == verdict
