"""Validation without analysis, and the files that `validate --out` writes."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import polars as pl

from rocreport import report
from rocreport.api.options import ConfigArgument, PathArgument, resolve_as_of, resolve_config
from rocreport.api.pipeline import open_datasets
from rocreport.api.prior_runs import load_prior_runs
from rocreport.config import Config
from rocreport.errors import ConfigError, DataError
from rocreport.planning import build_run_plan
from rocreport.report.spreadsheets import serialize_excel_csv
from rocreport.results.summary import DatasetSummary
from rocreport.storage.manifest import MANIFEST_FILE, build_manifest, read_manifest
from rocreport.storage.output_directory import check_output_directory, publish_files

PROBLEMS_CSV, PROBLEMS_HTML = "problems.csv", "problems.html"
_PROBLEM_COLUMNS = ["dataset", "source", "column", "problem", "count", "lines", "advice"]


def validate(
    config: ConfigArgument,
    out: PathArgument | None = None,
    *,
    as_of: date | str | None = None,
    overrides: Sequence[str] = (),
) -> list[DatasetSummary]:
    """Validate the config and the data as `run` does, and return each dataset's row counts.

    The directory `out` receives the problems as a table and a page, which list nothing when the data is valid.
    """
    config = resolve_config(config, overrides)
    plan = build_run_plan(config, resolve_as_of(config, as_of))
    report.check_report_requirements(config, ["html"])
    load_prior_runs(plan)
    if out is not None:
        _check_problems_directory(Path(out))
    try:
        with open_datasets(plan) as (datasets, _):
            summaries = [prepared.dataset.summary for prepared in datasets.values()]
    except DataError as error:
        if out is not None:
            problems = getattr(error, "problems", None)
            _write_problems(
                Path(out), config, pl.DataFrame({"problem": [str(error)]}) if problems is None else problems
            )
            error.add_note(f"The problems are in {Path(out, PROBLEMS_HTML)} and {Path(out, PROBLEMS_CSV)}.")
        raise
    if out is not None:
        _write_problems(Path(out), config, pl.DataFrame())
    return summaries


def _check_problems_directory(directory: Path) -> None:
    check_output_directory(directory, [MANIFEST_FILE, PROBLEMS_CSV, PROBLEMS_HTML])
    if (manifest := read_manifest(directory)) and manifest.kind == "run":
        raise ConfigError(f"{directory} holds a finished run, which this would replace. Choose another --out.")


def _write_problems(directory: Path, config: Config, problems: pl.DataFrame) -> None:
    schema = {name: pl.Int64 if name == "count" else pl.String for name in _PROBLEM_COLUMNS}
    table = pl.concat([pl.DataFrame(schema=schema), problems], how="diagonal")
    files = {
        PROBLEMS_CSV: serialize_excel_csv(table),
        PROBLEMS_HTML: report.render_problems_page(table, config.report.language).encode(),
    }
    publish_files(directory, build_manifest(config, directory, kind="validation").add_checksums(files))
