"""`index`, `check` with several directories, and `run --record-error`."""

import re
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import rocreport
from tests.builders import make_synthetic_data
from tests.project.job import read_directory, run_command, write_job

MARKUP = '=1+1 <script>alert(1)</script> {{ 7*7 }} "a",'
AS_OF = ["--as-of", "2026-04-10"]
EXPECTED_STATUSES = {
    "failing": ("fail", 4),
    "bad-data": ("error", 3),
    "damaged": ("damaged", 1),
    "missing": ("missing", 2),
    "undetermined": ("undetermined", 5),
    "overdue": ("overdue", 5),
    "ungated": ("ungated", 0),
    "a #1?%": ("pass", 0),
    "monthly": ("pass", 0),
}
DIRECTORIES = [f"runs/{name}" for name in sorted(EXPECTED_STATUSES)]


@pytest.fixture(scope="module")
def run_tree(tmp_path_factory):
    """A directory with one run of each status in runs/."""
    root = tmp_path_factory.mktemp("index")
    days = pl.Series([date(2026, 1, 1) + timedelta(days=index % 90) for index in range(900)])
    make_synthetic_data(900).with_columns(day=days).write_parquet(root / "scores.parquet")
    config = {
        "as_of": "2026-03-31",
        "datasets": {"current": root / "scores.parquet"},
        "columns": {"label": "y", "score": "s"},
        "segments": "region",
        "policy": {"positive_class": 1, "gates": [{"name": "discrimination", "metric": "roc_auc", "min": 0.6}]},
    }
    overrides_by_name = {
        "failing": {"policy.gates.0": {"min": 0.95, "name": MARKUP}},
        "undetermined": {"policy.gates.0.min_rows": 10_000},
        "overdue": {"as_of": "2026-01-31"},
        "ungated": {"policy.gates": []},
        "a #1?%": {"report.model": {"name": MARKUP, "owner": "@risk"}},
        "monthly": {"columns.time": "day", "windows": "month", "expect.max_age_days": 20},
    }
    for name, overrides in overrides_by_name.items():
        formats = "html" if name == "a #1?%" else []
        rocreport.run(config, root / "runs" / name, overrides=overrides, formats=formats)
    for name in ("damaged", "bad-data"):
        shutil.copytree(root / "runs/monthly", root / "runs" / name)
    summary_file = root / "runs/damaged/summary.json"
    summary_file.write_text(summary_file.read_text().replace("2026-03-31", "2026-04-09"))
    options = ["--out", root / "runs/bad-data", "--record-error", "--set", "columns.score=absent"]
    assert run_command("run", write_job(root / "job"), *options).code == 3
    return root


@pytest.fixture(autouse=True)
def _copy_runs(run_tree, tmp_path, monkeypatch):
    shutil.copytree(run_tree / "runs", tmp_path / "tree/runs")
    monkeypatch.chdir(tmp_path / "tree")


def run_index(*arguments, formats="html"):
    return run_command(
        "index", *arguments, "--out", "site", "--format", formats, *([] if "--as-of" in arguments else AS_OF)
    )


def read_index():
    return pl.read_csv("site/index.csv")


def test_every_directory_is_a_row_and_the_worst_come_first():
    completed = run_index(*DIRECTORIES, "./runs/failing/")
    rows = read_index().select(pl.col("directory").str.strip_prefix("../runs/"), "status", "exit_code").rows()
    assert rows == [(name, *status) for name, status in EXPECTED_STATUSES.items()]
    assert completed.code == 4
    assert completed.out.startswith("9 models: 1 fail, 1 error, 1 damaged, 1 missing, 1 undetermined, 1 overdue, ")
    assert completed.out.endswith("Wrote site/index.html, site/index.csv\n")
    assert run_index(*DIRECTORIES, "--exit-zero").code == 0


def test_a_row_has_the_figures_of_its_run():
    run_index("runs/monthly", "runs/failing")
    failing, monthly = read_index().to_dicts()
    result = rocreport.load("runs/monthly")
    aucs = result.metrics.filter(metric="roc_auc", segment_by="overall").sort("window").select("window", "value").rows()
    assert (monthly["roc_auc"], monthly["digest"], monthly["data_age_days"]) == (aucs[0][1], result.digest, 10)
    assert monthly["roc_auc_trend"] == "; ".join(f"{window}: {value:.6g}" for window, value in aucs[1:])
    assert failing["failing_checks"] == f"'{MARKUP} (fail)"


@pytest.mark.parametrize(
    ("names", "exit_code"),
    [("ungated monthly", 0), ("monthly undetermined", 5), ("undetermined damaged", 1), ("missing bad-data", 3)],
)
def test_index_and_check_exit_with_the_worst_code(names, exit_code):
    directories = [f"runs/{name}" for name in names.split()]
    checked = run_command("check", *directories)
    assert (run_index(*directories, formats="none").code, checked.code) == (exit_code, exit_code)
    assert [line for line in checked.out.splitlines() if line[0] != " "] == [f"{name}:" for name in directories]


