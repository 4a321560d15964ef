"""The record on page 1: the headline's main metrics as tiles, and the facts of the run as a list."""

from rocreport.report import numbers
from rocreport.report.context import DASH, MetricValue, MetricValues, ReportContext, filter_defined_metrics
from rocreport.report.i18n import _, format_sentence, join_list, join_sentences, n_
from rocreport.report.sections import threshold
from rocreport.report.sections.filters import describe_filters
from rocreport.report.table_layout import truncate_end, truncate_text
from rocreport.report.view_models import Item, Tile

MAX_NAME_LENGTH, MAX_FILTER_LENGTH = 60, 170
MAX_TILES = 4
HASH_PREFIX_LENGTH = 16


def _select_tile_metrics(context: ReportContext) -> list[str]:
    """Return the usual metrics of this kind of run or, if the caller selected others by name, the first of those."""
    values = context.overall_values[context.headline]
    if not context.has_labels(context.headline):
        metrics = filter_defined_metrics(["scored_rows", "flag_rate", "psi", "flag_rate_change"], [values])
    elif context.is_multiclass:
        metrics = ["roc_auc_macro", "roc_auc_weighted", "roc_auc_ovo", "accuracy"]
    elif context.get_threshold(context.headline):
        metrics = ["roc_auc", "tpr", "fpr", "precision"]
    else:
        metrics = ["roc_auc", "gini", "ks", "average_precision"]
    computed_metrics = [metric for metric, estimate in values.items() if estimate != MetricValue()]
    return [metric for metric in metrics if metric in computed_metrics] or computed_metrics[:MAX_TILES]


def build_tiles(context: ReportContext) -> list[Tile]:
    auc_band = context.headline_summary.auc_band
    explanations = {
        "roc_auc": _("rule of thumb: {band}", band=_(auc_band)) if auc_band else "",
        "tpr": _("of positives are flagged"),
        "fpr": _("of negatives are flagged"),
        "precision": _("of flagged rows are positive"),
        "flag_rate": _("of scored rows are flagged"),
    }
    long_labels = {"tpr": _("True positive rate"), "fpr": _("False positive rate")}
    window, window_values = _get_latest_window_values(context)
    tiles = []
    for metric in _select_tile_metrics(context):
        estimate, comparison = context.overall_values[context.headline][metric], ""
        subject = explanations.get(metric, "") if estimate.value is not None else ""
        if window:
            comparison = _("All windows: {value}", value=context.format_value(metric, estimate.value))
            estimate, subject = window_values[metric], _("in {window}", window=window)
        reason = format_sentence(estimate.reason) if estimate.reason else ""
        tiles.append(
            Tile(
                label=long_labels.get(metric, context.get_metric_label(metric)),
                text=context.format_value(metric, estimate.value),
                detail=context.format_interval(metric, estimate) or reason,
                subject=subject,
                comparison=comparison,
            )
        )
    return tiles


def _get_latest_window_values(context: ReportContext) -> tuple[str | None, MetricValues]:
    """Return the latest judged window and the headline's values in it. The window is None if it has no values."""
    group = context.headline._replace(window=context.summary.period.latest_window)
    values = context.get_metric_values([group])[group]
    return (group.window if values else None), values


def _describe_age(days: int | None) -> str:
    return "" if days is None else n_("{n} day old", "{n} days old", days)


def _list_period_facts(context: ReportContext) -> list[Item]:
    period = context.summary.period
    if period.start is None:
        return []
    dates = _("{lower} to {upper}", lower=period.start, upper=period.end)
    return [
        Item(_("Period"), dates, detail=_describe_age(period.data_age_days)),
        Item(
            _("Labels up to"),
            str(period.last_label_date or _("No label yet")),
            detail=_describe_age(period.label_age_days),
        ),
    ]


def _list_filter_facts(context: ReportContext) -> list[Item]:
    filters = "; ".join(describe_filters(context))
    text = truncate_end(filters, MAX_FILTER_LENGTH)
    return [Item(_("Filter"), text, detail=_("See Provenance.") if text != filters else "")] if filters else []


