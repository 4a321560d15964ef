"""The fairness section: each segment's rates beside their ratios to the reference segment's."""

from collections.abc import Mapping

import polars as pl

from rocreport.config.fairness import FairnessComparison
from rocreport.gates.fairness_findings import LARGE_RATIO
from rocreport.metrics.fairness import IS_REFERENCE, RATIO_TEXTS
from rocreport.report import numbers
from rocreport.report.context import (
    DASH,
    Group,
    MetricValue,
    MetricValues,
    ReportContext,
    filter_defined_metrics,
    format_segment_values,
    list_groups,
)
from rocreport.report.i18n import _, join_sentences, translate_message
from rocreport.report.metric_tables import build_metric_columns
from rocreport.report.plot import GUIDE_STYLE, MUTED_COLOR, Axis
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Forest, Interval, Mark, Part, Section, StrokeStyle, Table, Tick

MAX_SEGMENTS = 12
MAX_FOREST_ROWS = 20
MAX_LABEL_LENGTH = 40
AXIS_TICKS = (0.25, 0.5, 1, 2, 4)
GAP_COLUMNS = ["flag_rate_gap", "tpr_gap", "fpr_gap", "precision_gap", "roc_auc_gap", "roc_auc_gap±"]


def build_section(context: ReportContext) -> Section | None:
    parts = [part for comparison in context.config.fairness for part in _build_comparison_parts(context, comparison)]
    if not parts:
        return None
    lead = join_sentences(
        _("Each segment's rates are divided by those of a reference segment, so 1 means the same rate."),
        _("▲ and ▼ mark a ratio outside 0.8 to 1.25 whose interval excludes 1."),
        _("A difference can come from the model or from the outcomes. This report draws no legal conclusion."),
    )
    return Section(context.qualify_title(_("Fairness")), lead, parts)


def _build_comparison_parts(context: ReportContext, comparison: FairnessComparison) -> list[Part]:
    rows = context.result.metrics.filter(
        pl.col("window").is_null(),
        dataset=context.headline.dataset,
        model=context.headline.model,
        segment_by=comparison.segmentation,
    )
    segments = _sort_segments(rows)
    values = context.get_metric_values(segments[:MAX_SEGMENTS], rows)
    if not values:
        return []
    title = _("By {column}", column=context.format_segmentation(comparison.segmentation))
    references = list_groups(rows.filter(reason_code=IS_REFERENCE.code))
    caption = join_sentences(
        _describe_reference(comparison, references),
        format_truncation_note(len(values), len(segments), "segments.csv"),
    )
    parts = [
        _build_ratio_table(context, title, values, caption),
        _build_forest_plot(context, values),
        _build_gap_table(context, {group: item for group, item in values.items() if [group] != references}),
    ]
    return [part for part in parts if part]


def _sort_segments(rows: pl.DataFrame) -> list[Group]:
    """Return the reference, then the segments by how far their intervals lie from 1, then by size."""
    is_ratio = pl.col("metric").is_in([f"{name}_ratio" for name in RATIO_TEXTS])
    distance = pl.max_horizontal("lower", 1 / pl.col("upper"), 1).filter(is_ratio).max()
    sort_keys = [
        pl.col("reason_code").eq_missing(IS_REFERENCE.code).any(),
        distance,
        pl.col("value").filter(metric="scored_rows").max(),
    ]
    return list_groups(
        rows.sort([key.over("segment") for key in sort_keys], descending=True, nulls_last=True, maintain_order=True)
    )


def _describe_reference(comparison: FairnessComparison, references: list[Group]) -> str:
    if comparison.rule == "highest":
        return _("For each rate, the reference is the segment where it is highest.")
    if not references:
        return ""
    name = format_segment_values(references[0])
    if comparison.rule == "largest":
        return _("The reference is the largest segment, “{name}”.", name=name)
    return _("The reference is “{name}”.", name=name)


def _get_direction_symbol(ratio: MetricValue) -> str:
    """Return ▲ or ▼ for a large ratio whose interval excludes 1, and otherwise ""."""
    if ratio.value is None or ratio.lower is None or ratio.upper is None:
        return ""
    if ratio.value > LARGE_RATIO and ratio.lower > 1:
        return "▲"
    return "▼" if ratio.value < 1 / LARGE_RATIO and ratio.upper < 1 else ""


