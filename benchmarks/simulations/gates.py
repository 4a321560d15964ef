"""How often gates over segments fail on healthy data whose true value is exactly at the bound, and their power."""

import numpy as np
import polars as pl

from benchmarks.simulations._samples import make_segments, run_frames

SEGMENTS_PER_RUN = 100
RANKING = ["roc_auc", "ks", "average_precision", "pr_auc_trapezoid", "partial_auc", "tpr_at_fpr_limit"]
RATES = ["tpr", "fpr", "precision", "npv", "f1", "accuracy", "balanced_accuracy", "mcc"]
"""Gini, FNR, specificity and the other partial AUCs are transforms of these, with the same p-values."""
SCENARIOS = {
    "0.8": (0.8, "equal variance"),
    "0.95": (0.95, "equal variance"),
    "0.8 unequal": (0.8, "unequal variance"),
    "0.8 mixture": (0.8, "mixture"),
}
POLICY = {"threshold": 1.0, "fpr_limit": 0.1}


def draw_segments(generator, segment_count, positives, auc, shape, *, is_weighted=False):
    """Return four negatives per positive. A weighted sample keeps one negative in 50 of a population of 200 to 1."""
    frame = make_segments(generator, segment_count, positives, 4 * positives, auc, shape)
    return frame.with_columns(weight=pl.when(label=0).then(50.0).otherwise(1.0)) if is_weighted else frame


def compute_failure_rates(frames, bounds, metrics, **options):
    """Return, per (metric, side), the probability that a run of 100 of these segments fails.

    Holm's correction fails a run when its smallest p-value is at most 0.05 / 100, and segments are independent.
    """
    gates = [
        {"name": f"{name} {side}", "metric": name, side: bound, "over": "segments", "min_rows": 0}
        for name, bound in bounds.items()
        for side in ("min", "max")
    ]
    result = run_frames(frames, metrics, **options | {"policy": options.get("policy", POLICY) | {"gates": gates}})
    is_beyond = pl.when(side="min").then(pl.col("value") < pl.col("bound")).otherwise(pl.col("value") > pl.col("bound"))
    is_failure = (is_beyond & (pl.col("p_unadjusted") <= 0.05 / SEGMENTS_PER_RUN)).fill_null(False)
    rates = (
        result.gates.filter(pl.col("metric").is_in(list(bounds)))
        .group_by("metric", "side")
        .agg(rate=1 - (1 - is_failure.mean()) ** SEGMENTS_PER_RUN)
    )
    return {(metric, side): rate for metric, side, rate in rates.iter_rows()}


def compute_true_values(frame, metrics, **options):
    values = run_frames({"current": frame}, metrics, **options).metrics.filter(segment_by="overall").drop_nulls("value")
    return dict(values.filter(pl.col("metric").is_in(metrics)).select("metric", "value").iter_rows())


def print_rates(title, rates_by_case):
    print(title, "(min / max)")
    print(f"  {'':26}", *(f"{case:>16}" for case in rates_by_case))
    for metric in sorted({metric for rates in rates_by_case.values() for metric, _ in rates}):
        cells = [f"{rates[metric, 'min']:8.1%} /{rates[metric, 'max']:6.1%}" for rates in rates_by_case.values()]
        print(f"  {metric:26}", *cells)


def simulate_levels(generator, segment_count):
    metrics = RANKING + RATES
    for positives, is_weighted in ((10, False), (40, False), (10, True)):
        rates, columns = {}, {"weight": "weight"} if is_weighted else {}
        for case, scenario in SCENARIOS.items():
            population = draw_segments(generator, 1, 200_000, *scenario, is_weighted=is_weighted)
            bounds = compute_true_values(population, metrics, columns=columns, policy=POLICY)
            frame = draw_segments(generator, segment_count, positives, *scenario, is_weighted=is_weighted)
            rates[case] = compute_failure_rates({"current": frame}, bounds, metrics, columns=columns)
        print_rates(f"{positives} positives{', weighted' * is_weighted}, by AUC", rates)


def simulate_changes(generator, segment_count):
    metrics, rates = RANKING + RATES, {}
    for auc in (0.8, 0.95):
        for sizes in ((10, 200), (200, 10)):
            frames = {
                name: draw_segments(generator, segment_count, positives, auc, "equal variance")
                for name, positives in zip(("baseline", "current"), sizes, strict=True)
            }
            bounds = {f"{name}_change": 0 for name in metrics}
            rates[f"{auc}, {sizes[0]} to {sizes[1]}"] = compute_failure_rates(frames, bounds, metrics)
    print_rates("Changes, by AUC and the positives of the baseline and the current data", rates)


def draw_model_segments(generator, segment_count, positives):
    """Return two models with the same AUC, two folds, and three classes with their scores."""
    frame = draw_segments(generator, segment_count, positives, 0.9, "equal variance")
    noise = generator.normal(size=(5, frame.height))
    label = np.arange(frame.height) % 5 // 2
    return frame.with_columns(
        score=frame["score"] + 0.4 * noise[0],
        other=frame["score"] + 0.4 * noise[1],
        fold=np.arange(frame.height) % 2,
        class_label=label,
        **{f"class_{index}": noise[2 + index] + 1.5 * (label == index) for index in range(3)},
    )


def simulate_models(generator, segment_count):
    population, frame = draw_model_segments(generator, 1, 200_000), draw_model_segments(generator, segment_count, 10)
    options = {"columns": {"score": ["score", "other"], "fold": "fold"}}
    bounds = compute_true_values(population, ["roc_auc_fold_mean"], **options)
    bounds |= {"roc_auc_diff": 0, "delong_z": 0, "roc_auc_fold_sd": 0}
    rates = compute_failure_rates({"current": frame}, bounds, list(bounds), **options)
    class_scores = {index: f"class_{index}" for index in range(3)}
    options = {
        "columns": {"label": "class_label", "score": None, "class_scores": class_scores},
        "policy": {"positive_class": None},
    }
    metrics = [f"roc_auc_{average}" for average in ("macro", "weighted", "micro", "ovo")]
    bounds = compute_true_values(population, metrics, **options)
    rates |= compute_failure_rates({"current": frame}, bounds, metrics, **options)
    print_rates("Several models, folds and classes", {"10 positives": rates})


def simulate_power(generator, trials=2000):
    frames = {
        name: draw_segments(generator, trials, 300, auc, "equal variance")
        for name, auc in (("baseline", 0.8), ("current", 0.65))
    }
    gate = {"metric": "roc_auc_change", "min": -0.02, "over": "segments"}
    p_values = run_frames(frames, ["roc_auc"], policy={"gates": [gate]}).gates.filter(metric=gate["metric"])[
        "p_unadjusted"
    ]
    power = (p_values <= 0.05 / 200).mean()
    print(f"A fall from 0.80 to 0.65 at 300 positives, among 200 segments: caught in {power:.1%}")


def main(segment_count=20_000):
    print(f"Runs of {SEGMENTS_PER_RUN} healthy segments that fail, from {segment_count:,} segments (half for changes)")
    generator = np.random.default_rng(2)
    simulate_levels(generator, segment_count)
    simulate_changes(generator, segment_count // 2)
    simulate_models(generator, segment_count)
    simulate_power(generator)
