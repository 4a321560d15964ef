"""Processes one batch: parses it, selects its rows, validates them, and converts them to arrays."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport import exclusions
from rocreport.dataset import Role
from rocreport.feature_column import FeatureColumn
from rocreport.ingest.coercion import FORMAT_SETTINGS, coerce_batch, prepare_column
from rocreport.ingest.column_specs import MISSING_REASONS, ROLES, ColumnSpec, DType, make_spec
from rocreport.ingest.excluded_rows import summarize_excluded_rows
from rocreport.ingest.read_plan import DATE_ORDER, DECIMAL_MARK, ReadPlan, deduplicate_specs
from rocreport.ingest.schema import build_column_checks, match_categories
from rocreport.ingest.statistics import IngestStatistics
from rocreport.ingest.user_schema_checks import check_batch
from rocreport.ingest.validation import validate_frame
from rocreport.issues import DataIssue, FatalReadError, RowLocations, select_locations
from rocreport.messages import Message
from rocreport.parsing.categoricals import MISSING_SEGMENT, get_enum_categories
from rocreport.parsing.features import parse_feature
from rocreport.parsing.identifiers import HashedKeys, hash_keys
from rocreport.readers.base import Batch

MAX_GROUPS = 100_000
ROW_HASH = "row_hash"
"""The key of the array of row hashes, which exists under `duplicates: exclude`."""
_ROW_INDEX = "row_index"
_FEATURE_PREFIX = "feature:"
_BINCOUNT_MIN_CATEGORIES = 5
"""Below this, one comparison for each category is faster than `np.bincount`."""
_AMBIGUITY_TEXTS = {
    DECIMAL_MARK: (
        "a number like 1,234 or 1.234, which may be a fraction or a thousand",
        "Set `decimal_mark` to `point` or `comma`.",
    ),
    DATE_ORDER: ("a date like 03/04/2025, whose order no other date settles", "Set `date_format`, such as `%d/%m/%Y`."),
}
"""The description and the advice of the issue for each unresolved format setting."""


@dataclass(frozen=True)
class DictionaryArray:
    """A categorical column of one batch: row `i` has the value `categories[codes[i]]`."""

    categories: list[str | None]
    codes: NDArray[Any]


@dataclass
class ProcessedBatch:
    """The kept rows of one batch. The mappings are keyed by `ColumnSpec.parsed_name`."""

    statistics: IngestStatistics
    row_locations: RowLocations
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    categoricals: dict[str, DictionaryArray] = field(default_factory=dict)
    keys: dict[str, HashedKeys] = field(default_factory=dict)
    features: dict[str, FeatureColumn] = field(default_factory=dict)
    """Keyed by the source column's name."""
    excluded_id_hashes: list[tuple[Message, NDArray[np.int64]]] = field(default_factory=list)
    """With late labels: the id hashes of excluded rows, paired with the reason for not using their labels."""


@dataclass
class _RowFilter:
    """A parsed frame and its row locations, from which rows are removed and counted."""

    plan: ReadPlan
    frame: pl.DataFrame
    row_locations: RowLocations
    statistics: IngestStatistics
    excluded_id_hashes: list[tuple[Message, NDArray[np.int64]]] = field(default_factory=list)

    def exclude_rows(self, reason: Message, condition: pl.Expr) -> None:
        mask = self.frame.select(condition.fill_null(False)).to_series()
        if not (row_count := int(mask.sum())):
            return
        self.statistics.exclusions[reason] += row_count
        if reason in MISSING_REASONS:
            self.statistics.excluded_rows.append(summarize_excluded_rows(self.frame.filter(mask), reason, self.plan))
        if self.plan.has_late_labels:
            (id_spec,) = self.plan.get_specs(Role.ID)
            id_hashes = hash_keys(self.frame[id_spec.parsed_name].filter(mask).drop_nulls())
            self.excluded_id_hashes.append((exclusions.get_unused_label_reason(reason), id_hashes))
        self.frame = self.frame.filter(~mask)
        self.row_locations = select_locations(self.row_locations, ~mask.to_numpy())


