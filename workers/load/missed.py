"""Missed requests, kept until it is known how long they would have had to wait."""

import numpy as np

from signallab.load.histogram import Histogram
from workers.load.series import Floats

#: Past this many groups, neighbours are merged.
_MAX_GROUPS = 4096
_GROUPS_PER_CALL = 32


class MissedRequests:
    """The due times of missed requests, in groups.

    A group is dated by its latest request, so no wait is overstated.
    """

    def __init__(self) -> None:
        self._dues: list[float] = []
        self._counts: list[int] = []

    def add(self, dues: Floats) -> None:
        size = -(-dues.size // _GROUPS_PER_CALL)
        for first in range(0, dues.size, size or 1):
            group = dues[first : first + size]
            self._dues.append(float(group[-1]))
            self._counts.append(group.size)
        if len(self._dues) > _MAX_GROUPS:
            self._merge_neighbours()

    def record_waits(self, now: float, histogram: Histogram) -> None:
        """Record how long each has waited by now, which is the least that it would have taken."""
        histogram.record((now - np.array(self._dues)) * 1000, np.array(self._counts, np.int64))

    def clear(self) -> None:
        self._dues.clear()
        self._counts.clear()

    def _merge_neighbours(self) -> None:
        """Merge into groups of equal duration, so that early groups do not grow without bound."""
        dues = np.array(self._dues)
        span = max(float(np.ptp(dues)), 1e-9)
        places = ((dues - dues.min()) / span * (_MAX_GROUPS // 2)).astype(np.intp)
        counts = np.bincount(places, self._counts)
        latest = np.full(counts.size, -np.inf)
        np.maximum.at(latest, places, dues)
        self._dues = latest[counts > 0].tolist()
        self._counts = counts[counts > 0].astype(int).tolist()
