"""Runs that failed: which of them count against a side, and which leave nothing to judge."""

from msgspec import UNSET

from signallab.errors import LabError
from signallab.gate.gross import Count, Streak
from signallab.gate.judging import MetricRounds
from signallab.gate.steps import FEWEST_FAILING_ROUNDS
from signallab.load.diagnosis import outcomes
from signallab.problems import Exit, Problem, exit_code, problem
from signallab.results.gates import FAILED_ROUNDS, Finding
from signallab.results.loads import LoadResult
from signallab.results.runs import RunRecord

#: Error codes with these beginnings are faults of ours or of this machine, and not of a side.
_OURS = ("load.shard_lost", "worker.", "mqtt.subscribers_lost")


def check_measured(side: int, run: RunRecord) -> None:
    """Raise if the run broke off for a reason that says nothing of the target."""
    error = run.error
    if error and error.code == "target.not_allowed":
        raise LabError(error)
    is_ours = error and (error.code.startswith(_OURS) or exit_code(error) == Exit.BLOCKED)
    if is_ours or run.outcome not in ("passed", "failed") or not (error or run.loads):
        raise _unmeasured(side, run)


def check_baseline(run: RunRecord, planned_loads: int = 0) -> None:
    """Raise if the baseline does not work, since any candidate would pass against it.

    A load that fails ends its run, so any of the `planned_loads` after it would go unjudged.
    """
    if run.error and (len(run.loads) < planned_loads or not _failed_by_its_numbers(run)):
        raise _unmeasured(0, run)
    for node, load in run.loads.items():
        if not load.ok:
            raise LabError("gate.baseline_failed", node=node, statuses=list(load.statuses))


def has_only_unfinished_passes(load: LoadResult) -> bool:
    """Whether the load is a journey whose passes were all still under way at its end."""
    passes = load.journeys
    return bool(passes and not (passes.completed or passes.failed or passes.setups_failed))


def has_room(baseline: LoadResult, tolerance: float) -> bool:
    """Whether the load was long enough to finish a pass that is much slower than tolerated."""
    quickest_ms = baseline.journeys.min_ms if baseline.journeys else None
    return bool(quickest_ms and 2 * quickest_ms * (1 + tolerance / 100) <= baseline.duration_ms)


class FailedRounds:
    """How often each side's run failed. A candidate that fails where the baseline works is worse,
    even if that leaves no numbers to compare."""

    def __init__(self, tolerance: float) -> None:
        #: Why the candidate last failed in a round in which the baseline did not.
        self.reason: Problem | None = None
        self._tolerance = tolerance
        self._rounds: list[tuple[bool, bool]] = []
        self._streak = Streak(FEWEST_FAILING_ROUNDS)

    @property
    def has_never_worked(self) -> bool:
        """Whether the candidate alone has failed, in every round."""
        return set(self._rounds) == {(False, True)}

    def take(self, a: RunRecord, b: RunRecord, *, is_warm_up: bool) -> None:
        """Take both runs of a round."""
        of_a, of_b = self._failure(a, baseline=a), self._failure(b, baseline=a)
        # A run in which nothing at all succeeded is no borderline case, and so counts double.
        weight = 1 if any(load.ok for load in b.loads.values()) else 2
        self._streak.add(*(Count(weight * bool(each), weight) for each in (of_a, of_b)))
        if not is_warm_up:
            self._rounds.append((bool(of_a), bool(of_b)))
            if of_b and not of_a:
                self.reason = of_b

    def finding(self, tracks: int, chance: float) -> Finding | None:
        """The finding on failed rounds, or None unless the candidate failed more often."""
        if not self.reason or sum(b - a for a, b in self._rounds) <= 0:
            return None
        track = MetricRounds(self.reason.node or "(run)", UNSET, FAILED_ROUNDS)
        for a, b in self._rounds:
            track.add(100 * a, 100 * b, 1)
        gross_rounds = self._streak.decisive_rounds(chance)
        return track.finding(self._tolerance, tracks + 1, gross_rounds=gross_rounds)

    def _failure(self, run: RunRecord, baseline: RunRecord) -> Problem | None:
        if run.error and not _failed_by_its_numbers(run):
            return run.error
        for node, load in run.loads.items():
            if has_only_unfinished_passes(load):
                # In a load that a pass barely fits, a little more time would look like a hang.
                is_stuck = has_room(baseline.loads.get(node, load), self._tolerance)
                return problem("gate.no_pass", node=node) if is_stuck else None
            if not load.ok:
                return problem("gate.no_success", node=node, outcomes=outcomes(load))
        return run.error


def _failed_by_its_numbers(run: RunRecord) -> bool:
    """Whether the run failed by a load's verdict. That load ran to its end, so it can be judged."""
    error = run.error
    if not error or error.code == "load.cut_short":
        return False
    return error.node in run.loads and error.code.startswith("load.")


def _unmeasured(side: int, run: RunRecord) -> LabError:
    reason = run.error or problem("run.stopped")
    return LabError([problem("gate.unmeasured", side="ab"[side]), reason])
