"""The section on the model's input features."""

from typing import Any

import polars as pl

from rocreport.report import numbers
from rocreport.report.context import DASH, Group, ReportContext
from rocreport.report.i18n import _, join_list, join_sentences, n_
from rocreport.report.table_layout import build_table, format_truncation_note, make_text_cell, truncate_text
from rocreport.report.view_models import Cell, Part, Section, Table, Text
from rocreport.results.group_keys import IS_OVERALL, IS_WHOLE_DATASET
from rocreport.results.schemas import KEYS

MAX_ROWS = 20
MAX_LISTED_NAMES = 10


def make_percent_cell(value: float | None) -> Cell:
    return Cell(DASH if value is None else numbers.format_percent(value), sort=value)


def _make_value_cells(row: dict[str, Any]) -> list[Cell]:
    psi, effect = row["psi"], row["score_effect"]
    effect_text = DASH if effect is None else f"{effect:+z.4f}".replace("-", numbers.MINUS_SIGN)
    psi_text = DASH if psi is None else ("▲" if row["drifted"] else "") + numbers.format_decimal(psi)
    return [
        Cell(psi_text, "number warn" if row["drifted"] else "number", psi),
        Cell(effect_text, sort=effect),
        *(make_percent_cell(row[column]) for column in ("missing_rate", "baseline_missing_rate", "unseen_rate")),
    ]


def _list_value_headings() -> list[str]:
    return [_("PSI"), _("Effect on the score"), _("Missing"), _("Missing in the baseline"), _("New values")]


def _build_overall_table(context: ReportContext, rows: pl.DataFrame) -> Table:
    cells = [
        [make_text_cell(truncate_text(row["feature"])), *_make_value_cells(row)]
        for row in rows.head(MAX_ROWS).to_dicts()
    ]
    headings = [_("Feature"), *_list_value_headings()]
    if not rows["psi"].count():
        headings, cells = [headings[0], headings[3]], [[row[0], row[3]] for row in cells]
    caption = format_truncation_note(len(cells), rows.height, "feature_drift.parquet")
    return build_table(context.qualify_title(_("All rows")), headings, cells, caption)


def _build_drifted_table(context: ReportContext, drifted: pl.DataFrame) -> Table:
    """List each feature and segment that drifted once, in its latest drifted window, with its first such window."""
    series = [key for key in KEYS if key != "window"] + ["feature"]
    rows = (
        drifted.with_columns(first_window=pl.col("window").min().over(series))
        .sort("window", nulls_last=False, maintain_order=True)
        .unique(series, keep="last", maintain_order=True)
        .sort("window", pl.col("score_effect").abs(), "psi", descending=True, nulls_last=True, maintain_order=True)
    )
    has_windows = bool(rows["window"].count())
    cells = [
        [
            make_text_cell(truncate_text(row["feature"])),
            make_text_cell(context.format_group_name(Group(*(row[key] for key in KEYS)))),
            *([make_text_cell(row["first_window"] or DASH)] if has_windows else []),
            *_make_value_cells(row),
        ]
        for row in rows.head(MAX_ROWS).to_dicts()
    ]
    headings = [_("Feature"), _("Where"), *([_("First seen")] if has_windows else []), *_list_value_headings()]
    caption = format_truncation_note(len(cells), rows.height, "feature_drift.parquet")
    return build_table(_("Where features drifted"), headings, cells, caption)


def _list_names(names: pl.Series) -> str:
    return join_list(
        [*(truncate_text(name, 40) for name in names.head(MAX_LISTED_NAMES)), *["…"] * (len(names) > MAX_LISTED_NAMES)]
    )


def _describe_problems(context: ReportContext, overall: pl.DataFrame) -> str:
    empty = overall.filter(missing_rate=1)["feature"]
    uncompared = overall.filter(pl.col("psi").is_null() & (context.summary.baseline is not None))["feature"]
    return join_sentences(
        _("No row has a value for: {features}.", features=_list_names(empty)) if len(empty) else "",
        _("The baseline lacks: {features}.", features=_list_names(uncompared)) if len(uncompared) else "",
    )


def build_section(context: ReportContext) -> Section | None:
    table = context.result.feature_drift
    overall = table.filter(IS_WHOLE_DATASET, dataset=context.headline.dataset)
    if overall.is_empty():
        return None
    drifted = table.filter("drifted")
    lead = ""
    if table["psi"].count():
        drifted_count = drifted["feature"].n_unique()
        lead = join_sentences(
            n_(
                "{n} of {total} features drifted.",
                "{n} of {total} features drifted.",
                drifted_count,
                total=f"{overall.height:,}",
            )
            if drifted_count
            else _("No feature drifted."),
            _("A feature has drifted (▲) where its PSI against the baseline is above 0.1 by more than chance."),
            _("Its effect is the change in the mean score that its shift alone would predict."),
        )
    parts: list[Part] = []
    if problems := _describe_problems(context, overall):
        parts.append(Text(problems))
    if drifted.filter(~IS_OVERALL | pl.col("window").is_not_null()).height:
        parts.append(_build_drifted_table(context, drifted))
    return Section(_("Features"), lead, [*parts, _build_overall_table(context, overall)])
