"""The text that `verify` prints."""

from collections.abc import Iterator
from pathlib import Path

from rocreport.api.recompute import Recomputation
from rocreport.api.verification import Verification
from rocreport.results.summary import Summary
lazy from rocreport.signing.validation import Signature


def format_verification(path: Path, verification: Verification, recomputation: Recomputation | None) -> Iterator[str]:
    if verification.problems:
        yield f"{path} does not verify:"
        yield from (f"  {problem}" for problem in verification.problems)
        return
    if verification.saved_run:
        status = "The data gives the same numbers again." if recomputation else "The numbers were not computed again."
        yield f"All {len(verification.saved_run.manifest.outputs)} files match the manifest. {status}"
    for line in recomputation.skipped if recomputation else ():
        yield f"Not checked: {line}"
    for file_name, signatures in verification.signatures.items():
        yield f"{file_name} is signed, and unchanged since:"
        yield from map(_format_signature, signatures)
    if verification.signatures and verification.summary:
        yield from _format_signed_result(verification.summary)
    yield f"Digest: {verification.digest}"


def _format_signature(signature: Signature) -> str:
    role = f" as {signature.role}" if signature.role else ""
    time = f" on {signature.signed_at:%Y-%m-%d %H:%M %z} by the signer's clock" if signature.signed_at else ""
    trust = "trusted" if signature.is_trusted else "identity NOT checked: give --trust"
    return f"  {signature.signer}{role}{time} (issuer: {signature.issuer}; {trust})"


def _format_signed_result(summary: Summary) -> Iterator[str]:
    model = " ".join(filter(None, [summary.model.name, summary.model.version])) or summary.title
    verdict = summary.verdict.upper() if summary.gated else "NOT GATED"
    yield f"Verdict: {verdict}{f' for {model}' if model else ''}, as of {summary.as_of}"
    for dataset in summary.datasets:
        yield f"Data: {dataset.name}, {dataset.rows_evaluated:,} of {dataset.rows_read:,} rows evaluated"
        yield from (f"  {source.sha256}  {source.name}" for source in dataset.inputs)
