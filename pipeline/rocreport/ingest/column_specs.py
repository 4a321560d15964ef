"""Column specifications: the one list from which reading, parsing, validation and chunk building are derived."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from rocreport import exclusions
from rocreport.config.columns import Columns
from rocreport.config.data import ColumnContract, SegmentColumn
from rocreport.dataset import Role
from rocreport.messages import Message


class DType(StrEnum):
    """The logical type to which a source column is parsed."""

    NUMBER = "number"
    """Float32 if the source column is, otherwise Float64."""
    DATE = "date"
    LABEL = "label"
    """An Enum in which the null tokens, such as `NA`, are null."""
    CATEGORY = "category"
    """An Enum in which only blanks are null."""
    RANGE = "range"
    """An Enum of the intervals between `ColumnSpec.breaks`."""
    KEY = "key"
    """Int64 or String, for a column with mostly distinct values."""
    HASH = "hash"
    """An Int64 that identifies a key, for a column whose values are compared but never shown."""
    DIGITS = "digits"
    """A number as text with all its digits."""


@dataclass(frozen=True)
class ColumnSpec:
    """One use of a source column. A column has several specs if it has several roles or dtypes."""

    role: Role
    dtype: DType
    name: str
    """The column's name in the source."""
    breaks: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    """For a NUMBER that the source holds as text grades: the grades, which are parsed to 1, 2, 3 and so on."""

    @property
    def parsed_name(self) -> str:
        """The name of the parsed column. Specs that differ only in `role` share it."""
        return f"{self.dtype}{self.breaks or ''}:{self.name}"

    @property
    def invalid_mask_name(self) -> str:
        """The Boolean column of rows that could not be parsed. A batch without such rows lacks it."""
        return f"invalid:{self.parsed_name}"

    @property
    def ambiguous_mask_name(self) -> str:
        """The Boolean column of rows whose value depends on the format. A batch without such rows lacks it."""
        return f"ambiguous:{self.parsed_name}"

    def with_dtype(self, dtype: DType) -> ColumnSpec:
        return ColumnSpec(self.role, dtype, self.name)


@dataclass(frozen=True)
class RoleDefinition:
    """How a column with one role is parsed, and when its row is excluded."""

    dtype: DType
    missing_reason: Message | None = None
    """Set if a value is required. A null is then an error or, under `missing: exclude`, excludes the row."""
    zero_reason: Message | None = None
    """Set if the value must not be negative, and a zero excludes the row."""


ROLES: dict[Role, RoleDefinition] = {
    Role.LABEL: RoleDefinition(DType.LABEL, exclusions.NO_LABEL),
    Role.SCORE: RoleDefinition(DType.NUMBER, exclusions.NO_SCORE),
    Role.WEIGHT: RoleDefinition(DType.NUMBER, exclusions.NO_WEIGHT, exclusions.ZERO_WEIGHT),
    Role.COUNT: RoleDefinition(DType.NUMBER, exclusions.NO_COUNT, exclusions.ZERO_COUNT),
    Role.TIME: RoleDefinition(DType.DATE, exclusions.NO_TIME),
    Role.FOLD: RoleDefinition(DType.CATEGORY, exclusions.NO_FOLD),
    Role.CLUSTER: RoleDefinition(DType.HASH, exclusions.NO_CLUSTER),
    Role.PREDICTION: RoleDefinition(DType.LABEL, exclusions.NO_PREDICTION),
    Role.GRADE: RoleDefinition(DType.CATEGORY),
    Role.ID: RoleDefinition(DType.KEY),
    Role.KNOWN_AT: RoleDefinition(DType.DATE),
    Role.SEGMENT: RoleDefinition(DType.CATEGORY),
    Role.FEATURE: RoleDefinition(DType.NUMBER),
    Role.FILTER: RoleDefinition(DType.CATEGORY),
    Role.CONTRACT: RoleDefinition(DType.KEY),
}
"""In priority order: a row that lacks several values is counted under the first of their roles."""

MISSING_REASONS = tuple(role.missing_reason for role in ROLES.values() if role.missing_reason)

AUXILIARY_ROLES = frozenset({Role.FILTER, Role.CONTRACT})
"""The roles whose values are not retained once their batch is validated."""


def make_spec(role: Role, name: str) -> ColumnSpec:
    return ColumnSpec(role, ROLES[role].dtype, name)


def make_segment_spec(segment: SegmentColumn) -> ColumnSpec:
    return ColumnSpec(Role.SEGMENT, DType.RANGE if segment.breaks else DType.CATEGORY, segment.column, segment.breaks)


def build_role_specs(columns: Columns) -> list[ColumnSpec]:
    """Return a spec for each column that `columns` names, in the order of `ROLES`."""
    specs = [make_spec(Role(role), name) for role, name in columns.list_roles()]
    specs = [replace(spec, levels=columns.score_order) if spec.role == Role.SCORE else spec for spec in specs]
    return sorted(specs, key=lambda spec: list(ROLES).index(spec.role))


def iter_contract_specs(
    contracts: Mapping[str, ColumnContract], specs: Iterable[ColumnSpec], schema_columns: Container[str]
) -> Iterator[ColumnSpec]:
    """Yield the specs that `contracts` need in order to be checked.

    `specs` are those of the other roles. The presence of `schema_columns` is checked by `expect.schema`.
    """
    parsed_columns = {spec.name for spec in specs}
    for name, contract in contracts.items():
        dtypes = []
        if contract.min is not None or contract.max is not None:
            dtypes.append(DType.NUMBER)
        if contract.values is not None:
            dtypes.append(DType.CATEGORY)
        if contract.unique or not (dtypes or name in parsed_columns or (contract.nullable and name in schema_columns)):
            dtypes.append(DType.KEY)
        yield from (ColumnSpec(Role.CONTRACT, dtype, name) for dtype in dtypes)
