"""Chart geometry and number formatting."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from rocreport.report import numbers
from rocreport.report.context import ReportContext
from rocreport.report.curves import CurveOverlay, compute_precision_steps
from rocreport.report.plot import (
    POINT_STYLE,
    RESOLUTION,
    SERIES_STYLES,
    Plot,
    build_category_axis,
    build_linear_axis,
    build_rate_axis,
)
from rocreport.report.table_layout import truncate_text
from tests.report import cases

quick_settings = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def extract_points(chart, style):
    """Return the points of the first mark of `chart` in `style`, as fractions of the axes."""
    left, top, right, bottom = chart.frame
    path = next(mark.path for mark in chart.marks if mark.style == style)
    x, y = np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", path), dtype=float).T
    return np.column_stack([(x - left) / (right - left), (bottom - y) / (bottom - top)])


def test_the_roc_curve_passes_through_its_points_and_marks_the_threshold():
    context = ReportContext(cases.make_six_row_result())
    chart = CurveOverlay(context, [context.headline]).build_roc_chart()
    assert extract_points(chart, SERIES_STYLES[0]) * 3 == pytest.approx(
        np.array([[0, 0, 1, 1, 1, 2, 3], [0, 1, 1, 2, 3, 3, 3]]).T, abs=0.01
    )
    assert extract_points(chart, POINT_STYLE)[0] == pytest.approx([1 / 3, 1], abs=0.001)


def test_the_area_under_the_drawn_steps_is_the_average_precision():
    frame = cases.make_scored_frame(300)
    frame = frame.with_columns(p=frame["p"].round(1))
    recall, precision = compute_precision_steps(cases.evaluate_frame(frame).curves)
    assert np.trapezoid(precision, recall) == pytest.approx(average_precision_score(frame["y"], frame["p"]), abs=1e-12)


def test_a_line_is_cut_where_it_leaves_a_zoomed_axis():
    plot = Plot("", build_rate_axis("", 0.1), build_rate_axis(""))
    plot.add_line([0, 0.05, 0.25], [0, 0.2, 1], SERIES_STYLES[0])
    plot.add_vertical_line(0.3, SERIES_STYLES[1], "beyond")
    assert extract_points(plot.build_chart(), SERIES_STYLES[0])[-1] == pytest.approx([1, 0.4], abs=0.001)
    assert not plot.legend


def test_a_missing_value_is_a_gap_in_the_line():
    plot = Plot("", build_category_axis("", dict(enumerate("abcde"))), build_rate_axis(""))
    plot.add_line(range(5), [0.1, 0.2, None, 0.3, 0.4], SERIES_STYLES[0])
    assert re.sub("[^ML]", "", plot.marks[0].path) == "MLML"


def test_a_long_line_is_thinned_without_moving():
    x = np.linspace(0, 1, 200_000)
    plot = Plot("", build_rate_axis(""), build_rate_axis(""))
    plot.add_line(x, x**0.3, SERIES_STYLES[0])
    drawn_x, drawn_y = extract_points(plot.build_chart(), SERIES_STYLES[0]).T
    assert len(drawn_x) < 700
    assert np.abs(np.interp(x**0.3, drawn_y, drawn_x) - x).max() * 300 < RESOLUTION


def test_series_differ_without_color():
    assert (
        len({style.marker for style in SERIES_STYLES})
        == len({(style.dash, style.width) for style in SERIES_STYLES})
        == len(SERIES_STYLES)
    )


@quick_settings
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=3))
def test_an_axis_holds_any_values_and_its_labels_never_touch(values):
    axis = build_linear_axis("", values)
    assert ((axis.normalize_values(values) >= 0) & (axis.normalize_values(values) <= 1)).all()
    ticks = Plot("", axis, build_rate_axis("")).build_chart().x_ticks
    assert all(
        right.position - left.position > 3 * (len(left.label) + len(right.label)) and left.label != right.label
        for left, right in pairwise(ticks)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (numbers.format_decimal(0.9996), "0.9996"),
        (numbers.format_decimal(0.84996, bound=0.85), "0.84996"),
        (numbers.format_decimal(-0.00004), "−0.00004"),
        (numbers.format_decimal(-0.0), "0.000"),
        (numbers.format_percent(0.00004), "0.004%"),
        (numbers.format_percent(0.99999), "99.999%"),
        (numbers.format_count(1234567.0), "1,234,567"),
        (numbers.format_count(0.004), "0.004"),
        (numbers.format_p_value(0.0500004), "0.0500004"),
        (numbers.format_p_statement(1e-30), "p < 0.001"),
        (numbers.format_exact_percent(0.07), "7%"),
    ],
)
def test_rounding_does_not_mislead(text, expected):
    assert text == expected


@quick_settings
@given(st.floats(0.001, 1), st.integers(0, 10_000))
def test_a_written_value_lies_on_its_own_side_of_the_bound(value, bound):
    bound /= 10_000
    if abs(value - bound) > 1e-12:
        assert np.sign(float(numbers.format_decimal(value, bound=bound)) - bound) == np.sign(value - bound)


def test_names_lose_their_middle_and_show_their_control_codes():
    assert truncate_text("a" * 50 + "z" * 50, 12) == "aaaaaaaa…zzz"
    assert truncate_text("大" * 50, 12) == "大大大大…大"
    assert truncate_text("a\x00b\u202e") == "a\\x00b\\u202e"
