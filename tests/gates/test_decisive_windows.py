"""Every window sets the verdict of some run, and a due window never hands the verdict to an older one."""

from datetime import date, timedelta

import polars as pl
import pytest

from rocreport.config.data import Windows
from rocreport.config.window_calendar import parse_window_name
from tests.gates.builders import (
    AUC_GATE,
    get_decisive_windows,
    get_message,
    get_problems,
    invert_scores,
    make_orders,
    run_monitoring,
    select_days,
)

ORDERS = make_orders()
WEEKDAY_ORDERS = ORDERS.filter(pl.col("t").dt.weekday() <= 5)
HISTORY = {"history": "history"}


@pytest.mark.parametrize("every", ["day", "week", "month", "quarter", "year"])
def test_a_window_covers_exactly_the_days_that_have_its_name(every):
    windows = Windows(every=every)
    for day in (date(2023, 12, 25) + timedelta(offset) for offset in range(400)):
        name = windows.get_window_name(day)
        days = parse_window_name(name)
        edges = [days.start - timedelta(1), days.start, days.end, days.end + timedelta(1)]
        assert [windows.get_window_name(edge) == name for edge in edges] == [False, True, True, False]


@pytest.mark.parametrize("history", [{}, HISTORY])
def test_the_end_of_a_month_is_judged_once_its_labels_are_due(tmp_path, history):
    orders = invert_scores(make_orders("2025-07-01", "2026-09-03"), select_days("2026-06-20", "2026-06-30"))
    labels = (orders, {"unmatched": "exclude", "maturity_days": 45})
    results = [run_monitoring(tmp_path, orders, f"2026-0{month}-03", labels=labels, **history) for month in (7, 8, 9)]
    assert [result.verdict for result in results] == ["pass", "pass", "fail"]
    (check,) = results[2].summary.checks
    assert (check.window, check.failing_since) == ("2026-06", date(2026, 6, 1))
    assert (results[2].summary.period.latest_window, get_decisive_windows(results[2])) == (
        "2026-06",
        ["2026-06", "2026-07"],
    )


def test_a_week_between_two_runs_is_decisive_with_a_history_and_listed_without(tmp_path):
    orders = invert_scores(ORDERS, pl.col("t").dt.week() == 24)
    results = [run_monitoring(tmp_path, orders, day, windows="week", **HISTORY) for day in ("2026-05-31", "2026-06-30")]
    assert [result.verdict for result in results] == ["pass", "fail"]
    assert get_decisive_windows(results[1]) == [f"2026-W{week}" for week in range(23, 28)]
    alone = run_monitoring(tmp_path, orders, windows="week").summary
    assert (alone.verdict, [failure.windows for failure in alone.earlier_failures]) == ("pass", [("2026-W24",)])


def test_a_restated_window_is_decisive_again_and_a_truncated_one_is_not(tmp_path):
    run_monitoring(tmp_path, ORDERS, "2026-05-31", **HISTORY)
    restated = invert_scores(ORDERS, select_days("2026-03-01", "2026-03-12")).filter(select_days("2026-01-31"))
    result = run_monitoring(tmp_path, restated, **HISTORY)
    assert (result.verdict, get_decisive_windows(result)) == ("fail", ["2026-03", "2026-06"])


@pytest.mark.parametrize("unmatched", ["exclude", "negative"])
def test_a_dead_label_feed_is_undetermined_and_names_the_last_label(tmp_path, unmatched):
    reported = ORDERS.filter(~select_days("2026-04-01"), (pl.col("y") == 1) | (unmatched == "exclude"))
    labels = (reported, {"unmatched": unmatched, "maturity_days": 7})
    result = run_monitoring(tmp_path, ORDERS, labels=labels, gates=[AUC_GATE | {"min": 0.7}])
    assert result.summary.exit_code == 5
    assert get_problems(result)["unjudged_window"] == "undetermined"
    assert "The newest row with a label is from 2026-03-31." in get_message(result, "unjudged_window")
    assert result.summary.period.label_age_days == 91
    assert result.summary.period.latest_window == "2026-03"


def test_a_window_without_positives_only_warns_if_chance_explains_it(tmp_path):
    def run_with_positives(every_nth_row):
        is_positive = (pl.col("id") % every_nth_row == 0) & ~select_days("2026-06-22")
        orders = ORDERS.with_columns(y=is_positive.cast(int), s=pl.when(is_positive).then(0.999).otherwise("s"))
        return run_monitoring(tmp_path, orders, "2026-06-28", windows="week")

    assert (run_with_positives(100).verdict, run_with_positives(5).verdict) == ("warn", "undetermined")


def test_the_first_days_of_a_window_may_have_no_positives(tmp_path):
    orders = ORDERS.with_columns(y=pl.when(select_days("2026-06-01") | (pl.col("id") % 10 > 0)).then(0).otherwise("y"))
    result = run_monitoring(tmp_path, orders, "2026-06-01", gates=[AUC_GATE | {"min": 0.6}])
    assert (result.verdict, get_decisive_windows(result)) == ("pass", ["2026-05", "2026-06"])


