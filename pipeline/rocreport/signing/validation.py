"""Validates the signatures of a PDF, and reads the files embedded in it."""

# mypy: allow-untyped-calls

import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pyhanko.keys import load_certs_from_pemder
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.diff_analysis import (
    DEFAULT_DIFF_POLICY,
    DiffResult,
    FormUpdatingRule,
    ModificationLevel,
    SigFieldCreationRule,
    SigFieldModificationRule,
    StandardDiffPolicy,
)
from pyhanko.sign.validation import EmbeddedPdfSignature, validate_pdf_signature
from pyhanko.sign.validation.settings import KeyUsageConstraints
from pyhanko.sign.validation.status import SignatureCoverageLevel
from pyhanko_certvalidator import ValidationContext

from rocreport.errors import ConfigError

_KEY_USAGE = KeyUsageConstraints(key_usage={"digital_signature", "non_repudiation"})

# pyHanko logs a traceback for each failed validation, which `Signature.problem` already states.
for _logger_name in ("pyhanko", "pyhanko_certvalidator"):
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Signature:
    signer: str
    issuer: str
    role: str | None
    signed_at: datetime | None
    """The time on the signer's clock."""
    is_trusted: bool


@dataclass(frozen=True)
class PdfInspection:
    signatures: list[Signature]
    attachments: dict[str, bytes]
    problems: list[str]
    """One sentence for each broken signature, and for any change that is not a signature."""


def get_subject_name(certificate: Any) -> str:
    return _format_name(certificate.subject)


def load_trust_roots(files: Sequence[Path]) -> list[Any]:
    """Load the certificates in PEM or DER `files`."""
    try:
        certificates = list(load_certs_from_pemder(files))
        for certificate in certificates:
            get_subject_name(certificate)  # Parsing is lazy.
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a PEM or DER certificate"
        raise ConfigError(f"--trust: cannot read {', '.join(map(str, files))}: {cause}.") from None
    return certificates


def inspect_pdf(pdf: bytes, trust_roots: Sequence[Any] = ()) -> PdfInspection:
    """Validate each signature at its signing time, and check that every update to the first revision only signs it."""
    try:
        reader = PdfFileReader(io.BytesIO(pdf))
        embedded_signatures = reader.embedded_regular_signatures
        signatures, problems = [], []
        for embedded in embedded_signatures:
            signature, problem = _validate_signature(embedded, trust_roots, embedded is embedded_signatures[-1])
            signatures.append(signature)
            problems += [problem] if problem else []
        if not problems and reader.xrefs.total_revisions > 1 and not _has_only_signature_updates(reader):
            problems.append("Its content was changed by an update before it was signed.")
        return PdfInspection(signatures, dict(_iter_attachments(reader)), problems)
    except Exception as error:  # A changed byte can make the parser raise nearly any exception.
        return PdfInspection([], {}, [f"It is damaged, or is not a PDF ({type(error).__name__})."])


def _validate_signature(
    embedded: EmbeddedPdfSignature, trust_roots: Sequence[Any], is_last: bool
) -> tuple[Signature, str | None]:
    signed_at, certificate = embedded.self_reported_timestamp, embedded.signer_cert
    context = ValidationContext(trust_roots=list(trust_roots), allow_fetching=False, moment=signed_at)
    status = validate_pdf_signature(embedded, context, key_usage_settings=_KEY_USAGE)
    role = str(embedded.sig_field["/TU"]) if "/TU" in embedded.sig_field else None
    signer = get_subject_name(certificate)
    signature = Signature(signer, _format_name(certificate.issuer), role, signed_at, status.trusted)
    if not (status.intact and status.valid):
        return signature, f"The signature of {signer} does not match the file's bytes."
    # Only a later signature or validation data may follow a signature.
    allowed_level = ModificationLevel.LTA_UPDATES if is_last else ModificationLevel.FORM_FILLING
    is_covered = status.coverage is not None and status.coverage >= SignatureCoverageLevel.ENTIRE_REVISION
    if not is_covered or status.modification_level is None or status.modification_level > allowed_level:
        return signature, f"Its content was changed after {signer} signed it."
    return signature, None


def _has_only_signature_updates(reader: PdfFileReader) -> bool:
    # The default policy starts at a signed revision. The first signature also sets the form's /SigFlags.
    form_rule = FormUpdatingRule(
        [SigFieldCreationRule(), SigFieldModificationRule()],
        ignored_acroform_keys={"/Fields", "/DR", "/DA", "/Q", "/NeedAppearances", "/SigFlags"},
    )
    review = StandardDiffPolicy(DEFAULT_DIFF_POLICY.global_rules, form_rule).review_file(reader, 0)
    return isinstance(review, DiffResult) and review.modification_level <= ModificationLevel.FORM_FILLING


def _iter_attachments(reader: PdfFileReader) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each PDF/A-3 associated file."""
    for reference in reader.root["/AF"] if "/AF" in reader.root else ():  # noqa: SIM401
        specification = reference.get_object()
        yield str(specification["/UF"]), specification["/EF"]["/F"].data


def _format_name(name: Any) -> str:
    return str(name.native.get("common_name") or name.human_friendly)
