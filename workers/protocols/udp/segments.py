"""Sends many datagrams in one system call, with Linux's UDP segmentation offload.

A *run* is a series of datagrams of one size, which the kernel takes as one buffer and cuts up.
"""

import errno
import socket
import sys

from workers.engine.system import UDP_SEGMENT, send_many

#: Older kernels take no more segments than this.
_MAX_SEGMENTS = 64
#: What fits in one IP packet of either version, as the buffer must before it is cut.
_MAX_BUFFER = 65_000
#: A segment is larger than the link takes, or the route or the device cannot do this.
_REFUSALS = (errno.EINVAL, errno.EMSGSIZE, errno.EIO, errno.ENOPROTOOPT, errno.EOPNOTSUPP)
#: After a failure, this many go one by one, so that each has an outcome of its own.
_CAREFUL_SENDS = 4096


class BatchSocket:
    """A connected UDP socket. Batching changes neither the datagrams nor their order."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        #: The largest datagram that is tried in a run.
        self._largest = _MAX_BUFFER // 2 if _can_segment(connected) else 0
        self._careful = 0
        #: sendmmsg reports an error only for its first buffer, and otherwise just stops early.
        #: After that has happened, the next batch gets a call for each buffer, to learn the error.
        self._missed_error = False

    def send(self, datagrams: list[bytes]) -> dict[int, OSError]:
        """Send them all, and give the error of each position that failed. A hot path."""
        errors: dict[int, OSError] = {}
        if self._careful > 0:
            self._careful -= len(datagrams)
        done = self._send_runs(datagrams, errors) if self._careful <= 0 else 0
        self._send_singly(datagrams, done, errors)
        if errors:
            self._careful = _CAREFUL_SENDS
        return errors

    def close(self) -> None:
        self._socket.close()

    def _send_runs(self, datagrams: list[bytes], errors: dict[int, OSError]) -> int:
        """Send runs until the first error, and return the position of the next datagram."""
        most = 1 if self._missed_error else len(datagrams)
        self._missed_error, start = False, 0
        while start < len(datagrams):
            buffers, sizes, ends = _runs(datagrams, start, most, self._largest)
            try:
                taken = send_many(self._socket, buffers, sizes)
            except OSError as error:  # The system takes all of a run, or none.
                if sizes[0] and error.errno in _REFUSALS:
                    self._largest = sizes[0] // 2
                    continue
                errors[start] = error
                return start + 1
            start = ends[taken - 1]
            if taken < len(buffers):
                self._missed_error = True
                break
        return start

    def _send_singly(self, datagrams: list[bytes], start: int, errors: dict[int, OSError]) -> None:
        for position in range(start, len(datagrams)):
            error = errors.get(position - 1)
            if isinstance(error, BlockingIOError):  # The link is stuck: the rest would wait too.
                errors[position] = error
                continue
            try:
                self._socket.send(datagrams[position])
            except OSError as failure:
                errors[position] = failure


def _runs(
    datagrams: list[bytes], start: int, most: int, largest: int
) -> tuple[list[bytes], list[int], list[int]]:
    """Each run's bytes, the size of its segments or 0 if it is one datagram, and where it ends."""
    buffers: list[bytes] = []
    sizes, ends = [], []
    while start < len(datagrams) and len(buffers) < most:
        first = datagrams[start]
        end = _end_of_run(datagrams, start, len(first)) if 0 < len(first) <= largest else start + 1
        buffers.append(b"".join(datagrams[start:end]) if end > start + 1 else first)
        sizes.append(len(first) if end > start + 1 else 0)
        ends.append(end)
        start = end
    return buffers, sizes, ends


def _end_of_run(datagrams: list[bytes], start: int, size: int) -> int:
    """Where the run from `start` ends. Its datagrams have one size, but the last may be shorter."""
    limit = min(len(datagrams), start + _MAX_SEGMENTS, start + _MAX_BUFFER // size)
    for end in range(start + 1, limit):
        datagram = datagrams[end]
        if len(datagram) != size:
            return end + 1 if 0 < len(datagram) < size else end
    return limit


def _can_segment(own: socket.socket) -> bool:
    """A kernel before 4.18 would ignore the option, and send the buffer as one datagram."""
    if sys.platform != "linux":
        return False
    try:
        own.getsockopt(socket.IPPROTO_UDP, UDP_SEGMENT)
    except OSError:
        return False
    return True
