"""The population stability index, and the `deciles` table that lets a dataset serve as a baseline without its rows.

A row of `deciles` is a named grade, or the bin `lower` < score <= `upper`. A bin with `lower == upper` holds exactly
that score, which the bin below it then excludes. A group's score bins cover the whole number line.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.binning import (
    build_bin_table,
    build_named_grade_bins,
    compute_scored_row_deciles,
    gather_group_values,
)
from rocreport.metrics.change import IN_BASELINE
from rocreport.metrics.registry import ANY_ROWS, Estimate, Precondition, metric
from rocreport.metrics.row_terms import RowBlock
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.quantiles import compute_quantiles, sum_all_classes
from rocreport.ranking.score_bins import BinEdges, ScoreBins, build_distinct_score_edges, build_score_bins
from rocreport.ranking.segmented_array import Floats, compute_offsets
from rocreport.stats.bin_tests import estimate_unit_weights
from rocreport.stats.hypothesis_tests import TestInput, compute_chi_square_p_values
from rocreport.text import N_

PSI_PSEUDOCOUNT = 0.5
_MAX_SINGLETON_SHARE = 0.1
"""Few distinct scores are grades only if at most this share of the rows has a score that no other row has.

That share estimates how often a new row will have an unseen score (Good and Turing).
"""
_MIN_CLUSTERS_PER_GRADE = 3

CONSTANT_BASELINE_SCORES = define_message("constant_baseline_scores", "the baseline's deciles are all the same score")


def compute_psi_p_values(data: TestInput) -> Floats:
    """Test the smoothed PSI, because nearly empty bins give the PSI itself a heavier tail than the chi-square's."""
    value = np.where(data.is_upper_bound, np.minimum(data.value, data.columns["smoothed_psi"]), data.value)
    return compute_chi_square_p_values(replace(data, value=value))


@metric(
    N_("PSI"),
    N_("Population stability index: how far the scores have moved across the baseline's grades or deciles."),
    direction="lower",
    preconditions=(*IN_BASELINE, ANY_ROWS, Precondition(pl.col("drift_baseline_bins") > 1, CONSTANT_BASELINE_SCORES)),
    requires="baseline",
    test=compute_psi_p_values,
    needs_labels=False,
    value_range=(0, np.inf),
    is_biased=True,
)
def psi() -> Estimate:
    return Estimate(
        pl.col("drift"),
        trials=pl.col("drift_trials"),
        degrees=pl.col("drift_degrees"),
        test_columns={"smoothed_psi": pl.col("smoothed_drift")},
    )


def _compute_position_terms(block: RowBlock, cut_points: Floats) -> list[Floats]:
    """Return 1, the row's position among its group's `cut_points`, and the square of that position."""
    cuts = gather_group_values(cut_points, block)
    positions = ((block.scores > cuts).view(np.int8) - (block.scores < cuts)).sum(axis=0, dtype=np.int8).astype(float)
    return [np.ones(positions.size), positions, positions * positions]


def _compute_cluster_design_effects(context: StatisticContext) -> Floats:
    """Return each group's design effect for a shift of the scores, the direction in which clusters matter most."""
    if not context.has_clusters:
        return np.ones(context.grouping.size)
    score_spec, totals = context.score_spec, context.score_index.totals
    cut_scores = compute_quantiles(context.score_index, np.array([0.2, 0.5, 0.8]))
    cut_points = score_spec.to_keys(cut_scores).T * (-1 if score_spec.high_is_positive else 1)
    cluster_sums = context.sum_row_terms(_compute_position_terms, cut_points)
    weights, position_sums, squared_sums = cluster_sums.sums.T
    means, products = position_sums / weights, cluster_sums.products
    cluster_variances = products[:, 1, 1] - 2 * means * products[:, 0, 1] + means**2 * products[:, 0, 0]
    squared_weights = sum_all_classes(totals, "_square")
    row_variances = (squared_sums / weights - means**2) * squared_weights
    # With one position for all rows, the clusters are taken as perfectly correlated.
    effects = np.where(row_variances > 0, cluster_variances / row_variances, products[:, 0, 0] / squared_weights)
    return np.asarray(np.nan_to_num(effects, nan=1).clip(1), np.float64)


