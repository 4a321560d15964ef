"""Maps each label to a class. No label becomes negative by default."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rocreport.config import Config
from rocreport.config.policy import Policy
from rocreport.dataset import NEGATIVE, POSITIVE, UNLABELLED, Role
from rocreport.execution import Executor
from rocreport.ingest.column_specs import ColumnSpec
from rocreport.ingest.partition import Partition
from rocreport.ingest.source import LoadedSource
from rocreport.issues import DataIssue, format_list
from rocreport.messages import define_message
from rocreport.parsing.categoricals import normalize_label

CHECK_KNOWN_LABELS = define_message("check_known_labels", "holds only known labels")

BOOLEAN_PAIRS = {"1": "0", "yes": "no", "y": "n", "t": "f"}
"""Each normalized label that conventionally means true, and its opposite."""
_MAX_LABELS_SHOWN = 20
"""A column with more distinct values is not a label column and may hold personal data, so they are not printed."""
_MAX_LABEL_LENGTH_SHOWN = 40


@dataclass(frozen=True)
class LabelMapping:
    """The labels of a source. `names` and `classes` have one entry for each label index."""

    names: list[str] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)
    indices: dict[str | None, int] = field(default_factory=dict)
    """The label index of each text in the source."""

    def find_class(self, text: str) -> int:
        """Return the class of `text`, which no kept row need have, or UNLABELLED if it is not a known label."""
        classes = dict(zip(map(normalize_label, self.names), self.classes, strict=True))
        return classes.get(normalize_label(text), UNLABELLED)


@dataclass(frozen=True)
class NegativeLabelCandidates:
    """The normalized labels that may be the negative one, if `policy.negative_class` is not set."""

    opposites: set[str]
    """Each label that is the only alternative to the positive class, by convention or in the rows of a source."""
    implied: set[str]
    """Each label that the kept rows of a source imply to be negative. All sources must imply the same one."""

    @staticmethod
    def from_sources(sources: Sequence[LoadedSource], policy: Policy) -> NegativeLabelCandidates:
        positive_label = normalize_label(policy.positive_class or "")

        def find_opposites(label_sets: Iterable[Iterable[str | None]]) -> set[str]:
            normalized_sets = ({normalize_label(text) for text in texts if text is not None} for texts in label_sets)
            pairs = [labels for labels in normalized_sets if len(labels) == 2 and positive_label in labels]
            return set[str]().union(*pairs) - {positive_label}

        labels_read = [
            source.statistics.read_categories[spec.parsed_name]
            for source in sources
            for spec in source.plan.get_specs(Role.LABEL)
        ]
        return NegativeLabelCandidates(
            opposites=find_opposites([*BOOLEAN_PAIRS.items(), *labels_read]),
            implied=find_opposites(source.statistics.label_counts for source in sources),
        )


def build_label_mapping(
    source: LoadedSource, config: Config, candidates: NegativeLabelCandidates, executor: Executor
) -> LabelMapping:
    """Assign a class to each label of `source`. Labels without a class are added to the source's issues."""
    text_counts = {text: count for text, count in source.statistics.label_counts.items() if text is not None}
    label_counts: Counter[str] = Counter()
    display_names: dict[str, str] = {}
    for text in sorted(text_counts, key=lambda text: (-text_counts[text], text)):
        label_counts[normalize_label(text)] += text_counts[text]
        display_names.setdefault(normalize_label(text), text)

    if class_names := config.columns.class_scores:
        classes = {normalize_label(name): (name, index) for index, name in enumerate(class_names)}
        advice = "Every label needs its column in `class_scores`."
    else:
        classes, advice = _assign_binary_classes(display_names, config.policy, candidates)

    if unknown_labels := [label for label in label_counts if label not in classes]:
        (spec,) = source.plan.get_specs(Role.LABEL)
        issue = _describe_labels(spec, label_counts, display_names, set(unknown_labels), advice)
        if not (class_names or config.policy.negative_class):
            # The most frequent unknown label is presumably the negative class. With two labels, neither is at fault.
            unknown_labels.sort(key=lambda label: (-label_counts[label], label))
            unknown_labels = unknown_labels[1:] if len(label_counts) > 2 else []
        source.add_issues(*_locate_labels(issue, source, set(unknown_labels), executor))

    label_indices = {label: index for index, label in enumerate(classes)}
    return LabelMapping(
        names=[name for name, _ in classes.values()],
        classes=[class_code for _, class_code in classes.values()],
        indices={text: label_indices.get(normalize_label(text), 0) for text in text_counts},
    )


