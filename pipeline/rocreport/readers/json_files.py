"""JSON Lines, with one object on each line, and a JSON array of objects."""

import json
from codecs import BOM_UTF8
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from polars.exceptions import PolarsError

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import Batch, InputFile, ReadOptions, Split
from rocreport.readers.columns import ColumnLayout, build_batch, resolve_layout
from rocreport.readers.frames import EmptySplit, InMemorySplit
from rocreport.readers.nested import format_json_value
from rocreport.readers.text_blocks import count_lines, open_text_split, reject_long_lines
from rocreport.readers.text_files import HEAD_BYTES, TextFile

_INVALID_LINE_ISSUE = DataIssue(None, "text that is not one JSON object", "Write one complete object on each line.")


def _parse_object(line: bytes) -> dict[str, Any] | None:
    """Return the JSON object in `line`, or None if it holds anything else."""
    try:
        value = json.loads(line, parse_constant=str)
        if b"\\u" in line:
            json.dumps(value, ensure_ascii=False).encode()  # Raises on an unpaired surrogate.
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _build_columns(rows: Collection[dict[str, Any]], keys: Mapping[int, str]) -> dict[int, pl.Series]:
    return {
        index: pl.Series([format_json_value(row.get(key)) for row in rows], dtype=pl.String)
        for index, key in keys.items()
    }


@dataclass(frozen=True)
class JsonLinesParser:
    keys: Mapping[int, str]
    """The object key at each header index in `layout`."""
    layout: ColumnLayout

    def find_unclosed_quote(self, block: bytes) -> None:
        return None

    def parse_block(self, block: bytes, first_location: int, is_last: bool) -> Batch:
        try:
            frame = pl.read_ndjson(block, schema=dict.fromkeys(self.keys.values(), pl.String))
        except PolarsError:
            return self._parse_each_line(block, first_location)
        if frame.height != count_lines(block):
            return self._parse_each_line(block, first_location)
        columns = dict(zip(self.keys, frame, strict=True))
        return build_batch(columns, self.layout, range(first_location, first_location + frame.height))

    def _parse_each_line(self, block: bytes, first_location: int) -> Batch:
        """The slow path, for blank lines, invalid lines and the NaN that Python writes."""
        lines = enumerate(block.split(b"\n"), first_location)
        parsed_lines = {location: _parse_object(line) for location, line in lines if line.strip()}
        rows = {location: row for location, row in parsed_lines.items() if row is not None}
        columns = _build_columns(rows.values(), self.keys)
        invalid_locations = parsed_lines.keys() - rows.keys()
        issues = [_INVALID_LINE_ISSUE.with_locations(invalid_locations)] if invalid_locations else []
        return build_batch(columns, self.layout, np.array(list(rows), np.int64), issues)


def _read_array(text: TextFile, options: ReadOptions, location_offset: int) -> Split:
    """Load a JSON array whole. Element n, from 1, has the location `location_offset + n`."""
    content = text.decode_chunk(b"".join(text.iter_chunks(0, None, HEAD_BYTES))).lstrip("\ufeff")
    advice = "Write one array of objects, or one object on each line."
    try:
        rows = json.loads(content, parse_constant=str)
        if not rows:
            return EmptySplit()
        if invalid_rows := [
            number for number, row in enumerate(rows, location_offset + 1) if not isinstance(row, dict)
        ]:
            description = (
                f"element {invalid_rows[0] - location_offset} of the array in {text.file.name} is not an object"
            )
            raise FatalReadError(DataIssue(None, description, advice))
        header = list(dict.fromkeys(key for row in rows for key in row))
        layout = resolve_layout(header, options)
        columns = _build_columns(rows, {index: header[index] for index in layout.get_indices()})
    except (ValueError, RecursionError) as error:
        location = f" (line {error.lineno}, column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
        raise FatalReadError(DataIssue(None, f"{text.file.name} is not valid JSON{location}", advice)) from None
    return InMemorySplit(build_batch(columns, layout, range(location_offset + 1, location_offset + 1 + len(rows))))


def open_json(file: InputFile, options: ReadOptions, location_offset: int) -> Split:
    text = TextFile(file, options.encoding)
    head_lines = text.read_head_lines()
    if not (first_byte := b"".join(head_lines).removeprefix(BOM_UTF8).lstrip()[:1]):
        return text.open_empty_file()
    if first_byte == b"[":
        return _read_array(text, options, location_offset)
    reject_long_lines(head_lines, location_offset)
    head_objects = (_parse_object(text.decode_chunk(line).encode()) for line in head_lines)
    header = list(dict.fromkeys(key for head_object in head_objects for key in head_object or ()))
    if not header:
        description = f"no line at the top of {file.name} is a JSON object"
        raise FatalReadError(DataIssue(None, description, _INVALID_LINE_ISSUE.advice))
    layout = resolve_layout(header, options)
    parser = JsonLinesParser({index: header[index] for index in layout.get_indices()}, layout)
    return open_text_split(text, parser, head_lines, 0, location_offset)
