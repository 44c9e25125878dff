"""Writes a request's head in HPACK (RFC 7541). A hot path."""

from signallab.runtime import octets
from workers.protocols.http.requests import Header, Prepared

USUAL_TABLE = 4096
#: Each entry of the table counts as this many bytes more than its name and value.
ENTRY_OVERHEAD = 32
#: The index of the table's newest entry. Those below are the static table's.
_NEWEST = 62
_INDEXED, _FOR_TABLE, _SIZE_UPDATE = 0x80, b"\x40", 0x20
#: Whole entries of the static table.
_GET, _POST, _HTTP, _HTTPS = b"\x82", b"\x83", b"\x86", b"\x87"
#: Each begins a field that does not go into the table: with a name from it, or with its own.
_METHOD, _PATH, _NOT_FOR_TABLE = b"\x02", b"\x04", b"\x00"
#: These describe an HTTP/1.1 connection, and make an HTTP/2 request malformed.
_NOT_IN_HTTP2 = (b"connection", b"keep-alive", b"proxy-connection", b"upgrade")
_BYTES = [bytes((byte,)) for byte in range(256)]


class HpackEncoder:
    """One connection's encoder. Steady headers go into its table until that is full, so nothing
    is ever pushed out of it."""

    def __init__(self) -> None:
        #: For each header in the table, how many were there before it.
        self._entries: dict[bytes, int] = {}
        self._size = self._room = USUAL_TABLE
        self._update = b""

    def limit_table(self, size: int) -> None:
        """The server allows no more than this. The least that it ever allowed is always safe."""
        if size < self._size:
            self._update = _integer(0, 31, _SIZE_UPDATE) + _integer(size, 31, _SIZE_UPDATE)
            self._size = self._room = size
            self._entries.clear()

    def encode(self, request: Prepared) -> bytes:
        method = request.method
        pieces = [self._update]
        self._update = b""
        if method == b"GET" or method == b"POST":
            pieces.append(_GET if method == b"GET" else _POST)
        else:
            pieces.append(_METHOD + _string(method))
        pieces.append(_HTTPS if request.origin[0] == "https" else _HTTP)
        pieces.append(_PATH)
        pieces.append(_integer(len(request.target), 127, 0))
        pieces.append(request.target)
        for header in request.headers:
            before = self._entries.get(header.line, -1) if header.is_steady else -1
            if before >= 0:
                pieces.append(_integer(_NEWEST + len(self._entries) - 1 - before, 127, _INDEXED))
            elif _literal(header):
                pieces.append(_FOR_TABLE if self._admits(header) else _NOT_FOR_TABLE)
                pieces.append(_literal(header))
        return octets.joined(pieces)

    def _admits(self, header: Header) -> bool:
        size = len(_literal(header)) + ENTRY_OVERHEAD  # A little more than the server counts.
        if not header.is_steady or size > self._room:
            return False
        self._entries[header.line] = len(self._entries)
        self._room -= size
        return True


def _literal(header: Header) -> bytes:
    """Its name and its value, or nothing if HTTP/2 has no place for it."""
    if header.hpack is None:
        name = header.name.lower()
        if name in _NOT_IN_HTTP2 or (name == b"te" and header.value != b"trailers"):
            header.hpack = b""
        else:
            header.hpack = _string(b":authority" if name == b"host" else name) + _string(
                header.value
            )
    return header.hpack


def _string(data: bytes) -> bytes:
    return _integer(len(data), 127, 0) + data


def _integer(value: int, most: int, flags: int) -> bytes:
    """`most` is what fits into the first byte beside its `flags`."""
    if value < most:
        return _BYTES[flags | value]
    data, value = bytearray((flags | most,)), value - most
    while value >= 128:
        data.append(value & 127 | 128)
        value >>= 7
    data.append(value)
    return bytes(data)
