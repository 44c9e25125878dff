"""The quick way from JSON to a message, for values that protobuf's constructor takes as they are.

protobuf's json_format reads every spelling, but in Python, and would be most of a call's cost
under load. Whatever is not plain here raises, and is left to it.
"""

from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor

_WHOLE = ("INT32", "INT64", "UINT32", "UINT64")
_JSON_TYPES: dict[int, type] = {
    **{getattr(FieldDescriptor, f"CPPTYPE_{name}"): int for name in _WHOLE},
    FieldDescriptor.CPPTYPE_DOUBLE: float,
    FieldDescriptor.CPPTYPE_BOOL: bool,
    FieldDescriptor.CPPTYPE_STRING: str,
    FieldDescriptor.CPPTYPE_ENUM: str,
    FieldDescriptor.CPPTYPE_MESSAGE: dict,
}


class _Field(NamedTuple):
    name: str
    json_type: Any
    is_repeated: bool
    message: Any


class PlainReader:
    """Turns parsed JSON into the keyword arguments of a message's class."""

    def __init__(self) -> None:
        self._fields: dict[Any, dict[str, _Field]] = {}

    def arguments(self, value: dict[str, Any], message: Any) -> dict[str, Any]:
        """Raises KeyError or TypeError for what is not plain. A hot path."""
        fields = self._fields.get(message) or self._learn(message)
        found: dict[str, Any] = {}
        for key, given in value.items():
            name, json_type, is_repeated, inner = fields[key]
            if not is_repeated:
                found[name] = self._plain(given, json_type, inner)
            elif type(given) is list:
                found[name] = [self._plain(each, json_type, inner) for each in given]
            else:
                raise TypeError(key)
        return found

    def _plain(self, given: Any, json_type: Any, inner: Any) -> Any:
        if type(given) is json_type:
            return self.arguments(given, inner) if inner else given
        if type(given) is int and json_type is float:
            return float(given)
        # JSON writes 64-bit numbers as text, and a template in quotes gives text too.
        if type(given) is str and json_type is int and given.isascii() and given.isdigit():
            return int(given)
        raise TypeError(given)

    def _learn(self, message: Any) -> dict[str, _Field]:
        fields = self._fields[message] = {}
        for each in filter(_is_plain, message.fields):
            field = _Field(
                each.name, _JSON_TYPES[each.cpp_type], each.is_repeated, each.message_type
            )
            fields[each.name] = fields[each.json_name] = field
        return fields


def has_own_json(message: Any) -> bool:
    """Maps and the well-known types, such as Timestamp, are not written as objects of fields."""
    return bool(message.full_name.startswith("google.protobuf.") or message.GetOptions().map_entry)


def _is_plain(field: Any) -> bool:
    is_choice = field.containing_oneof and len(field.containing_oneof.fields) > 1
    return (
        field.cpp_type in _JSON_TYPES
        and field.type != FieldDescriptor.TYPE_BYTES
        and not is_choice
        and not (field.message_type and has_own_json(field.message_type))
    )
