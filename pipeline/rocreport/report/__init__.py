"""Renders a result as HTML, PDF and spreadsheets. This package computes no statistic.

The renderers are imported lazily, so that a run that writes only tables does not load them.
"""

from collections.abc import Collection, Mapping
from html import escape

from rocreport.config import Config
from rocreport.privacy import hide_small_segments
from rocreport.report.assets import list_report_dependencies, resolve_logo, resolve_template_directory
from rocreport.report.spreadsheets import require_excel, serialize_segments_csv, serialize_workbook
from rocreport.results.result import AnalysisResult
lazy from rocreport.report.html import HtmlRenderer, check_templates, render_problems_page
lazy from rocreport.report.pdf import render_pdf, require_pango

__all__ = [
    "check_report_requirements",
    "list_report_dependencies",
    "render_notebook_html",
    "render_problems_page",
    "render_reports",
    "serialize_segments_csv",
]


def check_report_requirements(config: Config, formats: Collection[str]) -> None:
    """Raise if one of `formats` cannot be rendered with `config`. Call it before any data is read."""
    if "xlsx" in formats:
        require_excel()
    if "html" in formats or "pdf" in formats:
        resolve_logo(config)
        if template_directory := resolve_template_directory(config):
            check_templates(template_directory)
    if "pdf" in formats:
        require_pango()


def render_reports(
    result: AnalysisResult, formats: Collection[str], attachments: Mapping[str, bytes] | None = None
) -> dict[str, bytes]:
    """Return the content by file name for each of `html`, `pdf` and `xlsx` in `formats`.

    `attachments` maps the names of the files to embed in the PDF to their content.
    """
    files = {}
    if "html" in formats or "pdf" in formats:
        renderer = HtmlRenderer(hide_small_segments(result))
        if "html" in formats:
            files["report.html"] = renderer.render_html("screen").encode()
        if "pdf" in formats:
            files["report.pdf"] = render_pdf(
                renderer.render_html("print"), attachments, result.summary.as_of, result.config.report.signer_roles
            )
    if "xlsx" in formats:
        files["report.xlsx"] = serialize_workbook(result)
    return files


def render_notebook_html(result: AnalysisResult) -> str:
    """Return the HTML report in an iframe, which isolates its styles from the notebook's."""
    page = escape(HtmlRenderer(hide_small_segments(result)).render_html("screen"))
    style = "width: 100%; height: 48rem; border: 1px solid #d5dae0"
    return f'<div><iframe title="rocreport" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
