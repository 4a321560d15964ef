"""The view model of one model's row in the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from rocreport.metrics import REGISTRY
from rocreport.report.context import DASH, OUTCOME_SYMBOLS
from rocreport.report.i18n import _, format_sentence, join_sentences, n_, translate_stored_message
from rocreport.report.numbers import format_decimal, format_exact, format_exact_percent, format_percent
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import Cell, Item
from rocreport.results.group_keys import OVERALL, format_segment_condition, parse_segment_key
from rocreport.results.run_status import RunStatus, Status
from rocreport.results.summary import Check, Summary
from rocreport.text import N_

STATUS_LABELS: dict[Status, str] = {
    "fail": N_("Failed"),
    "error": N_("Could not be run"),
    "damaged": N_("Damaged"),
    "missing": N_("Missing"),
    "undetermined": N_("Undetermined"),
    "overdue": N_("Overdue"),
    "warn": N_("Warning"),
    "ungated": N_("Not gated"),
    "pass": N_("Passed"),
}
_OUTCOMES_BY_STATUS = {"error": "fail", "damaged": "fail", "missing": "fail", "overdue": "undetermined"}
"""The outcome whose color a status takes, if it is not an outcome itself."""
_SYMBOLS = OUTCOME_SYMBOLS | {"error": "!", "damaged": "!", "missing": "!", "ungated": DASH, "overdue": "?"}
_ERROR_LEADS = {
    "error": N_("The latest run stopped without a result."),
    "damaged": N_("The run's files cannot be read, or were changed after the run."),
    "missing": N_("There is no run."),
}
MAX_CHECK_LINES, MAX_SEGMENTS_NAMED = 3, 2
MAX_NAME_LENGTH, MAX_ERROR_LENGTH = 70, 240
SPARKLINE_WIDTH, SPARKLINE_HEIGHT, _SPARKLINE_MARGIN = 72, 24, 3
_MIN_SPARKLINE_RANGE = 0.1
"""The least AUC range that the height stands for, so that noise does not look like a collapse."""


@dataclass(frozen=True)
class Sparkline:
    path: str
    last_point: tuple[float, float]
    description: str
    change: Cell
    """The first and the last value, sorted by their difference."""


@dataclass(frozen=True)
class IndexRow:
    status: Cell
    name: str
    byline: str
    link: str | None
    attention: list[Item]
    auc: Cell
    trend: Sparkline | None
    as_of: Cell
    data_age: Cell


def make_status_cell(status: Status, sort_key: int | None = None) -> Cell:
    style = f"outcome {_OUTCOMES_BY_STATUS.get(status, status)}"
    return Cell(f"{_SYMBOLS[status]}\N{NO-BREAK SPACE}{_(STATUS_LABELS[status])}", style, sort_key)


def get_headline_auc(summary: Summary) -> float | None:
    """Return the AUC of the first gated record: the macro average in a multiclass run."""
    record = next((record for record in summary.records if record.gated), None)
    return record.metrics.get("roc_auc", record.metrics.get("roc_auc_macro")) if record else None


def compute_data_age_days(summary: Summary, as_of: date) -> int | None:
    return (as_of - summary.period.end).days if summary.period.end else None


def build_index_row(run: RunStatus, link: str | None, location: str, as_of: date) -> IndexRow:
    """Build the row of `run`. `location` is its directory as the page names it, and `as_of` is the index's date."""
    summary = run.summary
    auc = get_headline_auc(summary) if summary else None
    age_days = compute_data_age_days(summary, as_of) if summary else None
    version, owner = (summary.model.version, summary.model.owner) if summary else (None, None)
    byline_parts = [version and _("Version {version}", version=version), owner, location != run.name and location]
    return IndexRow(
        status=make_status_cell(run.status, run.severity),
        name=truncate_text(run.name, MAX_NAME_LENGTH),
        byline=" · ".join(truncate_text(part, MAX_NAME_LENGTH) for part in byline_parts if part),
        link=link,
        attention=_list_attention_items(run),
        auc=Cell(DASH) if auc is None else Cell(format_decimal(auc), sort=auc),
        trend=_build_sparkline(summary) if summary else None,
        as_of=Cell(summary.as_of.isoformat(), sort=summary.as_of.toordinal()) if summary else Cell(DASH),
        data_age=Cell(DASH) if age_days is None else Cell(n_("{n} day", "{n} days", age_days), sort=age_days),
    )


