"""Student's t distribution, from its closed form for whole degrees of freedom."""

import math
from functools import cache


def chance_beyond(t: float, freedom: int) -> float:
    """The chance that |T| exceeds |t|."""
    angle = math.atan(abs(t) / math.sqrt(freedom))
    cosine, odd = math.cos(angle), freedom % 2
    series, term = 0.0, cosine**odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return 1 - (2 / math.pi * (angle + series) if odd else series)


def critical(chance: float, freedom: float) -> float:
    """The t that |T| exceeds with this chance.

    Between whole degrees of freedom its logarithm is interpolated in 1 / freedom, which errs a
    little towards a wider interval.
    """
    below = max(1, math.floor(freedom))
    share = (1 / below - 1 / max(1, freedom)) * below * (below + 1)
    return float(_critical(chance, below) ** (1 - share) * _critical(chance, below + 1) ** share)


@cache
def _critical(chance: float, freedom: int) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        if chance_beyond(math.tan(middle), freedom) > chance:
            low = middle
        else:
            high = middle
    return math.tan(high)
