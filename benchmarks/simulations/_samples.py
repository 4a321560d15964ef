"""Synthetic scores with a known AUC, and runs that treat each trial as one segment."""

from datetime import date

import numpy as np
import polars as pl
from scipy.stats import norm

from rocreport.api.pipeline import compute_result
from rocreport.config import build_config
from rocreport.planning import build_run_plan

SCORE_SHAPES = ("equal variance", "unequal variance", "mixture")


def compute_separation(auc, positive_sd=1.0):
    return norm.ppf(auc) * np.hypot(1, positive_sd)


def draw_scores(generator, label, auc, shape="equal variance"):
    """Return standard normal scores for negatives. In a mixture, each positive is obvious or looks like a negative."""
    noise = generator.normal(size=label.size)
    if shape == "mixture":
        return noise + 12 * label * (generator.random(label.size) < 2 * auc - 1)
    positive_sd = 2.0 if shape == "unequal variance" else 1.0
    return np.where(label, noise * positive_sd + compute_separation(auc, positive_sd), noise)


def make_segments(generator, segment_count, positives, negatives, auc, shape="equal variance"):
    label = np.tile(np.arange(positives + negatives) < positives, segment_count)
    segment = np.arange(label.size) // (positives + negatives)
    score = draw_scores(generator, label, auc, shape)
    return pl.DataFrame({"segment": segment, "label": label.astype(np.int8), "score": score})


def run_frames(frames, metrics, *, columns=None, policy=None, **options):
    """Run the product on `frames`, segmented by `segment`. A frame named `baseline` is the baseline."""
    if "baseline" in frames:  # A change reads these from the baseline's table.
        metrics = [*metrics, "rows", "scored_rows", "positives", "negatives", "threshold"]
    config = {
        "datasets": {name: {} for name in frames},
        "baseline": "baseline" if "baseline" in frames else None,
        "columns": {"label": "label", "score": "score"} | (columns or {}),
        "segments": ["segment"],
        "policy": {"positive_class": 1} | (policy or {}),
        "curves": 10,
    }
    return compute_result(build_run_plan(build_config(config | options), date(2026, 1, 1), metrics), frames=frames)


def get_segment_rows(result, metric):
    return result.metrics.filter(segment_by="segment", metric=metric, dataset="current")


def compute_coverage(result, metric, true_value):
    """Return the share of segments whose interval holds `true_value`. A missing interval does not."""
    rows = get_segment_rows(result, metric).drop_nulls("value")
    return ((rows["lower"] <= true_value) & (rows["upper"] >= true_value)).sum() / rows.height
