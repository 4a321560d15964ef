"""Charts of metrics over the data's windows, and over the runs in the history."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from rocreport.report.context import SEVERITY, Group, ReportContext, filter_groups
from rocreport.report.i18n import _, join_sentences
from rocreport.report.plot import (
    BACKGROUND_STYLE,
    GUIDE_STYLE,
    POINT_STYLE,
    SERIES_STYLES,
    SHORT_SIZE,
    ChartSize,
    Plot,
    build_rate_axis,
)
from rocreport.report.sections.estimates import add_estimate_series, select_charted_estimates
from rocreport.report.sections.trend_plot import add_outcome_markers, add_series, create_trend_plot, describe_series
from rocreport.report.table_layout import format_truncation_note, truncate_text
from rocreport.report.view_models import Chart, Charts
from rocreport.results.group_keys import IS_OVERALL, IS_WHOLE_DATASET, OVERALL
from rocreport.results.schemas import KEYS

MAX_CHARTS, MAX_POINTS = 6, 400
MAX_BREACH_CHARTS, MAX_NAME_LENGTH = 3, 48
DEFAULT_METRICS = [
    "roc_auc",
    "roc_auc_macro",
    "positive_rate",
    "tpr",
    "fpr",
    "precision",
    "flag_rate",
    "psi",
    "accuracy",
]


def filter_charted_rows(context: ReportContext, table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the headline's model, on as many datasets as there are series styles."""
    datasets = [group.dataset for group in context.dataset_groups[: len(SERIES_STYLES)]]
    return table.filter(pl.col("class").is_null(), pl.col("dataset").is_in(datasets), model=context.headline.model)


def _select_metrics(context: ReportContext, rows: pl.DataFrame) -> list[str]:
    """Return the AUC, the gated metrics, then `DEFAULT_METRICS`, if `rows` have their value or estimate."""
    defined_metrics = set(rows.drop_nulls("value")["metric"])
    estimates = select_charted_estimates(context).join(rows, on=[*KEYS, "metric"], how="semi", nulls_equal=True)
    defined_metrics.update(estimates["metric"])
    gated_metrics = [gate.metric for gate in context.config.policy.all_gates if OVERALL in gate.scope]
    candidates = dict.fromkeys([context.auc_metric, *gated_metrics, *DEFAULT_METRICS])
    return [metric for metric in candidates if metric in defined_metrics][:MAX_CHARTS]


def _build_trend_chart(
    context: ReportContext, metric: str, rows: pl.DataFrame, ticks: Mapping[int, str], size: ChartSize = SHORT_SIZE
) -> Chart:
    """Plot `metric` with a series for each dataset.

    `rows` are overall metric rows with an `outcome`, its `gate`, and a `position`, which is a key of `ticks`.
    """
    points = rows.filter(metric=metric).sort("position")
    positions = points.select("window", "position").unique(maintain_order=True)  # A run has no window, so no estimate.
    estimates = (
        select_charted_estimates(context).filter(metric=metric).join(positions, on="window", maintain_order="right")
    )
    all_points = pl.concat([points, estimates], how="diagonal_relaxed")
    plot = create_trend_plot(context, metric, context.get_metric_label(metric), all_points, ticks, size)
    if estimates.height:
        add_estimate_series(plot, estimates, points.filter(dataset=context.headline.dataset))
    datasets = [group.dataset for group in context.dataset_groups if group.dataset in points["dataset"]]
    for dataset, style in zip(datasets, SERIES_STYLES, strict=False):
        add_series(plot, points.filter(dataset=dataset), style)
        if len(datasets) > 1:
            plot.add_legend_entry(truncate_text(dataset, 40), style)
    add_outcome_markers(context, plot, points)
    description = describe_series(context, metric, points.filter(dataset=datasets[0]), ticks)
    return replace(plot.build_chart(), description=description)


