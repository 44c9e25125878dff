"""Works out when each request began, from the times in a log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Moments(NamedTuple):
    """A log's requests in the order in which they began."""

    #: Their positions in the log, and their seconds since the first.
    order: NDArray[np.intp]
    seconds: Floats
    #: How many idle times were shortened, and by how much in all.
    gaps: int
    saved_s: float

    @property
    def peak(self) -> int:
        """The most requests in one second."""
        return int(np.unique(self.seconds.astype(np.int64), return_counts=True)[1].max())


def moments_of(
    stamps: Floats, is_whole: NDArray[np.bool_], took_s: Floats, max_gap_s: float
) -> Moments:
    """Sort the requests by their beginnings, and shorten idle times to `max_gap_s`.

    A server writes a line when its request ends, so a log is not in this order.
    """
    began = stamps - stamps.min() - took_s
    if is_whole.any():
        began[is_whole] += _places_in_their_second(stamps[is_whole])
    order = began.argsort(kind="stable")
    seconds = began[order] - began.min()
    too_long = np.maximum(np.diff(seconds, prepend=0) - max_gap_s, 0)
    seconds = np.maximum.accumulate(seconds - too_long.cumsum())  # Rounding must keep the order.
    return Moments(order, seconds, int(np.count_nonzero(too_long)), float(too_long.sum()))


def _places_in_their_second(stamps: Floats) -> Floats:
    """For times in whole seconds, a fraction that spreads each second's requests evenly over it."""
    order = stamps.argsort(kind="stable")
    seconds, firsts, counts = np.unique(stamps[order], return_index=True, return_counts=True)
    # A log begins and ends in the middle of a second. Those two seconds are incomplete, so their
    # requests are spaced like those of the second beside them.
    rates, skipped = counts.copy(), np.zeros_like(counts)
    for end, neighbour in ((0, 1), (-1, -2)) if seconds.size > 1 else ():
        if abs(seconds[end] - seconds[neighbour]) == 1:
            rates[end] = max(counts[end], counts[neighbour])
    skipped[0] = rates[0] - counts[0]
    ranks = np.arange(stamps.size) + np.repeat(skipped - firsts, counts)
    places = np.empty(stamps.size)
    places[order] = (ranks + 0.5) / np.repeat(rates, counts)
    return places
