"""What emulators and relays counted."""

from typing import Any

from msgspec import Struct, field

from signallab.errors import Problem


class EmulatorCounts(Struct, omit_defaults=True):
    total: int
    unmatched: int
    failed: int
    down: int = 0
    hits: list[int] = []
    missed: int | None = None


class Downtime(Struct):
    """A stretch in which an emulator was down, in Unix ms."""

    from_ms: int
    to_ms: int


class EmulatorRecord(Struct):
    node: str
    name: str
    protocol: str
    local: str
    counts: EmulatorCounts
    outages: list[Downtime] = []


class Exchange(Struct, omit_defaults=True, kw_only=True):
    seq: int
    ts: int
    peer: str = field(name="from")
    request: str
    rule: int | None = None
    reply: str | None
    status: int | None = None
    fault: str | None = None
    ms: float
    error: Problem | None = None
    down: bool = False
    data: Any


class Exchanges(Struct, kw_only=True):
    job_id: int
    name: str
    protocol: str
    local: str
    counts: EmulatorCounts
    forced: str | None = None
    exchanges: list[Exchange]
    more: bool = False
    dropped: int = 0


class Phase(Struct):
    """The time under one profile, in ms since the relay's `opened_ms`."""

    profile: str
    from_ms: int
    to_ms: int
    counts: dict[str, int]


class RelayRecord(Struct, kw_only=True):
    node: str = ""
    protocol: str = "udp"
    listen: str
    target: str
    opened_ms: int = 0
    counts: dict[str, int]
    phases: list[Phase] = []
    earlier_phases: int = 0
