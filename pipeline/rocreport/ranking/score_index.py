"""A dataset's rows in score order for every group of one grouping, however many chunks hold them."""

from collections.abc import Iterable
from functools import cached_property, reduce

import numpy as np
import polars as pl

from rocreport.dataset import ValidatedDataset
from rocreport.execution import Executor
from rocreport.ranking import shard
from rocreport.ranking.grouping import Grouping
from rocreport.ranking.score_spec import ScoreSpec
from rocreport.ranking.segmented_array import Floats, SegmentedArray, Side
from rocreport.ranking.shard import Counts
from rocreport.ranking.sorting import build_shard
from rocreport.ranking.threshold_table import ThresholdTable

SUFFIXES = ("", "_square", "_rows")


def list_count_columns(*names: str) -> tuple[str, ...]:
    """Return the columns that `build_counts_frame` produces for the counts `names`."""
    return tuple(name + suffix for name in names for suffix in SUFFIXES)


def sum_counts(parts: Iterable[Counts]) -> Counts:
    return reduce(lambda total, part: {name: total[name] + part[name] for name in total}, parts)


def build_counts_frame(counts: Counts, **names: str) -> pl.DataFrame:
    """Return `counts` as columns, renamed by `names`. Without sampling weights, `x_square` and `x_rows` equal `x`."""
    base_names = [name for name in counts if not name.endswith(SUFFIXES[1:])]
    return pl.DataFrame(
        {
            names.get(name, name) + suffix: counts.get(name + suffix, counts[name]).ravel()
            for name in base_names
            for suffix in SUFFIXES
        }
    )


class ScoreIndex:
    """Answers count queries by running each on every chunk's shard and adding the results."""

    def __init__(
        self,
        dataset: ValidatedDataset,
        score_spec: ScoreSpec,
        grouping: Grouping,
        executor: Executor,
        *,
        keep_row_indices: bool = False,
    ) -> None:
        self.dataset, self.score_spec, self.grouping, self.executor = dataset, score_spec, grouping, executor
        self.shards = executor.map_persist(build_shard, dataset.chunks, score_spec, grouping, keep_row_indices)

    def count_at_keys(self, keys: SegmentedArray) -> Counts:
        return sum_counts(self.executor.map_collect(shard.count_flagged_rows, self.shards, keys))

    def count_flagged(self, thresholds: Floats) -> Counts:
        """Return `tp`, `fp` and `unlabelled` per (group, threshold). `thresholds` is 1-D, or has one row per group."""
        keys = self._broadcast_keys(thresholds)
        return {
            name: values.reshape(keys.shape)
            for name, values in self.count_at_keys(SegmentedArray.from_matrix(keys)).items()
        }

    def _broadcast_keys(self, scores: Floats) -> Floats:
        return self.score_spec.to_keys(np.broadcast_to(scores, (self.grouping.size, scores.shape[-1])))

    @cached_property
    def totals(self) -> Counts:
        """The counts with every row flagged."""
        return self.count_at_keys(SegmentedArray.from_matrix(np.full((self.grouping.size, 1), np.inf)))

    @property
    def weighted(self) -> bool:
        """Whether the rows have sampling weights."""
        return "tp_square" in self.totals

    def count_in_bins(self, edges: Floats, *, closed: Side) -> Counts:
        """Count rows per (group, bin) below, between and above ascending `edges`. `closed` is a bin's closed side."""
        step = -1 if self.score_spec.high_is_positive else 1
        keys = np.column_stack([self._broadcast_keys(edges)[:, ::step], np.full(self.grouping.size, np.inf)])
        side = "right" if (closed == "left") == self.score_spec.high_is_positive else "left"
        counts = sum_counts(
            self.executor.map_collect(shard.count_rows_in_bins, self.shards, SegmentedArray.from_matrix(keys), side)
        )
        return {name: values.reshape(keys.shape)[:, ::step] for name, values in counts.items()}

    def count_confusion(self, threshold: float) -> pl.DataFrame:
        """For each group: `tp`, `fp`, `fn`, `tn`, `unlabelled_flagged` and `unlabelled_unflagged`."""
        edge, high_is_positive = np.array([threshold]), self.score_spec.high_is_positive
        by_side = self.count_in_bins(edge, closed="left" if high_is_positive else "right")
        unflagged = {name: values[:, 0 if high_is_positive else 1] for name, values in by_side.items()}
        return build_counts_frame(self.count_flagged(edge), unlabelled="unlabelled_flagged").hstack(
            build_counts_frame(unflagged, tp="fn", fp="tn", unlabelled="unlabelled_unflagged")
        )

    def get_class_sizes(self) -> pl.DataFrame:
        """For each group: `positives`, `negatives` and `unlabelled`."""
        return build_counts_frame(self.totals, tp="positives", fp="negatives")

    def build_threshold_table(self, *, every_score: bool = False) -> ThresholdTable:
        """Build the threshold table. With `every_score`, scores that only negatives have also get a row."""
        thresholds, last_negatives = reduce(
            lambda total, part: (total[0].merge_keys(part[0]), total[1].merge_keys(part[1])),
            self.executor.map_collect(shard.collect_thresholds, self.shards, every_score),
        )
        thresholds = thresholds.merge_keys(last_negatives.merge_keys(thresholds.get_last_keys()).get_last_keys())
        counts, previous_keys = reduce(
            lambda total, part: (sum_counts([total[0], part[0]]), np.maximum(total[1], part[1])),
            self.executor.map_collect(shard.count_at_thresholds, self.shards, thresholds),
        )
        return ThresholdTable(thresholds, counts, previous_keys)
