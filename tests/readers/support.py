"""Helpers that the reader tests share."""

import io
import socket
from contextlib import contextmanager

import polars as pl
import pytest
import xlsxwriter

from rocreport.errors import RocreportError
from tests.ingest.support import ingest_rows
from tests.servers import PASSWORD

FRAME = pl.DataFrame({"y": [1, 0, 0], "p": [0.9, 0.25, 0.5], "g": ["a", "b,c", "a"]})


def write_to_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_workbook(path, **rows_by_sheet):
    """Write each sheet's rows from column B on."""
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False}) as workbook:
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


def make_query_source(uri, query, **sql):
    return {"sql": {"uri": uri, "query": query, **sql}}


def capture_error(source, error_type=RocreportError, **options):
    """Return the message of the error, of exactly `error_type`, that reading `source` raises. It holds no password."""
    with pytest.raises(RocreportError) as caught:
        ingest_rows(None, source, **options)
    assert type(caught.value) is error_type, caught.value
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


@contextmanager
def start_silent_server():
    """Yield a loopback socket that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener
