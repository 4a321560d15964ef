"""Parse blocks of CSV or TSV records.

polars is fast, but it pads short rows and can lose rows after a stray quote. It therefore parses only blocks that are
proven regular: one record on each line, all with the same field count. The standard library parses the others.
"""

import csv
import io
import re
from _csv import Reader
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rocreport.issues import DataIssue
from rocreport.readers.base import Batch
from rocreport.readers.columns import ColumnLayout, build_batch
from rocreport.readers.header import TOTALS_ROW_ISSUE, find_totals_label
from rocreport.readers.text_files import MAX_RECORD_BYTES

_QUOTE, _LINE_FEED = b'"\n'
NUMERIC_FIELD = re.compile(r'[\s"]*[-+]?[.,]?\d[\d.,eE+%-]*[\s"]*')
_MAGIC_PREFIXES = (b"\xef\xbb\xbf", b"x", b"\x1f", b"(")
"""At the start of its input, polars would take these for a byte-order mark or for zlib, gzip or zstd data."""

_LONG_ROW_ISSUE = DataIssue(
    None, "more fields than the header", "Quote values that hold the separator, such as a decimal comma in a CSV file."
)
_SHORT_ROW_ISSUE = DataIssue(
    None, "fewer fields than the header", "Check that the file is complete, and remove notes below the table."
)
_STRAY_QUOTE_ISSUE = DataIssue(
    None, "a quote that runs on into the next rows", 'Quote the whole value, and double each " in it.'
)


def parse_records(lines: Sequence[str], separator: str, strict: bool = False) -> Reader:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_RECORD_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


