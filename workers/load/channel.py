"""What carries requests: one connection of one protocol, which knows nothing of users."""

import asyncio
import socket
from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol, TypeVar

from signallab.network.addresses import Address
from workers.load.answers import RESET, SENT, Answer, BodySink
from workers.load.recorder import Recorder
from workers.protocols.network import Route, family_of


class Waiter(Protocol):
    """Whoever awaits the end of a request."""

    #: Call it exactly once for a request, and never from within `Channel.send`.
    resume: Callable[[Any], object]

    def body_sink(self, answer: Answer) -> BodySink:
        """What takes this answer's body, if it comes in pieces."""


class Channel(asyncio.Protocol):
    """Carries one request at a time. One that carries many overrides `send`, `abandon` and
    `release`, and keeps its own table of waiters."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        #: False once it can take no further request. Its user then asks for a new one.
        self.is_open = False
        self.waiter: Waiter | None = None
        self.transport: asyncio.Transport
        self.write: Callable[[bytes], object]
        self._is_congested = False

    def send(self, message: Any, waiter: Waiter) -> Answer | None:
        """Begin a request. If it has ended already, return its answer instead of resuming."""
        self.waiter = waiter
        self.write(message)
        return None

    def send_one_way(self, data: bytes, waiter: Waiter) -> Answer | None:
        """For a message that awaits no answer. It waits only while the peer is not reading."""
        self.write(data)
        if not self._is_congested:
            return Answer(SENT)
        self.waiter = waiter
        return None

    def abandon(self, waiter: Waiter) -> None:
        """The request has timed out. Its late answer must never count for another one."""
        self.waiter = None
        self.close()

    def answer_so_far(self) -> Answer | None:
        """The answer under way, if its body has begun to come in pieces."""
        return None

    def release(self) -> None:
        """Its user is done with it: part in the protocol's own way."""
        self.waiter = None
        if self.is_open:
            self.is_open = False
            self.transport.close()

    def close(self) -> None:
        self.is_open = False
        self.transport.abort()

    def deliver(self, answer: Answer) -> None:
        """End the request under way, if there is one."""
        waiter, self.waiter = self.waiter, None
        if waiter:
            waiter.resume(answer)

    def fail(self, answer: Answer) -> None:
        """Give up the connection, and with it the request under way."""
        self.close()
        self.deliver(answer)

    def take_over(self, transport: asyncio.BaseTransport) -> None:
        """Go on where a library has finished its handshake."""
        transport.set_protocol(self)
        self.connection_made(transport)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.write = transport.write
        self.is_open = not transport.is_closing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        self.deliver(Answer(RESET))

    def eof_received(self) -> None:
        """`connection_lost` comes a turn of the loop later, when a request may be on its way."""
        self.connection_lost(None)

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self.drained()

    def drained(self) -> None:
        """The peer is reading again. A channel that sends one way delivers `SENT` here."""


C = TypeVar("C", bound=Channel)


async def open_channel(route: Route, make: Callable[[], C], recorder: Recorder) -> C:
    """Connect along a route, and record how long connecting and the TLS handshake took."""
    own = await open_socket(route, recorder)
    began = perf_counter()
    _, channel = await asyncio.get_running_loop().create_connection(
        make, sock=own, ssl=route.context, server_hostname=route.server_name
    )
    if route.context:
        recorder.measure("tls", perf_counter() - began)
    return channel


async def open_socket(route: Route, recorder: Recorder) -> socket.socket:
    """A TCP socket that is connected to one of the route's addresses."""

    async def connect(address: Address) -> socket.socket:
        own = socket.socket(family_of(address), socket.SOCK_STREAM)
        try:
            own.setblocking(False)
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            began = perf_counter()
            await asyncio.get_running_loop().sock_connect(own, address)
        except BaseException:
            own.close()
            raise
        recorder.connected(perf_counter() - began)
        return own

    return await route.attempt(connect)
