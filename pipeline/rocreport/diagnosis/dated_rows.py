"""A dataset's rows in date order with binned scores, and the additive sums over a range of days."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.dataset import NO_DAY, POSITIVE, UNLABELLED, Chunk, Role, ValidatedDataset
from rocreport.diagnosis.early_label_method import BAND_COUNT, ReportingCurve, assign_bands
from rocreport.diagnosis.periods import Period
from rocreport.diagnosis.row_weights import Indices, RowWeights, compute_cluster_inflation
from rocreport.diagnosis.score_bins import ScoreBins
from rocreport.execution import Executor
from rocreport.ranking import Grouping
from rocreport.ranking.segmented_array import Floats


class _DatedChunk(NamedTuple):
    days: NDArray[np.int32]
    """Ascending."""
    score_bins: NDArray[np.uint16]
    is_labelled: NDArray[np.bool]
    is_positive: NDArray[np.bool]
    report_days: NDArray[np.int32] | None
    """The day on which the row was reported as positive, or `NO_DAY`. None without `known_at`."""
    segment_indices: list[Indices]
    row_weights: RowWeights


class PeriodSums(NamedTuple):
    """Sums over the selected rows of a period. The first axis of `totals` and `reported` is weights, then squares."""

    totals: Floats
    """Shape (2, segments, bins). The squares include the cluster inflation, as in `reported`."""
    positives: Floats
    """Shape (segments, bins)."""
    reported: Floats
    """Shape (2, segments, bins): the positives that were reported by the as-of day."""
    exposures: Floats
    """Shape (segments, bands): weights times the reporting curve at the row's age."""


def _sort_by_day(chunk: Chunk, bins: ScoreBins, segmentations: Sequence[Grouping]) -> _DatedChunk:
    days = chunk.arrays.get(Role.TIME, np.zeros(chunk.label.size, np.int32))
    offsets = days - days.min(initial=NO_DAY)
    order = np.argsort(offsets.astype(np.min_scalar_type(offsets.max(initial=0))), kind="stable")  # A radix sort.
    ((score_column, positive_label),) = bins.score_spec.columns
    report_days = None
    if Role.KNOWN_AT in chunk.arrays and bins.score_spec.class_ is None:
        is_reported = chunk.arrays[Role.REPORTED_LABEL] == POSITIVE
        report_days = np.where(is_reported, chunk.arrays[Role.KNOWN_AT], NO_DAY)[order]
    labels = chunk.label[order]
    return _DatedChunk(
        days[order],
        bins.assign_bins(chunk.scores[score_column])[order],
        labels != UNLABELLED,
        labels == positive_label,
        report_days,
        [segmentation.get_group_indices(chunk)[order] for segmentation in segmentations],
        RowWeights.from_chunk(chunk).take(order),
    )


