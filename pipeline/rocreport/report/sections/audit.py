"""The sections for an auditor: the model card, the provenance and the sign-off."""

from collections import defaultdict

from rocreport.report import numbers
from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, join_list, join_sentences, terminate_sentence
from rocreport.report.sections.filters import describe_filters
from rocreport.report.sections.summary_attention import build_verdict_item
from rocreport.report.table_layout import (
    build_table,
    format_truncation_note,
    make_text_cell,
    take_fitting_items,
    truncate_text,
)
from rocreport.report.view_models import Cell, Item, Items, Part, Section, Table, Text
from rocreport.text import N_
from rocreport.version import __version__

MAX_INPUTS, MAX_SIGNERS = 24, 12
MAX_FILTER_LENGTH = 3_000
MAX_TEXT_LENGTH, MAX_TEXT_LINES = 6_000, 100
WINDOW_FREQUENCIES = {
    "day": N_("Daily"),
    "week": N_("Weekly"),
    "month": N_("Monthly"),
    "quarter": N_("Quarterly"),
    "year": N_("Yearly"),
}


def _build_free_text(text: str, title: str) -> Text:
    """Return `text` from the config, cut to `MAX_TEXT_LENGTH` characters and `MAX_TEXT_LINES` lines."""
    text = text.strip()
    prefix = "\n".join(text[:MAX_TEXT_LENGTH].split("\n")[:MAX_TEXT_LINES])
    truncation_note = "\n" + _("[Cut short here. The whole text is in manifest.json.]") if prefix != text else ""
    return Text(truncate_text(prefix, 2 * MAX_TEXT_LENGTH) + truncation_note, title)


def build_model_section(context: ReportContext) -> Section | None:
    model = context.config.report.model
    facts = {_("Name"): model.name, _("Version"): model.version, _("Owner"): model.owner}
    texts = {_("Purpose"): model.purpose, _("Reviewer's comments"): context.config.report.comments}
    parts: list[Part] = [_build_free_text(text, title) for title, text in texts.items() if text]
    if items := [Item(label, truncate_text(text, 300)) for label, text in facts.items() if text]:
        parts.insert(0, Items(items))
    return Section(_("The model"), parts=parts) if parts else None


def _format_role_columns(context: ReportContext, role: str) -> str:
    """Return the column that has `role`, or "". Where datasets differ, each column is followed by its datasets."""
    datasets_by_column: dict[str | None, list[str]] = defaultdict(list)
    for name, dataset in context.plan.datasets.items():
        datasets_by_column[getattr(dataset.columns, role)].append(name)
    if len(datasets_by_column) == 1:
        return next(iter(datasets_by_column)) or ""
    return join_list(f"{column} ({join_list(names)})" for column, names in datasets_by_column.items() if column)


def _build_settings_list(context: ReportContext) -> Items:
    windows, uncertainty = context.config.windows, context.config.uncertainty
    bootstrap = _("{n} stratified replicates, seed {seed}", n=f"{uncertainty.bootstrap:,}", seed=uncertainty.seed)
    settings = {
        _("As-of date"): str(context.summary.as_of),
        _("Report written by"): f"rocreport {__version__}",
        _("Label column"): _format_role_columns(context, "label"),
        _("Sampling weights"): _format_role_columns(context, "weight"),
        _("Row counts"): _format_role_columns(context, "count"),
        _("Clusters"): _format_role_columns(context, "cluster"),
        _("Logged decisions"): _format_role_columns(context, "prediction"),
        _("Windows"): f"{_(WINDOW_FREQUENCIES[windows.every])}, {windows.time_zone}" if windows else None,
        _("Baseline"): context.summary.baseline,
        _("Digest of the baseline"): context.summary.baseline_digest,
        _("Confidence level"): numbers.format_exact_percent(uncertainty.confidence),
        _("Bootstrap"): bootstrap if uncertainty.bootstrap else None,
    }
    items = [Item(label, truncate_text(text)) for label, text in settings.items() if text]
    if filters := describe_filters(context):
        items.append(Item(_("Filter"), truncate_text("; ".join(filters), MAX_FILTER_LENGTH)))
    return Items(items)


def _build_inputs_table(context: ReportContext) -> Table | None:
    inputs = [(dataset.name, source) for dataset in context.summary.datasets for source in dataset.inputs]
    rows = [
        [
            make_text_cell(truncate_text(dataset_name, 70)),
            make_text_cell(truncate_text(source.name)),
            Cell(source.sha256, "code"),
        ]
        for dataset_name, source in take_fitting_items(inputs, MAX_INPUTS, lambda pair: pair[0] + pair[1].name)
    ]
    if not rows:
        return None
    caption = format_truncation_note(len(rows), len(inputs), "manifest.json")
    return build_table(_("What was read"), [_("Dataset"), _("Source"), "SHA-256"], rows, caption, sortable=False)


def build_provenance_section(context: ReportContext) -> Section:
    explanation = _(
        "A matching hash shows that a file is, byte for byte, the one that was read or written. “rocreport verify” "
        "checks that, and with “--recompute” also that the same inputs give the same numbers. Hashes do not show that "
        "the data is true or complete, who ran the report, or when. Whoever can replace the files can replace the "
        "hashes too, so keep the signed digest somewhere else."
    )
    parts: list[Part | None] = [
        _build_settings_list(context),
        _build_inputs_table(context),
        Text(explanation, _("What the hashes prove")),
    ]
    return Section(_("Provenance"), parts=[part for part in parts if part])


def _build_signed_facts(context: ReportContext) -> Items:
    """Return what a signature approves, so that the sign-off can be read without page 1."""
    model, verdict = context.config.report.model, build_verdict_item(context)
    name = truncate_text(model.name or context.summary.title or context.headline.model)
    version = _("Version {version}", version=truncate_text(model.version, 60)) if model.version else None
    return Items(
        [
            Item(_("Model"), " · ".join(filter(None, [name, version]))),
            Item(_("As-of date"), str(context.summary.as_of)),
            Item(_("Verdict"), verdict.text, subject=terminate_sentence(verdict.label)),
        ]
    )


def build_sign_off_section(context: ReportContext) -> Section | None:
    roles = context.config.report.sign_off
    if roles == ():
        return None
    lead = _(
        "A signature refers to the results with this digest, in any language or layout. The report is evidence for a "
        "review; it does not certify compliance with any regulation."
    )
    truncation_note = format_truncation_note(MAX_SIGNERS, len(roles or ()), "manifest.json")
    return Section(_("Sign-off"), join_sentences(lead, truncation_note), [_build_signed_facts(context)])
