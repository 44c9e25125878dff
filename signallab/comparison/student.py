"""Student's t distribution for whole degrees of freedom, where it has a closed form."""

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


@cache
def critical(chance: float, freedom: int) -> float:
    """The t that |T| exceeds with this chance."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        if chance_beyond(math.tan(middle), freedom) > chance:
            low = middle
        else:
            high = middle
    return math.tan(high)
