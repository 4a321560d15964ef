import polars as pl
import pytest

import rocreport
from rocreport.diagnosis.explanation import explain_check
from rocreport.errors import ConfigError
from rocreport.resources import get_resource_directory
from tests.diagnosis.support import make_rows, run_frames

THEN, NOW = make_rows(3000, 0), make_rows(3000, 1)
INCIDENT = get_resource_directory("configs") / "incident" / "config.yaml"


def test_a_gate_on_features_judges_and_names_the_worst_of_its_features():
    now = NOW.with_columns(amount=pl.when(pl.col("n") > 1).then("amount"), w=pl.col("w") * 2)
    gates = [
        {"metric": "feature_psi", "max": 0.2},
        {"metric": "feature_psi", "max": 0.2, "features": ["country"]},
        {"metric": "feature_missing_rate", "max": "5%"},
    ]
    result = run_frames({"then": THEN, "now": now}, features=["country", "amount", "w"], policy={"gates": gates})
    assert result.gates.select("feature", "outcome").rows() == [("w", "fail"), ("country", "pass"), ("amount", "fail")]
    assert result.gates["value"][2] == pytest.approx((NOW["n"] == 1).mean())
    assert result.gates["reason"][2].endswith("(feature amount)")


def test_a_gate_on_an_unknown_feature_is_refused():
    gates = [{"metric": "feature_missing_rate", "max": 0.1, "features": ["amonut"]}]
    for features in ("all", ["amount"]):
        with pytest.raises(ConfigError, match=r"no feature `amonut`.*amount"):
            run_frames({"now": NOW}, features=features, policy={"gates": gates})


@pytest.mark.parametrize(("bound", "warning_count"), [(0.6, 0), (0.95, 1)])
def test_an_estimate_never_decides_a_gate(bound, warning_count):
    gates = [{"metric": "roc_auc", "min": bound}]
    result = run_frames({"then": THEN, "now": NOW.drop("y")}, policy={"gates": gates})
    assert result.verdict == "undetermined"
    assert result.health.filter(check="estimate", outcome="warn").height == warning_count


def test_an_estimate_warns_on_a_change_against_the_baseline():
    now = NOW.filter(pl.col("s").is_between(0.2, 0.4)).drop("y")
    result = run_frames({"then": THEN, "now": now}, policy={"gates": [{"metric": "roc_auc_change", "min": -0.05}]})
    baseline_auc = result.metrics.filter(dataset="then", metric="roc_auc")["value"].item()
    assert result.health.filter(check="estimate")["expected"].item() == pytest.approx(baseline_auc - 0.05)


def test_the_incident_example_tells_its_story():
    results = [rocreport.run(INCIDENT, as_of=day) for day in ("2024-04-30", "2024-05-05", "2024-05-31", None)]
    assert [result.verdict for result in results] == ["pass", "warn", "warn", "fail"]
    assert results[1].gates.filter(outcome="warn").select("segment", "feature").rows() == [("app", "amount")]
    assert results[2].health.filter(check="estimate")["window"].to_list() == ["2024-05"]
    failure = results[3].summary.checks[0].model_dump()
    why = " ".join(message.format_text() for message in explain_check(results[3], failure))
    assert "arises within channel = app" in why
    assert "Features that moved in channel = app: amount" in why
