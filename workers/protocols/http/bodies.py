"""A body as its headers declare it: decompressed, and in its charset."""

import mimetypes
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

import brotli
from zlib_ng import zlib_ng as zlib  # It inflates in little more than half of zlib's time.

from signallab.errors import LabError
from signallab.protocols.http.bodies import charset_of
from signallab.text import cut

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BINARY = "application/octet-stream"
#: No body is expanded further than this, since a few compressed bytes can keep a process busy.
MAX_EXPANDED = 64 * 2**20
#: Compressed data is expanded in pieces of this size.
_PIECE = 2**20
_MAX_CODINGS = 5


class Decompressor:
    """Undoes a `Content-Encoding` as the body arrives. An unknown coding is left as it is."""

    def __init__(self, content_encoding: bytes) -> None:
        self._coding = content_encoding
        self._layers = [layer() for layer in _layers_of(content_encoding)]

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The plain bytes, in pieces, so that a reader can stop before a bomb has gone off."""
        pieces: Iterable[bytes] = (data,)
        for layer in self._layers:
            pieces = layer.expanded(pieces)
        try:
            yield from pieces
        except (zlib.error, brotli.error, zstd.ZstdError) as error:  # type: ignore[misc]
            coding = cut(self._coding.decode("latin-1").lower(), 200)
            raise LabError("http.body_corrupt", coding=coding, detail=str(error)) from None


class _Layer:
    """Undoes one coding. Each coding supplies `expand`."""

    def __init__(self) -> None:
        self._size = 0

    def expanded(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in filter(None, pieces):
            for plain in self.expand(piece):
                self._size += len(plain)
                if self._size > MAX_EXPANDED:
                    raise LabError("http.body_too_large", max_mib=MAX_EXPANDED >> 20)
                yield plain

    def expand(self, data: bytes) -> Iterator[bytes]:
        """All that these further bytes give, in pieces of about `_PIECE` at most."""
        raise NotImplementedError


class _Gzip(_Layer):
    def __init__(self) -> None:
        super().__init__()
        self._state = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def expand(self, data: bytes) -> Iterator[bytes]:
        while not self._state.eof and (plain := self._state.decompress(data, _PIECE)):
            yield plain
            data = self._state.unconsumed_tail


class _Deflate(_Gzip):
    """Some servers leave out the header, which would begin with the method."""

    _has_begun = False

    def expand(self, data: bytes) -> Iterator[bytes]:
        if not self._has_begun:
            self._has_begun, has_header = True, data[0] & 0x0F == zlib.DEFLATED
            self._state = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        return super().expand(data)


class _Brotli(_Layer):
    def __init__(self) -> None:
        super().__init__()
        self._state = brotli.Decompressor()

    def expand(self, data: bytes) -> Iterator[bytes]:
        state = self._state
        while not state.is_finished() and (
            plain := state.process(data, output_buffer_limit=_PIECE)
        ):
            yield plain
            data = b""


class _Zstd(_Layer):
    """A body may be several frames, as when a server flushes a stream."""

    def __init__(self) -> None:
        super().__init__()
        self._state = zstd.ZstdDecompressor()

    def expand(self, data: bytes) -> Iterator[bytes]:
        while data or not self._state.needs_input:
            plain, data = self._state.decompress(data, _PIECE), b""
            if self._state.eof:
                data, self._state = self._state.unused_data, zstd.ZstdDecompressor()
            if plain:
                yield plain


_LAYERS: dict[bytes, type[_Layer]] = {
    b"gzip": _Gzip,
    b"deflate": _Deflate,
    b"br": _Brotli,
    b"zstd": _Zstd,
}


@lru_cache(maxsize=64)
def _layers_of(content_encoding: bytes) -> list[type[_Layer]]:
    names = [each.strip().removeprefix(b"x-") for each in content_encoding.lower().split(b",")]
    return [_LAYERS[each] for each in reversed(names) if each in _LAYERS][:_MAX_CODINGS]


def decompressed(content_encoding: bytes, raw: bytes, limit: int) -> bytes:
    """The first `limit` plain bytes. `raw` may be the beginning of a body alone."""
    if not content_encoding:
        return raw[:limit]
    pieces, size = [], 0
    for piece in Decompressor(content_encoding).feed(raw):
        pieces.append(piece)
        size += len(piece)
        if size >= limit:
            break
    return b"".join(pieces)[:limit]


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