def _find_days(chunk: _DatedChunk) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the first and the last day, and the distinct days of the unlabelled rows."""
    return np.append(chunk.days[:1], chunk.days[-1:]), pl.Series(chunk.days[~chunk.is_labelled]).unique().to_numpy()


def _sum_period(
    chunk: _DatedChunk,
    period: Period,
    labelled: bool,
    shapes: Sequence[tuple[int, int]],
    curve: ReportingCurve | None,
    bands: NDArray[np.intp],
) -> list[tuple[PeriodSums, pl.DataFrame | None]]:
    """Return the sums and the cluster sums of each segmentation. `shapes` holds its segment and bin counts."""
    start, stop = np.searchsorted(chunk.days, np.array([period.first_day, period.last_day + 1], np.int32))
    is_selected = chunk.is_labelled[start:stop] == labelled
    rows = slice(start, stop) if is_selected.all() else start + np.flatnonzero(is_selected)
    score_bins, row_weights = chunk.score_bins[rows], chunk.row_weights.take(rows)
    positive_rows, reported_rows = np.flatnonzero(chunk.is_positive[rows]), np.empty(0, np.intp)
    if curve is not None and chunk.report_days is not None:
        reported_rows = np.flatnonzero(chunk.report_days[rows] <= period.as_of_day)
        row_bands = bands[score_bins]
        ages = (period.as_of_day - chunk.days[rows]).clip(0, len(curve.reported_shares) - 1)
        row_exposures = curve.reported_shares[ages, row_bands] * (
            1 if row_weights.weights is None else row_weights.weights
        )
    results = []
    for all_segments, (segment_count, bin_count) in zip(chunk.segment_indices, shapes, strict=True):
        segments = all_segments[rows].astype(np.intp)
        cells = segments * bin_count + score_bins
        totals, positives, reported = (
            row_weights.take(subset).sum_by_cell(cells[subset], segment_count * bin_count).reshape(2, -1, bin_count)
            for subset in (slice(None), positive_rows, reported_rows)
        )
        exposures = np.zeros(segment_count * BAND_COUNT)
        if curve is not None:
            exposures += np.bincount(segments * BAND_COUNT + row_bands, row_exposures, exposures.size)
        sums = PeriodSums(totals, positives[0], reported, exposures.reshape(-1, BAND_COUNT))
        results.append((sums, row_weights.sum_by_cluster(segments)))
    return results


def _count_delays(chunk: _DatedChunk, bands: NDArray[np.intp]) -> pl.DataFrame:
    assert chunk.report_days is not None
    rows = np.flatnonzero(chunk.is_positive & (chunk.report_days != NO_DAY))
    row_weights = chunk.row_weights.take(rows)
    sums = {"positives": row_weights.weights, "squares": row_weights.squares}
    keys = {
        "day": chunk.days[rows],
        "delay_days": (chunk.report_days[rows] - chunk.days[rows]).clip(min=0),
        "band": bands[chunk.score_bins[rows]],
    }
    columns = {name: np.ones(rows.size) if values is None else values for name, values in sums.items()}
    return pl.DataFrame(keys | columns).group_by(*keys).sum()


@dataclass
class DatedRows:
    """Queries over all chunks of one dataset, for one score."""

    dataset: ValidatedDataset
    bins: ScoreBins
    segmentations: Sequence[Grouping]
    executor: Executor

    def __post_init__(self) -> None:
        self.bands = assign_bands(self.bins)
        self._chunks = self.executor.map_persist(_sort_by_day, self.dataset.chunks, self.bins, self.segmentations)

    def find_days(self) -> tuple[int, int, NDArray[np.int32]]:
        """Return the first day, the last day, and the distinct days that have unlabelled rows."""
        extremes, unlabelled_days = map(
            np.concatenate, zip(*self.executor.map_collect(_find_days, self._chunks), strict=True)
        )
        return int(extremes.min()), int(extremes.max()), np.unique(unlabelled_days)

    def sum_period(self, period: Period, *, labelled: bool, curve: ReportingCurve | None = None) -> list[PeriodSums]:
        """Sum the labelled or the unlabelled rows of `period`, for each segmentation. Early labels need `curve`."""
        shapes = [(segmentation.size, self.bins.bin_count) for segmentation in self.segmentations]
        totals: list[PeriodSums] = []
        cluster_sums = []
        for results in self.executor.map_collect(
            _sum_period, self._chunks, period, labelled, shapes, curve, self.bands
        ):
            chunk_sums, chunk_cluster_sums = zip(*results, strict=True)
            totals = list(map(_add_sums, totals, chunk_sums, strict=True)) if totals else list(chunk_sums)
            cluster_sums.append(chunk_cluster_sums)
        inflated = []
        for sums, frames in zip(totals, zip(*cluster_sums, strict=True), strict=True):
            factors = np.ones((2, len(sums.positives), 1))
            factors[1, :, 0] = compute_cluster_inflation(frames, len(sums.positives))
            inflated.append(sums._replace(totals=sums.totals * factors, reported=sums.reported * factors))
        return inflated

    def count_delays(self) -> pl.DataFrame:
        """Return the mature `positives` and their `squares` for each `day`, `delay_days` and `band`."""
        keys = ["day", "delay_days", "band"]
        return (
            pl.concat(self.executor.map_collect(_count_delays, self._chunks, self.bands))
            .group_by(keys)
            .sum()
            .sort(keys)
        )


def _add_sums(first: PeriodSums, second: PeriodSums) -> PeriodSums:
    return PeriodSums(*map(np.add, first, second, strict=True))
