"""A year of scheduled runs on synthetic orders: how often healthy data raises an alarm, and whether incidents do.

Volume has closed or quiet weekends, a seasonal swing of 30% and a daily noise of 10%. Each incident starts on a random
day. An oracle that knows that day and the true rates decides which run is the first that could know of it.
"""

import itertools
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from rocreport.api.pipeline import compute_result
from rocreport.api.prior_runs import load_prior_runs
from rocreport.config import build_config
from rocreport.planning import build_run_plan

FIRST_DAY = date(2025, 1, 1)
WARM_UP_DAYS, YEAR_DAYS, TAIL_DAYS = 120, 365, 150
"""Runs start after the warm-up. The tail lets an incident late in the year become known."""
REGION_SHARES = {"east": 0.5, "north": 0.3, "west": 0.2}
DAILY_NOISE = 0.1
MIN_AUC = 0.7
ORACLE_LEVEL = 1e-6
WINDOW_DAYS = {"day": 1, "week": 7, "month": 31}
INCIDENTS = ["inverted scores", "dead label feed", "halved label feed", "lost segment", "null scores", "stale extract"]


@dataclass(frozen=True)
class Scenario:
    windows: str
    schedule: str
    maturity_days: int
    unmatched: str
    """`negative` for a feed of positives only, `exclude` for a feed of all outcomes."""
    weekend_volume: float
    positive_rate: float
    has_history: bool
    daily_rows: int = 150

    def list_run_days(self, day_count):
        days = [FIRST_DAY + timedelta(index) for index in range(WARM_UP_DAYS, WARM_UP_DAYS + day_count)]
        schedules = {
            "daily": lambda _: True,
            "weekly": lambda day: day.weekday() == 1,
            "monthly": lambda day: day.day == 3,
        }
        return list(filter(schedules[self.schedule], days))


SCENARIOS = [
    Scenario("day", "daily", 7, "exclude", 0.0, 0.05, has_history=True),
    Scenario("day", "weekly", 0, "negative", 0.4, 0.1, has_history=True),
    Scenario("day", "monthly", 30, "exclude", 0.0, 0.05, has_history=True),
    Scenario("week", "daily", 14, "negative", 0.3, 0.01, has_history=False),
    Scenario("week", "weekly", 0, "exclude", 0.0, 0.01, has_history=True),
    Scenario("week", "monthly", 45, "negative", 0.3, 0.02, has_history=True),
    Scenario("month", "weekly", 30, "negative", 0.0, 0.005, has_history=False),
    Scenario("month", "weekly", 7, "exclude", 0.3, 0.005, has_history=True),
    Scenario("month", "monthly", 45, "exclude", 0.0, 0.005, has_history=False),
    Scenario("month", "monthly", 0, "negative", 0.3, 0.02, has_history=True),
]


def generate_orders(scenario, generator):
    """Return healthy rows with a true AUC of 0.9. One score in 200 is null, and no label comes after maturity."""
    offsets = np.arange(WARM_UP_DAYS + YEAR_DAYS + TAIL_DAYS)
    is_weekend = (offsets + FIRST_DAY.weekday()) % 7 >= 5
    season = 1 + 0.3 * np.sin(2 * np.pi * (offsets / 365 + generator.random()))
    means = scenario.daily_rows * season * np.where(is_weekend, scenario.weekend_volume, 1)
    row_offsets = np.repeat(offsets, generator.poisson(means * generator.lognormal(0, DAILY_NOISE, offsets.size)))
    size = row_offsets.size
    labels = generator.random(size) < scenario.positive_rate
    scores = stats.norm.cdf(generator.normal(size=size) + np.sqrt(2) * stats.norm.ppf(0.9) * labels - 1.5)
    days = np.datetime64(FIRST_DAY) + row_offsets.astype("timedelta64[D]")
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "day": days,
            "region": generator.choice(list(REGION_SHARES), size, p=list(REGION_SHARES.values())),
            "score": pl.Series(np.where(generator.random(size) < 0.005, np.nan, scores), nan_to_null=True),
            "label": labels.astype(np.int8),
            "known_on": days + generator.integers(0, scenario.maturity_days + 1, size).astype("timedelta64[D]"),
            "is_reported": labels if scenario.unmatched == "negative" else np.ones(size, bool),
            "draw": generator.random(size),
        }
    )


