"""The gates section: each gate's rule, its method and its worst checks, and the waivers."""

from collections import Counter

import polars as pl

from rocreport.config.policy import Gate, Waiver
from rocreport.report.context import SEVERITY, ReportContext
from rocreport.report.i18n import _, join_list, join_sentences
from rocreport.report.sections.check_sentences import (
    describe_evidence,
    format_outcome_counts,
    get_check_group,
    make_check_item,
)
from rocreport.report.table_layout import (
    build_table,
    format_truncation_note,
    make_text_cell,
    take_fitting_items,
    truncate_text,
)
from rocreport.report.view_models import Items, Part, Section, Table, Text
from rocreport.results.group_keys import OVERALL
from rocreport.results.schemas import OUTCOMES

MAX_GATES, MAX_WAIVERS = 20, 20
MAX_LINES, MAX_LINES_PER_GATE = 60, 12
MIN_CHECKS_PER_GATE = 3
MARGIN = (pl.col("value") - pl.col("bound")) * pl.when(side="min").then(1).otherwise(-1)
"""The distance from the bound, which is negative for a value beyond it."""


def group_checks_by_gate(context: ReportContext) -> list[tuple[Gate, pl.DataFrame]]:
    """Return each gate with its decisive checks. Both are sorted by severity, and checks then by p-value and margin."""
    breach_p_value = pl.when(pl.col("outcome") != "pass").then("p_unadjusted")
    checks = context.result.gates.filter("decisive")
    checks = checks.sort(SEVERITY, breach_p_value, MARGIN, nulls_last=True, maintain_order=True)
    checks_by_gate = checks.partition_by("gate", as_dict=True)
    gates = [gate for gate in context.config.policy.all_gates if (gate.title,) in checks_by_gate]
    pairs = [(gate, checks_by_gate[gate.title,]) for gate in gates]
    return sorted(pairs, key=lambda pair: OUTCOMES.index(pair[1]["outcome"][0]))


def _describe_rule(context: ReportContext, gate: Gate) -> str:
    """Return the gate's metric, bounds and scope, such as `ROC AUC at least 0.8, in each segment`."""
    low, high = (None if bound is None else context.format_bound(gate.metric, bound) for bound in (gate.min, gate.max))
    rule = context.get_metric_label(gate.metric)
    if low and high:
        rule = _("{metric} from {low} to {high}", metric=rule, low=low, high=high)
    elif low:
        rule = _("{metric} at least {low}", metric=rule, low=low)
    elif high:
        rule = _("{metric} at most {high}", metric=rule, high=high)
    if gate.warn_min is not None:
        rule = _(
            "{rule}, with a warning below {bound}", rule=rule, bound=context.format_bound(gate.metric, gate.warn_min)
        )
    if gate.warn_max is not None:
        rule = _(
            "{rule}, with a warning above {bound}", rule=rule, bound=context.format_bound(gate.metric, gate.warn_max)
        )
    if gate.scope == (OVERALL,):
        return rule
    keyword_scopes = {OVERALL: _("overall"), "segments": _("in each segment")}
    scopes = [
        keyword_scopes.get(scope) or _("for each {column}", column=context.format_segmentation(scope))
        for scope in gate.scope
    ]
    return _("{rule}, {scope}", rule=rule, scope=truncate_text(join_list(scopes)))


def _describe_method(gate: Gate, checks: pl.DataFrame) -> str:
    """Return the sentences on the evidence that a breach of `gate` needs in order to fail."""
    is_tested, is_overall = checks["evidence"] == "significant", checks["segment_by"] == OVERALL
    is_whole_dataset = is_overall & checks["window"].is_null()
    if gate.evidence == "confirmed":
        sentences = [_("A check is undetermined for as long as its interval includes the bound.")]
    elif (
        is_tested.any() and gate.evidence is None and is_overall.all() and not is_tested.filter(is_whole_dataset).any()
    ):
        sentences = [
            _("Judged on the observed value."),
            _("In a window that is mostly not known yet, a breach fails only if it is significant."),
        ]
    elif is_tested.any():
        sentences = [
            _(
                "A breach fails only if it is significant: a one-sided test at 5%, "
                "Holm-adjusted over the gate's groups."
            ),
            "" if is_tested.all() else _("The whole dataset is judged on the observed value."),
        ]
    elif gate.evidence == "significant" or (gate.evidence is None and not is_overall.all()):
        sentences = [_("This metric has no sampling test, so it is judged on the observed value.")]
    else:
        sentences = [_("Judged on the observed value.")]
    if gate.period == "window":
        sentences.append(_("Only single windows are judged."))
    elif gate.period == "dataset":
        sentences.append(_("Only all windows together are judged."))
    if gate.consecutive > 1:
        sentences.append(_("It must be breached {n} times in a row to fail.", n=gate.consecutive))
    return join_sentences(*sentences)


