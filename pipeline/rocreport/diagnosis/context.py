"""The inputs that the diagnosis of one dataset shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from rocreport.dataset import ValidatedDataset
from rocreport.execution import Executor
from rocreport.planning import RunPlan
from rocreport.ranking import Grouping, ScoreSpec
from rocreport.results.schemas import KEYS

type Tables = Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class DiagnosisContext:
    plan: RunPlan
    dataset: ValidatedDataset
    score_specs: Sequence[ScoreSpec]
    groupings: Sequence[Grouping]
    """The overall grouping, each segmentation, then each of those by window."""
    thresholds: Mapping[str, float]
    tables: Tables
    """This dataset's tables."""
    baseline_tables: Tables | None
    """The baseline's tables, from this run or a saved one. None without a baseline, and for the baseline itself."""
    executor: Executor

    @property
    def segmentations(self) -> list[Grouping]:
        """The groupings without windows, the overall one first."""
        return [grouping for grouping in self.groupings if not grouping.splits]

    def build_keys(self, groups: pl.DataFrame, model: str, class_: str | None) -> pl.DataFrame:
        """Return the six keys for `groups`, which has `segment_by`, `segment` and `window`."""
        constants = {"dataset": self.dataset.summary.name, "model": model, "class": class_}
        return groups.with_columns(pl.lit(value, pl.String).alias(key) for key, value in constants.items()).select(KEYS)


def filter_score_rows(table: pl.DataFrame, score_spec: ScoreSpec) -> pl.DataFrame:
    """Return the rows of `table` for one model or class and for no single window."""
    is_score = (pl.col("model") == score_spec.model) & pl.col("class").eq_missing(score_spec.class_)
    return table.filter(is_score, pl.col("window").is_null())
