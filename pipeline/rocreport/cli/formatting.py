"""The text that the commands print for a run."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rocreport.exclusions import NO_SCORED_ROW
from rocreport.messages import Message
from rocreport.report.check_text import format_check
from rocreport.results.result import AnalysisResult
from rocreport.results.summary import DataPeriod, DatasetSummary, EarlierFailure, ModelIdentity, ModelSummary
from rocreport.storage.serialization import FORMAT_FILES
lazy from rocreport.diagnosis.explanation import explain_check

MAX_LINES = 5
MAX_FINDING_LINES = 3


def format_list(
    items: Sequence[Any] | pl.DataFrame, format_item: Callable[[Any], str], max_lines: int | None = MAX_LINES
) -> Iterator[str]:
    """Yield an indented line for each of the first `max_lines` items, then the number of omitted items."""
    shown = items[:max_lines]
    for item in shown.to_dicts() if isinstance(shown, pl.DataFrame) else shown:
        yield f"  {format_item(item)}"
    if len(items) > len(shown):
        yield f"  ... and {len(items) - len(shown):,} more"


def format_count(value: float) -> str:
    """Format a row count, or a sum of weights with one decimal."""
    return f"{value:,.0f}" if value == int(value) else f"{value:,.1f}"


def format_run_summary(result: AnalysisResult) -> Iterator[str]:
    """Yield the verdict, the checks that did not pass with the worst first, the figures, and the findings."""
    summary = result.summary
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in summary.outcomes.items() if count)
    name = summary.title or summary.model.name
    heading = f"{name}, as of" if name else "As of"
    verdict = (
        f"{summary.verdict.upper()} (checks: {counts})" if summary.gated else "NOT GATED (the policy has no gates)"
    )
    yield f"{heading} {summary.as_of}: {verdict}"
    yield from _format_problems(result)
    yield from format_list(summary.earlier_failures, _format_earlier_failure, MAX_FINDING_LINES)
    yield from format_list([record for record in summary.records if record.gated], _format_model_summary)
    if summary.model.version:
        yield f"  {_format_model_version(summary.model)}"
    if summary.period.end:
        yield f"  {_format_period(summary.period)}"
    for dataset in summary.datasets:
        has_unused_rows = dataset.excluded or dataset.unlabelled
        if has_unused_rows or dataset.tolerated_failures or dataset.count_rows("unused_labels", NO_SCORED_ROW.code):
            yield format_row_counts(dataset)
    yield from format_list(
        summary.findings, lambda finding: f"note: {finding.dataset}: {finding.message}", MAX_FINDING_LINES
    )


def _format_problems(result: AnalysisResult) -> Iterator[str]:
    summary = result.summary
    shown = summary.checks[:MAX_LINES]
    explained: set[Message] = set()
    for check in shown:
        yield f"  {format_check(result.config, check)}"
        if check.outcome == "fail":
            explanation = explain_check(result, check.model_dump())
            yield from (f"    {sentence.format_text()}" for sentence in explanation if sentence not in explained)
            explained.update(explanation)
    problem_count = max(sum(summary.outcomes.values()) - summary.outcomes.get("pass", 0), len(summary.checks))
    if problem_count > len(shown):
        yield f"  ... and {problem_count - len(shown):,} more"


def _format_earlier_failure(failure: EarlierFailure) -> str:
    omitted = f" and {len(failure.windows) - MAX_LINES:,} before" if len(failure.windows) > MAX_LINES else ""
    windows = ", ".join(failure.windows[-MAX_LINES:])
    return f"earlier: {failure.gate} failed in {failure.dataset}, {windows}{omitted}"


def _format_model_version(model: ModelIdentity) -> str:
    text = f"{model.name or 'model'}, version {model.version}"
    if len(model.versions) < 2:
        return text
    return f"{text} since {model.versions[-1].since}, before that {model.versions[-2].version}"


def _format_period(period: DataPeriod) -> str:
    parts = [f"rows from {period.start} to {period.end}"]
    if period.last_label_date and period.last_label_date != period.end:
        parts.append(f"labels to {period.last_label_date} ({period.label_age_days:,} days ago)")
    if period.latest_window:
        parts.append(f"latest judged window {period.latest_window}")
    return "; ".join(parts)


def _format_unlabelled_summary(record: ModelSummary) -> list[str]:
    """Return what is known of a model before any label is due."""
    get_value = record.metrics.get
    parts = [f"{format_count(get_value('scored_rows') or 0)} scored rows, no labels yet"]
    if (flag_rate := get_value("flag_rate")) is not None:
        parts.append(f"{100 * flag_rate:.3g}% flagged")
    if (psi := get_value("psi")) is not None:
        parts.append(f"PSI {psi:.3g} against the baseline")
    return parts


def _format_model_summary(record: ModelSummary) -> str:
    get_value = record.metrics.get
    parts = []
    if (auc := get_value("roc_auc")) is not None:
        lower, upper = record.roc_auc_lower, record.roc_auc_upper
        parts.append(f"AUC {auc:.4f}" + ("" if lower is None else f" ({lower:.4f} to {upper:.4f})"))
    if (macro_auc := get_value("roc_auc_macro")) is not None:
        parts.append(f"macro AUC {macro_auc:.4f}")
    if (row_count := get_value("rows")) is not None:
        rate = get_value("positive_rate")
        parts.append(f"{format_count(row_count)} rows" + ("" if rate is None else f", {100 * rate:.3g}% positive"))
    cells = {name.upper(): get_value(name) for name in ("tp", "fp", "fn", "tn")}
    confusion = ", ".join(f"{name} {format_count(count)}" for name, count in cells.items() if count is not None)
    if confusion and (threshold := get_value("threshold")) is not None:
        parts.append(f"at {threshold!r}: {confusion}")
    if row_count == 0:
        parts = _format_unlabelled_summary(record)
    return f"{', '.join(filter(None, [record.dataset, record.model, record.class_]))}: {'; '.join(parts)}"


def format_row_counts(dataset: DatasetSummary) -> str:
    """Return one line with the rows that were read and evaluated, and the reasons for the difference."""
    parts = [f"{dataset.rows_read:,} rows read, {dataset.rows_evaluated:,} evaluated"]
    parts += [f"{count:,} {reason}" for reason, count in [*dataset.excluded.items(), *dataset.unlabelled.items()]]
    if unmatched_label_count := dataset.count_rows("unused_labels", NO_SCORED_ROW.code):
        parts.append(f"labels with no scored row: {unmatched_label_count:,}")
    for failure in dataset.tolerated_failures:
        parts.append(f"{failure.rows:,} failed the tolerated check that {failure.column} {failure.message}")
    return f"  {dataset.name}: {'; '.join(parts)}"


def format_written_files(result: AnalysisResult, output_directory: Path) -> str:
    reports = [FORMAT_FILES[name] for name in result.config.report.formats]
    return f"Wrote {', '.join(reports) + ' and ' if reports else ''}the tables to {output_directory}"
