"""OSC over TCP: a connection to a device, and a port that takes connections."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from typing import Any, cast

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Problem, problem
from signallab.protocols.osc.codec import BUNDLE, stream_framer
from signallab.protocols.osc.parts import Transport
from signallab.settings.engine import EngineOptions
from workers.engine.inbox import Inbox, Received
from workers.network.routes import bound_socket, find_route, transport_errors

#: For connecting, and for a device that has stopped reading.
TIMEOUT_S = 10
MAX_CLIENTS = 1000


class Framing:
    """One connection's framing. A peer with the other one is named, or it would seem silent."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._framer = stream_framer(transport)
        self._has_begun = self._has_written = False

    def wrap(self, packet: bytes) -> bytes:
        """The packet as it goes on the wire."""
        framed = self._framer.wrap(packet)
        is_first, self._has_written = not self._has_written, True
        # liblo 0.31 does not recognise SLIP in a stream that opens with END and then a bundle.
        # That END only flushes line noise, of which a new connection has none.
        if is_first and self._transport == "tcp-slip" and packet.startswith(BUNDLE):
            return framed[1:]
        return framed

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The packets that `data` completes. After a LabError nothing more can be read."""
        if not self._has_begun:
            self._has_begun = True
            # A length begins with a zero, since it is below 16 MiB, and SLIP never does.
            theirs = "tcp-length" if data.startswith(b"\0") else "tcp-slip"
            if theirs != self._transport:
                raise LabError("osc.other_framing", ours=self._transport, theirs=theirs)
        return self._framer.feed(data)


class _Stream(asyncio.Protocol):
    """Hands over each packet that arrives, and says why the stream cannot be read."""

    transport: asyncio.Transport

    def __init__(
        self, framing: Transport, take: Callable[[Received], None], fail: Callable[[Problem], None]
    ) -> None:
        self._framing = Framing(framing)
        self._take = take
        self._fail = fail

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self._peer = str(Address.of(peer)) if peer else ""

    def data_received(self, data: bytes) -> None:
        try:
            for packet in self._framing.feed(data):
                self._take(Received(self._peer, packet))
        except LabError as error:
            self._fail(error.problem)
            self.transport.abort()


class OscConnection(_Stream):
    """A connection to a device. What the device sends goes to `inbox`."""

    def __init__(self, target: Address, framing: Transport) -> None:
        self.inbox = Inbox(str(target))
        super().__init__(framing, self.inbox.put, self.inbox.end)
        self._written = asyncio.Event()
        self._written.set()
        self._error: Exception | None = None

    @property
    def is_open(self) -> bool:
        return not self.transport.is_closing()

    async def send(self, packet: bytes) -> None:
        """Return once the system has the whole packet, so that a close cannot lose it."""
        with transport_errors(self.inbox.source):
            if not self.is_open:
                raise ConnectionResetError
            self.transport.write(self._framing.wrap(packet))
            await asyncio.sleep(0)  # uvloop may write only at the end of its turn.
            async with asyncio.timeout(TIMEOUT_S):
                await self._written.wait()
            if self._error:
                raise self._error

    def close(self) -> None:
        self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(0)

    def connection_lost(self, error: Exception | None) -> None:
        self._error = error
        self._written.set()
        self.inbox.end(self.inbox.ended or problem("transport.reset", target=self.inbox.source))

    def pause_writing(self) -> None:
        self._written.clear()

    def resume_writing(self) -> None:
        self._written.set()


async def connect(target: Address, framing: Transport, options: EngineOptions) -> OscConnection:
    """Open a connection to a device within the target fence."""
    route = await find_route(target, options)
    with transport_errors(target):
        async with asyncio.timeout(TIMEOUT_S):
            return (await route.connect(lambda: OscConnection(target, framing)))[1]


class StreamPort:
    """A TCP port that hands over each packet of any client, until it is closed."""

    def __init__(
        self,
        bind: Address,
        framing: Transport,
        take: Callable[[Received], None],
        fail: Callable[[Problem], None],
    ) -> None:
        self._socket = bound_socket(bind, socket.SOCK_STREAM)
        self.local = Address.of(self._socket.getsockname())
        self.clients: set[asyncio.Transport] = set()
        self._accept = lambda: _Client(self, framing, take, fail)

    async def open(self) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._accept, sock=self._socket)

    def close(self) -> None:
        self._server.close()
        for client in list(self.clients):
            client.close()


class _Client(_Stream):
    def __init__(self, port: StreamPort, *reading: Any) -> None:
        super().__init__(*reading)
        self._clients = port.clients

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._clients) < MAX_CLIENTS:
            self._clients.add(self.transport)
        else:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._clients.discard(self.transport)
