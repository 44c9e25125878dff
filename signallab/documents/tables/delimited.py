"""Reads CSV as people save it. Every cell stays text, and what is ambiguous is refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from signallab.documents.tables.packing import MAX_COLUMNS
from signallab.errors import LabError
from signallab.text import cut

_DELIMITERS = ",;\t|"
#: Excel's way to name the delimiter, on a line before the header.
_DECLARED = re.compile(r'"?sep=(.)"?[,;]*(?:\r\n?|\n)', re.IGNORECASE)
#: The delimiter is chosen by this many rows, from at most this much of the file's start.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 2**20


def read_csv(text: str, name: str) -> tuple[list[str], Iterator[list[str]]]:
    """The names of the columns, and each row's cells. `name` is the file's, for errors."""
    declared = _DECLARED.match(text)
    if declared:
        text = "\n" + text[declared.end() :]  # The empty line keeps the lines' numbers.
    delimiter = declared[1] if declared else _delimiter_of(text[:_SAMPLE_SIZE], name)
    _, header = next(_records(text[:_SAMPLE_SIZE], delimiter, name, padded=False), (0, []))
    # Spaces are part of a cell, unless the header shows that they only lay the file out.
    padded = any(cell[:1] == " " for cell in header[1:]) or any(c[-2:] == "  " for c in header)
    records = _records(text, delimiter, name, padded=padded)
    line, header = next(records, (0, []))
    columns = _columns(header, line, name)
    return columns, _rows(records, header[: len(columns)], name)


def _records(
    text: str, delimiter: str, name: str, *, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    """The records that are not empty, each with the line on which it begins."""
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, [cell.rstrip() for cell in cells] if padded else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise LabError("table.csv_invalid", path=name, line=line, detail=str(error)) from None


def _delimiter_of(sample: str, name: str) -> str:
    """The delimiter that splits the header, and gives the most rows the header's width."""
    fits: dict[str, tuple[int, int]] = {}
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        filled = (cells for cells in reader if "".join(cells).strip(f"{_DELIMITERS} "))
        try:
            widths = [len(cells) for cells in islice(filled, _SAMPLE_ROWS)]
        except csv.Error:
            continue
        if widths and widths[0] > 1:
            fits[delimiter] = widths.count(widths[0]), widths[0]
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise LabError("table.delimiter_unclear", path=name, choices=list(map(repr, best)))
    return best[0] if best else ","


def _columns(header: list[str], line: int, name: str) -> list[str]:
    columns = [cell.strip() for cell in header]
    while columns and not columns[-1]:
        columns.pop()
    if len(columns) > MAX_COLUMNS:
        raise LabError("node.too_many", max=MAX_COLUMNS, size=len(columns), file=name)
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise LabError("table.column_repeated", path=name, line=line, name=cut(column, 60))
    return columns


def _rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], name: str
) -> Iterator[list[str]]:
    width = len(header)
    for line, cells in records:
        if len(cells) != width:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise LabError(
                    "table.row_width", path=name, line=line, cells=len(cells), columns=width
                )
            del cells[width:]
        # Files that were joined repeat their header. In a single column it may well be a value.
        if cells != header or width == 1:
            yield cells
