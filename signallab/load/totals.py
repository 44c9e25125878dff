"""The latest snapshots of a load's shards, added up."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, reduce
from typing import Any

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import PackedTally, Silence, Snapshot
from signallab.experiments.load_checks import token_step
from signallab.load.flow import AnswerFlow
from signallab.load.tally import Tally


class Totals:
    """One moment of a load. Each sum is made when it is first needed."""

    def __init__(self, plan: LoadPlan, snapshots: Collection[Snapshot], start_s: float = 0) -> None:
        self.plan = plan
        #: When the load began, in seconds since its run did.
        self.start_s = start_s
        self.snapshots = snapshots
        self.elapsed_s = max((each.elapsed_s for each in snapshots), default=0)
        self.sending_s = max((each.sending_s for each in snapshots), default=0)

    @cached_property
    def steps(self) -> dict[str, Tally]:
        return _by_name(each.steps for each in self.snapshots)

    @cached_property
    def groups(self) -> dict[str, Tally]:
        return _by_name(each.groups for each in self.snapshots)

    @cached_property
    def whole(self) -> Tally:
        """The sum of all steps.

        A teardown's requests are counted, but left out of rates and latencies, since most of them
        leave together after the load's time. A load of one node leaves out its OAuth2 token
        requests.
        """
        steps = self.steps.items()
        if not self.plan.is_journey:
            steps = {
                step: each for step, each in steps if step != token_step(self.plan.node)
            }.items()
        # A script's steps show only as it runs, so its shards count what its teardown sends.
        of_teardown = {*self.plan.teardown_steps} | {
            step for step, each in steps if 0 < each.counts["sent"] <= each.counts["in_teardown"]
        }
        parts = (_counted(each) if step in of_teardown else each for step, each in steps)
        return Tally.of_all(*(each.own for each in self.snapshots), *parts)

    @cached_property
    def passes(self) -> Tally:
        return Tally.of_all(*(each.passes for each in self.snapshots if each.passes))

    @cached_property
    def flow(self) -> AnswerFlow:
        return AnswerFlow.of_all(*(each.flow for each in self.snapshots))

    @property
    def arrivals(self) -> Tally:
        """What the profile starts: a journey's passes, or else requests."""
        return self.passes if self.plan.is_journey else self.whole

    @property
    def due(self) -> int:
        """How many arrivals were started or missed."""
        started = self.passes.counts["started"] or self.arrivals.counts["sent"]
        return started + self.whole.counts["missed"]

    def of_step(self, step: str | None) -> Tally:
        """What a threshold with this `step` judges."""
        if step is None:
            return self.whole
        if step == self.plan.node.id and self.plan.is_journey:
            return self.passes
        return self.groups.get(step) or self.steps.get(step, Tally())

    def figures(self, tally: Tally) -> dict[str, Any]:
        """The keys of a `Series`, for the whole load or a part of it."""
        return tally.figures(self.answering_s, self.plan.load.warmup_ms / 1000)

    @cached_property
    def has_backlog(self) -> bool:
        """Whether the target was still falling behind when the sending ended."""
        return bool(self._fell_behind_s) and self.flow.is_still_growing()

    @cached_property
    def answering_s(self) -> float:
        """How long the target took over the requests: as long as the sending, if it kept up."""
        # With every slot taken, a backlog stops growing but still delays the answers.
        slots_were_full = self.plan.load.profile.is_closed or self.whole.counts["missed_target"]
        longer_s = self._fell_behind_s if self.has_backlog or slots_were_full else 0
        if self.plan.load.profile.is_closed:
            # Each user finishes its last request after the end. If requests are long, that time
            # matters.
            users = self.whole.counts["slots"] or 1
            longer_s = max(longer_s, self.flow.overrun_s(self.sending_s) / users)
        last_answer_s = max((each.last_answer_s for each in self.snapshots), default=0)
        return max(self.sending_s, min(self.sending_s + longer_s, last_answer_s))

    @cached_property
    def silences(self) -> list[Silence]:
        """The times during which no shard got an answer."""
        return reduce(_in_both, [each.silences for each in self.snapshots] or [[]])

    @cached_property
    def pause(self) -> Silence:
        """The longest time for which a shard stood still."""
        pauses = (each.longest_pause or Silence() for each in self.snapshots)
        return max(pauses, key=lambda each: each.length_s, default=Silence())

    @cached_property
    def _fell_behind_s(self) -> float:
        return self.flow.fell_behind_s(self.sending_s)


def _in_both(ones: list[Silence], others: list[Silence]) -> list[Silence]:
    overlaps = (one.overlap(other) for one in ones for other in others)
    return [each for each in overlaps if each.length_s]


def _by_name(shards: Iterable[dict[str, PackedTally]]) -> dict[str, Tally]:
    parts: defaultdict[str, list[PackedTally]] = defaultdict(list)
    for tallies in shards:
        for name, tally in tallies.items():
            parts[name].append(tally)
    return {name: Tally.of_all(*tallies) for name, tallies in parts.items()}


def _counted(step: Tally) -> PackedTally:
    counts = {**step.counts, "finished": 0, "of_teardown": step.counts["sent"]}
    return PackedTally(counts, step.statuses)
