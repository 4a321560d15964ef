"""Parses YAML into dicts, lists, strings and None. Scalars stay untyped, and no tag is executed."""

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rocreport.config import limits
from rocreport.config.base import KeyPath, ensure_list
from rocreport.config.source_map import SourceMap, format_key_path, raise_config_errors
from rocreport.config.sql_text import has_folded_comment
from rocreport.errors import ConfigError

NULL_LITERALS = ("~", "null", "Null", "NULL")
_ADVICE_BY_SUBSTRING = {
    "\N{NO-BREAK SPACE}": "Retype the no-break spaces here, which come with text from a web page.",
    "\N{IDEOGRAPHIC SPACE}": "Use half-width spaces here, not full-width ones.",
    "\N{FULLWIDTH COLON}": "Use a half-width colon and a space after each key.",
    "```": "Remove the ``` lines.",
    "\t": "Indent with spaces, not tabs.",
    "${": "Inside {...} or [...], put a value with ${NAME} in quotes.",
    "\\": "Inside double quotes a backslash starts an escape: use / in paths, or single quotes.",
}
"""Advice for a syntax error, selected by the first key that occurs in the lines near it."""
_DEFAULT_ADVICE = "Check the indentation, and quote a value that contains `: ` or starts with a symbol such as * or %."


