"""Synthetic rows, and runs on frames."""

from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit

from rocreport.api.pipeline import compute_result
from rocreport.config import build_config
from rocreport.planning import build_run_plan

AS_OF = date(2026, 6, 30)
DEFAULT_COLUMNS = {"label": "y", "score": "s"}


def make_rows(row_count, seed, shares=(0.5, 0.3, 0.2), decimals=6):
    """Return calibrated scores that depend on `amount` and on the segment `g`, on days from January to June."""
    rng = np.random.default_rng(seed)
    segment_indices, amounts = rng.choice(3, row_count, p=shares), rng.lognormal(size=row_count)
    scores = expit(1.2 * np.log(amounts) + 0.8 * segment_indices - 2 + rng.normal(size=row_count)).round(decimals)
    return pl.DataFrame(
        {
            "y": (rng.random(row_count) < scores).astype(int),
            "s": scores,
            "g": np.array(["a", "b", "c"])[segment_indices],
            "region": rng.choice(["east", "west"], row_count),
            "t": np.datetime64("2026-01-01") + rng.integers(0, 181, row_count).astype("m8[D]"),
            "amount": amounts,
            "country": rng.choice(["DE", "FR", "NA"], row_count),
            "w": rng.uniform(0.5, 2, row_count),
            "n": rng.integers(1, 4, row_count),
        }
    )


def shuffle_labels(rows, condition, seed=0):
    """Make the score uninformative where `condition` holds, and keep its distribution."""
    return rows.with_columns(y=pl.when(condition).then(pl.col("y").shuffle(seed).over(condition)).otherwise("y"))


def run_frames(frames, *, columns=None, policy=None, **config):
    """Run `frames` by dataset name. `then`, if present, is the baseline."""
    names = [name for name in frames if "." not in name]
    values = {
        "datasets": {name: {} if "y" in frames[name] else {"columns": {"label": None}} for name in names},
        "columns": DEFAULT_COLUMNS | (columns or {}),
        "policy": {"positive_class": 1} | (policy or {}),
        **({"baseline": "then"} if "then" in frames else {}),
    }
    return compute_result(build_run_plan(build_config(values | config), AS_OF), frames=frames)


def split_late_labels(rows, max_delay_days=40, *, is_delay_dependent=False):
    """Return the frames and the config of `rows`, whose positives are reported up to `max_delay_days` later."""
    rows = rows.with_row_index("id")
    positives = rows.filter(y=1)
    exponents = 1 + 4 * is_delay_dependent * positives["s"].to_numpy()
    delays = (max_delay_days + 1) * np.random.default_rng(0).random(positives.height) ** exponents
    labels = positives.select("id", "y", reported=pl.col("t") + pl.duration(days=pl.Series(delays.astype(int))))
    source = {"labels": {"unmatched": "negative", "known_at": "reported", "maturity_days": max_delay_days}}
    config = {"datasets": {"now": source}, "columns": {"time": "t", "id": "id"}, "windows": "month"}
    return {"now": rows.drop("y"), "now.labels": labels}, config


def compute_auc(labels, scores, weights):
    """The definition, over all pairs."""
    is_positive = np.asarray(labels) == 1
    scores, weights = np.asarray(scores), np.asarray(weights, float)
    outcomes = (1 + np.sign(scores[is_positive][:, None] - scores[~is_positive])) / 2
    return (
        weights[is_positive]
        @ outcomes
        @ weights[~is_positive]
        / weights[is_positive].sum()
        / weights[~is_positive].sum()
    )
