"""The index of several runs, as HTML, PDF and CSV."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import quote

import polars as pl

from rocreport.report.html import create_environment
from rocreport.report.i18n import _, n_, use_locale
from rocreport.report.index_rows import (
    SPARKLINE_HEIGHT,
    SPARKLINE_WIDTH,
    build_index_row,
    compute_data_age_days,
    get_headline_auc,
    make_status_cell,
)
from rocreport.report.spreadsheets import serialize_excel_csv
from rocreport.report.table_layout import truncate_text
from rocreport.report.view_models import Item
from rocreport.results.run_status import STATUSES, RunStatus
from rocreport.version import __version__
lazy from rocreport.report.pdf import render_pdf

INDEX_FILES = {"html": "index.html", "pdf": "index.pdf", "csv": "index.csv"}
CSV_SCHEMA = pl.Schema(
    {
        "model": pl.String,
        "version": pl.String,
        "owner": pl.String,
        "status": pl.String,
        "exit_code": pl.Int64,
        "verdict": pl.String,
        "as_of": pl.Date,
        "overdue": pl.Boolean,
        "data_age_days": pl.Int64,
        "roc_auc": pl.Float64,
        "roc_auc_trend": pl.String,
        "failing_checks": pl.String,
        "failing_since": pl.Date,
        "error": pl.String,
        "directory": pl.String,
        "link": pl.String,
        "digest": pl.String,
    }
)


@dataclass(frozen=True)
class IndexOptions:
    output_directory: Path
    as_of: date
    language: str = "en"
    title: str | None = None


def render_index(runs: Sequence[RunStatus], formats: Collection[str], options: IndexOptions) -> dict[str, bytes]:
    """Return the name and content of index.csv, and of the page in each of `formats`. Rows are sorted worst first."""
    runs = sorted(runs, key=lambda run: (run.severity, run.name.casefold()))
    output_directory = options.output_directory.resolve()
    locations = [_format_location(run.directory, output_directory) for run in runs]
    links = [
        run.linked_file and f"{quote(os.fsencode(location))}/{run.linked_file}"
        for run, location in zip(runs, locations, strict=True)
    ]
    locations = [os.fsencode(location).decode(errors="replace") for location in locations]
    entries = list(zip(runs, links, locations, strict=True))
    files = {}
    if formats:
        with use_locale(options.language):
            template = create_environment(None).get_template("index.html")
            status_counts = Counter(run.status for run in runs)
            variables = {
                "language": options.language,
                "version": __version__,
                "title": truncate_text(options.title or _("Model overview")),
                "as_of": _("As of {date}", date=options.as_of),
                "banner": _build_banner(runs),
                "counts": [(make_status_cell(name), status_counts[name]) for name in STATUSES if status_counts[name]],
                "rows": [build_index_row(*entry, options.as_of) for entry in entries],
                "sparkline_size": (SPARKLINE_WIDTH, SPARKLINE_HEIGHT),
            }
            if "html" in formats:
                files[INDEX_FILES["html"]] = template.render(variables, medium="screen").encode()
            if "pdf" in formats:
                files[INDEX_FILES["pdf"]] = render_pdf(template.render(variables, medium="print"))
    records = [_build_csv_record(*entry, options.as_of) for entry in entries]
    return files | {INDEX_FILES["csv"]: serialize_excel_csv(pl.DataFrame(records, schema=CSV_SCHEMA))}


def _format_location(directory: Path, output_directory: Path) -> str:
    """Return `directory` relative to `output_directory`, so that a link survives a move of both."""
    return Path(os.path.relpath(directory.resolve(), output_directory)).as_posix()


def _build_banner(runs: Sequence[RunStatus]) -> Item:
    """Return the verdict banner of all `runs`, which are sorted worst first. Its `detail` is the symbol."""
    worst = make_status_cell(runs[0].status)
    if action_count := sum(run.exit_code != 0 for run in runs):
        label = n_(
            "{n} of {total} models needs action",
            "{n} of {total} models need action",
            action_count,
            total=f"{len(runs):,}",
        )
        if len(runs) == 1:
            label = _("The model needs action")
    elif runs[0].status == "pass":
        label = n_("{n} model passed", "All {n} models passed", len(runs))
    else:
        label = _("No model failed")
    return Item(label, "", worst.style.removeprefix("outcome "), worst.text[0])


def _build_csv_record(run: RunStatus, link: str | None, location: str, as_of: date) -> dict[str, object]:
    record: dict[str, object] = {
        "model": run.name,
        "status": run.status,
        "exit_code": run.exit_code,
        "error": run.error or None,
        "directory": location,
        "link": link,
        "digest": run.digest,
    }
    if (summary := run.summary) is None:
        return record
    failures = [check for check in summary.checks if check.outcome == "fail"]
    check_names = dict.fromkeys(f"{check.name} ({check.outcome})" for check in summary.checks)
    trend = [f"{point.period}: {point.value:.6g}" for point in summary.trend if point.value is not None]
    return record | {
        "version": summary.model.version,
        "owner": summary.model.owner,
        "verdict": summary.verdict,
        "as_of": summary.as_of,
        "overdue": run.overdue_limit_days is not None,
        "data_age_days": compute_data_age_days(summary, as_of),
        "roc_auc": get_headline_auc(summary),
        "roc_auc_trend": "; ".join(trend) or None,
        "failing_checks": "; ".join(check_names) or None,
        "failing_since": min((check.failing_since for check in failures if check.failing_since), default=None),
    }
