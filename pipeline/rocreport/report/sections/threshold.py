"""The threshold section: how the threshold was selected, its results, and the results of alternatives."""

from dataclasses import replace

import polars as pl

from rocreport.config.policy import ThresholdRule
from rocreport.report import numbers
from rocreport.report.context import Group, ReportContext, filter_groups
from rocreport.report.i18n import _, join_sentences
from rocreport.report.metric_tables import MAX_ROWS, build_comparison_table, build_metric_table
from rocreport.report.plot import (
    POINT_STYLE,
    SERIES_STYLES,
    THRESHOLD_STYLE,
    Plot,
    build_linear_axis,
    build_log_rate_axis,
    build_rate_axis,
)
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Chart, Charts, Item, Items, Part, Section, Table
from rocreport.results.summary import Threshold

RATE_METRICS = ["tpr", "fpr", "precision", "npv", "f1", "accuracy", "flag_rate", "net_benefit"]
COMPARISON_METRICS = ["tp", "fp", "fn", "tn", "tpr", "fpr", "precision", "flag_rate"]
TRADEOFF_COLUMNS = ["threshold", "tp", "fp", "fn", "tpr", "fpr", "precision", "flag_rate"]
MAX_NAME_LENGTH = 70


def build_section(context: ReportContext) -> Section | None:
    thresholds = context.summary.thresholds
    headline_threshold = context.get_threshold(context.headline)
    parts: list[Part | None] = []
    if headline_threshold:
        parts.append(_build_threshold_facts(context, headline_threshold))
    if len(thresholds) > 1 or (thresholds and not headline_threshold):
        parts.append(_build_thresholds_table(context))
    if thresholds and len(context.comparison_groups) > 1:
        title = _("Each class") if context.is_multiclass else _("Each dataset")
        parts.append(build_comparison_table(context, title, context.comparison_groups, COMPARISON_METRICS))
    if not context.is_multiclass:
        title = context.qualify_title(_("At the threshold"))
        parts.append(build_metric_table(context, title, context.headline, RATE_METRICS))
        parts += _build_alternative_parts(context)
    lead = "" if thresholds else _("The policy sets no threshold. This is what some choices would give.")
    nonempty_parts = [part for part in parts if part]
    return Section(_("The threshold"), lead, nonempty_parts) if nonempty_parts else None


def describe_threshold_origin(context: ReportContext, threshold: Threshold) -> str:
    """Return the sentence that says whether `threshold` is fixed, or on which dataset and by which rule it was set."""
    rule = context.config.policy.get_threshold(threshold.class_ or threshold.model)
    if not isinstance(rule, ThresholdRule):
        return _("Fixed by the policy.")
    dataset = truncate_text(rule.choose_on, MAX_NAME_LENGTH)
    return _("Chosen on “{dataset}” for {aim}.", dataset=dataset, aim=_describe_objective(context, rule))


def format_chance_over_limit(threshold: Threshold) -> str:
    """Return the probability that the true FPR exceeds the limit, or "" if it is undefined."""
    probability = threshold.chance_over_limit
    if probability is None:
        return ""
    if probability < 0.001:
        return "< 0.1%"
    return "> 99.9%" if probability > 0.999 else numbers.format_percent(probability)


def _describe_objective(context: ReportContext, rule: ThresholdRule) -> str:
    format_rate = numbers.format_exact_percent
    match rule.rule:
        case "fpr_limit":
            limit = format_rate(context.summary.fpr_limit or 0)
            if not rule.assurance:
                return _("an FPR within {limit}", limit=limit)
            assurance = format_rate(rule.assurance)
            return _("an FPR within {limit}, with {assurance} assurance", limit=limit, assurance=assurance)
        case "min_tpr":
            return _("a TPR of at least {rate}", rate=format_rate(rule.min_tpr or 0))
        case "min_precision":
            return _("a precision of at least {rate}", rate=format_rate(rule.min_precision or 0))
        case "max_flagged":
            capacity = rule.max_flagged or 0
            formatted_capacity = format_rate(capacity) if capacity < 1 else numbers.format_count(capacity)
            return _("at most {most} flagged", most=formatted_capacity)
        case "cost" if rule.cost:
            costs = {"fp": numbers.format_exact(rule.cost.fp), "fn": numbers.format_exact(rule.cost.fn)}
            return _("the lowest cost, at {fp} a false positive and {fn} a false negative", **costs)
        case "f1":
            return _("the highest F1")
        case _:
            return _("the widest gap between TPR and FPR (Youden)")


def _build_threshold_facts(context: ReportContext, threshold: Threshold) -> Items:
    value = numbers.format_exact(threshold.value)
    if context.summary.positive_scores == "high":
        condition = _("Score at or above {value}", value=value)
    else:
        condition = _("Score at or below {value}", value=value)
    items = [Item(_("Flagged rows"), condition), Item(_("Rule"), describe_threshold_origin(context, threshold))]
    if threshold.positives is not None and threshold.negatives is not None:
        class_sizes = {"positives": f"{threshold.positives:,}", "negatives": f"{threshold.negatives:,}"}
        items.append(Item(_("Rows that chose it"), _("Positives {positives}, negatives {negatives}", **class_sizes)))
    if probability := format_chance_over_limit(threshold):
        detail = _(
            "The chance that the true FPR at this threshold is above the limit, on data like that which chose it."
        )
        items.append(Item(_("Chance of breaking the limit"), probability, detail=detail))
    return Items(items)


