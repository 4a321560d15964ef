"""The threshold table, which every ranking metric, curve and threshold rule reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rocreport.ranking.segmented_array import Floats, SegmentedArray
from rocreport.ranking.shard import Counts

WEIGHT_TOLERANCE = 1e-12
"""The relative tolerance with which a rounded sum of weights meets a limit. Counts must meet it exactly."""


@dataclass(frozen=True)
class ThresholdTable:
    """For each group, strictest first, a row for each score that a positive holds and one for the last score.

    The negatives between two such scores change no area and no best operating point, so they are one count,
    and the table grows with the positives rather than with the rows.
    """

    thresholds: SegmentedArray
    counts: Counts
    """`tp` and `fp` at each threshold, and `fp_before`, which excludes the negatives tied with it."""
    previous_negative_keys: Floats | None = None
    """The key of the last negative before each threshold."""

    @property
    def group_count(self) -> int:
        return self.thresholds.sizes.size

    def get_previous_counts(self, name: str) -> Floats:
        """Return the count `name` at each row's predecessor, and 0 on a group's first row."""
        shifted = np.empty_like(self.counts[name])
        shifted[1:] = self.counts[name][:-1]
        shifted[self.thresholds.starts[:-1][self.thresholds.sizes > 0]] = 0
        return shifted

    def get_totals(self, name: str) -> Floats:
        """Return the count `name` at each group's last row."""
        return SegmentedArray(self.counts[name], self.thresholds.starts).take_keys(self.thresholds.starts[1:] - 1) * (
            self.thresholds.sizes > 0
        )

    def compute_increments(self, suffix: str = "") -> Counts:
        """Return the weight that each row adds: `pos` and `tied` have its score, and `gap` precedes it."""
        tp, fp, fp_before = (name + suffix for name in ("tp", "fp", "fp_before"))
        return {
            "pos": self.counts[tp] - self.get_previous_counts(tp),
            "tied": self.counts[fp] - self.counts[fp_before],
            "gap": self.counts[fp_before] - self.get_previous_counts(fp),
        }

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The table as the expressions of aggregates read it.

        `tp` and `fp` are the flagged weight at the threshold `key`, and `tp_before` and `fp_before` exclude the rows
        tied with it. `pos` and `tied` are the positives and negatives at `key`, and `gap` is the negatives between the
        previous key and this one; each has a `_square`. `positives` and `negatives` are the group's totals.
        """
        increments = self.compute_increments()
        squares = self.compute_increments("_square") if "tp_square" in self.counts else increments
        columns = {
            "group": self.thresholds.repeat_per_group(np.arange(self.thresholds.sizes.size, dtype=np.uint32)),
            "key": self.thresholds.keys,
            "positives": self.thresholds.repeat_per_group(self.get_totals("tp")),
            "negatives": self.thresholds.repeat_per_group(self.get_totals("fp")),
            "tp_before": self.get_previous_counts("tp"),
            **{name: self.counts[name] for name in ("tp", "fp", "fp_before")},
            **increments,
            **{f"{name}_square": values for name, values in squares.items()},
        }
        return pl.DataFrame(columns).set_sorted("group")
