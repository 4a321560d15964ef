"""A saved run as the baseline."""

import polars as pl

from rocreport.config import Config
from rocreport.config.model import BaselineRun
from rocreport.errors import ConfigError
from rocreport.metrics.baseline import Baseline as Baseline
from rocreport.parsing.categoricals import normalize_label
from rocreport.results.result import AnalysisResult
from rocreport.text import normalize_text


def _get_label_settings(config: Config) -> dict[str, str]:
    """Return the settings that must agree between two runs for their metrics to be comparable."""
    classes = ", ".join(sorted(config.columns.class_scores, key=normalize_text))
    return {
        "positive_class": classes or str(config.policy.positive_class),
        "positive_scores": config.policy.positive_scores,
    }


def _select_dataset(saved_run: AnalysisResult, configured_name: str | None, error_prefix: str) -> str:
    """Return `configured_name` or, by default, the one dataset that `saved_run` gated."""
    names = [summary.name for summary in saved_run.summary.datasets]
    gated = {record.dataset for record in saved_run.summary.records if record.gated}
    name = configured_name or (gated.pop() if len(gated) == 1 else None)
    if name is None or name not in names:
        raise ConfigError(
            f"{error_prefix} has the datasets {', '.join(names)}. Name one of them in `baseline.dataset`."
        )
    return name


def _map_model_names(config: Config, saved_config: Config, error_prefix: str) -> dict[str, str]:
    """Return the current name of a saved model that was renamed. Only the sole models of two runs are paired."""
    models, saved_models = config.columns.score, saved_config.columns.score
    if not models or models[0] in saved_models:
        return {}
    if len(models) > 1 or len(saved_models) > 1:
        raise ConfigError(f"{error_prefix} has no model `{models[0]}`; its models are {', '.join(saved_models)}.")
    return dict.fromkeys(saved_models, models[0])


def load_baseline(config: Config, saved_run: AnalysisResult) -> Baseline:
    """Return the tables of one dataset of `saved_run`, under the model and class names of `config`."""
    assert isinstance(config.baseline, BaselineRun)
    error_prefix = f"{config.locate_key('baseline')}: the run in {config.baseline.run}"
    saved_settings = _get_label_settings(saved_run.config)
    for key, value in _get_label_settings(config).items():
        if normalize_label(value) != normalize_label(saved_settings[key]):
            raise ConfigError(
                f"{error_prefix} has `{key}: {saved_settings[key]}` and this one `{value}`, so they cannot be compared."
            )
    dataset_name = _select_dataset(saved_run, config.baseline.dataset, error_prefix)
    model_names = _map_model_names(config, saved_run.config, error_prefix)
    class_names = {
        saved_name: name
        for saved_name in saved_run.config.columns.class_scores
        for name in config.columns.class_scores
        if normalize_text(saved_name) == normalize_text(name)
    }
    renames = [pl.col("model").replace(model_names), pl.col("class").replace(class_names)]
    return Baseline(
        {name: table.filter(dataset=dataset_name).with_columns(renames) for name, table in saved_run.tables.items()},
        saved_run.config,
    )
