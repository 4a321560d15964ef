"""The entry point of ingestion: loads all datasets of a run."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from types import MappingProxyType

import polars as pl

from rocreport.config.model import BaselineRun
from rocreport.dataset import Role, ValidatedDataset
from rocreport.errors import RocreportError
from rocreport.execution import Executor
from rocreport.ingest.baseline_overlap import count_shared_ids, has_same_rows
from rocreport.ingest.dataset_loader import DatasetLoader
from rocreport.ingest.labels import NegativeLabelCandidates
from rocreport.ingest.read_plan import build_read_plans
from rocreport.ingest.source import LoadedSource, build_score_order_issue
from rocreport.ingest.user_schema import load_user_schema
from rocreport.issues import DataIssue, InvalidData
from rocreport.planning import RunPlan
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.dispatch import ReadContext


def load_datasets(
    plan: RunPlan,
    executor: Executor,
    frames: Mapping[str, pl.DataFrame] = MappingProxyType({}),
    input_names: Mapping[str, Collection[str]] | None = None,
) -> dict[str, ValidatedDataset]:
    """Read and validate the datasets of `plan`.

    The frame that `frames` has under `NAME` or `NAME.labels` replaces the source of that dataset or of its late labels.
    `input_names`, by dataset as in a manifest, limits the files and selects the Delta versions that are read.
    Raises `InvalidData` with the issues of all datasets.
    """
    with closing(ChecksumCache()) as checksums:
        context = ReadContext(plan.config.directory, plan.as_of, executor, checksums, input_names)
        try:
            loaders = {name: DatasetLoader(plan, dataset, context) for name, dataset in plan.datasets.items()}
            _read_and_validate(plan, loaders, frames)
            return _build_datasets(plan, loaders, executor)
        except OSError as error:
            if not error.filename:
                raise
            raise RocreportError(f"Cannot read {error.filename}: {error.strerror}.") from error
        finally:
            # A file that changed during the read is the likely cause of any other error, so its error takes precedence.
            checksums.require_unchanged()


def _read_and_validate(plan: RunPlan, loaders: Mapping[str, DatasetLoader], frames: Mapping[str, pl.DataFrame]) -> None:
    user_schema = load_user_schema(plan.config)
    for name, loader in loaders.items():
        loader.read_sources(frames.get(name), frames.get(f"{name}.labels"), user_schema)
    feature_names = _resolve_feature_names(plan, list(loaders.values()))
    sources = [source for loader in loaders.values() for source in loader.sources]
    candidates = NegativeLabelCandidates.from_sources(sources, plan.config.policy)
    for loader in loaders.values():
        loader.validate_sources(candidates, feature_names)
    _check_score_orders([loader.rows for loader in loaders.values() if loader.rows])
    collectors = [collector for loader in loaders.values() for collector in loader.collectors]
    if any(collector.issues for collector in collectors):
        raise InvalidData.from_collectors(collectors)


def _resolve_feature_names(plan: RunPlan, loaders: Sequence[DatasetLoader]) -> tuple[str, ...]:
    """Return the features of all datasets. Report a listed one that no dataset has, unless a saved baseline may."""
    sources = [loader.rows for loader in loaders if loader.rows]
    names_read = dict.fromkeys(name for source in sources for name in source.statistics.feature_names)
    if plan.config.features == "all":
        return tuple(names_read)
    if (
        len(sources) == len(loaders)
        and all(source.partitions for source in sources)
        and not isinstance(plan.config.baseline, BaselineRun)
    ):
        advice = "Correct the name in `features`, or remove it."
        sources[0].add_issues(
            *(
                DataIssue(name, "no dataset has this column", advice)
                for name in plan.config.features
                if name not in names_read
            )
        )
    return tuple(plan.config.features)


def _check_score_orders(sources: Sequence[LoadedSource]) -> None:
    """Report a score column whose ordered grades differ from those in the first of `sources`."""
    for source in sources[1:]:
        for spec, first_spec in zip(
            source.plan.get_specs(Role.SCORE), sources[0].plan.get_specs(Role.SCORE), strict=True
        ):
            if spec.levels != first_spec.levels:
                source.add_issues(build_score_order_issue(spec.name, "datasets"))


def _build_datasets(
    plan: RunPlan, loaders: dict[str, DatasetLoader], executor: Executor
) -> dict[str, ValidatedDataset]:
    """Build each dataset, and compare the gated ones with the baseline dataset. `loaders` is emptied."""
    baseline_name = next((name for name, dataset in plan.datasets.items() if dataset.is_baseline), None)
    compared_names = [name for name in plan.gated_datasets if baseline_name not in (None, name)]
    collectors = {name: loaders[name].collectors[0] for name in compared_names}
    shared_id_counts = {
        name: count_shared_ids(loaders[name].sources[0], loaders[str(baseline_name)].sources[0], executor)
        for name in compared_names
    }
    # Popping a loader releases its partitions before the next dataset's chunks are built.
    datasets = {name: loaders.pop(name).build_dataset() for name in plan.datasets}
    for name in compared_names:
        datasets[name] = replace(datasets[name], shared_id_count=shared_id_counts[name])
        if has_same_rows(datasets[name], datasets[str(baseline_name)], executor):
            description = f"it has the same rows as the baseline `{baseline_name}`, so no change could be detected"
            advice = "Check both datasets' `path`, and select different rows with `period` or `where`."
            collectors[name].issues.append(DataIssue(None, description, advice))
    if any(collector.issues for collector in collectors.values()):
        raise InvalidData.from_collectors(list(collectors.values()))
    return datasets


def list_required_columns(plan: RunPlan, dataset_name: str) -> tuple[str, ...] | None:
    """Return the names of the columns that are read from the scored rows of a dataset, or None for all."""
    row_plan, _ = build_read_plans(plan, plan.datasets[dataset_name], load_user_schema(plan.config))
    options = row_plan.read_options
    return None if options.include_other_columns else options.column_names + options.optional_columns
