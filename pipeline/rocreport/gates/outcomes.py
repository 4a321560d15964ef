"""The outcome and the reason of each row of a gate."""

from typing import NamedTuple

import polars as pl

from rocreport.config.policy import Gate, ThresholdRule, Waiver
from rocreport.messages import Message, define_message
from rocreport.planning import RunPlan
from rocreport.results.group_keys import IS_OVERALL

TOO_FEW_ROWS = define_message("too_few_rows", "too few rows: {rows}, and the gate needs {min_rows}")
WITHIN_BOUND = define_message("within_bound", "within the bound")
BREACH_INCOMPLETE_WINDOW = define_message(
    "breach_incomplete_window", "beyond the bound, but most of the window is not known yet"
)
BREACH_TOO_FEW_TO_TEST = define_message("breach_too_few_to_test", "beyond the bound, with too few rows to test")
BREACH_NOT_SIGNIFICANT = define_message("breach_not_significant", "beyond the bound, but not significantly")
BREACH_SHORT_STREAK = define_message(
    "breach_short_streak", "beyond the bound, in {streak} of the {consecutive} consecutive periods that make a fail"
)
BREACH_WAIVED = define_message("breach_waived", "beyond the bound, and covered by a waiver")
BREACH_WAIVER_EXPIRED = define_message("breach_waiver_expired", "beyond the bound, and its waiver has expired")
BREACH_SIGNIFICANT = define_message("breach_significant", "significantly beyond the bound")
BREACH_UNTESTABLE = define_message(
    "breach_untestable", "beyond the bound; the metric has no sampling test, so it is judged as observed"
)
BREACH = define_message("breach", "beyond the bound")
NOTHING_DUE = define_message("nothing_due", "no rows are due in this window")
UNCONFIRMED = define_message("unconfirmed", "the interval straddles the bound")
BEYOND_WARN_BOUND = define_message("beyond_warn_bound", "beyond the warning bound of {warn_bound:.6g}")
INVERTED = define_message("inverted_scores", "the scores are inverted: the AUC is below 0.5")
WITHIN_PRORATED_BOUND = define_message("within_prorated_bound", "within the bound, prorated for the incomplete window")
WITHIN_CHANCE = define_message("within_chance", "as near to the prorated bound as chance explains")
BREACH_PRORATED = define_message("breach_prorated", "beyond the bound, prorated for the incomplete window")
PASS_ON_FEW_ROWS = define_message("pass_on_few_rows", "within the bound, but that rests on only {rows} {unit}")
PASS_IN_SAMPLE = define_message("pass_in_sample", "within the bound, but only on the rows that chose the threshold")
TOO_FEW_UNITS = define_message("too_few_units", "too few {unit}: {rows}, and the gate needs {min_rows}")
_UNITS = {
    "rows": define_message("unit_rows", "rows"),
    "positives": define_message("unit_positives", "positives"),
    "negatives": define_message("unit_negatives", "negatives"),
    "clusters": define_message("unit_clusters", "clusters"),
}

MIN_ROWS_TO_PASS = 10
IS_PREMATURE = pl.col("is_early") & pl.col("is_untestable") & ~pl.col("is_conclusive")
"""At most half of the window is known, and the metric has no test that could rule out chance."""


class _OutcomeRule(NamedTuple):
    condition: pl.Expr
    outcome: str
    reason: Message | pl.Expr


def match_waiver(waiver: Waiver) -> pl.Expr:
    """Return whether a row is in the scope of `waiver`. The waiver's gate and date are not checked."""
    keys = waiver.model_dump(include={"dataset", "model", "segment_by", "segment", "window"}, exclude_none=True)
    return pl.all_horizontal(True, *(pl.col(key).eq_missing(name) for key, name in keys.items()))


def find_active_waiver(plan: RunPlan, name: str) -> pl.Expr:
    """Return the index in `policy.waivers` of the first unexpired waiver of the gate `name` that matches a row."""
    indices = [
        pl.when(match_waiver(waiver)).then(index)
        for index, waiver in enumerate(plan.config.policy.waivers)
        if waiver.gate == name and waiver.until >= plan.as_of
    ]
    return pl.coalesce(*indices, pl.lit(None, pl.Int64))


def _describe_support(message: Message, **columns: pl.Expr) -> pl.Expr:
    """Return `message` with the parameters `rows` and `unit`: how many of what the row's value rests on."""
    return pl.coalesce(
        pl.when(support_unit=name).then(message.to_expr(rows=pl.col("support"), unit=_to_struct(unit), **columns))
        for name, unit in _UNITS.items()
    )


def _to_struct(message: Message) -> pl.Expr:
    return pl.struct(code=pl.lit(message.code))


