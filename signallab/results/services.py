"""What emulators and relays counted."""

from typing import Any, TypeVar

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from signallab.problems import Problem


class EmulatorCounts(Struct, omit_defaults=True):
    """An emulator's totals: its requests, what became of them, and the hits of each rule."""

    total: int
    unmatched: int
    failed: int
    down: int = 0
    hits: list[int] = []
    missed: int | None = None
    #: Clients that went away before their delayed or streamed answer had ended.
    left: int = 0
    #: Entries of `then` that were done, and that failed. A webhook answered with 4xx or 5xx fails.
    then_done: int = 0
    then_failed: int = 0
    #: How often each entry of `every` was sent.
    every: list[int] = []


class Downtime(Struct):
    """A stretch in which an emulator was down, in Unix ms."""

    from_ms: int
    to_ms: int
    #: In a run's report: the same in seconds since the run began.
    from_s: float | UnsetType = UNSET
    to_s: float | UnsetType = UNSET


class EmulatorRecord(Struct):
    """What a run's report keeps of one emulator: its address, counts and outages."""

    node: str
    name: str
    protocol: str
    local: str
    counts: EmulatorCounts
    outages: list[Downtime] = []

    def in_run_from(self, started_ms: int) -> "EmulatorRecord":
        """A copy whose outages are also timed by the clock of a run that began then."""
        return replace(self, outages=[_timed(each, -started_ms) for each in self.outages])


class Outcome(Struct, omit_defaults=True):
    """What became of one entry of a rule's `then`."""

    sent: str
    pending: bool = False
    status: int | None = None
    ms: float | None = None
    error: Problem | None = None


class NearMiss(Struct):
    """The route that came nearest to taking an unmatched request, and why it did not."""

    rule: int
    route: str
    why: Problem


class SentAnswer(Struct):
    """The headers that a route or the proxy gave, and the body or, if `cut`, its beginning."""

    headers: list[tuple[str, str]]
    body: str
    cut: bool


class Exchange(Struct, omit_defaults=True, kw_only=True):
    """One request that an emulator received, with the rule that matched and the reply."""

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
    #: Its answer is still delayed or being streamed.
    pending: bool = False
    #: The client went away first, after `ms`.
    left: bool = False
    proxied: bool = False
    nearest: NearMiss | None = None
    then: list[Outcome] = []
    data: Any
    #: `data` has only the beginning of the request's body.
    cut: bool = False
    #: Only if it was asked for with `answers`.
    answer: SentAnswer | None = None


class Exchanges(Struct, kw_only=True):
    """A page of an emulator's kept exchanges, together with its totals."""

    job_id: int
    name: str
    protocol: str
    local: str
    counts: EmulatorCounts
    forced: str | None = None
    #: Only while it is down, by force or by its schedule: the fault that its clients meet.
    outage: str | UnsetType = UNSET
    exchanges: list[Exchange]
    more: bool = False
    dropped: int = 0
    #: The emulator has stopped, and this is what it left.
    ended: bool = False
    #: The latest failure of each entry of `every` that has had one.
    errors: list[Problem] = []
    #: MQTT only: the newest connects, subscribes and wills, which have a `seq` of their own.
    events: list[Exchange] | UnsetType = UNSET


class StoredItems(Struct):
    """A resource's newest items, oldest first, out of `count`."""

    count: int
    items: list[Any]


class EmulatorState(Struct):
    """What `set` wrote, and the items at each resource's path."""

    values: dict[str, Any]
    resources: dict[str, StoredItems]
    #: Old items that made room for new ones.
    evicted: int = 0


class Passage(Struct):
    """A request that an emulator's proxy passed on, and the answer. Bodies are decompressed."""

    method: str
    url: str
    request_headers: list[tuple[str, str]]
    request_body: bytes
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class Recording(Struct):
    """A page of what was passed on. `omitted` counts those that were past the limits."""

    passages: list[Passage]
    more: bool
    omitted: int


#: What a relay calls a profile that has no name and does nothing.
CLEAN = "clean"


class Phase(Struct):
    """The time under one profile, in ms since the relay's `opened_ms`."""

    profile: str
    from_ms: int
    to_ms: int
    counts: dict[str, int]
    #: In a run's report: the same in seconds since the run began.
    from_s: float | UnsetType = UNSET
    to_s: float | UnsetType = UNSET
    #: Set if a profile that has a name of its own does nothing to the traffic.
    harmless: bool | UnsetType = UNSET

    @property
    def is_clean(self) -> bool:
        """Whether the relay only passed the traffic on."""
        return self.profile == CLEAN or bool(self.harmless)


class RelayRecord(Struct, kw_only=True):
    """What a run's report keeps of one relay: its addresses, counts and phases."""

    node: str = ""
    protocol: str = "udp"
    listen: str
    target: str
    opened_ms: int = 0
    counts: dict[str, int]
    phases: list[Phase] = []
    earlier_phases: int = 0

    def in_run_from(self, started_ms: int) -> "RelayRecord":
        """A copy whose phases are also timed by the clock of a run that began then."""
        offset_ms = self.opened_ms - started_ms
        return replace(self, phases=[_timed(each, offset_ms) for each in self.phases])


_Stretch = TypeVar("_Stretch", Downtime, Phase)


def _timed(stretch: _Stretch, offset_ms: int) -> _Stretch:
    from_s, to_s = (stretch.from_ms + offset_ms) / 1000, (stretch.to_ms + offset_ms) / 1000
    return replace(stretch, from_s=from_s, to_s=to_s)
