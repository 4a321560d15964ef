"""`custom_metrics`: formulas over other metrics."""

import math
import random

import numpy as np
import polars as pl
import pytest

import rocreport
from rocreport.metrics.formulas import FormulaError, compile_formula
from tests.builders import SET_B, evaluate_frame, get_metric_values, make_frame, make_synthetic_data, run_config
from tests.project.job import run_command

DATA = make_synthetic_data(600)
COST = {"cost": "5 * fp + 100 * fn"}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("5 * fp + 100 * fn", 105),
        ("1 / 2 * TN", 1.5),
        ("９０００００００００ * 9000000000 * fp", 8.1e19),
        ("tp / rows - -fn", 2 / 7 + 1),
        ("2 * roc_auc − 1", 2 / 3),
        ("case when precision >= 0.5 and not fp > 1 then tp else 0 end", 2),
        ("greatest(tp, tn) + least(fp, 0.25) + abs(-fn) + power(tn, 2) + sqrt(tn + 1)", 15.25),
        ("ln(exp(tp)) + log10(100 * fp)", 4),
    ],
)
def test_formulas_on_a_worked_case(formula, expected):
    result = evaluate_frame(make_frame(*SET_B), threshold=0.5, custom_metrics={"value": formula}, metrics="value")
    assert get_metric_values(result) == {"value": pytest.approx(expected)}


def test_every_group_has_its_own_value_and_a_formula_reads_earlier_ones():
    custom_metrics = COST | {"cost_per_row": "cost / rows"}
    result = evaluate_frame(DATA, threshold=0.5, segments="region", custom_metrics=custom_metrics)
    for (region,), rows in DATA.group_by("region"):
        cost = 5 * rows.filter(pl.col("s") >= 0.5, y=0).height + 100 * rows.filter(pl.col("s") < 0.5, y=1).height
        values = get_metric_values(result, segment=region)
        assert (values["cost"], values["cost_per_row"]) == (cost, pytest.approx(cost / rows.height))


def test_an_undefined_value_has_a_reason_and_never_passes():
    options = {"custom_metrics": COST | {"ratio": "tp / (rows - rows)"}, "gates": {"metric": "ratio", "min": 0}}
    assert get_metric_values(evaluate_frame(DATA, **options), "reason")["cost"] == "the policy sets no threshold"
    result = evaluate_frame(DATA, threshold=0.5, **options)
    assert (get_metric_values(result)["ratio"], result.verdict) == (None, "undetermined")


def test_the_standard_error_of_a_cost_is_a_close_upper_bound_on_that_of_a_mean():
    result = evaluate_frame(DATA, threshold=0.5, custom_metrics={"cost": "(5 * fp + 100 * fn) / rows"})
    is_flagged, is_positive = DATA["s"].to_numpy() >= 0.5, DATA["y"].to_numpy() == 1
    row_costs = 5 * (is_flagged & ~is_positive) + 100 * (~is_flagged & is_positive)
    value, lower, upper, error = (
        get_metric_values(result, name)["cost"] for name in ("value", "lower", "upper", "standard_error")
    )
    assert 1 <= error / (np.std(row_costs) / math.sqrt(DATA.height)) <= 1.1
    assert lower < value < upper


def test_a_gate_on_segments_needs_significant_evidence():
    custom_metrics = {"error_rate": "(fp + fn) / rows"}
    error_rate = DATA.filter(plan="a").select(((pl.col("s") >= 0.5) != (pl.col("y") == 1)).mean()).item()
    bounds = (error_rate - 0.15, error_rate - 0.01, error_rate + 0.01)
    gates = [{"metric": "error_rate", "max": bound, "over": "plan", "name": str(bound)} for bound in bounds]
    result = evaluate_frame(DATA, threshold=0.5, segments="plan", custom_metrics=custom_metrics, gates=gates)
    outcomes = result.gates.filter(segment="a").sort("bound")
    assert outcomes["outcome"].to_list() == ["fail", "warn", "pass"]


