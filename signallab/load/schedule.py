"""When each request is due. Shard k of n takes requests k, k + n, k + 2n and so on.

A request is due when the rate's integral reaches its position. Positions are 0, 1, 2 …, or have
random gaps of 1 on average. They do not depend on the shape, which can therefore change midway.
In a replay, a position is a request's place in the log.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from signallab.documents.load_shapes import Replay, Shape

CHUNK = 4096

Moments = NDArray[np.float64]
Positions = NDArray[np.float64]

_NONE: Positions = np.empty(0)


class Schedule:
    """One shard's share of a load. With `count`, the whole load has at most that many requests."""

    def __init__(
        self, shape: Shape, seed: int, shard: int = 0, shards: int = 1, count: int | None = None
    ) -> None:
        positions = _drawn(seed, shard, shards) if shape.is_random else _even(shard, shards)
        self._positions = _first(positions, len(range(shard, count or 2**62, shards)))
        #: The positions of the latest chunk, and later positions that are worked out already.
        self._given = self._ahead = _NONE

    def moments(self, shape: Shape) -> Iterator[Moments]:
        """The due moments still to come, in seconds from the start. No chunk is empty."""
        integral = _integral_of(shape)
        while True:
            ahead = self._ahead if self._ahead.size else next(self._positions, _NONE)
            self._given, self._ahead = np.split(ahead, [ahead.searchsorted(integral.total)])
            if not self._given.size:
                return
            yield integral.reaches(self._given)

    def take_back(self, unused: int) -> None:
        """Return the last `unused` requests of the latest chunk, so that `moments` begins with
        them."""
        self._ahead = np.concatenate([self._given[self._given.size - unused :], self._ahead])
        self._given = _NONE


def moment_after(count: int, shape: Shape, seed: int) -> float:
    """When the request after this many would be due, or infinity if the shape ends before."""
    integral, position = _integral_of(shape), float(count)
    if shape.is_random:
        for chunk in _first(_drawn(seed, 0, 1), count + 1):
            position = chunk[-1]
            if position >= integral.total:
                break
    return (
        float(integral.reaches(np.array([position]))[0]) if position < integral.total else math.inf
    )


class _Integral:
    """A shape's rate, added up over time."""

    def __init__(self, shape: Shape) -> None:
        table, begins_ms, before = [], 0, 0.0
        for stretch in shape.stretches():
            if stretch.requests:
                slope = (stretch.last_rate - stretch.first_rate) / stretch.ms * 1000
                table.append((round(before, 6), begins_ms / 1000, stretch.first_rate, slope))
            begins_ms += stretch.ms
            before += stretch.requests
        self._columns = np.array(table).T
        #: Requests at lower positions than this are due before the end.
        self.total = before if shape.is_random else shape.planned

    def reaches(self, positions: Positions) -> Moments:
        rows = self._columns[0].searchsorted(positions, "right") - 1
        earlier, begins, rate, slopes = self._columns[:, rows]
        count = positions - earlier
        # Solves rate * t + slope * t² / 2 = count, in the form that also holds for no slope.
        rates = rate + np.sqrt(np.maximum(rate * rate + 2 * slopes * count, 0))
        moments: Moments = begins + 2 * count / np.where(count > 0, rates, 1)
        return moments


class _Logged:
    """A replay's integral rises by one at each moment of its log."""

    def __init__(self, shape: Replay) -> None:
        self._moments, self._speed = np.asarray(shape.file.moments), shape.speed
        self.total = shape.planned

    def reaches(self, positions: Positions) -> Moments:
        moments: Moments = self._moments[positions.astype(np.intp)] / self._speed
        return moments


def _integral_of(shape: Shape) -> _Integral | _Logged:
    return _Logged(shape) if isinstance(shape, Replay) else _Integral(shape)


def _even(shard: int, shards: int) -> Iterator[Positions]:
    for first in itertools.count(shard, CHUNK * shards):
        yield np.arange(first, first + CHUNK * shards, shards, dtype=float)


def _drawn(seed: int, shard: int, shards: int) -> Iterator[Positions]:
    """Every shard draws all the gaps, so the positions do not depend on how many there are."""
    chance, latest = np.random.default_rng(seed), 0.0
    while True:
        positions = latest + chance.standard_exponential(CHUNK).cumsum()
        latest = positions[-1]
        yield positions[shard::shards]
        shard = (shard - CHUNK) % shards


def _first(chunks: Iterator[Positions], count: int) -> Iterator[Positions]:
    for chunk in chunks:
        if count <= 0:
            return
        yield chunk[:count]
        count -= chunk.size
