"""The verdict banner and the attention list of page 1."""

from collections import Counter

import polars as pl

from rocreport.report.context import DASH, OUTCOME_SYMBOLS, ReportContext
from rocreport.report.i18n import _, join_list, join_sentences, n_
from rocreport.report.sections import diagnosis, findings, gates, health
from rocreport.report.sections.check_sentences import describe_failure_start, format_outcome_counts, make_check_item
from rocreport.report.sections.outcome_marks import describe_gates
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import Item
from rocreport.results.schemas import OUTCOMES

MAX_CHECKS, MAX_EXPLANATIONS = 4, 2
MAX_EARLIER_GATES, MAX_EARLIER_WINDOWS = 3, 6


def _describe_verdict(
    context: ReportContext, gate_counts: Counter[str], health_counts: Counter[str]
) -> tuple[str, str]:
    """Return the verdict's label and its meaning, given the outcome counts of the gates and the data-health checks."""
    verdict = context.summary.verdict
    if verdict == "fail":
        return _("Failed"), _("The model does not meet the policy.")
    is_data_missing = health_counts["undetermined"] and (context.config.windows or not gate_counts["undetermined"])
    if verdict == "undetermined" and is_data_missing:
        return _("Undetermined"), _("Rows that should have been judged by now could not be. This is not a pass.")
    if verdict == "undetermined":
        return _("Undetermined"), _("The data could not decide at least one gate. This is not a pass.")
    if not context.summary.gated:
        return _("Not gated"), _(
            "The policy has no gates, so nothing was judged. This report describes the model; it does not approve it."
        )
    if verdict == "warn" and gate_counts["waived"] and not gate_counts["warn"] + health_counts["warn"]:
        return _("Passed with waivers"), _("The model falls short of the policy only where a waiver allows it.")
    if verdict == "warn":
        return _("Passed with warnings"), _("No gate failed, but some results need a look.")
    if gate_counts["undetermined"]:
        return _("Passed"), _("The model meets the policy wherever it could be judged.")
    return _("Passed"), _("The model meets the policy.")


def build_verdict_item(context: ReportContext) -> Item:
    """Return the verdict banner. Its `detail` is the symbol."""
    verdict = context.summary.verdict
    gate_counts = Counter(context.result.gates.filter("decisive")["outcome"])
    health_counts = Counter(context.result.health.filter(pl.col("outcome") != "pass")["outcome"])
    label, meaning = _describe_verdict(context, gate_counts, health_counts)
    sentences = [meaning]
    if check_count := gate_counts.total():
        counts = format_outcome_counts(gate_counts)
        sentences.append(n_("{n} check: {counts}.", "{n} checks: {counts}.", check_count, counts=counts))
    if health_counts:
        sentences.append(_("Data health: {counts}.", counts=format_outcome_counts(health_counts)))
    if verdict == "pass" and not context.summary.gated:
        return Item(label, join_sentences(*sentences), "ungated", DASH)
    return Item(label, join_sentences(*sentences), verdict, "!" if verdict == "warn" else OUTCOME_SYMBOLS[verdict])


def _list_gate_items(context: ReportContext) -> list[tuple[str, Item]]:
    """Return the outcome and the statement of the worst checks of each gate that has any outcome but a pass.

    The first statement of a gate is followed by its diagnosis, if it has a new one. The last counts the other checks.
    """
    checks_by_gate = [
        checks.filter(pl.col("outcome") != "pass") for _gate, checks in gates.group_checks_by_gate(context)
    ]
    checks_by_gate = [checks for checks in checks_by_gate if checks.height]
    items = []
    explanations = {""}
    for checks in checks_by_gate:
        worst_checks = checks.filter(outcome=checks["outcome"][0]).head(max(1, MAX_CHECKS // len(checks_by_gate)))
        omitted = format_outcome_counts(Counter(checks["outcome"][worst_checks.height :]))
        for number, check in enumerate(worst_checks.iter_rows(named=True), start=1):
            sentences = [describe_failure_start(context, check["failing_since"]), describe_gates([check["gate"]])]
            if omitted and number == worst_checks.height:
                sentences.append(_("Also in this gate: {counts}.", counts=omitted))
            items.append((check["outcome"], make_check_item(context, check, join_sentences(*sentences))))
            is_explained = number == 1 and check["breach"] and len(explanations) <= MAX_EXPLANATIONS
            if is_explained and (explanation := diagnosis.format_why(context, check)) not in explanations:
                explanations.add(explanation)
                items.append((check["outcome"], Item(_("Why"), explanation, "why")))
    return items


def _list_earlier_failure_items(context: ReportContext) -> list[Item]:
    """Return a note for each gate that failed in windows that no longer set the verdict."""
    items = []
    for failure in context.summary.earlier_failures[:MAX_EARLIER_GATES]:
        windows = sorted(failure.windows)
        names = ["…", *windows[-MAX_EARLIER_WINDOWS:]] if len(windows) > MAX_EARLIER_WINDOWS else windows
        text = n_(
            "Gate “{name}” failed in {n} earlier window: {windows}.",
            "Gate “{name}” failed in {n} earlier windows: {windows}.",
            len(windows),
            name=truncate_text(failure.gate, 60),
            windows=join_list(names),
        )
        subject = _("{where}:", where=truncate_text(failure.dataset, 60)) if len(context.gated_datasets) > 1 else ""
        items.append(Item("● " + _("Earlier"), text, "outcome finding", subject=subject))
    return items


def list_attention_items(context: ReportContext) -> list[Item]:
    """Return the checks that did not pass, then the notes and the gated datasets' findings, by importance."""

    def get_priority(outcome: str) -> int:
        """An outcome that set the verdict comes first."""
        return -1 if outcome == context.summary.verdict else OUTCOMES.index(outcome)

    checks = sorted(
        [*health.list_summary_items(context), *_list_gate_items(context)], key=lambda pair: get_priority(pair[0])
    )
    items = [item for _outcome, item in checks]
    if not context.has_labels(context.headline):
        text = _("No row has a label yet. Only the scores and the flag rate could be measured, not how right they are.")
        items.append(Item("● " + _("Note"), text, "outcome finding"))
    items += _list_earlier_failure_items(context)
    datasets = {*context.gated_datasets, context.headline.dataset}
    items += [
        findings.make_finding_item(context, finding)
        for finding in findings.sort_findings(context)
        if finding.dataset in datasets
    ]
    return items
