"""Whose turn it is, and when the gate may stop."""

import time
from collections.abc import Callable, Iterator

from signallab.comparison.sides import Measured, fitting_metrics, matched_loads, value_of
from signallab.errors import LabError
from signallab.gate.judging import Track, overall
from signallab.gate.results import DEFAULT_METRICS, Finding, GateOptions, GateResult
from signallab.problems import Problem, problem
from signallab.results.runs import RunRecord

#: Above this error rate in the baseline, the gate is comparing failures.
_MANY_ERRORS = 10
_CUT_SHORT = ("load.cut_short", "load.shard_lost")


class Rounds:
    """A round is one run of each side. After each of `turns`, give that side's run to `take`."""

    def __init__(self, options: GateOptions, clock: Callable[[], float] = time.monotonic) -> None:
        self.count = 0
        self._options = options
        self._clock = clock
        self._started = clock()
        self._runs: dict[int, Measured] = {}
        self._tracks: dict[tuple[str, str], Track] = {}
        self._findings: list[Finding] = []
        self._warnings: dict[tuple[str, str | None], Problem] = {}

    def turns(self) -> Iterator[int]:
        """0 1, 1 0, 0 1 …: neither side is always the later one, so a steady drift cancels."""
        while True:
            began = self._clock()
            yield from (1, 0) if self.count % 2 else (0, 1)
            self._weigh()
            next_end = 2 * self._clock() - began - self._started
            has_room = (
                next_end <= self._options.max_seconds and self.count < self._options.max_rounds
            )
            if not has_room or overall(self._findings) != "inconclusive":
                return

    def take(self, side: int, run: RunRecord) -> None:
        """Keep a run for its round, or raise if it leaves nothing to judge."""
        check_measured(side, run)
        self._runs[side] = Measured.of("ab"[side], run)

    def result(self) -> GateResult:
        """What the rounds so far say."""
        return GateResult(
            verdict=overall(self._findings),
            tolerance=self._options.tolerance,
            rounds=self.count,
            seconds=round(self._clock() - self._started, 1),
            findings=self._findings,
            warnings=list(self._warnings.values()),
        )

    def _weigh(self) -> None:
        self.count += 1
        wanted = self._options.metrics or DEFAULT_METRICS
        for node, journey, of_a, of_b in matched_loads([self._runs[0]], [self._runs[1]]):
            if not (of_a and of_b):  # A step that was not reached in this round.
                continue
            a, b = of_a[0], of_b[0]
            for metric in fitting_metrics(wanted, (a, b), is_step=bool(journey)):
                before, after = value_of(a, metric), value_of(b, metric)
                if (
                    before is None
                    or after is None
                    or (metric != "error_rate" and not before * after)
                ):
                    continue
                track = self._tracks.setdefault((node, metric), Track(node, journey, metric))
                track.add(before, after, max(1, b.sent))
            if a.error_rate > _MANY_ERRORS:
                self._warn(problem("gate.baseline_errors", node=node, percent=round(a.error_rate)))
            if a.limited_by == b.limited_by == "generator":
                self._warn(problem("gate.generator_limited", node=node))
        tolerance, count = self._options.tolerance, len(self._tracks)
        tracks = self._tracks.values()
        self._findings = [each.finding(tolerance, count) for each in tracks]
        if overall(self._findings) == "regression":
            self._findings = [each.finding(tolerance, count, has_failed=True) for each in tracks]

    def _warn(self, warning: Problem) -> None:
        self._warnings.setdefault((warning.code, warning.node), warning)


def check_measured(side: int, run: RunRecord) -> None:
    """A candidate that answers nothing is a regression, but against such a baseline all passes."""
    error = run.error
    if error and error.code == "target.not_allowed":
        raise LabError(error)
    # A load that ran to its end has its numbers, even if they broke a threshold.
    is_judged = error and error.node in run.loads and error.code.startswith("load.")
    is_whole = run.outcome == "passed" or is_judged
    if not (is_whole and run.loads) or (error and error.code in _CUT_SHORT):
        reason = error or problem("run.stopped")
        raise LabError([problem("gate.unmeasured", side="ab"[side]), reason])
    for node, load in run.loads.items():
        if side == 0 and not load.ok:
            raise LabError("gate.baseline_failed", node=node, statuses=list(load.statuses))
