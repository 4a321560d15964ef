"""Applies overrides to a config's raw values: `--set key.path=value`, or a mapping from Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rocreport.config import limits, scalars
from rocreport.config.base import KeyPath, ensure_list
from rocreport.config.source_map import SourceMap, normalize_key_path
from rocreport.config.yaml_parser import NULL_LITERALS, parse_yaml
from rocreport.errors import ConfigError

type Overrides = str | Sequence[str] | Mapping[str, Any]
"""Strings of the form `key.path=value`, or a mapping from dotted key paths to Python values."""

_OPTION = "--set"
_SHORTHAND_KEYS = {"datasets": "path", "windows": "every", "segments": "column", "custom_metrics": "formula"}
_MAX_INDEX_DIGITS = 9


def find_raw_key(mapping: dict[str, Any], key: str) -> str:
    """Return the key of `mapping` that equals `key` after normalization, or `key` itself if there is none."""
    if key in mapping:
        return key
    normalized_key = scalars.normalize_key(key)
    return next((raw_key for raw_key in mapping if scalars.normalize_keyword(raw_key) == normalized_key), key)


@dataclass(frozen=True)
class Override:
    keys: list[str]
    value: Any
    is_yaml: bool = False
    """Whether `value` is YAML text that remains to be parsed."""

    @property
    def is_within_policy(self) -> bool:
        return len(self.keys) > 1 and scalars.normalize_key(self.keys[0]) == "policy"


def parse_overrides(overrides: Overrides) -> Iterator[Override]:
    """Yield each of `overrides`. A mapping nested in a mapping sets each of its keys, and leaves the other keys."""
    if isinstance(overrides, Mapping):
        for dotted_path, value in overrides.items():
            yield from _flatten_override(_split_key_path(str(dotted_path)), value)
        return
    for override in ensure_list(overrides):
        dotted_path, separator, text = (part.strip() for part in str(override).partition("="))
        keys = _split_key_path(dotted_path if separator else "")
        yield Override(keys, None if text in NULL_LITERALS else text, text.startswith(("[", "{", '"', "'")))


def _split_key_path(dotted_path: str) -> list[str]:
    keys = dotted_path.split(".")
    if not all(keys) or len(keys) > limits.MAX_DEPTH:
        raise ConfigError(f"{_OPTION} takes key.path=value, such as {_OPTION} policy.fpr_limit=0.02.")
    return keys


def _flatten_override(keys: list[str], value: Any) -> Iterator[Override]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten_override([*keys, str(scalars.format_boolean(key))], item)
    else:
        yield Override(keys, value)


def apply_override(values: dict[str, Any], override: Override, source_map: SourceMap) -> None:
    """Apply `override` to `values` in place."""
    container, key_path = _create_key_path(values, override.keys, source_map)
    value = override.value
    if override.is_yaml:
        value = parse_yaml(value.encode(errors="replace"), _OPTION, source_map, key_path, number_lines=False)
    elif isinstance(value, list):
        for index in range(len(value)):
            source_map.set_location((*key_path, index), _OPTION)
    container[key_path[-1]] = value


def _create_key_path(values: dict[str, Any], keys: list[str], source_map: SourceMap) -> tuple[Any, KeyPath]:
    """Create the sections that `keys` lead through, and return the container of the last key and its key path."""
    error_prefix = f"{_OPTION}: {'.'.join(keys)}"
    container: Any = values
    key_path: KeyPath = (find_raw_key(values, keys[0]),)
    for key in keys[1:]:
        source_map.locations.setdefault(normalize_key_path(key_path), _OPTION)
        child = container.get(key_path[-1]) if isinstance(container, dict) else container[key_path[-1]]
        if isinstance(child, list) and key.isdecimal():
            if len(key) > _MAX_INDEX_DIGITS or int(key) > len(child):
                raise ConfigError(f"{error_prefix}: the list has {len(child)} entries, indexed from 0.")
            if int(key) == len(child):
                child.append(None)
            key_path += (int(key),)
        else:
            if not isinstance(child, dict):
                child = container[key_path[-1]] = _convert_to_mapping(child, key_path, error_prefix)
            key_path += (find_raw_key(child, key),)
        container = child
    source_map.remove_locations(key_path)
    source_map.set_location(key_path, _OPTION)
    return container, key_path


def _convert_to_mapping(value: Any, key_path: KeyPath, error_prefix: str) -> dict[str, Any]:
    """Return the mapping form of `value`, the scalar or list at `key_path`: its expanded shorthand, or else empty."""
    shorthand_key = _SHORTHAND_KEYS.get(str(normalize_key_path(key_path)[0]))
    if value and shorthand_key and (isinstance(value, str) or shorthand_key == "path"):
        return {shorthand_key: value}
    if value and isinstance(value, list):
        raise ConfigError(f"{error_prefix}: `{key_path[-1]}` is a list. Select an entry by its index, starting at 0.")
    return {}
