"""The optional column roles: cluster, grade, text scores and the logged decision."""

import numpy as np
import polars as pl
import pytest

from rocreport.errors import ConfigError, DataError
from tests.ingest.support import capture_data_error, ingest_rows, load_frames, make_small_executor

GRADES = ["low", "mid", "high"]


def make_rows(**columns):
    row_count = len(next(iter(columns.values())))
    return {"y": [index % 2 for index in range(row_count)], "p": [0.5] * row_count, **columns}


@pytest.mark.parametrize("format_key", [int, "customer-{}".format, lambda number: number * 10**15])
def test_cluster_codes_are_dense_and_independent_of_chunking_and_row_order(format_key):
    keys = [format_key(int(number)) for number in np.random.default_rng(0).integers(40, size=300)]
    options = {"columns": {"cluster": "c"}}
    whole = ingest_rows(make_rows(c=keys), **options)
    chunked = ingest_rows(make_rows(c=keys[::-1]), executor=make_small_executor(4000), **options)
    assert len(chunked.chunks) > 2
    assert chunked["cluster"][::-1] == whole["cluster"]
    assert set(whole["cluster"]) == set(range(whole.dataset.cluster_count))
    assert len(set(zip(keys, whole["cluster"], strict=True))) == len(set(keys)) == whole.dataset.cluster_count


def test_a_cluster_is_the_same_in_every_source_type(write_file, tmp_path):
    write_file(pl.DataFrame(make_rows(c=[7, 8])), "a.parquet")
    write_file("y,p,c\n1,0.5,7\n0,0.5,007\n0,0.5,a\n0,0.5,A\n", "b.csv")
    rows = ingest_rows(None, {"path": "*"}, directory=tmp_path, columns={"cluster": "c"})
    assert (rows["cluster"][0] == rows["cluster"][2], rows.dataset.cluster_count) == (True, 5)


def test_a_row_needs_a_cluster():
    data, options = make_rows(c=["a", None, "b"]), {"columns": {"cluster": "c"}}
    assert "c: 1 row has no cluster (row 2)" in capture_data_error(data, **options)
    assert ingest_rows(data, {"missing": "exclude"}, **options).summary.excluded == {"no cluster": 1}


def test_a_repeated_id_suggests_the_cluster_key():
    assert "belongs in `columns.cluster`" in capture_data_error(make_rows(c=[1, 1]), columns={"id": "c"})


def test_grades_are_in_natural_order_and_limited_in_number():
    rows = ingest_rows(make_rows(g=["G10", None, "G2"]), columns={"grade": "g"})
    assert (rows["grade"], rows.get_categories("grade")) == (["G10", "(missing)", "G2"], ["G2", "G10", "(missing)"])
    message = capture_data_error(make_rows(g=range(101)), columns={"grade": "g"})
    assert "g: it has 101 distinct grades, and the limit is 100" in message


def test_text_grades_are_scored_by_their_configured_order():
    rows = ingest_rows(
        make_rows(p=["High ", "low", "mid", "NA"]), {"missing": "exclude"}, columns={"score_order": GRADES}
    )
    assert (rows["score"], rows["grade"]) == ([3, 1, 2], ["high", "low", "mid"])
    assert (rows.dataset.score_orders, rows.summary.excluded) == ({0: tuple(GRADES)}, {"no score": 1})
    message = capture_data_error(make_rows(p=["low", "top"]), columns={"score_order": GRADES})
    assert "p: 1 row has a grade other than low, mid, high (row 2). List every grade" in message


def test_numeric_grades_follow_the_configured_order():
    assert ingest_rows(make_rows(p=[1.0, 3.0]), columns={"score_order": [3, 2, 1]})["score"] == [3, 1]


def test_an_ordered_categorical_is_a_score_unless_it_holds_numbers():
    rows = ingest_rows(make_rows(p=pl.Series(["high", "low"], dtype=pl.Enum(GRADES))))
    assert (rows["score"], rows.dataset.score_orders) == ([3, 1], {0: tuple(GRADES)})
    assert ingest_rows(make_rows(p=pl.Series(["0.9", "0.1"], dtype=pl.Enum(["0.9", "0.1"]))))["score"] == [0.9, 0.1]


def test_an_ordered_categorical_keeps_its_labels_when_some_are_blank():
    data = {"y": [1, 0, None], "p": pl.Series(GRADES, dtype=pl.Enum(GRADES))}
    assert ingest_rows(data, {"missing": "exclude"})["label"] == [1, 0]


def test_ordered_categoricals_must_agree_between_files_and_datasets(write_file, tmp_path):
    orders = {"a": GRADES, "b": ["low", "high"]}
    frames = {
        name: pl.DataFrame(make_rows(p=pl.Series(["high"], dtype=pl.Enum(order)))) for name, order in orders.items()
    }
    with pytest.raises(DataError, match="its ordered grades differ between datasets"):
        load_frames(frames)
    assert load_frames(frames, columns={"score_order": GRADES})["b"]["score"] == [3]
    for name, frame in frames.items():
        write_file(frame, f"{name}.parquet")
    assert "its ordered grades differ between files" in capture_data_error(None, {"path": "*"}, directory=tmp_path)


@pytest.mark.parametrize("decisions", [[1, 0], [True, False], ["Yes", "no"], ["fraud", "ok"]])
def test_a_prediction_is_a_label_or_a_boolean(decisions):
    rows = ingest_rows(make_rows(y=["ok", "fraud"], d=decisions), columns={"prediction": "d"}, positive="fraud")
    assert rows["prediction"] == [True, False]


def test_other_predictions_need_flagged_values():
    data = make_rows(d=["decline", "approve", "Review"])
    assert "It holds approve, decline, Review. List the values" in capture_data_error(data, columns={"prediction": "d"})
    columns = {"prediction": "d", "flagged_values": ["decline", "review"]}
    assert ingest_rows(data, columns=columns)["prediction"] == [True, False, True]
    message = capture_data_error(data, columns=columns | {"flagged_values": "declined"})
    assert "no row has any of `columns.flagged_values`: declined" in message


def test_a_prediction_of_zero_is_ambiguous_if_zero_is_the_positive_class():
    message = capture_data_error(make_rows(d=[0, 1]), columns={"prediction": "d"}, positive=0)
    assert "d: 2 rows have a decision that may or may not mean flagged" in message


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"score_order": ["a"]}, "must list at least 2 grades"),
        ({"score_order": ["a", "A"]}, "lists the grade `a` twice"),
        ({"flagged_values": "a"}, "needs `columns.prediction`"),
        ({"class_scores": {"a": "p", "b": "q"}, "prediction": "d"}, "cannot be used with `class_scores`"),
    ],
)
def test_contradictory_column_keys_are_rejected(columns, message):
    with pytest.raises(ConfigError, match=message):
        ingest_rows(make_rows(d=[0]), columns=columns)
