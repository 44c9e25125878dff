"""OSC over TCP: a connection to a device, and a port that takes connections."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Problem, problem
from signallab.protocols.osc.codec import BUNDLE, stream_framer
from signallab.protocols.osc.parts import Transport
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.endpoints import StreamEndpoint
from workers.engine.inbox import Inbox, Received
from workers.engine.outcomes import FAILED, RESET
from workers.engine.system import clock
from workers.engine.transport import Transport as Connection
from workers.engine.user import User
from workers.network.routes import bound_socket, peer_of
from workers.protocols.udp.channel import PacketChannel, PacketQuery, Sent, data_of

#: The time-out for connecting, and for writing to a device that has stopped reading.
TIMEOUT_S = 10
MAX_CLIENTS = 1000


class Framing:
    """One connection's framing. A peer that uses the other is an error, or it would seem silent."""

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


class OscDevice(StreamEndpoint):
    """A device that takes OSC over TCP. Under load each user has a connection to it, and all the
    nodes and branches of a run share one."""

    field = ("target",)

    def __init__(self, context: Context, address: Address, framing: Transport) -> None:
        super().__init__(context, address)
        self._framing = framing
        self._connecting = asyncio.Lock()
        self._shared: OscChannel | None = None

    async def connect(self, user: User) -> Channel:
        if user.tracer is None:
            return await self._open(None)
        async with self._connecting:
            if self._shared is None or not self._shared.is_open:
                await self.route()
                async with asyncio.timeout(TIMEOUT_S):
                    self._shared = await self._open(Inbox(self.target))
        user.tracer.sending()  # Connecting is no part of the wait for a reply.
        return self._shared

    async def _open(self, inbox: Inbox | None) -> "OscChannel":
        make = partial(OscChannel, self.context, self.address, self._framing, inbox)
        return await open_channel(await self.route(), make, self.context)


class OscChannel(PacketChannel):
    """A connection to a device. One that a run shares puts what the device sends into `inbox`."""

    def __init__(
        self, context: Context, target: Address, framing: Transport, inbox: Inbox | None
    ) -> None:
        super().__init__(context)
        self._target = target
        self._framing = Framing(framing)
        self._inbox = inbox
        #: Senders that wait until their packet is written, so that closing cannot lose it.
        self._writing: dict[Waiter, Sent] = {}

    def connection_made(self, transport: Connection) -> None:
        super().connection_made(transport)
        self._peer = transport.ends()[1] or str(self._target)

    def send(self, message: PacketQuery | bytes, waiter: Waiter) -> Answer | None:
        self.transport.write(self._framing.wrap(data_of(message)))
        if isinstance(message, PacketQuery):
            self.expect(message, waiter, self._inbox)
            return None
        sent = Sent(len(message), [self._target])
        if not self.transport.has_unsent():
            return self._written(sent)
        self._writing[waiter] = sent
        return None

    def abandon(self, waiter: Waiter) -> None:
        self._writing.pop(waiter, None)
        super().abandon(waiter)

    def release(self) -> None:
        if self._inbox is None:  # A shared one closes with its context.
            super().release()

    def resume_writing(self) -> None:
        written, self._writing = self._writing, {}
        for waiter, sent in written.items():
            waiter.resume(self._written(sent))

    def data_received(self, data: bytes) -> None:
        # A run's waits compare arrival times with `clock`, not with the kernel's timestamps.
        at, packets = self.arrived() if self._inbox is None else clock(), []
        try:
            for packet in self._framing.feed(data):
                packets.append(Received(self._peer, packet, {}, at))
        except LabError as error:
            self._take(packets)
            self._end(Answer(FAILED, error=error.problem), error.problem)
        else:
            self._take(packets)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(Answer(RESET), problem("transport.reset", target=str(self._target)))

    def _written(self, sent: Sent) -> Sent:
        if self.transport.write_error:
            sent.fail(0, self.transport.write_error)
        return sent

    def _take(self, packets: list[Received]) -> None:
        if self._inbox is None:
            self.packets_received(packets)
            return
        for packet in packets:
            self._inbox.put(packet)

    def _end(self, failure: Answer, reason: Problem) -> None:
        if self._inbox and not self._inbox.ended:
            self._inbox.end(reason)
        self.fail(failure)
        for sent in self._writing.values():
            sent.outcome, sent.error = failure.outcome, failure.error
        self.resume_writing()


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
        self._accept = lambda: _PacketReceiver(self.clients, framing, take, fail)

    async def open(self) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._accept, sock=self._socket)

    def close(self) -> None:
        self._server.close()
        for client in list(self.clients):
            client.close()


class _PacketReceiver(asyncio.Protocol):
    """Hands over each packet that arrives, and says why the stream cannot be read."""

    def __init__(
        self,
        clients: set[asyncio.Transport],
        framing: Transport,
        take: Callable[[Received], None],
        fail: Callable[[Problem], None],
    ) -> None:
        self._clients = clients
        self._framing = Framing(framing)
        self._take = take
        self._fail = fail

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peer = peer_of(transport)
        if len(self._clients) < MAX_CLIENTS:
            self._clients.add(self._transport)
        else:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        try:
            for packet in self._framing.feed(data):
                self._take(Received(self._peer, packet))
        except LabError as error:
            self._fail(error.problem)
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._clients.discard(self._transport)
