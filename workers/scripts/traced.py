"""Reports what a script does step by step, when it runs once."""

import io
import logging
import sys
from typing import Any

from msgspec.structs import replace

from signallab.documents.nodes import Node
from signallab.problems import Problem
from signallab.templating import Scope
from signallab.text import cut
from workers.engine.driver import Driver
from workers.engine.flow import MAX_LOG_LINE
from workers.engine.user import Do, Operation, User
from workers.run.context import Branch, Done, Step
from workers.run.tracing import StepCompiler, StepEngine
from workers.scripts.modules import line_of
from workers.scripts.requests import KeepProblem, Kind
from workers.scripts.runner import CALL_FAILED, CALL_PASSED, running
from workers.scripts.scripts import Scripts
from workers.scripts.session import ScriptSession
from workers.scripts.steps import CallFunction
from workers.scripts.timing import Block
from workers.scripts.tracebacks import failure_of, traceback_of

#: What a script prints after this many lines is only in the job's log.
MAX_PRINTED = 1000


class _Requests(StepCompiler):
    """Compiles a script's requests as steps within the step that runs it."""

    def __init__(self, engine: StepEngine) -> None:
        super().__init__(engine, set())
        self._run = engine.run
        self.latest: Driver

    def driver(self, node: Node) -> Driver:
        self.latest = super().driver(node)
        return self.latest

    def send(self, node: Node, then: Operation, otherwise: Operation) -> Operation:
        def tell_credentials(user: User) -> None:
            """Have the request's credentials masked, since no document declares a script's."""
            if user.request is not None and user.answer is not None:
                found = driver.sent_credentials(user.request)
                self._run.tell_credentials([each.value for each in found])

        def give_the_scripts_remedy(user: User) -> None:
            if user.problem and user.problem.code == "journey.status":
                facts = user.problem.params | {"variant": "unexpected"}
                user.problem = replace(user.problem, code="script.status", params=facts)

        failed = Do(tell_credentials, Do(give_the_scripts_remedy, KeepProblem(otherwise)))
        first = super().send(node, Do(tell_credentials, then), failed)
        driver = self.latest
        return first


class TracedScripts(Scripts):
    def __init__(self, compiler: StepCompiler) -> None:
        self._run = run = compiler.engine.run
        super().__init__(compiler.context, run.scope(Node(id="")))
        self._requests = _Requests(compiler.engine)
        self._warnings: dict[str, Problem] = {}
        self._printed = 0
        before, sys.stdout = sys.stdout, _Printer(self)
        self.context.closers.append(lambda: setattr(sys, "stdout", before))

    def step(self, node: Any, then: Operation, otherwise: Operation) -> Operation:
        return super().step(node, Do(self._end_step, then), Do(self._end_step, otherwise))

    def compile(self, node: Node, ok: frozenset[int] | None) -> Kind:
        first = self._requests.step(node, CALL_PASSED, CALL_FAILED)
        driver = self._requests.latest
        driver.ok = ok or driver.ok
        return Kind(driver, first)

    def raised(
        self, step: CallFunction, session: ScriptSession, user: User, error: BaseException
    ) -> None:
        self._run.tell_credentials(self.credentials_of(session))
        user.problem = failure_of(error, step.place).at(traceback=traceback_of(error))

    def request_ended(self, block: Block, error: BaseException | None, *, has_waited: bool) -> None:
        done = self._timed(block)
        if error is not None:
            self._run.tell_credentials(self.credentials_of(block.session))
            done.error = failure_of(error, block.name)
        self._report(block.name, done, block.began)

    def group_ended(self, block: Block, error: BaseException | None) -> None:
        if error is None:
            self._report(block.name, self._timed(block), block.began)

    def record(self, session: ScriptSession, name: str, value: float) -> None:
        number = self.context.observer.record(name, value)
        facts = {"metric": name, "number": f"{number:.15g}"}
        self._report(line_of(sys._getframe()), Done("step.metric", facts))

    def warn(self, warning: Problem) -> None:
        self._warnings.setdefault(warning.code, warning)

    def show(self, line: str) -> None:
        """Report a line that a script has printed."""
        runner, place = running(), line_of(sys._getframe())
        self._printed += 1
        if runner is None or not place or self._printed > MAX_PRINTED:
            logging.getLogger("signallab").info("%s", line)
            return
        self._run.tell_credentials(self.credentials_of(self.session_of(runner.user)))
        self._report(place, Done("step.log", {"message": cut(line, MAX_LOG_LINE)}))

    def _end_step(self, user: User) -> None:
        assert user.tracer is not None
        while self._warnings:
            user.tracer.warn(self._warnings.popitem()[1])

    def _timed(self, block: Block) -> Done:
        return Done("step.timed", {"ms": round((block.ended - block.began) * 1000, 3)})

    def _report(self, name: str, done: Done, began: float | None = None) -> None:
        step = Step(self._run, Node(id=name or "script"), Branch(), Scope({}))
        step.began = began or step.began
        step.end(done)


class _Printer(io.TextIOBase):
    """Stands in for stdout, which nobody would see."""

    def __init__(self, scripts: TracedScripts) -> None:
        self._scripts = scripts
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, rest = (self._unfinished + text.encode(errors="replace").decode()).split("\n")
        self._unfinished = rest[:MAX_LOG_LINE]
        for line in lines:
            self._scripts.show(line)
        return len(text)


SCRIPTS = TracedScripts
