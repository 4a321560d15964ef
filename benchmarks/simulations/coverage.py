"""The coverage of every interval on plain and weighted samples, and the assurance of a chosen threshold."""

import numpy as np
import polars as pl
from scipy.stats import norm

from benchmarks.simulations._samples import compute_coverage, compute_separation, run_frames
from benchmarks.simulations.auc import make_clustered_segments

STRATA = {False: ([0.75, 0.25], [1.0, 1.0]), True: ([0.5, 0.5], [1.5, 0.5])}
"""By whether the sample is weighted: each stratum's share of it, and its weight. The population is 3 to 1."""
STRATUM_SHIFT = np.array([0.0, 0.6])
POLICY = {"threshold": 1.0, "fpr_limit": 0.1}
BOOTSTRAPPED = ["roc_auc_bootstrap", "average_precision", "partial_auc", "tpr_at_fpr_limit"]


def draw_sample(generator, label, is_weighted):
    """Return two correlated models' scores, which are higher in the stratum that a weighted sample favors."""
    shares, weights = STRATA[is_weighted]
    stratum = generator.choice(2, label.size, p=shares)
    score = generator.normal(size=label.size) + compute_separation(0.8) * label + STRATUM_SHIFT[stratum]
    other = score + 0.6 * generator.normal(size=label.size)
    columns = {"label": label, "score": score, "other": other, "weight": np.array(weights)[stratum]}
    return pl.DataFrame(columns | {"segment": np.arange(label.size) // 400})


def compute_flag_rate(thresholds, shift, sd=1.0):
    return norm.sf((np.atleast_1d(thresholds)[:, None] - STRATUM_SHIFT - shift) / sd) @ STRATA[False][0]


def compute_true_values(threshold, fpr_limit):
    """Return the population's metrics at 50% positives, by numerical integration."""
    grid, shift = np.linspace(9, -9, 400_001), compute_separation(0.8)
    tpr, fpr = compute_flag_rate(grid, shift), compute_flag_rate(grid, 0)
    tp, fp = compute_flag_rate(threshold, shift).item(), compute_flag_rate(threshold, 0).item()
    other_sd = np.hypot(1, 0.6)
    other_auc = np.trapezoid(compute_flag_rate(grid, shift, other_sd), compute_flag_rate(grid, 0, other_sd))
    return {
        "roc_auc": np.trapezoid(tpr, fpr),
        "roc_auc_bootstrap": np.trapezoid(tpr, fpr),
        "roc_auc_diff": other_auc - np.trapezoid(tpr, fpr),
        "ks": (tpr - fpr).max(),
        "average_precision": np.trapezoid(tpr / (tpr + fpr), tpr),
        "partial_auc": np.trapezoid(tpr[fpr <= fpr_limit], fpr[fpr <= fpr_limit]),
        "tpr_at_fpr_limit": np.interp(fpr_limit, fpr, tpr),
        "tpr": tp,
        "fpr": fp,
        "precision": tp / (tp + fp),
        "npv": (1 - fp) / (2 - tp - fp),
        "accuracy": (tp + 1 - fp) / 2,
        "f1": 2 * tp / (tp + fp + 1),
        "balanced_accuracy": (tp + 1 - fp) / 2,
        "mcc": (tp - fp) / np.sqrt((tp + fp) * (2 - tp - fp)),
    }


def simulate_coverage(trials=4000, bootstrap_trials=1000):
    print(f"Coverage of 95% intervals: {trials:,} trials of 400 rows; {bootstrap_trials:,} trials of 400 replicates")
    true_values, generator = compute_true_values(**POLICY), np.random.default_rng(0)
    analytic = [name for name in true_values if name not in ("roc_auc_bootstrap", "roc_auc_diff")]
    runs = [
        ("", analytic, ["score"], 0),
        ("", ["roc_auc_diff"], ["score", "other"], 0),
        (", bootstrap", BOOTSTRAPPED, ["score"], 400),
    ]
    coverage = {}
    for is_weighted in STRATA:
        for suffix, metrics, scores, replicates in runs:
            # The bootstrap is stratified, and so takes the class sizes as given.
            label = np.arange(400 * bootstrap_trials) % 2 if replicates else generator.integers(2, size=400 * trials)
            result = run_frames(
                {"current": draw_sample(generator, label, is_weighted)},
                metrics,
                columns={"score": scores, "weight": "weight" if is_weighted else None},
                policy=POLICY,
                uncertainty={"bootstrap": replicates},
            )
            for name in metrics:
                coverage.setdefault(name + suffix, []).append(compute_coverage(result, name, true_values[name]))
    print(f"  {'':30} unweighted  weighted")
    for name, (unweighted, weighted) in coverage.items():
        print(f"  {name:30} {unweighted:10.1%} {weighted:9.1%}")


def select_threshold(frame, columns, assurance):
    rule = {"rule": "fpr_limit", "choose_on": "current", "assurance": assurance}
    result = run_frames(
        {"current": frame}, ["fp"], columns=columns, policy={"fpr_limit": 0.05, "threshold": rule}, segments=[]
    )
    return result.summary.thresholds[0].value


def simulate_assurance(trials=400):
    print(f"Thresholds that keep a 5% FPR limit on the population: {trials:,} trials")
    generator, label = np.random.default_rng(1), np.arange(2000) % 2
    for assurance in (None, 0.95):
        for is_weighted in STRATA:
            columns = {"weight": "weight" if is_weighted else None}
            thresholds = [
                select_threshold(draw_sample(generator, label, is_weighted), columns, assurance) for _ in range(trials)
            ]
            kept = (compute_flag_rate(thresholds, 0) <= 0.05).mean()
            print(f"  assurance: {assurance!s:5} {'weighted' if is_weighted else 'unweighted':11} {kept:.1%}")
        frames = (make_clustered_segments(generator, 1, 500, 12, shares_label=True) for _ in range(trials))
        thresholds = [select_threshold(frame, {"cluster": "cluster"}, assurance) for frame in frames]
        print(f"  assurance: {assurance!s:5} {'clustered':11} {(norm.sf(thresholds) <= 0.05).mean():.1%}")


def main():
    simulate_coverage()
    simulate_assurance()
