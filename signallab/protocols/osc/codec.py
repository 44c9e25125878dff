"""Reads OSC 1.0 messages and bundles. No I/O.

This is done here because python-osc misreads what follows a tag that it does not know, and pads a
truncated number into a wrong one.
"""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from signallab.documents.framing import LengthPrefix, Slip
from signallab.protocols.framing import Framer, framer
from signallab.protocols.osc.parts import NTP_TO_UNIX_S, Transport
from signallab.text import compact_json, to_hex

BUNDLE = b"#bundle\0"
#: The time tag that means "at once".
IMMEDIATELY = 1
_FLOAT = struct.Struct(">f")


class Message(NamedTuple):
    """`args` are plain JSON values, as templates see them. A blob is hex."""

    address: str
    types: list[str]
    args: list[Any]
    #: The time of its bundle in Unix seconds, unless that is "at once".
    time_tag: float | None = None

    def plain(self) -> dict[str, Any]:
        """The message as templates see it."""
        timed = {} if self.time_tag is None else {"time_tag": self.time_tag}
        return {"address": self.address, "args": self.args, **timed}

    def typed(self) -> dict[str, Any]:
        """The message with each argument's type beside its value."""
        pairs = zip(self.types, self.args, strict=True)
        return self.plain() | {"args": [{"type": t, "value": v} for t, v in pairs]}

    def __str__(self) -> str:
        return " ".join((self.address, *map(compact_json, self.args)))


def stream_framer(transport: Transport) -> Framer:
    """What marks packets off in one direction of a TCP connection."""
    return framer(Slip() if transport == "tcp-slip" else LengthPrefix())


def decode(data: bytes) -> list[Message] | None:
    """Every message of a packet in order, or None if any of it is not OSC."""
    messages = []
    packets: list[tuple[bytes, float | None]] = [(data, None)]
    try:
        while packets:  # Not recursive: one datagram can nest 3,000 bundles.
            packet, time_tag = packets.pop()
            if packet.startswith(BUNDLE):
                packets += reversed(_elements(_Cursor(packet), time_tag))
            else:
                messages.append(_message(_Cursor(packet), time_tag))
    except (ValueError, KeyError):
        return None
    return messages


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
        data = self.take(4)
        (exact,) = _FLOAT.unpack(data)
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


def _elements(bundle: _Cursor, time_tag: float | None) -> list[tuple[bytes, float | None]]:
    """A bundle's elements with their time. If it says "at once", the outer bundle's time holds."""
    bundle.take(len(BUNDLE))
    tag = bundle.integer(8, signed=False)
    if tag > IMMEDIATELY:
        # The seconds wrap in 2036, so a time before 1968 is read as one after that (RFC 4330).
        wrapped = 0 if tag >> 63 else 2**32
        time_tag = round(tag / 2**32 + wrapped - NTP_TO_UNIX_S, 6)
    elements = []
    while not bundle.ended:
        elements.append((bundle.blob(), time_tag))
    return elements


def _message(cursor: _Cursor, time_tag: float | None) -> Message:
    message = Message(cursor.string(), [], [], time_tag)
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
