"""What fastexcel does not report about a sheet in .xlsx or .ods: merged cells, and formulas without a result."""

import io
import posixpath
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+):([A-Z]+\d+)""")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass(frozen=True)
class SheetStructure:
    """Rows and columns are indexed from 0, which is cell A1."""

    merged_rows: dict[int, list[range]] = field(default_factory=dict)
    """By the first column of each merged range: its rows."""
    uncalculated_rows: dict[int, list[int]] = field(default_factory=dict)
    """By column: the rows whose formula has no result."""


def _parse_reference(reference: str) -> tuple[int, int]:
    """Return the row and the column of a reference such as `AB12`."""
    letters = reference.rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :]) - 1, column - 1


def _find_sheet_part(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheet = next(sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet") if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relationships if item.get("Id") == relationship_id)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def read_sheet_structure(content: bytes, sheet_name: str) -> SheetStructure:
    """Return the structure of a sheet in the workbook `content`. It is empty for .xls and .xlsb."""
    if not is_zipfile(io.BytesIO(content)):
        return SheetStructure()
    with ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" in archive.namelist():
            return _read_ods_structure(archive.read("content.xml"), sheet_name)
        if "xl/workbook.xml" not in archive.namelist():
            return SheetStructure()
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet_xml = archive.read(_find_sheet_part(archive, workbook, sheet_name))
    merged_rows: dict[int, list[range]] = {}
    for first, last in _MERGED_RANGE.findall(sheet_xml):
        (first_row, column), (last_row, _) = _parse_reference(first.decode()), _parse_reference(last.decode())
        merged_rows.setdefault(column, []).append(range(first_row, last_row + 1))
    if not _FORMULA_TAG.search(sheet_xml):
        return SheetStructure(merged_rows)
    needs_calculation = any(item.get("fullCalcOnLoad") in ("1", "true") for item in workbook.iterfind("{*}calcPr"))
    return SheetStructure(merged_rows, _find_uncalculated_rows(sheet_xml, needs_calculation))


def _find_uncalculated_rows(sheet_xml: bytes, needs_calculation: bool) -> dict[int, list[int]]:
    """A library that writes a formula stores no result, or stores 0 and marks the workbook as `needs_calculation`."""
    results: dict[int, dict[int, str | None]] = {}
    row_index = -1
    for _, row in ElementTree.iterparse(io.BytesIO(sheet_xml)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        row_index, column = int(row.get("r", row_index + 2)) - 1, -1
        for cell in row:
            column = _parse_reference(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
            if cell.find("{*}f") is not None:
                result = cell.findtext("{*}v")
                results.setdefault(column, {})[row_index] = result if result or cell.get("t") == "str" else None
        row.clear()
    uncalculated_rows = {}
    for column, column_results in results.items():
        has_placeholders = needs_calculation and set(column_results.values()) <= {"0", None}
        uncalculated_rows[column] = [
            row for row, result in column_results.items() if has_placeholders or result is None
        ]
    return uncalculated_rows


def _read_ods_structure(content_xml: bytes, sheet_name: str) -> SheetStructure:
    structure = SheetStructure()
    if b"number-rows-spanned" not in content_xml and b":formula" not in content_xml:
        return structure
    tables = ElementTree.fromstring(content_xml).iter(f"{_ODS_TABLE}table")
    table = next(table for table in tables if table.get(f"{_ODS_TABLE}name") == sheet_name)
    row_index = 0
    for row in table.iter(f"{_ODS_TABLE}table-row"):
        column = 0
        for cell in row:
            if (row_span := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                structure.merged_rows.setdefault(column, []).append(range(row_index, row_index + row_span))
            has_result = cell.get(_ODS_VALUE_TYPE) or len(cell)  # An empty text result has only a paragraph.
            if cell.get(f"{_ODS_TABLE}formula") and not has_result:
                structure.uncalculated_rows.setdefault(column, []).append(row_index)
            column += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
        row_index += int(row.get(f"{_ODS_TABLE}number-rows-repeated", 1))
    return structure
