"""Changes and their intervals as they are shown, by comparisons and gates alike."""

import math

from signallab.results.gates import SHARES
from signallab.wording.numbers import number

#: An interval whose ends lie further apart than this factor tells a reader nothing.
_WIDEST = 100
#: From this many % up, a change is easier to read as a factor.
_AS_FACTOR = 10_000


def percent_interval(low: float, high: float) -> tuple[float, float] | None:
    """From the bounds on the logarithm of b / a to bounds in %, or None if they are too wide."""
    if high - low > math.log(_WIDEST):
        return None
    return 100 * math.expm1(low), 100 * math.expm1(high)


def size_of(metric: str, a: float, b: float) -> tuple[bool, float]:
    """Sorts changes by size, with those the wrong way above all others."""
    # A count or a share may rise from 0, so each gets a little added: then half a point of errors
    # weighs as much as 5 % of latency.
    offset = 10 if metric in (*SHARES, "missed") else 1e-9
    harm = math.log((b + offset) / (a + offset)) * (-1 if metric == "rps" else 1)
    return harm > 0, abs(harm)


def signed_percent(percent: float, language: str) -> str:
    """Such as `+12.5 %`, or a factor for a very large rise."""
    if percent >= _AS_FACTOR:
        return f"×{number(1 + percent / 100, language)}"
    return f"{percent:+.1f} %" if percent < 1000 else f"{percent:+.0f} %"
