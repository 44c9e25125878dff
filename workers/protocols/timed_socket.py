"""A connection that knows when its bytes arrived, however long this process took to read them.

With hundreds of steps at once, the loop gets to a socket long after its answer came. Linux stamps
each packet on arrival and measures each handshake, so that this delay is not taken for the
server's. Elsewhere the time of reading stands in.
"""

import asyncio
import os
import socket
import ssl
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from signallab.network.addresses import Address
from workers.protocols.network import Route, family_of

_IS_LINUX = sys.platform == "linux"
_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
#: From `struct tcp_info`: the round trip in microseconds, and the count of packets sent again.
_TCP_INFO = struct.Struct("68xI28xI")
_PIECE = 256 * 1024
#: While a write waits, at most this much is read ahead.
_MAX_AHEAD = 64 * 2**20


class TimedSocket:
    """TCP with or without TLS, for one task at a time. Its errors are OSError."""

    def __init__(self, address: Address) -> None:
        self._socket = socket.socket(family_of(address))
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if _IS_LINUX:
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._tls: ssl.SSLObject | None = None
        self._tls_in, self._tls_out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._has_ended = False
        self._error: OSError | None = None
        #: What has come and has not been read yet.
        self.ahead = bytearray()
        #: By `perf_counter`, when the latest bytes reached this machine.
        self.arrived = 0.0
        #: The count of all bytes that have come.
        self.received = 0
        #: How long connecting waited for the network and the server.
        self.setup_s = 0.0

    @classmethod
    async def open(cls, route: Route) -> "TimedSocket":
        """Connect to an address of the route that works."""

        async def connect(address: Address) -> TimedSocket:
            opened = cls(address)
            try:
                await opened._connect(address)
                if route.context:
                    await opened._shake_hands(route.context, route.server_name)
            except BaseException:
                opened.close()
                raise
            return opened

        return await route.attempt(connect)

    @property
    def protocol(self) -> str | None:
        """What the TLS handshake agreed to speak."""
        return self._tls.selected_alpn_protocol() if self._tls else None

    def has_news(self) -> bool:
        """Whether `read` would return at once, with bytes or with the connection's end."""
        self._receive()
        return bool(self.ahead or self._has_ended)

    async def read(self) -> bytes:
        """The next bytes. They are empty once the peer has closed."""
        if self.has_news():
            await asyncio.sleep(0)  # A body without end must not keep time-outs from firing.
        while not (self.ahead or self._has_ended):
            await self._until_ready(to_read=True)
            self._receive()
        if self._error and not self.ahead:
            raise self._error
        data = bytes(self.ahead)
        self.ahead.clear()
        return data

    async def write(self, data: bytes, gives_up: Callable[[], object] = bool) -> None:
        """Write it all. If the peer stops reading, what it sends is asked about with `gives_up`."""
        for start in range(0, len(data), _PIECE):
            piece = data[start : start + _PIECE]
            if self._tls:
                self._tls.write(piece)
                piece = self._tls_out.read()
            await self._send(piece, gives_up)

    def close(self) -> None:
        if self._tls and self._socket.fileno() >= 0:
            with suppress(OSError):
                self._tls.unwrap()
            with suppress(OSError):
                self._socket.send(self._tls_out.read())
        self._socket.close()

    async def _connect(self, address: Address) -> None:
        began = time.perf_counter()
        with suppress(BlockingIOError):
            self._socket.connect(address)
        await self._until_ready(to_write=True)
        number = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if number:
            raise OSError(number, os.strerror(number))
        self.setup_s = time.perf_counter() - began
        if _IS_LINUX:
            info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            round_trip_us, sent_again = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
            if round_trip_us and not sent_again:
                self.setup_s = min(self.setup_s, round_trip_us / 1e6)

    async def _shake_hands(self, context: ssl.SSLContext, server_name: str | None) -> None:
        tls = context.wrap_bio(self._tls_in, self._tls_out, server_hostname=server_name)
        waiting_since = 0.0
        while True:
            try:
                tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                pass
            if self._tls_out.pending:
                waiting_since = time.perf_counter()
                await self._send(self._tls_out.read(), bool)
            data = await self.read()
            if not data:
                raise ssl.SSLEOFError("the server closed the connection during the handshake")
            self.setup_s += max(self.arrived - waiting_since, 0)
            waiting_since = max(self.arrived, waiting_since)
            self._tls_in.write(data)
        self._tls = tls
        await self._send(self._tls_out.read(), bool)
        self._decrypt(tls)

    async def _send(self, data: bytes, gives_up: Callable[[], object]) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                can_read = not self._has_ended and len(self.ahead) < _MAX_AHEAD
                await self._until_ready(to_read=can_read, to_write=True)
                if can_read and self.has_news() and gives_up():
                    raise BrokenPipeError from None

    def _receive(self) -> None:
        """Move what the system holds into `ahead`, without waiting."""
        if self._has_ended:
            return
        try:
            data, stamps, _, _ = self._socket.recvmsg(_PIECE, socket.CMSG_SPACE(_TIMESPEC.size))
        except BlockingIOError:
            return
        except OSError as error:
            self._has_ended, self._error = True, error
            return
        self.arrived = time.perf_counter()
        for _, _, stamp in stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamp)
            self.arrived -= max(time.time_ns() - seconds * 10**9 - nanoseconds, 0) / 1e9
        if not data:
            self._has_ended = True
        elif self._tls:
            self._tls_in.write(data)
            self._decrypt(self._tls)
        else:
            self.ahead += data
            self.received += len(data)

    def _decrypt(self, tls: ssl.SSLObject) -> None:
        try:
            while plain := tls.read(16_384):
                self.ahead += plain
                self.received += len(plain)
            self._has_ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._has_ended = True
        except ssl.SSLError as error:
            self._has_ended, self._error = True, error

    async def _until_ready(self, *, to_read: bool = False, to_write: bool = False) -> None:
        loop, descriptor = asyncio.get_running_loop(), self._socket.fileno()
        ready = asyncio.Event()
        if to_read:
            loop.add_reader(descriptor, ready.set)
        if to_write:
            loop.add_writer(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(descriptor)
            loop.remove_writer(descriptor)
