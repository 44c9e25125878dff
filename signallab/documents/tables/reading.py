"""Reads a data file into the fields of a `TableFile`. Its name's ending says its format."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import webencodings

from signallab.documents.files import parse_json, read_bytes, undecodable_line
from signallab.documents.tables.delimited import csv_records
from signallab.documents.tables.grid import Record, columns_and_rows
from signallab.documents.tables.layout import Layout
from signallab.documents.tables.packing import MAX_COLUMNS, MAX_TABLE_BYTES, pack
from signallab.errors import LabError

_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")


def read_table(path: Path, layout: Layout) -> dict[str, Any]:
    """The packed rows, their number and their columns."""
    name, ending = str(path), path.suffix.lower()
    content = read_bytes(path, MAX_TABLE_BYTES)
    if ending in _WORKBOOKS:
        # Imported here, because openpyxl is slow to load.
        from signallab.documents.tables.workbook import sheet_records

        return _of_cells(partial(sheet_records, content, layout.sheet, name), layout, name)
    text = _text_of(content, layout.encoding, name)
    if ending != ".json" and ending not in _JSON_LINES:
        return _of_cells(partial(csv_records, text, layout, name), layout, name)
    rows = _json_lines(text, name) if ending in _JSON_LINES else _json_array(text, name)
    keys: dict[str, Any] = {}
    packed, count = pack(_noting_keys(rows, keys), name)
    return {
        "base64": packed,
        "count": count,
        "columns": list(keys) if len(keys) <= MAX_COLUMNS else [],
    }


def _text_of(content: bytes, encoding: str, name: str) -> str:
    """Decode a file. A byte-order mark overrules `encoding`."""
    try:
        text: str = webencodings.decode(content, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        raise LabError(
            "table.encoding", path=name, line=undecodable_line(error), name=encoding
        ) from None
    if "\0" in text:  # It is UTF-16 without a mark, or no text at all.
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LabError("table.encoding", path=name, line=line, name=encoding)
    return text


def _of_cells(records: Callable[[], Iterator[Record]], layout: Layout, name: str) -> dict[str, Any]:
    columns, cells = columns_and_rows(records, layout, name)
    packed, count = pack(cells, name)
    return {"base64": packed, "count": count, "columns": columns, "has_cells": True}


def _noting_keys(rows: Iterator[Any], keys: dict[str, Any]) -> Iterator[Any]:
    for row in rows:
        if type(row) is dict and len(keys) <= MAX_COLUMNS:
            keys.update(row)
        yield row


def _json_array(text: str, name: str) -> Iterator[Any]:
    rows = _decoded(text, name, 0)
    if not isinstance(rows, list):
        raise LabError("table.not_array", path=name)
    return iter(rows)


def _json_lines(text: str, name: str) -> Iterator[Any]:
    for before, line in enumerate(io.StringIO(text, newline=None)):
        if line.strip():
            yield _decoded(line, name, before)


def _decoded(text: str, name: str, lines_before: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        # This parser is slower, but its error has line and column.
        parse_json("\n" * lines_before + text, name)
        raise LabError("file.unreadable", path=name, detail=str(error)) from None
