"""The files embedded in a report's PDF, which make a signed copy verifiable without its directory."""

from collections.abc import Mapping

from rocreport.storage.manifest import hash_bytes
from rocreport.storage.serialization import SUMMARY_FILE

CHECKSUMS_FILE = "SHA256SUMS"


def build_attachments(data_files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return summary.json, and the checksums of all `data_files` in the format of `sha256sum`."""
    checksums = "".join(f"{hash_bytes(data_files[name])}  {name}\n" for name in sorted(data_files))
    return {SUMMARY_FILE: data_files[SUMMARY_FILE], CHECKSUMS_FILE: checksums.encode()}


def get_attached_summary(attachments: Mapping[str, bytes]) -> bytes | None:
    """Return the summary.json among `attachments` if the attached checksums list it."""
    summary = attachments.get(SUMMARY_FILE, b"")
    expected_line = f"{hash_bytes(summary)}  {SUMMARY_FILE}".encode()
    return summary if expected_line in attachments.get(CHECKSUMS_FILE, b"").splitlines() else None
