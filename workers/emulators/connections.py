"""What the emulators that accept connections share: the limit on them, and back-pressure."""

import asyncio
import socket
import struct
import time
from abc import abstractmethod
from collections import deque
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

from signallab.addresses import Address
from signallab.documents.emulators.base import StreamEmulator
from signallab.errors import Problem, problem
from workers.emulators.exchanges import Kept
from workers.emulators.rules import Setting
from workers.emulators.service import Service
from workers.emulators.tls import server_identity
from workers.runtime import JobContext

MAX_CONNECTIONS = 10_000
_NO_LINGER = struct.pack("ii", 1, 0)

M = TypeVar("M")


def peer_of(transport: asyncio.BaseTransport) -> str:
    """Empty for a client that has gone before it was accepted."""
    address = transport.get_extra_info("peername")
    return str(Address.of(address)) if address else ""


def reset(transport: asyncio.Transport) -> None:
    """Close with a TCP reset."""
    if not transport.is_closing():
        with suppress(OSError):
            peer = transport.get_extra_info("socket")
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
    transport.abort()


class StreamService(Service):
    def __init__(self, document: StreamEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.connections: set[Any] = set()
        self._tls = None
        if document.tls:
            self._tls, self.ca = server_identity(document.tls, self.local)

    @abstractmethod
    def connection(self) -> asyncio.Protocol: ...

    @abstractmethod
    def no_request(self, peer: str) -> Any:
        """What is kept as the request of a connection that made none."""

    async def open(self) -> None:
        self._server = await self.loop.create_server(
            self.connection, sock=self.socket, backlog=socket.SOMAXCONN, ssl=self._tls
        )

    def close(self) -> None:
        self._server.close()
        for connection in list(self.connections):
            connection.transport.abort()

    def admit(self, connection: object, transport: asyncio.Transport) -> bool:
        if len(self.connections) < MAX_CONNECTIONS:
            self.connections.add(connection)
            return True
        self.fail(peer_of(transport), problem("emulator.too_many_connections", max=MAX_CONNECTIONS))
        reset(transport)
        return False

    def fail(self, peer: str, error: Problem) -> None:
        self.ledger.fail(self.ledger.keep(time.perf_counter(), self.no_request(peer)), error)

    def turn_away(self, peer: str) -> None:
        self.ledger.turn_away(self.ledger.keep(time.perf_counter(), self.no_request(peer)))


class Connection(asyncio.Protocol, Generic[M]):
    """Answers one message at a time, in order.

    While an answer is delayed or the client is not reading, messages wait in `backlog` and reading
    pauses. So a client costs one read and one answer of memory, however much it sends.
    """

    transport: asyncio.Transport

    def __init__(self, service: StreamService) -> None:
        self.service = service
        self.peer = ""
        self.backlog: deque[M] = deque()
        #: How many reasons there are not to answer now.
        self.holds = 0
        self._client_has_finished = False

    @abstractmethod
    def answer(self, message: M) -> None: ...

    @abstractmethod
    def send(self, kept: Kept) -> None: ...

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peer = peer_of(transport)
        self.service.admit(self, self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.service.connections.discard(self)
        self.holds += 1
        self.backlog.clear()

    def eof_received(self) -> bool:
        """A client that has finished sending is still owed its answers."""
        self._client_has_finished = True
        return self.holds > 0

    def pause_writing(self) -> None:
        self.holds += 1

    def resume_writing(self) -> None:
        self.service.loop.call_soon(self.release)

    def take(self, message: M) -> None:
        if self.holds:
            self.backlog.append(message)
            self.transport.pause_reading()
        else:
            self.answer(message)

    def release(self) -> None:
        self.holds -= 1
        while self.backlog and not self.holds:
            self.answer(self.backlog.popleft())
        if self.holds:
            return
        if self._client_has_finished:
            self.close()
        else:
            self.transport.resume_reading()

    def write(self, data: bytes) -> None:
        """A write that fails closes the transport at once, while messages are still being taken."""
        if not self.transport.is_closing():
            self.transport.write(data)

    def send_after(self, seconds: float, kept: Kept) -> None:
        kept.seconds = seconds
        self.holds += 1
        self.service.at(kept.at + seconds, self._send_late, kept)

    def close(self) -> None:
        self.holds += 1
        self.transport.close()

    def reset(self) -> None:
        self.holds += 1
        reset(self.transport)

    def _send_late(self, kept: Kept) -> None:
        if not self.transport.is_closing():
            self.send(kept)
            self.release()
