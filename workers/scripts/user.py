"""The `user` that a script is given. `signallab.User` describes it."""

import math
import random
import sys
from collections.abc import Awaitable, Iterator, MutableMapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from signallab.errors import LabError
from signallab.text import cut
from workers.engine.user import Operation, User
from workers.scripts.http import ScriptHttp
from workers.scripts.modules import line_of
from workers.scripts.requests import timeout_ms
from workers.scripts.runner import BLOCK, CALL_PASSED, ScriptCall
from workers.scripts.session import ScriptSession
from workers.scripts.side_by_side import Gather
from workers.scripts.timing import Block

if TYPE_CHECKING:
    from signallab.scripts import user as public
    from workers.scripts import clients

MAX_GATHERED = 1000


class Explained(dict[str, Any]):
    """A dict whose KeyError says what to do."""

    def __init__(self, values: Any, code: str) -> None:
        super().__init__(values)
        self._code = code

    def __missing__(self, name: str) -> Any:
        raise _Missing(self._code, name=cut(str(name), 60))


class _Missing(LabError, KeyError):
    pass


_NO_ROW = Explained({}, "script.no_row")


class ScriptUser:
    """See `signallab.User`. A script may add attributes of its own."""

    def __init__(self, session: ScriptSession) -> None:
        self._session = session
        self.number = session.root.number
        self.params = session.scripts.params
        self.http = ScriptHttp(session, session.scripts.kinds, session.scripts.base_url)

    @property
    def pass_number(self) -> int:
        return self._session.root.scope.pass_number

    @property
    def row(self) -> Any:
        return self._session.root.scope.variables.get(self._session.scripts.table, _NO_ROW)

    @cached_property
    def vars(self) -> MutableMapping[str, Any]:
        return _Variables(self._session)

    @cached_property
    def random(self) -> random.Random:
        return _Random(self._session)

    @cached_property
    def ws(self) -> "clients.ScriptWs":
        from workers.scripts import clients

        return clients.ScriptWs(self._session)

    @cached_property
    def grpc(self) -> "clients.ScriptGrpc":
        from workers.scripts import clients

        return clients.ScriptGrpc(self._session)

    @cached_property
    def mqtt(self) -> "clients.ScriptMqtt":
        from workers.scripts import clients

        return clients.ScriptMqtt(self._session)

    def secret(self, name: str) -> str:
        secrets = self._session.root.scope.secrets
        if name not in secrets:
            raise LabError("script.secret_unnamed", name=cut(str(name), 60))
        return secrets[name]

    def sleep(self, seconds: float) -> Any:
        if not 0 <= seconds < math.inf:
            raise LabError("node.range", field="seconds", min=0, max="∞", value=str(seconds))
        return _Sleep(self._session, seconds)

    def gather(self, *work: Awaitable[Any], limit: int = 6) -> Any:
        if not 1 <= limit <= MAX_GATHERED:
            raise LabError("node.range", field="limit", min=1, max=MAX_GATHERED, value=limit)
        return Gather(self._session, line_of(sys._getframe()), work, limit)

    def timed(self, name: str, *, timeout: float | None = None) -> Block:
        scripts = self._session.scripts
        timeout_s = timeout_ms(timeout, scripts.defaults.timeout_ms) / 1000
        return Block(self._session, scripts.kinds.step_name(name), timeout_s)

    def record(self, name: str, value: float) -> None:
        self._session.scripts.record(self._session, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def as_public(self) -> "public.User":
            """Makes mypy check that this class implements `signallab.User`."""
            return self


class _Sleep(ScriptCall):
    def __init__(self, session: ScriptSession, seconds: float) -> None:
        super().__init__(session, line_of(sys._getframe()))
        self._seconds = seconds
        if (block := BLOCK.get()) is not None:
            block.become_group()

    def begin(self, user: User) -> Operation | None:
        scripts = self.session.scripts
        self.session.slept_s += self._seconds
        scripts.pause(user)
        scripts.context.sleepers.sleep(user, self._seconds)
        return _Asleep(CALL_PASSED, None, self.step)

    def result(self, user: User, has_passed: bool) -> None:
        user.scope.let_time_pass()
        if user.is_dismissed:
            user.runner.dismiss()

    def cut_short(self, user: User) -> None:
        self.session.scripts.context.sleepers.wake_early(lambda each: each is user)


class _Asleep(Operation):
    def run(self, user: User) -> Operation | None:
        return None


class _Random(random.Random):
    """A `Random` that draws from the user's seeded stream, as templates do."""

    def __new__(cls, _: ScriptSession) -> "_Random":
        return super().__new__(cls, 0)  # type: ignore[call-arg]

    def __init__(self, session: ScriptSession) -> None:
        self._session = session
        self.gauss_next = None

    def random(self) -> float:
        return (self._session.user.scope.draw() >> 11) * 2**-53

    def getrandbits(self, k: int, /) -> int:
        draw, bits = self._session.user.scope.draw, 0
        for _ in range(0, k, 64):
            bits = bits << 64 | draw()
        return bits >> (-k % 64)


class _Variables(MutableMapping[str, Any]):
    """`user.vars`. Templates and results read them, so values must fit into JSON."""

    def __init__(self, session: ScriptSession) -> None:
        self._session = session

    def __getitem__(self, name: str) -> Any:
        return self._session.user.scope.variables[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._session.user.keep(str(name), msgspec.to_builtins(value, str_keys=True))

    def __delitem__(self, name: str) -> None:
        del self._session.user.scope.variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._session.user.scope.variables)

    def __len__(self) -> int:
        return len(self._session.user.scope.variables)
