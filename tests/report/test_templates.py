"""An organisation's logo and templates, and the limits of what those can do."""

import base64
import io
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from PIL import Image

from rocreport import ConfigError, report
from rocreport.report import pdf as pdf_module
from rocreport.resources import get_resource_directory
from tests.report import cases
from tests.report.pages import Page, extract_pdf_pages, render_html, render_pdf, run_poppler

EXTENDS = '{% extends "base.html" %}\n'


@pytest.fixture
def with_templates(tmp_path):
    """Writes files into a templates directory, and gives a result that uses it."""

    def make_result(**files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text, encoding="utf-8-sig")
        return cases.apply_overrides(cases.make_one_class_result(), f"report.templates={tmp_path}")

    return make_result


def make_result_with_logo(file):
    return cases.apply_overrides(cases.make_one_class_result(), f"report.logo={file}")


def test_one_block_is_overridden_and_the_rest_stays(with_templates):
    block = "{% block verdict %}{{ super() }}<p>Ours: {{ summary.verdict }} {{ summary.as_of }}</p>{% endblock %}"
    front = Page(render_html(with_templates(report_html=EXTENDS + block))).sections["front"]
    assert ". Ours: undetermined 2026-07-15 What needs attention" in front


def test_the_manuals_example_works(with_templates):
    manual = (Path(__file__).parents[2] / "docs" / "templates.md").read_text(encoding="utf-8")
    css, html = (re.search(f"```{kind}\n(.*?)```", manual, re.DOTALL)[1] for kind in ("css", "html"))
    pdf = render_pdf(with_templates(style_css=css, report_html=html))
    pages = extract_pdf_pages(pdf)
    assert "(letter)" in run_poppler("pdfinfo", pdf, "-")
    assert all("Confidential · As of" in page for page in pages)
    assert "Escalation None is needed." in " ".join(pages)
    assert "Calibration" not in " ".join(pages)
    assert "6 Data validation and exclusions Every row" in " ".join(pages)


def test_no_roles_means_no_sign_off():
    assert (
        "sign_off"
        not in Page(render_html(cases.evaluate_frame(cases.make_scored_frame(20), report={"sign_off": []}))).sections
    )


def test_a_custom_section_can_use_the_built_in_macros(with_templates):
    block = '{% block appendix %}<section id="ours">{{ show.items(front.record) }}</section>{% endblock %}'
    assert "Positive class 1" in Page(render_html(with_templates(report_html=EXTENDS + block))).sections["ours"]


def test_a_custom_stylesheet_comes_last_and_can_embed_assets(with_templates, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "mark.png")
    html = render_html(with_templates(style_css="h1 > b { background: url({{ asset('mark.png') }}); }"))
    assert re.search(r"h1 > b { background: url\(data:image/png;base64,[\w+/=]+\); }\s*</style>", html)
    assert "\ufeff" not in html


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{{ nonsense }}", "'nonsense' is undefined"),
        ("{{ front.__class__ }}", "access to attribute '__class__' of 'SummaryPage' object is unsafe."),
        ("{{ sections.clear() }}", "access to attribute 'clear' of 'dict' object is unsafe."),
        ('{% include "../config.yaml" %}', "there is no template `../config.yaml`"),
        ("{{ asset('none.png') }}", "`none.png` is not an image or a font in the templates directory"),
        ("{{ 1 / 0 }}", "division by zero"),
    ],
)
def test_a_fault_in_a_template_names_its_file_and_line(with_templates, tmp_path, line, message):
    with pytest.raises(ConfigError) as caught:
        render_html(with_templates(report_html=f"{EXTENDS}{{% block appendix %}}\n{line}\n{{% endblock %}}"))
    assert str(caught.value) == f"{tmp_path / 'report.html'}:3: {message}"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% block verdict %}", r"report\.html:2: Unexpected end of template"),
        ("{% block signoff %}{% endblock %}", r"report\.html: there is no block `signoff`\. Did you mean `sign_off`\?"),
    ],
)
def test_a_template_that_cannot_work_is_refused_before_any_data_is_read(with_templates, template, message):
    with pytest.raises(ConfigError, match=message):
        report.check_report_requirements(with_templates(report_html=EXTENDS + template).config, ["html"])


def test_a_missing_or_ineffective_templates_directory_is_an_error(with_templates, tmp_path):
    with pytest.raises(ConfigError, match=r"report\.templates: .* overrides no built-in template"):
        report.check_report_requirements(with_templates(reprot_html="").config, ["html"])
    with pytest.raises(ConfigError, match="is not a directory"):
        report.check_report_requirements(
            cases.apply_overrides(cases.make_one_class_result(), f"report.templates={tmp_path / 'gone'}").config,
            ["html"],
        )


