"""The elements of one trend chart: axes, bounds, model versions, series and outcome markers."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from rocreport.report.context import OUTCOME_LABELS, ReportContext
from rocreport.report.i18n import _, join_list
from rocreport.report.plot import (
    FAIL_STYLE,
    POINT_STYLE,
    WARN_STYLE,
    ChartSize,
    Plot,
    build_category_axis,
    build_linear_axis,
)
from rocreport.report.sections.outcome_marks import format_gate_names, list_bound_lines
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import StrokeStyle
from rocreport.results.group_keys import OVERALL

MAX_MARKERS, MAX_NAMED_VERSIONS = 40, 3
OUTCOME_STYLES = {"warn": WARN_STYLE, "waived": POINT_STYLE, "fail": FAIL_STYLE}
VERSION_STYLE = StrokeStyle("#7b8591", 1.2, "6 2")
DENSE_ERROR_BAR_COLOR = "#b4c6d6"


def add_series(plot: Plot, points: pl.DataFrame, style: StrokeStyle) -> None:
    """Draw a line with error bars. Beyond `MAX_MARKERS` points, only isolated points get a marker."""
    is_dense = points.height > MAX_MARKERS
    error_bar_style = replace(style, dash="", width=0.9, color=DENSE_ERROR_BAR_COLOR if is_dense else style.color)
    plot.add_error_bars(points["position"], points["lower"], points["upper"], error_bar_style)
    plot.add_line(points["position"], points["value"], replace(style, width=1 if is_dense else 1.5))
    is_isolated = pl.col("value").shift(1).is_null() & pl.col("value").shift(-1).is_null()
    marked_points = points.filter(is_isolated) if is_dense else points
    plot.add_markers(marked_points["position"], marked_points["value"], style)


def create_trend_plot(
    context: ReportContext, metric: str, title: str, points: pl.DataFrame, ticks: Mapping[int, str], size: ChartSize
) -> Plot:
    """Return a plot whose axes span `points`, with the bounds of the gates on them and the model's versions."""
    is_overall = bool((points["segment_by"] == OVERALL).all())
    bound_lines = list_bound_lines(context, metric, overall=is_overall)
    extent = [*points["value"], *points["lower"], *points["upper"], *(bound for bound, _style in bound_lines.values())]
    y_axis = build_linear_axis("", extent, percent=context.is_percentage(metric), steps=4)
    plot = Plot(title, build_category_axis("", ticks), y_axis, size)
    for label, (bound, style) in bound_lines.items():
        plot.add_horizontal_line(bound, style, label)
    _add_version_lines(context, plot, ticks)
    return plot


def _add_version_lines(context: ReportContext, plot: Plot, ticks: Mapping[int, str]) -> None:
    """Draw a vertical line at the run, or in the window, in which each new model version was first judged."""
    positions = {name: position for position, name in ticks.items()}
    windows = context.config.windows
    changes = []
    for version in context.summary.model.versions[1:]:
        periods = [str(version.since), windows.get_window_name(version.since) if windows else None]
        if period := next((period for period in periods if period in positions), None):
            changes.append((positions[period], f"{truncate_text(version.version, 20)} ({period})"))
    names = join_list(name for _position, name in changes[-MAX_NAMED_VERSIONS:])
    for position, _name in changes:
        plot.add_vertical_line(position, VERSION_STYLE, _("New version: {versions}", versions=names))


def add_outcome_markers(context: ReportContext, plot: Plot, points: pl.DataFrame) -> None:
    for outcome, style in OUTCOME_STYLES.items():
        marked_points = points.filter(outcome=outcome).tail(MAX_MARKERS * 2)
        if marked_points.height:
            gate_names = format_gate_names(context, marked_points["gate"].unique(maintain_order=True))
            label = _("{outcome}: {gates}", outcome=_(OUTCOME_LABELS[outcome]), gates=gate_names)
            plot.add_markers(marked_points["position"], marked_points["value"], style, label)


def describe_series(context: ReportContext, metric: str, points: pl.DataFrame, ticks: Mapping[int, str]) -> str:
    """Return the text alternative of one series: its first, last, lowest and highest values."""
    points = points.drop_nulls("value")
    if points.is_empty():
        return ""
    indices = {
        "first": 0,
        "last": -1,
        "lowest": points["value"].arg_min() or 0,
        "highest": points["value"].arg_max() or 0,
    }
    values = {
        name: f"{context.format_value(metric, points['value'][index])} ({ticks[points['position'][index]]})"
        for name, index in indices.items()
    }
    return _("From {first} to {last}. Lowest {lowest}, highest {highest}.", **values)
