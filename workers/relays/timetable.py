"""Things that are due later, behind one timer."""

import asyncio
import itertools
from collections.abc import Callable
from heapq import heappop, heappush
from time import perf_counter
from typing import Generic, TypeVar

T = TypeVar("T")

#: The loop's timers have this step, and a shorter one would spin.
TICK_S = 0.001


class Timetable(Generic[T]):
    """Hands each item to `release` at its time on `perf_counter`: never early, and ties in turn."""

    def __init__(self, release: Callable[[T], None]) -> None:
        self._release = release
        self._heap: list[tuple[float, int, T]] = []
        self._turns = itertools.count()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, due: float, item: T) -> None:
        entry = (due, next(self._turns), item)
        heappush(self._heap, entry)
        if self._heap[0] is entry:
            self._wind()

    def release_due(self) -> None:
        heap, now = self._heap, perf_counter()
        while heap and heap[0][0] <= now:
            self._release(heappop(heap)[2])

    def abandon(self) -> list[T]:
        """Give up what is still waiting."""
        items = [item for _, _, item in self._heap]
        self._heap.clear()
        self._wind()
        return items

    def _ring(self) -> None:
        self.release_due()
        self._wind()

    def _wind(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._heap:
            wait = max(self._heap[0][0] - perf_counter(), TICK_S)
            self._timer = self._loop.call_later(wait, self._ring)
