"""Prepares a config's raw values for sources whose rows come from frames."""

from collections.abc import Collection
from typing import Any

from rocreport.config.overrides import find_raw_key
from rocreport.config.scalars import normalize_keyword
from rocreport.errors import ConfigError
from rocreport.text import suggest_name

LABELS_SUFFIX = ".labels"
"""A frame named `DATASET.labels` has the late labels of that dataset."""
FILE_KEYS = {"path", "sql", "storage_options", "encoding", "sheet", "header", "separator", "version", "timeout_seconds"}
"""The keys of a source that have no meaning for a frame."""


def detach_frame_sources(values: dict[str, Any], frame_names: Collection[str]) -> None:
    """Remove the file and database keys of the sources `frame_names` from `values`, in place.

    The saved config then names no file that the run did not read. Without `datasets`, each frame is a dataset.
    """
    datasets_key = find_raw_key(values, "datasets")
    datasets = values.setdefault(datasets_key, {name.removesuffix(LABELS_SUFFIX): {} for name in frame_names})
    if not isinstance(datasets, dict):
        return  # Validation reports it.
    for frame_name in frame_names:
        dataset_name = frame_name if frame_name in datasets else frame_name.removesuffix(LABELS_SUFFIX)
        if dataset_name not in datasets:
            known_names = list(map(str, datasets))
            advice = suggest_name(dataset_name, known_names) or f" It has {', '.join(known_names)}."
            raise ConfigError(f"datasets: the config has no dataset `{dataset_name}`.{advice}")
        dataset = datasets[dataset_name]
        if dataset_name == frame_name:
            datasets[dataset_name] = _remove_file_keys(dataset)
        elif isinstance(dataset, dict) and (labels_key := find_raw_key(dataset, "labels")) in dataset:
            dataset[labels_key] = _remove_file_keys(dataset[labels_key])
        else:
            raise ConfigError(
                f"datasets: the frame `{frame_name}` needs `datasets.{frame_name}.unmatched` in the config, "
                "which says what a row without a label is."
            )


def _remove_file_keys(source: Any) -> dict[str, Any]:
    if not isinstance(source, dict):  # The shorthand for `path`, or a blank.
        return {}
    return {key: value for key, value in source.items() if normalize_keyword(key) not in FILE_KEYS}
