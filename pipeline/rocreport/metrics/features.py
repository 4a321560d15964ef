"""The metrics of gates on features. They have a value for each feature, so they are not in `REGISTRY` or `metrics`."""

import numpy as np
import polars as pl

from rocreport.messages import define_message
from rocreport.metrics.registry import ANY_ROWS, Metric, Precondition
from rocreport.stats.estimate import Estimate
from rocreport.text import N_

NO_BASELINE_FEATURE = define_message("no_baseline_feature", "the baseline lacks this feature or this group")


def _build_psi() -> Estimate:
    return Estimate(pl.col("psi"), trials=pl.col("trials"), degrees=pl.col("degrees"))


def _build_missing_rate() -> Estimate:
    return Estimate(pl.col("missing_rate"), trials=pl.col("effective_rows"))


FEATURE_METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            "feature_psi",
            N_("Feature PSI"),
            N_("How far a feature's values have moved across the baseline's deciles or categories."),
            _build_psi,
            direction="lower",
            preconditions=(ANY_ROWS, Precondition(pl.col("psi").is_not_null(), NO_BASELINE_FEATURE)),
            requires="baseline",
            test="chi_square",
            needs_labels=False,
            value_range=(0, np.inf),
            is_biased=True,
        ),
        Metric(
            "feature_missing_rate",
            N_("Feature missing rate"),
            N_("Share of rows in which a feature has no value."),
            _build_missing_rate,
            direction="lower",
            kind="proportion",
            preconditions=(ANY_ROWS,),
            test="binomial",
            needs_labels=False,
        ),
    )
}
