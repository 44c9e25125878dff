"""What happened during a load, and what the target's own metrics did meanwhile."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

EventKind = Literal[
    "slow", "errors", "silent", "saturated", "drift", "phase", "outage", "recovered", "steered"
]
#: The kinds of event that a target can recover from, and those that the run's own relays and
#: emulators cause.
TROUBLE, FAULTS = ("slow", "errors", "silent", "saturated"), ("phase", "outage")


class EventSample(Struct, kw_only=True, omit_defaults=True):
    """One of the requests that an event touched."""

    at_s: float
    request: str
    status: str
    step: str | None = None
    ms: float | None = None
    trace_id: str | None = None


class Lead(Struct):
    """A scraped series that moved with an event. It may be a cause, an effect or neither."""

    series: str
    before: float
    value: float


class LoadEvent(Struct, kw_only=True, omit_defaults=True):
    """Something that happened during a load. Times are in seconds since the run began."""

    kind: EventKind
    from_s: float
    to_s: float
    #: The step that it hit hardest, and all the steps that it touched. Only in a journey.
    step: str | None = None
    steps: list[str] = []
    #: Its size: `metric` went from `before` to `value`.
    metric: str | None = None
    before: float | None = None
    value: float | None = None
    #: How many requests it touched.
    requests: int | None = None
    #: It had not ended when the load did.
    ongoing: bool = False
    #: When its worst was over, if it took a while to subside.
    eased_s: float | None = None
    #: The relay or emulator of a phase, an outage or a recovery from one, and the phase's profile.
    node: str | None = None
    profile: str | None = None
    #: Of `recovered`: the time from the fault's end until the target was as before.
    recovery_ms: float | None = None
    sample: EventSample | None = None
    moved: list[Lead] = []


class ScrapedSeries(Struct):
    """One of the target's series, with a value or None for each row of the load's `seconds`."""

    series: str
    values: list[float | None]


class Scraped(Struct, kw_only=True):
    """How `load.scrape` went. Of all the series that were read, only those that moved are kept."""

    url: str
    scrapes: int
    failed: int
    series: int
    moved: list[ScrapedSeries] = []


def most_telling(events: Iterable[LoadEvent], limit: int) -> list[LoadEvent]:
    """At most `limit` events in order of time, taken from each kind in turn.

    Within a kind, those that never ended come first, and then the longest.
    """
    seen: Counter[str] = Counter()
    ranked: list[tuple[int, int, LoadEvent]] = []
    for event in sorted(events, key=lambda each: (not each.ongoing, each.from_s - each.to_s)):
        ranked.append((seen[event.kind], len(ranked), event))
        seen[event.kind] += 1
    kept = (event for *_, event in sorted(ranked)[:limit])
    # A recovery is listed at its end, and a fault before the trouble that it caused.
    return sorted(kept, key=_place_in_time)


def _place_in_time(event: LoadEvent) -> float:
    if event.kind == "recovered":
        return event.to_s
    return event.from_s - 0.5 * (event.kind in FAULTS)
