"""Choosing the interface and the reach of datagrams to a multicast group."""

import socket
from collections.abc import Sequence
from ipaddress import ip_address

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.protocols.udp.nodes import Multicast

#: The arguments of `setsockopt`.
SocketOption = tuple[int, int, int | bytes]


def steering_of(
    targets: Sequence[Address], multicast: Multicast | None
) -> dict[Address, list[SocketOption]]:
    """The socket options for each target. Without `multicast`, they restore the defaults."""
    # Without a multicast target the settings would be silently ignored.
    if multicast and not any(map(_is_group, targets)):
        raise LabError("udp.not_multicast", field="multicast", target=str(targets[0]))
    chosen = multicast or Multicast()
    return {each: _options(each, chosen) if _is_group(each) else [] for each in targets}


def _options(group: Address, chosen: Multicast) -> list[SocketOption]:
    if ":" in group.host:
        index = socket.if_nametoindex(_interface(chosen.interface)[0]) if chosen.interface else 0
        return [
            (socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index),
            (socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, chosen.ttl),
        ]
    ip = _interface(chosen.interface, socket.AF_INET)[1] if chosen.interface else "0.0.0.0"
    return [
        (socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(ip)),
        (socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, bytes([chosen.ttl])),
    ]


def _is_group(target: Address) -> bool:
    return ip_address(target.host).is_multicast


def _interface(wanted: str, *families: socket.AddressFamily) -> tuple[str, str]:
    """The name and an address of the interface that has this name or address."""
    import psutil

    known = [
        (name, each.address)
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family in (families or (socket.AF_INET, socket.AF_INET6))
    ]
    for interface in known:
        if wanted in interface:
            return interface
    raise LabError(
        "udp.interface_unknown",
        field=("multicast", "interface"),
        value=wanted,
        known=[f"{name} ({address})" for name, address in known[:20]],
    )
