"""The one pipeline behind `run`, `evaluate`, `validate` and `verify --recompute`. It writes no file."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from rocreport.analysis.pipeline import PreparedDataset, analyze_datasets, prepare_datasets
from rocreport.api.prior_runs import PriorRuns, load_prior_runs
from rocreport.api.result import Result
from rocreport.execution import Executor, open_executor
from rocreport.ingest import load_datasets
from rocreport.planning import RunPlan
from rocreport.privacy import apply_privacy
from rocreport.storage.history import build_trend

type InputNames = Mapping[str, Collection[str]]
type ProgressCallback = Callable[[str], None]


def ignore_progress(_step: str) -> None:
    """The default `ProgressCallback`."""


@contextmanager
def open_datasets(
    plan: RunPlan, frames: Mapping[str, pl.DataFrame] | None = None, input_names: InputNames | None = None
) -> Iterator[tuple[dict[str, PreparedDataset], Executor]]:
    """Read and validate every dataset, and yield them with the executor that holds their chunks.

    A dataset that `frames` names is read from that frame instead of its source. `input_names` limits each dataset
    to the inputs that an earlier run read.
    """
    with open_executor(plan.config.engine) as executor:
        yield (
            prepare_datasets(plan, load_datasets(plan, executor, frames or {}, input_names=input_names), executor),
            executor,
        )


def compute_result(
    plan: RunPlan,
    prior_runs: PriorRuns | None = None,
    *,
    frames: Mapping[str, pl.DataFrame] | None = None,
    input_names: InputNames | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Result:
    """Read, validate, analyze and judge the plan's datasets. `prior_runs` defaults to `load_prior_runs(plan)`."""
    prior_runs = prior_runs or load_prior_runs(plan)
    progress("Reading and validating the data")
    with open_datasets(plan, frames, input_names) as (datasets, executor):
        result = analyze_datasets(
            plan,
            datasets,
            executor,
            baseline_run=prior_runs.baseline.result if prior_runs.baseline else None,
            past_runs=prior_runs.past_runs,
            progress=progress,
        )
    if prior_runs.past_runs:
        result = replace(result, trend=build_trend(prior_runs.past_runs, result))
    return Result.from_analysis(apply_privacy(result), prior_runs)
