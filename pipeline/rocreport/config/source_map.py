"""Maps config keys to the files and lines that define them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rocreport.config import scalars
from rocreport.config.base import KeyPath
from rocreport.errors import ConfigError

MAX_ERRORS_SHOWN = 30


@dataclass
class SourceMap:
    """The provenance of one config. The dictionaries are keyed by normalized key paths."""

    config_directory: Path = field(default_factory=Path)
    file_hashes: dict[Path, str] = field(default_factory=dict)
    """The SHA-256 of each file that was read, starting with the config file."""
    locations: dict[KeyPath, str] = field(default_factory=dict)
    """`file:line`, or `--set`."""
    unexpanded_values: dict[KeyPath, str] = field(default_factory=dict)
    """The values that contain a `${NAME}`, before expansion."""

    def set_location(self, key_path: KeyPath, location: str) -> None:
        self.locations[normalize_key_path(key_path)] = location

    def remove_locations(self, key_path: KeyPath) -> None:
        """Remove the locations of `key_path` and of every key below it."""
        prefix = normalize_key_path(key_path)
        self.locations = {path: location for path, location in self.locations.items() if path[: len(prefix)] != prefix}

    def get_location(self, key_path: KeyPath) -> str:
        """Return the location of `key_path` or else of its nearest ancestor that has one; empty if none has."""
        for length in range(len(key_path), -1, -1):
            if location := self.locations.get(normalize_key_path(key_path[:length])):
                return location
        return ""

    def get_directory(self, key_path: KeyPath) -> Path:
        """Return the directory of the file that defines `key_path`; for any other value, `config_directory`."""
        file_name = self.get_location(key_path).rpartition(":")[0]
        return next((file.parent for file in self.file_hashes if str(file) == file_name), self.config_directory)

    def format_location(self, key_path: KeyPath) -> str:
        """Return an error prefix such as `config.yaml:12: policy.gates.0.metric`."""
        return ": ".join(filter(None, [self.get_location(key_path), format_key_path(key_path)]))


def normalize_key_path(key_path: KeyPath) -> KeyPath:
    return tuple(map(scalars.normalize_keyword, key_path))


def matches_key_pattern(key_path: KeyPath, pattern: str) -> bool:
    """Return whether `key_path` matches a dotted `pattern`, in which `*` matches any one key."""
    expected_keys = pattern.split(".")
    return len(key_path) == len(expected_keys) and all(
        expected in ("*", scalars.normalize_keyword(key)) for key, expected in zip(key_path, expected_keys, strict=True)
    )


def format_key_path(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def raise_config_errors(messages: Iterable[str]) -> None:
    """Raise one `ConfigError` that lists the distinct `messages`, if there are any."""
    lines = list(dict.fromkeys(messages))
    if len(lines) == 1:
        raise ConfigError(lines[0])
    if lines:
        shown_lines = lines[:MAX_ERRORS_SHOWN]
        if omitted_count := len(lines) - len(shown_lines):
            shown_lines.append(f"... and {omitted_count} more.")
        raise ConfigError("\n  ".join([f"The config has {len(lines)} problems:", *shown_lines]))
