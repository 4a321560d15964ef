"""The parts of the AUC's and the PSI's attribution that need the rows, for one segmentation.

Every array has the shape (segments, windows), with one window for a grouping that has none.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rocreport.diagnosis.context import Tables, filter_score_rows
from rocreport.diagnosis.group_totals import build_group_totals
from rocreport.diagnosis.row_weights import count_effective_rows, divide_or_zero
from rocreport.diagnosis.score_bins import OVERALL_SEGMENT, Curve, read_curves
from rocreport.metrics.baseline import SEGMENT_KEYS
from rocreport.ranking import ScoreIndex
from rocreport.ranking.segmented_array import Floats, SegmentedArray, compute_offsets, sum_between_offsets
from rocreport.ranking.shard import Counts, Shard
from rocreport.ranking.threshold_table import ThresholdTable
from rocreport.results.group_keys import IS_OVERALL

_PLACEMENT_BIN_COUNT = 32


def _list_window_positions(starts: np.ndarray, window_count: int) -> list[tuple[np.ndarray | slice, np.ndarray]]:
    """Return, for each window, the positions of its keys in a `SegmentedArray` and the key count of each segment."""
    sizes = np.diff(starts).reshape(-1, window_count)
    if window_count == 1:
        return [(slice(None), sizes[:, 0])]
    positions = []
    for window_starts, window_sizes in zip(starts[:-1].reshape(sizes.shape).T, sizes.T, strict=True):
        offsets = compute_offsets(window_sizes)
        positions.append((np.repeat(window_starts - offsets[:-1], window_sizes) + np.arange(offsets[-1]), window_sizes))
    return positions


def _sum_negative_placements(shard: Shard, pooled_positives: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Return each group's weighted sum of its negatives' placements among its window's pooled positives.

    `pooled_positives` holds each window's distinct keys, and their cumulative weights with a leading 0.
    """
    negatives, sums = shard.fp, []
    window_positions = _list_window_positions(negatives.starts, len(pooled_positives))
    for (positions, sizes), (positive_keys, cumulative) in zip(window_positions, pooled_positives, strict=True):
        keys = negatives.keys[positions]
        ranks = np.searchsorted(positive_keys, keys)
        placements = cumulative[ranks]
        tied = np.flatnonzero(np.append(positive_keys, np.inf)[ranks] == keys)
        placements[tied] = (placements[tied] + cumulative[ranks[tied] + 1]) / 2
        if negatives.weights is not None:
            placements *= negatives.weights[positions]
        sums.append(sum_between_offsets(placements, compute_offsets(sizes)))
    return np.column_stack(sums)


def _compute_reweighted_auc(index: ScoreIndex, table: ThresholdTable, factors: Floats) -> Floats:
    """Return each window's exact AUC with the rows reweighted by `factors`, of shape (2 classes, segments, windows).

    The factors must make each class's weights add up to 1 in each window.
    """
    window_count = factors.shape[2]
    weights = table.compute_increments()["pos"] * table.thresholds.repeat_per_group(factors[0].ravel())
    pooled_positives = []
    for positions, _ in _list_window_positions(table.thresholds.starts, window_count):
        keys, ranks = np.unique(table.thresholds.keys[positions], return_inverse=True)
        pooled_positives.append((keys, np.append(0.0, np.cumsum(np.bincount(ranks, weights[positions])))))
    placement_sums = sum(index.executor.map_collect(_sum_negative_placements, index.shards, pooled_positives))
    return np.asarray((placement_sums * factors[1]).sum(axis=0))


def _pad_curves(curves: Sequence[Curve]) -> Floats:
    """Return keys, tp and fp with shape (3, curves, bins). Each curve's last bin and its padding end at infinity."""
    points = np.empty((3, len(curves), _PLACEMENT_BIN_COUNT))
    for index, curve in enumerate(curves):
        selected = np.array(curve.select_points(_PLACEMENT_BIN_COUNT))
        selected[0, -1] = np.inf
        points[:, index] = selected[:, -1:]
        points[:, index, : selected.shape[1]] = selected
    return points


def _compute_bin_placements(edges: Floats, overall: Curve) -> Floats:
    """Return the placement among the baseline's other class of a positive and of a negative in each bin of `edges`."""
    tpr, fpr = (np.interp(edges, overall.keys, counts / counts[-1], left=0) for counts in (overall.tp, overall.fp))
    mean_tpr, mean_fpr = (rates - np.diff(rates, prepend=0) / 2 for rates in (tpr, fpr))
    return np.array([1 - mean_fpr, mean_tpr])


