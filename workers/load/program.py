"""A load's program: the engine's operations, with those that pace and record around them."""

from collections.abc import Sequence

from signallab.documents.nodes import Node
from signallab.experiments import nodes
from signallab.experiments.load_checks import is_measured
from signallab.experiments.nodes.journeys import nested_steps, step_lists
from signallab.journeys.decisions import reads_body, status_asserted
from signallab.journeys.feeding import Feeder
from workers.engine.compiler import Compiler, later_checks, with_their_checks
from workers.engine.context import ShardContext
from workers.engine.driver import Driver
from workers.engine.user import Operation
from workers.load.pacer import Pacer
from workers.load.passes import BeginPass, BeginPause, EndPass, EndSetup, SetUp
from workers.load.recorder import Recorder
from workers.load.recording import (
    BeginStep,
    Record,
    RecordFailure,
    RecordLaterFailure,
    RecordUnbuildable,
)
from workers.load.users import TakeTurn


class LoadCompiler(Compiler):
    """A load of one node is a journey of that one step, without passes to count."""

    context: ShardContext

    def __init__(self, context: ShardContext, recorder: Recorder) -> None:
        node = context.plan.node
        journey = node if isinstance(node, nodes.Journey) else None
        super().__init__(context, status_asserted(journey) if journey else set())
        self._recorder = recorder
        self._journey = journey
        senders = (
            [step for _, step in nested_steps(node) if is_measured(step)] if journey else [node]
        )
        self.drivers: dict[str, Driver] = {step.id: self.driver(step) for step in senders}
        self._later_reads_body = any(map(reads_body, later_checks(node)))

    def first_drivers(self) -> list[Driver]:
        """Those of the requests that a user may make first. A `choose` gives several."""
        journey = self._journey
        steps = [*journey.setup, *journey.steps] if journey else [self.context.plan.node]
        return self._first_of(steps)[0]

    def _first_of(self, steps: Sequence[Node]) -> tuple[list[Driver], bool]:
        """Also says whether every way through these steps makes a request."""
        found: list[Driver] = []
        for step in steps:
            if step.id in self.drivers:
                return [*found, self.drivers[step.id]], True
            ways = [self._first_of(inner) for _, inner in step_lists(step)]
            found += (driver for drivers, _ in ways for driver in drivers)
            may_skip = isinstance(step, nodes.Group) and step.may_skip
            if ways and all(sends for _, sends in ways) and not may_skip:
                return found, True
        return found, False

    def program(self, pacer: Pacer) -> TakeTurn:
        """Where every user begins, and comes back to."""
        journey, context, recorder = self._journey, self.context, self._recorder
        for step, driver in self.drivers.items():  # So that results list them in this order.
            recorder.series(step, is_timed=driver.is_timed)
        turn = TakeTurn(pacer, context.is_plain_load)
        if journey is None:
            turn.then = self._request(context.plan.node, [], turn, turn)
            return turn
        then: Operation = EndPass(context, recorder, turn, None)
        skipped: list[nodes.Delay] = []
        for node, checks in reversed(list(with_their_checks(journey.steps))):
            then = self._with_checks(node, checks, then, EndPass(context, recorder, turn, skipped))
            skipped = [node, *skipped] if isinstance(node, nodes.Delay) else skipped
        feeder = recorder.evidence.feeder = Feeder(journey, context.shard, context.plan.shards)
        turn.then = begin = BeginPass(feeder, pacer, recorder, then)
        begin.setup = self.steps(journey.setup, SetUp(begin), EndSetup(context, recorder, turn))
        return turn

    def steps(self, steps: Sequence[Node], then: Operation, otherwise: Operation) -> Operation:
        for node, checks in reversed(list(with_their_checks(steps))):
            then = self._with_checks(node, checks, then, otherwise)
        return then

    def before_attempt(self, node: Node, then: Operation) -> Operation:
        return BeginStep(node.id, self.context, then) if self._journey else then

    def failing(self, node: Node, otherwise: Operation) -> Operation:
        return RecordLaterFailure(node.id, self._recorder, otherwise)

    def _with_checks(
        self, node: Node, checks: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        if node.id in self.drivers:
            return self._request(node, checks, then, otherwise)
        if isinstance(node, nodes.Log):
            return then  # A load has no steps to write a line into.
        first = self.step(node, then, otherwise)
        return BeginPause(first) if isinstance(node, nodes.Delay) else first

    def _request(
        self, node: Node, checks: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        """It is recorded after the checks that directly follow it, which may still fail it."""
        driver, recorder, context = self.drivers[node.id], self._recorder, self.context
        driver.keeps_bodies = self._later_reads_body or any(map(reads_body, checks))
        then = Record(driver, recorder, then)
        check_failed = RecordFailure(driver, recorder, context, otherwise)
        for check in reversed(checks):
            then = self.check(check, then, check_failed)
        # In a load of one node, a template that fails ends the load.
        unbuildable = RecordUnbuildable(node.id, recorder, otherwise) if self._journey else None
        failed = RecordFailure(driver, recorder, context, None)
        return self.attempts(driver, then, failed, otherwise, unbuildable)
