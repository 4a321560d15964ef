"""False alarms and power of feature drift and slice search, and the coverage and power of the estimates."""

from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

import rocreport
from rocreport.api.pipeline import compute_result
from rocreport.config import build_config
from rocreport.diagnosis.feature_drift import compare_shares, rank_features
from rocreport.planning import build_run_plan

AS_OF = date(2026, 6, 30)
FEATURE_COUNT, SEGMENT_COUNT = 50, 20
DRIFT_SIZES = [(100, 100), (100, 10**6), (10**6, 100), (2000, 2000), (20_000, 20_000), (10**6, 10**6)]
"""The rows of each segment in the baseline and now."""
THRESHOLD, MAX_DELAY_DAYS = 0.2, 45
ESTIMATED_METRICS = ["roc_auc", "average_precision", "tpr", "fpr", "precision", "positive_rate"]


def run_frames(frames, **config):
    defaults = {"datasets": {name: {} for name in frames}, "columns": {"label": "y", "score": "s"}, "curves": 200}
    values = defaults | config | {"policy": {"positive_class": 1} | config.get("policy", {})}
    return compute_result(build_run_plan(build_config(values), AS_OF), frames=frames)


def draw_scores(rng, row_count, auc, positive_rate):
    """Return calibrated scores with the given `auc`, and their labels."""
    separation, labels = np.sqrt(2) * ndtri(auc), rng.random(row_count) < positive_rate
    signal = rng.normal(size=row_count) + separation * (labels - 0.5)
    return expit(logit(positive_rate) + separation * signal), labels.astype(np.int8)


def simulate_binned_drift(rng, run_count=40):
    """Draw the bin counts directly, so that a million rows in each segment cost nothing."""
    print("Feature drift, from bin counts: runs with any drift, and runs in which the changed feature ranks first")
    healthy = np.array([0.0, *[0.1] * 10])
    changes = {"unchanged": healthy, "unit": np.eye(11)[-1], "30% null": np.array([0.3, *[0.07] * 10])}

    def draw_shares(row_count, first_cell_shares):
        """Return shares with shape (overall and segments, features, bins). The first cell may differ."""
        counts = rng.multinomial(row_count, healthy, (SEGMENT_COUNT, FEATURE_COUNT))
        counts[0, 0] = rng.multinomial(row_count, first_cell_shares)
        counts = np.concatenate([counts.sum(axis=0, keepdims=True), counts]).reshape(-1, healthy.size)
        return counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=1).astype(float)

    group, feature = np.divmod(np.arange((SEGMENT_COUNT + 1) * FEATURE_COUNT), FEATURE_COUNT)
    keys = pl.DataFrame({"dataset": "now", "group": group, "feature": feature, "missing_rate": 0.0})
    for baseline_rows, rows in DRIFT_SIZES:
        counts = dict.fromkeys(changes, 0)
        for name, shares in [*changes.items()] * run_count:
            current, baseline = draw_shares(rows, shares), draw_shares(baseline_rows, healthy)
            effects = (current[0] - baseline[0]) @ rng.normal(size=healthy.size)
            drift = rank_features(keys.with_columns(**compare_shares(*current, *baseline), score_effect=effects))
            first = drift.filter(group=1).row(0, named=True)
            counts[name] += drift["drifted"].any() if name == "unchanged" else first["feature"] == 0
        rates = ", ".join(f"{name} {count / run_count:.0%}" for name, count in counts.items())
        print(f"  {baseline_rows:>9,} and {rows:>9,} rows a segment: {rates}", flush=True)


def draw_feature_rows(rng, row_count):
    """Return rows whose features are, in turn, continuous, counts, skewed texts and mostly zero."""
    scores, labels = draw_scores(rng, row_count, 0.8, 0.2)
    draw_functions = [
        lambda: rng.lognormal(size=row_count),
        lambda: rng.poisson(3, row_count),
        lambda: "v" + pl.Series(rng.zipf(1.6, row_count)).cast(pl.String),
        lambda: rng.exponential(size=row_count) * (rng.random(row_count) < 0.2),
    ]
    features = {f"x{index}": draw_functions[index % 4]() for index in range(FEATURE_COUNT)}
    return pl.DataFrame({"y": labels, "s": scores, "g": np.arange(row_count) % SEGMENT_COUNT, **features})


