"""Removes the values of suppressed cells from a result."""

from dataclasses import replace
from typing import Any

import polars as pl

from rocreport.config.privacy import DEFAULT_MIN_ROWS
from rocreport.errors import DataError
from rocreport.messages import Message, define_message
from rocreport.metrics import Metric
from rocreport.planning import build_run_plan
from rocreport.privacy.cells import Coordinates, select_hidden_cells
from rocreport.results.group_keys import (
    IS_OVERALL,
    IS_WHOLE_DATASET,
    OVERALL,
    format_segment,
    list_segment_columns,
    parse_segment_key,
)
from rocreport.results.reasons import expand_reasons
from rocreport.results.result import AnalysisResult
from rocreport.results.summary import Check, Finding, Summary

SMALL_CELL = define_message("hidden_small_cell", "hidden: fewer than {min_rows} rows")
COMPLEMENT = define_message("hidden_complement", "hidden, so that a smaller group cannot be worked out from it")

_CELL_KEYS = ["dataset", "segment_by", "segment", "window"]
_ROW_COUNT_METRICS = ("rows", "scored_rows")
_MASKED_TABLES = ("metrics", "gates", "health")
"""These keep a row for each hidden cell, with null values and a reason. Other tables lose the cell's rows."""
_UNMASKED_COLUMNS = ("bound", "warn_bound")
_BASELINE_TABLES = ("drift", "attribution", "feature_drift")
_OUTCOME_FINDINGS = ("auc_below_half", "auc_near_one", "fpr_limit_too_fine", "fairness_gap", "miscalibrated")
_is_small, _is_hidden = pl.col("is_small"), pl.col("is_small").is_not_null()


def apply_privacy(result: AnalysisResult) -> AnalysisResult:
    """Return the result that may be stored: suppressed throughout under `privacy`, and otherwise in its summary.

    The PDF embeds the summary, which therefore follows the report's default too.
    """
    if result.config.privacy is None:
        counts = _count_rows(result).filter(~IS_OVERALL, _has_too_few_rows(DEFAULT_MIN_ROWS))
        return replace(result, summary=_suppress_summary(result, counts.with_columns(is_small=True), DEFAULT_MIN_ROWS))
    min_rows, counts = result.config.privacy.min_rows, _count_rows(result)
    for name in counts.filter(IS_WHOLE_DATASET, _has_too_few_rows(min_rows))["dataset"]:
        raise DataError(f"{name} has fewer scored or labelled rows than `privacy.min_rows`, which is {min_rows}.")
    cells = _select_cells(result, counts, min_rows)
    if cells.is_empty():
        return result
    tables = {name: _suppress_table(result, name, cells, min_rows) for name in result.tables}
    if cells.filter(IS_OVERALL).height:  # The days of a hidden window add up to it.
        tables["daily_counts"] = result.daily_counts.clear()
    return _replace_tables(result, tables, summary=_suppress_summary(result, cells, min_rows))


def hide_small_segments(result: AnalysisResult) -> AnalysisResult:
    """Return the view of `result` that the HTML and the PDF show. It has the same digest.

    Without `privacy`, a small segment loses all its values. A complement loses only its counts, because the report's
    rounded rates do not subtract exactly, and a large segment's failure must stay visible.
    """
    if result.config.privacy is not None:
        return result
    counts = _count_rows(result)
    if counts.filter(~IS_OVERALL, _has_too_few_rows(DEFAULT_MIN_ROWS)).is_empty():
        return result
    cells = _select_cells(result, counts, DEFAULT_MIN_ROWS).filter(~IS_OVERALL)
    small_cells = cells.filter(_is_small)
    tables = {name: _suppress_table(result, name, small_cells, DEFAULT_MIN_ROWS) for name in result.tables}
    count_metrics = [metric.name for metric in _get_metrics(result) if metric.kind == "count"]
    for name in ("metrics", "gates"):
        joined = _join_cells(tables[name], cells.filter(~_is_small))
        tables[name] = _mask_rows(joined, _is_hidden & pl.col("metric").is_in(count_metrics), DEFAULT_MIN_ROWS)
    summary = _suppress_summary(result, small_cells, DEFAULT_MIN_ROWS)
    return _replace_tables(result, tables, summary=summary, fixed_digest=result.digest)


