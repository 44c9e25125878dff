"""Confidence sequences: intervals that stay true however often they are looked at.

Each inverts a mixture of likelihood ratios, which by Ville's inequality ever reaches 1 / chance
with at most that chance.
"""

import math
from functools import cache


def mean_reach(count: int, variance: float, chance: float) -> float:
    """How far the true mean may lie from the mean of `count` values with this variance.

    `variance` is the sum of squares divided by `count`. This is Lai's sequence for a normal mean,
    with a standard normal prior on mean / deviation.
    """
    share = (1 - (chance**2 / (count + 1)) ** (1 / count)) * (count + 1)
    return math.sqrt(variance * share / (count - share)) if share < count else math.inf


@cache
def median_rank(count: int, chance: float) -> int | None:
    """How many of `count` values at either end lie outside the true median's interval.

    It is None while the values are too few. This is the sign test with Jeffreys' prior, so it
    assumes nothing of their distribution.
    """
    rank = None
    for outside in range(count // 2):
        mixture = math.lgamma(outside + 0.5) + math.lgamma(count - outside + 0.5)
        mixture -= math.lgamma(count + 1) + math.log(math.pi)
        if mixture + count * math.log(2) < -math.log(chance):
            break
        rank = outside
    return rank
