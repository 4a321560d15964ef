"""GNU make itself reads the rules."""

import os
import shutil
import sqlite3
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

import rocreport
from rocreport.api.make_dependencies import RunStart, list_make_dependencies
from rocreport.config import load_config
from rocreport.planning import build_run_plan
from rocreport.storage import depfile

NAMES = [
    *[
        "a b.csv",
        "a  (1).csv",
        "[a].csv",
        "a [1] b.csv",
        "得点 é.csv",
        "a#b",
        "a$b",
        "$(shell touch ran).csv",
        "a:b",
        "a;b",
    ],
    *["a=b", "month=2026-03", "100%", "a\\b", "a*", "a?", "a|b", "a'b\"c", "lib(a)", "~a", "a&", "a\nb", "a\tb", "a "],
    *["-la", "include", "export", "define", ".PHONY"],
]


def is_stale(target="out"):
    Path("Makefile").write_text(f"{target}:\n\ttrue\n-include rules.d\n")
    environment = {"PATH": os.environ["PATH"]}
    process = subprocess.run(["make", "-q", target], capture_output=True, env=environment, check=False)
    assert (process.returncode in (0, 1), process.stderr) == (True, b"")
    return bool(process.returncode)


@pytest.mark.parametrize("name", NAMES)
def test_any_file_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    data, out = Path(name), Path("out")
    data.mkdir() if name.endswith(")") else data.touch()
    out.touch()
    depfile.write_depfile(Path("rules.d"), [out], depfile.Prerequisites([data]))
    assert not is_stale()
    os.utime(out, (1, 1))
    assert is_stale()
    depfile.write_depfile(Path("rules.d"), [out], depfile.Prerequisites([data]))
    data.rename("gone")
    assert is_stale()
    assert not Path("ran").exists()


def test_a_run_inside_the_directory_that_it_watches_is_up_to_date(job):
    rocreport.run(job, "reports", overrides=["datasets.current=*.csv"], depfile="rules.d")
    Path("Makefile").touch()
    rocreport.run(job, "reports", overrides=["datasets.current=*.csv"], depfile="rules.d")
    assert not is_stale("reports/summary.json")


def test_a_file_that_is_replaced_by_an_older_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old", "new", "out"):
        Path(name).write_text(name)
    os.utime("old", (1, 1))
    rules = Path("it's $(here) #1, (a/rules.d")
    depfile.write_depfile(rules, [Path("out")], depfile.Prerequisites([Path("new")]))
    Path("rules.d").write_bytes(rules.read_bytes())
    assert not is_stale()
    shutil.copy2("old", "new")
    assert is_stale()


@pytest.mark.parametrize(("age_days", "expected"), [(0, False), (1, True)])
def test_a_job_that_depends_on_the_date_is_current_for_that_day(tmp_path, monkeypatch, age_days, expected):
    monkeypatch.chdir(tmp_path)
    Path("out").touch()
    prerequisites = depfile.Prerequisites([], valid_on=RunStart().day - timedelta(age_days))
    depfile.write_depfile(Path("rules.d"), [Path("out")], prerequisites)
    assert is_stale() == expected


def test_an_earlier_run_in_the_history_or_another_run_into_the_outputs(job):
    def run_job(as_of, output_directory, **options):
        rocreport.run(job, output_directory, as_of=as_of, overrides=["history=history"], **options)

    target = "reports/manifest.json"
    run_job("2026-03-31", "reports", depfile="rules.d")
    run_job("2026-04-30", "later")
    assert not is_stale(target)
    run_job("2026-02-28", "earlier")
    assert is_stale(target)
    run_job("2026-03-31", "reports", depfile="rules.d")
    run_job("2026-04-30", "reports")
    assert is_stale(target)


def test_a_file_that_changes_during_the_run(job):
    def touch_scores(step):
        if step.startswith("Writing"):
            Path("scores.csv").touch()

    rocreport.run(job, "reports", depfile="rules.d", progress=touch_scores)
    assert is_stale("reports/manifest.json")


@pytest.mark.parametrize(
    ("override", "with_fixed_date", "with_today"),
    [
        ("title=Review", "never", "never"),
        ("datasets.current=s3://bucket/a.csv", "always", "always"),
        ("datasets.current={sql: {uri: 'postgresql://db/a', query: q}}", "always", "always"),
        (
            "datasets.current={sql: {uri: 'sqlite:///a.db', query: select * from t where d < current_date}}",
            *["always"] * 2,
        ),
        ("policy.threshold=${THRESHOLD:-0.5}", "always", "always"),
        ("datasets.current=scores-{as_of}.csv", "never", "daily"),
        ("columns.time=day", "never", "daily"),
        ("history=history", "never", "daily"),
        ("policy.waivers={gate: roc_auc, owner: Risk, reason: Retraining, until: 2026-01-31}", "never", "daily"),
    ],
)
def test_when_a_job_with_unchanged_files_runs_again(job, override, with_fixed_date, with_today):
    sqlite3.connect("a.db").close()
    config = load_config(job, [override])

    def get_frequency(*, from_clock):
        prerequisites = list_make_dependencies(build_run_plan(config, config.as_of), RunStart(), from_clock=from_clock)
        if depfile.ALWAYS_OUT_OF_DATE in prerequisites.paths:
            return "always"
        return "daily" if prerequisites.valid_on else "never"

    assert [get_frequency(from_clock=False), get_frequency(from_clock=True)] == [with_fixed_date, with_today]
