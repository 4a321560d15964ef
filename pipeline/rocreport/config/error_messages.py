"""Converts pydantic's errors to config errors. No message quotes a value, since it may be a secret."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rocreport.config.base import ConfigModel, KeyPath, UnknownKey
from rocreport.config.columns import Columns
from rocreport.config.data import Dataset
from rocreport.config.includes import EXTENDS_KEY
from rocreport.config.policy import Policy
from rocreport.config.report import ReportConfig
from rocreport.config.scalars import normalize_key
from rocreport.config.source_map import SourceMap, normalize_key_path
from rocreport.text import suggest_name

_NESTED_SECTIONS: dict[str, type[ConfigModel]] = {
    "`policy`": Policy,
    "`columns`": Columns,
    "a dataset": Dataset,
    "`report`": ReportConfig,
}
"""The sections whose keys appear at the top level when they are not indented."""
_MAPPING_EXPECTED = "must be a mapping of keys to values."
_YAML_ADVICE_BY_ERROR_TYPE = {
    "model_type": " Check the indentation, and put a space after each colon.",
    "dict_type": " Check the indentation, and put a space after each colon.",
    "string_type": " Quote a value that contains `: ` or starts with a bracket.",
}
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required.",
    "model_type": _MAPPING_EXPECTED,
    "dict_type": _MAPPING_EXPECTED,
    "string_type": "must be a string.",
    "float_type": "must be a number.",
    "finite_number": "must be a finite number.",
    "int_type": "must be a whole number.",
    "int_from_float": "must be a whole number.",
    "bool_type": "must be true or false.",
    "bool_parsing": "must be true or false.",
    "byte_size": "must be a size, such as 2GB.",
    "byte_size_unit": "must be a size, such as 2GB.",
    "too_short": "must not be empty.",
    "string_too_long": "must have at most {max_length:,} characters.",
    "too_long": "must have at most {max_length:,} entries.",
    "greater_than": "must be above {gt:,.15g}.",
    "greater_than_equal": "must be at least {ge:,.15g}.",
    "less_than": "must be below {lt:,.15g}.",
    "less_than_equal": "must be at most {le:,.15g}.",
}


def format_validation_errors(error: ValidationError, source_map: SourceMap) -> Iterator[str]:
    """Yield one line for each failure in `error`, prefixed with its location in `source_map`."""
    details = error.errors(include_url=False)
    for detail in details:
        if detail["type"] == "too_short" and _has_nested_error(detail, details):
            continue  # The list is short only because its entries were rejected.
        location = source_map.format_location(_convert_to_key_path(detail["loc"], source_map))
        message = _format_message(detail)
        if source_map.file_hashes and isinstance(detail["input"], str | list | dict) and detail["input"] != "":
            message += _YAML_ADVICE_BY_ERROR_TYPE.get(detail["type"], "")
        yield ": ".join(filter(None, [location, message]))


def _has_nested_error(detail: ErrorDetails, details: list[ErrorDetails]) -> bool:
    depth = len(detail["loc"])
    return any(other is not detail and other["loc"][:depth] == detail["loc"] for other in details)


def _convert_to_key_path(error_location: KeyPath, source_map: SourceMap) -> KeyPath:
    """Remove pydantic's union tags from `error_location`, and the index of a value that was not written in a list."""
    key_path: KeyPath = ()
    for key in error_location:
        if isinstance(key, int):
            if not source_map.file_hashes or normalize_key_path((*key_path, key)) in source_map.locations:
                key_path += (key,)
        elif key != "[key]" and not (key.startswith("<") and key.endswith(">")):
            # Without a space after the colon, YAML reads the value as part of the key. It may be a secret.
            key_path += (re.sub(r"(?s)(?<=[:：]).+", "...", key),)
    return key_path


def _format_message(detail: ErrorDetails) -> str:
    value: Any = detail["input"]
    error_type, context = detail["type"], detail.get("ctx", {})
    if isinstance(value, UnknownKey):
        return _format_unknown_key(detail["loc"], value.known_keys)
    if value is None or (isinstance(value, str) and not value):
        return "has no value. Give one, or remove the key if it is optional."
    if error_type == "literal_error":
        choices = context["expected"].replace("'", "`")
        suggestion = suggest_name(value, choices.split("`")[1::2]) if isinstance(value, str) else ""
        return f"must be {choices}.{suggestion}"
    if error_type == "value_error":
        return str(context["error"])
    if error_type not in _MESSAGES_BY_ERROR_TYPE:
        return f"{detail['msg']}."
    is_proportion = context.get("le", context.get("lt")) == 1
    advice = " For a percentage, add the sign: 5%." if is_proportion else ""
    return _MESSAGES_BY_ERROR_TYPE[error_type].format(**context) + advice


def _format_unknown_key(key_path: KeyPath, known_keys: tuple[str, ...]) -> str:
    raw_key = str(key_path[-1])
    key = normalize_key(raw_key)
    if key in known_keys:
        return f"repeats the key `{key}`. Keep one."
    if ":" in key:
        return "needs a plain colon and a plain space between the key and its value."
    if len(key_path) == 1:
        for section_name, section in _NESTED_SECTIONS.items():
            if key in section.model_fields:
                return f"belongs under {section_name}. Check the indentation."
    if len(key_path) == 1 and key == EXTENDS_KEY:
        return "must be set in the config file."
    accepts_extends = "datasets" in known_keys or "gates" in known_keys
    advice = suggest_name(raw_key, [*known_keys, EXTENDS_KEY] if accepts_extends else known_keys)
    advice = advice or f" The keys here are {', '.join(known_keys)}."
    return f"is not a known key.{advice}"
