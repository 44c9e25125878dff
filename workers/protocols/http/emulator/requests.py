"""An HTTP request as it was parsed, and as templates and exchanges see it. No I/O."""

from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from signallab.errors import LabError
from signallab.problems import Problem
from signallab.protocols.http.bodies import charset_of
from signallab.templating import as_str
from signallab.text import to_hex
from workers.engine.payloads import MAX_HEX_BYTES, json_of
from workers.protocols.http.bodies import as_declared_text, decompressed
from workers.protocols.http.emulator.multipart import parts_of

#: The largest body, both as it arrives and decompressed.
MAX_BODY = 32 * 2**20
#: How much of a body a wait reads as JSON.
MAX_WATCHED_BODY = 2**20
#: How much of a body an exchange keeps.
MAX_SEEN_BODY = 64 * 1024


class IncomingRequest(Struct, gc=False):
    """One request, with its parts as they arrived."""

    method: bytes
    target: bytes
    #: The headers as pairs, or as raw lines that are split only when `headers` is read.
    fields: list[tuple[bytes, bytes]] | bytes
    body: bytes
    peer: str
    keep_alive: bool = False
    #: HTTP/1.0 has neither chunks nor 100 Continue.
    is_http_10: bool = False
    #: The status and the reason, if the request could not be read.
    refusal: tuple[int, Problem] | None = None

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        """Each name and value, as the client spelt them."""
        if isinstance(self.fields, bytes):
            lines = (line.partition(b":") for line in self.fields.splitlines())
            self.fields = [(name, value.lstrip()) for name, _, value in lines]
        return self.fields

    def header(self, name: bytes) -> bytes:
        """The values of the header with this lower-case name, joined."""
        return b", ".join([value.strip() for key, value in self.headers if key.lower() == name])


def url_of(target: bytes) -> str:
    """The path with its query."""
    url = target.decode("utf-8", "replace")
    if url[:1] != "/" and "://" in url:  # The form that a client sends to a proxy.
        return "/" + url.partition("://")[2].partition("/")[2]
    return url


def path_of(target: bytes) -> str:
    """The path without its query."""
    return url_of(target).partition("?")[0]


def values_by_key(encoded: str) -> dict[str, list[str]]:
    """Read a query or a form."""
    values: dict[str, list[str]] = {}
    for key, value in parse_qsl(encoded, keep_blank_values=True):
        values.setdefault(key, []).append(value)
    return values


def _query_all(request: IncomingRequest) -> dict[str, list[str]]:
    return values_by_key(request.target.partition(b"?")[2].decode(errors="replace"))


def _headers_all(request: IncomingRequest) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in request.headers:
        values.setdefault(name.lower().decode(), []).append(value.strip().decode(errors="replace"))
    return values


def headers_of(request: IncomingRequest) -> dict[str, str]:
    """The headers by their lower-case names, with repeated ones joined."""
    return {name: ", ".join(each) for name, each in _headers_all(request).items()}


def content_of(request: IncomingRequest, limit: int = MAX_BODY + 1) -> bytes:
    """The body without its `Content-Encoding`."""
    if not request.body:
        return b""
    content = decompressed(request.header(b"content-encoding"), request.body, limit)
    if len(content) > MAX_BODY:
        raise LabError("emulator.too_large", max=MAX_BODY)
    return content


def _body(request: IncomingRequest, limit: int = MAX_BODY + 1) -> str | bytes:
    """Replies are UTF-8, so only a body that declares another charset needs decoding."""
    content, kind = content_of(request, limit), request.header(b"content-type")
    return content if charset_of(kind).lower() == "utf-8" else as_declared_text(kind, content)


def json_body(request: IncomingRequest, limit: int = MAX_BODY + 1) -> Any:
    """The body's JSON value, or None if it has none."""
    return json_of(as_str(_body(request, limit)).removeprefix("\ufeff")) if request.body else None


_PARTS: dict[str, Callable[[IncomingRequest], Any]] = {
    "method": lambda request: request.method.decode(),
    "path": lambda request: path_of(request.target),
    "query": lambda request: {key: each[0] for key, each in _query_all(request).items()},
    "query_all": _query_all,
    "headers": headers_of,
    "body": _body,
    "json": json_body,
    "from": lambda request: request.peer,
}
PARTS = ("params", *_PARTS)
#: Templates can name these too, but an exchange does not repeat them.
DERIVED_PARTS = ("url", "segments", "headers_all")
_PARTS |= {
    "url": lambda request: url_of(request.target),
    "segments": lambda request: path_of(request.target).split("/")[1:],
    "headers_all": _headers_all,
    # The rest are for conditions alone.
    "form_all": lambda request: values_by_key(as_str(_body(request))),
    "parts": lambda request: parts_of(request.header(b"content-type"), content_of(request)),
}


def view(
    request: IncomingRequest, params: dict[str, str], parts: tuple[str, ...]
) -> dict[str, Any]:
    """These parts of what templates see as `request`. LabError if the body cannot be read."""
    seen = {}
    for part in parts:  # A hot path, and a comprehension costs a call.
        seen[part] = params if part == "params" else _PARTS[part](request)
    return seen


def shown(request: IncomingRequest, params: dict[str, str]) -> dict[str, Any]:
    """All parts, for an exchange or a wait. A body that text cannot hold is also in `hex`."""
    seen = view(request, params, tuple(part for part in PARTS if part not in ("body", "json")))
    try:
        content = content_of(request, MAX_SEEN_BODY)
        seen["body"] = as_str(_body(request, MAX_SEEN_BODY))
        seen["json"] = json_body(request, MAX_WATCHED_BODY)
    except LabError:  # If a route needed the body, the exchange already shows this error.
        content, seen["body"], seen["json"] = request.body, "", None
    if content and (not seen["body"] or "\ufffd" in seen["body"]):
        seen["hex"] = to_hex(content[:MAX_HEX_BYTES])
    return seen


class LazyView(dict[str, Any]):
    """The parts of a request for conditions. Each is worked out on first use."""

    def __init__(self, request: IncomingRequest) -> None:
        self._request = request

    def __missing__(self, part: str) -> Any:
        value = self[part] = _PARTS[part](self._request)
        return value
