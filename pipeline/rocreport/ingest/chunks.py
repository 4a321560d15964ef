"""Converts partitions to chunks, once the dataset's label mapping and encoders are known."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.dataset import NEGATIVE, NO_DAY, UNLABELLED, Chunk, LabelStatus, Role
from rocreport.feature_column import FeatureColumn
from rocreport.ingest.clusters import ClusterEncoder
from rocreport.ingest.encoding import Encoders, LevelEncoder
from rocreport.ingest.label_join import BLANK, IMMATURE, UNMATCHED
from rocreport.ingest.labels import LabelMapping
from rocreport.ingest.partition import Partition
from rocreport.ingest.read_plan import ReadPlan

_ARRAY_DTYPES = {Role.WEIGHT: np.float64, Role.COUNT: np.int64, Role.TIME: np.int32}
"""The roles whose partition arrays are passed to `Chunk.arrays`, and their dtypes there."""

_STATUS_BY_STATE = np.full(256, LabelStatus.MATCHED, np.uint8)
_STATUS_BY_STATE[[BLANK, UNMATCHED, IMMATURE]] = LabelStatus.BLANK, LabelStatus.UNMATCHED, LabelStatus.IMMATURE

type ChunkInput = tuple[Partition, NDArray[np.uint8] | None, NDArray[np.int32] | None]
"""A partition and, if late labels were joined, its slices of `JoinedLabels.states` and `JoinedLabels.known_days`."""


@dataclass
class ChunkBuilder:
    """The dataset-wide decisions that every chunk is built with."""

    plan: ReadPlan
    label_mapping: LabelMapping
    encoders: Encoders
    feature_names: tuple[str, ...]
    keep_ids: bool
    last_mature_day: int | None
    is_unmatched_negative: bool = False
    cluster_encoder: ClusterEncoder | None = None
    flagged_texts: set[str] = field(default_factory=set)

    def get_classes(self, *, unmatched_class: int) -> NDArray[np.uint8]:
        """Return the value of `Chunk.label` for each of the 256 row states."""
        classes = np.full(256, UNLABELLED, np.uint8)
        classes[: len(self.label_mapping.classes)] = self.label_mapping.classes
        classes[UNMATCHED] = unmatched_class
        return classes

    @property
    def classes_by_state(self) -> NDArray[np.uint8]:
        return self.get_classes(unmatched_class=NEGATIVE if self.is_unmatched_negative else UNLABELLED)

    def apply_maturity(self, states: NDArray[np.uint8], days: NDArray[np.int32] | None) -> NDArray[np.uint8]:
        """Return `states` with IMMATURE for each row whose entry in `days` is after `last_mature_day`."""
        if self.last_mature_day is None or days is None:
            return states
        return np.where(days > self.last_mature_day, np.uint8(IMMATURE), states)

    def get_days(self, partition: Partition) -> NDArray[np.int32] | None:
        time_spec = self.plan.get_spec(Role.TIME)
        return partition.arrays[time_spec.parsed_name] if time_spec else None

    def get_label_classes(self) -> dict[str | None, int]:
        """Return the class of each text in the label column."""
        return {text: self.label_mapping.classes[index] for text, index in self.label_mapping.indices.items()}


def build_chunk(item: ChunkInput, builder: ChunkBuilder) -> Chunk:
    partition, reported_states, known_days = item
    plan = builder.plan
    arrays: dict[Role, NDArray[Any]] = {
        spec.role: partition.arrays[spec.parsed_name].astype(_ARRAY_DTYPES[spec.role], copy=False)
        for spec in plan.get_specs(*_ARRAY_DTYPES)
    }
    if plan.has_late_labels:
        if reported_states is None:
            reported_states = np.full(partition.row_count, UNMATCHED, np.uint8)
        states = builder.apply_maturity(reported_states, builder.get_days(partition))
        label = builder.classes_by_state[states]
        arrays[Role.LABEL_STATUS] = _STATUS_BY_STATE[states]
        arrays[Role.REPORTED_LABEL] = builder.get_classes(unmatched_class=UNLABELLED)[reported_states]
    elif label_spec := plan.get_spec(Role.LABEL):
        label = partition.map_categories(label_spec, builder.get_label_classes(), np.uint8)
    else:
        label = np.full(partition.row_count, UNLABELLED, np.uint8)
    if known_days is not None:
        arrays[Role.KNOWN_AT] = known_days
    if builder.cluster_encoder:
        arrays[Role.CLUSTER] = builder.cluster_encoder.encode_rows(partition)
    if prediction_spec := plan.get_spec(Role.PREDICTION):
        is_flagged = partition.map_categories(prediction_spec, dict.fromkeys(builder.flagged_texts, 1), np.uint8)
        arrays[Role.PREDICTION] = is_flagged.view(bool)
    id_spec = plan.get_spec(Role.ID)
    null_feature = FeatureColumn.from_nulls(partition.row_count)
    return Chunk(
        label=label,
        scores=tuple(partition.arrays[spec.parsed_name] for spec in plan.get_specs(Role.SCORE)),
        codes={key: encoder.encode_rows(partition) for key, encoder in builder.encoders.items()},
        arrays=arrays,
        ids=partition.keys[id_spec.parsed_name].values.alias(id_spec.name) if id_spec and builder.keep_ids else None,
        features={name: partition.features.get(name, null_feature) for name in builder.feature_names},
    )


def list_array_roles(chunk: Chunk) -> frozenset[Role]:
    return frozenset(chunk.arrays)


def build_excluded_chunk(excluded_rows: pl.DataFrame, states: NDArray[np.uint8] | None, builder: ChunkBuilder) -> Chunk:
    """Convert the frames of `summarize_excluded_rows`. `states` are their row states, if late labels were joined."""
    plan = builder.plan
    arrays = {Role.COUNT: excluded_rows["count"].to_numpy(), Role.EXCLUSION_REASON: excluded_rows["reason"].to_numpy()}
    if time_spec := plan.get_spec(Role.TIME):
        arrays[Role.TIME] = excluded_rows[time_spec.parsed_name].fill_null(NO_DAY).to_numpy()
    if states is not None:
        label = builder.classes_by_state[builder.apply_maturity(states, arrays.get(Role.TIME))]
    elif label_spec := plan.get_spec(Role.LABEL):
        texts = excluded_rows[label_spec.parsed_name]
        classes = {text: builder.label_mapping.find_class(text) for text in texts.drop_nulls().unique()}
        label = texts.replace_strict(classes, default=UNLABELLED, return_dtype=pl.UInt8).to_numpy()
    else:
        label = np.full(excluded_rows.height, UNLABELLED, np.uint8)
    codes = {
        key: encoder.encode_values(excluded_rows[encoder.spec.parsed_name])
        for key, encoder in builder.encoders.items()
        if not isinstance(encoder, LevelEncoder) and encoder.spec.role in (Role.SEGMENT, Role.TIME)
    }
    return Chunk(label, (), codes, arrays)
