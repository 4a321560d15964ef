"""`rocreport init`: writes a directory with a config and a Makefile."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from rocreport.config.error_messages import format_validation_errors
from rocreport.config.source_map import SourceMap, raise_config_errors
from rocreport.config.sources import Source
from rocreport.errors import ConfigError, DataError
from rocreport.resources import get_resource_directory
from rocreport.storage.filesystem import translate_write_errors
lazy from rocreport.cli.column_inference import infer_columns
lazy from rocreport.cli.draft_config import format_draft_config


def write_example(directory: Path) -> list[str]:
    """Copy the churn example to `directory`, and return the lines to print."""
    example_directory = get_resource_directory("configs") / "churn"
    paths = [example_directory / "config.yaml", *sorted((example_directory / "data").iterdir())]
    files = {path.relative_to(example_directory).as_posix(): path.read_bytes() for path in paths}
    return [_write_files(directory, files), "The data is synthetic. Next:", _format_run_command(directory)]


def write_project(directory: Path) -> list[str]:
    """Write a project of two example models that share a policy to `directory`, and return the lines to print."""
    resources = get_resource_directory("configs")
    template_directory = resources / "project"
    files = {
        path.relative_to(template_directory).as_posix(): path.read_bytes()
        for path in sorted(template_directory.rglob("*.yaml"))
    }
    files["data/customers.csv"] = (resources / "churn/data/customers.csv").read_bytes()
    files["Makefile"] = (template_directory / "project.mk").read_bytes()
    command = shlex.join(["make", "-C", str(directory), "-j", "report"])
    return [_write_files(directory, files), "The data is synthetic. Next:", f"  {command}"]


def write_draft_config(directory: Path, data_path: Path, reader_options: Mapping[str, str]) -> list[str]:
    """Write a config for the file `data_path` to `directory`, and return the lines to print.

    `reader_options` has the dataset keys that the user gave as options: `encoding` and `sheet`.
    """
    try:
        Source.model_validate(reader_options)
    except ValidationError as error:
        raise_config_errors(f"--{message}" for message in format_validation_errors(error, SourceMap()))
    try:
        columns = infer_columns(data_path, **reader_options)
    except DataError as error:
        if keys := [key for key in ("encoding", "sheet") if f"`{key}" in str(error)]:
            error.add_note(f"For `init`, use the option --{keys[0]}.")
        raise
    relative_path = Path(os.path.relpath(data_path.parent.resolve() / data_path.name, directory.resolve()))
    config_text = format_draft_config(columns, {"path": relative_path.as_posix(), **reader_options})
    needs_positive_class = columns.label and not columns.class_scores
    return [
        _write_files(directory, {"config.yaml": config_text.encode()}),
        *([] if columns.has_header else ["The file has no header row, so the config names its columns."]),
        *([] if columns.label else ["No column looks like the true outcome, so the config has `label: null`."]),
        f"Check the inferred columns, {'fill in `positive_class`, ' if needs_positive_class else ''}then run:",
        _format_run_command(directory),
    ]


def _format_run_command(directory: Path) -> str:
    return f"  {shlex.join(['rocreport', 'run', str(directory / 'config.yaml'), '--out', str(directory / 'out')])}"


def _write_files(directory: Path, files: Mapping[str, bytes]) -> str:
    """Create `files` and, if there is none, a Makefile. Overwrite nothing, and return the line to print."""
    if existing_names := [name for name in files if (directory / name).exists()]:
        raise ConfigError(f"{directory} already contains {', '.join(existing_names)}. Choose another directory.")
    if "Makefile" not in files and not (directory / "Makefile").exists():
        files = {**files, "Makefile": (get_resource_directory("configs") / "starter.mk").read_bytes()}
    with translate_write_errors(directory):
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            with (directory / name).open("xb") as stream:
                stream.write(content)
    return f"Wrote {', '.join(files)} to {directory}"