def build_cardinality_issue(column_name: str) -> DataIssue:
    advice = "Is it an id, a time or an amount? Group by a coarser column, or give a number `breaks`."
    return DataIssue(column_name, f"it has more than {MAX_GROUPS:,} distinct values", advice)


def process_batch(batch: Batch, plan: ReadPlan) -> ProcessedBatch:
    statistics = IngestStatistics(rows_read=batch.frame.height, issues=[*batch.issues])
    frame = coerce_batch(batch.frame, plan, statistics)
    statistics.feature_names = dict.fromkeys(plan.list_features(batch.frame.columns))
    frame = frame.hstack([batch.frame[name].alias(_FEATURE_PREFIX + name) for name in statistics.feature_names])
    if plan.user_schema:
        frame = frame.with_row_index(_ROW_INDEX)
    rows = _RowFilter(plan, frame, batch.row_locations, statistics)
    for spec in plan.specs:
        if spec.role in (Role.LABEL, Role.FILTER):
            categories = get_enum_categories(rows.frame[spec.parsed_name])
            statistics.read_categories[spec.parsed_name] = set(categories[:MAX_GROUPS])

    _select_rows(rows, plan)
    checks = build_column_checks(plan, rows.frame.schema)
    statistics.issues += validate_frame(rows.frame, checks, rows.row_locations)
    statistics.checks = dict.fromkeys((check.spec.name, check.message) for check in checks if check.message)
    statistics.rows_checked = rows.frame.height
    if plan.user_schema:
        selected_rows = batch.frame[rows.frame[_ROW_INDEX]] if statistics.exclusions else batch.frame
        check_batch(selected_rows, rows.row_locations, plan, statistics)
    _exclude_unusable_rows(rows, plan)
    return _convert_to_arrays(rows, plan)


def _select_rows(rows: _RowFilter, plan: ReadPlan) -> None:
    """Exclude known duplicates, and the rows outside `where`, the as-of date, `period` and `windows.last`."""
    if plan.duplicate_locations is not None:
        is_duplicate = np.isin(select_locations(rows.row_locations), plan.duplicate_locations)
        rows.exclude_rows(exclusions.DUPLICATE_ROW, pl.lit(pl.Series(is_duplicate)))
    for name, values in plan.source.where.items():
        is_selected = match_categories(make_spec(Role.FILTER, name), rows.frame.schema, values, as_labels=True)
        rows.exclude_rows(exclusions.NOT_SELECTED, ~is_selected.fill_null(MISSING_SEGMENT in values))
    # An ambiguous date may be after the as-of date in one order only, so it is recorded before that filter.
    _record_ambiguous_rows(rows, plan)
    if date_spec := plan.get_spec(Role.TIME, Role.KNOWN_AT):
        reason = exclusions.KNOWN_AFTER_AS_OF if plan.is_label_source else exclusions.SCORED_AFTER_AS_OF
        rows.exclude_rows(reason, pl.col(date_spec.parsed_name) > plan.as_of)
        for bound in plan.date_bounds:
            rows.exclude_rows(bound.reason, ~pl.col(date_spec.parsed_name).is_between(bound.start, bound.end))


def _record_ambiguous_rows(rows: _RowFilter, plan: ReadPlan) -> None:
    for spec in deduplicate_specs(plan.specs):
        if spec.ambiguous_mask_name in rows.frame and (mask := rows.frame[spec.ambiguous_mask_name]).any():
            setting = FORMAT_SETTINGS[spec.dtype]
            row_locations = select_locations(rows.row_locations, mask.fill_null(False).to_numpy())
            issue = DataIssue(spec.name, *_AMBIGUITY_TEXTS[setting]).with_locations(row_locations)
            rows.statistics.ambiguity_issues.append((setting, issue))


