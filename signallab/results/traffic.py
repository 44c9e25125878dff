"""A relay's capture, as it is shown."""

from typing import Any

from msgspec import Struct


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
