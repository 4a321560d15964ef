"""The cross-key rules of `features` and `slice_search`."""

from rocreport.config.model import Config
from rocreport.config.rules import ConfigRule, Violations, check_known_name, find_duplicates


def _check_features(config: Config) -> Violations:
    if config.slice_search and not config.features:
        yield ("slice_search",), "needs `features`, the columns to search."
    if config.features == "all":
        return
    for name in find_duplicates(config.features):
        yield ("features",), f"`{name}` is listed twice."
    label_columns = {config.resolve_columns(source).label for source in config.datasets.values()}
    for index, name in enumerate(config.features):
        if name in label_columns:
            yield ("features", index), f"`{name}` is `columns.label`, which is no input of the model."


def _check_feature_gates(config: Config) -> Violations:
    for index, gate in enumerate(config.policy.gates):
        key_path = ("policy", "gates", index)
        if gate.metric not in ("feature_psi", "feature_missing_rate"):
            if gate.features:
                yield (*key_path, "features"), "applies only to `feature_psi` and `feature_missing_rate`."
        elif not config.features:
            yield (*key_path, "metric"), f"`{gate.metric}` needs `features`."
        elif gate.metric == "feature_psi" and config.baseline is None:
            yield (*key_path, "metric"), "`feature_psi` needs a `baseline`."
        elif config.features != "all":
            for name in gate.features:
                yield from check_known_name((*key_path, "features"), name, config.features, "feature")


FEATURE_RULES: tuple[ConfigRule, ...] = (_check_features, _check_feature_gates)
