"""A UDP client's own socket to the target."""

import asyncio
import socket
from collections.abc import Callable

from signallab.network.addresses import Address
from workers.network.routes import family_of
from workers.protocols.udp.sockets import destination, widen_buffer
from workers.relays.capture import CapturedFlow


class Upstream:
    """Calls `read(self)` when answers wait. Whoever meets an error on it calls `recover`."""

    def __init__(
        self, target: Address, connection: CapturedFlow, read: Callable[["Upstream"], None]
    ) -> None:
        self.connection = connection
        self._socket = own = widen_buffer(socket.socket(family_of(target), socket.SOCK_DGRAM))
        try:
            own.setblocking(False)
            own.connect(destination(own, target))
        except OSError:
            own.close()
            raise
        self.send, self.receive = own.send, own.recv
        self._read = read
        self._loop = asyncio.get_running_loop()
        self._is_recovering = False
        self._watch()

    def recover(self) -> None:
        """Watch the socket again. uvloop stops at its first error, such as a refusal."""
        if not self._is_recovering:
            self._is_recovering = True
            self._loop.call_soon(self._watch)

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _watch(self) -> None:
        self._is_recovering = False
        descriptor = self._socket.fileno()
        if descriptor >= 0:
            self._loop.remove_reader(descriptor)
            self._loop.add_reader(descriptor, self._read, self)
