"""Select a file's reader by its extension."""

from collections.abc import Callable
from dataclasses import replace

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.arrow_ipc import open_arrow
from rocreport.readers.base import InputFile, ReadOptions, Split
from rocreport.readers.delimited import open_delimited
from rocreport.readers.excel import open_excel
from rocreport.readers.hive import parse_partition_values
from rocreport.readers.json_files import open_json
from rocreport.readers.parquet import open_parquet
from rocreport.readers.text_files import COMPRESSION_MODULES

Reader = Callable[[InputFile, ReadOptions, int], Split]
"""Opens a file. Line or row n of the file gets the location n plus the third argument."""

_COMPRESSIONS = ("", *COMPRESSION_MODULES)
READERS: dict[str, Reader] = {
    **{text + suffix: open_delimited for text in (".csv", ".tsv", ".txt", ".tab") for suffix in _COMPRESSIONS},
    **{text + suffix: open_json for text in (".jsonl", ".ndjson", ".json") for suffix in _COMPRESSIONS},
    **dict.fromkeys([".parquet", ".pq", ".parq"], open_parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], open_arrow),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_excel),
}
TEXT_READERS = (open_delimited, open_json)
_SIGNATURES = {
    b"PAR1": ("Parquet", (".parquet", ".pq", ".parq")),
    b"ARROW1": ("Arrow", (".arrow", ".arrows", ".feather", ".ipc")),
    b"\x1f\x8b": ("gzip", (".gz",)),
    b"\x28\xb5\x2f\xfd": ("Zstandard", (".zst", ".zstd")),
}
"""By a file's first bytes: its format, and the extensions of that format."""


def has_data_extension(file_name: str) -> bool:
    return file_name.lower().endswith(tuple(READERS))


def get_reader(file_name: str) -> Reader:
    for extension, reader in READERS.items():
        if file_name.lower().endswith(extension):
            return reader
    advice = "Use .csv, .tsv, .jsonl (each also with .gz, .zst, .bz2 or .xz), .parquet, .arrow or .xlsx."
    raise FatalReadError(DataIssue(None, f"the extension of {file_name} names no format that can be read", advice))


def open_file(file: InputFile, options: ReadOptions, location_offset: int = 0) -> Split:
    """Open `file` with the reader for its extension. Its Hive partitions provide the columns that it lacks."""
    options = replace(options, partition_values=parse_partition_values(file.name))
    reader = get_reader(file.name)
    try:
        return reader(file, options, location_offset)
    except FatalReadError:
        _reject_other_format(file)
        raise


def _reject_other_format(file: InputFile) -> None:
    """Raise `FatalReadError` if the first bytes of `file` show that it is encrypted, or has the wrong extension."""
    with file.open_stream() as stream:
        head = stream.read(8)
    if head.startswith(b"PARE"):
        raise FatalReadError(DataIssue(None, f"{file.name} is encrypted", "Decrypt it first."))
    for signature, (format_name, extensions) in _SIGNATURES.items():
        if head.startswith(signature) and not file.name.lower().endswith(extensions):
            advice = f"End its name with {extensions[0]}."
            raise FatalReadError(DataIssue(None, f"{file.name} holds {format_name} data", advice))
