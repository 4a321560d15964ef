"""Infers the roles of a data file's columns from their names and values, for `init --data`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import polars as pl

from rocreport.cli.data_sample import SAMPLE_ROWS, read_sample
from rocreport.config.limits import MAX_CLASSES
from rocreport.issues import FatalReadError, InvalidData, IssueCollector
from rocreport.parsing.categoricals import NULL_TOKENS, normalize_label, parse_enum, sort_naturally
from rocreport.parsing.dates import parse_dates
from rocreport.parsing.numbers import parse_numbers
from rocreport.readers.base import ReadOptions
from rocreport.readers.sampling import iter_frames
from rocreport.text import normalize_text

_MAX_PROFILED_COLUMNS = 300
_MAX_LABELS = 20
_MAX_SEGMENTS = 50
_MAX_SEGMENT_COLUMNS = 10
_MIN_LABEL_AUC = 0.7
"""The separation at which a column without a label's name may be the label."""
_KEYWORDS_BY_ROLE = {
    "label": "label target outcome actual truth true y class churned fraud default defaulted ラベル 正解 結果",
    "score": "score scores prob probs proba probability probabilities p pd risk logit prediction pred スコア 確率",
    "probability": "prob probs proba probability probabilities p pd 確率",
    "prediction": "pred predicted prediction hat flag flagged decision 予測",
    "id": "id key uuid guid number no 番号",
    "cluster": "customer client patient user account member subject household borrower person 顧客 患者 会員",
    "time": "date time timestamp at on day month dt ts 日付 日時",
    "scoring_time": "scored scoring score prediction predicted event",
    "other_time": "birth dob signup opened joined expiry label outcome reported 生年",
    "other": "weight count fold split 区分",
}
_GENERIC_WORDS = {"column", "col", "model", "values", *_KEYWORDS_BY_ROLE["score"].split()}
_OUTCOME_VALUES = {"bad", "fraud", "default", "defaulted", "churned", "chargeback", "positive", "spam", "不正"}
_BOOLEAN_LABELS = ({"0", "1"}, {"-1", "1"}, {"true", "false"}, {"yes", "no"}, {"y", "n"})


@dataclass(frozen=True)
class InferredColumns:
    """A file's column names and their likely roles, for the user to confirm."""

    names: tuple[str, ...]
    has_header: bool
    row_count: int
    label: str | None
    label_counts: dict[str, int]
    """The row count of each label, in descending order."""
    label_alternatives: tuple[str, ...]
    """Without `label`: the two-valued columns, which are more likely features."""
    scores: tuple[str, ...]
    class_scores: dict[str, str]
    id: str | None
    cluster: str | None
    time: str | None
    segments: tuple[str, ...]


def _split_words(name: str) -> list[str]:
    return [word for word in re.split(r"[\W_]+", normalize_text(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))) if word]


def _matches_role(name: str, role: str) -> bool:
    """Return whether the column `name` contains one of `role`'s keywords, as a word or, in Japanese, anywhere."""
    words = _split_words(name)
    keywords = _KEYWORDS_BY_ROLE[role].split()
    return any(keyword in words or (not keyword.isascii() and keyword in name) for keyword in keywords)


class _ColumnProfile:
    """One column of the sample, parsed on demand."""

    def __init__(self, name: str, values: pl.Series) -> None:
        self.name, self.values = name, values

    def matches_role(self, *roles: str) -> bool:
        return any(_matches_role(self.name, role) for role in roles)

    @cached_property
    def texts(self) -> pl.Series:
        return parse_enum(self.values, NULL_TOKENS).cast(pl.String)

    @cached_property
    def distinct_count(self) -> int:
        return self.texts.drop_nulls().n_unique()

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each distinct label's normalized form and one written form; empty if there are too many for labels."""
        distinct_values = self.texts.drop_nulls().unique().to_list() if self.distinct_count <= MAX_CLASSES else []
        return {normalize_label(value): value for value in sort_naturally(list(distinct_values))}

    @cached_property
    def numbers(self) -> pl.Series | None:
        parsed = parse_numbers(self.values)
        return parsed.values if parsed.invalid_mask is None and parsed.values.count() else None

    @property
    def is_unit_interval(self) -> bool:
        return self.numbers is not None and self.numbers.is_between(0, 1).all()