def read_yaml_file(file: Path, source_map: SourceMap, key_path: KeyPath = (), referrer: str = "") -> Any:
    """Parse `file`, and record its hash and its keys' locations in `source_map`, under `key_path`.

    `referrer` is the location of the key that names `file`, for the error if it cannot be read.
    """
    try:
        with file.open("rb") as stream:
            content = stream.read(limits.MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        error_prefix = f"{referrer}: " if referrer else ""
        raise ConfigError(f"{error_prefix}Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    if len(content) > limits.MAX_FILE_BYTES:
        raise ConfigError(f"{file}: A config may have at most {limits.MAX_FILE_BYTES:,} bytes. Is this a data file?")
    source_map.file_hashes[file] = hashlib.sha256(content).hexdigest()
    source_map.set_location(key_path, str(file))
    return parse_yaml(content, str(file), source_map, key_path)


def parse_yaml(
    content: bytes, source_name: str, source_map: SourceMap, key_path: KeyPath, *, number_lines: bool = True
) -> Any:
    """Parse `content` as the value at `key_path`, and record its keys' locations in `source_map`.

    A location is `source_name`, followed by the line number if `number_lines` is true. An empty document gives "".
    """
    events = yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    builder = _ValueBuilder(events, content, source_name, source_map, number_lines)
    try:
        return builder.build_document(key_path)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may contain a password.
        line_indices = [mark.line for mark in (error.context_mark, error.problem_mark) if mark]
        start_index, error_index = line_indices[0], line_indices[-1]
        context = f" (in what starts on line {start_index + 1})" if start_index != error_index else ""
        advice = _select_syntax_advice(content, start_index, error_index)
        location = builder.format_location(error_index)
        raise ConfigError(f"{location}: Not valid YAML: {error.problem}{context}. {advice}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{source_name}: Not UTF-8 text. Save the config as UTF-8.") from None


def _select_syntax_advice(content: bytes, start_index: int, error_index: int) -> str:
    """Return advice based on the line `start_index`, the line `error_index` and the three lines before that."""
    lines = content.splitlines()
    nearby_text = b"".join([*lines[start_index : start_index + 1], *lines[max(error_index - 3, 0) : error_index + 1]])
    matches = (advice for substring, advice in _ADVICE_BY_SUBSTRING.items() if substring.encode() in nearby_text)
    return next(matches, _DEFAULT_ADVICE)


@dataclass(frozen=True)
class _Anchor:
    """An anchored value, with the number of values and of nesting levels that an alias of it adds."""

    value: Any
    value_count: int
    height: int


class _ValueBuilder:
    """Builds values from parser events, so that the size limits apply before a large value is allocated."""

    def __init__(
        self, events: Iterator[Any], content: bytes, source_name: str, source_map: SourceMap, number_lines: bool
    ) -> None:
        self._events = events
        self._content = content
        self._source_name = source_name
        self._source_map = source_map
        self._number_lines = number_lines
        self._anchors: dict[str, _Anchor] = {}
        self._value_count = 0
        self._max_depth = 0
        self._duplicate_key_errors: list[str] = []

    def format_location(self, line_index: int) -> str:
        return f"{self._source_name}:{line_index + 1}" if self._number_lines else self._source_name

    def build_document(self, key_path: KeyPath) -> Any:
        """Return the value of the only non-empty document in the stream."""
        document: Any = ""
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            value = self._build_value(next(self._events), key_path)
            if value == "":
                continue
            if document != "":
                raise self._build_error(event, "A second document starts here. Remove the `---`.")
            document = value
        raise_config_errors(self._duplicate_key_errors)
        return document

    def _build_error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self.format_location(event.start_mark.line)}: {message}")

    def _check_limits(self, event: Any, added_value_count: int, depth: int) -> None:
        """Count `added_value_count` more values, the deepest at `depth`, and raise if a limit is exceeded."""
        self._value_count += added_value_count
        self._max_depth = max(self._max_depth, depth)
        if depth > limits.MAX_DEPTH:
            raise self._build_error(event, f"Nested more than {limits.MAX_DEPTH} levels deep. Is a bracket left open?")
        if self._value_count > limits.MAX_VALUES:
            raise self._build_error(
                event, f"More than {limits.MAX_VALUES:,} values, aliases included. Do aliases repeat aliases?"
            )

    def _build_value(self, event: Any, key_path: KeyPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(event, key_path)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._build_error(event, "YAML tags are not read. Quote a value that starts with !.")
        initial_value_count, outer_max_depth = self._value_count, self._max_depth
        self._max_depth = 0
        self._check_limits(event, 1, len(key_path))
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value
            if key_path[-2:] == ("sql", "query"):
                self._check_query_comments(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._build_list(key_path)
        else:
            value = self._build_mapping(key_path)
        if event.anchor:
            value_count, height = self._value_count - initial_value_count, self._max_depth - len(key_path)
            self._anchors[event.anchor] = _Anchor(value, value_count, height)
        self._max_depth = max(outer_max_depth, self._max_depth)
        return value

    def _check_query_comments(self, event: Any) -> None:
        """Raise if YAML joined a line of a query to a `--` comment on the line before it."""
        if event.style == "|" or event.start_mark.line == event.end_mark.line:
            return
        lines = self._content.decode(errors="replace").splitlines()[event.start_mark.line : event.end_mark.line + 1]
        if has_folded_comment(event.value, lines):
            raise self._build_error(
                event, "YAML joins the lines of this query, so its `--` comment hides what follows. Write `query: |`."
            )

    def _resolve_alias(self, event: Any, key_path: KeyPath) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise self._build_error(event, "An alias refers to an undefined anchor. Quote a value that starts with *.")
        self._check_limits(event, anchor.value_count, len(key_path) + anchor.height)
        return copy.deepcopy(anchor.value)

    def _build_list(self, key_path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            item_path = (*key_path, len(items))
            self._source_map.set_location(item_path, self.format_location(event.start_mark.line))
            items.append(self._build_value(event, item_path))
        return items

    def _build_mapping(self, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        line_indices: dict[str, int] = {}
        previous_event: Any = None
        while not isinstance(key_event := next(self._events), yaml.MappingEndEvent):
            key = self._build_value(key_event, key_path)
            if not isinstance(key, str):
                raise self._build_error(key_event, "A key must be a string. Quote a value that starts with { or [.")
            value_event, value_path = next(self._events), (*key_path, key)
            value = self._build_value(value_event, value_path)
            if value == "" and _is_split_number(previous_event, key_event):
                mapping[next(reversed(mapping))] += f",{key}"
                previous_event = key_event
                continue
            line_index = key_event.start_mark.line
            location = self.format_location(line_index)
            if key in mapping:
                self._duplicate_key_errors.append(
                    f"{location}: {format_key_path(value_path)}: "
                    f"is given twice, on lines {line_indices[key] + 1} and {line_index + 1}. Keep one."
                )
                del mapping[key]  # The latest key must be the last one, for `_is_split_number`.
            self._source_map.set_location(value_path, location)
            mapping[key] = None if _is_plain_scalar(value_event) and value in NULL_LITERALS else value
            line_indices[key], previous_event = line_index, value_event
        for defaults in ensure_list(mapping.pop("<<", [])):
            if not isinstance(defaults, dict):
                raise self._build_error(key_event, "`<<` must refer to the anchor of a mapping.")
            mapping |= {key: value for key, value in defaults.items() if key not in mapping}
        return mapping


def _is_plain_scalar(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.tag is None


def _is_split_number(previous_event: Any, key_event: Any) -> bool:
    """Return whether two events are one number split at a comma: YAML reads `{min: 0,85}` as `min: 0` and key `85`."""
    return bool(
        _is_plain_scalar(previous_event)
        and _is_plain_scalar(key_event)
        and previous_event.value[-1:].isdigit()
        and key_event.value[:1].isdigit()
        and key_event.start_mark.index == previous_event.end_mark.index + 1
    )
