"""Checks and extracts under load.

`workers.checks` decides them. The shortcuts here only ever confirm that the usual case holds,
without decoding an answer's headers or all of its body, and leave every other case to it.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from time import perf_counter
from typing import Any

import msgspec

from signallab.documents.rendering import renderer, varying_texts
from signallab.errors import LabError, located
from signallab.experiments import nodes
from signallab.problems import Problem
from signallab.templating import Parts, Scope, parse_path
from workers import checks
from workers.load.answers import UNEXPECTED, Answer
from workers.load.driver import Driver
from workers.load.recorder import Recorder
from workers.load.setting import Setting
from workers.load.steps.request import Check, Latest
from workers.load.user import User, Waiting
from workers.protocols.http.bodies import MAX_BODY
from workers.protocols.http.cookies import CookieJar

#: Whole numbers below this are kept as they are.
_SMALL = 10**18
_is_plain_key = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def reads_body(node: nodes.Node) -> bool:
    """Whether this check needs the answer's body to be kept."""
    if isinstance(node, nodes.Extract):
        return node.source not in ("status", "header", "cookie")
    return isinstance(node, nodes.AssertBody)


def compile_check(node: nodes.Node, setting: Setting) -> Check:
    """For an extract or any assert."""
    render = renderer(node, setting.scope(node_id=node.id), setting.varies)

    def decide(user: User, driver: Driver[Any], answer: Answer, took_s: float) -> None:
        try:
            ready = render(user.scope)
            if isinstance(ready, nodes.AssertValue):
                checks.assert_value(ready)
            elif isinstance(ready, nodes.Extract):
                response = driver.response(answer, took_s)
                value = checks.extracted(ready, response, user.state.get(CookieJar))
                user.scope.variables[ready.variable] = value
            else:
                checks.check(ready, driver.response(answer, took_s))
        except LabError as error:
            raise LabError(error.problem.at(node.id)) from None

    if varying_texts(node, setting.varies):
        return decide
    return _with_shortcut(render(setting.scope()), decide)


def _with_shortcut(node: nodes.Node, decide: Check) -> Check:
    if isinstance(node, nodes.AssertStatus):
        status = node.status

        def check_status(user: User, driver: Driver[Any], answer: Answer, took_s: float) -> None:
            if answer.outcome != status:
                decide(user, driver, answer, took_s)

        return check_status
    if isinstance(node, nodes.AssertBody) and node.contains.isascii():
        wanted = node.contains.encode()

        def check_body(user: User, driver: Driver[Any], answer: Answer, took_s: float) -> None:
            if not driver.has_plain_body(answer) or answer.body.find(wanted, 0, MAX_BODY) < 0:
                decide(user, driver, answer, took_s)

        return check_body
    if isinstance(node, nodes.Extract) and node.source == "json":
        path = parse_path(node.expr)
        if path and all(isinstance(key, str) and _is_plain_key(key) for key in path):
            return _json_shortcut(node.variable, path, decide)
    return decide


def _json_shortcut(variable: str, path: Parts, decide: Check) -> Check:
    """A decoder that knows the way to the value skips the rest without building it."""
    kind: Any = str | int | bool
    for key in reversed(path):
        kind = msgspec.defstruct("Way", [("on", kind)], rename={"on": str(key)}, gc=False)
    decode: Callable[[bytes], Any] = msgspec.json.Decoder(kind).decode
    value_of = attrgetter(".".join(["on"] * len(path)))

    def extract(user: User, driver: Driver[Any], answer: Answer, took_s: float) -> None:
        try:
            value = value_of(decode(answer.body))
        except (msgspec.DecodeError, ValueError, RecursionError):
            value = None
        if type(value) is str:
            is_plain = value.isascii()
        else:
            is_plain = value is not None and abs(value) < _SMALL
        if is_plain and answer.size <= MAX_BODY:
            user.scope.variables[variable] = value
        else:
            decide(user, driver, answer, took_s)

    return extract


class LaterCheck:
    """A check that does not directly follow its request. A failure still counts against that."""

    def __init__(self, node: nodes.Node, setting: Setting) -> None:
        self._node = node
        scope = setting.scope(node_id=node.id)
        self._render: Callable[[Scope], Any] = renderer(node, scope, setting.varies)
        self._check = compile_check(node, setting)
        self._recorder = setting.recorder

    def run(self, user: User) -> Waiting[bool]:
        yield from ()
        latest: Latest | None = user.latest
        try:
            if isinstance(self._node, nodes.AssertValue):
                with located(self._node.id):
                    checks.assert_value(self._render(user.scope))
            elif latest:
                self._check(user, latest.step.driver, latest.answer, latest.took_s)
            else:
                raise LabError("graph.needs_http", node=self._node.id)
        except LabError as error:
            return fail_pass(user, self._node.id, error.problem, self._recorder)
        return True


def fail_pass(user: User, step_id: str, problem: Problem, recorder: Recorder) -> bool:
    """Note a failure that is not a request's own. It counts against the pass's latest request.

    Before any request it counts as a failed one of its own, so that `error_rate` shows it.
    """
    at_s, latest = perf_counter() - recorder.start, user.latest
    user.outcome = UNEXPECTED
    if user.acted_at < user.pass_began:
        series = recorder.steps.get(step_id) or recorder.series(step_id, is_timed=False)
        series.fail_unsent(at_s)
        user.failed_at_once, latest = True, None
    else:
        step_id = user.step.id
        recorder.steps[step_id].fail_afterwards(user.acted_at - recorder.start)
    if latest and latest.step.id == step_id:
        driver, request, answer = latest.step.driver, latest.request, latest.answer
        recorder.evidence.failed(step_id, at_s, driver, request, answer, problem)
    else:
        recorder.evidence.failed(step_id, at_s, None, None, Answer(UNEXPECTED), problem)
    return False
