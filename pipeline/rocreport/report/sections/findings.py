"""The findings: observations that do not change the verdict."""

from rocreport.messages import Message, Parameter
from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, translate_message
from rocreport.report.table_layout import format_truncation_note, truncate_text
from rocreport.report.view_models import Item, Items, Section
from rocreport.results.summary import Finding

MAX_FINDINGS = 20
MAX_PARAMETER_LENGTH = 300
QUOTED_PARAMETERS = ("model", "champion")


def _format_parameter(name: str, value: Parameter) -> Parameter:
    """Truncate a parameter that holds names from the data, and quote a model's name."""
    if isinstance(value, list):
        value = "; ".join(translate_message(item) if isinstance(item, Message) else str(item) for item in value)
    if not isinstance(value, str):
        return value
    text = truncate_text(value, MAX_PARAMETER_LENGTH)
    return _("“{name}”", name=text) if name in QUOTED_PARAMETERS else text


def format_finding(finding: Finding) -> str:
    params = {name: _format_parameter(name, value) for name, value in finding.to_message().params.items()}
    return translate_message(Message(finding.code, params), finding.message)


def sort_findings(context: ReportContext) -> list[Finding]:
    """Return all findings, with those of the headline's dataset first. A fairness gap leads, so that page 1 has it."""
    return sorted(
        context.summary.findings,
        key=lambda finding: (finding.dataset != context.headline.dataset, finding.code != "fairness_gap"),
    )


def make_finding_item(context: ReportContext, finding: Finding, detail: str = "") -> Item:
    is_only_gated_dataset = context.gated_datasets == [finding.dataset]
    subject = "" if is_only_gated_dataset else _("{where}:", where=truncate_text(finding.dataset))
    return Item("● " + _("Finding"), format_finding(finding), "outcome finding", detail, subject)


def build_section(context: ReportContext) -> Section | None:
    findings = sort_findings(context)
    if not findings:
        return None
    items = [make_finding_item(context, finding, f"[{finding.code}]") for finding in findings[:MAX_FINDINGS]]
    caption = format_truncation_note(len(items), len(findings), "summary.json")
    lead = _("These deserve a look. They do not change the verdict.")
    return Section(_("Findings"), lead, [Items(items, style="statements", caption=caption)])
