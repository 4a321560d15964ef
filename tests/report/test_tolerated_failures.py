import polars as pl

from rocreport.cli.formatting import format_row_counts
from tests.builders import evaluate_frame
from tests.report.pages import render_page

TITLE = "Failed checks that were tolerated"


def test_tolerated_failures_are_counted_in_the_report_and_the_terminal():
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "s": [0.9, 0.2, 0.6, 0.4], "<age>": [17, 30, 40, 50]})
    result = evaluate_frame(frame, expect={"columns": {"<age>": {"min": 18, "severity": "warn"}}})
    assert render_page(result).tables[TITLE][1:] == [["<age>", "is at least 18", "data", "1", "25.0%"]]
    assert "1 failed the tolerated check that <age> is at least 18" in format_row_counts(result.summary.datasets[0])
    assert TITLE not in render_page(evaluate_frame(frame)).tables
