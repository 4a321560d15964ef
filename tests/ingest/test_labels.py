import polars as pl
import pytest

from rocreport.dataset import UNLABELLED
from rocreport.errors import ConfigError, DataError
from rocreport.execution import LocalExecutor
from rocreport.ingest import load_datasets
from rocreport.planning import build_run_plan
from tests.ingest.support import (
    AS_OF,
    capture_data_error,
    collect_chunks,
    ingest_rows,
    make_config,
    make_small_executor,
)


def make_labelled_rows(labels, **other_columns):
    return {"y": labels, "p": [0.5] * len(labels), **other_columns}


@pytest.mark.parametrize(
    ("positive", "labels"),
    [
        ("fraud", ["Fraud", " FRAUD", "ok", "OK "]),
        (1, ["1.0", "1", "0", "0,0"]),
        (1, [1.0, 1.0, 0.0, -0.0]),
        (1, [True, True, False, False]),
        (True, [1, 1, 0, 0]),
        ("-1", [-1, -1, 1, 1]),
        ("none", ["None", "none", "some", "some"]),
    ],
)
def test_a_label_matches_in_any_format(positive, labels):
    assert ingest_rows(make_labelled_rows(labels), positive=positive)["label"] == [1, 1, 0, 0]


def test_unknown_labels_are_listed_with_their_counts():
    data = make_labelled_rows(["fraud", "ok", "ok", "pending", " "])
    for executor in (None, make_small_executor(1)):
        assert capture_data_error(data, positive="fraud", executor=executor) == (
            "the frame has 2 problems:\n"
            "  y: found 3 labels: fraud (1), ok (2), pending (1). 1 row has an unexpected label (row 4)."
            " List the negative ones in `negative_class`.\n"
            "  y: 1 row has no label (row 5). Set `missing: exclude` to leave them out."
        )
    rows = ingest_rows(data, {"missing": "exclude"}, positive="fraud", negative=["ok", "pending"])
    assert (rows["label"], rows.summary.labels) == ([1, 0, 0, 0], {"fraud": 1, "ok": 2, "pending": 1})


@pytest.mark.parametrize(
    ("positive", "labels", "message"),
    [
        ("fraud", ["bad", "good"], "found 2 labels: bad (1), good (1). None is `positive_class: fraud`."),
        ("fraud", ["ok"], "found 1 label: ok (1). None is"),
        (1, [2], "found 1 label: 2 (1)"),
        (1, [0.9, 0.0, 1.0], "found 3 labels"),
        ("fraud", ["fraud", "NA"], "1 row has no label"),
    ],
)
def test_nothing_becomes_negative_by_default(positive, labels, message):
    assert message in capture_data_error(make_labelled_rows(labels), positive=positive)


def test_a_label_outside_the_listed_ones_is_refused():
    assert "unexpected label (row 2)" in capture_data_error(
        make_labelled_rows(["fraud", "okay"]), positive="fraud", negative="ok"
    )


def test_a_column_of_many_values_is_not_printed():
    assert "someone" not in capture_data_error(make_labelled_rows([f"someone{n}" for n in range(30)]))


@pytest.mark.parametrize(("positive", "label"), [(1, 0), (0, 1), (True, False), ("yes", "No")])
def test_the_boolean_opposite_of_the_positive_class_is_negative(positive, label):
    assert ingest_rows(make_labelled_rows([label]), positive=positive)["label"] == [0]


def test_a_single_label_is_negative_if_other_rows_imply_it():
    executor, both_labels = LocalExecutor(), make_labelled_rows(["fraud", "ok"], split=["a", "b"])
    config = make_config(datasets={"new": {}, "old": {}}, positive="fraud")
    frames = {"new": pl.DataFrame(make_labelled_rows(["OK"])), "old": pl.DataFrame(both_labels)}
    assert collect_chunks(load_datasets(build_run_plan(config, AS_OF), executor, frames)["new"], executor)["label"] == [
        0
    ]
    assert ingest_rows(both_labels, {"where": {"split": "b"}}, positive="fraud")["label"] == [0]
    with pytest.raises(DataError, match="found 1 label: pending"):
        load_datasets(
            build_run_plan(config, AS_OF), executor, frames | {"new": pl.DataFrame(make_labelled_rows(["pending"]))}
        )


def test_datasets_may_not_imply_different_negative_labels():
    frames = {name: pl.DataFrame(make_labelled_rows(["fraud", name])) for name in ("ok", "pending")}
    config = make_config(datasets={name: {} for name in frames}, positive="fraud")
    with pytest.raises(DataError, match=r"pending \(1\)\. Another source has `ok`\. List the negative ones"):
        load_datasets(build_run_plan(config, AS_OF), LocalExecutor(), frames)


def test_a_label_cannot_be_in_two_classes():
    with pytest.raises(ConfigError, match="`1` and `true` are the same label"):
        ingest_rows(make_labelled_rows([1]), negative="true")


def test_multiclass_labels_are_indices_into_class_scores():
    columns = {"class_scores": {"dog": "p", "cat": "q", "bird": "r"}}
    rows = ingest_rows(make_labelled_rows(["Cat", "dog"], q=[0.1, 0.2], r=[0.3, 0.4]), columns=columns)
    assert rows.columns == {"label": [1, 0], "score": [0.5, 0.5], "score1": [0.1, 0.2], "score2": [0.3, 0.4]}
    assert "Every label needs its column" in capture_data_error(
        make_labelled_rows(["cow"], q=[0.1], r=[0.3]), columns=columns
    )


def test_data_without_labels_is_unlabelled():
    for rows in (
        ingest_rows({"p": [0.5]}, columns={"label": None}),
        ingest_rows(make_labelled_rows([None]), {"missing": "exclude"}),
    ):
        assert (rows["label"], rows.summary.unlabelled) == ([UNLABELLED], {"no labels yet": 1})
