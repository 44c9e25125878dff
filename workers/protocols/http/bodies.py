"""An answer's body as its headers declare it: decompressed, and in its charset."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import httpx
from httpx._decoders import SUPPORTED_DECODERS, ContentDecoder

from signallab.errors import LabError
from signallab.text import cut

#: Checks see this much of a body, counted after decompression.
MAX_BODY = 256 * 1024
#: Compressed data is expanded in slices of this size, each of which gives at most about 1 MB.
_SLICE = 1024
_MAX_CODINGS = 5


def header_values(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> list[bytes]:
    """Every value of the header with this lower-case name."""
    return [value for key, value in headers if key.lower() == name]


class Decompressor:
    """Undoes a `Content-Encoding` as the body arrives. An unknown coding is left as it is."""

    def __init__(self, content_encoding: bytes) -> None:
        self._coding = cut(content_encoding.decode("latin-1").lower(), 200)
        names = [each.strip().removeprefix("x-") for each in self._coding.split(",")]
        known = [each for each in names if each in SUPPORTED_DECODERS and each != "identity"]
        self._decoders = [SUPPORTED_DECODERS[each]() for each in known[::-1][:_MAX_CODINGS]]

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The plain bytes, in pieces, so that a reader can stop before a bomb has gone off."""
        pieces: Iterable[bytes] = (data,)
        for decoder in self._decoders:
            pieces = _expanded(decoder, pieces)
        try:
            yield from pieces
        except httpx.DecodingError as error:
            raise LabError("http.body_corrupt", coding=self._coding, detail=str(error)) from None


def _expanded(decoder: ContentDecoder, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), _SLICE):
            yield decoder.decode(piece[start : start + _SLICE])


def decompressed(content_encoding: bytes, raw: bytes, limit: int = MAX_BODY) -> bytes:
    """The first `limit` plain bytes. `raw` may be the beginning of a body alone."""
    if not content_encoding:
        return raw[:limit]
    plain = b""
    for piece in Decompressor(content_encoding).feed(raw):
        plain += piece
        if len(plain) >= limit:
            break
    return plain[:limit]


@lru_cache(maxsize=256)
def charset_of(content_type: bytes) -> str:
    """The charset that a `Content-Type` declares, or UTF-8."""
    return httpx.Response(200, headers=[(b"content-type", content_type)]).encoding or "utf-8"


def as_declared_text(content_type: bytes, plain: bytes) -> str:
    """Decompressed bytes as text. Those that the charset lacks become U+FFFD."""
    charset = charset_of(content_type)
    try:
        return plain.decode(charset, errors="replace")
    except (LookupError, UnicodeError) as error:  # Python has codecs that are not for text.
        raise LabError("http.body_corrupt", coding=charset, detail=str(error)) from None


def decoded_body(headers: list[tuple[bytes, bytes]], raw: bytes, limit: int = MAX_BODY) -> str:
    """The text that checks see."""
    plain = decompressed(b",".join(header_values(headers, b"content-encoding")), raw, limit)
    return as_declared_text(b"".join(header_values(headers, b"content-type")[-1:]), plain)
