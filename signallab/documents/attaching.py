"""Puts the content of the files that a document names into it, on the client."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import inspect

from signallab import problems
from signallab.documents.attachments import File
from signallab.documents.fields import type_of, unwrap
from signallab.documents.files import check_depth, parse_json
from signallab.documents.templated import names_in, no_template
from signallab.errors import LabError, located

#: What all of a document's files may take once they are attached. Tables are compressed.
MAX_ATTACHED = 96 * 2**20

#: Takes a file's class, its raw fields and its path in the document, and returns its replacement.
_Change = Callable[[type[File], dict[str, Any], problems.Path], Any]


def attach(document: Any, annotation: Any, folder: str | Path = ".") -> Any:
    """A copy of a raw document of this type, with each `File` read relative to `folder`.

    Anything that is not a file is left for the reader to judge.
    """
    size = 0

    def read(kind: type[File], fields: dict[str, Any], field_path: problems.Path) -> Any:
        nonlocal size
        if fields.get("base64") is not None:
            return fields
        name = fields["name"]
        with located(field=field_path):
            try:
                content = kind.read(Path(name) if name.startswith("~") else Path(folder, name))
            except LabError as error:
                if error.code == "file.not_found" and names_in(name):
                    raise LabError(no_template(name)) from None
                raise
            size += len(content["base64"])
            if size > MAX_ATTACHED:
                raise LabError("file.too_much_attached", path=name, max_mib=MAX_ATTACHED / 2**20)
        return fields | content

    check_depth(document, "document")
    return _with_files(document, type_of(annotation), (), read)


def without_contents(document: Any, annotation: Any) -> Any:
    """A copy of a raw document of this type, in which each attached file is its path again."""
    check_depth(document, "document")
    return _with_files(document, type_of(annotation), (), lambda _, fields, __: fields["name"])


def named_files(document: Any, annotation: Any) -> list[str]:
    """The paths of the files that a raw document of this type names."""
    names: list[str] = []
    _with_files(document, type_of(annotation), (), lambda _, file, __: names.append(file["name"]))
    return names


def _with_files(
    written: Any, annotated: inspect.Type, field_path: problems.Path, change: _Change
) -> Any:
    """Change the files in a value. A value that holds none stays exactly as it was written."""
    kind, marks = unwrap(annotated)
    if isinstance(kind, inspect.StructType) and issubclass(kind.cls, File):
        fields = kind.cls.accept(written)
        name = fields.get("name") if isinstance(fields, dict) else None
        return (
            change(kind.cls, fields, field_path)
            if isinstance(name, str) and name.strip()
            else written
        )
    if not isinstance(
        kind, inspect.StructType | inspect.UnionType | inspect.ListType | inspect.DictType
    ):
        return written
    value = written
    with suppress(LabError):
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            value = parse_json(value, "document")  # Some MCP clients send objects as text.
        if "accept" in marks and isinstance(kind, inspect.ListType):
            value = marks["accept"](value)
    changed = {}
    for key, inner in _members(value, kind).items():
        new = _with_files(value[key], inner, (*field_path, key), change)
        if new is not value[key]:
            changed[key] = new
    if not changed:
        return written
    if isinstance(value, dict):
        return value | changed
    return [changed.get(position, each) for position, each in enumerate(value)]


def _members(value: Any, kind: inspect.Type) -> dict[Any, inspect.Type]:
    """The type of each member of a raw list or object, by its position or key."""
    match kind, value:
        case inspect.ListType(), list() | tuple():
            return dict.fromkeys(range(len(value)), kind.item_type)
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
