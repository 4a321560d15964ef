"""The trends section: charts over windows and runs, the table of windows, and the grid of segments by window."""

from collections.abc import Sequence

import polars as pl

from rocreport.report.context import (
    DASH,
    OUTCOME_SYMBOLS,
    SEVERITY,
    Group,
    ReportContext,
    filter_defined_metrics,
    list_groups,
    make_outcome_cell,
)
from rocreport.report.i18n import _, join_list, join_sentences
from rocreport.report.metric_tables import build_metric_columns
from rocreport.report.sections.outcome_marks import IS_BREACH, build_outcome_marks, describe_gates
from rocreport.report.sections.segments import sort_segments_by_severity
from rocreport.report.sections.trend_charts import (
    build_breach_charts,
    build_run_charts,
    build_window_charts,
    filter_charted_rows,
)
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, take_fitting_items
from rocreport.report.view_models import Cell, Part, Section, Table
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS

MAX_TABLE_WINDOWS = 24
MAX_GRIDS, MAX_GRID_ROWS, MAX_GRID_COLUMNS = 2, 30, 12
WINDOW_COLUMNS = ["rows", "positive_rate", "roc_auc", "roc_auc_macro", "tpr", "fpr", "precision", "flag_rate", "psi"]


def _select_window_checks(context: ReportContext, windows: Sequence[str | None]) -> pl.DataFrame:
    """Return the checks that the outcome of each of `windows` reflects.

    Among many segments some warn by chance, so a segment's warning is omitted. Its gate then does not count as passed.
    """
    checks = context.result.gates.filter(pl.col("window").is_in(windows), dataset=context.headline.dataset)
    is_passed_gate = (pl.col("outcome") == "pass") & ~IS_BREACH.any().over("window", "gate")
    return checks.filter(IS_OVERALL | is_passed_gate | pl.col("outcome").is_in(["fail", "waived"]))


def _build_window_table(context: ReportContext, metric_rows: pl.DataFrame) -> Table:
    groups = list_groups(metric_rows.filter(dataset=context.headline.dataset))
    shown_groups = groups[-MAX_TABLE_WINDOWS:]
    group_values = list(context.get_metric_values(shown_groups, metric_rows).values())
    has_unlabelled_rows = any(values["rows"].value != values["scored_rows"].value for values in group_values)
    columns = ["scored_rows", *WINDOW_COLUMNS] if has_unlabelled_rows else WINDOW_COLUMNS
    headings, rows = build_metric_columns(context, group_values, columns)
    caption = format_truncation_note(len(rows), len(groups), "segments.csv")
    checks = _select_window_checks(context, [group.window for group in shown_groups])
    if marks := build_outcome_marks(context, checks, ["window"]):
        headings = [_("Outcome"), *headings]
        for group, row in zip(shown_groups, rows, strict=True):
            row.insert(0, marks.get((group.window or "",), make_outcome_cell(None)))
        caption = join_sentences(
            _("Each outcome is the worst on all of the window's rows, or a fail in one of its segments."), caption
        )
    rows = [[make_text_cell(group.window or ""), *row] for group, row in zip(shown_groups, rows, strict=True)]
    return build_table(context.qualify_title(_("Each window")), [_("Window"), *headings], rows, caption)


def _select_grid_metrics(context: ReportContext, checks: pl.DataFrame) -> list[str]:
    """Return the metrics that set a fail in `checks`, or else the worst check's, or else a usual one with a value."""
    checks = checks.sort(SEVERITY, "decisive", descending=[False, True], maintain_order=True)
    if checks.height:
        failed_metrics = checks.filter("decisive", outcome="fail")["metric"].unique(maintain_order=True)
        return failed_metrics.to_list()[:MAX_GRIDS] or [checks["metric"][0]]
    values = context.overall_values[context.headline]
    return filter_defined_metrics([context.auc_metric, "flag_rate", "scored_rows"], [values])[:1]


