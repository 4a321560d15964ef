"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from functools import partial
lazy from xml.etree.ElementTree import ParseError
lazy from zipfile import BadZipFile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rocreport.issues import DataIssue, FatalReadError, format_list
from rocreport.readers.base import InputFile, ReadOptions, import_optional_dependency
from rocreport.readers.columns import build_batch, match_column_names, match_columns, resolve_layout
from rocreport.readers.frames import InMemorySplit
from rocreport.readers.header import MAX_HEADER_LINES, TOTALS_ROW_ISSUE, find_totals_label, select_header
lazy from rocreport.readers.sheet_structure import read_sheet_structure

_MAX_SHEET_ROWS = 1 << 20
_MAX_XLS_SHEET_ROWS = 1 << 16


def open_excel(file: InputFile, options: ReadOptions, location_offset: int) -> InMemorySplit:
    fastexcel = import_optional_dependency("fastexcel", "excel", "Excel files")
    content = file.local_path.read_bytes()
    try:
        workbook = fastexcel.read_excel(content)
        load_sheet = partial(workbook.load_sheet, header_row=None, skip_rows=0)
        sheets = {
            name: load_sheet(name, dtypes="string") for name in _filter_sheet_names(workbook.sheet_names, options)
        }
        hidden_names = {name for name, sheet in sheets.items() if sheet.visible != "visible" and options.sheet is None}
        texts_by_sheet = {name: sheet.to_polars() for name, sheet in sheets.items()}
        sheet_name, header_index, header = _select_sheet(texts_by_sheet, hidden_names, options)
        texts = texts_by_sheet[sheet_name]
        floats, booleans = (load_sheet(sheet_name, dtypes=dtype).to_polars() for dtype in ("float", "boolean"))
        sheet_columns = [column.absolute_index for column in sheets[sheet_name].available_columns()]
        structure = read_sheet_structure(content, sheet_name)
    except (fastexcel.FastExcelError, BadZipFile, ParseError) as error:
        description = f"{file.name} is damaged, locked or not a workbook"
        raise FatalReadError(DataIssue(None, description, "Save it again, without a password.")) from error
    if texts.height == (_MAX_XLS_SHEET_ROWS if file.name.lower().endswith(".xls") else _MAX_SHEET_ROWS):
        description = (
            f"the sheet {sheet_name} of {file.name} is filled to row {texts.height:,}, the last that it can have"
        )
        raise FatalReadError(
            DataIssue(None, description, "Later rows were probably cut off. Export to CSV or Parquet.")
        )
    layout = resolve_layout(header, options, may_be_data=not options.header)
    row_indices, issues = _find_data_rows(texts, header_index), []
    if _ends_with_totals_row(texts, row_indices):
        row_indices, issues = (
            row_indices[:-1],
            [TOTALS_ROW_ISSUE.with_locations(location_offset + row_indices[-1:] + 1)],
        )
    columns = {}
    for name, index in ((name, index) for name, indices in layout.indices.items() for index in indices):
        sheet_column = sheet_columns[index]
        if formula_rows := [row for row in structure.uncalculated_rows.get(sheet_column, ()) if row > header_index]:
            advice = "Open the workbook in a spreadsheet program and save it, or write values in place of formulas."
            issue = DataIssue(name, "a formula that was never calculated", advice)
            raise FatalReadError(issue.with_locations(location_offset + row + 1 for row in formula_rows))
        value_rows = np.arange(texts.height)  # A merged range holds its value in its first cell.
        for merged_rows in structure.merged_rows.get(sheet_column, ()):
            if merged_rows.start > header_index:
                value_rows[merged_rows.start : merged_rows.stop] = merged_rows.start
        typed_cells = (cells.to_series(index).gather(value_rows[row_indices]) for cells in (texts, floats, booleans))
        columns[index] = _merge_cell_types(*typed_cells, is_numeric=name in options.numeric_columns)
    return InMemorySplit(build_batch(columns, layout, location_offset + row_indices + 1, issues))


