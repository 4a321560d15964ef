"""Cross-key rules for the policy's classes, thresholds, gates and waivers."""

from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import get_args

from rocreport.config.base import KeyPath
from rocreport.config.model import Config
from rocreport.config.policy import SCOPES, Gate, HealthCheckName, ThresholdRule
from rocreport.config.rules import ConfigRule, Violations, check_known_name
from rocreport.config.window_calendar import parse_window_name
from rocreport.text import normalize_text


def _check_classes(config: Config) -> Violations:
    policy = config.policy
    if config.columns.class_scores:
        for key in ("positive_class", "negative_class"):
            if getattr(policy, key):
                yield ("policy", key), "has no use with `class_scores`, where each class is positive in turn."
    elif policy.positive_class is None:
        yield ("policy", "positive_class"), "is required. Name the label that the model is meant to find."
    elif normalize_text(policy.positive_class) in map(normalize_text, policy.negative_class):
        yield ("policy", "negative_class"), "contains the positive class."


def _check_thresholds(config: Config) -> Violations:
    threshold = config.policy.threshold
    key_path: KeyPath = ("policy", "threshold")
    if isinstance(threshold, ThresholdRule):
        yield from _check_threshold_rule(key_path, threshold, config)
    elif isinstance(threshold, dict):
        classes = config.columns.class_scores
        known_names, kind = (list(classes), "class") if classes else (list(config.columns.score), "model")
        for name, entry in threshold.items():
            yield from check_known_name((*key_path, name), name, known_names, kind)
            if isinstance(entry, ThresholdRule):
                yield from _check_threshold_rule((*key_path, name), entry, config)


def _check_threshold_rule(key_path: KeyPath, rule: ThresholdRule, config: Config) -> Violations:
    yield from check_known_name((*key_path, "choose_on"), rule.choose_on, config.datasets, "dataset")
    for key in ("min_tpr", "min_precision", "max_flagged", "cost"):
        if rule.rule == key and getattr(rule, key) is None:
            yield (*key_path, key), f"is required by the rule `{key}`."
        elif rule.rule != key and getattr(rule, key) is not None:
            yield (*key_path, key), f"has no use with the rule `{rule.rule}`."
    if rule.rule == "fpr_limit" and config.policy.fpr_limit is None:
        yield (*key_path, "rule"), "the rule `fpr_limit` needs `policy.fpr_limit`."
    if rule.rule != "fpr_limit" and rule.assurance is not None:
        yield (*key_path, "assurance"), "applies only to the rule `fpr_limit`."


def _check_bounds(key_path: KeyPath, gate: Gate) -> Violations:
    if not gate.bounds:
        yield key_path, "needs `min` or `max`, or `warn_min` or `warn_max`."
    for (lower_key, lower), (upper_key, upper) in pairwise(gate.bounds.items()):
        if lower_key.endswith("min") and upper_key.endswith("max"):
            if lower > upper:
                yield key_path, f"`{lower_key}` is above `{upper_key}`, so no value could pass."
        elif lower >= upper:
            yield key_path, f"`{lower_key}` must be below `{upper_key}`, or the gate would fail before it warns."


def _check_waived_window(key_path: KeyPath, window: str, config: Config) -> Violations:
    if config.windows is None:
        yield key_path, "needs `windows`."
        return
    with suppress(ValueError, IndexError):
        if config.windows.get_window_name(parse_window_name(window).start) == window:
            return
    example = config.windows.get_window_name(date(2026, 3, 31))
    yield key_path, f"`{window}` is not the name of a {config.windows.every}, such as {example}."


def _check_gates(config: Config) -> Violations:
    titles: set[str] = set()
    for index, gate in enumerate(config.policy.gates):
        key_path = ("policy", "gates", index)
        yield from _check_bounds(key_path, gate)
        if gate.period == "window" and not config.windows:
            yield (*key_path, "period"), "needs `windows`."
        if gate.period == "dataset" and gate.consecutive > 1 and not config.history:
            yield (*key_path, "consecutive"), "counts runs under `period: dataset`, so it needs `history`."
        if gate.title in titles:
            yield (*key_path, "name"), f"another gate is called `{gate.title}`."
        titles.add(gate.title)
        for scope in gate.scope:
            yield from check_known_name((*key_path, "over"), scope, [*SCOPES, *config.segmentations], "segmentation")
        if "segments" in gate.scope and not config.segments:
            yield (*key_path, "over"), "the config has no `segments`."
        if gate.consecutive > 1 and not (config.windows or config.history):
            yield (*key_path, "consecutive"), "needs `windows` or `history`."


def _check_waivers(config: Config) -> Violations:
    titles = [gate.title for gate in config.policy.all_gates]
    segmentations = ["overall", *config.segmentations]
    for index, waiver in enumerate(config.policy.waivers):
        key_path = ("policy", "waivers", index)
        if waiver.gate not in get_args(HealthCheckName):
            yield from check_known_name((*key_path, "gate"), waiver.gate, titles, "gate")
        if waiver.model and not config.columns.class_scores:
            yield from check_known_name((*key_path, "model"), waiver.model, config.columns.score, "model")
        if waiver.window:
            yield from _check_waived_window((*key_path, "window"), waiver.window, config)
        yield from check_known_name((*key_path, "dataset"), waiver.dataset, config.datasets, "dataset")
        yield from check_known_name((*key_path, "segment_by"), waiver.segment_by, segmentations, "segmentation")


POLICY_RULES: tuple[ConfigRule, ...] = (_check_classes, _check_thresholds, _check_gates, _check_waivers)