def _build_thresholds_table(context: ReportContext) -> Table:
    """Return a row for the threshold of each model or class, with its origin."""
    thresholds = context.summary.thresholds
    has_probabilities = any(map(format_chance_over_limit, thresholds))
    headings = [_("Class") if context.is_multiclass else _("Model"), context.get_metric_label("threshold"), _("Rule")]
    if has_probabilities:
        headings.append(_("Chance of breaking the limit"))
    rows = []
    for threshold in thresholds[:MAX_ROWS]:
        cells = [
            make_text_cell(truncate_text(threshold.class_ or threshold.model, MAX_NAME_LENGTH)),
            Cell(numbers.format_exact(threshold.value), sort=threshold.value),
            make_text_cell(describe_threshold_origin(context, threshold)),
        ]
        if has_probabilities:
            cells.append(Cell(format_chance_over_limit(threshold), sort=threshold.chance_over_limit))
        rows.append(cells)
    truncation_note = format_truncation_note(len(rows), len(thresholds), "summary.json")
    return build_table(_("Each threshold"), headings, rows, truncation_note)


def _build_alternative_parts(context: ReportContext) -> list[Part | None]:
    """Return the charts and tables of other thresholds and other positive rates, for the headline group."""
    group = context.headline
    tradeoff = filter_groups(context.result.tradeoff, group)
    projection = filter_groups(context.result.projection, group)
    has_auc = context.overall_values[group]["roc_auc"].value is not None
    charts = [_build_tradeoff_chart(context, group), _build_projection_chart(projection)] if has_auc else []
    return [
        Charts([chart for chart in charts if chart]),
        _build_tradeoff_table(context, tradeoff) if has_auc and tradeoff.height else None,
        _build_projection_table(context, projection) if projection["tp"].count() else None,
    ]


def _build_tradeoff_chart(context: ReportContext, group: Group) -> Chart | None:
    """Plot the rates against the threshold, as steps: between two scores they equal those of the stricter one."""
    points = filter_groups(context.result.curves, group).filter(pl.col("threshold").is_finite())
    if points.height < 2:
        return None
    policy_threshold = context.overall_values[group]["threshold"].value
    x_axis = build_linear_axis(_("Threshold"), [points["threshold"][0], points["threshold"][-1], policy_threshold])
    plot = Plot(_("What each threshold would give"), x_axis, build_rate_axis(_("Rate")))
    step_thresholds = points["threshold"].to_numpy().repeat(2)[1:]
    for metric, style in zip(("tpr", "precision", "fpr"), SERIES_STYLES, strict=False):
        step_rates = points[metric].to_numpy().repeat(2)[:-1]
        plot.add_line(step_thresholds, step_rates, style, context.get_metric_label(metric))
    if policy_threshold is not None:
        plot.add_vertical_line(policy_threshold, THRESHOLD_STYLE, _("Threshold"))
    return plot.build_chart(_("A stricter threshold raises fewer false alarms and misses more positives."))


def _build_tradeoff_table(context: ReportContext, tradeoff: pl.DataFrame) -> Table:
    rows = []
    for point in tradeoff.iter_rows(named=True):
        style = "number marked" if point["chosen"] else "number"
        rows.append([Cell(context.format_value(metric, point[metric]), style) for metric in TRADEOFF_COLUMNS])
    caption = join_sentences(
        _("The row in bold is the policy's.") if tradeoff["chosen"].any() else "",
        _("Alternatives are picked on these same rows, so their results are hindsight."),
    )
    headings = context.get_metric_headings(TRADEOFF_COLUMNS)
    return build_table(_("Other thresholds"), headings, rows, caption, sortable=False)


def _build_projection_chart(projection: pl.DataFrame) -> Chart | None:
    points = projection.drop_nulls("precision")
    if points.is_empty():
        return None
    x_axis = build_log_rate_axis(_("Positive rate"), points["positive_rate"][0])
    plot = Plot(_("Precision at other positive rates"), x_axis, build_rate_axis(_("Precision")))
    plot.add_line(points["positive_rate"], points["precision"], replace(SERIES_STYLES[0], width=1.1))
    plot.add_markers(points["positive_rate"], points["precision"], SERIES_STYLES[0], _("Projected"))
    observed = points.filter("observed")
    plot.add_markers(observed["positive_rate"], observed["precision"], POINT_STYLE, _("In this data"))
    return plot.build_chart(_("The rarer the positives, the more of the flags are false alarms."))


def _build_projection_table(context: ReportContext, projection: pl.DataFrame) -> Table:
    rows = []
    for point in projection.iter_rows(named=True):
        rate = point["positive_rate"]
        texts = [
            context.format_value("positive_rate", rate) if point["observed"] else numbers.format_exact_percent(rate),
            *(numbers.format_decimal(point[name], 1) for name in ("tp", "fn", "fp")),
            context.format_value("precision", point["precision"]),
        ]
        rows.append([Cell(text, "number marked" if point["observed"] else "number") for text in texts])
    headings = [
        context.get_metric_label("positive_rate"),
        _("Positives caught"),
        _("Positives missed"),
        _("False alarms"),
        context.get_metric_label("precision"),
    ]
    caption = _("If the TPR and FPR stayed as they are. The row in bold is this data's own positive rate.")
    return build_table(_("Per 10,000 rows, at other positive rates"), headings, rows, caption, sortable=False)