def _exclude_unusable_rows(rows: _RowFilter, plan: ReadPlan) -> None:
    """Exclude rows with a zero weight or count and, under `missing: exclude`, rows without a required value."""
    if plan.exclude_missing and not plan.is_label_source:
        for spec in plan.role_specs:
            if reason := ROLES[spec.role].missing_reason:
                rows.exclude_rows(reason, pl.col(spec.parsed_name).is_null())
    for spec in plan.role_specs:
        if reason := ROLES[spec.role].zero_reason:
            rows.exclude_rows(reason, pl.col(spec.parsed_name) == 0)


def _convert_to_arrays(rows: _RowFilter, plan: ReadPlan) -> ProcessedBatch:
    frame, statistics = rows.frame, rows.statistics
    batch = ProcessedBatch(statistics, rows.row_locations, excluded_id_hashes=rows.excluded_id_hashes)
    for spec in plan.retained_specs:
        name, column = spec.parsed_name, frame[spec.parsed_name]
        match spec.dtype:
            case DType.NUMBER:
                batch.arrays[name] = column.to_numpy()
            case DType.DATE:
                days = column.to_physical()
                batch.arrays[name] = days.fill_null(0).to_numpy()
                if days.count():
                    statistics.day_range = int(days.min()), int(days.max())  # type: ignore[arg-type]
            case DType.HASH:
                batch.arrays[name] = column.fill_null(0).to_numpy()
            case DType.KEY:
                batch.keys[name] = HashedKeys(hash_keys(column), column)
            case DType.DIGITS:
                # The hash is the float's bit pattern. Adding 0.0 turns -0.0 into 0.0.
                floats = batch.arrays[spec.with_dtype(DType.NUMBER).parsed_name].astype(np.float64) + 0.0
                batch.keys[name] = HashedKeys(floats.view(np.int64), column)
            case _:
                batch.categoricals[name] = _encode_categorical(column, spec, statistics)
    for name in statistics.feature_names:
        column = prepare_column(frame[_FEATURE_PREFIX + name], make_spec(Role.FEATURE, name), plan)
        batch.features[name] = parse_feature(column, plan.decimal_mark)
    if plan.exclude_duplicates:
        batch.arrays[ROW_HASH] = _hash_rows(frame, plan)

    statistics.rows_kept = statistics.count_sum = frame.height
    if count_spec := plan.get_spec(Role.COUNT):
        finite_counts = np.nan_to_num(batch.arrays[count_spec.parsed_name], posinf=0, neginf=0)
        statistics.count_sum = int(finite_counts.sum(dtype=float))
    if frame.height:
        score_specs = plan.get_specs(Role.SCORE)
        statistics.score_item_sizes = {(spec.name, batch.arrays[spec.parsed_name].itemsize) for spec in score_specs}
    return batch


def _hash_rows(frame: pl.DataFrame, plan: ReadPlan) -> NDArray[np.uint64]:
    """Hash the retained values of each row, in dtypes that do not depend on the batch."""
    common_dtypes = {DType.NUMBER: pl.Float64, DType.DATE: pl.Date, DType.HASH: pl.Int64}
    columns = [pl.col(spec.parsed_name).cast(common_dtypes.get(spec.dtype, pl.String)) for spec in plan.retained_specs]
    return frame.select(columns).hash_rows().to_numpy()


def _encode_categorical(column: pl.Series, spec: ColumnSpec, statistics: IngestStatistics) -> DictionaryArray:
    """Convert the Enum `column`, with null as the last category, and record which categories have rows."""
    categories = [*get_enum_categories(column), None]
    codes = column.to_physical().fill_null(len(categories) - 1).to_numpy()
    if len(categories) < _BINCOUNT_MIN_CATEGORIES:
        row_counts = [int(np.count_nonzero(codes == code)) for code in range(len(categories))]
    else:
        row_counts = np.bincount(codes).tolist()
    statistics.kept_categories[spec.parsed_name] = set(compress(categories, row_counts))
    if len(statistics.kept_categories[spec.parsed_name]) > MAX_GROUPS:
        raise FatalReadError(build_cardinality_issue(spec.name))
    if spec.role == Role.LABEL:
        statistics.label_counts = +Counter(dict(zip(categories, row_counts, strict=False)))
    return DictionaryArray(categories, codes)
