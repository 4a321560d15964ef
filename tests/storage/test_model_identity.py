"""Two models never share a streak or a series, and one model never loses its streak unnoticed."""

import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

import rocreport
from rocreport.storage import history
from tests.gates.builders import AUC_GATE, get_problems, invert_scores, make_orders, run_monitoring, select_days
from tests.project.job import RESTATED, run_command, write_job

GATE = "policy.gates={metric: roc_auc, min: 0.9, consecutive: 2}"


@pytest.fixture(autouse=True)
def _enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_job(Path("a"))


def run_job(month, *overrides, directory="a", **options):
    overrides = ["history=../history", GATE, *overrides]
    as_of = date(2026, month, 28)
    return rocreport.run(f"{directory}/config.yaml", f"{directory}/out", as_of=as_of, overrides=overrides, **options)


def test_a_second_unnamed_config_is_refused_until_it_has_a_name():
    write_job(Path("b"))
    assert run_job(1).verdict == "warn"
    with pytest.raises(rocreport.ConfigError, match=r"cannot be told .* Set `report\.model\.name`"):
        run_job(2, directory="b")
    named = run_job(2, "report.model.name=B", directory="b")
    assert (named.verdict, get_problems(named), run_job(2).verdict) == ("warn", {}, "fail")


def test_one_unedited_config_that_reads_other_data_is_refused_unless_only_the_date_differs():
    for name in ("2026-01.csv", "2026-02.csv", "other.csv"):
        shutil.copy("a/scores.csv", f"a/{name}")
    assert [run_job(month, f"datasets.current=2026-0{month}.csv").verdict for month in (1, 2)] == ["warn", "fail"]
    with pytest.raises(rocreport.ConfigError, match=r"report\.model\.name"):
        run_job(3, "datasets.current=other.csv")


def test_a_streak_survives_a_new_title_a_move_an_edit_and_a_name():
    run_job(1)
    assert run_job(2, "title=Renamed").verdict == "fail"
    Path("a").rename("moved")
    assert run_job(3, directory="moved").verdict == "fail"
    Path("moved/scores.csv").rename("moved/data.csv")
    Path("moved/config.yaml").write_text(Path("moved/config.yaml").read_text().replace("scores.csv", "data.csv"))
    assert run_job(4, directory="moved").verdict == "fail"
    results = [run_job(month, "report.model.name=Fraud", directory="moved") for month in (5, 6)]
    assert [(result.verdict, result.summary.checks[0].failing_since) for result in results] == 2 * [
        ("fail", date(2026, 1, 28))
    ]
    assert len(results[1].summary.trend) == 6


@pytest.mark.parametrize("change", ["report.model.name=Renamed", "datasets={renamed: scores.csv}"])
def test_a_change_that_cuts_off_the_past_warns_once(change):
    run_job(1, "report.model.name=Fraud")
    problems = [get_problems(run_job(month, "report.model.name=Fraud", change)) for month in (2, 3)]
    assert problems == [{"history": "warn"}, {}]


def test_a_new_version_starts_the_streak_again():
    results = [run_job(month, f"report.model.version={version}") for month, version in enumerate("1122", 1)]
    assert [result.verdict for result in results] == ["warn", "fail", "warn", "fail"]
    versions = [(entry.version, entry.since.month) for entry in results[3].summary.model.versions]
    assert (versions, results[3].summary.checks[0].failing_since) == ([("1", 1), ("2", 3)], date(2026, 3, 28))
    assert results[3].trend.filter(metric="roc_auc")["model_version"].to_list() == list("1122")
    assert "model, version 2 since 2026-03-28, before that 1" in run_command("check", "a/out").out


def test_the_old_versions_windows_continue_no_streak(tmp_path):
    orders = invert_scores(make_orders(), select_days("2026-03-01"))

    def run_version(version, as_of):
        config = {"history": "history", "report": {"model": {"version": version}}}
        return run_monitoring(tmp_path / "c", orders, as_of, gates=[AUC_GATE | {"consecutive": 2}], **config).verdict

    verdicts = [run_version(1, "2026-04-30"), run_version(2, "2026-05-31"), run_version(2, "2026-06-30")]
    assert verdicts == ["fail", "warn", "fail"]


def test_two_unnamed_models_write_different_series():
    write_job(Path("b"))
    series = []
    for directory in "ab":
        config = Path(directory, "config.yaml")
        config.write_text(config.read_text().replace("title: Review", ""))
        rocreport.run(config, f"{directory}/out", formats="prometheus")
        series.append(set(re.findall(r"^rocreport_.*}", Path(directory, "out/metrics.prom").read_text(), re.MULTILINE)))
    assert (len(series[0]) > 10, series[0] & series[1]) == (True, set())


def test_a_long_history_is_read_only_as_far_back_as_the_streak(monkeypatch):
    first_day, gate = date(2026, 1, 1), "policy.gates={metric: roc_auc, min: 0.9, consecutive: 6}"
    scores = Path("a/scores.csv").read_text()

    def run_day(offset):
        overrides = ["history=../history", gate]
        return rocreport.run("a/config.yaml", "a/out", as_of=first_day + timedelta(offset), overrides=overrides)

    for offset in range(14):
        Path("a/scores.csv").write_text(RESTATED if offset == 8 else scores)
        assert (run_day(offset).verdict == "fail") == (5 <= offset < 8)
    read_files, scan_files = [], history._scan_files
    monkeypatch.setattr(
        history, "_scan_files", lambda files, *rest: read_files.extend(files) or scan_files(files, *rest)
    )
    assert run_day(14).summary.checks[0].failing_since == first_day + timedelta(9)
    assert sum(file.name == "gates.parquet" for file in read_files) == 12
