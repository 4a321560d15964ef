"""Builds the run's summary from its tables."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from rocreport.config.model import BaselineRun
from rocreport.gates.findings import get_auc_band
from rocreport.gates.summary_fields import summarize_evaluation
from rocreport.gates.verdict import RunEvaluation
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_WHOLE_DATASET
from rocreport.results.result import AnalysisResult
from rocreport.results.summary import DatasetSummary, Finding, ModelSummary, Summary, Threshold


def build_summary(
    plan: RunPlan,
    evaluation: RunEvaluation,
    baseline_run: AnalysisResult | None,
    tables: Mapping[str, pl.DataFrame],
    thresholds: Sequence[Threshold],
    findings: Sequence[Finding],
    datasets: Sequence[DatasetSummary],
) -> Summary:
    config, policy = plan.config, plan.config.policy
    return Summary(
        title=config.title,
        as_of=plan.as_of,
        **summarize_evaluation(plan, evaluation, tables),
        positive_class=policy.positive_class,
        positive_scores=policy.positive_scores,
        fpr_limit=policy.fpr_limit,
        baseline=config.baseline.run if isinstance(config.baseline, BaselineRun) else config.baseline,
        baseline_digest=None if baseline_run is None else baseline_run.digest,
        thresholds=tuple(thresholds),
        records=tuple(_iter_model_summaries(plan, tables["metrics"], thresholds)),
        findings=tuple(findings),
        datasets=tuple(datasets),
    )


def _iter_model_summaries(
    plan: RunPlan, metrics: pl.DataFrame, thresholds: Sequence[Threshold]
) -> Iterator[ModelSummary]:
    """Yield the whole-dataset figures of each dataset and model, or class."""
    count_metrics = {metric.name for metric in plan.metrics if metric.kind == "count"}
    selection_datasets = {(threshold.model, threshold.class_): threshold.chosen_on for threshold in thresholds}
    values: dict[tuple[str, str, str | None], dict[str, int | float | None]] = {}
    auc_intervals = {}
    for row in metrics.filter(IS_WHOLE_DATASET).iter_rows(named=True):
        key, value = (row["dataset"], row["model"], row["class"]), row["value"]
        is_integer = value is not None and row["metric"] in count_metrics and value.is_integer()
        values.setdefault(key, {})[row["metric"]] = int(value) if is_integer else value
        if row["metric"] == "roc_auc":
            auc_intervals[key] = row["lower"], row["upper"]

    aucs = {key: auc for key, by_name in values.items() if (auc := by_name.get("roc_auc")) is not None}
    for key, by_name in values.items():
        dataset, model, class_ = key
        auc = aucs.get(key)
        compared_aucs = [value for other, value in aucs.items() if (other[0], other[2]) == (dataset, class_)]
        lower, upper = auc_intervals.get(key, (None, None))
        fields = {
            "dataset": dataset,
            "model": model,
            "class": class_,
            "gated": plan.datasets[dataset].is_gated and model not in plan.challengers,
            "in_sample": selection_datasets.get((model, class_)) == dataset,
            "rank": None if auc is None else 1 + sum(other > auc for other in compared_aucs),
            "auc_band": get_auc_band(auc),
            "roc_auc_lower": lower,
            "roc_auc_upper": upper,
            "metrics": by_name,
        }
        yield ModelSummary.model_validate(fields)
