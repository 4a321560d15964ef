"""Verifies a finished run, or a signed PDF alone, without reading the data."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rocreport.errors import ConfigError, RocreportError
from rocreport.messages import TEMPLATES, Message
from rocreport.results.reasons import get_reason
from rocreport.results.summary import Summary
from rocreport.storage.attachments import get_attached_summary
from rocreport.storage.comparison import list_altered_files
from rocreport.storage.manifest import SIGNED_PDF_FILE, check_format_version, hash_bytes
from rocreport.storage.migration import migrate_summary
from rocreport.storage.serialization import (
    FORMAT_FILES,
    SUMMARY_FILE,
    SavedRun,
    read_run,
    read_run_manifest,
    serialize_summary,
)
from rocreport.version import __version__
lazy from rocreport.signing.validation import Signature, inspect_pdf, load_trust_roots


@dataclass
class Verification:
    problems: list[str] = field(default_factory=list)
    """One sentence for each difference. Verification succeeded if there is none."""
    signatures: dict[str, list[Signature]] = field(default_factory=dict)
    """By file name."""
    saved_run: SavedRun | None = None
    summary: Summary | None = None
    digest: str | None = None


def require_pyhanko() -> None:
    if find_spec("pyhanko") is None:
        raise RocreportError("PDF signatures require the module pyhanko: pip install 'rocreport[sign]'")


def verify_run(directory: Path, trust_files: Sequence[Path] = ()) -> Verification:
    """Check the checksums, the digest and any signed PDF. With `trust_files`, a trusted signature is required."""
    signed_files = _list_signed_files(directory)
    verification = Verification(list_altered_files(directory, ignored={file.name for file in signed_files}))
    if verification.problems:
        return verification
    saved = read_run(directory)
    verification.saved_run, verification.summary, verification.digest = saved, saved.result.summary, saved.result.digest
    verification.problems += _iter_inconsistencies(saved)
    for file in signed_files:
        if _is_update_of(file.read_bytes(), saved.manifest.outputs.get(FORMAT_FILES["pdf"])):
            _check_signatures(file, trust_files, verification, requires_trust=bool(trust_files))
        else:
            verification.problems.append(f"{file.name} is not a signed copy of this run's report.pdf.")
    if trust_files and not signed_files:
        verification.problems.append("It holds no signed PDF.")
    return verification


def verify_pdf(file: Path, trust_files: Sequence[Path]) -> Verification:
    """Check that `file` has signatures, all intact and trusted, and read the summary embedded in it."""
    verification = Verification()
    attachments = _check_signatures(file, trust_files, verification, requires_trust=True)
    if verification.problems:
        return verification
    if (content := get_attached_summary(attachments)) is None:
        verification.problems.append(f"{file.name}: It holds no summary.json that matches its embedded checksums.")
        return verification
    stored = json.loads(content)
    check_format_version(stored["format_version"], file)
    verification.summary = Summary.model_validate(migrate_summary(stored, stored["format_version"]))
    verification.digest = stored["digest"]
    return verification


def _list_signed_files(directory: Path) -> list[Path]:
    """Return report-signed.pdf if it exists, and report.pdf if another program appended a signature to it."""
    files = [directory / SIGNED_PDF_FILE] if (directory / SIGNED_PDF_FILE).is_file() else []
    report_file = directory / FORMAT_FILES["pdf"]
    if report_file.is_file() and b"/ByteRange" in (content := report_file.read_bytes()):
        checksum = read_run_manifest(directory).outputs.get(report_file.name)
        if hash_bytes(content) != checksum and _is_update_of(content, checksum):
            files.insert(0, report_file)
    return files


def _is_update_of(pdf: bytes, checksum: str | None) -> bool:
    """Return whether a revision of `pdf` has the SHA-256 `checksum`."""
    revision_ends = {end for match in re.finditer(rb"%%EOF\n?", pdf) for end in (match.end(), match.end() - 1)}
    return any(hash_bytes(pdf[:end]) == checksum for end in revision_ends)


def _check_signatures(
    file: Path, trust_files: Sequence[Path], verification: Verification, *, requires_trust: bool
) -> dict[str, bytes]:
    """Add the signatures and the problems of `file` to `verification`, and return the file's attachments."""
    require_pyhanko()
    try:
        content = file.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    inspection = inspect_pdf(content, load_trust_roots(trust_files))
    problems = list(inspection.problems)
    if not problems and not inspection.signatures:
        problems.append("It has no signature.")
    if not problems and requires_trust:
        problems += [
            f"The signer {signature.signer} (issuer: {signature.issuer}) is not trusted: the certificate was not "
            "valid for signing at that time, or no --trust file leads to it."
            for signature in inspection.signatures
            if not signature.is_trusted
        ]
    verification.problems += [f"{file.name}: {problem}" for problem in problems]
    verification.signatures[file.name] = inspection.signatures
    return inspection.attachments


def _iter_inconsistencies(saved: SavedRun) -> Iterator[str]:
    """Yield a sentence for each stored value that contradicts what the digest covers."""
    result, manifest = saved.result, saved.manifest
    stored_summary = json.loads(saved.data_files[SUMMARY_FILE])
    if not result.digest == manifest.digest == stored_summary.get("digest"):
        yield "The results and settings do not give the digest that the manifest states."
        return
    if manifest.inputs != {dataset.name: dataset.inputs for dataset in result.summary.datasets}:
        yield "The manifest's inputs are not those that the digest covers."
    if manifest.format_version > 1 and manifest.baseline_digest != result.summary.baseline_digest:
        yield "The manifest's baseline is not the one that the digest covers."
    if manifest.versions.get("rocreport") != __version__ or manifest.format_version == 1:
        return  # Another release may word its messages differently.
    if stored_summary != json.loads(serialize_summary(result)) or not _has_matching_english(stored_summary):
        yield "summary.json holds text that its codes do not give."
    for name, table in result.tables.items():
        if "reason" in table.columns:
            rows = table.select("reason", "reason_code", "reason_params").unique().iter_rows(named=True)
            if not all(_is_english_of(get_reason(row), row["reason"]) for row in rows):
                yield f"{name}.parquet holds a reason that its code does not give."


def _has_matching_english(value: Any) -> bool:
    """Return whether each stored message within a JSON `value` has the English of its code."""
    if isinstance(value, dict) and {"code", "params", "message"} <= value.keys():
        return _is_english_of(Message.from_json(value["code"], value["params"]), value["message"])
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(map(_has_matching_english, children))


def _is_english_of(message: Message | None, english: str | None) -> bool:
    if message is None:
        return english is None
    return message.code not in TEMPLATES or message.format_text() == english