def _format_ratio(ratio: float) -> str:
    return numbers.format_decimal(ratio, 2, LARGE_RATIO if ratio > 1 else 1 / LARGE_RATIO)


def _make_ratio_cell(ratio: MetricValue) -> Cell:
    if ratio.value is None:
        return Cell(DASH, note=ratio.reason)
    if ratio.reason == translate_message(IS_REFERENCE):
        return Cell(_("reference"), "number soft")
    symbol = _get_direction_symbol(ratio)
    text = f"{symbol} ×{_format_ratio(ratio.value)}".lstrip()
    return Cell(text, "number strong" if symbol else "number soft", ratio.value, ratio.reason)


def _build_ratio_table(context: ReportContext, title: str, values: Mapping[Group, MetricValues], caption: str) -> Table:
    metrics = filter_defined_metrics(RATIO_TEXTS, values.values())
    headings = [_("Segment"), context.get_metric_label("scored_rows")]
    for metric in metrics:
        headings += [context.get_metric_label(metric), _("Ratio")]
    rows = []
    for group, group_values in values.items():
        cells = [make_text_cell(format_segment_values(group)), context.make_value_cell(group_values, "scored_rows")]
        for metric in metrics:
            cells += [context.make_value_cell(group_values, metric), _make_ratio_cell(group_values[f"{metric}_ratio"])]
        rows.append(cells)
    return build_table(title, headings, rows, caption, sortable=False)


def _build_forest_plot(context: ReportContext, values: Mapping[Group, MetricValues]) -> Forest | None:
    """Plot the ratios of as many segments as fit, on a logarithmic axis that cuts off wide intervals."""
    axis = Axis("", AXIS_TICKS[0], AXIS_TICKS[-1], {}, is_logarithmic=True)

    def get_position(ratio: float) -> float:
        return round(100 * float(axis.normalize_values(min(max(ratio, axis.low), axis.high))), 1)

    rows: list[Interval] = []
    row_count = 0
    for group, group_values in values.items():
        segment_rows = []
        for metric in RATIO_TEXTS:
            value, lower, upper, _reason = ratio = group_values[f"{metric}_ratio"]
            if value is None or lower is None or upper is None:
                continue
            name = truncate_text(format_segment_values(group), MAX_LABEL_LENGTH)
            segment_rows.append(
                Interval(
                    label=f"{name} · {context.get_metric_label(f'{metric}_ratio')}",
                    outcome=Cell(_get_direction_symbol(ratio), "outcome finding"),
                    value=_format_ratio(value),
                    interval=_("{lower} to {upper}", lower=_format_ratio(lower), upper=_format_ratio(upper)),
                    position=get_position(value),
                    span=(get_position(lower), round(get_position(upper) - get_position(lower), 1)),
                )
            )
        row_count += len(segment_rows)
        if row_count <= MAX_FOREST_ROWS:
            rows += segment_rows
    if not rows:
        return None
    parity_style = StrokeStyle(MUTED_COLOR, 1)
    lines = {1: parity_style, 1 / LARGE_RATIO: GUIDE_STYLE, LARGE_RATIO: GUIDE_STYLE}
    return Forest(
        title=_("Ratios to the reference"),
        rows=rows,
        ticks=[Tick(get_position(ratio), f"×{ratio:g}") for ratio in AXIS_TICKS],
        rules=[(Tick(get_position(ratio), ""), style) for ratio, style in lines.items()],
        legend={_("The same rate"): Mark("M12 0V12", parity_style), _("0.8 and 1.25"): Mark("M12 0V12", GUIDE_STYLE)},
        caption=join_sentences(
            _("Each line is a {interval}.", interval=context.interval_title),
            format_truncation_note(len(rows), row_count, "metrics.parquet"),
        ),
    )


def _build_gap_table(context: ReportContext, values: Mapping[Group, MetricValues]) -> Table | None:
    headings, rows = build_metric_columns(context, list(values.values()), GAP_COLUMNS)
    if not headings:
        return None
    rows = [[make_text_cell(format_segment_values(group)), *cells] for group, cells in zip(values, rows, strict=True)]
    return build_table(_("Differences from the reference"), [_("Segment"), *headings], rows, sortable=False)
