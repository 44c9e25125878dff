"""An HTTP request as it was parsed, and as templates see it. No I/O."""

from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from signallab.errors import Problem
from workers.protocols.payloads import json_of

MAX_SEEN_BODY = 64 * 1024


class Request(Struct, gc=False):
    method: bytes
    target: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes
    peer: str
    keep_alive: bool = False
    #: The status and the reason, if it could not be read.
    refusal: tuple[int, Problem] | None = None


def path_of(target: bytes) -> str:
    path = target.decode("utf-8", "replace").partition("?")[0]
    if "://" in path and path[0] != "/":  # The form that a client sends to a proxy.
        return "/" + path.partition("://")[2].partition("/")[2]
    return path


def _query(request: Request) -> dict[str, str]:
    query: dict[str, str] = {}
    if text := request.target.partition(b"?")[2]:
        for key, value in parse_qsl(text.decode(errors="replace"), keep_blank_values=True):
            query.setdefault(key, value)
    return query


def headers_of(request: Request) -> dict[str, str]:
    values: dict[bytes, list[bytes]] = {}
    for name, value in request.headers:
        values.setdefault(name.lower(), []).append(value.strip())
    return {
        name.decode(): b", ".join(each).decode(errors="replace") for name, each in values.items()
    }


_PARTS: dict[str, Callable[[Request], Any]] = {
    "method": lambda request: request.method.decode(),
    "path": lambda request: path_of(request.target),
    "query": _query,
    "headers": headers_of,
    "body": lambda request: request.body[:MAX_SEEN_BODY].decode(errors="replace"),
    "json": lambda request: (
        json_of(request.body.decode(errors="replace")) if request.body else None
    ),
    "from": lambda request: request.peer,
}
PARTS = ("params", *_PARTS)


def view(
    request: Request, params: dict[str, str], parts: tuple[str, ...] = PARTS
) -> dict[str, Any]:
    seen = {}
    for part in parts:  # A hot path, and a comprehension costs a call in Python 3.11.
        seen[part] = params if part == "params" else _PARTS[part](request)
    return seen


class LazyView(dict[str, Any]):
    """For conditions: works a part out when one of them first asks for it."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def __missing__(self, part: str) -> Any:
        value = self[part] = _PARTS[part](self._request)
        return value
