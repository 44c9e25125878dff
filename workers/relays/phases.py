"""A relay's profiles over time, and what was counted under each."""

from collections import deque
from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from signallab.documents.relays import DIRECTIONS, PRESETS, Impairments, OneWay
from signallab.results.services import CLEAN, Phase

MAX_PHASES = 1000

UDP_COUNTS = (
    *("received", "forwarded", "dropped", "throttled"),
    *("duplicated", "corrupted", "reordered", "bytes"),
)
TCP_COUNTS = (*UDP_COUNTS, "connections", "reset", "stalled", "cut", "refused")


class Counts:
    """One phase's counts.

    A delayed packet may leave after its phase has been dropped from the log, so it is counted in
    `heir`: this object at first, and then the sum of the dropped phases.
    """

    def __init__(self) -> None:
        self.received = self.forwarded = self.dropped = self.throttled = 0
        self.duplicated = self.corrupted = self.reordered = self.bytes = 0
        self.connections = self.reset = self.stalled = self.cut = self.refused = 0
        self.heir = self


class _Begun(NamedTuple):
    label: str
    from_ms: int
    counts: Counts
    harmless: bool | UnsetType


class PhaseLog:
    """Keeps the last MAX_PHASES phases. The totals include the earlier ones too."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.earlier = 0
        self._names = names
        self._kept: deque[_Begun] = deque()
        self._before = Counts()

    def begin(self, profile: Impairments, at_ms: int) -> Counts:
        """Begin a phase, and return the counts to add its traffic to."""
        if len(self._kept) == MAX_PHASES:
            oldest = self._kept.popleft().counts
            for name in self._names:
                setattr(self._before, name, getattr(self._before, name) + getattr(oldest, name))
            oldest.heir = self._before
            self.earlier += 1
        label = label_of(profile)
        harmless = label != CLEAN and label_of(replace(profile, name="")) == CLEAN
        self._kept.append(_Begun(label, at_ms, Counts(), harmless or UNSET))
        return self._kept[-1].counts

    def totals(self) -> dict[str, int]:
        """The counts since the relay started."""
        return self._sum(self._before, *(phase.counts for phase in self._kept))

    def until(self, now_ms: int) -> list[Phase]:
        """The kept phases, of which the last ends now."""
        ends = [*(phase.from_ms for phase in self._kept), now_ms][1:]
        return [
            Phase(phase.label, phase.from_ms, end, self._sum(phase.counts), harmless=phase.harmless)
            for phase, end in zip(self._kept, ends, strict=True)
        ]

    def _sum(self, *counts: Counts) -> dict[str, int]:
        return {name: sum(getattr(each, name) for each in counts) for name in self._names}


def label_of(profile: Impairments) -> str:
    """The profile's name, or else its settings in words."""
    if profile.name:
        return profile.name
    words = _changes(profile, Impairments())
    for direction in DIRECTIONS:
        changes = _changes(profile.going(direction), profile)
        if changes:
            words.append(f"{direction} ({', '.join(changes)})")
    return ", ".join(words) or CLEAN


def _changes(faults: OneWay, base: OneWay) -> list[str]:
    """The preset and the keys that turn `base` into `faults`."""
    if faults is base:
        return []
    expected = asdict(base) | PRESETS.get(faults.preset or "", {})
    words: list[str] = [faults.preset] if faults.preset else []
    for key, value in asdict(faults).items():
        if key not in ("preset", *DIRECTIONS) and value != expected[key]:
            shown = f"{value:.13g}" if isinstance(value, float) else str(value).lower()
            words.append(key if value is True else f"{key} {shown}")
    return words
