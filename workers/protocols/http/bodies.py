"""A body as its headers declare it: decompressed, and in its charset."""

import codecs
import mimetypes
import zlib
from collections.abc import Iterable, Iterator
from email.message import Message
from functools import lru_cache

from signallab.errors import LabError
from signallab.text import cut
from workers.engine.answers import MAX_BODY

BINARY = "application/octet-stream"
#: No body is expanded further than this, since a few compressed bytes can keep a process busy.
MAX_EXPANDED = 64 * 2**20
#: Compressed data is expanded in pieces of this size.
_PIECE = 2**20
_MAX_CODINGS = 5
#: zlib's `wbits` for each coding, and for deflate without its header, which some servers send.
_FORMATS = {b"gzip": 31, b"deflate": 15}
_RAW_DEFLATE = -15


class Decompressor:
    """Undoes a `Content-Encoding` as the body arrives. An unknown coding is left as it is."""

    def __init__(self, content_encoding: bytes) -> None:
        self._coding = content_encoding
        self._layers = [_Layer(each) for each in _formats(content_encoding)]

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The plain bytes, in pieces, so that a reader can stop before a bomb has gone off."""
        pieces: Iterable[bytes] = (data,)
        for layer in self._layers:
            pieces = layer.expanded(pieces)
        try:
            yield from pieces
        except zlib.error as error:
            coding = cut(self._coding.decode("latin-1").lower(), 200)
            raise LabError("http.body_corrupt", coding=coding, detail=str(error)) from None


class _Layer:
    def __init__(self, wbits: int) -> None:
        self._wbits = wbits
        self._state = zlib.decompressobj(wbits)
        self._size = 0

    def expanded(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if piece and self._wbits == _FORMATS[b"deflate"]:
                self._wbits = 0
                if piece[0] & 0x0F != zlib.DEFLATED:  # A header would begin with its method.
                    self._state = zlib.decompressobj(_RAW_DEFLATE)
            while not self._state.eof and (plain := self._state.decompress(piece, _PIECE)):
                self._size += len(plain)
                if self._size > MAX_EXPANDED:
                    raise LabError("http.body_too_large", max_mib=MAX_EXPANDED >> 20)
                yield plain
                piece = self._state.unconsumed_tail


@lru_cache(maxsize=64)
def _formats(content_encoding: bytes) -> list[int]:
    names = [each.strip().removeprefix(b"x-") for each in content_encoding.lower().split(b",")]
    return [_FORMATS[each] for each in reversed(names) if each in _FORMATS][:_MAX_CODINGS]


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
    """Python's name for the charset that a `Content-Type` declares, or UTF-8."""
    declared = Message()
    declared["content-type"] = content_type.decode("latin-1")
    try:
        return codecs.lookup(declared.get_content_charset("utf-8")).name
    except (LookupError, ValueError):
        return "utf-8"


def type_of_file(name: str) -> str:
    """The `Content-Type` that a file's name suggests. An archive such as a.txt.gz is not text."""
    kind, packing = mimetypes.guess_type(name)
    return kind if kind and not packing else BINARY


def as_declared_text(content_type: bytes, plain: bytes) -> str:
    """Decompressed bytes as text. Those that the charset lacks become U+FFFD."""
    charset = charset_of(content_type)
    try:
        return plain.decode(charset, errors="replace")
    except (LookupError, UnicodeError) as error:  # Python has codecs that are not for text.
        raise LabError("http.body_corrupt", coding=charset, detail=str(error)) from None
