"""Targets and binds as people write them."""

import ipaddress
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from signallab.errors import LabError
from signallab.text import cut

USUAL_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "mqtt": 1883, "mqtts": 8883}

_ADDRESS = re.compile(r"(?:\[([^\s\[\]]+)\]|([\w.-]{1,253}))(?::([0-9]{1,5}))?")


class Address(NamedTuple):
    """A host and a port, which print as `host:port`, with brackets around an IPv6 host."""

    host: str
    port: int

    @classmethod
    def of(cls, socket_address: tuple[Any, ...]) -> "Address":
        """From what a socket gives, which for IPv6 has two more items."""
        return cls(socket_address[0], socket_address[1])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def reachable(self) -> "Address":
        """Where a local client finds a socket bound here."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


def url_of(protocol: str, local: str) -> str:
    """How a client on this machine reaches what serves `protocol` at that bound address."""
    return f"{protocol}://{parse_bind(local).reachable()}"


def parse_target(text: str, default_port: int = 0) -> Address:
    """Read `host:port` or `[v6]:port`."""
    match = _ADDRESS.fullmatch(text.strip())
    port = int(match[3] or default_port) if match else 0
    if not match or not 0 < port < 65536 or (match[1] and not is_ip(match[1])):
        raise LabError("transport.target_invalid", target=cut(text, 80))
    return Address(match[1] or match[2], port)


def parse_targets(text: str) -> list[Address]:
    """Read one or more targets, separated by commas, semicolons or new lines."""
    entries = [entry for entry in re.split(r"[,;\r\n]", text) if entry.strip()]
    return [parse_target(entry) for entry in entries or [text]]


def parse_host(text: str) -> str:
    """Read a host name or an IP address, with no port."""
    host = text.strip().removeprefix("[").removesuffix("]")
    if not is_ip(host) and not re.fullmatch(r"[\w.-]{1,253}", host):
        raise LabError("node.host_invalid", value=cut(text, 80))
    return host


def parse_connect_to(text: str, port: int) -> Address:
    """Read a host with or without a port. An IPv6 address alone needs no brackets."""
    return Address(text.strip(), port) if is_ip(text.strip()) else parse_target(text, port)


def parse_bind(text: str) -> Address:
    """Read a literal `IP:port`. Port 0 lets the system choose."""
    match = _ADDRESS.fullmatch(text.strip())
    if not match or not match[3] or int(match[3]) > 65535 or not is_ip(match[1] or match[2]):
        raise LabError("node.bind_invalid", value=cut(text, 80))
    return Address(str(ipaddress.ip_address(match[1] or match[2])), int(match[3]))


def parse_url(text: str, *schemes: str) -> Address:
    """Check a URL's scheme, and return the address that it names."""
    try:
        url = urlsplit(text.strip())
        port = url.port
        if port is None:
            port = USUAL_PORTS.get(url.scheme)
        if url.scheme in schemes and url.hostname and port and text.strip().isprintable():
            return Address(parse_host(url.hostname), port)
    except (ValueError, LabError):
        pass
    prefixes = [f"{scheme}://" for scheme in schemes]
    raise LabError("node.url_invalid", value=cut(text, 120), schemes=prefixes)


def with_scheme(url: str) -> str:
    """A URL as typed. One without a scheme is HTTP, as in curl."""
    url = url.strip()
    return url if re.match(r"[\w+.-]+:/|\{\{", url) else f"http://{url}"


def is_ip(text: str) -> bool:
    """Whether the text is an IPv4 or IPv6 address rather than a name."""
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def overlap(one: Address, other: Address) -> bool:
    """Whether two binds would claim the same port."""
    hosts = {one.host, other.host}
    same_host = len(hosts) == 1 or bool(hosts & {"0.0.0.0", "::"})
    return one.port != 0 and one.port == other.port and same_host
