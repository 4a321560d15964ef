"""The English sentences that format version 1 stored in place of message codes. This table never changes."""

import re
from functools import cache

from rocreport.messages import Message

_TEMPLATES = {
    "no_rows": "no rows",
    "no_labelled_rows": "no labelled rows",
    "no_positives": "no positives",
    "no_negatives": "no negatives",
    "no_threshold": "the policy sets no threshold",
    "no_fpr_limit": "the policy sets no FPR limit",
    "no_threshold_within_limit": "no threshold finds a positive within the FPR limit",
    "low_scores_positive": "low scores are the positive ones, so scores are not probabilities",
    "scores_outside_unit_interval": "some scores lie outside 0 to 1",
    "log_loss_clipped": "a score is certain and wrong; it is taken as the smallest step from certainty",
    "no_folds": "the dataset has no folds",
    "single_row_class": "a class has only one row",
    "zero_variance": "the estimated variance is zero",
    "no_fold_with_both_classes": "no fold has both classes",
    "too_few_folds": "fewer than two folds have both classes",
    "nothing_flagged": "nothing is flagged",
    "everything_flagged": "everything is flagged",
    "no_positives_or_flags": "no positives and nothing is flagged",
    "is_baseline": "this dataset is the baseline",
    "not_in_baseline": "the baseline has no such group",
    "undefined_in_baseline": "undefined in the baseline",
    "constant_baseline_scores": "the baseline's deciles are all the same score",
    "baseline_threshold_differs": "the baseline was run with another threshold",
    "no_interval_single_row": "no interval: a class has only one row",
    "no_interval_zero_variance": "no interval: the estimated variance is zero",
    "no_interval_uneven_weights": "no interval: the weights are too uneven",
    "no_interval_identical_replicates": "no interval: the replicates agree",
    "not_finite": "too large or too small to compute",
    "single_class": "only one class has rows",
    "some_folds": "over {used} of {total} folds",
    "some_classes": "over {used} of {total} classes",
    "too_few_rows": "too few rows: {rows}, and the gate needs {min_rows}",
    "within_bound": "within the bound",
    "breach_incomplete_window": "beyond the bound, but most of the window is not known yet",
    "breach_too_few_to_test": "beyond the bound, with too few rows to test",
    "breach_not_significant": "beyond the bound, but not significantly",
    "breach_short_streak": "beyond the bound, in {streak} of the {consecutive} consecutive periods that make a fail",
    "breach_waived": "beyond the bound, and covered by a waiver",
    "breach_waiver_expired": "beyond the bound, and its waiver has expired",
    "breach_significant": "significantly beyond the bound",
    "breach_untestable": "beyond the bound; the metric has no sampling test, so it is judged as observed",
    "breach": "beyond the bound",
    "check_not_null": "has no missing values",
    "check_unique": "has no repeated values",
    "check_numeric": "holds numbers",
    "check_dates": "holds dates",
    "check_finite": "is finite",
    "check_non_negative": "is not negative",
    "check_integer": "holds whole numbers",
    "check_min": "is at least {bound}",
    "check_max": "is at most {bound}",
    "check_allowed_values": "holds only the expected values",
    "check_known_labels": "holds only known labels",
    "check_one_label_per_id": "gives each id one label",
    "check_min_rows": "has at least {min_rows} rows",
    "check_max_age": "has a row at most {days} days old",
    "no_label": "no label",
    "no_score": "no score",
    "no_weight": "no weight",
    "no_count": "no count",
    "no_time": "no time",
    "no_fold": "no fold",
    "zero_weight": "a weight of zero",
    "zero_count": "a count of zero",
    "not_selected": "not selected by where",
    "scored_after_as_of": "scored after the as-of date",
    "known_after_as_of": "known only after the as-of date",
    "no_labels_yet": "no labels yet",
    "immature": "not mature yet",
    "no_matching_label": "no matching label",
    "no_scored_row": "has no scored row",
    "row_immature": "its row is not mature yet",
    "repeated_label": "repeats another label",
}
_TEXT_PARAMETERS = {"bound"}
"""Every other parameter is an integer."""


@cache
def parse_version_1_message(text: str) -> Message:
    """Return the message that version 1 stored as `text`. An unlisted sentence gets the code `version_1_text`."""
    for code, template in _TEMPLATES.items():
        if match := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[-.\\d]+)", template), text):
            params = match.groupdict().items()
            return Message(code, {name: value if name in _TEXT_PARAMETERS else int(value) for name, value in params})
    return Message("version_1_text", {"text": text})
