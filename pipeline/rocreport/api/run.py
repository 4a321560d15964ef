"""A whole run: from a config to a published output directory."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from rocreport.api.argument_errors import replace_options, rewrite_errors
from rocreport.api.frames import Frame, convert_frames
from rocreport.api.make_dependencies import RunStart, write_make_dependencies
from rocreport.api.options import (
    ConfigArgument,
    PathArgument,
    is_from_clock,
    override_formats,
    resolve_as_of,
    resolve_config,
)
from rocreport.api.pipeline import ProgressCallback, compute_result, ignore_progress
from rocreport.api.prior_runs import load_prior_runs, resolve_baseline_directory
from rocreport.api.publishing import check_publishing, publish_result
from rocreport.api.result import Result
from rocreport.config.error_text import describe_error
from rocreport.config.overrides import Overrides
from rocreport.errors import ConfigError, DataError, RocreportError
from rocreport.planning import RunPlan, build_run_plan
from rocreport.storage.error_record import ERROR_FILE, UNFINISHED_RUN, ErrorRecord, write_error_record
from rocreport.storage.output_directory import check_output_directory
lazy from rocreport.api.notifications import Notifier


def run(
    config: ConfigArgument,
    out: PathArgument | None = None,
    *,
    datasets: Mapping[str, Frame] | None = None,
    formats: str | Sequence[str] | None = None,
    as_of: date | str | None = None,
    overrides: Overrides = (),
    depfile: PathArgument | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Result:
    """Validate the data, compute and judge the metrics, and write the output directory.

    Args:
        config: A config file, or its content as a mapping, whose paths are then relative to the working directory.
        out: The output directory. Without it nothing is written, not even to the history, and nothing is sent.
        datasets: Frames that replace the sources of the config's datasets, by name. The frame `NAME.labels` has the
            late labels of the dataset `NAME`. If the config has no `datasets`, each frame is one.
        formats: The report formats, such as `"html"`; `[]` for the tables alone. Default: `report.formats`.
        as_of: The date that decides what is known. Default: the config's `as_of`, or today.
        overrides: Config values to replace: `{"policy.threshold": 0.2}`, or `["policy.threshold=0.2"]`.
        depfile: A file to write make rules to, which list what the run read.
        progress: A function that is called with the name of each step.

    Returns:
        The result. A failed gate raises no exception: read its `verdict`.

    Raises:
        ConfigError: The config or an argument is invalid.
        DataError: The data is invalid. Its `problems` attribute lists the rows, if they could be read.
        RocreportError: A disk, a database or a library failed.

    Warns:
        RuntimeWarning: A notification was not delivered.
    """
    with rewrite_errors(replace_options):
        if not isinstance(datasets, Mapping | None):
            raise ConfigError('datasets: must be a mapping from names to frames, such as {"current": frame}.')
        if datasets and depfile is not None:
            raise ConfigError("depfile: make cannot watch the frames in `datasets`. Omit one of the two.")
        request = RunRequest(config, formats, as_of, overrides, datasets or {}, progress)
        if out is None:
            plan = request.build_plan()
            return compute_result(plan, frames=convert_frames(plan, request.frames), progress=progress)
        return execute_run(request, Path(out), None if depfile is None else Path(depfile))


@dataclass(frozen=True)
class RunRequest:
    """The arguments of `run` that determine the result, and the callbacks."""

    config: ConfigArgument
    formats: str | Sequence[str] | None = None
    as_of: date | str | None = None
    overrides: Overrides = ()
    frames: Mapping[str, Frame] = field(default_factory=dict)
    progress: ProgressCallback = ignore_progress
    warn: Callable[[str], None] = lambda message: warnings.warn(message, RuntimeWarning, stacklevel=2)
    start: RunStart = field(default_factory=RunStart)

    def build_plan(self) -> RunPlan:
        config = override_formats(resolve_config(self.config, self.overrides, list(self.frames)), self.formats)
        return build_run_plan(config, resolve_as_of(config, self.as_of))


def execute_run(
    request: RunRequest, output_directory: Path, depfile: Path | None = None, *, record_error: bool = False
) -> Result:
    """Run `request` into `output_directory`, notify, and write `depfile`.

    With `record_error`, the directory has an error.json from the start until the result is published, so that even a
    killed run cannot leave the previous verdict looking current.
    """
    if record_error:
        check_output_directory(output_directory, [])
        write_error_record(output_directory, UNFINISHED_RUN)
    plan, notifier = None, None
    try:
        plan = request.build_plan()
        if settings := plan.config.notify:
            notifier = Notifier(plan.config, settings, output_directory)
        result, file_names = _compute_and_publish(request, plan, output_directory, depfile)
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A polars panic is not an Exception.
        exit_code, message = describe_error(error)
        model_name = plan and (plan.config.report.model.name or plan.config.title)
        record = ErrorRecord(exit_code=exit_code, message=message, model=model_name)
        if record_error:
            with suppress(RocreportError):  # The original error is the one to report.
                write_error_record(output_directory, record)
        for failure in notifier.notify_error(record) if notifier else ():
            request.warn(failure)
        # Unlike an outage, invalid data gives the same error until an input changes.
        if record_error and plan and depfile and isinstance(error, DataError):
            with suppress(RocreportError, OSError):
                _write_make_rules(request, plan, depfile, [output_directory / ERROR_FILE])
        raise
    for failure in notifier.notify_result(result) if notifier else ():
        request.warn(failure)
    if depfile is not None:
        _write_make_rules(request, plan, depfile, [output_directory / name for name in file_names])
    return result


def _compute_and_publish(
    request: RunRequest, plan: RunPlan, output_directory: Path, depfile: Path | None
) -> tuple[Result, list[str]]:
    """Return the result and the names of the files that were written."""
    _check_outputs(plan, output_directory, depfile)
    prior_runs = load_prior_runs(plan)
    history = prior_runs.history
    if history:
        history.prepare_directory(output_directory)
    result = compute_result(plan, prior_runs, frames=convert_frames(plan, request.frames), progress=request.progress)
    request.progress("Writing the report")
    file_names = publish_result(
        result, prior_runs, output_directory, before_commit=lambda: history.append_run(result) if history else None
    )
    return result, file_names


def _check_outputs(plan: RunPlan, output_directory: Path, depfile: Path | None) -> None:
    """Raise before any data is read if one of the run's outputs could not be written."""
    check_publishing(plan.config, output_directory)
    if depfile is not None:
        check_output_directory(depfile.parent, [])
    baseline_directory = resolve_baseline_directory(plan)
    if baseline_directory and baseline_directory.resolve() == output_directory.resolve():
        error_prefix = plan.config.locate_key("baseline", "run")
        raise ConfigError(
            f"{error_prefix}: writing to {output_directory} would replace this baseline. Choose another --out."
        )


def _write_make_rules(request: RunRequest, plan: RunPlan, depfile: Path, targets: Sequence[Path]) -> None:
    write_make_dependencies(plan, depfile, targets, request.start, from_clock=is_from_clock(plan.config, request.as_of))