def infer_columns(file: Path, encoding: str = "utf-8", sheet: str | None = None) -> InferredColumns:
    """Infer the roles from the first rows of `file`, and count the labels in all its rows."""
    try:
        return _infer_columns(file, ReadOptions(encoding=encoding, sheet=sheet))
    except FatalReadError as error:
        collector = IssueCollector(file.stem, str(file), [(file.name, "line")], list(error.issues))
        raise InvalidData.from_collectors([collector]) from None


def _infer_columns(file: Path, options: ReadOptions) -> InferredColumns:
    sample = read_sample(file, options)
    columns = [_ColumnProfile(name, sample.columns[name]) for name in _select_profiled_names(list(sample.columns))]
    score_candidates = [
        column
        for column in columns
        if column.numbers is not None
        and not (column.numbers.is_in([0.0, 1.0]).all() or column.matches_role("other", "id"))
    ]
    distribution = _find_distribution(score_candidates)
    # Two columns that sum to 1 are one model's class probabilities, and libraries put the positive class last.
    scores = distribution[1:] if len(distribution) == 2 else distribution or _select_scores(score_candidates)
    unassigned = [column for column in columns if column not in (*distribution, *scores)]
    time = _select_time(unassigned)
    unassigned = [column for column in unassigned if column is not time]

    label_candidates = [column for column in unassigned if column.labels and not column.matches_role("id", "other")]
    label, class_scores = _select_classes(label_candidates, score_candidates, distribution)
    if not class_scores:
        label = _select_label(label_candidates, scores[0] if scores else None)
    count_names = (label.name,) if label else sample.column_names[:1]
    row_count, label_counts = _count_labels(file, replace(sample.options, column_names=count_names), label)

    id_column = next((column for column in unassigned if _is_row_id(column)), None)
    cluster = next((column for column in unassigned if _is_repeated_entity_id(column)), None)
    unassigned = [column for column in unassigned if column not in (label, id_column, cluster)]
    segments = [
        column.name for column in unassigned if _is_segment(column) and column.name not in class_scores.values()
    ]
    return InferredColumns(
        names=sample.column_names,
        has_header=not sample.options.header,
        row_count=row_count,
        label=label.name if label else None,
        label_counts=label_counts,
        label_alternatives=() if label else tuple(item.name for item in label_candidates if len(item.labels) == 2),
        scores=() if class_scores else tuple(column.name for column in scores),
        class_scores=class_scores,
        id=id_column.name if id_column else None,
        cluster=cluster.name if cluster else None,
        time=time.name if time else None,
        segments=tuple(segments[:_MAX_SEGMENT_COLUMNS]),
    )


def _select_profiled_names(names: list[str]) -> list[str]:
    """Return at most `_MAX_PROFILED_COLUMNS` of `names`, in order: those with a keyword, then the outermost ones."""
    if len(names) <= _MAX_PROFILED_COLUMNS:
        return names
    keywords = {keyword for role in ("label", "score", "id", "time") for keyword in _KEYWORDS_BY_ROLE[role].split()}
    ranked_indices = sorted(
        range(len(names)),
        key=lambda index: (keywords.isdisjoint(_split_words(names[index])), min(index, len(names) - 1 - index)),
    )
    return [names[index] for index in sorted(ranked_indices[:_MAX_PROFILED_COLUMNS])]


