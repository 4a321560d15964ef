"""`verify --recompute`: runs the pipeline again on a saved run's inputs, and renders its reports again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocreport.api.options import resolve_config
from rocreport.api.pipeline import ProgressCallback, compute_result, ignore_progress
from rocreport.api.prior_runs import load_prior_runs
from rocreport.api.rendering import render_files
from rocreport.config import Config, load_config, secrets
from rocreport.config.source_map import SourceMap
from rocreport.errors import ConfigError, DataError
from rocreport.planning import build_run_plan
from rocreport.results.reasons import get_reason
from rocreport.results.result import AnalysisResult
from rocreport.storage.comparison import list_altered_inputs, list_altered_results, list_altered_version_1_results
from rocreport.storage.manifest import get_library_versions, hash_bytes
from rocreport.storage.migration import VERSION_1_REDEFINED
from rocreport.storage.serialization import FORMAT_FILES, SavedRun


@dataclass
class Recomputation:
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """One sentence for each part that could not be compared."""


def recompute_run(
    saved: SavedRun,
    config_file: Path | None = None,
    overrides: Sequence[str] = (),
    progress: ProgressCallback = ignore_progress,
) -> Recomputation:
    """Compare `saved` with a new run on the same inputs, as-of date and history runs.

    `config_file` and its `overrides` replace the saved config, for data that has moved.
    """
    if overrides and not config_file:
        raise ConfigError("--set changes the config that --config names, so give that too.")
    config = resolve_config(config_file, overrides) if config_file else _restore_runnable_config(saved)
    summary, manifest, recomputation = saved.result.summary, saved.manifest, Recomputation()
    plan = replace(build_run_plan(config, summary.as_of), is_as_of_day_open=summary.period.is_as_of_day_open)
    discontinuity = next(map(get_reason, saved.result.health.filter(check="history").iter_rows(named=True)), None)
    prior_runs = load_prior_runs(plan, manifest.history_runs, discontinuity)
    if prior_runs.baseline and prior_runs.baseline.manifest.digest != manifest.baseline_digest:
        recomputation.problems.append("The baseline run is not the one that this run was compared with.")
    input_names = {name: [source.name for source in inputs] for name, inputs in manifest.inputs.items()}
    try:
        recomputed = compute_result(plan, prior_runs, input_names=input_names, progress=progress)
    except DataError as error:
        raise DataError(f"The run's data cannot be read again. If it has moved, give --config.\n{error}") from None

    if manifest.format_version == 1:
        recomputation.problems += list_altered_version_1_results(saved.result, recomputed)
        recomputation.skipped.append(f"Format version 1 defined these differently: {VERSION_1_REDEFINED}.")
    else:
        recomputation.problems += list_altered_inputs(saved.result, recomputed)
        recomputation.problems += list_altered_results(saved.result, recomputed)
    progress("Rendering the report")
    _compare_rendered_files(saved, config, recomputation)
    return recomputation


def _compare_rendered_files(saved: SavedRun, config: Config, recomputation: Recomputation) -> None:
    """Render the saved tables again if the same bytes can be expected. Templates are located from `config`."""
    manifest, saved_config = saved.manifest, saved.result.config
    file_names = sorted(manifest.outputs.keys() - saved.data_files.keys())
    result: AnalysisResult = replace(
        saved.result,
        config=Config.from_values(dict(saved_config), SourceMap(config.directory)),
        fixed_digest=saved.result.digest,
    )
    has_moved = config.directory.resolve() != Path(manifest.home.absolute)
    if has_moved and FORMAT_FILES["prometheus"] in file_names and not (config.report.model.name or config.title):
        file_names.remove(FORMAT_FILES["prometheus"])
        recomputation.skipped.append("metrics.prom: its model label comes from the config's directory, which moved.")
    recorded = manifest.rendered_with or manifest.versions
    installed = get_library_versions(saved_config.report.formats)
    if differing := [name for name, version in installed.items() if recorded.get(name) != version]:
        recomputation.skipped.append(f"{', '.join(file_names)}: written with other versions of {', '.join(differing)}.")
    elif result.presentation_hash != manifest.presentation_hash:
        if saved_config.report.templates or saved_config.report.logo:
            recomputation.skipped.append(f"{', '.join(file_names)}: the templates, logo or comments have changed.")
        else:
            recomputation.problems.append("The comments do not give the presentation hash that the manifest states.")
    else:
        rendered = {name: hash_bytes(content) for name, content in render_files(result, saved.data_files).items()}
        altered = [name for name in file_names if rendered.get(name) != manifest.outputs[name]]
        recomputation.problems += [f"{name} is not what the run's tables render to." for name in altered]


def _restore_runnable_config(saved: SavedRun) -> Config:
    """Return the saved config without `engine.dask`, and with its masked secrets read from the config file."""
    config = saved.result.config
    if not all(source.path or source.sql for _, source in config.sources):
        raise ConfigError("This run read frames, so it cannot be recomputed from its config. Give --config.")
    if any(secrets.has_redacted_secrets(source) for _, source in config.sources):
        files = [config.directory / file.name for file in saved.manifest.config_files]
        if not (files and files[0].is_file()):
            raise ConfigError("A manifest holds no passwords or queries' secrets. Name the config with --config.")
        config = secrets.restore_secrets(config, load_config(files[0]))
    return config.model_copy(update={"engine": config.engine.model_copy(update={"dask": None})})
