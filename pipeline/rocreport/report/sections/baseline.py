"""The baseline section: the baseline's figures beside the current ones, and the shift of the scores."""

import numpy as np

from rocreport.report.context import Group, ReportContext, filter_groups, list_groups
from rocreport.report.i18n import _, join_sentences
from rocreport.report.metric_tables import MAX_ROWS, build_comparison_table
from rocreport.report.plot import (
    GREY_AREA_STYLE,
    SHORT_SIZE,
    SOLID_AREA_STYLE,
    Plot,
    build_category_axis,
    build_rate_axis,
)
from rocreport.report.sections.gains import list_bin_tick_labels
from rocreport.report.sections.segments import sort_segments_by_severity
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Chart, Charts, Part, Section, Table

CHANGE_COLUMNS = ["roc_auc_change", "roc_auc_change±", "psi", "positive_rate_change", "flag_rate_change"]
COMPARED_METRICS = [
    *["roc_auc", "ks", "average_precision", "positive_rate", "flag_rate", "tpr", "fpr", "precision"],
    *["oe_ratio", "calibration_slope", "ece", "brier"],
]
MAX_CHARTS = 4
_SUBTRACTION_DIGITS = 12


def build_section(context: ReportContext) -> Section | None:
    """Compare the datasets or classes, then the segments whose scores moved most."""
    if context.summary.baseline is None:
        return None
    overall_groups = [group for group in context.comparison_groups if group.dataset != context.summary.baseline]
    segments = list_groups(sort_segments_by_severity(context, "psi"))
    values = context.overall_values | context.get_metric_values(segments[:MAX_ROWS])
    groups = [*overall_groups, *segments]
    charts = [_build_distribution_chart(context, group, values[group]["psi"].value) for group in groups[:MAX_CHARTS]]
    charts_lead = join_sentences(
        _("Where the scores have not moved, each pair of bars is level."),
        format_truncation_note(MAX_CHARTS, len(groups), "drift.parquet"),
    )
    segments_title = _("Segments: those in breach first, then by PSI")
    parts: list[Part | None] = [
        build_comparison_table(context, "", overall_groups, CHANGE_COLUMNS),
        None if context.is_multiclass else _build_side_by_side_table(context),
        Charts([chart for chart in charts if chart], _("Scores against the baseline"), charts_lead),
        build_comparison_table(context, segments_title, segments, CHANGE_COLUMNS, values),
    ]
    baseline_name = truncate_text(context.summary.baseline)
    lead = join_sentences(
        _("Each group is compared with the same group in the baseline, “{name}”.", name=baseline_name),
        _("By a common rule of thumb, a PSI under 0.1 is a small shift and one over 0.25 a large one."),
    )
    return Section(_("Change since the baseline"), lead, [part for part in parts if part])


def _build_side_by_side_table(context: ReportContext) -> Table | None:
    """Return a row for each of `COMPARED_METRICS`, and each other metric with a gate on its change."""
    values = context.overall_values[context.headline]
    gated_changes = [gate.metric for gate in context.config.policy.all_gates if gate.metric.endswith("_change")]
    rows = []
    for metric in dict.fromkeys([*COMPARED_METRICS, *(name.removesuffix("_change") for name in gated_changes)]):
        change_metric = f"{metric}_change"
        value, change = values[metric].value, values[change_metric].value
        if value is None or change is None:
            continue
        # A saved baseline's values are not in this result, but the change is their exact difference.
        baseline_value = round(value - change, _SUBTRACTION_DIGITS)
        rows.append(
            [
                make_text_cell(context.get_metric_label(metric)),
                Cell(context.format_value(metric, baseline_value, bound=0)),
                context.make_value_cell(values, metric),
                context.make_value_cell(values, change_metric),
                context.make_interval_cell(values, change_metric),
            ]
        )
    headings = [_("Metric"), _("Baseline"), _("Now"), _("Change"), context.interval_title]
    return build_table(context.qualify_title(_("Then and now")), headings, rows, sortable=False) if rows else None


def _build_distribution_chart(context: ReportContext, group: Group, psi: float | None) -> Chart | None:
    bins = filter_groups(context.result.drift, group)
    if bins.height < 2:
        return None
    x_title = _("Grade") if bins["grade"].count() else _("The baseline's grades or deciles, from low scores to high")
    x_axis = build_category_axis(x_title, list_bin_tick_labels(bins))
    y_axis = build_rate_axis(_("Share of rows"), max([*bins["share"], *bins["baseline_share"]]), steps=4)
    title = f"{truncate_text(context.format_group_name(group), 70)}: {context.format_labelled_value('psi', psi)}"
    plot, positions = Plot(title, x_axis, y_axis, SHORT_SIZE), np.arange(bins.height)
    plot.add_bars(positions - 0.19, bins["baseline_share"], 0.36, GREY_AREA_STYLE, _("Baseline"))
    plot.add_bars(positions + 0.19, bins["share"], 0.36, SOLID_AREA_STYLE, _("Now"))
    return plot.build_chart()