def _list_dataset_facts(context: ReportContext) -> list[Item]:
    headline = context.headline
    dataset = context.dataset_summaries[headline.dataset]
    other_datasets = truncate_text(join_list(context.gated_datasets[1:]), MAX_NAME_LENGTH)
    row_details = []
    counted_rows = context.overall_values[headline]["rows"].value
    if context.plan.datasets[headline.dataset].columns.count and counted_rows:
        row_details.append(_("standing for {n} by their counts", n=numbers.format_count(counted_rows)))
    if excluded_rows := dataset.count_rows("excluded"):
        excluded_share = numbers.format_percent(excluded_rows / dataset.rows_read)
        row_details.append(_("{n} left out ({share} of those read)", n=f"{excluded_rows:,}", share=excluded_share))
    if unlabelled_rows := dataset.count_rows("unlabelled"):
        row_details.append(_("{n} with no label yet", n=f"{unlabelled_rows:,}"))
    return [
        Item(
            _("Dataset"),
            truncate_text(headline.dataset, MAX_NAME_LENGTH),
            detail=other_datasets and _("Also judged: {names}. See Performance.", names=other_datasets),
        ),
        *_list_period_facts(context),
        *_list_filter_facts(context),
        Item(_("Rows evaluated"), f"{dataset.rows_evaluated:,}", detail=join_list(row_details)),
    ]


def _list_score_facts(context: ReportContext) -> list[Item]:
    summary, values = context.summary, context.overall_values[context.headline]
    counts = {name: context.format_value(name, values[name].value) for name in ("positives", "negatives")}
    class_sizes = _("Positives {positives}, negatives {negatives}", **counts)
    if context.is_weighted(context.headline):
        class_sizes = _("{text} (weighted)", text=class_sizes)
    direction = _("High scores are positive") if summary.positive_scores == "high" else _("Low scores are positive")
    return [
        Item(_("Score"), truncate_text(context.headline.model, MAX_NAME_LENGTH), detail=direction),
        Item(_("Positive class"), truncate_text(summary.positive_class or DASH, MAX_NAME_LENGTH)),
        Item(
            context.get_metric_label("positive_rate"),
            context.format_value("positive_rate", values["positive_rate"].value),
            detail=values["positive_rate"].reason or class_sizes,
        ),
    ]


def _list_threshold_facts(context: ReportContext) -> list[Item]:
    selected, label = context.get_threshold(context.headline), context.get_metric_label("threshold")
    if selected is None:
        items = [Item(label, _("None set"))]
    else:
        origin = join_sentences(
            threshold.describe_threshold_origin(context, selected),
            _("These rows chose it, so the results are in-sample.") if context.headline_summary.in_sample else "",
        )
        items = [Item(label, numbers.format_exact(selected.value), detail=origin)]
    if fpr_limit := context.summary.fpr_limit:
        chance = threshold.format_chance_over_limit(selected) if selected else ""
        detail = chance and _("Chance of breaking it, when chosen: {chance}", chance=chance)
        items.append(Item(_("FPR limit"), numbers.format_exact_percent(fpr_limit), detail=detail))
    return items


def _list_class_facts(context: ReportContext) -> list[Item]:
    classes = list(context.config.columns.class_scores)
    items = [Item(_("Classes"), f"{len(classes):,}", detail=truncate_text(join_list(classes)))]
    class_aucs = [
        (auc, group.class_ or "")
        for group in context.curve_groups
        if (auc := context.overall_values[group]["roc_auc"].value) is not None
    ]
    if class_aucs:
        auc, weakest_class = min(class_aucs, key=lambda pair: pair[0])
        detail = context.format_labelled_value("roc_auc", auc)
        items.append(Item(_("Weakest class"), truncate_text(weakest_class, MAX_NAME_LENGTH), detail=detail))
    return items


def _describe_baseline_digest(context: ReportContext) -> str:
    """Return the digest of a baseline run or, for a baseline dataset of one file, that file's hash."""
    if digest := context.summary.baseline_digest:
        return f"{_('Digest')} {digest[:HASH_PREFIX_LENGTH]}"
    dataset = context.dataset_summaries.get(context.summary.baseline or "")
    return f"SHA-256 {dataset.inputs[0].sha256[:HASH_PREFIX_LENGTH]}" if dataset and len(dataset.inputs) == 1 else ""


def _list_method_facts(context: ReportContext) -> list[Item]:
    items = []
    if baseline := context.summary.baseline:
        digest = _describe_baseline_digest(context)
        items.append(Item(_("Baseline"), truncate_text(baseline, MAX_NAME_LENGTH), detail=digest))
    if cluster := context.plan.datasets[context.headline.dataset].columns.cluster:
        independence = _("Rows are clustered by “{column}”", column=truncate_text(cluster, MAX_NAME_LENGTH))
    else:
        independence = _("Rows are taken as independent")
    confidence = numbers.format_exact_percent(context.config.uncertainty.confidence)
    items.append(Item(_("Intervals"), _("{confidence} confidence", confidence=confidence), detail=independence))
    return items


def list_record_facts(context: ReportContext) -> list[Item]:
    if context.is_multiclass:
        model_facts = _list_class_facts(context)
    else:
        model_facts = [*_list_score_facts(context), *_list_threshold_facts(context)]
    return [*_list_dataset_facts(context), *model_facts, *_list_method_facts(context)]
