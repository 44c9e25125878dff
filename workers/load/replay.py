"""The program of a load that replays an access log. Each route is a step."""

from typing import Any

from msgspec.structs import replace

from signallab.documents.load_shapes import Replay
from signallab.documents.logs.declared import LogFile, RequestKind
from signallab.documents.logs.reading import is_sendable
from signallab.errors import LabError
from workers.engine.driver import Driver
from workers.engine.user import Operation
from workers.load.pacer import Pacer
from workers.load.program import LoadCompiler
from workers.load.users import TakeTurn


class NextRequest(Operation):
    """Makes the logged request whose turn the user has taken, and leads to what sends it.

    `kinds` has the driver and the first operation of each kind of request.
    """

    def __init__(self, log: LogFile, kinds: list[tuple[Driver, Operation]]) -> None:
        Operation.__init__(self)
        self._name = log.name
        self._requests = log.requests()
        self._kinds: list[tuple[Any, Any, Operation]] = [
            (driver, driver.fixed, first) for driver, first in kinds
        ]

    def run(self, user: Any) -> Operation | None:
        """A hot path. The target is never read as a URL or a template, so it goes out as it was
        logged, and to the node's server alone."""
        try:
            row: tuple[int, str] = self._requests[user.scope.counter - 1]
            kind, text = row
            driver, steady, first = self._kinds[kind]
            is_whole = is_sendable(text)
        except (ValueError, TypeError, IndexError):
            is_whole = None
        if not is_whole:  # A lab host's client may have packed the rows itself.
            raise LabError("table.damaged", path=self._name)
        own = steady or driver.build(user)
        request, target = own.source.copy(own.source.headers), text.encode()
        request.target = target if request.target == b"/" else _below(request.target, target)
        driver.fixed = driver.signed(own.endpoint, request, user)  # `first` takes it at once.
        return first


def _below(base: bytes, target: bytes) -> bytes:
    """The base's path comes first, unless the target has it already, and its query last."""
    prefix, _, query = base.partition(b"?")
    prefix = prefix.rstrip(b"/")
    if not (target.partition(b"?")[0] + b"/").startswith(prefix + b"/"):
        target = prefix + target
    return target + (b"&" if b"?" in target else b"?") + query if query else target


class ReplayCompiler(LoadCompiler):
    """Each kind of request has a driver of its own, and all share the node's connections."""

    def program(self, pacer: Pacer) -> TakeTurn:
        profile = self.context.plan.load.profile
        assert isinstance(profile, Replay)
        for warning in profile.file.warnings():
            self.recorder.warn(warning)
        turn, kinds = TakeTurn(pacer, is_plain_load=True), []
        for kind in profile.file.kinds:
            driver = self._driver_for(kind)
            self.recorder.series(kind.route, is_timed=True)
            kinds.append((driver, self.request(driver, [], turn, turn)))
        del self.logins[1:]  # They share their token, so one of them asks for it.
        turn.then = NextRequest(profile.file, kinds)
        return turn

    def _driver_for(self, kind: RequestKind) -> Driver:
        node: Any = self.context.plan.node
        request = replace(node.request, method=kind.method)
        driver = self.driver(replace(node, id=kind.route, request=request))
        if kind.status and not (driver.expect and driver.expect.status):
            driver.ok |= {kind.status}
        return driver
