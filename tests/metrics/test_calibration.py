"""The calibration metrics and tables, against their definitions and against statsmodels and scipy."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.multitest import multipletests

from rocreport.ranking import logistic_fit
from tests.builders import evaluate_frame, filter_group, get_metric_values, make_frame, make_synthetic_data, run_config

DATA = make_synthetic_data(2000)
CALIBRATION_METRICS = [
    *["brier", "log_loss", "ece", "oe_ratio", "spiegelhalter_z", "calibration_p"],
    *["calibration_slope", "calibration_intercept", "net_benefit"],
]


def make_calibrated_data(row_count, site_count=1, seed=0, mean_logit=-2):
    random = np.random.default_rng(seed)
    scores = expit(mean_logit + 1.2 * random.normal(size=row_count))
    labels = (random.random(row_count) < scores).astype(int)
    return pl.DataFrame({"y": labels, "s": scores, "site": np.arange(row_count) % site_count})


def make_grade_table(grades):
    """Return a count table from (score, positives, negatives) for each grade."""
    rows = [(score, label, count) for score, *counts in grades for label, count in zip((1, 0), counts, strict=True)]
    return pl.DataFrame(rows, ["s", "y", "n"], orient="row")


@pytest.fixture(scope="module")
def result():
    return evaluate_frame(DATA, threshold=0.4, segments="region")


def test_metrics_equal_their_definitions(result):
    y, p = DATA["y"].to_numpy(), DATA["s"].to_numpy()
    deciles = np.array_split(np.argsort(p), 10)
    jeffreys = [stats.beta.cdf(p[rows].mean(), y[rows].sum() + 0.5, 200 - y[rows].sum() + 0.5) for rows in deciles]
    row_terms = {
        "brier": (y - p) ** 2,
        "log_loss": -np.log(np.where(y, p, 1 - p)),
        "net_benefit": (p >= 0.4) * np.where(y, 1, -0.4 / 0.6),
    }
    expected = {name: terms.mean() for name, terms in row_terms.items()} | {
        "ece": sum(abs((y - p)[rows].sum()) for rows in deciles) / y.size,
        "oe_ratio": y.sum() / p.sum(),
        "spiegelhalter_z": ((y - p) * (1 - 2 * p)).sum() / np.sqrt(((1 - 2 * p) ** 2 * p * (1 - p)).sum()),
        "calibration_p": multipletests(jeffreys, method="holm")[1].min(),
    }
    values, errors = get_metric_values(result), get_metric_values(result, "standard_error")
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert [errors[name] for name in row_terms] == pytest.approx([stats.sem(terms) for terms in row_terms.values()])
    bins = filter_group(result.calibration)
    assert bins["p_value"].to_list() == pytest.approx(jeffreys)
    assert bins["p_adjusted"].to_list() == pytest.approx(multipletests(jeffreys, method="holm")[1])
    interval = stats.binomtest(int(bins["positives"][3]), 200).proportion_ci(method="wilson")
    assert (bins["rate_lower"][3], bins["rate_upper"][3]) == pytest.approx(tuple(interval))


@pytest.mark.parametrize("min_rows_for_grid", [0, 10**9])
def test_the_logistic_fit_equals_statsmodels(monkeypatch, min_rows_for_grid):
    monkeypatch.setattr(logistic_fit, "_MIN_ROWS_FOR_GRID", min_rows_for_grid)
    result = evaluate_frame(DATA, segments="region", metrics=["calibration_slope", "calibration_intercept"])
    for segment, rows in [("overall", DATA), ("west", DATA.filter(region="west"))]:
        y, logits = rows["y"].to_numpy(), logit(rows["s"].to_numpy())
        slope_fit = Logit(y, np.column_stack([np.ones(y.size), logits])).fit(disp=False, tol=1e-12)
        intercept_fit = GLM(y, np.ones(y.size), Binomial(), offset=logits).fit(tol=1e-12)
        expected = {"calibration_slope": slope_fit.params[1], "calibration_intercept": intercept_fit.params[0]}
        assert get_metric_values(result, segment=segment) == pytest.approx(expected, rel=1e-9)
        errors = get_metric_values(result, "standard_error", segment=segment)
        assert errors["calibration_slope"] == pytest.approx(slope_fit.bse[1], rel=1e-4)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(st.floats(-25, 8), st.floats(0.01, 4), st.integers(0, 1000))
def test_the_fit_converges_however_wrong_the_scores_are(shift, scale, seed):
    data = make_calibrated_data(200, seed=seed, mean_logit=0)
    logits = logit(data["s"].to_numpy())
    original, distorted = (
        get_metric_values(evaluate_frame(data.with_columns(s=expit(values)), metrics=["calibration_slope"]))
        for values in (logits / 2, shift + scale * logits / 2)
    )
    assert distorted["calibration_slope"] * scale == pytest.approx(original["calibration_slope"], rel=1e-6)


@pytest.mark.parametrize(
    ("positives", "negatives"), [([0.8, 0.9], [0.1, 0.2]), ([0.5, 0.9], [0.1, 0.5]), ([0.3], [0.3]), ([1, 1], [0, 1])]
)
def test_separated_classes_have_no_slope(positives, negatives):
    result = evaluate_frame(make_frame(positives, negatives))
    assert get_metric_values(result, "reason_code")["calibration_slope"] == "classes_separated"


def test_segments_are_fitted_only_on_request(result):
    assert (
        get_metric_values(result, "reason_code", segment="west")["calibration_slope"] == "calibration_fit_not_requested"
    )
    gate = {"metric": "calibration_slope", "min": 0.5, "over": "segments"}
    for options in ({"gates": [gate]}, {"extra_metrics": ["calibration_slope"]}):
        requested = evaluate_frame(DATA, segments="region", **options)
        assert get_metric_values(requested, segment="west")["calibration_slope"] > 0.5


def test_an_understated_grade_fails():
    table = make_grade_table([(0.001, 100, 19_900), (0.01, 50, 4950), (0.05, 70, 2930)])
    result = evaluate_frame(table, count="n", gates=[{"metric": "ece", "max": 0.001}])
    assert get_metric_values(result)["ece"] == pytest.approx(0.0057143, abs=1e-7)
    assert result.verdict == "fail"
    assert result.calibration["test_result"].to_list() == ["understated", "consistent", "overstated"]
    assert "miscalibrated" in [finding.code for finding in result.findings]


def test_low_continuous_scores_have_ten_bins():
    bins = evaluate_frame(DATA.with_columns(pl.col("s") / 10)).calibration
    assert bins["rows"].to_list() == [200] * 10


def test_a_heavily_tied_score_has_its_own_bin():
    tied = DATA.with_columns(s=pl.when(pl.col("s").is_between(0.3, 0.45)).then(0.4).otherwise("s"))
    bins = evaluate_frame(tied).calibration
    assert bins.filter(lower=0.4, upper=0.4, mean_score=0.4)["rows"].to_list() == [tied.filter(s=0.4).height]
    assert bins["rows"].sum() == DATA.height


def test_bins_ignore_unlabelled_rows(tmp_path):
    scored = DATA.with_row_index("id")
    labelled = scored.filter(pl.col("s") > 0.3)
    sources = {"current": {"path": "scores.parquet", "labels": {"path": "labels.parquet", "unmatched": "exclude"}}}
    frames = {"scores": scored.drop("y"), "labels": labelled.select("id", "y")}
    result = run_config(tmp_path, frames, sources=sources, columns={"label": "y", "score": "s", "id": "id"})
    assert result.calibration["rows"].to_list() == evaluate_frame(labelled).calibration["rows"].to_list()


def test_named_grades_are_the_bins_in_order_of_score(tmp_path):
    graded = DATA.with_columns(rating=np.array(["good", "fair", "bad"])[np.searchsorted([0.2, 0.5], DATA["s"])])
    result = run_config(tmp_path, {"current": graded}, columns={"label": "y", "score": "s", "grade": "rating"})
    expected = graded.group_by("rating").agg(pl.len(), pl.sum("y"), pl.mean("s")).sort("s")
    assert result.calibration["grade"].to_list() == ["good", "fair", "bad"] == result.gains["grade"].to_list()[::-1]
    actual = result.calibration.select("rows", "positives", "mean_score").to_numpy()
    assert actual == pytest.approx(expected.drop("rating").to_numpy())


def test_a_grade_without_positives_is_never_understated():
    result = evaluate_frame(make_grade_table([(1e-7, 0, 100), (0.1, 10, 90)]), count="n")
    assert result.calibration["p_value"][0] < 0.01
    assert result.calibration["test_result"].to_list() == ["consistent", "consistent"]
    assert get_metric_values(result)["calibration_p"] > 0.5


def test_calibrated_small_sites_rarely_fail():
    run_count, site_count = 40, 40
    data = make_calibrated_data(run_count * site_count * 50, run_count * site_count)
    bounds = [{"metric": "ece", "max": 0.02}, {"metric": "calibration_p", "min": 0.05}]
    result = evaluate_frame(
        data, segments="site", gates=[gate | {"over": "segments"} for gate in bounds], metrics="ece"
    )
    assert (result.gates.filter(metric="ece")["value"] > 0.02).mean() > 0.9
    runs = result.gates.group_by("metric", pl.col("segment").cast(int) // site_count).agg(pl.min("p_unadjusted"))
    assert runs.filter(pl.col("p_unadjusted") <= 0.05 / site_count).height <= 2


def test_a_calibrated_model_has_no_finding():
    result = evaluate_frame(make_calibrated_data(20_000, 50), segments="site")
    assert "miscalibrated" not in [finding.code for finding in result.findings]


def test_bin_tests_keep_their_level_when_negatives_are_subsampled():
    data = make_calibrated_data(1_500_000, 500, mean_logit=-3)
    is_kept = (pl.col("y") == 1) | pl.Series(np.random.default_rng(1).random(data.height) < 1 / 50)
    sample = data.filter(is_kept).with_columns(w=pl.when(y=1).then(1.0).otherwise(50.0))
    bins = evaluate_frame(sample, weight="w", segments="site", curves=10).calibration.filter(segment_by="site")
    assert (bins["p_value"] < 0.001).mean() <= 0.002
    assert (bins["p_value"] < 0.05).mean() <= 0.07


def test_rows_repeated_within_their_cluster_change_nothing(tmp_path):
    data, columns = DATA.head(500).with_row_index("customer"), {"label": "y", "score": "s"}
    original = evaluate_frame(data, threshold=0.4)
    repeated = run_config(
        tmp_path, {"data": pl.concat([data] * 3)}, columns=columns | {"cluster": "customer"}, policy={"threshold": 0.4}
    )
    expected, actual = (
        item.metrics.filter(pl.col("metric").is_in(CALIBRATION_METRICS)).select(
            "value", "standard_error", "lower", "upper"
        )
        for item in (original, repeated)
    )
    assert actual.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.01, nan_ok=True)


@pytest.mark.parametrize("positive_scores", ["high", "low"])
def test_gains_accumulate_from_the_most_positive_decile(positive_scores):
    sign = 1 if positive_scores == "high" else -1
    data = DATA.with_columns(s=sign * 1000 * pl.col("s"))
    gains = evaluate_frame(data, positive_scores=positive_scores).gains
    ranked = data.sort(-sign * pl.col("s"))
    labels, scores = ranked["y"].to_numpy().reshape(10, -1), ranked["s"].to_numpy().reshape(10, -1)
    capture = labels.sum(axis=1).cumsum() / labels.sum()
    expected = {
        "lower": scores.min(axis=1),
        "upper": scores.max(axis=1),
        "mean_score": scores.mean(axis=1),
        "cumulative_capture": capture,
        "lift": labels.mean(axis=1) / labels.mean(),
        "cumulative_lift": capture * 10 / np.arange(1, 11),
        "ks": capture - (1 - labels).sum(axis=1).cumsum() / (1 - labels).sum(),
    }
    for name, values in expected.items():
        assert gains[name].to_numpy() == pytest.approx(values), name


def test_the_decision_curve_equals_its_definition(result):
    y, p = DATA["y"].to_numpy(), DATA["s"].to_numpy()
    thresholds = result.decision_curve["threshold"].to_numpy()[:, None]
    benefits = np.where(y, 1, -thresholds / (1 - thresholds))
    assert result.decision_curve["net_benefit"].to_numpy() == pytest.approx((benefits * (p >= thresholds)).mean(axis=1))
    assert result.decision_curve["flag_all"].to_numpy() == pytest.approx(benefits.mean(axis=1))
    at_threshold = result.decision_curve.filter(threshold=0.4)["net_benefit"].item()
    assert at_threshold == pytest.approx(get_metric_values(result)["net_benefit"])


def test_net_benefit_needs_a_threshold_below_one():
    reasons = get_metric_values(evaluate_frame(DATA, threshold=1), "reason_code")
    assert reasons["net_benefit"] == "threshold_not_probability"
