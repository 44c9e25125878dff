"""A table as it is sent to the engine: one line of JSON for each row, compressed.

Only the client that reads the file ever holds all rows as objects. A shard keeps the lines, and
decodes each row when it is used.
"""

import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.runtime.abandoning import stop_if_abandoned

MAX_ROWS = 5_000_000
MAX_COLUMNS = 4096
#: The limit of a data file, and of its rows as JSON, which every shard holds in memory.
MAX_TABLE_BYTES = 256 * 2**20
_BATCH = 4096
_DECODED_BYTES = 2**20

_decode = msgspec.json.Decoder().decode


def pack(rows: Iterable[Any], name: str) -> tuple[bytes, int]:
    """The packed rows of the file `name`, and their number."""
    encoder, compressor = msgspec.json.Encoder(), zlib.compressobj(level=1)
    remaining, pieces, count, size = iter(rows), [], 0, 0
    while batch := list(islice(remaining, _BATCH)):
        stop_if_abandoned()
        lines = encoder.encode_lines(batch)
        count, size = count + len(batch), size + len(lines)
        if count > MAX_ROWS or size > MAX_TABLE_BYTES:
            raise LabError(
                "table.too_large", path=name, max=MAX_ROWS, max_mib=MAX_TABLE_BYTES >> 20
            )
        pieces.append(compressor.compress(lines))
    if not count:
        raise LabError("table.empty", path=name)
    return b"".join([*pieces, compressor.flush()]), count


def lines_of(packed: bytes, count: int, name: str) -> bytes:
    """Unpack the rows into lines. Raises a LabError unless there are `count` of them."""
    decompressor = zlib.decompressobj()
    try:
        lines = decompressor.decompress(packed, MAX_TABLE_BYTES + 1)
    except zlib.error:
        lines = b""
    if not (lines and decompressor.eof and lines.count(b"\n") == count):
        raise LabError("table.damaged", path=name)
    return lines


class Rows(Sequence[Any]):
    """Rows by position, from 0. With `columns`, each line is a list of their cells."""

    def __init__(self, lines: bytes, columns: list[str] | None, name: str) -> None:
        import numpy as np  # A client that only packs rows does not need it.

        ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")).astype(np.int32)
        self._starts = np.concatenate(([0], ends + 1), dtype=np.int32).data
        self._lines = lines
        self._columns = columns
        self._name = name
        #: Decoded rows, for a table that is small enough to hold them all.
        self._decoded: dict[int, Any] | None = {} if len(lines) <= _DECODED_BYTES else None

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, position: Any) -> Any:
        if self._decoded is None:
            return self._row(position)
        if position not in self._decoded:
            self._decoded[position] = self._row(position)
        return self._decoded[position]

    def _row(self, position: int) -> Any:
        starts = self._starts
        try:
            row = _decode(self._lines[starts[position] : starts[position + 1]])
            return dict(zip(self._columns, row, strict=True)) if self._columns else row
        except (ValueError, TypeError, RecursionError):
            raise LabError("table.damaged", path=self._name) from None
