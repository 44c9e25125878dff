"""The file with a row for each request: CSV, or JSON lines if its ending says so."""

import codecs
import csv
import io
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from signallab.commands.outputs import RowsWrite
from signallab.commands.snapshots import RequestBatch
from signallab.errors import LabError
from signallab.exporting.spreadsheet import REQUEST_COLUMNS, inert
from signallab.runtime.outputs import growing_output

#: A format for a number that a request does not have: it consumes the value and prints nothing.
_NO_NUMBER = "%.0s"


class RequestFile:
    """The file is created by the first `write`, so a run that never begins overwrites nothing."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._is_json = Path(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
        self._open = ExitStack()
        self._append: Callable[[bytes], None] | None = None

    def write(self, rows: RowsWrite) -> int:
        """Append the rows, and say how many they were. This blocks."""
        text, count = "", 0
        for batch in rows.batches:
            lines, written = self._lines(batch, rows)
            text, count = text + lines, count + written
        try:
            if self._append is None:
                self._append = self._open.enter_context(growing_output(self._path))
                if not self._is_json:  # Excel needs the mark.
                    self._append(codecs.BOM_UTF8 + _csv_line(list(REQUEST_COLUMNS)).encode())
            self._append(text.encode(errors="replace"))
        except OSError as error:  # A pipe whose reader has left.
            raise LabError("file.unwritable", path=self._path, detail=error.strerror) from error
        return count

    def close(self) -> None:
        self._open.close()

    def _lines(self, batch: RequestBatch, rows: RowsWrite) -> tuple[str, int]:
        """One `%` formats the whole batch, which is several times quicker than a call a row."""
        due, began, first, ended, signed, size = np.frombuffer(batch.samples).reshape(-1, 6).T
        sent_s = began - batch.start
        first_byte_s = np.maximum(np.where(first > 0, first, ended) - began, 0)
        numbers = np.column_stack(
            (
                *(rows.start_s + sent_s, rows.start_at + sent_s),
                *((ended - began) * 1000, first_byte_s * 1000, (began - due) * 1000, size),
            )
        )
        outcomes: list[int] = signed.astype(int).tolist()
        patterns = {each: self._pattern(each, batch, rows) for each in set(outcomes)}
        pattern = "".join(map(patterns.__getitem__, outcomes))
        return pattern % tuple(numbers.ravel().tolist()), len(outcomes)

    def _pattern(self, signed_outcome: int, batch: RequestBatch, rows: RowsWrite) -> str:
        """The `%` format of the row of a request with this outcome."""
        outcome, is_ok = abs(signed_outcome), signed_outcome > 0
        null = "null" if self._is_json else ""
        quoted = json.dumps if self._is_json else inert
        load, step, status = (
            quoted(text).replace("%", "%%")
            for text in (rows.load, batch.step, batch.statuses[outcome])
        )
        cells = [
            *(load, step, null if rows.level is None else f"{rows.level:.10g}"),
            *(status, json.dumps(is_ok), "%.6f", "%.6f"),
            "%.3f" if outcome in batch.timed else null + _NO_NUMBER,
            "%.3f" if outcome in batch.answered else null + _NO_NUMBER,
            *("%.3f", "%d"),
        ]
        if not self._is_json:
            return _csv_line(cells)
        members = (f'"{name}":{cell}' for name, cell in zip(REQUEST_COLUMNS, cells, strict=True))
        return f"{{{','.join(members)}}}\n"


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()
