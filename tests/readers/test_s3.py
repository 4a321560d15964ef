import gzip
import hashlib
import http.server
import pickle
import tempfile
import threading
from contextlib import closing, contextmanager

import polars as pl
import pytest
from botocore.exceptions import NoCredentialsError

from rocreport.config.sources import Source
from rocreport.errors import ConfigError, DataError, RocreportError
from rocreport.readers import s3
from rocreport.readers.base import ReadOptions
from rocreport.readers.checksums import ChecksumCache
from rocreport.readers.formats import open_file
from rocreport.readers.s3_client import S3Client
from tests import servers
from tests.ingest.support import ingest_rows
from tests.readers.support import FRAME, capture_error, start_silent_server, write_to_bytes, write_workbook

PARQUET = write_to_bytes(FRAME.write_parquet)
CSV = FRAME.write_csv().encode()
OTHER_PARQUET = write_to_bytes(FRAME.head(2).with_columns(extra=1).write_parquet)


@pytest.fixture(scope="module")
def server():
    with servers.start_s3() as client_and_options:
        yield client_and_options


@pytest.fixture
def make_source(server, tmp_path):
    """Return a function that uploads `objects` under this test's own prefix, and returns the source for `path`."""
    client, storage_options = server

    def upload_objects(path, objects=None):
        for key, body in (objects or {}).items():
            client.put_object(Bucket="scores", Key=f"{tmp_path.name}/{key}", Body=body)
        return {"path": f"s3://scores/{tmp_path.name}/{path}", "storage_options": dict(storage_options)}

    return upload_objects


def describe_outcome(source, directory):
    """Return the rows and the inputs, or the error message, with names relative to the tree's root."""
    prefix = f"s3://scores/{directory.name}/"
    try:
        ingested = ingest_rows(None, source, directory=directory, segments="g")
    except DataError as error:
        return str(error).replace(prefix, "").removesuffix(" Paths are relative to the config file.")
    return ingested.columns, [(item.name.removeprefix(prefix), item.sha256) for item in ingested.summary.inputs]


SPARK_TREE = {
    "t/part-0.parquet": PARQUET,
    "t/part-1.parquet": OTHER_PARQUET,
    "t/_temporary/0/part-2.parquet": PARQUET,
    "t/.spark-staging-1/part-3.parquet": PARQUET,
    "t/_committed_1": b"{}",
    "t/_SUCCESS": b"",
    "t/k=1_$folder$": b"",
}
PARTITIONED_TREE = {f"t/g={value}/0.parquet": write_to_bytes(FRAME.drop("g").write_parquet) for value in ("007", "7")}


