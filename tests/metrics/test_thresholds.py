from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rocreport
from rocreport.stats import sample_size
from tests import oracles
from tests.builders import SET_B, evaluate_frame, get_metric_values, make_frame, make_synthetic_data, run_config

RULES = {
    "fpr_limit": ({}, lambda tp, fp, p, n: tp * (fp <= Fraction(3, 10) * n)),
    "min_tpr": ({"min_tpr": 0.7}, lambda tp, fp, p, n: tp >= Fraction(7, 10) * p),
    "min_precision": ({"min_precision": 0.5}, lambda tp, fp, p, n: tp * (tp >= fp)),
    "max_flagged": ({"max_flagged": 25}, lambda tp, fp, p, n: tp * (tp + fp <= 25)),
    "youden": ({}, lambda tp, fp, p, n: Fraction(tp, p) - Fraction(fp, n)),
    "f1": ({}, lambda tp, fp, p, n: Fraction(2 * tp, tp + fp + p)),
    "cost": ({"cost": {"fp": 0.1, "fn": 0.3}}, lambda tp, fp, p, n: -fp - 3 * (p - tp)),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("seed", "decimals"), [(0, None), (1, 1), (2, 2)])
def test_each_rule_finds_the_strictest_best_threshold(rule, seed, decimals):
    data, (settings, objective) = make_synthetic_data(80, seed, decimals=decimals), RULES[rule]
    positives, negatives = (data.filter(y=label)["s"].to_list() for label in (1, 0))
    best = max(
        oracles.compute_curve(positives, negatives),
        key=lambda point: (objective(*point[1:], len(positives), len(negatives)), point[0]),
    )
    actual = get_metric_values(evaluate_frame(data, fpr_limit=0.3, threshold={"rule": rule} | settings))
    assert (actual["threshold"], actual["tp"], actual["fp"]) == best


def make_interleaved_frame(negatives):
    return make_frame(np.arange(negatives) + 0.5, np.arange(float(negatives)))


def test_assurance_lets_fewer_through():
    usual, assured = (
        evaluate_frame(make_interleaved_frame(10_000), fpr_limit=0.01, threshold={"rule": "fpr_limit"} | extra)
        for extra in ({}, {"assurance": 0.95})
    )
    assert (get_metric_values(usual)["fp"], get_metric_values(assured)["fp"]) == (100, 83)
    assert usual.summary.thresholds[0].chance_over_limit == pytest.approx(stats.binom.cdf(100, 10_000, 0.01))
    assert assured.summary.thresholds[0].chance_over_limit == pytest.approx(stats.binom.cdf(83, 10_000, 0.01))


def test_assurance_needs_enough_negatives():
    options = {"fpr_limit": 0.001, "threshold": {"rule": "fpr_limit", "assurance": 0.95}}
    assert get_metric_values(evaluate_frame(make_interleaved_frame(2995), **options))["fp"] == 0
    with pytest.raises(rocreport.DataError, match="needs 2,995 negatives, and it has 2,994"):
        evaluate_frame(make_interleaved_frame(2994), **options)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"rule": "fpr_limit"}, "no threshold finds a positive within an FPR of 0.1"),
        ({"rule": "min_precision", "min_precision": 0.9}, "no threshold reaches a precision of 0.9; the best is 0.5"),
        ({"rule": "max_flagged", "max_flagged": 1}, "no threshold finds a positive within 1 flagged"),
        ({"rule": "cost", "cost": {"fp": 5, "fn": 1}}, "no threshold costs less than flagging nothing"),
    ],
)
def test_a_rule_that_no_threshold_meets(rule, message):
    with pytest.raises(rocreport.DataError, match=message):
        evaluate_frame(make_frame([0.5], [0.9, 0.1]), fpr_limit=0.1, threshold=rule)


def test_a_chosen_threshold_is_frozen_for_other_datasets(tmp_path):
    later = make_frame([0.5, 0.39], [0.45, 0.1]).with_columns(t=pl.col("s") * 100)
    datasets = {"later": later, "choice": make_frame(*SET_B).with_columns(t=pl.col("s") * 100)}
    thresholds = {"s": {"choose_on": "choice", "rule": "fpr_limit"}, "t": 48}
    result = run_config(
        tmp_path,
        datasets,
        columns={"label": "y", "score": ["s", "t"]},
        policy={"fpr_limit": 0.25, "threshold": thresholds},
    )
    chosen, given = result.summary.thresholds
    assert (chosen.value, chosen.rule, chosen.chosen_on, chosen.positives, chosen.negatives) == (
        0.4,
        "fpr_limit",
        "choice",
        3,
        4,
    )
    assert (given.value, given.rule) == (48, "fixed")
    assert [get_metric_values(result, dataset="later", model=model)["fp"] for model in "st"] == [1, 0]
    assert [(r.dataset, r.model) for r in result.summary.records if r.in_sample] == [("choice", "s")]
    assert result.gates.select("dataset", "model", "outcome").rows() == [("later", "s", "fail")]


def test_sample_size_for_an_interval_gives_that_margin():
    size = sample_size.compute_auc_interval_size(0.8, 0.01, 0.2)
    generator, shift = np.random.default_rng(0), stats.norm.ppf(0.8) * 2**0.5
    result = evaluate_frame(
        make_frame(generator.normal(shift, size=size.positives), generator.normal(size=size.negatives))
    )
    assert get_metric_values(result, "upper")["roc_auc"] - get_metric_values(result)["roc_auc"] == pytest.approx(
        0.01, rel=0.04
    )


def test_sample_size_for_a_difference_gives_that_power():
    size, generator = sample_size.compute_auc_difference_size(0.75, 0.08, 0.5), np.random.default_rng(0)

    def simulate_aucs(auc):
        positives = generator.normal(stats.norm.ppf(auc) * 2**0.5, size=(1500, size.positives))
        wins = stats.mannwhitneyu(positives, generator.normal(size=(1500, size.negatives)), axis=1).statistic
        return wins / size.positives / size.negatives

    differences = simulate_aucs(0.83) - simulate_aucs(0.75)
    assert np.mean(differences > 1.96 * differences.std()) == pytest.approx(0.8, abs=0.04)


def test_sample_size_for_a_limit():
    assert sample_size.compute_fpr_limit_size(0.001, 0.95) == 2995
    needed = sample_size.compute_fpr_limit_size(0.01, 0.95, false_positives=83)
    assert stats.binom.cdf(83, needed, 0.01) <= 0.05 < stats.binom.cdf(83, needed - 1, 0.01)
    with pytest.raises(rocreport.ConfigError, match="The AUC must lie between 0 and 1"):
        sample_size.compute_auc_interval_size(80, 0.01, 0.2)
