"""Reductions of each group's threshold table, declared as polars expressions over `ThresholdTable.frame`."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import polars as pl

from rocreport.metrics.registry import NEGATIVES, POSITIVES
from rocreport.metrics.statistic import StatisticContext, StatisticOutput, statistic
from rocreport.ranking.threshold_table import WEIGHT_TOLERANCE, ThresholdTable

AGGREGATES: dict[str, pl.Expr] = {}

NEGATIVES_RANKED_AFTER = NEGATIVES - (pl.col("fp") + pl.col("fp_before")) * 0.5
"""For the positives at each threshold: the weight of the negatives that they outrank, a tie counting half."""
AUC = (pl.col("concordant_pairs") / (POSITIVES * NEGATIVES)).clip(0, 1)


def aggregate(build: Callable[[], pl.Expr]) -> pl.Expr:
    """Register a reduction of one group's threshold table, and return the column that holds its result.

    Besides the table's columns, the expression can read `auc`, `fpr_limit` and `tolerance`.
    """
    if build.__name__ in AGGREGATES:
        raise ValueError(f"An aggregate named {build.__name__!r} is already registered.")
    AGGREGATES[build.__name__] = build()
    return pl.col(build.__name__)


def _reduce_groups(rows: pl.LazyFrame, group_count: int, reductions: dict[str, pl.Expr]) -> pl.DataFrame:
    """Return one row per group, which is null for a group without rows."""
    groups = pl.LazyFrame({"group": np.arange(group_count, dtype=np.uint32)})
    reduced = groups.join(rows.group_by("group").agg(**reductions), "group", "left", maintain_order="left")
    # The streaming engine adds in an order that depends on the thread count, which changes the last digit.
    return reduced.drop("group").collect(engine="in-memory")


def compute_auc(table: ThresholdTable) -> pl.DataFrame:
    """Return `concordant_pairs` and `auc` for each group."""
    reductions = {"concordant_pairs": (pl.col("pos") * NEGATIVES_RANKED_AFTER).sum()}
    pairs = _reduce_groups(table.frame.lazy(), table.group_count, reductions)
    pairs = pairs.with_columns(positives=table.get_totals("tp"), negatives=table.get_totals("fp"))
    return pairs.select("concordant_pairs", auc=AUC.fill_nan(None))


def aggregate_threshold_table(
    table: ThresholdTable, columns: Collection[str], auc: pl.Series, fpr_limit: float | None, *, is_weighted: bool
) -> pl.DataFrame:
    """Return, for each group, those of `columns` that are registered aggregates. `auc` has one value per group."""
    reductions = {name: reduction for name, reduction in AGGREGATES.items() if name in columns}
    if not reductions:
        return pl.DataFrame()
    rows = table.frame.with_columns(auc=table.thresholds.repeat_per_group(auc.to_numpy())).lazy()
    rows = rows.with_columns(
        fpr_limit=pl.lit(fpr_limit, pl.Float64), tolerance=pl.lit(WEIGHT_TOLERANCE if is_weighted else 0.0, pl.Float64)
    )
    return _reduce_groups(rows, table.group_count, reductions)


def list_root_columns(expressions: Iterable[pl.Expr]) -> frozenset[str]:
    return frozenset(name for expression in expressions for name in expression.meta.root_names())


@statistic(provides=("concordant_pairs", "auc"), always=True)
def concordance(context: StatisticContext) -> StatisticOutput:
    return StatisticOutput(compute_auc(context.threshold_table))


@statistic(provides=AGGREGATES.keys(), requires=("auc",))
def threshold_table_aggregates(context: StatisticContext) -> StatisticOutput:
    return StatisticOutput(
        aggregate_threshold_table(
            context.threshold_table,
            context.requested_columns,
            context.columns["auc"],
            context.config.policy.fpr_limit,
            is_weighted=context.score_index.weighted,
        )
    )
