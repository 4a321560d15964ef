"""The commands that take several runs. Imports are lazy, so that `--help` is fast."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from rocreport.cli.parameters import OutOption
from rocreport.cli.startup import import_pipeline
from rocreport.cli.terminal import print_lines
from rocreport.errors import RocreportError
lazy from rocreport.api.index import write_index
lazy from rocreport.api.options import parse_as_of
lazy from rocreport.api.result import load
lazy from rocreport.cli.formatting import format_run_summary
lazy from rocreport.config.report import parse_formats
lazy from rocreport.report.index_page import INDEX_FILES, IndexOptions
lazy from rocreport.results.run_status import RunStatus, select_worst_exit_code

RunDirectoriesArgument = Annotated[list[Path], Argument(metavar="DIR...", help="The output directories of runs.")]
_MAX_RUNS_LISTED = 20


def check_runs(directories: RunDirectoriesArgument) -> None:
    """Print the verdicts of finished runs, and exit with the worst code."""
    import_pipeline()
    exit_codes = []
    for directory in directories:
        try:
            result = load(directory)
            exit_code, lines = result.summary.exit_code, list(format_run_summary(result))
        except RocreportError as error:
            if len(directories) == 1:
                raise
            exit_code, lines = error.exit_code, str(error).splitlines()
        if len(directories) > 1:
            lines = [f"{directory}:", *(f"  {line}" for line in lines)]
        print_lines(lines)
        exit_codes.append(exit_code)
    raise Exit(select_worst_exit_code(exit_codes))


def index_runs(
    directories: RunDirectoriesArgument,
    output_directory: OutOption,
    formats: Annotated[
        list[str] | None,
        Option("--format", metavar="LIST", help="html, pdf or none, beside index.csv. Default: html,pdf."),
    ] = None,
    language: Annotated[Literal["en", "ja"], Option(help="The page's language.")] = "en",
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's title.")] = None,
    as_of: Annotated[str | None, Option(metavar="DATE", help="The date that ages count to. Default: today.")] = None,
    max_age_days: Annotated[
        int | None,
        Option(min=0, metavar="DAYS", help="A run that is older is overdue. Default: by each run's config, or 45."),
    ] = None,
    exit_zero: Annotated[bool, Option("--exit-zero", help="No run's status sets the exit code.")] = False,
) -> None:
    """Write one page with a row for each run, worst first, and exit with the worst code."""
    import_pipeline()
    format_names = set(parse_formats(",".join(formats or ["html,pdf"])))
    if unknown_names := format_names - INDEX_FILES.keys():
        raise BadParameter(f"--format takes html, pdf, csv or none; not `{min(unknown_names)}`.")
    options = IndexOptions(output_directory, parse_as_of(as_of), language, title)
    runs, file_names = write_index(directories, format_names - {"csv"}, options, max_age_days)
    print_lines([*_format_statuses(runs), f"Wrote {', '.join(str(output_directory / name) for name in file_names)}"])
    raise Exit(0 if exit_zero else select_worst_exit_code(run.exit_code for run in runs))


def _format_statuses(runs: list[RunStatus]) -> list[str]:
    """Return a line that counts each status, and one for each of the worst runs that did not pass."""
    runs = sorted(runs, key=lambda run: run.severity)
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(run.status for run in runs).items())
    listed_runs = [run for run in runs if run.status != "pass"]
    lines = [f"  {run.status}: {run.name} ({run.directory})" for run in listed_runs[:_MAX_RUNS_LISTED]]
    if len(listed_runs) > len(lines):
        lines.append(f"  ... and {len(listed_runs) - len(lines):,} more")
    return [f"{len(runs):,} {'model' if len(runs) == 1 else 'models'}: {counts}", *lines]
