"""A text file as a stream of UTF-8 bytes, whatever its compression and encoding."""

import codecs
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any, BinaryIO
lazy from compression.zstd import ZstdError

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.base import InputFile
from rocreport.readers.frames import EmptySplit

HEAD_BYTES = 1 << 18
MAX_RECORD_BYTES = 1 << 24
LONG_RECORD_ISSUE = DataIssue(None, "more than 16 MB of text", "Check that the extension names the file's format.")
COMPRESSION_MODULES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "lzma"}
"""The module of the package `compression` for each extension."""
_MIN_HEAD_LINES = 20
_COMPRESSION_SAMPLE_BYTES = 1 << 23


@dataclass
class _Decoder:
    """A position in a text that can only be read from its start."""

    chunks: Generator[bytes]
    offset: int = 0
    """The offset of `buffer`."""
    buffer: bytes = b""


@dataclass(frozen=True)
class TextFile:
    """Offsets count the bytes of the text after decompression and transcoding to UTF-8."""

    file: InputFile
    encoding: str
    _suspended_decoders: list[_Decoder] = field(default_factory=list, compare=False, repr=False)
    """The decoder of the last split, if any. The next split resumes it, where it would otherwise start from byte 0."""

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFile, (self.file, self.encoding)

    @property
    def compression(self) -> str | None:
        return COMPRESSION_MODULES.get(PurePosixPath(self.file.name).suffix.lower())

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def _decompress_stream(self, raw_stream: BinaryIO) -> Any:
        if not self.compression:
            return nullcontext(raw_stream)
        return import_module(f"compression.{self.compression}").open(raw_stream)

    def iter_chunks(self, start_offset: int, stop_offset: int | None, chunk_bytes: int) -> Generator[bytes]:
        """Yield the text from `start_offset` to `stop_offset`, or to its end, in chunks of about `chunk_bytes`."""
        if self.compression or not self.is_utf8:
            yield from self._iter_decoded_range(start_offset, stop_offset, chunk_bytes)
            return
        with self.file.open_stream() as stream:
            offset = stream.seek(start_offset)
            while offset != stop_offset:
                byte_count = _extend_to_line_end(stream, chunk_bytes)
                if not (
                    chunk := stream.read(byte_count if stop_offset is None else min(byte_count, stop_offset - offset))
                ):
                    return
                offset += len(chunk)
                yield chunk

    def _iter_decoded_range(self, start_offset: int, stop_offset: int | None, chunk_bytes: int) -> Iterator[bytes]:
        try:
            decoder = self._suspended_decoders.pop()
        except IndexError:
            decoder = None
        if decoder is None or decoder.offset > start_offset:
            decoder = _Decoder(self._iter_decoded_chunks(chunk_bytes))
        while decoder.offset != stop_offset:
            if not (chunk := decoder.buffer or next(decoder.chunks, b"")):
                return
            chunk_offset = decoder.offset
            byte_count = len(chunk) if stop_offset is None else min(len(chunk), stop_offset - chunk_offset)
            decoder.offset, decoder.buffer = chunk_offset + byte_count, chunk[byte_count:]
            if decoder.offset > start_offset:
                yield chunk[max(start_offset - chunk_offset, 0) : byte_count]
        self._suspended_decoders.append(decoder)

    def _iter_decoded_chunks(self, chunk_bytes: int) -> Generator[bytes]:
        with (
            self.file.open_stream() as raw_stream,
            self._translate_errors(),
            self._decompress_stream(raw_stream) as stream,
        ):
            chunks = iter(partial(stream.read, chunk_bytes), b"")
            yield from chunks if self.is_utf8 else map(str.encode, codecs.iterdecode(chunks, self.encoding))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self.build_encoding_error() from error
        except (OSError, EOFError, zlib.error, lzma.LZMAError, ZstdError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            advice = f"Check that it is complete, and compressed with {self.compression} as its extension says."
            raise FatalReadError(DataIssue(None, f"{self.file.name} is damaged or cut short", advice)) from error

    def build_encoding_error(self) -> FatalReadError:
        advice = "Set `encoding` to the one that it was saved in, such as cp1252, cp932 or utf-16."
        return FatalReadError(DataIssue(None, f"{self.file.name} is not {self.encoding} text", advice))

    def decode_chunk(self, chunk: bytes) -> str:
        with self._translate_errors():
            return chunk.decode()

    def read_head_lines(self) -> list[bytes]:
        """Return the complete lines in about the first `HEAD_BYTES`, with their original line endings."""
        head, line_count = b"", 0
        with closing(self.iter_chunks(0, None, HEAD_BYTES)) as chunks:
            for chunk in chunks:
                head += chunk
                line_count += max(chunk.count(b"\n"), chunk.count(b"\r"))
                has_enough_lines = len(head) >= HEAD_BYTES and line_count > _MIN_HEAD_LINES
                if has_enough_lines or len(head) > MAX_RECORD_BYTES:
                    head = head[: find_last_line_end(head) or None]
                    break
        return head.splitlines(keepends=True)

    def estimate_size(self) -> int:
        """Return the text's size in bytes, extrapolated from a sample if the file is compressed."""
        file_size = self.file.local_path.stat().st_size
        if not self.compression:
            return file_size
        with (
            self.file.open_stream() as raw_stream,
            self._translate_errors(),
            self._decompress_stream(raw_stream) as stream,
        ):
            return file_size * len(stream.read(_COMPRESSION_SAMPLE_BYTES)) // max(raw_stream.tell(), 1)

    def open_empty_file(self) -> EmptySplit:
        """Spark and Hadoop write an empty `part-*` file for a partition without rows. Any other is a failed export."""
        if not re.match(r"part-(\w-)?\d+", PurePosixPath(self.file.name).name):
            raise FatalReadError(DataIssue(None, f"{self.file.name} is empty", "Check the job that writes it."))
        return EmptySplit()


def _extend_to_line_end(stream: BinaryIO, byte_count: int) -> int:
    """Return `byte_count` plus the rest of the line that it ends in. Whole lines are parsed without a copy."""
    offset = stream.tell()
    stream.seek(offset + byte_count)
    byte_count += len(stream.readline(HEAD_BYTES))
    stream.seek(offset)
    return byte_count


def find_last_line_end(data: bytes) -> int:
    """Return the offset after the last line ending, or 0. A final CR may be half of a CRLF, so it does not count."""
    return (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
