"""Weighs the rounds so far, with intervals that stay true however often they are looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from msgspec import UnsetType

from signallab.gate.results import Finding, Verdict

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


def reach(count: int, variance: float, chance: float) -> float:
    """How far the true mean may lie from the mean of `count` values, at any count.

    This is Lai's confidence sequence for a normal mean of unknown variance. It inverts a
    likelihood ratio, mixed over a standard normal prior on mean / deviation, which by Ville's
    inequality ever reaches 1 / chance with at most that chance. `variance` is divided by `count`.
    """
    share = (1 - (chance**2 / (count + 1)) ** (1 / count)) * (count + 1)
    return math.sqrt(variance * share / (count - share)) if share < count else math.inf


@dataclass
class Track:
    """One metric through the rounds. Each round's two runs are paired, so slow drift cancels."""

    node: str
    journey: str | UnsetType
    metric: str
    _a: list[float] = field(default_factory=list)
    _b: list[float] = field(default_factory=list)
    _changes: list[float] = field(default_factory=list)
    _sent: int = 0

    def add(self, a: float, b: float, sent: int) -> None:
        """Take one round's values, and the number of requests that they rest on."""
        self._a.append(a)
        self._b.append(b)
        # Noise grows with the value, so all is on a logarithmic scale but for errors, often 0.
        self._changes.append(b - a if self.metric == "error_rate" else math.log(b / a))
        self._sent += sent

    def finding(self, tolerance: float, tracks: int) -> Finding:
        """`tracks` is how many metrics share the chance of a false alarm."""
        count, mean, a = len(self._changes), fmean(self._changes), fmean(self._a)
        variance = fmean([(each - mean) ** 2 for each in self._changes])
        is_errors = self.metric == "error_rate"
        # Among n requests without a failure, up to 3 in n could still have failed.
        floor = 300 / self._sent if is_errors else _RESOLUTION
        usual = max(floor, reach(count, variance, INTERVAL_CHANCE))
        # Only one of an interval's two ends can raise a false alarm.
        strict = max(floor, reach(count, variance, 2 * FALSE_ALARM_CHANCE / tracks))
        low, change, high = (
            each if is_errors else 100 * math.expm1(min(each, 20))
            for each in (mean - usual, mean, mean + usual)
        )
        harm, least, most = (-mean, -high, -low) if self.metric == "rps" else (mean, low, high)
        allowed = a * tolerance / 100 if is_errors else tolerance
        is_outage = is_errors and count >= _OUTAGE_ROUNDS and min(self._changes) >= _OUTAGE_POINTS
        verdict: Verdict = "inconclusive"
        if is_outage or (least > allowed and harm > strict):
            verdict = "regression"
        elif most < allowed + ERROR_POINTS * is_errors and math.isfinite(usual):
            verdict = "not_worse"
        return Finding(
            node=self.node,
            journey=self.journey,
            metric=self.metric,
            a=a,
            b=fmean(self._b),
            change=change,
            interval=(low, high) if math.isfinite(usual) else None,
            verdict=verdict,
        )


def overall(findings: Sequence[Finding]) -> Verdict:
    """One regression fails the gate, and to be cleared it takes every metric."""
    verdicts = {each.verdict for each in findings}
    if "regression" in verdicts:
        return "regression"
    return "not_worse" if verdicts == {"not_worse"} else "inconclusive"
