"""The template interface of the first release: every block, variable and field that its manual documented."""

import re

import pytest
from PIL import Image

from tests.report import cases
from tests.report.pages import Page, extract_pdf_pages, render_html, render_pdf

SECTION_BLOCKS = [
    *["about", "gates", "findings", "performance", "threshold", "segments", "trends", "baseline", "comparison"],
    *["calibration", "data", "definitions", "provenance", "sign_off"],
]
PAGE_BLOCKS = ["masthead", "verdict", "attention", "record", "contents", "appendix"]
EXTENDS = '{% extends "base.html" %}\n'

EVERY_FIELD = """
{% block appendix %}
{% macro print_item(item) %}{{ item.label }} {{ item.subject }} {{ item.text }} {{ item.detail }} {{ item.style }}
{% endmacro %}
<section id="variables">
{{ summary.verdict }} {{ summary.as_of }} {{ summary.records[0].metrics.roc_auc }} {{ summary.datasets[0].rows_read }}
{{ summary.datasets[0].excluded }} {{ summary.datasets[0].checks }} {{ summary.findings[0].message }}
{{ model.name }} {{ model.version }} {{ model.owner }} {{ model.purpose }}
{{ digest }} {{ language }} {{ version }} {{ medium }} {{ logo }} {{ contents | join(",") }}
{{ asset("mark.png")[:14] }} {{ _("Contents") }} {{ _("Our words") }}
{{ front.title }} {{ front.short_title }} {{ front.as_of }} {{ front.byline }} {{ front.signers | join(",") }}
{% for item in [front.verdict] + front.attention.items + front.record.items + front.tiles %}{{ print_item(item) }}
{% endfor %}
</section>
<section id="macros">
{{ show.part(front.matrix) }} {% if front.chart %}{{ show.chart(front.chart) }}{% endif %}
{{ show.chart(sections.performance.parts[0].charts[0]) }}
</section>
<section id="parts">
{% for section in sections.values() %}
{{ section.title }} {{ section.lead }}
{% for part in section.parts %}
kind={{ part.kind }} {{ part.title }}
{% if part.kind == "text" %}{{ part.text }}
{% elif part.kind == "items" %}{{ part.lead }} {{ part.caption }}
  {% for item in part.items %}{{ print_item(item) }}{% endfor %}
{% elif part.kind == "table" %}{{ part.caption }} {{ part.footnotes }}
  {% for column in part.columns %}{{ column.title }}{% endfor %}
  {% for row in part.rows %}{% for cell in row %}{{ cell.text }} {{ cell.style }} {{ cell.sort }} {{ cell.note }}
  {% endfor %}{% endfor %}
{% elif part.kind == "charts" %}{{ part.lead }} {{ part.charts | length }}
{% elif part.kind == "matrix" %}{{ part.caption }} {{ part.columns }}
  {% for name, items in part.rows %}{{ name }} {% for item in items %}{{ print_item(item) }}{% endfor %}{% endfor %}
{% elif part.kind == "forest" %}{{ part.caption }}
  {% for row in part.rows %}{{ row.label }} {{ row.value }} {{ row.interval }} {{ row.outcome.text }}{% endfor %}
{% endif %}
{% endfor %}
{% endfor %}
</section>
{% endblock %}
"""


def apply_template(result, directory, template):
    (directory / "report.html").write_text(EXTENDS + template, encoding="utf-8")
    return cases.apply_overrides(result, f"report.templates={directory}")


def wrap_blocks(names):
    return "".join(f"{{% block {name} %}}[{name}]{{{{ super() }}}}{{% endblock %}}" for name in names)


def test_every_block_can_be_extended(tmp_path):
    blocks = ["title", *PAGE_BLOCKS, *SECTION_BLOCKS]
    style = "{% block style %}{{ super() }}.custom { color: red }{% endblock %}"
    result = cases.make_comparison_result()
    html = render_html(apply_template(result, tmp_path, wrap_blocks(blocks) + style))
    assert [name for name in blocks if html.count(f"[{name}]") != 1] == []
    assert ".custom { color: red }" in html
    assert re.sub(r"\[\w+\] ?|[0-9a-f]{64}", "", Page(html).text) == re.sub(
        r"\[\w+\] ?|[0-9a-f]{64}", "", Page(render_html(result)).text
    )


def test_the_margin_blocks_reach_the_pdf(tmp_path):
    result = apply_template(cases.make_one_class_result(), tmp_path, wrap_blocks(["header", "footer"]))
    second_page = extract_pdf_pages(render_pdf(result))[1]
    assert "[header]Model “p”" in second_page
    assert "[footer]As of 2026-07-15" in second_page


@pytest.mark.parametrize("name", ["gates", "segments", "sign_off"])
def test_an_emptied_section_leaves_the_contents_and_the_numbering(tmp_path, name):
    html = render_html(
        apply_template(cases.make_comparison_result(), tmp_path, f"{{% block {name} %}}{{% endblock %}}")
    )
    linked_sections = re.findall(r'<a href="#(\w+)"><span>\d+', html)
    numbered_sections = re.findall(r'<section id="(\w+)"[^>]*>\s*<h2><span>(\d+) ', html)
    assert name not in linked_sections
    assert numbered_sections == [(section, str(number)) for number, section in enumerate(linked_sections, start=1)]


def test_a_section_can_be_moved_with_its_macro(tmp_path):
    template = '{% block trends %}{% endblock %}{% block appendix %}{{ show.section("trends") }}{% endblock %}'
    page = Page(render_html(apply_template(cases.make_monitoring_result(), tmp_path, template)))
    assert list(page.sections)[-2:] == ["trends", "sign_off"]


def test_every_variable_and_field_is_defined(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "mark.png")
    result = cases.make_comparison_result()
    page = Page(render_html(apply_template(result, tmp_path, EVERY_FIELD)))
    assert f"Churn 2.1 Retention Picks whom to call. {result.digest} en" in page.sections["variables"]
    assert "data:image/png Contents Our words Churn Churn As of 2026-07-15" in page.sections["variables"]
    assert "Confusion matrix" in page.sections["macros"]
    assert set(re.findall(r"kind=(\w+)", page.sections["parts"])) == {"text", "items", "table", "charts", "forest"}


def test_a_matrix_part_has_its_fields(tmp_path):
    template = re.sub(r'<section id="(variables|macros)">.*?</section>', "", EVERY_FIELD, flags=re.DOTALL)
    page = Page(render_html(apply_template(cases.make_three_class_result(), tmp_path, template)))
    assert "kind=matrix Confusion matrix Each row is a true class" in page.sections["parts"]
