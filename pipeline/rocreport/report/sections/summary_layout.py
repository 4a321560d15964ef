"""Estimates of the heights on page 1, which decide how much fits on it.

Lengths are in rem and mirror report.css and print.css. `estimate_text_width` errs on the wide side.
"""

import math
from collections.abc import Sequence

from rocreport.report.table_layout import estimate_text_width
from rocreport.report.view_models import Chart, Item, Matrix, Tile

PAGE_HEIGHT = 81.5
PAGE_WIDTH, LOGO_WIDTH = 56, 14.5
RECORD_TEXT_WIDTH, SIDE_COLUMN_WIDTH, STATEMENT_WIDTH = 23, 22.3, 47
LINE_HEIGHT, SMALL_FONT_SIZE, TITLE_FONT_SIZE = 1.45, 0.84, 2.3
HEADING_HEIGHT = 3.3
CAPTION_HEIGHT = 0.4 + LINE_HEIGHT * SMALL_FONT_SIZE


def _count_lines(available_width: float, text: str = "", small_text: str = "") -> int:
    """Return the lines that `text` followed by `small_text` takes."""
    width = sum(_measure_text(part) * size for part, size in ((text, 1), (small_text, SMALL_FONT_SIZE)))
    return math.ceil(width / available_width)


def _measure_text(text: str) -> float:
    """Return the width in em. Running English is narrower than the names that `estimate_text_width` allows for."""
    is_prose = text.isascii() or len(text.encode()) < 1.2 * len(text)
    return estimate_text_width(text) * (0.97 if is_prose else 1.03)


def _estimate_small_text_height(available_width: float, text: str) -> float:
    return _count_lines(available_width, small_text=text) * LINE_HEIGHT * SMALL_FONT_SIZE


def estimate_masthead_height(title: str, byline: str, *, has_logo: bool) -> float:
    width = PAGE_WIDTH - LOGO_WIDTH * has_logo
    title_height = 1.2 * TITLE_FONT_SIZE * _count_lines(width / TITLE_FONT_SIZE / 1.06, title)
    return 3.4 + title_height + (0.4 + LINE_HEIGHT * _count_lines(width, byline) if byline else 0)


def estimate_verdict_height(verdict: Item) -> float:
    return 5.6 + LINE_HEIGHT * _count_lines(PAGE_WIDTH - 7, verdict.text)


def estimate_conclusion_height(conclusion: Item | None) -> float:
    if conclusion is None:
        return 0
    return 0.8 + LINE_HEIGHT * _count_lines(PAGE_WIDTH - 1.5, conclusion.label + conclusion.text, conclusion.detail)


def estimate_statement_height(item: Item) -> float:
    return 0.75 + LINE_HEIGHT * _count_lines(STATEMENT_WIDTH, f"{item.subject} {item.text} ", item.detail)


def estimate_tiles_height(tiles: Sequence[Tile]) -> float:
    width = PAGE_WIDTH / max(len(tiles), 1) - 0.6
    text_heights = [
        sum(
            _estimate_small_text_height(width, text)
            for text in (tile.label, tile.subject, tile.detail, tile.comparison)
        )
        for tile in tiles
    ]
    return 4.4 + max(text_heights, default=0)


def estimate_facts_height(facts: Sequence[Item]) -> float:
    line_counts = [_count_lines(RECORD_TEXT_WIDTH, f"{fact.text}  ", fact.detail) for fact in facts]
    return sum(0.75 + LINE_HEIGHT * line_count for line_count in line_counts)


def estimate_matrix_height(matrix: Matrix | None) -> float:
    if matrix is None:
        return 0
    cell_width = SIDE_COLUMN_WIDTH / (1 + len(matrix.columns))
    name_height = max(_estimate_small_text_height(cell_width, name) for name in matrix.columns)
    caption_height = _estimate_small_text_height(SIDE_COLUMN_WIDTH, matrix.caption)
    return 3.2 + name_height + len(matrix.rows) * max(4.2, name_height) + caption_height


def estimate_chart_height(chart: Chart | None) -> float:
    if chart is None:
        return 0
    # A legend symbol is as wide as six letters, and an entry is not split across lines.
    legend = "".join(f"symbol {label} " for label in chart.legend)
    texts = [chart.title, chart.y_title, chart.x_title, legend, chart.caption]
    text_height = sum(_estimate_small_text_height(SIDE_COLUMN_WIDTH * 0.9, text) for text in texts)
    return 1.8 + SIDE_COLUMN_WIDTH * chart.height / chart.width + text_height
