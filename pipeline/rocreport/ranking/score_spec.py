"""What is ranked: a model's scores, or one class's against the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from rocreport.config import Config
from rocreport.dataset import POSITIVE, Chunk, ValidatedDataset
from rocreport.execution import Executor
from rocreport.ranking.segmented_array import Floats

MULTICLASS = "class_scores"
MAX_GRADES = 30


@dataclass(frozen=True)
class ScoreSpec:
    """Maps scores to keys: Float64 values that ascend from the most positive row, in either score direction."""

    model: str
    class_: str | None
    columns: tuple[tuple[int, int], ...]
    """An index into `Chunk.scores` and its positive label. The micro average pools several columns."""
    high_is_positive: bool
    single_precision: bool = False
    min_score: float = np.inf
    max_score: float = -np.inf
    grades: tuple[float, ...] = ()
    """The distinct scores, if there are at most `MAX_GRADES`."""
    is_ordinal: bool = False
    """Whether the scores are the ranks of text grades."""

    @property
    def name(self) -> str:
        return self.class_ or self.model

    @property
    def is_probability(self) -> bool:
        return self.high_is_positive and not self.is_ordinal and self.min_score >= 0 and self.max_score <= 1

    def to_keys(self, scores: ArrayLike) -> Floats:
        """Return the keys of `scores` or thresholds, which are first cast to the precision of the score column."""
        with np.errstate(over="ignore"):
            values = np.asarray(scores, dtype=np.float32 if self.single_precision else np.float64)
        return self._orient_values(values)

    def to_scores(self, keys: Floats) -> Floats:
        """Return the shortest decimals that map back to `keys`: a Float32 0.7 is 0.7, not 0.699999988."""
        exact = self._orient_values(keys)
        if not self.single_precision:
            return exact
        shortest = pl.Series(exact.ravel()).cast(pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy()
        shortest = shortest.reshape(exact.shape)
        return np.where(self.to_keys(shortest) == keys, shortest, exact)

    def _orient_values(self, values: NDArray[Any]) -> Floats:
        """Negate `values` if high scores are positive. Arithmetic with zero is exact, and leaves no negative zero."""
        oriented: Floats = (np.subtract if self.high_is_positive else np.add)(0.0, values, dtype=np.float64)
        return oriented


def _sample_distinct_scores(chunk: Chunk, column: int) -> NDArray[np.floating[Any]]:
    """Return the extreme scores, and enough distinct ones to decide whether there are over `MAX_GRADES`."""
    scores = chunk.scores[column]
    distinct = np.unique(scores[:1000])
    if distinct.size <= MAX_GRADES:
        distinct = pl.Series(scores).unique().to_numpy()[: MAX_GRADES + 1]
    return np.append(distinct, [scores.min(), scores.max()]) if scores.size else scores


def build_score_specs(config: Config, dataset: ValidatedDataset, executor: Executor) -> list[ScoreSpec]:
    """Return one spec per model, champion first, or one per class."""
    sources: list[tuple[str, str | None, int]] = [(model, None, POSITIVE) for model in config.columns.score]
    sources += [(MULTICLASS, name, label) for label, name in enumerate(config.columns.class_scores)]
    score_specs = []
    for column, (model, class_, label) in enumerate(sources):
        sample = np.unique(np.concatenate(list(executor.map_collect(_sample_distinct_scores, dataset.chunks, column))))
        score_spec = ScoreSpec(
            model, class_, ((column, label),), config.policy.positive_scores == "high", sample.itemsize == 4
        )
        score_spec = replace(score_spec, is_ordinal=column in dataset.score_orders)
        scores = score_spec.to_scores(score_spec.to_keys(sample)).tolist()
        min_score, max_score = min(scores, default=np.inf), max(scores, default=-np.inf)
        grades = tuple(scores) if len(scores) <= MAX_GRADES else ()
        score_specs.append(replace(score_spec, min_score=min_score, max_score=max_score, grades=grades))
    return score_specs
