"""A relay's capture: as the relay keeps it, and as it is shown."""

from typing import Any, Literal

from msgspec import Struct

from signallab.documents.relays import Direction

#: Together these keep a capture within what an ended job may leave behind.
MAX_BYTES = 8 << 20
MAX_PACKETS = 50_000
#: Enough for an HTTP method, or for the version in MQTT's CONNECT.
OPENING_BYTES = 16

Fate = Literal["forwarded", "held", "dropped"]
Fault = Literal[
    "throttled", "duplicated", "corrupted", "reordered", "reset", "stalled", "cut", "refused"
]


class Packet(Struct, array_like=True, gc=False):
    """A datagram, a chunk of a TCP stream, or an event of a connection, as the relay read it."""

    seq: int
    #: In Unix seconds.
    at: float
    connection: int
    client: str
    direction: Direction
    #: The bytes that the connection had carried in each direction before this packet.
    up: int
    down: int
    data: bytes = b""
    #: `open`, `close` or `reset`. Empty for data.
    event: str = ""
    fate: Fate = "held"
    faults: list[str] = []
    delay_ms: float | None = None
    #: For a dropped chunk, how many of its first bytes were forwarded all the same.
    passed: int | None = None

    @property
    def stream(self) -> tuple[int, Direction]:
        """The connection and direction whose bytes this packet continues."""
        return self.connection, self.direction


class Capture(Struct):
    """`total` counts every packet since the start, and `evicted` those that the ring has lost."""

    protocol: str
    listen: str
    #: The address that the target resolved to.
    target: str
    total: int
    evicted: int
    packets: list[Packet]
    #: The first bytes that each connection's client sent.
    openings: dict[int, bytes] = {}


class CapturedPacket(Struct, omit_defaults=True, kw_only=True):
    """A datagram, a chunk of a TCP stream, or a connection's `event`: open, close or reset."""

    seq: int
    #: When the relay read it, in Unix ms.
    ts: float
    direction: str
    connection: int
    client: str
    event: str | None = None
    bytes: int
    fate: str
    faults: list[str] = []
    delay_ms: float | None = None
    #: For a dropped chunk, how many of its first bytes were forwarded all the same.
    passed: int | None = None
    summary: str
    #: What `messages` were read as: http, mqtt or osc.
    protocol: str | None = None
    messages: list[dict[str, Any]] = []
    text: str | None = None
    hex: str | None = None


class Traffic(Struct, kw_only=True):
    """`total` counts every packet since the start, and `evicted` those that the ring has lost."""

    job_id: int
    protocol: str
    listen: str
    target: str
    total: int
    evicted: int
    packets: list[CapturedPacket]
    #: Whether more packets match: later ones, or with `newest` earlier ones.
    more: bool
