"""A run's step events, kept within a limit."""

from collections import deque

import msgspec

from signallab.results.runs import StepEvent

#: Past either limit, events are left out of the middle. The end of a load never is.
MAX_EVENTS = 50_000
MAX_BYTES = 32 * 2**20
MAX_LOADS = 1000

_Numbered = tuple[int, StepEvent]


class StepLog:
    """Keeps the first events, the latest ones, and of a load's progress only the newest."""

    def __init__(self) -> None:
        self.omitted = 0
        self._count = 0
        self._first: list[_Numbered] = []
        self._first_bytes = 0
        self._latest: deque[tuple[_Numbered, int]] = deque()
        self._latest_bytes = 0
        self._loads: list[_Numbered] = []
        self._progress: dict[str, _Numbered] = {}

    def add(self, event: StepEvent) -> None:
        """Keep an event, letting an older one from the middle go if there is no room."""
        self._count += 1
        numbered = (self._count, event)
        if event.state == "load":
            self._progress[event.node_id] = numbered
            return
        self._progress.pop(event.node_id, None)
        if event.load and len(self._loads) < MAX_LOADS:
            self._loads.append(numbered)
            return
        size = len(msgspec.msgpack.encode(event))
        if len(self._first) < MAX_EVENTS // 2 and self._first_bytes < MAX_BYTES // 2:
            self._first.append(numbered)
            self._first_bytes += size
            return
        self._latest.append((numbered, size))
        self._latest_bytes += size
        while len(self._latest) > MAX_EVENTS // 2 or self._latest_bytes - size > MAX_BYTES // 2:
            self._latest_bytes -= self._latest.popleft()[1]
            self.omitted += 1

    def events(self) -> list[StepEvent]:
        """The kept events, in the order in which they came."""
        latest = (numbered for numbered, _ in self._latest)
        kept = [*self._first, *latest, *self._loads, *self._progress.values()]
        return [event for _, event in sorted(kept, key=lambda numbered: numbered[0])]
