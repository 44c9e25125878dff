"""A fast parser for the usual read: one whole, well-formed keep-alive request. A hot path.

Compiled, it costs less than httptools, which calls back for each header. Everything else, including
every malformed request, is left to httptools.
"""

import string

from signallab.runtime import octets
from workers.protocols.http.emulator.requests import MAX_BODY, IncomingRequest

_METHODS = [b"GET", b"POST", b"PUT", b"PATCH", b"DELETE", b"HEAD", b"OPTIONS"]
_VERSION = b" HTTP/1.1\r\n"
_LENGTH = b"content-length: "
#: Headers that change how the connection is read.
_SPECIAL = [b"transfer-encoding", b"upgrade", b"connection", b"proxy-connection", b"content-length"]

_IN_TARGET = bytes(33 <= byte <= 126 for byte in range(256))
_IN_VALUE = bytes(32 <= byte <= 126 for byte in range(256))
_IN_NAME = bytes(chr(byte) in string.ascii_letters + string.digits + "-_" for byte in range(256))
_DIGITS = bytes(chr(byte) in string.digits for byte in range(256))


def ordinary_request(data: bytes, peer: str) -> IncomingRequest | None:
    """The request, or None if `data` is not exactly one ordinary request."""
    for method in _METHODS:
        if octets.stands_at(data, 0, method):
            break
    else:
        return None
    target_end = octets.skip(data, len(method) + 1, _IN_TARGET)
    if not (
        octets.stands_at(data, len(method), b" /") and octets.stands_at(data, target_end, _VERSION)
    ):
        return None
    first = at = target_end + len(_VERSION)
    length = -1
    while not octets.stands_at(data, at, b"\r\n"):
        colon = octets.skip(data, at, _IN_NAME)
        end = octets.skip(data, colon, _IN_VALUE)
        if colon == at or not octets.stands_at(data, colon, b":"):
            return None
        if not octets.stands_at(data, end, b"\r\n"):
            return None
        if length < 0 and octets.has_word(data, at, _LENGTH):
            if not 2 < end - colon < 12 or octets.skip(data, colon + 2, _DIGITS) != end:
                return None
            length = int(octets.part(data, colon + 2, end))
        elif _is_special(data, at, colon):
            return None
        at = end + 2
    if max(length, 0) != len(data) - at - 2 or length > MAX_BODY:
        return None
    target, lines = octets.part(data, len(method) + 1, target_end), octets.part(data, first, at)
    return IncomingRequest(method, target, lines, octets.part(data, at + 2, len(data)), peer, True)


def _is_special(data: bytes, at: int, colon: int) -> bool:
    for name in _SPECIAL:
        if len(name) == colon - at and octets.has_word(data, at, name):
            return not octets.has_word(data, at, b"connection: keep-alive\r")
    return False