def test_a_pdf_fetches_nothing_and_says_what_it_would_lack(tmp_path):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    Image.new("RGB", (4, 4)).save(tmp_path / "local.png")
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for address in [f"http://127.0.0.1:{server.server_port}/a.png", (tmp_path / "local.png").as_uri(), "local.png"]:
            with pytest.raises(ConfigError, match=r"The PDF would lack part of the report: .*\.png.*asset\("):
                pdf_module.render_pdf(f'<img src="{address}">')
        server.shutdown()
    assert requests == []


def test_columns_that_overflow_the_page_are_an_error():
    cells = "".join(f"<td>column{n}</td>" for n in range(30))
    with pytest.raises(ConfigError, match="Text overflows page 1 of the PDF: `column"):
        pdf_module.render_pdf(f"<table><tr>{cells}</tr></table>")


def test_a_logo_is_embedded_in_both_formats(tmp_path):
    Image.new("RGB", (300, 90), "navy").save(tmp_path / "logo.PNG")
    result = make_result_with_logo(tmp_path / "logo.PNG")
    assert '<img class="logo" src="data:image/png;base64,' in render_html(result)
    assert re.search(r"1 +0 image +300 +90", run_poppler("pdfimages", render_pdf(result), "-list", "-"))
    assert str(tmp_path) not in render_html(result)
    assert {tmp_path / "logo.PNG", get_resource_directory("templates") / "base.html"} <= set(
        report.list_report_dependencies(result.config)
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("logo.png", None, "does not exist"),
        ("logo.png", b"not a picture", "cannot be read as an image"),
        ("logo.svg", b"<svg", "cannot be read as an image"),
        ("logo.bmp", b"BM", "is not a PNG, JPEG or SVG file"),
        ("logo.jpg", bytes(500_001), "has 500,001 bytes"),
    ],
    ids=["missing", "broken", "broken svg", "kind", "size"],
)
def test_a_logo_that_cannot_be_shown_is_an_error(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=rf"report\.logo: `.*{name}` {message}"):
        report.check_report_requirements(make_result_with_logo(tmp_path / name).config, ["html"])


def test_a_cmyk_logo_is_converted_to_rgb(tmp_path):
    Image.new("CMYK", (30, 10), (0, 255, 255, 0)).save(tmp_path / "logo.jpg")
    result = make_result_with_logo(tmp_path / "logo.jpg")
    embedded = re.search(r'class="logo" src="data:image/jpeg;base64,([^"]+)"', render_html(result))[1]
    assert Image.open(io.BytesIO(base64.b64decode(embedded))).getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=3)
    assert re.search(r"image +30 +10 +rgb", run_poppler("pdfimages", render_pdf(result), "-list", "-"))


def test_a_font_is_embedded_unless_it_is_damaged(with_templates, tmp_path):
    font = Path(subprocess.check_output(["fc-match", "--format=%{file}", "DejaVu Sans Mono"], text=True)).read_bytes()
    result = with_templates(style_css='@font-face { font-family: House; src: url({{ asset("house.ttf") }}); }')
    (tmp_path / "house.ttf").write_bytes(font)
    assert "url(data:font/ttf;base64," in render_html(result)
    for content in (b"not a font", font[: len(font) // 2]):
        (tmp_path / "house.ttf").write_bytes(content)
        with pytest.raises(ConfigError, match=r"style\.css:1: `house\.ttf` cannot be read as a font"):
            render_html(result)


def test_minified_css_is_not_taken_for_a_comment(with_templates):
    result = with_templates(style_css="@media screen{#gates{color:red}}{#hidden#}@media print{#data{width:100%}}")
    report.check_report_requirements(result.config, ["html"])
    assert "@media screen{ #gates{color:red}}@media print{ #data{width:100%}}" in render_html(result)


@pytest.mark.parametrize("expression", ['{% include "outside.txt" %}', '{{ asset("outside.svg") }}'])
def test_a_symbolic_link_out_of_the_templates_directory_is_refused(tmp_path, expression):
    directory = tmp_path / "templates"
    directory.mkdir()
    (tmp_path / "private").write_text("<svg/>")
    for name in ("outside.txt", "outside.svg"):
        (directory / name).symlink_to(tmp_path / "private")
    (directory / "rules.txt").write_text(expression)
    (directory / "style.css").symlink_to("rules.txt")
    result = cases.apply_overrides(cases.make_one_class_result(), f"report.templates={directory}")
    with pytest.raises(ConfigError, match=r"`outside\.\w+` is a symbolic link to a file outside the templates"):
        render_html(result)
