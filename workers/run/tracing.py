"""Takes a run's steps through the engine: one user, whose tracer reports each step."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, Self

from signallab.credentials.flows import credentials_in, without_bulk
from signallab.documents.nodes import Node, ResponseReader, Retry
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import as_text, cut
from workers.engine.answers import Answer
from workers.engine.channel import Channel
from workers.engine.driver import Driver
from workers.engine.once import FAILED, PASSED, Once, OnceCompiler, OnceContext
from workers.engine.user import Do, Operation, User
from workers.network.outside import OUTSIDE
from workers.run.connections import NamedConnections
from workers.run.context import STEPS, Abandoned, Branch, Done, RunContext, Step
from workers.run.logins import LoginReporter
from workers.run.sockets import Sockets
from workers.run.trace import traced

_MOST_SHOWN = 256 * 1024


class StepTracer(Once):
    """Reports a user's steps. `steps` is the stack of open ones, with the graph's node first."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.scope)
        self.steps = [step]
        #: The driver of the latest request.
        self.driver: Driver
        self.user.home = Do(_abandon)
        #: For a strand: the tracer of its user, and the branch of its part.
        self._parent: StepTracer | None = None
        self.branch = step.branch

    def for_strand(self, strand: User) -> Self:
        def end_part(error: Exception) -> None:
            """End only this part if it is abandoned, so that the group can report its failure."""
            if isinstance(error, Abandoned) and strand.home:
                strand.start(strand.home)
            else:
                self.raise_later(error)

        own = super().for_strand(strand)
        own.steps, own._parent = self.steps[:], self
        own.branch = Branch(strand.scope.variables, since=self.branch.since)
        strand.on_error = end_part
        return own

    def leave(self) -> None:
        super().leave()
        assert self._parent
        self._parent.branch.since = max(self._parent.branch.since, self._parent.user.acted_at)

    def sending(self) -> None:
        self.sending_on()
        super().sending()
        if self.driver.is_action:
            begin_action(self.steps[-1])

    def sending_on(self) -> None:
        if self.driver.is_action:
            _count_outside(self.user)

    def exchanged(self, driver: Driver, answer: Answer, outcome: int) -> None:
        step = self.steps[-1]
        if step.run.task.trace and not getattr(answer, "comes_again", False):
            assert self.user.request
            step.run.job.emit(traced(driver, self.user.request, answer, outcome))

    def note(self, key: str, params: dict[str, Any]) -> None:
        done = self.steps[-1].done
        done.key, done.params = key, params

    def kept(self, name: str, value: Any) -> None:
        """The event shows only the beginning of a large value, such as a whole page."""
        step, text = self.steps[-1], as_text(value)
        if len(text) > _MOST_SHOWN:
            flows = step.run.task.flows
            step.run.tell_credentials(credentials_in(without_bulk({name: value}, flows), flows))
            value = cut(text, _MOST_SHOWN)
        step.kept[name] = value

    def warn(self, warning: Problem) -> None:
        self.steps[-1].done.warnings.append(warning)


def _count_outside(user: User) -> None:
    """Count the user's request against the rate limit for targets outside the private ranges."""
    assert user.request
    endpoint = user.request.endpoint
    channel = user.channels.get(endpoint)
    if channel and channel.is_open and not endpoint.context.options.allow_targets:
        try:
            for address in endpoint.destinations():
                OUTSIDE.count(address, is_udp=endpoint.is_udp)
        except LabError:
            user.began = 0.0
            raise


def begin_action(step: Step) -> None:
    """Call just before sending, so that later waits see only what arrives from now on."""
    step.run.shared(Sockets).catch_up()
    step.act()


class StepEngine:
    """For `run.shared`: the programs of the run's nodes, and the connections that they reuse."""

    def __init__(self, run: RunContext) -> None:
        self.run = run
        task = run.task
        self.context = OnceContext(
            run.job.options, secrets=task.secrets.values(), keeps_cookies=task.experiment.cookies
        )
        self.named = NamedConnections()
        # In a graph any status passes, and the next node checks it.
        self._compiler = StepCompiler(self, set(run.nodes))
        self._programs: dict[str, Operation] = {}
        #: Each step borrows one set of connections, so parallel branches never wait for each other.
        self._idle: list[dict[Hashable, Channel]] = []
        self._users: set[User] = set()
        run.on_failure.append(self._dismiss)
        run.cleanup.push_async_callback(self._close)

    async def perform(self, step: Step) -> Done:
        """Run one node of the graph, or raise why it failed."""
        node = step.node
        if node.id not in self._programs:
            self._programs[node.id] = self._compiler.untraced(node, PASSED, FAILED)
        return await self.follow(self._programs[node.id], step)

    async def follow(self, program: Operation, step: Step) -> Done:
        """Run a program as this step."""
        tracer = StepTracer(step)
        user, step.done = tracer.user, Done("")
        user.cookies, user.response = self.run.cookies, step.branch.response
        user.channels = self._idle.pop() if self._idle else {}
        self._users.add(user)
        try:
            has_passed = await tracer.run(program)
        finally:
            self._users.discard(user)
            self._idle.append(user.channels)
        step.branch.response = user.response
        if not has_passed:
            assert user.problem
            raise LabError(user.problem)
        return step.done

    def _dismiss(self) -> None:
        for user in [*self._users, *self.context.strands]:
            user.is_dismissed = True
            if user.began and _tracer(user).driver.is_wait:
                user.time_out()
        self.context.sleepers.wake(math.inf)

    async def _close(self) -> None:
        self.run.on_failure.remove(self._dismiss)
        await self.context.part()
        for channels in self._idle:
            for channel in channels.values():
                channel.release()
        try:
            await self.named.close()
        finally:
            self.context.close()
        await self.context.tasks.finish()


