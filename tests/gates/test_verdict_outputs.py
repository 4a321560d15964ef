"""What the terminal, JUnit and Prometheus say about a verdict."""

from xml.etree import ElementTree

import polars as pl
import pytest

from rocreport.cli.formatting import format_run_summary
from rocreport.report.junit import render_junit
from rocreport.report.prometheus import render_prometheus
from tests.builders import evaluate_frame, get_metric_values, make_synthetic_data
from tests.gates.builders import AUC_GATE, invert_scores, make_orders, run_monitoring, select_days


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    """The west is inverted in February and from May, and June's labels are thin."""
    is_broken = select_days("2026-02-01", "2026-02-28") | select_days("2026-05-01")
    orders = invert_scores(make_orders(), is_broken & (pl.col("region") == "west"))
    labels = (orders.filter(~(select_days("2026-06-01") & (pl.col("id") % 3 == 0))), {"unmatched": "exclude"})
    gates = [AUC_GATE | {"name": "regions", "over": "region", "period": "window"}, AUC_GATE | {"period": "dataset"}]
    config = {"segments": ["region"], "report": {"model": {"name": "Fraud", "version": "2"}}}
    return run_monitoring(tmp_path_factory.mktemp("job"), orders, labels=labels, gates=gates[::-1], **config)


def test_the_terminal_lists_the_worst_failure_first_with_its_gate(failed_run):
    heading, *lines = (line for line in format_run_summary(failed_run) if not line.startswith("    "))
    assert heading == "Fraud, as of 2026-06-30: FAIL (checks: 2 fail, 1 warn, 1 pass)"
    assert lines[0].startswith("  fail: regions: current, s, region = west, 2026-06: roc_auc is 0.")
    assert lines[0].endswith("since 2026-05-01")
    assert lines[1].startswith("  fail: roc_auc: current, s: ")
    assert lines[2].startswith("  warn: label_coverage: current: Labels are missing: 67% of the rows from 2026-06-01")
    assert lines[3] == "  earlier: regions failed in current, 2026-02, 2026-05"
    assert "  rows from 2026-01-01 to 2026-06-30; latest judged window 2026-06" in lines


def test_the_terminal_describes_a_run_that_has_no_labels_and_no_gates():
    rows = make_synthetic_data(200)
    heading, figures, *_ = format_run_summary(evaluate_frame(rows.drop("y"), label=None, threshold=0.5))
    assert "NOT GATED" in heading
    assert figures.endswith(f"200 scored rows, no labels yet; {100 * (rows['s'] >= 0.5).mean():.3g}% flagged")


def test_junit_gives_the_reason_as_an_attribute_and_as_text(failed_run):
    root = ElementTree.fromstring(render_junit(failed_run))
    assert [suite.get("name") for suite in root] == ["roc_auc", "regions", "data health"]
    assert [failure.text == failure.get("message") for failure in root.iter("failure")] == [True, True]
    assert "warn: Labels are missing" in "".join(root[2].itertext())


def test_junit_has_a_case_without_gates():
    root = ElementTree.fromstring(render_junit(evaluate_frame(make_synthetic_data(100))))
    assert (root.get("tests"), root.get("skipped"), root.find(".//testcase").get("name")) == ("1", "1", "not gated")


def test_prometheus_gives_the_latest_window_and_each_failing_check(failed_run):
    lines = [line for line in render_prometheus(failed_run).decode().splitlines() if not line.startswith("#")]
    samples = {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(samples) == len(lines)

    def get_samples(name, *labels):
        prefix = f'rocreport_{name}{{report="rocreport",model_name="Fraud"'
        return [
            value for key, value in samples.items() if key.startswith(prefix) and all(text in key for text in labels)
        ]

    assert get_samples("window_metric", '"roc_auc"') == [get_metric_values(failed_run, window="2026-06")["roc_auc"]]
    assert get_samples("failing_check") == [1, 1, 1]
    assert get_samples("failing_since_timestamp_seconds", 'segment="west"') == [1777593600]
    assert get_samples("model_info", 'version="2"') == get_samples("gated") == [1]
