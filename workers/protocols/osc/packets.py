"""Writes OSC 1.0 messages and bundles, and tests a message that was read. No I/O."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pythonosc.parsing import osc_types

from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.documents.framing import MAX_FRAME
from signallab.errors import LabError
from signallab.protocols.osc.codec import BUNDLE, IMMEDIATELY
from signallab.protocols.osc.codec import Message as Message
from signallab.protocols.osc.codec import decode as decode
from signallab.protocols.osc.parts import (
    NTP_TO_UNIX_S,
    ArgTest,
    OscArg,
    Transport,
    osc_value,
)
from signallab.templating.matching import holds, osc_matcher
from workers.engine.inbox import Match, Received, Test

_SIZE = struct.Struct(">I")


def _write_blob(blob: bytes) -> bytes:
    """Written here because python-osc refuses an empty blob."""
    return _SIZE.pack(len(blob)) + blob + bytes(-len(blob) % 4)


_WRITERS: dict[str, tuple[str, Callable[[Any], bytes]]] = {
    "int": ("i", osc_types.write_int),
    "long": ("h", osc_types.write_int64),
    "float": ("f", osc_types.write_float),
    "double": ("d", osc_types.write_double),
    "str": ("s", osc_types.write_string),
    "blob": ("b", _write_blob),
}


def write_arg(arg: OscArg) -> tuple[str, bytes]:
    """An argument's type tag and its bytes."""
    value = osc_value(arg.type, arg.value)
    if arg.type in _WRITERS:
        tag, write = _WRITERS[arg.type]
        return tag, write(value)
    return "N" if value is None else "T" if value else "F", b""


def encode(address: str, args: Iterable[OscArg] = (), limit: int = MAX_DATAGRAM) -> bytes:
    """A message from arguments whose templates have been rendered."""
    written = list(map(write_arg, args))
    tags = "," + "".join(tag for tag, _ in written)
    head = osc_types.write_string(address) + osc_types.write_string(tags)
    data = head + b"".join(value for _, value in written)
    return within(limit, data, "args")


def bundled(messages: Iterable[bytes], unix_time: float | None) -> bytes:
    """A bundle of encoded messages, to be acted on at that time or else at once."""
    return b"".join((_bundle_head(unix_time), *map(_write_blob, messages)))


def _bundle_head(unix_time: float | None) -> bytes:
    """A time tag is seconds since 1900 and a binary fraction, in 32 bits each."""
    if unix_time is None:
        return BUNDLE + IMMEDIATELY.to_bytes(8)
    return BUNDLE + ((round(unix_time * 2**32) + (NTP_TO_UNIX_S << 32)) % 2**64).to_bytes(8)


def largest_packet(transport: Transport) -> int:
    """The most bytes that an OSC packet may have: a datagram's on UDP, else a frame's."""
    return MAX_DATAGRAM if transport == "udp" else MAX_FRAME


def within(limit: int, packet: bytes, field: str) -> bytes:
    """The packet, unless it is too long."""
    if len(packet) > limit:
        raise LabError("node.too_long", field=field, max=limit, size=len(packet))
    return packet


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


def osc_test(pattern: str, args: Sequence[ArgTest]) -> Test:
    """Make a test that takes the first matching OSC message out of a received packet."""
    matches = matcher(pattern, args)

    def test(received: Received) -> Match | None:
        for index, message in enumerate(received.unread):
            if matches(message):
                del received.unread[index]
                value = message.plain() | {"from": received.peer}
                return Match(value, partial=bool(received.unread))
        return None

    return test
