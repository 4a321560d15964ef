"""Ratios and gaps against a reference segment."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from rocreport.errors import ConfigError
from rocreport.stats.proportion_comparisons import ProportionPair
from tests.builders import evaluate_frame, get_metric_values, run_config
from tests.report.pages import render_page

Z = stats.norm.ppf(0.975)
COUNTS = {"large": (300, 200, 230, 770), "small": (140, 60, 180, 220), "tiny": (3, 0, 2, 1)}
"""Each segment's TP, FN, FP and TN."""


def make_counts(counts=COUNTS):
    cells = [(1, 0.9), (1, 0.1), (0, 0.9), (0, 0.1)]
    rows = [(name, *cell, n) for name, row in counts.items() for cell, n in zip(cells, row, strict=True)]
    return pl.DataFrame(rows, ["group", "y", "s", "n"], orient="row")


def evaluate_counts(counts=COUNTS, reference="largest", **options):
    fairness = [{"segment_by": "group", "reference": reference}]
    return evaluate_frame(make_counts(counts), count="n", threshold=0.5, fairness=fairness, **options)


def make_pair(successes, trials, reference_successes, reference_trials):
    values = (successes / trials, trials, reference_successes / reference_trials, reference_trials)
    return ProportionPair(*(np.array([float(value)]) for value in values))


@pytest.fixture(scope="module")
def result():
    return evaluate_counts()


def test_ratios_equal_statsmodels(result):
    proportions = {
        "flag_rate": (320, 600, 530, 1500),
        "tpr": (140, 200, 300, 500),
        "fpr": (180, 400, 230, 1000),
        "fnr": (60, 200, 200, 500),
        "precision": (140, 320, 300, 530),
    }
    values, lower, upper = (get_metric_values(result, name, segment="small") for name in ("value", "lower", "upper"))
    for name, counts in proportions.items():
        rate, reference = counts[0] / counts[1], counts[2] / counts[3]
        assert (values[f"{name}_ratio"], values[f"{name}_gap"]) == pytest.approx((rate / reference, rate - reference))
        expected = confint_proportions_2indep(*counts, method="score", compare="ratio", correction=False)
        assert (lower[f"{name}_ratio"], upper[f"{name}_ratio"]) == pytest.approx(expected)
    assert values["roc_auc_gap"] == pytest.approx(
        values["roc_auc"] - get_metric_values(result, segment="large")["roc_auc"]
    )
    assert lower["roc_auc_gap"] < values["roc_auc_gap"] < upper["roc_auc_gap"]


@pytest.mark.parametrize("counts", [(56, 70, 48, 80), (9, 10, 3, 10), (5, 56, 0, 29), (0, 10, 0, 20)])
def test_gap_limits_are_where_the_numerically_fitted_score_equals_z(counts):
    successes, trials = np.array(counts[::2]), np.array(counts[1::2])
    with np.errstate(all="ignore"):
        limits = np.concatenate(make_pair(*counts).compute_difference_interval(Z))
    for limit, expected in zip(limits, (Z, -Z), strict=True):
        references = np.linspace(max(0, -limit), min(1, 1 - limit), 100_001)
        candidates = np.column_stack([references + limit, references]).clip(0, 1)
        fitted = candidates[stats.binom.logpmf(successes, trials, candidates).sum(axis=1).argmax()]
        deviation = np.subtract(*(successes / trials)) - limit
        assert deviation / np.sqrt((fitted * (1 - fitted) / trials).sum()) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 50), st.integers(0, 50), st.integers(1, 500), st.integers(0, 500), st.floats(0.05, 0.95))
def test_restricted_proportions_maximize_the_likelihood(
    successes, failures, reference_successes, reference_failures, size
):
    trials, reference_trials = max(successes + failures, 1), reference_successes + reference_failures
    pair, grid = make_pair(successes, trials, reference_successes, reference_trials), np.linspace(0, 1, 2001)
    ratio, difference = size / (1 - size), 2 * size - 1

    def compute_log_likelihood(value, reference):
        reference_term = stats.binom.logpmf(reference_successes, reference_trials, reference)
        return stats.binom.logpmf(successes, trials, value) + reference_term

    for fit, candidates in [
        (pair.fit_ratio(np.array([ratio])), ratio * grid),
        (pair.fit_difference(np.array([difference])), grid + difference),
    ]:
        assert compute_log_likelihood(*fit)[0] >= np.nanmax(compute_log_likelihood(candidates, grid)) - 1e-5


@pytest.mark.parametrize(("trials", "reference_trials"), [(10, 2000), (2000, 30), (40, 40)])
@pytest.mark.parametrize("rate", [0.03, 0.5, 0.75])
@pytest.mark.parametrize("is_ratio", [True, False])
def test_the_gate_test_keeps_its_level_far_in_the_tail(trials, reference_trials, rate, is_ratio):
    counts, reference_counts = (grid.ravel() for grid in np.indices((trials + 1, reference_trials + 1)))
    probabilities = stats.binom.pmf(counts, trials, 1.25 * rate) * stats.binom.pmf(
        reference_counts, reference_trials, rate
    )
    pair = ProportionPair(counts / trials, trials, reference_counts / reference_trials, reference_trials)
    for is_upper_bound in (True, False):
        with np.errstate(all="ignore"):
            p_values = pair.compute_p_values(
                np.array(1.25 if is_ratio else rate / 4), is_upper_bound, is_ratio=is_ratio
            )
        assert all(probabilities[p_values <= level].sum() <= level for level in (0.05, 0.0005))