def inject_incident(orders, incident, onset):
    is_affected, score = pl.col("day") >= onset, pl.col("score")
    match incident:
        case "inverted scores":
            return orders.with_columns(score=pl.when(is_affected).then(1 - score).otherwise(score))
        case "dead label feed":
            return orders.with_columns(pl.col("is_reported") & ~is_affected)
        case "halved label feed":
            return orders.with_columns(pl.col("is_reported") & ~(is_affected & (pl.col("draw") < 0.5)))
        case "lost segment":
            return orders.filter(~(is_affected & (pl.col("region") == "west")))
        case "null scores":
            return orders.with_columns(score=pl.when(~is_affected).then(score))
    return orders.filter(~is_affected)


def could_know(scenario, healthy, damaged, incident, onset, as_of):
    """Return whether the rows that are due by `as_of` prove the incident, given `onset` and the true rates."""
    needs_labels = incident in ("inverted scores", "dead label feed", "halved label feed")
    due_day = as_of - timedelta(scenario.maturity_days * needs_labels)
    is_affected = pl.col("day").is_between(onset, due_day)
    row_count, received = healthy.filter(is_affected).height, damaged.filter(is_affected)
    if incident == "stale extract":
        # A lag of up to one window is normal, and a run may come before its own day's rows.
        age = (as_of - damaged["day"].max()).days
        return age > WINDOW_DAYS[scenario.windows] and healthy.filter(is_affected, pl.col("day") < as_of).height > 0
    if incident == "inverted scores":
        # The gate is a bound on a window's AUC, so the evidence is the latest window's due rows.
        due = damaged.filter(pl.col("day") <= due_day).drop_nulls("score")
        window = pl.col("day").dt.truncate({"day": "1d", "week": "1w", "month": "1mo"}[scenario.windows])
        latest = due.filter(window == window.max())
        positives, negatives = (latest.filter(label=label)["score"] for label in (1, 0))
        if due_day < onset or positives.is_empty() or negatives.is_empty():
            return False
        return stats.mannwhitneyu(positives, negatives).statistic / (len(positives) * len(negatives)) < MIN_AUC
    if incident == "lost segment":
        count, rate = 0, REGION_SHARES["west"]
    elif incident == "null scores":
        count, rate = 0, 0.995
    else:
        count, rate = (
            received["is_reported"].sum(),
            scenario.positive_rate if scenario.unmatched == "negative" else 0.99,
        )
    return stats.binom.cdf(count, row_count, rate) < ORACLE_LEVEL


def write_job(directory, scenario, orders):
    directory.mkdir()
    orders.select("id", "day", "region", "score").write_parquet(directory / "scores.parquet")
    orders.filter("is_reported").select("id", "label", "known_on").write_parquet(directory / "labels.parquet")
    labels = {"unmatched": scenario.unmatched, "known_at": "known_on", "maturity_days": scenario.maturity_days}
    dataset = {"missing": "exclude", "labels": {"path": str(directory / "labels.parquet"), **labels}}
    config = {
        "datasets": {"live": {"path": str(directory / "scores.parquet"), **dataset}},
        "columns": {"label": "label", "score": "score", "id": "id", "time": "day"},
        "segments": ["region"],
        "windows": {"every": scenario.windows, "last": {"day": 90, "week": 26, "month": 12}[scenario.windows]},
        "history": str(directory / "history") if scenario.has_history else None,
        "policy": {"positive_class": 1, "gates": [{"metric": "roc_auc", "min": MIN_AUC, "evidence": "significant"}]},
        "report": {"model": {"name": "orders"}},
    }
    return build_config(config)


