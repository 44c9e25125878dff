"""A fast encoder from JSON to protobuf, for the usual spelling of each value. A hot path.

protobuf's json_format accepts every spelling, but it is slow enough to be most of a call's cost
under load. Anything unusual raises here, and is left to json_format.
"""

from binascii import a2b_base64
from collections.abc import Callable
from operator import attrgetter
from struct import Struct
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from signallab.runtime import octets

_TEXT, _BYTES, _MESSAGE, _BOOL, _ENUM, _WHOLE, _ZIGZAG, _REAL = range(8)
_VARINT, _EIGHT_BYTES, _WITH_LENGTH, _FOUR_BYTES = 0, 1, 2, 5
#: For each type of field: its kind, and for a number of fixed size its format in `struct`.
_TYPES = {
    getattr(FieldDescriptor, f"TYPE_{name}"): (kind, code)
    for names, kind, code in (
        ("STRING", _TEXT, ""),
        ("BYTES", _BYTES, ""),
        ("MESSAGE", _MESSAGE, ""),
        ("BOOL", _BOOL, ""),
        ("ENUM", _ENUM, ""),
        ("INT32 INT64 UINT32 UINT64", _WHOLE, ""),
        ("SINT32 SINT64", _ZIGZAG, ""),
        ("FIXED32", _WHOLE, "<I"),
        ("FIXED64", _WHOLE, "<Q"),
        ("SFIXED32", _WHOLE, "<i"),
        ("SFIXED64", _WHOLE, "<q"),
        ("FLOAT", _REAL, "<f"),
        ("DOUBLE", _REAL, "<d"),
    )
    for name in names.split()
}
_BOUNDS: dict[int, tuple[float, float]] = {
    FieldDescriptor.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    FieldDescriptor.CPPTYPE_UINT32: (0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_UINT64: (0, 2**64 - 1),
    FieldDescriptor.CPPTYPE_FLOAT: (-3.4e38, 3.4e38),
    FieldDescriptor.CPPTYPE_DOUBLE: (-1e308, 1e308),
}
_ONE_BYTE = [bytes((number,)) for number in range(128)]
#: How a field's default is written: as a length or a number of 0, in one, four or eight bytes.
_DEFAULTS = frozenset((bytes(1), bytes(4), bytes(8)))


class PlainWriter:
    """Writes the messages of one type, as protobuf's own encoder would."""

    def __init__(self, message: Any) -> None:
        self._message = message
        #: The fields by proto name and by JSON name. Filled on first use, as a type may be
        #: recursive.
        self._fields: dict[str, _Field] | None = None
        #: The number of plain fields, or -1 if only json_format can encode this type.
        self._count = 0

    def write(self, value: Any) -> bytes:
        """Raises KeyError, TypeError or ValueError for what is not plain."""
        fields = self._learn() if self._fields is None else self._fields
        if type(value) is not dict or self._count < 0:
            raise TypeError(value)
        pieces = [b""] * self._count
        for key, given in value.items():
            field = fields[key]
            if pieces[field.position]:
                raise KeyError(key)  # It is there in both spellings.
            pieces[field.position] = field.write(given)
        return octets.joined(pieces)

    def _learn(self) -> "dict[str, _Field]":
        message, fields = self._message, {}
        for each in sorted(filter(_is_plain, message.fields), key=attrgetter("number")):
            fields[each.name] = fields[each.json_name] = _Field(each, self._count)
            self._count += 1
        if has_own_json(message) or any([each.is_required for each in message.fields]):  # noqa: C419
            self._count = -1
        self._fields = fields
        return fields


class _Field:
    def __init__(self, field: Any, position: int) -> None:
        self.position = position
        self._kind, code = _TYPES[field.type]
        self._pack: Callable[[Any], bytes] | None = Struct(code).pack if code else None
        self._least, self._most = _BOUNDS.get(field.cpp_type, (0, 0))
        self._is_repeated, self._is_packed = field.is_repeated, field.is_packed
        self._omits_default = not field.has_presence
        self._inner = PlainWriter(field.message_type) if self._kind == _MESSAGE else None
        values = field.enum_type.values if self._kind == _ENUM else ()
        self._numbers = {each.name: each.number for each in values}
        wire_type = _VARINT
        if self._is_packed or self._kind in (_TEXT, _BYTES, _MESSAGE):
            wire_type = _WITH_LENGTH
        elif code:
            wire_type = _FOUR_BYTES if Struct(code).size == 4 else _EIGHT_BYTES
        self._tag = _varint(field.number << 3 | wire_type)

    def write(self, given: Any) -> bytes:
        if not self._is_repeated:
            data = self._value(given)
            return b"" if self._omits_default and data in _DEFAULTS else self._tag + data
        if type(given) is not list:
            raise TypeError(given)
        values = [self._value(each) for each in given]
        if not values:
            return b""
        return self._tag + (
            _with_length(octets.joined(values)) if self._is_packed else self._tag.join(values)
        )

    def _value(self, given: Any) -> bytes:
        kind = self._kind
        if self._inner is not None:
            return _with_length(self._inner.write(given))
        if type(given) is str:
            if kind == _TEXT:
                return _with_length(given.encode())
            if kind == _BYTES:
                return _with_length(a2b_base64(given, strict_mode=True))
            if kind == _ENUM:
                return _varint(self._numbers[given])
            # JSON writes 64-bit numbers as text, and a template in quotes gives text too.
            if given.isascii() and given.isdigit():
                given = int(given)
        if kind == _BOOL and type(given) is bool:
            return _varint(int(given))
        is_number = kind >= _WHOLE and (
            type(given) is int or (type(given) is float and kind == _REAL)
        )
        if not (is_number and self._least <= given <= self._most):
            raise TypeError(given)
        if self._pack is not None:
            return self._pack(given)
        return _varint(given << 1 ^ given >> 63 if kind == _ZIGZAG else given)


def has_own_json(message: Any) -> bool:
    """Maps and the well-known types, such as Timestamp, are not written as objects of fields."""
    return bool(message.full_name.startswith("google.protobuf.") or message.GetOptions().map_entry)


def _is_plain(field: Any) -> bool:
    is_choice = field.containing_oneof and len(field.containing_oneof.fields) > 1
    is_special = field.message_type and has_own_json(field.message_type)
    return field.type in _TYPES and not (is_choice or is_special)


def _with_length(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _varint(number: Any) -> bytes:
    """Seven bits a byte, the lowest first. A negative number always has 64 bits."""
    rest: int = number & 0xFFFF_FFFF_FFFF_FFFF
    if rest < 128:
        return _ONE_BYTE[rest]
    if rest >> 56:  # It would not fit into the eight bytes of `packed`.
        return bytes((rest & 127 | 128,)) + _varint(rest >> 7)
    packed, size = 0, 1
    while rest >= 128:
        packed = (packed | rest & 127 | 128) << 8
        rest, size = rest >> 7, size + 1
    return octets.big_endian(packed | rest, size)
