"""Writes the index of several runs."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rocreport.errors import ConfigError
from rocreport.report.index_page import CSV_SCHEMA, INDEX_FILES, IndexOptions, render_index
from rocreport.results.run_status import RunStatus
from rocreport.storage.filesystem import lock_directory, replace_file, translate_write_errors
from rocreport.storage.manifest import hash_bytes, hash_file
from rocreport.storage.output_directory import check_output_directory
from rocreport.storage.run_status import read_run_status

_PDF_CHECKSUMS_FILE = ".index.pdf.sha256"
"""Identifies the PDF that `index` wrote, whose metadata is compressed. A signed copy has another checksum."""
_TEXT_MARKERS = {
    INDEX_FILES["html"]: b'<meta name="generator" content="rocreport ',
    INDEX_FILES["csv"]: ",".join(CSV_SCHEMA.names()[:5]).encode(),
}
"""Bytes that identify each text file as one that `index` wrote."""


def write_index(
    directories: Sequence[Path], formats: Collection[str], options: IndexOptions, max_age_days: int | None = None
) -> tuple[list[RunStatus], list[str]]:
    """Write index.csv, and the page in each of `formats`, for the runs in `directories`.

    Returns each distinct directory's status, and the names of the files written. An earlier index's page in another
    format is removed, so that it cannot show an old status.
    """
    output_directory = options.output_directory
    check_output_directory(output_directory, [])
    earlier_files = _list_earlier_files(output_directory, [INDEX_FILES[name] for name in (*formats, "csv")])
    # `index out/* --out out` also matches the earlier index's files.
    index_paths = {output_directory.resolve() / name for name in (*earlier_files, _PDF_CHECKSUMS_FILE)}
    distinct_directories = {directory.resolve(): directory for directory in directories}
    runs = [
        read_run_status(directory, options.as_of, max_age_days)
        for resolved, directory in distinct_directories.items()
        if resolved not in index_paths
    ]
    if not runs:
        raise ConfigError("No run directory was given.")
    files = render_index(runs, formats, options)
    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(output_directory):
            if pdf_content := files.get(INDEX_FILES["pdf"]):
                _record_pdf_checksum(output_directory, pdf_content)
            for name, content in files.items():
                replace_file(output_directory / name, content)
            for name in set(earlier_files) - files.keys():
                (output_directory / name).unlink(missing_ok=True)
    return runs, list(files)


def _record_pdf_checksum(output_directory: Path, content: bytes) -> None:
    """Record the checksums of `content` and of the PDF that it replaces, so that a kill leaves either one known."""
    path = output_directory / INDEX_FILES["pdf"]
    checksums = [hash_bytes(content), *([hash_file(path)] if path.is_file() else [])]
    replace_file(output_directory / _PDF_CHECKSUMS_FILE, "\n".join(checksums).encode())


def _is_index_file(path: Path) -> bool:
    if path.name in _TEXT_MARKERS:
        return _TEXT_MARKERS[path.name] in path.read_bytes()
    checksums_file = path.with_name(_PDF_CHECKSUMS_FILE)
    return checksums_file.is_file() and hash_file(path).encode() in checksums_file.read_bytes().split()


def _list_earlier_files(output_directory: Path, names_to_write: Collection[str]) -> list[str]:
    """Return the files of an earlier index. Raises if another file, or a signed PDF, would be overwritten."""
    earlier_files = []
    for name in INDEX_FILES.values():
        path = output_directory / name
        if path.is_file() and _is_index_file(path):
            earlier_files.append(name)
        elif path.exists() and name in names_to_write:
            raise ConfigError(f"{path} is signed, or `index` did not write it. Move it, or choose another --out.")
    return earlier_files