def _list_attention_items(run: RunStatus) -> list[Item]:
    if run.summary is None:
        detail = "" if run.status == "missing" else truncate_text(" ".join(run.error.split()), MAX_ERROR_LENGTH)
        return [Item("", _(_ERROR_LEADS[run.status]), detail=detail)]
    items = []
    if run.overdue_limit_days is not None:
        text = n_(
            "Not brought up to date within {n} day.", "Not brought up to date within {n} days.", run.overdue_limit_days
        )
        items.append(Item(_SYMBOLS["overdue"], text, "undetermined"))
    checks_by_name: dict[tuple[str, str], list[Check]] = {}
    for check in run.summary.checks:
        checks_by_name.setdefault((check.kind, check.name), []).append(check)
    items += map(_make_check_item, list(checks_by_name.values())[:MAX_CHECK_LINES])
    if (omitted_count := len(checks_by_name) - MAX_CHECK_LINES) > 0:
        items.append(Item("", "", detail=_("{n} more in the report.", n=f"{omitted_count:,}")))
    return items


def _make_check_item(checks: Sequence[Check]) -> Item:
    """Describe the checks of one gate, or of one data-health rule, by those with the worst outcome."""
    worst = checks[0]
    peers = [check for check in checks if check.outcome == worst.outcome]
    start_dates = [check.failing_since for check in peers if check.failing_since]
    detail = _("Since {date}.", date=min(start_dates)) if start_dates else ""
    reason = translate_stored_message(worst)
    if worst.kind != "gate":
        text = truncate_text(format_sentence(reason), MAX_ERROR_LENGTH)
        return Item(_SYMBOLS[worst.outcome], text, worst.outcome, detail)
    if worst.outcome == "undetermined":
        text = format_sentence(reason)
    elif worst.segment_by == OVERALL:
        text = _format_breach(worst) or format_sentence(reason)
    else:
        text = _format_segments(peers)
    if worst.outcome == "waived":
        detail = join_sentences(_("Waived."), detail)
    return Item(_SYMBOLS[worst.outcome], text, worst.outcome, detail, truncate_text(worst.name, MAX_NAME_LENGTH))


def _format_breach(check: Check) -> str:
    """Return the value and its bound, or "" if the value is within it and the check has another reason."""
    if check.value is None or check.bound is None:
        return ""
    if (check.value >= check.bound) if check.side == "min" else (check.value <= check.bound):
        return ""
    metric = REGISTRY.get(check.metric or "")  # A custom metric is a plain number.
    if metric and metric.kind == "proportion":
        value, bound = format_percent(check.value, bound=check.bound), format_exact_percent(check.bound)
    else:
        value, bound = format_decimal(check.value, 3 if check.value % 1 else 0, check.bound), format_exact(check.bound)
    if check.side == "min":
        text = _("{value} against a minimum of {bound}", value=value, bound=bound)
    else:
        text = _("{value} against a maximum of {bound}", value=value, bound=bound)
    return format_sentence(f"{text} ({check.window})" if check.window else text)


def _format_segments(checks: Sequence[Check]) -> str:
    """Name the first segments of `checks`. Their values are omitted, since a segment may be too small to show."""
    keys = list(dict.fromkeys((check.segment_by, check.segment) for check in checks if check.segment_by != OVERALL))
    names = []
    for segment_by, segment in keys[:MAX_SEGMENTS_NAMED]:
        values = parse_segment_key(segment)
        columns = segment_by.split(",") if len(values) == segment_by.count(",") + 1 else [segment_by]
        condition = format_segment_condition(columns, values if len(values) == len(columns) else [segment])
        names.append(truncate_text(condition, MAX_NAME_LENGTH))
    text = "; ".join(names)
    if omitted_count := len(keys) - len(names):
        text = _("{names}, and {n} more", names=text, n=f"{omitted_count:,}")
    return _("{clause}.", clause=text)


def _build_sparkline(summary: Summary) -> Sparkline | None:
    """Return the AUC's line over the recent periods, with a gap at each one that has no value."""
    values = [point.value for point in summary.trend]
    defined = [(index, value) for index, value in enumerate(values) if value is not None]
    if len(defined) < 2:
        return None
    lowest, highest = min(value for _index, value in defined), max(value for _index, value in defined)
    x_step = (SPARKLINE_WIDTH - 2 * _SPARKLINE_MARGIN) / (len(values) - 1)
    y_scale = (SPARKLINE_HEIGHT - 2 * _SPARKLINE_MARGIN) / max(highest - lowest, _MIN_SPARKLINE_RANGE)
    commands = []
    for index, value in defined:
        x = round(_SPARKLINE_MARGIN + index * x_step, 1)
        y = round(SPARKLINE_HEIGHT / 2 - (value - (lowest + highest) / 2) * y_scale, 1)
        commands.append(f"L{x} {y}" if index and values[index - 1] is not None else f"M{x} {y}h0")
    (first_index, first_value), (last_index, last_value) = defined[0], defined[-1]
    description = _(
        "AUC {first} in {start}, and {last} in {end}",
        first=format_decimal(first_value),
        start=summary.trend[first_index].period,
        last=format_decimal(last_value),
        end=summary.trend[last_index].period,
    )
    text = f"{format_decimal(first_value, 2)} → {format_decimal(last_value, 2)}"
    return Sparkline("".join(commands), (x, y), description, Cell(text, sort=last_value - first_value))
