"""Things that are due later, behind one timer."""

import itertools
from collections.abc import Callable
from heapq import heappop, heappush
from time import perf_counter
from typing import Generic, TypeVar

from workers.alarm import Alarm

T = TypeVar("T")

#: Packets that are due closer together than this leave together.
_SHORTEST_WAIT_S = 0.00025


class Timetable(Generic[T]):
    """Hands each item to `release` at its `perf_counter` time: never early, and ties in order."""

    def __init__(self, release: Callable[[T], None]) -> None:
        self._release = release
        self._heap: list[tuple[float, int, T]] = []
        self._turns = itertools.count()
        self._alarm = Alarm(self._on_alarm, _SHORTEST_WAIT_S)

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, due: float, item: T) -> None:
        """Have an item released when `perf_counter` reads `due`."""
        entry = (due, next(self._turns), item)
        heappush(self._heap, entry)
        if self._heap[0] is entry:
            self._set_alarm()

    def release_due(self) -> None:
        """Release what is due now, without waiting for the timer."""
        heap, now = self._heap, perf_counter()
        while heap and heap[0][0] <= now:
            self._release(heappop(heap)[2])

    def close(self) -> list[T]:
        """Give up what is still waiting. Nothing may be added afterwards."""
        self._alarm.close()
        waiting, self._heap = self._heap, []
        return [item for _, _, item in waiting]

    def _on_alarm(self) -> None:
        self.release_due()
        self._set_alarm()

    def _set_alarm(self) -> None:
        if self._heap:
            self._alarm.set(self._heap[0][0] - perf_counter())
        else:
            self._alarm.clear()
