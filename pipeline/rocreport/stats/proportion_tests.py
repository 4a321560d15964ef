"""Tests of metrics that are a transformed proportion with an effective sample size."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import ndtri

from rocreport.stats.hypothesis_tests import Floats, TestInput, compute_binomial_p_values, compute_normal_p_values


def compute_scaled_p_values(data: TestInput) -> Floats:
    """Test a value that is `offset + scale * proportion`. Both are in `data.columns`, and default to 0 and 1.

    Without `trials`, as under `uncertainty.auc_interval: delong`, the test is the normal one.
    """
    offset, scale = data.columns.get("offset", 0.0), data.columns.get("scale", 1.0)
    value, bound = ((data.value - offset) / scale).clip(0, 1), (data.bound - offset) / scale
    binomial = compute_binomial_p_values(replace(data, value=value, bound=bound))
    return np.where(np.isnan(data.trials), compute_normal_p_values(data), binomial)


def compute_f1_p_values(data: TestInput) -> Floats:
    """Test F1 through TP / (TP + FP + FN), the proportion that it increases with."""
    return compute_binomial_p_values(
        replace(data, value=data.value / (2 - data.value), bound=data.bound / (2 - data.bound))
    )


def compute_ks_p_values(data: TestInput) -> Floats:
    """Test the KS statistic as the proportion (1 + KS) / 2.

    A maximum over thresholds is biased upward, so a high value takes Smirnov's tail, 2 exp(-z^2 / 2).
    """
    p_values = compute_scaled_p_values(data)
    smirnov_tail = (2 * np.exp(-(ndtri(p_values.clip(0, 0.5)) ** 2) / 2)).clip(0, 1)
    return np.where(data.is_upper_bound, smirnov_tail, p_values)
