"""Whose turn it is, and when the gate may stop."""

import time
from collections.abc import Callable, Iterator

from msgspec import UNSET, UnsetType

from signallab.comparison.sides import steps_of
from signallab.errors import LabError
from signallab.gate.failures import FailedRounds, check_baseline, check_measured
from signallab.gate.judging import FALSE_ALARM_CHANCE, overall
from signallab.gate.options import USUAL_METRICS, GateOptions
from signallab.gate.steps import FEWEST_FAILING_ROUNDS, StepRecord, is_latency
from signallab.problems import Problem, problem
from signallab.results.gates import Finding, GateResult
from signallab.results.loads import LoadResult
from signallab.results.runs import RunRecord

#: Above this error rate in the baseline, the gate is comparing failures.
_MANY_ERRORS = 10
#: After this many rounds, the gate stops waiting for latencies that were mostly our own delay.
_ROUNDS_TO_GIVE_UP = 10
#: A baseline may run into the gate's own short time-outs, but not this often in a row.
_BASELINE_STALLS = 3


class Rounds:
    """A round is one run of each side. After each of `turns`, give that side's run to `take`."""

    def __init__(self, options: GateOptions, clock: Callable[[], float] = time.monotonic) -> None:
        self.count = 0
        #: Added to the seed of the next round. It does not advance after a gross round, so the
        #: users make the same choices again, and a rare step is confirmed without waiting for it to
        #: come up.
        self.seed_offset = 0
        self._options = options
        self._clock = clock
        self._started = clock()
        self._runs: dict[int, RunRecord] = {}
        self._steps: dict[tuple[str | UnsetType, str], StepRecord] = {}
        self._failed = FailedRounds(options.tolerance)
        self._stalls = 0
        self._findings: list[Finding] = []
        self._warnings: dict[tuple[str, str | None], Problem] = {}

    def warm_up(self, a: RunRecord, b: RunRecord) -> None:
        """Take the warm-up round. It counts only towards a streak of gross rounds."""
        self._record(a, b, is_warm_up=True)
        for step in self._steps.values():
            step.end_warm_up()

    def turns(self) -> Iterator[int]:
        """The side to run next: 0 1, 1 0, 0 1 and so on, so that a steady drift cancels.

        At the end it raises if something that it was to judge could not be measured.
        """
        while True:
            began = self._clock()
            yield from (1, 0) if self.count % 2 else (0, 1)
            self.count += 1
            self._record(self._runs[0], self._runs[1], is_warm_up=False)
            self._warn_of(self._runs[0], self._runs[1])
            self._judge()
            if self._is_decided() or not self._has_room(self._clock() - began):
                break
        if overall(self._findings) != "regression" and (unmeasured := self._unmeasured()):
            raise LabError(unmeasured)

    def take(self, side: int, run: RunRecord) -> None:
        """Keep a run for its round, or raise if it leaves nothing to judge."""
        check_measured(side, run)
        if side == 0:
            self._stalls = self._stalls + 1 if _has_stalled(run) else 0
            if not 0 < self._stalls < _BASELINE_STALLS:
                check_baseline(run)
        self._runs[side] = run

    def result(self) -> GateResult:
        """What the rounds so far say."""
        warnings = [*self._warnings.values(), *self._unmeasured()]
        if self._failed.reason:
            warnings += [problem("gate.candidate_failed"), self._failed.reason]
        warnings += [
            problem("gate.step_unmeasured", node=step.node)
            for step in self._steps.values()
            if not (step.pairs or self._failed.reason)
        ]
        return GateResult(
            verdict=overall(self._findings),
            tolerance=self._options.tolerance,
            rounds=self.count,
            seconds=round(self._clock() - self._started, 1),
            findings=self._findings,
            warnings=warnings,
            strict=self._options.is_strict,
        )

    def _record(self, a: RunRecord, b: RunRecord, *, is_warm_up: bool) -> None:
        self._failed.take(a, b, is_warm_up=is_warm_up)
        suspicions = [
            step.take(side, numbers, is_warm_up=is_warm_up)
            for side, run in enumerate((a, b))
            for step, numbers in self._steps_in(run)
            if numbers and numbers.tries
        ]
        self.seed_offset += not any(suspicions)

    def _steps_in(self, run: RunRecord) -> Iterator[tuple[StepRecord, LoadResult | None]]:
        """The record of each load and step, with its numbers if it ran."""
        for node, load in run.loads.items():
            yield self._step(UNSET, node), load
            if len(load.parts) < 2:  # A journey's only step has the journey's own numbers.
                continue
            ran = steps_of(load)
            for name in (each.step for each in load.parts):
                yield self._step(node, name), ran.get(name)

    def _warn_of(self, a: RunRecord, b: RunRecord) -> None:
        for node, load in a.loads.items():
            if load.error_rate > _MANY_ERRORS:
                percent = round(load.error_rate)
                self._warn(problem("gate.baseline_errors", node=node, percent=percent))
            if node in b.loads and load.limited_by == b.loads[node].limited_by == "generator":
                self._warn(problem("gate.generator_limited", node=node))

    def _step(self, journey: str | UnsetType, node: str) -> StepRecord:
        if (journey, node) not in self._steps:
            metrics, tolerance = self._options.metrics, self._options.tolerance
            self._steps[journey, node] = StepRecord(node, journey, metrics, tolerance)
        return self._steps[journey, node]

    def _judge(self) -> None:
        chance = FALSE_ALARM_CHANCE / 2 / max(1, len(self._steps))
        tracks = [each for step in self._steps.values() for each in step.tracks(chance)]

        def findings(*, has_failed: bool) -> list[Finding]:
            tolerance = self._options.tolerance
            return [
                track.finding(tolerance, len(tracks), has_failed=has_failed, gross_rounds=gross)
                for track, gross in tracks
            ]

        self._findings = findings(has_failed=False)
        if overall(self._findings) == "regression":
            self._findings = findings(has_failed=True)
        elif failed := self._failed.finding(len(tracks), chance):
            self._findings.append(failed)

    def _is_decided(self) -> bool:
        if overall(self._findings) == "regression":
            return True
        is_open = [each for each in self._findings if each.verdict == "inconclusive"]
        if not self._unmeasured():
            return bool(self._findings) and not is_open
        return self.count >= _ROUNDS_TO_GIVE_UP and all(map(self._is_ours, is_open))

    def _has_room(self, round_s: float) -> bool:
        """Whether another round fits into the limits.

        A candidate that has only failed gets extra rounds, or it could pass by using up the time.
        """
        if self._failed.has_never_worked and self.count <= FEWEST_FAILING_ROUNDS + 2:
            return self.count < self._options.max_rounds
        next_end = self._clock() - self._started + round_s
        return next_end <= self._options.max_seconds and self.count < self._options.max_rounds

    def _is_ours(self, finding: Finding) -> bool:
        if not is_latency(finding.metric):
            return False
        return self._steps[finding.journey, finding.node].are_latencies_ours

    def _unmeasured(self) -> list[Problem]:
        """A problem for each thing that could not be measured.

        That is an undecided load whose latencies were mostly our own delay, or a metric that was
        asked for but that no load has.
        """
        nodes = {}
        for key, step in self._steps.items():
            if step.are_latencies_ours:
                verdicts = {
                    each.verdict
                    for each in self._findings
                    if (each.journey, each.node) == key and is_latency(each.metric)
                }
                if not verdicts or "inconclusive" in verdicts:
                    node = step.journey or step.node
                    nodes[node] = problem("gate.latencies_ours", node=node)
        return [*nodes.values(), *self._absent()]

    def _absent(self) -> Iterator[Problem]:
        steps = self._steps.values()
        if any(step.pairs and not step.are_latencies_ours for step in steps):
            for metric in self._options.metrics:
                if not (metric in USUAL_METRICS or any(s.has_measured(metric) for s in steps)):
                    yield problem("gate.metric_unmeasured", field="metrics", metric=metric)

    def _warn(self, warning: Problem) -> None:
        self._warnings.setdefault((warning.code, warning.node), warning)


def _has_stalled(run: RunRecord) -> bool:
    """Whether a time-out ended the run, or all requests of one of its loads."""
    has_timed_out = bool(run.error and run.error.code.endswith(".timeout"))
    return has_timed_out or any(set(load.statuses) == {"timeout"} for load in run.loads.values())
