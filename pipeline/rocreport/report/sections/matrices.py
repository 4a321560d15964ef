"""Confusion matrices. A cell's shade represents its share of its true class."""

import polars as pl

from rocreport.metrics.multiclass import TIE
from rocreport.report import numbers
from rocreport.report.context import ReportContext, filter_groups
from rocreport.report.i18n import _
from rocreport.report.table_layout import (
    build_table,
    format_truncation_note,
    make_text_cell,
    take_fitting_items,
    truncate_text,
)
from rocreport.report.view_models import Cell, Item, Matrix, Table

SHADE_THRESHOLDS = (0.05, 0.25, 0.6, 0.85)
"""The minimum share of each CSS class from `shade-1` to `shade-4`."""
MAX_CLASS_NAME_LENGTH = 40
MAX_CONFUSIONS = 20


def build_binary_matrix(context: ReportContext) -> Matrix | None:
    """Return the headline group's confusion matrix, or None without a threshold or labels."""
    values = context.overall_values[context.headline]
    if values["tp"].value is None or not context.has_labels(context.headline):
        return None
    descriptions = {"tp": _("caught"), "fn": _("missed"), "fp": _("false alarms"), "tn": _("cleared")}

    def build_cell(metric: str, total_metric: str) -> Item:
        count, total = values[metric].value or 0, values[total_metric].value or 0
        label = f"{context.get_metric_label(metric)} · {descriptions[metric]}"
        return Item(label, context.format_count(count), _get_shade_class(count, total))

    rows = [
        (_("Positive"), [build_cell("tp", "positives"), build_cell("fn", "positives")]),
        (_("Negative"), [build_cell("fp", "negatives"), build_cell("tn", "negatives")]),
    ]
    return Matrix(_format_title(context), [_("Flagged"), _("Not flagged")], rows)


def build_multiclass_matrix(context: ReportContext, max_classes: int, count_limit: float) -> Matrix | None:
    """Return the matrix of true class against top class.

    Returns None if it is empty, has more than `max_classes` classes, or has a count of `count_limit` or more.
    """
    classes = list(context.config.columns.class_scores)
    confusion = filter_groups(context.result.confusion, context.headline)
    if len(classes) > max_classes or not 0 < max(confusion["rows"], default=0) < count_limit:
        return None
    counts = {(actual, predicted): count for actual, predicted, count in _list_confusion_counts(confusion)}
    predicted_classes = [*classes, TIE] if TIE in confusion["predicted"] else classes
    rows = []
    for actual in classes:
        row_counts = [counts.get((actual, predicted), 0) for predicted in predicted_classes]
        total = sum(row_counts)
        cells = []
        for count in row_counts:
            share = numbers.format_percent(count / total, 0) if total else ""
            cells.append(Item(share, context.format_count(count), _get_shade_class(count, total)))
        rows.append((_format_class_name(actual), cells))
    caption = _("Each row is a true class, and each column the class with the top score.")
    return Matrix(_format_title(context), [_format_class_name(name) for name in predicted_classes], rows, caption)


def build_top_confusions_table(context: ReportContext) -> Table:
    """Return the largest off-diagonal counts, which replace a matrix that is too large to print."""
    errors = (
        filter_groups(context.result.confusion, context.headline)
        .filter(pl.col("actual") != pl.col("predicted"), pl.col("rows") > 0)
        .sort("rows", descending=True, maintain_order=True)
    )
    rows = [
        [
            make_text_cell(_format_class_name(actual)),
            make_text_cell(_format_class_name(predicted)),
            Cell(context.format_count(count), sort=count),
        ]
        for actual, predicted, count in take_fitting_items(_list_confusion_counts(errors), MAX_CONFUSIONS)
    ]
    headings = [_("True class"), _("Top class"), context.get_metric_label("rows")]
    truncation_note = format_truncation_note(len(rows), errors.height, "confusion.parquet")
    return build_table(_("Commonest confusions"), headings, rows, truncation_note)


def _list_confusion_counts(confusion: pl.DataFrame) -> list[tuple[str, str, float]]:
    return confusion.select("actual", "predicted", "rows").rows()


def _get_shade_class(count: float, total: float) -> str:
    level = sum(count >= share * total for share in SHADE_THRESHOLDS) if total else 0
    return f"shade-{level}"


def _format_title(context: ReportContext) -> str:
    title = _("Confusion matrix")
    return _("{text} (weighted)", text=title) if context.is_weighted(context.headline) else title


def _format_class_name(name: str) -> str:
    return _(TIE) if name == TIE else truncate_text(name, MAX_CLASS_NAME_LENGTH)
