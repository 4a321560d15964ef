"""Joins late labels to the scored rows on the id, one hash bucket at a time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport import exclusions
from rocreport.dataset import NO_DAY, Role
from rocreport.execution import Executor
from rocreport.ingest.buckets import count_buckets, iter_buckets
from rocreport.ingest.duplicates import find_repeated_hashes
from rocreport.ingest.labels import LabelMapping
from rocreport.ingest.partition import Partition
from rocreport.ingest.read_plan import KEY_BYTES, ReadPlan
from rocreport.ingest.source import LoadedSource
from rocreport.ingest.validation import ColumnCheck, validate_frame
from rocreport.issues import DataIssue
from rocreport.messages import Message, define_message
from rocreport.parsing.identifiers import normalize_keys, unify_key_dtypes

CHECK_ONE_LABEL_PER_ID = define_message("check_one_label_per_id", "gives each id one label")

BLANK, UNMATCHED, IMMATURE = 253, 254, 255
"""The state of a scored row is one of these, or the index of its label in the `LabelMapping`."""


@dataclass(frozen=True)
class JoinedLabels:
    """The result of the join. The arrays have one entry for each scored row, in the order of the partitions."""

    states: NDArray[np.uint8]
    """The row states regardless of maturity, so none is IMMATURE."""
    known_days: NDArray[np.int32] | None
    """With `known_at`: the day on which each row's label became known, or `NO_DAY`."""
    excluded_row_states: NDArray[np.uint8]
    """The state for each of the `excluded_id_hashes` that `join_labels` received."""
    unused_labels: Counter[Message]
    """Labels whose rows are immature are not counted here."""


class _Matches(NamedTuple):
    """The result of joining the rows of one bucket to its labels."""

    row_indices: NDArray[np.int64]
    """Indices into all scored rows."""
    label_indices: NDArray[np.uint32]
    """For each of `row_indices`, the index of its label in the bucket."""
    similar_label_indices: NDArray[np.uint32]
    """The labels whose id differs from a row's only in case or leading zeros."""


def join_labels(
    rows: LoadedSource,
    labels: LoadedSource,
    mapping: LabelMapping,
    excluded_id_hashes: NDArray[np.int64],
    has_similar_ids: bool,
    executor: Executor,
) -> JoinedLabels:
    """Find the label of each of `rows` and of `excluded_id_hashes`, and add the issues of the join to `labels`.

    `has_similar_ids` means that ids of `rows` differ from each other only in case or leading zeros. A label that
    differs from a row in that way is then unmatched, and otherwise an issue.
    """
    row_count = rows.statistics.rows_kept
    joined = JoinedLabels(
        states=np.full(row_count, UNMATCHED, np.uint8),
        known_days=np.full(row_count, NO_DAY, np.int32) if labels.plan.get_spec(Role.KNOWN_AT) else None,
        excluded_row_states=np.full(len(excluded_id_hashes), UNMATCHED, np.uint8),
        unused_labels=Counter(),
    )
    for bucket_rows, all_labels in _iter_bucket_pairs(rows, labels, mapping, executor):
        unique_labels = _deduplicate_labels(all_labels, labels)
        joined.unused_labels[exclusions.REPEATED_LABEL] += all_labels.height - unique_labels.height
        matches = _match_rows(bucket_rows, unique_labels)
        joined.states[matches.row_indices] = unique_labels["state"].to_numpy()[matches.label_indices]
        if joined.known_days is not None:
            joined.known_days[matches.row_indices] = unique_labels["known_day"].to_numpy()[matches.label_indices]

        is_matched, is_similar = np.zeros((2, unique_labels.height), bool)
        is_matched[matches.label_indices] = True
        is_similar[matches.similar_label_indices] = True
        unmatched_labels = unique_labels.filter(~is_matched)
        _count_unmatched_labels(unmatched_labels["hash"], rows, joined.unused_labels, executor)
        if len(excluded_id_hashes):
            excluded_rows = pl.DataFrame({"hash": excluded_id_hashes}).with_row_index()
            pairs = excluded_rows.join(unique_labels.unique("hash", keep="first"), on="hash")
            joined.excluded_row_states[pairs["index"].to_numpy()] = pairs["state"].to_numpy()
        _check_rounded_ids(unmatched_labels, labels)
        if not has_similar_ids:
            _report_similar_ids(unique_labels.filter(is_similar & ~is_matched), labels)
    return joined


def _iter_bucket_pairs(
    rows: LoadedSource, labels: LoadedSource, mapping: LabelMapping, executor: Executor
) -> Iterable[tuple[pl.DataFrame, pl.DataFrame]]:
    """Return the scored rows and the labels of each hash bucket."""
    if not labels.partitions:
        return []
    # The keys of a single partition are in memory already.
    row_bytes = KEY_BYTES * rows.statistics.rows_kept if len(rows.partitions) > 1 else 0
    bucket_count = count_buckets(row_bytes + 3 * KEY_BYTES * labels.statistics.rows_kept, executor)
    row_items = list(zip(rows.partitions, accumulate(rows.row_counts, initial=0), strict=False))
    return zip(
        iter_buckets(partial(_build_row_frame, plan=rows.plan), row_items, bucket_count, executor),
        iter_buckets(
            partial(_build_label_frame, plan=labels.plan, mapping=mapping), labels.partitions, bucket_count, executor
        ),
        strict=True,
    )


def _build_row_frame(item: tuple[Partition, int], plan: ReadPlan) -> pl.DataFrame:
    """Return `hash`, `key` and `row_index` for `item`, a partition and the index of its first row."""
    partition, first_row = item
    (id_spec,) = plan.get_specs(Role.ID)
    keys = partition.keys[id_spec.parsed_name]
    return pl.DataFrame({"hash": keys.hashes, "key": keys.values}).with_row_index("row_index", first_row)


