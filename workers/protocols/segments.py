"""Sends many datagrams in one system call, where Linux can cut a buffer into them itself."""

import errno
import socket
import struct
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import length_hint

#: From <linux/udp.h>. Older kernels take no more segments than this.
UDP_SEGMENT = 103
MAX_SEGMENTS = 64
#: What fits in one IP packet of either version, as the buffer must before it is cut.
_MAX_BUFFER = 65_000
#: A segment is larger than the link takes, or the route or the device cannot do this.
_REFUSALS = (errno.EINVAL, errno.EMSGSIZE, errno.EIO, errno.ENOPROTOOPT, errno.EOPNOTSUPP)
#: After a failure, this many go one by one, so that each has an outcome of its own.
_CAREFUL_SENDS = 4096


class BatchSocket:
    """A connected UDP socket. The receiver gets the same datagrams in the same order either way."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        #: The largest datagram that is tried in a batch.
        self.largest = _MAX_BUFFER // 2 if _can_segment(connected) else 0
        self._careful = 0

    def send(self, datagrams: Sequence[bytes]) -> dict[int, OSError]:
        """Send them all, and give the error of each position that failed. A hot path."""
        errors: dict[int, OSError] = {}
        if not self.largest or self._careful > 0:
            self._careful -= len(datagrams)
            self._send_singly(datagrams, 0, len(datagrams), errors)
        else:
            sent = 0
            for start, end in self._batches(datagrams):
                if sent < start:
                    self._send_singly(datagrams, sent, start, errors)
                    sent = start
                if not errors:
                    sent = self._send_batch(datagrams, start, end, errors)
                if errors:
                    break
            self._send_singly(datagrams, sent, len(datagrams), errors)
        if errors:
            self._careful = _CAREFUL_SENDS
        return errors

    def close(self) -> None:
        self._socket.close()

    def _batches(self, datagrams: Sequence[bytes]) -> Iterator[tuple[int, int]]:
        """The stretches of two or more neighbours of one size that fit in one call."""
        start = 0
        for size, same in groupby(map(len, datagrams)):
            end = start + len(list(same))
            if end - start > 1 and 0 < size <= self.largest:
                most = min(MAX_SEGMENTS, _MAX_BUFFER // size)
                for first in range(start, end - 1, most):
                    yield first, min(first + most, end)
            start = end

    def _send_batch(
        self, datagrams: Sequence[bytes], start: int, end: int, errors: dict[int, OSError]
    ) -> int:
        """The system takes all of a batch or none. Gives the position to go on from."""
        size = len(datagrams[start])
        option = (socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", size))
        try:
            self._socket.sendmsg((b"".join(datagrams[start:end]),), (option,))
        except OSError as error:
            if error.errno in _REFUSALS:
                self.largest = min(self.largest, size // 2)
                return start
            errors[start] = error  # A single send would have met it at the first datagram.
            return start + 1
        return end

    def _send_singly(
        self, datagrams: Sequence[bytes], start: int, end: int, errors: dict[int, OSError]
    ) -> None:
        left, send = iter(datagrams[start:end]), self._socket.send
        while length_hint(left):
            # Once the link is stuck, the rest would only wait too.
            stuck = errors.get(end - length_hint(left) - 1)
            if isinstance(stuck, BlockingIOError):
                errors.update(dict.fromkeys(range(end - length_hint(left), end), stuck))
                return
            try:
                for datagram in left:
                    send(datagram)
            except OSError as error:
                errors[end - length_hint(left) - 1] = error


def _can_segment(own: socket.socket) -> bool:
    """A kernel before 4.18 would ignore the option, and send the buffer as one datagram."""
    if sys.platform != "linux":
        return False
    try:
        own.getsockopt(socket.IPPROTO_UDP, UDP_SEGMENT)
    except OSError:
        return False
    return True
