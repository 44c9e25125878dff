"""Counts what scripts do in a shard of a load."""

import asyncio
from typing import Any

from msgspec.structs import replace

from signallab.credentials import Found, Place
from signallab.documents.nodes import Node
from signallab.problems import Problem
from signallab.protocols.http.nodes import Http
from signallab.protocols.http.request import Request
from workers.engine.answers import Answer
from workers.engine.driver import Driver
from workers.engine.outcomes import OK, TIMEOUT, UNEXPECTED, outcome
from workers.engine.system import clock
from workers.engine.user import Operation, Outgoing
from workers.load.program import LoadCompiler
from workers.load.recording import Record, RecordFailure
from workers.load.users import LoadUser
from workers.network.routes import cause_of
from workers.scripts.requests import KeepProblem, Kind, counted
from workers.scripts.runner import CALL_FAILED, CALL_PASSED
from workers.scripts.scripts import Scripts
from workers.scripts.session import ScriptSession
from workers.scripts.steps import CallFunction
from workers.scripts.timing import Block
from workers.scripts.tracebacks import failure_of, place_of, traceback_of


class _Sent:
    """A finished request that is not a script's own, in the shape that `latest` needs."""

    def __init__(self, driver: Any, outgoing: Any, answer: Any, *, has_failed: bool) -> None:
        self.step: str = driver.node.id
        self.driver, self.outgoing, self.answer = driver, outgoing, answer
        self.has_failed = has_failed


class _Raised(Driver):
    """Presents an exception as a failure sample, with its traceback as the body."""

    def __init__(
        self, failure: Problem, traceback: str, credentials: list[str], latest: Any
    ) -> None:
        self.failure = failure
        self._traceback = traceback
        self._latest = latest
        self._credentials = [Found(0, 0, Place(""), value) for value in credentials]

    def request_line(self, request: Outgoing) -> str:
        return self._latest.driver.request_line(self._latest.outgoing) if self._latest else ""

    def sent_credentials(self, request: Outgoing) -> list[Found]:
        latest = self._latest
        return self._credentials + (
            latest.driver.sent_credentials(latest.outgoing) if latest else []
        )

    def sample_body(self, answer: Answer) -> str:
        return self._traceback


class _BlockDriver(Driver):
    """Presents a timed block to the recorder as if it were a request."""

    def request_line(self, request: Outgoing) -> str:
        return str(self.node.id)

    def sent_credentials(self, request: Outgoing) -> list[Found]:
        return request.source.sent_credentials(request) if request.source else []

    def sample_body(self, answer: Answer) -> str:
        return answer.body.decode()


