"""The search for the highest constant rate that a target bears."""

import math
from typing import Literal

from signallab.documents.load_shapes import MAX_TRIALS, MIN_RATE, Capacity
from signallab.load.verdict import too_many_failed
from signallab.results.loads import CapacityResult, LoadResult, Trial

MAX_MISSED_SHARE = 0.001
PRECISION = 0.05
#: The first trial is this many doublings below `max_rate`, but has at least this many requests.
_DOUBLINGS = 6
_ENOUGH_REQUESTS = 30
#: A target whose mean latency has grown by this factor is queueing: more slots would not help.
QUEUEING = 2


def holds(result: LoadResult) -> bool:
    """Whether the target bore a trial. One that falls behind did not, even within thresholds."""
    is_borne = _kept_pace(result) and _served(result) and result.limited_by != "target"
    return is_borne and all(each.held for each in result.thresholds)


def _served(result: LoadResult) -> bool:
    """Whether enough requests succeeded. If none did, no threshold can excuse that."""
    return not (0 < result.tries == result.failed or too_many_failed(result))


def _kept_pace(result: LoadResult) -> bool:
    due = result.journeys.started + result.missed if result.journeys else result.planned
    return result.missed < MAX_MISSED_SHARE * due


class CapacityFinder:
    """Chooses the rate of each trial from how the earlier ones went.

    Ask `next_rate`, run that trial, `record` it, and so on until there is no next rate.
    """

    def __init__(self, shape: Capacity) -> None:
        self._max_rate = shape.max_rate
        self._min_rate = max(MIN_RATE, 1000 / shape.trial_ms)
        self._trials: list[tuple[float, LoadResult]] = []

    def record(self, rate: float, result: LoadResult) -> None:
        self._trials.append((rate, result))

    def next_rate(self) -> float | None:
        if not self._trials:
            enough = _ENOUGH_REQUESTS * self._min_rate
            return min(self._max_rate, _rounded(max(self._max_rate / 2**_DOUBLINGS, enough)))
        if len(self._trials) >= MAX_TRIALS:
            return None
        rate, latest = self._trials[-1]
        if not holds(latest) and latest.limited_by == "generator" and self._stumbles(rate) == 1:
            return rate  # One hiccup of this machine should not decide the answer.
        low, high = self._bounds()
        if not low:
            return _rounded(high / 4) if high / 4 >= self._min_rate else None
        if self._times_held(high) and self._latest()[low] < self._latest()[high]:
            return low  # The target has grown weaker, so what held before proves nothing.
        if high == math.inf and low < self._max_rate:
            return min(2 * low, self._max_rate)
        if high != math.inf and high > low * (1 + PRECISION):
            return _rounded((low + high) / 2)
        return None if self.is_confirmed() else low

    def is_confirmed(self) -> bool:
        return self._times_held(self._bounds()[0]) > 1

    def decisive(self) -> tuple[int, int]:
        """The positions of the trials at the best rate that held and the lowest that did not.

        If there is only one of the two, it is given twice.
        """
        latest = self._latest()
        numbers = [latest[rate] for rate in self._bounds() if rate in latest]
        return numbers[0], numbers[-1]

    def result(self) -> CapacityResult:
        trials = [
            Trial(
                rate=rate,
                held=holds(each),
                ok_rps=each.ok_per_s,
                p50_ms=each.p50_ms,
                p95_ms=each.p95_ms,
                p99_ms=each.p99_ms,
                error_rate=each.error_rate,
                missed=each.missed,
            )
            for rate, each in self._trials
        ]
        limited_by = None if self.next_rate() else self._limited_by()
        return CapacityResult(self._bounds()[0], limited_by, trials)

    def _latest(self) -> dict[float, int]:
        """The position of the latest trial at each rate."""
        return {rate: number for number, (rate, _) in enumerate(self._trials)}

    def _times_held(self, rate: float) -> int:
        return sum(each == rate and holds(result) for each, result in self._trials)

    def _stumbles(self, rate: float) -> int:
        return sum(each == rate and not holds(result) for each, result in self._trials)

    def _verdicts(self) -> dict[float, LoadResult]:
        """The latest trial at each rate."""
        return dict(self._trials)

    def _bounds(self) -> tuple[float, float]:
        """The highest rate that held below any failure, and the lowest rate that failed."""
        verdicts = self._verdicts()
        high = min((rate for rate, each in verdicts.items() if not holds(each)), default=math.inf)
        return max((rate for rate in verdicts if rate < high), default=0), high

    def _limited_by(self) -> Literal["target", "generator", "concurrency", "max_rate"]:
        failed = self._verdicts().get(self._bounds()[1])
        if failed is None:
            return "max_rate"
        if failed.limited_by == "generator" and (failed.latencies_ours or not _kept_pace(failed)):
            return "generator"
        of_answers = (each for each in failed.thresholds if each.metric not in ("missed", "rps"))
        if not (failed.limited_by and _served(failed) and all(each.held for each in of_answers)):
            return "target"
        unloaded_ms = min(each.mean_ms or math.inf for _, each in self._trials)
        return "target" if (failed.mean_ms or 0) > QUEUEING * unloaded_ms else failed.limited_by


def _rounded(rate: float) -> float:
    return float(f"{rate:.4g}")
