"""Writes a result to an output directory."""

from collections.abc import Callable
from pathlib import Path

from rocreport import report
from rocreport.api.prior_runs import PriorRuns
from rocreport.api.rendering import render_files
from rocreport.config import Config
from rocreport.results.result import AnalysisResult
from rocreport.storage.error_record import remove_error_record
from rocreport.storage.manifest import build_manifest
from rocreport.storage.output_directory import check_output_directory, publish_files
from rocreport.storage.serialization import SavedRun, list_required_files, serialize_result


def check_publishing(config: Config, output_directory: Path) -> None:
    """Raise if `output_directory`, or a file for one of `report.formats`, could not be written."""
    report.check_report_requirements(config, config.report.formats)
    check_output_directory(output_directory, list_required_files(config.report.formats))


def publish_result(
    result: AnalysisResult,
    prior_runs: PriorRuns,
    output_directory: Path,
    before_commit: Callable[[], object] = lambda: None,
) -> list[str]:
    """Write the tables, reports and manifest of a new `result`, and return the file names."""
    manifest = build_manifest(
        result.config,
        output_directory,
        digest=result.digest,
        inputs={dataset.name: dataset.inputs for dataset in result.summary.datasets},
        baseline_digest=prior_runs.baseline and prior_runs.baseline.manifest.digest,
        history_runs=prior_runs.history_runs,
    )
    data_files = serialize_result(result)
    files = manifest.add_checksums(data_files | render_files(result, data_files))
    publish_files(output_directory, files, before_commit=before_commit)
    remove_error_record(output_directory)
    return list(files)


def republish_run(saved: SavedRun, result: AnalysisResult, output_directory: Path) -> None:
    """Write the data files of `saved` unchanged, with the reports of `result`, which differs only in `report`."""
    current = build_manifest(result.config, output_directory)
    manifest = saved.manifest.model_copy(
        update={
            "home": current.home,
            "config": saved.manifest.config | {"report": current.config["report"]},
            "presentation_hash": current.presentation_hash,
            "rendered_with": current.versions,
        }
    )
    publish_files(output_directory, manifest.add_checksums(saved.data_files | render_files(result, saved.data_files)))
