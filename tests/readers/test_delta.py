import json
import struct
import sys
import zlib
from base64 import z85encode
from datetime import UTC, datetime
from uuid import UUID

import deltalake
import polars as pl
import pytest

from rocreport.config.sources import Source
from rocreport.errors import ConfigError
from rocreport.readers.dependencies import list_source_paths
from tests import servers
from tests.ingest.support import AS_OF, capture_data_error, ingest_rows, make_small_executor
from tests.readers.support import FRAME, capture_error


@pytest.fixture
def table(tmp_path):
    """Version 0 has `FRAME`. Version 1 deletes its first row, and version 2 adds a row with a new column."""
    deltalake.write_deltalake(tmp_path / "t", FRAME)
    deltalake.DeltaTable(tmp_path / "t").delete("p = 0.9")
    new_row = pl.DataFrame({"y": [1], "p": [0.75], "g": ["d"], "added": ["x"]})
    deltalake.write_deltalake(tmp_path / "t", new_row, mode="append", schema_mode="merge")
    return tmp_path / "t"


def append_commit(table, *actions):
    version = deltalake.DeltaTable(table).version() + 1
    (table / f"_delta_log/{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


def delete_with_vector(table, row_indices):
    """Give the table's only file a deletion vector, encoded as the protocol specifies. deltalake cannot write one."""
    lines = (table / f"_delta_log/{0:020}.json").read_text().splitlines()
    (add,) = [action["add"] for action in map(json.loads, lines) if "add" in action]
    container = struct.pack(f"<IIHHI{len(row_indices)}H", 12346, 1, 0, len(row_indices) - 1, 16, *row_indices)
    bitmap, identifier = struct.pack("<IQI", 1681511377, 1, 0) + container, UUID(int=1)
    content = b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (table / f"deletion_vector_{identifier}.bin").write_bytes(content)
    vector = {"storageType": "u", "pathOrInlineDv": z85encode(identifier.bytes).decode(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(row_indices)}
    append_commit(
        table, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}
    )


def test_the_latest_or_the_named_version_is_read_and_recorded(table):
    latest, first = ingest_rows(table, segments="added"), ingest_rows(table, {"version": 0})
    assert sorted(zip(latest["score"], latest["added"], strict=True)) == [
        (0.25, "(missing)"),
        (0.5, "(missing)"),
        (0.75, "x"),
    ]
    assert first == ingest_rows(FRAME)
    (latest_input,), (first_input,) = latest.summary.inputs, first.summary.inputs
    assert (latest_input.name, first_input.name) == ("t (version 2)", "t (version 0)")
    assert latest_input.sha256 != first_input.sha256


def test_partition_values_come_from_the_log(tmp_path):
    frame = pl.DataFrame({"y": [1, 0, 0], "p": [0.1, 0.2, 0.3], "g": ["007", "a b%/c", None]})
    deltalake.write_deltalake(tmp_path / "t 1%20", frame, partition_by=["g", "y"])
    ingested = ingest_rows(tmp_path / "t 1%20", segments="g")
    rows = sorted(zip(ingested["score"], ingested["label"], ingested["g"], strict=True))
    assert rows == [(0.1, 1, "007"), (0.2, 0, "a b%/c"), (0.3, 0, "(missing)")]


def test_mapped_column_names_are_resolved_at_every_depth(tmp_path):
    time = pl.lit(datetime(2026, 1, 31, 23, 30, tzinfo=UTC))
    frame = FRAME.with_columns(result=pl.struct(classes=pl.concat_list(pl.struct("p", "g"))), t=time).drop("p")
    configuration = {"delta.columnMapping.mode": "name"}
    deltalake.write_deltalake(tmp_path / "t", frame, partition_by="g", configuration=configuration)
    columns, windows = {"score": "result.classes[0].p", "time": "t"}, {"every": "month", "time_zone": "Europe/Berlin"}
    ingested = ingest_rows(tmp_path / "t", columns=columns, segments="g", windows=windows)
    assert sorted(zip(ingested["label"], ingested["score"], ingested["g"], strict=True)) == sorted(FRAME.rows())
    assert ingested["window"] == ["2026-02"] * 3


def write_table_with_deleted_rows(path):
    deleted_rows = [0, 1, 7, 8, 9, 30, 49]
    frame = pl.DataFrame({"y": [0, 1] * 25, "p": [float(index) for index in range(50)]})
    deltalake.write_deltalake(path, frame, configuration={"delta.enableDeletionVectors": "true"})
    delete_with_vector(path, deleted_rows)
    return [index for index in range(50) if index not in deleted_rows]


@pytest.mark.parametrize("executor", [None, make_small_executor(1000)])
def test_rows_in_a_deletion_vector_are_left_out(tmp_path, executor):
    expected = write_table_with_deleted_rows(tmp_path / "t a%")
    ingested = ingest_rows(tmp_path / "t a%", executor=executor)
    assert ingested["score"] == expected == sorted(pl.DataFrame(deltalake.DeltaTable(tmp_path / "t a%").scan())["p"])
    assert ingested.summary.inputs[0].sha256 != ingest_rows(tmp_path / "t a%", {"version": 0}).summary.inputs[0].sha256


def test_a_table_in_s3_gives_the_same_rows_and_checksum(table, tmp_path):
    deltalake.DeltaTable(table, version=1).create_checkpoint()
    write_table_with_deleted_rows(tmp_path / "vectors")
    with servers.start_s3() as (client, options):
        for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            client.put_object(Bucket="scores", Key=file.relative_to(tmp_path).as_posix(), Body=file.read_bytes())
        for name, version in (("t", None), ("t", 0), ("vectors", None)):
            remote = ingest_rows(None, {"path": f"s3://scores/{name}", "storage_options": options, "version": version})
            local = ingest_rows(tmp_path / name, {"version": version})
            assert (remote, remote.summary.inputs[0].sha256) == (local, local.summary.inputs[0].sha256)


def test_the_files_of_a_table_are_not_read_as_plain_files(table, tmp_path):
    for path in ("t/*.parquet", "."):
        message = capture_data_error(None, {"path": path}, directory=tmp_path)
        assert "it is part of a Delta table" in message
        assert "Set `path` to the table itself, t, and" in message


def test_a_version_that_cannot_be_read_is_named(table, write_file, tmp_path):
    assert "version 9 of the Delta table t cannot be read" in capture_data_error(table, {"version": 9})
    deltalake.DeltaTable(table).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    assert "which is missing. VACUUM removes old files" in capture_data_error(table, {"version": 0})
    source = {"path": write_file(FRAME).name, "version": 0}
    assert "scores.csv is not a Delta table" in capture_error(source, ConfigError, directory=tmp_path)


def test_an_unknown_reader_feature_is_refused(table):
    features = {"readerFeatures": ["futureFeature"], "writerFeatures": ["futureFeature"]}
    append_commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    assert "futureFeature" in capture_data_error(table)


def test_a_table_without_rows_is_refused(table):
    deltalake.DeltaTable(table).delete()
    assert "it has no rows" in capture_data_error(table)


def test_make_watches_the_log(table, tmp_path):
    assert table / "_delta_log" in list_source_paths(Source(path="t"), tmp_path, AS_OF)


def test_a_missing_library_gives_its_install_command(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "pip install 'rocreport[delta]'" in capture_error({"path": str(table)})
