"""Runs a script's coroutine on an engine's user, without a task. This is a hot path.

When the coroutine awaits a `ScriptCall`, the user runs that call's operations, and the last of them
resumes the coroutine with the result. When it awaits a future, the runner waits as a task would,
through the functions that asyncio documents for other implementations of tasks.
"""

import asyncio
import contextvars
from asyncio.tasks import _enter_task, _leave_task
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from workers.engine.channel import Waiter
from workers.engine.user import Operation, User
from workers.scripts.tasks import ParkedTask

#: The innermost `user.timed` block.
BLOCK: contextvars.ContextVar[Any] = contextvars.ContextVar("block", default=None)
#: A dismissed user's coroutine that ignores this many cancellations is closed.
_MAX_CANCELS = 10

_running: "Runner | None" = None


def running() -> "Runner | None":
    """The runner whose coroutine is executing. None within a task that a script has started."""
    return _running


class ScriptCall:
    """A request, sleep or gather that a script awaits.

    It is a coroutine too, so tasks can run it.
    """

    def __init__(self, session: Any, step: str) -> None:
        self.init_call(session, step)

    def init_call(self, session: Any, step: str) -> None:
        """Hot paths call `__new__` and then this, which compiled is far cheaper than `__init__`."""
        self.session = session
        self.step = step
        self.is_awaited = False
        self._generator: Any = None

    def begin(self, user: User) -> Operation | None:
        """The call's first operation. The chain ends at `CALL_PASSED` or `CALL_FAILED`."""
        raise NotImplementedError

    def result(self, user: User, has_passed: bool) -> Any:
        """The value of the script's `await`. It may raise instead."""

    def cut_short(self, user: User) -> None:
        """The coroutine has been cancelled, so end the wait."""
        raise NotImplementedError

    def __await__(self) -> Generator[Any, Any, Any]:
        self.is_awaited = True
        if _running is None:
            return (yield from self.session.aside(self).__await__())
        return (yield self)

    def send(self, value: Any) -> Any:
        if self._generator is None:
            self._generator = self.__await__()
        return self._generator.send(value)

    def throw(self, error: Any, *more: Any) -> Any:
        self.is_awaited = True
        if self._generator is None:
            raise error
        return self._generator.throw(error, *more)

    def close(self) -> None:
        self.is_awaited = True
        if self._generator is not None:
            self._generator.close()

    def __del__(self) -> None:
        if not self.is_awaited:  # A forgotten `await` sends nothing, so the pass must fail.
            self.session.forgotten = self.step


class Ending(Operation):
    """An operation that runs a coroutine, and decides what follows its end."""

    def ended(self, user: User, value: Any, error: BaseException | None) -> Operation | None:
        raise NotImplementedError


class AwaitingFuture(Operation):
    """A user's current operation while its coroutine waits for a future."""

    def run(self, user: User) -> Operation | None:
        return None

    def resume(self, user: User, value: Any) -> Operation | None:
        runner: Runner = user.runner
        return runner.advance(None, None)


