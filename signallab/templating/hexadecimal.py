"""Bytes as people type them in hexadecimal."""

from signallab.errors import LabError
from signallab.text import cut


def from_hex(text: str) -> bytes:
    """Read `de ad`, `dead`, `0xde,0xad` or `DE:AD`."""
    try:
        return bytes.fromhex(text.lower().replace("0x", " ").replace(",", " ").replace(":", " "))
    except ValueError:
        raise LabError("hex.invalid", value=cut(text, 60)) from None