def _replace_tables(result: AnalysisResult, tables: dict[str, Any], **fields: Any) -> AnalysisResult:
    return replace(result, **tables, **fields)


def _get_metrics(result: AnalysisResult) -> tuple[Metric, ...]:
    return build_run_plan(result.config, result.summary.as_of).metrics


def _count_rows(result: AnalysisResult) -> pl.DataFrame:
    """Return each cell's keys, its labelled `rows` and its `scored_rows`."""
    metric, value = pl.col("metric"), pl.col("value")
    counts = result.metrics.lazy().filter(metric.is_in(_ROW_COUNT_METRICS)).group_by(_CELL_KEYS, maintain_order=True)
    return counts.agg(
        value.filter(metric == name).max().fill_null(0).alias(name) for name in _ROW_COUNT_METRICS
    ).collect()


def _has_too_few_rows(min_rows: int) -> pl.Expr:
    return pl.any_horizontal(pl.col(_ROW_COUNT_METRICS).is_between(0, min_rows, closed="none"))


def _select_cells(result: AnalysisResult, counts: pl.DataFrame, min_rows: int) -> pl.DataFrame:
    """Return the keys of the cells to hide, and `is_small`, which is false for a complement."""
    selected = [counts.clear()]
    for dataset_counts in counts.partition_by("dataset", maintain_order=True):
        if dataset_counts.filter(_has_too_few_rows(min_rows)).height:
            cells = [_get_coordinates(result, *keys) for keys in dataset_counts.select(_CELL_KEYS[1:]).iter_rows()]
            row_counts = [dataset_counts[name].to_numpy() for name in _ROW_COUNT_METRICS]
            selected.append(dataset_counts.filter(select_hidden_cells(cells, row_counts, min_rows)))
    # The whole dataset's counts are also in the summary, so it is never a usable complement.
    return pl.concat(selected).filter(~IS_WHOLE_DATASET).select(*_CELL_KEYS, is_small=_has_too_few_rows(min_rows))


def _get_coordinates(result: AnalysisResult, segment_by: str, segment: str, window: str | None) -> Coordinates:
    coordinates: list[tuple[str | None, str]] = [] if window is None else [(None, window)]
    if segment_by != OVERALL:
        coordinates += zip(list_segment_columns(result.config, segment_by), parse_segment_key(segment), strict=True)
    return frozenset(coordinates)


