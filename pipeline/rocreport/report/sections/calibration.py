"""The calibration section: whether scores can be read as probabilities, and the decision curve that relies on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.report import numbers
from rocreport.report.context import DASH, Group, ReportContext, filter_groups, list_groups
from rocreport.report.i18n import _, join_sentences
from rocreport.report.metric_tables import MAX_ROWS, build_comparison_table
from rocreport.report.plot import (
    GUIDE_STYLE,
    MAX_LEGEND_LENGTH,
    SERIES_STYLES,
    THRESHOLD_STYLE,
    Plot,
    build_linear_axis,
    build_log_rate_axis,
    build_rate_axis,
)
from rocreport.report.sections.comparison import list_model_groups
from rocreport.report.sections.gains import MAX_BIN_ROWS, make_bin_label_cell
from rocreport.report.sections.outcome_marks import IS_BREACH
from rocreport.report.sections.segments import sort_segments_by_severity
from rocreport.report.table_layout import build_table, format_truncation_note, truncate_text
from rocreport.report.view_models import Cell, Chart, Charts, Part, Section, StrokeStyle, Table
from rocreport.results.schemas import KEYS

OVERALL_COLUMNS = [
    *["oe_ratio", "oe_ratio±", "calibration_slope", "calibration_intercept"],
    *["ece", "brier", "log_loss", "spiegelhalter_z"],
]
SEGMENT_COLUMNS = [
    *["rows", "positives", "oe_ratio", "oe_ratio±", "calibration_slope", "calibration_intercept"],
    *["ece", "brier", "calibration_p"],
]
LOG_AXIS_RATIO = 8
"""The reliability chart is logarithmic if the highest bin's mean score exceeds the median bin's by this factor."""
MAX_LOG_AXIS_RANGE = 1e4


def build_section(context: ReportContext) -> Section | None:
    candidates = dict.fromkeys([*context.curve_groups, *list_model_groups(context), *context.comparison_groups])
    groups = [group for group in candidates if context.overall_values[group]["brier"].value is not None]
    drawn_groups = groups[: len(SERIES_STYLES)]
    bins_by_group = {group: bins for group in drawn_groups if (bins := _get_bins(context, group)).height}
    if not bins_by_group:
        return None
    charts = [_build_reliability_chart(context, bins_by_group, groups), _build_decision_chart(context)]
    parts: list[Part | None] = [
        build_comparison_table(context, "", groups, OVERALL_COLUMNS),
        Charts([chart for chart in charts if chart]),
    ]
    if context.headline in bins_by_group:
        parts += [_build_bins_table(context, bins_by_group[context.headline]), _build_segments_table(context)]
    lead = _(
        "Of the rows scored 0.2, about one in five should be positive. O/E and the slope are ideally 1, and the "
        "intercept and z ideally 0. Lower is better for the others."
    )
    return Section(_("Calibration"), lead, [part for part in parts if part])


def _get_bins(context: ReportContext, group: Group) -> pl.DataFrame:
    """Return the bins of `group`. A version 1 run has equal-width bins beside its grades, and those are dropped."""
    bins = filter_groups(context.result.calibration, group)
    return bins.filter(bins="grade") if "grade" in bins["bins"] else bins


def _build_reliability_chart(
    context: ReportContext, bins_by_group: Mapping[Group, pl.DataFrame], groups: Sequence[Group]
) -> Chart:
    all_bins = pl.concat(bins_by_group.values())
    mean_scores = all_bins["mean_score"].to_numpy()
    max_rate = max(mean_scores.max(), all_bins["observed_rate"].to_numpy().max())
    # A bin of few rows has a very wide interval, which is cut off rather than allowed to set the scale.
    max_rate = min(1.25 * max_rate, max([max_rate, *all_bins["rate_upper"].drop_nulls()]))
    is_logarithmic = mean_scores.max() > LOG_AXIS_RATIO * np.median(mean_scores)
    if is_logarithmic:
        axis = build_log_rate_axis(_("Mean score"), max(mean_scores.min(), max_rate / MAX_LOG_AXIS_RANGE), max_rate)
    else:
        axis = build_rate_axis(_("Mean score"), max_rate)
    plot = Plot(_("Reliability"), axis, replace(axis, title=_("Observed positive rate")))
    plot.add_line([axis.low, axis.high], [axis.low, axis.high], GUIDE_STYLE)
    for index, ((group, bins), style) in enumerate(zip(bins_by_group.items(), SERIES_STYLES, strict=False)):
        points = bins.select(
            pl.col("mean_score", "observed_rate", "rate_lower", "rate_upper").clip(axis.low, axis.high)
        )
        scores, rates, lower, upper = points.get_columns()
        if index == 0:
            plot.add_error_bars(scores, lower, upper, replace(style, width=0.9), context.interval_title)
        plot.add_line(scores, rates, replace(style, width=1.2))
        plot.add_markers(scores, rates, style)
        if list(groups) != [context.headline]:
            plot.add_legend_entry(truncate_text(context.format_group_name(group, groups), MAX_LEGEND_LENGTH), style)
    caption = join_sentences(
        _("On the diagonal, scores are true probabilities. Above it they are too low, and below it too high."),
        _("The axes are logarithmic; a smaller rate is drawn on their edge.") if is_logarithmic else "",
        format_truncation_note(len(bins_by_group), len(groups), "calibration.parquet"),
    )
    return plot.build_chart(caption)


def _build_decision_chart(context: ReportContext) -> Chart | None:
    """Plot each model's net benefit against flagging every row and flagging none."""
    models = list_model_groups(context)[: len(SERIES_STYLES)]
    curves = {
        group: points for group in models if (points := filter_groups(context.result.decision_curve, group)).height
    }
    if context.headline not in curves or curves[context.headline].height < 2:
        return None
    headline_curve, threshold = curves[context.headline], context.overall_values[context.headline]["threshold"].value
    max_benefit = max(headline_curve["net_benefit"].to_numpy().max(), headline_curve["flag_all"].to_numpy().max())
    if max_benefit <= 0:
        return None
    min_benefit = -max_benefit / 5
    y_axis = build_linear_axis(_("Net benefit per 100 rows"), [100 * min_benefit, 100 * max_benefit])
    plot = Plot(_("Decision curve"), build_rate_axis(_("Threshold"), headline_curve["threshold"][-1]), y_axis)
    plot.add_horizontal_line(0, replace(GUIDE_STYLE, dash=""), _("Flag nothing"))

    def add_curve(points: pl.DataFrame, column: str, style: StrokeStyle, label: str) -> None:
        # A point below the axis is drawn on it only next to a point above it, so that the line leaves the chart.
        benefit = 100 * pl.col(column)
        is_inside = benefit >= y_axis.low
        is_drawn = is_inside | is_inside.shift(1, fill_value=False) | is_inside.shift(-1, fill_value=False)
        benefits = points.select(pl.when(is_drawn).then(benefit.clip(lower_bound=y_axis.low))).to_series()
        plot.add_line(points["threshold"], benefits, style, label)

    add_curve(headline_curve, "flag_all", GUIDE_STYLE, _("Flag everything"))
    for (group, points), style in zip(curves.items(), SERIES_STYLES, strict=False):
        add_curve(
            points, "net_benefit", style, truncate_text(group.model, MAX_LEGEND_LENGTH) if models[1:] else _("Model")
        )
    if threshold is not None:
        plot.add_vertical_line(threshold, THRESHOLD_STYLE, _("Threshold"))
    return plot.build_chart(
        _(
            "Positives caught, less false alarms weighted by the threshold's odds. "
            "The model helps where its line is above both others."
        )
    )


