"""Gates on features: every feature is tested, and each group's check is that of its worst feature."""

import polars as pl

from rocreport.messages import Message, define_message
from rocreport.results.schemas import KEYS

FEATURE_REASON = define_message("feature_reason", "{reason} (feature {feature})")


def select_worst_features(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep one of `rows` for each group and side: a breach, else a value beyond a bound, else one without a value."""
    severities = [
        pl.col("breach"),
        pl.col("is_beyond"),
        pl.col("is_amber"),
        ~pl.col("is_judged"),
        pl.col("is_unconfirmed"),
    ]
    excess = pl.when(side="max").then("value").otherwise(-pl.col("value"))
    ordered = rows.with_row_index("original_index").sort(
        *(severity.fill_null(False) for severity in severities), excess, descending=True, maintain_order=True
    )
    return ordered.unique([*KEYS, "side"], keep="first").sort("original_index").drop("original_index")


def add_feature_to_reasons(rows: pl.DataFrame) -> pl.DataFrame:
    """Name `feature` in the encoded `reason` of each of `rows`."""
    pairs = rows.select("feature", "reason").drop_nulls().unique()
    reasons = [
        FEATURE_REASON.with_params(feature=feature, reason=Message.decode(reason)).encode()
        for feature, reason in pairs.iter_rows()
    ]
    pairs = pairs.with_columns(feature_reason=pl.Series(reasons, dtype=pl.String))
    named = rows.join(pairs, ["feature", "reason"], "left", maintain_order="left")
    return named.with_columns(reason="feature_reason").drop("feature_reason")
