"""Cuts CSV into records, as people save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from signallab.documents.tables.grid import Record
from signallab.documents.tables.layout import Layout
from signallab.errors import LabError

_DELIMITERS = ",;\t|"
#: Excel's way to name the delimiter, on a line before the header.
_DECLARED = re.compile(r'"?sep=(.)"?[,;]*(?:\r\n?|\n)', re.IGNORECASE)
#: The delimiter is chosen by this many lines, from at most this much of the file's start.
_SAMPLE_LINES = 100
_SAMPLE_SIZE = 2**16


def csv_records(text: str, layout: Layout, name: str) -> Iterator[Record]:
    """Each record of the text, with its line number. `name` names the file in errors."""
    declared = _DECLARED.match(text)
    if declared:
        # An empty line in its place keeps the line numbers right.
        text = "\n" + text[declared.end() :]
    lines = enumerate(io.StringIO(text[:_SAMPLE_SIZE], newline=None), 1)
    filled = (
        each for at, each in lines if at not in layout.skip and each.strip(_DELIMITERS + " \n")
    )
    sample = list(islice(filled, _SAMPLE_LINES)) or [""]
    delimiter = layout.delimiter or (declared[1] if declared else _delimiter_of(sample, name))
    # Spaces are part of a cell, unless the header shows that they only lay the file out.
    header = next(csv.reader(sample, delimiter=delimiter))
    padded = any(cell[:1] == " " for cell in header[1:]) or any(c[-2:] == "  " for c in header)
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.rstrip() for cell in cells] if padded else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise LabError("table.csv_invalid", path=name, line=line, detail=str(error)) from None


def _delimiter_of(sample: list[str], name: str) -> str:
    """The delimiter that occurs in the header. Of several, `csv.Sniffer` must accept just one."""
    header = next(csv.reader(sample), [])  # A quoted name may go on in the next line.
    in_header = [each for each in _DELIMITERS if each in ",".join(header)] or [","]
    if len(in_header) == 1:
        return in_header[0]
    found = [each for each in in_header if _separates(each, "".join(sample))]
    if len(found) != 1:
        raise LabError("table.delimiter_unclear", path=name, choices=list(map(repr, in_header)))
    return found[0]


def _separates(delimiter: str, sample: str) -> bool:
    try:
        return csv.Sniffer().sniff(sample, delimiter).delimiter == delimiter
    except csv.Error:
        return False
