"""Where traffic may go. The rule is about resolved addresses, and does no I/O."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from signallab.errors import LabError
from signallab.network.addresses import Address, parse_host

Network = IPv4Network | IPv6Network

#: Loopback, RFC 1918 and unique-local addresses: where a load may go unless told otherwise.
PRIVATE: tuple[Network, ...] = tuple(
    map(
        ip_network,
        ("127.0.0.0/8", "::1/128", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
    )
)
#: How often a run may send to other addresses in any second, unless --allow-target names them.
MAX_OUTSIDE_PER_S = 100


class Onward(NamedTuple):
    """A server to which a relay or an emulator passes traffic on."""

    address: Address
    is_udp: bool


class ExitPort(NamedTuple):
    """A port of one of our own relays or emulators, which passes traffic on to the outside."""

    network: str
    port: int
    is_udp: bool
    onward: str


def parse_allowed(entry: str) -> Network | str:
    """Read one `--allow-target`: a network, an address, or a host name still to be resolved."""
    try:
        return ip_network(entry.strip().strip("[]"), strict=False)
    except ValueError:
        pass
    try:
        if not entry.replace(".", "").isdigit():
            return parse_host(entry)
    except LabError:
        pass
    raise LabError("target.allow_invalid", value=entry)


def permits(allowed: Iterable[Network] | None, ip: str, *, load: bool) -> bool:
    """Whether traffic may go to an IP. With `allowed` None, only loads are held to `PRIVATE`."""
    if allowed is None and not load:
        return True
    address = _plain(ip)
    return any(address in network for network in (PRIVATE if allowed is None else allowed))


def exit_at(exits: Iterable[ExitPort], address: Address, *, is_udp: bool) -> ExitPort | None:
    """The exit that traffic to this resolved address would take, if any."""
    for each in exits:
        is_port = (each.port, each.is_udp) == (address.port, is_udp)
        if is_port and _plain(address.host) in ip_network(each.network):
            return each
    return None


@lru_cache(maxsize=1024)
def _plain(ip: str) -> IPv4Address | IPv6Address:
    address = ip_address(ip.partition("%")[0])
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
