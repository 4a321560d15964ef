import os
import sys
from datetime import datetime
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

from tests.ingest.support import capture_data_error, ingest_rows
from tests.readers.support import FRAME, capture_error, write_workbook


def write_with_openpyxl(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for merged_range in merged_ranges:
        workbook.active.merge_cells(merged_range)
    workbook.save(path)
    return path


def test_a_workbook_keeps_every_digit_and_its_row_numbers(tmp_path):
    day = datetime(2026, 3, 4, 5, 6)  # noqa: DTZ001
    rows = [[], ["y", "p", "t"], [True, 0.123456789012345, day], [], [0, 1e-12, "25/04/2026"], [0, 1.234, day]]
    file = write_workbook(tmp_path / "a.xlsx", S=[*rows, ["0", "0,5", day]])
    ingested = ingest_rows(file, columns={"time": "t"}, windows="month")
    assert ingested["score"] == [0.123456789012345, 1e-12, 1.234, 0.5]
    assert ingested["window"] == ["2026-03", "2026-04", "2026-03", "2026-03"]
    file = write_workbook(tmp_path / "b.xlsx", S=[*rows, ["Total", 2.0]])
    assert "totals in place of one case (row 7)" in capture_data_error(file)


def test_text_cells_follow_the_workbooks_decimal_mark(tmp_path):
    file = write_workbook(tmp_path / "a.xlsx", S=[["y", "p", "Row Weight"], [1, "0,5", "1.500"]])
    assert ingest_rows(file, columns={"weight": "row_weight"})["weight"] == [1500]


def test_a_sheet_is_never_guessed(tmp_path):
    file = write_workbook(tmp_path / "a.xlsx", Old=[["y", "p"], [1, 0.1]], New=[["y", "p"], [1, 0.2]])
    assert "several sheets hold the columns: Old, New. Name one in `sheet`." in capture_data_error(file)
    assert ingest_rows(file, {"sheet": "new"})["score"] == [0.2]
    assert "The sheets are: Old, New." in capture_data_error(file, {"sheet": "Newer"})


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    file = write_workbook(tmp_path / "a.xlsx", New=[["y", "new p"], [1, 0.2]], Old=[["y", "p"], [1, 0.1]])
    workbook = openpyxl.load_workbook(file)
    workbook["Old"].sheet_state = state
    workbook.save(file)
    assert "only a hidden sheet holds the columns: Old" in capture_data_error(file)
    assert ingest_rows(file, {"sheet": "Old"})["score"] == [0.1]


def test_a_merged_value_applies_to_each_of_its_rows(tmp_path):
    rows = [
        [],
        [None, "y", "p", "g"],
        [None, 1, 0.9, "east"],
        [None, 0, 0.8],
        [None, 0, 0.7],
        [None, 1, 0.6, 7],
        [None, 0],
    ]
    file = write_with_openpyxl(tmp_path / "a.xlsx", rows, ["D3:D4", "D6:E7", "C6:C7"])
    ingested = ingest_rows(file, segments="g")
    assert (ingested["g"], ingested["score"]) == (["east", "east", "(missing)", "7", "7"], [0.9, 0.8, 0.7, 0.6, 0.6])


def test_a_formula_without_a_result_is_refused_if_its_column_is_used(tmp_path):
    file = write_with_openpyxl(tmp_path / "a.xlsx", [["y", "p", "g"], [1, 0.9, "=B2>0.5"], [0, 0.1, "=B3>0.5"]])
    assert "g: 2 rows have a formula that was never calculated (rows 2, 3)" in capture_data_error(file, segments="g")
    assert ingest_rows(file)["score"] == [0.9, 0.1]


def test_merged_cells_and_formulas_in_an_ods_file(tmp_path):
    def format_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    indent, formula = (
        '<table:table-cell table:number-columns-repeated="2"/>',
        '<table:table-cell table:formula="of:=1"/>',
    )
    rows = [
        [*map(format_cell, ["y", "p", "g", "f"])],
        [format_cell(1), format_cell(0.9), format_cell("east", 'table:number-rows-spanned="2"'), formula],
        [format_cell(0), format_cell(0.1), "<table:covered-table-cell/>"],
    ]
    body = f'<table:table-row table:number-rows-repeated="2">{indent}</table:table-row>'
    body += "".join(f"<table:table-row>{indent}{''.join(row)}</table:table-row>" for row in rows)
    namespaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    with ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{table}</office:document-content>")
    assert ingest_rows(tmp_path / "a.ods", segments="g")["g"] == ["east", "east"]
    assert "never calculated (row 4)" in capture_data_error(tmp_path / "a.ods", segments="f")


def test_a_placeholder_result_of_zero_is_refused(tmp_path):
    def write_formulas(results):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_column("B1", ["y", 1, 0])
            sheet.write("C1", "p")
            for row, result in enumerate(results, 1):
                sheet.write_formula(row, 2, f"=B{row + 1}/2", value=result)
        return tmp_path / "a.xlsx"

    assert "p: 2 rows have a formula that was never calculated" in capture_data_error(write_formulas([0, 0]))
    assert ingest_rows(write_formulas([0.5, 0]))["score"] == [0.5, 0]


def test_a_sheet_that_is_filled_to_its_last_row_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["y", "p"])
        sheet.write_row("A1048576", [1, 0.5])
    assert "is filled to row 1,048,576" in capture_data_error(tmp_path / "a.xlsx")


def test_a_sheet_without_a_header_takes_the_configured_one(tmp_path):
    file = write_workbook(tmp_path / "a.xlsx", S=FRAME.rows())
    assert ingest_rows(file, {"header": ["y", "p", "g"]}, segments="g") == ingest_rows(FRAME, segments="g")
    assert "`header` has 2 names" in capture_data_error(file, {"header": ["y", "p"]})


@pytest.mark.parametrize("fraction", [0, 0.5, 0.98])
def test_a_truncated_workbook_is_named(tmp_path, fraction):
    file = write_workbook(tmp_path / "a.xlsx", S=[FRAME.columns, *FRAME.rows()])
    os.truncate(file, int(file.stat().st_size * fraction))
    assert "a.xlsx is damaged" in capture_data_error(file)


def test_a_missing_library_gives_its_install_command(write_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    assert "pip install 'rocreport[excel]'" in capture_error({"path": str(write_file("x", "a.xlsx"))})
