"""Judges one metric from the rounds so far."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from signallab.comparison.changes import harm_of_a_rise, percent_interval
from signallab.documents.metrics import Better, statistic_in
from signallab.gate.sequences import mean_reach, median_rank
from signallab.results.gates import SHARES, Finding, GateVerdict

#: How often a finding's interval may ever miss.
INTERVAL_CHANCE = 0.05
#: How often unchanged code may ever fail, on all metrics together.
FALSE_ALARM_CHANCE = 0.01
#: An error rate is not worse if it rose by less than the tolerance and this many points.
ERROR_POINTS = 0.5

#: Equal values may be equal only because the histogram is no finer than this.
_RESOLUTION = 0.005
_HUGE = 1e100


class _Round(NamedTuple):
    """One round's values. `a` and `b` are logarithms, because noise grows with the value.

    Shares and the users' own metrics may be 0 or less, so they stay on a linear scale.
    """

    #: The change from a to b, which is positive if b is worse.
    harm: float
    a: float
    b: float


class _Estimate(NamedTuple):
    """An estimate of the candidate's harm, with its interval.

    `least` is the lower bound at the much smaller chance of a false alarm.
    """

    middle: _Round
    low: float = -math.inf
    high: float = math.inf
    least: float = -math.inf


class MetricRounds:
    """One metric through the rounds. Each round's two runs are paired, so slow drift cancels."""

    def __init__(
        self, node: str, journey: str | UnsetType, metric: str, better: Better | None = None
    ) -> None:
        self._node = node
        self._journey = journey
        self.metric = metric
        self._is_share = metric in SHARES
        self._is_own = bool(statistic_in(metric))
        self._better = (better or "lower") if self._is_own else UNSET
        self._sign = harm_of_a_rise(metric, better)
        #: A user's metric is kept in multiples of its first size, so that squares cannot overflow.
        self._unit = 0.0
        self._rounds: list[_Round] = []
        self._by_harm: list[_Round] = []
        self._sum_a = self._sum_b = self._sum_of_squares = 0.0
        self._sent = 0

    def add(self, a: float, b: float, sent: int) -> None:
        """Take one round's values, and the number of requests that they rest on."""
        if self._is_own:
            self._unit = self._unit or max(abs(a), abs(b))
            a, b = (min(max(each / (self._unit or 1), -_HUGE), _HUGE) for each in (a, b))
        elif not self._is_share:
            # A side that answered nothing has a rate of 0, which has no logarithm.
            a, b = math.log(max(a, 1e-9)), math.log(max(b, 1e-9))
        added = _Round(self._sign * (b - a), a, b)
        self._rounds.append(added)
        bisect.insort(self._by_harm, added)
        self._sum_a += a
        self._sum_b += b
        self._sum_of_squares += added.harm**2
        self._sent += sent

    def finding(
        self, tolerance: float, tracks: int, *, has_failed: bool = False, gross_rounds: int = 0
    ) -> Finding:
        """`tracks` is how many metrics share the chance of a false alarm.

        Once the gate `has_failed`, no further alarm can be raised, and the interval alone decides.
        `gross_rounds` is how many of the latest rounds are a regression by their requests.

        The median round is judged, because a shared machine's bursts of speed swamp a mean. The
        mean is judged too, because the median misses a fault that strikes only some rounds.
        """
        # Two estimates share the chance, but only one end of each can raise a false alarm.
        chance = FALSE_ALARM_CHANCE / tracks
        mean = self._mean(chance)
        if self._is_share:
            estimates = [mean]
            allowed = mean.middle.a * tolerance / 100
        elif self._is_own:
            estimates = [self._median(chance), mean]
            allowed = abs(mean.middle.a) * tolerance / 100
        else:
            estimates = [self._median(chance), mean]
            allowed = self._sign * math.log(max(1e-9, 1 + self._sign * tolerance / 100))
        worse = [
            each for each in estimates if each.low > allowed and (has_failed or each.least > 0)
        ]
        if gross_rounds and (gross := _average(self._rounds[-gross_rounds:])).harm > allowed:
            worse.append(_Estimate(gross))
        shown = (worse or estimates)[0]
        high = max(shown.high, mean.middle.harm)
        verdict: GateVerdict = "inconclusive"
        if worse:
            verdict = "regression"
        elif high <= allowed + ERROR_POINTS * self._is_share:
            verdict = "not_worse"
        # The values come from the same estimate as the change, so that the three agree.
        _, a, b = shown.middle
        if self._is_own:
            a, b = a * self._unit, b * self._unit
        elif not self._is_share:
            a, b = math.exp(a), math.exp(b)
        return Finding(
            node=self._node,
            journey=self._journey,
            metric=self.metric,
            a=float(f"{a:.12g}"),
            b=float(f"{b:.12g}"),
            change=b - a if self._is_share or self._is_own else 100 * (b / a - 1),
            interval=self._interval(shown.low, high),
            verdict=verdict,
            better=self._better,
        )

    @property
    def _resolution(self) -> float:
        """The smallest change that can be seen. For a user's metric, it scales with the values."""
        return _RESOLUTION * (abs(self._sum_a) / len(self._rounds) if self._is_own else 1)

    def _mean(self, strict_chance: float) -> _Estimate:
        count = len(self._rounds)
        a, b = self._sum_a / count, self._sum_b / count
        mean = self._sign * (b - a)
        variance = max(0, self._sum_of_squares / count - mean**2)
        # Among n requests without a failure, up to 3 in n could still have failed.
        floor = 300 / self._sent if self._is_share else self._resolution
        usual = max(floor, mean_reach(count, variance, INTERVAL_CHANCE))
        strict = max(floor, mean_reach(count, variance, strict_chance))
        return _Estimate(_Round(mean, a, b), mean - usual, mean + usual, mean - strict)

    def _median(self, strict_chance: float) -> _Estimate:
        rounds, count = self._by_harm, len(self._by_harm)
        middle = _average(rounds[(count - 1) // 2 : count // 2 + 1])
        usual, strict = median_rank(count, INTERVAL_CHANCE), median_rank(count, strict_chance)
        if usual is None:
            return _Estimate(middle)
        low = min(rounds[usual].harm, middle.harm - self._resolution)
        high = max(rounds[-1 - usual].harm, middle.harm + self._resolution)
        return _Estimate(middle, low, high, -math.inf if strict is None else rounds[strict].harm)

    def _interval(self, low: float, high: float) -> tuple[float, float] | None:
        low, high = sorted((self._sign * low, self._sign * high))
        if not (self._is_share or self._is_own):
            return percent_interval(low, high)
        if not math.isfinite(high - low):
            return None
        if self._is_own:
            return low * self._unit, high * self._unit
        return max(low, -100), min(high, 100)


def _average(rounds: Sequence[_Round]) -> _Round:
    harm, a, b = map(sum, zip(*rounds, strict=True))
    return _Round(harm / len(rounds), a / len(rounds), b / len(rounds))


def overall(findings: Sequence[Finding]) -> GateVerdict:
    """One regression fails the gate, and `not_worse` needs every finding to say so."""
    verdicts = {each.verdict for each in findings}
    if "regression" in verdicts:
        return "regression"
    return "not_worse" if verdicts == {"not_worse"} else "inconclusive"
