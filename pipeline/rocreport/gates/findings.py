"""Observations that no gate asked for. Each has a stable code, and none changes the verdict."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rocreport.gates.group_lists import format_groups, list_group_params
from rocreport.messages import Message, Parameter, define_message
from rocreport.planning import RunPlan
from rocreport.ranking import ScoreSpec
from rocreport.results.group_keys import IS_OVERALL, list_segment_columns
from rocreport.results.summary import Finding, Threshold
from rocreport.text import N_, normalize_text

_AUC_BANDS = [N_("none"), N_("very low"), N_("low"), N_("moderate"), N_("high"), N_("very high")]
_AUC_BAND_EDGES = [0.5, 0.6, 0.7, 0.8, 0.9]
_AUC_DIGITS = 12
"""Further digits of an AUC that was computed from sums of weights are rounding error."""
_ROUNDED_AUC = pl.col("auc").round(_AUC_DIGITS)
_SMALLER_CLASS_ROWS = pl.min_horizontal("positives_rows", "negatives_rows")
_MIN_CLASS_ROWS = 50
_MIN_CROSSING_TPR_GAP = 0.02


def get_auc_band(auc: float | None) -> str | None:
    """Return the rule-of-thumb band of `auc`. A value on an edge is in the lower band."""
    return None if auc is None else _AUC_BANDS[bisect_left(_AUC_BAND_EDGES, round(auc, _AUC_DIGITS))]


@dataclass(frozen=True)
class FindingContext:
    """One model or class on one dataset."""

    plan: RunPlan
    dataset: str
    score_spec: ScoreSpec
    groups: pl.DataFrame
    """The columns that the metrics read, for the groups that span all windows. The overall group is first."""
    curves: pl.DataFrame
    """The overall curves of all the dataset's models."""
    threshold: Threshold | None
    fpr_limit: float | None
    baseline_segments: pl.DataFrame | None
    is_first_score: bool
    """Findings about the dataset itself are reported for its first model or class only."""
    shared_id_count: int = 0
    """The rows whose id is also in the baseline dataset."""

    @cached_property
    def overall(self) -> dict[str, float | None]:
        return self.groups.row(0, named=True)

    @property
    def has_distinct_class_sizes(self) -> bool:
        """False for a challenger, whose class sizes repeat the champion's."""
        return self.is_first_score or self.score_spec.class_ is not None

    def sum_overall(self, *columns: str) -> float:
        return sum(self.overall.get(column) or 0 for column in columns)

    def list_groups(self, groups: pl.DataFrame) -> Params | None:
        """Return the parameters that name `groups` in a message, or None if there are none."""
        return format_groups(self.plan.config, groups) if groups.height else None


type Params = dict[str, Parameter]
type Detector = Callable[[FindingContext], Params | None]
"""Returns the parameters of its message, other than `model`, or None if there is nothing to report."""

DETECTORS: dict[Message, Detector] = {}


def register_finding(message: Message) -> Callable[[Detector], Detector]:
    """Register the decorated function as the detector of `message`, whose code is the finding's code."""
    return lambda detector: DETECTORS.setdefault(message, detector)


@register_finding(
    define_message(
        "auc_below_half",
        "{model} ranks worse than chance, with an AUC below 0.5, in {groups}{total}. "
        "Check for an inverted score or label, and check positive_class and positive_scores.",
    )
)
def detect_auc_below_half(context: FindingContext) -> Params | None:
    inverted = context.groups.filter(_ROUNDED_AUC < 0.5)
    return context.list_groups(inverted.sort(~IS_OVERALL, "auc", maintain_order=True))


@register_finding(
    define_message(
        "auc_near_one",
        "{model} has an AUC above 0.99 in {groups}{total}. "
        "Look for leakage: an input that reveals the outcome, or rows that the model was trained on.",
    )
)
def detect_auc_near_one(context: FindingContext) -> Params | None:
    has_enough_rows = IS_OVERALL | (_SMALLER_CLASS_ROWS >= _MIN_CLASS_ROWS)
    return context.list_groups(context.groups.filter(_ROUNDED_AUC > 0.99, has_enough_rows))


@register_finding(
    define_message(
        "hard_predictions",
        "{model} takes no more than two distinct values, so it looks like a decision rather than a score. "
        "Supply the scores from before the threshold was applied.",
    )
)
def detect_hard_predictions(context: FindingContext) -> Params | None:
    return {} if 0 < len(context.score_spec.grades) <= 2 else None


@register_finding(
    define_message(
        "small_class",
        "{model} is measured on fewer than 50 rows of a class in {groups}{total}. "
        "Read those figures with their intervals, or gather more rows.",
    )
)
def detect_small_class(context: FindingContext) -> Params | None:
    if not context.has_distinct_class_sizes:
        return None
    has_labels = pl.sum_horizontal("positives_rows", "negatives_rows") > 0
    return context.list_groups(context.groups.filter(_SMALLER_CLASS_ROWS < _MIN_CLASS_ROWS, has_labels))


@register_finding(
    define_message(
        "low_precision",
        "{model} has a high AUC ({auc}), yet only {precision} of the rows that it flags are positive. "
        "Judge the threshold by its precision and its false alarms, not by the AUC.",
    )
)
def detect_low_precision(context: FindingContext) -> Params | None:
    auc, true_positives, flagged = (
        context.sum_overall("auc"),
        context.sum_overall("tp"),
        context.sum_overall("tp", "fp"),
    )
    if auc >= 0.8 and true_positives < 0.25 * flagged:
        return {"auc": f"{auc:.3f}", "precision": f"{true_positives / flagged:.1%}"}
    return None


