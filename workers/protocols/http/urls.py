"""A URL's server, and its path and query as they are sent. Hot paths."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from signallab.runtime import octets
from signallab.templating.escaping import TARGET
from workers.network.origins import Origin, origin_of

_has_scheme = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*:").match


class Server(NamedTuple):
    """What a URL says before its path."""

    origin: Origin
    #: `name:password`, if the URL has a login.
    login: bytes | None


def server_end(url: bytes) -> int:
    """Where a URL's path, query or fragment begins."""
    start = octets.find(url, 47, 0, len(url)) + 2  # After the two slashes.
    end = len(url)
    for mark in b"/?#":
        at = octets.find(url, mark, start, end)
        end = end if at < 0 else at
    return end


@lru_cache(maxsize=1024)
def server_of(beginning: bytes) -> Server:
    """Read a URL up to its `server_end`, or raise LabError."""
    url = beginning.decode(errors="replace")
    origin, parts = origin_of(url), urlsplit(url)
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
    return Server(origin, login if "@" in parts.netloc else None)


def target_of(url: bytes, start: int = -1) -> bytes:
    """A URL's path and query as curl sends them: escaped, without `.` and `..` segments.

    `start` is its `server_end`, if that is known.
    """
    start = server_end(url) if start < 0 else start
    end = octets.find(url, 35, start, len(url))  # A fragment is not sent.
    target = octets.part(url, start, len(url) if end < 0 else end)
    if not target or target[0] != 47:
        target = b"/" + target
    dot = octets.find(target, 46, 0, len(target))
    while dot >= 0 and target[dot - 1] != 47:
        dot = octets.find(target, 46, dot + 1, len(target))
    if dot >= 0:
        path, mark, query = target.partition(b"?")
        target = _without_dot_segments(path) + mark + query
    return TARGET.encode(target)


def resolved(origin: Origin, target: bytes, reference: bytes) -> tuple[Origin, bytes]:
    """The server and the target that a link on this page leads to (RFC 3986, 5.2)."""
    if reference.startswith(b"//"):
        reference = f"{origin.scheme}:".encode() + reference
    if reference.startswith(b"/"):
        return origin, target_of(reference, 0)
    if _has_scheme(reference):
        start = server_end(reference)
        return server_of(reference[:start]).origin, target_of(reference, start)
    if not reference.startswith(b"#"):
        target = target.partition(b"?")[0]
    if not reference.startswith((b"?", b"#")):
        target = target[: target.rindex(b"/") + 1]
    return origin, target_of(target + reference, 0)


def _without_dot_segments(path: bytes) -> bytes:
    segments = path.split(b"/")[1:]
    kept: list[bytes] = []
    for segment in segments:
        if segment == b"..":
            del kept[-1:]
        elif segment != b".":
            kept.append(segment)
    if segments[-1] in (b".", b".."):
        kept.append(b"")
    return b"/" + b"/".join(kept)
