"""A replay's rate over time, which events and charts compare its results with."""

import math
from bisect import bisect_left
from collections.abc import Sequence

_MAX_PARTS = 600
#: Two counts are the same rate if they are within this many standard deviations of a Poisson count,
#: or within this share of each other.
_DEVIATIONS, _SHARE = 4, 0.1


def steady_rates(moments: Sequence[float], speed: float, length_ms: int) -> list[tuple[float, int]]:
    """The log as steady stretches: each one's rate, and its length in ms.

    Real traffic differs from second to second. If each difference counted as a change of load, the
    search for events would blame every slow spell on the load.
    """
    step_ms = 1000 * math.ceil(length_ms / 1000 / _MAX_PARTS)
    parts: list[tuple[int, int]] = []
    before = 0
    for from_ms in range(0, length_ms, step_ms):
        ms = min(step_ms, length_ms - from_ms)
        until = bisect_left(moments, (from_ms + ms) / 1000 * speed)
        count, before = until - before, until
        if parts and _is_alike(count, parts[-1][0] / parts[-1][1] * ms):
            parts[-1] = parts[-1][0] + count, parts[-1][1] + ms
        else:
            parts.append((count, ms))
    return [(1000 * count / ms, ms) for count, ms in parts]


def _is_alike(count: int, expected: float) -> bool:
    return abs(count - expected) <= max(_DEVIATIONS * math.sqrt(expected + 1), _SHARE * expected)
