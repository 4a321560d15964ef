"""The read plan: what the config requires of one source, in a form that can be sent to a worker."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rocreport import exclusions
from rocreport.config import Config
from rocreport.config.columns import Columns
from rocreport.config.data import ColumnContract, ParsedSource, SegmentColumn
from rocreport.dataset import RANKING_BYTES_PER_SCORE, Role
from rocreport.errors import ConfigError
from rocreport.ingest.column_specs import (
    AUXILIARY_ROLES,
    ColumnSpec,
    DType,
    build_role_specs,
    iter_contract_specs,
    make_segment_spec,
    make_spec,
)
from rocreport.ingest.user_schema import UserSchema
from rocreport.messages import Message
from rocreport.parsing.categoricals import NULL_TOKENS, normalize_label
from rocreport.parsing.dates import validate_date_format
from rocreport.planning import DatasetPlan, RunPlan
from rocreport.readers.base import ReadOptions
from rocreport.text import normalize_text

DECIMAL_MARK, DATE_ORDER = "decimal mark", "date order"
"""The format settings, which are inferred from all of a source's columns of one dtype."""

KEY_BYTES = 160
"""The memory for one UUID-length key: its text, its hash, and the copies made to compare and serialize it."""
_RETAINED_BYTES = {DType.NUMBER: 8, DType.HASH: 12, DType.DATE: 6, DType.LABEL: 2, DType.CATEGORY: 2, DType.RANGE: 2}
_FEATURE_BYTES = 9
_ASSUMED_FEATURE_COUNT = 30
"""For memory estimates under `features: all`, which are made before the columns are known."""
_MAX_NEGATIVE_LABELS = 250


class DateBound(NamedTuple):
    """An inclusive range of dates, and the reason for excluding a row outside it."""

    reason: Message
    start: date = date.min
    end: date = date.max


