"""Percent-encoding for each place of a URL or a form, and the escaping of JSON strings."""

import string
from json.encoder import encode_basestring

from signallab.runtime import octets

_KEEP, _ENCODE, _AS_PLUS, _ENCODE_UNLESS_ESCAPE = 0, 1, 2, 3
_HEX_DIGITS = b"0123456789ABCDEF"
_UNRESERVED = f"{string.ascii_letters}{string.digits}_.-~"


class Encoder:
    """Percent-encodes the bytes that one place cannot carry as they are."""

    def __init__(self, kept: bytes, *, space_as_plus: bool = False, lone_percent: bool = False):
        """With `lone_percent`, a `%` is encoded unless two hexadecimal digits follow it."""
        actions = bytearray([_KEEP if byte in kept else _ENCODE for byte in range(256)])
        if space_as_plus:
            actions[ord(" ")] = _AS_PLUS
        if lone_percent:
            actions[ord("%")] = _ENCODE_UNLESS_ESCAPE
        self._actions = bytes(actions)
        self._marks = bytes([action != _KEEP for action in actions])

    def encode(self, data: bytes) -> bytes:
        """A hot path."""
        actions, changes = self._actions, octets.count_marked(data, self._marks)
        if not changes:
            return data
        encoded, size, at = bytearray(len(data) + 2 * changes), 0, 0
        for byte in data:
            action, at = actions[byte], at + 1
            if action == _KEEP or (action == _ENCODE_UNLESS_ESCAPE and _are_digits(data, at)):
                encoded[size] = byte
            elif action == _AS_PLUS:
                encoded[size] = 43
            else:
                encoded[size] = 37
                encoded[size + 1] = _HEX_DIGITS[byte >> 4]
                encoded[size + 2] = _HEX_DIGITS[byte & 15]
                size += 2
            size += 1
        return octets.beginning(encoded, size)


def _are_digits(data: bytes, at: int) -> bool:
    pair = data[at : at + 2].upper()
    return len(pair) == 2 and pair[0] in _HEX_DIGITS and pair[1] in _HEX_DIGITS


def _all_but(encoded: bytes) -> bytes:
    return bytes(range(256)).translate(None, encoded)


#: For `urlencode()`, whose result is safe anywhere in a URL.
COMPONENT = Encoder(_UNRESERVED.encode())
FORM = Encoder(_UNRESERVED.encode(), space_as_plus=True)
#: For a whole path and query, as curl sends them. What is encoded already stays as it is.
TARGET = Encoder(f"{_UNRESERVED}!$%&'()*+,/:;=?@[]^|".encode())
#: These two encode only what would end a value's place, or change its meaning there.
IN_PATH = Encoder(_all_but(b"#"))
IN_QUERY_VALUE = Encoder(_all_but(b"#&+"), lone_percent=True)


def inside_json_string(text: str) -> str:
    """The text as it stands between a JSON string's quotes. A hot path."""
    for character in text:
        if character < " " or character == '"' or character == "\\":
            return encode_basestring(text)[1:-1]
    return text
