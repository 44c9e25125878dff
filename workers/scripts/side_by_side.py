"""What a script does at the same time: through `user.gather`, or in tasks of its own."""

import asyncio
import contextvars
from collections.abc import Awaitable, Coroutine, Sequence
from typing import Any

from workers.engine.parallel import PART_FAILED, PART_PASSED, ForkJoin
from workers.engine.user import Do, Operation, User
from workers.scripts.runner import CALL_PASSED, Ending, ScriptCall, runner_of


class Gather(ScriptCall):
    """Runs each awaitable as a parallel part. After a failure, no further part begins."""

    def __init__(self, session: Any, step: str, work: Sequence[Awaitable[Any]], limit: int) -> None:
        super().__init__(session, step)
        self.results: list[Any] = [None] * len(work)
        self.error: BaseException | None = None
        self.unbegun = dict(enumerate(work))
        #: The strands that are running parts now.
        self.strands: set[User] = set()
        self.context = contextvars.copy_context()
        self._limit = limit

    def begin(self, user: User) -> Operation | None:
        parts = (_GatherPart(self, position) for position in range(len(self.results)))
        fork = ForkJoin(user, parts, self._limit, self.session.scripts.context)
        return _Join(fork, self.step)

    def result(self, user: User, has_passed: bool) -> Any:
        for each in self.unbegun.values():
            if isinstance(each, Coroutine):
                each.close()
        if self.error is not None:
            raise self.error
        if user.is_dismissed and (self.unbegun or self.strands):
            user.runner.dismiss()
        return self.results

    def cut_short(self, user: User) -> None:
        for strand in self.strands:
            strand.runner.cancel()


class _Join(Operation):
    def __init__(self, fork: ForkJoin, step: str) -> None:
        super().__init__(CALL_PASSED, None, step)
        self._fork = fork

    def run(self, user: User) -> Operation | None:
        return None if self._fork.start() else self.then


class _GatherPart(Ending):
    def __init__(self, gather: Gather, position: int) -> None:
        super().__init__(None, None, gather.step)
        self._gather = gather
        self._position = position

    def run(self, user: User) -> Operation | None:
        gather = self._gather
        work = gather.unbegun.pop(self._position)
        gather.strands.add(user)
        runner = runner_of(user, gather.session.scripts)
        runner.context = gather.context.copy()
        coroutine = work if isinstance(work, Coroutine) else _awaited(work)
        return runner.start(coroutine, self, not isinstance(work, ScriptCall))

    def ended(self, user: User, value: Any, error: BaseException | None) -> Operation | None:
        gather = self._gather
        gather.strands.remove(user)
        gather.results[self._position], gather.error = value, gather.error or error
        return PART_PASSED if error is None else PART_FAILED


class Aside(Ending):
    """A call that a script's own task awaits, as under `asyncio.gather` or `wait_for`.

    The user itself may be busy, so a strand of its own makes the call, and completes `outcome`.
    """

    def __init__(self, call: ScriptCall) -> None:
        super().__init__(None, None, call.step)
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._call = call
        self._session = session = call.session
        self._root = root = session.root
        self._strand = strand = session.spare.pop() if session.spare else session.new_strand()
        strand.scope, strand.home = root.scope.fork(), Do(self._dismissed)
        strand.scope.variables = root.scope.variables
        root.hand_over(strand, is_first=True)
        session.scripts.pause(root)
        strand.channels.update(_shared_channels(root))
        session.scripts.context.strands[strand] = None
        self.outcome.add_done_callback(self._given_up)
        strand.start(self)

    def run(self, user: User) -> Operation | None:
        return runner_of(user, self._session.scripts).start(self._call.__await__(), self, False)

    def ended(self, user: User, value: Any, error: BaseException | None) -> Operation | None:
        self._leave()
        if self.outcome.done():
            return None
        if error is None:
            self.outcome.set_result(value)
        else:
            self.outcome.set_exception(error)
        return None

    def _given_up(self, outcome: "asyncio.Future[Any]") -> None:
        if outcome.cancelled() and self._strand.runner.call is self._call:
            self._strand.runner.cancel()

    def _dismissed(self, _: User) -> None:
        self._leave()
        self.outcome.cancel()

    def _leave(self) -> None:
        strand, session = self._strand, self._session
        session.scripts.context.strands.pop(strand, None)
        for endpoint, channel in _shared_channels(strand).items():
            del strand.channels[endpoint]
            if self._call.step == endpoint.target or endpoint not in self._root.channels:
                self._root.channels[endpoint] = channel
        if strand.tracer is not None:
            strand.tracer.leave()
        session.scripts.take_back(self._root, strand)
        session.spare.append(strand)


def _shared_channels(user: User) -> dict[Any, Any]:
    """The channels that all of a user's strands share, such as a WebSocket."""
    channels: dict[Any, Any] = user.channels
    return {endpoint: channel for endpoint, channel in channels.items() if endpoint.is_shared}


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
