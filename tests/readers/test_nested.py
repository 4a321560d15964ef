import json

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from rocreport.readers.columns import find_required_columns
from rocreport.readers.nested import suggest_nested_path
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor

LABELS, SCORES = [1, 0, 0], [0.9, 0.1 + 0.2, 0.0]
VECTORS = [
    {"type": 1, "size": None, "indices": None, "values": [0.1, 0.9]},
    {"type": 0, "size": 2, "indices": [1], "values": [0.1 + 0.2]},
    {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
]
PAIRS = [[1 - score, score] for score in SCORES]
OBJECTS = [{"scores": {"ok": 1 - score, "fraud": score, "1": score, "a.b": score}} for score in SCORES]


@pytest.mark.parametrize(
    ("values", "path"),
    [
        (VECTORS, "v.values[1]"),
        (VECTORS, "v[1]"),
        (PAIRS, "v[1]"),
        (PAIRS, "V.1"),
        (OBJECTS, "v.scores.fraud"),
        (OBJECTS, "v.scores.1"),
        (OBJECTS, 'v.scores["a.b"]'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_path_gives_the_same_scores_from_every_source(write_file, values, path):
    frame = pl.DataFrame({"y": LABELS, "v": values})
    sources = [frame, *(write_file(frame, name) for name in ("a.parquet", "a.arrow", "a.jsonl"))]
    sources.append(write_file(frame.write_json(), "a.json"))
    for name, format_value in (("json.csv", json.dumps), ("python.csv", repr)):
        sources.append(write_file(frame.with_columns(v=pl.Series(map(format_value, values))), name))
    for source in sources:
        assert ingest_rows(source, columns={"score": path})["score"] == SCORES, source


def test_maps_fixed_size_lists_and_numpy_text_are_read(write_file, tmp_path):
    columns = {
        "y": LABELS,
        "by_name": pa.array([[("fraud", score)] for score in SCORES], pa.map_(pa.string(), pa.float64())),
        "by_number": pa.array([[(0, 0.5), (1, score)] for score in SCORES], pa.map_(pa.int32(), pa.float64())),
        "fixed": pa.array(PAIRS, pa.list_(pa.float64(), 2)),
        "printed": [f"[{low}  {high} ]" for low, high in PAIRS],
    }
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    for path in ("by_name.fraud", "by_number[1]", "fixed[1]", "printed[1]"):
        assert ingest_rows(tmp_path / "a.parquet", columns={"score": path})["score"] == SCORES


def test_a_column_with_the_name_of_a_path_wins():
    frame = pl.DataFrame({"y": LABELS, "v.p": SCORES, "v": [{"p": 0.5}] * 3})
    assert ingest_rows(frame, columns={"score": "v.p"})["score"] == SCORES
    assert find_required_columns(["y", "x", "v"], ["Y", "v.p[1]"]) == [0, 2]
    assert find_required_columns(["y", "x", "v"], ["Y", "w.p"]) is None


@pytest.mark.parametrize("executor", [None, make_small_executor(200)])
def test_a_path_must_exist_in_at_least_one_row(write_file, executor):
    rows = [{"y": 1, "p": 0.5, "v": {"x": 1}}] * 20 + [{"y": 0, "p": 0.5, "v": {"tier": "gold"}}]
    file = write_file("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert ingest_rows(file, segments="v.tier", executor=executor)["v.tier"] == ["(missing)"] * 20 + ["gold"]
    message = capture_data_error(file, segments="v.teir", executor=executor)
    assert (
        "v.teir: no row has a value at this path. Its values are nested: select one by path, such as `v.x`." in message
    )


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("v.scores.frod", "no such nested field: frod. The fields are: ok, fraud, 1, a.b."),
        ("pair[2]", "no row has a value at this path. Its values are nested: select one by path, such as `pair[1]`."),
        ("y.new", "no row has a value at this path. The values of `y` are not nested."),
        ("absent[1]", "no such column"),
    ],
)
def test_a_wrong_path_is_named(path, message):
    frame = {"y": LABELS, "v": OBJECTS, "pair": PAIRS}
    assert f"{path}: {message}" in capture_data_error(frame, {"missing": "exclude"}, columns={"score": path})


@pytest.mark.parametrize(
    ("values", "expected"),
    [(VECTORS, "v.values[1]"), (PAIRS, "v[1]"), ([None, "[0.1, 0.9]"], "v[1]"), (OBJECTS, 'v.scores["a.b"]')],
)
def test_a_nested_column_without_a_path_gets_one_suggested(values, expected):
    assert suggest_nested_path("v", pl.Series(values)).endswith(f"such as `{expected}`.")


@pytest.mark.parametrize("values", [[0.5], ["0.5"], ["[unknown]"], [None], ["[]"]])
def test_a_flat_column_gets_no_suggestion(values):
    assert suggest_nested_path("v", pl.Series(values)) == ""
