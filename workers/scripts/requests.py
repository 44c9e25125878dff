"""A script's requests, of any protocol. This is a hot path.

Each kind of request is compiled once, as a node like those of a document. The values that differ
from call to call are `Given` placeholders, which read the scope's `arguments`.
"""

import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec.structs import replace

from signallab.documents.nodes import Node
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.scripts.user import RequestFailed
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.driver import Driver
from workers.engine.user import Operation, Outgoing, User
from workers.scripts.modules import line_of
from workers.scripts.runner import BLOCK, ScriptCall
from workers.scripts.session import ScriptSession

E = TypeVar("E", bound=BaseException)

#: Past this many step names in one process, further steps are named by their line.
MAX_NAMES = 256
#: Past this many kinds of request, the oldest is compiled again when it is next needed.
_MAX_KINDS = 4096


class Kind:
    """The operations of all requests that differ only in their arguments."""

    def __init__(self, driver: Driver, first: Operation) -> None:
        self.driver = driver
        self.first = first


class Kinds:
    """The compiled kinds of request. `compile` gets a node, and the statuses that count as ok."""

    def __init__(
        self,
        compile: Callable[[Node, frozenset[int] | None], Kind],
        warn: Callable[[Problem], None],
    ) -> None:
        self.by_key: dict[Hashable, Kind] = {}
        self._compile = compile
        self._warn = warn
        self._names: set[str] = set()

    def step_name(self, name: Any) -> str:
        """The step for the call being made: its given name, or else the script's line."""
        if name in self._names:
            known: str = name
            return known
        if name and len(self._names) < MAX_NAMES:
            if not (isinstance(name, str) and name.isprintable() and len(name) <= 200):
                raise LabError("script.name_invalid", name=cut(repr(name), 60))
            self._names.add(str(name))
            return str(name)
        line = line_of(sys._getframe()) or "script"
        if name:
            self._warn(problem("script.too_many_names", place=line, max=MAX_NAMES))
        return line

    def add(self, key: Hashable, node: Node, ok: frozenset[int] | None = None) -> Kind:
        if len(self.by_key) >= _MAX_KINDS:
            del self.by_key[next(iter(self.by_key))]
        try:
            kind = self.by_key[key] = self._compile(node, ok)
        except LabError as error:
            raise LabError(_without_place(error.problem)) from None
        return kind


class ScriptRequest(ScriptCall):
    """One request. A subclass reads its answer."""

    def __init__(self, session: Any, step: str, kind: Kind, arguments: list[bytes]) -> None:
        self.init(session, step, kind, arguments)

    def init(self, session: ScriptSession, step: str, kind: Kind, arguments: list[bytes]) -> None:
        self.init_call(session, step)
        self.kind = kind
        self.arguments = arguments
        #: Once it has ended: what was sent and what came, or why nothing could be sent.
        self.outgoing: Outgoing | None = None
        self.answer: Answer | None = None
        self.problem: Problem | None = None
        self.has_failed = False
        if session.has_blocks and (block := BLOCK.get()) is not None:
            block.become_group()

    @property
    def driver(self) -> Driver:
        return self.kind.driver

    def begin(self, user: User) -> Operation | None:
        user.scope.arguments = self.arguments
        user.answer = user.problem = None
        return self.kind.first

    def result(self, user: User, has_passed: bool) -> Any:
        self.outgoing, self.answer, self.has_failed = user.request, user.answer, not has_passed
        session: ScriptSession = self.session
        session.latest = self
        if session.is_tearing_down and self.answer is not None:
            session.scripts.sent_in_teardown(self.step)
        if not has_passed:
            session.root.has_failed = True
        return self.read()

    def read(self) -> Any:
        """The value of the script's `await`. Raises if the request has failed."""
        if self.has_failed:
            raise self.failure()

    def failure(self) -> RequestFailed:
        reason = self.problem
        if reason is None:
            assert self.outgoing is not None and self.answer is not None
            reason = self.kind.driver.problem(self.outgoing, self.answer)
        return counted(RequestFailed(_without_place(reason)))

    def cut_short(self, user: User) -> None:
        """A request that the script cancels counts as timed out."""
        if user.began:
            user.time_out()


class KeepProblem(Operation):
    """Saves a failed request's problem in its call, before the user's next step clears it."""

    def run(self, user: User) -> Operation | None:
        user.runner.call.problem = user.problem
        return self.then


def counted(error: E) -> E:
    """Mark an exception as already counted, because the request that caused it has failed."""
    error.__dict__["is_counted"] = True
    return error


def as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        text: str = value
        return text.encode()
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    raise TypeError(f"expected str or bytes, not {type(value).__name__}")


def timeout_ms(seconds: float | None, default_ms: int) -> int:
    if seconds is None:
        return default_ms
    if not 0 < seconds <= 86_400:
        raise LabError("node.range", field="timeout", min=0.001, max=86_400, value=str(seconds))
    return max(round(seconds * 1000), 1)


def _without_place(failure: Problem) -> Problem:
    """Drop the node and the field, which are generated and mean nothing to the script's author."""
    return replace(failure, node=None, field=None)
