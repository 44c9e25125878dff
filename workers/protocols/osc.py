"""OSC 1.0 messages and bundles as bytes, and the test of a message. No I/O.

Decoding is done here because python-osc misreads what follows a tag that it does not know, and
pads a truncated number into a wrong one.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pythonosc.parsing import osc_types

from signallab.documents.forms import MAX_DATAGRAM
from signallab.documents.messages import ArgTest, OscArg, osc_value
from signallab.errors import LabError
from signallab.matching import holds, osc_matcher
from signallab.text import to_hex

_BUNDLE = b"#bundle\0"
_BUNDLE_HEAD = len(_BUNDLE) + 8  # Its time tag is ignored: every message counts at once.
_SIZE = struct.Struct(">I")
_FLOAT = struct.Struct(">f")


class Message(NamedTuple):
    """`args` are plain JSON values, as templates see them. A blob is hex."""

    address: str
    types: list[str]
    args: list[Any]

    def typed(self) -> dict[str, Any]:
        pairs = zip(self.types, self.args, strict=True)
        return {"address": self.address, "args": [{"type": t, "value": v} for t, v in pairs]}


def _write_blob(blob: bytes) -> bytes:
    """python-osc refuses an empty one."""
    return _SIZE.pack(len(blob)) + blob + bytes(-len(blob) % 4)


_WRITERS: dict[str, tuple[str, Callable[[Any], bytes]]] = {
    "int": ("i", osc_types.write_int),
    "long": ("h", osc_types.write_int64),
    "float": ("f", osc_types.write_float),
    "double": ("d", osc_types.write_double),
    "str": ("s", osc_types.write_string),
    "blob": ("b", _write_blob),
}


def encode(address: str, args: Iterable[OscArg] = ()) -> bytes:
    """A message from arguments whose templates have been rendered."""
    tags, values = ",", []
    for arg in args:
        value = osc_value(arg.type, arg.value)
        if arg.type in _WRITERS:
            tag, write = _WRITERS[arg.type]
            values.append(write(value))
        else:
            tag = "N" if value is None else "T" if value else "F"
        tags += tag
    data = b"".join((osc_types.write_string(address), osc_types.write_string(tags), *values))
    if len(data) > MAX_DATAGRAM:
        raise LabError("node.too_long", field="args", max=MAX_DATAGRAM, size=len(data))
    return data


def decode(data: bytes) -> list[Message] | None:
    """Every message of a datagram in order, or None if any of it is not OSC."""
    messages, packets = [], [data]
    try:
        while packets:  # Not recursive: one datagram can nest 3,000 bundles.
            packet = packets.pop()
            if packet.startswith(_BUNDLE):
                packets += reversed(_elements(_Cursor(packet)))
            else:
                messages.append(_message(_Cursor(packet)))
    except (ValueError, KeyError):
        return None
    return messages


def matcher(pattern: str, tests: Sequence[ArgTest] = ()) -> Callable[[Message], bool]:
    """A test of address and arguments. A test of an argument that is absent fails."""
    matches = osc_matcher(pattern)
    return lambda message: (
        matches(message.address)
        and all(
            test.index < len(message.args) and holds(message.args[test.index], test.op, test.value)
            for test in tests
        )
    )


class _Cursor:
    """Reads a packet's fields, which are padded to four bytes. Raises ValueError past its end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    @property
    def ended(self) -> bool:
        return self._at == len(self._data)

    def take(self, size: int) -> bytes:
        start = self._at
        self._at += size + -size % 4
        if self._at > len(self._data):
            raise ValueError("truncated")
        return self._data[start : start + size]

    def string(self) -> str:
        size = self._data.index(0, self._at) - self._at
        return self.take(size + 1)[:-1].decode(errors="replace")

    def integer(self, size: int, *, signed: bool = True) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def blob(self) -> bytes:
        return self.take(self.integer(4, signed=False))

    def float32(self) -> float | str:
        """The shortest decimal that is this float, so that a sender's 0.1 equals 0.1."""
        (exact,) = _FLOAT.unpack(data := self.take(4))
        for digits in range(6, 10):
            short = float(f"{exact:.{digits}g}")
            if abs(short) < 3.4028235e38 and _FLOAT.pack(short) == data:
                return short
        return _in_json(exact)


def _in_json(number: float) -> float | str:
    return number if math.isfinite(number) else str(number)


_READERS: dict[str, tuple[str, Callable[[_Cursor], Any]]] = {
    "i": ("int", lambda cursor: cursor.integer(4)),
    "h": ("long", lambda cursor: cursor.integer(8)),
    "f": ("float", _Cursor.float32),
    "d": ("double", lambda cursor: _in_json(struct.unpack(">d", cursor.take(8))[0])),
    "s": ("str", _Cursor.string),
    "S": ("str", _Cursor.string),
    "c": ("str", lambda cursor: cursor.take(4).decode("utf-32-be")),
    "b": ("blob", lambda cursor: to_hex(cursor.blob())),
    "t": ("time", lambda cursor: cursor.integer(8, signed=False)),
    "m": ("midi", lambda cursor: to_hex(cursor.take(4))),
    "r": ("color", lambda cursor: to_hex(cursor.take(4))),
    "T": ("bool", lambda _: True),
    "F": ("bool", lambda _: False),
    "N": ("nil", lambda _: None),
    "I": ("impulse", lambda _: None),
}


def _elements(bundle: _Cursor) -> list[bytes]:
    bundle.take(_BUNDLE_HEAD)
    elements = []
    while not bundle.ended:
        elements.append(bundle.blob())
    return elements


def _message(cursor: _Cursor) -> Message:
    message = Message(cursor.string(), [], [])
    tags = "," if cursor.ended else cursor.string()  # Mixing desks leave the tags out.
    if not message.address.startswith("/") or not tags.startswith(","):
        raise ValueError("not a message")
    for tag in tags[1:]:
        if tag not in "[]":  # An array's items count as arguments of their own.
            kind, read = _READERS[tag]
            message.types.append(kind)
            message.args.append(read(cursor))
    if not cursor.ended:
        raise ValueError("more data than the tags describe")
    return message
