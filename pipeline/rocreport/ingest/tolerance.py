"""Applies `max_failure_rate` and `severity`, which turn a failed expectation from an error into a count."""

from dataclasses import replace

from rocreport.config.data import ColumnContract
from rocreport.ingest.source import LoadedSource
from rocreport.ingest.user_schema_checks import CHECK_SCHEMA, CHECK_SCHEMA_RULE
from rocreport.issues import merge_issues
from rocreport.results.summary import ToleratedFailure


def extract_tolerated_failures(source: LoadedSource) -> list[ToleratedFailure]:
    """Remove the tolerated issues from `source`, and their checks from its passed checks, and return them."""
    statistics = source.statistics
    failures, remaining_issues = [], []
    for issue in merge_issues(source.collector.issues):
        if issue.expectation is None:
            remaining_issues.append(issue)
            continue
        column = issue.column or ""
        contract = source.plan.contracts.get(column) or ColumnContract()
        failure_rate = issue.row_count / statistics.rows_checked
        if issue.is_warning or contract.severity == "warn" or failure_rate <= contract.max_failure_rate:
            counts = {"rows": issue.row_count, "rows_checked": statistics.rows_checked}
            failures.append(ToleratedFailure.from_message(issue.expectation, column=column, **counts))
            is_schema_rule = issue.expectation.code == CHECK_SCHEMA_RULE.code
            statistics.checks.pop((column, CHECK_SCHEMA if is_schema_rule else issue.expectation), None)
        elif contract.max_failure_rate:
            rates = (
                f"That is {100 * failure_rate:.3g}%, and `max_failure_rate` is {100 * contract.max_failure_rate:g}%."
            )
            remaining_issues.append(replace(issue, advice=f"{rates} {issue.advice}"))
        else:
            remaining_issues.append(issue)
    source.collector.issues[:] = remaining_issues
    return failures
