"""HTTP/1.1 heads as bytes: writing a request's, and reading either kind when that is needed."""

import re

from workers.load.answers import Answer, RawHeaders
from workers.protocols.http.requests import Prepared

#: As curl does, we take a bare LF for a line's end.
head_end = re.compile(rb"\n\r?\n").search
_is_interim = re.compile(rb"\s*HTTP/\d\.\d 1(?!01)").match
_unfolded = re.compile(rb"\r?\n[ \t]+").sub
_FRAMING = (b"content-length", b"transfer-encoding", b"connection")


class Http1Answer(Answer, gc=False):
    """An answer that keeps its head as bytes.

    `raw` begins with the head. It is parsed only if someone asks for the headers.
    """

    raw: bytes = b""

    def headers(self) -> RawHeaders:
        return split_head(self.raw)[1]


def serialized(request: Prepared) -> bytes:
    """The request as it goes on the wire."""
    lines = b"".join(b"%b: %b\r\n" % header for header in request.headers)
    return b"%b %b HTTP/1.1\r\n%b\r\n%b" % (
        request.method.encode(),
        request.target,
        lines,
        request.body,
    )


def with_header(message: bytes, name: bytes, value: bytes) -> bytes:
    """The message with one more header."""
    return message.replace(b"\r\n\r\n", b"\r\n%b: %b\r\n\r\n" % (name, value), 1)


def target_in(message: bytes) -> bytes:
    """The target in a request's first line."""
    return message[message.index(b" ") + 1 : message.index(b" HTTP/1.1\r\n")]


def split_head(raw: bytes) -> tuple[bytes, RawHeaders, int]:
    """A message's first line, its headers, and where its body begins or -1 if that is yet to come.

    Interim answers before it are skipped.
    """
    start, end = 0, head_end(raw)
    while end and _is_interim(raw, start):
        start, end = end.end(), head_end(raw, end.end())
    first, *lines = _unfolded(b" ", raw[start : end.start() if end else None].strip()).split(b"\n")
    pairs = (line.partition(b":") for line in lines)
    headers = [(name.strip(), value.strip()) for name, colon, value in pairs if colon]
    return first.strip(), headers, end.end() if end else -1


def tidied(raw: bytes) -> bytes | None:
    """The answer with only the headers that frame it, each once. None until its head is whole.

    This is for heads that curl accepts and the parser does not, such as two equal lengths.
    """
    first, headers, body_at = split_head(raw)
    if body_at < 0:
        return None
    framing: dict[tuple[bytes, bytes], None] = {}
    for name, value in headers:
        if name.lower() in _FRAMING:
            parts = value.split(b",") if name.lower() == b"content-length" else [value]
            framing |= {(name.lower(), part.strip()): None for part in parts}
    lines = b"".join(b"%b: %b\r\n" % header for header in framing)
    return b"%b\r\n%b\r\n%b" % (first, lines, raw[body_at:])