def _build_gate_list(context: ReportContext, gate: Gate, checks: pl.DataFrame, max_lines: int) -> Items:
    """Return the `checks` that did not pass and the pass nearest the bound, within `max_lines`."""
    counts = Counter(checks["outcome"])
    candidates = checks.head(max(checks.height - counts["pass"] + 1, MIN_CHECKS_PER_GATE)).iter_rows(named=True)
    shown_checks = take_fitting_items(
        candidates, max_lines, lambda check: context.format_group_name(get_check_group(check))
    )
    caption = format_truncation_note(len(shown_checks), checks.height, "gates.parquet")
    overview = _("Gate “{name}”: {counts}.", name=truncate_text(gate.title), counts=format_outcome_counts(counts))
    return Items(
        [make_check_item(context, check, describe_evidence(context, check)) for check in shown_checks],
        title=_describe_rule(context, gate),
        style="statements",
        lead=join_sentences(overview, _describe_method(gate, checks)),
        caption=caption and join_sentences(_("The worst come first; of the passes, those nearest the bound."), caption),
    )


def _format_waiver_scope(waiver: Waiver) -> str:
    return truncate_text(
        " · ".join(
            filter(None, [waiver.gate, waiver.dataset, waiver.model, waiver.segment_by, waiver.segment, waiver.window])
        )
    )


def _build_waiver_table(context: ReportContext) -> Table:
    waivers = context.config.policy.waivers
    used_indices = set(context.result.gates.filter(outcome="waived")["waiver"])
    shown_waivers = take_fitting_items(waivers, MAX_WAIVERS * 3, lambda waiver: waiver.reason)[:MAX_WAIVERS]
    rows = []
    for index, waiver in enumerate(shown_waivers):
        if index in used_indices:
            state = _("In use")
        else:
            state = _("Expired") if waiver.until < context.summary.as_of else _("Not needed")
        owner, reason = truncate_text(waiver.owner), truncate_text(waiver.reason, 600)
        texts = [_format_waiver_scope(waiver), owner, reason, str(waiver.until), state]
        rows.append([make_text_cell(text) for text in texts])
    headings = [_("Gate"), _("Owner"), _("Reason"), _("Until"), _("State")]
    return build_table(_("Waivers"), headings, rows, format_truncation_note(len(rows), len(waivers), "manifest.json"))


def build_section(context: ReportContext) -> Section | None:
    gates = group_checks_by_gate(context)
    if not gates:
        return None
    max_lines = min(MAX_LINES_PER_GATE, MAX_LINES // min(len(gates), MAX_GATES))
    parts: list[Part] = [_build_gate_list(context, gate, checks, max_lines) for gate, checks in gates[:MAX_GATES]]
    if truncation_note := format_truncation_note(MAX_GATES, len(gates), "gates.parquet"):
        parts.append(Text(truncation_note, _("Other gates")))
    if context.config.policy.waivers:
        parts.append(_build_waiver_table(context))
    lead = _("A gate is a bound that the policy puts on a metric. Each group that it covers is one check.")
    window_rule = _(
        "The whole dataset and the latest window that is due set the verdict. So does the window before while that one "
        "is incomplete and, with a history, every window that is new or has changed. Other windows are under Trends."
    )
    return Section(_("Gates"), join_sentences(lead, window_rule if context.config.windows else ""), parts)