def _join_cells(table: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Add `is_small` to `table`. It is null in the rows of visible cells."""
    return table.join(cells.select(*_CELL_KEYS, _is_small), _CELL_KEYS, "left", nulls_equal=True, maintain_order="left")


def _suppress_table(result: AnalysisResult, name: str, cells: pl.DataFrame, min_rows: int) -> pl.DataFrame:
    table = result.tables[name]
    if table.is_empty():
        return table
    joined, reveals_other_cell = _join_cells(table, cells), _select_comparisons(result, name, cells)
    if name in _MASKED_TABLES:
        return _mask_rows(joined, _is_hidden | reveals_other_cell, min_rows)
    return joined.filter(~(_is_hidden | reveals_other_cell)).drop("is_small")


def _select_comparisons(result: AnalysisResult, table_name: str, cells: pl.DataFrame) -> pl.Expr:
    """Select the rows that compare a visible cell with a hidden one, whose value they would reveal."""
    segment_key = pl.struct("segment_by", "segment")
    baseline_cells = cells.filter(pl.col("window").is_null(), dataset=result.summary.baseline or "")
    has_hidden_baseline = segment_key.is_in(baseline_cells.select(segment_key).to_series().implode())
    if table_name in _BASELINE_TABLES:
        return has_hidden_baseline
    if table_name not in ("metrics", "gates"):
        return pl.lit(False)
    metrics = _get_metrics(result)
    baseline_metrics = [metric.name for metric in metrics if "baseline" in metric.requirements]
    fairness_metrics = [metric.name for metric in metrics if "fairness" in metric.requirements]
    segmentation_key = pl.struct("dataset", "segment_by", pl.col("window").fill_null(""))
    reference_rows = result.metrics.filter(
        pl.col("metric").is_in(fairness_metrics), pl.col("reason_code") == "is_reference"
    )
    hidden_references = _join_cells(reference_rows, cells).filter(_is_hidden).select(segmentation_key).to_series()
    return (pl.col("metric").is_in(baseline_metrics) & has_hidden_baseline) | (
        pl.col("metric").is_in(fairness_metrics) & segmentation_key.is_in(hidden_references.implode())
    )


def _mask_rows(joined: pl.DataFrame, selection: pl.Expr, min_rows: int) -> pl.DataFrame:
    """Null the numbers and replace the reason in the selected rows of a table with `is_small`. Outcomes stay."""
    is_selected = joined.select(selection.fill_null(False)).to_series()
    reason = pl.when(_is_small).then(_get_reason(True, min_rows).to_expr()).otherwise(COMPLEMENT.to_expr())
    reasons = expand_reasons(joined.with_columns(reason=reason).select("reason"))
    numbers = pl.col(pl.Float64).exclude(_UNMASKED_COLUMNS)
    return joined.drop("is_small").with_columns(
        pl.when(~is_selected).then(numbers).name.keep(),
        *(column.zip_with(is_selected, joined[column.name]) for column in reasons),
    )


def _get_reason(is_small: bool, min_rows: int) -> Message:
    return SMALL_CELL.with_params(min_rows=min_rows) if is_small else COMPLEMENT


def _suppress_summary(result: AnalysisResult, cells: pl.DataFrame, min_rows: int) -> Summary:
    summary = result.summary
    if cells.is_empty():
        return summary
    is_small_by_cell = {tuple(keys): is_small for *keys, is_small in cells.select(*_CELL_KEYS, _is_small).iter_rows()}
    segments = cells.filter(~IS_OVERALL, pl.col("window").is_null()).select("dataset", "segment_by", "segment")
    hidden_names = {(dataset, format_segment(result.config, *keys)) for dataset, *keys in segments.iter_rows()}
    hidden_windows = set(cells.filter(IS_OVERALL)["window"])

    def suppress_check(check: Check) -> Check:
        is_small = is_small_by_cell.get((check.dataset, check.segment_by, check.segment, check.window))
        if is_small is None:
            return check
        reason = _get_reason(is_small, min_rows)
        return check.model_copy(update={"value": None, "message": reason.format_text(), **reason.to_json()})

    return summary.model_copy(
        update={
            "checks": tuple(map(suppress_check, summary.checks)),
            "findings": tuple(filter(None, (_suppress_finding(finding, hidden_names) for finding in summary.findings))),
            "trend": tuple(
                point.model_copy(update={"value": None}) if point.period in hidden_windows else point
                for point in summary.trend
            ),
        }
    )


def _suppress_finding(finding: Finding, hidden_names: set[tuple[str, str]]) -> Finding | None:
    """Remove the hidden segments from a finding about outcomes. Return None if it is about nothing else."""
    if finding.code not in _OUTCOME_FINDINGS:
        return finding
    message = finding.to_message()
    if any((finding.dataset, value) in hidden_names for value in message.params.values() if isinstance(value, str)):
        return None
    groups = message.params.get("groups")
    if not isinstance(groups, list):
        return finding
    visible = [group for group in groups if (finding.dataset, group) not in hidden_names]
    if not any(group != "…" for group in visible):
        return None
    return (
        finding
        if visible == groups
        else Finding.from_message(message.with_params(groups=visible), dataset=finding.dataset)
    )
