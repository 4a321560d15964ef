"""The printed report: its layout, its fonts and its bytes."""

import logging
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from rocreport import RocreportError, report
from rocreport.report.html import HtmlRenderer
from rocreport.report.pdf import build_layout
from tests.report import cases
from tests.report.pages import extract_pdf_pages, render_html, render_pdf, run_poppler


def list_text_boxes(box):
    return [inner for inner in box.descendants() if getattr(inner, "text", "").strip()]


def is_overflowing(text, box):
    return (
        text.position_x < box.border_box_x() - 1
        or text.position_x + text.width > box.border_box_x() + box.border_width() + 1
    )


@pytest.mark.parametrize("case", [*cases.RESULT_FACTORIES, cases.make_oversized_result], ids=lambda case: case.__name__)
def test_nothing_is_clipped_overlapping_or_stranded(case, caplog):
    renderer = HtmlRenderer(case())
    with caplog.at_level(logging.WARNING, "weasyprint"):
        document = build_layout(renderer.render_html("print"))
    assert not caplog.messages
    assert len(document.pages) <= 60
    assert len(renderer.render_html("screen").encode()) < 2_000_000
    assert "contents" in document.pages[1].anchors  # so the first page holds all of its part

    for page in document.pages:
        sheet = page._page_box
        content, bottom = sheet.children[0], sheet.content_box_y() + sheet.height
        for text in list_text_boxes(content):
            assert not is_overflowing(text, content), text.text
            assert text.position_y + text.height <= bottom + 1, text.text
        for box in content.descendants():
            if box.element_tag in ("td", "th", "figure") and type(box).__name__ in ("TableCellBox", "InlineBlockBox"):
                assert not [text.text for text in list_text_boxes(box) if is_overflowing(text, box)]
        assert list_text_boxes(content)[-1].element_tag not in ("h2", "h3", "th")
    sign_off_page = next(page for page in document.pages if "sign_off" in page.anchors)
    assert list_text_boxes(sign_off_page._page_box.children[0])[0].position_y < sign_off_page.anchors["sign_off"][1]


@cache
def render_special_name_pdf():
    return render_pdf(cases.make_special_name_result())


def test_a_120_character_name_leaves_its_counts_on_the_page():
    assert len(cases.LONG_NAME) == 120
    rows = cases.make_special_name_result().metrics.filter(pl.col("segment").str.contains("Retail"))
    counts = " ".join(f"{rows.filter(metric=name)['value'].item():.0f}" for name in ("tp", "fp", "fn"))
    assert re.search(
        f"{cases.LONG_NAME} ✕ Fail AUC 300 [^A-Z]+ {counts} ", " ".join(extract_pdf_pages(render_special_name_pdf()))
    )


def test_names_print_as_typed_in_real_glyphs():
    text = " ".join(extract_pdf_pages(render_special_name_pdf()))
    for name in [*cases.MARKUP, "大阪"]:
        assert f"region = {name}" in text
    fonts = run_poppler("pdffonts", render_special_name_pdf(), "-").splitlines()[2:]
    assert any("CJK" in font for font in fonts)
    assert all(re.search("yes +yes +yes", font) for font in fonts)  # embedded, subset, and mapped to Unicode


def test_it_is_pdf_a_with_running_heads_page_numbers_and_bookmarks():
    pages, digest = extract_pdf_pages(render_special_name_pdf()), cases.make_special_name_result().digest
    assert re.search('pdfaid:part="3"', run_poppler("pdfinfo", render_special_name_pdf(), "-meta", "-"))
    for number, page in enumerate(pages, start=1):
        assert f"{number} / {len(pages)}" in page
        assert digest[:16] in page
        assert "<i>T</i> {{ 6*7 }}" in page
    start = next(number for number, page in enumerate(pages, start=1) if "ROC AUC by segment" in page)
    assert re.search(
        rf"Segments {start}\b",
        " ".join(run_poppler("pdftotext", render_special_name_pdf(), "-layout", "-", "-").split()),
    )
    outline = run_poppler("pdftohtml", render_special_name_pdf(), "-xml", "-i", "-stdout", "-", "unused")
    assert re.search(rf'<item page="{start}">\d Segments</item>', outline)


def test_the_simplest_report_stays_short():
    result = cases.evaluate_frame(cases.make_scored_frame(1000), policy={"positive_class": "1"})
    assert len(build_layout(HtmlRenderer(result).render_html("print")).pages) <= 7


def test_a_long_table_repeats_its_headings():
    names = [f"s{n:03}" for n in range(70)]
    pages = extract_pdf_pages(
        render_pdf(cases.evaluate_frame(cases.make_scored_frame(1400, names), segments=["region"]))
    )
    before_calibration = "\f".join(pages).partition("Calibration by segment")[0].split("\f")
    listing = [page for page in before_calibration if re.search(r"s\d{3} 20 ", page)]
    assert len(listing) > 1
    assert all("TP FP FN" in page for page in listing)


def run_in_subprocess(code, **environment):
    run = [sys.executable, "-c", code]
    return subprocess.run(run, env=os.environ | environment, cwd=Path(__file__).parents[2], capture_output=True)


def test_the_same_result_gives_the_same_bytes_anywhere():
    code = (
        "import sys; from rocreport import report; from tests.report import cases;"
        "files = report.render_reports(cases.make_special_name_result(), ['html', 'pdf', 'xlsx']);"
        "sys.stdout.buffer.write(b''.join(files.values()))"
    )
    there = run_in_subprocess(code, PYTHONHASHSEED="7", TZ="Asia/Tokyo", SOURCE_DATE_EPOCH="99999", LC_ALL="C")
    workbook = report.render_reports(cases.make_special_name_result(), ["xlsx"])["report.xlsx"]
    assert there.stdout == render_html(cases.make_special_name_result()).encode() + render_special_name_pdf() + workbook


def test_rendering_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "123")
    render_pdf(cases.make_one_class_result())
    assert os.environ["SOURCE_DATE_EPOCH"] == "123"


def test_a_script_with_no_font_is_an_error_that_names_the_font(tmp_path):
    latin = subprocess.check_output(["fc-match", "--format=%{file}", "DejaVu Sans"], text=True)
    fonts = f"<fontconfig><dir>{Path(latin).parent}</dir><cachedir>{tmp_path}</cachedir></fontconfig>"
    (tmp_path / "fonts.conf").write_text(fonts)
    code = "from rocreport.report.pdf import render_pdf; render_pdf('<p>\\u5927\\u962a</p>')"
    message = run_in_subprocess(code, FONTCONFIG_FILE=str(tmp_path / "fonts.conf")).stderr.decode().splitlines()[-1]
    assert message == (
        "rocreport.errors.RocreportError: No installed font has 2 of the report's characters, such as 大 (U+5927), "
        "阪 (U+962A), so the PDF would show empty boxes. Install Noto Sans CJK (Debian and Ubuntu: "
        "`apt-get install fonts-noto-cjk`), or use `--format html`."
    )


def test_without_pango_a_pdf_fails_at_once_and_html_works(tmp_path, monkeypatch, capsys):
    (tmp_path / "weasyprint.py").write_text("print('advice'); raise OSError('cannot load library libpango-1.0-0')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)
    result = cases.make_six_row_result()
    with pytest.raises(RocreportError, match="run `apt-get install libpango-1"):
        report.check_report_requirements(result.config, ["html", "pdf"])
    assert capsys.readouterr().out == ""
    report.check_report_requirements(result.config, ["html"])
    assert "The record" in render_html(result)