class Runner:
    """Runs one coroutine at a time for an engine's user, whose `runner` it is."""

    def __init__(self, user: User, scripts: Any) -> None:
        self.user = user
        self.context = contextvars.Context()
        #: The user's `ScriptSession`, set when it first runs a step's function.
        self.session: Any = None
        #: How often the coroutine has waited for a future rather than a `ScriptCall`.
        self.foreign_waits = 0
        #: What to call when its user hangs up.
        self.closers: list[Any] = []
        self._scripts = scripts
        self._watchdog = scripts.watchdog
        self._loop = asyncio.get_running_loop()
        self._parked: ParkedTask | None = None
        self._task: Any = None
        self._coroutine: Any = None
        self._send: Any = None
        self._ending: Ending | None = None
        #: What the coroutine waits for: a call, or a future.
        self.call: ScriptCall | None = None
        self._future: Any = None
        #: The error to throw into the coroutine when it next runs, if it has been cancelled.
        self._cancellation: BaseException | None = None
        #: How often it has been cancelled because its user is dismissed.
        self._dismissals = 0
        self._has_had_grace = False

    def start(self, coroutine: Any, ending: Ending, needs_task: bool) -> Operation | None:
        """Start a coroutine.

        `needs_task` is false for a bare `ScriptCall`, which no library sees.
        """
        if self._coroutine is not None:  # The previous one was abandoned, as for a teardown.
            self.discard()
        if self._parked is None and needs_task:
            self._parked = ParkedTask(self, self._scripts.tasks)
            self._task = self._parked.task
            self._scripts.runners[self] = None
        while self._task is not None and self._task.uncancel():
            pass  # Reset the task's count of cancellations, which an earlier pass may have left.
        self._coroutine, self._send, self._ending = coroutine, coroutine.send, ending
        return self.advance(None, None)

    def advance(self, value: Any, error: BaseException | None) -> Operation | None:
        """Run the coroutine up to its next wait, and give the operation that carries that out."""
        user = self.user
        while self._watchdog.failure is None:
            if self._cancellation is not None:
                error, self._cancellation = self._cancellation, None
            try:
                awaited = self._turn(value, error)
            except StopIteration as stop:
                return self._end(stop.value, None)
            except BaseException as raised:  # Even `sys.exit` only fails the pass.
                return self._end(None, raised)
            value = error = None
            if not isinstance(awaited, ScriptCall):
                if awaited is None or getattr(awaited, "_asyncio_future_blocking", False):
                    return self._wait_for(awaited)
                error = RuntimeError(f"asyncio cannot wait for {awaited!r}")
            elif user.is_dismissed:
                if not self.dismiss():
                    return user.home
            elif self._cancellation is None:
                call: ScriptCall = awaited
                self.call = call
                return call.begin(user)
        return self._end(None, None)

    def call_ended(self, has_passed: bool) -> Operation | None:
        call, self.call = self.call, None
        assert call is not None
        try:
            value, error = call.result(self.user, has_passed), None
        except BaseException as raised:
            value, error = None, raised
        return self.advance(value, error)

    def cancel(self, message: Any = None) -> None:
        """As `Task.cancel`."""
        if self._coroutine is None or (self._future is not None and self._future.cancel(message)):
            return
        self._cancellation = asyncio.CancelledError(*filter(None, [message]))
        if self.call is not None:
            self._loop.call_soon(self._cut_short, self.call)

    def is_waking(self) -> bool:
        """Whether the coroutine is about to run in any case."""
        return self._cancellation is not None or (self._future is not None and self._future.done())

    def dismiss(self) -> bool:
        """Cancel it, so that its `finally` blocks run. False if it had to be dropped instead."""
        self._dismissals += 1
        if self._dismissals > _MAX_CANCELS:
            self.discard()
            return False
        self.cancel()
        return True

    def hurry(self) -> None:
        """Called regularly while a dismissed user waits for a future.

        The second call cancels it.
        """
        if not self._has_had_grace:  # It may be about to end by itself.
            self._has_had_grace = True
        elif not self.dismiss():
            assert self.user.home is not None
            self.user.awaited = None
            self.user.start(self.user.home)

    def abandon(self, waiter: Waiter) -> None:
        self.discard()

    def discard(self) -> None:
        """Close the coroutine without waiting for it."""
        coroutine, future = self._coroutine, self._future
        self._forget()
        self._scripts.waiting.pop(self, None)
        self.call = self._future = None
        if future is not None:
            future.cancel()
        if coroutine is not None:
            with suppress(BaseException):  # It may try to await something on its way out.
                self.context.run(coroutine.close)

    def hang_up(self) -> None:
        self.discard()
        while self.closers:
            self.closers.pop()()
        if self._parked is not None:
            self._parked.end()
            self._parked = self._task = None
            del self._scripts.runners[self]

    def _turn(self, value: Any, error: BaseException | None) -> Any:
        """Resume the coroutine once, with the parked task posing as asyncio's current task."""
        global _running
        loop, task, interrupted = self._loop, self._task, None
        if task is not None:
            try:
                _enter_task(loop, task)
            except RuntimeError:  # Another task is current, so suspend that meanwhile.
                interrupted = asyncio.current_task()
                _leave_task(loop, interrupted)  # type: ignore[arg-type]
                _enter_task(loop, task)
        before, _running = _running, self
        try:
            if error is None:
                return self.context.run(self._send, value)
            return self.context.run(self._coroutine.throw, error)
        finally:
            _running = before
            if task is not None:
                _leave_task(loop, task)
            if interrupted is not None:
                _enter_task(loop, interrupted)

    def _wait_for(self, future: Any) -> Operation | None:
        if future is None:  # As `asyncio.sleep(0)` yields.
            future = self._loop.create_future()
            future.set_result(None)
        future._asyncio_future_blocking = False
        future.add_done_callback(self._wake)
        if self._cancellation is not None and future.cancel():
            self._cancellation = None
        self._future, self.user.awaited = future, self
        self._scripts.waiting[self] = None
        self.foreign_waits += 1
        block = self.context.get(BLOCK)
        if block is not None and block.runner is self and block.is_request:
            waiting: Operation = block.waiting(self.user)
            return waiting
        assert self._ending is not None
        self._scripts.pause(self.user)
        return AwaitingFuture(None, None, self._ending.node_id)

    def _wake(self, future: Any) -> None:
        if future is self._future:
            del self._scripts.waiting[self]
            self._future = self.user.awaited = None
            self.user.began = 0.0
            self.user.scope.let_time_pass()
            self.user.resume(None)

    def _cut_short(self, call: ScriptCall) -> None:
        if call is self.call and self._cancellation is not None:
            call.cut_short(self.user)

    def _end(self, value: Any, error: BaseException | None) -> Operation | None:
        if self._watchdog.failure is not None:
            self.discard()
            self._scripts.stuck(self.user)
            return None
        ending, was_dismissed = self._ending, self._dismissals > 0
        assert ending is not None
        self._forget()
        if was_dismissed or (self.user.is_dismissed and isinstance(error, asyncio.CancelledError)):
            return self.user.home
        return ending.ended(self.user, value, error)

    def _forget(self) -> None:
        self._coroutine = self._send = self._ending = self._cancellation = None
        self._dismissals, self._has_had_grace = 0, False


def runner_of(user: User, scripts: Any) -> Runner:
    if user.runner is None:
        user.runner = Runner(user, scripts)
    runner: Runner = user.runner
    return runner


class _CallEnded(Operation):
    def __init__(self, has_passed: bool) -> None:
        Operation.__init__(self)
        self._has_passed = has_passed

    def run(self, user: User) -> Operation | None:
        runner: Runner = user.runner
        return runner.call_ended(self._has_passed)


CALL_PASSED, CALL_FAILED = _CallEnded(True), _CallEnded(False)
