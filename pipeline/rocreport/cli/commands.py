"""The Typer application, and the commands that start from a config. Imports are lazy, so that `--help` is fast."""

import sys
from pathlib import Path
from typing import Annotated, Literal
lazy import json

from typer import Argument, BadParameter, Exit, Option, Typer

from rocreport.cli.audit_commands import AUDIT_COMMANDS
from rocreport.cli.parameters import (
    AsOfOption,
    ConfigArgument,
    FormatOption,
    OutOption,
    SetOption,
)
from rocreport.cli.project_commands import check_runs, index_runs
from rocreport.cli.sample_size import sample_size
from rocreport.cli.startup import import_pipeline
from rocreport.cli.terminal import print_lines, show_progress
from rocreport.version import __version__
lazy from rocreport.api.run import RunRequest, execute_run
lazy from rocreport.api.validate import validate
lazy from rocreport.cli.formatting import format_row_counts, format_run_summary, format_written_files
lazy from rocreport.cli.init_project import write_draft_config, write_example, write_project
lazy from rocreport.config.json_schema import build_json_schema
lazy from rocreport.config.model import Config
lazy from rocreport.config.policy import Policy
lazy from rocreport.storage.serialization import SummaryFile

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 passed; 1 could not finish; 2 bad command or config; 3 bad data; "
    "4 a gate failed, or verify found a difference; 5 a gate could be decided for no group.",
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_lines([f"rocreport {__version__}"])
        raise Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Validate a classifier's scored data, and write an exact ROC/PR report that people can sign."""


def _print_warning(message: str) -> None:
    print_lines([f"Warning: {message}"], sys.stderr)


@app.command("run")
def run_config(
    config: ConfigArgument,
    output_directory: OutOption,
    formats: FormatOption = None,
    as_of: AsOfOption = None,
    overrides: SetOption = None,
    exit_zero: Annotated[bool, Option("--exit-zero", help="A verdict does not set the exit code.")] = False,
    depfile: Annotated[Path | None, Option(metavar="FILE", help="Write make rules for the files read.")] = None,
    record_error: Annotated[
        bool, Option("--record-error", help="If the run stops, leave error.json in DIR for check and index.")
    ] = False,
) -> None:
    """Validate the data, judge it, and write the report."""
    with show_progress() as set_step:
        import_pipeline()
        request = RunRequest(config, formats, as_of, overrides or (), progress=set_step, warn=_print_warning)
        result = execute_run(request, output_directory, depfile, record_error=record_error)
    print_lines([*format_run_summary(result), format_written_files(result, output_directory)])
    raise Exit(0 if exit_zero else result.summary.exit_code)


@app.command("validate")
def validate_data(
    config: ConfigArgument,
    output_directory: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="Write the problems here.")
    ] = None,
    as_of: AsOfOption = None,
    overrides: SetOption = None,
) -> None:
    """Check the config and the data, and compute nothing."""
    with show_progress() as set_step:
        import_pipeline()
        set_step("Reading and validating the data")
        dataset_summaries = validate(config, output_directory, as_of=as_of, overrides=overrides or ())
    print_lines(["The config and the data are valid.", *map(format_row_counts, dataset_summaries)])


@app.command("init")
def init_directory(
    directory: Annotated[Path, Argument(metavar="DIR", help="The directory to write.")],
    data: Annotated[Path | None, Option(metavar="FILE", help="Write a config for this data file.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="That file's encoding, if not UTF-8.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="That workbook's sheet.")] = None,
    project: Annotated[bool, Option("--project", help="Write several models with a shared policy.")] = False,
) -> None:
    """Write a runnable example, a project of several models, or a config for your own file."""
    reader_options = {key: value for key, value in {"encoding": encoding, "sheet": sheet}.items() if value}
    if reader_options and not data:
        raise BadParameter("--encoding and --sheet describe the file that --data names.")
    if project and data:
        raise BadParameter("--project writes example models, so it takes no --data.")
    if data:
        print_lines(write_draft_config(directory, data, reader_options))
    else:
        print_lines(write_project(directory) if project else write_example(directory))


app.command("check")(check_runs)
app.command("index")(index_runs)
for name, command in (AUDIT_COMMANDS | {"sample-size": sample_size}).items():
    app.command(name)(command)


@app.command("schema")
def print_schema(
    file_kind: Annotated[
        Literal["config", "policy", "summary"],
        Argument(metavar="[config|policy|summary]", help="The file to describe."),
    ] = "config",
) -> None:
    """Print the JSON Schema of a config, policy or summary."""
    if file_kind == "summary":
        schema = SummaryFile.model_json_schema(mode="serialization")
    else:
        schema = build_json_schema(Config if file_kind == "config" else Policy)
    print_lines([json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2)])
