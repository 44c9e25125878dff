"""A payload as templates and results see it."""

from typing import Any

from signallab.documents.files import parse_value
from signallab.text import to_hex

MAX_HEX_BYTES = 1024


def view(data: bytes, peer: str | None = None, match: str | None = None) -> dict[str, Any]:
    """`text`, `hex` (the first 1,024 bytes) and `bytes`; `match` and `from` if they are given."""
    seen: dict[str, Any] = {
        "text": data.decode(errors="replace"),
        "hex": to_hex(data[:MAX_HEX_BYTES]),
        "bytes": len(data),
    }
    if match is not None:
        seen["match"] = match
    if peer is not None:
        seen["from"] = peer
    return seen


def json_of(text: str) -> Any:
    """The JSON value of a payload, or None if it has none."""
    try:
        return parse_value(text)
    except ValueError:
        return None
