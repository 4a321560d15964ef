"""Resolves the keys that refer to other YAML files: `extends`, and `policy` as a file name."""

import os
import re
from functools import reduce
from pathlib import Path
from typing import Any

from rocreport.config import limits
from rocreport.config.base import KeyPath
from rocreport.config.environment import expand_variables
from rocreport.config.merging import Node, merge_nodes
from rocreport.config.overrides import find_raw_key
from rocreport.config.policy import Policy
from rocreport.config.scalars import normalize_key
from rocreport.config.source_map import SourceMap, matches_key_pattern, normalize_key_path, raise_config_errors
from rocreport.config.yaml_parser import read_yaml_file
from rocreport.errors import ConfigError

EXTENDS_KEY = "extends"
_PATH_KEYS = (
    "datasets.*",
    "datasets.*.path",
    "datasets.*.labels",
    "datasets.*.labels.path",
    "baseline.run",
    "history",
    "expect.schema",
    "report.templates",
    "report.logo",
)
_DATABASE_KEYS = ("datasets.*.sql.uri", "datasets.*.labels.sql.uri")
_DATABASE_FILE_URI = re.compile(r"(?P<scheme>(?:sqlite|duckdb):///)?(?P<relative_path>[^/~:][^:]*)")


def resolve_extends(
    values: dict[str, Any], source_map: SourceMap, key_path: KeyPath = (), file_stack: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """Return `values`, a config or the policy at `key_path`, merged over the file that its `extends` names.

    `source_map` gets the merged locations and the hash of every file. `file_stack` has the files that are being
    resolved, outermost first, to detect a cycle.
    """
    key = find_raw_key(values, EXTENDS_KEY)
    if key not in values:
        return values
    extends_path = (*key_path, key)
    error_prefix = source_map.format_location(extends_path)
    file_name = values.pop(key)
    if not (isinstance(file_name, str) and file_name):
        raise ConfigError(f"{error_prefix}: must be the name of one file. For several, let that file extend another.")
    file = _resolve_file_name(file_name, extends_path, source_map)
    if os.path.realpath(file) in map(os.path.realpath, file_stack):
        raise ConfigError(f"{error_prefix}: the files form a cycle: {' -> '.join(map(str, [*file_stack, file]))}.")
    if len(file_stack) >= limits.MAX_EXTENDS_DEPTH:
        raise ConfigError(f"{error_prefix}: a chain of `extends` may have at most {limits.MAX_EXTENDS_DEPTH} files.")

    base_map = SourceMap(source_map.config_directory, source_map.file_hashes, {}, source_map.unexpanded_values)
    read_mapping = _read_policy_file if key_path else _read_config_file
    base_values = resolve_extends(read_mapping(file, base_map, error_prefix), base_map, key_path, (*file_stack, file))
    if not key_path:
        resolve_policy(base_values, base_map)
        resolve_policy(values, source_map)
    base, child = Node.from_value(base_values, base_map, key_path), Node.from_value(values, source_map, key_path)
    merged = merge_nodes(base, child, normalize_key_path(key_path))
    source_map.remove_locations(key_path)
    merged_values: dict[str, Any] = merged.to_value(source_map, key_path)
    return merged_values


def resolve_policy(values: dict[str, Any], source_map: SourceMap) -> None:
    """Replace `values["policy"]` with the content of the file that it names, and resolve the policy's `extends`."""
    key = find_raw_key(values, "policy")
    policy = values.get(key)
    file_stack: tuple[Path, ...] = ()
    if isinstance(policy, str) and policy:
        error_prefix = source_map.format_location((key,))
        first_word, *remainder = re.split("[:：]", policy)
        if remainder and normalize_key(first_word) in {*Policy.model_fields, EXTENDS_KEY}:
            raise ConfigError(f"{error_prefix}: needs a plain colon and a plain space after each of its keys.")
        file = _resolve_file_name(policy, (key,), source_map)
        policy, file_stack = _read_policy_file(file, source_map, error_prefix), (file,)
    if isinstance(policy, dict):
        values[key] = resolve_extends(policy, source_map, (key,), file_stack)


def _resolve_file_name(file_name: str, key_path: KeyPath, source_map: SourceMap) -> Path:
    """Return the path of `file_name`, the value at `key_path`. It is relative to the file that contains it."""
    errors: list[tuple[str, str]] = []
    file_name = expand_variables(file_name, key_path, source_map, errors)
    if "\0" in file_name:
        errors.append((source_map.format_location(key_path), "is not a valid file name."))
    raise_config_errors(f"{location}: {message}" for location, message in errors)
    # `Path.expanduser` raises for an unknown user, whereas this leaves the name to fail as a missing file.
    file = source_map.get_directory(key_path) / os.path.expanduser(file_name)  # noqa: PTH111
    short_form = Path(os.path.normpath(file))  # The two differ if `..` follows a symbolic link.
    return short_form if os.path.realpath(short_form) == os.path.realpath(file) else file


def _read_config_file(file: Path, source_map: SourceMap, error_prefix: str) -> dict[str, Any]:
    values = read_yaml_file(file, source_map, (), error_prefix)
    if not isinstance(values, dict):
        raise ConfigError(f"{file}: Not a config: it needs keys such as `columns` or `policy`.")
    return values


def _read_policy_file(file: Path, source_map: SourceMap, error_prefix: str) -> dict[str, Any]:
    """Return the policy in `file`, which has the policy's keys either at its top level or under `policy`."""
    policy = read_yaml_file(file, source_map, ("policy",), error_prefix)
    if isinstance(policy, dict) and list(map(normalize_key, policy)) == ["policy"]:
        (policy,) = policy.values()
        source_map.locations |= {
            path[1:]: location for path, location in source_map.locations.items() if path[:2] == ("policy", "policy")
        }
    if not isinstance(policy, dict):
        raise ConfigError(f"{file}: Not a policy: it needs keys such as `positive_class`.")
    return policy


def rebase_path(value: Any, key_path: KeyPath, values: dict[Any, Any], source_map: SourceMap) -> Any:
    """If `value` is a relative path from a file in another directory, return it relative to the config's directory.

    `value` is the scalar at `key_path` in the config's raw `values`.
    """
    if not (isinstance(value, str) and value):
        return value
    mapping_keys = tuple(key for key in key_path if not isinstance(key, int))
    if any(matches_key_pattern(key_path, pattern) for pattern in _DATABASE_KEYS):
        sql = reduce(lambda section, key: section[key], key_path[:-1], values)
        match = _DATABASE_FILE_URI.fullmatch(value)
        if not (match and (match["scheme"] or sql.get(find_raw_key(sql, "driver")) == "duckdb")):
            return value
        return (match["scheme"] or "") + _prepend_directory(match["relative_path"], key_path, source_map)
    is_path = any(matches_key_pattern(mapping_keys, pattern) for pattern in _PATH_KEYS)
    if is_path and "://" not in value and not value.startswith("~") and not Path(value).is_absolute():
        return _prepend_directory(value, key_path, source_map)
    return value


def _prepend_directory(relative_path: str, key_path: KeyPath, source_map: SourceMap) -> str:
    directory = source_map.get_directory(key_path).resolve()
    prefix = Path(os.path.relpath(directory, source_map.config_directory.resolve()))
    return f"{prefix.as_posix()}/{relative_path}" if prefix.parts else relative_path
