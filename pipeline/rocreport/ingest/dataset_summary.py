"""Builds the `DatasetSummary` that accounts for every row and every late label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from rocreport import exclusions
from rocreport.dataset import EPOCH, UNLABELLED, Chunk, Role
from rocreport.ingest.chunks import ChunkBuilder, ChunkInput
from rocreport.ingest.encoding import get_day_range
from rocreport.ingest.expectations import sort_reasons
from rocreport.ingest.label_join import BLANK, IMMATURE, UNMATCHED
from rocreport.ingest.labels import LabelMapping
from rocreport.ingest.source import LoadedSource
from rocreport.messages import Message
from rocreport.results.summary import DatasetSummary, InputChecksum, PassedCheck, RowCount
from rocreport.text import N_

UNMATCHED_LABEL = N_("(unmatched)")
"""The key in `DatasetSummary.labels` of the rows that `unmatched: negative` made negative."""
_BINCOUNT_BLOCK_ROWS = 1 << 20
"""`np.bincount` converts its input to int64, so it is applied to blocks."""


@dataclass
class LabelCounts:
    """How the kept rows and the late labels of a dataset, or of one partition, were used."""

    evaluated: Counter[str] = field(default_factory=Counter)
    """Rows by label name."""
    unlabelled: Counter[Message] = field(default_factory=Counter)
    unused_labels: Counter[Message] = field(default_factory=Counter)
    last_labelled_day: int | None = None

    def add_counts(self, other: LabelCounts) -> None:
        self.evaluated.update(other.evaluated)
        self.unlabelled.update(other.unlabelled)
        self.unused_labels.update(other.unused_labels)
        days = [day for day in (self.last_labelled_day, other.last_labelled_day) if day is not None]
        self.last_labelled_day = max(days, default=None)


def count_inline_labels(rows: LoadedSource, mapping: LabelMapping) -> LabelCounts:
    """Count the labels of a dataset to which no late labels were joined."""
    statistics = rows.statistics
    if not rows.plan.get_spec(Role.LABEL):
        return LabelCounts(unlabelled=Counter({exclusions.NO_LABELS_YET: statistics.rows_kept}))
    evaluated = Counter(dict.fromkeys(mapping.names, 0))
    for text, row_count in statistics.label_counts.items():
        evaluated[mapping.names[mapping.indices[text]]] += row_count
    return LabelCounts(evaluated, last_labelled_day=statistics.day_range[1] if statistics.day_range else None)


def count_joined_labels(item: ChunkInput, builder: ChunkBuilder) -> LabelCounts:
    """Count the row states of one partition."""
    partition, reported_states, _ = item
    assert reported_states is not None
    days = builder.get_days(partition)
    states = builder.apply_maturity(reported_states, days)
    blocks = (states[start : start + _BINCOUNT_BLOCK_ROWS] for start in range(0, len(states), _BINCOUNT_BLOCK_ROWS))
    state_counts = np.sum([np.bincount(block, minlength=256) for block in blocks], axis=0).tolist()
    counts = LabelCounts(
        evaluated=Counter(dict(zip(builder.label_mapping.names, state_counts, strict=False))),
        unlabelled=Counter({exclusions.IMMATURE: state_counts[IMMATURE], exclusions.NO_LABEL: state_counts[BLANK]}),
    )
    if builder.is_unmatched_negative:
        counts.evaluated[UNMATCHED_LABEL] += state_counts[UNMATCHED]
    else:
        counts.unlabelled[exclusions.NO_MATCHING_LABEL] = state_counts[UNMATCHED]
    if state_counts[IMMATURE]:
        immature_matches = (states == IMMATURE) & (reported_states != UNMATCHED)
        counts.unused_labels[exclusions.ROW_IMMATURE] = int(np.count_nonzero(immature_matches))
    if days is not None and (is_labelled := reported_states < BLANK).any():
        counts.last_labelled_day = int(days[is_labelled].max())
    return counts


def convert_to_date(day: int | None) -> date | None:
    return None if day is None else EPOCH + timedelta(day)


def build_summary(
    name: str,
    sources: Sequence[LoadedSource],
    counts: LabelCounts,
    excluded_rows: pl.DataFrame,
    excluded_labels: dict[str, int],
) -> DatasetSummary:
    """`sources` are the scored rows and, if they were read, the late labels."""
    rows, *label_sources = sources
    unused_labels = sum((labels.statistics.exclusions for labels in label_sources), counts.unused_labels)
    row_counts = {
        "excluded": sort_reasons(rows.statistics.exclusions),
        "unlabelled": list((+counts.unlabelled).items()),
        "unused_labels": sort_reasons(unused_labels),
    }
    checks = dict.fromkeys(check for source in sources for check in source.statistics.checks)
    first_day, last_day = get_day_range(rows, excluded_rows) or (None, None)
    known_days = [day for labels in label_sources for day in labels.statistics.day_range or ()]
    return DatasetSummary(
        name=name,
        inputs=_collect_checksums(sources),
        rows_read=rows.statistics.rows_read,
        rows_evaluated=counts.evaluated.total(),
        labels=dict(+counts.evaluated),
        excluded_labels=excluded_labels,
        first_row_date=convert_to_date(first_day),
        last_row_date=convert_to_date(last_day),
        last_labelled_row_date=convert_to_date(counts.last_labelled_day),
        last_label_known_date=convert_to_date(max(known_days, default=None)),
        row_counts=tuple(
            RowCount.from_message(reason, kind=kind, rows=row_count)
            for kind, entries in row_counts.items()
            for reason, row_count in entries
        ),
        tolerated_failures=tuple(failure for source in sources for failure in source.tolerated_failures),
        passed_checks=tuple(
            PassedCheck.from_message(message, column=column)
            for column, message in sorted(checks, key=lambda check: check[0])
        ),
    )


def count_excluded_labels(excluded: Chunk, excluded_rows: pl.DataFrame, mapping: LabelMapping) -> dict[str, int]:
    """Return the number of excluded rows in each class, keyed by the first label name of that class."""
    row_counts = np.bincount(excluded.label, excluded_rows["rows"].to_numpy(), UNLABELLED)[:UNLABELLED]
    names = dict(reversed(list(zip(mapping.classes, mapping.names, strict=True))))
    return {names.get(code, UNMATCHED_LABEL): int(row_counts[code]) for code in np.flatnonzero(row_counts).tolist()}


def _collect_checksums(sources: Sequence[LoadedSource]) -> tuple[InputChecksum, ...]:
    checksums: dict[str, str] = {}
    for source in sources:
        for name, get_checksum in source.opened.inputs.items():
            # The queries for the rows and for the labels have the same name if they use one database.
            if checksums.setdefault(name, checksum := get_checksum()) != checksum:
                checksums[f"{name} (labels)"] = checksum
    if (user_schema := sources[0].plan.user_schema) and user_schema.checksum:
        checksums[user_schema.checksum.name] = user_schema.checksum.sha256
    return tuple(InputChecksum(name=name, sha256=checksum) for name, checksum in checksums.items())
