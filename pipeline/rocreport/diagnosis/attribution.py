"""The table `attribution`: each overall change against the baseline, split into mix and performance by segment.

`performance` is the change that remains at the baseline's segment shares, and `mix` is the rest. The expressions
here run over a frame with a row for each segment and window, in which the baseline's columns start with `baseline_`.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from rocreport.diagnosis.context import DiagnosisContext
from rocreport.diagnosis.group_totals import ATTRIBUTED_METRICS, build_group_totals
from rocreport.metrics.baseline import SEGMENT_KEYS
from rocreport.results.group_keys import IS_OVERALL
from rocreport.results.schemas import KEYS

_SCORE_KEYS = ["model", "class"]
_PARTITION_KEYS = [*_SCORE_KEYS, "segment_by", "window"]

type _GetColumn = Callable[[str], pl.Expr]


class _Ratio(NamedTuple):
    """A metric as a ratio of sums. `units` are the rows whose segment shares are held fixed."""

    numerator: pl.Expr
    denominator: pl.Expr
    units: pl.Expr


def _get_current(name: str) -> pl.Expr:
    return pl.col(name).fill_null(0)


def _get_baseline(name: str) -> pl.Expr:
    return pl.col(f"baseline_{name}").fill_null(0)


def _define_ratios(get: _GetColumn) -> dict[str, _Ratio]:
    labelled = get("positives") + get("negatives")
    return {
        "tpr": _Ratio(get("tp"), get("positives"), get("positives")),
        "fpr": _Ratio(get("fp"), get("negatives"), get("negatives")),
        "precision": _Ratio(get("tp"), get("tp") + get("fp"), labelled),
        "positive_rate": _Ratio(get("positives"), labelled, labelled),
        "flag_rate": _Ratio(get("flag_rate") * get("scored"), get("scored"), get("scored")),
    }


def _sum_segments(values: pl.Expr) -> pl.Expr:
    return values.sum().over("partition")


def _divide_or_zero(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    return pl.when(denominator > 0).then(numerator / denominator).otherwise(0)


def _add_shares(cells: pl.DataFrame, units: pl.Expr, baseline_units: pl.Expr) -> pl.DataFrame:
    return cells.with_columns(
        share=units / _sum_segments(units), baseline_share=baseline_units / _sum_segments(baseline_units)
    )


def _distribute_remainder(terms: pl.Expr, total: pl.Expr, shares: pl.Expr) -> pl.Expr:
    """Adjust first-order `terms` so that they add up to `total`: in proportion to their sizes, or else to `shares`."""
    sizes = terms.abs() + 1e-15 * shares
    return terms + (total - _sum_segments(terms)) * sizes / _sum_segments(sizes)


def _attribute_ratio(cells: pl.DataFrame, metric: str) -> pl.DataFrame:
    """A segment that has no units in one dataset counts as unchanged, so all of its effect is mix."""
    current, baseline = _define_ratios(_get_current)[metric], _define_ratios(_get_baseline)[metric]
    per_unit = {}
    for prefix, ratio, other in (("", current, baseline), ("baseline_", baseline, current)):
        for part in ("numerator", "denominator"):
            fallback = _divide_or_zero(getattr(other, part), other.units)
            per_unit[prefix + part] = (
                pl.when(ratio.units > 0).then(getattr(ratio, part) / ratio.units).otherwise(fallback)
            )
    cells = _add_shares(cells, current.units, baseline.units).with_columns(**per_unit)
    numerator, denominator, share, baseline_share = map(pl.col, ("numerator", "denominator", "share", "baseline_share"))
    reweighted_denominator = _sum_segments(baseline_share * denominator)
    reweighted = _sum_segments(baseline_share * numerator) / reweighted_denominator
    overall = pl.col(f"overall_baseline_{metric}")
    performance, variance = pl.lit(0.0), pl.lit(0.0)
    for sign, prefix, ratio in ((1, "", current), (-1, "baseline_", baseline)):
        hits, trials, value, error = (
            pl.col(prefix + name) for name in ("numerator", "denominator", metric, f"{metric}_error")
        )
        residual = hits - overall * trials
        performance += sign * residual
        # The metric's own standard error gives the effective sample size under weights and clusters.
        effective_trials = pl.when(error > 0, value.is_between(0, 1, "none")).then(value * (1 - value) / error**2)
        residual_variance = hits * (1 - overall) ** 2 + (trials - hits) * overall**2 - residual**2
        variance += _divide_or_zero(trials * residual_variance, effective_trials.fill_null(ratio.denominator))
    return cells.with_columns(
        performance=baseline_share * performance / reweighted_denominator,
        standard_error=baseline_share * variance.clip(lower_bound=0).sqrt() / reweighted_denominator,
        mix=(share - baseline_share) * (numerator - reweighted * denominator) / _sum_segments(share * denominator),
    )


def _attribute_auc(cells: pl.DataFrame) -> pl.DataFrame:
    """Without an exact reweighted AUC, the first-order terms stand, in which a segment without rows is unchanged."""
    cells = _add_shares(cells, *(get("positives") + get("negatives") for get in (_get_current, _get_baseline)))
    terms = _get_current("auc_performance_term")
    exact_total = pl.col("reweighted_auc").fill_nan(None).max().over("partition") - pl.col("overall_baseline_roc_auc")
    vanished_mix = -pl.col("baseline_share") * (_get_baseline("roc_auc") - pl.col("overall_baseline_roc_auc"))
    return cells.with_columns(
        performance=_distribute_remainder(terms, exact_total, pl.col("baseline_share")).fill_null(terms),
        standard_error=_get_current("auc_performance_variance").sqrt(),
        mix=pl.coalesce("auc_mix_term", pl.when(pl.col("baseline_roc_auc").is_not_null()).then(vanished_mix), 0),
    )


def _attribute_psi(cells: pl.DataFrame) -> pl.DataFrame:
    """The reweighted PSI is shared in proportion to each segment's own PSI. By convexity, their mean bounds it."""
    cells = _add_shares(cells, _get_current("scored"), _get_baseline("scored"))
    terms = pl.col("baseline_share") * _get_current("psi")
    total = pl.min_horizontal(pl.col("reweighted_psi").max().over("partition"), _sum_segments(terms))
    cells = cells.with_columns(performance=total * _divide_or_zero(terms, _sum_segments(terms)))
    trials = 1 / (1 / _get_current("scored_rows") + 1 / _get_baseline("scored_rows"))
    return cells.with_columns(
        standard_error=_divide_or_zero(2 * pl.col("performance"), (trials * _get_current("psi")).sqrt()),
        mix=_get_current("psi_mix_term"),
    )


