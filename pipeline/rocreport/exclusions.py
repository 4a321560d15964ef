"""The reasons for which a row is not evaluated. `DatasetSummary.row_counts` stores them."""

from rocreport.messages import Message, define_message

# Rows that are outside the selection. They are not validated.
NOT_SELECTED = define_message("not_selected", "not selected by where")
SCORED_AFTER_AS_OF = define_message("scored_after_as_of", "scored after the as-of date")
OUTSIDE_PERIOD = define_message("outside_period", "outside the period")
BEFORE_LAST_WINDOWS = define_message("before_last_windows", "before the windows that are judged")
DUPLICATE_ROW = define_message("duplicate_row", "repeats another row")

# Rows that lack a required value, under `missing: exclude`.
NO_LABEL = define_message("no_label", "no label")
NO_SCORE = define_message("no_score", "no score")
NO_WEIGHT = define_message("no_weight", "no weight")
NO_COUNT = define_message("no_count", "no count")
NO_TIME = define_message("no_time", "no time")
NO_FOLD = define_message("no_fold", "no fold")
NO_CLUSTER = define_message("no_cluster", "no cluster")
NO_PREDICTION = define_message("no_prediction", "no logged decision")

# Rows that contribute nothing.
ZERO_WEIGHT = define_message("zero_weight", "a weight of zero")
ZERO_COUNT = define_message("zero_count", "a count of zero")

# Unlabelled rows.
NO_LABELS_YET = define_message("no_labels_yet", "no labels yet")
IMMATURE = define_message("immature", "not mature yet")
NO_MATCHING_LABEL = define_message("no_matching_label", "no matching label")

# Unused rows of a label source.
KNOWN_AFTER_AS_OF = define_message("known_after_as_of", "known only after the as-of date")
REPEATED_LABEL = define_message("repeated_label", "repeats another label")
NO_SCORED_ROW = define_message("no_scored_row", "has no scored row")
ROW_IMMATURE = define_message("row_immature", "its row is not mature yet")
ROW_AFTER_AS_OF = define_message("row_after_as_of", "its row was scored after the as-of date")
ROW_NOT_SELECTED = define_message("row_not_selected", "its row is not selected")
ROW_EXCLUDED = define_message("row_excluded", "its row is left out")
EXCLUDED_ROW_REASONS = (ROW_EXCLUDED, ROW_NOT_SELECTED, ROW_AFTER_AS_OF)
"""In priority order, for a label whose id belongs to several excluded rows."""


def get_unused_label_reason(row_reason: Message) -> Message:
    """Return the reason for not using a label whose row was excluded for `row_reason`."""
    if row_reason == SCORED_AFTER_AS_OF:
        return ROW_AFTER_AS_OF
    return ROW_NOT_SELECTED if row_reason in (NOT_SELECTED, OUTSIDE_PERIOD, BEFORE_LAST_WINDOWS) else ROW_EXCLUDED
