"""Sending and receiving datagrams."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from signallab.errors import LabError
from signallab.network.addresses import Address
from workers.engine.inbox import Received
from workers.network.routes import bound_socket, family_of, transport_errors

#: The receive buffer that we ask for, so that a burst is queued rather than lost.
_RECEIVE_BUFFER = 4 * 2**20
#: After this many reads the loop gets a turn, for timers and the heartbeat.
READS_PER_TURN = 256


class SendingSockets:
    """A sending socket for each IP version, so that a device always sees the same port."""

    def __init__(self) -> None:
        self._own: dict[socket.AddressFamily, socket.socket] = {}

    def socket_for(self, target: Address) -> socket.socket:
        family = family_of(target)
        if family not in self._own:
            self._own[family] = socket.socket(family, socket.SOCK_DGRAM)
            self._own[family].setblocking(False)
        return self._own[family]

    def close(self) -> None:
        for own in self._own.values():
            own.close()


def destination(via: socket.socket, to: Address) -> tuple[Any, ...]:
    """What `sendto` takes for a resolved address. Of all binds, only [::] reaches both families."""
    if via.family != family_of(to):
        local = Address.of(via.getsockname())
        if local.host != "::":
            raise LabError("udp.other_family", target=str(to), bind=str(local))
        return f"::ffff:{to.host}", to.port
    # Only getaddrinfo reads the zone of fe80::1%eth0.
    return socket.getaddrinfo(*to, flags=socket.AI_NUMERICHOST)[0][4] if "%" in to.host else to


def widen_buffer(bound: socket.socket) -> socket.socket:
    """Ask for a large receive buffer, so that a burst is not dropped. Returns the socket."""
    with suppress(OSError):  # Linux caps the size, and macOS refuses one above its cap.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    return bound


class Port:
    """A bound socket that hands over each datagram until it is closed."""

    def __init__(self, bind: Address, take: Callable[[Received], None]) -> None:
        self.socket = bound_socket(bind, socket.SOCK_DGRAM)
        self.local = Address.of(self.socket.getsockname())
        self._take = take
        widen_buffer(self.socket)
        asyncio.get_running_loop().add_reader(self.socket.fileno(), self.read)

    def read(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(READS_PER_TURN):
                data, peer = self.socket.recvfrom(65_536)
                self._take(Received(str(Address.of(peer)), data))

    def join(self, group: IPv4Address | IPv6Address, interface: str) -> None:
        """Join on the interface with this IPv4 address. For 0.0.0.0 or IPv6 the system chooses."""
        with transport_errors(Address(str(group), self.local.port)):
            if group.version == 4:
                request = group.packed + socket.inet_aton(interface)
                self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
            else:
                request = group.packed + bytes(4)
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.socket.fileno())
        self.socket.close()
