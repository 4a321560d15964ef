"""Loads one dataset: reads its sources, validates them as a whole, joins the labels, and builds the chunks."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from rocreport import exclusions
from rocreport.dataset import EPOCH, NO_DAY, Role, ValidatedDataset
from rocreport.ingest.chunks import ChunkBuilder, build_chunk, build_excluded_chunk, list_array_roles
from rocreport.ingest.clusters import build_cluster_encoder
from rocreport.ingest.column_specs import MISSING_REASONS, DType
from rocreport.ingest.dataset_summary import (
    UNMATCHED_LABEL,
    LabelCounts,
    build_summary,
    convert_to_date,
    count_excluded_labels,
    count_inline_labels,
    count_joined_labels,
)
from rocreport.ingest.duplicates import (
    CHECK_UNIQUE,
    check_file_copies,
    check_score_precision,
    check_unique_keys,
    find_duplicate_rows,
)
from rocreport.ingest.encoding import build_encoders, check_grade_count, check_group_count
from rocreport.ingest.expectations import build_empty_dataset_issue, check_totals
from rocreport.ingest.label_join import CHECK_ONE_LABEL_PER_ID, UNMATCHED, JoinedLabels, join_labels
from rocreport.ingest.labels import CHECK_KNOWN_LABELS, LabelMapping, NegativeLabelCandidates, build_label_mapping
from rocreport.ingest.predictions import find_flagged_texts
from rocreport.ingest.read_plan import ReadPlan, build_read_plans
from rocreport.ingest.source import LoadedSource, load_partitions, load_source
from rocreport.ingest.tolerance import extract_tolerated_failures
from rocreport.ingest.user_schema import UserSchema
from rocreport.issues import DataIssue, FatalReadError, IssueCollector
from rocreport.planning import DatasetPlan, RunPlan
from rocreport.readers.dispatch import ReadContext, describe_source, is_pending_source


class DatasetLoader:
    """Call `read_sources`, `validate_sources` and `build_dataset` in order, each on all datasets before the next."""

    def __init__(self, run_plan: RunPlan, dataset: DatasetPlan, context: ReadContext) -> None:
        self.dataset = dataset
        self.collectors: list[IssueCollector] = []
        self.rows: LoadedSource | None = None
        """None if the source could not be read."""
        self._labels: LoadedSource | None = None
        self._run_plan, self._config = run_plan, run_plan.config
        self._context, self._executor = context, context.executor
        self._excluded_rows = pl.DataFrame()
        self._builder: ChunkBuilder | None = None
        self._joined: JoinedLabels | None = None
        self._label_counts = LabelCounts()

    @property
    def sources(self) -> list[LoadedSource]:
        return [source for source in (self.rows, self._labels) if source]

    def read_sources(
        self, frame: pl.DataFrame | None, label_frame: pl.DataFrame | None, user_schema: UserSchema | None
    ) -> None:
        """Read the scored rows and the late labels, from `frame` and `label_frame` where those are given."""
        row_plan, label_plan = build_read_plans(self._run_plan, self.dataset, user_schema)
        self.rows = self._read_source(row_plan, frame)
        if label_plan is None:
            return
        if label_frame is not None or not is_pending_source(label_plan.source, self._context, self.dataset.name):
            self._labels = self._read_source(label_plan, label_frame)

    def _read_source(self, plan: ReadPlan, frame: pl.DataFrame | None) -> LoadedSource | None:
        collector = IssueCollector(self.dataset.name, describe_source(plan.source, plan.as_of))
        self.collectors.append(collector)
        try:
            source = load_source(plan, frame, self._context, collector)
            if plan.exclude_duplicates and len(locations := find_duplicate_rows(source, self._executor)):
                opened, plan = source.opened, replace(source.plan, duplicate_locations=locations)
                del source  # Release the first pass before the second allocates.
                collector.issues.clear()
                source = load_partitions(opened, plan, collector, self._executor)
        except FatalReadError as error:
            collector.issues += error.issues
            return None
        return source

    def validate_sources(self, candidates: NegativeLabelCandidates, feature_names: tuple[str, ...]) -> None:
        """Run the checks that need all rows, and add their issues to `collectors`."""
        config, executor = self._config, self._executor
        mapping = LabelMapping()
        for source in self.sources:
            if label_spec := source.plan.get_spec(Role.LABEL):
                mapping = build_label_mapping(source, config, candidates, executor)
                source.record_check(label_spec, CHECK_KNOWN_LABELS)
        if not (rows := self.rows):
            return
        has_similar_ids = self._check_duplicates(rows)
        for source in self.sources:
            source.tolerated_failures.extend(extract_tolerated_failures(source))
        if not rows.statistics.rows_kept:
            if not rows.collector.issues:
                rows.add_issues(build_empty_dataset_issue(rows))
            return
        check_totals(rows, config.expect, self.dataset)
        if rows.statistics.excluded_rows:
            excluded_rows = pl.concat(rows.statistics.excluded_rows)
            self._excluded_rows = excluded_rows.group_by(pl.exclude("count", "rows")).sum().sort(pl.all())
        encoders = build_encoders(rows, self._excluded_rows, config)
        check_grade_count(rows, encoders)
        check_group_count(rows, encoders, config, executor)
        keep_ids = bool(config.report.mistakes)
        builder = self._builder = ChunkBuilder(
            rows.plan, mapping, encoders, feature_names, keep_ids, self._last_mature_day
        )
        if prediction_spec := rows.plan.get_spec(Role.PREDICTION):
            flagged_values = self.dataset.columns.flagged_values
            builder.flagged_texts = find_flagged_texts(
                rows, prediction_spec, flagged_values, config.policy, candidates, executor
            )
        if self._labels:
            self._join_labels(rows, self._labels, builder, has_similar_ids)

    def _check_duplicates(self, rows: LoadedSource) -> bool:
        """Return whether any ids differ only in case or leading zeros."""
        if not rows.plan.unique_specs:
            check_file_copies(rows, self._executor)
        has_similar_ids = False
        for spec in rows.plan.unique_specs:
            has_similar_keys = check_unique_keys(rows, spec, self._executor)
            has_similar_ids |= has_similar_keys and spec.role == Role.ID
            rows.record_check(spec, CHECK_UNIQUE)
        for spec in rows.plan.specs:
            if spec.dtype == DType.DIGITS:
                check_score_precision(rows, spec, self._executor)
        return has_similar_ids

    @property
    def _last_mature_day(self) -> int | None:
        label_source = self.dataset.source.labels
        if not (label_source and label_source.maturity_days):
            return None
        return (self._run_plan.as_of - EPOCH).days - label_source.maturity_days

    def _join_labels(
        self, rows: LoadedSource, labels: LoadedSource, builder: ChunkBuilder, has_similar_ids: bool
    ) -> None:
        assert self.dataset.source.labels
        builder.is_unmatched_negative = self.dataset.source.labels.unmatched == "negative"
        excluded_id_hashes = self._excluded_rows.get_column("id_hash", default=pl.Series(dtype=pl.Int64)).to_numpy()
        joined = join_labels(rows, labels, builder.label_mapping, excluded_id_hashes, has_similar_ids, self._executor)
        self._joined, counts = joined, LabelCounts(unused_labels=joined.unused_labels)
        for partition_counts in self._executor.map_collect(count_joined_labels, self._list_chunk_inputs(rows), builder):
            counts.add_counts(partition_counts)
        self._label_counts = counts

        (id_spec,) = labels.plan.get_specs(Role.ID)
        labels.record_check(id_spec, CHECK_ONE_LABEL_PER_ID)
        has_match = (joined.states != UNMATCHED).any() or any(
            counts.unused_labels[reason] for reason in exclusions.EXCLUDED_ROW_REASONS
        )
        has_only_unmatched = counts.unused_labels[exclusions.NO_SCORED_ROW] and not has_match
        if has_only_unmatched and counts.evaluated[UNMATCHED_LABEL] and not labels.collector.issues:
            description = "no label has a scored row's id, so every row would count as a negative"
            advice = "Check that both sources hold the same ids, written alike, and cover the same period."
            labels.add_issues(DataIssue(id_spec.name, description, advice))

    def _list_chunk_inputs(self, rows: LoadedSource) -> list[tuple[Any, ...]]:
        """Return a `ChunkInput` for each partition, with a handle in place of the partition."""
        states, known_days = (self._joined.states, self._joined.known_days) if self._joined else (None, None)
        label_source = self.dataset.source.labels
        if known_days is None and label_source and label_source.known_at:
            known_days = np.full(rows.statistics.rows_kept, NO_DAY, np.int32)
        boundaries = list(accumulate(rows.row_counts))[:-1]
        columns = [
            [None] * len(rows.partitions) if array is None else np.split(array, boundaries)
            for array in (states, known_days)
        ]
        return list(zip(rows.partitions, *columns, strict=True))

    def build_dataset(self) -> ValidatedDataset:
        """Build the chunks and the summary. No dataset may have an issue."""
        rows, builder = self.rows, self._builder
        assert rows
        assert builder
        if cluster_spec := rows.plan.get_spec(Role.CLUSTER):
            builder.cluster_encoder = build_cluster_encoder(rows, cluster_spec, self._executor)
        chunks = self._executor.map_persist(build_chunk, self._list_chunk_inputs(rows), builder)
        excluded, excluded_labels = None, {}
        if not self._excluded_rows.is_empty():
            excluded_states = self._joined.excluded_row_states if self._joined else None
            excluded = build_excluded_chunk(self._excluded_rows, excluded_states, builder)
            excluded_labels = count_excluded_labels(excluded, self._excluded_rows, builder.label_mapping)
        label_counts = self._label_counts if self._joined else count_inline_labels(rows, builder.label_mapping)
        return ValidatedDataset(
            summary=build_summary(self.dataset.name, self.sources, label_counts, self._excluded_rows, excluded_labels),
            chunks=chunks,
            categories={key: encoder.categories for key, encoder in builder.encoders.items()},
            roles=next(self._executor.map_collect(list_array_roles, chunks[:1])),
            cluster_count=len(builder.cluster_encoder.hashes) if builder.cluster_encoder else 0,
            score_orders={
                index: spec.levels for index, spec in enumerate(rows.plan.get_specs(Role.SCORE)) if spec.levels
            },
            feature_names=builder.feature_names,
            last_mature_day=convert_to_date(builder.last_mature_day),
            excluded=excluded,
            exclusion_reasons=MISSING_REASONS,
        )
