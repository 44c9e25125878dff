"""The pieces that a request is rendered from: texts, headers and bodies. All are hot paths.

Each takes a part of a planned request, in which a text that varies is a `Field`. What does not vary
is encoded once.
"""

import hashlib
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from signallab.documents.rendering import Field
from signallab.runtime import octets
from signallab.templating.escaping import FORM, Encoder
from signallab.templating.scope import Scope
from workers.engine.header_values import has_control, trimmed
from workers.protocols.http.bodies import type_of_file
from workers.protocols.http.requests import Header

#: The multipart boundary of every request, unless one of its parts contains this text.
_BOUNDARY = b"signallab-9f2c61d07be84a35"


class Piece:
    """A text or a file's bytes, with the encoder of its place if that has one."""

    def __init__(self, planned: Any, encoder: Encoder | None = None) -> None:
        self.field = planned if isinstance(planned, Field) else None
        self._encoder = encoder
        #: Its bytes, unless it varies.
        self.constant: bytes | None = None
        if self.field is None:
            data = planned if isinstance(planned, bytes) else planned.encode()
            self.constant = data if encoder is None else encoder.encode(data)

    def render(self, scope: Scope) -> bytes:
        if self.field is None:
            assert self.constant is not None
            return self.constant
        data = self.field.render_bytes(scope)
        return data if self._encoder is None else self._encoder.encode(data)

    def render_line(self, scope: Scope) -> bytes:
        """For a place in a request's head, where a value must not be able to begin a line."""
        data = self.render(scope)
        if self.field is not None and has_control(data):
            self.field.check(data)
        return trimmed(data, 0, len(data))


class HeaderPlan:
    """One of a request's own headers."""

    def __init__(self, name: Any, value: Any) -> None:
        self.name = Piece(name if isinstance(name, Field) else name.strip())
        self._value = Piece(value)
        self._latest: Header | None = None

    def render(self, scope: Scope) -> Header:
        header = self._latest
        is_steady = self.name.field is None and self._value.field is None
        if header is not None and is_steady:
            return header
        name = self.name.render(scope)
        if self.name.field is not None and (header is None or name != header.name):
            self.name.field.check(name)
            name = name.strip()
        self._latest = header = Header(name, self._value.render_line(scope), is_steady)
        return header


class Body:
    """A body that is one text or one file."""

    def __init__(self, planned: Any) -> None:
        self._piece = Piece(planned)
        #: The `Content-Type` of a form. That of a multipart body is set by each `render`.
        self.content_type = b""

    def render(self, scope: Scope) -> bytes:
        return self._piece.render(scope)


class Form(Body):
    """A URL-encoded form."""

    def __init__(self, fields: list[tuple[Any, Any]]) -> None:
        self._fields = [(Piece(name, FORM), Piece(value, FORM)) for name, value in fields]
        self.content_type = b"application/x-www-form-urlencoded"

    def render(self, scope: Scope) -> bytes:
        pieces: list[bytes] = []
        for name, value in self._fields:
            if pieces:
                pieces.append(b"&")
            pieces.append(name.render(scope))
            pieces.append(b"=")
            pieces.append(value.render(scope))
        return octets.joined(pieces)


class Multipart(Body):
    """A multipart form."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts = [_PartPlan(each) for each in parts]

    def render(self, scope: Scope) -> bytes:
        pieces: list[bytes] = []
        is_taken = False
        for part in self._parts:
            is_taken = part.render_into(pieces, scope) or is_taken
        boundary = _BOUNDARY
        if is_taken:  # The parts cannot contain their own hash.
            boundary = hashlib.sha256(octets.joined(pieces)).hexdigest().encode()
        opening = b"--" + boundary + b"\r\n"
        for at in range(0, len(pieces), 4):
            pieces[at] = opening
        pieces.append(b"--" + boundary + b"--\r\n")
        self.content_type = b"multipart/form-data; boundary=" + boundary
        return octets.joined(pieces)


class _PartPlan:
    def __init__(self, part: Any) -> None:
        filename = part.filename
        if filename is None and part.file:
            filename = PurePath(part.file.name).name
        self._name = Piece(part.name)
        self._content = Piece(part.file.content if part.file else part.value or "")
        self._filename = None if filename is None else Piece(filename)
        self._type = Piece(part.content_type)
        self._holds_boundary = _BOUNDARY in (self._content.constant or b"")
        if filename is not None:
            _type_of(b"")  # Reading the system's table of types would hold up the first request.

    def render_into(self, pieces: list[bytes], scope: Scope) -> bool:
        """Add four pieces, the first a gap for the boundary. True if they contain `_BOUNDARY`."""
        name, content = self._name.render(scope), self._content.render(scope)
        filename = None if self._filename is None else self._filename.render(scope)
        head = _part_head(name, filename, self._type.render_line(scope))
        pieces += (b"", head, content, b"\r\n")
        if self._content.field is not None and _BOUNDARY in content:
            return True
        return self._holds_boundary or _BOUNDARY in head


@lru_cache(maxsize=1024)
def _part_head(name: bytes, filename: bytes | None, content_type: bytes) -> bytes:
    head = b'Content-Disposition: form-data; name="' + _quotable(name) + b'"'
    if filename is not None:
        head += b'; filename="' + _quotable(filename) + b'"'
        content_type = content_type or _type_of(b".".join(filename.split(b".")[1:][-2:]))
    if content_type:
        head += b"\r\nContent-Type: " + content_type
    return head + b"\r\n\r\n"


def _quotable(name: bytes) -> bytes:
    return name.replace(b'"', b"%22").replace(b"\r", b"%0D").replace(b"\n", b"%0A")


@lru_cache(maxsize=256)
def _type_of(extensions: bytes) -> bytes:
    return type_of_file(f"file.{extensions.decode()}").encode()
