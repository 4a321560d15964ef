"""The analysis of all datasets, in dependency order: thresholds, the baseline, the other datasets, the gates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from rocreport.analysis import limits
from rocreport.analysis.baseline import load_baseline
from rocreport.analysis.dataset import DatasetResult, analyze_dataset
from rocreport.analysis.engine import DatasetContext
from rocreport.analysis.summary import build_summary
from rocreport.analysis.threshold_selection import select_threshold
from rocreport.config.policy import ThresholdRule
from rocreport.dataset import ValidatedDataset
from rocreport.diagnosis.context import DiagnosisContext
from rocreport.diagnosis.pipeline import diagnose_dataset
from rocreport.execution import Executor
from rocreport.gates.findings import FindingContext, collect_findings
from rocreport.gates.monitored_dataset import MonitoredDataset
from rocreport.gates.verdict import evaluate_run
from rocreport.metrics.baseline import Baseline
from rocreport.planning import RunPlan
from rocreport.ranking import Grouping, ScoreIndex, ScoreSpec, build_groupings, build_score_specs
from rocreport.ranking.clusters import colocate_clusters
from rocreport.ranking.grouping import build_overall_grouping
from rocreport.results.group_keys import IS_WHOLE_DATASET
from rocreport.results.past_runs import PastRuns
from rocreport.results.reasons import expand_reasons
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import COMPUTED_SCHEMAS, create_empty_table
from rocreport.results.summary import Threshold
from rocreport.results.validation import validate_tables


@dataclass(frozen=True)
class PreparedDataset:
    """A validated dataset with the scores to rank and the groupings to rank them in."""

    dataset: ValidatedDataset
    score_specs: Sequence[ScoreSpec]
    groupings: Sequence[Grouping]


def prepare_datasets(
    plan: RunPlan, datasets: Mapping[str, ValidatedDataset], executor: Executor
) -> dict[str, PreparedDataset]:
    """Resolve each dataset's scores and groupings, and refuse a dataset that exceeds a resource limit."""
    prepared = {}
    for name, validated in datasets.items():
        dataset = colocate_clusters(validated, executor)
        score_specs = build_score_specs(plan.config, dataset, executor)
        dataset_groupings = build_groupings(plan.config, dataset, executor)
        limits.check_resource_limits(plan.config, dataset, score_specs, dataset_groupings, executor)
        prepared[name] = PreparedDataset(dataset, score_specs, dataset_groupings)
    return prepared


def analyze_datasets(
    plan: RunPlan,
    datasets: Mapping[str, PreparedDataset],
    executor: Executor,
    *,
    baseline_run: AnalysisResult | None = None,
    past_runs: PastRuns | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> AnalysisResult:
    """Compute every table and the summary.

    `baseline_run` is the run that `baseline.run` names, and `past_runs` are the history's runs of the same model.
    """
    baseline = None if baseline_run is None else load_baseline(plan.config, baseline_run)
    thresholds = dict(_resolve_thresholds(plan, datasets, executor))
    threshold_values = {name: threshold.value for name, threshold in thresholds.items()}

    results: dict[str, DatasetResult] = {}
    finding_contexts: list[FindingContext] = []
    for name in sorted(datasets, key=lambda name: not plan.datasets[name].is_baseline):
        progress(f"Measuring {name}")
        prepared = datasets[name]
        context = DatasetContext(
            plan, prepared.dataset, prepared.score_specs, prepared.groupings, threshold_values, baseline, executor
        )
        results[name] = result = analyze_dataset(context)
        result.tables.update(diagnose_dataset(_build_diagnosis_context(context, result), result.groups))
        finding_contexts += _iter_finding_contexts(context, result, thresholds)
        if plan.datasets[name].is_baseline:
            baseline = Baseline(result.tables)

    progress("Judging")
    monitored_datasets = [
        MonitoredDataset(
            plan,
            datasets[name].dataset,
            executor,
            results[name].tables["metrics"],
            baseline.tables["metrics"] if baseline and not plan.datasets[name].is_baseline else None,
            past_runs,
        )
        for name in plan.gated_datasets
    ]
    estimate_checks, feature_metrics = (
        [result.tables[name] for result in results.values() if name in result.tables]
        for name in ("estimate_checks", "feature_metrics")
    )
    evaluation = evaluate_run(plan, monitored_datasets, estimate_checks, feature_metrics)
    table_sets = [evaluation.tables, *(results[name].tables for name in datasets)]
    tables = {name: _concatenate_table(name, table_sets) for name in COMPUTED_SCHEMAS}
    dataset_summaries = [prepared.dataset.summary for prepared in datasets.values()]
    summary = build_summary(
        plan,
        evaluation,
        baseline_run,
        tables,
        list(thresholds.values()),
        collect_findings(finding_contexts),
        dataset_summaries,
    )
    validate_tables(tables)
    return AnalysisResult(plan.config, summary, **tables, fixed_digest=None)


def _resolve_thresholds(
    plan: RunPlan, datasets: Mapping[str, PreparedDataset], executor: Executor
) -> Iterator[tuple[str, Threshold]]:
    """Yield the name and the threshold of each model or class that has one."""
    policy = plan.config.policy
    for index, score_spec in enumerate(next(iter(datasets.values())).score_specs):
        configured = policy.get_threshold(score_spec.name)
        if isinstance(configured, ThresholdRule):
            prepared = datasets[configured.choose_on]
            score_index = ScoreIndex(prepared.dataset, prepared.score_specs[index], build_overall_grouping(), executor)
            error_prefix = plan.config.locate_key("policy", "threshold")
            yield score_spec.name, select_threshold(score_index, configured, policy.fpr_limit, error_prefix)
        elif configured is not None:
            fields = {"model": score_spec.model, "class": score_spec.class_, "value": configured, "rule": "fixed"}
            yield score_spec.name, Threshold.model_validate(fields)


def _iter_finding_contexts(
    context: DatasetContext, result: DatasetResult, thresholds: Mapping[str, Threshold]
) -> Iterator[FindingContext]:
    curves = result.tables["curves"].filter(IS_WHOLE_DATASET)
    baseline_segments = context.baseline.segments if context.baseline else None
    for index, (score_spec, groups) in enumerate(zip(context.score_specs, result.groups, strict=True)):
        yield FindingContext(
            context.plan,
            context.dataset.summary.name,
            score_spec,
            groups.filter(pl.col("window").is_null()),
            curves,
            thresholds.get(score_spec.name),
            context.plan.config.policy.fpr_limit,
            baseline_segments,
            index == 0,
            context.dataset.shared_id_count,
        )


def _build_diagnosis_context(context: DatasetContext, result: DatasetResult) -> DiagnosisContext:
    return DiagnosisContext(
        context.plan,
        context.dataset,
        context.score_specs,
        context.groupings,
        context.thresholds,
        result.tables,
        context.baseline.tables if context.baseline else None,
        context.executor,
    )


def _concatenate_table(name: str, table_sets: Sequence[Mapping[str, pl.DataFrame]]) -> pl.DataFrame:
    """Return the rows of the table `name` from all `table_sets`, in the schema that a result holds."""
    parts = [tables[name].select(*COMPUTED_SCHEMAS[name]) for tables in table_sets if name in tables]
    if not parts:
        return create_empty_table(name)
    table = pl.concat(parts)
    return expand_reasons(table) if "reason" in table.columns else table
