import random
from collections import Counter
from datetime import date, timedelta

import polars as pl
import pytest

from rocreport.dataset import UNLABELLED
from rocreport.errors import ConfigError
from tests.ingest.support import AS_OF, capture_data_error, ingest_rows, make_small_executor

ROWS = "id,p,t\n1,0.9,2026-01-01\n2,0.8,2026-01-01\n3,0.7,2026-05-31\n4,0.6,2026-06-01\n5,0.5,2026-01-01\n"
SECTIONS = {"columns": {"id": "id", "time": "t"}, "positive": "fraud"}


@pytest.fixture
def ingest_with_labels(write_file):
    def ingest_joined(labels, rows=ROWS, ingest=ingest_rows, executor=None, missing="error", **label_options):
        if labels:
            write_file(labels, "labels.csv")
        source = {"labels": {"path": "labels.csv", "unmatched": "negative"} | label_options, "missing": missing}
        return ingest(write_file(rows), source, executor=executor, **SECTIONS)

    return ingest_joined


def test_the_summary_accounts_for_every_row_and_every_label(ingest_with_labels):
    labels = (
        "id,y,on\n1,fraud,2026-06-30\n1,Fraud,2026-02-01\n2,fraud,2026-07-01\n4,fraud,2026-06-02\n9,ok,2026-02-01\n"
    )
    rows = ingest_with_labels(labels, known_at="on", maturity_days=30)
    assert rows["label"] == [1, 0, 0, UNLABELLED, 0]
    assert rows.summary.labels == {"fraud": 1, "(unmatched)": 3}
    assert rows.summary.unlabelled == {"not mature yet": 1}
    assert rows.summary.unused_labels == dict.fromkeys(
        ["has no scored row", "its row is not mature yet", "known only after the as-of date", "repeats another label"],
        1,
    )
    assert [source.name for source in rows.summary.inputs] == ["scores.csv", "labels.csv"]


def test_unmatched_rows_can_stay_unlabelled(ingest_with_labels):
    rows = ingest_with_labels(
        "case,outcome\n1,fraud\n2,ok\n", unmatched="exclude", columns={"id": "case", "label": "outcome"}
    )
    assert (rows["label"], rows.summary.unlabelled) == ([1, 0, *[UNLABELLED] * 3], {"no matching label": 3})


def test_labels_that_have_not_arrived_make_no_row_negative(ingest_with_labels):
    assert ingest_with_labels(None, path="labels-*.csv").summary.unlabelled == {"no labels yet": 5}
    assert "no file is found at labels.csv" in ingest_with_labels(None, ingest=capture_data_error)
    assert ingest_with_labels("id,y\n", unmatched="exclude")["label"] == [UNLABELLED] * 5


def test_a_blank_label_is_never_negative(ingest_with_labels):
    labels = "id,y\n1,\n2,\n2,fraud\n"
    assert "labels.csv has 1 problem:\n  y: 2 rows have no label (lines 2, 3)" in ingest_with_labels(
        labels, ingest=capture_data_error
    )
    assert ingest_with_labels(labels, missing="exclude")["label"] == [UNLABELLED, 1, 0, 0, 0]


@pytest.mark.parametrize("executor", [None, make_small_executor(100)])
def test_conflicts_repeated_ids_and_undated_labels_are_errors(ingest_with_labels, executor):
    labels = "id,y,on\n1,fraud,2026-02-01\n2,ok,\n1,ok,2026-02-01\n"
    message = ingest_with_labels(
        labels, ROWS + "5,0.1,2026-01-01\n", ingest=capture_data_error, known_at="on", executor=executor
    )
    assert "id: 2 rows have a value that another row has too (lines 6, 7)" in message
    assert "id: 2 rows have an id that has conflicting labels (lines 2, 4)" in message
    assert "on: 1 row has no date (line 3)" in message


@pytest.mark.parametrize(("row_id", "label_id"), [("007", "7"), ("7", "007"), ("AB-1", "ab-1")])
def test_an_id_that_an_export_changed_does_not_turn_a_positive_negative(ingest_with_labels, row_id, label_id):
    message = ingest_with_labels(
        f"id,y\n{label_id},fraud\n", f"id,p,t\n{row_id},0.9,2026-01-01\n", ingest=capture_data_error
    )
    assert "an id that differs from a scored row's only in zeros or letter case (line 2)" in message


def test_an_id_that_a_spreadsheet_rounded_is_refused(ingest_with_labels):
    assert "1 row has an id in scientific notation (line 2)" in ingest_with_labels(
        "id,y\n1.23457E+15,fraud\n", ingest=capture_data_error
    )


def test_no_class_of_many_is_the_negative_one():
    source = {"labels": {"path": "labels.csv", "unmatched": "negative"}}
    with pytest.raises(ConfigError, match="no class is the negative one"):
        ingest_rows(
            {"id": [1], "p": [0.5], "q": [0.5]}, source, columns={"id": "id", "class_scores": {"a": "p", "b": "q"}}
        )


def test_ids_that_do_differ_by_case_are_joined_exactly(ingest_with_labels):
    rows = "id,p,t\nab,0.9,2026-01-01\nAb,0.8,2026-01-01\n"
    assert ingest_with_labels("id,y\nAb,fraud\nAB,fraud\n", rows)["label"] == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_the_join_equals_a_direct_one_however_it_is_chunked(write_file, seed):
    rng = random.Random(seed)
    name = str if seed % 2 else "t{}".format
    rows = {name(n): AS_OF - timedelta(rng.randrange(-5, 60)) for n in rng.sample(range(300), 150)}
    labels = {name(n): (rng.choice(["fraud", "ok"]), AS_OF - timedelta(rng.randrange(-9, 9))) for n in range(0, 300, 2)}
    frame = pl.DataFrame({"id": list(rows), "p": 0.5, "t": list(rows.values())})
    file = write_file(frame.cast({"id": pl.Int32}) if seed == 1 else frame, "rows.parquet")
    write_file(
        pl.DataFrame([(n, *rest) for n, rest in labels.items()], schema=["id", "y", "on"], orient="row"), "labels.csv"
    )

    def get_expected_label(n):
        label, known = labels.get(n, (None, date.max))
        return UNLABELLED if (AS_OF - rows[n]).days < 20 or known > AS_OF else int(label == "fraud")

    source = {"labels": {"path": "labels.csv", "unmatched": "exclude", "known_at": "on", "maturity_days": 20}}
    whole, chunked = (
        ingest_rows(file, source, executor=executor, **SECTIONS) for executor in (None, make_small_executor(4000))
    )
    assert whole["label"] == [get_expected_label(n) for n in rows if rows[n] <= AS_OF]
    assert Counter(whole.summary.unused_labels).total() + whole.summary.rows_evaluated == len(labels)
    assert (chunked, len(chunked.chunks) > 3) == (whole, True)


def test_labels_that_match_no_row_do_not_make_every_row_negative(ingest_with_labels):
    labels = "id,y\nTX-1,fraud\nTX-2,fraud\n"
    assert ingest_with_labels(labels, ingest=capture_data_error) == (
        "labels.csv has 1 problem:\n  id: no label has a scored row's id, so every row would count as a negative. "
        "Check that both sources hold the same ids, written alike, and cover the same period."
    )
    assert ingest_with_labels(labels, maturity_days=365)["label"] == [UNLABELLED] * 5
    assert ingest_with_labels(f"{labels}4,fraud\n", maturity_days=30)["label"] == [0, 0, 0, UNLABELLED, 0]
    assert ingest_with_labels("id,y\n")["label"] == [0] * 5
