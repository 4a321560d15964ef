"""Open a CSV or TSV file: detect its separator and header, and configure the block parser."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import InputFile, ReadOptions, Split
from rocreport.readers.columns import resolve_layout
from rocreport.readers.csv_parser import CsvParser, is_blank, parse_records
from rocreport.readers.header import MAX_HEADER_LINES, select_header
from rocreport.readers.row_names import has_row_names
from rocreport.readers.text_blocks import open_text_split, reject_long_lines
from rocreport.readers.text_files import TextFile

# A one-column header gets the first of these, so that a decimal comma does not split the values below it.
_SEPARATORS = ";,\t|"


def _iter_header_candidates(lines: list[str], options: ReadOptions) -> Iterator[tuple[tuple[str, int], list[str]]]:
    """Yield ((separator, line count up to the header's end), cells) for each line and separator."""
    for line_index in range(min(len(lines), MAX_HEADER_LINES)):
        for separator in options.separator or _SEPARATORS:
            records = parse_records(lines[line_index : line_index + MAX_HEADER_LINES], separator)
            cells = next(records)
            line_count = line_index + records.line_num
            # Without column names to match, a line is a title if the record below it has fewer fields.
            if options.column_names or len(next(records, cells)) >= len(cells) - 1:
                yield (separator, line_count), cells


def _detect_separator(lines: list[str], options: ReadOptions) -> str:
    """Return the separator that splits the first row of a file without a header into `options.header`."""
    lines = list(dropwhile(str.isspace, lines))
    field_count = len(options.header)
    first_rows = {separator: next(parse_records(lines, separator)) for separator in options.separator or _SEPARATORS}
    separators = [key for key, row in first_rows.items() if len(row) >= field_count and is_blank(row[field_count:])]
    if not separators:
        description = (
            f"`header` has {field_count} names, but the first row has {max(map(len, first_rows.values()))} fields"
        )
        raise FatalReadError(DataIssue(None, description, "Name every column, and check `separator`."))
    if len(separators) > 1 and field_count > 1:
        description = f"the first row has {field_count} fields with each of {', '.join(map(repr, separators))}"
        raise FatalReadError(DataIssue(None, description, "Set `separator`."))
    return separators[0]


def open_delimited(file: InputFile, options: ReadOptions, location_offset: int) -> Split:
    text = TextFile(file, options.encoding)
    head_lines = text.read_head_lines()
    reject_long_lines(head_lines, location_offset)
    lines = [text.decode_chunk(line).lstrip("\ufeff") for line in head_lines[: 3 * MAX_HEADER_LINES]]
    if is_blank(lines):
        return text.open_empty_file()
    if "\0" in lines[0]:
        raise text.build_encoding_error()
    header: Sequence[str]
    if options.header:
        separator, skipped_line_count, header = _detect_separator(lines, options), 0, options.header
    else:
        (separator, skipped_line_count), header = select_header(_iter_header_candidates(lines, options), options)
    layout = resolve_layout(header, options, may_be_data=not options.header)
    data_lines = list(dropwhile(str.isspace, lines[skipped_line_count:]))
    rows = [cells for cells in islice(parse_records(data_lines, separator), MAX_HEADER_LINES) if not is_blank(cells)]
    numeric_indices = layout.get_indices(options.numeric_columns.difference(layout.paths))
    if rows and not options.header and has_row_names(rows, data_lines[0], separator, len(header), numeric_indices):
        header = ["", *header]
        layout, numeric_indices = resolve_layout(header, options), [index + 1 for index in numeric_indices]
    first_row = rows[0] if rows else []
    has_trailing_separator = is_blank(first_row[len(header) :])
    parser = CsvParser(
        separator,
        layout,
        numeric_indices=numeric_indices,
        min_field_count=max((index + 1 for index, cell in enumerate(header) if cell.strip()), default=0),
        header_field_count=len(header),
        max_field_count=max(len(header), len(first_row) if has_trailing_separator else 0),
    )
    return open_text_split(text, parser, head_lines, skipped_line_count, location_offset)
