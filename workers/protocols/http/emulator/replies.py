"""What the emulator has decided to answer, whichever version of HTTP carries it. No I/O."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from signallab.documents import field_rules
from signallab.problems import Problem
from signallab.wording import wording
from workers.emulators.context import Planned
from workers.protocols.http.emulator.requests import IncomingRequest

# The server frames the body itself, whatever headers a response lists.
_FRAMING = ("", "content-length", "transfer-encoding", "connection")
_NO_TYPE = ("content-type", "")
JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Head:
    """A status and headers. Many replies share one, so it never changes."""

    __slots__ = ("closes", "has_body", "headers", "length", "named", "status", "wire_format")

    def __init__(self, status: int, headers: Iterable[tuple[str, str]] = ()) -> None:
        given = [(name.strip(), value) for name, value in headers]
        for name, value in given:
            field_rules.header_name(name, None)
            field_rules.header_value(value, None)  # What a client sent must not forge a header.
        self.status = status
        # An empty Content-Type says that the answer is to have none.
        self.headers = [
            (name, value)
            for name, value in given
            if name.lower() not in _FRAMING and (name.lower(), value) != _NO_TYPE
        ]
        #: Every header that was given, by its name in lower case.
        self.named = {name.lower(): value for name, value in given}
        self.closes = "close" in self.named.get("connection", "").lower()
        self.has_body = status >= 200 and status not in (204, 304)
        length = self.named.get("content-length", "").strip()
        #: The declared `Content-Length`, which HEAD replies and proxied bodies need.
        self.length = int(length) if length.isdecimal() and len(length) < 20 else None
        #: A cache for `wire.wire_format`.
        self.wire_format = b""

    def adding(self, *headers: tuple[str, str]) -> "Head":
        """A copy with these headers too."""
        unsent = [pair for pair in self.named.items() if pair[0] in _FRAMING or pair == _NO_TYPE]
        return Head(self.status, [*self.headers, *unsent, *headers])

    def typed(self, content_type: str) -> "Head":
        """With this `Content-Type`, unless it has one or can have no body."""
        if "content-type" in self.named or not self.has_body:
            return self
        return self.adding(("Content-Type", content_type))


class HttpReply(Struct, gc=False):
    """A decided answer. Without a `head` it is only a `fault`, or is left to the proxy."""

    head: Head | None
    body: bytes = b""
    #: The `RequestMatcher` of the route that took the request, and the route's number.
    matcher: Any = None
    rule: int | None = None
    #: Whether it is only a head and a body to send at once, so the fields below are unused.
    is_plain: bool = False
    delay_s: float = 0
    fault: str | None = None
    #: A streamed body: bytes to send, and between them seconds to wait. It may raise LabError.
    pieces: Iterator[bytes | float] | None = None
    then: list[Planned] | None = None
    error: Problem | None = None
    down: bool = False
    proxied: bool = False
    #: For a request that no route took: a function that gives the nearest route, if there is one.
    miss: Any = None


#: Gives a route's reply, from the request and the values of the path's parameters.
Handler = Callable[[IncomingRequest, dict[str, str]], HttpReply]


@lru_cache(maxsize=32)
def json_head(status: int) -> Head:
    """The shared head of a JSON answer with this status."""
    return Head(status).typed(JSON)


def unavailable(retry_after: int | None) -> HttpReply:
    """The 503 of an emulator that is down."""
    head = json_head(503)
    if retry_after:
        head = head.adding(("Retry-After", str(retry_after)))
    return HttpReply(head, b'{"error":"unavailable"}', fault="unavailable", down=True)


def failure(status: int, error: Problem) -> HttpReply:
    """A JSON reply that tells the client what went wrong."""
    body = {"error": error.code, "message": wording().problem(error)}
    return HttpReply(json_head(status), msgspec.json.encode(body), error=error)


def type_of(body: bytes) -> str:
    """The `Content-Type` of text that declares none."""
    try:
        _check_json(body)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return TEXT
    return JSON
