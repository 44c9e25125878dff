"""Whether thresholds hold: over a whole load, and over a sliding window while it runs."""

import operator
from collections import deque

from msgspec import UNSET

from signallab.documents.thresholds import Threshold
from signallab.load.tally import Tally
from signallab.problems import Problem, problem
from signallab.results.loads import LoadResult, ThresholdResult
from signallab.results.measures import value_of

#: A window moves on in about this many steps of its own length.
_WINDOW_STEPS = 20


def permits(threshold: Threshold | ThresholdResult, value: float) -> bool:
    """Whether the threshold holds at this value."""
    return bool(getattr(operator, threshold.op)(value, threshold.value))


def judge(threshold: Threshold, totals: LoadResult, *, answered: bool) -> ThresholdResult:
    """Judge a threshold. It does not hold without a value.

    If nothing was `answered`, latencies have no value: quick refusals must not pass for quick
    answers.
    """
    metric = threshold.metric
    needs_answers = metric.endswith("_ms") and not metric.startswith("delivery_")
    actual = None if needs_answers and not answered else value_of(totals, metric)
    held = actual is not None and permits(threshold, actual)
    step = threshold.step or UNSET
    return ThresholdResult(metric, threshold.op, threshold.value, actual, held, step)


def flattered(result: ThresholdResult, totals: LoadResult) -> Problem | None:
    """A warning, if a latency threshold held only because failures were quick."""
    successful = getattr(totals.successful, result.metric, None)
    if not result.held or successful is None:
        return None
    if permits(result, successful) or result.op not in ("lt", "le"):
        return None
    return problem(
        "load.flattered",
        metric=result.metric,
        actual=result.actual,
        successful=successful,
        error_rate=round(totals.error_rate, 1),
    )


class History:
    """Remembers enough of a growing tally to say what the last `length_s` added to it."""

    def __init__(self, length_s: float) -> None:
        self.length_s = length_s
        self._marks: deque[tuple[float, Tally]] = deque([(0, Tally())])

    def latest(self, elapsed_s: float, tally: Tally) -> tuple[float, Tally]:
        """Take the totals so far, and return the window's length and what was added in it."""
        marks, opens = self._marks, elapsed_s - self.length_s
        if elapsed_s - marks[-1][0] >= self.length_s / _WINDOW_STEPS:
            marks.append((elapsed_s, tally))
        while len(marks) > 1 and marks[1][0] <= opens:
            marks.popleft()
        then, earlier = marks[0]
        return elapsed_s - then, tally.since(earlier)


class Window:
    """Watches one threshold that has `abort_window_ms`."""

    def __init__(self, threshold: Threshold) -> None:
        assert threshold.abort_window_ms
        self.threshold = threshold
        self._history = History(threshold.abort_window_ms / 1000)

    def breach(self, elapsed_s: float, tally: Tally) -> ThresholdResult | None:
        """Take the totals so far. A window that is not full, or has no value, breaks nothing."""
        seconds, recent = self._history.latest(elapsed_s, tally)
        if seconds < self._history.length_s:
            return None
        if self.threshold.op in ("lt", "le"):
            self._count_unanswered(recent, tally)
        figures, missed = recent.figures(seconds), recent.counts["missed"]
        totals = LoadResult(**figures, missed=missed, metrics=recent.metrics())
        result = judge(self.threshold, totals, answered=True)
        return None if result.held or result.actual is None else result

    def _count_unanswered(self, recent: Tally, whole: Tally) -> None:
        """Add the requests in flight to the window, with the time that they have waited so far.

        They count as failed once they have waited through the whole window, and twice as long as
        the slowest ok request took.
        """
        waiting = recent.histograms["waiting"]
        recent.histograms["failed"].merge(waiting)
        recent.histograms["corrected"].merge(waiting)
        patience_ms = max(self._history.length_s * 1000, 2 * whole.histograms["ok"].max_ms)
        hung = waiting.count_above(patience_ms)
        recent.counts.update(sent=hung, failed=hung)
