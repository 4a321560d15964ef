"""The commands that work on a finished run. Imports are lazy, so that `--help` is fast."""

import os
import sys
from collections.abc import Callable
from getpass import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rocreport.cli.parameters import FormatOption, OutOption, RunDirectoryArgument, SetOption
from rocreport.cli.startup import import_pipeline
from rocreport.cli.terminal import print_lines, show_progress
from rocreport.errors import ConfigError
lazy from rocreport.api.recompute import recompute_run
lazy from rocreport.api.render import render_run
lazy from rocreport.api.signing import sign_run
lazy from rocreport.api.verification import verify_pdf, verify_run
lazy from rocreport.cli.diff_formatting import format_run_diff
lazy from rocreport.cli.formatting import format_written_files
lazy from rocreport.cli.verification_formatting import format_verification
lazy from rocreport.storage.comparison import compare_runs
lazy from rocreport.storage.manifest import SIGNED_PDF_FILE
lazy from rocreport.storage.serialization import load_run

VERIFICATION_FAILED_EXIT_CODE = 4
MAX_CHANGES_SHOWN = 20
PASSPHRASE_VARIABLE = "ROCREPORT_KEY_PASSPHRASE"


def render_report(
    directory: RunDirectoryArgument,
    output_directory: OutOption,
    formats: FormatOption = None,
    language: Annotated[str | None, Option(metavar="en|ja", help="The report's language.")] = None,
    templates: Annotated[Path | None, Option(metavar="DIR", help="Templates that override the built-in ones.")] = None,
    overrides: SetOption = None,
) -> None:
    """Render a finished run again, without the rows."""
    report_options = {"language": language, "templates": templates and templates.absolute()}
    report_overrides = [f"report.{key}={value}" for key, value in report_options.items() if value]
    with show_progress() as set_step:
        import_pipeline()
        set_step("Writing the report")
        result = render_run(directory, output_directory, formats, [*(overrides or ()), *report_overrides])
    print_lines([format_written_files(result, output_directory)])


def sign_report(
    directory: RunDirectoryArgument,
    role: Annotated[str, Option("--role", metavar="ROLE", help="One of the report's sign-off roles.")],
    key_file: Annotated[Path, Option("--key", metavar="FILE.p12", help="The signer's PKCS#12 key and certificate.")],
) -> None:
    """Sign a finished run's PDF. The passphrase comes from ROCREPORT_KEY_PASSPHRASE or a prompt."""
    import_pipeline()
    saved_run = sign_run(directory, role, key_file, _read_passphrase)
    print_lines([f"Signed {directory / SIGNED_PDF_FILE} as {role}.", f"Digest: {saved_run.manifest.digest}"])


def _read_passphrase() -> str:
    if (passphrase := os.environ.get(PASSPHRASE_VARIABLE)) is not None:
        return passphrase
    if not (sys.stdin and sys.stdin.isatty()):
        raise ConfigError(f"--key: the file is encrypted, and there is no terminal. Set {PASSPHRASE_VARIABLE}.")
    return getpass("Passphrase of the key: ")


def verify_outputs(
    path: Annotated[Path, Argument(metavar="DIR|FILE.pdf", help="A finished run, or a signed PDF alone.")],
    trust_files: Annotated[
        list[Path] | None, Option("--trust", metavar="CA.pem", help="A certificate that signers must lead to.")
    ] = None,
    recompute: Annotated[bool, Option("--recompute", help="Also compute and render again from the data.")] = False,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Recompute with this config instead of the saved one.")
    ] = None,
    overrides: SetOption = None,
) -> None:
    """Check a finished run's hashes and signatures and, on request, its numbers."""
    recompute, recomputation = bool(recompute or config or overrides), None
    if recompute and path.is_file():
        raise ConfigError(f"--recompute needs the run's directory, and {path} is a file.")
    with show_progress() as set_step:
        import_pipeline()
        verification = (verify_pdf if path.is_file() else verify_run)(path, trust_files or ())
        if recompute and verification.saved_run and not verification.problems:
            recomputation = recompute_run(verification.saved_run, config, overrides or (), set_step)
            verification.problems += recomputation.problems
    print_lines(format_verification(path, verification, recomputation))
    if verification.problems:
        raise Exit(VERIFICATION_FAILED_EXIT_CODE)


def print_diff(
    before: Annotated[Path, Argument(metavar="DIR1", help="The earlier run.")],
    after: Annotated[Path, Argument(metavar="DIR2", help="The later run.")],
    show_all: Annotated[
        bool, Option("--all", help=f"List every change, not the first {MAX_CHANGES_SHOWN} of each kind.")
    ] = False,
) -> None:
    """Show what changed between two runs."""
    before_run, after_run = load_run(before), load_run(after)
    max_lines = None if show_all else MAX_CHANGES_SHOWN
    print_lines(format_run_diff(compare_runs(before_run, after_run), after_run.result.config, max_lines))


AUDIT_COMMANDS: dict[str, Callable[..., None]] = {
    "render": render_report,
    "sign": sign_report,
    "verify": verify_outputs,
    "diff": print_diff,
}
"""Each command's name and function, in the order of `--help`."""
