"""The base class and the field types of all config models."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, ClassVar, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, model_validator

from rocreport.config import scalars

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices from the config's root to a value."""

JsonSchema = dict[str, Any]


@dataclass(frozen=True)
class UnknownKey:
    """Replaces the value of an unknown key, so that its error can list the section's `known_keys`."""

    known_keys: tuple[str, ...]


class ConfigModel(BaseModel):
    """A frozen config section that normalizes its keys and rejects unknown ones."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    shorthand: ClassVar[str | None] = None
    """The key that a scalar or list value is assigned to: `current: a.csv` means `current: {path: a.csv}`."""

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, raw_section: Any) -> Any:
        """Expand the shorthand, map each key to its field name, and drop the values that select a default."""
        if cls.shorthand and isinstance(raw_section, str | list | tuple):
            return {cls.shorthand: raw_section}
        if not isinstance(raw_section, dict):
            return raw_section
        values = {}
        for raw_key, value in raw_section.items():
            name = scalars.normalize_keyword(raw_key)
            is_duplicate = name != raw_key and (name in raw_section or name in values)
            if name not in cls.model_fields or is_duplicate:
                values[raw_key] = UnknownKey(tuple(cls.model_fields))
            elif not cls._is_default_marker(name, value):
                values[name] = value
        return values

    @classmethod
    def _is_default_marker(cls, field_name: str, value: Any) -> bool:
        """Return whether `value` selects the field's default: null, or a blank section or list.

        A blank scalar is kept, so that validation reports it as a missing value.
        """
        field = cls.model_fields[field_name]
        if value is None:
            return field.default is not None
        is_collection = field.default_factory is not None or get_origin(field.annotation) is tuple
        return is_collection and isinstance(value, str) and not value


@dataclass(frozen=True)
class AlternativeInput:
    """An annotation that converts other input forms with `parse`, and adds them to the field's JSON Schema.

    `build_schemas` maps the field's own schema to the schemas of those forms.
    """

    parse: Callable[[Any], Any]
    build_schemas: Callable[[JsonSchema], list[JsonSchema]]

    def __get_pydantic_core_schema__(self, source_type: Any, handler: Any) -> Any:
        return BeforeValidator(self.parse).__get_pydantic_core_schema__(source_type, handler)

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> JsonSchema:
        schema = handler(core_schema)
        return {"anyOf": [schema, *self.build_schemas(schema)]}


def ensure_list(value: Any) -> Any:
    """Wrap `value` in a list, unless it is a list or tuple already."""
    return value if isinstance(value, list | tuple) else [value]


def _build_numeric_string_schemas(_: JsonSchema) -> list[JsonSchema]:
    return [{"type": "string", "pattern": r"^[-+0-9.,eE _%]+$|\$\{"}]


OneOrMany = AlternativeInput(ensure_list, lambda schema: [schema["items"]])
Keyword = BeforeValidator(scalars.normalize_keyword)
AsNumber = AlternativeInput(scalars.parse_number, _build_numeric_string_schemas)
AsCount = AlternativeInput(scalars.parse_integer, _build_numeric_string_schemas)
AsText = AlternativeInput(scalars.format_boolean, lambda _: [{"type": ["number", "boolean"]}])
AllowShorthand = AlternativeInput(lambda value: value, lambda _: [{"type": ["string", "array"]}])
"""Adds a section's `shorthand` form to its JSON Schema."""

Text = Annotated[str, AsText]
Name = Annotated[str, Field(min_length=1), AsText]
Names = Annotated[tuple[Name, ...], OneOrMany]
Number = Annotated[float, AsNumber]
Positive = Annotated[float, Field(gt=0), AsNumber]
Share = Annotated[float, Field(gt=0, le=1), AsNumber]
Confidence = Annotated[float, Field(gt=0, lt=1), AsNumber]
Count = Annotated[int, Field(ge=0, lt=2**63), AsCount]
Days = Annotated[int, Field(ge=0, le=36_500), AsCount]
Day = Annotated[date, BeforeValidator(scalars.parse_date)]


def optional_field(description: str, default: Any = None) -> Any:
    """Declare an optional key. If `default` is a class, such as `dict` or a section, it is the default factory."""
    if isinstance(default, type):
        return Field(default_factory=default, description=description)
    return Field(default=default, description=description)
