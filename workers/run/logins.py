"""In a run, a login's own requests are reported as a step."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from signallab.experiments.load_checks import token_step
from signallab.protocols.http.nodes import Http
from signallab.templating import Scope
from workers.engine.logins import LoginWatcher
from workers.engine.user import User
from workers.run.context import Step
from workers.run.trace import traced


class LoginReporter(LoginWatcher):
    """`count` counts a request against the fence. `outermost` gives a user's step of the graph."""

    def __init__(self, count: Callable[[User], None], outermost: Callable[[User], Step]) -> None:
        self._count = count
        self._outermost = outermost

    def leaving(self, asker: User) -> None:
        self._count(asker)

    def ended(
        self, driver: Any, asker: User, user: User, credentials: list[str], *, is_final: bool
    ) -> None:
        outer, request, answer = self._outermost(user), asker.request, asker.answer
        assert request is not None and answer is not None
        node = Http(id=token_step(outer.node), request=driver.node.request)
        step = Step(outer.run, node, outer.branch, Scope({}))
        sent = driver.sent_credentials(request)
        step.run.tell_credentials(credentials + [each.value for each in sent])
        if step.run.task.trace:
            entry = traced(driver, request, answer, answer.outcome)
            step.run.job.emit(replace(entry, step=node.id))
        if asker.problem is None:
            facts = {"method": "POST", "url": request.source.url, "status": answer.outcome}
            ms = answer.latency_ms
            step.report("passed", "step.http", facts | {"ms": ms}, ms=ms)
        elif is_final:
            step.report("failed", None, error=asker.problem.at(node.id), ms=answer.latency_ms)
        else:
            facts = {"attempt": 1, "attempts": 2, "ms": 0}
            step.report("retry", "step.retry", facts, error=asker.problem.at(node.id))
