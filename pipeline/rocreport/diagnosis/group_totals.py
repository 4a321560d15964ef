"""The counts and rates that attribution reads from a `metrics` table, with one row for each group."""

import polars as pl

from rocreport.results.schemas import KEYS

ATTRIBUTED_METRICS = ("roc_auc", "tpr", "fpr", "precision", "positive_rate", "flag_rate", "psi")
_COUNTS = ("rows", "scored_rows", "positives", "negatives", "positive_rows", "tp", "fp", "threshold")


def build_group_totals(metrics: pl.DataFrame) -> pl.DataFrame:
    """Return the keys, a column for each count and attributed metric, `METRIC_error`, and `scored`.

    `scored` is the weight of all rows. `metrics` does not have it for a weighted group with unlabelled rows, where it
    is null.
    """
    name = pl.col("metric")
    columns = {metric: pl.col("value").filter(name == metric).first() for metric in (*_COUNTS, *ATTRIBUTED_METRICS)}
    errors = {
        f"{metric}_error": pl.col("standard_error").filter(name == metric).first() for metric in ATTRIBUTED_METRICS
    }
    totals = metrics.filter(name.is_in(list(columns))).group_by(KEYS, maintain_order=True).agg(**columns, **errors)
    is_weighted = pl.col("positive_rows").is_not_null()
    labelled_weight = pl.when(pl.col("rows") == pl.col("scored_rows")).then(pl.col("positives") + pl.col("negatives"))
    return totals.with_columns(scored=pl.when(is_weighted).then(labelled_weight).otherwise("scored_rows"))
