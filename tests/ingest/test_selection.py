"""Which rows are kept, and how the others are counted."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from rocreport.config.data import Windows
from rocreport.dataset import EPOCH, NO_DAY, UNLABELLED, LabelStatus, Role
from rocreport.errors import ConfigError, DataError
from tests.ingest.support import AS_OF, capture_data_error, decode_chunk, ingest_rows, load_frames, make_small_executor

MONTHLY_ROWS = {"y": [1, 0] * 3, "p": np.linspace(0.1, 0.6, 6), "t": [date(2026, month, 1) for month in range(1, 7)]}
TIME_COLUMN = {"columns": {"time": "t"}}
EXECUTORS = [None, make_small_executor(600)]


def count_days(day):
    return (day - EPOCH).days


def test_a_period_includes_both_its_ends():
    rows = ingest_rows(MONTHLY_ROWS, {"period": {"from": "2026-02-01", "to": "2026-04-01"}}, **TIME_COLUMN)
    assert (len(rows["score"]), rows.summary.excluded) == (3, {"outside the period": 3})
    assert (rows.summary.first_row_date, rows.summary.last_row_date) == (date(2026, 2, 1), date(2026, 4, 1))
    assert rows.dataset.excluded is None


def test_an_unusable_period_is_rejected():
    assert "outside the period (6)" in capture_data_error(MONTHLY_ROWS, {"period": {"to": "2020-01-01"}}, **TIME_COLUMN)
    with pytest.raises(ConfigError, match="`from` is after `to`"):
        ingest_rows(MONTHLY_ROWS, {"period": {"from": "2026-02-01", "to": "2026-01-01"}}, **TIME_COLUMN)
    with pytest.raises(ConfigError, match=r"needs `columns\.time`"):
        ingest_rows(MONTHLY_ROWS, {"period": {"from": "2026-02-01"}})


def test_the_maximum_age_is_measured_from_the_end_of_the_period():
    options = TIME_COLUMN | {"expect": {"max_age_days": 5}}
    assert len(ingest_rows(MONTHLY_ROWS, {"period": {"to": "2026-02-06"}}, **options)["score"]) == 2
    assert "6 days before `period.to`" in capture_data_error(MONTHLY_ROWS, {"period": {"to": "2026-02-07"}}, **options)


def test_the_last_windows_limit_only_the_gated_datasets():
    frames = {"reference": MONTHLY_ROWS, "current": MONTHLY_ROWS, "ended": MONTHLY_ROWS}
    sources = {"ended": {"period": {"to": "2026-03-15"}}}
    datasets = load_frames(frames, sources, baseline="reference", windows={"every": "month", "last": 2}, **TIME_COLUMN)
    assert len(datasets["reference"]["window"]) == 6
    assert datasets["current"]["window"] == ["2026-05", "2026-06"]
    assert datasets["current"].summary.excluded == {"before the windows that are judged": 4}
    assert datasets["ended"]["window"] == ["2026-02", "2026-03"]


@pytest.mark.parametrize("every", ["day", "week", "month", "quarter", "year"])
def test_a_window_start_agrees_with_the_window_names(every):
    windows = Windows(every=every)
    for day in (date(2026, 1, 1), date(2024, 2, 29), date(2026, 12, 31)):
        start = windows.get_window_start(day, 2)
        names = {windows.get_window_name(start + timedelta(offset)) for offset in range((day - start).days + 1)}
        assert len(names) == 3
        assert windows.get_window_name(start - timedelta(1)) not in names


@pytest.mark.parametrize("executor", EXECUTORS)
def test_excluded_rows_are_counted_by_reason_label_segment_and_window(executor):
    rng = np.random.default_rng(1)
    records = [
        {
            "y": [1, 0, None][rng.integers(3)],
            "p": None if month == 6 or region == "west" or rng.random() < 0.2 else 0.5,
            "t": date(2026, month, 1),
            "g": region,
            "n": int(rng.integers(1, 4)),
        }
        for month in range(1, 7)
        for region in ("east", "west", None) * 4
    ]
    options = {"columns": {"time": "t", "count": "n"}, "segments": "g", "windows": "month", "executor": executor}
    rows = ingest_rows(records, {"missing": "exclude"}, **options)
    expected = Counter()
    for row in records:
        if row["y"] is None or row["p"] is None:
            reason, label = ("no_label", UNLABELLED) if row["y"] is None else ("no_score", row["y"])
            expected[reason, label, row["g"] or "(missing)", f"{row['t']:%Y-%m}"] += row["n"]
    excluded = decode_chunk(rows.dataset.excluded, rows.dataset)
    reasons = [rows.dataset.exclusion_reasons[index].code for index in excluded["exclusion_reason"]]
    keys = zip(reasons, excluded["label"], excluded["g"], excluded["window"], strict=True)
    assert dict(zip(keys, excluded["count"], strict=True)) == expected
    assert (rows.get_categories("window")[-1], rows.summary.last_row_date) == ("2026-06", date(2026, 6, 1))
    assert rows.summary.excluded_labels == Counter(
        str(row["y"]) for row in records if row["y"] is not None and not row["p"]
    )


def test_an_excluded_row_without_a_time_has_no_day():
    data = {"y": [1, 0], "p": 0.5, "t": [AS_OF, None]}
    rows = ingest_rows(data, {"missing": "exclude"}, windows="month", **TIME_COLUMN)
    assert rows.dataset.excluded.arrays[Role.TIME].tolist() == [NO_DAY]


@pytest.mark.parametrize("executor", EXECUTORS)
def test_late_labels_give_each_row_a_status_and_each_unused_label_a_reason(write_file, executor):
    scores = write_file(
        "id,p,t,split\n"
        "matched,0.5,2026-01-01,a\nblank,0.5,2026-01-02,a\nunmatched,0.5,2026-01-03,a\nimmature,0.5,2026-06-20,a\n"
        "future,0.5,2026-07-01,a\nother,0.5,2026-01-01,b\nunscored,,2026-01-01,a\n"
    )
    identifiers = ["matched", "immature", "future", "other", "unscored", "unknown"]
    labels = "".join(f"{identifier},1,2026-06-25\n" for identifier in identifiers)
    write_file(f"id,y,on\n{labels}blank,,\nmatched,1,2026-02-01\n", "labels.csv")
    label_source = {"path": "labels.csv", "unmatched": "negative", "known_at": "on", "maturity_days": 30}
    source = {"labels": label_source, "missing": "exclude", "where": {"split": "a"}}
    rows = ingest_rows(scores, source, columns={"id": "id", "time": "t"}, executor=executor)
    assert rows["label_status"] == list(LabelStatus)
    assert rows["label"] == [1, UNLABELLED, 0, UNLABELLED]
    assert rows["reported_label"] == [1, UNLABELLED, UNLABELLED, 1]
    assert rows["known_at"] == [count_days(date(2026, 2, 1)), NO_DAY, NO_DAY, count_days(date(2026, 6, 25))]
    assert rows.summary.unused_labels == {
        "has no scored row": 1,
        "its row is left out": 1,
        "its row is not mature yet": 1,
        "its row is not selected": 1,
        "its row was scored after the as-of date": 1,
        "repeats another label": 1,
    }
    assert (rows.dataset.excluded.label.tolist(), rows.summary.excluded_labels) == ([1], {"1": 1})
    assert rows.summary.last_labelled_row_date == date(2026, 6, 20)
    assert (rows.summary.last_label_known_date, rows.dataset.last_mature_day) == (date(2026, 6, 25), date(2026, 5, 31))


@pytest.mark.parametrize("executor", EXECUTORS)
def test_identical_rows_can_be_excluded_across_files(write_file, tmp_path, executor):
    write_file(pl.DataFrame({"id": [1, 2], "y": [1, 0], "p": [0.9, 0.2]}), "a.parquet")
    write_file("id,y,p\n2,0,0.20\nx,0,0.3\n2,0,0.2\n", "b.csv")
    source = {"path": "*", "duplicates": "exclude"}
    options = {"directory": tmp_path, "columns": {"id": "id"}, "executor": executor}
    rows = ingest_rows(None, source, **options)
    assert (rows["score"], rows.summary.excluded) == ([0.9, 0.2, 0.3], {"repeats another row": 2})
    write_file("id,y,p\n1,0,0.9\n", "c.csv")
    assert "(a.parquet row 1, c.csv line 2). Their other values differ" in capture_data_error(None, source, **options)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_dataset_with_the_baselines_rows_is_rejected_in_any_order(executor):
    baseline = pl.DataFrame({"y": [1, 0] * 20, "p": np.linspace(0, 1, 40), "g": ["a", "b", "c", "d"] * 10})
    options = {"baseline": "old", "segments": "g", "executor": executor}
    with pytest.raises(DataError, match="it has the same rows as the baseline `old`"):
        load_frames({"old": baseline, "new": baseline.reverse()}, **options)
    for column in baseline.columns:
        assert load_frames({"old": baseline, "new": baseline.with_columns(pl.col(column).reverse())}, **options)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_ids_that_the_baseline_also_has_are_counted(executor):
    frames = {
        "old": {"y": 1, "p": 0.5, "id": range(20)},
        "new": {"y": 0, "p": 0.5, "id": [*map(str, range(17, 30)), "x"]},
    }
    datasets = load_frames(frames, baseline="old", columns={"id": "id"}, executor=executor)
    assert [rows.dataset.shared_id_count for rows in datasets.values()] == [0, 3]