@pytest.mark.parametrize(
    ("path", "files", "expected"),
    [
        ("t", SPARK_TREE, 5),
        ("t/", SPARK_TREE, 5),
        ("t/**/*.parquet", SPARK_TREE, 5),
        ("t/*/*.parquet", PARTITIONED_TREE, 6),
        ("t/a [1].parquet", {"t/a [1].parquet": PARQUET, "t/a 1.parquet": OTHER_PARQUET}, 3),
        ("t[1]/*", {"t[1]/a+b %20.csv": CSV, "t1/b.parquet": OTHER_PARQUET}, 3),
        ("t/[ab].csv", {"t/a.csv": CSV, "t/c.csv": CSV}, 3),
        ("t", {"t/a.csv.gz": gzip.compress(CSV), "t/b.parquet": OTHER_PARQUET, "t/part-00001.json": b""}, 5),
        ("a.arrows", {"a.arrows": write_to_bytes(FRAME.write_ipc_stream)}, 3),
        ("t", {"t/a.parquet": PARQUET, "t/b.parquet": b""}, "t/b.parquet is damaged or cut short"),
        ("t", {"t/a.csv": CSV, "t/b.csv": b""}, "t/b.csv is empty"),
        ("t", {"t/a.csv": CSV, "t/b.csv": CSV}, "t/b.csv is a copy of t/a.csv"),
        ("t", {"t/a.csv": CSV, "t/notes.md": b"x"}, "the extension of t/notes.md names no format"),
        ("a.csv", {"a.csv": b"y,p,g\n1,0.9,a\n0,0.1"}, "fewer fields than the header (line 3)"),
        ("a.csv", {"a.csv": "y,p,g\n1,0.9,ö\n".encode("cp1252")}, "a.csv is not utf-8 text"),
        ("t/*.parquet", {"t/a.parquet": PARQUET, "t/_delta_log/0.json": b"{}"}, "part of a Delta table"),
        ("t/k=1/a.parquet", {"t/k=1/a.parquet": PARQUET, "t/.hoodie/x": b"x"}, "part of a Hudi table"),
        ("t/data", {"t/data/a.parquet": PARQUET, "t/metadata/v1.metadata.json": b"{}"}, "part of an Iceberg table"),
        ("score.csv", {"scores.csv": CSV}, "no file is found at score.csv. Did you mean `scores.csv`?"),
        ("u/*.csv", {"scores.csv": CSV}, "no file is found at u/*.csv."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_same_tree_gives_the_same_result_on_disk_and_in_s3(
    make_source, write_file, tmp_path, path, files, expected
):
    for name, content in files.items():
        write_file(content, name)
    outcome = describe_outcome(make_source(path, files), tmp_path)
    assert outcome == describe_outcome({"path": path}, tmp_path)
    assert expected in outcome if isinstance(expected, str) else len(outcome[0]["label"]) == expected


def test_directory_markers_are_not_files(make_source):
    objects = {"t": b"", "t/": b"", "t/k=1": b"", "t/k=1/": b"", "t/k=1/a.csv": CSV, "t/empty/": b""}
    assert ingest_rows(None, make_source("t", objects))["label"] == [1, 0, 0]


def test_a_key_with_an_empty_component_is_read(make_source):
    assert ingest_rows(None, make_source("t", {"t//a.csv": CSV}))["label"] == [1, 0, 0]


def test_workbooks_and_other_encodings_are_read(make_source, tmp_path):
    workbook = write_workbook(tmp_path / "a.xlsx", S=[FRAME.columns, *FRAME.rows()]).read_bytes()
    objects = {"a.xlsx": workbook, "a.csv": FRAME.write_csv().encode("utf-16")}
    assert ingest_rows(None, make_source("a.xlsx", objects)) == ingest_rows(FRAME)
    assert ingest_rows(None, make_source("a.csv") | {"encoding": "utf-16"}) == ingest_rows(FRAME)


def test_a_download_in_ranges_has_the_objects_sha256_and_is_removed(make_source, monkeypatch, tmp_path):
    monkeypatch.setattr(s3, "_RANGE_BYTES", 200)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (item,) = ingest_rows(None, make_source("a.parquet", {"a.parquet": PARQUET})).summary.inputs
    assert item.sha256 == hashlib.sha256(PARQUET).hexdigest()
    assert not list(tmp_path.glob("rocreport-*"))


def test_late_labels_are_pending_while_their_glob_matches_no_object(make_source):
    labels = make_source("labels/*.csv") | {"unmatched": "negative"}
    ingested = ingest_rows({"id": [1, 2], "p": [0.1, 0.2]}, {"labels": labels}, columns={"id": "id"})
    assert sum(ingested.summary.unlabelled.values()) == 2


def send_to_worker(source):
    """Return the object's splits as another process receives them, after the download was removed."""
    file_system = s3.S3FileSystem(Source(**source))
    assert file_system.get_kind(source["path"]) == "file"
    with closing(ChecksumCache()) as checksums:
        (fetched,) = file_system.fetch_files([source["path"]], checksums)
        return pickle.loads(pickle.dumps(open_file(fetched.file, ReadOptions(("y", "p"))).split_rows(2)))


def read_splits(splits):
    return pl.concat(read().frame for split in splits for _, read in split.iter_batch_readers(2))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a.csv.gz"])
def test_a_worker_reads_byte_ranges_of_the_version_that_was_hashed(make_source, name):
    bodies = {"a.parquet": PARQUET, "a.arrow": write_to_bytes(FRAME.write_ipc), "a.csv": CSV}
    body = bodies.get(name) or gzip.compress(CSV)
    splits = send_to_worker(make_source(name, {name: body}))
    assert read_splits(splits)["p"].cast(pl.Float64).to_list() == [0.9, 0.25, 0.5]
    make_source(name, {name: body + b"\n"})
    with pytest.raises(RocreportError, match="changed while it was being read"):
        read_splits(splits)


@contextmanager
def record_requests():
    """Yield the URL of a loopback server that denies every request, and the list of their headers."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def deny_request(self):
            requests.append(self.headers)
            self.send_response(403)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD = deny_request

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}", requests
        http_server.shutdown()


@pytest.mark.parametrize(
    ("environment", "options", "expected"),
    [
        ({}, {}, ("default-key", "default-token")),
        ({"AWS_PROFILE": "prod"}, {}, ("prod-key", None)),
        ({}, {"aws_profile": "prod"}, ("prod-key", None)),
        (
            {"AWS_SESSION_TOKEN": "other"},
            {"aws_access_key_id": "own-key", "aws_secret_access_key": "x"},
            ("own-key", None),
        ),
        ({}, {"aws_skip_signature": True}, ("", None)),
    ],
)
def test_only_the_selected_credentials_are_sent(server, write_file, monkeypatch, environment, options, expected):
    credentials = write_file(
        "[default]\naws_access_key_id=default-key\naws_secret_access_key=x\naws_session_token=default-token\n"
        "[prod]\naws_access_key_id=prod-key\naws_secret_access_key=x\n",
        "credentials",
    )
    for name, value in (environment | {"AWS_SHARED_CREDENTIALS_FILE": str(credentials)}).items():
        monkeypatch.setenv(name, value)
    with record_requests() as (url, requests):
        message = capture_error({"path": "s3://scores/a.csv", "storage_options": options | {"aws_endpoint_url": url}})
    assert message.startswith("Cannot read s3://scores/a.csv: An error occurred (403)")
    keys = (headers.get("Authorization", "").partition("Credential=")[2].partition("/")[0] for headers in requests)
    assert set(zip(keys, (headers["X-Amz-Security-Token"] for headers in requests), strict=True)) == {expected}


def test_a_silent_server_times_out(make_source):
    source = make_source("a.csv") | {"timeout_seconds": 0.1}
    with start_silent_server() as listener:
        source["storage_options"] |= {
            "aws_endpoint_url": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "max_retries": 0,
        }
        assert "did not respond within 0.1 seconds" in capture_error(source)


def test_errors_name_the_cause_and_hold_no_secret(make_source):
    source = make_source("a.csv")
    options = source["storage_options"]
    endpoint = {"aws_endpoint_url": options["aws_endpoint_url"]}
    client = S3Client.from_source(Source(**source))
    with pytest.raises(RocreportError, match="no AWS credentials are found"), client.translate_errors("s3://scores"):
        raise NoCredentialsError
    assert "NoSuchBucket" in capture_error(source | {"path": "s3://absent/a.csv"})
    assert "cannot hold credentials" in capture_error(source | {"path": "s3://key:secret@scores/a.csv"}, ConfigError)
    for invalid_options, expected in [
        (options | {"aws_regoin": "x"}, "unknown key `aws_regoin`"),
        (options | {"aws_allow_http": False}, "allow_http"),
        (endpoint | {"aws_access_key_id": "x"}, "needs both"),
    ]:
        assert expected in capture_error(source | {"storage_options": invalid_options}, ConfigError)
