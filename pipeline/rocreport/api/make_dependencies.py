"""The prerequisites of a run, for make."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from rocreport import report, version
from rocreport.api.prior_runs import resolve_baseline_directory
from rocreport.config import Config
from rocreport.config.model import BaselineRun
from rocreport.planning import RunPlan
from rocreport.readers.dependencies import depends_on_date, is_watchable, list_source_paths
from rocreport.storage.depfile import ALWAYS_OUT_OF_DATE, Prerequisites, write_depfile
from rocreport.storage.history import History
from rocreport.storage.manifest import MANIFEST_FILE


@dataclass(frozen=True)
class RunStart:
    """The clock just before a run reads its config."""

    time_ns: int = field(default_factory=time.time_ns)
    day: date = field(default_factory=date.today)


def list_make_dependencies(plan: RunPlan, start: RunStart, *, from_clock: bool) -> Prerequisites:
    """Return what the run depends on. `from_clock` says that the as-of date is today's, or relative to it.

    A run is always out of date if it reads a server or the environment, or if a file changed while it ran.
    """
    config = plan.config
    sources = [source for _, source in config.sources]
    paths = [*config.files, Path(version.__file__), *report.list_report_dependencies(config)]
    paths += [path for source in sources for path in list_source_paths(source, config.directory, plan.as_of)]
    if config.expect.schema_path:
        paths.append(config.directory / config.expect.schema_path)
    if baseline_directory := resolve_baseline_directory(plan):
        paths.append(baseline_directory / MANIFEST_FILE)
    are_watchable = all(is_watchable(source, config.directory) for source in sources)
    is_unwatchable = not are_watchable or config.source_map.unexpanded_values
    if is_unwatchable or any(path.is_file() and path.stat().st_ctime_ns > start.time_ns for path in paths):
        paths.append(ALWAYS_OUT_OF_DATE)
    is_dated = _depends_on_as_of(config) and (from_clock or plan.is_as_of_day_open)
    history = (History(config).runs_directory, plan.as_of) if config.history else None
    return Prerequisites(paths, start.day if is_dated else None, history)


def write_make_dependencies(
    plan: RunPlan, depfile: Path, targets: Sequence[Path], start: RunStart, *, from_clock: bool
) -> None:
    """Write the rules that keep `targets` up to date until a fresh run could give another result."""
    write_depfile(depfile, targets, list_make_dependencies(plan, start, from_clock=from_clock))


def _depends_on_as_of(config: Config) -> bool:
    """Return whether the same files could give another verdict on another as-of date."""
    return bool(
        config.history
        or config.policy.waivers
        or any(config.resolve_columns(dataset).time or dataset.labels for dataset in config.datasets.values())
        or any(depends_on_date(source) for _, source in config.sources)
        or (isinstance(config.baseline, BaselineRun) and "{as_of" in config.baseline.run)
    )
