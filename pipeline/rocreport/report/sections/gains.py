"""The gains and lift charts and the gains table, which the performance section shows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from rocreport.report import numbers
from rocreport.report.context import DASH, ReportContext, filter_groups
from rocreport.report.i18n import _
from rocreport.report.plot import (
    GUIDE_STYLE,
    SERIES_STYLES,
    SHORT_SIZE,
    SOLID_AREA_STYLE,
    Plot,
    build_category_axis,
    build_linear_axis,
    build_rate_axis,
)
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Chart, Charts, Part, Table

MAX_BIN_ROWS = 40
MAX_GRADE_LENGTH = 40
MAX_GRADE_TICK_LENGTH = 8


def build_gains_parts(context: ReportContext) -> list[Part]:
    """Return the headline group's charts and table, or nothing without both classes and several bins."""
    bins = filter_groups(context.result.gains, context.headline).drop_nulls("ks")
    if bins.height < 2:
        return []
    charts = Charts([_build_gains_chart(bins), _build_lift_chart(bins)], context.qualify_title(_("Gains and lift")))
    return [charts, _build_gains_table(context, bins)]


def make_bin_label_cell(row: Mapping[str, Any]) -> Cell:
    """Return the name of a row of the `gains` or `calibration` table: its grade, its one score, or its range."""
    if row["grade"] is not None:
        return make_text_cell(truncate_text(row["grade"], MAX_GRADE_LENGTH))
    if row["lower"] == row["upper"]:
        return make_text_cell(_format_score(row["lower"], 6))
    digits = next((count for count in range(3, 17) if f"{row['lower']:.{count}g}" != f"{row['upper']:.{count}g}"), 17)
    lower, upper = (_format_score(row[name], digits) for name in ("lower", "upper"))
    return make_text_cell(_("{lower} to {upper}", lower=lower, upper=upper))


def list_bin_tick_labels(bins: pl.DataFrame) -> dict[int, str]:
    """Return the axis label of each of `bins` by position: its grade, or its number from 1."""
    return {
        index: str(index + 1) if grade is None else truncate_text(grade, MAX_GRADE_TICK_LENGTH)
        for index, grade in enumerate(bins["grade"])
    }


def _format_score(score: float, significant_digits: int) -> str:
    rounded = f"{score:.{significant_digits}g}"
    text = f"{score:,.0f}" if "e+" in rounded and abs(score) < 1e12 else rounded
    return text.replace("-", numbers.MINUS_SIGN)


def _build_gains_chart(bins: pl.DataFrame) -> Chart:
    x_axis, y_axis = (
        build_rate_axis(_("Share of rows, the likeliest positives first")),
        build_rate_axis(_("Positives caught")),
    )
    plot = Plot(_("Cumulative gains"), x_axis, y_axis, SHORT_SIZE)
    plot.add_line([0, 1], [0, 1], GUIDE_STYLE)
    plot.add_line(
        [0, *bins["cumulative_share"]], [0, *bins["cumulative_capture"]], replace(SERIES_STYLES[0], width=1.4)
    )
    plot.add_markers(bins["cumulative_share"], bins["cumulative_capture"], SERIES_STYLES[0])
    share, capture = (numbers.format_percent(bins[name][0], 0) for name in ("cumulative_share", "cumulative_capture"))
    return plot.build_chart(
        _("The first {share} of rows hold {capture} of the positives.", share=share, capture=capture)
    )


def _build_lift_chart(bins: pl.DataFrame) -> Chart:
    x_axis = build_category_axis(_("The rows of the table below"), list_bin_tick_labels(bins))
    plot = Plot(_("Lift"), x_axis, build_linear_axis(_("Lift"), [0, 1, *bins["lift"]], steps=4), SHORT_SIZE)
    plot.add_bars(range(bins.height), bins["lift"], 0.7, SOLID_AREA_STYLE)
    plot.add_horizontal_line(1, GUIDE_STYLE)
    return plot.build_chart(_("Lift is the positive rate as a multiple of the overall rate."))


def _build_gains_table(context: ReportContext, bins: pl.DataFrame) -> Table:
    max_ks = bins["ks"].max()
    rows = []
    for row in bins.head(MAX_BIN_ROWS).iter_rows(named=True):
        texts = [
            *(DASH if row[name] is None else context.format_count(row[name]) for name in ("rows", "positives")),
            context.format_value("positive_rate", row["positive_rate"]),
            *(numbers.format_percent(row[name]) for name in ("cumulative_share", "cumulative_capture")),
            numbers.format_decimal(row["lift"], 2),
        ]
        ks_cell = Cell(numbers.format_decimal(row["ks"]), "number strong" if row["ks"] == max_ks else "number")
        rows.append([make_bin_label_cell(row), *map(Cell, texts), ks_cell])
    headings = [
        _("Grade") if bins["grade"].count() else _("Score"),
        *context.get_metric_headings(["rows", "positives", "positive_rate"]),
        _("Rows so far"),
        _("Positives so far"),
        _("Lift"),
        context.get_metric_label("ks", short=True),
    ]
    caption = format_truncation_note(len(rows), bins.height, "gains.parquet")
    return build_table("", headings, rows, caption, sortable=False)
