"""Opens TCP connections, and measures how long the network and the server kept us waiting."""

import asyncio
import errno
import os
import re
import socket
import ssl
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from signallab.errors import located
from signallab.network.addresses import Address
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.system import Socket, clock
from workers.engine.transport import TlsSession, Transport, Transports
from workers.network.proxies import has_opened_tunnel
from workers.network.routes import NetworkRoute, family_of, transport_errors

C = TypeVar("C", bound=Channel)

#: From `struct tcp_info`: the round trip in microseconds, and the count of packets sent again.
_TCP_INFO = struct.Struct("68xI28xI")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_MAX_TUNNEL_HEAD = 65_536


async def open_channel(route: NetworkRoute, make: Callable[[], C], context: Context) -> C:
    """Connect to an address of the route that works, and give the connection to a new channel."""
    transports = context.transports
    if route.proxy:
        own, setup_s = await _connect_to_proxy(transports, route, route.proxy)
    else:
        own, setup_s = await route.attempt(partial(_connect, transports))
    try:
        channel = make()
        channel.observer.connected(setup_s)
        tls = TlsSession(route.context, route.server_name) if route.context else None
        if tls:
            handshake_s = await _shake_hands(transports, own, tls)
            channel.observer.times("tls").append(handshake_s)
            setup_s += handshake_s
        transport = Transport(transports, own, tls, channel)
    except BaseException:
        own.close()
        raise
    channel.setup_s = setup_s
    channel.connection_made(transport)
    return channel


async def _connect(transports: Transports, address: Address) -> tuple[socket.socket, float]:
    own = socket.socket(family_of(address), socket.SOCK_STREAM)
    try:
        own.setblocking(False)
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        began = clock()
        # The loop's `sock_connect` would look the address up again, in a thread.
        if (number := own.connect_ex(address)) not in (0, errno.EINPROGRESS):
            raise OSError(number, os.strerror(number))
        await _until_ready(transports, own, to_write=True)
        if number := own.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))
        return own, _round_trip_s(own, clock() - began)
    except BaseException:
        own.close()
        raise


async def _connect_to_proxy(
    transports: Transports, route: NetworkRoute, proxy: Address
) -> tuple[socket.socket, float]:
    """Waiting for the tunnel is a part of connecting. Errors name the proxy, not the target."""
    with located(field=("request", "proxy")), transport_errors(proxy):
        own, setup_s = await route.attempt(partial(_connect, transports))
        if not route.tunnel_request:
            return own, setup_s
        began = clock()
        try:
            await asyncio.get_running_loop().sock_sendall(own, route.tunnel_request)
            while not has_opened_tunnel(await _read_head(transports, own), proxy):
                pass
        except BaseException:
            own.close()
            raise
        return own, setup_s + clock() - began


async def _read_head(transports: Transports, own: socket.socket) -> bytes:
    """Read no further than the empty line, since what follows it is the target's."""
    head = b""
    while len(head) < _MAX_TUNNEL_HEAD:
        await _until_ready(transports, own, to_write=False)
        waiting = own.recv(4096, socket.MSG_PEEK)
        if not waiting:
            raise ConnectionResetError
        end = _END_OF_HEAD.search(head + waiting)
        head += own.recv(end.end() - len(head) if end else len(waiting))
        if end or not head.startswith(b"HTTP/"[: len(head)]):
            return head
    return b""


def _round_trip_s(own: socket.socket, waited_s: float) -> float:
    """Linux measures the handshake itself, unless it had to send a packet again."""
    if sys.platform != "linux":
        return waited_s
    info = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    round_trip_us, sent_again = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    return min(waited_s, round_trip_us / 1e6) if round_trip_us and not sent_again else waited_s


async def _shake_hands(transports: Transports, own: socket.socket, tls: TlsSession) -> float:
    loop, stamped = asyncio.get_running_loop(), Socket(own)
    waited_s = waiting_since = 0.0
    while True:
        try:
            tls.state.do_handshake()
            break
        except ssl.SSLWantReadError:
            pass
        if tls.outgoing.pending:
            waiting_since = clock()
            await loop.sock_sendall(own, tls.outgoing.read())
        while (data := stamped.receive()) is None:
            await _until_ready(transports, own, to_write=False)
        if not data:
            raise ssl.SSLEOFError("the server closed the connection during the handshake")
        waited_s += max(stamped.arrived - waiting_since, 0)
        waiting_since = max(stamped.arrived, waiting_since)
        tls.incoming.write(data)
    await loop.sock_sendall(own, tls.outgoing.read())
    return waited_s


async def _until_ready(transports: Transports, own: socket.socket, *, to_write: bool) -> None:
    """Wait until the socket can be written to, or else read from."""
    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    transports.wake_when_ready(own.fileno(), ready, to_write)
    try:
        await ready
    finally:
        transports.forget(own.fileno())
