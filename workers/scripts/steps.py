"""The operation that calls a user's function. This is a hot path."""

import inspect
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from workers.engine.user import Operation, User
from workers.scripts.runner import Ending, runner_of
from workers.scripts.session import ScriptSession


class CallFunction(Ending):
    """A `python` step, such as a pass of a script. `place` names the function in errors."""

    def __init__(
        self,
        node_id: str,
        place: str,
        function: Callable[..., Any],
        scripts: Any,
        then: Operation,
        otherwise: Operation | None,
    ) -> None:
        Ending.__init__(self, then, otherwise, node_id)
        self.place = place
        #: How long the last successful call slept. A failed call makes up the sleep that it
        #: skipped.
        self.usual_sleep_s = 0.0
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._scripts = scripts

    def run(self, user: User) -> Operation | None:
        return self.call(user, self, ())

    def call(self, user: User, ending: Ending, more: tuple[Any, ...]) -> Operation | None:
        """Call the function with the script's `user`, and `more` as further arguments."""
        if user.is_dismissed:
            return user.home
        runner = runner_of(user, self._scripts)
        if runner.session is None:
            runner.session = self._scripts.session_of(user)
        session: ScriptSession = runner.session
        session.latest, session.forgotten, session.slept_s = None, "", 0.0
        session.is_tearing_down = getattr(user, "is_tearing_down", False)
        try:
            if self._is_async:
                coroutine = self._function(session.given, *more)
            else:
                coroutine = _called(self._function, session.given, *more)
        except TypeError as error:  # The function's signature does not fit.
            return ending.ended(user, None, error)
        return runner.start(coroutine, ending, True)

    def ended(self, user: User, value: Any, error: BaseException | None) -> Operation | None:
        session: ScriptSession = user.runner.session
        if error is None and session.forgotten:
            error = LabError("script.not_awaited", place=session.forgotten)
        if error is None:
            self.usual_sleep_s, session.latest = session.slept_s, None
            if user.tracer is not None:
                user.tracer.note("step.python", {"function": self.place})
            return self.then
        self._scripts.raised(self, session, user, error)
        session.latest = None
        return self.otherwise


async def _called(function: Callable[..., Any], *arguments: Any) -> None:
    result = function(*arguments)
    if inspect.isawaitable(result):
        await result