def _build_segment_trend_chart(context: ReportContext, metric: str, segment: Group, size: ChartSize) -> Chart:
    """Plot `metric` over the windows of `segment`, with all rows of its dataset in the background."""
    is_segment = (pl.col("segment_by") == segment.segment_by) & (pl.col("segment") == segment.segment)
    points, ticks = _load_window_points(context, IS_OVERALL | is_segment, dataset=segment.dataset, metric=metric)
    name = truncate_text(context.format_group_name(segment), MAX_NAME_LENGTH)
    plot = create_trend_plot(context, metric, f"{context.get_metric_label(metric)} · {name}", points, ticks, size)
    overall_points, segment_points = points.filter(IS_OVERALL), points.filter(is_segment)
    plot.add_line(overall_points["position"], overall_points["value"], BACKGROUND_STYLE, _("All rows"))
    add_series(plot, segment_points, SERIES_STYLES[0])
    add_outcome_markers(context, plot, segment_points)
    return replace(plot.build_chart(), description=describe_series(context, metric, segment_points, ticks))


def _describe_charts(context: ReportContext, shown_count: int, total_count: int, file: str) -> str:
    """Return the lead of charts that show the latest `shown_count` of `total_count` windows or runs."""
    explanation = _(
        "Each upright line is a {interval}. Where there is no value, there is a gap.", interval=context.interval_title
    )
    dataset_note = format_truncation_note(len(SERIES_STYLES), len(context.dataset_groups), file)
    period_note = format_truncation_note(shown_count, total_count, file)
    return join_sentences(
        explanation,
        dataset_note and join_sentences(_("Datasets:"), dataset_note),
        period_note and join_sentences(_("These are the latest."), period_note),
    )