def test_a_weekend_hands_the_verdict_to_friday_but_an_outage_does_not(tmp_path):
    def run_daily(orders, as_of):
        labels = (orders, {"unmatched": "exclude", "maturity_days": 7})
        return run_monitoring(tmp_path, orders, as_of, windows="day", labels=labels, gates=[AUC_GATE | {"min": 0.5}])

    sunday = run_daily(WEEKDAY_ORDERS, "2026-06-28")
    assert (sunday.verdict, get_decisive_windows(sunday)) == ("pass", ["2026-06-19"])
    holiday = run_daily(WEEKDAY_ORDERS.filter(~select_days("2026-06-17", "2026-06-17")), "2026-06-24")
    outage = run_daily(WEEKDAY_ORDERS.filter(~select_days("2026-06-15", "2026-06-18")), "2026-06-24")
    assert (holiday.verdict, outage.verdict) == ("warn", "undetermined")


def test_the_day_of_the_run_is_incomplete(tmp_path):
    today = date.today()  # noqa: DTZ011
    orders = make_orders(str(today - timedelta(30)), str(today), 100).filter(
        (pl.col("t") < today) | (pl.col("id") % 10 == 0)
    )
    gates = [{"metric": "scored_rows", "min": 80}]
    result = run_monitoring(tmp_path, orders, None, windows="day", gates=gates)
    assert (result.verdict, get_decisive_windows(result)) == ("pass", [str(today - timedelta(1)), str(today)])
    assert get_decisive_windows(run_monitoring(tmp_path, orders, "yesterday", windows="day")) == [
        str(today - timedelta(1))
    ]
    assert run_monitoring(tmp_path, orders, "End-of-last-month").summary.as_of == today.replace(day=1) - timedelta(1)


@pytest.mark.parametrize(
    ("gate", "verdict", "bound"),
    [({"min": 500}, "pass", 283.3), ({"min": 900}, "fail", 510), ({"max": 650}, "pass", 368.3)],
)
def test_a_count_gate_is_prorated_in_an_incomplete_window(tmp_path, gate, verdict, bound):
    result = run_monitoring(
        tmp_path, ORDERS, "2026-06-17", gates=[{"metric": "scored_rows", "period": "window"} | gate]
    )
    june = result.gates.filter(window="2026-06")
    assert (result.verdict, june.select("outcome", "value", "bound").row(0)) == (verdict, (verdict, 340, bound))


def test_a_gate_can_judge_windows_or_the_dataset_alone(tmp_path):
    orders = invert_scores(ORDERS, select_days("2026-01-01", "2026-03-31"))
    verdicts = [
        run_monitoring(tmp_path, orders, gates=[AUC_GATE | {"period": p}]).verdict for p in ("window", "dataset")
    ]
    assert verdicts == ["pass", "fail"]


def test_a_window_gate_is_undetermined_until_a_window_is_due(tmp_path):
    labels = (ORDERS, {"unmatched": "exclude", "maturity_days": 45})
    result = run_monitoring(tmp_path, ORDERS, "2026-01-31", labels=labels, gates=[AUC_GATE | {"period": "window"}])
    assert (result.verdict, "no window is due yet" in get_message(result, "unjudged_groups")) == ("undetermined", True)


def test_rows_that_no_run_can_judge_are_reported(tmp_path):
    truncated = run_monitoring(tmp_path, ORDERS, "2026-06-10", windows={"every": "month", "last": 1})
    assert "windows.last leaves out the one before it" in get_message(truncated, "unjudged_window")

    def run_extract(month, **config):
        orders = ORDERS.filter(pl.col("t").dt.month() == month)
        return run_monitoring(tmp_path, orders, str(orders["t"].max()), **HISTORY, **config)

    assert [run_extract(month).verdict for month in (1, 2)] == ["pass", "pass"]
    assert "between 2026-03-01 and 2026-03-31" in get_message(run_extract(4), "unjudged_window")
    labels = (ORDERS, {"unmatched": "exclude", "maturity_days": 10})
    assert "200 rows from 2026-04-21 to 2026-04-30" in get_message(run_extract(5, labels=labels), "unjudged_window")


def test_a_count_is_not_judged_on_weekends_or_before_its_labels_are_due(tmp_path):
    labels = (WEEKDAY_ORDERS, {"unmatched": "exclude", "maturity_days": 7})
    result = run_monitoring(
        tmp_path, WEEKDAY_ORDERS, windows="day", labels=labels, gates=[{"metric": "rows", "min": 15}]
    )
    assert (result.verdict, result.summary.earlier_failures) == ("pass", ())
    assert result.summary.period.latest_window == "2026-06-23"
