"""The system calls of a hot path. `system.pyx` makes the same ones without Python in between."""

import selectors
import socket
import struct
import sys
from time import perf_counter, time

#: Linux's option for the time at which each packet arrived, which Python does not name.
_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMESPEC.size)
#: From <linux/udp.h>: has the system cut a buffer into datagrams of this size.
UDP_SEGMENT = 103
_READ_SIZE = 256 * 1024

#: Seconds, by the clock that all our processes share.
clock = perf_counter


def stamp_arrivals(own: socket.socket) -> None:
    """Have Linux note when each of this socket's packets arrives."""
    if sys.platform == "linux":
        own.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)


def _both_clocks() -> tuple[float, float]:
    """Our clock and the wall clock of the stamps, at one moment. If the process was set aside
    between the two readings, that pause would move the arrival, so they are read again."""
    for _ in range(3):
        before, wall, after = clock(), time(), clock()
        if after - before < 20e-6:
            break
    return after, wall


def _arrival(stamps: list[tuple[int, int, bytes]]) -> float:
    arrived, wall = _both_clocks()
    for _, _, stamp in stamps:
        seconds, nanoseconds = _TIMESPEC.unpack(stamp)
        arrived -= max(wall - seconds - nanoseconds / 1e9, 0)
    return arrived


def receive_from(own: socket.socket) -> tuple[bytes, str, int, float] | None:
    """The next datagram, its sender's host and port, and when it arrived. None if there is none."""
    try:
        size, stamps, _, sender = own.recvmsg_into(_BUFFERS, _STAMP_SPACE)
    except BlockingIOError:
        return None
    return _BUFFERS[0][:size].tobytes(), sender[0], sender[1], _arrival(stamps)


def send_many(connected: socket.socket, buffers: list[bytes], segment_sizes: list[int]) -> int:
    """As `sendmmsg`: says how many buffers the system took, and raises only if it took none.

    A buffer is cut into datagrams of its segment size, or is one datagram if that is 0.
    """
    for taken, (buffer, size) in enumerate(zip(buffers, segment_sizes, strict=True)):
        try:
            if size:
                option = socket.IPPROTO_UDP, UDP_SEGMENT, size.to_bytes(2, sys.byteorder)
                connected.sendmsg((buffer,), (option,))
            else:
                connected.send(buffer)
        except OSError:
            if taken:
                return taken
            raise
    return len(buffers)


class Socket:
    """Reads and writes a connected socket that does not block. Its errors are OSError."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        #: By `clock`, when the bytes of the latest `receive` reached this machine. Outside Linux,
        #: the time of reading them stands in.
        self.arrived = 0.0
        stamp_arrivals(connected)

    def receive(self) -> bytes | None:
        """What has come, or None if nothing has. It is empty once the peer has closed."""
        try:
            size, stamps, _, _ = self._socket.recvmsg_into(_BUFFERS, _STAMP_SPACE)
        except BlockingIOError:
            return None
        self.arrived = _arrival(stamps)
        return _BUFFERS[0][:size].tobytes()

    def send(self, data: bytes, start: int) -> int:
        """Send from `start` on, and say how many bytes the system took."""
        try:
            return self._socket.send(memoryview(data)[start:] if start else data)
        except BlockingIOError:
            return 0


class Poller:
    """Watches many descriptors through one, which the event loop watches in turn."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self.descriptor = self._selector.fileno()

    def watch(self, descriptor: int, to_read: bool, to_write: bool) -> None:
        """Say what a descriptor is waited for. With neither, it is forgotten."""
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)
        if to_read or to_write:
            events = selectors.EVENT_READ * to_read | selectors.EVENT_WRITE * to_write
            self._selector.register(descriptor, events)

    def ready(self) -> list[int]:
        """The descriptors that are ready now."""
        return [key.fd for key, _ in self._selector.select(0)]

    def close(self) -> None:
        self._selector.close()


_BUFFERS = [memoryview(bytearray(_READ_SIZE))]