def _filter_sheet_names(sheet_names: list[str], options: ReadOptions) -> list[str]:
    """Return the sheet that `options.sheet` names, or all sheets if it is None."""
    if options.sheet is None:
        return sheet_names
    if not (matches := match_column_names(sheet_names, [options.sheet])):
        advice = f"The sheets are: {format_list(sheet_names)}."
        raise FatalReadError(DataIssue(None, f"no sheet is named {options.sheet}", advice))
    return [sheet_names[matches[options.sheet][0]]]


def _select_sheet(
    sheets: dict[str, pl.DataFrame], hidden_names: set[str], options: ReadOptions
) -> tuple[str, int, list[str]]:
    """Return the name, header row index and header of the only visible sheet that has the requested columns.

    The index is -1 if `options.header` gives the header.
    """
    headers: list[tuple[tuple[str, int], Sequence[str]]] = []
    for sheet_name, cells in sheets.items():
        rows = [[cell or "" for cell in row] for row in cells.head(MAX_HEADER_LINES).rows()]
        if rows and not options.header:
            headers.append(select_header((((sheet_name, index), row) for index, row in enumerate(rows)), options))
        elif rows and cells.width == len(options.header):
            headers.append(((sheet_name, -1), options.header))
    required_names = set(options.column_names)
    matching_sheets = [name for (name, _), header in headers if required_names <= match_columns(header, options).names]
    visible_sheets = [name for name in matching_sheets if name not in hidden_names]
    if required_names and len(visible_sheets) > 1:
        description = f"several sheets hold the columns: {format_list(visible_sheets)}"
        raise FatalReadError(DataIssue(None, description, "Name one in `sheet`."))
    if matching_sheets and not visible_sheets:
        description = f"only a hidden sheet holds the columns: {format_list(matching_sheets)}"
        raise FatalReadError(
            DataIssue(None, description, "Check `columns` or, to read that sheet, name it in `sheet`.")
        )
    if not (headers := [candidate for candidate in headers if candidate[0][0] not in hidden_names]):
        if options.header:
            description = f"`header` has {len(options.header)} names, but no sheet has that many columns"
            raise FatalReadError(DataIssue(None, description, "Name every column."))
        raise FatalReadError(DataIssue(None, "the workbook is empty", "Check the job that writes it."))
    (sheet_name, header_index), header = select_header(headers, options)
    return sheet_name, header_index, list(header)


def _find_data_rows(texts: pl.DataFrame, header_index: int) -> NDArray[np.int64]:
    """Return the indices of the non-blank rows after `header_index`."""
    has_content = texts.select(pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)).to_series()
    return np.flatnonzero(has_content.to_numpy()[header_index + 1 :]) + header_index + 1


def _ends_with_totals_row(texts: pl.DataFrame, row_indices: NDArray[np.int64]) -> bool:
    """Return whether the last of `row_indices` starts with a label, such as "Total", that no other row contains."""
    if not len(row_indices) or not (label := find_totals_label(texts.row(int(row_indices[-1])))):
        return False
    return not texts[row_indices[:-1]].select(pl.any_horizontal(pl.all().str.strip_chars() == label).any()).item()


def _merge_cell_types(texts: pl.Series, floats: pl.Series, booleans: pl.Series, *, is_numeric: bool) -> pl.Series:
    """Return one column at full precision, given its cells loaded as strings, as floats and as booleans.

    fastexcel rounds a number cell to nine decimals when it loads it as a string, and parses a text cell when it loads
    it as a float. Only a cell that is not text loads as a boolean, which distinguishes the two.
    """
    rounded_floats = texts.cast(pl.Float64, strict=False)
    is_number_cell = booleans.is_not_null() & rounded_floats.is_not_null()
    exact_texts = floats.cast(pl.String)
    if not is_numeric:
        return exact_texts.zip_with(is_number_cell & (rounded_floats != floats), texts)
    if is_number_cell.sum() == texts.count():
        return floats
    # With an exponent, the number 1.234 cannot be mistaken for text with a thousands separator.
    return exact_texts.str.replace(r"^([^e]*)$", "${1}e0").zip_with(is_number_cell, texts)
