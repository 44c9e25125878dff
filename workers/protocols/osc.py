"""Writes OSC 1.0 messages and bundles, and tests a message that was read. No I/O."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pythonosc.parsing import osc_types

from signallab.documents.forms import MAX_DATAGRAM
from signallab.documents.messages import ArgTest, OscArg, osc_value
from signallab.errors import LabError
from signallab.matching import holds, osc_matcher
from signallab.osc import Message, decode

__all__ = ["Message", "decode", "encode", "matcher"]

_SIZE = struct.Struct(">I")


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
