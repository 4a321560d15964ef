"""The merge behind `extends`: mappings merge by key, gates by name, and waivers are concatenated."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from rocreport.config.base import KeyPath
from rocreport.config.overrides import find_raw_key
from rocreport.config.policy import Gate, ThresholdRule
from rocreport.config.scalars import normalize_keyword
from rocreport.config.source_map import SourceMap, matches_key_pattern
from rocreport.errors import ConfigError

_SHORTHAND_KEYS = {"datasets.*": "path", "datasets.*.labels": "path", "windows": "every", "custom_metrics.*": "formula"}
_ALTERNATIVE_KEYS = {
    "datasets.*": {"path", "sql"},
    "datasets.*.labels": {"path", "sql"},
    "columns": {"score", "class_scores"},
}
"""Keys that exclude each other. Setting one removes the inherited other."""
_GATE_SETTINGS = {"name", "min", "max", "warn_min", "warn_max", "evidence", "min_rows", "consecutive"}
"""The keys of a gate that set how strict it is. The remaining keys select what it judges."""


@dataclass(frozen=True)
class Node:
    """A raw config value and its location. The items of a dict or list are nodes too."""

    value: Any
    location: str

    @staticmethod
    def from_value(value: Any, source_map: SourceMap, key_path: KeyPath) -> Node:
        if isinstance(value, dict):
            value = {key: Node.from_value(item, source_map, (*key_path, key)) for key, item in value.items()}
        elif isinstance(value, list):
            value = [Node.from_value(item, source_map, (*key_path, index)) for index, item in enumerate(value)]
        return Node(value, source_map.get_location(key_path))

    def to_value(self, source_map: SourceMap | None = None, key_path: KeyPath = ()) -> Any:
        """Return the raw value, and record its locations under `key_path` if `source_map` is given."""
        if source_map:
            source_map.set_location(key_path, self.location)
        if isinstance(self.value, dict):
            return {key: item.to_value(source_map, (*key_path, key)) for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.to_value(source_map, (*key_path, index)) for index, item in enumerate(self.value)]
        return self.value


def merge_nodes(base: Node, child: Node, key_path: KeyPath) -> Node:
    """Return `child` merged over `base`. `key_path` is the normalized key path of both."""
    if child.value == "" and isinstance(base.value, dict | list):  # A section with nothing under it.
        return base
    if key_path == ("policy", "gates"):
        return _merge_gates(base, child)
    if key_path == ("policy", "waivers"):
        inherited = _list_entries(base)
        return replace(child, value=[*inherited, *_list_new_entries(child, inherited)])
    base, child = _expand_shorthand(base, key_path), _expand_shorthand(child, key_path)
    if not (isinstance(base.value, dict) and isinstance(child.value, dict)):
        return child
    if key_path[:2] == ("policy", "threshold") and not _is_same_threshold_form(base, child):
        return child
    return _merge_mappings(base, child, key_path)


def _merge_mappings(base: Node, child: Node, key_path: KeyPath) -> Node:
    child_keys = set(map(normalize_keyword, child.value))
    superseded_keys = {
        key
        for pattern, alternatives in _ALTERNATIVE_KEYS.items()
        if matches_key_pattern(key_path, pattern) and alternatives & child_keys
        for key in alternatives - child_keys
    }
    inherited = {key: node for key, node in base.value.items() if normalize_keyword(key) not in superseded_keys}
    # A null column role is a value: `label: null` declares that there are no labels.
    keeps_null = matches_key_pattern(key_path, "columns") or matches_key_pattern(key_path, "datasets.*.columns")
    merged = dict(inherited)
    for key, node in child.value.items():
        base_key = find_raw_key(inherited, str(key))
        if base_key not in inherited:
            merged[key] = node
        elif node.value is None and not keeps_null:
            del inherited[base_key], merged[base_key]
        else:
            merged[base_key] = merge_nodes(inherited.pop(base_key), node, (*key_path, normalize_keyword(key)))
    return replace(child, value=merged)


def _expand_shorthand(node: Node, key_path: KeyPath) -> Node:
    if node.value and isinstance(node.value, str | list):
        for pattern, key in _SHORTHAND_KEYS.items():
            if matches_key_pattern(key_path, pattern):
                return replace(node, value={key: node})
    return node


def _normalize_mapping(node: Node) -> dict[Any, Any]:
    """Return the raw mapping in `node` with normalized keys; empty if `node` is not a mapping."""
    mapping = node.to_value()
    return {normalize_keyword(key): value for key, value in mapping.items()} if isinstance(mapping, dict) else {}


def _is_same_threshold_form(base: Node, child: Node) -> bool:
    """Return whether two mappings under `policy.threshold` are both keyed by model, or both the same rule."""
    base_values, child_values = _normalize_mapping(base), _normalize_mapping(child)
    base_is_rule, child_is_rule = (
        not values.keys().isdisjoint(ThresholdRule.model_fields) for values in (base_values, child_values)
    )
    rules = {str(normalize_keyword(values["rule"])) for values in (base_values, child_values) if "rule" in values}
    return base_is_rule == child_is_rule and len(rules) <= 1


def _list_entries(node: Node) -> list[Node]:
    """Return the entries of a key that takes one entry or a list."""
    if isinstance(node.value, list):
        return list(node.value)
    return [node] if node.value else []


def _list_new_entries(child: Node, inherited: list[Node]) -> list[Node]:
    """Return the entries of `child` that `inherited` lacks. One file can be inherited along two paths."""
    inherited_values = [node.to_value() for node in inherited]
    return [node for node in _list_entries(child) if node.to_value() not in inherited_values]


@dataclass(frozen=True)
class _GateIdentity:
    name: str | None
    """The gate's `name` key."""
    selection: Gate | None
    """The gate without its settings; None if that is incomplete or invalid."""

    @staticmethod
    def from_node(node: Node) -> _GateIdentity:
        values = _normalize_mapping(node)
        name = None if values.get("name") is None else str(values["name"])
        try:
            selection = Gate.model_validate({key: value for key, value in values.items() if key not in _GATE_SETTINGS})
        except ValidationError:  # Reported with its location once the merged config is validated.
            selection = None
        return _GateIdentity(name, selection)

    def matches_inherited(self, inherited: _GateIdentity) -> bool:
        if self.name is not None:
            return self.name == (inherited.name or (inherited.selection and inherited.selection.title))
        return inherited.name is None and self.selection is not None and self.selection == inherited.selection


def _merge_gates(base: Node, child: Node) -> Node:
    """Merge each of `child`'s gates into the inherited gate of its name, or else append it."""
    gates = _list_entries(base)
    inherited_identities = [_GateIdentity.from_node(gate) for gate in gates]
    merged_indices: set[int] = set()
    for gate in _list_new_entries(child, gates):
        identity = _GateIdentity.from_node(gate)
        indices = [index for index, other in enumerate(inherited_identities) if identity.matches_inherited(other)]
        if not indices:
            gates.append(gate)
        elif len(indices) > 1 or indices[0] in merged_indices:
            locations = ", ".join(gates[index].location for index in indices)
            raise ConfigError(
                f"{gate.location}: policy.gates: this gate has the same name as the gates at {locations}, "
                "so the merge is ambiguous. Give each of them a distinct `name`."
            )
        else:
            (index,) = indices
            gates[index] = _merge_mappings(gates[index], gate, ("policy", "gates", index))
            merged_indices.add(index)
    return replace(child, value=gates)
