"""The performance section: the ranking metrics and curves, which do not depend on the threshold."""

from collections.abc import Sequence

from rocreport.report import curves, numbers
from rocreport.report.context import ReportContext, filter_groups
from rocreport.report.i18n import _, format_sentence, join_sentences
from rocreport.report.metric_tables import build_comparison_table, build_metric_table
from rocreport.report.plot import SERIES_STYLES, SHORT_SIZE
from rocreport.report.sections import matrices
from rocreport.report.sections.gains import build_gains_parts
from rocreport.report.table_layout import format_truncation_note
from rocreport.report.view_models import Chart, Charts, Part, Section, Table

RANKING_METRICS = [
    *["roc_auc", "roc_auc_bootstrap", "gini", "ks", "average_precision", "pr_auc_trapezoid"],
    *["partial_auc", "partial_auc_normalized", "partial_auc_mcclish", "tpr_at_fpr_limit", "threshold_at_fpr_limit"],
]
MULTICLASS_METRICS = ["roc_auc_macro", "roc_auc_weighted", "roc_auc_micro", "roc_auc_ovo", "accuracy"]
COMPARISON_METRICS = ["positives", "positive_rate", "roc_auc", "roc_auc±", "gini", "ks", "average_precision"]
MAX_MATRIX_CLASSES = 10
MAX_MATRIX_COUNT = 1e9
MAX_PANELS = 24


def build_section(context: ReportContext) -> Section | None:
    auc = context.overall_values[context.headline][context.auc_metric]
    if auc.value is None:
        reason = format_sentence(auc.reason) if auc.reason else ""
        lead = join_sentences(_("The ranking could not be measured."), reason)
    elif context.is_multiclass:
        lead = _("Each class is treated in turn as the positive one, against all the others.")
    else:
        lead = _(
            "Given one positive and one negative at random, the model ranks the positive first {share} of the time. "
            "That is the ROC AUC, which does not depend on the threshold.",
            share=numbers.format_percent(auc.value),
        )
    parts = _build_multiclass_parts(context) if context.is_multiclass else _build_binary_parts(context)
    return Section(_("Performance"), lead, [part for part in parts if part])


def _build_binary_parts(context: ReportContext) -> list[Part | None]:
    overlay = curves.CurveOverlay(context, context.dataset_groups)
    charts: list[Chart] = []
    if overlay.series:
        charts = [overlay.build_roc_chart(), overlay.build_precision_recall_chart(), overlay.build_low_fpr_chart()]
    if histogram := curves.build_score_histogram(context, context.dataset_groups[0]):
        charts.append(histogram)
    return [
        Charts(charts),
        _build_datasets_table(context, COMPARISON_METRICS),
        build_metric_table(context, context.qualify_title(_("Ranking metrics")), context.headline, RANKING_METRICS),
        *build_gains_parts(context),
    ]


def _build_multiclass_parts(context: ReportContext) -> list[Part | None]:
    classes, has_labels = context.curve_groups, context.has_labels(context.headline)
    parts: list[Part | None] = [
        build_metric_table(context, _("All classes together"), context.headline, MULTICLASS_METRICS),
        _build_datasets_table(context, MULTICLASS_METRICS),
    ]
    if has_labels:
        parts.append(build_comparison_table(context, _("Each class against the rest"), classes, COMPARISON_METRICS))
    overlay = curves.CurveOverlay(context, classes)
    if overlay.series:
        parts.append(Charts([overlay.build_roc_chart(), overlay.build_precision_recall_chart()]))
    if len(classes) > len(SERIES_STYLES):
        parts.append(_build_class_panels(context))
    else:
        histograms = (curves.build_score_histogram(context, group, SHORT_SIZE) for group in classes)
        parts.append(Charts([histogram for histogram in histograms if histogram]))
    if matrix := matrices.build_multiclass_matrix(context, MAX_MATRIX_CLASSES, MAX_MATRIX_COUNT):
        parts.append(matrix)
    elif has_labels:
        parts.append(matrices.build_top_confusions_table(context))
    return parts


def _build_datasets_table(context: ReportContext, metrics: Sequence[str]) -> Table | None:
    """Return a row for each dataset, with its row count and `metrics`, or None if there is only one dataset."""
    if len(context.dataset_groups) == 1:
        return None
    return build_comparison_table(context, _("Each dataset"), context.dataset_groups, ["rows", *metrics])


def _build_class_panels(context: ReportContext) -> Charts | None:
    """Return a small ROC chart for each class, by ascending AUC, for runs with too many classes to overlay."""
    values = context.overall_values
    aucs = {group: auc for group in context.curve_groups if (auc := values[group]["roc_auc"].value) is not None}
    panels = []
    for group in sorted(aucs, key=aucs.__getitem__)[:MAX_PANELS]:
        caption = context.format_labelled_value("roc_auc", aucs[group])
        points = filter_groups(context.result.curves, group)
        panels.append(curves.build_roc_panel(group.class_ or "", points, values[group], None, caption))
    lead = join_sentences(
        _("True positive rate against false positive rate, the weakest class first."),
        format_truncation_note(len(panels), len(aucs), "curves.parquet"),
    )
    return Charts(panels, _("ROC curve of each class"), lead) if panels else None
