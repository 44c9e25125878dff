"""Numbers of any sign and size, counted by their first three digits, which merge by adding."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from signallab.commands.snapshots import PackedDistribution
from signallab.load.histogram import by_nearest_rank
from signallab.results.metrics import Statistics

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


class Distribution:
    """A histogram for users' metrics. The count, mean, minimum and maximum are exact.

    Its buckets are decimal, so that a depth of 50 stays 50 and breaks the threshold `<50`.
    """

    def __init__(self) -> None:
        self.count = 0
        #: Kept in place of the sum, which huge values would overflow.
        self.mean = 0.0
        self.min, self.max = math.inf, -math.inf
        #: The rounded values in rising order, and how often each was recorded.
        self._values: Floats = np.empty(0)
        self._counts: Counts = np.empty(0, np.int64)

    def record(self, samples: ArrayLike) -> None:
        """Add finite numbers."""
        exact = np.asarray(samples, np.float64)
        ones = np.ones(exact.size, np.int64)
        self._summarise(exact, ones)
        self._add(_rounded(exact), ones)

    def merge(self, other: "Distribution | PackedDistribution") -> None:
        packed = other.packed() if isinstance(other, Distribution) else other
        counts = np.frombuffer(packed.counts, "<i8")
        self._widen(int(counts.sum()), packed.mean, packed.min, packed.max)
        self._add(np.frombuffer(packed.values, "<f8"), counts)

    def since(self, earlier: "Distribution") -> Self:
        """What was added after `earlier`. Its mean and its extremes are of the rounded values."""
        between = type(self)()
        between._values, between._counts = self._values, self._counts
        between._add(earlier._values, -earlier._counts)
        between._summarise(between._values, between._counts)
        return between

    def packed(self) -> PackedDistribution:
        values, counts = self._values.astype("<f8"), self._counts.astype("<i8")
        return PackedDistribution(values.tobytes(), counts.tobytes(), self.mean, self.min, self.max)

    def statistics(self) -> Statistics:
        if not self.count:
            return Statistics()
        percents = (5, 50, 90, 95, 99, 99.9)
        found = by_nearest_rank(percents, self._values, self._counts, self.min, self.max)
        # Twelve digits hide the traces of binary arithmetic, as in 0.30000000000000004.
        mean, p5, p50, p90, p95, p99, p999 = (
            min(max(float(f"{value:.12g}"), self.min), self.max) for value in (self.mean, *found)
        )
        return Statistics(
            count=self.count,
            min=self.min,
            mean=mean,
            p5=p5,
            p50=p50,
            p90=p90,
            p95=p95,
            p99=p99,
            p999=p999,
            max=self.max,
        )

    def _add(self, values: Floats, counts: Counts) -> None:
        merged, places = np.unique(np.concatenate((self._values, values)), return_inverse=True)
        sums = np.bincount(places, np.concatenate((self._counts, counts))).astype(np.int64)
        self._values, self._counts = merged[sums > 0], sums[sums > 0]

    def _summarise(self, values: Floats, counts: Counts) -> None:
        if values.size:
            with np.errstate(over="ignore"):
                mean = float(np.nan_to_num((values * (counts / counts.sum())).sum()))
            self._widen(int(counts.sum()), mean, float(values.min()), float(values.max()))

    def _widen(self, count: int, mean: float, least: float, most: float) -> None:
        if count:
            self.count += count
            self.min, self.max = min(self.min, least), max(self.max, most)
            share = count / self.count
            self.mean = min(max(self.mean * (1 - share) + mean * share, self.min), self.max)


def _rounded(values: Floats) -> Floats:
    """Round to three significant digits, but never past the largest float."""
    units = 10.0 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-305))) - 2)
    with np.errstate(over="ignore"):
        rounded: Floats = np.nan_to_num(np.round(values / units) * units)
    return rounded + 0.0  # Adding 0 turns -0.0 into 0.0.
