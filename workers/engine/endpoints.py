"""The places that users connect to."""

import asyncio

from msgspec import Struct, msgpack

from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Path, Problem
from workers.engine.answers import Answer, failure_of
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.outcomes import NOT_SENT
from workers.engine.resources import check_source, note_exhaustion
from workers.engine.system import clock
from workers.engine.user import User
from workers.network.routes import NetworkRoute, find_route
from workers.network.tls import tls_context

#: For connecting before a load starts. Later, a user connects when it first sends.
CONNECTING_S = 3
#: A new connection looks its name up again after this long, and sooner if one has failed.
_TRUSTED_S, _TRUSTED_AFTER_FAILURE_S = 10, 1
#: It waits only this long for the resolver, and else takes the addresses that are known.
_LOOKUP_PATIENCE_S = 0.2


class Endpoint:
    """A place that users connect to. Get one with `Context.shared`, so that steps share it."""

    #: The node's field that names it, for errors.
    field: Path = ()
    is_udp = False
    #: Whether a user's parallel parts all use its one connection, rather than one each.
    is_shared = False

    def __init__(self, context: Context, target: object) -> None:
        self.context = context
        self.observer = context.observer
        #: How errors name it.
        self.target = str(target)

    async def prepare(self) -> None:
        """Resolve within the fence, sending nothing. Only for endpoints known at a load's start."""

    async def connect(self, user: User) -> Channel:
        """A channel for this user. Raises OSError or LabError."""
        raise NotImplementedError

    def destinations(self) -> list[Address]:
        """Where a request goes, once a user has connected."""
        raise NotImplementedError

    async def settle(self) -> None:
        """Called once the first connections are open, before the load starts."""

    async def try_to_connect(self, user: User) -> Channel | Answer:
        """A new channel, or the answer that says why there is none."""
        try:
            return await self.connect(user)
        except (OSError, LabError) as error:
            return self.failure(error)

    def failure(self, error: Exception) -> Answer:
        """The answer that stands for an error in connecting."""
        answer = failure_of(error, self.target)
        if note_exhaustion(error, self.observer):
            answer.outcome = NOT_SENT
        return answer


class StreamEndpoint(Endpoint):
    """A server that is reached over TCP, with TLS if it is `secure`."""

    def __init__(
        self,
        context: Context,
        address: Address,
        *,
        secure: bool = False,
        tls: Tls | None = None,
        alpn: tuple[str, ...] = (),
        connect_to: str = "",
    ) -> None:
        super().__init__(context, address)
        self.address = address
        self._secure, self._tls, self._alpn, self._connect_to = secure, tls, alpn, connect_to
        self._route: NetworkRoute | None = None
        #: When the name was last looked up, how long that holds, and the lookup under way.
        self._looked_up_at = 0.0
        self._trusted_s: float = _TRUSTED_S
        self._lookup: asyncio.Task[None] | None = None
        self._refusal: Problem | None = None
        if secure:  # The first context is slow to build, which must not use up a time-out.
            tls_context(tls, alpn)

    async def prepare(self) -> None:
        await self.route()

    def destinations(self) -> list[Address]:
        return self._route.addresses[:1] if self._route else []

    async def route(self) -> NetworkRoute:
        """Where a new connection goes. It raises if the name leads outside the fence by now."""
        if self._route is None:
            route = await self.find_route()
            if self._route is None:
                self._route, self._looked_up_at = route, clock()
        elif self._lookup or clock() > self._looked_up_at + self._trusted_s:
            self._lookup = self._lookup or self.context.tasks.start("resolve", self._look_again())
            await asyncio.wait([self._lookup], timeout=_LOOKUP_PATIENCE_S)
        if self._refusal:
            raise LabError(self._refusal)
        return self._route

    async def find_route(self) -> NetworkRoute:
        """Look the name up now."""
        route = await find_route(
            self.address,
            self.context.options,
            secure=self._secure,
            tls=self._tls,
            alpn=self._alpn,
            connect_to=self.first_hop(),
            load=self.context.is_of_load,
        )
        route.addresses = check_source(route.addresses)
        return route

    def first_hop(self) -> str:
        """What to connect to in place of its address, if anything."""
        return self._connect_to

    def failure(self, error: Exception) -> Answer:
        """The name may have other addresses by the next try."""
        self._trusted_s = _TRUSTED_AFTER_FAILURE_S if self.context.plan else 0
        return super().failure(error)

    async def _look_again(self) -> None:
        """The old addresses stay if there is no answer: a resolver's outage is not the target's."""
        assert self._route
        try:
            route, self._refusal = await self.find_route(), None
            self._route.addresses = route.addresses
        except LabError as error:
            if error.code.startswith("target."):
                self._refusal = error.problem
        finally:
            self._lookup, self._looked_up_at, self._trusted_s = None, clock(), _TRUSTED_S


def packed(options: Struct | None) -> bytes:
    """Options such as `tls` in a form that can be an argument of `Context.shared`."""
    return msgpack.encode(options)


def unpacked_tls(tls: bytes) -> Tls | None:
    """The TLS options that `packed` was given."""
    options: Tls | None = msgpack.decode(tls, type=Tls | None)
    return options
