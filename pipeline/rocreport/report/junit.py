"""A result as JUnit XML, for CI servers."""

import re
from xml.etree import ElementTree

from rocreport.report.check_text import format_gate_row, format_group_name
from rocreport.results.result import AnalysisResult

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _add_case(suite: ElementTree.Element, name: str, tag: str | None, message: str) -> None:
    """Add a test case that passes if `tag` is None. Jenkins shows the attribute `message`, and GitLab the text."""
    case = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    detail = ElementTree.SubElement(case, tag, message=message) if tag else ElementTree.SubElement(case, "system-out")
    detail.text = message


def _add_gate_suites(root: ElementTree.Element, result: AnalysisResult) -> None:
    for (gate,), rows in result.gates.filter("decisive").group_by("gate", maintain_order=True):
        suite = ElementTree.SubElement(root, "testsuite", name=str(gate))
        decided_datasets = set(rows.filter(rows["outcome"] != "undetermined")["dataset"])
        for row in rows.iter_rows(named=True):
            undetermined_tag = "skipped" if row["dataset"] in decided_datasets else "error"
            tag = {"fail": "failure", "waived": "skipped", "undetermined": undetermined_tag}.get(row["outcome"])
            name = f"{format_group_name(result.config, row)}: {row['side']}"
            _add_case(suite, name, tag, f"{row['outcome']}: {format_gate_row(row)}")


def _add_health_suite(root: ElementTree.Element, result: AnalysisResult) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name="data health")
    tags = {"undetermined": "error", "waived": "skipped"} if result.summary.gated else {}
    for row in result.health.iter_rows(named=True):
        name = ": ".join(filter(None, [format_group_name(result.config, row), row["check"], row["gate"]]))
        _add_case(suite, name, tags.get(row["outcome"]), f"{row['outcome']}: {row['reason']}")


def render_junit(result: AnalysisResult) -> bytes:
    """Return a test suite for each gate, with a case for each decisive row, and a suite for the default checks."""
    root = ElementTree.Element("testsuites", name=result.summary.title or "rocreport")
    _add_gate_suites(root, result)
    if not result.summary.gated:  # Jenkins rejects a file that has no test case.
        suite = ElementTree.SubElement(root, "testsuite", name="gates")
        _add_case(suite, "not gated", "skipped", "not gated: the policy has no gates")
    if result.health.height:
        _add_health_suite(root, result)
    for element in (root, *root):
        for attribute, tag in _COUNTED_TAGS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return _INVALID_XML_CHARACTERS.sub("\ufffd", f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n').encode()
