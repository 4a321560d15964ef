import hashlib
import os

import polars as pl
import pytest

from rocreport.errors import RocreportError
from rocreport.execution import LocalExecutor
from rocreport.ingest import load_datasets, partition
from rocreport.planning import build_run_plan
from rocreport.readers.base import InputFile, ReadOptions
from rocreport.readers.dependencies import list_source_paths
from rocreport.readers.formats import open_file
from tests.ingest.support import AS_OF, capture_data_error, ingest_rows, make_config, make_small_executor
from tests.readers.support import FRAME


def test_files_are_matched_by_column_name_and_read_once(write_file, tmp_path):
    write_file("y,p\n1,0.9\n", "in/1.csv")
    write_file("P,extra,Y\n0.1,x,0\n", "in/2.csv")
    write_file(pl.DataFrame({"p": [0.2], "y": [False]}), "in/3.parquet")
    for hidden_name in ("_SUCCESS", ".1.csv.crc", "~$open.xlsx"):
        write_file("x", f"in/{hidden_name}")
    for path in ("in", "in/*", ["in/*.csv", "in/1.csv", "./in/3.parquet"]):
        assert ingest_rows(None, {"path": path}, directory=tmp_path).columns == {
            "label": [1, 0, 0],
            "score": [0.9, 0.1, 0.2],
        }


def test_a_glob_skips_unfinished_work_but_not_a_file_it_names(write_file, tmp_path):
    for rows, name in enumerate(("_in/a.csv", "_in/_b.csv", "_in/_temporary/c.csv"), 1):
        write_file(FRAME.head(rows), name)
    inputs = ingest_rows(None, {"path": "_in/**/*.csv"}, directory=tmp_path).summary.inputs
    assert [file.name for file in inputs] == ["_in/_b.csv", "_in/a.csv"]


def test_problems_in_several_files_name_each_file(write_file, tmp_path):
    write_file("y,p\n1,0.9\n0,\n", "1.csv")
    write_file(pl.DataFrame({"y": [0], "p": [None]}), "2.parquet")
    assert "2 rows have no score (1.csv line 3, 2.parquet row 1)" in capture_data_error(
        None, {"path": "*"}, directory=tmp_path
    )
    write_file("y,q\n1,0.9\n", "3.csv")
    assert "p: no such column in 3.csv" in capture_data_error(None, {"path": "*"}, directory=tmp_path)


def test_hive_directories_give_columns_as_written(write_file, tmp_path):
    for value in ("007", "7", "a%2Fb", "__HIVE_DEFAULT_PARTITION__"):
        write_file(FRAME.drop("g"), f"t/G={value}/part.parquet")
    ingested = ingest_rows(None, {"path": "t"}, directory=tmp_path, segments="g")
    assert ingested.get_categories("g") == ["007", "7", "a/b", "(missing)"]


@pytest.mark.parametrize("name", ["my scores [final].csv", "スコア (1).parquet", "a[1]/b*.arrow"])
def test_any_file_name_works(write_file, tmp_path, name):
    write_file(FRAME, name)
    assert ingest_rows(None, {"path": name}, directory=tmp_path)["label"] == [1, 0, 0]


def test_a_glob_works_in_a_directory_with_brackets(write_file, tmp_path):
    write_file(FRAME, "[x]/[2026]/a.csv")
    assert ingest_rows(None, {"path": "[2026]/*.csv"}, directory=tmp_path / "[x]")["label"] == [1, 0, 0]


def test_paths_take_the_as_of_date(write_file, tmp_path):
    write_file(FRAME, "2026-06/2026-06-30.csv")
    ingested = ingest_rows(None, {"path": "{as_of:%Y-%m}/{as_of}.csv"}, directory=tmp_path)
    assert ingested.summary.inputs[0].name == "2026-06/2026-06-30.csv"


def test_a_missing_file_and_an_unknown_format_are_named(write_file, tmp_path):
    write_file(FRAME)
    assert "no file is found at score.csv. Did you mean `scores.csv`?" in capture_data_error(tmp_path / "score.csv")
    assert "no file is found at *.parquet" in capture_data_error(tmp_path / "*.parquet")
    assert "the extension of a.sav names no format" in capture_data_error(write_file("x", "a.sav"))


def test_dependencies_hold_the_files_and_the_directories_that_globs_search(write_file, tmp_path):
    files = [write_file(FRAME, name) for name in ("in/2025/a.csv", "in/2026/a.csv", "hive/k=1/a.parquet", "one.csv")]
    (tmp_path / "in/2027").mkdir()
    config = make_config(tmp_path, datasets={"a": "in/*/*.csv", "b": "hive", "c": "one.csv", "d": "s3://bucket/a.csv"})
    directories = [tmp_path / name for name in ("in", "in/2025", "in/2026", "in/2027", "hive", "hive/k=1")]
    assert {path for _, source in config.sources for path in list_source_paths(source, config.directory, AS_OF)} == {
        *files,
        *directories,
    }


def test_the_checksum_is_the_files_sha256(write_file):
    file = write_file(FRAME, "a.parquet")
    assert [(i.name, i.sha256) for i in ingest_rows(file).summary.inputs] == [
        ("a.parquet", hashlib.sha256(file.read_bytes()).hexdigest())
    ]


