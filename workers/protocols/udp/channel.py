"""Carries datagrams, and finds the reply among what comes back."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from msgspec import Struct

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.problems import Problem
from workers.engine.answers import Answer, failure_of
from workers.engine.channel import Channel, Waiter
from workers.engine.context import Context
from workers.engine.inbox import Inbox, Received, Test
from workers.engine.outcomes import FAILED, OK, SENT
from workers.engine.system import receive_from
from workers.engine.user import User
from workers.protocols.udp.multicast import SocketOption
from workers.protocols.udp.sockets import destination

#: How long to wait for room in the system's buffer before the next try.
_FULL_S = 0.001


class RunPort(Protocol):
    """The port at which a run's step awaits its reply. Waits on the same port get the rest."""

    def socket_for(self, target: Address) -> socket.socket:
        """The socket that the step's datagrams leave from."""

    def expect(self, user: User, query: "PacketQuery", inbox: Inbox | None) -> None:
        """Await the reply in `inbox` or the port's own, and resume the user with a `RunReply`."""


class PacketQuery(Struct, gc=False):
    """A packet that awaits a reply. A packet that awaits none is passed as plain bytes."""

    data: bytes
    test: Test
    #: None under load, where the channel itself looks for the reply.
    run_port: RunPort | None


def data_of(message: PacketQuery | bytes) -> bytes:
    """The packet that a message carries."""
    return message if isinstance(message, bytes) else message.data


class Sent(Answer):
    """The result of sending a packet to each target. The first failure, if any, is its outcome."""

    def __init__(self, length: int, targets: Sequence[Address] = ()) -> None:
        Answer.__init__(self, SENT)
        self.length = length
        self.targets = targets
        self.failures: dict[int, Answer] = {}

    def fail(self, position: int, error: Exception) -> None:
        failure = self.failures[position] = failure_of(error, self.targets[position])
        if self.outcome == SENT:
            self.outcome, self.error = failure.outcome, failure.error


class PacketReply(Answer):
    """The packet that answered a query under load, and what the node's variable holds of it."""

    def __init__(self, packet: Received, value: dict[str, Any]) -> None:
        Answer.__init__(self, OK, packet.data)
        self.ended = packet.at
        self.value = value


class RunReply(Answer):
    """How the wait at a `RunPort` has ended: with the facts for the step's event, or an error."""

    def __init__(self, facts: dict[str, Any], error: Problem | None = None) -> None:
        Answer.__init__(self, FAILED if error else OK, error=error)
        self.facts = facts


class PacketChannel(Channel):
    """A channel on which the next matching packet answers a query."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.observer)
        self._test: Test | None = None

    def expect(self, query: PacketQuery, waiter: Waiter, inbox: Inbox | None = None) -> None:
        if query.run_port:
            query.run_port.expect(cast(User, waiter), query, inbox)
        else:
            self.waiter, self._test = waiter, query.test

    def packets_received(self, packets: Sequence[Received]) -> None:
        """Take the packets of one read.

        Only one can be a reply, as the next query is not yet sent.
        """
        reply = None
        for packet in packets:
            match = self._test(packet) if self._test else None
            if match and self.waiter and reply is None:
                reply = PacketReply(packet, match.value)
            else:
                self.observer.unsolicited(is_ambiguous=match is not None)
        if reply:
            self.deliver(reply)


class DatagramChannel(PacketChannel):
    """Sends each datagram to all the targets, from sockets that it does not own.

    They are not connected, because a device may answer from another port than it listens on.
    """

    def __init__(
        self,
        context: Context,
        targets: list[Address],
        steering: dict[Address, list[SocketOption]],
        socket_for: Callable[[Address], socket.socket],
    ) -> None:
        super().__init__(context)
        self.is_open = True
        self._targets = targets
        self._steering = steering
        self._socket_for = socket_for
        self._routes: dict[Address, tuple[socket.socket, tuple[Any, ...]]] = {}
        self._next_try: asyncio.Handle | None = None

    def send(self, message: PacketQuery | bytes, waiter: Waiter) -> Answer | None:
        return self._send(message, waiter, Sent(len(data_of(message)), self._targets), 0)

    def close(self) -> None:
        self.is_open, self.waiter = False, None
        if self._next_try:
            self._next_try.cancel()

    def release(self) -> None:
        self.close()

    def _send(
        self, message: PacketQuery | bytes, waiter: Waiter, sent: Sent, first: int
    ) -> Sent | None:
        for position in range(first, len(self._targets)):
            try:
                self._send_to(data_of(message), self._targets[position])
            except BlockingIOError:
                self._next_try = asyncio.get_running_loop().call_later(
                    _FULL_S, self._send_rest, message, waiter, sent, position
                )
                return None
            except (OSError, LabError) as error:
                sent.fail(position, error)
        if isinstance(message, bytes) or sent.failures:
            return sent
        self.expect(message, waiter)
        return None

    def _send_rest(
        self, message: PacketQuery | bytes, waiter: Waiter, sent: Sent, first: int
    ) -> None:
        if self._send(message, waiter, sent, first):
            waiter.resume(sent)

    def _send_to(self, data: bytes, target: Address) -> None:
        if target not in self._routes:
            own = self._socket_for(target)
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            self._routes[target] = own, destination(own, target)
        own, address = self._routes[target]
        # Another node that shares the socket may have changed its multicast options.
        for option in self._steering[target]:
            own.setsockopt(*option)
        own.sendto(data, address)


class UserPort(DatagramChannel):
    """Under load, each user has sockets of its own, on which only its replies arrive."""

    def listen(self, sockets: list[socket.socket], retire: Callable[[socket.socket], None]) -> None:
        self._sockets, self._retire = sockets, retire
        self._loop = asyncio.get_running_loop()
        for own in sockets:
            self._loop.add_reader(own.fileno(), self._read, own)

    def close(self) -> None:
        super().close()
        while self._sockets:
            own = self._sockets.pop()
            self._loop.remove_reader(own.fileno())
            self._retire(own)

    def _read(self, own: socket.socket) -> None:
        if datagram := receive_from(own):
            data, host, port, arrived = datagram
            self.packets_received([Received(str(Address(host, port)), data, {}, arrived)])
