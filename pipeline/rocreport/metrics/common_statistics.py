"""The statistics that metrics of every family read: settings, class sizes and the baseline's values."""

from statistics import NormalDist

import polars as pl

from rocreport.metrics.baseline import parse_baseline_column
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.score_index import list_count_columns


def compute_normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def repeat_constants(context: StatisticContext, **constants: float | bool | None) -> StatisticOutput:
    """Return each of `constants` as a column with one value per group."""
    return StatisticOutput(
        {
            name: pl.repeat(value, context.grouping.size, dtype=pl.Float64 if value is None else None, eager=True)
            for name, value in constants.items()
        }
    )


@statistic(provides=("z", "fpr_limit", "replicates", "is_baseline", "uses_delong_interval"), scope="dataset")
def run_settings(context: StatisticContext) -> StatisticOutput:
    uncertainty = context.config.uncertainty
    return repeat_constants(
        context,
        z=compute_normal_quantile(uncertainty.confidence),
        fpr_limit=context.config.policy.fpr_limit,
        replicates=uncertainty.bootstrap,
        uses_delong_interval=uncertainty.auc_interval == "delong",
        is_baseline=context.dataset_plan.is_baseline,
    )


@statistic(provides=("threshold", "high", "is_probability"))
def score_settings(context: StatisticContext) -> StatisticOutput:
    return repeat_constants(
        context,
        threshold=context.threshold,
        high=context.score_spec.high_is_positive,
        is_probability=context.score_spec.is_probability,
    )


@statistic(provides=list_count_columns("positives", "negatives", "unlabelled"), always=True)
def class_sizes(context: StatisticContext) -> StatisticOutput:
    return StatisticOutput(context.score_index.get_class_sizes())


class BaselineColumns:
    """`baseline_METRIC` for every registered metric, and its variants with a suffix such as `_error`."""

    def __contains__(self, column: object) -> bool:
        return column == "baseline_has_same_threshold" or parse_baseline_column(str(column)) is not None


def _has_baseline(context: StatisticContext) -> bool:
    return context.baseline is not None


@statistic(
    provides=("baseline_z", "baseline_has_same_fpr_limit", "baseline_lacks_trials"),
    scope="dataset",
    applies=_has_baseline,
)
def baseline_settings(context: StatisticContext) -> StatisticOutput:
    assert context.baseline is not None
    config = context.baseline.saved_config or context.config
    return repeat_constants(
        context,
        baseline_z=compute_normal_quantile(config.uncertainty.confidence),
        baseline_has_same_fpr_limit=config.policy.fpr_limit == context.config.policy.fpr_limit,
        baseline_lacks_trials=context.baseline.lacks_effective_rows,
    )


@statistic(provides=BaselineColumns(), applies=_has_baseline)
def baseline_values(context: StatisticContext) -> StatisticOutput:
    """Logged predictions are comparable with the baseline's decisions, whichever threshold made those."""
    assert context.baseline is not None
    requested = {*context.requested_columns, "baseline_threshold"}
    columns = context.baseline.match_metrics(requested, context.score_spec, context.grouping)
    has_same_threshold = columns["baseline_threshold"].eq_missing(context.threshold)
    return StatisticOutput(
        columns | {"baseline_has_same_threshold": has_same_threshold | context.decision_rule.uses_prediction}
    )


@statistic(provides=BaselineColumns(), scope="all_classes", applies=_has_baseline)
def class_summary_baseline_values(context: StatisticContext) -> StatisticOutput:
    """The top-scoring class is predicted without a threshold."""
    assert context.baseline is not None
    columns = context.baseline.match_metrics(context.requested_columns, context.score_spec, context.grouping)
    return StatisticOutput(columns | {"baseline_has_same_threshold": [True] * context.grouping.size})
