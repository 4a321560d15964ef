"""Adds a signature to a PDF by an incremental update, which leaves earlier signatures valid."""

# mypy: allow-untyped-calls

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.layout import AxisAlignment, SimpleBoxLayoutRule
from pyhanko.sign import fields, signers
from pyhanko.stamp import StaticStampStyle

from rocreport.errors import ConfigError
from rocreport.signing.validation import get_subject_name


@dataclass(frozen=True)
class SignatureField:
    name: str
    role: str | None
    is_signed: bool
    width: float
    height: float
    """In points."""


class _Pdf17Writer(IncrementalPdfFileWriter):
    """Keeps the file's version. For an ECDSA key pyHanko would declare PDF 2.0, which PDF/A-3 forbids."""

    def ensure_output_version(self, version: tuple[int, int]) -> None:
        super().ensure_output_version(min(version, (1, 7)))


def load_signer(key_file: Path, get_passphrase: Callable[[], str]) -> signers.SimpleSigner:
    """Load a PKCS#12 file. `get_passphrase` is called only if the file is encrypted."""
    try:
        content = key_file.read_bytes()
    except OSError as error:
        raise ConfigError(f"--key: cannot read {key_file}: {error.strerror}.") from None
    for get_password in (lambda: None, lambda: get_passphrase().encode()):
        try:
            signer: signers.SimpleSigner = signers.SimpleSigner.load_pkcs12_data(content, (), get_password())
        except ValueError, AttributeError:  # The second is raised for a file without a key or a certificate.
            continue
        return signer
    raise ConfigError(
        f"--key: the passphrase is wrong, or {key_file} is not a PKCS#12 file with a key and a certificate."
    )


def list_signature_fields(pdf: bytes) -> list[SignatureField]:
    signature_fields = []
    for name, value, reference in fields.enumerate_sig_fields(_Pdf17Writer(io.BytesIO(pdf))):
        field = reference.get_object()
        left, bottom, right, top = map(float, field.get("/Rect", [0] * 4))
        role = str(field["/TU"]) if "/TU" in field else None
        signature_fields.append(SignatureField(name, role, value is not None, right - left, top - bottom))
    return signature_fields


def add_signature(
    pdf: bytes, field: SignatureField, signer: signers.SimpleSigner, render_appearance: Callable[[str], bytes]
) -> bytes:
    """Return `pdf` signed in `field`, which is created without an area if `pdf` lacks it.

    `render_appearance` maps the signer's name to a one-page PDF of the field's size.
    """
    writer = _Pdf17Writer(io.BytesIO(pdf))
    metadata = signers.PdfSignatureMetadata(
        field_name=field.name, reason=field.role, md_algorithm="sha256", subfilter=fields.SigSeedSubFilter.PADES
    )
    with tempfile.NamedTemporaryFile(suffix=".pdf") as appearance_file:
        appearance_file.write(render_appearance(get_subject_name(signer.signing_cert)) if field.width else b"")
        appearance_file.flush()
        without_margins = SimpleBoxLayoutRule(AxisAlignment.ALIGN_MIN, AxisAlignment.ALIGN_MIN)
        style = StaticStampStyle.from_pdf_file(appearance_file.name, border_width=0, background_layout=without_margins)
        new_field = fields.SigFieldSpec(field.name, readable_field_name=field.role)
        pdf_signer = signers.PdfSigner(metadata, signer, stamp_style=style, new_field_spec=new_field)
        output: io.BytesIO = pdf_signer.sign_pdf(writer)
    return output.getvalue()