def test_a_file_that_changes_while_it_is_read_is_an_error(write_file, monkeypatch):
    file, process_batch = write_file(FRAME), partition.process_batch

    def process_and_append(*args):
        with file.open("a") as handle:
            handle.write("1,0.3,c\n")
        return process_batch(*args)

    monkeypatch.setattr(partition, "process_batch", process_and_append)
    with pytest.raises(RocreportError, match=r"scores\.csv changed while it was being read"):
        ingest_rows(file)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("data/a.csv", " Paths are relative to the config file."),
        ("data\\a.csv", " Write / between directories."),
        ("gs://bucket/a.csv", " Only local files and `s3://` addresses are read. Download it first."),
        ("/no/such/directory/a.csv", ""),
    ],
)
def test_a_path_that_leads_nowhere_gets_the_advice_that_fits(tmp_path, path, advice):
    assert capture_data_error(None, {"path": path}, directory=tmp_path).endswith(f"no file is found at {path}.{advice}")


@pytest.mark.parametrize("executor", [None, make_small_executor(100)])
def test_a_copy_of_a_file_does_not_double_its_rows(tmp_path, executor):
    rows = "y,p\n1,0.9\n0,0.2\n"
    for name, text in {"a (1)": rows, "a": rows, "b": "y,p\n", "c": "y,p\n", "g=1/d": rows, "g=2/d": rows}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(text)
    assert capture_data_error(tmp_path / "**", executor=executor, directory=tmp_path) == (
        "** has 1 problem:\n  a.csv is a copy of a (1).csv, so its rows would count twice. "
        "Remove one or, if both are real, join them into one file."
    )
    (tmp_path / "a (1).csv").unlink()
    assert ingest_rows(tmp_path / "**", executor=executor)["label"] == [1, 0] * 3


@pytest.mark.parametrize("path", ["t", "t/**/*.csv", "t/*/*.csv"])
def test_a_dangling_link_or_an_unreadable_directory_is_refused(write_file, tmp_path, monkeypatch, path):
    write_file(FRAME, "t/a/a.csv")
    (tmp_path / "t/.lock").symlink_to("absent")
    assert ingest_rows(None, {"path": path}, directory=tmp_path) == ingest_rows(FRAME)
    (tmp_path / "t/b").symlink_to("absent")
    assert "t/b is a dangling link" in capture_data_error(None, {"path": path}, directory=tmp_path)
    (tmp_path / "t/b").unlink()
    (tmp_path / "t/b").mkdir()
    scan_directory = os.scandir

    def deny_access(directory):  # File modes do not bind root, which CI often runs as.
        if directory == tmp_path / "t/b":
            raise PermissionError(13, "Permission denied")
        return scan_directory(directory)

    monkeypatch.setattr(os, "scandir", deny_access)
    assert "t/b cannot be listed: Permission denied" in capture_data_error(None, {"path": path}, directory=tmp_path)


def test_a_symlink_cycle_is_listed_once(write_file, tmp_path):
    write_file(FRAME, "t/a.csv")
    (tmp_path / "t/loop").symlink_to(".")
    assert [item.name for item in ingest_rows(tmp_path / "t").summary.inputs] == ["t/a.csv"]


@pytest.mark.parametrize(
    ("marker", "format_name"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-8a1b.metadata.json", "Iceberg"),
        ("snapshot/snapshot-1", "Paimon"),
        (f"data/ducklake-{'0' * 36}.parquet", "DuckLake"),
    ],
)
def test_a_table_format_that_is_not_read_is_refused(write_file, tmp_path, marker, format_name):
    write_file(FRAME, "t/data/a.parquet")
    write_file("x", f"t/{marker}")
    for path in ("t", "t/data/*.parquet"):
        assert f"{format_name} table. Its directory" in capture_data_error(None, {"path": path}, directory=tmp_path)


def test_only_the_listed_inputs_are_read_again(write_file, tmp_path):
    rows = FRAME.with_row_index("id").cast({"id": pl.Int64})
    write_file(rows, "in/a.csv")
    rows.write_delta(tmp_path / "table")
    datasets = {"files": {"path": "in", "labels": {"path": "labels/*.csv", "unmatched": "exclude"}}, "table": "table"}
    plan = build_run_plan(make_config(tmp_path, datasets=datasets, columns={"id": "id"}), AS_OF)

    def load_summaries(input_names=None):
        return {name: item.summary for name, item in load_datasets(plan, LocalExecutor(), {}, input_names).items()}

    before = load_summaries()
    later_rows = rows.with_columns(pl.col("id") + 3)
    write_file(later_rows, "in/b.csv")
    write_file(rows, "labels/a.csv")
    later_rows.write_delta(tmp_path / "table", mode="append")
    assert [summary.rows_read for summary in load_summaries().values()] == [6, 6]
    assert load_summaries({name: [item.name for item in summary.inputs] for name, summary in before.items()}) == before


def test_optional_and_other_columns_are_read_if_present(write_file):
    file = InputFile("k=1/a.csv", write_file("Y,p,Unit Price,\n1,0.5,2,\n"))

    def read_column_names(**options):
        ((_, read_batch),) = open_file(file, ReadOptions(("y",), **options)).iter_batch_readers(10)
        return read_batch().frame.columns

    assert read_column_names(optional_columns=("unit_price", "absent", "K")) == ["y", "unit_price", "K"]
    assert read_column_names(include_other_columns=True) == ["y", "p", "Unit Price", "k"]
