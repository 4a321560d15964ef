"""Synthetic rows with exact false positive counts, and accessors for the gates table."""

from datetime import date

import numpy as np
import polars as pl

from tests.builders import evaluate_frame, make_frame, run_config


def make_fpr_segments(**segments):
    """Return counted rows for segments of (false positives, negatives) at threshold 0.5, with 20 positives each."""
    frames = [
        make_frame([0.9], [0.8, 0.1], n=[20, false_positives, negatives - false_positives], g=[name] * 3)
        for name, (false_positives, negatives) in segments.items()
    ]
    return pl.concat(frames).filter(pl.col("n") > 0)


def make_monthly_rows(false_positives):
    """Return 100 negatives a month from January 2026, with these false positives. None is a month with no rows."""
    return pl.concat(
        make_fpr_segments(a=(count, 100)).with_columns(at=date(2026, month, 5))
        for month, count in enumerate(false_positives, 1)
        if count is not None
    )


def evaluate_fpr_gate(data, gate, **options):
    """Evaluate the gate `fpr <= 0.1`, with the keys of `gate` overriding."""
    gates = [{"metric": "fpr", "max": 0.1} | gate]
    return evaluate_frame(data, count="n", segments=["g"], threshold=0.5, gates=gates, **options)


def get_outcomes(result, key="segment"):
    return dict(result.gates.select(key, "outcome").iter_rows())


def make_orders(first_day="2026-01-01", last_day="2026-06-30", daily_rows=20, *, positive_rate=0.3, seed=0):
    """Return `daily_rows` synthetic rows a day in the regions east and west, with an AUC of about 0.92."""
    generator = np.random.default_rng(seed)
    days = np.arange(np.datetime64(first_day), np.datetime64(last_day) + np.timedelta64(1, "D")).repeat(daily_rows)
    labels = generator.random(days.size) < positive_rate
    scores = 1 / (1 + np.exp(1 - generator.normal(size=days.size) - 2 * labels))
    regions = np.resize(["east", "west"], days.size)
    return pl.DataFrame(
        {"id": np.arange(days.size), "t": days, "region": regions, "y": labels.astype(int), "s": scores}
    )


def select_days(first_day, last_day="2099-12-31"):
    return pl.col("t").is_between(date.fromisoformat(first_day), date.fromisoformat(last_day))


def invert_scores(orders, condition):
    return orders.with_columns(s=pl.when(condition).then(1 - pl.col("s")).otherwise("s"))


AUC_GATE = {"metric": "roc_auc", "min": 0.8}


def run_monitoring(
    directory, orders, as_of="2026-06-30", *, labels=None, dataset=None, reference=None, gates=(AUC_GATE,), **config
):
    """Run a monthly job on `orders`. `labels` is a frame of late labels and its keys, `dataset` the dataset's keys."""
    frames = {"current": orders}
    sources = {"current": {"path": "current.parquet", **(dataset or {})}}
    if labels:
        frames = {"current": orders.drop("y"), "labels": labels[0].select("id", "y")}
        sources["current"]["labels"] = {"path": "labels.parquet", **labels[1]}
    if reference is not None:
        frames["reference"], sources["reference"], config["baseline"] = reference, "reference.parquet", "reference"
    defaults = {"columns": {"label": "y", "score": "s", "id": "id", "time": "t"}, "windows": "month"}
    config = defaults | config | {"policy": {"gates": list(gates), **config.get("policy", {})}}
    output_directory = directory / "out" if "history" in config else None
    return run_config(directory, frames, as_of=as_of, sources=sources, out=output_directory, **config)


def get_problems(result):
    """Return the outcome of each default check that did not pass."""
    return {check.name: check.outcome for check in reversed(result.summary.checks) if check.kind == "health"}


def get_message(result, name):
    return next(check.message for check in result.summary.checks if check.name == name)


def get_decisive_windows(result):
    return result.gates.filter("decisive")["window"].drop_nulls().unique().sort().to_list()
