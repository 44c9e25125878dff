"""The type of a body that an emulator sends without one being declared."""

import msgspec

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


def type_of(body: bytes) -> str:
    """The `Content-Type` of text that declares none."""
    try:
        _check_json(body)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return TEXT
    return JSON
