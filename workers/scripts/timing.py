"""`user.timed`: a block that is measured, as a group of our own requests or as one request."""

import asyncio
import math
from types import TracebackType
from typing import Any

from workers.engine.system import clock
from workers.engine.user import Operation, User
from workers.scripts.runner import BLOCK, AwaitingFuture, running
from workers.scripts.session import ScriptSession


class Block:
    """A timed block, which counts either as a request or as a group.

    It is a request if it only waits for other libraries. It is a group if it sleeps, makes a
    request through `user`, or never waits. Results list a name only one way, so the first block of
    each name decides for all.
    """

    def __init__(self, session: ScriptSession, name: str, timeout_s: float) -> None:
        self.session = session
        self.name = name
        session.has_blocks = True
        self.runner = running()
        self.is_request: bool = session.scripts.is_request.get(name, True)
        self.began = self.ended = 0.0
        self._timeout_s = timeout_s
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[Any] | None = None
        self._has_timed_out = False

    def __enter__(self) -> None:
        runner = self.runner
        if self.session.user.is_dismissed and self.is_request:
            raise asyncio.CancelledError
        self._outer = BLOCK.get()
        if self._outer is not None:
            self._outer.become_group()
        BLOCK.set(self)
        self._waits = runner.foreign_waits if runner else -1
        if self.is_request:
            self._task = asyncio.current_task()
            self._timer = asyncio.get_running_loop().call_later(self._timeout_s, self._time_out)
        self.began = clock()

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self.ended = clock()
        BLOCK.set(self._outer)
        if self._timer is not None:
            self._timer.cancel()
        # As in `asyncio.timeout`: it is a time-out only if nothing else has cancelled the task.
        is_ours = self._has_timed_out and self._task is not None and not self._task.uncancel()
        if is_ours and isinstance(error, asyncio.CancelledError):
            timeout = TimeoutError(f"{self.name} took over {self._timeout_s:g} s")
            self._record(timeout)
            raise timeout from error
        is_cancelled = isinstance(error, asyncio.CancelledError) and self.session.user.is_dismissed
        if not (is_cancelled or isinstance(error, GeneratorExit)):
            self._record(error)

    def become_group(self) -> None:
        if self.is_request and not self.session.scripts.is_request.get(self.name):
            self.is_request = False
            if self._timer is not None:
                self._timer.cancel()

    def waiting(self, user: User) -> Operation:
        """Make the wait look like a request in flight. Only the block's own timer ends it."""
        user.began, user.own_s, user.timeout_s = self.began, 0, math.inf
        return AwaitingFuture(None, None, self.name)

    def _time_out(self) -> None:
        if self._task is not None:
            self._has_timed_out = self._task.cancel()

    def _record(self, error: BaseException | None) -> None:
        scripts = self.session.scripts
        has_waited = self.runner is None or self.runner.foreign_waits != self._waits
        if self.name not in scripts.is_request:
            if error is not None and self.is_request and not has_waited:
                return  # Too early to tell a request from a group. The exception still counts.
            scripts.is_request[self.name] = self.is_request and has_waited
        if scripts.is_request[self.name]:
            scripts.request_ended(self, error, has_waited=has_waited)
        else:
            scripts.group_ended(self, error)
