"""The data-health section: whether the rows and the labels that should have been judged were there."""

from collections import Counter

from rocreport.report.context import Group, ReportContext, make_outcome_cell
from rocreport.report.i18n import _, format_sentence, join_list, join_sentences, translate_stored_message
from rocreport.report.sections.check_sentences import describe_failure_start, format_outcome_counts
from rocreport.report.sections.outcome_marks import describe_gates
from rocreport.report.table_layout import format_truncation_note, take_fitting_items, truncate_text
from rocreport.report.view_models import Item, Items, Part, Section, Text
from rocreport.results.summary import Check
from rocreport.text import N_

MAX_LINES = 24
MAX_REASON_LENGTH = 400
CHECK_LABELS = {
    "label_coverage": N_("Label coverage"),
    "positive_labels": N_("Positive labels"),
    "excluded_rate": N_("Rows left out"),
    "uneven_exclusions": N_("Rows left out, by class"),
    "volume_ratio": N_("Number of rows"),
    "segment_share": N_("Segment shares"),
    "data_age_days": N_("Age of the data"),
    "unjudged_window": N_("Windows that were due"),
    "unjudged_groups": N_("Groups that were judged"),
    "history": N_("Run history"),
    "estimate": N_("Estimates without labels"),
}


def list_health_checks(context: ReportContext) -> list[Check]:
    """Return the data-health checks that did not pass, the worst first."""
    return [check for check in context.summary.checks if check.kind == "health"]


def _get_check_label(name: str) -> str:
    return _(CHECK_LABELS.get(name, name))


def _format_group_name(context: ReportContext, check: Check) -> str:
    group = Group(check.dataset, check.model, check.class_, check.segment_by, check.segment, check.window)
    return context.format_group_name(group)


def make_health_item(context: ReportContext, check: Check, note: str = "") -> Item:
    """Return `check` as a statement. `note` is appended to its detail."""
    outcome = make_outcome_cell(check.outcome)
    detail = join_sentences(
        describe_failure_start(context, check.failing_since),
        describe_gates([check.gate]) if check.gate else _("Check “{name}”.", name=_get_check_label(check.name)),
        note,
    )
    reason = truncate_text(format_sentence(translate_stored_message(check)), MAX_REASON_LENGTH)
    return Item(outcome.text, reason, outcome.style, detail, _("{where}:", where=_format_group_name(context, check)))


def list_summary_items(context: ReportContext) -> list[tuple[str, Item]]:
    """Return the outcome and the statement of the worst check of each name, which counts the others of that name."""
    checks_by_name: dict[str, list[Check]] = {}
    for check in list_health_checks(context):
        checks_by_name.setdefault(check.name, []).append(check)
    items: list[tuple[str, Item]] = []
    for worst_check, *other_checks in checks_by_name.values():
        omitted = format_outcome_counts(Counter(check.outcome for check in other_checks))
        note = omitted and _("Also in this check: {counts}.", counts=omitted)
        items.append((worst_check.outcome, make_health_item(context, worst_check, note)))
    return items


def build_section(context: ReportContext) -> Section | None:
    checks, table = list_health_checks(context), context.result.health
    if not checks and (table.is_empty() or context.config.windows is None):
        return None
    parts: list[Part] = []
    failed_rows = table.filter(table["outcome"] != "pass")
    if checks:
        shown_checks = take_fitting_items(checks, MAX_LINES, lambda check: _format_group_name(context, check))
        caption = format_truncation_note(len(shown_checks), failed_rows.height, "health.parquet")
        items = [make_health_item(context, check) for check in shown_checks]
        parts.append(Items(items, style="statements", caption=caption))
    if passed_names := [name for name in dict.fromkeys(table["check"]) if name not in failed_rows["check"]]:
        labels = join_list(_("“{name}”", name=_get_check_label(name)) for name in passed_names)
        parts.append(Text(f"{make_outcome_cell('pass').text} · {labels}"))
    lead = _(
        "A pass means that every row that should have been judged by now was judged. These checks look for rows "
        "and labels that are missing or late, and they count towards the verdict."
    )
    return Section(_("Data health"), lead, parts)
