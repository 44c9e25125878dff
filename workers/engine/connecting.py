"""Opens TCP connections, and measures how long the network and the server kept us waiting."""

import asyncio
import os
import socket
import ssl
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from signallab.network.addresses import Address
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.system import Socket, clock
from workers.engine.transport import TlsSession, Transport
from workers.network.routes import Route, family_of

C = TypeVar("C", bound=Channel)

#: From `struct tcp_info`: the round trip in microseconds, and the count of packets sent again.
_TCP_INFO = struct.Struct("68xI28xI")


async def open_channel(route: Route, make: Callable[[], C], context: Context) -> C:
    """Connect to an address of the route that works, and give the connection to a new channel."""
    own, setup_s = await route.attempt(_connect)
    try:
        channel = make()
        channel.observer.connected(setup_s)
        tls = TlsSession(route.context, route.server_name) if route.context else None
        if tls:
            handshake_s = await _shake_hands(own, tls)
            channel.observer.times("tls").append(handshake_s)
            setup_s += handshake_s
        transport = Transport(context.transports, own, tls, channel)
    except BaseException:
        own.close()
        raise
    channel.setup_s = setup_s
    channel.connection_made(transport)
    return channel


async def _connect(address: Address) -> tuple[socket.socket, float]:
    own = socket.socket(family_of(address), socket.SOCK_STREAM)
    try:
        own.setblocking(False)
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        began = clock()
        # The loop's `sock_connect` would look the address up again, in a thread.
        with suppress(BlockingIOError):
            own.connect(address)
        loop = asyncio.get_running_loop()
        await _until(loop.add_writer, loop.remove_writer, own)
        if number := own.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))
        return own, _round_trip_s(own, clock() - began)
    except BaseException:
        own.close()
        raise


def _round_trip_s(own: socket.socket, waited_s: float) -> float:
    """Linux measures the handshake itself, unless it had to send a packet again."""
    if sys.platform != "linux":
        return waited_s
    info = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    round_trip_us, sent_again = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    return min(waited_s, round_trip_us / 1e6) if round_trip_us and not sent_again else waited_s


async def _shake_hands(own: socket.socket, tls: TlsSession) -> float:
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
            await _until(loop.add_reader, loop.remove_reader, own)
        if not data:
            raise ssl.SSLEOFError("the server closed the connection during the handshake")
        waited_s += max(stamped.arrived - waiting_since, 0)
        waiting_since = max(stamped.arrived, waiting_since)
        tls.incoming.write(data)
    await loop.sock_sendall(own, tls.outgoing.read())
    return waited_s


async def _until(
    watch: Callable[..., None], forget: Callable[[int], object], own: socket.socket
) -> None:
    """Wait until the socket is ready for what `watch` watches."""
    ready = asyncio.Event()
    watch(own.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        forget(own.fileno())
