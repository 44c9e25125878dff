"""Resolving targets within the fence, binding ports, and naming what the network refused."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from ipaddress import ip_network

from signallab.addresses import Address, is_ip
from signallab.errors import LabError
from signallab.fence import Network, parse_allowed, permits
from signallab.options import EngineOptions
from signallab.text import cut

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
    """The address to use, IPv4 if there is one. All traffic must go to what this returns."""
    with transport_errors(target):
        ip = (await _addresses(target.host))[0]
    if not permits(await _allowed(options), ip, load=load):
        raise LabError("target.not_allowed", target=str(target), address=ip)
    return Address(ip, target.port)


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


@cache
def tls_context() -> ssl.SSLContext:
    """Verifies against the system's authorities, or SSL_CERT_FILE's. Slow to build, so shared."""
    return ssl.create_default_context()
