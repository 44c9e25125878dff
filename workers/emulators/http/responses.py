"""Responses as bytes. One that never varies is built once. No I/O."""

from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus

import msgspec
from msgspec import Struct

from signallab.documents import forms
from signallab.documents.emulators import Response
from signallab.errors import Problem
from signallab.templating import Scope, compile_template
from signallab.wording import wording
from workers.emulators.http.requests import PARTS
from workers.emulators.rules import is_fixed, parts_read

#: Always said, because an HTTP/1.0 client would otherwise wait for the connection to close.
KEEP_ALIVE = b"Connection: keep-alive\r\n"
CLOSE = b"Connection: close\r\n"

_JSON = b"Content-Type: application/json\r\n"
_TEXT = b"Content-Type: text/plain; charset=utf-8\r\n"
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
# The emulator frames the body itself, whatever headers a response lists.
_FRAMING = ("", "content-length", "transfer-encoding", "connection")
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Answer(Struct, gc=False):
    status: int
    wire: bytes
    body_size: int
    closes: bool

    @property
    def head(self) -> bytes:
        return self.wire[: len(self.wire) - self.body_size]

    @property
    def body(self) -> bytes:
        return self.wire[len(self.wire) - self.body_size :]


class Head:
    """A status and headers, which wait for their body."""

    def __init__(self, status: int, headers: Iterable[tuple[str, str]] = ()) -> None:
        self._status = status
        self._is_typed = self._closes = False
        lines = [f"HTTP/1.1 {status} {_PHRASES.get(status, '')}\r\n", KEEP_ALIVE.decode()]
        for name, value in headers:
            forms.header_name(name, None)
            forms.header_value(value, None)  # What a client sent must not forge a header.
            known = name.strip().lower()
            self._is_typed |= known == "content-type"
            self._closes |= known == "connection" and "close" in value.lower()
            if known not in _FRAMING:
                lines.append(f"{name.strip()}: {value}\r\n")
        self._lines = "".join(lines).encode()
        self._is_bodiless = status < 200 or status in (204, 304)

    def answer(self, body: bytes, malformed: bool = False) -> Answer:
        if self._is_bodiless:
            return Answer(self._status, self._lines + b"\r\n", 0, self._closes)
        if malformed:
            body = body or b"{}"  # Half of nothing would not be malformed.
        kind = b"" if self._is_typed or not body else _type_of(body)
        if malformed:
            body = body[: len(body) // 2]
        wire = b"%b%bContent-Length: %d\r\n\r\n%b" % (self._lines, kind, len(body), body)
        return Answer(self._status, wire, len(body), self._closes)


class Responder:
    """One response of a route, compiled. `fixed` is its answer, if that is always the same."""

    def __init__(self, response: Response, scope: Scope) -> None:
        self.response = response
        self.fault = None if response.fault == "none" else response.fault
        self.is_delayed = bool(response.delay_ms or response.jitter_ms)
        self.parts = parts_read(response, PARTS)
        self._malformed = response.fault == "malformed"
        self._body = compile_template(response.body)
        self._headers = [tuple(map(compile_template, pair)) for pair in response.headers]
        self._head = (
            self._render_head(scope) if is_fixed(Response(headers=response.headers)) else None
        )
        self.fixed = self.render(scope) if is_fixed(response) else None

    def render(self, scope: Scope) -> Answer:
        head = self._head or self._render_head(scope)
        return head.answer(self._body.render(scope).encode(), self._malformed)

    def _render_head(self, scope: Scope) -> Head:
        pairs = ((name.render(scope), value.render(scope)) for name, value in self._headers)
        return Head(self.response.status, pairs)


@lru_cache(maxsize=16)
def unavailable(retry_after: int | None) -> Answer:
    headers = [("Retry-After", str(retry_after))] if retry_after else []
    return Head(503, headers).answer(b'{"error":"unavailable"}')


def failure(status: int, error: Problem) -> Answer:
    body = {"error": error.code, "message": wording().problem(error)}
    return Head(status).answer(msgspec.json.encode(body))


def _type_of(body: bytes) -> bytes:
    try:
        _check_json(body)
    except (msgspec.DecodeError, RecursionError):
        return _TEXT
    return _JSON