def _count_rows(context: StatisticContext, bins: ScoreBins) -> dict[str, Floats]:
    """Return each bin's `rows` and `effective_rows`, with shape (groups, bins).

    Weights are scaled to add up to the group's rows, so that a pseudocount means the same with and without them.
    `effective_rows` is the number of independent, unweighted rows that would give the bin's share as precisely.
    """
    weights = sum_all_classes(bins.counts)
    total_weights = weights.sum(axis=1, keepdims=True)
    row_counts = sum_all_classes(context.score_index.totals, "_rows")[:, None]
    unit_weights = estimate_unit_weights(weights, sum_all_classes(bins.counts, "_square"))
    return {
        "rows": weights * (row_counts / np.where(total_weights > 0, total_weights, 1)),
        "effective_rows": total_weights / unit_weights / context.get_cached(_compute_cluster_design_effects)[:, None],
    }


def _select_baseline_edges(context: StatisticContext) -> BinEdges:
    """Return a bin for each distinct score if the scores are grades, and the deciles otherwise."""
    grade_count = len(context.score_spec.grades)
    has_few_clusters = context.has_clusters and context.dataset.cluster_count < _MIN_CLUSTERS_PER_GRADE * grade_count
    if grade_count and not has_few_clusters:
        edges = build_distinct_score_edges(context.score_index)
        row_counts = sum_all_classes(build_score_bins(context.score_index, edges).counts, "_rows").sum(axis=0)
        if (row_counts == 1).sum() <= _MAX_SINGLETON_SHARE * row_counts.sum():
            return edges
    return context.get_cached(compute_scored_row_deciles)


def _build_grade_counts(context: StatisticContext, bins: ScoreBins) -> pl.DataFrame:
    """Return a row for every group and named grade, in order of mean score."""
    counts = _count_rows(context, bins)
    table = build_bin_table(bins, np.ones(counts["rows"].shape, dtype=bool), **counts)
    return table.with_columns(lower=pl.lit(None, pl.Float64), upper=pl.lit(None, pl.Float64))


@statistic(
    tables=("deciles",),
    applies=lambda context: (
        not context.grouping.splits and (context.plan.include_diagnostic_tables or context.dataset_plan.is_baseline)
    ),
    always=True,
)
@np.errstate(all="ignore")
def baseline_bins(context: StatisticContext) -> StatisticOutput:
    edges = _select_baseline_edges(context)
    bins = build_score_bins(context.score_index, edges)
    counts = _count_rows(context, bins)
    has_rows = counts["rows"].any(axis=1, keepdims=True)
    infinity = np.full(has_rows.shape, np.inf)
    mask = np.hstack([edges.is_distinct, has_rows]) & has_rows
    limits = {"lower": np.hstack([-infinity, edges.scores]), "upper": np.hstack([edges.scores, infinity])}
    table = build_bin_table(bins, mask, **limits, **counts)
    if grade_bins := context.get_cached(build_named_grade_bins):
        grade_table = _build_grade_counts(context, grade_bins).filter(pl.col("rows") > 0)
        table = pl.concat([table, grade_table], how="diagonal").sort("group", maintain_order=True)
    return StatisticOutput(tables={"deciles": table})


def _match_score_bins(context: StatisticContext, baseline: pl.DataFrame) -> pl.DataFrame:
    """Add the current `rows` and `effective_rows` to the score bins of `baseline`, which is sorted by `group`."""
    group_indices, group_count = baseline["group"].to_numpy(), context.grouping.size
    bin_counts = np.bincount(group_indices, minlength=group_count)
    bin_indices = np.arange(group_indices.size) - compute_offsets(bin_counts)[group_indices]
    shape = (group_count, bin_counts.max())
    edges = BinEdges(np.full(shape, np.inf), np.zeros(shape, dtype=bool))
    edges.scores[group_indices, bin_indices] = baseline["upper"].to_numpy()
    # The first bin of the next group starts at minus infinity, so it is never a single score.
    precedes_single_score = (baseline["lower"] == baseline["upper"]).shift(-1, fill_value=False)
    edges.is_open[group_indices, bin_indices] = precedes_single_score.to_numpy()
    counts = _count_rows(context, build_score_bins(context.score_index, edges))
    return baseline.with_columns(**{name: values[group_indices, bin_indices] for name, values in counts.items()})


