"""Where traffic may go. The rule is about resolved addresses, and does no I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from signallab.errors import LabError
from signallab.network.addresses import parse_host

Network = IPv4Network | IPv6Network

#: Loopback, RFC 1918 and unique-local addresses: where a load may go unless told otherwise.
PRIVATE: tuple[Network, ...] = tuple(
    map(
        ip_network,
        ("127.0.0.0/8", "::1/128", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
    )
)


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
    address = ip_address(ip.partition("%")[0])
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in (PRIVATE if allowed is None else allowed))