@dataclass(frozen=True)
class CsvParser:
    separator: str
    layout: ColumnLayout
    numeric_indices: list[int]
    min_field_count: int
    """The fields up to the header's last name. Every row has at least these."""
    header_field_count: int
    """The fields in the header. Any after these must be blank."""
    max_field_count: int
    """Exceeds `header_field_count` if the rows end with a separator."""

    def _has_balanced_quotes(self, block: bytes) -> bool:
        """Return whether every quote in `block` opens a field, closes one, or is doubled inside one."""
        codes = np.frombuffer(block, np.uint8)
        quote_offsets = np.flatnonzero(codes == _QUOTE)
        if len(quote_offsets) % 2:
            return False
        is_boundary = np.zeros(256, bool)
        is_boundary[[_QUOTE, _LINE_FEED, ord(self.separator)]] = True
        before_opening, after_closing = codes[quote_offsets[::2] - 1], codes[quote_offsets[1::2] + 1]
        return bool(is_boundary[before_opening].all() and is_boundary[after_closing].all())

    def find_unclosed_quote(self, block: bytes) -> int | None:
        if b'"' not in block or self._has_balanced_quotes(block):
            return None
        terminators = re.escape(self.separator) + r"\n"
        quoted_part = r'"[^"]*+(?:""[^"]*+)*+"'
        field = rf' *+(?:{quoted_part}|(?!"))[^{terminators}]*+[{terminators}]'
        complete_fields = re.match(f"(?:{field})*+".encode(), block)
        return complete_fields.end() if complete_fields and complete_fields.end() < len(block) else None

    def parse_block(self, block: bytes, first_location: int, is_last: bool) -> Batch:
        issues: list[DataIssue] = []
        if is_last:
            block, issues = self._strip_footer(block, first_location)
        if columns := self._parse_regular_block(block):
            row_count = len(next(iter(columns.values())))
            return build_batch(columns, self.layout, range(first_location, first_location + row_count), issues)
        return self._parse_irregular_block(block, first_location, issues)

    def _strip_footer(self, block: bytes, first_location: int) -> tuple[bytes, list[DataIssue]]:
        """Remove trailing blank rows, and report a last row whose label, such as "Total", occurs in no other row."""
        content_end = len(block.rstrip(b' \t\n"' + self.separator.encode()))
        block = block[: block.index(b"\n", content_end) + 1]
        last_line_offset = block.rfind(b"\n", 0, -1) + 1
        label = find_totals_label(next(parse_records([block[last_line_offset:].decode()], self.separator)))
        if not label or re.search(rf"\b{re.escape(label)}\b", block[:last_line_offset].decode()):
            return block, []
        location = first_location + block.count(b"\n", 0, last_line_offset)
        return block[:last_line_offset], [TOTALS_ROW_ISSUE.with_locations([location])]

    def _measure_regular_block(self, block: bytes) -> tuple[int, int] | None:
        """Return the row count and the field count, if every line is one record with the same allowed field count."""
        separator = self.separator.encode()
        skeleton = block.translate(None, bytes(set(range(256)) - {*separator, _QUOTE, _LINE_FEED}))
        if b'"' in skeleton:
            if not self._has_balanced_quotes(block):
                return None
            if b'"' in (skeleton := skeleton.replace(b'""', b"")):
                skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton)
        field_count = skeleton.find(b"\n") + 1
        if not self.min_field_count <= field_count <= self.max_field_count:
            return None
        row_count = len(skeleton) // field_count
        return (row_count, field_count) if skeleton == (separator * (field_count - 1) + b"\n") * row_count else None

    def _parse_regular_block(self, block: bytes) -> dict[int, pl.Series] | None:
        """Return the selected columns by index, or None if `block` is not regular."""
        if not (shape := self._measure_regular_block(block)):
            return None
        row_count, field_count = shape
        selected_indices = self.layout.get_indices()
        trailing_indices = list(range(self.header_field_count, field_count))
        needs_padding = block.startswith(_MAGIC_PREFIXES)
        scan = pl.scan_csv(
            b"\n" + block if needs_padding else block,
            has_header=False,
            separator=self.separator,
            schema={str(index): pl.String() for index in range(field_count)},
            skip_lines=int(needs_padding),
        )
        frame = scan.select(map(str, selected_indices + trailing_indices)).collect()
        columns = {int(column.name): column for column in frame}
        if frame.height != row_count or any(columns[index].count() for index in trailing_indices):
            return None
        return None if _may_have_blank_row([columns[index] for index in selected_indices]) else columns

    def _parse_irregular_block(self, block: bytes, first_location: int, issues: list[DataIssue]) -> Batch:
        lines = io.StringIO(block.decode()).readlines()
        if b'\\"' in block:
            lines = [self._convert_backslash_escapes(line) if '\\"' in line else line for line in lines]
        records, line_index = parse_records(lines, self.separator), 0
        selected_indices = self.layout.get_indices()
        rows, row_locations = [], []
        issue_locations: dict[DataIssue, list[int]] = {
            _STRAY_QUOTE_ISSUE: [],
            _LONG_ROW_ISSUE: [],
            _SHORT_ROW_ISSUE: [],
        }
        for cells in records:
            location = first_location + line_index
            if records.line_num - line_index > 1 and self._spans_several_rows(lines[line_index : records.line_num]):
                issue_locations[_STRAY_QUOTE_ISSUE].append(location)
            elif is_blank(cells):
                pass
            elif len(cells) < self.min_field_count:
                issue_locations[_SHORT_ROW_ISSUE].append(location)
            elif len(cells) > self.max_field_count or not is_blank(cells[self.header_field_count :]):
                issue_locations[_LONG_ROW_ISSUE].append(location)
            else:
                rows.append([cells[index] for index in selected_indices])
                row_locations.append(location)
            line_index = records.line_num
        issues += [issue.with_locations(locations) for issue, locations in issue_locations.items() if locations]
        columns = {
            index: pl.Series([row[position] for row in rows], dtype=pl.String)
            for position, index in enumerate(selected_indices)
        }
        return build_batch(columns, self.layout, np.array(row_locations, np.int64), issues)

    def _convert_backslash_escapes(self, line: str) -> str:
        """Spark writes a quote in a field as `\\"`. Return `line` with `""` instead, if only that is valid CSV."""
        separator = re.escape(self.separator)
        if re.fullmatch(rf'(?:(?:"(?:[^"]|"")*+"|[^"{separator}\n]*+)[{separator}\n])++', line):
            return line
        quoted_field = r'"(?:[^"\\]|\\.)*+"'
        if not re.fullmatch(rf'(?:(?:{quoted_field}|[^"{separator}\n]*+)[{separator}\n])++', line):
            return line
        return re.sub(quoted_field, lambda field: re.sub(r'\\(["\\])', _unescape_character, field[0]), line)

    def _spans_several_rows(self, lines: list[str]) -> bool:
        """Return whether the multi-line record in `lines` is more likely several rows between two stray quotes."""
        try:
            next(parse_records(lines, self.separator, strict=True))
        except csv.Error:
            return True
        return all(
            self.min_field_count <= len(cells) <= self.max_field_count
            and all(NUMERIC_FIELD.fullmatch(cells[index]) for index in self.numeric_indices)
            for cells in (lines[0].split(self.separator), lines[-1].split(self.separator))
        )


def _unescape_character(match: re.Match[str]) -> str:
    return '""' if match[1] == '"' else match[1]


def _may_have_blank_row(columns: list[pl.Series]) -> bool:
    """Return whether some row is null, empty or starts with whitespace in all of `columns`."""
    row_mask = None
    for column in columns:
        column_mask = (column < "!").fill_null(True)
        row_mask = column_mask if row_mask is None else row_mask & column_mask
        if not row_mask.any():
            return False
    return True
