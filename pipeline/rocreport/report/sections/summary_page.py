"""Page 1: the verdict, the checks and findings that need attention, and the record."""

import re
from dataclasses import dataclass, replace
from itertools import accumulate

from rocreport.report.context import ReportContext
from rocreport.report.curves import CurveOverlay, build_score_histogram
from rocreport.report.i18n import _
from rocreport.report.plot import ChartSize
from rocreport.report.sections import matrices
from rocreport.report.sections import summary_layout as layout
from rocreport.report.sections.audit import MAX_SIGNERS
from rocreport.report.sections.summary_attention import build_verdict_item, list_attention_items
from rocreport.report.sections.summary_record import MAX_NAME_LENGTH, build_tiles, list_record_facts
from rocreport.report.sections.trend_charts import build_summary_trend_chart
from rocreport.report.table_layout import truncate_end, truncate_text
from rocreport.report.view_models import Chart, Item, Items, Matrix, Tile

LARGE_CHART, SMALL_CHART = ChartSize("front", 280, 210), ChartSize("front", 280, 140)
MAX_TITLE_LENGTH, MAX_HEADER_LENGTH, MAX_CONCLUSION_LENGTH = 110, 80, 300
MAX_SHORT_FACT_LENGTH, MAX_SHORT_STATEMENT_LENGTH = 36, 100
"""The limits on each text of an item when long names would overflow the page."""
MAX_MATRIX_CLASSES, MAX_MATRIX_COUNT = 4, 1e6


@dataclass(frozen=True)
class SummaryPage:
    """The template variable `front`."""

    title: str
    short_title: str
    as_of: str
    byline: str
    verdict: Item
    conclusion: Item | None
    attention: Items | None
    tiles: list[Tile]
    record: Items
    matrix: Matrix | None
    chart: Chart | None
    signers: list[str]


def build_summary_page(context: ReportContext) -> SummaryPage:
    """Build page 1. The attention list gets the height that the fixed parts leave, and a chart what remains."""
    report = context.config.report
    full_title = context.summary.title or report.model.name or _get_default_title(context)
    title, byline = truncate_text(full_title, MAX_TITLE_LENGTH), _format_byline(context, full_title)
    verdict, conclusion = build_verdict_item(context), _build_conclusion(report.comments)
    tiles, facts, matrix = build_tiles(context), list_record_facts(context), _build_matrix(context)
    trend_chart = build_summary_trend_chart(context, SMALL_CHART)

    free_height = layout.PAGE_HEIGHT - (
        layout.estimate_masthead_height(title, byline, has_logo=bool(report.logo))
        + layout.estimate_verdict_height(verdict)
        + layout.estimate_conclusion_height(conclusion)
        + layout.HEADING_HEIGHT
        + layout.estimate_tiles_height(tiles)
    )
    items = list_attention_items(context)
    min_attention_height = _fit_attention_list(items, 0)[1]
    if layout.estimate_facts_height(facts) + min_attention_height > free_height:
        facts = [_shorten_item(fact, MAX_SHORT_FACT_LENGTH) for fact in facts]
        items = [_shorten_item(item, MAX_SHORT_STATEMENT_LENGTH) for item in items]
    matrix_height = layout.estimate_matrix_height(matrix)
    record_height = max(layout.estimate_facts_height(facts), matrix_height + layout.estimate_chart_height(trend_chart))
    attention, attention_height = _fit_attention_list(items, free_height - record_height)
    chart_height = free_height - attention_height - matrix_height
    charts = [trend_chart] if trend_chart else (_build_chart(context, size) for size in (LARGE_CHART, SMALL_CHART))

    signers = report.sign_off or [_(role) for role in report.signer_roles]
    return SummaryPage(
        title=title,
        short_title=truncate_text(full_title, MAX_HEADER_LENGTH),
        as_of=_("As of {date}", date=context.summary.as_of),
        byline=byline,
        verdict=verdict,
        conclusion=conclusion,
        attention=attention,
        tiles=tiles,
        record=Items(facts),
        matrix=matrix,
        chart=next((chart for chart in charts if layout.estimate_chart_height(chart) <= chart_height), None),
        signers=[truncate_text(role, MAX_NAME_LENGTH) for role in signers[:MAX_SIGNERS]],
    )


def _get_default_title(context: ReportContext) -> str:
    return _("Multiclass model") if context.is_multiclass else _("Model “{name}”", name=context.headline.model)


def _format_byline(context: ReportContext, title: str) -> str:
    model = context.config.report.model
    parts = [
        model.name if model.name != title else None,
        model.version and _("Version {version}", version=model.version),
        model.owner and _("Owner: {owner}", owner=model.owner),
    ]
    return " · ".join(truncate_text(part, MAX_NAME_LENGTH) for part in parts if part)


def _build_conclusion(comments: str | None) -> Item | None:
    """Return the first paragraph of the reviewer's `comments`, on one line."""
    first_paragraph, *other_paragraphs = re.split(r"\n\s*\n", (comments or "").strip(), maxsplit=1)
    paragraph = " ".join(first_paragraph.split())
    if not paragraph:
        return None
    text = truncate_end(paragraph, MAX_CONCLUSION_LENGTH)
    detail = _("Continued under The model.") if other_paragraphs or text != paragraph else ""
    return Item(_("Reviewer's conclusion:"), text, detail=detail)


def _shorten_item(item: Item, limit: int) -> Item:
    subject, text = truncate_text(item.subject, limit), truncate_text(item.text, limit)
    return replace(item, subject=subject, text=text, detail=truncate_end(item.detail, limit))


def _fit_attention_list(items: list[Item], max_height: float) -> tuple[Items | None, float]:
    """Return the first `items` that fit in `max_height`, and at least one, with the height that they take."""
    if not items:
        return None, 0
    heights = list(accumulate(map(layout.estimate_statement_height, items), initial=layout.HEADING_HEIGHT))[1:]
    if heights[-1] <= max_height or len(items) == 1:
        return Items(items, style="statements"), heights[-1]
    shown_count = max(1, sum(height + layout.CAPTION_HEIGHT <= max_height for height in heights))
    caption = _("{n} more in the sections that follow.", n=f"{len(items) - shown_count:,}")
    attention = Items(items[:shown_count], style="statements", caption=caption)
    return attention, heights[shown_count - 1] + layout.CAPTION_HEIGHT


def _build_matrix(context: ReportContext) -> Matrix | None:
    if context.is_multiclass:
        matrix = matrices.build_multiclass_matrix(context, MAX_MATRIX_CLASSES, MAX_MATRIX_COUNT)
    else:
        matrix = matrices.build_binary_matrix(context)
    if matrix and context.config.windows:
        return replace(matrix, title=f"{matrix.title} · {_('All windows')}")
    return matrix


def _build_chart(context: ReportContext, size: ChartSize) -> Chart | None:
    """Return the ROC curve or, without both classes, the score histogram."""
    overlay = CurveOverlay(context, context.curve_groups)
    return (
        overlay.build_summary_chart(size) if overlay.series else build_score_histogram(context, context.headline, size)
    )