def _build_label_frame(partition: Partition, plan: ReadPlan, mapping: LabelMapping) -> pl.DataFrame:
    """Return `hash`, `key`, `state`, `location` and, with `known_at`, `known_day`."""
    label_spec, id_spec = plan.get_specs(Role.LABEL, Role.ID)
    keys = partition.keys[id_spec.parsed_name]
    states = partition.map_categories(label_spec, mapping.indices | {None: BLANK}, np.uint8)
    columns = {"hash": keys.hashes, "key": keys.values, "state": states, "location": partition.get_row_locations()}
    if known_at_spec := plan.get_spec(Role.KNOWN_AT):
        columns["known_day"] = np.where(states == BLANK, NO_DAY, partition.arrays[known_at_spec.parsed_name])
    return pl.DataFrame(columns)


def _match_rows(rows: pl.DataFrame, labels: pl.DataFrame) -> _Matches:
    row_hashes = rows.lazy().select("hash").with_row_index("row")
    label_hashes = labels.lazy().select("hash").with_row_index("label")
    pairs = row_hashes.join(label_hashes, on="hash").drop("hash").collect()
    row_indices, label_indices = rows["row_index"].gather(pairs["row"]).to_numpy(), pairs["label"].to_numpy()
    if rows["key"].dtype == labels["key"].dtype == pl.Int64:
        return _Matches(row_indices, label_indices, label_indices[:0])
    row_ids, label_ids = unify_key_dtypes([rows["key"].gather(pairs["row"]), labels["key"].gather(label_indices)])
    is_equal = row_ids.eq_missing(label_ids).to_numpy()
    row_ids, label_ids = (
        normalize_keys(ids.filter(~is_equal)).str.strip_chars_start("+0") for ids in (row_ids, label_ids)
    )
    is_similar = row_ids.eq_missing(label_ids).to_numpy()
    return _Matches(row_indices[is_equal], label_indices[is_equal], label_indices[~is_equal][is_similar])


def _count_unmatched_labels(
    hashes: pl.Series, rows: LoadedSource, unused_labels: Counter[Message], executor: Executor
) -> None:
    """Add the labels with the id `hashes`, which match no kept row, to `unused_labels` under their reasons."""
    if len(hashes) and rows.statistics.exclusions:
        matches = list(executor.map_collect(_match_excluded_ids, rows.all_partitions, hashes))
        is_counted = np.zeros(len(hashes), bool)
        for reason in exclusions.EXCLUDED_ROW_REASONS:
            previous_count = int(is_counted.sum())
            for indices_by_reason in matches:
                is_counted[indices_by_reason.get(reason, [])] = True
            unused_labels[reason] += int(is_counted.sum()) - previous_count
        hashes = hashes.filter(~is_counted)
    unused_labels[exclusions.NO_SCORED_ROW] += len(hashes)


def _match_excluded_ids(partition: Partition, hashes: pl.Series) -> dict[Message, NDArray[np.uint32]]:
    """Return, by reason, the indices of those `hashes` that belong to excluded rows of `partition`."""
    return {
        reason: hashes.is_in(pl.Series(id_hashes).implode()).arg_true().to_numpy()
        for reason, id_hashes in partition.excluded_id_hashes.items()
    }


def _deduplicate_labels(labels: pl.DataFrame, source: LoadedSource) -> pl.DataFrame:
    """Return one of `labels` for each id, the earliest that is not blank. Report ids with conflicting labels."""
    if not len(repeated_hashes := find_repeated_hashes(labels["hash"].to_numpy())):
        return labels
    is_repeated = labels["hash"].is_in(pl.Series(repeated_hashes).implode())
    repeated_labels = labels.filter(is_repeated).drop_nulls("key")
    (id_spec,) = source.plan.get_specs(Role.ID)
    non_blank = repeated_labels.filter(pl.col("state") != BLANK).rename({"key": id_spec.parsed_name})
    issue = DataIssue(id_spec.name, "an id that has conflicting labels", "Keep one outcome for each id.")
    check = ColumnCheck(id_spec, pl.col("state").n_unique().over(id_spec.parsed_name) == 1, issue)
    source.add_issues(*validate_frame(non_blank, [check], non_blank["location"].to_numpy()))
    by_priority = repeated_labels.sort(pl.selectors.by_name("state", "known_day", "location", require_all=False))
    return pl.concat([labels.filter(~is_repeated), by_priority.unique("key", keep="first")])


def _check_rounded_ids(unmatched_labels: pl.DataFrame, source: LoadedSource) -> None:
    """Report ids such as 1.23457E+15, which a spreadsheet writes for a long integer."""
    if unmatched_labels["key"].dtype == pl.String:
        rounded_labels = unmatched_labels.filter(pl.col("key").str.contains(r"^\d([.,]\d+)?[eE]\+\d+$"))
        _report_labels(rounded_labels, source, "an id in scientific notation", "Export the ids as text.")


def _report_similar_ids(similar_labels: pl.DataFrame, source: LoadedSource) -> None:
    advice = "Write the ids alike in both sources. A spreadsheet drops leading zeros unless the column is text."
    _report_labels(
        similar_labels, source, "an id that differs from a scored row's only in zeros or letter case", advice
    )


def _report_labels(labels: pl.DataFrame, source: LoadedSource, description: str, advice: str) -> None:
    if labels.height:
        (id_spec,) = source.plan.get_specs(Role.ID)
        source.add_issues(DataIssue(id_spec.name, description, advice).with_locations(labels["location"].to_numpy()))
