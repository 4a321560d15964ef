"""The marks of gates in tables and charts: outcomes that name their gates, and the lines of bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from rocreport.report.context import SEVERITY, ReportContext, make_outcome_cell
from rocreport.report.i18n import _, join_list, n_
from rocreport.report.plot import BOUND_STYLE, WARN_STYLE
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import Cell, StrokeStyle

MAX_NAMED_GATES = 2
MAX_GATE_NAME_LENGTH, MAX_GATE_LIST_LENGTH = 36, 240
WARNING_BOUND_STYLE = StrokeStyle(WARN_STYLE.color, 1, "6 2 1.5 2")
BREACH_OUTCOMES = ["fail", "warn", "waived"]
IS_BREACH = pl.col("outcome").is_in(BREACH_OUTCOMES)


def format_gate_names(context: ReportContext, titles: Iterable[str]) -> str:
    """Return short names of the gates with `titles`: the configured name, or else the label of the gate's metric."""
    names = []
    for gate in map(context.get_gate, titles):
        names.append(
            truncate_text(gate.name or context.get_metric_label(gate.metric, short=True), MAX_GATE_NAME_LENGTH)
        )
    names = list(dict.fromkeys(names))
    if len(names) > MAX_NAMED_GATES:
        names[MAX_NAMED_GATES:] = [f"+{len(names) - MAX_NAMED_GATES}"]
    return join_list(names)


def describe_gates(titles: Sequence[str]) -> str:
    """Return a sentence with the full `titles` of gates, as the gates section has them."""
    names = truncate_text(join_list(_("“{name}”", name=title) for title in titles), MAX_GATE_LIST_LENGTH)
    return n_("Gate {names}.", "Gates {names}.", len(titles), names=names)


def list_bound_lines(context: ReportContext, metric: str, *, overall: bool) -> dict[str, tuple[float, StrokeStyle]]:
    """Return the value and the line style of each bound on `metric`, by legend label."""
    lines = {}
    for bound in context.get_gate_bounds(metric, overall=overall):
        lines[_("Bound {value}", value=context.format_bound(metric, bound))] = (bound, BOUND_STYLE)
    for bound in context.get_gate_bounds(metric, overall=overall, warning=True):
        lines[_("Warning level {value}", value=context.format_bound(metric, bound))] = (bound, WARNING_BOUND_STYLE)
    return lines


def build_outcome_marks(
    context: ReportContext, checks: pl.DataFrame, keys: Sequence[str]
) -> dict[tuple[str, ...], Cell]:
    """Return the worst outcome of `checks` for each distinct value of the columns `keys`.

    A pass names its gates in a footnote. Any other outcome names them in `Cell.detail`, followed by the window if
    only windows had that outcome and "window" is not one of `keys`.
    """
    worst_checks = checks.filter(SEVERITY.min().over(keys) == SEVERITY)
    groups = worst_checks.group_by(keys, maintain_order=True).agg(
        pl.col("outcome").first(),
        pl.col("gate").unique(maintain_order=True),
        latest_window=pl.when(pl.col("window").null_count() == 0).then(pl.col("window").max()),
    )
    marks = {}
    for *key_values, outcome, titles, window in groups.iter_rows():
        mark = make_outcome_cell(outcome)
        if outcome == "pass":
            mark = replace(mark, note=describe_gates(titles))
        else:
            parts = [format_gate_names(context, titles), None if "window" in keys else window]
            mark = replace(mark, detail=" · ".join(filter(None, parts)))
        marks[tuple(key_values)] = mark
    return marks