def _take_latest[T](periods: list[T], rows: pl.DataFrame) -> list[T]:
    """Return the last `MAX_POINTS` of `periods`, or proportionally fewer if `rows` has more than two datasets."""
    return periods[-2 * MAX_POINTS // max(2, rows["dataset"].n_unique()) :]


def _load_window_points(context: ReportContext, condition: pl.Expr, **keys: str) -> tuple[pl.DataFrame, dict[int, str]]:
    """Return the latest windows' metric rows that match `condition` and `keys`, and the window at each position.

    The rows are sorted by `position`, and have the worst `outcome` of their checks with its `gate`.
    """
    rows, checks = (
        filter_charted_rows(context, table.filter(condition, pl.col("window").is_not_null(), **keys))
        for table in (context.result.metrics, context.result.gates)
    )
    windows = _take_latest(sorted(set(rows["window"])), rows)
    worst_checks = checks.sort(SEVERITY, maintain_order=True).unique([*KEYS, "metric"], keep="first")
    positions = pl.DataFrame({"window": windows}, {"window": pl.String}).with_row_index("position")
    points = rows.join(positions, on="window", maintain_order="right_left").join(
        worst_checks.select(*KEYS, "metric", "outcome", "gate"),
        on=[*KEYS, "metric"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return points, dict(enumerate(windows))


def _list_charted_breaches(context: ReportContext) -> list[tuple[str, Group]]:
    """Return the distinct metrics and groups that have the worst outcome of any breach in a decisive window."""
    breaches = context.window_breaches.join(
        context.result.metrics, [*KEYS, "metric"], "semi", nulls_equal=True, maintain_order="left"
    )
    breaches = breaches.filter(SEVERITY.min() == SEVERITY)
    rows = breaches.select("metric", *KEYS[:-1]).unique(maintain_order=True)
    return [(metric, Group(*keys)) for metric, *keys in rows.iter_rows()]


def build_summary_trend_chart(context: ReportContext, size: ChartSize) -> Chart | None:
    """Plot the worst breach over the windows or, without one, the headline's main metric. None under two windows."""
    if context.config.windows is None:
        return None
    points, ticks = _load_window_points(context, IS_OVERALL, dataset=context.headline.dataset)
    candidates = [
        *_list_charted_breaches(context),
        *((name, context.headline) for name in _select_metrics(context, points)),
    ]
    if len(ticks) < 2 or not candidates:
        return None
    metric, group = candidates[0]
    if group.segment_by != OVERALL:
        return _build_segment_trend_chart(context, metric, group, size)
    chart = _build_trend_chart(context, metric, points, ticks, size)
    return replace(chart, title=_("{metric} by window", metric=chart.title))


def build_breach_charts(context: ReportContext) -> Charts:
    """For each of the worst segments in breach, plot the gated metric over the windows."""
    breaches = [(metric, group) for metric, group in _list_charted_breaches(context) if group.segment_by != OVERALL]
    charts = [_build_segment_trend_chart(context, *breach, SHORT_SIZE) for breach in breaches[:MAX_BREACH_CHARTS]]
    if roc_chart := _build_failed_window_roc(context):
        charts.insert(1, roc_chart)
    lead = format_truncation_note(MAX_BREACH_CHARTS, len(breaches), "gates.parquet")
    return Charts(charts, _("Where a gate was breached"), lead)


def _build_failed_window_roc(context: ReportContext) -> Chart | None:
    """Plot the ROC curve of the worst check's group in the window that failed, over that of all its windows."""
    if context.focus_window is None:
        return None
    group = Group(*context.window_breaches.select(KEYS).row(0))
    styles = {group._replace(window=None): BACKGROUND_STYLE, group: SERIES_STYLES[0]}
    values = context.get_metric_values(styles)
    if values[group]["roc_auc"].value is None:
        return None
    title = f"{_('ROC curve')} · {truncate_text(context.format_group_name(group), MAX_NAME_LENGTH)}"
    plot = Plot(title, build_rate_axis(_("False positive rate")), build_rate_axis(_("True positive rate")), SHORT_SIZE)
    plot.add_line([0, 1], [0, 1], GUIDE_STYLE)
    for curve_group, style in styles.items():
        curve = filter_groups(context.result.curves, curve_group)
        auc = context.format_labelled_value("roc_auc", values[curve_group]["roc_auc"].value)
        plot.add_line(curve["fpr"], curve["tpr"], style, f"{curve_group.window or _('All windows')}: {auc}")
    plot.add_markers([values[group]["fpr"].value], [values[group]["tpr"].value], POINT_STYLE, _("At the threshold"))
    return plot.build_chart()


def build_window_charts(context: ReportContext) -> Charts:
    """Plot the main metrics of all rows over the windows, with a marker at each breach."""
    points, ticks = _load_window_points(context, IS_OVERALL)
    window_count = (
        filter_charted_rows(context, context.result.metrics.filter(IS_OVERALL))["window"].drop_nulls().n_unique()
    )
    charts = [_build_trend_chart(context, metric, points, ticks) for metric in _select_metrics(context, points)]
    return Charts(charts, _("By window"), _describe_charts(context, len(ticks), window_count, "metrics.parquet"))


def build_run_charts(context: ReportContext) -> Charts | None:
    """Plot the history's runs by as-of date, if there are at least two."""
    is_not_baseline = pl.col("dataset").ne_missing(context.summary.baseline)
    rows = filter_charted_rows(context, context.result.trend).filter(IS_WHOLE_DATASET, is_not_baseline)
    dates = sorted(set(rows["as_of"]))
    if len(dates) < 2:
        return None
    shown_dates = _take_latest(dates, rows)
    first_date = shown_dates[0]
    points = rows.filter(pl.col("as_of") >= first_date).with_columns(
        position=(pl.col("as_of") - first_date).dt.total_days(),
        outcome=pl.lit(None, pl.String),
        gate=pl.lit(None, pl.String),
    )
    ticks = {(day - first_date).days: str(day) for day in shown_dates}
    charts = [_build_trend_chart(context, metric, points, ticks) for metric in _select_metrics(context, points)]
    lead = join_sentences(
        _("Each point is one run, at its as-of date. Bounds are those of today's policy."),
        _describe_charts(context, len(shown_dates), len(dates), _("the history")),
    )
    return Charts(charts, _("By run"), lead)
