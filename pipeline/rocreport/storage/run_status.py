"""Reads the status of an output directory from its manifest and summary. No table is read."""

from datetime import date
from pathlib import Path

from rocreport.errors import ConfigError, RocreportError
from rocreport.results.run_status import RunStatus, Status
from rocreport.results.summary import EXIT_CODES, Summary
from rocreport.storage.error_record import ERROR_FILE, read_error_record
from rocreport.storage.manifest import MANIFEST_FILE, Manifest
from rocreport.storage.serialization import FORMAT_FILES, SUMMARY_FILE, load_summary

DEFAULT_MAX_AGE_DAYS = 45
"""A month, and two weeks for a monthly job to run after the month's end."""
_MAX_AGE_DAYS_BY_WINDOW = {"quarter": 106, "year": 380}
_LINKED_FILES = (FORMAT_FILES["html"], FORMAT_FILES["pdf"], SUMMARY_FILE)


def read_run_status(directory: Path, as_of: date, max_age_days: int | None = None) -> RunStatus:
    """Return the status of `directory` on the date `as_of`. A run that cannot be read is a status, not an exception.

    The run is overdue if its own as-of date is more than `max_age_days` earlier. If that is None, the limit follows
    from the run's windows, and the newest row must also still be within the run's `expect.max_age_days`.
    """
    directory_name = directory.resolve().name
    try:
        if record := read_error_record(directory):
            name = record.model or directory_name
            return RunStatus(directory, "error", record.exit_code, name, error=record.message, linked_file=ERROR_FILE)
        manifest, summary = load_summary(directory)
        if lost_files := [name for name in manifest.outputs if not (directory / name).is_file()]:
            raise RocreportError(f"{directory / lost_files[0]} is missing. Restore it, or run again.")
        exceeded_limit = _find_exceeded_limit(manifest, summary, as_of, max_age_days)
    except OSError as error:
        return RunStatus(directory, "damaged", 1, directory_name, error=f"Cannot read {directory}: {error.strerror}.")
    except RocreportError as error:
        is_missing = isinstance(error, ConfigError) and not (directory / MANIFEST_FILE).exists()
        status: Status = "missing" if is_missing else "damaged"
        return RunStatus(
            directory, status, error.exit_code, directory_name, error=str(error).removeprefix(f"{directory}/")
        )

    status = "ungated" if summary.verdict == "pass" and not summary.gated else summary.verdict
    exit_code = EXIT_CODES[summary.verdict]
    if exceeded_limit is not None and exit_code == 0:
        status, exit_code = "overdue", EXIT_CODES["undetermined"]
    return RunStatus(
        directory,
        status,
        exit_code,
        summary.model.name or summary.title or directory_name,
        summary,
        manifest.digest,
        overdue_limit_days=exceeded_limit,
        linked_file=next(name for name in _LINKED_FILES if name in manifest.outputs),
    )


def _find_exceeded_limit(manifest: Manifest, summary: Summary, as_of: date, max_age_days: int | None) -> int | None:
    """Return the age limit, in days, that the run or its newest row exceeds on `as_of`; None if there is none."""
    if max_age_days is None:
        max_data_age_days = (manifest.config.get("expect") or {}).get("max_age_days")
        newest_row_date = summary.period.end
        if isinstance(max_data_age_days, int) and newest_row_date:
            return max_data_age_days if (as_of - newest_row_date).days > max_data_age_days else None
        window_length = (manifest.config.get("windows") or {}).get("every", "")
        max_age_days = _MAX_AGE_DAYS_BY_WINDOW.get(window_length, DEFAULT_MAX_AGE_DAYS)
    return max_age_days if (as_of - summary.as_of).days > max_age_days else None
