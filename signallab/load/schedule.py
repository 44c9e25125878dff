"""When each request is due. Shard k of n takes requests k, k + n, k + 2n and so on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from signallab.documents.loads import Poisson, Shape

CHUNK = 4096

Moments = NDArray[np.float64]


def moments(shape: Shape, seed: int, shard: int = 0, shards: int = 1) -> Iterator[Moments]:
    """A shard's due moments in seconds from the start, in chunks that are never empty."""
    if isinstance(shape, Poisson):
        return _drawn(shape, seed, shard, shards)
    return _integrated(shape, shard, shards)


def _integrated(shape: Shape, shard: int, shards: int) -> Iterator[Moments]:
    table, begins_ms, before = [], 0, 0.0
    for stretch in shape.stretches():
        if stretch.requests:
            slope = (stretch.last_rate - stretch.first_rate) / stretch.ms * 1000
            table.append((round(before, 6), begins_ms / 1000, stretch.first_rate, slope))
        begins_ms += stretch.ms
        before += stretch.requests
    columns = np.array(table).T
    planned = shape.planned
    for first in range(shard, planned, CHUNK * shards):
        numbers = np.arange(first, min(first + CHUNK * shards, planned), shards, dtype=float)
        earlier, begins, rate, slopes = columns[:, columns[0].searchsorted(numbers, "right") - 1]
        count = numbers - earlier
        # Solves rate * t + slope * t² / 2 = count, in the form that also holds for no slope.
        rates = rate + np.sqrt(np.maximum(rate * rate + 2 * slopes * count, 0))
        yield begins + 2 * count / np.where(count > 0, rates, 1)


def _drawn(shape: Poisson, seed: int, shard: int, shards: int) -> Iterator[Moments]:
    """Every shard draws all the gaps, so the moments do not depend on how many there are."""
    chance = np.random.default_rng(seed)
    latest, end = 0.0, shape.length_ms / 1000
    while latest < end:
        arrivals = latest + chance.exponential(1 / shape.rate, CHUNK).cumsum()
        latest = arrivals[-1]
        own = arrivals[shard::shards]
        own = own[own < end]
        if own.size:
            yield own
        shard = (shard - CHUNK) % shards
