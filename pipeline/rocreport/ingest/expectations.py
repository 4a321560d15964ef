"""Checks on the totals of a dataset: its row count, its age and the sum of its counts."""

from collections import Counter
from datetime import timedelta

from rocreport import exclusions
from rocreport.config.data import Expect
from rocreport.dataset import EPOCH, Role
from rocreport.ingest.column_specs import make_spec
from rocreport.ingest.source import LoadedSource
from rocreport.issues import DataIssue, format_list
from rocreport.messages import Message, define_message
from rocreport.parsing.categoricals import sort_naturally
from rocreport.planning import DatasetPlan

CHECK_MIN_ROWS = define_message("check_min_rows", "has at least {min_rows} rows")
CHECK_MAX_AGE = define_message("check_max_age", "has a row at most {days} days old")

MAX_COUNT_SUM = 9e15
"""Float64 represents every integer up to this value."""
_MAX_FILTER_VALUES_SHOWN = 20


def check_totals(source: LoadedSource, expect: Expect, dataset: DatasetPlan) -> None:
    """Report the issues of `source` as a whole. `expect.max_age_days` applies only if `dataset` is gated."""
    plan, statistics = source.plan, source.statistics
    if statistics.count_sum > MAX_COUNT_SUM and (count_spec := plan.get_spec(Role.COUNT)):
        description = f"the counts add up to {statistics.count_sum:.3g}, and the limit is {MAX_COUNT_SUM:g}"
        source.add_issues(DataIssue(count_spec.name, description, "Amounts belong in `columns.weight`."))

    if expect.min_rows is not None:
        source.record_check(plan.get_specs(Role.SCORE)[0], CHECK_MIN_ROWS.with_params(min_rows=expect.min_rows))
        if statistics.count_sum < expect.min_rows:
            description = f"the rows number {statistics.count_sum:,}, and `expect.min_rows` is {expect.min_rows:,}"
            source.add_issues(DataIssue(None, description, "Check that the extract is complete."))

    if (
        expect.max_age_days is not None
        and dataset.is_gated
        and statistics.day_range
        and (time_spec := plan.get_spec(Role.TIME))
    ):
        source.record_check(time_spec, CHECK_MAX_AGE.with_params(days=expect.max_age_days))
        last_date = EPOCH + timedelta(statistics.day_range[1])
        period_end = dataset.source.period.end if dataset.source.period else None
        reference_date = min(plan.as_of, period_end or plan.as_of)
        reference_name = "the as-of date" if reference_date == plan.as_of else "`period.to`"
        if (age_days := (reference_date - last_date).days) > expect.max_age_days:
            description = (
                f"the newest row is from {last_date}, {age_days:,} days before {reference_name}, "
                f"and `expect.max_age_days` is {expect.max_age_days}"
            )
            source.add_issues(DataIssue(time_spec.name, description, "Check that the extract is up to date."))


def sort_reasons(row_counts: Counter[Message]) -> list[tuple[Message, int]]:
    """Return the nonzero entries of `row_counts`, sorted by their English text."""
    return sorted((+row_counts).items(), key=lambda entry: entry[0].format_text())


def build_empty_dataset_issue(source: LoadedSource) -> DataIssue:
    """Return the issue that explains why `source` has no kept rows."""
    statistics = source.statistics
    if not statistics.rows_read:
        return DataIssue(None, "it has no rows", "Check the job that writes it.")
    advice = "Check the data, and the as-of date."
    if statistics.exclusions[exclusions.OUTSIDE_PERIOD] or statistics.exclusions[exclusions.BEFORE_LAST_WINDOWS]:
        advice = "Check that the extract is up to date, and `period`, `windows.last` and the as-of date."
    if statistics.exclusions[exclusions.NOT_SELECTED] == statistics.rows_read:
        advice = "Check `where`."
        for name in source.plan.source.where:
            categories = statistics.read_categories[make_spec(Role.FILTER, name).parsed_name]
            if len(categories) <= _MAX_FILTER_VALUES_SHOWN:
                advice += f" `{name}` holds: {format_list(sort_naturally(categories))}."
    reasons = ", ".join(f"{reason.format_text()} ({count:,})" for reason, count in sort_reasons(statistics.exclusions))
    return DataIssue(None, f"every row is left out: {reasons}", advice)
