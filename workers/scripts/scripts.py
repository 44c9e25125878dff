"""The state that all scripts and hooks of one engine context share."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from signallab.credentials import Place, find_credentials
from signallab.credentials.flows import credentials_in
from signallab.documents.nodes import Node
from signallab.errors import LabError, located
from signallab.experiments import nodes
from signallab.experiments.code import base_url_of
from signallab.experiments.nodes.code import RequestDefaults
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem
from signallab.runtime.tasks import Tasks
from signallab.scripts.files import Code
from signallab.templating import Scope
from workers.engine.context import Context
from workers.engine.user import Operation, User
from workers.scripts.hooks import CallHook
from workers.scripts.modules import function_of
from workers.scripts.requests import Kind, Kinds
from workers.scripts.runner import Runner
from workers.scripts.session import ScriptSession
from workers.scripts.steps import CallFunction
from workers.scripts.timing import Block
from workers.scripts.tracebacks import failure_of
from workers.scripts.user import Explained, ScriptUser
from workers.scripts.watchdog import Stuck, Watchdog

#: How often to look for dismissed users who are still waiting for a future.
_HURRY_S = 0.1


class Scripts:
    """The base of `LoadScripts`, which counts, and `TracedScripts`, which reports each step."""

    def __init__(self, context: Context, scope: Scope) -> None:
        self.context = context
        journey = context.journey
        self.defaults = (journey and journey.request) or RequestDefaults()
        self.base_url = base_url_of(self.defaults, scope)
        self.params = Explained(scope.params, "script.no_param")
        #: The variable that `user.row` reads.
        tables = list(journey.data) if journey else []
        self.table = "row" if "row" in tables or not tables else tables[0]
        self.kinds = Kinds(self.compile, self.warn)
        #: By the name of a timed block, whether it is a request rather than a group.
        self.is_request: dict[str, bool] = {}
        self.watchdog = Watchdog(context.options.heartbeat_s, self.blame)
        self.tasks = Tasks()
        #: The runners that have a task, and those of them that wait for a future.
        self.runners: dict[Runner, None] = {}
        self.waiting: dict[Runner, None] = {}
        self.is_closed = False
        self._sessions: dict[int, ScriptSession] = {}
        self._timer = asyncio.get_running_loop().call_later(_HURRY_S, self._hurry)
        context.closers.append(self._close)

    def step(self, node: nodes.Python, then: Operation, otherwise: Operation) -> Operation:
        function = self._function(node.id, node.call)
        return CallFunction(node.id, Path(node.call.name).name, function, self, then, otherwise)

    def hook(self, driver: Any, then: Operation, otherwise: Operation | None) -> Operation:
        node = driver.node
        function = self._function(node.id, node.before)
        hook = CallHook(node.id, Path(node.before.name).name, function, self, then, otherwise)
        hook.driver = driver
        return hook

    def session_of(self, user: User) -> ScriptSession:
        """A user's strands share its session, and so do the steps of a run that is not a load."""
        session = self._sessions.get(user.number)
        if session is None:
            session = self._sessions[user.number] = ScriptSession(user, self)
            session.given = ScriptUser(session)
        elif user.fork is None or session.root.fork is not None:
            session.root = user
        return session

    def credentials_of(self, session: ScriptSession) -> list[str]:
        """The user's credentials, which an exception's message or a printed line might quote."""
        user = session.given
        texts = [(name, str(value)) for name, value in user.http.headers.items()]
        latest = session.latest
        if latest is not None and latest.answer is not None:
            texts.append(("", latest.driver.sample_body(latest.answer)))
        own = {
            name: value
            for name, value in vars(user).items()
            if isinstance(value, str) and len(value) <= MAX_SAMPLE_BYTES
        }
        found = (each for name, text in texts for each in find_credentials(text, Place(name)))
        return [*(each.value for each in found), *credentials_in(own, ())]

    def stuck(self, user: User) -> None:
        """End the load or the run, since the other users would get stuck at the same line."""
        assert self.watchdog.failure and user.on_error
        self.blame(self.watchdog.failure, True)
        user.on_error(LabError(self.watchdog.failure))

    def compile(self, node: Node, ok: frozenset[int] | None) -> Kind:
        """Compile a script's request into operations that end at `CALL_PASSED` or `CALL_FAILED`."""
        raise NotImplementedError

    def raised(
        self, step: CallFunction, session: ScriptSession, user: User, error: BaseException
    ) -> None:
        """Called when a step's function has raised this exception."""
        raise NotImplementedError

    def request_ended(self, block: Block, error: BaseException | None, *, has_waited: bool) -> None:
        raise NotImplementedError

    def group_ended(self, block: Block, error: BaseException | None) -> None:
        raise NotImplementedError

    def record(self, session: ScriptSession, name: str, value: float) -> None:
        raise NotImplementedError

    def warn(self, warning: Problem) -> None:
        raise NotImplementedError

    def blame(self, warning: Problem, is_limit: bool) -> None:
        """Called when a script has held up the loop. `is_limit` if that limits the load."""
        self.warn(warning)

    def pause(self, user: User) -> None:
        """Called before an unmeasured wait, so that the next request does not count as late."""

    def sent_in_teardown(self, step: str) -> None:
        """Called for a teardown's request, which is left out of a load's rates and latencies."""

    def take_back(self, user: User, strand: User) -> None:
        """Called when a strand has finished a call for one of the script's own tasks."""

    def _function(self, node_id: str, code: Code) -> Callable[..., Any]:
        with located(node_id):
            self.watchdog.is_importing = True
            try:
                function = function_of(code, code.function)
            except Stuck as stuck:
                raise LabError(self.watchdog.failure or failure_of(stuck, code.path)) from None
            except (Exception, SystemExit) as error:
                raise LabError(failure_of(error, code.path)) from None
            finally:
                self.watchdog.is_importing = False
            if function is not None:
                return function
            # They are optional, and an `import *` did not bring one.
            if code.function in ("setup", "teardown"):
                return lambda _: None
            raise LabError("script.function_missing", path=code.path, name=code.function)

    def _hurry(self) -> None:
        """Cancel the waits of dismissed users, which could keep the load from ending.

        A wait inside a timed block is left to its own time-out.
        """
        self._timer = asyncio.get_running_loop().call_later(_HURRY_S, self._hurry)
        for runner in [each for each in self.waiting if each.user.is_dismissed]:
            if runner in self.waiting and not runner.user.began:
                runner.hurry()

    def _close(self) -> None:
        self.is_closed = True
        self._timer.cancel()
        for runner in list(self.runners):
            runner.hang_up()
        self.watchdog.close()