def run_job(config, as_of):
    """Run the product's pipeline for the metrics that the checks read, and append the result to the history."""
    plan = build_run_plan(config, as_of, ["rows", "scored_rows", "positives"])
    prior_runs = load_prior_runs(plan)
    result = compute_result(plan, prior_runs)
    if prior_runs.history:
        prior_runs.history.runs_directory.mkdir(parents=True, exist_ok=True)
        prior_runs.history.append_run(result)
    return result


def classify_checks(result):
    """Return the kinds of check that did not pass: `gate`, `health`, or `chance` for a window without a positive."""
    return {
        "chance" if (check.name, check.outcome) == ("unjudged_window", "warn") else check.kind
        for check in result.summary.checks
        if (check.kind, check.outcome) != ("gate", "undetermined")
    }


def play_incident(directory, scenario, healthy, incident, onset):
    """Return whether the first run that could know of `incident` reports it, or None if no run could.

    The healthy year in `directory / "healthy"` supplies the history up to `onset`.
    """
    damaged = inject_incident(healthy, incident, onset)
    run_days = [day for day in scenario.list_run_days(YEAR_DAYS + TAIL_DAYS) if day >= onset]
    first_day = next((day for day in run_days if could_know(scenario, healthy, damaged, incident, onset, day)), None)
    if first_day is None:
        return None
    job_directory = directory / f"{incident} {onset}"
    config = write_job(job_directory, scenario, damaged)
    if scenario.has_history:
        (job_directory / "history/runs").mkdir(parents=True)
        for run in (directory / "healthy/history/runs").iterdir():
            if run.name < onset.isoformat():
                (job_directory / "history/runs" / run.name).symlink_to(run)
        for day in itertools.takewhile(lambda day: day < first_day, run_days):
            run_job(config, day)
    result = run_job(config, first_day)
    # A warning that has another cause does not count.
    expected_kind = "gate" if incident == "inverted scores" else "health"
    return result.verdict != "pass" and expected_kind in classify_checks(result)


def play_year(scenario, seed, *, day_count=YEAR_DAYS, incidents=INCIDENTS):
    """Return the counts of healthy runs, of their alarms by kind, and of the incidents that were known and reported."""
    generator, counts = np.random.default_rng(seed), Counter()
    healthy = generate_orders(scenario, generator)
    with tempfile.TemporaryDirectory() as name:
        config = write_job(Path(name, "healthy"), scenario, healthy)
        for day in scenario.list_run_days(day_count):
            counts.update(["runs", *classify_checks(run_job(config, day))])
        for incident in incidents:
            onset = FIRST_DAY + timedelta(int(WARM_UP_DAYS + generator.integers(day_count)))
            is_reported = play_incident(Path(name), scenario, healthy, incident, onset)
            counts.update(knowable=is_reported is not None, reported=bool(is_reported))
            if is_reported is False:
                print(f"  MISSED: {incident} from {onset} in {scenario}, seed {seed}")
    return counts


def format_counts(counts):
    return (
        f"{counts['runs']:5} healthy runs: {counts['health'] / counts['runs']:5.1%} data-health alarms, "
        f"{counts['chance'] / counts['runs']:5.1%} with a window that has no positive; "
        f"{counts['reported']} of {counts['knowable']} incidents reported"
    )


def main():
    print("Monitoring: windows, schedule, maturity in days, label feed, positive rate")
    total = Counter()
    for seed, scenario in enumerate(SCENARIOS):
        total.update(counts := play_year(scenario, seed))
        feed = "positives" if scenario.unmatched == "negative" else "all"
        name = f"{scenario.windows:6}{scenario.schedule:8}{scenario.maturity_days:3} {feed:10}"
        print(f"  {name}{scenario.positive_rate:5.1%} {format_counts(counts)}", flush=True)
    print(f"  {'all':33} {format_counts(total)}")
