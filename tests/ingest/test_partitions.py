import gzip
import pickle

import numpy as np
import polars as pl
import pytest

from rocreport.dataset import RANKING_BYTES_PER_SCORE
from rocreport.execution import LocalExecutor
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor

RNG = np.random.default_rng(0)
NOTES = ['a\n"b", c', *"defghijkl"] * 600
FRAME = pl.DataFrame(
    {"y": RNG.integers(2, size=6000), "p": RNG.random(6000), "g": np.arange(6000) // 20, "note": NOTES}
)


class PicklingExecutor(LocalExecutor):
    """An executor with several workers that receive only pickled arguments."""

    worker_count = 3

    def map_persist(self, function, items, *args):
        if function.__name__ == "load_partition":
            function, items, args = pickle.loads(pickle.dumps((function, items, args)))
        return super().map_persist(function, items, *args)


@pytest.fixture(params=["a.parquet", "a.arrow", "a.csv", "a.csv.gz", "a.jsonl"])
def source_file(request, write_file):
    return write_file(
        gzip.compress(FRAME.write_csv().encode()) if request.param.endswith("gz") else FRAME, request.param
    )


def test_partitions_fit_the_budget_and_do_not_change_the_result(source_file):
    budget, row_bytes = 100_000, 11 + RANKING_BYTES_PER_SCORE
    whole, chunked = (
        ingest_rows(source_file, segments="g"),
        ingest_rows(source_file, segments="g", executor=make_small_executor(budget)),
    )
    assert (whole["score"], len(whole.chunks)) == (FRAME["p"].to_list(), 1)
    assert chunked == whole
    assert max(len(chunk.label) for chunk in chunked.chunks) * row_bytes <= budget
    assert len(chunked.chunks) <= FRAME.height * row_bytes // budget + 2


def test_every_worker_gets_a_partition(source_file):
    distributed = ingest_rows(source_file, segments="g", executor=PicklingExecutor())
    assert (distributed, len(distributed.chunks)) == (ingest_rows(source_file, segments="g"), 3)


def test_many_files_form_one_partition_if_they_fit(write_file, tmp_path):
    for n, part in enumerate(FRAME.iter_slices(200)):
        write_file(part, f"{n:02}.parquet" if n % 3 else f"{n:02}.csv")
    rows = ingest_rows(None, {"path": "*"}, directory=tmp_path, segments="g")
    assert (rows, len(rows.chunks)) == (ingest_rows(FRAME, segments="g"), 1)


def test_a_frames_scores_are_borrowed_and_never_changed():
    assert np.shares_memory(
        ingest_rows(FRAME, executor=make_small_executor(800_000)).chunks[0].scores[0], FRAME["p"].to_numpy()
    )
    before = FRAME["p"].to_list()
    rows = ingest_rows(FRAME, {"where": {"g": [*range(100), 200]}}, executor=make_small_executor(800_000))
    assert (rows["score"], FRAME["p"].to_list()) == (before[:2000] + before[4000:4020], before)


def test_line_numbers_are_correct_in_later_partitions(write_file):
    with_null_score = FRAME.with_columns(p=pl.when(pl.int_range(6000) != 5000).then("p"))
    assert "(line 5502)" in capture_data_error(write_file(with_null_score), executor=make_small_executor(100_000))
