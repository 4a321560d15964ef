import json

import pytest

from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor
from tests.readers.support import FRAME


def test_json_lines_as_python_writes_them(write_file):
    rows = [{"y": 1, "p": 0.9}, {"p": float("nan"), "y": 0}, {"y": 0.0, "p": "0.25", "more": [1]}, {"y": 0}]
    file = write_file("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), "a.ndjson")
    assert "p: 2 rows have no score (lines 3, 7)" in capture_data_error(file)
    assert ingest_rows(file, {"missing": "exclude"}, executor=make_small_executor(100))["score"] == [0.9, 0.25]
    assert "not one JSON object (line 2)" in capture_data_error(write_file('{"y":1,"p":0.9}\n{"y":0,"p"', "b.jsonl"))
    assert "not one JSON object (line 3)" in capture_data_error(
        write_file('{"y":1,"p":0.9}\n\n{"y":"\\ud800","p":1}', "b.jsonl")
    )
    assert "no line at the top of c.json is a JSON object" in capture_data_error(write_file("0.9", "c.json"))


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_objects_is_read(write_file, indent):
    rows = [*FRAME.to_dicts(), {"y": 1, "p": float("nan")}]
    file = write_file("\ufeff" + json.dumps(rows, indent=indent), "a.json")
    assert "p: 1 row has no score (row 4)" in capture_data_error(file)
    assert ingest_rows(file, {"missing": "exclude"}, segments="g").columns == ingest_rows(FRAME, segments="g").columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"y": 1, "p": 0.9},\n{"y": 0', "a.json is not valid JSON (line 2, column 8)"),
        ('[{"y": 1, "p": 0.9}, [0, 0.1]]', "element 2 of the array in a.json is not an object"),
        ("[]", "it has no rows"),
        ("\n", "a.json is empty"),
    ],
)
def test_an_invalid_array_is_refused(write_file, text, message):
    assert message in capture_data_error(write_file(text, "a.json"))


@pytest.mark.parametrize("name", ["part-00000.json", "part-00000-8a1b-c000.csv"])
def test_an_empty_spark_partition_adds_no_rows(write_file, tmp_path, name):
    write_file("", f"t/{name}")
    assert "it has no rows" in capture_data_error(tmp_path / "t")
    write_file(FRAME.write_ndjson(), "t/part-00001.json")
    assert ingest_rows(tmp_path / "t") == ingest_rows(FRAME)