def simulate_drift_runs(rng, run_count=10):
    print("Feature drift, in whole runs: x0 changes its unit in segment 0, and x4 is 30% null in segment 1")
    for row_count in (100, 2000, 20_000):
        false_alarm_count = first_count = 0
        for _ in range(run_count):
            x0, x4, segment = pl.col("x0"), pl.col("x4"), pl.col("g")
            current = draw_feature_rows(rng, row_count).with_columns(
                x0=pl.when(segment == 0).then(x0 * 100).otherwise(x0),
                x4=pl.when((segment != 1) | pl.Series(rng.random(row_count) > 0.3)).then(x4),
            )
            frames = {"then": draw_feature_rows(rng, row_count), "now": current}
            drift = run_frames(frames, baseline="then", segments="g", features=current.columns[3:]).feature_drift
            false_alarm_count += drift.filter("drifted", ~pl.col("feature").is_in(["x0", "x4"])).height > 0
            first_count += sum(drift.filter(segment=g)["feature"][0] == name for g, name in (("0", "x0"), ("1", "x4")))
        rates = f"false drift {false_alarm_count / run_count:.0%}, first {first_count / run_count / 2:.0%}"
        print(f"  {row_count:>6,} rows in all: {rates}", flush=True)


def find_slices(rng, row_count, has_weak_slice):
    """The score depends on five of 20 features, so that slicing on them narrows it."""
    features = rng.normal(size=(20, row_count)).astype(np.float32)
    scores = expit(-2.5 + 0.6 * features[:5].sum(axis=0) + 0.5 * rng.normal(size=row_count))
    first, second = rng.choice(20, 2, replace=False)
    in_slice = (features[first] > ndtri(0.75)) & (features[second] < ndtri(0.16)) & has_weak_slice
    labels = rng.random(row_count) < scores
    labels[in_slice] = rng.permutation(labels[in_slice])
    frame = pl.DataFrame({"y": labels, "s": scores, **{f"x{index}": values for index, values in enumerate(features)}})
    slices = run_frames({"now": frame}, features=frame.columns[2:], slice_search=True).slices
    return slices["condition"].to_list(), (f"x{first} >", f"x{second} <")


def simulate_slices(rng, run_count=20):
    print("Slice search over 20 features")
    results = [find_slices(rng, 200_000, True) for _ in range(run_count)]
    first_count = sum(bool(found) and all(part in found[0] for part in parts) for found, parts in results)
    extra_count = sum(len(found) > 1 for found, _ in results)
    print(f"  200,000 rows, a weak 4%: first in {first_count} of {run_count} runs; other slices in {extra_count}")
    for row_count in (5000, 200_000):
        alarm_count = sum(bool(find_slices(rng, row_count, False)[0]) for _ in range(run_count))
        print(f"  {row_count:,} calibrated rows: a slice in {alarm_count} of {run_count} runs", flush=True)


def print_coverage(title, estimates, labelled_rows):
    """Compare each segment's `estimates` with the metrics of `labelled_rows`, the same rows with their labels."""
    options = {"label": "y", "score": "s", "positive_class": 1, "threshold": THRESHOLD, "metrics": ESTIMATED_METRICS}
    truth = rocreport.evaluate(labelled_rows, segments="g", **options).metrics.select(
        "segment", "metric", truth="value"
    )
    rows = estimates.filter(segment_by="g").join(truth, ["segment", "metric"]).drop_nulls(["value", "truth"])
    coverage = rows.group_by("metric").agg(pl.col("truth").is_between("lower", "upper").mean()).sort("truth")
    auc_error = rows.filter(metric="roc_auc").select((pl.col("value") - pl.col("truth")).mean()).item()
    (metric, lowest), highest = coverage.row(0), coverage["truth"][-1]
    print(f"  {title:58} {lowest:.1%} ({metric}) to {highest:.1%}; AUC bias {auc_error:+.4f}", flush=True)


def simulate_calibration_coverage(rng, segment_count=300):
    """Each segment has its own calibration, so the segments are independent replicates."""
    print("Coverage of 95% intervals by calibration, over six metrics, after the scores shift")

    def draw_rows(row_count, mean_logit, logit_scale):
        scores = expit(mean_logit + logit_scale * rng.normal(size=row_count * segment_count))
        labels = rng.random(scores.size) < expit(0.8 * logit(scores) - 0.3)
        return pl.DataFrame({"y": labels, "s": scores, "g": np.arange(scores.size) % segment_count})

    for baseline_rows, rows, logit_scale in [(800, 5000, 1.5), (5000, 300, 1.5), (5000, 5000, 1.5), (1000, 1000, 5)]:
        current = draw_rows(rows, -1.2 * logit_scale, logit_scale * 0.9)
        frames = {"then": draw_rows(baseline_rows, -1.5 * logit_scale, logit_scale), "now": current.drop("y")}
        datasets = {"then": {}, "now": {"columns": {"label": None}}}
        result = run_frames(frames, datasets=datasets, baseline="then", segments="g", policy={"threshold": THRESHOLD})
        auc = result.estimates.filter(segment="overall", metric="roc_auc")["value"].item()
        print_coverage(
            f"{baseline_rows:,} labelled and {rows:,} unlabelled rows, AUC {auc:.2f}", result.estimates, current
        )


