"""The table `slices`: candidates from one half of the labelled rows, confirmed on the other half."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from scipy.special import ndtr

from rocreport.dataset import UNLABELLED, Chunk, Role
from rocreport.diagnosis.calibration_method import Calibrations
from rocreport.diagnosis.context import DiagnosisContext
from rocreport.diagnosis.feature_bins import FeatureBins
from rocreport.diagnosis.row_weights import RowWeights, compute_cluster_inflation
from rocreport.diagnosis.score_bins import OVERALL_SEGMENT, ScoreBins, compute_effective_fraction, read_curves
from rocreport.diagnosis.slice_conditions import list_conditions, round_edges
from rocreport.diagnosis.slice_search import (
    MIN_CLASS_ROWS,
    SEARCH_BIN_COUNT,
    SearchRows,
    Slice,
    SliceSearch,
    add_margins,
    match_slice,
)
from rocreport.execution import ResultHandle
from rocreport.metrics.aggregates import compute_auc
from rocreport.ranking import ScoreIndex, ScoreSpec
from rocreport.ranking.grouping import build_overall_grouping
from rocreport.ranking.segmented_array import Floats
from rocreport.results.group_keys import IS_OVERALL, OVERALL
from rocreport.stats.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction

MATERIAL_AUC_GAP = 0.02
"""A slice is confirmed if its AUC is significantly more than this below the expected one."""
_CALIBRATION_BIN_COUNT = 256
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _BinnedRows(NamedTuple):
    feature_bins: NDArray[np.uint8]
    """Shape (features, rows)."""
    score_bins: NDArray[np.uint16]
    is_positive: NDArray[np.bool]
    is_held_out: NDArray[np.bool]


class _Selection(NamedTuple):
    """The labelled rows of one window or of all, in one slice or in all, and in one half or in both."""

    window_index: int | None
    held_out: bool | None = None
    conditions: Slice = ()
    excluded: Sequence[Slice] = ()

    def match_rows(self, chunk: Chunk, rows: _BinnedRows) -> NDArray[np.intp]:
        mask = chunk.label != UNLABELLED
        if self.window_index is not None:
            mask &= chunk.codes["window"] == self.window_index
        if self.held_out is not None:
            mask &= rows.is_held_out == self.held_out
        if self.conditions:
            mask &= match_slice(rows.feature_bins, self.conditions)
        for conditions in self.excluded:
            mask &= ~match_slice(rows.feature_bins, conditions)
        return np.flatnonzero(mask)


def _hash_to_halves(columns: Sequence[NDArray[Any]]) -> NDArray[np.bool]:
    """Assign each row a pseudo-random half from its unsigned integer values, whatever its position or chunk."""
    hashes = np.ones(columns[0].size, np.uint64)
    for column in (*columns, np.ones(1, np.uint8)):
        hashes ^= hashes >> np.uint64(29)
        hashes += column
        hashes *= _HASH_MULTIPLIER
    return hashes >= np.uint64(1 << 63)


def _bin_rows(chunk: Chunk, score_bins: ScoreBins, feature_bins: Mapping[str, FeatureBins]) -> _BinnedRows:
    ((score_column, positive_label),) = score_bins.score_spec.columns
    scores = chunk.scores[score_column]
    bins = np.array([feature.assign_bins(chunk.features[name]) for name, feature in feature_bins.items()])
    # A cluster stays in one half. Without clusters, so do identical rows. The label plays no part.
    identity = [scores.astype(np.float32).view(np.uint32), *bins]
    is_held_out = _hash_to_halves([chunk.arrays[Role.CLUSTER]] if Role.CLUSTER in chunk.arrays else identity)
    return _BinnedRows(bins, score_bins.assign_bins(scores), chunk.label == positive_label, is_held_out)


def _select_search_rows(item: tuple[Chunk, _BinnedRows], selection: _Selection, bin_count: int) -> SearchRows:
    chunk, rows = item
    indices = selection.match_rows(chunk, rows)
    search_bins = (np.arange(bin_count) * SEARCH_BIN_COUNT // bin_count).astype(np.uint8)[rows.score_bins[indices]]
    outcome_bins = search_bins * np.uint8(2) + rows.is_positive[indices]
    return SearchRows(rows.feature_bins.take(indices, axis=1), outcome_bins, RowWeights.from_chunk(chunk).take(indices))


def _sum_score_bins(
    item: tuple[Chunk, _BinnedRows], selection: _Selection, bin_count: int
) -> tuple[Floats, pl.DataFrame | None]:
    """Return sums with shape (weights or squares, negatives or positives, bins), and the cluster sums."""
    chunk, rows = item
    indices = selection.match_rows(chunk, rows)
    row_weights = RowWeights.from_chunk(chunk).take(indices)
    sums = row_weights.sum_by_cell(rows.is_positive[indices] * bin_count + rows.score_bins[indices], 2 * bin_count)
    return sums.reshape(2, 2, bin_count), row_weights.sum_by_cluster(np.zeros_like(indices))


def _filter_chunk(item: tuple[Chunk, _BinnedRows], selection: _Selection) -> Chunk:
    chunk, rows = item
    indices = selection.match_rows(chunk, rows)
    arrays: dict[Role, NDArray[Any]] = {
        role: chunk.arrays[role][indices] for role in (Role.WEIGHT, Role.COUNT) if role in chunk.arrays
    }
    return Chunk(chunk.label[indices], tuple(scores[indices] for scores in chunk.scores), {}, arrays)


class _SliceFinder:
    """Finds the weak slices of one score."""

    def __init__(
        self, context: DiagnosisContext, score_bins: ScoreBins, feature_bins: Mapping[str, FeatureBins]
    ) -> None:
        self._context, self._executor, self._score_bins = context, context.executor, score_bins
        self._conditions = [list_conditions(name, bins) for name, bins in feature_bins.items()]
        binned_rows = self._executor.map_persist(_bin_rows, context.dataset.chunks, score_bins, feature_bins)
        self._items: list[tuple[ResultHandle[Any], ...]] = list(zip(context.dataset.chunks, binned_rows, strict=True))
        self._effective_fraction = compute_effective_fraction(context.tables, score_bins.score_spec)

    def _sum_score_bins(self, selection: _Selection) -> tuple[Floats, float]:
        """Return the sums of `_sum_score_bins` over all chunks, and the cluster inflation."""
        results = self._executor.map_collect(_sum_score_bins, self._items, selection, self._score_bins.bin_count)
        chunk_sums, cluster_sums = zip(*results, strict=True)
        return reduce(np.add, chunk_sums), float(compute_cluster_inflation(cluster_sums, 1)[0])

    def _measure_slice(self, selection: _Selection, calibration: Calibrations) -> dict[str, float] | None:
        """Return the exact AUC, the expected one and the standard error of their gap, or None for too few rows."""
        (weights, squares), inflation = self._sum_score_bins(selection)
        if (weights.sum(axis=1) ** 2 <= (MIN_CLASS_ROWS - 0.5) * squares.sum(axis=1)).any():
            return None
        # Weights that depend on the label make the observed squared residuals the better measure of label noise.
        rates = calibration.rates[0]
        residual_squares = (squares[0] * rates**2 + squares[1] * (1 - rates) ** 2) / calibration.label_variances[0]
        rows = np.broadcast_to(weights.sum(axis=0), (2, 1, rates.size))
        noise_squares = np.array([squares.sum(axis=0), residual_squares])[:, None] * inflation
        expected = calibration.estimate_metrics(np.zeros((2, 1), np.intp), rows, noise_squares, None)["roc_auc"]
        if not np.isfinite(expected.value[0]):
            return None
        chunks = self._executor.map_persist(_filter_chunk, self._items, selection)
        dataset = replace(self._context.dataset, chunks=chunks)
        index = ScoreIndex(dataset, self._score_bins.score_spec, build_overall_grouping(), self._executor)
        return {
            "rows": float(weights.sum()),
            "positives": float(weights[1].sum()),
            "roc_auc": compute_auc(index.build_threshold_table())["auc"].item(),
            "expected_roc_auc": float(expected.value[0].clip(0, 1)),
            "standard_error": float(np.sqrt(expected.variance.max())),
        }

    def iter_tested_slices(self, window_index: int | None) -> Iterator[dict[str, Any]]:
        """Yield each candidate's figures on all its rows, with the p-value of its held-out rows.

        The test leaves out the rows of earlier candidates, so that a near-duplicate of one is not confirmed.
        """
        search_half = _Selection(window_index, held_out=False)
        chunks = self._executor.map_persist(_select_search_rows, self._items, search_half, self._score_bins.bin_count)
        candidates = list(SliceSearch(chunks, self._conditions, self._executor).iter_candidates())
        negatives, positives = self._sum_score_bins(search_half)[0][0] * self._effective_fraction
        calibration = Calibrations.fit(positives[None], (negatives + positives)[None])
        for index, conditions in enumerate(candidates):
            excluded = [add_margins(earlier) for earlier in candidates[:index]]
            held_out = self._measure_slice(_Selection(window_index, True, conditions, excluded), calibration)
            if held_out is None:
                continue
            z = (held_out["roc_auc"] - held_out["expected_roc_auc"] + MATERIAL_AUC_GAP) / held_out["standard_error"]
            row: dict[str, Any] = {"condition": " and ".join(condition.text for _, condition in conditions), "z": z}
            row["p_unadjusted"] = float(ndtr(z))
            if row["p_unadjusted"] <= SIGNIFICANCE_LEVEL:
                held_out = self._measure_slice(_Selection(window_index, None, conditions), calibration) or held_out
            yield row | held_out


def _list_searched_windows(context: DiagnosisContext) -> list[str | None]:
    """Return None for the whole dataset and, if it has several labelled windows, the latest of them."""
    has_auc = context.tables["metrics"].filter(IS_OVERALL, pl.col("value").is_not_null(), metric="roc_auc")
    windows = has_auc["window"].drop_nulls().unique().sort()
    return [None, windows[-1]] if len(windows) > 1 else [None]


def find_weak_slices(context: DiagnosisContext, feature_bins: Mapping[str, FeatureBins]) -> pl.DataFrame | None:
    """Return the confirmed slices of the champion or of each class, weakest first, or None if nothing was tested."""
    feature_bins = {name: round_edges(bins) for name, bins in feature_bins.items()}
    score_specs: Sequence[ScoreSpec] = context.score_specs if context.plan.is_multiclass else context.score_specs[:1]
    tables = []
    for score_spec in score_specs:
        curve = read_curves(context.tables, score_spec, OVERALL).get(OVERALL_SEGMENT)
        if curve is None or not curve.has_both_classes:
            continue
        finder = _SliceFinder(context, ScoreBins.from_curve(curve, score_spec, _CALIBRATION_BIN_COUNT), feature_bins)
        for window in _list_searched_windows(context):
            window_index = None if window is None else context.dataset.categories["window"].index(window)
            if rows := list(finder.iter_tested_slices(window_index)):
                group = build_overall_grouping().keys.with_columns(window=pl.lit(window, pl.String))
                keys = context.build_keys(group, score_spec.model, score_spec.class_)
                tables.append(keys.join(pl.DataFrame(rows).sort("z"), how="cross", maintain_order="right"))
    if not tables:
        return None
    return apply_holm_correction(pl.concat(tables), ["dataset"]).filter(pl.col("p_value") <= SIGNIFICANCE_LEVEL)
