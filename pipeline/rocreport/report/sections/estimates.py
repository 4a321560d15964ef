"""Estimates for rows without labels: their section, and their series on the trend charts."""

from dataclasses import replace
from typing import Any

import polars as pl

from rocreport.report.context import DASH, Group, MetricValue, ReportContext
from rocreport.report.i18n import _, join_sentences, translate_reason
from rocreport.report.plot import ESTIMATE_STYLE, Plot
from rocreport.report.table_layout import build_table, make_text_cell
from rocreport.report.view_models import Cell, Section
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS
from rocreport.text import N_

METHOD_LABELS = {"early_labels": N_("Early labels"), "calibration": N_("Scores alone")}
MAX_WINDOWS = 2
POSITION_OFFSET = 0.25
"""A window that is partly labelled has a measurement too, so its estimate is drawn this far to the right of it."""


def select_charted_estimates(context: ReportContext) -> pl.DataFrame:
    """Return the headline's overall estimate for each window and metric, from early labels where they give one."""
    headline = context.headline
    rows = context.result.estimates.filter(
        IS_OVERALL, pl.col("class").is_null(), dataset=headline.dataset, model=headline.model
    )
    rows = rows.drop_nulls(["window", "value"]).sort(pl.col("method") != "early_labels", maintain_order=True)
    return rows.unique(["window", "metric"], keep="first", maintain_order=True)


def add_estimate_series(plot: Plot, estimates: pl.DataFrame, measurements: pl.DataFrame) -> None:
    """Continue `measurements` with a dotted line through `estimates`. Both have `position` and `value`."""
    measured = measurements.drop_nulls("value").select(pl.col("position").cast(pl.Float64), "value")
    # In an earlier window that has a measurement, the unlabelled rows are only those whose labels never came.
    position = pl.col("position").cast(pl.Float64)
    estimates = estimates.filter(position >= measured.select(position.max().fill_null(0)).item()).sort("position")
    if estimates.is_empty():
        return
    estimates = estimates.with_columns(position + POSITION_OFFSET * position.is_in(measured["position"].implode()))
    line = pl.concat([measured.tail(1), estimates.select("position", "value")])
    plot.add_line(line["position"], line["value"], ESTIMATE_STYLE)
    plot.add_error_bars(
        estimates["position"], estimates["lower"], estimates["upper"], replace(ESTIMATE_STYLE, width=0.9)
    )
    plot.add_markers(estimates["position"], estimates["value"], ESTIMATE_STYLE, _("Estimate, not measured"))


def _make_cells(context: ReportContext, row: dict[str, Any]) -> list[Cell]:
    metric, value, error = row["metric"], row["value"], row["backtest_error"]
    reason = translate_reason(row["reason"], row["reason_code"], row["reason_params"])
    interval = context.format_interval(metric, MetricValue(value, row["lower"], row["upper"]))
    return [
        Cell(DASH if value is None else "≈" + context.format_value(metric, value), sort=value, note=reason),
        Cell(interval or DASH, "number soft"),
        Cell(context.format_value(metric, error, 0), "number soft", error),
    ]


def build_section(context: ReportContext) -> Section | None:
    """Show the headline's overall estimates for the latest windows or, without windows, for the whole dataset."""
    headline = context.headline
    rows = context.result.estimates.filter(IS_OVERALL, dataset=headline.dataset, model=headline.model)
    if rows.is_empty():
        return None
    if windows := rows["window"].drop_nulls().unique().sort().tail(MAX_WINDOWS).to_list():
        rows = rows.filter(pl.col("window").is_in(windows))
    if context.is_multiclass:
        rows = rows.filter(pl.col("window").eq_missing(pl.col("window").max()), metric="roc_auc").head(30)
    tables = []
    for (method,), method_rows in rows.sort(pl.col("method") != "early_labels", maintain_order=True).group_by(
        "method", maintain_order=True
    ):
        cells = [
            [
                make_text_cell(context.format_group_name(Group(*(row[key] for key in KEYS)))),
                make_text_cell(context.get_metric_label(row["metric"])),
                Cell(context.format_count(row["rows"]), sort=row["rows"]),
                *_make_cells(context, row),
            ]
            for row in method_rows.to_dicts()
        ]
        headings = [
            _("Where"),
            _("Metric"),
            _("Unlabelled rows"),
            _("Estimate"),
            context.interval_title,
            _("Backtest error"),
        ]
        caption = (
            _("From the positives reported so far and the usual delay. This can see a change in outcomes.")
            if method == "early_labels"
            else _("Assumes that each score still means what it did. This cannot see a change in outcomes.")
        )
        tables.append(
            build_table(context.qualify_title(_(METHOD_LABELS[method])), headings, cells, caption, sortable=False)
        )
    lead = join_sentences(
        _("These are estimates for rows that have no label yet, not measurements."),
        _("They can raise a warning, never a fail or a pass."),
        _("The backtest error is the method's average miss on earlier periods whose labels are now known."),
    )
    return Section(_("Estimates"), lead, tables)
