"""Cross-key rules for the columns, datasets, data contract, segments and baseline."""

from rocreport.config import limits
from rocreport.config.base import KeyPath
from rocreport.config.columns import Columns
from rocreport.config.model import Config
from rocreport.config.rules import ConfigRule, Violations, check_known_name, find_duplicates
from rocreport.text import normalize_text


def _check_score_columns(key_path: KeyPath, columns: Columns) -> Violations:
    if bool(columns.score) == bool(columns.class_scores):
        yield key_path, "needs either `score` or, for more than two classes, `class_scores`."
    if len(columns.score) > limits.MAX_MODELS:
        yield (*key_path, "score"), f"may name at most {limits.MAX_MODELS} models."
    if columns.class_scores and not 2 <= len(columns.class_scores) <= limits.MAX_CLASSES:
        yield (*key_path, "class_scores"), f"must name from 2 to {limits.MAX_CLASSES} classes."
    for name in find_duplicates(map(normalize_text, columns.class_scores)):
        yield (*key_path, "class_scores"), f"names the class `{name}` twice."
    for name in find_duplicates(normalize_text(name) for name in (*columns.scores, columns.label) if name):
        yield key_path, f"uses the column `{name}` twice among the label and the scores."
    for key in ("prediction", "score_order"):
        if columns.class_scores and getattr(columns, key):
            yield (*key_path, key), "cannot be used with `class_scores`."
    if len(columns.score_order) == 1:
        yield (*key_path, "score_order"), "must list at least 2 grades."
    for grade in find_duplicates(map(normalize_text, columns.score_order)):
        yield (*key_path, "score_order"), f"lists the grade `{grade}` twice."


def _check_columns(config: Config) -> Violations:
    shared_columns = config.columns
    yield from _check_score_columns(("columns",), shared_columns)
    for name, dataset in config.datasets.items():
        columns, key_path = config.resolve_columns(dataset), ("datasets", name)
        if dataset.columns:
            yield from _check_score_columns((*key_path, "columns"), columns)
            has_same_models = len(columns.score) == len(shared_columns.score)
            if not has_same_models or list(columns.class_scores) != list(shared_columns.class_scores):
                yield (*key_path, "columns"), "must have the same models or classes as `columns`, in the same order."
            if columns.score_order != shared_columns.score_order:
                yield (*key_path, "columns", "score_order"), "must equal `columns.score_order`."
        if dataset.period and dataset.period.start and dataset.period.end and dataset.period.start > dataset.period.end:
            yield (*key_path, "period"), "`from` is after `to`, so no row could be selected."
        if "label" not in columns.model_fields_set:
            yield ("columns", "label"), "is required. For data that has no labels yet, write `label: null`."
        # Each entry is a key, its value, and the column role that the key requires when it is set.
        requirements: list[tuple[KeyPath, object, str]] = [
            (("windows",), config.windows, "time"),
            ((*key_path, "labels"), dataset.labels, "id"),
            ((*key_path, "labels"), dataset.labels, "label"),
            ((*key_path, "labels", "maturity_days"), dataset.labels and dataset.labels.maturity_days, "time"),
            ((*key_path, "period"), dataset.period, "time"),
            ((*key_path, "duplicates"), dataset.duplicates == "exclude", "id"),
            (("report", "mistakes"), config.report.mistakes, "id"),
        ]
        for dependent_path, value, role in requirements:
            if value and getattr(columns, role) is None:
                yield dependent_path, f"needs `columns.{role}`."
    has_time_column = any(config.resolve_columns(dataset).time for dataset in config.datasets.values())
    if config.expect.max_age_days is not None and not has_time_column:
        yield ("expect", "max_age_days"), "needs `columns.time`."
    has_prediction = any(config.resolve_columns(dataset).prediction for dataset in config.datasets.values())
    if shared_columns.flagged_values and not has_prediction:
        yield ("columns", "flagged_values"), "needs `columns.prediction`."


def _check_contracts(config: Config) -> Violations:
    for name, contract in config.expect.columns.items():
        if contract.min is not None and contract.max is not None and contract.min > contract.max:
            yield ("expect", "columns", name), "`min` is above `max`, so no value could pass."


def _check_segments(config: Config) -> Violations:
    names = [",".join(part.column for part in parts) for parts in config.segments]
    for index, (name, parts) in enumerate(zip(names, config.segments, strict=True)):
        if name in names[:index]:
            yield ("segments", index), f"`{name}` is a segmentation already. Keep one."
        if name == "overall":
            yield ("segments", index), "`overall` is the name of the whole dataset. Rename the column."
        for column in find_duplicates(normalize_text(part.column) for part in parts):
            yield ("segments", index), f"crosses `{column}` with itself."


def _check_baseline(config: Config) -> Violations:
    if isinstance(config.baseline, str):
        for key_path, message in check_known_name(("baseline",), config.baseline, config.datasets, "dataset"):
            yield key_path, f"{message} For an earlier output directory, write `baseline: {{run: DIRECTORY}}`."


DATA_RULES: tuple[ConfigRule, ...] = (_check_columns, _check_contracts, _check_segments, _check_baseline)
