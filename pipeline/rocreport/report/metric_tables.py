"""Tables of metric values: one group with a row for each metric, or a row for each group."""

from collections.abc import Mapping, Sequence

from rocreport.report.context import Group, MetricValues, ReportContext, filter_defined_metrics
from rocreport.report.i18n import _, join_list
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, take_fitting_items
from rocreport.report.view_models import Cell, Table
from rocreport.results.group_keys import OVERALL

INTERVAL_SUFFIX = "±"
"""In a list of columns, a metric name with this suffix stands for the metric's interval."""
MAX_ROWS = 30


def build_metric_table(context: ReportContext, title: str, group: Group, metrics: Sequence[str]) -> Table | None:
    """Return a table with a row for each of `metrics` that has a value in the whole-dataset `group`."""
    values = context.overall_values[group]
    rows = [
        [
            make_text_cell(context.get_metric_label(metric)),
            context.make_value_cell(values, metric),
            context.make_interval_cell(values, metric, blank=""),
        ]
        for metric in filter_defined_metrics(metrics, [values])
    ]
    return build_table(title, [_("Metric"), _("Value"), context.interval_title], rows, sortable=False) if rows else None


def build_metric_columns(
    context: ReportContext, group_values: Sequence[MetricValues], columns: Sequence[str]
) -> tuple[list[str], list[list[Cell]]]:
    """Return the headings of `columns`, and a row of cells for each of `group_values`.

    `columns` are metric names, each with or without `INTERVAL_SUFFIX`. A metric without any value is omitted.
    """
    headings: list[str] = []
    rows: list[list[Cell]] = [[] for _values in group_values]
    for column in columns:
        metric, is_interval = column.removesuffix(INTERVAL_SUFFIX), column.endswith(INTERVAL_SUFFIX)
        if not filter_defined_metrics([metric], group_values):
            continue
        headings.append(context.interval_title if is_interval else context.get_metric_label(metric, short=True))
        make_cell = context.make_interval_cell if is_interval else context.make_value_cell
        for row, values in zip(rows, group_values, strict=True):
            row.append(make_cell(values, metric))
    return headings, rows


def build_comparison_table(
    context: ReportContext,
    title: str,
    groups: Sequence[Group],
    columns: Sequence[str],
    group_values: Mapping[Group, MetricValues] | None = None,
) -> Table | None:
    """Return a table with a row for each of `groups`, up to `MAX_ROWS`.

    `group_values` defaults to `context.overall_values`, which holds whole datasets only.
    """
    group_values = group_values or context.overall_values
    shown_groups = take_fitting_items(groups, MAX_ROWS, lambda group: context.format_group_name(group, groups))
    headings, value_rows = build_metric_columns(context, [group_values[group] for group in shown_groups], columns)
    if not headings:
        return None
    rows = [
        [make_text_cell(context.format_group_name(group, groups), _describe_group_role(context, group)), *cells]
        for group, cells in zip(shown_groups, value_rows, strict=True)
    ]
    caption = format_truncation_note(len(rows), len(groups), "metrics.parquet")
    return build_table(title, [_get_group_heading(groups), *headings], rows, caption)


def _get_group_heading(groups: Sequence[Group]) -> str:
    if any(group.segment_by != OVERALL for group in groups):
        return _("Segment")
    if any(group.class_ is not None for group in groups):
        return _("Class")
    return _("Model") if len({group.model for group in groups}) > 1 else _("Dataset")


def _describe_group_role(context: ReportContext, group: Group) -> str | None:
    """Return the footnote of a group whose dataset chose the threshold, is the baseline, or differs in weighting."""
    notes = []
    if context.model_summaries[group.overall_group].in_sample:
        notes.append(_("in-sample: these rows chose the threshold"))
    elif group.dataset == context.summary.baseline:
        notes.append(_("the baseline"))
    if context.is_weighted(group) and not all(map(context.is_weighted, context.dataset_groups)):
        notes.append(_("weighted"))
    return join_list(notes) or None
