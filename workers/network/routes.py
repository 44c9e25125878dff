"""Resolving targets within the fence, binding ports, and naming what the network refused."""

import asyncio
import errno
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_network
from typing import TypeVar

from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.network.addresses import Address, is_ip, parse_connect_to, parse_host
from signallab.network.fence import Network, parse_allowed, permits
from signallab.settings import EngineOptions
from signallab.text import cut
from workers.network.outside import OUTSIDE
from workers.network.tls import tls_context

T = TypeVar("T")

#: An address that stays silent for this long gives way to the name's next one.
_NEXT_ADDRESS_S = 2
#: How long an address that failed is tried only after the others.
_AVOIDED_S = 30

_CAUSES = {
    errno.ECONNREFUSED: "refused",
    errno.ETIMEDOUT: "timeout",
    errno.EHOSTUNREACH: "unreachable",
    errno.ENETUNREACH: "unreachable",
    errno.EHOSTDOWN: "unreachable",
    errno.ECONNRESET: "reset",
    errno.ECONNABORTED: "reset",
    errno.EPIPE: "reset",
    errno.EADDRINUSE: "address_in_use",
    errno.EADDRNOTAVAIL: "address_unavailable",
    errno.EACCES: "denied",
    errno.EPERM: "denied",
}


def cause_of(error: BaseException) -> str:
    """The last word of the `transport.` code for an error, looking through what wraps it."""
    seen: BaseException | None = error
    while seen:
        match seen:
            case ssl.SSLError() if not isinstance(seen, ssl.SSLWantReadError):
                return "tls"
            case socket.gaierror():
                return "dns"
            case TimeoutError():
                return "timeout"
            case OSError(errno=int(number)) if number in _CAUSES:
                return _CAUSES[number]
            case ConnectionResetError() | BrokenPipeError() | EOFError():
                return "reset"
        seen = seen.__cause__ or seen.__context__
    return "failed"


def transport_error(error: BaseException, target: object) -> LabError:
    """Turn a network exception into a `transport.*` error that names the target."""
    cause = cause_of(error)
    known = isinstance(error, OSError) and error.errno in _CAUSES and cause != "tls"
    detail = None if known or cause == "refused" else cut(str(error)) or None
    return LabError(f"transport.{cause}", target=str(target), detail=detail)


@contextmanager
def transport_errors(target: object, *others: type[Exception]) -> Iterator[None]:
    """Turn OSError, time-outs and a library's `others` into a `transport.` error."""
    caught: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except caught as error:
        raise transport_error(error, target) from error


async def resolve(target: Address, options: EngineOptions, *, load: bool = False) -> Address:
    """The one address for a datagram, IPv4 if there is one."""
    address = (await resolve_all(target, options, load=load))[0]
    if load:
        OUTSIDE.admit_load(address, is_udp=True)
    return address


async def count_send(target: Address, options: EngineOptions, *, is_udp: bool = False) -> None:
    """Apply the rate limit for targets outside the private ranges to a send outside a load."""
    if not options.allow_targets:
        OUTSIDE.count(
            target if is_ip(target.host) else await resolve(target, options), is_udp=is_udp
        )


async def resolve_all(
    target: Address, options: EngineOptions, *, load: bool = False, needs_all: bool = False
) -> list[Address]:
    """Every address of a name that the fence lets through, IPv4 first. Traffic goes only there."""
    with transport_errors(target):
        ips = list(dict.fromkeys(await _addresses(target.host)))
    allowed = await _allowed(options)
    outside = [ip for ip in ips if not permits(allowed, ip, load=load)]
    if outside and (needs_all or outside == ips):
        raise LabError("target.not_allowed", target=str(target), address=outside[0])
    return [Address(ip, target.port) for ip in ips if ip not in outside]


