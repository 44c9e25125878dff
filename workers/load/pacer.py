"""What sends a shard's requests when they are due."""

import math
from collections.abc import Callable
from itertools import repeat
from time import perf_counter
from typing import Any

from signallab.errors import LabError
from workers.load.driver import OneWayDriver
from workers.load.queue import Queue
from workers.load.recorder import SAMPLE, Recorder

#: Messages sent in one go, and for how long, before the loop gets its turn.
_BATCH = 128
_TURN_S = 0.005


class Pacer:
    """The shard calls `tick` at the moment that the tick before asked for, or earlier."""

    def __init__(self, recorder: Recorder, fail: Callable[[LabError], None]) -> None:
        self.recorder = recorder
        self.fail = fail
        #: None for the shape `max`, which sends until `end`, counting on by `stride`.
        self.queue: Queue | None = None
        self.end = -math.inf
        self.counter = self.stride = 1
        #: Whether a request has waited for want of a slot, since the shard last asked.
        self.starved = False

    async def open(self, connections: int) -> None:
        raise NotImplementedError

    def tick(self, now: float) -> float:
        """Send what is due, and say when to look again: inf once every request has ended."""
        raise NotImplementedError

    def next_due(self, now: float) -> float:
        if self.queue:
            return self.queue.catch_up(now)
        return now if now < self.end else math.inf

    async def drain(self) -> None:
        """After the last tick."""

    def close(self) -> None:
        raise NotImplementedError


class OneWay(Pacer):
    """Messages that await no answer go out in batches."""

    def __init__(
        self, driver: OneWayDriver[Any], recorder: Recorder, fail: Callable[[LabError], None]
    ) -> None:
        super().__init__(recorder, fail)
        self._driver = driver

    async def open(self, connections: int) -> None:
        await self._driver.open(connections)

    def tick(self, now: float) -> float:
        """A hot path."""
        driver, turn_ends = self._driver, now + _TURN_S
        while (due := self.next_due(now)) <= now < turn_ends:
            if not driver.has_room():
                self.starved = True
                return now + 0.001
            dues, counters = self._take(now)
            if driver.fixed is None:
                outcomes = driver.send(list(map(driver.message, counters)))
            else:
                outcomes = driver.send([driver.fixed] * len(dues))
            samples = map(SAMPLE.pack, dues, repeat(now), repeat(now), outcomes)
            self.recorder.samples += b"".join(samples)
            now = perf_counter()
        return due

    async def drain(self) -> None:
        await self._driver.drain()

    def close(self) -> None:
        self._driver.close()

    def _take(self, now: float) -> tuple[list[float], range]:
        if self.queue:
            return self.queue.take(now, _BATCH)
        first = self.counter
        self.counter += _BATCH * self.stride
        return [now] * _BATCH, range(first, self.counter, self.stride)
