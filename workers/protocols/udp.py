"""Sending and receiving datagrams."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from signallab.addresses import Address, parse_targets
from signallab.errors import LabError
from signallab.options import EngineOptions
from workers.protocols.inbox import Received
from workers.protocols.network import bound_socket, family_of, resolve, transport_errors

MAX_TARGETS = 1024
#: Asked for, so that a burst waits rather than being lost.
_RECEIVE_BUFFER = 4 * 2**20
#: Then the loop gets a turn, for timers and the heartbeat.
READS_PER_TURN = 256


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


def destination(via: socket.socket, to: Address) -> tuple[Any, ...]:
    """What `sendto` takes for a resolved address. Of all binds, only [::] reaches both families."""
    if via.family != family_of(to):
        local = Address.of(via.getsockname())
        if local.host != "::":
            raise LabError("udp.other_family", target=str(to), bind=str(local))
        return f"::ffff:{to.host}", to.port
    # Only getaddrinfo reads the zone of fe80::1%eth0.
    return socket.getaddrinfo(*to, flags=socket.AI_NUMERICHOST)[0][4] if "%" in to.host else to


async def _send(via: socket.socket, data: bytes, to: Address) -> None:
    via.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    address = destination(via, to)
    while True:
        with suppress(BlockingIOError):
            via.sendto(data, address)
            return
        await asyncio.sleep(0.001)


def widen_buffer(bound: socket.socket) -> socket.socket:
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
