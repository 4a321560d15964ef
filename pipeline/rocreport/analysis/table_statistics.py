"""The statistics that emit the curves and the diagnostic tables."""

from rocreport.analysis import diagnostic_tables
from rocreport.metrics.curves import build_curve_table
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic

_MAX_ROWS_FOR_EVERY_SCORE = 100_000
"""On a dataset of at most this many rows, curves also hold the points within a run of negatives."""


@statistic(tables=("curves",), always=True)
def curve_points(context: StatisticContext) -> StatisticOutput:
    max_points, table = context.plan.get_max_curve_points(context.grouping.size), context.threshold_table
    is_small = context.dataset.summary.rows_evaluated <= _MAX_ROWS_FOR_EVERY_SCORE
    if max_points is None or (context.plan.include_diagnostic_tables and is_small):
        table = context.score_index.build_threshold_table(every_score=True)
    fpr_limit = context.config.policy.fpr_limit
    return StatisticOutput(tables={"curves": build_curve_table(table, context.score_spec, max_points, fpr_limit)})


@statistic(
    requires=("positives", "negatives", "tp", "fp"),
    tables=("tradeoff", "projection", "histogram", "mistakes"),
    applies=lambda context: not context.grouping.splits,
)
def threshold_diagnostics(context: StatisticContext) -> StatisticOutput:
    score_index, threshold, report = context.score_index, context.threshold, context.config.report
    tables = {
        "tradeoff": diagnostic_tables.build_tradeoff_table(
            score_index, context.threshold_table, threshold, context.config.policy.fpr_limit
        ),
    }
    if threshold is not None:
        tables["projection"] = diagnostic_tables.build_projection_table(context.frame, report.positive_rates)
    if context.grouping.is_overall:
        tables["histogram"] = diagnostic_tables.build_histogram_table(score_index)
        if threshold is not None and report.mistakes:
            tables["mistakes"] = diagnostic_tables.build_mistakes_table(score_index, threshold, report.mistakes)
    return StatisticOutput(tables=tables)
