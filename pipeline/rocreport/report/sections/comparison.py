"""The comparison section: each challenger against the champion, and the AUC of each fold."""

from dataclasses import replace

from rocreport.report import numbers
from rocreport.report.context import DASH, Group, ReportContext, filter_groups
from rocreport.report.curves import CurveOverlay
from rocreport.report.i18n import _, join_sentences
from rocreport.report.metric_tables import MAX_ROWS, build_comparison_table, build_metric_columns
from rocreport.report.sections.findings import format_finding
from rocreport.report.table_layout import (
    build_table,
    format_truncation_note,
    make_text_cell,
    take_fitting_items,
    truncate_text,
)
from rocreport.report.view_models import Cell, Charts, Part, Section, Table, Text

RANKING_METRICS = ["roc_auc", "roc_auc±", "average_precision", "roc_auc_diff", "roc_auc_diff±", "delong_p"]
THRESHOLD_METRICS = ["tp", "fp", "fn", "tpr", "fpr", "precision", "flag_rate"]
FOLD_METRICS = ["roc_auc_fold_mean", "roc_auc_fold_sd"]
MAX_DESCRIBED_CHALLENGERS = 5
MAX_FOLDS = 20
MAX_FOLD_COLUMNS = 6


def build_section(context: ReportContext) -> Section | None:
    models = list_model_groups(context)
    has_challengers = len(models) > 1 and context.has_labels(context.headline)
    parts = _build_model_parts(context, models) if has_challengers else []
    parts.append(_build_folds_table(context, context.curve_groups if context.is_multiclass else models))
    nonempty_parts = [part for part in parts if part]
    if not nonempty_parts:
        return None
    challengers = models[1 : MAX_DESCRIBED_CHALLENGERS + 1]
    lead = join_sentences(*(_describe_challenger(context, challenger) for challenger in challengers))
    return Section(_("Model comparison") if has_challengers else _("Cross-validation"), lead, nonempty_parts)


def list_model_groups(context: ReportContext) -> list[Group]:
    """Return the overall group of each model on the headline dataset, the champion first."""
    dataset = context.headline.dataset
    return [group for group in context.model_summaries if group.dataset == dataset and group.class_ is None]


def _build_model_parts(context: ReportContext, models: list[Group]) -> list[Part | None]:
    overlay = CurveOverlay(context, models)
    crossing_findings = [
        finding
        for finding in context.summary.findings
        if finding.dataset == context.headline.dataset and finding.code == "curves_cross"
    ]
    return [
        _build_ranking_table(context, models),
        Charts([overlay.build_roc_chart(), overlay.build_precision_recall_chart()]) if overlay.series else None,
        *(Text(format_finding(finding)) for finding in crossing_findings[:MAX_DESCRIBED_CHALLENGERS]),
        build_comparison_table(context, _("Each model at its own threshold"), models, THRESHOLD_METRICS),
    ]


def _build_ranking_table(context: ReportContext, models: list[Group]) -> Table:
    ranks = {group: context.model_summaries[group].rank for group in models}
    ranked_models = sorted(models, key=lambda group: ranks[group] or len(models) + 1)
    shown_models = take_fitting_items(ranked_models, MAX_ROWS, lambda group: group.model)
    values = [context.overall_values[group] for group in shown_models]
    metric_headings, metric_rows = build_metric_columns(context, values, RANKING_METRICS)
    rows = []
    for group, metric_cells in zip(shown_models, metric_rows, strict=True):
        name_cell = make_text_cell(truncate_text(group.model), _("the champion") if group == context.headline else None)
        rows.append([name_cell, Cell(str(ranks[group] or DASH), sort=ranks[group]), *metric_cells])
    headings = [_("Model"), _("Rank"), *metric_headings]
    truncation_note = format_truncation_note(len(rows), len(models), "metrics.parquet")
    return build_table(context.qualify_title(_("Ranking by AUC")), headings, rows, truncation_note)


def _describe_challenger(context: ReportContext, challenger: Group) -> str:
    """Return the sentence on the AUC difference between `challenger` and the champion, or "" if it has no test."""
    values = context.overall_values[challenger]
    difference, p_value = values["roc_auc_diff"], values["delong_p"].value
    if difference.value is None or difference.lower is None or difference.upper is None or p_value is None:
        return ""
    if difference.lower > 0:
        template = _("{model} ranks better than the champion: its AUC differs by {difference} (paired DeLong {p}).")
    elif difference.upper < 0:
        template = _("{model} ranks worse than the champion: its AUC differs by {difference} (paired DeLong {p}).")
    else:
        template = _(
            "{model} cannot be told apart from the champion: its AUC differs by {difference} (paired DeLong {p})."
        )
    return template.format(
        model=_("“{name}”", name=truncate_text(challenger.model)),
        difference=context.format_value("roc_auc_diff", difference.value),
        p=numbers.format_p_statement(p_value),
    )


def _build_folds_table(context: ReportContext, groups: list[Group]) -> Table | None:
    """Return a column for each of `groups` and a row for each fold, followed by the mean and standard deviation."""
    shown_groups = groups[:MAX_FOLD_COLUMNS]
    fold_aucs = [
        dict(filter_groups(context.result.folds, group).select("fold", "roc_auc").iter_rows()) for group in shown_groups
    ]
    folds = list(fold_aucs[0])
    if not folds:
        return None
    rows = []
    for fold in folds[:MAX_FOLDS]:
        auc_cells = [Cell(context.format_value("roc_auc", aucs.get(fold))) for aucs in fold_aucs]
        rows.append([make_text_cell(truncate_text(fold, 70)), *auc_cells])
    truncation_note = format_truncation_note(len(rows) * len(shown_groups), len(folds) * len(groups), "folds.parquet")
    for metric in FOLD_METRICS:
        value_cells = [context.make_value_cell(context.overall_values[group], metric) for group in shown_groups]
        label_cell = Cell(context.get_metric_label(metric), "text strong")
        rows.append([label_cell, *(replace(cell, style="number strong") for cell in value_cells)])
    headings = [_("Fold"), *(truncate_text(group.class_ or group.model, 40) for group in shown_groups)]
    return build_table(context.qualify_title(_("AUC in each fold")), headings, rows, truncation_note, sortable=False)
