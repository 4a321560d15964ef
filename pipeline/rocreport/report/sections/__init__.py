"""The report's sections. Each is a function from a `ReportContext` to a `Section`, with a block in base.html."""

from collections.abc import Callable

from rocreport.report.context import ReportContext
from rocreport.report.sections import (
    audit,
    baseline,
    calibration,
    comparison,
    data,
    definitions,
    diagnosis,
    estimates,
    fairness,
    features,
    findings,
    gates,
    health,
    performance,
    segments,
    threshold,
    trends,
)
from rocreport.report.view_models import Section

SECTION_BUILDERS: dict[str, Callable[[ReportContext], Section | None]] = {
    "about": audit.build_model_section,
    "gates": gates.build_section,
    "health": health.build_section,
    "findings": findings.build_section,
    "diagnosis": diagnosis.build_section,
    "trends": trends.build_section,
    "estimates": estimates.build_section,
    "performance": performance.build_section,
    "threshold": threshold.build_section,
    "segments": segments.build_section,
    "fairness": fairness.build_section,
    "baseline": baseline.build_section,
    "features": features.build_section,
    "comparison": comparison.build_section,
    "calibration": calibration.build_section,
    "data": data.build_section,
    "definitions": definitions.build_section,
    "provenance": audit.build_provenance_section,
    "sign_off": audit.build_sign_off_section,
}
"""By block name, in document order. `definitions` lists the metrics that the builders before it displayed."""


def build_sections(context: ReportContext) -> dict[str, Section]:
    """Return the sections that apply to the run, by block name."""
    return {name: section for name, build in SECTION_BUILDERS.items() if (section := build(context))}
