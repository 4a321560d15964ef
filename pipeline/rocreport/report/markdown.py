"""summary.md: page 1 of the report, for a chat message or a pull request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rocreport.privacy import hide_small_segments
from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, use_locale
from rocreport.report.sections.summary_attention import list_attention_items
from rocreport.report.sections.summary_page import SummaryPage, build_summary_page
from rocreport.report.view_models import Item, Tile
from rocreport.results.result import AnalysisResult

MAX_ATTENTION_ITEMS = 10
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])")
"""The characters that can start inline markup. CommonMark gives `_` no meaning within a word."""
_AUTOLINK_TRIGGER = re.compile(r"@(?=\w)|:(?=//)|(?<=\bwww)\.")
"""Chat services and GitHub turn these into mentions and links, even when they are escaped."""


def escape_markdown(text: str) -> str:
    """Return `text` on one line, such that it renders as plain text and mentions nobody."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    return _AUTOLINK_TRIGGER.sub("\\g<0>\N{WORD JOINER}", escaped)


@dataclass(frozen=True)
class MarkdownSummary:
    verdict: str
    """The symbol and the word, as plain text."""
    title: str
    body: str
    """What needs attention, and the record. It has no table, which chat services cannot show."""


def build_markdown_summary(result: AnalysisResult) -> MarkdownSummary:
    """Summarize `result` in its report's language. Like the report, the summary hides small segments."""
    with use_locale(result.config.report.language):
        context = ReportContext(hide_small_segments(result))
        page = build_summary_page(context)
        body = "\n\n".join(_iter_blocks(context, page, result.digest))
    return MarkdownSummary(f"{page.verdict.detail} {page.verdict.label}", escape_markdown(page.title), body)


def render_markdown(result: AnalysisResult) -> bytes:
    summary = build_markdown_summary(result)
    return f"## {summary.verdict}: {summary.title}\n\n{summary.body}\n".encode()


def _iter_blocks(context: ReportContext, page: SummaryPage, digest: str) -> Iterator[str]:
    yield escape_markdown(" · ".join(filter(None, [page.as_of, page.byline])))
    yield escape_markdown(page.verdict.text)
    if attention_items := list_attention_items(context):
        yield f"### {_('What needs attention')}"
        yield "\n".join(map(_format_item, attention_items[:MAX_ATTENTION_ITEMS]))
        if (omitted_count := len(attention_items) - MAX_ATTENTION_ITEMS) > 0:
            yield _("{n} more in the report.", n=f"{omitted_count:,}")
    yield f"### {_('The record')}"
    tiles = [Item(tile.label, tile.text, detail=_describe_tile(tile)) for tile in page.tiles]
    yield "\n".join(map(_format_item, [*tiles, *page.record.items]))
    yield f"{_('Digest')}: `{digest}`"


def _describe_tile(tile: Tile) -> str:
    """Return the interval. A value of the latest window also gets that window and the value over all windows."""
    parts = [tile.subject, tile.detail, tile.comparison] if tile.comparison else [tile.detail]
    return "; ".join(filter(None, parts))


def _format_item(item: Item) -> str:
    text = " ".join(filter(None, [item.subject, item.text, item.detail and f"({item.detail})"]))
    return f"- **{escape_markdown(item.label)}**: {escape_markdown(text)}"
