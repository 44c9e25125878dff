"""The times in which a target did not keep up with a load's rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signallab.load.events.tracks import Floats

#: A target is behind while it leaves this share of the rate unserved.
_UNSERVED = 0.05
#: A queue has formed once latency has grown in this many consecutive rows, by this ratio, and by
#: this many seconds.
_GROWING_ROWS, _QUEUE_RATIO, _QUEUE_S = 3, 5, 0.5


class Overload(NamedTuple):
    """A time of overload, in rows: its `start`, when the target began to catch up (`eased`), and
    the row after its queue had gone (`end`)."""

    start: int
    eased: int
    end: int
    #: The share of the rate that the target served.
    served: float


def overloads(
    latency_s: Floats, missed: Floats, per_row: int, *, ends_behind: bool
) -> Iterator[Overload]:
    """`latency_s` is each row's median, and `missed` the share that waited in vain for a slot.

    Requests that are not served either queue, so that latency grows, or are missed. With
    `ends_behind`, it is known that a queue was still growing at the end, however slowly.
    """
    length = len(latency_s)
    known = np.flatnonzero(~np.isnan(latency_s))
    if not known.size:
        return
    latency_s = np.interp(np.arange(length), known, latency_s[known])
    slope = np.diff(latency_s, prepend=latency_s[0]) / per_row
    is_behind = missed >= _UNSERVED
    for start, end in _runs(slope >= _UNSERVED):
        low, high = latency_s[start - 1], latency_s[end - 1]
        # A jump in latency, which falls into one row or two, is no queue.
        is_even = np.sort(slope[start:end])[: 1 - _GROWING_ROWS].sum() * per_row > (high - low) / 8
        if is_even and high >= max(_QUEUE_RATIO * low, low + _QUEUE_S):
            is_behind[start:end] = True
    if ends_behind:
        calm = np.flatnonzero(latency_s <= latency_s.min() + 0.05 * np.ptp(latency_s))
        is_behind[min(calm[-1] + 1, length - 2) if calm[-1] > 0.1 * length else 0 :] = True
    # Growth cannot show in the very first rows, so an early overload counts from the start.
    if is_behind[:3].any():
        is_behind[: is_behind.argmax()] = True
    done = 0
    for start, eased in _runs(is_behind):
        if eased - start >= 2 and start >= done:
            usual_s = latency_s[max(start - 5, 0) : start or 1].min()
            calm = np.flatnonzero(~is_behind[eased:] & (latency_s[eased:] < 2 * usual_s + 0.005))
            done = eased + int(calm[0]) if calm.size else length
            served = (1 - missed[start:eased]) / (1 + np.maximum(slope[start:eased], 0))
            yield Overload(start, eased, done, float(served.mean()))


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and end of each stretch in which the flag is set. Gaps of one row are bridged."""
    flags[1:-1] |= flags[:-2] & flags[2:]
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())
