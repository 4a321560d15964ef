"""The validation checks that some rows failed without stopping the run."""

from collections.abc import Sequence

from rocreport.report.i18n import _, join_sentences, translate_stored_message
from rocreport.report.numbers import format_percent
from rocreport.report.table_layout import build_table, format_truncation_note, truncate_text
from rocreport.report.view_models import Cell, Table
from rocreport.results.summary import DatasetSummary

MAX_FAILURES = 20


def build_tolerated_failure_tables(datasets: Sequence[DatasetSummary]) -> list[Table]:
    """Return a table of the most frequent tolerated failures, or no table if there are none."""
    failures = [(dataset.name, failure) for dataset in datasets for failure in dataset.tolerated_failures]
    if not failures:
        return []
    failures.sort(key=lambda entry: -entry[1].rows / entry[1].rows_checked)
    rows = [
        [
            Cell(truncate_text(failure.column, 70) or _("All rows"), "text"),
            Cell(truncate_text(translate_stored_message(failure), 120), "text"),
            Cell(truncate_text(dataset_name, 40), "text"),
            Cell(f"{failure.rows:,}", "number"),
            Cell(format_percent(failure.rows / failure.rows_checked), "number"),
        ]
        for dataset_name, failure in failures[:MAX_FAILURES]
    ]
    headings = [_("Column"), _("Expected"), _("Dataset"), _("Rows that failed"), _("Share")]
    caption = join_sentences(
        _("The data contract allows these failures, and the rows were not left out for them."),
        format_truncation_note(MAX_FAILURES, len(failures), "summary.json"),
    )
    return [build_table(_("Failed checks that were tolerated"), headings, rows, caption)]
