"""What a run reads from earlier runs: a saved baseline, and the history."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rocreport.config.model import BaselineRun
from rocreport.errors import ConfigError
from rocreport.messages import Message
from rocreport.planning import RunPlan
from rocreport.readers.paths import substitute_as_of
from rocreport.results.past_runs import PastRuns
from rocreport.storage.history import History
from rocreport.storage.serialization import SavedRun, load_run


@dataclass(frozen=True)
class PriorRuns:
    baseline: SavedRun | None
    history: History | None
    history_runs: Sequence[str]
    """The names of the history's runs that precede this one, oldest first."""
    past_runs: PastRuns | None = None
    """Reads the tables of `history_runs`."""


def load_prior_runs(
    plan: RunPlan, history_runs: Sequence[str] | None = None, discontinuity: Message | None = None
) -> PriorRuns:
    """Load the baseline run and list the history. `history_runs` defaults to the latest run of each earlier date.

    `discontinuity` goes with `history_runs`: it is the warning of the run that is being recomputed.
    """
    baseline = None
    if directory := resolve_baseline_directory(plan):
        try:
            baseline = load_run(directory)
        except ConfigError as error:
            raise ConfigError(f"{plan.config.locate_key('baseline', 'run')}: {error}") from None
    if not plan.config.history:
        return PriorRuns(baseline, None, ())
    history = History(plan.config)
    if history_runs is None:
        history_runs, discontinuity = history.list_runs_before(plan.as_of), history.find_discontinuity(plan.as_of)
    return PriorRuns(baseline, history, history_runs, history.open_past_runs(history_runs, discontinuity))


def resolve_baseline_directory(plan: RunPlan) -> Path | None:
    """Return the output directory that `baseline.run` names for the plan's as-of date."""
    if not isinstance(plan.config.baseline, BaselineRun):
        return None
    return plan.config.directory / Path(substitute_as_of(plan.config.baseline.run, plan.as_of)).expanduser()
