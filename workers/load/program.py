"""A load's program: the engine's operations, with those that pace and record around them."""

from collections.abc import Sequence

from signallab.documents.nodes import Node
from signallab.experiments import nodes
from signallab.experiments.load_checks import is_measured
from signallab.experiments.measure_checks import can_meet, metric_steps, timed_groups
from signallab.experiments.nodes.checks import checks_of
from signallab.experiments.nodes.journeys import nested_steps, runs_code, step_lists, with_steps
from signallab.load.decisions import reads_body, status_asserted
from signallab.load.feeding import Feeder
from workers.engine.checks import LetGo
from workers.engine.compiler import Compiler, later_checks, with_their_checks
from workers.engine.context import ShardContext
from workers.engine.driver import Driver
from workers.engine.user import Do, Operation
from workers.load.goals import MeetGoal
from workers.load.groups import GroupTimer
from workers.load.logins import LoginRecorder, RestWithoutLogin
from workers.load.pacer import Pacer
from workers.load.passes import BeginPass, BeginPause, EndPass, EndSetup, KeepPace, SetUp
from workers.load.recorder import Recorder
from workers.load.recording import (
    BeginStep,
    Record,
    RecordFailure,
    RecordLaterFailure,
    RecordUnbuildable,
)
from workers.load.teardown import Teardown
from workers.load.users import LoadUser, TakeTurn


