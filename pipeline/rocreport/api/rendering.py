"""The output files that are derived from a result alone."""

from collections.abc import Mapping

from rocreport import report
from rocreport.report.junit import render_junit
from rocreport.report.prometheus import render_prometheus
from rocreport.results.result import AnalysisResult
from rocreport.storage.attachments import build_attachments
from rocreport.storage.serialization import FORMAT_FILES, SEGMENTS_FILE
lazy from rocreport.report.markdown import render_markdown


def render_files(result: AnalysisResult, data_files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the name and content of segments.csv and of a file for each of `report.formats`.

    `data_files` are the result's serialized summary and tables, which the PDF embeds or lists.
    """
    formats = result.config.report.formats
    attachments = build_attachments(data_files) if "pdf" in formats else None
    files = {
        SEGMENTS_FILE: report.serialize_segments_csv(result),
        **report.render_reports(result, formats, attachments),
    }
    renderers = {"junit": render_junit, "prometheus": render_prometheus}
    if "markdown" in formats:
        files[FORMAT_FILES["markdown"]] = render_markdown(result)
    return files | {FORMAT_FILES[name]: render(result) for name, render in renderers.items() if name in formats}
