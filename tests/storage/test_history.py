"""The history is append-only, and a run reads only its own model's earlier runs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import rocreport
from rocreport.storage.history import History
from tests.project.job import RESTATED, SCORES, read_directory, run_command

JANUARY, FEBRUARY, MARCH = date(2026, 1, 31), date(2026, 2, 28), date(2026, 3, 31)


def run_job(as_of, *overrides, scores=SCORES, out="out"):
    Path("scores.csv").write_text(scores)
    return rocreport.run("config.yaml", out, as_of=as_of, overrides=["history=history [1]", *overrides])


def get_aucs(table, *columns):
    rows = table.filter(metric="roc_auc", segment_by="overall")
    return rows.select(*columns, pl.col("value").round(2)).rows()


def read_stored_aucs():
    return get_aucs(pl.read_parquet("history [[]1]/runs/*/metrics.parquet"), "as_of", "version")


pytestmark = pytest.mark.usefixtures("job")


def test_a_repeat_adds_nothing_and_a_restatement_is_a_new_version():
    run_job(JANUARY)
    first = read_directory("history [1]")
    run_job(JANUARY, "report.language=ja", out="elsewhere")
    assert read_directory("history [1]") == first

    run_job(JANUARY, scores=RESTATED)
    assert first.items() < read_directory("history [1]").items()
    assert get_aucs(run_job(FEBRUARY).trend, "as_of") == [(JANUARY, 1), (FEBRUARY, 0.83)]

    run_job(JANUARY)  # The restatement is withdrawn.
    assert read_stored_aucs() == [(JANUARY, 1, 0.83), (JANUARY, 2, 1), (JANUARY, 3, 0.83), (FEBRUARY, 1, 0.83)]


def test_a_rerun_sees_no_later_run_and_gives_the_same_bytes():
    run_job(JANUARY)
    run_job(FEBRUARY, out="first")
    run_job(MARCH, scores=RESTATED)
    run_job(FEBRUARY, out="again")
    assert read_directory("first") == read_directory("again")
    assert len(read_stored_aucs()) == 3


def test_consecutive_breaches_are_counted_across_runs_and_can_be_verified():
    gate = "policy.gates={metric: roc_auc, min: 0.9, consecutive: 2}"
    assert [run_job(day, gate, out=str(day)).verdict for day in (JANUARY, JANUARY, FEBRUARY)] == [
        "warn",
        "warn",
        "fail",
    ]
    run_job(JANUARY, gate, scores=RESTATED)
    assert run_job(FEBRUARY, gate).verdict == "warn"
    before = read_directory("history [1]")
    assert run_command("verify", FEBRUARY, "--recompute").code == 0
    assert read_directory("history [1]") == before


@pytest.mark.parametrize("other", ["report.model.name=Other", "policy.positive_class=ok", "datasets={b: scores.csv}"])
def test_configs_that_share_a_directory_keep_their_own_past(other):
    run_job(JANUARY)
    run_job(JANUARY, other, scores=RESTATED)
    run_job(JANUARY)
    assert len(read_stored_aucs()) == 2
    assert get_aucs(run_job(FEBRUARY, "title=Renamed").trend, "as_of") == [(JANUARY, 0.83), (FEBRUARY, 0.83)]


def test_concurrent_jobs_lose_no_run():
    result = run_job(JANUARY)
    others = [replace(result, summary=result.summary.model_copy(update={"title": str(n)})) for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(History(result.config).append_run, others))
    stored_runs = pl.read_parquet("history [[]1]/runs/*/run.parquet")
    assert stored_runs["version"].to_list() == list(range(1, 10))
    assert set(stored_runs["digest"]) == {run.digest for run in (result, *others)}


def test_a_damaged_run_is_named():
    run_job(JANUARY)
    Path("history [1]/runs/2026-01-31_v001/metrics.parquet").write_bytes(b"PAR1")
    with pytest.raises(rocreport.RocreportError, match=r"Cannot read .*2026-01-31_v001/metrics\.parquet\. Restore it"):
        run_job(FEBRUARY)


def test_the_history_may_lie_inside_the_output_directory():
    for day in (JANUARY, FEBRUARY):
        result = run_job(day, "history=out/history")
    assert len(get_aucs(result.trend)) == 2


def test_a_streak_survives_another_form_of_the_positive_class():
    gate = "policy.gates={metric: roc_auc, min: 0.9, consecutive: 2}"
    scores = SCORES.replace("fraud", "1").replace("ok", "0")
    assert run_job(JANUARY, gate, "policy.positive_class=1", scores=scores).verdict == "warn"
    assert run_job(FEBRUARY, gate, "policy.positive_class=true", scores=scores).verdict == "fail"
