"""Changes and their intervals as they are shown, by comparisons and gates alike."""

import math

from msgspec import UnsetType

from signallab.documents.metrics import Better, statistic_in
from signallab.results.gates import SHARES
from signallab.results.measures import better_of
from signallab.wording.numbers import in_language, number

#: An interval whose ends lie further apart than this factor tells a reader nothing.
_WIDEST = 100
#: From this many % up, a change is easier to read as a factor.
_AS_FACTOR = 10_000


def percent_interval(low: float, high: float) -> tuple[float, float] | None:
    """From the bounds on the logarithm of b / a to bounds in %, or None if they are too wide."""
    if high - low > math.log(_WIDEST):
        return None
    return 100 * math.expm1(low), 100 * math.expm1(high)


def harm_of_a_rise(metric: str, stated: Better | UnsetType | None) -> int:
    """1 if a rise is bad, or -1 if it is good. `stated` is a user's metric's own `better`."""
    return -1 if (stated or better_of(metric)) == "higher" else 1


def size_of(
    metric: str, a: float, b: float, stated: Better | UnsetType | None
) -> tuple[bool, float]:
    """A key that sorts changes by size, with changes for the worse above all others."""
    # A count or a share may rise from 0, which has no logarithm, so an offset is added. With 10,
    # half a point of errors weighs as much as 5 % of latency.
    offset = 10 if metric in (*SHARES, "missed") else 1e-9
    if statistic_in(metric):  # It may be negative, and so has no logarithm.
        unit = max(abs(a), abs(b)) or 1
        rise = b / unit - a / unit
    else:
        rise = math.log((b + offset) / (a + offset))
    return rise * harm_of_a_rise(metric, stated) > 0, abs(rise)


def signed(difference: float, language: str) -> str:
    """Such as `+12.5` or `-3`."""
    return "+" * (difference >= 0) + number(difference, language)


def signed_percent(percent: float, language: str) -> str:
    """Such as `+12.5 %`, or a factor for a very large rise."""
    if percent >= _AS_FACTOR:
        return f"×{number(1 + percent / 100, language)}"
    return in_language(f"{percent:+.1f} %" if percent < 1000 else f"{percent:+.0f} %", language)