def _summarize_placements(cumulative_weights: Floats, placements: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the variance of `placements` along the last axis."""
    shares = divide_or_zero(np.diff(cumulative_weights, prepend=0), cumulative_weights[..., -1:])
    means = (shares * placements).sum(axis=-1)
    return means, (shares * (placements - means[..., None]) ** 2).sum(axis=-1)


def _compute_auc_terms(
    index: ScoreIndex, table: ThresholdTable, baseline_tables: Tables, segments: pl.DataFrame
) -> Counts:
    """Return each group's first-order terms, and the window's exact reweighted AUC where it is defined.

    A segment's performance term is the change of its rows' mean placements among the baseline's rows, so it is 0 for
    an unchanged segment. Both datasets are counted in the same bins of the segment's own baseline curve.
    """
    curves = read_curves(baseline_tables, index.score_spec, segments["segment_by"][0])
    overall = curves.get(OVERALL_SEGMENT)
    if overall is None or not overall.has_both_classes:
        return {}
    new_segment_edges = overall.select_points(_PLACEMENT_BIN_COUNT).keys
    no_rows = Curve(new_segment_edges, *np.zeros((2, new_segment_edges.size)))
    points = _pad_curves([curves.get(key, no_rows) for key in segments.select(SEGMENT_KEYS).iter_rows()])
    window_count = index.grouping.size // segments.height
    counts = index.count_at_keys(SegmentedArray.from_matrix(np.repeat(points[0], window_count, axis=0)))

    def stack_classes(suffix: str) -> Floats:
        class_counts = [counts.get(name + suffix, counts[name]) for name in ("tp", "fp")]
        return np.reshape(class_counts, (2, segments.height, window_count, -1))

    current, baseline = stack_classes(""), points[1:, :, None]
    placements = _compute_bin_placements(points[0], overall)[:, :, None]
    means, variances = _summarize_placements(current, placements)
    baseline_means, baseline_variances = _summarize_placements(baseline, placements)
    totals, baseline_totals = current[..., -1], baseline[..., -1]
    shares = divide_or_zero(totals, totals.sum(axis=1, keepdims=True))
    baseline_shares = baseline_totals / np.array([overall.tp[-1], overall.fp[-1]])[:, None, None]
    means = np.where(totals > 0, means, baseline_means)
    baseline_auc = _summarize_placements(overall.tp, _compute_bin_placements(overall.keys, overall)[0])[0]

    inflation: Floats | float = 1.0
    if index.dataset.cluster_count:
        inflation = count_effective_rows(index.dataset, index.grouping, index.executor)[1].reshape(totals.shape[1:])
    design_effects = divide_or_zero(stack_classes("_square")[..., -1], totals) * inflation
    # A small sample's own variance may be 0 by chance, so the larger of the two stands for both.
    mean_variances = np.maximum(variances, baseline_variances) * design_effects
    mean_variances *= divide_or_zero(np.ones(1), totals) + divide_or_zero(np.ones(1), baseline_totals)

    # A class of a baseline segment that has no rows now cannot be reweighted.
    is_complete = np.isclose((baseline_shares * (totals > 0)).sum(axis=1), 1, rtol=0, atol=1e-9).all(axis=0)
    reweighted_auc = np.full(window_count, np.nan)
    if is_complete.any():
        exact = _compute_reweighted_auc(index, table, divide_or_zero(baseline_shares, totals))
        reweighted_auc[is_complete] = exact[is_complete]
    return {
        "reweighted_auc": np.broadcast_to(reweighted_auc, totals.shape[1:]),
        "auc_performance_term": (baseline_shares * (means - baseline_means)).sum(axis=0),
        "auc_performance_variance": (baseline_shares**2 * mean_variances).sum(axis=0),
        "auc_mix_term": ((shares - baseline_shares) * (means - baseline_auc)).sum(axis=0),
    }


def _compute_psi_terms(index: ScoreIndex, baseline_tables: Tables, segments: pl.DataFrame) -> Counts:
    """Return each window's PSI at the baseline's segment shares, and each group's first-order mix term."""
    bins = filter_score_rows(baseline_tables["deciles"], index.score_spec).filter(IS_OVERALL)
    if bins.height < 2:
        return {}
    metrics = filter_score_rows(baseline_tables["metrics"], index.score_spec).filter(
        segment_by=segments["segment_by"][0]
    )
    baseline = segments.join(build_group_totals(metrics), SEGMENT_KEYS, "left", maintain_order="left")
    counts = index.count_in_bins(bins["upper"].to_numpy()[:-1], closed="right")
    rows = (counts["tp"] + counts["fp"] + counts["unlabelled"]).reshape(segments.height, -1, bins.height)
    totals = rows.sum(axis=2)
    distributions = divide_or_zero(rows, totals[..., None])
    baseline_totals = baseline["scored"].fill_null(0).to_numpy()[:, None] * (totals > 0)
    shares, baseline_shares = (divide_or_zero(sizes, sizes.sum(axis=0)) for sizes in (totals, baseline_totals))
    baseline_rows = bins["rows"].to_numpy()
    baseline_distribution, smoothing = baseline_rows / baseline_rows.sum(), 0.5 / baseline_rows.sum()

    def compute_log_ratios(segment_shares: Floats) -> tuple[Floats, Floats]:
        pooled = (segment_shares[..., None] * distributions).sum(axis=0)
        return pooled, np.log((pooled + smoothing) / (baseline_distribution + smoothing))

    reweighted, reweighted_log_ratios = compute_log_ratios(baseline_shares)
    reweighted_psi = ((reweighted - baseline_distribution) * reweighted_log_ratios).sum(axis=1)
    tilts = ((distributions - baseline_distribution) * compute_log_ratios(shares)[1]).sum(axis=2)
    return {
        "reweighted_psi": np.broadcast_to(reweighted_psi, totals.shape),
        "psi_mix_term": (shares - baseline_shares) * tilts,
    }


def compute_attribution_terms(index: ScoreIndex, table: ThresholdTable, baseline_tables: Tables) -> Counts:
    """Return the columns that `attribution.py` reads, with a value for each group, as far as they apply."""
    segments = index.grouping.keys.select(SEGMENT_KEYS).unique(maintain_order=True)
    terms = _compute_auc_terms(index, table, baseline_tables, segments)
    terms |= _compute_psi_terms(index, baseline_tables, segments)
    return {name: values.ravel() for name, values in terms.items()}
