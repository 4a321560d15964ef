"""The definitions of the metrics and the outcomes that the report displays."""

from rocreport.report.context import SHORT_LABELS, ReportContext, make_outcome_cell
from rocreport.report.i18n import _, join_sentences
from rocreport.report.view_models import Item, Items, Part, Section
from rocreport.text import N_

OUTCOME_DEFINITIONS = {
    "pass": N_("The value is within the bound."),
    "fail": N_("The value is beyond the bound, with all the evidence that the gate asks for."),
    "warn": N_(
        "The value is beyond the warning level; or it is beyond the bound, but not significantly or not yet often "
        "enough in a row; or the data looks incomplete."
    ),
    "undetermined": N_("There is no value, or there are too few rows to judge. It is never counted as a pass."),
    "waived": N_("A fail that a named owner has accepted until a set date."),
}


def _describe_independence(context: ReportContext) -> str:
    if context.plan.datasets[context.headline.dataset].columns.cluster:
        return _("Every interval and test takes clusters, not rows, as independent.")
    return _("Every interval and test takes rows as independent, and is too sure if one person or account has several.")


def build_section(context: ReportContext) -> Section:
    terms = []
    for name, metric in context.metrics.items():
        if name in context.displayed_metrics:
            abbreviation = f" ({_(SHORT_LABELS[name])})" if name in SHORT_LABELS and name != "roc_auc" else ""
            terms.append(Item(metric.format_label(_) + abbreviation, metric.format_definition(_)))
    has_percentage_points = any(
        name.endswith("_change") and context.is_percentage(name) for name in context.displayed_metrics
    )
    lead = join_sentences(
        _("Scores are used exactly as given: never rounded, binned or sampled. Equal scores enter a curve together."),
        _("Proportions have Wilson intervals. A dash is a value that is undefined, never a zero."),
        _describe_independence(context),
        _("“pp” stands for percentage points.") if has_percentage_points else "",
        _(
            "As a rule of thumb, not a standard, an AUC up to 0.5 shows no power to rank; up to 0.6, very low; "
            "0.7, low; 0.8, moderate; 0.9, high; and above that, very high."
        ),
    )
    parts: list[Part] = [Items(terms, style="terms")]
    if context.result.gates.height:
        outcomes = [Item(make_outcome_cell(name).text, _(text)) for name, text in OUTCOME_DEFINITIONS.items()]
        parts.append(Items(outcomes, _("Outcomes"), "terms"))
    return Section(_("Definitions"), lead, parts)
