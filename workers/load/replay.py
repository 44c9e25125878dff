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
    """Builds the logged request that the user is to send, and leads to its operations.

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
        if not is_whole:  # Checked again, as the rows may come from a lab host's client.
            raise LabError("table.damaged", path=self._name)
        own = steady or driver.build(user)
        request, target = own.source.copy(own.source.headers), text.encode()
        request.target = target if request.target == b"/" else _below(request.target, target)
        # `first` reads it before any other user can run.
        driver.fixed = driver.signed(own.endpoint, request, user)
        return first


def _below(base: bytes, target: bytes) -> bytes:
    """The target under the base's path, unless it is there already, with the base's query added."""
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
        del self.logins[1:]  # All routes share one token, so only one login fetches it.
        turn.then = NextRequest(profile.file, kinds)
        return turn

    def _driver_for(self, kind: RequestKind) -> Driver:
        node: Any = self.context.plan.node
        request = replace(node.request, method=kind.method)
        driver = self.driver(replace(node, id=kind.route, request=request))
        if kind.status and not (driver.expect and driver.expect.status):
            driver.ok |= {kind.status}
        return driver
