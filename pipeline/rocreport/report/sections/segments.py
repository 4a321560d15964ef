"""The segments section: a forest plot, ROC curves and tables, with the segments that breach a gate first."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from rocreport.report import curves
from rocreport.report.context import (
    SEVERITY,
    Group,
    MetricValues,
    ReportContext,
    filter_groups,
    format_segment_values,
    make_outcome_cell,
)
from rocreport.report.i18n import _, join_sentences, n_
from rocreport.report.metric_tables import build_metric_columns
from rocreport.report.plot import MUTED_COLOR, build_linear_axis
from rocreport.report.sections.outcome_marks import BREACH_OUTCOMES, IS_BREACH, build_outcome_marks, list_bound_lines
from rocreport.report.table_layout import (
    build_table,
    format_truncation_note,
    make_text_cell,
    take_fitting_items,
    truncate_text,
)
from rocreport.report.view_models import Cell, Charts, Forest, Interval, Mark, Part, Section, StrokeStyle, Table, Tick
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS

MAX_SEGMENTS, MAX_TABLES, MAX_FOREST_ROWS, MAX_PANELS = 200, 16, 20, 8
MAX_LABEL_LENGTH = 64
MIN_AXIS_RANGE = 0.05
"""Of the forest plot's AUC axis, so that a negligible difference does not span it."""
THRESHOLD_COLUMNS = ["rows", "positive_rate", "roc_auc", "roc_auc±", "tp", "fp", "fn", "tpr", "fpr", "precision"]
RANKING_COLUMNS = ["rows", "positives", "positive_rate", "roc_auc", "roc_auc±", "gini", "ks", "average_precision"]
MULTICLASS_COLUMNS = ["rows", "accuracy", "accuracy±", "roc_auc_macro", "roc_auc_weighted", "roc_auc_ovo"]
UNLABELLED_COLUMNS = ["scored_rows", "flag_rate", "flag_rate±", "psi"]
SEGMENT_KEYS = ["dataset", "segment_by", "segment"]


@dataclass(frozen=True)
class Segment:
    group: Group
    outcome: str | None
    """The worst outcome under any gate, or None if no gate covers the segment."""
    mark: Cell
    """`outcome` with the names of its gates."""
    index: int
    """The segment's index in the order of the metrics table."""
    values: MetricValues

    @property
    def is_in_breach(self) -> bool:
        return self.outcome in BREACH_OUTCOMES

    @property
    def chart_mark(self) -> Cell:
        """The mark beside an AUC. A pass has none, because a chart has no footnote to name its gates."""
        return make_outcome_cell(None) if self.outcome == "pass" else self.mark


def _select_segment_checks(context: ReportContext) -> pl.DataFrame:
    """Return the decisive checks that a segment's outcome reflects: a window's only if it is in breach."""
    return context.result.gates.filter("decisive", ~IS_OVERALL, pl.col("window").is_null() | IS_BREACH)


def sort_segments_by_severity(context: ReportContext, metric: str) -> pl.DataFrame:
    """Return the gated datasets' segments: those in breach by severity, then the rest by `metric`, the worst first.

    The columns are `KEYS`, `outcome` and `index`, as in `Segment`.
    """
    segments = context.result.metrics.filter(
        ~IS_OVERALL,
        pl.col("window").is_null() & pl.col("class").is_null(),
        pl.col("dataset").is_in(context.gated_datasets or [context.headline.dataset]),
        metric=metric,
        model=context.headline.model,
    )
    worst_outcomes = _select_segment_checks(context).group_by(SEGMENT_KEYS).agg(SEVERITY.min())
    sort_keys = [
        pl.when(IS_BREACH).then("outcome"),
        pl.col("outcome").eq_missing("undetermined"),
        -pl.col("value") if context.is_higher_worse(metric) else pl.col("value"),
    ]
    return (
        segments.with_row_index("index")
        .join(worst_outcomes, on=SEGMENT_KEYS, how="left", maintain_order="left")
        .sort(sort_keys, nulls_last=True, maintain_order=True)
        .select(*KEYS, "outcome", "index")
    )


