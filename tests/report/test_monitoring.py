"""The report of a run with windows: the present first, and marks that name their gates."""

import re
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

import polars as pl
import pytest

from rocreport.report.context import ReportContext
from rocreport.report.html import HtmlRenderer
from rocreport.report.pdf import build_layout
from rocreport.report.sections.summary_page import build_summary_page
from rocreport.results.summary import ModelIdentity, ModelVersion
from tests.report import cases
from tests.report.pages import render_html, render_page

COLUMNS = {"label": "y", "score": "p", "time": "day"}


def make_monthly_frame(broken_months=(), broken_region="west"):
    """Return January to June, with the scores of `broken_region` inverted in `broken_months`."""
    days = pl.Series([date(2026, 1, 1) + timedelta(index % 181) for index in range(5430)])
    is_broken = pl.col("day").dt.month().is_in(broken_months) & (pl.col("region") == broken_region)
    frame = cases.make_scored_frame(len(days)).with_columns(day=days)
    return frame.with_columns(p=pl.when(is_broken).then(1 - pl.col("p")).otherwise("p"))


def evaluate_months(frame, *gates, **settings):
    policy = {"positive_class": "1", "threshold": 0.5, "gates": list(gates)}
    return cases.evaluate_frame(frame, columns=COLUMNS, segments=["region"], windows="month", policy=policy, **settings)


@cache
def make_incident_result():
    gate = {"name": "ranking", "metric": "roc_auc", "min": 0.55, "over": "region"}
    return evaluate_months(make_monthly_frame([5, 6]), gate)


def test_the_grid_comes_before_the_performance_and_names_its_gate():
    page = render_page(make_incident_result())
    assert list(page.sections).index("trends") < list(page.sections).index("performance")
    assert re.match(r"\d Trends ROC AUC by segment and window", page.sections["trends"])
    assert "Gate “ranking”. Key: ✕ Fail" in page.sections["trends"]


def test_the_charts_show_the_segment_and_the_window_that_failed():
    result = make_incident_result()
    context = ReportContext(result)
    chart = build_summary_page(context).chart
    aucs = result.metrics.filter(metric="roc_auc", segment="west").drop_nulls("window")["value"]
    assert context.focus_window == "2026-06"
    assert chart.title == "ROC AUC · region = west"
    assert "Fail: ranking" in chart.legend
    assert f"From {aucs[0]:.3f} (2026-01) to {aucs[5]:.3f} (2026-06)." in chart.text_alternative
    trends = render_page(result).sections["trends"]
    assert "ROC curve · region = west · 2026-06" in trends
    assert f"2026-06: AUC {aucs[5]:.3f}" in trends


def test_a_window_fails_in_the_table_when_one_of_its_segments_does():
    rows = render_page(make_incident_result()).get_records("Each window")
    assert [row["Outcome"] for row in rows[:6]] == ["✓ Pass a"] * 4 + ["✕ Fail ranking"] * 2


def test_a_segment_mark_names_its_gate_and_its_window():
    west, east = render_page(make_incident_result()).get_records("By region")
    assert (west["Outcome"], east["Outcome"]) == ("✕ Fail ranking · 2026-06", "✓ Pass a")


def test_an_fpr_failure_is_not_shown_as_a_failure_of_the_auc():
    shift = pl.when(region="west").then(0.4).otherwise(0)
    frame = cases.make_scored_frame(2000).with_columns(pl.col("p") + shift)
    policy = {"positive_class": "1", "threshold": 0.5, "gates": [{"metric": "fpr", "max": 0.3, "over": "region"}]}
    result = cases.evaluate_frame(frame, segments=["region"], policy=policy)
    segments = render_page(result).sections["segments"]
    assert segments.count("✕ Fail") == len(re.findall("✕ Fail (· )?FPR", segments)) == 3  # Forest, panel and table.
    assert "a Gate “fpr over region”." in segments
    assert "Fail: " not in render_html(result)