def _is_in_sample(gate: Gate, plan: RunPlan) -> pl.Expr:
    """Return whether a row's value depends on a threshold that its own dataset chose."""
    policy, columns = plan.config.policy, plan.config.columns
    if not plan.get_metric(gate.metric).uses_threshold:
        return pl.lit(False)
    rules = {name: policy.get_threshold(name) for name in columns.score or columns.class_scores}
    matches = [
        (pl.coalesce("class", "model") == name) & (pl.col("dataset") == rule.choose_on)
        for name, rule in rules.items()
        if isinstance(rule, ThresholdRule)
    ]
    return pl.any_horizontal(False, *matches)


def _rests_on_few_rows(gate: Gate) -> pl.Expr:
    """Return whether an overall pass rests on too few rows. A window does only if no whole dataset stands beside it."""
    is_sole_evidence = ~pl.col("incomplete") if gate.period == "window" else pl.col("window").is_null()
    return IS_OVERALL & is_sole_evidence & (pl.col("support") < MIN_ROWS_TO_PASS) & (gate.min_rows is None)


def _list_outcome_rules(gate: Gate, plan: RunPlan) -> list[_OutcomeRule]:
    """Return the rules in order of precedence: the first whose condition holds decides a row."""
    is_breach, is_within, min_rows = pl.col("breach"), ~pl.col("is_beyond"), pl.col("min_rows")
    too_few_rows = (
        pl.when(support_unit="rows")
        .then(TOO_FEW_ROWS.to_expr(rows=pl.col("support"), min_rows=min_rows))
        .otherwise(_describe_support(TOO_FEW_UNITS, min_rows=min_rows))
    )
    short_streak = BREACH_SHORT_STREAK.to_expr(streak=pl.col("streak"), consecutive=pl.lit(gate.consecutive))
    waivers = [waiver for waiver in plan.config.policy.waivers if waiver.gate == gate.title]
    return [
        _OutcomeRule(pl.col("value").is_null(), "undetermined", pl.col("reason")),
        _OutcomeRule(pl.col("is_skipped"), "undetermined", NOTHING_DUE),
        _OutcomeRule(~pl.col("is_judged"), "undetermined", too_few_rows),
        _OutcomeRule(pl.col("is_unconfirmed"), "undetermined", UNCONFIRMED),
        _OutcomeRule(is_within & pl.col("is_inverted"), "warn", INVERTED),
        _OutcomeRule(
            is_within & pl.col("is_amber"), "warn", BEYOND_WARN_BOUND.to_expr(warn_bound=pl.col("warn_bound"))
        ),
        _OutcomeRule(is_within & _rests_on_few_rows(gate), "warn", _describe_support(PASS_ON_FEW_ROWS)),
        _OutcomeRule(is_within & _is_in_sample(gate, plan), "warn", PASS_IN_SAMPLE),
        _OutcomeRule(is_within & pl.col("is_within_chance"), "pass", WITHIN_CHANCE),
        _OutcomeRule(is_within & pl.col("is_prorated"), "pass", WITHIN_PRORATED_BOUND),
        _OutcomeRule(is_within, "pass", WITHIN_BOUND),
        _OutcomeRule(IS_PREMATURE, "warn", BREACH_INCOMPLETE_WINDOW),
        _OutcomeRule(~is_breach & pl.col("is_inverted"), "warn", INVERTED),
        _OutcomeRule(~is_breach & pl.col("p_value").is_null(), "warn", BREACH_TOO_FEW_TO_TEST),
        _OutcomeRule(~is_breach, "warn", BREACH_NOT_SIGNIFICANT),
        _OutcomeRule((pl.col("streak") < gate.consecutive) & (gate.consecutive > 1), "warn", short_streak),
        _OutcomeRule(pl.col("waiver").is_not_null(), "waived", BREACH_WAIVED),
        _OutcomeRule(pl.any_horizontal(False, *map(match_waiver, waivers)), "fail", BREACH_WAIVER_EXPIRED),
        _OutcomeRule(pl.col("is_inverted"), "fail", INVERTED),
        _OutcomeRule(pl.col("is_prorated"), "fail", BREACH_PRORATED),
        _OutcomeRule(pl.col("evidence") != "observed", "fail", BREACH_SIGNIFICANT),
        _OutcomeRule(pl.col("is_untestable"), "fail", BREACH_UNTESTABLE),
        _OutcomeRule(pl.lit(True), "fail", BREACH),
    ]


def assign_outcomes(rows: pl.DataFrame, gate: Gate, plan: RunPlan) -> pl.DataFrame:
    """Add `outcome`, `reason` and `waiver` to the evaluated rows of `gate`."""
    rules = _list_outcome_rules(gate, plan)
    outcome = pl.coalesce(pl.when(rule.condition).then(pl.lit(rule.outcome)) for rule in rules)
    reason = pl.coalesce(
        pl.when(rule.condition).then(rule.reason.to_expr() if isinstance(rule.reason, Message) else rule.reason)
        for rule in rules
    )
    return (
        rows.with_columns(waiver=find_active_waiver(plan, gate.title))
        .with_columns(outcome=outcome, reason=reason)
        .with_columns(waiver=pl.when(outcome="waived").then("waiver"))
    )
