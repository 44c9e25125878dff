"""A TCP port that can stop listening for a while, and stays ours meanwhile."""

import asyncio
import socket
from collections.abc import Callable

from signallab.network.addresses import Address
from workers.network.routes import transport_errors


class Listener:
    """A listening socket. While it is paused, the system refuses clients as at a closed port."""

    def __init__(self, bound: socket.socket, accept: Callable[[], asyncio.Protocol]) -> None:
        self._socket = bound
        self._family, self._address = bound.family, bound.getsockname()
        self._accept = accept
        self._server: asyncio.Server | None = None
        self._is_listening = True
        self._changing = asyncio.Lock()

    async def set(self, *, listening: bool) -> None:
        """Accept connections, or have the system refuse them."""
        async with self._changing:
            with transport_errors(Address.of(self._address)):
                if listening and not self._server:
                    self._allow_reuse(True)
                    self._server = await asyncio.get_running_loop().create_server(
                        self._accept, sock=self._socket, backlog=socket.SOMAXCONN
                    )
                elif not listening and self._is_listening:
                    self._hold_the_port()
                self._is_listening = listening

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
        self._socket.close()

    def _hold_the_port(self) -> None:
        """Swap in a socket that is only bound, since not every system lets one stop listening."""
        self.close()
        self._socket = socket.socket(self._family, socket.SOCK_STREAM)
        self._allow_reuse(True)
        self._socket.bind(self._address)
        self._allow_reuse(False)

    def _allow_reuse(self, allowed: bool) -> None:
        """Reuse is needed to bind beside open connections, but would also let others bind."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, allowed)
