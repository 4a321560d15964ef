"""The evidence on failed checks: the "Why" of page 1, and the section with the attribution and the weak slices."""

from typing import Any

import polars as pl

from rocreport.report import numbers
from rocreport.report.context import Group, ReportContext
from rocreport.report.i18n import _, join_sentences, translate_message
from rocreport.report.sections.features import make_percent_cell
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Part, Section, Table, Text
from rocreport.results.schemas import KEYS
lazy from rocreport.diagnosis import explanation

MAX_ATTRIBUTION_TABLES, MAX_SEGMENTS = 2, 10
MAX_WHY_NAME_LENGTH = 60


def format_why(context: ReportContext, check: dict[str, Any]) -> str:
    """Return the evidence on a check that did not pass, or "" if the run has no diagnosis."""
    if context.summary.baseline is None and not context.config.slice_search:
        return ""
    messages = explanation.explain_check(context.result, check, lambda name: truncate_text(name, MAX_WHY_NAME_LENGTH))
    return join_sentences(*map(translate_message, messages))


def _format_difference(context: ReportContext, metric: str, value: float) -> str:
    if not context.is_percentage(metric):
        return f"{value:+z.3f}".replace("-", numbers.MINUS_SIGN)
    return _("{difference} pp", difference=f"{100 * value:+z.2f}".replace("-", numbers.MINUS_SIGN))


def _has_changed(context: ReportContext, metric: str) -> bool:
    """Return whether the interval of the headline's change in `metric` excludes 0."""
    change = context.overall_values[context.curve_groups[0]][f"{metric}_change"]
    return change.lower is not None and change.upper is not None and not change.lower <= 0 <= change.upper


def _list_attributed_changes(context: ReportContext) -> list[tuple[Group, str]]:
    """Return the overall groups and metrics to show: those of the decisive breaches, or else a clear change."""
    attribution = context.result.attribution
    breaches = context.result.gates.filter("decisive", "breach").sort("window", descending=True, nulls_last=True)
    changes = [
        (Group(*keys).overall_group._replace(window=keys[5]), explanation.find_attributed_metric(metric)[0])
        for *keys, metric in breaches.select(*KEYS, "metric").iter_rows()
    ]
    defaults = [
        (context.curve_groups[0], metric) for metric in ("roc_auc", "flag_rate") if _has_changed(context, metric)
    ]
    available = {
        (Group(*keys[:3])._replace(window=keys[3]), metric)
        for *keys, metric in attribution.select(*KEYS[:3], "window", "metric").unique().iter_rows()
    }
    shown = [change for change in dict.fromkeys(changes) if change in available] or [
        c for c in defaults if c in available
    ][:1]
    return [(group, metric) for group, metric in shown[:MAX_ATTRIBUTION_TABLES] if metric]


def _build_attribution_table(context: ReportContext, group: Group, metric: str) -> Table:
    """List the segments with the largest parts, under a row with their segmentation's totals."""
    keys = dict(zip(KEYS, group, strict=True))
    is_group = [pl.col(key).eq_missing(keys[key]) for key in (*KEYS[:3], "window")]
    rows = context.result.attribution.filter(*is_group, metric=metric)
    size = pl.col("mix").abs() + pl.col("performance").abs()
    shown = rows.filter(size.rank("ordinal", descending=True) <= MAX_SEGMENTS)

    def make_part_cells(mix: float, performance: float) -> list[Cell]:
        return [
            Cell(_format_difference(context, metric, value), sort=value)
            for value in (mix, performance, mix + performance)
        ]

    cells = []
    for (segment_by,), segments in shown.group_by("segment_by", maintain_order=True):
        totals = rows.filter(segment_by=segment_by).select(pl.sum("mix", "performance")).row(0)
        title = _("All, by {segmentation}", segmentation=context.format_segmentation(segment_by))
        total_cells = [make_text_cell(title), Cell(""), Cell(""), *make_part_cells(*totals)]
        cells.append([Cell(cell.text, f"{cell.style} total") for cell in total_cells])
        for row in segments.sort(size, descending=True, maintain_order=True).to_dicts():
            segment = group._replace(segment_by=segment_by, segment=row["segment"], window=None)
            shares = map(make_percent_cell, (row["baseline_share"], row["share"]))
            name = context.format_group_name(segment, [segment])
            cells.append([make_text_cell(name), *shares, *make_part_cells(row["mix"], row["performance"])])
    title = _("{metric} against the baseline", metric=context.get_metric_label(metric, short=True))
    headings = [_("Segment"), _("Share in the baseline"), _("Share now"), _("Mix"), _("Within segments"), _("Together")]
    caption = format_truncation_note(shown.height, rows.height, "attribution.parquet")
    return build_table(f"{title} · {context.format_group_name(group)}", headings, cells, caption, sortable=False)


def _build_slice_part(context: ReportContext) -> Part:
    slices = context.result.slices
    if slices.is_empty():
        return Text(_("The search over the features confirmed no weak slice."), _("Weak slices"))
    cells = [
        [
            make_text_cell(truncate_text(row["condition"])),
            make_text_cell(context.format_group_name(Group(*(row[key] for key in KEYS)))),
            *(Cell(context.format_count(row[name]), sort=row[name]) for name in ("rows", "positives")),
            *(Cell(numbers.format_decimal(row[name]), sort=row[name]) for name in ("roc_auc", "expected_roc_auc")),
            Cell(numbers.format_p_value(row["p_value"]), sort=row["p_value"]),
        ]
        for row in slices.head(2 * MAX_SEGMENTS).to_dicts()
    ]
    headings = [
        _("Slice"),
        _("Where"),
        *context.get_metric_headings(["rows", "positives", "roc_auc"]),
        _("Expected AUC"),
        _("p-value"),
    ]
    caption = join_sentences(
        _("Each slice was found on one half of the rows and confirmed on the other."),
        _("The expected AUC is what the slice's own scores predict."),
        format_truncation_note(len(cells), slices.height, "slices.parquet"),
    )
    return build_table(_("Weak slices"), headings, cells, caption)


def build_section(context: ReportContext) -> Section | None:
    parts: list[Part] = []
    lead = ""
    if context.result.attribution.height:
        parts += [_build_attribution_table(context, *change) for change in _list_attributed_changes(context)]
    if parts:
        lead = join_sentences(
            _("Mix is the part of a change that comes from the segments' shares of the rows."),
            _("The part within segments is what would remain at the baseline's shares."),
            _("They show where a change arose, not what caused it."),
        )
    if context.config.slice_search and context.has_labels(context.headline):
        parts.append(_build_slice_part(context))
    return Section(_("Diagnosis"), lead, parts) if parts else None
