"""`rocreport.evaluate`: the pipeline for one frame, or for arrays, in memory."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, Literal

from rocreport.api.argument_errors import replace_config_keys, rewrite_errors
from rocreport.api.arrays import ArrayColumns, Column
from rocreport.api.frames import Frame, convert_frame
from rocreport.api.options import resolve_as_of
from rocreport.api.pipeline import compute_result
from rocreport.api.result import Result
from rocreport.config import Config, build_config
from rocreport.config.base import ConfigModel
from rocreport.config.columns import Columns
from rocreport.config.data import Dataset
from rocreport.config.frame_sources import FILE_KEYS
from rocreport.config.policy import Policy
from rocreport.errors import ConfigError
from rocreport.ingest import list_required_columns
from rocreport.planning import build_run_plan
from rocreport.text import suggest_name

type Label = str | int | float | bool

DATASET_NAME = "data"
_NESTED_SECTIONS = {"datasets", "columns", "policy"}
_RUN_ONLY_KEYS = {"extends", "notify", "labels", *FILE_KEYS}
_SECTION_MODELS: dict[str, type[ConfigModel]] = {
    "dataset": Dataset,
    "policy": Policy,
    "columns": Columns,
    "config": Config,
}
_SECTIONS_BY_ARGUMENT = {
    name: section
    for section, model in _SECTION_MODELS.items()
    for name in model.model_fields
    if name not in _NESTED_SECTIONS | _RUN_ONLY_KEYS
}


def evaluate(
    frame: Frame | None = None,
    *,
    label: Column | None,
    score: Column | Sequence[str] | Mapping[str, Column] | None = None,
    positive_class: Label | None = None,
    segments: Column | Sequence[Any] | Mapping[str, Any] | None = None,
    threshold: float | Mapping[str, Any] | None = None,
    fpr_limit: float | None = None,
    metrics: str | Sequence[str] | None = None,
    negative_class: Label | Sequence[Label] | None = None,
    positive_scores: Literal["high", "low"] | None = None,
    class_scores: Mapping[Any, Column] | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    fold: Column | None = None,
    id: Column | None = None,
    time: Column | None = None,
    cluster: Column | None = None,
    grade: Column | None = None,
    prediction: Column | None = None,
    missing: Literal["error", "exclude"] | None = None,
    gates: Sequence[Mapping[str, Any]] | None = None,
    as_of: date | str | None = None,
    **options: Any,
) -> Result:
    """Validate, measure and judge scored rows that are in memory. Nothing is written.

    Each column argument is the name of a column of `frame`, or an array with one value for each row.

    Args:
        frame: A polars, pandas or Arrow frame, eager or lazy. It may be omitted if every column is an array.
        label: The true outcome, or None for rows that have no labels yet.
        score: The score. For several models, a list of names or a mapping from model names to arrays; the first
            is the champion.
        positive_class: The label that the model is meant to find. Required unless `class_scores` is given.
        segments: The columns to break the results down by, as in a config, or a mapping from names to arrays.
        threshold: A number, a rule such as `{"rule": "youden"}`, or either of those for each model or class.
        fpr_limit: The highest acceptable false positive rate.
        metrics: Compute only these metrics, those that `gates` need, and the curves.
        negative_class: The negative labels, if the data has more than two labels.
        positive_scores: `"low"` if a low score points to a positive.
        class_scores: For a multiclass model, each class's score, in place of `score`.
        weight: A sampling weight.
        count: The number of identical rows that a row stands for.
        fold: The cross-validation fold.
        id: A unique row identifier.
        time: When the row was scored.
        cluster: The independent unit, such as the customer, if its rows are correlated.
        grade: The rating grade.
        prediction: The logged decision, which then gives TP, FP and FN in place of a threshold.
        missing: `"exclude"` to exclude and count rows without a label or a score, instead of raising.
        gates: Bounds on metrics, such as `[{"metric": "roc_auc", "min": 0.7}]`.
        as_of: The date that decides what is known. Default: today.
        **options: Any other key of a config, of its `columns` or `policy`, or of a dataset, such as `windows`,
            `features`, `fairness`, `custom_metrics`, `waivers`, or `expect={"schema": PanderaModel}`.

    Returns:
        The result, in which the dataset is named `data`. A failed gate raises no exception: read its `verdict`.

    Raises:
        ConfigError: An argument is invalid.
        DataError: The rows are invalid. Its `problems` attribute lists them, if they could be read.
    """
    with rewrite_errors(partial(replace_config_keys, argument_names=_SECTIONS_BY_ARGUMENT)):
        arrays = ArrayColumns(frame)
        columns = {"label": label, "weight": weight, "count": count, "fold": fold, "id": id, "time": time}
        columns |= {"cluster": cluster, "grade": grade, "prediction": prediction}
        arguments = {role: arrays.resolve_column(role, column) for role, column in columns.items()}
        if isinstance(class_scores, Mapping):
            class_scores = {name: arrays.resolve_column(f"score_{name}", item) for name, item in class_scores.items()}
        arguments |= {
            "score": arrays.resolve_columns("score", score),
            "class_scores": class_scores,
            "segments": arrays.resolve_columns("segment", segments),
            "positive_class": positive_class,
            "negative_class": negative_class,
            "positive_scores": positive_scores,
            "threshold": _add_selection_dataset(threshold),
            "fpr_limit": fpr_limit,
            "gates": gates,
            "missing": missing,
        }
        if frame is None and not arrays.names:
            raise ConfigError("frame: is required when the columns are given by name.")
        config = _build_config(arguments | options)
        plan = build_run_plan(config, resolve_as_of(config, as_of), [metrics] if isinstance(metrics, str) else metrics)
        column_names = list_required_columns(plan, DATASET_NAME)
        frame_column_names = column_names and [name for name in column_names if name not in arrays.names]
        rows = None if frame is None else convert_frame(frame, frame_column_names)
        return compute_result(plan, frames={DATASET_NAME: arrays.attach_to(rows)})


def _add_selection_dataset(threshold: Any) -> Any:
    """Default `choose_on` to the only dataset, in a threshold rule or in each model's rule."""
    if not isinstance(threshold, Mapping):
        return threshold
    if "rule" in threshold:
        return {"choose_on": DATASET_NAME, **threshold}
    return {name: _add_selection_dataset(entry) for name, entry in threshold.items()}


def _build_config(arguments: Mapping[str, Any]) -> Config:
    """Put each of `evaluate`'s `arguments` that is not None into its section of a config."""
    sections: dict[str, dict[str, Any]] = {"config": {}, "dataset": {}, "policy": {}, "columns": {"label": None}}
    for name, value in arguments.items():
        if value is None:
            continue
        if name in _NESTED_SECTIONS:
            raise ConfigError(f"{name}: `evaluate` takes this section's keys as arguments. For a config, use `run`.")
        if name not in _SECTIONS_BY_ARGUMENT:
            advice = " Use `run`." if name in _RUN_ONLY_KEYS else suggest_name(name, _SECTIONS_BY_ARGUMENT)
            raise ConfigError(f"{name}: is not an argument of `evaluate`.{advice}")
        sections[_SECTIONS_BY_ARGUMENT[name]][name] = value
    datasets = {DATASET_NAME: sections["dataset"]}
    return build_config(
        sections["config"] | {"datasets": datasets, **{key: sections[key] for key in ("columns", "policy")}}
    )