def _sort_grid_segments(context: ReportContext, metric: str, checks: pl.DataFrame) -> list[Group]:
    """Return the headline's segments: those that breach in `checks`, the latest breach first, then the worst."""
    segments = sort_segments_by_severity(context, metric).filter(dataset=context.headline.dataset)
    breaches = checks.filter(IS_BREACH).sort(SEVERITY, "window", descending=[False, True])
    worst_breaches = breaches.group_by("segment_by", "segment").agg(
        severity=SEVERITY.first(), breach_window=pl.col("window").first()
    )
    segments = segments.join(worst_breaches, on=["segment_by", "segment"], how="left", maintain_order="left")
    return list_groups(
        segments.sort("severity", "breach_window", descending=[False, True], nulls_last=True, maintain_order=True)
    )


def _build_segment_grids(context: ReportContext, windows: Sequence[str]) -> list[Table | None]:
    is_in_grid = ~IS_OVERALL & pl.col("class").is_null() & pl.col("window").is_in(windows[-MAX_GRID_COLUMNS:])
    checks = context.result.gates.filter(is_in_grid, dataset=context.headline.dataset, model=context.headline.model)
    return [
        _build_segment_grid(context, metric, checks.filter(metric=metric), windows)
        for metric in _select_grid_metrics(context, checks)
    ]


def _build_segment_grid(
    context: ReportContext, metric: str, checks: pl.DataFrame, windows: Sequence[str]
) -> Table | None:
    """Return `metric` with a row for each of the worst segments and a column for each of the latest `windows`."""
    shown_windows = list(windows[-MAX_GRID_COLUMNS:])
    segments = _sort_grid_segments(context, metric, checks)
    if not segments:
        return None
    # The name column is half as wide as in other tables, so a name counts double.
    shown_segments = take_fitting_items(
        segments, MAX_GRID_ROWS, lambda segment: context.format_group_name(segment, segments[:1]) * 2
    )
    worst_outcomes = checks.drop_nulls("value").group_by(KEYS).agg(SEVERITY.min())
    outcomes = {Group(*keys): outcome for *keys, outcome in worst_outcomes.iter_rows()}
    groups = [segment._replace(window=window) for segment in shown_segments for window in shown_windows]
    group_values = context.get_metric_values(groups, context.result.metrics.filter(metric=metric))

    def make_grid_cell(group: Group) -> Cell:
        value, outcome = group_values[group][metric].value, outcomes.get(group, "pass")
        text = context.format_value(metric, value)
        if value is None or outcome == "pass":
            return Cell(text, sort=value)
        return Cell(OUTCOME_SYMBOLS[outcome] + text, f"number {outcome}", value)

    rows = [
        [
            make_text_cell(context.format_group_name(segment, segments[:1])),
            *(make_grid_cell(segment._replace(window=window)) for window in shown_windows),
        ]
        for segment in shown_segments
    ]
    marked_outcomes = set(outcomes.values()) - {"pass"}
    legend = [make_outcome_cell(outcome).text for outcome in OUTCOME_SYMBOLS if outcome in marked_outcomes]
    caption = join_sentences(
        describe_gates(checks["gate"].unique(maintain_order=True).to_list()) if checks.height else "",
        _("Key: {signs}.", signs=join_list([*legend, f"{DASH} {_('No value')}"])),
        _("The latest {n} windows.", n=len(shown_windows)) if len(shown_windows) < len(windows) else "",
        format_truncation_note(len(rows), len(segments), "metrics.parquet"),
    )
    title = context.qualify_title(_("{metric} by segment and window", metric=context.get_metric_label(metric)))
    return build_table(title, [_("Segment"), *shown_windows], rows, caption)


def build_section(context: ReportContext) -> Section | None:
    is_overall_window = IS_OVERALL & pl.col("window").is_not_null()
    metric_rows = filter_charted_rows(context, context.result.metrics.filter(is_overall_window))
    parts: list[Part | None] = []
    if windows := sorted(set(metric_rows.filter(dataset=context.headline.dataset)["window"])):
        parts += [
            *_build_segment_grids(context, windows),
            build_breach_charts(context),
            build_window_charts(context),
            _build_window_table(context, metric_rows),
        ]
    parts.append(build_run_charts(context))
    shown_parts = [part for part in parts if part]
    return Section(_("Trends"), parts=shown_parts) if shown_parts else None
