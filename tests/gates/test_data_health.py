"""The default checks report lost rows and labels, and stay quiet on healthy data."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from benchmarks.simulations import monitoring
from rocreport.stats.count_series import CountSeries, DeclineRule
from tests.builders import get_metric_values
from tests.gates.builders import AUC_GATE, get_message, get_problems, make_orders, run_monitoring, select_days

ORDERS = make_orders()
REFERENCE = make_orders("2025-01-01", "2025-06-30", seed=1).with_columns(pl.col("id") + 10_000)
JUNE, IS_ODD = select_days("2026-06-01"), pl.col("id") // 2 % 2 == 1
EXCLUDE = {"missing": "exclude"}
HISTORY = {"history": "history"}
NO_TIME = {"windows": None, "columns": {"label": "y", "score": "s", "id": "id"}}


def set_null(column, condition, orders=ORDERS):
    return orders.with_columns(pl.when(~condition).then(column))


def test_healthy_data_passes_every_check(tmp_path):
    labels = (ORDERS, {"unmatched": "exclude", "maturity_days": 7})
    orders = set_null("s", pl.col("id") % 101 == 0).filter(pl.col("t").dt.weekday() <= 5)
    result = run_monitoring(tmp_path, orders, labels=labels, dataset=EXCLUDE, segments=["region"], reference=REFERENCE)
    assert (result.verdict, result.summary.checks, set(result.health["outcome"])) == ("pass", (), {"pass"})
    assert result.health.height == 7


@pytest.mark.parametrize(
    "lost",
    [JUNE & IS_ODD, select_days("2026-06-16"), select_days("2026-06-01", "2026-06-15")],
    ids=["any", "late", "early"],
)
def test_half_of_a_months_rows_are_missing(tmp_path, lost):
    result = run_monitoring(tmp_path, ORDERS.filter(~lost))
    assert (result.verdict, get_problems(result)) == ("warn", {"volume_ratio": "warn"})
    assert get_metric_values(result, window="2026-06")["volume_ratio"] == 0.5


def test_rows_that_are_dated_in_monthly_batches_are_compared_by_window(tmp_path):
    batches = ORDERS.with_columns(pl.col("t").dt.month_end())
    assert run_monitoring(tmp_path, batches, "2026-07-20").verdict == "pass"
    assert get_problems(run_monitoring(tmp_path, batches.filter(~(JUNE & IS_ODD)))) == {"volume_ratio": "warn"}


@pytest.mark.parametrize(("lost", "verdict"), [(JUNE, "undetermined"), (select_days("2026-06-29"), "warn")])
def test_null_scores(tmp_path, lost, verdict):
    result = run_monitoring(tmp_path, set_null("s", lost), dataset=EXCLUDE)
    assert (result.verdict, get_problems(result)["excluded_rate"]) == (verdict, "warn")


def test_exclusions_that_fall_on_one_class(tmp_path):
    orders = set_null("s", (pl.col("y") == 1) & (pl.col("id") % 100 < 53))
    result = run_monitoring(tmp_path, orders, dataset=EXCLUDE, **NO_TIME)
    rate = orders.filter(y=1)["s"].is_null().mean()
    assert (result.verdict, get_problems(result)) == ("warn", {"uneven_exclusions": "warn"})
    assert f"{rate:.0%} of the positives but 0% of the negatives" in get_message(result, "uneven_exclusions")
    values = get_metric_values(result)
    assert (values["excluded_positive_rate"], values["excluded_negative_rate"]) == (pytest.approx(rate), 0)


@pytest.mark.parametrize(
    ("lost", "outcome", "since"),
    [
        (JUNE & (pl.col("id") % 10 < 3), "warn", date(2026, 6, 1)),
        (JUNE & (pl.col("id") % 10 < 7), "undetermined", date(2026, 6, 1)),
        (select_days("2026-06-29"), "warn", date(2026, 6, 29)),
        (select_days("2026-02-10") & (pl.col("id") % 10 < 4), "warn", date(2026, 2, 10)),
    ],
)
def test_labels_thin_out(tmp_path, lost, outcome, since):
    result = run_monitoring(tmp_path, ORDERS, labels=(ORDERS.filter(~lost), {"unmatched": "exclude"}))
    (check,) = result.summary.checks
    assert (result.verdict, check.name, check.failing_since) == (outcome, "label_coverage", since)


@pytest.mark.parametrize("check", ["label_coverage", "excluded_rate", "volume_ratio"])
def test_an_outage_that_has_ended_warns_until_a_run_has_reported_it(tmp_path, check):
    is_lost = select_days("2026-03-01", "2026-03-31") & IS_ODD
    orders, config = {
        "label_coverage": (ORDERS, {"labels": (ORDERS.filter(~is_lost), {"unmatched": "exclude"})}),
        "excluded_rate": (set_null("s", is_lost), {"dataset": EXCLUDE}),
        "volume_ratio": (ORDERS.filter(~is_lost), {}),
    }[check]
    results = [run_monitoring(tmp_path, orders, day, **config, **HISTORY) for day in ("2026-05-31", "2026-06-30")]
    assert [get_problems(result) for result in results] == [{check: "warn"}, {}]


def test_labels_that_begin_late(tmp_path):
    result = run_monitoring(
        tmp_path, ORDERS, labels=(ORDERS.filter(select_days("2026-03-01")), {"unmatched": "exclude"})
    )
    assert get_problems(result) == {"label_coverage": "warn"}


def test_a_segment_that_never_had_a_score_is_not_judged(tmp_path):
    orders = ORDERS.with_columns(region=pl.when(pl.col("id") % 4 == 1).then(pl.lit("north")).otherwise("region"))
    orders, gates = set_null("s", pl.col("region") == "north", orders), [AUC_GATE | {"over": "region"}]
    result = run_monitoring(tmp_path, orders, dataset=EXCLUDE, segments=["region"], gates=gates, **NO_TIME)
    assert "hold 25% of the rows: region = north" in get_message(result, "unjudged_groups")


def test_rows_without_a_time_count_as_excluded(tmp_path):
    result = run_monitoring(tmp_path, set_null("t", (pl.col("y") == 1) & IS_ODD), dataset=EXCLUDE)
    assert get_problems(result) == {"uneven_exclusions": "warn"}


def test_a_feed_of_positives_is_watched_even_if_no_gate_needs_them(tmp_path):
    def run_feed(lost):
        labels = (ORDERS.filter(~lost, y=1), {"unmatched": "negative"})
        gates = [{"metric": "fpr", "max": 0.6}]
        return get_problems(run_monitoring(tmp_path, ORDERS, labels=labels, gates=gates, policy={"threshold": 0.5}))

    assert [run_feed(JUNE & IS_ODD), run_feed(JUNE)] == [{"positive_labels": o} for o in ("warn", "undetermined")]


def test_without_a_time_column_the_baseline_and_the_history_show_what_is_usual(tmp_path):
    def run_share(share, as_of="2026-06-30", orders=ORDERS, **config):
        labels = (orders.filter(pl.col("id") % 10 < 10 * share), {"unmatched": "exclude"})
        return get_problems(run_monitoring(tmp_path, orders, as_of, labels=labels, **NO_TIME, **config))

    warning, undetermined = {"label_coverage": "warn"}, {"label_coverage": "undetermined"}
    assert [run_share(0.7), run_share(0.3)] == [{}, warning]
    assert [run_share(share, reference=REFERENCE) for share in (0.7, 0.3)] == [warning, undetermined]
    assert [run_share(0.9, "2026-06-28", **HISTORY), run_share(0.6, "2026-06-29", **HISTORY)] == [{}, warning]
    assert run_share(0.9, orders=ORDERS.head(900), **HISTORY) == {"volume_ratio": "warn"}


def test_the_history_supplies_the_days_that_a_monthly_extract_lacks(tmp_path):
    def run_extract(month, orders=ORDERS):
        extract = orders.filter(pl.col("t").dt.month() == month)
        return run_monitoring(tmp_path, extract, str(extract["t"].max()), segments=["region"], **HISTORY)

    assert run_extract(5).verdict == "pass"
    problems = get_problems(run_extract(6, ORDERS.filter(region="east")))
    assert problems == {"volume_ratio": "warn", "segment_share": "warn"}


@pytest.mark.parametrize("over", ["overall", "segments"])
@pytest.mark.parametrize("last_day", ["2026-04-30", "2026-06-26"])
def test_a_segment_that_stops_is_named(tmp_path, over, last_day):
    orders = ORDERS.filter((pl.col("region") == "east") | select_days("2026-01-01", last_day))
    result = run_monitoring(
        tmp_path, orders, segments=["region"], reference=REFERENCE, gates=[AUC_GATE | {"over": over}]
    )
    assert result.verdict == "warn"
    assert f"region = west has had no rows since {last_day}" in get_message(result, "segment_share")


def test_a_segment_that_loses_its_labels_is_named(tmp_path):
    orders = ORDERS.with_columns(region=pl.when(pl.col("id") % 20 == 0).then(pl.lit("north")).otherwise("region"))
    labels = (orders.filter(~(JUNE & (pl.col("region") == "north"))), {"unmatched": "exclude"})
    result = run_monitoring(tmp_path, orders, labels=labels, segments=["region"])
    assert [(check.name, check.segment) for check in result.summary.checks] == [("label_coverage", "north")]


def test_segments_that_rest_or_grow_stay_quiet(tmp_path):
    is_open = (pl.col("region") == "east") | (pl.col("t").dt.weekday() <= 5)
    growth = make_orders("2026-06-01", daily_rows=60, seed=2).with_columns(pl.col("id") + 10_000, region=pl.lit("east"))
    orders = pl.concat([ORDERS.filter(is_open), growth])
    assert run_monitoring(tmp_path, orders, "2026-06-28", segments=["region"]).verdict == "pass"


@pytest.mark.parametrize(
    ("as_of", "config", "verdict"),
    [
        ("2026-07-31", {}, "pass"),
        ("2026-08-01", {}, "warn"),
        ("2026-08-01", HISTORY, "undetermined"),
        ("2026-08-01", HISTORY | {"expect": {"max_age_days": 40}}, "pass"),
        ("2026-08-01", {"dataset": {"period": {"to": "2026-06-30"}}}, "pass"),
        ("2026-08-01", {"windows": None}, "pass"),
        ("2026-08-01", {"gates": [{"metric": "data_age_days", "max": 30}]}, "fail"),
    ],
)
def test_stale_data(tmp_path, as_of, config, verdict):
    assert run_monitoring(tmp_path, ORDERS, as_of, **config).verdict == verdict


def test_a_weekend_explains_the_age_on_a_monday_only(tmp_path):
    def run_daily(last_day, as_of):
        orders = ORDERS.filter(pl.col("t").dt.weekday() <= 5, select_days("2026-01-01", last_day))
        return get_problems(run_monitoring(tmp_path, orders, as_of, windows="day"))

    assert [run_daily("2026-06-26", "2026-06-29"), run_daily("2026-06-23", "2026-06-25")] == [
        {},
        {"data_age_days": "warn"},
    ]


def test_a_gate_replaces_the_default_check_and_a_waiver_can_name_it(tmp_path):
    labels = (ORDERS.filter(~(JUNE & (pl.col("id") % 10 < 7))), {"unmatched": "exclude"})

    def run_policy(gates=(), waived=None):
        waivers = (
            [{"gate": waived, "owner": "Data team", "reason": "Migration", "until": "2026-06-30"}] if waived else []
        )
        return run_monitoring(tmp_path, ORDERS, labels=labels, gates=[AUC_GATE, *gates], policy={"waivers": waivers})

    verdicts = [run_policy([{"metric": "label_coverage", "min": bound}]).verdict for bound in (0.25, 0.9)]
    assert verdicts == ["pass", "fail"]
    assert (run_policy(waived="roc_auc").verdict, run_policy(waived="label_coverage").verdict) == (
        "undetermined",
        "warn",
    )


def test_the_metrics_of_every_group_match_a_direct_count(tmp_path):
    orders = set_null("s", pl.col("id") % 7 == 0).with_columns(plan=pl.col("id") % 3, is_reported=pl.col("id") % 5 > 0)
    orders = set_null("s", (pl.col("plan") == 2) & (pl.col("region") == "west"), orders)
    labels = (orders.filter("is_reported"), {"unmatched": "exclude", "maturity_days": 10})
    result = run_monitoring(
        tmp_path, orders, "2026-07-02", labels=labels, dataset=EXCLUDE, segments=[["region", "plan"]]
    )
    for window, period in ((None, orders), ("2026-06", orders.filter(JUNE))):
        rows = period.filter(region="west", plan=1)
        scored = rows.drop_nulls("s")
        expected = {
            "label_coverage": scored.filter(select_days("2026-01-01", "2026-06-22"))["is_reported"].mean(),
            "excluded_rate": rows["s"].is_null().mean(),
            "segment_share": scored.height / period["s"].count(),
            "data_age_days": (date(2026, 6, 30) - scored["t"].max()).days + (0 if window else 2),
        }
        values = get_metric_values(result, segment="west,1", window=window)
        assert {name: values[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("mean", "noise"), [(3, 0), (300, 0.2), (30_000, 0.2)])
def test_noisy_volumes_rarely_show_a_decline(mean, noise):
    generator, rule = np.random.default_rng(0), DeclineRule(0.7, 0.7, 3, 56, 28)
    profile = np.resize([1, 1, 1, 1, 1, 0.2, 0], 120)
    samples = generator.poisson(mean * profile * generator.lognormal(0, noise, (200, 120))).astype(float)
    series = [CountSeries(counts, np.ones(120), is_volume=True) for counts in samples]
    assert sum(any(each.find_declines([(113, 120)], rule, 0.005)) for each in series) <= 4


def test_a_simulated_quarter_is_quiet_and_reports_its_incidents():
    scenario = monitoring.Scenario("week", "monthly", 14, "negative", 0.0, 0.03, has_history=True, daily_rows=60)
    counts = monitoring.play_year(scenario, seed=0, day_count=70)
    assert (counts["health"], counts["knowable"], counts["reported"]) == (0, 6, 6)
