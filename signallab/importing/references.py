"""An OpenAPI description's `$ref`s: into itself, and into the files in its folder."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from signallab.documents.files import read_document
from signallab.errors import LabError
from signallab.importing.loose import Json, Notes, obj
from signallab.text import cut

MAX_FILES = 4096
_MAX_HOPS = 32


class References:
    """Without `path` the description came as text, and so has no folder."""

    def __init__(self, root: Json, path: Path | None, notes: Notes) -> None:
        self._notes = notes
        self._root_name = str(path.resolve()) if path else ""
        self._files: dict[str, Any] = {self._root_name: root}

    def follow(self, value: Any) -> Json:
        """The object itself, or the one it refers to with the keys that stand beside `$ref`."""
        found = obj(value)
        for _ in range(_MAX_HOPS):
            reference = found.get("$ref")
            if not isinstance(reference, str):
                return found
            beside = {key: each for key, each in found.items() if key != "$ref"}
            found = self._target(reference) | beside
        return {}

    def _target(self, reference: str) -> Json:
        name, _, pointer = reference.partition("#")
        root = self._files[self._root_name]
        found = root if name in ("", root.get("$self")) else self._file(name)
        for part in unquote(pointer).split("/")[1:]:
            key = part.replace("~1", "/").replace("~0", "~")
            if isinstance(found, list):
                found = {str(position): each for position, each in enumerate(found)}
            found = obj(found).get(key)
        if found is None or pointer[:1] not in ("", "/"):
            self._notes.warn("import.ref_unfollowed", ref=cut(reference))
            return {}
        return obj(found)

    def _file(self, name: str) -> Any:
        if "://" in name or "\0" in name or not self._root_name:
            return None
        folder = Path(self._root_name).parent
        path = (folder / unquote(name)).resolve()
        if str(path) not in self._files:
            if not path.is_relative_to(folder) or len(self._files) > MAX_FILES:
                return None
            try:
                self._files[str(path)] = _anchored(read_document(path), path)
            except LabError as error:
                self._files[str(path)] = None
                if error.code != "file.not_found":
                    self._notes.unusable(error)
        return self._files[str(path)]


def _anchored(value: Any, path: Path) -> Any:
    """A file's content with each reference made whole, so that it can be followed from anywhere."""
    if isinstance(value, list):
        return [_anchored(each, path) for each in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _anchored(each, path) for key, each in value.items()}
    reference = copy.get("$ref")
    if isinstance(reference, str) and "://" not in reference:
        copy["$ref"] = (
            f"{path}{reference}" if reference[:1] == "#" else f"{path.parent}/{reference}"
        )
    return copy
