"""Decides which methods apply to a dataset, and runs them. Importing this module imports none of them."""

from collections.abc import Sequence

import polars as pl

from rocreport.dataset import Role
from rocreport.diagnosis.context import DiagnosisContext
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
lazy from rocreport.diagnosis.attribution import build_attribution_table
lazy from rocreport.diagnosis.attribution_terms import compute_attribution_terms
lazy from rocreport.diagnosis.estimate_checks import check_estimates
lazy from rocreport.diagnosis.estimates import estimate_unlabelled_rows
lazy from rocreport.diagnosis.feature_drift import analyze_features
lazy from rocreport.diagnosis.slices import find_weak_slices

_ATTRIBUTION_COLUMNS = (
    *("reweighted_auc", "auc_performance_term", "auc_performance_variance", "auc_mix_term"),
    *("reweighted_psi", "psi_mix_term"),
)


def _needs_attribution(context: StatisticContext) -> bool:
    """Attribution covers the champion or each class, in the segmentations of a gated dataset."""
    is_challenger = context.score_spec.model in context.config.columns.score[1:]
    is_compared = context.baseline is not None and context.dataset_plan.is_gated
    return (
        is_compared and context.plan.include_diagnostic_tables and bool(context.grouping.columns) and not is_challenger
    )


@statistic(provides=_ATTRIBUTION_COLUMNS, applies=_needs_attribution, always=True)
def attribution_terms(context: StatisticContext) -> StatisticOutput:
    assert context.baseline is not None
    terms = compute_attribution_terms(context.score_index, context.threshold_table, context.baseline.tables)
    return StatisticOutput(dict.fromkeys(_ATTRIBUTION_COLUMNS) | terms)


def diagnose_dataset(context: DiagnosisContext, statistics: Sequence[pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Return the dataset's rows of the diagnosis tables that apply. `statistics` has each score's group statistics."""
    plan, dataset = context.plan, context.dataset
    is_gated = plan.datasets[dataset.summary.name].is_gated
    tables: dict[str, pl.DataFrame] = {}
    if dataset.feature_names:
        tables, feature_bins = analyze_features(context, statistics[0])
        if plan.config.slice_search and is_gated and (slices := find_weak_slices(context, feature_bins)) is not None:
            tables["slices"] = slices
    if attributed := [frame for frame in statistics if _ATTRIBUTION_COLUMNS[0] in frame]:
        tables["attribution"] = build_attribution_table(context, pl.concat(attributed, how="diagonal_relaxed"))
    if plan.include_diagnostic_tables and (dataset.summary.unlabelled or Role.KNOWN_AT in dataset.roles):
        tables |= estimate_unlabelled_rows(context)
    if "estimates" in tables and plan.config.policy.all_gates:
        tables["estimate_checks"] = check_estimates(context, tables["estimates"])
    return tables
