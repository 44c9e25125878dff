"""Files that a document names. The client reads them, since a lab host opens no named path.

A field of type `File` is written as a path. Before the document is sent, `attaching.py`
replaces the path with the file's name and content.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from signallab.documents.fields import Part, about
from signallab.documents.files import read_bytes
from signallab.problems import Path as FieldPath
from signallab.problems import Problem, problem

MAX_FILE_BYTES = 32 * 2**20


class File(Part, kw_only=True):
    """A path, relative to the document."""

    name: Annotated[str, about(min_length=1, max_length=4096)]
    #: None until the client has read the file.
    base64: bytes | None = None

    @property
    def content(self) -> bytes:
        """The file's bytes, which are empty until the client has read it."""
        return self.base64 or b""

    @classmethod
    def accept(cls, value: Any) -> Any:
        """Read a bare path as a file whose content is not attached yet."""
        return {"name": value} if isinstance(value, str) else value

    @classmethod
    def read(cls, path: Path) -> dict[str, Any]:
        """Read the file on the client, and return every field except `name`. A subclass may parse
        the file here.
        """
        return {"base64": read_bytes(path, MAX_FILE_BYTES)}

    @classmethod
    def read_for(cls, path: Path, holder: Any, at: FieldPath) -> dict[str, Any]:
        """As `read`, for a subclass that needs other keys of the raw object that holds it.

        `at` is that object's place in the document.
        """
        return cls.read(path)

    def faults(self) -> Iterator[Problem]:
        if self.base64 is None:
            yield problem("file.not_attached", path=self.name)
