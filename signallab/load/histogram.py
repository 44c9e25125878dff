"""Latencies in logarithmic buckets, which merge by adding."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from signallab.commands.snapshots import PackedHistogram
from signallab.results.series import Bar, Latencies

#: Bucket n holds SMALLEST_MS * GROWTH**n up to the next. Its middle is within 0.45 % of both ends.
#: Reports store bucket numbers, so these two are part of their format.
SMALLEST_MS = 0.001
GROWTH = 1.009
#: Enough for a day, which a pass or a group may take.
BUCKETS = 2816
#: The value that stands for each bucket.
MIDDLES_MS: NDArray[np.float64] = SMALLEST_MS * GROWTH ** (np.arange(BUCKETS) + 0.5)
BARS_MS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)

_PAIR = np.dtype([("bucket", "<u2"), ("count", "<i8")])


class Histogram:
    """A distribution of latencies, from which percentiles are read.

    The count, sum, minimum and maximum are exact.
    """

    def __init__(self) -> None:
        self.counts: NDArray[np.int64] = np.zeros(BUCKETS, np.int64)
        self.sum_ms = 0.0
        self.min_ms = math.inf
        self.max_ms = -math.inf

    @classmethod
    def of_counts(cls, counts: NDArray[np.int64]) -> Self:
        """Build from bucket counts. The sum, minimum and maximum come from the buckets' middles."""
        made = cls()
        made.counts = counts
        used = MIDDLES_MS[counts > 0]
        if used.size:
            made._widen(float((counts * MIDDLES_MS).sum()), float(used[0]), float(used[-1]))
        return made

    @classmethod
    def of_buckets(cls, buckets: Iterable[Sequence[int]]) -> Self:
        """Build from a report's `buckets`."""
        counts = np.zeros(BUCKETS, np.int64)
        for bucket, count in buckets:
            counts[min(max(bucket, 0), BUCKETS - 1)] += count
        return cls.of_counts(counts)

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @classmethod
    def of_all(cls, *parts: "Histogram") -> Self:
        whole = cls()
        for part in parts:
            whole.merge(part)
        return whole

    def record(self, samples_ms: ArrayLike, times: NDArray[np.int64] | None = None) -> None:
        """Add samples, each once or as many `times` as given."""
        samples = np.asarray(samples_ms, np.float64)
        if samples.size:
            places = np.log(np.maximum(samples / SMALLEST_MS, 1)) / math.log(GROWTH)
            buckets = np.minimum(places, BUCKETS - 1).astype(np.intp)
            np.add.at(self.counts, buckets, 1 if times is None else times)
            total = samples.sum() if times is None else (samples * times).sum()
            self._widen(float(total), float(samples.min()), float(samples.max()))

    def merge(self, other: "Histogram | PackedHistogram") -> None:
        if isinstance(other, Histogram):
            self.counts += other.counts
        else:
            buckets, counts = unpacked(other)
            self.counts[buckets] += counts
        self._widen(other.sum_ms, other.min_ms, other.max_ms)

    def packed(self) -> PackedHistogram:
        used = np.flatnonzero(self.counts)
        pairs = np.empty(used.size, _PAIR)
        pairs["bucket"], pairs["count"] = used, self.counts[used]
        return PackedHistogram(pairs.tobytes(), self.sum_ms, self.min_ms, self.max_ms)

    def buckets(self) -> list[tuple[int, int]]:
        used = np.flatnonzero(self.counts)
        return list(zip(used.tolist(), self.counts[used].tolist(), strict=True))

    def percentiles(self, *percents: float) -> list[float]:
        return by_nearest_rank(percents, MIDDLES_MS, self.counts, self.min_ms, self.max_ms)

    def percentile(self, percent: float) -> float | None:
        """One percentile as results show it, or None if there are no samples."""
        return next(map(shown, self.percentiles(percent)), None)

    def count_above(self, ms: float) -> int:
        return int(self.counts[ms < MIDDLES_MS].sum())

    def summary(self) -> Latencies | None:
        """The same as `latencies`, but None if there are no samples."""
        return self.latencies() if self.count else None

    def latencies(self) -> Latencies:
        count = self.count
        if not count:
            return Latencies()
        p50, p90, p95, p99, p999 = map(shown, self.percentiles(50, 90, 95, 99, 99.9))
        return Latencies(
            min_ms=shown(self.min_ms),
            mean_ms=shown(self.sum_ms / count),
            max_ms=shown(self.max_ms),
            p50_ms=p50,
            p90_ms=p90,
            p95_ms=p95,
            p99_ms=p99,
            p999_ms=p999,
        )

    def bars(self) -> list[Bar]:
        places = np.searchsorted(BARS_MS, MIDDLES_MS.clip(self.min_ms, self.max_ms))
        counts = np.bincount(places, self.counts, len(BARS_MS) + 1)
        return [Bar(upto, int(n)) for upto, n in zip((*BARS_MS, None), counts, strict=True)]

    def _widen(self, sum_ms: float, min_ms: float, max_ms: float) -> None:
        self.sum_ms += sum_ms
        self.min_ms = min(self.min_ms, min_ms)
        self.max_ms = max(self.max_ms, max_ms)


def unpacked(packed: PackedHistogram) -> tuple[NDArray[np.uint16], NDArray[np.int64]]:
    """The buckets that are in use, in rising order, and their counts."""
    pairs = np.frombuffer(packed.pairs, _PAIR)
    return pairs["bucket"], pairs["count"]


def by_nearest_rank(
    percents: Sequence[float],
    values: NDArray[np.float64],
    counts: NDArray[np.int64],
    least: float,
    most: float,
) -> list[float]:
    """Percentiles by nearest rank: the least sample that this share of them does not exceed.

    `values` stand for the buckets, in rising order. `least` and `most` are exact.
    """
    running = counts.cumsum()
    if not running[-1]:
        return []
    ranks = np.maximum(np.ceil(np.round(np.array(percents) / 100 * running[-1], 6)), 1)
    found = values[running.searchsorted(ranks)].clip(least, most)
    found[ranks == 1] = least
    found[ranks == running[-1]] = most
    return list(found.tolist())


def shown(ms: float) -> float:
    """Rounded to microseconds, or finer where that would cost more than 0.05 %."""
    return round(ms, 3) if ms >= 1 else float(f"{ms:.4g}")