@register_finding(
    define_message(
        "threshold_outside_scores",
        "All the scores of {model}, from {lowest} to {highest}, lie on one side of its threshold, {threshold}. "
        "Check that the threshold is on the scale of the scores.",
    )
)
def detect_threshold_outside_scores(context: FindingContext) -> Params | None:
    has_flagged_rows = context.sum_overall("tp", "fp", "unlabelled_flagged") > 0
    has_unflagged_rows = context.sum_overall("fn", "tn", "unlabelled_unflagged") > 0
    if context.threshold is None or has_flagged_rows == has_unflagged_rows:
        return None
    return {
        "lowest": f"{context.score_spec.min_score:.6g}",
        "highest": f"{context.score_spec.max_score:.6g}",
        "threshold": f"{context.threshold.value:.6g}",
    }


@register_finding(
    define_message(
        "fpr_limit_too_fine",
        "One false positive of {model} already breaks the FPR limit in {groups}{total}, "
        "since the limit needs {needed} negatives to resolve. Gather more rows, or merge segments.",
    )
)
def detect_fpr_limit_too_fine(context: FindingContext) -> Params | None:
    if not (context.fpr_limit and context.has_distinct_class_sizes):
        return None
    min_negatives = math.ceil(min(round(1 / context.fpr_limit, 9), 1e18))
    params = context.list_groups(context.groups.filter(pl.col("negatives_rows").is_between(1, min_negatives - 1)))
    return params and params | {"needed": f"{min_negatives:,}"}


@register_finding(
    define_message(
        "curves_cross",
        "The ROC curves of {model} and {champion} cross: {model} leads most near an FPR of {ahead} and trails "
        "most near {behind}. Compare them at the FPR that you will use, not by the AUC alone.",
    )
)
def detect_crossing_curves(context: FindingContext) -> Params | None:
    if context.score_spec.model not in context.plan.challengers or context.overall["auc"] is None:
        return None
    champion, fpr_grid = context.curves["model"][0], np.arange(0.5, 1000) / 1000
    challenger_tpr, champion_tpr = (
        np.interp(fpr_grid, *context.curves.filter(model=model).select("fpr", "tpr"))
        for model in (context.score_spec.model, champion)
    )
    tpr_gap = challenger_tpr - champion_tpr
    if min(tpr_gap.max(), -tpr_gap.min()) <= _MIN_CROSSING_TPR_GAP:
        return None
    return {
        "champion": champion,
        "ahead": f"{fpr_grid[tpr_gap.argmax()]:.1%}",
        "behind": f"{fpr_grid[tpr_gap.argmin()]:.1%}",
    }


@register_finding(
    define_message(
        "in_sample_threshold",
        "The threshold of {model} was chosen on these rows, so its results here are in-sample and flatter it. "
        "Judge it on another dataset.",
    )
)
def detect_in_sample_threshold(context: FindingContext) -> Params | None:
    return {} if context.threshold and context.threshold.chosen_on == context.dataset else None


@register_finding(
    define_message(
        "lookalike_segments",
        "Some segment values differ only in letter case or width, and are counted apart: {groups}{total}. "
        "If they are the same segment, spell them alike in the data.",
    )
)
def detect_lookalike_segments(context: FindingContext) -> Params | None:
    if not context.is_first_score:
        return None
    spellings = defaultdict(list)
    for segment_by, segment in context.groups.select("segment_by", "segment").iter_rows():
        spellings[segment_by, normalize_text(segment)].append(segment)
    collisions = [(segment_by, segments) for (segment_by, _), segments in spellings.items() if len(segments) > 1]
    # A crossing repeats the collisions of its columns, so it is listed only if no single column is.
    uncrossed = [entry for entry in collisions if len(list_segment_columns(context.plan.config, entry[0])) == 1]
    names = [f"{segment_by} = {' / '.join(segments)}" for segment_by, segments in uncrossed or collisions]
    return list_group_params(names, len(names)) if names else None


def _subtract_segments(segments: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `segments` that `other` lacks, in the segmentations that both have."""
    comparable = segments.filter(pl.col("segment_by").is_in(other["segment_by"].unique().to_list()))
    return comparable.join(other, ["segment_by", "segment"], "anti", maintain_order="left")


@register_finding(
    define_message(
        "new_segment",
        "New since the baseline, with nothing to compare against: {groups}{total}. "
        "Check that the model was validated for these rows.",
    )
)
def detect_new_segments(context: FindingContext) -> Params | None:
    if not context.is_first_score or context.baseline_segments is None:
        return None
    return context.list_groups(_subtract_segments(context.groups, context.baseline_segments))


@register_finding(
    define_message(
        "vanished_segment",
        "In the baseline but not in this data: {groups}{total}. "
        "Check that the extract is complete and that the values were not renamed.",
    )
)
def detect_vanished_segments(context: FindingContext) -> Params | None:
    if not context.is_first_score or context.baseline_segments is None:
        return None
    return context.list_groups(_subtract_segments(context.baseline_segments, context.groups))


@register_finding(
    define_message(
        "shared_ids",
        "{count} of these rows have an id that is also in the baseline, so the comparison understates any change. "
        "Check that the two datasets cover different periods.",
    )
)
def detect_shared_ids(context: FindingContext) -> Params | None:
    return {"count": f"{context.shared_id_count:,}"} if context.is_first_score and context.shared_id_count else None


def collect_findings(contexts: Sequence[FindingContext]) -> tuple[Finding, ...]:
    """Run every detector on every context, and return the findings in the detectors' order."""
    return tuple(
        Finding.from_message(message.with_params(model=context.score_spec.name, **params), dataset=context.dataset)
        for message, detector in DETECTORS.items()
        for context in contexts
        if (params := detector(context)) is not None
    )