def _make_test_result_cell(test_result: str | None) -> Cell:
    cells = {
        "understated": Cell("▲ " + _("Too low"), "outcome warn"),
        "overstated": Cell("▲ " + _("Too high"), "outcome warn"),
        "consistent": Cell(_("Consistent"), "text"),
    }
    return cells.get(test_result or "", Cell(DASH, "text"))


def _build_bins_table(context: ReportContext, bins: pl.DataFrame) -> Table:
    has_tests = bins["test_result"].count() > 0  # A version 1 run has none.
    rows = []
    for row in bins.head(MAX_BIN_ROWS).iter_rows(named=True):
        cells = [
            make_bin_label_cell(row),
            *(Cell(DASH if row[name] is None else context.format_count(row[name])) for name in ("rows", "positives")),
            *(Cell(numbers.format_percent(row[name], 2)) for name in ("mean_score", "observed_rate")),
        ]
        p_value_cell = Cell(DASH if row["p_value"] is None else numbers.format_p_value(row["p_value"]))
        if has_tests:
            lower, upper = (numbers.format_percent(row[name], 2) for name in ("rate_lower", "rate_upper"))
            interval_cell = Cell(_("{lower} to {upper}", lower=lower, upper=upper), "number soft")
            rows.append([*cells, interval_cell, p_value_cell, _make_test_result_cell(row["test_result"])])
        else:
            rows.append([*cells, p_value_cell])
    headings = [
        _("Grade") if bins["grade"].count() else _("Score"),
        *context.get_metric_headings(["rows", "positives"]),
        _("Mean score"),
        _("Observed positive rate"),
        *([context.interval_title, _("Jeffreys p"), _("Scores are")] if has_tests else [_("Jeffreys p")]),
    ]
    caption = join_sentences(
        _("A small Jeffreys p says that the scores understate the positive rate; one near 1, that they overstate it."),
        _("The last column tests each direction at 5%, allowing for the number of rows in this table.") * has_tests,
        format_truncation_note(len(rows), bins.height, "calibration.parquet"),
    )
    title = _("By grade") if bins["bins"][0] == "grade" else _("By score")
    return build_table(context.qualify_title(title), headings, rows, caption, sortable=False)


def _build_segments_table(context: ReportContext) -> Table | None:
    """List the segments in breach, then the rest by the lower limit of their ECE, which discounts small ones."""
    lower_limits = context.result.metrics.filter(metric="ece").select(*KEYS, "lower")
    rows = sort_segments_by_severity(context, "ece").join(lower_limits, KEYS, nulls_equal=True, maintain_order="left")
    sort_keys = [IS_BREACH.fill_null(False), "lower"]
    segments = list_groups(rows.sort(sort_keys, descending=True, nulls_last=True, maintain_order=True))
    if not segments:
        return None
    values = context.get_metric_values(segments[:MAX_ROWS])
    return build_comparison_table(context, _("Calibration by segment"), segments, SEGMENT_COLUMNS, values)
