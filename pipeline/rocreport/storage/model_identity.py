"""Decides which of a history's runs are this model's.

A named model is identified by its name. The runs of an unnamed model form a lineage, which a config continues if it
is evidently the config of that lineage's latest run. Where that cannot be told, the run is refused.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from pathlib import Path

from rocreport.config import Config
from rocreport.config.fingerprints import hash_sources, hash_text
from rocreport.errors import ConfigError
from rocreport.messages import Message, define_message
from rocreport.parsing.categoricals import normalize_label
from rocreport.text import normalize_text

HISTORY_NOT_CONTINUED = define_message(
    "history_not_continued",
    "The history's run of {day} may be this model's, but its model name, positive class, datasets or scores differ. "
    "Streaks and trends start again.",
)


@dataclass(frozen=True)
class RunIdentity:
    """What a run records about its model. Format version 1 has none of the fields that default to None."""

    title: str
    model_name: str
    positive_class: str
    positive_scores: str
    datasets: Sequence[str]
    scores: Sequence[str]
    model_version: str | None = None
    config_path: str | None = None
    """Relative to the history. For a config that is not a file, its directory."""
    config_hash: str | None = None
    """Empty for a config that is not a file."""
    sources_hash: str | None = None
    lineage: str | None = None
    """The first run of the unnamed lineage that this run continues, or that preceded the model's naming."""

    def is_compatible(self, other: RunIdentity) -> bool:
        """Return whether the two runs' metrics have the same meaning and keys."""
        return bool(
            normalize_label(self.positive_class) == normalize_label(other.positive_class)
            and self.positive_scores == other.positive_scores
            and set(self.datasets) & set(other.datasets)
            and set(self.scores) & set(other.scores)
        )

    def has_same_name(self, other: RunIdentity) -> bool:
        return normalize_text(self.model_name) == normalize_text(other.model_name)


@dataclass(frozen=True)
class StoredRun:
    name: str
    as_of: date
    version: int
    digest: str
    identity: RunIdentity


@dataclass(frozen=True)
class ModelRuns:
    """The runs of one model, oldest first, and the identity to record with its next run."""

    runs: Sequence[StoredRun]
    identity: RunIdentity
    similar_runs: Sequence[StoredRun]
    """Runs that were not taken as this model's, but may be."""

    def find_discontinuity(self, as_of: date) -> Message | None:
        """Return a warning if the model has no run before `as_of`, although a similar run exists."""
        similar_dates = [run.as_of for run in self.similar_runs if run.as_of < as_of]
        if not similar_dates or any(run.as_of < as_of for run in self.runs):
            return None
        return HISTORY_NOT_CONTINUED.with_params(day=max(similar_dates).isoformat())


def describe_config(config: Config, history_directory: Path) -> RunIdentity:
    config_file = next((file for file in config.files[:1] if file.is_file()), None)
    return RunIdentity(
        title=config.title or "",
        model_name=config.report.model.name or "",
        positive_class=config.policy.positive_class or "",
        positive_scores=config.policy.positive_scores,
        datasets=list(config.datasets),
        scores=list(config.columns.scores),
        model_version=config.report.model.version,
        config_path=os.path.relpath((config_file or config.directory).resolve(), history_directory.resolve()),
        config_hash=hash_text(config_file.read_bytes().hex()) if config_file else "",
        sources_hash=hash_sources(config),
    )


def _is_config_gone(identity: RunIdentity, history_directory: Path) -> bool:
    return identity.config_path is None or not (history_directory.resolve() / identity.config_path).exists()


def _is_same_config(current: RunIdentity, earlier: RunIdentity, history_directory: Path) -> bool:
    if earlier.config_path is None:
        return current.title == earlier.title
    has_same_sources, is_unedited = (
        current.sources_hash == earlier.sources_hash,
        current.config_hash == earlier.config_hash,
    )
    if current.config_path != earlier.config_path:
        is_recognizable = is_unedited or current.title == earlier.title != ""
        return has_same_sources and is_recognizable and _is_config_gone(earlier, history_directory)
    if not current.config_hash:
        return has_same_sources and current.title == earlier.title
    # An unedited file that reads other data is parameterized, and may serve several models.
    return has_same_sources or not is_unedited


def _group_lineages(runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    """Group unnamed runs by lineage. Version 1 runs are one lineage, or one for each title if titles alternate."""
    legacy = [run for run in runs if run.identity.config_path is None]
    titles = [title for title, _ in groupby(run.identity.title for run in legacy)]
    dated_titles = {(run.as_of, run.identity.title) for run in legacy}
    is_shared = len(titles) > len(set(titles)) or len(dated_titles) > len({run.as_of for run in legacy})
    first_legacy_runs: dict[str, str] = {}
    lineages: dict[str, list[StoredRun]] = {}
    for run in runs:
        lineage = run.identity.lineage or first_legacy_runs.setdefault(
            run.identity.title if is_shared else "", run.name
        )
        lineages.setdefault(lineage, []).append(run)
    return lineages


def select_model_runs(config: Config, history_directory: Path, stored: Sequence[StoredRun]) -> ModelRuns:
    """Return the runs among `stored` that belong to the model of `config`.

    Raises `ConfigError` if the model has no name and the history has runs that may or may not be its own.
    """
    current = describe_config(config, history_directory)
    compatible = [run for run in stored if current.is_compatible(run.identity)]
    lineages = _group_lineages([run for run in compatible if not run.identity.model_name])
    matching = [
        name for name, runs in lineages.items() if _is_same_config(current, runs[-1].identity, history_directory)
    ]
    lineage = max(matching, key=lambda name: lineages[name][-1].name, default=None)

    if current.model_name:
        named = [run for run in compatible if current.has_same_name(run.identity)]
        lineage = next((run.identity.lineage for run in named), lineage)
        unnamed = lineages.get(lineage or "", [])
        runs = [run for run in unnamed if not named or run.as_of < named[0].as_of] + named
    elif lineage is None and lineages:
        latest = max((runs[-1] for runs in lineages.values()), key=lambda run: run.name)
        raise ConfigError(
            f"{config.locate_key('history')}: {history_directory} holds runs of an unnamed model, the latest being "
            f"{latest.name}, and it cannot be told whether this config monitors the same one. "
            "Set `report.model.name`, to a different name for each model."
        )
    else:
        runs = lineages.get(lineage or "", [])

    def is_similar(earlier: RunIdentity) -> bool:
        if earlier.model_name and current.model_name and current.has_same_name(earlier):
            return True
        if earlier.config_path == current.config_path:
            return earlier.sources_hash == current.sources_hash or earlier.config_hash != current.config_hash
        return not earlier.model_name and current.is_compatible(earlier) and _is_config_gone(earlier, history_directory)

    similar_runs = [] if len(runs) == len(stored) else [run for run in stored if is_similar(run.identity)]
    return ModelRuns(runs, replace(current, lineage=lineage), similar_runs)