def _load_segments(context: ReportContext, sorted_segments: pl.DataFrame) -> list[Segment]:
    """Return the first rows of `sorted_segments`, up to `MAX_SEGMENTS` lines, with their metric values."""
    candidates = sorted_segments.head(MAX_SEGMENTS).iter_rows(named=True)
    rows = take_fitting_items(candidates, MAX_SEGMENTS, lambda row: row["segment"])
    values = context.get_metric_values(Group(*(row[key] for key in KEYS)) for row in rows)
    checks = _select_segment_checks(context).join(
        sorted_segments.head(len(rows)), on=SEGMENT_KEYS, how="semi", maintain_order="left"
    )
    marks = build_outcome_marks(context, checks, SEGMENT_KEYS)
    segments = []
    for group, row in zip(values, rows, strict=True):
        mark = marks.get((group.dataset, group.segment_by, group.segment), make_outcome_cell(None))
        segments.append(Segment(group, row["outcome"], mark, row["index"], values[group]))
    return segments


def _build_forest_plot(context: ReportContext, segments: list[Segment], segment_count: int) -> Forest | None:
    metric = context.auc_metric

    def format_label(segment: Segment) -> str:
        return truncate_text(context.format_group_name(segment.group), MAX_LABEL_LENGTH)

    candidates = [segment for segment in segments if segment.values[metric].value is not None]
    shown_segments = take_fitting_items(candidates, MAX_FOREST_ROWS, format_label)
    if not shown_segments:
        return None
    reference_lines = list_bound_lines(context, metric, overall=False)
    if (overall_value := context.overall_values[context.headline][metric].value) is not None:
        label = f"{context.format_group_name(context.headline)} {context.format_value(metric, overall_value)}"
        reference_lines[label] = (overall_value, StrokeStyle(MUTED_COLOR, 1))
    extent = [number for segment in shown_segments for number in segment.values[metric][:3] if number is not None]
    lowest = min(extent)
    extent += [min(lowest, 1 - MIN_AXIS_RANGE), min(lowest + MIN_AXIS_RANGE, 1)]
    axis = build_linear_axis("", [*extent, *(value for value, _style in reference_lines.values())], steps=4)

    def get_position(value: float | None) -> float:
        return round(100 * float(axis.normalize_values(value)), 1)

    rows = []
    for segment in shown_segments:
        estimate, span = segment.values[metric], None
        if estimate.lower is not None:
            start = get_position(estimate.lower)
            span = (start, round(get_position(estimate.upper) - start, 1))
        rows.append(
            Interval(
                label=format_label(segment),
                outcome=segment.chart_mark,
                value=context.format_value(metric, estimate.value),
                interval=context.format_interval(metric, estimate),
                position=get_position(estimate.value),
                span=span,
            )
        )
    interval_note = _("Each line is a {interval}.", interval=context.interval_title)
    return Forest(
        title=_("{metric} by segment", metric=context.get_metric_label(metric)),
        rows=rows,
        ticks=[Tick(get_position(value), label) for value, label in axis.ticks.items()],
        rules=[(Tick(get_position(value), label), style) for label, (value, style) in reference_lines.items()],
        legend={label: Mark("M12 0V12", style) for label, (_value, style) in reference_lines.items()},
        caption=join_sentences(
            interval_note if any(row.span for row in rows) else "",
            format_truncation_note(len(rows), segment_count, "segments.csv"),
        ),
    )