def test_it_is_shown_saved_and_recomputed(tmp_path):
    custom_metrics = {"cost": {"formula": COST["cost"], "label": "<Review> cost", "better": "lower"}}
    policy = {"threshold": 0.5, "gates": [{"metric": "cost", "max": 10}]}
    out = tmp_path / "out"
    result = run_config(
        tmp_path, {"data": DATA}, out=out, segments="region", custom_metrics=custom_metrics, policy=policy
    )
    assert result.verdict == "fail"
    assert run_command("verify", out, "--recompute").code == 0
    assert run_command("render", out, "--out", tmp_path / "html", "--format", "html,prometheus").code == 0
    page = (tmp_path / "html/report.html").read_text(encoding="utf-8")
    assert "&lt;Review&gt; cost" in page
    assert COST["cost"] in page
    assert "cost" in (tmp_path / "html/metrics.prom").read_text()


@pytest.mark.parametrize(
    ("custom_metrics", "message"),
    [
        ({"a": "fp in (select a from read_csv('scores.csv'))"}, "there is no function `in`."),
        ({"a": "(select 1)"}, "there is no metric `select`."),
        ({"a": "sum(fp)"}, "there is no function `sum`."),
        ({"a": "fp + random()"}, "there is no function `random`."),
        ({"a": "fp + '1'"}, "may not contain `'`."),
        ({"a": "fp -- + fn"}, "may not contain `--`."),
        ({"a": "5% * fp"}, "Write a percentage as a decimal"),
        ({"a": "fp fn"}, "needs an operator between `fp` and `fn`."),
        ({"a": "1,000 * fp"}, "is not a valid expression."),
        ({"a": "(" * 400 + "fp" + ")" * 300}, "is not a valid expression."),
        ({"a": "fp > 1"}, "must give a number."),
        ({"a": "42"}, "reads no metric."),
        ({"a": "precison"}, "there is no metric `precison`. Did you mean `precision`?"),
        ({"a": "a + 1"}, "there is no metric `a`."),
        ({"a": "psi"}, "`psi` needs a `baseline`."),
        ({"tpr": "fp"}, "is the name of a built-in metric"),
        ({"Review Cost": "fp"}, "must be up to 63 of a-z"),
        ({"a": "fp+" * 400 + "fp"}, "must have at most 1,000 characters."),
        ({"m0": "fp", "m1": "fn"} | {f"m{n}": f"m{n - 1} + m{n - 2}" for n in range(2, 40)}, "more than 100 metrics"),
    ],
    ids=range(19),
)
def test_invalid_formulas(custom_metrics, message):
    with pytest.raises(rocreport.ConfigError) as caught:
        evaluate_frame(DATA, threshold=0.5, custom_metrics=custom_metrics)
    assert str(caught.value).startswith("custom_metrics.")
    assert message in str(caught.value)


def test_any_token_sequence_is_rejected_or_is_computed_within_each_group():
    tokens = [*["fp", "fn"] * 5, "2", *"+-*/(),<=", "abs(", "least(", "case when", "then", "else", "end", "not", "and"]
    rng, groups, compiled_count = random.Random(0), pl.DataFrame({"fp": [1.0, 4], "fn": [3.0, 2]}), 0
    for _ in range(3000):
        try:
            formula = compile_formula(" ".join(rng.choices(tokens, k=rng.randint(2, 6))), ["fp", "fn"])
        except FormulaError:
            continue
        compiled_count += 1
        by_group = pl.concat(groups[index].select(formula.expression) for index in range(2))
        assert groups.select(formula.expression).equals(by_group)
    assert compiled_count > 30


def test_multiclass_formulas_are_by_class_or_over_all_classes():
    data = DATA.with_columns(y=pl.col("k") % 3, u=pl.col("w") / 3)
    options = {"class_scores": {0: "s", 1: "t", 2: "u"}}
    result = evaluate_frame(data, custom_metrics={"a": "2 * roc_auc", "b": "2 * roc_auc_macro"}, **options)
    for name, base_name in (("a", "roc_auc"), ("b", "roc_auc_macro")):
        expected = 2 * result.metrics.filter(metric=base_name)["value"]
        assert result.metrics.filter(metric=name)["value"].equals(expected)
    with pytest.raises(rocreport.ConfigError, match="mixes `roc_auc_macro`"):
        evaluate_frame(data, custom_metrics={"a": "roc_auc_macro - roc_auc"}, **options)
