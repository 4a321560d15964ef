"""The tables that put a threshold in context: `tradeoff`, `projection`, `histogram` and `mistakes`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rocreport.dataset import UNLABELLED, Chunk
from rocreport.metrics.curves import build_operating_points, find_best_rows_within_fpr
from rocreport.ranking import ScoreIndex, ScoreSpec
from rocreport.ranking.quantiles import sum_all_classes
from rocreport.ranking.threshold_table import ThresholdTable

DEFAULT_TRADEOFF_FPRS = np.array([0.001, 0.01, 0.05, 0.1, 0.25])
FPR_LIMIT_MULTIPLES = np.array([0.25, 0.5, 1, 2, 4])
DEFAULT_POSITIVE_RATES = (0.001, 0.01, 0.05, 0.1, 0.5)
PROJECTION_ROW_COUNT = 10_000
HISTOGRAM_BIN_COUNT = 40


def build_tradeoff_table(
    score_index: ScoreIndex, table: ThresholdTable, threshold: float | None, fpr_limit: float | None
) -> pl.DataFrame:
    """Return each group's operating points at `threshold` and at the best thresholds for FPRs around `fpr_limit`."""
    fprs = DEFAULT_TRADEOFF_FPRS if fpr_limit is None else fpr_limit * FPR_LIMIT_MULTIPLES
    row_indices = find_best_rows_within_fpr(table, fprs[fprs < 1])
    keys = np.where(row_indices >= 0, table.thresholds.take_keys(row_indices), -np.inf)
    thresholds = score_index.score_spec.to_scores(keys)
    if threshold is not None:
        thresholds = np.column_stack([np.full(len(thresholds), threshold), thresholds])
    flagged = score_index.count_flagged(thresholds)
    point_mask = np.isfinite(thresholds) & (table.thresholds.sizes > 0)[:, None]
    group_indices, column_indices = np.nonzero(point_mask)
    tp, fp = flagged["tp"][point_mask], flagged["fp"][point_mask]
    return (
        build_operating_points(table, group_indices, thresholds[point_mask], tp, fp)
        .with_columns(
            flag_rate=sum_all_classes(flagged)[point_mask] / sum_all_classes(score_index.totals)[group_indices],
            chosen=(column_indices == 0) & (threshold is not None),
        )
        .unique(["group", "threshold"], keep="first", maintain_order=True)
        .sort("group", "threshold", descending=[False, score_index.score_spec.high_is_positive])
    )


def build_projection_table(groups: pl.DataFrame, positive_rates: Sequence[float]) -> pl.DataFrame:
    """Return the counts per 10,000 rows if each of `groups` kept its TPR and FPR at other positive rates.

    `positive_rates` extends the default rates and the group's observed rate.
    """
    positives, negatives, rate = pl.col("positives"), pl.col("negatives"), pl.col("positive_rate")
    counts = groups.select("positives", "negatives", "tp", "fp").with_row_index("group")
    counts = counts.filter(positives > 0, negatives > 0)
    observed = counts.with_columns(positive_rate=positives / (positives + negatives), observed=True)
    other_rates = pl.DataFrame({"positive_rate": sorted({*DEFAULT_POSITIVE_RATES, *positive_rates}), "observed": False})
    tp = PROJECTION_ROW_COUNT * rate * pl.col("tp") / positives
    fp = PROJECTION_ROW_COUNT * (1 - rate) * pl.col("fp") / negatives
    fn = PROJECTION_ROW_COUNT * rate * (positives - pl.col("tp")) / positives
    return (
        pl.concat([observed, counts.join(other_rates, how="cross")])
        .unique(["group", "positive_rate"], keep="first", maintain_order=True)
        .sort("group", "positive_rate")
        .with_columns(tp=tp, fp=fp, fn=fn, precision=(tp / (tp + fp)).fill_nan(None))
    )


def build_histogram_table(score_index: ScoreIndex) -> pl.DataFrame:
    """Return the weight of each class in equal-width score bins. `score_index` has the overall grouping."""
    score_spec = score_index.score_spec
    low, high = score_spec.min_score, score_spec.max_score
    if score_spec.is_probability or low > high:  # `low > high` when the dataset has no rows.
        low, high = 0.0, 1.0
    elif low == high:
        low, high = low - 0.5, low + 0.5
    fractions = np.arange(HISTOGRAM_BIN_COUNT + 1) / HISTOGRAM_BIN_COUNT
    edges = np.maximum.accumulate(low * (1 - fractions) + high * fractions)
    counts = score_index.count_in_bins(edges[1:-1], closed="left")
    weights = {"positives": counts["tp"][0], "negatives": counts["fp"][0], "unlabelled": counts["unlabelled"][0]}
    return pl.DataFrame({"group": 0, "lower": edges[:-1], "upper": edges[1:]} | weights)


def build_mistakes_table(score_index: ScoreIndex, threshold: float, max_rows: int) -> pl.DataFrame:
    """Return the `max_rows` false positives and false negatives furthest from `threshold`, with ties ordered by id."""
    score_spec, chunks = score_index.score_spec, score_index.dataset.chunks
    chunk_mistakes = score_index.executor.map_collect(_find_mistakes, chunks, score_spec, threshold, max_rows)
    mistakes = _select_top_mistakes(pl.concat(chunk_mistakes), max_rows)
    return mistakes.with_columns(group=0, score=score_spec.to_scores(mistakes["key"].to_numpy()))


def _find_mistakes(chunk: Chunk, score_spec: ScoreSpec, threshold: float, max_rows: int) -> pl.DataFrame:
    assert chunk.ids is not None
    ((column_index, positive_label),) = score_spec.columns
    keys = score_spec.to_keys(chunk.scores[column_index])
    is_positive, is_flagged = chunk.label == positive_label, keys <= score_spec.to_keys(threshold)
    row_indices = np.flatnonzero((is_flagged != is_positive) & (chunk.label != UNLABELLED))
    mistakes = pl.DataFrame(
        {
            "id": chunk.ids[row_indices].cast(pl.String),
            "key": keys[row_indices],
            "is_positive": is_positive[row_indices],
        }
    ).with_columns(
        kind=pl.when("is_positive").then(pl.lit("false_negative")).otherwise(pl.lit("false_positive")),
        sort_key=pl.when("is_positive").then(-pl.col("key")).otherwise("key"),
    )
    return _select_top_mistakes(mistakes, max_rows)


def _select_top_mistakes(mistakes: pl.DataFrame, max_rows: int) -> pl.DataFrame:
    sorted_mistakes = mistakes.sort("kind", "sort_key", "id", descending=[True, False, False])
    return sorted_mistakes.group_by("kind", maintain_order=True).head(max_rows)
