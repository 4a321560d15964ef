"""The page of `validate --out`, which lists the data's problems for its owner."""

import polars as pl

from rocreport.report.i18n import _, n_
from rocreport.report.table_layout import build_table, make_text_cell, truncate_text
from rocreport.report.view_models import Part, Section, Text

MAX_PROBLEMS = 500
MAX_CELL_LENGTH = 1000


def build_section(issues: pl.DataFrame) -> Section:
    """Return a section with a table for each source. `issues` has the columns of problems.csv."""
    if issues.is_empty():
        return Section(_("No problems in the data"), _("Every check passed."))
    parts: list[Part] = []
    headings = [_("Column"), _("Problem"), _("Where"), _("What to do")]
    sources = issues.head(MAX_PROBLEMS).group_by("dataset", "source", maintain_order=True)
    for (dataset, source), source_issues in sources:
        rows = [
            [make_text_cell(truncate_text(text or "", MAX_CELL_LENGTH)) for text in row]
            for row in source_issues.select("column", "problem", "lines", "advice").iter_rows()
        ]
        title = _("{source} (dataset {dataset})", source=source, dataset=dataset) if source and dataset else ""
        parts.append(build_table(title, headings, rows))
    if issues.height > MAX_PROBLEMS:
        parts.append(Text(_("These are the first {n}. The table beside this page has them all.", n=MAX_PROBLEMS)))
    lead = _("No report can be made until these are put right. Rows are named by their place in the source.")
    return Section(n_("{n} problem in the data", "{n} problems in the data", issues.height), lead, parts)
