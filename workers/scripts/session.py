"""What the engine keeps of one user's script from call to call."""

import asyncio
from typing import Any

from workers.engine.user import User
from workers.scripts.runner import ScriptCall, running
from workers.scripts.side_by_side import Aside


class ScriptSession:
    """One user's script state. `root` is the engine's user, whose strands may run parts of it."""

    def __init__(self, root: User, scripts: Any) -> None:
        self.root = root
        self.scripts = scripts
        #: The `user` that its functions are given.
        self.given: Any = None
        #: The current step's latest request or timed block. An exception is counted against it.
        self.latest: Any = None
        #: The step of a call that was made but never awaited, if there has been one.
        self.forgotten = ""
        #: How long the step under way has slept.
        self.slept_s = 0.0
        self.is_tearing_down = False
        #: Whether it has ever used `user.timed`.
        self.has_blocks = False
        #: The strands made for calls from the script's own tasks, and those of them that are idle.
        self._strands: list[User] = []
        self.spare: list[User] = []

    @property
    def user(self) -> User:
        """The engine's user on whose behalf code is executing now."""
        runner = running()
        return self.root if runner is None else runner.user

    def aside(self, call: ScriptCall) -> "asyncio.Future[Any]":
        if self.scripts.is_closed:
            raise asyncio.CancelledError
        return Aside(call).outcome

    def new_strand(self) -> User:
        if not self._strands:
            self.root.runner.closers.append(self._drop_strands)
        self._strands.append(self.root.new_strand())
        return self._strands[-1]

    def _drop_strands(self) -> None:
        for strand in self._strands:
            if strand not in self.spare and strand.home is not None:
                strand.drop_request()
                strand.start(strand.home)
            strand.operation = None
            strand.hang_up()
        self._strands, self.spare = [], []
