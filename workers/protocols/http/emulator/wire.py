"""Replies as the bytes of HTTP/1.1. No I/O."""

from email.utils import formatdate
from http import HTTPStatus

from workers.protocols.http.emulator.replies import Head

LAST_CHUNK = b"0\r\n\r\n"
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def date_line(unix_s: float) -> bytes:
    """The `Date` header for this time."""
    return b"Date: %b\r\n" % formatdate(unix_s, usegmt=True).encode()


def wire_format(head: Head) -> bytes:
    """A cached format: `wire_format(head) % (date_line, len(body), body)` is the whole answer.

    It is empty if the head closes the connection, has its own date or allows no body. Use `encoded`
    then.
    """
    if head.has_body and not head.closes and "date" not in head.named:
        lines = _lines(head, closes=False).replace(b"%", b"%%")
        head.wire_format = lines + b"%bContent-Length: %d\r\n\r\n%b"
    return head.wire_format


def encoded(head: Head, date: bytes, length: int | None, *, chunked: bool, closes: bool) -> bytes:
    """The head of a body that has this length, comes in chunks, or ends with the connection."""
    framing = b"Transfer-Encoding: chunked\r\n" if chunked else b""
    if length is not None:
        framing = b"Content-Length: %d\r\n" % length
    own_date = b"" if "date" in head.named else date
    return b"%b%b%b\r\n" % (_lines(head, closes), own_date, framing if head.has_body else b"")


def chunk(data: bytes) -> bytes:
    """One piece of a body in chunked transfer coding."""
    return b"%x\r\n%b\r\n" % (len(data), data)


def _lines(head: Head, closes: bool) -> bytes:
    lines = [
        f"HTTP/1.1 {head.status} {_PHRASES.get(head.status, '')}",
        # Always sent, because an HTTP/1.0 client would otherwise wait for the connection to close.
        "Connection: close" if closes else "Connection: keep-alive",
        *(f"{name}: {value}" for name, value in head.headers),
        "",
    ]
    return "\r\n".join(lines).encode()
