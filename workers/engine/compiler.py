"""Turns steps into a flat program. Each part is given what follows it, so it is built backwards."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any

from signallab.documents.nodes import Node, ResponseReader, Retry
from signallab.documents.varying import generated_texts
from signallab.errors import located
from signallab.experiments import nodes
from signallab.experiments.load_checks import is_measured
from signallab.experiments.nodes.journeys import step_lists, variables_of
from signallab.experiments.parallel import parts_of
from signallab.load.decisions import rounds
from workers.engine import checks, flow
from workers.engine.assignments import SetVariables
from workers.engine.context import Context
from workers.engine.driver import Driver, driver_class
from workers.engine.extracts import EXTRACTS
from workers.engine.logins import Login, LoginWatcher
from workers.engine.metrics import RecordMetric
from workers.engine.parallel import PART_FAILED, PART_PASSED, Parallel
from workers.engine.recovery import CarryOn, OnlyIf, variables_needed
from workers.engine.sending import Render, RoundTrip, TryAgain
from workers.engine.user import Operation, User

_OPERATIONS: dict[type[Node], Callable[[Any, Context, Operation, Operation], Operation]] = {
    nodes.AssertStatus: checks.CheckStatus,
    nodes.AssertBody: checks.CheckBody,
    nodes.AssertJson: checks.CheckJson,
    nodes.AssertUrl: checks.CheckUrl,
    nodes.AssertHeader: checks.CheckHeader,
    nodes.AssertLatency: checks.CheckLatency,
    nodes.AssertValue: checks.CheckValue,
    nodes.Set: SetVariables,
    nodes.Metric: RecordMetric,
}
#: These steps read only variables. Under load, their failure counts against the request before.
_OF_VALUES = (nodes.AssertValue, nodes.Set, nodes.Metric)
_CHECKS = (ResponseReader, *_OF_VALUES)


class Compiler:
    """Each method gives the first operation of a part, which ends at `then` or, if it has failed,
    at `otherwise`. A load's compiler adds what records, and a run's what reports each step.

    `status_asserted` has the ids of the requests whose status later steps decide.
    """

    def __init__(self, context: Context, status_asserted: set[str]) -> None:
        self.context = context
        self._status_asserted = status_asserted
        self.login_watcher = LoginWatcher()
        #: Those of the drivers that have been compiled.
        self.logins: list[Login] = []
        #: While a teardown is compiled: the variables that its user may not have got to set.
        self._maybe_unset: set[str] | None = None

    @property
    def scripts(self) -> Any:
        """The compiler of `python` steps. Its module imports this one, so it is found by name."""
        if self.context.scripts is None:
            module = "under_load" if self.context.plan else "traced"
            self.context.scripts = import_module(f"workers.scripts.{module}").SCRIPTS(self)
        return self.context.scripts

    def steps(self, steps: Sequence[Node], then: Operation, otherwise: Operation) -> Operation:
        for node, own in reversed(list(with_their_checks(steps))):
            then = self.listed_step(node, own, then, otherwise)
        return then

    def teardown(self, journey: nodes.Journey, then: Operation) -> Operation:
        """Every step is tried, however the one before it went, unless it lacks what it needs."""
        self._maybe_unset = variables_of(journey)
        first = self.steps(journey.teardown, then, then)
        self._maybe_unset = None
        return first

    def listed_step(
        self, node: Node, own: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        """One step of a list, with the checks that are its own. Its `on_failure` covers them."""
        if self._maybe_unset is None:
            return self.with_checks(node, own, then, self.after_failure(node, then, otherwise))
        needed = variables_needed(node, self._maybe_unset)
        connection = self.driver(node).endpoint if hasattr(node, "connection") else None

        def has_all(user: User) -> bool:
            is_connected = connection is None or self.is_connected(user, connection)
            return is_connected and needed <= user.scope.variables.keys()

        return OnlyIf(has_all, self.with_checks(node, own, then, CarryOn(node, then)), then)

    def with_checks(
        self, node: Node, own: list[Node], then: Operation, otherwise: Operation
    ) -> Operation:
        for check in reversed(own):
            then = self.step(check, then, self.after_failure(check, then, otherwise))
        return self.step(node, then, otherwise)

    def after_failure(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        """Where a user goes when this step has failed, and that has been counted."""
        return CarryOn(node, then) if node.on_failure else otherwise

    def is_connected(self, user: User, endpoint: Hashable) -> bool:
        return endpoint in user.channels

    def step(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        context, failed = self.context, self.failing(node, otherwise)
        match node:
            case nodes.Delay():
                return flow.DrawPause(node, context.sleepers, then, failed)
            case nodes.Log():
                return flow.WriteLog(node, context, then, failed)
            case nodes.ClearCookies():
                return flow.EmptyCookieJar(then)
            case nodes.Python():
                call: Operation = self.scripts.step(node, then, otherwise)
                return call
            case nodes.Choose():
                options = [self.steps(each.steps, then, otherwise) for each in node.options]
                return flow.PickOption(node, options)
            case nodes.Group() if node.parallel > 1:
                return self._parallel(node, then, otherwise, failed)
            case nodes.Group():
                next_round = flow.NextRound(node, context.sleepers, then, flow.LeaveGroup(failed))
                next_round.repeat(self.steps(node.steps, next_round, flow.LeaveGroup(otherwise)))
                return flow.EnterGroup(node, next_round)
            case _ if isinstance(node, _CHECKS):
                return self.check(node, then, failed)
        return self.send(node, then, otherwise)

    def _parallel(
        self, node: nodes.Group, then: Operation, otherwise: Operation, failed: Operation
    ) -> Operation:
        context = self.context
        parts = [
            self.steps([node.steps[at] for at in part], PART_PASSED, PART_FAILED)
            for part in parts_of(node.steps)
        ]
        if node.until is None:
            return Parallel(node, parts, rounds(node), context, then, otherwise, failed)
        # Whether there is another round is known only when this one has ended.
        next_round = flow.NextRound(node, context.sleepers, then, flow.LeaveGroup(failed))
        otherwise, failed = flow.LeaveGroup(otherwise), flow.LeaveGroup(failed)
        next_round.repeat(Parallel(node, parts, None, context, next_round, otherwise, failed))
        return flow.EnterGroup(node, next_round)

    def failing(self, node: Node, otherwise: Operation) -> Operation:
        """Where a user goes when a step that sends nothing has failed."""
        return otherwise

    def check(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        kind = EXTRACTS[node.source] if isinstance(node, nodes.Extract) else _OPERATIONS[type(node)]
        with located(node.id):
            check = kind(node, self.context, then, otherwise)
        # Under load, `counter` and `now` would otherwise still be those of the latest request.
        return self.before_attempt(node, check) if generated_texts(node) else check

    def send(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        raise NotImplementedError

    def driver(self, node: Node) -> Driver:
        make = driver_class(node)
        assert make, node.type
        with located(node.id or None):
            driver = make(node, self.context)
            driver.ready()
        if node.id in self._status_asserted:
            driver.leave_status_to_checks()
        return driver

    def attempts(
        self,
        driver: Driver,
        then: Operation,
        failed: Operation,
        otherwise: Operation,
        unbuildable: Operation | None,
    ) -> Operation:
        """Render a request and exchange it. Each attempt that fails goes through `failed`."""
        retry = getattr(driver.node, "retry", None)
        exchange = partial(self.exchange, driver, retry)
        if login := driver.login(self.login_watcher):
            self.logins.append(login)
            send = login.around(exchange, then, failed, self.without_login(driver, otherwise))
        else:
            send = exchange(then, failed)
        if getattr(driver.node, "before", None):
            send = self.scripts.hook(driver, send, unbuildable)
        first = self.before_attempt(driver.node, Render(driver, send, unbuildable))
        failed.then = self.retried(retry, first, otherwise)
        return first

    def exchange(
        self, driver: Driver, retry: Retry | None, then: Operation, failed: Operation
    ) -> Operation:
        return RoundTrip(driver, retry, then, failed)

    def without_login(self, driver: Driver, otherwise: Operation) -> Operation:
        """Where a request goes that cannot leave, because its login has failed."""
        return otherwise

    def before_attempt(self, node: Node, then: Operation) -> Operation:
        return then

    def retried(self, retry: Retry | None, attempt: Operation, otherwise: Operation) -> Operation:
        """What follows an attempt that has failed."""
        if retry is None:
            return otherwise
        pause = flow.Sleep(self.context.sleepers, attempt)
        return TryAgain(retry, self.before_retry(retry, pause), otherwise)

    def before_retry(self, retry: Retry, then: Operation) -> Operation:
        return then


def with_their_checks(steps: Sequence[Node]) -> Iterator[tuple[Node, list[Node]]]:
    """Each step, and with one that sends the checks that directly follow it."""
    position = 0
    while position < len(steps):
        step, own = steps[position], []
        if is_measured(step):
            kinds = _CHECKS if step.gives_response else _OF_VALUES
            own = list(takewhile(lambda each: isinstance(each, kinds), steps[position + 1 :]))  # noqa: B023
        if step.on_failure:
            # Its failure skips its checks, but must not skip a `set` or a `metric`.
            own = list(takewhile(lambda each: not isinstance(each, nodes.Set | nodes.Metric), own))
        yield step, own
        position += 1 + len(own)


def later_checks(node: Node) -> Iterator[Node]:
    """The checks inside a node that do not directly follow a request."""
    for _, steps in step_lists(node):
        for step, _ in with_their_checks(steps):
            if isinstance(step, _CHECKS):
                yield step
            yield from later_checks(step)
