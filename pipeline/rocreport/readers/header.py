"""Detect the header below a table's title rows, and a totals row at its end."""

import re
from collections.abc import Iterable, Sequence

from rocreport.issues import DataIssue
from rocreport.readers.base import ReadOptions
from rocreport.readers.columns import match_columns
from rocreport.text import normalize_text

MAX_HEADER_LINES = 100
TOTALS_ROW_ISSUE = DataIssue(None, "totals in place of one case", "Remove that row.")
_TOTALS_LABEL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt(summe|ergebnis)?|average|mean|合計|総計|小計|合计|总计)"
    r"( ?\(.*\))? ?:?"
)


def select_header[Key](
    candidates: Iterable[tuple[Key, Sequence[str]]], options: ReadOptions
) -> tuple[Key, Sequence[str]]:
    """Return the first of the (key, cells) `candidates` whose cells match the most of `options.column_names`.

    If `options` names no column, the score is the number of cells that contain a letter.
    """
    names = options.column_names
    best_candidate, best_score = None, -1
    for key, cells in candidates:
        score = len(match_columns(cells, options).names) if names else sum(map(_has_letter, cells))
        if score > best_score:
            best_candidate, best_score = (key, cells), score
        if names and score == len(names):
            break
    assert best_candidate is not None
    return best_candidate


def _has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def find_totals_label(cells: Iterable[str | None]) -> str | None:
    """Return the first non-blank of `cells` if it is a label such as "Total"."""
    label = next((cell.strip() for cell in cells if cell and cell.strip()), "")
    return label if _TOTALS_LABEL.fullmatch(normalize_text(label)) else None