def draw_month(rng, month, row_count, auc, drawn_auc=0.85):
    """Draw scores as at `drawn_auc`. For a lower `auc`, shuffle some labels, which leaves the scores as they are."""
    scores, labels = draw_scores(rng, row_count, drawn_auc, 0.08)
    is_shuffled = rng.random(row_count) < (drawn_auc - auc) / (drawn_auc - 0.5)
    labels[is_shuffled] = rng.permutation(labels[is_shuffled])
    days = np.datetime64(f"2026-{month:02}-01") + rng.integers(0, 28 if month == 2 else 30, row_count).astype("m8[D]")
    return pl.DataFrame({"y": labels, "s": scores, "t": days})


def run_late_labels(rng, rows, *, is_delay_dependent=False, **config):
    """A third of the positives of June are reported by its end. With `is_delay_dependent`, high scores come sooner."""
    rows = rows.with_row_index("id")
    positives = rows.filter(y=1)
    speed = 1 + 2 * is_delay_dependent * positives["s"].rank().to_numpy() / positives.height
    delays = pl.Series((MAX_DELAY_DAYS + 1) * rng.random(positives.height) ** speed).cast(pl.Int64)
    frames = {
        "now": rows.drop("y"),
        "now.labels": positives.select("id", "y", reported=pl.col("t") + pl.duration(days=delays)),
    }
    labels = {"unmatched": "negative", "known_at": "reported", "maturity_days": MAX_DELAY_DAYS}
    columns = {"label": "y", "score": "s", "time": "t", "id": "id"}
    return run_frames(frames, datasets={"now": {"labels": labels}}, columns=columns, windows="month", **config)


def simulate_early_label_coverage(rng, segment_count=300):
    print("Coverage of 95% intervals from early labels, over six metrics, after the AUC falls by 0.1")
    for row_count, auc, is_delay_dependent in [
        (1000, 0.85, False),
        (5000, 0.85, False),
        (1500, 0.97, False),
        (5000, 0.85, True),
    ]:
        june = draw_month(rng, 6, row_count * segment_count, auc - 0.1 * (auc < 0.9), auc)
        mature = [draw_month(rng, month, 20_000, auc, auc).with_columns(g=-1) for month in (2, 3, 4)]
        june = june.with_columns(g=pl.int_range(pl.len(), dtype=pl.Int32) % segment_count)
        options = {"is_delay_dependent": is_delay_dependent, "segments": "g", "policy": {"threshold": THRESHOLD}}
        estimates = run_late_labels(rng, pl.concat([*mature, june]), **options).estimates
        title = f"{row_count:,} rows, AUC {'0.97 throughout' if auc > 0.9 else auc}"
        title += ", delay depends on the score" * is_delay_dependent
        print_coverage(title, estimates.filter(method="early_labels", window="2026-06"), june)


def simulate_early_warnings(rng):
    print("Warnings from estimates on a gate at 0.80, in a month of 20,000 rows with a third of its positives reported")
    for auc, run_count in [(0.75, 60), (0.85, 20)]:
        warning_count = 0
        for _ in range(run_count):
            months = [draw_month(rng, month, 20_000, auc if month == 6 else 0.85) for month in range(2, 7)]
            result = run_late_labels(rng, pl.concat(months), policy={"gates": [{"metric": "roc_auc", "min": 0.8}]})
            warning_count += result.health.filter(check="estimate", outcome="warn").height > 0
        print(f"  AUC {auc}: {warning_count} of {run_count} runs", flush=True)


def main():
    simulations = [
        simulate_binned_drift,
        simulate_drift_runs,
        simulate_slices,
        simulate_calibration_coverage,
        simulate_early_label_coverage,
        simulate_early_warnings,
    ]
    for simulate in simulations:
        simulate(np.random.default_rng(1))
