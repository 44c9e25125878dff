"""The places that users connect to."""

from msgspec import Struct, msgpack

from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Path
from workers.engine.answers import Answer, failure_of
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.outcomes import NOT_SENT
from workers.engine.resources import check_source, note_exhaustion
from workers.engine.user import User
from workers.network.routes import Route, find_route
from workers.network.tls import tls_context

#: For connecting before a load starts. Those who have no connection by then connect when they must.
CONNECTING_S = 3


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
        self._route: Route | None = None
        self._destinations: list[Address] = []
        if secure:  # The first context is slow to build, which must not use up a time-out.
            tls_context(tls, alpn)

    async def prepare(self) -> None:
        await self.route()

    def destinations(self) -> list[Address]:
        return self._destinations

    async def route(self) -> Route:
        if self._route is None:
            route = await find_route(
                self.address,
                self.context.options,
                secure=self._secure,
                tls=self._tls,
                alpn=self._alpn,
                connect_to=self._connect_to,
                load=self.context.plan is not None,
            )
            route.addresses = check_source(route.addresses)
            self._route, self._destinations = self._route or route, route.addresses[:1]
        return self._route

    def failure(self, error: Exception) -> Answer:
        if self.context.plan is None:
            self._route = None  # The name may have other addresses by the next try.
        return super().failure(error)


def packed(options: Struct | None) -> bytes:
    """Options such as `tls` in a form that can be an argument of `Context.shared`."""
    return msgpack.encode(options)


def unpacked_tls(tls: bytes) -> Tls | None:
    """The TLS options that `packed` was given."""
    options: Tls | None = msgpack.decode(tls, type=Tls | None)
    return options
