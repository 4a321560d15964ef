"""Score bins along a ROC curve, and the class totals that the `curves` table implies for them.

`curves` is in every saved run, so these methods need no rows of the baseline. Keys are as in `ScoreSpec`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.diagnosis.context import Tables, filter_score_rows
from rocreport.diagnosis.row_weights import divide_or_zero
from rocreport.metrics.baseline import SEGMENT_KEYS
from rocreport.ranking import ScoreSpec
from rocreport.ranking.segmented_array import Floats
from rocreport.results.group_keys import IS_WHOLE_DATASET, OVERALL

OVERALL_SEGMENT = (OVERALL, OVERALL)


class Curve(NamedTuple):
    """The cumulative weight of each class at ascending keys. The last point has every labelled row."""

    keys: Floats
    tp: Floats
    fp: Floats

    @property
    def has_both_classes(self) -> bool:
        return bool(self.tp[-1] > 0 and self.fp[-1] > 0)

    def select_points(self, max_points: int) -> Curve:
        """Keep at most `max_points` points, evenly spaced along the ROC curve. The last point is always kept."""
        if self.keys.size <= max_points:
            return self
        positions = divide_or_zero(self.tp, self.tp[-1]) + divide_or_zero(self.fp, self.fp[-1])
        targets = np.arange(1, max_points) * (positions[-1] / max_points * (1 - 1e-12))
        indices = np.unique(np.append(np.searchsorted(positions, targets), self.keys.size - 1))
        return Curve(self.keys[indices], self.tp[indices], self.fp[indices])


def read_curves(tables: Tables, score_spec: ScoreSpec, segment_by: str | None = None) -> dict[tuple[str, str], Curve]:
    """Return the curves of the overall group and of the segments of `segment_by`, or of all segments, by their keys."""
    points = filter_score_rows(tables["curves"], score_spec).filter(pl.col("tp") + pl.col("fp") > 0)
    if segment_by is not None:
        points = points.filter(pl.col("segment_by").is_in([OVERALL, segment_by]))
    keys, tp, fp = score_spec.to_keys(points["threshold"].to_numpy()), points["tp"].to_numpy(), points["fp"].to_numpy()
    ranges = points.with_row_index().group_by(SEGMENT_KEYS).agg(start=pl.first("index"), stop=pl.last("index") + 1)
    return {
        (segmentation, segment): Curve(keys[start:stop], tp[start:stop], fp[start:stop])
        for segmentation, segment, start, stop in ranges.iter_rows()
    }


def compute_effective_fraction(tables: Tables, score_spec: ScoreSpec) -> float:
    """Return the effective sample size per unit of weight, which reflects weights and clusters.

    It is derived from the standard error of the positive rate, so a saved run provides it too.
    """
    metrics = filter_score_rows(tables["metrics"], score_spec).filter(IS_WHOLE_DATASET, metric="positive_rate")
    curve = read_curves(tables, score_spec, OVERALL)[OVERALL_SEGMENT]
    if metrics.is_empty() or not metrics["standard_error"][0]:
        return 1.0
    rate, standard_error = metrics.select("value", "standard_error").row(0)
    return float(rate * (1 - rate) / standard_error**2 / (curve.tp[-1] + curve.fp[-1]))


@dataclass(frozen=True)
class ScoreBins:
    """Bins from the most positive score to the least."""

    score_spec: ScoreSpec
    overall_curve: Curve
    edges: Floats
    """The inclusive upper key of each bin but the last."""
    flagged_bin_count: int | None
    """How many bins the threshold flags. None without a threshold."""

    @staticmethod
    def from_curve(curve: Curve, score_spec: ScoreSpec, max_bins: int, threshold: float | None = None) -> ScoreBins:
        edges = curve.select_points(max_bins - 1).keys[:-1]
        if threshold is None:
            return ScoreBins(score_spec, curve, edges, None)
        threshold_key = score_spec.to_keys([threshold])
        edges = np.union1d(edges, threshold_key)
        return ScoreBins(score_spec, curve, edges, int(np.searchsorted(edges, threshold_key[0], "right")))

    @property
    def bin_count(self) -> int:
        return self.edges.size + 1

    def assign_bins(self, scores: NDArray[np.floating]) -> NDArray[np.uint16]:
        return np.searchsorted(self.edges, self.score_spec.to_keys(scores)).astype(np.uint16)

    def interpolate_totals(self, curve: Curve) -> Floats:
        """Return the positives and the rows of `curve` in each bin, with shape (2, bins).

        Between two points of `curve`, its rows are taken to be distributed like those of the overall group.
        """
        overall = self.overall_curve

        def compute_positions(keys: Floats) -> Floats:
            return np.asarray(np.interp(keys, overall.keys, overall.tp + overall.fp, left=0))

        edge_positions = compute_positions(self.edges)
        point_positions = np.append(0, compute_positions(curve.keys))
        totals = [
            np.diff(np.interp(edge_positions, point_positions, np.append(0, counts)), prepend=0, append=counts[-1])
            for counts in (curve.tp, curve.tp + curve.fp)
        ]
        return np.array(totals).clip(min=0)
