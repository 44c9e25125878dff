"""Sends many datagrams in one system call, where Linux can cut a buffer into them itself."""

import errno
import socket
import sys
from collections.abc import Sequence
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
        self._largest = _MAX_BUFFER // 2 if _can_segment(connected) else 0
        self._careful = 0

    def send(self, datagrams: Sequence[bytes]) -> dict[int, OSError]:
        """Send them all, and give the error of each position that failed. A hot path."""
        errors: dict[int, OSError] = {}
        if self._careful > 0:
            self._careful -= len(datagrams)
        done = self._send_batches(datagrams, errors) if self._careful <= 0 else 0
        self._send_singly(datagrams, done, errors)
        if errors:
            self._careful = _CAREFUL_SENDS
        return errors

    def close(self) -> None:
        self._socket.close()

    def _send_batches(self, datagrams: Sequence[bytes], errors: dict[int, OSError]) -> int:
        """Go on until the first error, and give the position of the next datagram."""
        sizes, start = list(map(len, datagrams)), 0
        while start < len(sizes) and self._largest:
            size = sizes[start]
            end = _end_of_batch(sizes, start) if 0 < size <= self._largest else start + 1
            try:
                if end == start + 1:
                    self._socket.send(datagrams[start])
                else:
                    option = (socket.IPPROTO_UDP, UDP_SEGMENT, size.to_bytes(2, sys.byteorder))
                    self._socket.sendmsg((b"".join(datagrams[start:end]),), (option,))
                start = end
            except OSError as error:  # The system takes all of a batch, or none.
                if end > start + 1 and error.errno in _REFUSALS:
                    self._largest = size // 2
                else:
                    errors[start] = error
                    return start + 1
        return start

    def _send_singly(
        self, datagrams: Sequence[bytes], start: int, errors: dict[int, OSError]
    ) -> None:
        left, send = iter(datagrams[start:]), self._socket.send
        while start < len(datagrams):
            error = errors.get(start - 1)
            if isinstance(error, BlockingIOError):  # The link is stuck: the rest would wait too.
                errors.update(dict.fromkeys(range(start, len(datagrams)), error))
                return
            try:
                for datagram in left:
                    send(datagram)
                return
            except OSError as failure:
                start = len(datagrams) - length_hint(left)
                errors[start - 1] = failure


def _end_of_batch(sizes: list[int], start: int) -> int:
    """A batch is neighbours of one size, and may end with one that is shorter."""
    size, end = sizes[start], start + 1
    limit = min(len(sizes), start + MAX_SEGMENTS, start + _MAX_BUFFER // size)
    while end < limit and sizes[end] == size:
        end += 1
    return end + (end < limit and 0 < sizes[end] < size)


def _can_segment(own: socket.socket) -> bool:
    """A kernel before 4.18 would ignore the option, and send the buffer as one datagram."""
    if sys.platform != "linux":
        return False
    try:
        own.getsockopt(socket.IPPROTO_UDP, UDP_SEGMENT)
    except OSError:
        return False
    return True