class LoadCompiler(Compiler):
    """A load of one node is a journey of that one step, without passes to count."""

    context: ShardContext

    def __init__(self, context: ShardContext, recorder: Recorder) -> None:
        node = context.plan.node
        journey = node if isinstance(node, nodes.Journey) else None
        super().__init__(context, status_asserted(journey) if journey else set())
        self.recorder = recorder
        self._journey = journey
        self.login_watcher = LoginRecorder(context, recorder)
        senders = (
            [step for _, step in nested_steps(node) if is_measured(step)] if journey else [node]
        )
        self.drivers: dict[str, Driver] = {step.id: self.driver(step) for step in senders}
        #: The steps that only wait for a message. A script adds its own as it meets them.
        self.waits: set[str] = set()
        for driver in self.drivers.values():
            self.note_wait(driver)
        self._later_reads_body = runs_code(node) or any(map(reads_body, later_checks(node)))
        around_passes = [*journey.setup, *journey.teardown] if journey else []
        self._outside_passes = {step.id for step in with_steps(around_passes)}
        self._timers = {group.id: GroupTimer(group, recorder) for group in timed_groups(node)}
        #: The timers of the groups around the step that is being compiled.
        self._open_timers: list[GroupTimer] = []
        for step in metric_steps(node):  # So that results list them in this order.
            recorder.declare(step.name)
        #: The journey's teardown, set by `program` if there is one.
        self.ending: Teardown | None = None

    def note_wait(self, driver: Driver) -> None:
        if driver.is_wait and not driver.is_action:
            self.waits.add(driver.node.id)

    def first_drivers(self) -> list[Driver]:
        """The drivers of the requests that a user may make first. A `choose` gives several."""
        journey = self._journey
        steps = [*journey.setup, *journey.steps] if journey else [self.context.plan.node]
        return self._first_of(steps)[0]

    def _first_of(self, steps: Sequence[Node]) -> tuple[list[Driver], bool]:
        """The possible first drivers, and whether every path through the steps makes a request."""
        found: list[Driver] = []
        for step in steps:
            if isinstance(step, nodes.Python):
                found += self.scripts.first_drivers()
            if step.id in self.drivers:
                return [*found, self.drivers[step.id]], True
            ways = [self._first_of(inner) for _, inner in step_lists(step)]
            found += (driver for drivers, _ in ways for driver in drivers)
            may_skip = isinstance(step, nodes.Group) and step.may_skip
            if ways and all(sends for _, sends in ways) and not may_skip:
                return found, True
        return found, False

    def program(self, pacer: Pacer) -> TakeTurn:
        """Compile the load, and return the operation at which every user begins and ends a turn."""
        journey, context, recorder = self._journey, self.context, self.recorder
        for step, driver in self.drivers.items():  # So that results list them in this order.
            recorder.series(step, is_timed=driver.is_timed)
        turn = TakeTurn(pacer, context.is_plain_load)
        if journey is None:
            turn.then = self.request(self.drivers[context.plan.node.id], [], turn, turn)
            return turn

        def paced(then: Operation) -> Operation:
            return KeepPace(journey.pace_ms, context, pacer, then) if journey.pace_ms else then

        # Before a user's setup runs again, its teardown removes what the last one made.
        next_setup: Operation = Do(LoadUser.log_out, turn)
        if journey.teardown:
            next_setup = turn.teardown = self.ending = Teardown(journey, context, recorder, turn)
            self.ending.then = self.teardown(journey, self.ending.end)
        after_failure = paced(next_setup if journey.on_failure else turn)
        then: Operation = EndPass(context, recorder, paced(turn), None)
        skipped: list[nodes.Delay] = []
        for node, checks in reversed(list(with_their_checks(journey.steps))):
            failed = EndPass(context, recorder, after_failure, skipped)
            then = self.listed_step(node, checks, then, failed)
            skipped = [node, *skipped] if isinstance(node, nodes.Delay) else skipped
        feeder = recorder.evidence.feeder = Feeder(journey, context.shard, context.plan.shards)
        turn.then = begin = BeginPass(feeder, pacer, recorder, then)
        begin.has_teardown = bool(journey.teardown)
        failed = EndSetup(context, recorder, turn.teardown or turn)
        begin.setup = self.steps(journey.setup, SetUp(begin), failed)
        return turn

    def before_attempt(self, node: Node, then: Operation) -> Operation:
        return BeginStep(node.id, self.context, then) if self._journey else then

    def without_login(self, driver: Driver, otherwise: Operation) -> Operation:
        if self.context.is_plain_load and self.context.plan.load.profile.is_closed:
            otherwise = RestWithoutLogin(self.context, self.recorder, otherwise)
        return RecordUnbuildable(driver.node.id, self.recorder, otherwise)

    def failing(self, node: Node, otherwise: Operation) -> Operation:
        return RecordLaterFailure(node.id, self.recorder, otherwise)

    def steps(self, steps: Sequence[Node], then: Operation, otherwise: Operation) -> Operation:
        first = super().steps(steps, then, otherwise)
        timer = self._open_timers[-1] if self._open_timers else None
        is_round = timer and steps and steps[0] is timer.group.steps[0]
        return timer.round(first) if timer and is_round else first

    def with_checks(
        self, node: Node, own: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        if node.id in self.drivers:
            return self.request(self.drivers[node.id], own, then, otherwise)
        if isinstance(node, nodes.Log):
            return then  # A load has no steps to write a line into.
        if isinstance(node, nodes.Delay):
            return self._delay(node, then, otherwise)
        if node.id in self._timers:
            return self._timed_group(self._timers[node.id], then, otherwise)
        return self.step(node, then, otherwise)

    def _delay(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        timers = [each for each in self._open_timers if not each.group.with_delays]
        for timer in timers:
            then = timer.delay_end(then)
        first: Operation = BeginPause(self.step(node, then, otherwise))
        for timer in timers:
            first = timer.delay_beginning(first)
        return first

    def _timed_group(self, timer: GroupTimer, then: Operation, otherwise: Operation) -> Operation:
        then, otherwise = timer.end(then, has_failed=False), timer.end(otherwise, has_failed=True)
        self._open_timers.append(timer)
        first = self.step(timer.group, then, otherwise)
        self._open_timers.pop()
        return timer.beginning(first)

    def meeting_goal(self, driver: Driver, then: Operation) -> Operation:
        """Count a request that went well for the load's goal, if that judges its step."""
        goal, node = self.context.plan.load.goal, driver.node
        is_judged = driver.is_timed and node.id not in self._outside_passes
        if goal and is_judged and can_meet(node, goal):
            return MeetGoal(goal, node.id, self.recorder, then)
        return then

    def request(
        self, driver: Driver, checks: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        """Compile a request. It is recorded after its own checks, since those may still fail it."""
        node, recorder, context = driver.node, self.recorder, self.context
        if driver.expect and node.gives_response:
            checks = [*checks_of(driver.expect, node.id), *checks]
        driver.keeps_bodies = self._later_reads_body or any(map(reads_body, checks))
        if driver.keeps_bodies and not self._later_reads_body:
            then = LetGo(then)
        # After a check that fails and continues, the rest run without counting the request again.
        counted = then
        then = self.meeting_goal(driver, Record(driver, recorder, then))
        may_continue = any(check.on_failure for check in checks)
        for check in reversed(checks):
            onward = self.after_failure(check, counted, otherwise)
            then = self.check(check, then, RecordFailure(driver, recorder, context, onward))
            if may_continue:
                counted = self.check(check, counted, onward)
        # In a load of one node, a template that fails ends the load.
        unbuildable = RecordUnbuildable(node.id, recorder, otherwise) if self._journey else None
        failed = RecordFailure(driver, recorder, context, None)
        return self.attempts(driver, then, failed, otherwise, unbuildable)
