"""The HTML in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report import cases
from tests.report.pages import render_html

FIND_OVERFLOWING_ELEMENTS = """() => [...document.querySelectorAll("main *")]
    .filter((node) => !node.closest(".scroll") && node.getBoundingClientRect().right > window.innerWidth + 1)
    .map((node) => node.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"))


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report offline, and fails the test on any request or console message."""
    events, contexts = [], []

    def open_page(result, **options):
        file = tmp_path / "report.html"
        file.write_text(render_html(result), encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.message))
        page.goto(file.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert events == []


def read_column(table, index):
    return table.locator(f"tbody tr:visible td:nth-child({index})").all_inner_texts()


@pytest.mark.parametrize(
    "case",
    [
        cases.make_special_name_result,
        cases.make_comparison_result,
        cases.make_monitoring_result,
        cases.make_three_class_result,
    ],
)
def test_nothing_leaves_a_phones_or_a_desktops_screen(open_report, case):
    page = open_report(case())
    for width in (340, 700, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FIND_OVERFLOWING_ELEMENTS) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate("Math.min(...[...document.querySelectorAll('dd')].map((dd) => dd.offsetWidth))") > 150


def test_without_javascript_everything_is_there(open_report):
    page = open_report(cases.make_special_name_result(), java_script_enabled=False)
    assert len(read_column(page.locator("#segments table"), 1)) == 8
    assert page.locator("#performance figure > svg").first.is_visible()
    assert page.locator("input, button").count() == 0


def test_tables_sort_by_number_and_filter_by_text(open_report):
    page = open_report(cases.make_special_name_result())
    table = page.locator("#segments table")
    aucs = sorted(read_column(table, 5), key=float)
    table.get_by_role("button", name="AUC").click()
    assert read_column(table, 5) == aucs
    table.get_by_role("button", name="AUC").click()
    assert read_column(table, 5) == aucs[::-1]
    page.locator("#segments").get_by_label("Filter rows").fill("<B>")
    assert read_column(table, 1) == ["<b>x</b>"]


def test_a_missing_value_sorts_last_either_way(open_report):
    table = open_report(cases.make_monitoring_result()).locator("#trends table").last
    for _direction in range(2):
        table.get_by_role("button", name="AUC").click()
        assert read_column(table, 1)[-1] == "2026-03"


def test_on_a_phone_the_grid_opens_on_the_latest_window(open_report):
    page = open_report(cases.make_monitoring_result(), viewport={"width": 340, "height": 800})
    heading = page.locator("#trends table").first.get_by_role("columnheader", name="2026-06").bounding_box()
    assert heading["x"] + heading["width"] <= 340
