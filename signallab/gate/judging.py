"""Weighs the rounds so far."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UnsetType

from signallab.gate.results import Finding, Verdict
from signallab.gate.sequences import mean_reach, median_rank

#: How often a finding's interval may ever miss.
INTERVAL_CHANCE = 0.05
#: How often unchanged code may ever fail, on all metrics together.
FALSE_ALARM_CHANCE = 0.01
#: An error rate is not worse if it rose by less than the tolerance and this many points.
ERROR_POINTS = 0.5

#: Equal values may be equal only because the histogram is no finer than this.
_RESOLUTION = 0.005
#: An error rate this many points higher in each of this many rounds needs no interval.
_OUTAGE_POINTS = 50
_OUTAGE_ROUNDS = 3


class _Estimate(NamedTuple):
    """Of the harm that the candidate does. `least` is a stricter form of `low`."""

    middle: float
    low: float
    high: float
    least: float


class Track:
    """One metric through the rounds. Each round's two runs are paired, so slow drift cancels."""

    def __init__(self, node: str, journey: str | UnsetType, metric: str) -> None:
        self._node = node
        self._journey = journey
        self.metric = metric
        self._is_errors = metric == "error_rate"
        self._sign = -1 if metric == "rps" else 1
        #: Each round's change, positive the wrong way, in ascending order. Noise grows with the
        #: value, so it is a logarithm, but for error rates, which are often 0.
        self._harms: list[float] = []
        self._sum_a = self._sum_b = self._sum = self._sum_of_squares = 0.0
        self._sent = 0

    def add(self, a: float, b: float, sent: int) -> None:
        """Take one round's values, and the number of requests that they rest on."""
        harm = b - a if self._is_errors else self._sign * math.log(b / a)
        bisect.insort(self._harms, harm)
        self._sum_a += a
        self._sum_b += b
        self._sum += harm
        self._sum_of_squares += harm**2
        self._sent += sent

    def finding(self, tolerance: float, tracks: int, *, has_failed: bool = False) -> Finding:
        """`tracks` is how many metrics share the chance of a false alarm.

        Once the gate `has_failed`, no further alarm can be raised, and the interval alone decides.

        The median round is judged, because a shared machine's bursts of speed swamp a mean. The
        mean is judged too, because the median misses a fault that strikes only some rounds.
        """
        count = len(self._harms)
        # Two estimates share the chance, but only one end of each can raise a false alarm.
        chance = FALSE_ALARM_CHANCE / tracks
        mean = self._mean(chance)
        if self._is_errors:
            estimates = [mean]
            allowed = self._sum_a / count * tolerance / 100
        else:
            estimates = [self._median(chance), mean]
            allowed = self._sign * math.log(max(1e-9, 1 + self._sign * tolerance / 100))
        worse = [
            each for each in estimates if each.low > allowed and (has_failed or each.least > 0)
        ]
        shown = (worse or estimates)[0]
        is_outage = self._is_errors and count >= _OUTAGE_ROUNDS and self._harms[0] >= _OUTAGE_POINTS
        verdict: Verdict = "inconclusive"
        if worse or is_outage:
            verdict = "regression"
        elif max(shown.high, mean.middle) < allowed + ERROR_POINTS * self._is_errors:
            verdict = "not_worse"
        low, high = sorted(map(self._change, (shown.low, max(shown.high, mean.middle))))
        return Finding(
            node=self._node,
            journey=self._journey,
            metric=self.metric,
            a=self._sum_a / count,
            b=self._sum_b / count,
            change=self._change(shown.middle),
            interval=(low, high) if math.isfinite(shown.low) else None,
            verdict=verdict,
        )

    def _mean(self, strict_chance: float) -> _Estimate:
        count = len(self._harms)
        mean = self._sum / count
        variance = max(0, self._sum_of_squares / count - mean**2)
        # Among n requests without a failure, up to 3 in n could still have failed.
        floor = 300 / self._sent if self._is_errors else _RESOLUTION
        usual, strict = (
            max(floor, mean_reach(count, variance, each))
            for each in (INTERVAL_CHANCE, strict_chance)
        )
        return _Estimate(mean, mean - usual, mean + usual, mean - strict)

    def _median(self, strict_chance: float) -> _Estimate:
        harms, count = self._harms, len(self._harms)
        middle = (harms[(count - 1) // 2] + harms[count // 2]) / 2
        usual, strict = median_rank(count, INTERVAL_CHANCE), median_rank(count, strict_chance)
        if usual is None:
            return _Estimate(middle, -math.inf, math.inf, -math.inf)
        low = min(harms[usual], middle - _RESOLUTION)
        high = max(harms[-1 - usual], middle + _RESOLUTION)
        return _Estimate(middle, low, high, -math.inf if strict is None else harms[strict])

    def _change(self, harm: float) -> float:
        return harm if self._is_errors else 100 * math.expm1(min(self._sign * harm, 20))


def overall(findings: Sequence[Finding]) -> Verdict:
    """One regression fails the gate, and to be cleared it takes every metric."""
    verdicts = {each.verdict for each in findings}
    if "regression" in verdicts:
        return "regression"
    return "not_worse" if verdicts == {"not_worse"} else "inconclusive"
