"""Decides which values of `columns.prediction` mean flagged."""

from collections.abc import Sequence

from rocreport.config.policy import Policy
from rocreport.execution import Executor
from rocreport.ingest.column_specs import ColumnSpec
from rocreport.ingest.labels import BOOLEAN_PAIRS, NegativeLabelCandidates, locate_categories
from rocreport.ingest.source import LoadedSource
from rocreport.issues import DataIssue, format_list
from rocreport.messages import define_message
from rocreport.parsing.categoricals import normalize_label, sort_naturally

CHECK_KNOWN_PREDICTIONS = define_message("check_known_predictions", "holds only known decisions")

_MAX_VALUES_SHOWN = 10


def find_flagged_texts(
    source: LoadedSource,
    spec: ColumnSpec,
    flagged_values: Sequence[str],
    policy: Policy,
    candidates: NegativeLabelCandidates,
    executor: Executor,
) -> set[str]:
    """Return the texts in the column of `spec` that mean flagged. Report those whose meaning is unknown.

    Without `flagged_values`, a value is either a predicted label or a Boolean. One that would be flagged in one of
    those readings and not in the other, such as 0 with `positive_class: 0`, is reported too.
    """
    source.record_check(spec, CHECK_KNOWN_PREDICTIONS)
    texts = sort_naturally(text for text in source.statistics.kept_categories[spec.parsed_name] if text is not None)
    values = {text: normalize_label(text) for text in texts}
    listing = f"It holds {format_list(texts)}. " if len(texts) <= _MAX_VALUES_SHOWN else ""
    if flagged_values:
        flagged = set(map(normalize_label, flagged_values))
        if len(set(values.values())) > 1 and flagged.isdisjoint(values.values()):
            description = f"no row has any of `columns.flagged_values`: {format_list(flagged_values)}"
            source.add_issues(DataIssue(spec.name, description, f"{listing}Correct the list."))
    else:
        flagged = {normalize_label(str(policy.positive_class)), *BOOLEAN_PAIRS}
        unflagged = {*map(normalize_label, policy.negative_class), *candidates.opposites, *BOOLEAN_PAIRS.values()}
        if unknown_texts := [text for text, value in values.items() if (value in flagged) == (value in unflagged)]:
            advice = f"{listing}List the values that mean flagged in `columns.flagged_values`."
            issue = DataIssue(spec.name, "a decision that may or may not mean flagged", advice)
            source.add_issues(*locate_categories(issue, source, spec, unknown_texts, executor))
    return {text for text, value in values.items() if value in flagged}
