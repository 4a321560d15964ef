"""The tables `feature_bins`, which makes a dataset usable as a baseline, and `feature_drift`."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rocreport.dataset import Chunk
from rocreport.diagnosis.context import DiagnosisContext
from rocreport.diagnosis.feature_bins import MISSING_BIN, RARE_BIN, UNSEEN_BIN, FeatureBins, fit_feature_bins
from rocreport.diagnosis.row_weights import Indices, RowWeights, count_effective_rows, divide_or_zero
from rocreport.errors import ConfigError
from rocreport.metrics.baseline import SEGMENT_KEYS
from rocreport.metrics.evaluation import evaluate_metrics
from rocreport.metrics.features import FEATURE_METRICS
from rocreport.ranking import Grouping
from rocreport.ranking.segmented_array import Floats
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS
from rocreport.stats.hypothesis_tests import (
    SIGNIFICANCE_LEVEL,
    TestInput,
    apply_holm_correction,
    compute_chi_square_p_values,
)
from rocreport.stats.intervals import MAX_TRIALS
from rocreport.text import suggest_name

MATERIAL_PSI = 0.1
_BYTES_PER_ROW = 32


class _GroupedRows(NamedTuple):
    group_indices: list[Indices]
    """For each grouping, the group of each row."""
    weights: Floats | None
    weighted_scores: Floats


def _group_rows(chunk: Chunk, groupings: Sequence[Grouping]) -> _GroupedRows:
    weights, scores = RowWeights.from_chunk(chunk).weights, chunk.scores[0].astype(np.float64, copy=False)
    group_indices: list[Indices] = [grouping.get_group_indices(chunk) for grouping in groupings]
    return _GroupedRows(group_indices, weights, scores if weights is None else scores * weights)


def _sum_bins(
    item: tuple[Chunk, _GroupedRows], name: str, bins: FeatureBins, group_counts: Sequence[int], with_scores: bool
) -> Floats:
    """Return the weights and, if `with_scores`, the weighted scores, with shape (1 or 2, groups, bins).

    The groups are those of the first `len(group_counts)` groupings, in order.
    """
    chunk, rows = item
    row_bins = bins.assign_bins(chunk.features[name])
    summands = [rows.weights, rows.weighted_scores] if with_scores else [rows.weights]
    sums = []
    for groups, group_count in zip(rows.group_indices, group_counts, strict=False):
        cells = np.multiply(groups, bins.bin_count, dtype=np.intp)
        cells += row_bins
        sums.append([np.bincount(cells, values, group_count * bins.bin_count) for values in summands])
    return np.concatenate(sums, axis=1, dtype=np.float64).reshape(len(summands), -1, bins.bin_count)


def compare_shares(shares: Floats, rows: Floats, baseline_shares: Floats, baseline_rows: Floats) -> dict[str, Floats]:
    """Return `psi`, `p_unadjusted` for its being above `MATERIAL_PSI`, and that test's `trials` and `degrees`.

    The shares have the shape (groups, bins), and the rows are each group's effective sample size. In the logarithm,
    both shares get half a row of the smaller sample, so that equal shares add nothing at unequal sizes.
    """
    smoothing = 0.5 / np.minimum(rows, baseline_rows).clip(min=1)[:, None]
    psi = ((shares - baseline_shares) * np.log((shares + smoothing) / (baseline_shares + smoothing))).sum(axis=1)
    degrees = (np.count_nonzero(shares + baseline_shares, axis=1) - 1.0).clip(min=1)
    trials = divide_or_zero(rows * baseline_rows, rows + baseline_rows).clip(max=MAX_TRIALS)
    bounds, is_upper_bound = np.full_like(psi, MATERIAL_PSI), np.ones(psi.size, bool)
    p_values = compute_chi_square_p_values(TestInput(psi, bounds, is_upper_bound, psi * np.nan, trials, degrees))
    return {"psi": psi, "p_unadjusted": p_values, "trials": trials, "degrees": degrees}


class _FeatureAnalyzer:
    """Computes one feature's rows of both tables. `mean_score` and `score_effect` refer to the champion's score."""

    def __init__(self, context: DiagnosisContext) -> None:
        self._context, dataset, executor = context, context.dataset, context.executor
        grouped_rows = executor.map_persist(_group_rows, dataset.chunks, context.groupings)
        self._items = list(zip(dataset.chunks, grouped_rows, strict=True))
        groups = pl.concat(grouping.keys for grouping in context.groupings)
        sizes = np.hstack([count_effective_rows(dataset, grouping, executor) for grouping in context.groupings])
        self._keys = context.build_keys(groups, context.score_specs[0].model, None)
        self._effective_rows = sizes[0]

    def _sum_bins(self, name: str, bins: FeatureBins, groupings: Sequence[Grouping], *, with_scores: bool) -> Floats:
        arguments = name, bins, [grouping.size for grouping in groupings], with_scores
        return reduce(np.add, self._context.executor.map_collect(_sum_bins, self._items, *arguments))

    def build_bins_table(self, name: str, bins: FeatureBins) -> pl.DataFrame:
        """Return every bin of the overall group with its definition, and the non-empty bins of each segment."""
        weights, scores = self._sum_bins(name, bins.drop_singletons(), self._context.segmentations, with_scores=True)
        is_listed = weights > 0
        is_listed[0] = True
        groups, bin_indices = np.nonzero(is_listed)
        definitions = bins.to_frame()[bin_indices].select(pl.when(pl.Series(groups == 0)).then(pl.all()))
        mean_scores = np.where(weights > 0, divide_or_zero(scores, weights), np.nan)[is_listed]
        keys: pl.DataFrame = self._keys[groups]
        return keys.with_columns(
            *definitions,
            feature=pl.lit(name),
            bin=pl.Series(bin_indices),
            rows=pl.Series(weights[is_listed]),
            effective_rows=pl.Series(self._effective_rows[groups]),
            mean_score=pl.Series(mean_scores, nan_to_null=True),
        )

    def _match_baseline(self, baseline_bins: pl.DataFrame, bin_count: int) -> tuple[Floats, Floats, Floats]:
        """Return the baseline's shares and mean scores, as (groups, bins), and its effective rows, for each group."""
        matches = self._keys.select(SEGMENT_KEYS).with_row_index("group").join(baseline_bins, SEGMENT_KEYS)
        cells = matches["group"].to_numpy(), matches["bin"].to_numpy()
        weights, mean_scores = np.zeros((2, self._keys.height, bin_count))
        weights[cells], mean_scores[cells] = matches["rows"].to_numpy(), matches["mean_score"].fill_null(0).to_numpy()
        effective_rows = np.zeros(self._keys.height)
        effective_rows[cells[0]] = matches["effective_rows"].to_numpy()
        shares = divide_or_zero(weights, weights.sum(axis=1, keepdims=True))
        group_means = (shares * mean_scores).sum(axis=1, keepdims=True)
        return shares, np.where(weights > 0, mean_scores, group_means), effective_rows

    def build_drift_table(self, name: str, own_bins: FeatureBins, baseline_bins: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each group. Without `baseline_bins`, only `missing_rate` has a value."""
        definitions = baseline_bins.filter(IS_OVERALL)
        bins = FeatureBins.from_frame(definitions) if definitions.height else own_bins
        (weights,) = self._sum_bins(name, bins, self._context.groupings, with_scores=False)
        shares = divide_or_zero(weights, weights.sum(axis=1, keepdims=True))
        baseline_shares, mean_scores, baseline_rows = self._match_baseline(baseline_bins, bins.bin_count)
        score_effects = ((shares - baseline_shares) * mean_scores).sum(axis=1)
        unseen_rates = shares[:, UNSEEN_BIN].copy()
        if self._context.dataset.cluster_count:  # One cluster's text is no singleton, so its mass cannot be predicted.
            for matrix in (shares, baseline_shares):
                matrix[:, RARE_BIN] += matrix[:, UNSEEN_BIN]
                matrix[:, UNSEEN_BIN] = 0
        comparison = pl.DataFrame(
            {
                **compare_shares(shares, self._effective_rows, baseline_shares, baseline_rows),
                "baseline_missing_rate": baseline_shares[:, MISSING_BIN],
                "unseen_rate": unseen_rates,
                "score_effect": score_effects * (np.nan if self._context.plan.is_multiclass else 1),
            },
            nan_to_null=True,
        ).select(pl.when(pl.Series(baseline_rows > 0)).then(pl.all()))
        if bins.rare_hashes is None:
            comparison = comparison.with_columns(unseen_rate=pl.lit(None, pl.Float64))
        return self._keys.with_row_index("group").with_columns(
            *comparison,
            feature=pl.lit(name),
            missing_rate=pl.Series(shares[:, MISSING_BIN]),
            effective_rows=pl.Series(self._effective_rows),
        )

    def analyze_feature(self, name: str) -> tuple[FeatureBins, pl.DataFrame, pl.DataFrame | None]:
        """Return the dataset's own bins, and its rows of `feature_bins` and `feature_drift`."""
        context = self._context
        bins = fit_feature_bins(context.dataset, name, self._effective_rows[0], context.executor)
        bins_table = self.build_bins_table(name, bins)
        if not context.plan.datasets[context.dataset.summary.name].is_gated:
            return bins, bins_table, None
        baseline_bins = (context.baseline_tables or {}).get("feature_bins", bins_table.clear())
        return bins, bins_table, self.build_drift_table(name, bins, baseline_bins.filter(feature=name).drop(KEYS[:3]))


def rank_features(drift: pl.DataFrame) -> pl.DataFrame:
    """Test all rows as one family. In each group, order the drifted features by score effect, then the rest by PSI."""
    drift = apply_holm_correction(drift, ["dataset"])
    drift = drift.with_columns(drifted=(pl.col("p_value") <= SIGNIFICANCE_LEVEL).fill_null(False))
    effect_size = pl.when("drifted").then(pl.col("score_effect").abs())
    return drift.sort(
        "group", "drifted", effect_size, "psi", "missing_rate",
        descending=[False, True, True, True, True], nulls_last=True, maintain_order=True,
    )  # fmt: skip


def _evaluate_gated_metrics(
    context: DiagnosisContext, drift: pl.DataFrame, statistics: pl.DataFrame
) -> pl.DataFrame | None:
    """Return rows like those of `metrics`, plus `feature`, for the feature metrics that have gates."""
    gated_names = {gate.metric for gate in context.plan.config.policy.all_gates}
    metrics = [metric for metric in FEATURE_METRICS.values() if metric.name in gated_names]
    if not metrics:
        return None
    for index, gate in enumerate(context.plan.config.policy.gates):
        if unknown := [name for name in gate.features if name not in context.dataset.feature_names]:
            location = context.plan.config.locate_key("policy", "gates", index, "features")
            hint = suggest_name(unknown[0], context.dataset.feature_names)
            raise ConfigError(f"{location}: there is no feature `{unknown[0]}`.{hint}")
    inputs = drift.hstack(statistics.select(pl.exclude(drift.columns))[drift["group"]])
    is_weighted = context.plan.datasets[context.dataset.summary.name].is_weighted
    return pl.concat(
        evaluate_metrics(inputs, [metric]).with_columns(weighted=is_weighted, feature=drift["feature"])
        for metric in metrics
    )


def analyze_features(
    context: DiagnosisContext, statistics: pl.DataFrame
) -> tuple[dict[str, pl.DataFrame], dict[str, FeatureBins]]:
    """Return the tables and each feature's bins. `statistics` has the first score's statistics for every group.

    A gated dataset also gets `feature_drift` and, for gates on features, the internal table `feature_metrics`.
    """
    names, job_bytes = context.dataset.feature_names, context.dataset.summary.rows_read * _BYTES_PER_ROW
    results = context.executor.map_threads(_FeatureAnalyzer(context).analyze_feature, names, job_bytes)
    bins, bins_tables, drift_tables = zip(*results, strict=True)
    tables = {"feature_bins": pl.concat(bins_tables)}
    if drift_tables[0] is not None:
        drift = pl.concat(drift_tables)
        tables["feature_drift"] = rank_features(drift.filter(pl.col("effective_rows") > 0))
        if (gated_metrics := _evaluate_gated_metrics(context, drift, statistics)) is not None:
            tables["feature_metrics"] = gated_metrics
    return tables, dict(zip(names, bins, strict=True))