@dataclass(frozen=True)
class ReadPlan:
    """How to read, parse, filter and validate a source of scored rows or of late labels."""

    source: ParsedSource
    role_specs: tuple[ColumnSpec, ...]
    """The specs of `columns` and `segments`."""
    contracts: Mapping[str, ColumnContract]
    """`expect.columns`, keyed by this source's column names."""
    exclude_missing: bool
    null_labels: frozenset[str]
    """The normalized labels that mean missing."""
    as_of: date
    window_time_zone: str
    resolved_formats: Mapping[str, str] = field(default_factory=dict)
    """The decimal mark and the date order, if a previous pass over the source inferred them."""
    high_precision_scores: frozenset[str] = frozenset()
    """The score columns whose digits are retained, to detect distinct values that round to one float."""
    date_bounds: tuple[DateBound, ...] = ()
    """The bounds from `period` and `windows.last`."""
    features: tuple[str, ...] | Literal["all"] = ()
    non_feature_names: frozenset[str] = frozenset()
    """The normalized names of the columns that `features: all` omits, because they have a role."""
    user_schema: UserSchema | None = field(default=None, compare=False)
    has_late_labels: bool = False
    exclude_duplicates: bool = False
    duplicate_locations: NDArray[np.int64] | None = field(default=None, compare=False)
    """The sorted locations of the rows that a previous pass found to be duplicates."""

    @cached_property
    def specs(self) -> tuple[ColumnSpec, ...]:
        """Every spec. The NUMBER spec from which a RANGE is binned precedes it."""
        specs: list[ColumnSpec] = []
        for spec in self.role_specs:
            if spec.dtype == DType.RANGE:
                specs.append(ColumnSpec(Role.CONTRACT, DType.NUMBER, spec.name))
            specs.append(spec)
        specs += [make_spec(Role.FILTER, name) for name in self.source.where]
        specs += [ColumnSpec(Role.SCORE, DType.DIGITS, name) for name in sorted(self.high_precision_scores)]
        schema = self.user_schema
        schema_columns = [schema.get_source_name(column.name) for column in schema.columns] if schema else []
        return tuple(dict.fromkeys([*specs, *iter_contract_specs(self.contracts, specs, schema_columns)]))

    def get_specs(self, *roles: Role) -> list[ColumnSpec]:
        """Return the specs of `columns` and `segments` that have one of `roles`."""
        return [spec for spec in self.role_specs if spec.role in roles]

    def get_spec(self, *roles: Role) -> ColumnSpec | None:
        return next(iter(self.get_specs(*roles)), None)

    @property
    def is_label_source(self) -> bool:
        return not self.get_specs(Role.SCORE)

    @property
    def unique_specs(self) -> list[ColumnSpec]:
        """The KEY specs whose values must be unique: the id's, then those of the contracts."""
        contract_specs = [
            make_spec(Role.CONTRACT, name) for name, contract in self.contracts.items() if contract.unique
        ]
        return deduplicate_specs([*self.get_specs(Role.ID), *contract_specs])

    @property
    def retained_specs(self) -> list[ColumnSpec]:
        """One spec for each parsed column that a partition stores."""
        return deduplicate_specs(
            [*(spec for spec in self.specs if spec.role not in AUXILIARY_ROLES), *self.unique_specs]
        )

    @property
    def read_options(self) -> ReadOptions:
        categorical: list[str] = []
        others: list[str] = []
        for spec in self.specs:
            is_categorical = spec.dtype in (DType.LABEL, DType.CATEGORY) or spec.levels
            (categorical if is_categorical else others).append(spec.name)
        schema = self.user_schema
        others += schema.list_source_names(required=True) if schema else []
        column_names = tuple(dict.fromkeys([*categorical, *others]))
        optional_names = [
            *(() if self.features == "all" else self.features),
            *(schema.list_source_names(required=False) if schema else ()),
        ]
        return ReadOptions(
            column_names=column_names,
            numeric_columns=frozenset(
                spec.name for spec in self.specs if spec.dtype == DType.NUMBER and not spec.levels
            ),
            categorical_columns=frozenset(categorical).difference(others),
            optional_columns=tuple(name for name in dict.fromkeys(optional_names) if name not in column_names),
            include_other_columns=self.features == "all" or bool(schema and schema.needs_all_columns),
        )

    @property
    def bytes_per_row(self) -> int:
        """The estimated memory for one row during ingestion and ranking."""
        retained_bytes = sum(_RETAINED_BYTES.get(spec.dtype, KEY_BYTES) for spec in self.retained_specs)
        label_bytes = 0 if self.get_spec(Role.LABEL) else _RETAINED_BYTES[DType.LABEL]
        feature_bytes = _FEATURE_BYTES * self.estimated_feature_count
        return retained_bytes + label_bytes + feature_bytes + RANKING_BYTES_PER_SCORE * len(self.get_specs(Role.SCORE))

    @property
    def estimated_feature_count(self) -> int:
        return _ASSUMED_FEATURE_COUNT if self.features == "all" else len(self.features)

    @property
    def decimal_mark(self) -> str | None:
        """The configured or inferred key of `NUMBER_FORMATS`."""
        return self.source.decimal_mark or self.resolved_formats.get(DECIMAL_MARK)

    def list_features(self, column_names: Iterable[str]) -> list[str]:
        """Return those of a batch's `column_names` that are features."""
        if self.features == "all":
            return [name for name in column_names if _normalize_name(name) not in self.non_feature_names]
        return [name for name in self.features if name in column_names]

    def without_label(self) -> ReadPlan:
        """Return a plan that does not read the label column, or check its contract."""
        label_names = {spec.name for spec in self.get_specs(Role.LABEL)}
        return replace(
            self,
            role_specs=tuple(spec for spec in self.role_specs if spec.role != Role.LABEL),
            contracts={name: contract for name, contract in self.contracts.items() if name not in label_names},
            user_schema=self.user_schema and self.user_schema.without_columns(label_names),
        )


def _normalize_name(name: str) -> str:
    return normalize_text(name).replace(" ", "_")


def deduplicate_specs(specs: Iterable[ColumnSpec]) -> list[ColumnSpec]:
    """Return the first of `specs` for each parsed column."""
    by_parsed_name: dict[str, ColumnSpec] = {}
    for spec in specs:
        by_parsed_name.setdefault(spec.parsed_name, spec)
    return list(by_parsed_name.values())


def list_segment_columns(config: Config) -> list[SegmentColumn]:
    """Return each column of each segmentation, once."""
    return list(dict.fromkeys(column for segmentation in config.segments for column in segmentation))


