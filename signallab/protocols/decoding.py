"""What every protocol's decoder gives."""

import zlib
from typing import Any, NamedTuple, Protocol

from signallab.documents.relays import Direction

#: A compressed payload is unpacked up to this size.
MAX_UNPACKED = 8 << 20


class Undecodable(Exception):
    """The bytes are not of this protocol, or do not begin where a message does."""


class CapturedMessage(NamedTuple):
    """One message of a protocol. `fields` is JSON, and the payload joins it under `payload_key`."""

    summary: str
    fields: dict[str, Any]
    payload_key: str = "payload"
    data: bytes = b""
    is_compressed: bool = False
    #: Whether the bytes on the wire may differ from `data`, as by compression or masking.
    is_encoded: bool = False

    def payload(self) -> bytes:
        """The payload, unpacked. That is left until now, since most messages are never shown."""
        if not self.is_compressed:
            return self.data
        try:
            return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(self.data, MAX_UNPACKED)
        except zlib.error:
            return b""


class Decoder(Protocol):
    """Reads both directions of one connection."""

    protocol: str

    def feed(self, direction: Direction, data: bytes) -> list[CapturedMessage]:
        """The messages that `data` completes. Raises Undecodable."""

    def end(self, direction: Direction) -> list[CapturedMessage]:
        """What was unfinished when this direction ended."""

    def is_mid_message(self, direction: Direction) -> bool:
        """Whether a message has begun in this direction and has not ended."""

    def restart(self, direction: Direction) -> None:
        """Forget what was fed, and expect the beginning of a message."""