def _match_grades(context: StatisticContext, bins: ScoreBins, baseline: pl.DataFrame) -> pl.DataFrame:
    """Join the current and the baseline's grades by name. A grade that one side lacks has no rows there."""
    current = _build_grade_counts(context, bins).filter(pl.col("group").is_in(baseline["group"].implode()))
    joined = current.join(
        baseline.drop("lower", "upper").cast({"group": current["group"].dtype}),
        ["group", "grade"],
        "full",
        coalesce=True,
        maintain_order="left_right",
    )
    effective_rows = pl.col("effective_rows", "baseline_effective_rows")
    return joined.with_columns(
        pl.col("rows", "baseline_rows").fill_null(0), effective_rows.fill_null(effective_rows.min().over("group"))
    ).sort("group", maintain_order=True)


def _compute_psi_columns(bins: pl.DataFrame, group_count: int) -> tuple[dict[str, Floats], pl.DataFrame]:
    """Return the columns of `psi` and the `drift` table. Each of `bins` has rows on at least one side."""
    group_indices = bins["group"].to_numpy()

    def sum_by_group(values: Floats) -> Floats:
        return np.bincount(group_indices, values, group_count).astype(np.float64)

    def normalize_counts(counts: Floats) -> Floats:
        return np.asarray(counts / sum_by_group(counts)[group_indices])

    def sum_psi_terms(current_counts: Floats, baseline_counts: Floats) -> Floats:
        current, baseline = normalize_counts(current_counts), normalize_counts(baseline_counts)
        return sum_by_group((current - baseline) * np.log(current / baseline))

    counts = bins.select("rows", "baseline_rows").to_numpy().T
    sizes = bins.select("effective_rows", "baseline_effective_rows").to_numpy().T
    shares = np.array([normalize_counts(side) for side in counts])
    # For the test, each side gets up to one effective row of the pooled distribution in each bin.
    pooled_shares = (shares * sizes).sum(axis=0) / sizes.sum(axis=0)
    smoothed_shares = shares + np.minimum(1 / sizes, pooled_shares)
    # Rao and Scott's second-order correction, for bins whose variances differ.
    variances = (1 / sizes).sum(axis=0)
    variance_sums, squared_variance_sums = sum_by_group(variances), sum_by_group(variances**2)
    bin_counts = sum_by_group(np.ones(group_indices.size))
    columns = {
        "drift": sum_psi_terms(*(counts + PSI_PSEUDOCOUNT)),
        "smoothed_drift": sum_psi_terms(*smoothed_shares),
        "drift_trials": variance_sums / squared_variance_sums,
        "drift_degrees": (bin_counts - 1).clip(1) * variance_sums**2 / squared_variance_sums / bin_counts,
    }
    return columns, bins.with_columns(share=shares[0], baseline_share=shares[1]).drop_nans("share")


@statistic(
    provides=("drift", "smoothed_drift", "drift_trials", "drift_degrees", "drift_baseline_bins"),
    tables=("drift",),
    applies=lambda context: context.baseline is not None,
)
@np.errstate(all="ignore")
def score_drift(context: StatisticContext) -> StatisticOutput:
    assert context.baseline is not None
    baseline = context.baseline.match_table("deciles", context.score_spec, context.grouping).select(
        "group", "grade", "lower", "upper", baseline_rows="rows", baseline_effective_rows="effective_rows"
    )
    baseline_grades, baseline_scores = baseline.drop_nulls("grade"), baseline.filter(pl.col("grade").is_null())
    if baseline_grades.height and (grade_bins := context.get_cached(build_named_grade_bins)):
        bins = _match_grades(context, grade_bins, baseline_grades)
    else:
        bins = _match_score_bins(context, baseline_scores)
    nonempty_bins = bins.filter(pl.col("rows") + pl.col("baseline_rows") > 0)
    columns, table = _compute_psi_columns(nonempty_bins, context.grouping.size)
    # Only a version 1 baseline, whose tied deciles were merged, can have a single bin.
    columns["drift_baseline_bins"] = np.bincount(baseline_scores["group"], minlength=context.grouping.size).astype(
        float
    )
    return StatisticOutput(columns, {"drift": table})
