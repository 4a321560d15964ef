"""Comparison of a peer's results with rocreport's."""

from pathlib import Path

import polars as pl

KEYS = ["scorer", "segment", "month"]
_EXACT_TOLERANCE = 1e-9
_TOLERANCES = {"lower": 1e-3, "upper": 1e-3, "estimated_roc_auc": 5e-3}
"""Tolerances of the values that are not exact: the ends of a bootstrap interval, and estimates without labels."""


def _read_rocreport_values(output_directory: Path) -> pl.DataFrame:
    """Return `KEYS`, `metric` and `value`, with the bootstrap interval's ends as the metrics `lower` and `upper`."""
    tables = [pl.read_parquet(output_directory / "metrics.parquet")]
    if (estimates_path := output_directory / "estimates.parquet").exists():
        tables.append(pl.read_parquet(estimates_path).with_columns(metric="estimated_" + pl.col("metric")))
    metrics = (
        pl.concat(tables, how="diagonal")
        .filter(pl.col("dataset") != "baseline")
        .with_columns(
            scorer=pl.coalesce("score_" + pl.col("class"), "model"),
            month=pl.col("window").str.slice(5).cast(pl.Int64).fill_null(0),
        )
    )
    interval_ends = metrics.filter(metric="roc_auc_bootstrap").select(*KEYS, "lower", "upper")
    interval_ends = interval_ends.unpivot(index=KEYS, variable_name="metric")
    return pl.concat([metrics.select(interval_ends.columns), interval_ends])


def find_disagreement(output_directory: Path, peer_results_path: Path) -> str | None:
    """Describe the peer's values that rocreport lacks or that differ. A value that rocreport leaves null is skipped."""
    peer_values = pl.read_parquet(peer_results_path).unpivot(index=KEYS, variable_name="metric", value_name="peer")
    pairs = peer_values.join(_read_rocreport_values(output_directory), [*KEYS, "metric"])
    if pairs.height < peer_values.height:
        return f"rocreport lacks {peer_values.height - pairs.height} of {peer_values.height} values"
    tolerance = pl.col("metric").replace_strict(_TOLERANCES, default=_EXACT_TOLERANCE)
    error = (pl.col("value") - pl.col("peer").fill_null(float("nan"))).abs() / pl.max_horizontal("value", 1)
    mismatches = pairs.with_columns(error=error).filter(pl.col("error") > tolerance)
    if mismatches.is_empty():
        return None
    names = ", ".join(mismatches["metric"].unique().sort())
    return f"{mismatches.height} of {pairs.height} values differ ({names}), by up to {mismatches['error'].max():.1e}"
