"""Finds values that occur in several rows of a source, one hash bucket at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import Context, Decimal
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.dataset import Role
from rocreport.execution import Executor
from rocreport.ingest.batch import ROW_HASH
from rocreport.ingest.buckets import concat_key_frames, count_buckets, iter_buckets
from rocreport.ingest.column_specs import ColumnSpec
from rocreport.ingest.partition import Partition
from rocreport.ingest.read_plan import ReadPlan
from rocreport.ingest.source import LoadedSource
from rocreport.ingest.validation import ColumnCheck, validate_frame
from rocreport.issues import MAX_LOCATIONS_SHOWN, DataIssue, get_file_offset
from rocreport.messages import define_message
from rocreport.readers.hive import list_partition_directories

CHECK_UNIQUE = define_message("check_unique", "has no repeated values")

BYTES_PER_HASH = 56
"""The peak memory for one row's hash while a bucket is collected and sorted."""


def find_repeated_hashes(hashes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each value of `hashes` once for each repetition."""
    if (hashes[1:] > hashes[:-1]).all():
        return hashes[:0]
    hashes = np.sort(hashes)
    return np.extract(hashes[1:] == hashes[:-1], hashes[1:])


def iter_bucket_hashes(
    source: LoadedSource, spec: ColumnSpec, bucket_count: int, executor: Executor
) -> Iterator[pl.Series]:
    """Yield the hashes of the keys of `spec`, one bucket at a time."""
    for frame in iter_buckets(partial(_build_hash_frame, spec=spec), source.partitions, bucket_count, executor):
        yield frame["hash"]


def _build_hash_frame(partition: Partition, spec: ColumnSpec) -> pl.DataFrame:
    return pl.DataFrame({"hash": partition.keys[spec.parsed_name].hashes})


def _select_rows_by_hash(partition: Partition, spec: ColumnSpec, hashes: NDArray[np.int64]) -> pl.DataFrame:
    keys = partition.keys[spec.parsed_name]
    indices = pl.Series(keys.hashes).is_in(pl.Series(hashes).implode()).arg_true().to_numpy()
    columns = {
        "hash": keys.hashes[indices],
        "key": keys.values.gather(indices),
        "location": partition.get_row_locations(indices),
    }
    if ROW_HASH in partition.arrays:
        columns[ROW_HASH] = partition.arrays[ROW_HASH][indices]
    return pl.DataFrame(columns)


def _iter_hash_collisions(source: LoadedSource, spec: ColumnSpec, executor: Executor) -> Iterator[pl.DataFrame]:
    """Yield, for each bucket, the `hash`, `key` and `location` of the rows whose hash another row shares."""
    if not source.partitions:
        return
    bucket_count = count_buckets(BYTES_PER_HASH * source.statistics.rows_kept, executor)
    for hashes in iter_bucket_hashes(source, spec, bucket_count, executor):
        if len(repeated_hashes := find_repeated_hashes(hashes.to_numpy())):
            frames = list(executor.map_collect(_select_rows_by_hash, source.partitions, spec, repeated_hashes))
            yield concat_key_frames(frames).drop_nulls("key")


def find_duplicate_rows(source: LoadedSource, executor: Executor) -> NDArray[np.int64]:
    """Return the sorted locations of the rows that have both the id and the values of an earlier row."""
    (id_spec,) = source.plan.get_specs(Role.ID)
    locations = [np.empty(0, np.int64)]
    for rows in _iter_hash_collisions(source, id_spec, executor):
        repeated_rows = rows.sort("location").filter(~pl.struct("key", ROW_HASH).is_first_distinct())
        locations.append(repeated_rows["location"].to_numpy())
    return np.sort(np.concatenate(locations))


def _get_duplicate_advice(spec: ColumnSpec, plan: ReadPlan) -> str:
    advice = "Remove the repeats. Do two files or a join overlap?"
    if spec.role != Role.ID:
        return advice
    if plan.exclude_duplicates:
        advice = "Their other values differ, so `duplicates: exclude` cannot choose between them."
    else:
        advice += " `duplicates: exclude` leaves out identical rows."
    return f"{advice} A customer or patient with several rows belongs in `columns.cluster`."


def check_unique_keys(source: LoadedSource, spec: ColumnSpec, executor: Executor) -> bool:
    """Report repeated values of `spec`. Return whether any distinct keys differ only in case or leading zeros."""
    issue = DataIssue(spec.name, "a value that another row has too", _get_duplicate_advice(spec, source.plan))
    if spec.role == Role.CONTRACT:
        issue = replace(issue, expectation=CHECK_UNIQUE)
    has_similar_keys = False
    for rows in _iter_hash_collisions(source, spec, executor):
        keys = rows["key"].to_frame(spec.parsed_name)
        source.add_issues(*validate_frame(keys, [ColumnCheck(spec, "unique", issue)], rows["location"].to_numpy()))
        has_similar_keys |= rows["key"].n_unique() > rows["hash"].n_unique()
    return has_similar_keys


def check_score_precision(source: LoadedSource, spec: ColumnSpec, executor: Executor) -> None:
    """Report scores whose digits differ and that round to the same float. `spec` has the dtype DIGITS."""
    advice = "They would be ranked as ties. Subtract a constant from the scores, or replace them with their ranks."
    issue = DataIssue(spec.name, "a score that differs from another only past the digits of a 64-bit float", advice)
    for collisions in _iter_hash_collisions(source, spec, executor):
        rows = collisions.filter(pl.col("key").n_unique().over("hash") > 1)
        distinct_texts = rows.select("hash", "key").unique().iter_rows()
        exact_values = {(float_bits, Decimal(text, Context(traps=[]))) for float_bits, text in distinct_texts}
        values_per_float = Counter(float_bits for float_bits, _ in exact_values)
        shared_floats = [float_bits for float_bits, value_count in values_per_float.items() if value_count > 1]
        if shared_floats:
            source.add_issues(
                issue.with_locations(rows.filter(pl.col("hash").is_in(shared_floats))["location"].to_numpy())
            )


def _count_rows_by_file(partition: Partition) -> Counter[int]:
    file_indices = pl.Series("file_index", partition.get_row_locations() // get_file_offset(1))
    return Counter(dict(file_indices.value_counts().rows()))


def check_file_copies(source: LoadedSource, executor: Executor) -> None:
    """Report files with identical content, such as `scores (1).csv`. Without ids, no other check detects them."""
    if len(source.opened.inputs) < 2:
        return
    originals: dict[tuple[str, ...], str] = {}
    copies: dict[int, str] = {}
    for file_index, (name, get_checksum) in enumerate(source.opened.inputs.items()):
        if (original := originals.setdefault((get_checksum(), *list_partition_directories(name)), name)) != name:
            copies[file_index] = f"{name} is a copy of {original}, so its rows would count twice"
    if not copies:
        return
    row_counts = sum(executor.map_collect(_count_rows_by_file, source.partitions), Counter[int]())
    # Files with at most one row can be identical by chance.
    descriptions = [description for file_index, description in copies.items() if row_counts[file_index] > 1]
    advice = "Remove one or, if both are real, join them into one file."
    source.add_issues(*(DataIssue(None, description, advice) for description in descriptions[:MAX_LOCATIONS_SHOWN]))
