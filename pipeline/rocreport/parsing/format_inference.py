"""Format inference for ambiguous values, such as 03/04/2025 and 1,234, from the other values of their source."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl


@dataclass
class FormatCandidates:
    """The evidence that some rows give about one format choice: the decimal mark or the date order."""

    consistent_formats: list[str]
    """The formats under which every valid value parses."""
    assumed_formats: set[str] = field(default_factory=set)
    """The formats that were applied to ambiguous values. Empty if no value was ambiguous."""
    requires_evidence: bool = True
    """False if the first of `consistent_formats` is the default and no value contradicts it."""

    @staticmethod
    def merge_all(batch_candidates: Iterable[FormatCandidates]) -> FormatCandidates:
        """Combine the evidence of one or more batches."""
        first, *others = batch_candidates
        return FormatCandidates(
            [name for name in first.consistent_formats if all(name in other.consistent_formats for other in others)],
            first.assumed_formats.union(*(other.assumed_formats for other in others)),
            first.requires_evidence or any(other.requires_evidence for other in others),
        )

    @property
    def resolved_format(self) -> str | None:
        """The only consistent format or the uncontradicted default, else None."""
        if len(self.consistent_formats) == 1 or (self.consistent_formats and not self.requires_evidence):
            return self.consistent_formats[0]
        return None


@dataclass(frozen=True)
class ParsedColumn:
    """A typed column and Boolean masks of the same length. A mask is None when it would be all false."""

    values: pl.Series
    invalid_mask: pl.Series | None = None
    """Rows that hold a value but parse under no format. They are null in `values`."""
    ambiguous_mask: pl.Series | None = None
    """Rows whose value depends on the format."""
    candidates: FormatCandidates | None = None
    percent_mask: pl.Series | None = None
    """Rows written with a percent sign."""


def select_format(values_by_format: pl.DataFrame, resolved_format: str | None) -> ParsedColumn:
    """Reduce `values_by_format`, a column for each format with nulls where it does not parse, to one column.

    Ambiguous rows take `resolved_format` if it is given, else the first format that parses every valid row.
    """
    first_valid = values_by_format.select(pl.coalesce(pl.all())).to_series()
    consistent_formats = [column.name for column in values_by_format if column.count() == first_valid.count()]
    ambiguous_mask = (values_by_format.min_horizontal() != values_by_format.max_horizontal()).fill_null(False)
    if not ambiguous_mask.any():
        return ParsedColumn(first_valid, candidates=FormatCandidates(consistent_formats))
    assumed_format = resolved_format or (consistent_formats or values_by_format.columns)[0]
    return ParsedColumn(
        values_by_format[assumed_format].fill_null(first_valid),
        ambiguous_mask=ambiguous_mask,
        candidates=FormatCandidates(consistent_formats, {assumed_format}),
    )


def compact_mask(mask: pl.Series) -> pl.Series | None:
    """Return `mask` with nulls as false, or None if no row is true."""
    return mask.fill_null(False) if mask.any() else None
