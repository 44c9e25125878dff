"""UDP: datagrams that are only paced, or one socket for each reply that is awaited."""

import asyncio
import errno
import socket
import struct
from collections.abc import Sequence
from typing import Any, cast

from msgspec import msgpack

from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.documents.rendering import Field
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_bind, parse_targets
from signallab.problems import problem
from signallab.protocols.udp.nodes import Multicast, Udp
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from workers.engine import payloads
from workers.engine.answers import Answer, failure_of
from workers.engine.channel import Channel, Waiter
from workers.engine.context import Context
from workers.engine.driver import Batcher, Driver
from workers.engine.endpoints import Endpoint, packed
from workers.engine.messages import Question, Test
from workers.engine.outcomes import OK, SENT, TIMEOUT
from workers.engine.resources import check_source
from workers.engine.user import Outgoing, User
from workers.network.routes import bound_socket, family_of, resolve, transport_errors
from workers.protocols.udp.multicast import check_groups, steer
from workers.protocols.udp.segments import BatchSocket
from workers.protocols.udp.sockets import destination

#: How many given-up ports are avoided, since a late reply may still come to them.
_RETIRED = 8192
#: How long a send may wait for room in the system's buffer.
_SEND_S = 0.05
_BIND = ("reply", "bind")


class Reply(Answer):
    """A datagram that answered a request, and who sent it."""

    def __init__(self, data: bytes, peer: str) -> None:
        super().__init__(OK, data)
        self.peer = peer


class DatagramDriver(Driver):
    """What the udp and osc drivers share.

    A subclass supplies the datagram, the test of its reply, and what is kept of that.
    """

    endpoint_fields = ("target", "multicast")

    def prepare(self) -> None:
        reply = self.node.reply
        self.is_timed = reply is not None
        self.timeout_s = reply.timeout_ms / 1000 if reply else self.timeout_s

    def datagram(self, node: Any) -> bytes:
        raise NotImplementedError

    def reply_test(self, node: Any) -> Test:
        raise NotImplementedError

    def kept(self, test: Test, reply: Reply) -> dict[str, Any]:
        raise NotImplementedError

    def endpoint_for(self, node: Any) -> Endpoint:
        bind = parse_bind(node.reply.bind) if node.reply else None
        return self.context.shared(Targets, node.target, bind, packed(node.multicast))

    def message(self, node: Any) -> Question | bytes:
        if node.reply:
            return Question(self.datagram(node), self.reply_test(node))
        return self.datagram(node)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        if self.node.reply and not self.is_plain_load and isinstance(answer, Reply):
            kept = self.kept(request.message.test, answer) | {"ms": answer.latency_ms}
            user.keep(self.node.reply.variable, kept)

    def batcher(self) -> Batcher | None:
        is_one_way = isinstance(self.endpoint, Targets) and not self.node.reply
        return Sockets(cast(Targets, self.endpoint)) if is_one_way else None


class UdpDriver(DatagramDriver):
    """Builds a udp node's datagrams."""

    def datagram(self, node: Udp) -> bytes:
        return from_hex(node.hex) if node.hex else node.text.encode()

    def build_message(self, user: User) -> Any:
        """A hot path."""
        text = self.planned.text
        if len(self.varying) > 1 or not isinstance(text, Field):
            return super().build_message(user)
        data = text.render_bytes(user.scope)
        if len(data) > MAX_DATAGRAM:
            text.check(data)
        return data

    def reply_test(self, node: Udp) -> Test:
        assert node.reply
        return payload_matcher(node.reply.mode, node.reply.pattern)

    def kept(self, test: Test, reply: Reply) -> dict[str, Any]:
        return payloads.view(reply.body, reply.peer, test(reply.body))