def _find_distribution(candidates: Sequence[_ColumnProfile]) -> list[_ColumnProfile]:
    """Return the longest run of adjacent columns in [0, 1] whose rows sum to 1; empty if there is none."""
    columns = [column for column in candidates if column.is_unit_interval]
    numbers = [column.numbers.head(1000) for column in columns if column.numbers is not None]
    runs = []
    for start, row_sums in enumerate(numbers):
        for stop in range(start + 1, min(len(numbers), start + MAX_CLASSES)):
            row_sums = row_sums + numbers[stop]
            if (row_sums > 1.03).any():
                break
            if row_sums.count() and (row_sums >= 0.97).all():
                runs.append(columns[start : stop + 1])
    return max(runs, key=len, default=[])


def _select_scores(candidates: Sequence[_ColumnProfile]) -> list[_ColumnProfile]:
    """Return the columns that are named like scores or, if there are none, those with values in [0, 1].

    A name such as `credit_score` may be a feature's, so a probability comes first.
    """
    named = [column for column in candidates if column.matches_role("score")]
    named.sort(key=lambda column: (not column.is_unit_interval, not column.matches_role("probability")))
    return named or [column for column in candidates if column.is_unit_interval]


def _select_classes(
    label_candidates: Sequence[_ColumnProfile],
    score_candidates: Sequence[_ColumnProfile],
    distribution: Sequence[_ColumnProfile],
) -> tuple[_ColumnProfile | None, dict[str, str]]:
    """Return the label and each class's score column if the data is multiclass, and otherwise no classes."""
    names = [column.name for column in (distribution if len(distribution) > 2 else score_candidates)]
    ranked = sorted(label_candidates, key=lambda column: not column.matches_role("label"))
    ranked = [column for column in ranked if len(column.labels) > 2 and not column.matches_role("prediction")]
    for column in ranked:
        is_plausible = len(distribution) > 2 or column.matches_role("label") or column.numbers is None
        # `all` stops at the first label without a column, which keeps a wide file fast.
        if not (is_plausible and all(_find_class_column(label, names) for label in column.labels.values())):
            continue
        class_scores = {label: _find_class_column(label, names) for label in column.labels.values()}
        if len(set(class_scores.values())) == len(class_scores):
            return column, _list_unseen_classes(class_scores, distribution) | class_scores
    if len(distribution) <= 2:
        return None, {}
    for column in ranked:
        if len(column.labels) == len(names) and column.matches_role("label"):
            return column, dict(zip(column.labels.values(), names, strict=True))  # Libraries sort the classes.
    return None, _list_unseen_classes({}, distribution)


def _find_class_column(label: str, names: Sequence[str]) -> str:
    """Return the shortest of `names` that starts or ends with the words of `label`; "" if none does."""
    words = _split_words(normalize_label(label))
    matches = (name for name in names if words in (_split_words(name)[-len(words) :], _split_words(name)[: len(words)]))
    return min(matches, key=len, default="")


def _list_unseen_classes(class_scores: dict[str, str], distribution: Sequence[_ColumnProfile]) -> dict[str, str]:
    """Name the columns of `distribution` that `class_scores` lacks, by what follows their common prefix."""
    names = [column.name for column in distribution] if len(distribution) > 2 else []
    shared_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    prefix = re.sub(r"[^\W_]*$", "", "".join(characters[0] for characters in shared_characters))
    return {name.removeprefix(prefix).strip('"]'): name for name in names if name not in class_scores.values()}


