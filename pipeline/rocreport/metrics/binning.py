"""The choice of bins that calibration, gains and PSI share. Functions of a context are for `context.get_cached`."""

import numpy as np
import polars as pl

from rocreport.metrics.row_terms import RowBlock
from rocreport.metrics.statistic import StatisticContext
from rocreport.ranking.score_bins import (
    BinEdges,
    ScoreBins,
    build_grade_bins,
    build_score_bins,
    compute_decile_edges,
)
from rocreport.ranking.segmented_array import Floats


def build_named_grade_bins(context: StatisticContext) -> ScoreBins | None:
    """Return one bin for each value of the grade column, which describes the champion only. None without it."""
    grade_names = context.dataset.categories.get("grade")
    if not grade_names or context.previous or context.score_spec.class_ is not None:
        return None
    return build_grade_bins(context.score_index, grade_names)


def compute_scored_row_deciles(context: StatisticContext) -> BinEdges:
    return compute_decile_edges(context.score_index)


def build_labelled_bins(context: StatisticContext) -> ScoreBins:
    """Return the named grades, else one bin per distinct score if there are few, else the labelled rows' deciles."""
    if grade_bins := context.get_cached(build_named_grade_bins):
        return grade_bins
    score_index = context.score_index
    if context.score_spec.grades:
        scores = np.tile(context.score_spec.grades[:-1], (context.grouping.size, 1))
        edges = BinEdges(scores, np.zeros(scores.shape, dtype=bool))
    elif score_index.totals["unlabelled"].any():
        edges = compute_decile_edges(score_index, labelled_only=True)
    else:
        edges = context.get_cached(compute_scored_row_deciles)
    return build_score_bins(score_index, edges)


def find_labelled_score_ranges(context: StatisticContext) -> tuple[Floats, Floats]:
    return context.get_cached(build_labelled_bins).find_score_ranges()


def gather_group_values(values: Floats, block: RowBlock) -> Floats:
    """Expand the last axis of `values` from one entry per group to one per row of `block`. One group broadcasts."""
    return values if values.shape[-1] == 1 else values.take(block.groups, axis=-1)


def build_bin_table(bins: ScoreBins, mask: np.ndarray, **columns: np.ndarray) -> pl.DataFrame:
    """Return a row for each bin in `mask`, with `group`, `grade` and `columns`. Arrays have shape (groups, bins)."""
    group_indices, bin_indices = np.nonzero(mask)
    grades = pl.Series(bins.grade_names).gather(bin_indices) if bins.grade_names else pl.lit(None, pl.String)
    values = {name: array[mask] for name, array in columns.items()}
    return pl.DataFrame({"group": group_indices} | values, nan_to_null=True).with_columns(grade=grades)
