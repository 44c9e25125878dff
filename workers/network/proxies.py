"""The way to a server through an HTTP proxy. Both must be inside the fence."""

import re
from base64 import b64encode

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.network.fence import parse_allowed
from signallab.network.proxies import Proxy
from signallab.settings import EngineOptions
from workers.network.outside import OUTSIDE
from workers.network.routes import resolve_all

_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([0-9]{3})\b")


async def resolve_beyond(target: Address, options: EngineOptions, *, load: bool) -> Address:
    """Check a target behind a proxy against the fence, and return its address if we know one.

    The proxy may choose any address of the name, so all of them must be inside. A name that only
    the proxy knows passes if there is no fence, or if `--allow-target` names it.
    """
    try:
        addresses = await resolve_all(target, options, load=load, needs_all=True)
    except LabError as error:
        if error.code != "transport.dns":
            raise
        allowed = [str(parse_allowed(each)).lower() for each in options.allow_targets]
        if (load or allowed) and target.host not in allowed:
            raise LabError("target.unresolved", name=target.host) from error
        return target
    for address in addresses if load else ():
        OUTSIDE.admit_load(address, is_udp=False)
    return addresses[0]


def login_line(proxy: Proxy) -> bytes:
    """The header line that only the proxy gets, or nothing."""
    if proxy.login is None:
        return b""
    return b"Proxy-Authorization: Basic %b\r\n" % b64encode(proxy.login)


def tunnel_request(proxy: Proxy, target: Address) -> bytes:
    """What asks the proxy for a tunnel (RFC 9110, section 9.3.6)."""
    authority = str(target).encode()
    return b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (authority, authority, login_line(proxy))


def has_opened_tunnel(head: bytes, proxy: Address) -> bool:
    """Judge the head of an answer to that request. False if another answer will follow it."""
    line = _STATUS_LINE.match(head)
    if not line:
        raise LabError("http.proxy_not_http", proxy=str(proxy))
    status = int(line[1])
    if status >= 300:
        raise LabError("http.proxy_refused", proxy=str(proxy), status=status)
    return status >= 200