class NetworkRoute:
    """The way to one server: its addresses within the fence, and the TLS to speak there."""

    def __init__(
        self, addresses: list[Address], context: ssl.SSLContext | None, server_name: str
    ) -> None:
        self.addresses = addresses
        self.context = context
        #: As asyncio's `server_hostname`, which must be None without TLS.
        self.server_name = server_name if context else None
        #: If `addresses` are a proxy's: that proxy, and the CONNECT request if a tunnel is needed.
        self.proxy: Address | None = None
        self.tunnel_request = b""
        self._turn = 0
        self._failed_at: dict[Address, float] = {}

    async def attempt(self, connect: Callable[[Address], Awaitable[T]]) -> T:
        """Call `connect` with the addresses until one works, or raise the first one's OSError.

        Each call begins at the next address, so that connections spread over all that work.
        """
        failures: list[OSError] = []
        *others, last = self._in_turn()
        for address in others:
            try:
                async with asyncio.timeout(_NEXT_ADDRESS_S):
                    return await connect(address)
            except ssl.SSLError:
                raise
            except OSError as error:
                self._failed_at[address] = time.monotonic()
                failures.append(error)
        try:
            return await connect(last)
        except ssl.SSLError:
            raise
        except OSError as error:
            self._failed_at[last] = time.monotonic()
            raise (*failures, error)[0] from None

    def _in_turn(self) -> list[Address]:
        """The addresses from this turn's on. Those that failed lately come last."""
        if len(self.addresses) == 1:
            return self.addresses
        since = time.monotonic() - _AVOIDED_S
        failed = [each for each in self.addresses if self._failed_at.get(each, since) > since]
        working = [each for each in self.addresses if each not in failed]
        first = self._turn % (len(working) or 1)
        self._turn += 1
        return working[first:] + working[:first] + failed


async def find_route(
    target: Address,
    options: EngineOptions,
    *,
    secure: bool = False,
    tls: Tls | None = None,
    alpn: tuple[str, ...] = (),
    connect_to: str = "",
    load: bool = False,
) -> NetworkRoute:
    """Resolve a target, or `connect_to` in its place. `tls` and `alpn` count only if `secure`."""
    context = tls_context(tls, alpn) if secure else None
    name = parse_host(tls.server_name) if tls and tls.server_name.strip() else target.host
    if connect_to.strip():
        target = parse_connect_to(connect_to, target.port)
    addresses = await resolve_all(target, options, load=load)
    for address in addresses if load else ():
        OUTSIDE.admit_load(address, is_udp=False)
    return NetworkRoute(addresses, context, name)


def after_redirect(
    tls: Tls | None, connect_to: str, first: Address, target: Address
) -> tuple[Tls | None, str]:
    """The `tls` and `connect_to` that still apply after a redirect from `first` to `target`.

    Another host gets the trusted authorities, but neither the client's certificate nor the name and
    address that were meant for the first.
    """
    if target.host != first.host:
        return tls and Tls(verify=tls.verify, ca=tls.ca, ca_file=tls.ca_file), ""
    if target.port != first.port and connect_to.strip():
        return tls, parse_connect_to(connect_to, target.port).host
    return tls, connect_to


async def _addresses(host: str) -> list[str]:
    if is_ip(host):
        return [host]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise LabError("transport.target_invalid", target=cut(host, 80)) from None
    return [str(each[4][0]) for each in sorted(found, key=lambda each: each[0] != socket.AF_INET)]


async def _allowed(options: EngineOptions) -> list[Network] | None:
    if not options.allow_targets:
        return None
    networks: list[Network] = []
    for entry in map(parse_allowed, options.allow_targets):
        if isinstance(entry, str):
            with suppress(OSError, LabError):  # A name that does not resolve allows nothing.
                networks += [ip_network(ip) for ip in await _addresses(entry)]
        else:
            networks.append(entry)
    return networks


def family_of(address: Address) -> socket.AddressFamily:
    """IPv6 if the host has a colon in it, and otherwise IPv4."""
    return socket.AF_INET6 if ":" in address.host else socket.AF_INET


def bound_socket(bind: Address, kind: socket.SocketKind) -> socket.socket:
    """A non-blocking socket on `bind`. A taken port is an error, for datagrams too."""
    with transport_errors(bind):
        bound = socket.socket(family_of(bind), kind)
        try:
            if kind == socket.SOCK_STREAM:
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.setblocking(False)
            bound.bind(bind)
            if kind == socket.SOCK_STREAM:
                bound.listen(socket.SOMAXCONN)
        except OSError:
            bound.close()
            raise
    return bound


def peer_of(transport: asyncio.BaseTransport) -> str:
    """The client's `IP:port`, which is empty if it left before it was accepted."""
    address = transport.get_extra_info("peername")
    return str(Address.of(address)) if address else ""
