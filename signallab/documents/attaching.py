"""Puts the content of the files that a document names into it, on the client."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from signallab.documents.attachments import File
from signallab.documents.templated import names_in, no_template
from signallab.documents.walking import Leaf, file_class, with_leaves
from signallab.errors import LabError, located

#: What all of a document's files may take once they are attached. Tables are compressed.
MAX_ATTACHED = 96 * 2**20

#: Takes a file's class, its raw fields and its place in the document, and gives its replacement.
_Change = Callable[[type[File], dict[str, Any], Leaf], Any]


def attach(document: Any, annotation: Any, folder: str | Path = ".") -> Any:
    """A copy of a raw document of this type, with each `File` read relative to `folder`.

    A value that names no file stays as it is, so that the reader can report the mistake.
    """
    size = 0

    def read(kind: type[File], fields: dict[str, Any], leaf: Leaf) -> Any:
        nonlocal size
        if fields.get("base64") is not None:
            return fields
        name = fields["name"]
        path = Path(name) if name.startswith("~") else Path(folder, name)
        with located(field=leaf.path):
            try:
                content = kind.read_for(path, leaf.holder, leaf.path[:-1])
            except LabError as error:
                if error.code == "file.not_found" and names_in(name):
                    raise LabError(no_template(name)) from None
                raise
            size += len(content["base64"])
            if size > MAX_ATTACHED:
                raise LabError("file.too_much_attached", path=name, max_mib=MAX_ATTACHED / 2**20)
        return fields | content

    return _with_files(document, annotation, read)


def without_contents(document: Any, annotation: Any) -> Any:
    """A copy of a raw document of this type, in which each attached file is its path again."""
    return _with_files(document, annotation, lambda _, fields, __: fields["name"])


def named_files(document: Any, annotation: Any) -> list[str]:
    """The paths of the files that a raw document of this type names."""
    names: list[str] = []
    _with_files(document, annotation, lambda _, file, __: names.append(file["name"]))
    return names


def _with_files(document: Any, annotation: Any, change: _Change) -> Any:
    def if_named(leaf: Leaf) -> Any:
        kind = file_class(leaf.kind)
        fields = kind.accept(leaf.value) if kind else None
        name = fields.get("name") if isinstance(fields, dict) else None
        if kind and fields and isinstance(name, str) and name.strip():
            return change(kind, fields, leaf)
        return leaf.value

    return with_leaves(document, annotation, if_named)
