"""Where a node's datagrams go, and the sockets that they leave from."""

import errno
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack

from msgspec import msgpack

from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_targets
from signallab.problems import problem
from signallab.protocols.udp.nodes import Multicast
from workers.engine.answers import failure_of
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.driver import Batcher
from workers.engine.endpoints import Endpoint
from workers.engine.outcomes import SENT, TIMEOUT
from workers.engine.resources import check_source
from workers.engine.system import stamp_arrivals
from workers.engine.user import User
from workers.network.routes import bound_socket, family_of, resolve, transport_errors
from workers.protocols.udp.channel import DatagramChannel, UserPort
from workers.protocols.udp.multicast import SocketOption, steering_of
from workers.protocols.udp.segments import BatchSocket
from workers.protocols.udp.sockets import destination

MAX_TARGETS = 1024
#: How many closed ports are not used again, since a late reply may still come to them.
_RETIRED = 8192
#: How long a batch may wait for room in the system's buffer.
_SEND_S = 0.05
_BIND = ("reply", "bind")


class Targets(Endpoint):
    """A node's targets. They are looked up once, so that no lookup delays a later send.

    A node that runs once has a `source`, which gives its sockets. Under load each user gets a port,
    on the host of `bind` if replies are awaited.
    """

    field = ("target",)
    is_udp = True

    def __init__(
        self,
        context: Context,
        written: str,
        multicast: bytes,
        bind: Address | None,
        source: Callable[[Address], socket.socket] | None,
    ) -> None:
        super().__init__(context, written)
        self.addresses: list[Address] = []
        self.steering: dict[Address, list[SocketOption]] = {}
        self._multicast = msgpack.decode(multicast, type=Multicast | None)
        self._bind = bind
        self._source = source
        self._own_host = ""
        self._retired: dict[int, None] = {}

    async def prepare(self) -> None:
        """Resolve all targets first, so that one outside the fence stops the whole send."""
        named, is_load = parse_targets(self.target), self.context.plan is not None
        if len(named) > MAX_TARGETS and not is_load:
            raise LabError("udp.too_many_targets", max=MAX_TARGETS)
        found = [await resolve(each, self.context.options, load=is_load) for each in named]
        with transport_errors(found[0]):
            self.steering = steering_of(found, self._multicast)
        if is_load:
            self._check_for_load(found)
        self.addresses = found

    def destinations(self) -> list[Address]:
        return self.addresses

    async def connect(self, user: User) -> Channel:
        if not self.addresses:
            await self.prepare()
        if self._source:
            assert user.tracer
            user.tracer.sending()  # The lookup is no part of the wait for a reply.
            return DatagramChannel(self.context, self.addresses, self.steering, self._source)
        with ExitStack() as opened:
            families = set(map(family_of, self.addresses))
            sockets = {each: opened.enter_context(self._unused_port(each)) for each in families}
            opened.pop_all()
        port = UserPort(
            self.context, self.addresses, self.steering, lambda to: sockets[family_of(to)]
        )
        port.listen(list(sockets.values()), self._retire)
        return port

    def _check_for_load(self, found: list[Address]) -> None:
        """Check the addresses now, since under load a wrong one would look like a lack of ports."""
        for address in found:
            check_source([address])
        if self._bind is None:
            return
        if len(found) > 1:
            raise LabError("load.one_target")
        if self._bind.port:
            self.observer.warn(problem("load.own_ports", field=_BIND))
        if self._bind.host not in ("0.0.0.0", "::"):
            any_port = Address(self._bind.host, 0)
            with located(field=_BIND), bound_socket(any_port, socket.SOCK_DGRAM) as trial:
                destination(trial, found[0])
            self._own_host = self._bind.host

    def _unused_port(self, family: socket.AddressFamily) -> socket.socket:
        for _ in range(100):
            with ExitStack() as trial:
                own = trial.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                own.bind((self._own_host, 0))
                if own.getsockname()[1] not in self._retired:
                    own.setblocking(False)
                    stamp_arrivals(own)
                    trial.pop_all()
                    return own
        raise OSError(errno.EADDRINUSE, "every free port awaits a late reply")

    def _retire(self, own: socket.socket) -> None:
        self._retired[own.getsockname()[1]] = None
        if len(self._retired) > _RETIRED:
            del self._retired[next(iter(self._retired))]
        own.close()


class DatagramBatcher(Batcher):
    """Sends a load's one-way datagrams in batches, from one connected socket for each target."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._sockets: list[BatchSocket] = []

    async def open(self, connections: int) -> None:
        for target in self._targets.addresses:
            with transport_errors(target):
                own = socket.socket(family_of(target), socket.SOCK_DGRAM)
                self._sockets.append(BatchSocket(own))
                own.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
                for option in self._targets.steering[target]:
                    own.setsockopt(*option)
                own.connect(destination(own, target))
                # Blocking in the system is much cheaper than a poll before each send.
                limit = struct.pack("ll", 0, round(_SEND_S * 1e6))
                own.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)

    def send(self, messages: list[bytes]) -> list[int]:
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