class LoadScripts(Scripts):
    def __init__(self, compiler: LoadCompiler) -> None:
        super().__init__(compiler.context, compiler.context.scope())
        self._compiler = compiler
        self._recorder = compiler.recorder
        #: By step and line, the first exception, which stands for all the others.
        self._raised: dict[tuple[str, str], _Raised] = {}
        self._blocks: dict[str, tuple[Driver, Operation, Operation]] = {}
        #: A spare user for recording blocks, since the real one may be in the middle of a request.
        self._stand_in = LoadUser(0, compiler.context.scope(), print)

    def first_drivers(self) -> list[Driver]:
        """With a base URL, users connect before the start, as a document's do."""
        if not self.base_url.startswith(("http://", "https://")):
            return []
        fields = {name: getattr(self.defaults, name) for name in Request.__struct_fields__}
        request = replace(Request(**fields), url=self.base_url.replace("{{", "\\{{"))
        return [
            self._compiler.driver(Http(id=self._compiler.context.plan.node.id, request=request))
        ]

    def compile(self, node: Node, ok: frozenset[int] | None) -> Kind:
        driver = self._compiler.driver(node)
        first = self._compiler.request(driver, [], CALL_PASSED, KeepProblem(CALL_FAILED))
        driver.keeps_bodies, driver.ok = True, ok or driver.ok
        self._compiler.note_wait(driver)
        return Kind(driver, first)

    def raised(
        self, step: CallFunction, session: ScriptSession, user: Any, error: BaseException
    ) -> None:
        """Count an exception. Like a failed check, it fails the latest request if that was ok."""
        recorder, latest = self._recorder, session.latest or _latest_of_document(user)
        # Make up the skipped sleep, or a failing target would be asked more often than a working
        # one.
        user.owed_ms = max(step.usual_sleep_s - session.slept_s, 0) * 1000
        user.failed_at_once |= bool(user.due)
        user.outcome = UNEXPECTED if latest is None or not latest.has_failed else user.outcome
        if getattr(error, "is_counted", False):
            return
        if latest is None or latest.answer is None:
            name, latest, at_s = place_of(error)[0] or step.place, None, clock() - recorder.start
            recorder.series(name, is_timed=False).fail_unsent(at_s, UNEXPECTED)
        else:
            name, at_s = latest.step, latest.answer.began - recorder.start
            if not latest.has_failed:
                recorder.fail_afterwards(name, at_s, latest.answer)
        raised = self._described(name, error, step.place, session, latest)
        answer = latest.answer if latest else Answer(UNEXPECTED)
        recorder.evidence.failed(name, at_s, raised, raised, answer, raised.failure, user)

    def request_ended(self, block: Block, error: BaseException | None, *, has_waited: bool) -> None:
        user: Any = block.session.user
        driver, record, record_failure = self._blocks.get(block.name) or self._add_block(block.name)
        own, answer = self._stand_in, Answer(OK if error is None else _outcome_of(error))
        own.request, own.problem = Outgoing(None, None), None
        if error is not None and answer.outcome != TIMEOUT:
            raised = self._described(block.name, error, block.name, block.session, None)
            own.request.source, own.problem = raised, raised.failure
            answer.body = raised.sample_body(answer).encode()
        answer.began, answer.ended = block.began, block.ended
        own.scope, own.cookies, own.is_set_up = user.scope, user.cookies, user.is_set_up
        own.answer, own.due, own.lost_s = answer, user.due, 0.0
        operation: Operation | None = record if error is None else record_failure
        while operation is not None:
            operation = operation.run(own)
        self._recorder.counts()["timed_by_reading"] += 1
        if block.session.is_tearing_down:
            self.sent_in_teardown(block.name)
        user.lost_s += own.lost_s
        user.acted_at = block.began
        # A user that never waited keeps `due`, which makes `EndPass` yield to the loop.
        if has_waited:
            user.due = 0.0
        if error is not None:
            user.outcome, block.session.root.has_failed = answer.outcome, True
            counted(error)
        block.session.latest = _Sent(driver, own.request, answer, has_failed=error is not None)

    def group_ended(self, block: Block, error: BaseException | None) -> None:
        self._recorder.timed(block.name, block.began, block.ended, has_failed=error is not None)

    def record(self, session: ScriptSession, name: str, value: float) -> None:
        self._recorder.record(name, value)

    def warn(self, warning: Problem) -> None:
        self._recorder.warn(warning)

    def blame(self, warning: Problem, is_limit: bool) -> None:
        if warning.code == "script.blocking":
            self.warn(warning)
        self._recorder.counts()["blocked"] += is_limit

    def pause(self, user: Any) -> None:
        user.due = 0.0

    def sent_in_teardown(self, step: str) -> None:
        self._recorder.counts(step)["in_teardown"] += 1

    def take_back(self, user: Any, strand: Any) -> None:
        user.acted_at, user.outcome = max(user.acted_at, strand.acted_at), strand.outcome
        user.lost_s, strand.lost_s = user.lost_s + strand.lost_s, 0.0

    def _add_block(self, name: str) -> tuple[Driver, Operation, Operation]:
        context, recorder = self._compiler.context, self._recorder
        driver = _BlockDriver(Node(id=name), context)
        record = self._compiler.meeting_goal(driver, Record(driver, recorder, None))
        failure = RecordFailure(driver, recorder, context, None)
        self._blocks[name] = driver, record, failure
        return self._blocks[name]

    def _described(
        self, step: str, error: BaseException, function: str, session: ScriptSession, latest: Any
    ) -> _Raised:
        key = step, place_of(error)[0] or function
        if key not in self._raised:
            failure, credentials = failure_of(error, function), self.credentials_of(session)
            self._raised[key] = _Raised(failure, traceback_of(error), credentials, latest)
        return self._raised[key]


def _latest_of_document(user: LoadUser) -> _Sent | None:
    """The request that a document's steps have made in this pass before they called code."""
    if user.acted_at < user.pass_began or user.answer is None:
        return None
    return _Sent(user.driver, user.request, user.answer, has_failed=False)


def _outcome_of(error: BaseException) -> int:
    if isinstance(error, TimeoutError | asyncio.CancelledError):
        return TIMEOUT
    return outcome(cause_of(error))


SCRIPTS = LoadScripts