def _build_roc_panels(context: ReportContext, segments: list[Segment], segment_count: int) -> Charts | None:
    shown_segments = [segment for segment in segments if segment.values["roc_auc"].value is not None][:MAX_PANELS]
    if not shown_segments:
        return None
    groups = [group for segment in shown_segments for group in (segment.group, segment.group.overall_group)]
    points = filter_groups(context.result.curves, *groups)
    panels = []
    for segment in shown_segments:
        auc = context.format_labelled_value("roc_auc", segment.values["roc_auc"].value)
        caption = " · ".join(filter(None, [auc, segment.chart_mark.text, segment.chart_mark.detail]))
        curve, background = filter_groups(points, segment.group), filter_groups(points, segment.group.overall_group)
        title = context.format_group_name(segment.group)
        panels.append(curves.build_roc_panel(title, curve, segment.values, background, caption))
    lead = join_sentences(
        _("True positive rate against false positive rate. The pale curve is the whole dataset."),
        _("The ring marks the threshold.") if context.get_threshold(context.headline) else "",
        format_truncation_note(len(panels), segment_count, "curves.parquet"),
    )
    return Charts(panels, _("ROC curves by segment"), lead)


def _select_columns(context: ReportContext, overall_group: Group) -> list[str]:
    if not context.has_labels(overall_group):
        return UNLABELLED_COLUMNS
    if context.is_multiclass:
        return MULTICLASS_COLUMNS
    return THRESHOLD_COLUMNS if context.get_threshold(overall_group) else RANKING_COLUMNS


def _build_segment_table(context: ReportContext, segments: list[Segment], segment_count: int) -> Table:
    """Return the table of one segmentation: the `segments` in breach, then the rest in their natural order."""
    segments = sorted(segments, key=lambda segment: -1 if segment.is_in_breach else segment.index)
    group = segments[0].group
    columns = _select_columns(context, group.overall_group)
    headings, rows = build_metric_columns(context, [segment.values for segment in segments], columns)
    if any(segment.outcome for segment in segments):
        headings = [_("Outcome"), *headings]
        rows = [[segment.mark, *row] for segment, row in zip(segments, rows, strict=True)]
    names = [make_text_cell(format_segment_values(segment.group)) for segment in segments]
    rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    title = _("By {column}", column=context.format_segmentation(group.segment_by))
    if len(context.gated_datasets) > 1:
        title = f"{title} · {truncate_text(group.dataset)}"
    caption = format_truncation_note(len(rows), segment_count, "segments.csv")
    return build_table(title, [_("Segment"), *headings], rows, caption)


def build_section(context: ReportContext) -> Section | None:
    sorted_segments = sort_segments_by_severity(context, context.auc_metric)
    segment_count = sorted_segments.height
    if not segment_count:
        return None
    segments = _load_segments(context, sorted_segments)
    segmentations: dict[tuple[str, str], list[Segment]] = defaultdict(list)
    for segment in segments:
        segmentations[segment.group.dataset, segment.group.segment_by].append(segment)
    shown_segmentations = list(segmentations.values())[:MAX_TABLES]
    shown_segmentations.sort(key=lambda members: (not members[0].is_in_breach, members[0].index))

    parts: list[Part | None] = [
        _build_forest_plot(context, segments, segment_count),
        _build_roc_panels(context, segments, segment_count),
    ]
    for members in shown_segmentations:
        group = members[0].group
        member_count = sorted_segments.filter(dataset=group.dataset, segment_by=group.segment_by).height
        parts.append(_build_segment_table(context, members, member_count))

    sentences = [n_("There is {n} segment.", "There are {n} segments.", segment_count)]
    if sorted_segments["outcome"].count():
        sentences.append(
            _("Those that breach a gate come first, and each shows its worst outcome and the gate that gave it.")
        )
        if context.config.windows:
            sentences.append(_("The figures cover all windows; an outcome from one window names it."))
    if truncation_note := format_truncation_note(sum(map(len, shown_segmentations)), segment_count, "segments.csv"):
        sentences += [_("The tables are capped, and the room left goes to the lowest AUCs."), truncation_note]
    return Section(_("Segments"), join_sentences(*sentences), [part for part in parts if part])
