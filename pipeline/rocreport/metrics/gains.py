"""The `gains` table: the share of positives that each grade or score decile captures, the most positive first."""

import numpy as np
import polars as pl

from rocreport.metrics.binning import build_bin_table, build_labelled_bins, find_labelled_score_ranges
from rocreport.metrics.calibration_statistics import has_probabilities, sum_weighted_errors
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.segmented_array import Floats


def _get_key_terms(keys: Floats, _is_positive: bool) -> list[Floats]:
    return [keys]


def _sum_scores(context: StatisticContext) -> Floats:
    if has_probabilities(context):
        return context.get_cached(sum_weighted_errors).score
    negative_sums, positive_sums = context.get_cached(build_labelled_bins).sum_terms(_get_key_terms)
    key_sums: Floats = negative_sums[0] + positive_sums[0]
    return -key_sums if context.score_spec.high_is_positive else key_sums


@statistic(tables=("gains",), applies=lambda context: not context.grouping.splits)
@np.errstate(all="ignore")
def gains_table(context: StatisticContext) -> StatisticOutput:
    bins = context.get_cached(build_labelled_bins)
    min_scores, max_scores = context.get_cached(find_labelled_score_ranges)
    positives, negatives = bins.counts["tp"], bins.counts["fp"]
    weights = positives + negatives
    direction = -1 if context.score_spec.high_is_positive else 1

    def accumulate_shares(values: Floats) -> Floats:
        running_sums = values[:, ::direction].cumsum(axis=1)
        return (running_sums / running_sums[:, -1:])[:, ::direction]

    capture = accumulate_shares(positives)
    table = build_bin_table(
        bins,
        weights > 0,
        position=np.broadcast_to(np.arange(weights.shape[1]) * direction, weights.shape),
        lower=min_scores,
        upper=max_scores,
        rows=weights,
        positives=positives,
        positive_rate=positives / weights,
        mean_score=np.minimum(np.maximum(_sum_scores(context) / weights, min_scores), max_scores),
        cumulative_share=accumulate_shares(weights),
        cumulative_capture=capture,
        lift=positives / weights / (positives.sum(axis=1) / weights.sum(axis=1))[:, None],
        ks=np.abs(capture - accumulate_shares(negatives)),
    )
    cumulative_lift = pl.col("cumulative_capture") / pl.col("cumulative_share")
    return StatisticOutput(
        tables={"gains": table.with_columns(cumulative_lift=cumulative_lift).sort("group", "position")}
    )
