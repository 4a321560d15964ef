"""The PDF as an archive: conformance, tags, attachments and signature fields."""

import io
import re
import shutil
import subprocess
from functools import cache

import pytest
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.fields import enumerate_sig_fields

from rocreport import ConfigError, report
from rocreport.report.pdf import render_pdf
from tests.report import cases
from tests.report.pages import extract_pdf_pages, render_html, run_poppler

ATTACHMENTS = {"summary.json": b'{"verdict": "fail"}', "hashes.json": b"{}"}


@cache
def render_archive():
    return report.render_reports(cases.make_six_row_result(), ["pdf"], ATTACHMENTS)["report.pdf"]


def list_structure_elements(element):
    children = [child.get_object() for child in element.get("/K", ())]
    return [
        element,
        *(inner for child in children if hasattr(child, "get") for inner in list_structure_elements(child)),
    ]


@pytest.mark.skipif(not shutil.which("verapdf"), reason="veraPDF is not installed")
def test_verapdf_accepts_it_as_pdf_a_3a(tmp_path):
    (tmp_path / "report.pdf").write_bytes(render_archive())
    command = ["verapdf", "--flavour", "3a", "--format", "text", "--verbose", tmp_path / "report.pdf"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith("PASS")


def test_every_figure_has_a_text_alternative():
    root = PdfFileReader(io.BytesIO(render_archive())).root["/StructTreeRoot"]
    alternatives = [element.get("/Alt") for element in list_structure_elements(root) if element.get("/S") == "/Figure"]
    assert all(alternatives)
    chart_count = render_html(cases.make_six_row_result()).count('role="img"')
    assert len([text for text in alternatives if text != "Key symbol"]) == chart_count
    assert any(re.match(r"ROC curve\. .*AUC 0\.778", text) for text in alternatives)
    assert re.search("Tagged: +yes", run_poppler("pdfinfo", render_archive(), "-"))


def test_attachments_are_embedded_with_the_as_of_date():
    entries = PdfFileReader(io.BytesIO(render_archive())).root["/Names"]["/EmbeddedFiles"]["/Names"]
    files = [entries[index] for index in range(1, len(entries), 2)]
    assert [(file["/UF"], file["/EF"]["/F"].data) for file in files] == sorted(ATTACHMENTS.items())
    assert {file["/EF"]["/F"]["/Params"]["/ModDate"] for file in files} == {"D:20260715000000Z"}


def test_each_role_has_an_empty_signature_field_above_its_lines():
    fields = list(enumerate_sig_fields(PdfFileReader(io.BytesIO(render_archive()))))
    assert [(name, value, field.get_object()["/TU"]) for name, value, field in fields] == [
        ("signature-1", None, "Model owner"),
        ("signature-2", None, "Reviewer"),
    ]
    last_page = str(len(extract_pdf_pages(render_archive())))
    words = run_poppler("pdftotext", render_archive(), "-bbox", "-f", last_page, "-", "-")
    page_height = float(re.search(r'height="([\d.]+)"', words)[1])
    label_tops = [float(top) for top in re.findall(r'yMin="([\d.]+)"[^>]*>Signature<', words)]
    for (_name, _value, field), label_top in zip(fields, label_tops, strict=True):
        left, bottom, right, top = map(float, field.get_object()["/Rect"])
        assert 0 < page_height - label_top < bottom < page_height - label_top + 10
        assert right - left > 300
        assert top - bottom > 30


def test_an_image_without_a_text_alternative_is_accepted():
    image = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='4' height='4'/>"
    html = f'<p>Text</p><img src="{image}"><img alt="" src="{image}"><p style="visibility: hidden">Hidden</p>'
    assert extract_pdf_pages(render_pdf(html)) == ["Text"]


def test_a_cmyk_color_is_refused():
    with pytest.raises(ConfigError, match="`device-cmyk` color"):
        render_pdf('<p style="color: device-cmyk(0 1 1 0)">Text</p>')


def test_a_font_that_cannot_be_loaded_is_refused():
    with pytest.raises(ConfigError, match="Font-face 'House' cannot be loaded"):
        render_pdf("<style>@font-face { font-family: House; src: url(house.ttf) }</style><p>Text</p>")
