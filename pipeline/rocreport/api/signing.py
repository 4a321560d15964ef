"""Signs a finished run's PDF."""

from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

from rocreport.api.verification import require_pyhanko, verify_run
from rocreport.errors import ConfigError, RocreportError
from rocreport.storage.filesystem import copy_permissions, lock_directory, replace_file, translate_write_errors
from rocreport.storage.manifest import SIGNED_PDF_FILE
from rocreport.storage.serialization import FORMAT_FILES, SUMMARY_FILE, SavedRun, read_run_manifest
from rocreport.text import normalize_text
lazy from rocreport.report.signature_appearance import render_signature_appearance
lazy from rocreport.signing.signer import SignatureField, add_signature, list_signature_fields, load_signer
lazy from rocreport.signing.validation import inspect_pdf


def sign_run(directory: Path, role: str, key_file: Path, get_passphrase: Callable[[], str]) -> SavedRun:
    """Add the signature of `role` to report-signed.pdf in `directory`, which starts as a copy of report.pdf.

    Refuses a run that does not verify. `get_passphrase` is called only if `key_file` is encrypted.
    """
    require_pyhanko()
    verification = verify_run(directory)
    if verification.problems or verification.saved_run is None:
        raise RocreportError(" ".join([f"{directory} does not verify, so it was not signed:", *verification.problems]))
    saved, unsigned_file = verification.saved_run, directory / FORMAT_FILES["pdf"]
    if unsigned_file.name not in saved.manifest.outputs or SUMMARY_FILE not in _list_attachments(unsigned_file):
        raise ConfigError(
            f"{directory} holds no report.pdf with an embedded summary. "
            f"Write one with: rocreport render {directory} --out {directory} --format html,pdf"
        )
    roles = saved.result.config.report.signer_roles
    role = _resolve_role(role, roles)
    signer = load_signer(key_file, get_passphrase)

    signed_file = directory / SIGNED_PDF_FILE
    with translate_write_errors(signed_file), lock_directory(directory):
        if read_run_manifest(directory) != saved.manifest:
            raise RocreportError(f"Another run replaced {directory} meanwhile, so it was not signed.")
        source_file = signed_file if signed_file.exists() else unsigned_file
        pdf = source_file.read_bytes()
        field = _select_field(list_signature_fields(pdf), role, roles)
        language, today = saved.result.config.report.language, date.today()  # noqa: DTZ011
        signed_pdf = add_signature(
            pdf,
            field,
            signer,
            lambda name: render_signature_appearance(name, today, field.width, field.height, language),
        )
        replace_file(signed_file, signed_pdf)
        copy_permissions(source_file, signed_file)
    return saved


def _list_attachments(file: Path) -> list[str]:
    return list(inspect_pdf(file.read_bytes()).attachments)


def _resolve_role(requested: str, roles: Sequence[str]) -> str:
    for role in roles:
        if normalize_text(role) == normalize_text(requested):
            return role
    listed = ", ".join(f"`{role}`" for role in roles) or "none, because `report.sign_off` is empty"
    raise ConfigError(f"--role: the report has no role `{requested}`. Its roles are {listed}.")


def _select_field(fields: Sequence[SignatureField], role: str, roles: Sequence[str]) -> SignatureField:
    """Return an unsigned field of `role`, or a new invisible one if a house template has no area for it."""
    role_fields = [field for field in fields if field.role == role]
    if not role_fields:
        return SignatureField(f"signature-{roles.index(role) + 1}", role, is_signed=False, width=0, height=0)
    if unsigned := [field for field in role_fields if not field.is_signed]:
        return unsigned[0]
    raise ConfigError(f"--role: `{role}` has already signed {SIGNED_PDF_FILE}.")
