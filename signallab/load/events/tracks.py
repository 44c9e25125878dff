"""Each step's numbers second by second, in finer rows than a long load's report has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from signallab.commands.snapshots import Row
from signallab.load.histogram import GROWTH, SMALLEST_MS, unpacked

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]

#: The rows of all steps together. Past this, rows are merged in pairs. A day has 86,400.
MAX_ROWS = 180_000
#: A band is this many of a histogram's buckets, which makes it 15 % wide.
_BAND = 16


class Track:
    """One step's counts, and how many of its requests fell into each band of latency."""

    def __init__(self) -> None:
        #: For each row: sent, failed, missed, and the sum of the latencies.
        self._sums: Floats = np.zeros((0, 4))
        #: Only the bands from the lowest in use to the highest are held.
        self.bands: NDArray[np.uint32] = np.zeros((0, 0), np.uint32)
        self._lowest = 0

    @property
    def sent(self) -> Floats:
        return self._sums[:, 0]

    @property
    def failed(self) -> Floats:
        return self._sums[:, 1]

    @property
    def missed(self) -> Floats:
        return self._sums[:, 2]

    @property
    def timed(self) -> Floats:
        """How many requests have a latency, in each row. Those of the warm-up have none."""
        counts: Floats = self.bands.sum(axis=1, dtype=np.float64)
        return counts

    @property
    def middles_ms(self) -> Floats:
        return self._ms(np.arange(self.bands.shape[1], dtype=float) + 0.5)

    def add(self, position: int, row: Row) -> None:
        if position >= len(self._sums):
            self.resize(position + position // 4 + 64)
        sum_ms = row.latency.sum_ms if row.latency else 0
        self._sums[position] += row.sent, row.failed, row.missed, sum_ms
        if row.latency and row.latency.pairs:
            buckets, counts = unpacked(row.latency)
            bands = buckets // _BAND
            self._make_room(int(bands[0]), int(bands[-1]))
            np.add.at(self.bands[position], bands - self._lowest, counts.astype(np.uint32))

    def resize(self, length: int) -> None:
        """Have at least this many rows."""
        if length > len(self._sums):
            more = (0, length - len(self._sums)), (0, 0)
            self._sums, self.bands = np.pad(self._sums, more), np.pad(self.bands, more)

    def first(self, length: int) -> "Track":
        """A view of just this many rows."""
        self.resize(length)
        part = Track()
        part._sums, part.bands = self._sums[:length], self.bands[:length]
        part._lowest = self._lowest
        return part

    def merge_pairs(self) -> None:
        self.resize(len(self._sums) + len(self._sums) % 2)
        self._sums = self._sums[::2] + self._sums[1::2]
        self.bands = self.bands[::2] + self.bands[1::2]

    def percentiles(self, percent: float) -> Floats:
        """This percentile of each row, in ms. NaN where a row has no latencies."""
        return self._percentiles(self.bands, percent)

    def percentile(self, percent: float, rows: Rows) -> float:
        """This percentile of these rows together, in ms."""
        pooled = self.bands[rows].sum(axis=0, keepdims=True)
        # A band is 15 % wide, so correct the estimate by the exact sum of the latencies.
        correction = self._sums[rows, 3].sum() / (pooled[0] * self.middles_ms).sum()
        return float(self._percentiles(pooled, percent)[0] * correction)

    def _percentiles(self, bands: NDArray[np.uint32], percent: float) -> Floats:
        found = np.full(len(bands), np.nan)
        used = np.flatnonzero(bands.any(axis=1))
        if used.size:
            running = bands[used].cumsum(axis=1, dtype=np.float32)
            ranks = running[:, -1] * percent / 100
            band = (running < ranks[:, None]).sum(axis=1)
            above = (running[np.arange(used.size), band] - ranks) / bands[used, band]
            found[used] = self._ms(band + 1 - above)
        return found

    def _ms(self, bands: Floats) -> Floats:
        return SMALLEST_MS * GROWTH ** ((self._lowest + bands) * _BAND)

    def _make_room(self, low: int, high: int) -> None:
        if not self.bands.shape[1]:
            self._lowest = low
        below = max(self._lowest - low, 0)
        above = max(high + 1 - self._lowest - self.bands.shape[1], 0)
        if below or above:
            self.bands = np.pad(self.bands, ((0, 0), (below, above)))
            self._lowest -= below


class Tracks:
    """Collects the shards' rows. The track of None has what belongs to no step, such as misses."""

    def __init__(self) -> None:
        self.seconds_per_row = 1
        self.steps: dict[str | None, Track] = {None: Track()}

    def add(self, row: Row) -> None:
        if row.step not in self.steps:
            self.steps[row.step] = Track()
        while row.second // self.seconds_per_row * len(self.steps) > MAX_ROWS:
            self.seconds_per_row *= 2
            for track in self.steps.values():
                track.merge_pairs()
        self.steps[row.step].add(row.second // self.seconds_per_row, row)
