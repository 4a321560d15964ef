"""Messages as data: a stable code and its parameters, formatted as a sentence only for display.

The digest covers codes and parameters, so a template can be reworded or translated without changing any result.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import Any

lazy import polars as pl

type Parameter = str | int | float | Message | list[Parameter] | None

TEMPLATES: dict[str, str] = {}
"""The English template of each defined code."""


@dataclass(frozen=True)
class Message:
    """A code and the values of its template's named fields. A list parameter is displayed joined by semicolons."""

    code: str
    params: Mapping[str, Parameter] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.encode())

    def with_params(self, **params: Parameter) -> Message:
        return Message(self.code, {**self.params, **params})

    def format_text(self, translate: Callable[[str], str] = str) -> str:
        """Return the sentence. `translate` maps an English template to the template of another language."""
        return _MessageFormatter(translate).vformat(translate(TEMPLATES[self.code]), (), self.params)

    def to_json(self) -> dict[str, Any]:
        """Return `{"code": ..., "params": ...}`, with nested messages in the same form."""
        return {"code": self.code, "params": {name: _serialize_parameter(value) for name, value in self.params.items()}}

    @staticmethod
    def from_json(code: str, params: Mapping[str, Any] | str | None = None) -> Message:
        """Rebuild a message from its stored code and parameters. `params` is a mapping, JSON text or None."""
        values = json.loads(params) if isinstance(params, str) else params or {}
        return Message(code, {name: _deserialize_parameter(value) for name, value in values.items()})

    def encode(self) -> str:
        """Return the message as one JSON string, the form in which a polars column holds it during a run."""
        return json.dumps(self.to_json(), ensure_ascii=False, separators=(",", ":"))

    @staticmethod
    def decode(encoded: str) -> Message:
        return Message.from_json(**json.loads(encoded))

    def to_expr(self, **columns: pl.Expr) -> pl.Expr:
        """Return a String expression of the encoded message. `columns` are parameters that differ by row."""
        if not columns:
            return pl.lit(self.encode())
        params = {name: pl.lit(value) for name, value in self.params.items()} | columns
        fields = pl.struct(value.alias(name) for name, value in params.items())
        return pl.struct(code=pl.lit(self.code), params=fields).struct.json_encode()


def define_message(code: str, template: str) -> Message:
    """Register the English `template` of `code` and return the message without parameters.

    Call it at import time with literal arguments, so that `make messages` extracts the template.
    """
    if TEMPLATES.setdefault(code, template) != template:
        raise ValueError(f"Message code {code!r} is already defined with the template {TEMPLATES[code]!r}.")
    return Message(code)


class _MessageFormatter(Formatter):
    """Formats nested messages and lists, and applies a field's format specification to numbers only."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Message):
            return value.format_text(self._translate)
        if isinstance(value, list):
            return "; ".join(self.format_field(item, format_spec) for item in value)
        if isinstance(value, int | float):
            return format(value, format_spec)
        return value or ""


def _serialize_parameter(value: Parameter) -> Any:
    if isinstance(value, list):
        return [_serialize_parameter(item) for item in value]
    return value.to_json() if isinstance(value, Message) else value


def _deserialize_parameter(value: Any) -> Parameter:
    if isinstance(value, list):
        return [_deserialize_parameter(item) for item in value]
    return Message.from_json(**value) if isinstance(value, dict) else value
