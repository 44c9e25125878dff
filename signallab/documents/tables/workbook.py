"""Reads a sheet of an Excel workbook into records, as if it had been saved as CSV."""

import datetime
import io
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import openpyxl

from signallab.documents.tables.grid import Record
from signallab.errors import LabError
from signallab.text import cut


def sheet_records(content: bytes, sheet: str, name: str) -> Iterator[Record]:
    """Each row of a sheet. Without `sheet`, only one visible sheet may hold data."""
    try:
        # openpyxl warns of styles and extensions that it drops, which do not matter here.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for each in book.worksheets:
            each.reset_dimensions()  # Many programs declare a wrong size.
        width = 0
        for line, row in enumerate(_chosen(book, sheet, name).iter_rows(), 1):
            cells = [_text(cell.value, cell.number_format) for cell in row]
            width = max(width, len(cells))
            yield line, cells + [""] * (width - len(cells))  # A row ends at its last value.
    except LabError:
        raise
    except Exception as error:  # The library has no one type for a file that it cannot read.
        raise LabError("table.not_workbook", path=name, detail=cut(str(error))) from None


def _chosen(book: Any, sheet: str, name: str) -> Any:
    if sheet:
        found = [each for each in book.worksheets if each.title.casefold() == sheet.casefold()]
    else:
        shown = (each for each in book.worksheets if each.sheet_state == "visible")
        found = [each for each in shown if any(map(any, each.values))] or book.worksheets[:1]
    if len(found) != 1:
        raise LabError("table.sheet_unclear", path=name, choices=book.sheetnames[:50])
    return found[0]


def _text(value: Any, number_format: str | None) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            # Excel keeps 15 digits, and a format such as 00000 is how it keeps leading zeros.
            digits = f"{Decimal(f'{value:.15g}' if isinstance(value, float) else value):f}"
            return digits.zfill(len(number_format or "")) if _pads(number_format) else digits
        case datetime.datetime() if "h" not in (number_format or "").lower():
            return value.date().isoformat()
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)


def _pads(number_format: str | None) -> bool:
    return set(number_format or "") == {"0"}
