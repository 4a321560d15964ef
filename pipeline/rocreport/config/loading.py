"""Builds a validated config from a YAML file or a mapping."""

import copy
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rocreport.config import limits
from rocreport.config.base import KeyPath
from rocreport.config.environment import expand_variables
from rocreport.config.error_messages import format_validation_errors
from rocreport.config.frame_sources import detach_frame_sources
from rocreport.config.includes import rebase_path, resolve_extends, resolve_policy
from rocreport.config.model import Config
from rocreport.config.overrides import Overrides, apply_override, parse_overrides
from rocreport.config.source_map import SourceMap, raise_config_errors
from rocreport.config.validation import validate_config
from rocreport.config.yaml_parser import read_yaml_file
from rocreport.errors import ConfigError


def load_config(path: Path, overrides: Overrides = (), frame_names: Collection[str] = ()) -> Config:
    """Read and validate the config file at `path`. The sources `frame_names` get their rows from frames."""
    source_map = SourceMap(Path(path).parent)
    values = read_yaml_file(Path(path), source_map)
    if not isinstance(values, dict):
        raise ConfigError(f"{path}: Not a config: it needs the keys `datasets`, `columns` and `policy`.")
    values = resolve_extends(values, source_map, file_stack=(Path(path),))
    config = _resolve_values(values, source_map, overrides, frame_names)
    validate_config(config, frame_names)
    return config


def build_config(
    mapping: Mapping[str, Any],
    config_directory: Path = Path(),
    overrides: Overrides = (),
    frame_names: Collection[str] | None = None,
) -> Config:
    """Validate a config given as Python values. Its paths are relative to `config_directory`.

    The sources `frame_names` get their rows from frames. With None, so may any source that has no `path` or `sql`.
    """
    source_map = SourceMap(Path(config_directory))
    values = resolve_extends(_map_scalars(mapping, _convert_python_scalar), source_map)
    config = _resolve_values(values, source_map, overrides, frame_names or ())
    validate_config(config, frame_names)
    return config


def apply_report_overrides(config: Config, overrides: Overrides) -> Config:
    """Return `config` with `overrides` applied. Only `report.*` keys are accepted, since they change no result."""
    source_map = copy.deepcopy(config.source_map)
    values = {"report": config.report.model_dump(mode="json")}
    for override in parse_overrides(_map_scalars(overrides, _convert_python_scalar)):
        apply_override(values, override, source_map)
    if list(values) != ["report"]:
        raise ConfigError("--set: a finished run takes only `report.*` keys. For any other, run it again.")
    try:
        return Config.from_values(dict(config) | values, source_map)
    except ValidationError as error:
        raise_config_errors(format_validation_errors(error, source_map))
        raise


def _resolve_values(
    values: dict[str, Any], source_map: SourceMap, overrides: Overrides, frame_names: Collection[str]
) -> Config:
    """Apply `overrides`, resolve the policy's files, expand environment variables, and build the models."""
    for override in parse_overrides(_map_scalars(overrides, _convert_python_scalar)):
        if override.is_within_policy:
            resolve_policy(values, source_map)
        apply_override(values, override, source_map)
    resolve_policy(values, source_map)
    if frame_names:
        detach_frame_sources(values, frame_names)

    variable_errors: list[tuple[str, str]] = []
    values = _map_scalars(values, lambda value, path: expand_variables(value, path, source_map, variable_errors))
    if any(file.parent != source_map.config_directory for file in source_map.file_hashes):
        values = _map_scalars(values, lambda value, path: rebase_path(value, path, values, source_map))
    messages = [f"{location}: {message}" for location, message in variable_errors]
    try:
        config = Config.from_values(values, source_map)
    except ValidationError as error:
        # A value with an unset variable has its error already.
        reported_prefixes = tuple(f"{location}:" for location, _ in variable_errors)
        messages += [
            message
            for message in format_validation_errors(error, source_map)
            if not message.startswith(reported_prefixes)
        ]
    raise_config_errors(messages)
    return config


def _map_scalars(value: Any, transform: Callable[[Any, KeyPath], Any], key_path: KeyPath = ()) -> Any:
    """Return a copy of `value`, as dicts and lists, in which each scalar is `transform(scalar, key_path)`."""
    if len(key_path) > limits.MAX_DEPTH:
        raise ConfigError(f"The config is nested more than {limits.MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        return {
            _convert_python_scalar(key, key_path): _map_scalars(item, transform, (*key_path, key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_map_scalars(item, transform, (*key_path, index)) for index, item in enumerate(value)]
    return transform(value, key_path)


def _convert_python_scalar(value: Any, _: KeyPath) -> Any:
    """Convert a path to a string, and a numpy scalar or array to built-in types."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
