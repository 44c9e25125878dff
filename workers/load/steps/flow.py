"""A journey's steps put together: in order, by chance, in rounds, with pauses and retries."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.load_checks import is_measured
from signallab.experiments.nodes.journeys import nested_steps, step_lists
from signallab.journeys import decisions
from workers.load.answers import is_answer
from workers.load.driver import Driver
from workers.load.drivers import driver_for
from workers.load.setting import Setting
from workers.load.steps.checks import LaterCheck, compile_check, fail_pass, reads_body
from workers.load.steps.request import Request
from workers.load.user import Dismissed, User, Waiting

#: Takes a user through some steps, and gives whether all went well.
Run = Callable[[User], Waiting[bool]]

_CHECKS = (nodes.ResponseReader, nodes.AssertValue)
#: A group whose steps never wait lets other users have their turn after this many rounds.
_ROUNDS_PER_TURN = 64


class Program:
    """A journey, prepared. `compile` makes its `setup` and `steps`."""

    def __init__(self, journey: nodes.Journey, setting: Setting) -> None:
        self._journey = journey
        self._setting = setting
        self._sleep = setting.sleepers.sleep
        every = [step for _, step in nested_steps(journey)]
        self.drivers: dict[str, Driver[Any]] = {
            step.id: driver_for(step, setting) for step in every if is_measured(step)
        }
        self._status_asserted = decisions.status_asserted(journey)
        later = list(_later_checks(journey))
        self._has_later_checks = bool(later)
        self._later_reads_body = any(map(reads_body, later))

    def compile(self) -> None:
        """Call this once the drivers are ready."""
        self.setup = self._in_order(self._journey.setup)
        self.steps = self._in_order(self._journey.steps, keeps_pace=True)

    def _in_order(self, steps: Sequence[nodes.Node], *, keeps_pace: bool = False) -> Run:
        """With `keeps_pace`, a user whose pass has failed still takes the pauses that follow.

        Otherwise a failing target would be asked far more often than a working one.
        """
        grouped = list(_with_their_checks(steps))
        runs = [self._step(step, checks) for step, checks in grouped]
        is_closed = self._setting.plan.load.profile.is_closed
        pauses = [
            (position, self._pause_seconds(step))
            for position, (step, _) in enumerate(grouped)
            if isinstance(step, nodes.Delay) and keeps_pace and is_closed
        ]
        numbered = list(enumerate(runs))

        def in_order(user: User) -> Waiting[bool]:
            for position, run in numbered:
                if user.is_dismissed:
                    raise Dismissed
                if not (yield from run(user)):
                    user.owed_s += sum(seconds(user) for at, seconds in pauses if at > position)
                    return False
            return True

        return in_order

    def _step(self, node: nodes.Node, checks: Sequence[nodes.Node]) -> Run:
        match node:
            case nodes.Delay():
                return self._guarded(node, self._delay(node))
            case nodes.Choose():
                pick = decisions.chooser(node)
                options = [self._in_order(option.steps) for option in node.options]
                return lambda user: options[pick(user.scope)](user)
            case nodes.Group():
                return self._guarded(node, self._group(node))
            case nodes.Log():
                return self._in_order(())  # A load has no steps to write a line into.
            case nodes.ResponseReader() | nodes.AssertValue():
                return LaterCheck(node, self._setting).run
        return self._request(node, checks)

    def _guarded(self, node: nodes.Node, run: Run) -> Run:
        """A template or a condition that fails ends the pass."""

        def guarded(user: User) -> Waiting[bool]:
            try:
                return (yield from run(user))
            except LabError as error:
                return fail_pass(user, node.id, error.problem.at(node.id), self._setting.recorder)

        return guarded

    def _delay(self, node: nodes.Delay) -> Run:
        pause_ms = decisions.pauser(node)

        def delay(user: User) -> Waiting[bool]:
            user.due = 0.0  # What follows a pause is not late for it.
            yield from self._sleep(user, pause_ms(user.scope) / 1000)
            return True

        return delay

    def _pause_seconds(self, node: nodes.Delay) -> Callable[[User], float]:
        pause_ms = decisions.pauser(node)

        def seconds(user: User) -> float:
            try:
                return pause_ms(user.scope) / 1000
            except LabError:  # It reads a variable that the failed pass never set.
                return 0

        return seconds

    def _group(self, node: nodes.Group) -> Run:
        rounds, body = decisions.rounds(node), self._in_order(node.steps)

        def group(user: User) -> Waiting[bool]:
            for number, _ in enumerate(rounds(user.scope), 1):
                if not (yield from body(user)):
                    return False
                if not number % _ROUNDS_PER_TURN:
                    yield from self._sleep(user, 0)
            return True

        return group

    def _request(self, node: nodes.Node, checks: Sequence[nodes.Node]) -> Run:
        driver = self.drivers[node.id]
        request = Request(driver, self._setting)
        is_read_later = self._has_later_checks and node.gives_response
        driver.keeps_bodies = any(map(reads_body, checks)) or self._later_reads_body
        request.read_by(
            [compile_check(each, self._setting) for each in checks],
            later=is_read_later,
            any_status=node.id in self._status_asserted,
        )
        if isinstance(node, nodes.Retried) and node.retry:
            return self._retried(request, node.retry)
        return request.run

    def _retried(self, request: Request, retry: nodes.Retry) -> Run:
        """Every attempt is a request, so those that fail count as failed."""

        def retried(user: User) -> Waiting[bool]:
            for attempt in range(1, retry.attempts):
                if (yield from request.run(user, retry.statuses)):
                    return True
                is_final = is_answer(user.outcome) and user.outcome not in retry.statuses
                if is_final or user.failed_check:
                    return False
                yield from self._sleep(user, retry.pause_ms(attempt) / 1000)
            return (yield from request.run(user))

        return retried


def _with_their_checks(
    steps: Sequence[nodes.Node],
) -> Iterator[tuple[nodes.Node, list[nodes.Node]]]:
    """Each step, and with one that sends the checks that directly follow it."""
    position = 0
    while position < len(steps):
        step, checks = steps[position], []
        if is_measured(step):
            own = _CHECKS if step.gives_response else nodes.AssertValue
            checks = list(takewhile(lambda each: isinstance(each, own), steps[position + 1 :]))  # noqa: B023
        yield step, checks
        position += 1 + len(checks)


def _later_checks(node: nodes.Node) -> Iterator[nodes.Node]:
    """The checks inside a node that do not directly follow a request."""
    for _, steps in step_lists(node):
        for step, _ in _with_their_checks(steps):
            if isinstance(step, _CHECKS):
                yield step
            yield from _later_checks(step)