def build_read_plans(
    run_plan: RunPlan, dataset: DatasetPlan, user_schema: UserSchema | None
) -> tuple[ReadPlan, ReadPlan | None]:
    """Return the plan for the scored rows of `dataset`, and the plan for its late labels if it has any."""
    config, columns = run_plan.config, dataset.columns
    _validate_date_format(config, dataset.source, "datasets", dataset.name)
    row_plan = ReadPlan(
        source=dataset.source,
        role_specs=(*build_role_specs(columns), *map(make_segment_spec, list_segment_columns(config))),
        contracts=_resolve_contracts(config, columns),
        exclude_missing=dataset.source.missing == "exclude",
        null_labels=frozenset(NULL_TOKENS) - _normalize_configured_labels(config, columns),
        as_of=run_plan.as_of,
        window_time_zone=config.windows.time_zone if config.windows else "UTC",
        date_bounds=tuple(_iter_date_bounds(run_plan, dataset)),
        features=config.features,
        non_feature_names=frozenset(map(_normalize_name, _iter_role_column_names(run_plan))),
        user_schema=user_schema and user_schema.for_dataset(map_column_names(config, columns), columns.id),
        has_late_labels=dataset.source.labels is not None,
        exclude_duplicates=dataset.source.duplicates == "exclude",
    )
    if (label_source := dataset.source.labels) is None:
        return row_plan, None
    if columns.class_scores and label_source.unmatched == "negative":
        key_location = config.locate_key("datasets", dataset.name, "labels", "unmatched")
        raise ConfigError(f"{key_location}: with `class_scores` no class is the negative one. Write `exclude`.")
    _validate_date_format(config, label_source, "datasets", dataset.name, "labels")
    overrides = label_source.columns or Columns()
    label_name = overrides.label or columns.label
    names = {Role.LABEL: label_name, Role.KNOWN_AT: label_source.known_at, Role.ID: overrides.id or columns.id}
    label_plan = replace(
        row_plan,
        source=label_source,
        date_bounds=(),
        features=(),
        user_schema=None,
        has_late_labels=False,
        exclude_duplicates=False,
        role_specs=tuple(make_spec(role, name) for role, name in names.items() if name),
        contracts={str(label_name): contract for name, contract in row_plan.contracts.items() if name == columns.label},
    )
    return row_plan.without_label(), label_plan


def _iter_date_bounds(run_plan: RunPlan, dataset: DatasetPlan) -> Iterator[DateBound]:
    windows, last_date = run_plan.config.windows, run_plan.as_of
    if period := dataset.source.period:
        last_date = min(last_date, period.end or date.max)
        yield DateBound(exclusions.OUTSIDE_PERIOD, period.start or date.min, period.end or date.max)
    if windows and windows.last and dataset.is_gated:
        yield DateBound(exclusions.BEFORE_LAST_WINDOWS, windows.get_window_start(last_date, windows.last - 1))


def _iter_role_column_names(run_plan: RunPlan) -> Iterator[str]:
    """Yield the name of each column that has a role in any dataset."""
    yield from (segment.column for segment in list_segment_columns(run_plan.config))
    for dataset in run_plan.datasets.values():
        yield from (name for _, name in dataset.columns.list_roles())
        yield from dataset.source.where


def _normalize_configured_labels(config: Config, columns: Columns) -> set[str]:
    """Return the normalized labels that the config names. Each must have one class, and an index that fits uint8."""
    policy = config.policy
    key_path = ("columns", "class_scores") if columns.class_scores else ("policy", "negative_class")
    key_location = config.locate_key(*key_path)
    negative_labels = {normalize_label(label): label for label in policy.negative_class}
    if len(negative_labels) > _MAX_NEGATIVE_LABELS:
        raise ConfigError(f"{key_location}: may name at most {_MAX_NEGATIVE_LABELS} labels.")
    labels: dict[str, str] = {}
    for label in (policy.positive_class, *negative_labels.values(), *columns.class_scores):
        if label is not None and (previous := labels.setdefault(normalize_label(label), label)) != label:
            raise ConfigError(f"{key_location}: `{previous}` and `{label}` are the same label.")
    return set(labels)


def map_column_names(config: Config, columns: Columns) -> dict[str, str | None]:
    """Map each name in the config's `columns` to its name in a dataset's `columns`, or to None if it is unset there."""
    shared = config.columns
    renames = {name: getattr(columns, role) for role, name in shared.list_roles() if role != Role.SCORE}
    score_renames = zip(shared.scores, columns.scores, strict=False)
    return renames | {old: new for old, new in score_renames if old not in columns.scores}


def _resolve_contracts(config: Config, columns: Columns) -> dict[str, ColumnContract]:
    renames = map_column_names(config, columns)
    contracts = {renames.get(name, name): contract for name, contract in config.expect.columns.items()}
    return {name: contract for name, contract in contracts.items() if name is not None}


def _validate_date_format(config: Config, source: ParsedSource, *key_path: str) -> None:
    if source.date_format:
        validate_date_format(source.date_format, config.locate_key(*key_path, "date_format"))