@pytest.mark.parametrize(
    ("name", "options", "status"),
    [
        ("ungated", "--as-of 2026-05-15", "ungated"),
        ("ungated", "--as-of 2026-05-16", "overdue"),
        ("ungated", "--max-age-days 9", "overdue"),
        ("overdue", "--max-age-days 69", "pass"),
        ("monthly", "--as-of 2026-04-20", "pass"),
        ("monthly", "--as-of 2026-04-21", "overdue"),
        ("failing", "--as-of 2027-01-01", "fail"),
    ],
)
def test_when_a_run_is_overdue(name, options, status):
    run_index(f"runs/{name}", *options.split(), formats="none")
    assert read_index()["status"].item() == status


@pytest.mark.parametrize(
    ("file", "content"),
    [("manifest.json", b"{"), ("manifest.json", b"[]"), ("summary.json", None), ("metrics.parquet", None)],
)
def test_a_damaged_run_is_never_a_pass(file, content):
    path = Path("runs/monthly", file)
    path.unlink()
    if content:
        path.write_bytes(content)
    assert run_index("runs/monthly").code in (1, 2)
    assert read_index()["status"].item() == "damaged"


def test_a_version_1_run_is_indexed():
    directory = Path(__file__).parents[1] / "storage/format-1/out"
    run_index(directory)
    assert read_index().select("status", "digest").row(0) == (
        rocreport.load(directory).verdict,
        rocreport.load(directory).digest,
    )


def test_links_survive_a_move_of_the_tree(tmp_path):
    run_index(*DIRECTORIES)
    moved = shutil.copytree(tmp_path / "tree", tmp_path / "moved") / "site"
    links = re.findall(r'<a href="([^"]+)"', (moved / "index.html").read_text(encoding="utf-8"))
    assert len(links) == 7
    assert all((moved / unquote(link)).resolve(strict=True).is_relative_to(tmp_path / "moved") for link in links)


def test_other_files_are_kept_and_no_earlier_page_is_left():
    run_index("runs/monthly")
    assert (
        run_command("index", *Path("site").iterdir(), "runs/monthly", "--out", "site", "--format", "none", *AS_OF).code
        == 0
    )
    assert read_directory("site").keys() == {"index.csv"}
    Path("site/index.html").write_text("<h1>Home</h1>")
    assert run_index("runs/monthly").code == 2
    assert Path("site/index.html").read_text() == "<h1>Home</h1>"


def test_the_japanese_pdf_has_every_row_and_replaces_the_earlier_one():
    assert run_index(*DIRECTORIES, "--language", "ja", formats="pdf").code == 4
    text = subprocess.run(["pdftotext", "site/index.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert all(word in text for word in ("不合格", "期限超過", "monthly", "../runs/missing"))
    original = Path("site/index.pdf").read_bytes()
    Path("site/index.pdf").write_bytes(original + b"% An incremental update, as a signature adds")
    assert run_index("runs/monthly", formats="pdf").code == 2
    Path("site/index.pdf").write_bytes(original)
    assert run_index("runs/monthly", formats="none").code == 0
    assert not Path("site/index.pdf").exists()


def test_an_error_record_hides_the_earlier_verdict_until_a_run_succeeds(monkeypatch):
    def interrupt_run(*_, **__):
        raise KeyboardInterrupt

    command = ["run", write_job(Path("job")), "--out", "out"]
    run_command(*command)
    with monkeypatch.context() as patch:
        patch.setattr("rocreport.api.pipeline.analyze_datasets", interrupt_run)
        assert run_command(*command, "--record-error").code == 130
    checked = run_command("check", "out")
    assert (checked.code, "has not finished" in checked.err) == (1, True)
    assert run_command(*command, "--record-error", "--set", "policy.fpr_limit=5").code == 2
    assert run_command("check", "out").code == 2
    run_command(*command)
    assert run_command("check", "out").code in (0, 4)
    assert not Path("out/error.json").exists()


@pytest.mark.parametrize("width", [1280, 360])
def test_sorting_filtering_and_links_in_a_browser(width):
    run_index(*DIRECTORIES)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        page, errors = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page(), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.goto(Path("site/index.html").resolve().as_uri())
        names = page.locator("tbody tr:visible td.model > :first-child")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert names.all_inner_texts()[:2] == ["failing", "Review"]
        page.get_by_role("button", name="As of").click()
        assert names.first.inner_text() == "overdue"
        page.get_by_role("button", name="Status").dblclick()
        assert names.last.inner_text() == "failing"
        page.get_by_role("searchbox").fill("@RISK")
        assert names.all_inner_texts() == [MARKUP]
        names.click()
        assert page.locator("h1").inner_text() == MARKUP
        assert errors == []