def test_page_1_shows_the_period_and_the_latest_window_beside_the_whole():
    result = make_incident_result()
    aucs = dict(result.metrics.filter(metric="roc_auc", segment_by="overall").select("window", "value").iter_rows())
    front = render_page(result).sections["front"]
    assert re.search(rf"ROC AUC {aucs['2026-06']:.3f} in 2026-06 \S+ to \S+ All windows: {aucs[None]:.3f}", front)
    assert "Period 2026-01-01 to 2026-06-30 15 days old Labels up to 2026-06-30 15 days old" in front
    assert "below the minimum of 0.55. Since 2026-05. Gate “ranking”." in front


def test_page_1_lists_the_earlier_windows_that_failed():
    gate = {"name": "ranking", "metric": "roc_auc", "min": 0.5, "over": "region"}
    front = render_page(evaluate_months(make_monthly_frame([2, 3]), gate)).sections["front"]
    assert "Gate “ranking” failed in 2 earlier windows: 2026-02, 2026-03." in front


def test_a_data_health_warning_is_on_page_1_although_every_gate_passed():
    frame = make_monthly_frame().filter((pl.col("region") == "east") | (pl.col("day").dt.month() < 5))
    result = evaluate_months(frame, {"metric": "roc_auc", "min": 0.6})
    page = render_page(result)
    assert "The model meets the policy" not in page.sections["front"]
    assert re.search(r"passed\. Data health: \d", page.sections["front"])
    assert "▲ Warning region = west" in page.sections["front"]
    for check in result.summary.checks:
        assert check.message[1:] in page.sections["health"]


def test_healthy_data_lists_its_checks_and_a_run_without_windows_has_no_such_section():
    assert "✓ Pass · “" in render_page(make_incident_result()).sections["health"]
    assert "health" not in render_page(cases.make_six_row_result()).sections


def test_a_new_model_version_is_marked_on_the_charts():
    result = cases.make_monitoring_result()
    versions = (ModelVersion(version="1", since=date(2026, 3, 15)), ModelVersion(version="2", since=date(2026, 6, 15)))
    summary = result.summary.model_copy(update={"model": ModelIdentity(versions=versions)})
    trends = render_page(replace(result, summary=summary)).sections["trends"]
    assert "New version: 2 (2026-06)" in trends
    assert "New version: 2 (2026-06-15)" in trends


def test_an_amber_bound_is_stated_and_drawn():
    result = evaluate_months(make_monthly_frame(), {"metric": "roc_auc", "min": 0.7, "warn_min": 0.95})
    page = render_page(result)
    assert "ROC AUC at least 0.7, with a warning below 0.95" in page.sections["gates"]
    assert re.search(
        r"▲ Warning All rows: ROC AUC is 0\.8\d+, below the warning level of 0\.95\.", page.sections["front"]
    )
    assert "Warning level 0.95" in page.sections["trends"]


def test_an_amber_bound_can_stand_alone():
    gates = [{"metric": "fpr", "warn_max": 0.01}, {"metric": "tpr", "warn_min": 0.1}]
    text = render_page(evaluate_months(make_monthly_frame(), *gates)).sections["gates"]
    assert "FPR, with a warning above 1%" in text
    assert "above the warning level of 1%." in text
    assert "which meets the warning level of 10%." in text
    assert "imum of" not in text


def test_periods_are_named_as_filters():
    datasets = {"current": {"period": {"from": "2026-02-01", "to": "2026-06-30"}}}
    windows = {"every": "month", "last": 4}
    result = cases.evaluate_frame(make_monthly_frame(), columns=COLUMNS, datasets=datasets, windows=windows)
    assert "Filter from 2026-02-01; up to 2026-06-30; the last 4 windows" in render_page(result).sections["front"]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_crowded_page_1_does_not_overflow(language):
    gates = [
        {"metric": metric, "min": 0.99, "over": ["overall", "region"]} for metric in ("roc_auc", "tpr", "precision")
    ]
    result = evaluate_months(
        make_monthly_frame([5, 6]),
        *gates,
        title="A title that is long enough to need a second line on the first page",
        datasets={"current": {"where": {"region": ["east", "west", *(f"region {index}" for index in range(30))]}}},
        report={"language": language, "comments": "The model needs retraining. " * 20, "model": {"name": "Churn"}},
    )
    html = HtmlRenderer(result).render_html("print")
    assert len(build_layout(html[: html.index('<nav id="contents"')]).pages) == 1
