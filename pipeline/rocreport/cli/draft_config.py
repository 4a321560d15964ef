"""The text of the config that `init --data` writes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from rocreport.cli.column_inference import InferredColumns
from rocreport.config.environment import VARIABLE_REFERENCE
from rocreport.config.yaml_parser import NULL_LITERALS

_MAX_COLUMNS_LISTED = 40


def format_draft_config(columns: InferredColumns, dataset_keys: Mapping[str, str]) -> str:
    """Return a commented YAML config for `columns`. `dataset_keys` has the dataset's `path` and reader options."""
    return "".join(f"{line}\n" for line in _iter_lines(columns, dataset_keys))


def _format_scalar(text: str | None) -> str:
    """Return single-line YAML that loads as `text`. None gives a blank, for the user to fill in."""
    if text is None:
        return ""
    if re.fullmatch(r"[\w./][\w./-]*", text) and text not in NULL_LITERALS:
        return text
    escaped = VARIABLE_REFERENCE.sub(lambda match: f"${match[0]}", text)
    return json.dumps(escaped, ensure_ascii=not text.isprintable())


def _format_list(names: Sequence[str]) -> str:
    return f"[{', '.join(map(_format_scalar, names))}]"


def _iter_lines(columns: InferredColumns, dataset_keys: Mapping[str, str]) -> Iterator[str]:
    column_list = _format_list(columns.names[:_MAX_COLUMNS_LISTED])
    if len(columns.names) > _MAX_COLUMNS_LISTED:
        column_list += " and more"
    yield f"# The file has {columns.row_count:,} rows, and the columns {column_list}."
    yield "# The choices below are guesses from names and values: check each one."
    yield from _iter_dataset_lines(columns, dataset_keys)
    yield ""
    yield from _iter_column_lines(columns)
    yield ""
    yield f"segments: {_format_list(columns.segments)}"
    yield "# windows: month  # Judge each month too. It needs `columns.time`."
    yield ""
    yield from _iter_policy_lines(columns)


def _iter_dataset_lines(columns: InferredColumns, dataset_keys: Mapping[str, str]) -> Iterator[str]:
    yield "datasets:"
    yield "  current:"
    yield from (f"    {key}: {_format_scalar(value)}" for key, value in dataset_keys.items())
    if not columns.has_header:
        yield f"    header: {_format_list(columns.names)}  # The file has no header row, so these name its columns."
    yield "    # missing: exclude  # Leave out rows without a label or a score, instead of stopping."
    yield "    # labels:  # Outcomes that arrive later, joined on `columns.id`. `columns.label` names their column."
    yield "    #   path: outcomes.csv"
    yield "    #   unmatched: exclude  # A row with no outcome. `negative` if only the positives are reported."
    yield "    #   maturity_days: 30  # Younger rows are not judged yet. It needs `columns.time`."
    yield "  # reference: reference.csv  # Earlier rows, such as the validation set."
    yield "# baseline: reference  # Measure drift and change against that dataset."


def _iter_column_lines(columns: InferredColumns) -> Iterator[str]:
    yield "columns:"
    if columns.label:
        yield f"  label: {_format_scalar(columns.label)}  # The true outcome."
    else:
        alternatives = _format_list(columns.label_alternatives[:_MAX_COLUMNS_LISTED])
        advice = f" If one of {alternatives} is, name it." if columns.label_alternatives else ""
        yield f"  label: null  # No column looks like the true outcome.{advice}"
    if columns.class_scores:
        yield "  class_scores:  # Each class's label, and the column with its score."
        yield from (
            f"    {_format_scalar(name)}: {_format_scalar(score)}" for name, score in columns.class_scores.items()
        )
    else:
        models = _format_list(columns.scores[:_MAX_COLUMNS_LISTED])
        advice = f" To compare models, list them: {models}" if len(columns.scores) > 1 else ""
        yield f"  score: {_format_scalar(next(iter(columns.scores), None))}  # The model's score.{advice}"
    yield f"  {'' if columns.id else '# '}id: {_format_scalar(columns.id or 'id')}  # Must be unique."
    if columns.cluster:
        yield f"  cluster: {_format_scalar(columns.cluster)}  # It repeats, so intervals treat its rows as one unit."
    time_name = _format_scalar(columns.time or "scored_at")
    yield f"  {'' if columns.time else '# '}time: {time_name}  # When the row was scored."


def _iter_policy_lines(columns: InferredColumns) -> Iterator[str]:
    yield "policy:"
    if columns.label_counts:
        labels = ", ".join(f"{_format_scalar(label)} ({count:,})" for label, count in columns.label_counts.items())
        yield f"  # The labels found: {labels}"
    if columns.class_scores:
        yield "  # gates:"
        yield "  #   - {metric: roc_auc_macro, min: 0.75}"
        yield "  #   - {metric: roc_auc, min: 0.70}  # For each class."
        return
    if columns.label:
        yield "  positive_class:  # Required: the label that the model is meant to find."
    else:
        yield "  positive_class: positive  # Once there are labels: the one that the model is meant to find."
    if len(columns.label_counts) > 2:
        yield "  negative_class: []  # Required with more than two labels: list the negative ones."
    yield "  positive_scores: high  # `low` if a low score points to a positive, as with credit scores."
    yield "  # fpr_limit: 5%"
    yield "  # threshold: 0.5"
    yield "  # Or let a rule choose it, best on a dataset of its own:"
    yield "  # threshold: {choose_on: current, rule: fpr_limit, assurance: 0.95}"
    yield "  # gates:"
    yield "  #   - {metric: roc_auc, min: 0.75}"
    yield "  #   - {metric: roc_auc, min: 0.70, over: segments}"
