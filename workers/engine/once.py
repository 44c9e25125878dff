"""Runs a program once, for one user, and waits for its end."""

import asyncio
import copy
import math
from collections.abc import Hashable
from contextlib import closing
from typing import Any, Self

from msgspec.structs import replace

from signallab.documents.nodes import Node
from signallab.errors import LabError
from signallab.problems import FieldRef, Problem
from signallab.runtime.clock import after_next_poll
from signallab.settings import EngineOptions
from signallab.templating import Scope
from workers.alarm import LOOP_TIMER_S, LoopAlarm
from workers.engine.answers import MAX_BODY, Answer
from workers.engine.channel import Channel
from workers.engine.compiler import Compiler
from workers.engine.context import Context
from workers.engine.system import clock
from workers.engine.user import Do, Operation, Tracer, User


class OnceContext(Context):
    """The context of steps that run once. It has a timer of its own to wake users who pause."""

    def __init__(self, options: EngineOptions, **more: Any) -> None:
        super().__init__(options, **more)
        self._alarm = LoopAlarm(self._wake, LOOP_TIMER_S)
        self.closers.append(self._alarm.close)
        self.sleepers.next_look, self.sleepers.look_at = math.inf, self._wake_at

    def _wake(self) -> None:
        self._wake_at(self.sleepers.wake(clock()))

    def _wake_at(self, moment: float) -> None:
        self.sleepers.next_look = moment
        if moment <= clock():
            self._alarm.ring_soon()
        elif moment < math.inf:
            self._alarm.set(moment - clock())


class Once(Tracer):
    """One user's way through a program, which must end at `PASSED` or `FAILED`."""

    def __init__(self, scope: Scope) -> None:
        self._ended: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._alarm = LoopAlarm(self._look_for_time_out, LOOP_TIMER_S)
        self.user = User(1, scope, self.raise_later)
        self.user.tracer = self

    async def run(self, program: Operation) -> bool:
        """Whether it has passed. If this raises or is cancelled, the user has hung up."""
        try:
            self.user.start(program)
            return await self._ended
        except BaseException:
            self.user.operation = None
            self.user.hang_up()
            raise
        finally:
            self._alarm.close()
            self.user.drop_strands()

    def for_strand(self, strand: User) -> Self:
        own = copy.copy(self)
        own.user, own._alarm = strand, LoopAlarm(own._look_for_time_out, LOOP_TIMER_S)
        return own

    def leave(self) -> None:
        self._alarm.close()

    def end(self, *, has_passed: bool) -> None:
        if not self._ended.done():
            self._ended.set_result(has_passed)

    def raise_later(self, error: Exception) -> None:
        """Have `run` raise this."""
        if not self._ended.done():
            self._ended.set_exception(error)

    def sending(self) -> None:
        self._alarm.set(self.user.timeout_s)

    def deadline_moved(self) -> None:
        self._alarm.set(self.user.deadline() - clock())

    def _look_for_time_out(self) -> None:
        after_next_poll(self._time_out, clock())

    def _time_out(self, now: float) -> None:
        if self.user.began and now >= self.user.deadline():
            self.user.time_out()
        elif self.user.began:
            self._alarm.set(self.user.deadline() - now)


def once_of(user: User) -> Any:
    """The `Once` whose user this is."""
    return user.tracer


PASSED = Do(lambda user: once_of(user).end(has_passed=True))
FAILED = Do(lambda user: once_of(user).end(has_passed=False))


class OnceCompiler(Compiler):
    """A step that fails leaves its reason as the user's `problem`."""

    def send(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        driver = self.driver(node)

        def explain(user: User) -> None:
            if user.problem is None and user.request and user.answer:
                user.problem = driver.problem(user.request, user.answer)

        return self.attempts(driver, then, Do(explain), otherwise, otherwise)


async def send_once(
    node: Node, options: EngineOptions, body_limit: int = MAX_BODY
) -> tuple[Answer, Problem | None]:
    """A single send, without templates and on connections of its own. Gives its answer, and why it
    has failed if it has."""
    user = await sent_alone(node, options, body_limit)
    answer, failure = user.answer, user.problem
    if answer is None:
        assert failure
        raise LabError(failure)
    return answer, failure


async def sent_alone(node: Node, options: EngineOptions, body_limit: int = MAX_BODY) -> User:
    """The same, for a caller that needs the user who has sent it."""
    with closing(OnceContext(options, has_templates=False, body_limit=body_limit)) as context:
        try:
            user = await send_in(context, node, {})
        finally:
            await context.part()
        user.hang_up()
    return user


async def send_in(context: Context, node: Node, channels: dict[Hashable, Channel]) -> User:
    """Send a node on these connections, and give the user that has, with its answer or problem."""
    once = Once(context.scope())
    once.user.channels = channels
    await once.run(OnceCompiler(context, {node.id}).send(node, PASSED, FAILED))
    once.user.problem = once.user.problem and in_own_fields(once.user.problem, node)
    return once.user


def without_place(failure: Problem, *names: str) -> Problem:
    """For a single send, whose command does not have these fields of its node."""
    is_of_node = any(failure.field == FieldRef.of(name) for name in names)
    return replace(failure, field=None) if is_of_node else failure


def in_own_fields(failure: Problem, node: Node | None) -> Problem:
    """Name the field as the node has it.

    HTTP's errors name fields such as `request.url`. A node on top of HTTP has a plain `url`.
    """
    place = str(failure.field)
    if node is None or "request" in node.__struct_fields__ or not place.startswith("request."):
        return failure
    return replace(failure, field=FieldRef.of(tuple(place.split(".")[1:])))
