"""Column widths that fit the printed page, and the truncation that limits the report's length."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from string import ascii_lowercase

from rocreport.report.i18n import _
from rocreport.report.view_models import Cell, Column, Table
from rocreport.text import escape_control_characters

# Widths are in em of the table's font.
PAGE_WIDTH = 63
CELL_PADDING = 1.1
MIN_TEXT_WIDTH, MAX_TEXT_WIDTH = 9, 42
MAX_DETAIL_WIDTH = 7
NAME_LINE_WIDTH = 24
MAX_NAME_LENGTH = 160
MIN_SORTABLE_ROWS = 5


def _is_full_width(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def estimate_text_width(text: str) -> float:
    """Return an upper estimate of the printed width of `text`, in em."""
    wide_count = sum(_is_full_width(character) or character in "%✓✕▲" for character in text)
    narrow_count = sum(map(text.count, ".,() il"))
    return wide_count * 1.02 + narrow_count * 0.33 + (len(text) - wide_count - narrow_count) * 0.61


def _count_fitting_characters(text: str, max_length: int) -> int:
    """Return the length of the longest prefix within `max_length`, in which a full-width character counts twice."""
    prefix_lengths = accumulate(1 + _is_full_width(character) for character in text[:max_length])
    return sum(length <= max_length for length in prefix_lengths)


def truncate_text(text: str, limit: int = MAX_NAME_LENGTH) -> str:
    """Replace the middle of `text` with an ellipsis if it is longer than `limit`, and escape control characters."""
    if _count_fitting_characters(text, limit) < len(text):
        prefix_length = _count_fitting_characters(text, limit * 2 // 3)
        suffix_length = _count_fitting_characters(text[::-1], limit // 3 - 1)
        text = f"{text[:prefix_length]}…{text[len(text) - suffix_length :]}"
    return escape_control_characters(text)


def truncate_end(text: str, limit: int) -> str:
    """Replace the end of `text` with an ellipsis if it is longer than `limit`, and escape control characters."""
    length = _count_fitting_characters(text, limit - 2)
    return truncate_text(text if length == len(text) else f"{text[:length].rstrip()}…", limit)


def take_fitting_items[T](items: Iterable[T], limit: int, name: Callable[[T], str] = str) -> list[T]:
    """Return the first `items` whose names fit in `limit` lines, and at least one. A long `name` takes several."""
    selected: list[T] = []
    remaining_lines = limit
    for item in items:
        remaining_lines -= 1 + int(estimate_text_width(name(item)[: MAX_NAME_LENGTH * 4]) // NAME_LINE_WIDTH)
        if remaining_lines < 0 and selected:
            break
        selected.append(item)
    return selected


def format_truncation_note(shown: int, total: int, file: str) -> str:
    """Return a sentence that names the `file` with all `total` items, or "" if all are shown."""
    if shown >= total:
        return ""
    return _("Showing {shown} of {total}. All are in {file}.", shown=f"{shown:,}", total=f"{total:,}", file=file)


def make_text_cell(text: str, note: str | None = None) -> Cell:
    return Cell(text, "text", note=note)


def build_table(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[Cell]], caption: str = "", *, sortable: bool = True
) -> Table:
    """Lay out a table. Number columns get their full width and text wraps in the rest; failing that, the font shrinks.

    Each of `rows` has one cell for each of `headings`.
    """
    columns = [[row[index] for row in rows] for index in range(len(headings))]
    can_wrap = [any(cell.style.split()[0] in ("text", "code") for cell in cells) for cells in columns]
    preferred_widths = [_measure_column(heading, cells) for heading, cells in zip(headings, columns, strict=True)]
    widths = _allocate_widths(preferred_widths, can_wrap)
    total_width = sum(widths)
    notes = dict.fromkeys(cell.note for row in rows for cell in row if cell.note)
    long_name_rows = [index for index, row in enumerate(rows) if estimate_text_width(row[0].text) > 2 * widths[0]]
    return Table(
        title=title,
        columns=[
            Column(heading, all(cell.style.startswith("number") for cell in cells), round(100 * width / total_width, 2))
            for heading, cells, width in zip(headings, columns, widths, strict=True)
        ],
        rows=rows,
        footnotes={note: ascii_lowercase[index % 26] * (1 + index // 26) for index, note in enumerate(notes)},
        caption=caption,
        scale=round(min(1, PAGE_WIDTH / total_width), 3),
        stacked=[] if any(can_wrap[1:]) else long_name_rows,
        sortable=sortable and len(rows) >= MIN_SORTABLE_ROWS,
    )


def _measure_column(heading: str, cells: Sequence[Cell]) -> float:
    """Return the width at which no cell wraps. A heading may wrap between words or between Japanese characters."""
    word_widths = [
        estimate_text_width(word) * 1.02 if word.isascii() else min(estimate_text_width(word), 4.2)
        for word in heading.split()
    ]
    cell_widths = [estimate_text_width(cell.text) + (0.6 if cell.note else 0) for cell in cells]
    detail_widths = [min(0.85 * estimate_text_width(cell.detail), MAX_DETAIL_WIDTH) for cell in cells]
    return min(max([*word_widths, *cell_widths, *detail_widths], default=0), MAX_TEXT_WIDTH) + CELL_PADDING


def _allocate_widths(preferred_widths: Sequence[float], can_wrap: Sequence[bool]) -> list[float]:
    """Return column widths that sum to `PAGE_WIDTH`, or to more if the minimum widths exceed it."""
    min_widths = [
        min(width, MIN_TEXT_WIDTH) if wraps else width for width, wraps in zip(preferred_widths, can_wrap, strict=True)
    ]
    available = max(PAGE_WIDTH - sum(min_widths), 0)
    requested = sum(preferred_widths) - sum(min_widths)
    granted_share = min(1, available / requested) if requested else 0
    widths = [
        minimum + (preferred - minimum) * granted_share
        for minimum, preferred in zip(min_widths, preferred_widths, strict=True)
    ]
    padding = max(PAGE_WIDTH - sum(widths), 0) / len(widths)
    return [width + padding for width in widths]