def _assign_binary_classes(
    display_names: Mapping[str, str], policy: Policy, candidates: NegativeLabelCandidates
) -> tuple[dict[str, tuple[str, int]], str]:
    """Return the name and class of each normalized label that has a class, and the advice for any other label.

    `display_names` maps each normalized label in the source to its most frequent text.
    """
    positive_name = str(policy.positive_class)
    classes = {normalize_label(positive_name): (positive_name, POSITIVE)}
    classes |= {normalize_label(name): (name, NEGATIVE) for name in policy.negative_class}
    advice = "List the negative ones in `negative_class`."
    if policy.negative_class:
        return classes, advice
    other_labels = [label for label in display_names if label not in classes]
    has_positive = normalize_label(positive_name) in display_names
    if len(other_labels) == 1 and (has_positive or other_labels[0] in candidates.opposites):
        if conflicting := candidates.implied - set(other_labels):
            advice = f"Another source has `{min(conflicting)[:_MAX_LABEL_LENGTH_SHOWN]}`. {advice}"
        else:
            classes[other_labels[0]] = (display_names[other_labels[0]], NEGATIVE)
    elif not has_positive:
        advice = (
            f"None is `positive_class: {positive_name}`. Correct that, or list the negative ones in `negative_class`."
        )
    return classes, advice


def _describe_labels(
    spec: ColumnSpec,
    label_counts: Counter[str],
    display_names: Mapping[str, str],
    unknown_labels: set[str],
    advice: str,
) -> DataIssue:
    """Return an issue that lists the labels with their row counts, the known labels first."""
    description = f"found {len(label_counts):,} label{'s' if len(label_counts) > 1 else ''}"
    if len(label_counts) > _MAX_LABELS_SHOWN:
        return DataIssue(spec.name, description, "Check that `columns.label` names the outcome.")
    labels = sorted(label_counts, key=lambda label: (label in unknown_labels, -label_counts[label], label))
    entries = [f"{display_names[label][:_MAX_LABEL_LENGTH_SHOWN]} ({label_counts[label]:,})" for label in labels]
    return DataIssue(spec.name, f"{description}: {format_list(entries, _MAX_LABELS_SHOWN)}", advice)


def _locate_labels(issue: DataIssue, source: LoadedSource, labels: set[str], executor: Executor) -> list[DataIssue]:
    """Return `issue` with the locations of the rows that have one of the normalized `labels`, if there are any."""
    if not labels:
        return [issue]
    (spec,) = source.plan.get_specs(Role.LABEL)
    texts = [text for text in source.statistics.label_counts if text is not None and normalize_label(text) in labels]
    issue = replace(issue, description="an unexpected label", prefix=f"{issue.description}. ")
    return locate_categories(issue, source, spec, texts, executor)


def locate_categories(
    issue: DataIssue, source: LoadedSource, spec: ColumnSpec, categories: Sequence[str], executor: Executor
) -> list[DataIssue]:
    """Return a copy of `issue` for each partition with rows in which the column of `spec` is one of `categories`."""
    located = executor.map_collect(_locate_partition_rows, source.partitions, spec, categories, issue)
    return [each for each in located if each.row_count]


def _locate_partition_rows(
    partition: Partition, spec: ColumnSpec, categories: Sequence[str], issue: DataIssue
) -> DataIssue:
    mask = partition.map_categories(spec, dict.fromkeys(categories, 1), np.uint8).view(bool)
    return issue.with_locations(partition.get_row_locations(mask))
