"""Signing a run, and verifying its PDF with nothing but a certificate. The tests make their own keys."""

import io
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from pyhanko.keys import load_cert_from_pemder
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign import signers
from pyhanko.sign.validation import validate_pdf_signature
from pyhanko_certvalidator import ValidationContext

from rocreport.storage.manifest import hash_bytes, hash_file
from tests.project.job import SCORES, read_directory, run_command, write_job

PASSPHRASE = "correct horse battery"
SIGNED = Path("out/report-signed.pdf")
USAGES = "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign crl_sign"


def make_certificate(name, key, issuer=None, issuer_key=None):
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    allowed = ("digital_signature", "content_commitment") if issuer else ("key_cert_sign", "crl_sign")
    usages = {usage: usage in allowed for usage in [*USAGES.split(), "encipher_only", "decipher_only"]}
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(issuer.subject if issuer else subject, subject, key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(**usages), critical=True)
        .sign(issuer_key or key, hashes.SHA256())
    )


def write_keys(directory):
    """Write ca.pem and other-ca.pem, and the keys owner.p12 (RSA, encrypted) and reviewer.p12 (ECDSA) of the first."""
    for name in ("other-ca", "ca"):
        ca_key = ec.generate_private_key(ec.SECP256R1())
        ca = make_certificate(f"Test {name}", ca_key)
        (directory / f"{name}.pem").write_bytes(ca.public_bytes(serialization.Encoding.PEM))
    encrypted = serialization.BestAvailableEncryption(PASSPHRASE.encode())
    for file_name, name, key, encryption in (
        ("owner.p12", "Test Owner", rsa.generate_private_key(65537, 2048), encrypted),
        ("reviewer.p12", "試験 <b>審査</b>", ec.generate_private_key(ec.SECP256R1()), serialization.NoEncryption()),
    ):
        certificate = make_certificate(name, key, ca, ca_key)
        (directory / file_name).write_bytes(
            pkcs12.serialize_key_and_certificates(None, key, certificate, [], encryption)
        )


@pytest.fixture(scope="module")
def signed_job(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signed")
    write_keys(directory)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("ROCREPORT_KEY_PASSPHRASE", PASSPHRASE)
        model = "report.model={name: Fraud, version: 7}"
        assert run_command("run", write_job(), "--out", "out", "--format", "pdf", "--set", model).code == 0
        for role, key in (("model owner", "owner.p12"), ("Reviewer", "reviewer.p12")):
            signed = run_command("sign", "out", "--role", role, "--key", key)
            assert signed.code == 0, signed.err
    return directory


@pytest.fixture(autouse=True)
def _signed_copy(signed_job, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(signed_job, tmp_path / "job"))


def replace_first_page(pdf):
    writer = IncrementalPdfFileWriter(io.BytesIO(pdf))
    page, _ = writer.find_page_for_modification(0)
    page.get_object()["/Contents"] = writer.add_object(generic.StreamObject(stream_data=b"0 0 99 99 re f"))
    writer.mark_update(page)
    writer.write(output := io.BytesIO())
    return output.getvalue()


def sign_with_pyhanko(pdf):
    metadata = signers.PdfSignatureMetadata(field_name="External")
    signer = signers.SimpleSigner.load_pkcs12("owner.p12", passphrase=PASSPHRASE.encode())
    return signers.sign_pdf(IncrementalPdfFileWriter(io.BytesIO(pdf)), metadata, signer).getvalue()


def test_the_pdf_alone_says_who_signed_which_verdict_on_which_data():
    summary = json.loads(Path("out/summary.json").read_text())
    SIGNED.rename("filed.pdf")
    shutil.rmtree("out")
    verified = run_command("verify", "filed.pdf", "--trust", "ca.pem")
    assert verified.code == 0, verified.out
    for expected in (
        "Test Owner as Model owner",
        "試験 <b>審査</b> as Reviewer",
        f"Verdict: {summary['verdict'].upper()} for Fraud 7, as of 2026-03-31",
        f"{hash_bytes(SCORES.encode())}  scores.csv",
        f"Digest: {summary['digest']}",
    ):
        assert expected in verified.out


def test_both_signatures_validate_in_pyhanko_and_poppler():
    reader = PdfFileReader(io.BytesIO(SIGNED.read_bytes()))
    context = ValidationContext(trust_roots=[load_cert_from_pemder("ca.pem")], allow_fetching=False)
    assert [validate_pdf_signature(each, context).bottom_line for each in reader.embedded_signatures] == [True, True]
    assert reader.input_version == (1, 7)
    poppler = subprocess.run(["pdfsig", "-nocert", SIGNED], capture_output=True, text=True, check=False).stdout
    assert poppler.count("Signature is Valid") == poppler.count("ETSI.CAdES.detached") == 2
    assert "Test Owner" in subprocess.check_output(["pdftotext", SIGNED, "-"], text=True)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda pdf: pdf[:5000] + bytes([pdf[5000] ^ 1]) + pdf[5001:], "report-signed.pdf"),
        (replace_first_page, "was changed after"),
        (lambda _: sign_with_pyhanko(replace_first_page(Path("out/report.pdf").read_bytes())), "before it was signed"),
        (lambda _: Path("out/report.pdf").read_bytes(), "has no signature"),
    ],
    ids=["one byte", "a page after signing", "a page before signing", "unsigned"],
)
def test_a_changed_pdf_does_not_verify(change, problem):
    SIGNED.write_bytes(change(SIGNED.read_bytes()))
    for path in (SIGNED, "out"):
        verified = run_command("verify", path, "--trust", "ca.pem")
        assert verified.code == 4
        assert problem in verified.out