def _join_cells(context: DiagnosisContext, statistics: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each segment of either dataset in each window, with both datasets' totals and overall values."""
    assert context.baseline_tables is not None
    scored = pl.col("positives") + pl.col("negatives") + pl.col("unlabelled")
    terms = statistics.select(
        *KEYS, pl.selectors.matches("^(reweighted_|auc_performance_|(auc|psi)_mix_term)"), scored=scored
    )
    current = build_group_totals(context.tables["metrics"]).drop("scored")
    current = current.join(terms, KEYS, nulls_equal=True, maintain_order="left").drop("dataset")
    baseline = build_group_totals(context.baseline_tables["metrics"].filter(pl.col("window").is_null()))
    baseline = baseline.select(*_SCORE_KEYS, *SEGMENT_KEYS, pl.exclude(KEYS).name.prefix("baseline_"))

    compared = [*ATTRIBUTED_METRICS, "threshold", "scored"]
    overall = current.filter(IS_OVERALL).join(baseline.filter(IS_OVERALL), _SCORE_KEYS, nulls_equal=True)
    overall = overall.select(
        *_SCORE_KEYS, "window", pl.col(*compared, *(f"baseline_{name}" for name in compared)).name.prefix("overall_")
    )
    current = current.filter(~IS_OVERALL)
    partitions = current.select(_PARTITION_KEYS).unique(maintain_order=True).with_row_index("partition")
    partitions = partitions.join(baseline, _PARTITION_KEYS[:-1], "semi", nulls_equal=True, maintain_order="left")
    baseline = partitions.drop("partition").join(
        baseline, _PARTITION_KEYS[:-1], nulls_equal=True, maintain_order="left_right"
    )
    cells = current.join(baseline, KEYS[1:], "full", nulls_equal=True, coalesce=True, maintain_order="left_right")
    cells = cells.join(partitions, _PARTITION_KEYS, nulls_equal=True, maintain_order="left")
    return cells.join(overall, [*_SCORE_KEYS, "window"], nulls_equal=True, maintain_order="left")


def _attribute_metric(cells: pl.DataFrame, metric: str) -> pl.DataFrame:
    change = pl.col(f"overall_{metric}") - (0 if metric == "psi" else pl.col(f"overall_baseline_{metric}"))
    is_comparable = change.is_not_null()
    if metric in ("tpr", "fpr", "precision", "flag_rate"):
        is_comparable &= pl.col("overall_threshold").eq_missing(pl.col("overall_baseline_threshold"))
    if metric in ("flag_rate", "psi"):
        is_comparable &= pl.col("overall_baseline_scored").is_not_null()
    cells = cells.filter(is_comparable)
    if metric == "roc_auc":
        cells = _attribute_auc(cells)
    else:
        cells = _attribute_psi(cells) if metric == "psi" else _attribute_ratio(cells, metric)
    total_mix = change - _sum_segments(pl.col("performance"))
    cells = cells.with_columns(mix=_distribute_remainder(pl.col("mix"), total_mix, pl.col("share")))
    return cells.filter(
        pl.col("mix").is_finite().all(ignore_nulls=False).over("partition"),
        pl.col("share") + pl.col("baseline_share") > 0,
    ).select(
        *KEYS[1:], "partition", "share", "baseline_share", "mix", "performance", "standard_error", metric=pl.lit(metric)
    )


def build_attribution_table(context: DiagnosisContext, statistics: pl.DataFrame) -> pl.DataFrame:
    """`statistics` has a row for each group of the attributed scores, with the columns of `attribution_terms.py`."""
    cells = _join_cells(context, statistics)
    table = pl.concat(_attribute_metric(cells, metric) for metric in ATTRIBUTED_METRICS)
    return table.sort("partition", maintain_order=True).with_columns(dataset=pl.lit(context.dataset.summary.name))
