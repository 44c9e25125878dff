"""Python's own operations on bytes, for hot paths.

Cython would call each as a method, which costs more than the work itself. So a compiled module that
writes `octets.find(…)` gets libc's version from `octets.pxd` in its place.
"""

import re
import struct
from functools import cache
from typing import Any

#: `find(data, byte, start, end)` gives the byte's first position within those bounds, or -1.
find = bytes.find
#: `joined(pieces)` takes a list.
joined = b"".join
#: `lines(data)` is for data without a CR. A last LF begins no further line.
lines = bytes.splitlines

_pack_six = struct.Struct("6d").pack


def part(data: bytes, start: int, end: int) -> bytes:
    """Neither bound may be negative."""
    return data[start:end]


def beginning(buffer: bytearray, size: int) -> bytes:
    """Its first bytes."""
    return bytes(buffer[:size])


def big_endian(number: int, size: int) -> bytes:
    """It must fit, in eight bytes at most."""
    return number.to_bytes(size)


def decimal(number: int) -> bytes:
    """It must fit in eight bytes, without a sign."""
    return b"%d" % number


def count_marked(data: bytes, marks: bytes) -> int:
    """How many of its bytes have a 1 in a table of 256 zeros and ones."""
    return data.translate(marks).count(1)


def skip(data: bytes, start: int, marks: bytes) -> int:
    """The first position from `start` whose byte has no 1 in such a table, or else the end."""
    return _run_of(marks)(data, start).end()  # type: ignore[no-any-return]


@cache
def _run_of(marks: bytes) -> Any:
    marked = bytes(byte for byte in range(256) if marks[byte])
    return re.compile(b"[%b]*" % re.escape(marked)).match


def stands_at(data: bytes, at: int, piece: bytes) -> bool:
    """Whether exactly these bytes stand at that position."""
    return data.startswith(piece, at)


def find_line(data: bytes, start: int, word: bytes) -> int:
    """Where the first line after `start` begins that begins with this lower-case word, or 0."""
    return data.lower().find(b"\n" + word, start) + 1


def has_word(data: bytes, at: int, word: bytes) -> bool:
    """Whether this lower-case word stands at that position, in any case."""
    return data[at : at + len(word)].lower() == word


def append_doubles(
    buffer: bytearray, a: float, b: float, c: float, d: float, e: float, f: float
) -> None:
    """In this machine's own format."""
    buffer += _pack_six(a, b, c, d, e, f)
