"""An osc node's packet as constant bytes and typed holes. No I/O, and rendering is a hot path."""

import struct
from collections.abc import Callable
from math import isfinite
from typing import Any

from signallab.documents.rendering import Field, filler
from signallab.errors import LabError
from signallab.protocols.osc.parts import (
    OSC_NUMBERS,
    OscArg,
    is_relative,
    messages_of,
    osc_value,
    time_of,
)
from signallab.templating.scope import Scope
from signallab.templating.values import as_str
from workers.protocols.osc import packets as osc

_REMEMBERED_ADDRESSES = 4096
#: The zero bytes that end and pad a string, by its length modulo 4.
_ENDINGS = [bytes(4 - length) for length in range(4)]


class OscHole:
    """The bytes of a message that differ from one packet to the next."""

    def __init__(self, field: Field | None) -> None:
        self.field: Any = field

    def write(self, scope: Scope) -> bytes:
        raise NotImplementedError


class AddressHole(OscHole):
    def __init__(self, field: Field) -> None:
        OscHole.__init__(self, field)
        self._written: dict[str, bytes] = {}

    def write(self, scope: Scope) -> bytes:
        address = self.field.template.render(scope)
        written = self._written.get(address)
        if written is None:
            written = _string(self.field.text.check(address).encode())
            if len(self._written) < _REMEMBERED_ADDRESSES:
                self._written[address] = written
        return written


class NumberHole(OscHole):
    def __init__(self, arg: OscArg) -> None:
        OscHole.__init__(self, arg.value)
        self._kind = arg.type
        self._takes_floats = arg.type in ("float", "double")
        self._pack = struct.Struct(OSC_NUMBERS[arg.type]).pack

    def write(self, scope: Scope) -> bytes:
        value = self.field.template.value(scope)
        if type(value) is int or (self._takes_floats and type(value) is float and isfinite(value)):
            try:
                return self._pack(value)
            except (struct.error, OverflowError):
                pass  # The slow path below raises a proper error.
        return self._pack(osc_value(self._kind, as_str(value)))


class StringHole(OscHole):
    def write(self, scope: Scope) -> bytes:
        data = self.field.template.render(scope).encode()
        if b"\0" in data:
            self.field.check(data)
        return _string(data)


class ArgumentHole(OscHole):
    """A value that needs parsing: a blob's digits, JSON, or a bool, which is a type tag."""

    def __init__(self, arg: OscArg) -> None:
        OscHole.__init__(self, None)
        self._fill = filler(arg)
        self._is_tag = arg.type == "bool"

    def write(self, scope: Scope) -> bytes:
        tag, data = osc.write_arg(self._fill(scope))
        return tag.encode() if self._is_tag else data


class MessagePlan:
    """One message. Holes are filled in the document's order, which seeded values depend on."""

    def __init__(self, address: Any, args: list[OscArg], limit: int) -> None:
        head = AddressHole(address) if isinstance(address, Field) else _string(address.encode())
        tags, values = [], []
        holes: list[OscHole | bytes] = [head]
        for arg in args:
            tag, value = _argument(arg)
            tags.append(tag)
            values.append(value)
            holes += (tag, value)
        self._limit = limit
        #: The constant bytes, with a place for a hole between each two.
        self._pieces = [b""]
        places = {}
        for piece in [head, b",", *tags, _ENDINGS[(1 + len(tags)) % 4], *values]:
            if isinstance(piece, OscHole):
                places[piece] = len(self._pieces)
                self._pieces += (b"", b"")
            else:
                self._pieces[-1] += piece
        self._holes = [(places[each], each) for each in holes if isinstance(each, OscHole)]

    def render(self, scope: Scope) -> bytes:
        pieces = self._pieces
        for place, hole in self._holes:
            try:
                pieces[place] = hole.write(scope)
            except LabError as error:
                path = hole.field.text.path if hole.field else None
                raise LabError(error.problem.at(field=path)) from None
        data = b"".join(pieces)
        return data if len(data) <= self._limit else osc.within(self._limit, data, "args")


class PacketPlan:
    """A planned node's message or bundle. A relative time tag counts from what `due_time` gives."""

    def __init__(self, planned: Any, due_time: Callable[[Scope], float]) -> None:
        self._limit = osc.largest_packet(planned.transport)
        self._messages = [
            MessagePlan(each.address, each.args, self._limit) for each in messages_of(planned)
        ]
        self._is_bundle = bool(planned.bundle)
        self._due_time = due_time
        self._time_tag = planned.time_tag if isinstance(planned.time_tag, Field) else None
        if self._time_tag is None:
            self._read_time_tag(planned.time_tag)

    def render(self, scope: Scope) -> bytes:
        messages = []
        for message in self._messages:
            messages.append(message.render(scope))
        if self._time_tag is not None:
            self._read_time_tag(self._time_tag.render(scope))
        if self._is_bare:
            return messages[0]
        unix_time = self._time + self._due_time(scope) if self._is_relative else self._time
        return osc.within(self._limit, osc.bundled(messages, unix_time), "bundle")

    def _read_time_tag(self, text: str) -> None:
        self._is_bare = not self._is_bundle and not text.strip()
        self._is_relative = is_relative(text)
        self._time: Any = time_of(text, 0)


def _argument(arg: OscArg) -> tuple[OscHole | bytes, OscHole | bytes]:
    """An argument's type tag and value, each as constant bytes or a hole."""
    is_json = isinstance(arg.value, (list, dict)) and arg.type != "blob"  # It may hold templates.
    if not (is_json or isinstance(arg.value, Field)):
        tag, value = osc.write_arg(arg)
        return tag.encode(), value
    if arg.type == "bool":
        return ArgumentHole(arg), b""
    tag = osc.write_arg(OscArg(arg.type))[0]
    if is_json or arg.type in ("blob", "nil"):
        return tag.encode(), ArgumentHole(arg)
    return tag.encode(), StringHole(arg.value) if arg.type == "str" else NumberHole(arg)


def _string(data: bytes) -> bytes:
    return data + _ENDINGS[len(data) % 4]
