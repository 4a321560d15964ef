"""Text grades as scores."""

from collections.abc import Sequence

import polars as pl

from rocreport.parsing.categoricals import NULL_TOKENS, get_enum_categories, normalize_label, parse_enum
from rocreport.parsing.format_inference import ParsedColumn, compact_mask
from rocreport.parsing.numbers import parse_numbers


def detect_levels(column: pl.Series) -> tuple[str, ...]:
    """Return the grades of `column` in order, if it is an Enum whose categories are not all numbers."""
    categories = get_enum_categories(column)
    if not categories or parse_numbers(pl.Series(categories, dtype=pl.String)).invalid_mask is None:
        return ()
    return tuple(category.strip() for category in categories)


def parse_ordinals(column: pl.Series, levels: Sequence[str]) -> ParsedColumn:
    """Parse `column` as the Float64 1-based index of each value in `levels`. Values are compared as labels are."""
    ranks = {normalize_label(level): float(rank) for rank, level in enumerate(levels, 1)}
    grades = parse_enum(column, set(NULL_TOKENS) - set(ranks))
    lookup_table = pl.Series(
        [ranks.get(normalize_label(grade)) for grade in get_enum_categories(grades)], dtype=pl.Float64
    )
    values = lookup_table.gather(grades.to_physical())
    return ParsedColumn(values, invalid_mask=compact_mask(values.is_null() & grades.is_not_null()))
