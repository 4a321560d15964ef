"""How feature columns are selected and carried to the chunks."""

import numpy as np
import polars as pl
import pytest

from rocreport.feature_column import FeatureColumn
from tests.ingest.support import capture_data_error, ingest_rows, load_frames, make_small_executor

ROWS = {"y": [1, 0, 0], "p": [0.9, None, 0.1], "g": "a", "amount": [1.5, 2.5, -999], "country": ["DE", "FR", "JP"]}


def get_numbers(rows, name):
    return FeatureColumn.concat([chunk.features[name] for chunk in rows.chunks]).numbers


@pytest.mark.parametrize("executor", [None, make_small_executor(1)])
def test_features_hold_the_kept_rows(executor):
    rows = ingest_rows(
        ROWS, {"missing": "exclude", "missing_values": -999}, features=["amount", "g"], segments="g", executor=executor
    )
    assert rows.dataset.feature_names == ("amount", "g")
    np.testing.assert_array_equal(get_numbers(rows, "amount"), [1.5, np.nan])


def test_all_features_are_the_columns_without_a_role(write_file):
    path = write_file(pl.DataFrame(ROWS).with_columns(nested=pl.lit("[1, 2]")).rename({"p": "P"}))
    rows = ingest_rows(path, {"missing": "exclude"}, features="all", segments="g")
    assert rows.dataset.feature_names == ("amount", "country", "nested")


def test_a_feature_that_a_file_or_a_dataset_lacks_is_null(write_file, tmp_path):
    write_file("y,p\n1,0.9\n", "a.csv")
    write_file("y,p,amount\n0,0.1,2\n", "b.csv")
    rows = ingest_rows(None, {"path": "*"}, directory=tmp_path, features="amount")
    np.testing.assert_array_equal(get_numbers(rows, "amount"), [np.nan, 2])
    datasets = load_frames({"old": {"y": [1], "p": 0.5, "amount": 1}, "new": {"y": [0], "p": 0.5}}, features="all")
    assert (datasets["new"].dataset.feature_names, get_numbers(datasets["new"], "amount")) == (("amount",), None)


def test_a_feature_that_no_dataset_has_is_rejected():
    assert "amuont: no dataset has this column" in capture_data_error(ROWS, {"missing": "exclude"}, features="amuont")
