"""Waiting until a TCP peer has received all that was written to it."""

import asyncio
import fcntl
import socket
import sys
import termios
from time import perf_counter

#: A peer that does not read is waited for this long.
PATIENCE_S = 10

_LONGEST_PAUSE_S = 0.05
_SO_NWRITE = 0x1024  # From macOS's <sys/socket.h>.


async def delivered(transport: asyncio.Transport) -> None:
    """Wait until the peer has acknowledged everything. There is no event for it, so this polls."""
    deadline, pause = perf_counter() + PATIENCE_S, 0.001
    while not transport.is_closing() and perf_counter() < deadline:
        own = transport.get_extra_info("socket")
        if not transport.get_write_buffer_size() and not _unacknowledged(own):
            return
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_S)


def _unacknowledged(own: socket.socket) -> int:
    if sys.platform == "darwin":
        return own.getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
    return int.from_bytes(fcntl.ioctl(own.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
