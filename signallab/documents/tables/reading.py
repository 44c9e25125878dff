"""Reads a data file into the fields of a `TableFile`. Its name's ending says its format."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from signallab.documents.files import parse_json, read_bytes
from signallab.documents.tables.delimited import read_csv
from signallab.documents.tables.packing import MAX_COLUMNS, MAX_TABLE_BYTES, pack
from signallab.errors import LabError

_JSON_LINES = (".jsonl", ".ndjson")


def read_table(path: Path) -> dict[str, Any]:
    """The packed rows, their number and their columns."""
    name, ending = str(path), path.suffix.lower()
    try:
        text = read_bytes(path, MAX_TABLE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LabError("file.encoding", path=name, line=line) from None
    if "\0" in text:  # A NUL character means that the file is UTF-16, or is not text.
        raise LabError("file.encoding", path=name, line=text.count("\n", 0, text.index("\0")) + 1)
    if ending != ".json" and ending not in _JSON_LINES:
        columns, cells = read_csv(text, name)
        packed, count = pack(cells, name)
        return {"base64": packed, "count": count, "columns": columns, "has_cells": True}
    rows = _json_lines(text, name) if ending in _JSON_LINES else _json_array(text, name)
    keys: dict[str, Any] = {}
    packed, count = pack(_noting_keys(rows, keys), name)
    return {
        "base64": packed,
        "count": count,
        "columns": list(keys) if len(keys) <= MAX_COLUMNS else [],
    }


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
        parse_json("\n" * lines_before + text, name)  # It is slower, but names line and column.
        raise LabError("file.unreadable", path=name, detail=str(error)) from None
