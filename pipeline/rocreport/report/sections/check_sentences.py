"""The sentences that describe one check: its value, its bound and the strength of the evidence."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from rocreport.report import numbers
from rocreport.report.context import Group, MetricValue, ReportContext, make_outcome_cell
from rocreport.report.i18n import _, format_sentence, join_list, join_sentences, n_, translate_reason
from rocreport.report.table_layout import (
    truncate_text,
)
from rocreport.report.view_models import Item
from rocreport.results.schemas import KEYS
from rocreport.text import N_

type CheckRow = dict[str, Any]
"""One row of the gates table."""

REDUNDANT_REASON_CODES = {"within_bound", "breach", "breach_significant", "breach_not_significant", "breach_waived"}
"""Reasons that the check's other sentences already state."""
# By the side of the bound, and whether the check passed.
_BOUND_TEMPLATES = {
    ("min", True): N_("{metric} is {value}, which meets the minimum of {bound}."),
    ("min", False): N_("{metric} is {value}, below the minimum of {bound}."),
    ("max", True): N_("{metric} is {value}, within the maximum of {bound}."),
    ("max", False): N_("{metric} is {value}, above the maximum of {bound}."),
}
_WARNING_BOUND_TEMPLATES = {
    ("min", True): N_("{metric} is {value}, which meets the warning level of {bound}."),
    ("min", False): N_("{metric} is {value}, below the warning level of {bound}."),
    ("max", True): N_("{metric} is {value}, within the warning level of {bound}."),
    ("max", False): N_("{metric} is {value}, above the warning level of {bound}."),
}


def format_outcome_counts(counts: Mapping[str, int]) -> str:
    """Return text such as `2 failed, 10 passed`."""
    texts = {
        "fail": _("{n} failed", n=f"{counts.get('fail', 0):,}"),
        "warn": n_("{n} warning", "{n} warnings", counts.get("warn", 0)),
        "undetermined": _("{n} undetermined", n=f"{counts.get('undetermined', 0):,}"),
        "waived": _("{n} waived", n=f"{counts.get('waived', 0):,}"),
        "pass": _("{n} passed", n=f"{counts.get('pass', 0):,}"),
    }
    return join_list(text for outcome, text in texts.items() if counts.get(outcome))


def get_check_group(check: CheckRow) -> Group:
    return Group(*(check[key] for key in KEYS))


def format_check_reason(check: CheckRow) -> str:
    reason = translate_reason(check["reason"], check["reason_code"], check["reason_params"])
    return format_sentence(reason) if reason else ""


def _is_about_warning_bound(check: CheckRow) -> bool:
    """Return whether the outcome comes from the amber bound: it stands alone, or only it is breached."""
    if check["warn_bound"] is None or check["value"] is None:
        return False
    is_beyond_bound = check["value"] < check["bound"] if check["side"] == "min" else check["value"] > check["bound"]
    return check["warn_bound"] == check["bound"] or (check["outcome"] == "warn" and not is_beyond_bound)


def _get_stated_bound(check: CheckRow) -> float:
    bound: float = check["warn_bound"] if _is_about_warning_bound(check) else check["bound"]
    return bound


def _is_prorated(context: ReportContext, check: CheckRow) -> bool:
    """Return whether the check's bound is a share of the gate's, as for a count in an incomplete window."""
    gate = context.get_gate(check["gate"])
    return bool(check["incomplete"]) and check["bound"] not in (gate.min, gate.max, gate.warn_min, gate.warn_max)


def _describe_value(context: ReportContext, check: CheckRow) -> str:
    """Return the sentence that compares the check's value with its bound."""
    metric, value, bound = check["metric"], check["value"], _get_stated_bound(check)
    fields = {"metric": context.get_metric_label(metric), "value": context.format_value(metric, value, bound)}
    if value is None or check["outcome"] == "undetermined":
        template = _("{metric} has no value.") if value is None else _("{metric} is {value}, which is not judged.")
        return join_sentences(template.format(**fields), format_check_reason(check))
    templates = _WARNING_BOUND_TEMPLATES if _is_about_warning_bound(check) else _BOUND_TEMPLATES
    template = _(templates[check["side"], check["outcome"] == "pass"])
    if _is_prorated(context, check):
        sentence = template.format(**fields, bound=context.format_value(metric, bound, value))
        return join_sentences(sentence, _("The bound is prorated, because the window is not complete."))
    return template.format(**fields, bound=context.format_bound(metric, bound))


def _describe_interval(context: ReportContext, check: CheckRow) -> str:
    value, lower, upper, bound = check["value"], check["lower"], check["upper"], _get_stated_bound(check)
    if lower is None or upper is None:
        return ""
    if lower <= bound <= upper:
        template = _("Its {interval}, {span}, includes the bound.")
    elif (lower - bound) * (value - bound) <= 0:  # A bootstrap interval need not contain its value.
        template = _("Its {interval} is {span}.")
    else:
        template = _("Its {interval}, {span}, lies wholly on that side.")
    interval = context.format_interval(check["metric"], MetricValue(value, lower, upper), bound)
    return template.format(interval=context.interval_title, span=interval)


def describe_evidence(context: ReportContext, check: CheckRow) -> str:
    """Return the sentences on the check's duration, interval, test, reason and waiver."""
    if check["value"] is None:
        return ""
    if check["outcome"] == "undetermined":
        return _describe_interval(context, check) if check["evidence"] == "confirmed" else ""
    sentences = [describe_failure_start(context, check["failing_since"]), _describe_interval(context, check)]
    is_breach_of_bound = check["outcome"] != "pass" and not _is_about_warning_bound(check)
    if check["evidence"] == "significant" and check["p_value"] is not None and is_breach_of_bound:
        p_statement = numbers.format_p_statement(check["p_value"])
        if check["breach"]:
            sentences.append(_("Chance is an unlikely cause (adjusted {p}).", p=p_statement))
        else:
            sentences.append(_("That could be chance (adjusted {p}).", p=p_statement))
    if check["reason_code"] not in REDUNDANT_REASON_CODES:
        sentences.append(format_check_reason(check))
    if check["outcome"] == "waived":
        waiver = context.config.policy.waivers[check["waiver"]]
        sentences.append(_("Waived by {owner} until {date}.", owner=truncate_text(waiver.owner), date=waiver.until))
    return join_sentences(*sentences)


def make_check_item(context: ReportContext, check: CheckRow, detail: str) -> Item:
    outcome = make_outcome_cell(check["outcome"])
    subject = _("{where}:", where=context.format_group_name(get_check_group(check)))
    return Item(outcome.text, _describe_value(context, check), outcome.style, detail, subject)


def describe_failure_start(context: ReportContext, failing_since: date | None) -> str:
    """Return a sentence with the first window or, without windows, the first run of an unbroken failure."""
    if failing_since is None:
        return ""
    if windows := context.config.windows:
        return _("Since {period}.", period=windows.get_window_name(failing_since))
    return _("Since the run of {date}.", date=failing_since) if failing_since < context.summary.as_of else ""
