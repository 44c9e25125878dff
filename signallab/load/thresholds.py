"""Whether thresholds hold: over a whole load, and over a sliding window while it runs."""

import operator
from collections import deque

from signallab.documents.loads import Threshold
from signallab.errors import Problem, problem
from signallab.load.tally import Tally
from signallab.results.loads import LoadResult, ThresholdResult

SIGNS = {"lt": "<", "le": "≤", "gt": ">", "ge": "≥"}
#: A window moves on in about this many steps of its own length.
_WINDOW_STEPS = 20


def judge(threshold: Threshold, totals: LoadResult, *, answered: bool) -> ThresholdResult:
    """A threshold without a value does not hold, and quick failures are not quick answers."""
    metric = threshold.metric
    actual: float | None
    if (metric.endswith("_ms") and not answered) or (metric == "error_rate" and not totals.sent):
        actual = None
    elif metric == "corrected_p99_ms":
        actual = totals.corrected.p99_ms if totals.corrected else None
    else:
        actual = getattr(totals, metric)
    held = actual is not None and getattr(operator, threshold.op)(actual, threshold.value)
    return ThresholdResult(metric, threshold.op, threshold.value, actual, held)


def first_broken(results: list[ThresholdResult]) -> Problem | None:
    for position, result in enumerate(results):
        if not result.held:
            return broken(position, result)
    return None


def broken(position: int, result: ThresholdResult) -> Problem:
    return problem(
        "load.threshold",
        field=("load", "thresholds", position),
        metric=result.metric,
        op=SIGNS[result.op],
        value=result.value,
        actual="—" if result.actual is None else result.actual,
    )


class Window:
    """Watches one threshold that has `abort_window_ms`."""

    def __init__(self, threshold: Threshold) -> None:
        assert threshold.abort_window_ms
        self._threshold = threshold
        self._length_s = threshold.abort_window_ms / 1000
        self._marks: deque[tuple[float, Tally]] = deque([(0, Tally())])

    def breach(self, elapsed_s: float, tally: Tally) -> ThresholdResult | None:
        """Take the totals so far. A window that is not full, or has no value, breaks nothing."""
        marks, opens = self._marks, elapsed_s - self._length_s
        if elapsed_s - marks[-1][0] >= self._length_s / _WINDOW_STEPS:
            marks.append((elapsed_s, tally))
        while len(marks) > 1 and marks[1][0] <= opens:
            marks.popleft()
        then, earlier = marks[0]
        if then > opens:
            return None
        totals = tally.since(earlier).totals(elapsed_s - then)
        result = judge(self._threshold, totals, answered=True)
        return None if result.held or result.actual is None else result
