"""Walks a raw document by its type, on the client, before any reader has seen it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import inspect

from signallab.documents.attachments import File
from signallab.documents.fields import type_of, unwrap
from signallab.documents.files import Spelt, check_depth, parse_json
from signallab.errors import LabError
from signallab.problems import Path

_CONTAINERS = (
    inspect.StructType,
    inspect.UnionType,
    inspect.ListType,
    inspect.TupleType,
    inspect.DictType,
)


class Leaf(NamedTuple):
    """A file, or a value whose type has no members."""

    value: Any
    kind: inspect.Type
    path: Path
    #: The list or object that holds it.
    holder: Any


def with_leaves(document: Any, annotation: Any, change: Callable[[Leaf], Any]) -> Any:
    """A copy with each leaf replaced. What `change` leaves alone stays as it was written."""
    check_depth(document, "document")
    return _changed(Leaf(document, type_of(annotation), (), None), change)


def as_spelt(document: Any, annotation: Any) -> Any:
    """Resolve each `Spelt` value: `1.10` stays that text in a text field, and else is a number."""

    def text(leaf: Leaf) -> Any:
        is_text = isinstance(leaf.value, Spelt) and isinstance(leaf.kind, inspect.StrType)
        return leaf.value.text if is_text else leaf.value

    return _without_spellings(with_leaves(document, annotation, text))


def file_class(kind: inspect.Type) -> type[File] | None:
    """Which `File` this type is, if any."""
    if isinstance(kind, inspect.StructType) and issubclass(kind.cls, File):
        return kind.cls
    return None


def _without_spellings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_spellings(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_spellings(each) for each in value]
    return value.value if isinstance(value, Spelt) else value


def _changed(at: Leaf, change: Callable[[Leaf], Any]) -> Any:
    kind, marks = unwrap(at.kind)
    if file_class(kind) or not isinstance(kind, _CONTAINERS):
        return change(at._replace(kind=kind))
    value = at.value
    with suppress(LabError):
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            value = parse_json(value, "document")  # Some MCP clients send objects as text.
        if "accept" in marks and isinstance(kind, inspect.ListType):
            value = marks["accept"](value)
    changed = {}
    for key, inner in _members(value, kind).items():
        new = _changed(Leaf(value[key], inner, (*at.path, key), value), change)
        if new is not value[key]:
            changed[key] = new
    if not changed:
        return at.value
    if isinstance(value, dict):
        return value | changed
    return [changed.get(position, each) for position, each in enumerate(value)]


def _members(value: Any, kind: inspect.Type) -> dict[Any, inspect.Type]:
    """The type of each member of a raw list or object, by its position or key."""
    match kind, value:
        case inspect.ListType(), list() | tuple():
            return dict.fromkeys(range(len(value)), kind.item_type)
        case inspect.TupleType(), list() | tuple():
            return dict(enumerate(kind.item_types[: len(value)]))
        case inspect.DictType(), dict():
            return dict.fromkeys(value, kind.value_type)
        case inspect.StructType(), dict():
            return {
                each.encode_name: each.type for each in kind.fields if each.encode_name in value
            }
        case inspect.UnionType(), dict():
            for option, _ in map(unwrap, kind.types):
                if isinstance(option, inspect.StructType) and _has_tag(value, option):
                    return _members(value, option)
    return {}


def _has_tag(value: dict[str, Any], kind: inspect.StructType) -> bool:
    return str(value.get(kind.tag_field or "")).strip().lower() == str(kind.tag).lower()
