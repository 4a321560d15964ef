"""segments.csv and the Excel workbook. Text from the data never becomes a formula."""

import io
import math
from datetime import datetime, time
from importlib.util import find_spec
from typing import Any

import polars as pl
lazy import xlsxwriter

from rocreport.errors import RocreportError
from rocreport.metrics import REGISTRY
from rocreport.results.result import AnalysisResult
from rocreport.results.schemas import KEYS, OUTCOMES

COUNT_METRICS = ["rows", "positives", "negatives", "tp", "fp", "fn", "tn"]
MAIN_METRICS = [
    *["rows", "positives", "negatives", "positive_rate", "roc_auc", "average_precision", "gini", "ks"],
    *["threshold", "tp", "fp", "fn", "tn", "tpr", "fpr", "precision", "f1", "accuracy", "flag_rate"],
    *["tpr_at_fpr_limit", "roc_auc_macro", "roc_auc_weighted", "roc_auc_diff", "roc_auc_change", "psi"],
]
MAX_SHEET_ROWS = 1_048_575
"""Excel's row limit, less the header row."""
MAX_DETAIL_ROWS = 250_000
"""The limit on every sheet but `segments` and `gates`. It bounds the time to write the workbook."""
EXCEL_DIGITS = 15
MAX_COLUMN_WIDTH, WIDTH_SAMPLE_ROWS = 66, 200


def build_segments_table(result: AnalysisResult) -> pl.DataFrame:
    """Return one row for each group: its keys, worst outcome, `MAIN_METRICS` and the reason for a missing AUC."""
    metrics = result.metrics.filter(pl.col("metric").is_in(MAIN_METRICS))
    table = metrics.pivot("metric", index=KEYS, values="value", maintain_order=True)
    columns = [name for name in MAIN_METRICS if name in table.columns]
    integer_columns = [name for name in COUNT_METRICS if name in columns and _is_integral(table[name])]
    auc_details = metrics.filter(metric="roc_auc").select(
        *KEYS, roc_auc_lower="lower", roc_auc_upper="upper", roc_auc_reason="reason"
    )
    worst_outcomes = result.gates.group_by(KEYS).agg(pl.col("outcome").cast(pl.Enum(OUTCOMES)).min().cast(pl.String))
    for other in (auc_details, worst_outcomes):
        table = table.join(other, on=KEYS, how="left", nulls_equal=True, maintain_order="left")
    if "roc_auc" in columns:
        index = columns.index("roc_auc") + 1
        columns[index:index] = ["roc_auc_lower", "roc_auc_upper"]
    return table.select(*KEYS, "outcome", *columns, "roc_auc_reason").cast(dict.fromkeys(integer_columns, pl.Int64))


def _is_integral(values: pl.Series) -> bool:
    return ((values % 1 == 0) & (values < 2**53)).all()


def serialize_excel_csv(table: pl.DataFrame) -> bytes:
    """Return `table` as UTF-8 with the byte-order mark that Excel needs, and an apostrophe before formula-like text."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^\s*[=+\-@＝＋－＠]|^[\t\r]") & ~text.str.contains(r"^[+-]?[0-9]+(\.[0-9]+)?$")
    escaped = table.with_columns(pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text))
    return escaped.write_csv(line_terminator="\r\n").encode("utf-8-sig")


def serialize_segments_csv(result: AnalysisResult) -> bytes:
    return serialize_excel_csv(build_segments_table(result))


def require_excel() -> None:
    if find_spec("xlsxwriter") is None:
        raise RocreportError("An Excel workbook needs an extra: `pip install 'rocreport[excel]'`.")


def serialize_workbook(result: AnalysisResult) -> bytes:
    """Return report.xlsx: a summary sheet, then a sheet for each non-empty table but `mistakes`, which has row ids."""
    require_excel()
    summary = result.summary
    facts = {"title": summary.title, "as_of": str(summary.as_of), "verdict": summary.verdict, "digest": result.digest}
    sheets = {}
    for name, table in ({"segments": build_segments_table(result)} | result.tables).items():
        if table.is_empty() or name == "mistakes":
            continue
        file_name = "segments.csv" if name == "segments" else f"{name}.parquet"
        if table.height > MAX_SHEET_ROWS:
            facts[name] = f"Left out: {table.height:,} rows are more than a sheet holds. See {file_name}."
        elif table.height > MAX_DETAIL_ROWS and name not in ("segments", "gates"):
            facts[name] = f"Left out: {table.height:,} rows exceed the limit of {MAX_DETAIL_ROWS:,}. See {file_name}."
        else:
            sheets[name] = table
    sheets = {"summary": pl.DataFrame({"item": list(facts), "value": list(facts.values())})} | sheets

    buffer = io.BytesIO()
    # `constant_memory` flushes each row to a temporary file, so rows must be written in order.
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        workbook.set_properties({"title": summary.title or "", "created": datetime.combine(summary.as_of, time())})
        header_format = workbook.add_format({"bold": True, "bottom": 1})
        for name, table in sheets.items():
            _write_sheet(workbook.add_worksheet(name), table, header_format)
    return buffer.getvalue()


def _write_sheet(sheet: Any, table: pl.DataFrame, header_format: Any) -> None:
    for column_index, column in enumerate(table.head(WIDTH_SAMPLE_ROWS)):
        width = 3 + max(len(str(value)) for value in [column.name, *column])
        sheet.set_column(column_index, column_index, min(MAX_COLUMN_WIDTH, width))
    sheet.write_row(0, 0, table.columns, header_format)
    score_metrics = {name for name, metric in REGISTRY.items() if metric.kind == "score"}
    for row_index, row in enumerate(table.iter_rows(named=True), start=1):
        is_score_row = row.get("metric") in score_metrics
        for column_index, (name, value) in enumerate(row.items()):
            if value is None:
                continue
            if isinstance(value, str) or _needs_text(value, is_score=is_score_row or name in score_metrics):
                sheet.write_string(row_index, column_index, str(value))  # `write` takes {=1+1} for a formula.
            else:
                sheet.write(row_index, column_index, value)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, table.width - 1)


def _needs_text(value: object, *, is_score: bool) -> bool:
    """Return whether a number cell would change `value`: an infinity, or a score with more digits than Excel keeps.

    A rounded threshold would flag other rows when it is copied into a config.
    """
    if not isinstance(value, float):
        return False
    return math.isinf(value) or (is_score and float(f"{value:.{EXCEL_DIGITS}g}") != value)
