"""The population stability index, over deciles, distinct scores and named grades."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.builders import filter_group, get_metric_values, make_synthetic_data, run_config

GATE = {"gates": [{"metric": "psi", "max": 0.1}]}


def compute_psi(current_counts, baseline_counts):
    counts = np.array([current_counts, baseline_counts], dtype=float)
    counts = counts[:, counts.any(axis=0)] + 0.5
    current, baseline = counts / counts.sum(axis=1, keepdims=True)
    return ((current - baseline) * np.log(current / baseline)).sum()


def make_scores(scores, **columns):
    return pl.DataFrame({"s": scores, "y": np.arange(len(scores)) % 2, **columns})


def run_comparison(directory, baseline, current, columns=(), **config):
    columns = {"label": "y", "score": "s", **dict(columns)}
    return run_config(directory, {"old": baseline, "new": current}, baseline="old", columns=columns, **config)


def get_psi(result, **keys):
    return get_metric_values(result, dataset="new", **keys)["psi"]


@pytest.mark.parametrize(("positive_scores", "dtype"), [("high", pl.Float32), ("low", pl.Float64)])
def test_psi_uses_the_baselines_deciles(tmp_path, positive_scores, dtype):
    baseline, current = (make_synthetic_data(500, seed, shift=seed, decimals=2).cast({"s": dtype}) for seed in (1, 2))
    edges = np.quantile(baseline["s"], np.arange(1, 10) / 10, method="inverted_cdf")
    counts = [np.bincount(np.searchsorted(edges, data["s"]), minlength=10) for data in (current, baseline)]
    result = run_comparison(tmp_path, baseline, current, policy={"positive_scores": positive_scores})
    assert get_psi(result) == pytest.approx(compute_psi(*counts))


def test_growth_of_the_worst_grade_fails(tmp_path):
    scores = [0.001, 0.003, 0.01, 0.03, 0.25]
    baseline, current = (make_scores(scores, n=[3000, 3100, 3000, *tail]) for tail in ((800, 100), (100, 800)))
    result = run_comparison(tmp_path, baseline, current, {"count": "n"}, policy=GATE)
    assert get_psi(result) == pytest.approx(0.2904384, abs=1e-7)
    assert result.gates["outcome"].to_list() == ["fail"]


@pytest.mark.parametrize("new_score", [0.15, 0.9])
def test_an_unseen_grade_has_its_own_bin(tmp_path, new_score):
    baseline, current = make_scores([0.1, 0.2], n=[500, 500]), make_scores([0.1, 0.2, new_score], n=[500, 400, 100])
    result = run_comparison(tmp_path, baseline, current, {"count": "n"})
    assert get_psi(result) == pytest.approx(compute_psi([500, 400, 100], [500, 500, 0]))


@pytest.mark.parametrize(("tied_score", "other_count"), [(1.0, 0), (1.0, 8), (0.0, 80)])
def test_a_mass_that_leaves_either_tail_fails(tmp_path, tied_score, other_count):
    baseline = make_scores([*np.linspace(0.1, 0.8, other_count), *[tied_score] * 920])
    result = run_comparison(tmp_path, baseline, make_scores(np.linspace(0.01, 0.2, 100)), policy=GATE)
    assert result.gates["outcome"].to_list() == ["fail"]


def test_a_few_continuous_scores_are_not_grades(tmp_path):
    random = np.random.default_rng(0)
    result = run_comparison(tmp_path, make_scores(random.random(25)), make_scores(random.random(5000)), policy=GATE)
    assert filter_group(result.deciles, dataset="old").height == 10
    assert result.verdict != "fail"


def test_named_grades_are_matched_by_name_when_their_scores_change(tmp_path):
    baseline = make_scores([0.01, 0.05, 0.2], rating=["A", "B", "C"], n=[500, 300, 200])
    current = make_scores([0.02, 0.06, 0.5], rating=["A", "B", "D"], n=[450, 450, 100])
    result = run_comparison(tmp_path, baseline, current, {"count": "n", "grade": "rating"})
    assert get_psi(result) == pytest.approx(compute_psi([450, 450, 0, 100], [500, 300, 200, 0]))
    assert dict(result.drift.select("grade", "share").rows()) == {"A": 0.45, "B": 0.45, "C": 0, "D": 0.1}


def test_a_saved_baseline_with_grades_serves_data_without_them(tmp_path):
    baseline, current = make_synthetic_data(300), make_synthetic_data(300, seed=1, shift=2)
    columns = {"label": "y", "score": "s", "grade": "region"}
    run_config(tmp_path / "old", {"old": baseline}, columns=columns, out=tmp_path / "saved")
    result = run_config(tmp_path / "new", {"new": current}, baseline={"run": str(tmp_path / "saved")})
    assert get_psi(result) == get_psi(run_comparison(tmp_path / "both", baseline, current))


@pytest.mark.parametrize("cluster_size", [1, 10])
def test_healthy_small_samples_rarely_fail(tmp_path, cluster_size):
    random, site_count = np.random.default_rng(0), 300

    def draw_sites(row_count):
        clusters = np.arange(site_count * row_count) // cluster_size
        scores = 2 * random.normal(size=clusters.size)[clusters] + random.normal(size=clusters.size)
        return make_scores(scores, customer=clusters, site=np.arange(clusters.size) // row_count)

    policy = {"gates": [{"metric": "psi", "max": 0.1, "over": ["overall", "segments"]}]}
    columns = {"cluster": "customer"} if cluster_size > 1 else {}
    result = run_comparison(
        tmp_path, draw_sites(500), draw_sites(100), columns, segments="site", policy=policy, curves=10
    )
    assert result.gates["evidence"].unique().to_list() == ["significant"]
    assert (result.gates["value"] > 0.1).mean() > 0.25
    assert (result.gates["p_unadjusted"] <= 0.05).mean() <= 0.05


def test_a_version_1_run_serves_as_a_baseline(tmp_path):
    saved = Path(__file__).parents[1] / "storage/format-1/out"
    bins = filter_group(pl.read_parquet(saved / "deciles.parquet"))
    current = make_synthetic_data(200).with_columns(y=pl.col("y").replace_strict({1: "fraud", 0: "ok"}))
    result = run_config(tmp_path, {"new": current}, baseline={"run": str(saved)}, policy={"positive_class": "fraud"})
    counts = np.bincount(np.searchsorted(bins["upper"], current["s"]), minlength=bins.height)
    assert get_psi(result) == pytest.approx(compute_psi(counts, bins["rows"]))
    assert get_metric_values(result, "reason_code")["ece_change"] == "undefined_in_baseline"
