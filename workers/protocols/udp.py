"""Sending and receiving datagrams."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

from signallab.addresses import Address, parse_targets
from signallab.errors import LabError
from signallab.options import EngineOptions
from workers.protocols.inbox import Received
from workers.protocols.network import bound_socket, family_of, resolve, transport_errors

MAX_TARGETS = 1024
_RECEIVE_BUFFER = 4 * 2**20
#: Datagrams read before the loop gets its turn again.
_BATCH = 256


async def resolve_targets(text: str, options: EngineOptions) -> list[Address]:
    """All of them or an error, so that a target outside the fence stops the whole send."""
    targets = parse_targets(text)
    if len(targets) > MAX_TARGETS:
        raise LabError("udp.too_many_targets", max=MAX_TARGETS)
    return [await resolve(target, options) for target in targets]


async def send(data: bytes, to: Address, via: socket.socket | None = None) -> None:
    """Send to a resolved address, from a port of the system's choice unless `via` is given."""
    with transport_errors(to):
        if via:
            await _send(via, data, to)
        else:
            with socket.socket(family_of(to), socket.SOCK_DGRAM) as own:
                own.setblocking(False)
                await _send(own, data, to)


async def _send(via: socket.socket, data: bytes, to: Address) -> None:
    via.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    # Only getaddrinfo reads the zone of fe80::1%eth0.
    address = socket.getaddrinfo(*to, flags=socket.AI_NUMERICHOST)[0][4] if "%" in to.host else to
    while True:
        with suppress(BlockingIOError):
            via.sendto(data, address)
            return
        await asyncio.sleep(0.001)


class Port:
    """A bound socket that hands over each datagram until it is closed."""

    def __init__(self, bind: Address, take: Callable[[Received], None]) -> None:
        self.socket = bound_socket(bind, socket.SOCK_DGRAM)
        self.local = Address.of(self.socket.getsockname())
        self._take = take
        with suppress(OSError):  # Linux caps the size, and macOS refuses one above its cap.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
        asyncio.get_running_loop().add_reader(self.socket.fileno(), self.read)

    def read(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(_BATCH):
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