def test_an_untrusted_signer_does_not_verify():
    for arguments in ([SIGNED], [SIGNED, "--trust", "other-ca.pem"], ["out", "--trust", "other-ca.pem"]):
        verified = run_command("verify", *arguments)
        assert (verified.code, verified.out.count("is not trusted")) == (4, 2)
    assert "identity NOT checked" in run_command("verify", "out").out


def test_a_signature_from_another_program_is_recognized_and_kept():
    SIGNED.unlink()
    report = Path("out/report.pdf")
    report.write_bytes(sign_with_pyhanko(report.read_bytes()))
    verified = run_command("verify", "out", "--trust", "ca.pem")
    assert (verified.code, "report.pdf is signed" in verified.out) == (0, True)
    files = read_directory("out")
    assert run_command("run", "config.yaml", "--out", "out").code == 2
    assert read_directory("out") == files


def test_a_run_stops_at_a_signed_directory():
    rerun = run_command("run", "config.yaml", "--out", "out")
    assert (rerun.code, "report-signed.pdf, which was signed or edited" in rerun.err) == (2, True)


def test_mistakes_in_signing_change_nothing_and_reveal_no_passphrase(monkeypatch):
    files = read_directory("out")
    assert not any(PASSPHRASE.encode() in content for content in files.values())
    monkeypatch.setenv("ROCREPORT_KEY_PASSPHRASE", "wrong-secret")
    for role, key, expected in (
        ("Reviewer", "owner.p12", "the passphrase is wrong"),
        ("Reviewer", "reviewer.p12", "has already signed"),
        ("Auditor", "reviewer.p12", "Its roles are `Model owner`, `Reviewer`"),
    ):
        refused = run_command("sign", "out", "--role", role, "--key", key)
        assert (refused.code, expected in refused.err, "wrong-secret" in refused.err) == (2, True, False)
    assert read_directory("out") == files


def test_a_recompute_renders_the_pdf_again():
    assert run_command("verify", "out", "--recompute").out.count("Not checked") == 0
    SIGNED.unlink()
    report, manifest = Path("out/report.pdf"), Path("out/manifest.json")
    checksum = hash_file(report)
    report.write_bytes(replace_first_page(report.read_bytes()))
    manifest.write_text(manifest.read_text().replace(checksum, hash_file(report)))
    verified = run_command("verify", "out", "--recompute")
    assert (verified.code, "report.pdf is not what the run's tables render to" in verified.out) == (4, True)
