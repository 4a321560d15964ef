"""The coverage of the AUC's interval in small samples and in clustered data."""

import numpy as np
import polars as pl
from scipy.stats import norm

from benchmarks.simulations._samples import (
    SCORE_SHAPES,
    compute_coverage,
    compute_separation,
    get_segment_rows,
    make_segments,
    run_frames,
)

AUCS = (0.6, 0.8, 0.95, 0.99)


def simulate_small_samples(trials=4000):
    print(f"Coverage of the 95% AUC interval (and of DeLong's): {trials:,} trials, 4 negatives per positive")
    print(f"  {'':28}", *(f"{auc:>15}" for auc in AUCS))
    generator = np.random.default_rng(0)
    for shape in SCORE_SHAPES:
        for positives in (10, 30, 100, 300):
            cells = []
            for auc in AUCS:
                frame = make_segments(generator, trials, positives, 4 * positives, auc, shape)
                result = run_frames({"current": frame}, ["roc_auc"])
                rows = get_segment_rows(result, "roc_auc")
                delong = ((rows["value"] - auc).abs() <= norm.ppf(0.975) * rows["standard_error"]).mean()
                cells.append(f"{compute_coverage(result, 'roc_auc', auc):7.1%} ({delong:5.1%})")
            print(f"  {shape:18} {positives:9}", *cells)
    result = run_frames({"current": make_segments(generator, 1000, 200, 200, 0.8)}, ["roc_auc"])
    rows = get_segment_rows(result, "roc_auc")
    ratio = (rows["upper"] - rows["lower"]).mean() / (2 * norm.ppf(0.975) * rows["standard_error"].mean())
    print(f"  Width at 200 rows a class and AUC 0.8: {ratio:.3f} times DeLong's")


def make_clustered_segments(generator, trials, cluster_count, cluster_size, *, shares_label):
    """Return scores with AUC 0.8 whose noise has a correlation of 0.8 within a cluster. 30% of rows are positive."""
    cluster = np.arange(trials * cluster_count * cluster_size) // cluster_size
    label = generator.random(cluster.size) < 0.3
    label = label[cluster] if shares_label else label
    noise = 0.8**0.5 * generator.normal(size=cluster[-1] + 1)[cluster] + 0.2**0.5 * generator.normal(size=cluster.size)
    score = noise + compute_separation(0.8) * label
    return pl.DataFrame(
        {"segment": cluster // cluster_count, "cluster": cluster, "label": label.astype(np.int8), "score": score}
    )


def simulate_clusters(trials=2000, cluster_count=200):
    print(
        f"Coverage of 95% intervals with `columns.cluster` (and without): {trials:,} trials, {cluster_count} clusters"
    )
    tpr, fpr = norm.sf(1 - compute_separation(0.8)), norm.sf(1)
    true_values = {"roc_auc": 0.8, "tpr": tpr, "fpr": fpr, "precision": 0.3 * tpr / (0.3 * tpr + 0.7 * fpr)}
    print(f"  {'':28}", *(f"{name:>15}" for name in true_values))
    generator = np.random.default_rng(1)
    for shares_label, cluster_size in ((True, 1), (True, 4), (True, 12), (False, 4), (False, 12)):
        frame = make_clustered_segments(generator, trials, cluster_count, cluster_size, shares_label=shares_label)
        results = [
            run_frames({"current": frame}, list(true_values), columns=columns, policy={"threshold": 1.0})
            for columns in ({"cluster": "cluster"}, {})
        ]
        cells = [[compute_coverage(result, *item) for result in results] for item in true_values.items()]
        title = f"{cluster_size:2} rows, {'one label' if shares_label else 'mixed labels'}"
        print(f"  {title:28}", *(f"{clustered:7.1%} ({by_row:5.1%})" for clustered, by_row in cells))


def main():
    simulate_small_samples()
    simulate_clusters()