def test_the_reference_has_a_ratio_of_one_and_the_whole_dataset_none(result):
    assert get_metric_values(result, segment="large")["fpr_ratio"] == 1
    assert get_metric_values(result, "reason_code", segment="large")["fpr_ratio"] == "is_reference"
    assert get_metric_values(result, "reason_code")["fpr_ratio"] == "not_in_fairness"


@pytest.mark.parametrize(("reference", "expected"), [("highest", "small"), ("Small", "small"), ("tiny", "tiny")])
def test_a_tiny_segment_is_the_reference_only_by_name(reference, expected):
    metrics = evaluate_counts(reference=reference).metrics
    assert metrics.filter(metric="fpr_ratio", reason_code="is_reference")["segment"].to_list() == [expected]


def test_missing_values_are_never_the_reference():
    metrics = evaluate_counts({None: (900, 900, 900, 900)} | COUNTS).metrics
    assert metrics.filter(reason_code="is_reference")["segment"].unique().to_list() == ["large"]


def test_largest_is_the_same_segment_in_every_window():
    months = {"2026-01-15": COUNTS, "2026-02-15": {"large": (10, 10, 10, 10), "small": (50, 50, 50, 50)}}
    data = pl.concat(make_counts(counts).with_columns(day=pl.lit(day)) for day, counts in months.items())
    result = evaluate_frame(
        data, count="n", time="day", threshold=0.5, windows="month", fairness="group", as_of="2026-03-01"
    )
    references = result.metrics.filter(metric="fpr_ratio", reason_code="is_reference")
    assert references["segment"].to_list() == ["large"] * 3


def test_a_gate_fails_the_segment_and_not_the_reference():
    gate = {"metric": "flag_rate_ratio", "min": 0.8, "max": 1.25, "over": "segments"}
    result = evaluate_counts(gates=[gate], segments=["y"])
    outcomes = dict(result.gates.filter(side="max").select("segment", "outcome").rows())
    assert outcomes == {"large": "pass", "small": "fail", "tiny": "undetermined"}


@pytest.mark.parametrize(
    ("counts", "reference", "reason"),
    [
        (COUNTS, "absent", "reference_not_found"),
        ({"large": COUNTS["large"]}, "largest", "no_other_segment"),
        ({"a": (3, 3, 3, 3), "b": (3, 3, 3, 3)}, "largest", "no_eligible_reference"),
        ({"a": (90, 90, 0, 900), "b": (50, 50, 50, 50)}, "largest", "zero_in_reference"),
    ],
)
def test_a_gate_without_a_comparison_does_not_pass(counts, reference, reason):
    result = evaluate_counts(counts, reference, gates=[{"metric": "fpr_ratio", "max": 1.25, "over": "group"}])
    assert result.verdict == "undetermined"
    assert set(result.gates["reason_code"]) == {reason}


def test_the_flag_rate_ratio_needs_no_labels():
    result = evaluate_frame(make_counts().drop("y"), label=None, count="n", threshold=0.5, fairness="group")
    assert get_metric_values(result, segment="small")["flag_rate_ratio"] == pytest.approx((320 / 600) / (530 / 1500))
    assert "▲ ×1.51" in render_page(result).sections["fairness"]


def test_repeats_within_a_cluster_do_not_narrow_the_interval(tmp_path, result):
    rows = make_counts().select(pl.exclude("n").repeat_by("n").explode()).drop_nulls().with_row_index("person")
    columns = {"label": "y", "score": "s", "cluster": "person"}
    repeated = run_config(
        tmp_path, {"data": pl.concat([rows] * 4)}, columns=columns, fairness="group", policy={"threshold": 0.5}
    )
    actual, expected = (get_metric_values(item, "lower", segment="small")["fpr_ratio"] for item in (repeated, result))
    assert actual == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"gates": [{"metric": "fpr_ratio", "max": 1.25}]}, "`fpr_ratio` needs `fairness`"),
        ({"gates": [{"metric": "fpr_ratio", "max": 1.25}], "fairness": "group"}, "over: group"),
        ({"fairness": ["group", {"segment_by": "group", "reference": "small"}]}, "twice"),
    ],
)
def test_config_errors_name_the_cure(options, expected):
    with pytest.raises(ConfigError, match=expected):
        evaluate_frame(make_counts(), threshold=0.5, **options)


def test_a_large_gap_is_on_page_one_and_marked_in_the_section(result):
    page = render_page(result)
    assert "45.0% for group = small, against 23.0% for group = large" in page.sections["front"]
    assert "▲ ×1.96" in page.sections["fairness"]
    assert "no legal conclusion" in page.sections["fairness"]


def test_equal_segments_have_no_finding():
    result = evaluate_counts({"a": (300, 200, 230, 770), "b": (28, 22, 31, 69)})
    assert "fairness_gap" not in [finding.code for finding in result.findings]
