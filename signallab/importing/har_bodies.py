"""The bytes of a HAR's bodies, however the browser or the proxy wrote them down."""

import base64
import zlib
from contextlib import suppress
from urllib.parse import urlencode

from signallab.importing.loose import Json, Pairs, number, obj, objects, text
from signallab.importing.recorded import as_sent
from signallab.protocols.http.emulator import MAX_BINARY_BODY

_GZIP = b"\x1f\x8b"
#: Some recorders give the size of the compressed body, which for a short one is this much more.
_SIZE_SLACK = 64


def pairs_of(listed: object) -> Pairs:
    """A HAR's list of names and values."""
    return [(text(each.get("name")), text(each.get("value"))) for each in objects(listed)]


def request_body(request: Json, content_type: str) -> tuple[bytes, bool]:
    """The body that was sent, and whether the recording has all of it.

    It is empty for a multipart body that is recorded only as a list of parts.
    """
    # HTTP Toolkit keeps a body that is not text in `_content`.
    post, size = obj(request.get("_content") or request.get("postData")), request.get("bodySize")
    recorded = text(post.get("text"))
    if (marked := _from_base64(post)) is not None:
        return marked, True
    if not recorded:
        fields = pairs_of(post.get("params"))
        is_elsewhere = post.get("_file") or post.get("_sha1") or request.get("_requestBodyStatus")
        is_whole = bool(fields) or not (number(size) > 0 or is_elsewhere)
        is_listed = content_type.lower().startswith("multipart/")
        return b"" if is_listed else urlencode(fields, errors="replace").encode(), is_whole
    # Firefox records bytes that are not text as one character each.
    if max(recorded) <= "\xff" and len(recorded) == number(size):
        return recorded.encode("latin-1"), True
    # Others put U+FFFD in their place.
    return as_sent(recorded, content_type), "\ufffd" not in recorded


def response_body(content: Json, content_type: str, coding: str) -> tuple[bytes, bool]:
    """What was answered, decompressed, and whether the recording has all of it."""
    recorded, body = text(content.get("text")), _from_base64(content)
    if body is None:
        body = as_sent(recorded, content_type)
    elif "gzip" in coding.lower() and body.startswith(_GZIP):  # Some proxies leave it compressed.
        with suppress(zlib.error):
            unpacking = zlib.decompressobj(zlib.MAX_WBITS | 16)
            return unpacking.decompress(body, MAX_BINARY_BODY), unpacking.eof
    kept = max(len(body), len(recorded.encode(errors="replace")))
    return body, number(content.get("size")) <= (kept + _SIZE_SLACK if kept else 0)


def _from_base64(content: Json) -> bytes | None:
    """HAR has `encoding` only for answers. Recorders put that or `_encoding` on requests too."""
    if text(content.get("encoding") or content.get("_encoding")).lower() == "base64":
        with suppress(ValueError):
            return base64.b64decode(text(content.get("text"))) or None
    return None
