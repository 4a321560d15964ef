"""The ranking charts: ROC, ROC at low FPR, precision-recall, and the score histogram by class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.report import numbers
from rocreport.report.context import Group, MetricValues, ReportContext, filter_groups
from rocreport.report.i18n import _, join_sentences
from rocreport.report.plot import (
    BACKGROUND_STYLE,
    BOUND_STYLE,
    GREY_AREA_STYLE,
    GUIDE_STYLE,
    MAX_LEGEND_LENGTH,
    PANEL_SIZE,
    POINT_STYLE,
    SERIES_STYLES,
    STANDARD_SIZE,
    THRESHOLD_STYLE,
    ChartSize,
    Floats,
    Plot,
    build_linear_axis,
    build_rate_axis,
)
from rocreport.report.table_layout import format_truncation_note, truncate_text
from rocreport.report.view_models import Chart


class CurveOverlay:
    """Builds charts that overlay the curves of several overall groups. A group without an AUC is omitted."""

    def __init__(self, context: ReportContext, groups: Sequence[Group]) -> None:
        self._context = context
        self._groups = groups
        groups_with_auc = [group for group in groups if self._get_value(group, "roc_auc") is not None]
        self.series = list(zip(groups_with_auc, SERIES_STYLES, strict=False))
        """Each drawn group and its style."""
        self._points = {group: filter_groups(context.result.curves, group) for group, _style in self.series}
        self._truncation_note = format_truncation_note(len(self.series), len(groups_with_auc), "curves.parquet")

    def build_roc_chart(self) -> Chart:
        caption = _("Nearer the top left corner is better. The diagonal is a model that guesses.")
        return self._plot_roc(_("ROC curve")).build_chart(join_sentences(caption, self._truncation_note))

    def build_summary_chart(self, size: ChartSize) -> Chart:
        """Return the ROC chart of page 1. A single curve has no legend entry, because that page shows its AUC."""
        plot = self._plot_roc(_("ROC curve"), size=size)
        if len(self._groups) == 1:
            plot.legend = {label: mark for label, mark in plot.legend.items() if mark.style not in SERIES_STYLES}
        return plot.build_chart(self._truncation_note)

    def build_low_fpr_chart(self) -> Chart:
        """Return the ROC chart over an FPR range that includes the FPR limit and the operating points."""
        max_operating_fpr = max(self._get_value(group, "fpr") or 0 for group, _style in self.series)
        max_fpr = max(2 * (self._context.summary.fpr_limit or 0), 1.25 * max_operating_fpr) or 0.1
        plot = self._plot_roc(_("ROC curve at low false positive rates"), min(max_fpr, 0.5))
        return plot.build_chart(_("The left part of the same curve, enlarged."))

    def build_precision_recall_chart(self) -> Chart:
        x_axis, y_axis = build_rate_axis(_("Recall (true positive rate)")), build_rate_axis(_("Precision"))
        plot = Plot(_("Precision-recall curve"), x_axis, y_axis)
        for group, style in self.series:
            recall, precision = compute_precision_steps(self._points[group])
            plot.add_line(recall, precision, style, self._format_legend_label(group, "average_precision"))
        styles_by_rate = {self._get_value(group, "positive_rate") or 0: style for group, style in self.series}
        for positive_rate, style in styles_by_rate.items():
            if len(styles_by_rate) == 1:
                label = _("Positive rate {rate}", rate=self._context.format_value("positive_rate", positive_rate))
                plot.add_horizontal_line(positive_rate, GUIDE_STYLE, label)
            else:
                plot.add_horizontal_line(positive_rate, replace(style, width=0.6))
        self._add_operating_points(plot, "tpr", "precision")
        caption = _(
            "The area under the steps is the average precision. Guessing gives the level line: the positive rate."
        )
        return plot.build_chart(join_sentences(caption, self._truncation_note))

    def _get_value(self, group: Group, metric: str) -> float | None:
        return self._context.overall_values[group][metric].value

    def _format_legend_label(self, group: Group, metric: str) -> str:
        labelled_value = self._context.format_labelled_value(metric, self._get_value(group, metric))
        if len(self._groups) == 1:
            return labelled_value
        group_name = truncate_text(self._context.format_group_name(group, self._groups), MAX_LEGEND_LENGTH)
        return f"{group_name}: {labelled_value}"

    def _add_operating_points(self, plot: Plot, x_metric: str, y_metric: str) -> None:
        x = [self._get_value(group, x_metric) for group, _style in self.series]
        y = [self._get_value(group, y_metric) for group, _style in self.series]
        plot.add_markers(x, y, POINT_STYLE, _("At the threshold"))

    def _plot_roc(self, title: str, max_fpr: float = 1, size: ChartSize = STANDARD_SIZE) -> Plot:
        x_axis, y_axis = build_rate_axis(_("False positive rate"), max_fpr), build_rate_axis(_("True positive rate"))
        plot = Plot(title, x_axis, y_axis, size)
        plot.add_line([0, 1], [0, 1], GUIDE_STYLE)
        for group, style in self.series:
            points = self._points[group]
            plot.add_line(points["fpr"], points["tpr"], style, self._format_legend_label(group, "roc_auc"))
        if fpr_limit := self._context.summary.fpr_limit:
            label = _("FPR limit {limit}", limit=numbers.format_exact_percent(fpr_limit))
            plot.add_vertical_line(fpr_limit, BOUND_STYLE, label)
        self._add_operating_points(plot, "fpr", "tpr")
        return plot


def compute_precision_steps(curve: pl.DataFrame) -> tuple[Floats, Floats]:
    """Return the recall and precision coordinates of the step function whose area is the average precision.

    `curve` is one group's rows of the `curves` table. Each increase in recall has the precision at its end.
    """
    recall_steps = curve.filter(pl.col("tp").diff() > 0)
    return np.repeat([0, *recall_steps["tpr"]], 2)[1:-1], np.repeat(recall_steps["precision"].to_numpy(), 2)


def build_roc_panel(
    title: str, curve: pl.DataFrame, values: MetricValues, background_curve: pl.DataFrame | None, caption: str
) -> Chart:
    """Return a small ROC chart of `curve`, drawn over `background_curve`, with the operating point in `values`."""
    axis = build_rate_axis("", steps=2)
    plot = Plot(truncate_text(title, MAX_LEGEND_LENGTH), axis, axis, PANEL_SIZE)
    plot.add_line([0, 1], [0, 1], GUIDE_STYLE)
    if background_curve is not None:
        plot.add_line(background_curve["fpr"], background_curve["tpr"], BACKGROUND_STYLE)
    plot.add_line(curve["fpr"], curve["tpr"], SERIES_STYLES[0])
    plot.add_markers([values["fpr"].value], [values["tpr"].value], POINT_STYLE)
    return plot.build_chart(caption)


def build_score_histogram(context: ReportContext, group: Group, size: ChartSize = STANDARD_SIZE) -> Chart | None:
    """Return the score histogram of `group`. Each class is normalized to its total, so that a rare one is visible."""
    bins = filter_groups(context.result.histogram, group)
    series = {
        "negatives": (GREY_AREA_STYLE, _("Negative")),
        "positives": (replace(SERIES_STYLES[0], width=1.5), _("Positive")),
        "unlabelled": (replace(SERIES_STYLES[1], width=1.2, dash="3 2"), _("No label yet")),
    }
    shares_by_column = {column: bins[column] / bins[column].sum() for column in series if bins[column].sum()}
    if not shares_by_column:
        return None
    edges = [*bins["lower"], bins["upper"][-1]]
    threshold = context.overall_values[group]["threshold"].value
    max_share = max(max(shares) for shares in shares_by_column.values())
    title = _("Scores by class")
    if group.class_ is not None:
        title = _("Scores for “{name}”", name=truncate_text(group.class_, MAX_LEGEND_LENGTH))
    x_axis = build_linear_axis(_("Score"), [*edges, threshold])
    plot = Plot(title, x_axis, build_rate_axis(_("Share of the class"), max_share), size)
    for column, shares in shares_by_column.items():
        plot.add_step_area(edges, shares.to_numpy(), *series[column])
    sentences = []
    if len(context.dataset_groups) > 1:
        sentences.append(_("Dataset: {name}.", name=truncate_text(group.dataset)))
    if threshold is not None:
        plot.add_vertical_line(threshold, THRESHOLD_STYLE, _("Threshold"))
        if context.summary.positive_scores == "high":
            sentences.append(_("Rows to the right of the threshold are flagged."))
        else:
            sentences.append(_("Rows to the left of the threshold are flagged."))
    return plot.build_chart(join_sentences(*sentences))
