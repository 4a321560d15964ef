"""Runs the rules that relate several keys of a config."""

from collections.abc import Collection

from rocreport.config.data_rules import DATA_RULES
from rocreport.config.fairness_rules import check_fairness
from rocreport.config.feature_rules import FEATURE_RULES
from rocreport.config.model import Config
from rocreport.config.policy_rules import POLICY_RULES
from rocreport.config.rules import ConfigRule, Violations
from rocreport.config.source_map import format_key_path, raise_config_errors

_RULES: tuple[ConfigRule, ...] = (*DATA_RULES, *POLICY_RULES, *FEATURE_RULES, check_fairness)


def validate_config(config: Config, frame_names: Collection[str] | None = ()) -> None:
    """Raise a `ConfigError` that lists every violation.

    The sources `frame_names`, or all sources if it is None, need no `path` or `sql`.
    """
    violations = [*_check_source_locations(config, frame_names)]
    for check_rule in _RULES:
        violations += check_rule(config)
    raise_config_errors(f"{config.locate_key(*key_path)}: {message}" for key_path, message in violations)


def _check_source_locations(config: Config, frame_names: Collection[str] | None) -> Violations:
    for key_path, source in config.sources:
        if source.path and source.sql:
            yield key_path, "has both `path` and `sql`. Keep one."
        elif not (source.path or source.sql or frame_names is None or format_key_path(key_path[1:]) in frame_names):
            yield key_path, "needs `path` or `sql`."
