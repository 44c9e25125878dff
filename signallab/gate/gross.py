"""Gross changes, which the requests themselves decide long before the rounds could.

A round is gross if far more of the candidate's requests are bad than of the baseline's: failed, or
several times slower. Enough gross rounds in a row, with enough requests in them, are a regression.
"""

import math
from typing import NamedTuple

from signallab.results.series import Series

#: A request is slow if it took this many times the baseline's median, and this much longer.
_SLOW_FACTOR, _SLOW_MS = 4, 10
#: In a gross round, the candidate's share of bad requests is at least this much higher.
_GROSS_SHARE = 0.4
_YOUNG_ROUNDS = 12
_PERCENTILES = {"min_ms": 0, "p50_ms": 0.5, "p90_ms": 0.9, "p99_ms": 0.99, "max_ms": 1}


class Count(NamedTuple):
    """How many of some requests were bad."""

    bad: int = 0
    sent: int = 0

    def plus(self, other: "Count") -> "Count":
        return Count(self.bad + other.bad, self.sent + other.sent)

    def log_likelihood(self) -> float:
        """The binomial log-likelihood of these counts, at the share that fits them best."""
        parts = (self.bad, self.sent - self.bad)
        return sum(part * math.log(part / self.sent) for part in parts if part)


class Streak:
    """The latest consecutive gross rounds.

    A stall of the machine hits all requests of a run at once. So however many requests they have,
    at least `fewest` rounds are needed.
    """

    def __init__(self, fewest: int) -> None:
        self._fewest = fewest
        self._rounds = self._length = 0
        self._a = self._b = Count()

    @property
    def is_young(self) -> bool:
        """Whether a streak has begun, and is short enough that more rounds may yet decide it."""
        return 0 < self._length <= _YOUNG_ROUNDS

    def add(self, a: Count, b: Count) -> None:
        """Take one round."""
        self._rounds += 1
        if b.bad / b.sent - a.bad / a.sent >= _GROSS_SHARE:
            self._length += 1
            self._a, self._b = self._a.plus(a), self._b.plus(b)
        else:
            self._length = 0
            self._a = self._b = Count()

    def decisive_rounds(self, chance: float) -> int:
        """The streak's length, if equal sides would give it with at most this chance. Else 0."""
        # Every round is a new opportunity to begin by luck, so a later streak has to show more.
        first = self._rounds - self._length + 1
        if self._length < self._fewest + math.log2(first):
            return 0
        a, b = self._a, self._b
        evidence = a.log_likelihood() + b.log_likelihood() - a.plus(b).log_likelihood()
        return self._length if evidence >= math.log(first**2 / chance) else 0


def slow_requests(a: Series, b: Series, tolerance: float) -> tuple[Count, Count]:
    """Slow requests: the most that the baseline can have had, and the fewest for the candidate.

    A run gives only some percentiles, and each of them bounds the count from one side.
    """
    usual_ms = (a.p50_ms or 0) * (1 + tolerance / 100)
    slow_ms = max(_SLOW_FACTOR * usual_ms, usual_ms + _SLOW_MS)
    most = min((slower for ms, slower in _ranked(a) if ms <= slow_ms), default=a.sent)
    fewest = max((slower + 1 for ms, slower in _ranked(b) if ms > slow_ms), default=0)
    return Count(most, a.sent), Count(fewest, b.sent)


def _ranked(series: Series) -> list[tuple[float, int]]:
    """Each known latency, with the number of requests that rank above it."""
    return [
        (ms, series.sent - max(1, math.ceil(share * series.sent)))
        for name, share in _PERCENTILES.items()
        if (ms := getattr(series, name)) is not None
    ]