def _select_label(candidates: Sequence[_ColumnProfile], score: _ColumnProfile | None) -> _ColumnProfile | None:
    """Return the column that is named like a label or like the score, or else a boolean that the score separates."""
    score_words = _split_words(score.name) if score else []
    stems = tuple(word for word in score_words if len(word) > 2 and word not in _GENERIC_WORDS)
    ranks = {}
    for column in candidates:
        if len(column.labels) > _MAX_LABELS or _is_prediction(column):
            continue
        words = _split_words(column.name)
        is_binary = len(column.labels) == 2
        separation = _compute_separation(column, score) if is_binary else 0.5
        # With more than two values, a name such as `cabin_class` is a feature's.
        is_label_name = column.matches_role("label") and (len(column.labels) <= 2 or words[1:] in ([], ["label"]))
        shares_score_word = is_binary and any(word.startswith(stems) for word in words)
        is_separated = separation >= _MIN_LABEL_AUC and _is_anonymous_boolean(column)
        has_label_values = is_binary and not _OUTCOME_VALUES.isdisjoint(column.labels)
        if is_label_name or shares_score_word or is_separated or has_label_values:
            ranks[column] = (not column.matches_role("prediction"), is_label_name, is_binary, separation)
    return max(ranks, key=ranks.__getitem__, default=None)


def _is_prediction(column: _ColumnProfile) -> bool:
    """Return whether the name marks a model's decision. `fraud_flag` may be the outcome, but `y_pred` is not."""
    return column.matches_role("prediction") and not (
        "flag" in _split_words(column.name) and column.matches_role("label")
    )


def _is_anonymous_boolean(column: _ColumnProfile) -> bool:
    """Return whether `column` is a boolean, and its name is one such as `v` or `column_1`.

    A model's inputs also correlate with its score, so a column with a meaningful name is more likely a feature.
    """
    is_anonymous = re.fullmatch(r"(?i)[a-z]{1,2}\d*|(col|column|var|field)?_?c?\d+", column.name)
    return bool(is_anonymous and set(column.labels) in _BOOLEAN_LABELS)


def _compute_separation(column: _ColumnProfile, score: _ColumnProfile | None) -> float:
    """Return the AUC of `score` for the two-valued `column`, in whichever direction is at least 0.5."""
    if score is None:
        return 0.5
    rows = pl.DataFrame({"value": column.texts.str.to_lowercase(), "score": score.numbers}).drop_nulls()
    mean_ranks = rows.with_columns(pl.col("score").rank()).group_by("value").mean()["score"].to_list()
    return 0.5 + (max(mean_ranks) - min(mean_ranks)) / rows.height if mean_ranks else 0.5


def _select_time(columns: Sequence[_ColumnProfile]) -> _ColumnProfile | None:
    """Return the date column that most likely says when a row was scored."""
    candidates = [
        column
        for column in columns
        if (column.values.dtype in (pl.Date, pl.Datetime) or column.matches_role("time"))
        and not column.matches_role("other_time")
        and (parsed := parse_dates(column.values.head(100), "UTC")).invalid_mask is None
        and parsed.values.count()
    ]
    return max(candidates, key=lambda column: column.matches_role("scoring_time"), default=None)


def _is_row_id(column: _ColumnProfile) -> bool:
    return column.matches_role("id") and column.distinct_count == len(column.values)


def _is_repeated_entity_id(column: _ColumnProfile) -> bool:
    is_entity = column.matches_role("cluster") and (column.matches_role("id") or len(_split_words(column.name)) == 1)
    return is_entity and 1 < column.distinct_count < column.texts.count()


def _is_segment(column: _ColumnProfile) -> bool:
    max_segments = min(_MAX_SEGMENTS, max(len(column.values) // 2, 2))
    return 1 < column.distinct_count <= max_segments and not column.matches_role("prediction", "other")


def _count_labels(file: Path, options: ReadOptions, label: _ColumnProfile | None) -> tuple[int, dict[str, int]]:
    """Return the row count of `file` and of its most frequent labels, each under the first form that occurs."""
    row_count, label_counts, display_names = 0, Counter[str](), dict[str, str]()
    for frame in iter_frames(file, options, SAMPLE_ROWS):
        row_count += frame.height
        if label:
            batch_counts = parse_enum(frame[label.name], NULL_TOKENS).drop_nulls().alias("label").value_counts()
            for value, count in sorted(batch_counts.rows()):
                label_counts[display_names.setdefault(normalize_label(value), value)] += count
    return row_count, dict(label_counts.most_common(_MAX_LABELS))
