"""The reconciliation of the rows read with the rows evaluated, and the validation checks that passed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, join_list, join_sentences, translate_stored_message
from rocreport.report.sections.tolerated_failures import build_tolerated_failure_tables
from rocreport.report.table_layout import build_table, format_truncation_note, truncate_text
from rocreport.report.view_models import Cell, Item, Items, Part, Section, Table, Text
from rocreport.results.summary import DatasetSummary, RowCountKind

MAX_DATASETS, MAX_LABELS, MAX_COLUMNS = 6, 12, 20


def _make_count_row(heading: str, counts: Sequence[int], style: str = "", sign: str = "") -> list[Cell]:
    """Return a row with one of `counts` for each dataset. `sign` precedes every count that is not zero."""
    cells = [Cell(f"{sign if count else ''}{count:,}", f"number {style}") for count in counts]
    return [Cell(heading, f"text {style}"), *cells]


def _make_reason_rows(
    datasets: Sequence[DatasetSummary], kind: RowCountKind, template: str, style: str = "", sign: str = ""
) -> list[list[Cell]]:
    """Return a row for each reason of `kind`, headed by `template` with its `{reason}` substituted."""
    counts_by_reason: dict[str, Counter[str]] = defaultdict(Counter)
    for dataset in datasets:
        for count in dataset.row_counts:
            if count.kind == kind:
                counts_by_reason[truncate_text(translate_stored_message(count))][dataset.name] += count.rows
    return [
        _make_count_row(template.format(reason=reason), [counts[dataset.name] for dataset in datasets], style, sign)
        for reason, counts in counts_by_reason.items()
    ]


def _build_row_count_table(datasets: Sequence[DatasetSummary]) -> Table:
    """Return a table with a column for each dataset, which adds up from top to bottom."""
    rows = [
        _make_count_row(_("Rows read"), [dataset.rows_read for dataset in datasets], "strong"),
        *_make_reason_rows(datasets, "excluded", _("Left out: {reason}"), sign="−"),
        *_make_reason_rows(datasets, "unlabelled", _("Drift and flag rate only: {reason}"), sign="−"),
        _make_count_row(_("Rows evaluated"), [dataset.rows_evaluated for dataset in datasets], "strong"),
    ]
    labels = list(dict.fromkeys(label for dataset in datasets for label in dataset.labels))
    for label in labels[:MAX_LABELS]:
        if label == "(unmatched)":
            heading = _("with no label in the source, taken as negative")
        else:
            heading = _("with the label “{label}”", label=truncate_text(label, 70))
        rows.append(_make_count_row(heading, [dataset.labels.get(label, 0) for dataset in datasets], "inset"))
    rows += _make_reason_rows(datasets, "unused_labels", _("Labels not used: {reason}"), "soft")
    headings = [_("Dataset"), *(truncate_text(dataset.name, 40) for dataset in datasets)]
    truncation_note = format_truncation_note(MAX_LABELS, len(labels), "summary.json")
    caption = truncation_note and join_sentences(_("Labels:"), truncation_note)
    return build_table(_("From rows read to rows evaluated"), headings, rows, caption, sortable=False)


def _list_passed_checks(dataset: DatasetSummary) -> tuple[Item, ...]:
    """Return an item for each column, with the checks that it passed."""
    checks_by_column: dict[str, list[str]] = defaultdict(list)
    for check in dataset.passed_checks:
        checks_by_column[check.column].append(translate_stored_message(check))
    return tuple(
        Item(truncate_text(column, 70) or _("All rows"), truncate_text(join_list(checks), 300))
        for column, checks in checks_by_column.items()
    )


def _build_check_lists(datasets: Sequence[DatasetSummary]) -> list[Items]:
    """Return the lists of passed checks. Datasets that passed the same checks share one."""
    names_by_checks: dict[tuple[Item, ...], list[str]] = defaultdict(list)
    for dataset in datasets:
        names_by_checks[_list_passed_checks(dataset)].append(dataset.name)
    max_items = MAX_COLUMNS * 2 // max(2, len(names_by_checks))
    check_lists = []
    for items, names in names_by_checks.items():
        title = _("Checks passed")
        if len(names_by_checks) > 1:
            title = f"{title} · {truncate_text(join_list(names))}"
        if items:
            caption = format_truncation_note(max_items, len(items), "summary.json")
            check_lists.append(Items(items[:max_items], title, caption=caption))
    return check_lists


def build_section(context: ReportContext) -> Section:
    datasets = sorted(context.summary.datasets, key=lambda dataset: dataset.name != context.headline.dataset)
    shown_datasets = datasets[:MAX_DATASETS]
    parts: list[Part] = [_build_row_count_table(shown_datasets), *build_tolerated_failure_tables(datasets)]
    parts += _build_check_lists(shown_datasets)
    if truncation_note := format_truncation_note(len(shown_datasets), len(datasets), "summary.json"):
        parts.append(Text(truncation_note, _("Other datasets")))
    lead = _(
        "Every row that is used was checked. A failed check stops the run, "
        "and no row is left out without being counted here."
    )
    if any(dataset.tolerated_failures for dataset in datasets):
        lead = _(
            "Every row that is used was checked. Some rows failed checks that the data contract tolerates. "
            "They are counted here, as is every row that was left out."
        )
    return Section(_("Data validation and exclusions"), lead, parts)
