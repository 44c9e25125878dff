"""A shard's requests, or passes, in the order in which they fall due."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from signallab.load.schedule import Moments

#: A request that has waited this long for a slot is skipped, and counted as missed.
MAX_WAIT_S = 0.05
#: The least time between two skips. A skip costs as much as several requests, so skipping before
#: each request would keep a load that has fallen behind from catching up.
_SKIP_EVERY_S = 0.005


class Queue:
    """Hands out due times, and skips those that have waited too long.

    The next request is due at `dues[at]`; its counter is `first + at * stride`.

    `dues` ends with -inf while more follow, which looks overdue and so leads to `catch_up`, and
    with +inf when none do. The hot path then needs no test for its end.
    """

    __slots__ = (
        "_chunk",
        "_chunks",
        "_miss",
        "_next_skip",
        "_start",
        "at",
        "dues",
        "first",
        "stride",
    )

    def __init__(
        self,
        chunks: Iterator[Moments],
        start: float,
        first: int,
        stride: int,
        miss: Callable[[Moments], None],
    ) -> None:
        self.first = first
        self.stride = stride
        self.at = 0
        self.dues: list[float]
        self._chunk: Moments
        self._chunks: Iterator[Moments]
        self._start = start
        self._miss = miss
        self._next_skip = -math.inf
        self.follow(chunks)

    @property
    def unused(self) -> int:
        """How many of the latest chunk have been neither taken nor missed."""
        return len(self.dues) - 1 - self.at

    def follow(self, chunks: Iterator[Moments]) -> None:
        """From the next request on, these are the due times."""
        self.first += self.at * self.stride
        self._chunks = chunks
        self._refill(-math.inf)

    def catch_up(self, now: float) -> float:
        """Skip what is overdue, and say when the next request is due."""
        due = self.dues[self.at]
        if now < self._next_skip and due > -math.inf:
            return due
        cutoff = now - MAX_WAIT_S
        while self.dues[self.at] < cutoff:
            end = len(self.dues) - 1
            kept = bisect_left(self.dues, cutoff, self.at, end)
            if kept > self.at:
                self._miss(self._chunk[self.at : kept])
                self.at, self._next_skip = kept, now + _SKIP_EVERY_S
            if kept == end:
                self.first += end * self.stride
                self._refill(cutoff)
        return self.dues[self.at]

    def take(self, now: float, most: int) -> tuple[list[float], range]:
        """Requests that are due, with their counters."""
        self.catch_up(now)
        at = self.at
        self.at = bisect_right(self.dues, now, at, min(at + most, len(self.dues) - 1))
        first, last = (self.first + each * self.stride for each in (at, self.at))
        return self.dues[at : self.at], range(first, last, self.stride)

    def close(self) -> None:
        """Make nothing more fall due."""
        self.at, self.dues = 0, [math.inf]

    def _refill(self, cutoff: float) -> None:
        self.at = 0
        for chunk in self._chunks:
            self._chunk = chunk + self._start
            if self._chunk[-1] >= cutoff:
                self.dues = [*self._chunk.tolist(), -math.inf]
                return
            self._miss(self._chunk)
            self.first += chunk.size * self.stride
        self.close()
