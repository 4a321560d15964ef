"""Split a text file into blocks of complete records, in UTF-8 with LF line endings."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import Batch, BatchReader
from rocreport.readers.text_files import LONG_RECORD_ISSUE, MAX_RECORD_BYTES, TextFile, find_last_line_end

_MAX_BLOCK_BYTES = 1 << 25
_BLANK_ROWS = re.compile(rb'[ \t\r\n,;|"]+')
"""A chunk of only these bytes joins the preceding block, so that the last block contains the last data row."""
_LINE_ENDING = re.compile(rb"[\r\n]")
_UNCLOSED_QUOTE_ISSUE = DataIssue(None, "a quote that is never closed", "Close it, or remove it.")


def normalize_line_endings(data: bytes) -> bytes:
    """Return `data` with LF line endings, and with a final one."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def count_lines(data: bytes) -> int:
    """Three times as fast as `bytes.count`, and releases the GIL."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


class BlockParser(Protocol):
    """The record syntax of a text format."""

    def find_unclosed_quote(self, block: bytes) -> int | None:
        """If `block` ends inside a record, return the offset of the field whose quote is still open."""

    def parse_block(self, block: bytes, first_location: int, is_last: bool) -> Batch:
        """Parse complete records whose first line has `first_location`. `is_last` marks the file's last block."""


@dataclass(frozen=True)
class TextSplit:
    """The records of `text` from `start_offset` to `stop_offset`, or to the end if that is None."""

    text: TextFile
    parser: BlockParser
    row_count: int
    mean_line_bytes: int
    first_location: int
    start_offset: int
    stop_offset: int | None = None

    def _iter_blocks(self, max_rows: int) -> Iterator[tuple[TextSplit, bytes]]:
        """Yield each block of about `max_rows` lines, as a split and as normalized bytes."""
        offset, location, remainder = self.start_offset, self.first_location, b""
        chunks = self.text.iter_chunks(offset, self.stop_offset, min(max_rows * self.mean_line_bytes, _MAX_BLOCK_BYTES))
        next_chunk = next(chunks, b"")
        while next_chunk:
            raw, next_chunk = remainder + next_chunk, next(chunks, b"")
            while next_chunk and _BLANK_ROWS.fullmatch(next_chunk) and len(raw) < 2 * _MAX_BLOCK_BYTES:
                raw, next_chunk = raw + next_chunk, next(chunks, b"")
            if len(raw) > MAX_RECORD_BYTES and not _LINE_ENDING.search(raw, 0, MAX_RECORD_BYTES):
                raise FatalReadError(LONG_RECORD_ISSUE.with_locations([location]))
            byte_count, block = self._take_complete_records(raw, location, is_last=not next_chunk)
            if byte_count:
                line_count = count_lines(block)
                stop_offset = offset + byte_count if next_chunk else self.stop_offset
                bounds = {"first_location": location, "start_offset": offset, "stop_offset": stop_offset}
                yield replace(self, row_count=line_count, **bounds), block  # type: ignore[arg-type]
                offset, location = offset + byte_count, location + line_count
            elif len(raw) > 2 * MAX_RECORD_BYTES:
                raise FatalReadError(LONG_RECORD_ISSUE.with_locations([location]))
            remainder = raw[byte_count:]

    def _take_complete_records(self, raw: bytes, first_location: int, is_last: bool) -> tuple[int, bytes]:
        """Return the length of the longest prefix of complete records in `raw`, and its normalized bytes."""
        byte_count = len(raw) if is_last else find_last_line_end(raw)
        block = normalize_line_endings(raw[:byte_count])
        while byte_count and (quote_offset := self.parser.find_unclosed_quote(block)) is not None:
            line_index = block.count(b"\n", 0, quote_offset)
            if is_last or len(block) - quote_offset > MAX_RECORD_BYTES:
                raise FatalReadError(_UNCLOSED_QUOTE_ISSUE.with_locations([first_location + line_index]))
            byte_count = sum(map(len, raw.splitlines(keepends=True)[:line_index]))
            block = normalize_line_endings(raw[:byte_count])
        return byte_count, block

    def split_rows(self, max_rows: int) -> list[TextSplit]:
        splits: list[TextSplit] = []
        for split, _ in self._iter_blocks(max_rows):
            if splits and (row_count := splits[-1].row_count + split.row_count) <= max_rows:
                splits[-1] = replace(splits[-1], row_count=row_count, stop_offset=split.stop_offset)
            else:
                splits.append(split)
        return splits

    def iter_batch_readers(self, max_rows: int) -> Iterator[BatchReader]:
        for split, block in self._iter_blocks(max_rows):
            yield split.row_count, partial(split._parse_block, block)

    def _parse_block(self, block: bytes) -> Batch:
        if not block.isascii():
            self.text.decode_chunk(block)  # Validates the unused columns too.
        return self.parser.parse_block(block, self.first_location, self.stop_offset is None)


def reject_long_lines(head_lines: list[bytes], location_offset: int) -> None:
    for line_number, line in enumerate(head_lines, 1):
        if len(line) > MAX_RECORD_BYTES:
            raise FatalReadError(LONG_RECORD_ISSUE.with_locations([location_offset + line_number]))


def open_text_split(
    text: TextFile, parser: BlockParser, head_lines: list[bytes], skipped_line_count: int, location_offset: int
) -> TextSplit:
    """Return the records of `text` after its first `skipped_line_count` lines. `head_lines` gives the row estimate."""
    data_lines = head_lines[skipped_line_count:]
    mean_line_bytes = max(sum(map(len, data_lines)) // max(len(data_lines), 1), 1)
    bom_bytes = len(BOM_UTF8) if head_lines[0].startswith(BOM_UTF8) else 0
    return TextSplit(
        text,
        parser,
        row_count=text.estimate_size() // mean_line_bytes,
        mean_line_bytes=mean_line_bytes,
        first_location=location_offset + skipped_line_count + 1,
        start_offset=sum(map(len, head_lines[:skipped_line_count])) or bom_bytes,
    )