class Targets(Endpoint):
    """A node's targets. With a `bind`, replies are awaited, and there can be only one."""

    field = ("target",)
    is_udp = True

    def __init__(
        self, context: Context, written: str, bind: Address | None, multicast: bytes
    ) -> None:
        super().__init__(context, written)
        self.addresses: list[Address] = []
        self.retired: dict[int, None] = {}
        self._written = written
        self._bind = bind
        self._multicast = msgpack.decode(multicast, type=Multicast | None)
        self._own_host = ""

    async def prepare(self) -> None:
        options = self.context.options
        found = [
            await resolve(each, options, load=bool(self.context.plan))
            for each in parse_targets(self._written)
        ]
        for address in found:
            check_source([address])
        check_groups(self._multicast, found)
        with transport_errors(found[0]):
            self.socket_for(found).close()  # A wrong interface is refused before the start.
        if self._bind:
            if len(found) > 1:
                raise LabError("load.one_target")
            with located(field=_BIND):
                self._own_host = self._checked_host(self._bind, found[0])
        self.addresses = found

    def destinations(self) -> list[Address]:
        return self.addresses

    async def connect(self, user: User) -> Channel:
        if not self.addresses:
            await self.prepare()
        for _ in range(100):
            own = self.socket_for(self.addresses)
            try:
                own.bind((self._own_host, 0))
            except OSError:
                own.close()
                raise
            if own.getsockname()[1] not in self.retired:
                return DatagramChannel(self, own)
            own.close()
        raise OSError(errno.EADDRINUSE, "every free port awaits a late reply")

    def socket_for(self, targets: list[Address]) -> socket.socket:
        """A new socket that can send to those targets that have the first one's IP version."""
        own = socket.socket(family_of(targets[0]), socket.SOCK_DGRAM)
        try:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            for target in targets if self._multicast else ():
                if family_of(target) == own.family:
                    steer(own, target, self._multicast)
        except BaseException:
            own.close()
            raise
        return own

    def _checked_host(self, bind: Address, target: Address) -> str:
        """Checked now, since under load a wrong one would look like a lack of ports."""
        if bind.port:
            self.observer.warn(problem("load.own_ports", field=_BIND))
        if bind.host in ("0.0.0.0", "::"):
            return ""
        with bound_socket(Address(bind.host, 0), socket.SOCK_DGRAM) as trial:
            destination(trial, target)
        return bind.host


class Sockets(Batcher):
    """One connected socket for each target."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._sockets: list[BatchSocket] = []

    async def open(self, connections: int) -> None:
        for target in self._targets.addresses:
            with transport_errors(target):
                own = self._targets.socket_for([target])
                self._sockets.append(BatchSocket(own))
                own.connect(target)
                # Blocking in the system is much cheaper than a poll before each send.
                limit = struct.pack("ll", 0, round(_SEND_S * 1e6))
                own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)

    def send(self, messages: Sequence[bytes]) -> list[int]:
        """A hot path. Each message goes to every target, and fails if one send does."""
        outcomes = [SENT] * len(messages)
        for own in self._sockets:
            for position, error in own.send(messages).items():
                is_stuck = isinstance(error, BlockingIOError)
                target = self._targets.target
                outcomes[position] = TIMEOUT if is_stuck else failure_of(error, target).outcome
        return outcomes

    def close(self) -> None:
        for own in self._sockets:
            own.close()


class DatagramChannel(Channel):
    """A socket on which one user awaits its replies.

    It is not connected, because a device may answer from another port than it listens on.
    """

    def __init__(self, targets: Targets, own: socket.socket) -> None:
        super().__init__(targets.observer)
        self.is_open = True
        self._targets = targets
        self._socket = own
        self._loop = asyncio.get_running_loop()
        self._test: Test | None = None
        own.setblocking(False)
        self._loop.add_reader(own.fileno(), self._read)

    def send(self, message: Question | bytes, waiter: Waiter) -> Answer | None:
        data = message if isinstance(message, bytes) else message.data
        for target in self._targets.addresses:
            try:
                self._socket.sendto(data, target)
            except OSError as error:
                return failure_of(error, target)
        if isinstance(message, bytes):
            return Answer(SENT)
        self.waiter, self._test = waiter, message.test
        return None

    def close(self) -> None:
        if self.is_open:
            self.is_open, self.waiter = False, None
            retired = self._targets.retired
            retired[self._socket.getsockname()[1]] = None
            if len(retired) > _RETIRED:
                del retired[next(iter(retired))]
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    release = close

    def _read(self) -> None:
        try:
            data, peer = self._socket.recvfrom(65_536)
        except BlockingIOError:
            return
        looks_right = self._test is not None and self._test(data) is not None
        if looks_right and self.waiter:
            self.deliver(Reply(data, str(Address.of(peer))))
        else:
            self.observer.unsolicited(is_ambiguous=looks_right)


DRIVERS = {"udp": UdpDriver}
