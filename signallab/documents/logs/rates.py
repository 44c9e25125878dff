"""A replay's rate over time, for those who explain its results."""

import math
from bisect import bisect_left
from collections.abc import Sequence

_MAX_PARTS = 600
#: Counts that are this close are one rate: by standard deviations of chance, or by their ratio.
_DEVIATIONS, _SHARE = 4, 0.1


def steady_rates(moments: Sequence[float], speed: float, length_ms: int) -> list[tuple[float, int]]:
    """Each rate, and for how many ms it holds.

    Real traffic differs in every second. Were that taken for changes of the load, nothing that
    the target does would stand out.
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
