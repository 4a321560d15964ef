"""The false-fail rate and the coverage of the calibration metrics and PSI, on calibrated synthetic segments."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from scipy.special import expit, ndtr, ndtri

import rocreport

SEGMENTS_PER_RUN = 100
LEVEL = 0.05
SCORE_SPREAD = 1.2
"""The standard deviation of the scores' logits."""
THRESHOLD = 0.2
SCORE_CORRELATION, OUTCOME_CORRELATION = 0.8, 0.5
QUANTILES = ndtri((np.arange(200_000) + 0.5) / 200_000)


@dataclass(frozen=True)
class Scenario:
    name: str
    rows: int
    baseline_rows: int
    mean_logit: float = -1.5
    negative_weight: float = 1
    """One negative in this many is kept, with this weight."""
    cluster_size: int = 1
    runs: int = 100

    @property
    def population_scores(self):
        return expit(self.mean_logit + SCORE_SPREAD * QUANTILES)


SCENARIOS = [
    Scenario("30 rows; baseline 300", 30, 300),
    Scenario("300 rows; baseline 30", 300, 30),
    Scenario("100 rows; baseline 100", 100, 100),
    Scenario("300 rows, 1% positive; baseline 100", 300, 100, mean_logit=-5.3, runs=60),
    Scenario("100 rows, negatives weighted 50", 100, 100, mean_logit=-4, negative_weight=50),
    Scenario("25 clusters of 12 rows", 300, 120, cluster_size=12, runs=60),
]


def sample_rows(scenario, rows_per_segment, random):
    """Return `scenario.runs` times 100 segments whose outcomes are drawn with their scores as probabilities."""
    row_count = scenario.runs * SEGMENTS_PER_RUN * rows_per_segment
    clusters = np.arange(row_count) // scenario.cluster_size

    def draw_normals(correlation):
        shared = random.normal(size=clusters[-1] + 1)[clusters]
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.normal(size=row_count)

    if scenario.negative_weight == 1:
        scores = expit(scenario.mean_logit + SCORE_SPREAD * draw_normals(SCORE_CORRELATION))
        labels = ndtr(draw_normals(OUTCOME_CORRELATION)) < scores
    else:
        population = scenario.population_scores
        keep_rates = population + (1 - population) / scenario.negative_weight
        indices = random.choice(population.size, row_count, p=keep_rates / keep_rates.sum())
        scores, labels = population[indices], random.random(row_count) < (population / keep_rates)[indices]
    columns = {"y": labels, "p": scores, "weight": np.where(labels, 1.0, scenario.negative_weight)}
    return pl.DataFrame(columns | {"cluster": clusters, "site": np.arange(row_count) // rows_per_segment})


def compute_true_values(scenario):
    scores = scenario.population_scores
    return {
        "brier": np.mean(scores * (1 - scores)),
        "log_loss": -np.mean(scores * np.log(scores) + (1 - scores) * np.log1p(-scores)),
        "net_benefit": np.mean((scores >= THRESHOLD) * (scores - (1 - scores) * THRESHOLD / (1 - THRESHOLD))),
        "ece": 0,
        "oe_ratio": 1,
        "calibration_slope": 1,
        "calibration_intercept": 0,
        "spiegelhalter_z": 0,
    }


def list_gates(true_values):
    """Return gates whose bounds equal the true values, which is the hardest case."""
    bounds = true_values | {f"{name}_change": 0 for name in true_values}
    gates = [{"metric": name, side: float(bound)} for name, bound in bounds.items() for side in ("min", "max")]
    gates = [gate for gate in gates if gate != {"metric": "ece", "min": 0}]
    gates += [{"metric": "psi", "max": 0.0}, {"metric": "calibration_p", "min": LEVEL}]
    return [gate | {"name": f"gate {index}", "over": "segments", "min_rows": 0} for index, gate in enumerate(gates)]


def run_scenario(scenario, random):
    columns = {"label": "y", "score": "p"}
    if scenario.negative_weight > 1:
        columns["weight"] = "weight"
    if scenario.cluster_size > 1:
        columns["cluster"] = "cluster"
    config = {
        "datasets": {"baseline": "baseline.parquet", "current": "current.parquet"},
        "baseline": "baseline",
        "columns": columns,
        "segments": ["site"],
        "curves": 10,
        "policy": {"positive_class": True, "threshold": THRESHOLD, "gates": list_gates(compute_true_values(scenario))},
    }
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sample_rows(scenario, scenario.rows, random).write_parquet(directory / "current.parquet")
        sample_rows(scenario, scenario.baseline_rows, random).write_parquet(directory / "baseline.parquet")
        (directory / "config.yaml").write_text(yaml.safe_dump(config))
        return rocreport.run(directory / "config.yaml", formats=[])


def summarize_result(scenario, result):
    """Return, by metric, the share of failing runs under its worse bound, and the coverage where it has intervals."""
    run_index = pl.col("segment").cast(pl.Int64) // SEGMENTS_PER_RUN
    is_beyond = pl.when(side="max").then(pl.col("value") > pl.col("bound")).otherwise(pl.col("value") < pl.col("bound"))
    # Holm's procedure rejects something exactly when Bonferroni's does.
    p_value = pl.col("p_unadjusted")
    has_failure = (is_beyond & (p_value * p_value.count() <= LEVEL)).any()
    runs = result.gates.group_by("metric", "side", run_index).agg(has_failure=has_failure)
    rates = runs.group_by("metric", "side").agg(pl.col("has_failure").mean())
    failure_rates = dict(rates.group_by("metric").agg(pl.col("has_failure").max()).iter_rows())
    segments = result.metrics.filter(dataset="current", segment_by="site").drop_nulls("lower")
    summary = {}
    for name, true_value in compute_true_values(scenario).items():
        intervals = segments.filter(metric=name)
        summary[name] = f"{failure_rates[name]:.0%}"
        if intervals.height:
            coverage = ((intervals["lower"] <= true_value) & (intervals["upper"] >= true_value)).mean()
            summary[name] += f" ({coverage:.0%})"
    summary |= {name: f"{failure_rates[name]:.0%}" for name in ("calibration_p", "psi")}
    changes = [rate for name, rate in failure_rates.items() if name.endswith("_change")]
    return summary | {"worst change": f"{max(changes, default=0):.0%}"}


def main():
    random = np.random.default_rng(0)
    summaries = [summarize_result(scenario, run_scenario(scenario, random)) for scenario in SCENARIOS]
    print("Healthy runs of 100 segments that fail (coverage of the 95% interval)\n")
    print("| `metric` | " + " | ".join(scenario.name for scenario in SCENARIOS) + " |")
    print("|---" * (len(SCENARIOS) + 1) + "|")
    for name in summaries[0]:
        print(f"| `{name}` | " + " | ".join(summary[name] for summary in summaries) + " |")
