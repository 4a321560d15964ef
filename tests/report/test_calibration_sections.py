"""The report's calibration, gains and baseline parts."""

import polars as pl
import pytest

from rocreport.report.context import ReportContext
from rocreport.report.sections import calibration
from tests.builders import evaluate_frame, get_metric_values, make_synthetic_data, run_config
from tests.report.pages import render_page

DATA = make_synthetic_data(2000)


def get_reliability_chart(result):
    return calibration.build_section(ReportContext(result)).parts[1].charts[0]


def test_named_grades_show_predicted_and_observed_rates_and_their_test():
    rows = [("<A>", 0.001, 1, 100), ("<A>", 0.001, 0, 19_900), ("B", 0.01, 1, 50), ("B", 0.01, 0, 4950)]
    table = pl.DataFrame(rows, ["rating", "s", "y", "n"], orient="row")
    page = render_page(evaluate_frame(table, count="n", grade="rating"))
    columns = ("Grade", "Mean score", "Observed positive rate", "Scores are")
    records = [tuple(record[column] for column in columns) for record in page.get_records("By grade")]
    assert records == [("<A>", "0.10%", "0.50%", "▲ Too low"), ("B", "1.00%", "1.00%", "Consistent")]
    assert [record["Grade"] for record in page.get_records("Gains and lift")] == ["B", "<A>"]


def test_the_reliability_chart_zooms_to_low_scores_and_draws_intervals():
    data = DATA.with_columns(y=pl.col("y") * (pl.int_range(pl.len()) % 10 == 0), s=pl.col("s") / 10)
    chart = get_reliability_chart(evaluate_frame(data))
    assert float(chart.x_ticks[-1].label.removesuffix("%")) <= 15
    assert max(mark.path.count("V") for mark in chart.marks) == 10


def test_skewed_scores_get_logarithmic_axes():
    chart = get_reliability_chart(evaluate_frame(DATA.with_columns(pl.col("s") ** 6)))
    assert [tick.label for tick in chart.y_ticks[-3:]] == ["1%", "10%", "100%"]


@pytest.mark.parametrize(("scale", "is_probability"), [(1, True), (1000, False)])
def test_only_probabilities_have_calibration_and_a_decision_curve(scale, is_probability):
    page = render_page(evaluate_frame(DATA.with_columns(pl.col("s") * scale), segments="region"))
    assert len(page.get_records("Gains and lift")) == 10
    assert ("Decision curve" in page.text) == ("Calibration by segment" in page.tables) == is_probability


def test_a_saved_baselines_figures_stand_beside_the_current_ones(tmp_path):
    old = run_config(tmp_path / "old", {"old": DATA}, out=tmp_path / "saved")
    current = {"new": make_synthetic_data(2000, seed=1, shift=0.8)}
    new = run_config(tmp_path / "new", current, baseline={"run": str(tmp_path / "saved")})
    records = {record["Metric"]: record for record in render_page(new).get_records("Then and now")}
    for label, metric in {"ROC AUC": "roc_auc", "O/E": "oe_ratio"}.items():
        expected = [f"{get_metric_values(result)[metric]:.3f}" for result in (old, new)]
        assert [records[label]["Baseline"], records[label]["Now"]] == expected
