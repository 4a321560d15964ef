"""Expands `${NAME}` and `${NAME:-default}` in config values."""

import os
import re
from typing import Any

from rocreport.config.base import KeyPath
from rocreport.config.source_map import SourceMap, normalize_key_path

VARIABLE_REFERENCE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^{}]*))?\}")


def expand_variables(value: Any, key_path: KeyPath, source_map: SourceMap, errors: list[tuple[str, str]]) -> Any:
    """Return the scalar `value` with its variables expanded. A variable's content is a string, never parsed as YAML.

    An unset variable is left unexpanded, and its location and message are appended to `errors`.
    """

    def replace_reference(match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        if (normalized_path := normalize_key_path(key_path))[:1] != ("notify",):  # It has no effect on the result.
            source_map.unexpanded_values[normalized_path] = value
        replacement = os.environ.get(match["name"]) or match["default"]
        if replacement is None:
            message = f"the environment variable {match['name']} is not set, or is empty."
            errors.append((source_map.format_location(key_path), message))
            return match[0]
        return replacement

    return VARIABLE_REFERENCE.sub(replace_reference, value) if isinstance(value, str) else value
