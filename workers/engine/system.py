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
_READ_SIZE = 256 * 1024

#: Seconds, by the clock that all our processes share.
clock = perf_counter


def find_byte(data: bytes, byte: int, start: int, end: int) -> int:
    """The byte's first position from `start` and before `end`, or -1."""
    return data.find(byte, start, end)


def has_word(data: bytes, at: int, word: bytes) -> bool:
    """Whether this lower-case word stands at that position, in any case."""
    return data[at : at + len(word)].lower() == word


class Socket:
    """Reads and writes a connected socket that does not block. Its errors are OSError."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        #: By `clock`, when the bytes of the latest `receive` reached this machine. Outside Linux,
        #: the time of reading them stands in.
        self.arrived = 0.0
        if sys.platform == "linux":
            connected.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    def receive(self) -> bytes | None:
        """What has come, or None if nothing has. It is empty once the peer has closed."""
        try:
            size, stamps, _, _ = self._socket.recvmsg_into(_BUFFERS, _STAMP_SPACE)
        except BlockingIOError:
            return None
        self.arrived = clock()
        for _, _, stamp in stamps:
            seconds, nanoseconds = _TIMESPEC.unpack(stamp)
            self.arrived -= max(time() - seconds - nanoseconds / 1e9, 0)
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