class StepCompiler(OnceCompiler):
    """Compiles nested steps so that each reports its own beginning and end."""

    def __init__(self, engine: StepEngine, status_asserted: set[str]) -> None:
        super().__init__(engine.context, status_asserted)
        self.engine = engine
        self._named = engine.named
        self.login_watcher = LoginReporter(_count_outside, lambda user: _steps(user)[0])

    def step(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        async def begin(user: User) -> None:
            steps = _steps(user)
            # The teardown may need what is extracted from an answer that has already come.
            if steps[-1].run.failure and not isinstance(node, ResponseReader):
                raise Abandoned
            steps.append(Step(steps[-1].run, node, _tracer(user).branch, user.fork and user.scope))
            await steps[-1].begin()

        body = self.untraced(node, Do(_passed, then), Do(_failed, otherwise))
        return Await(begin, self.context, body, otherwise)

    def is_connected(self, user: User, endpoint: Hashable) -> bool:
        return endpoint in self._named

    def untraced(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        """Compile a node without its events, because the walker sends those."""
        return super().step(node, then, otherwise)

    def send(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        """Compile a send. A node with a function in `STEPS`, such as a wait, only gets retries."""
        if type(node) not in STEPS:
            return super().send(node, then, otherwise)

        def render(user: User) -> None:
            step = step_of(user)
            step.ready, user.attempt, user.answer = step.render(node), 1, None

        async def perform(user: User) -> None:
            step = step_of(user)
            step.has_retried, user.is_retrying = user.is_retrying, False
            step.done = await STEPS[type(node)](step.ready, step)

        attempt = Await(perform, self.context, then, None)
        attempt.otherwise = self.retried(getattr(node, "retry", None), attempt, otherwise)
        rendering = Do(render, attempt)
        rendering.otherwise = otherwise
        return rendering

    def before_attempt(self, node: Node, then: Operation) -> Operation:
        def recall_action(user: User) -> None:
            user.acted_at = step_of(user).branch.since

        return Do(recall_action, then)

    def exchange(
        self, driver: Driver, retry: Retry | None, then: Operation, failed: Operation
    ) -> Operation:
        """Compile an exchange, during which the user borrows its request's named connection."""

        def give_up_wait(user: User) -> None:
            if driver.is_wait and step_of(user).run.failure:
                raise Abandoned

        def begin(user: User) -> None:
            give_up_wait(user)
            _tracer(user).driver = driver
            if sharing:
                self._named.lend(user)

        sharing, failed = driver.sharing, Do(give_up_wait, failed)
        if sharing:
            take_back = partial(self._named.take_back, sharing=sharing)
            then, failed = Do(take_back, then), Do(take_back, failed)
        first = Do(begin, super().exchange(driver, retry, then, failed))
        if sharing is None or sharing == "together":
            return first
        return Await(partial(self._named.prepare, sharing=sharing), self.context, first, None)

    def retried(self, retry: Retry | None, attempt: Operation, otherwise: Operation) -> Operation:
        return TakeTimeoutOutput(super().retried(retry, attempt, otherwise))

    def before_retry(self, retry: Retry, then: Operation) -> Operation:
        def report(user: User) -> None:
            step, failure = step_of(user), user.problem
            if user.answer and user.answer.outcome in retry.statuses:
                failure = problem("retry.status", status=user.answer.outcome)
            assert failure
            facts = {"attempt": user.attempt - 1, "attempts": retry.attempts}
            facts["ms"] = round(user.pause_ms)
            step.report("retry", "step.retry", facts, error=failure.at(step.node.id))

        return Do(report, then)


class TakeTimeoutOutput(Operation):
    """A wait of the graph that has timed out passes, if an edge leaves by that output."""

    def run(self, user: User) -> Operation | None:
        step, failure = step_of(user), user.problem
        if not (failure and failure.code == "wait.timeout" and step.is_wired("timeout")):
            return self.then
        step.done = Done("wait.timeout", failure.params, "timeout")
        return PASSED


class Await(Operation):
    """Waits for a coroutine."""

    def __init__(
        self,
        work: Callable[[User], Awaitable[None]],
        context: Any,
        then: Operation,
        otherwise: Operation | None,
    ) -> None:
        super().__init__(then, otherwise)
        self._work = work
        self._tasks = context.tasks

    def run(self, user: User) -> Operation | None:
        user.wait_for(self._tasks.start("step", self._error_of(user)))
        return None

    def resume(self, user: User, value: "asyncio.Task[Exception | None]") -> Operation | None:
        if error := value.result():
            raise error
        return self.then

    async def _error_of(self, user: User) -> Exception | None:
        try:
            await self._work(user)
        except Exception as error:
            return error
        return None


def _tracer(user: User) -> StepTracer:
    assert isinstance(user.tracer, StepTracer)
    return user.tracer


def step_of(user: User) -> Step:
    """The step that a user of a run is at."""
    return _steps(user)[-1]


def _steps(user: User) -> list[Step]:
    return _tracer(user).steps


def _passed(user: User) -> None:
    step = _steps(user).pop()
    step.end(step.done)


def _failed(user: User) -> None:
    """The group that holds the step fails too, unless the journey has been interrupted."""
    step = _steps(user).pop()
    step.end(Done("", error=user.problem))
    if step.run.failure:
        raise Abandoned
    if not (user.problem and user.problem.code == "journey.step_failed"):
        user.problem = problem("journey.step_failed", step=step.node.id)


def _abandon(_: User) -> None:
    raise Abandoned
