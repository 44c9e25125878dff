"""What the emulators that accept connections share: the limit on them, and back-pressure."""

import asyncio
import socket
import struct
import time
from abc import abstractmethod
from collections import deque
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

from signallab.documents.emulators.base import StreamEmulator
from signallab.problems import Problem, problem
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import RawExchange
from workers.emulators.service import EmulatorService
from workers.emulators.tls import server_identity
from workers.network.routes import peer_of
from workers.runtime import JobContext

MAX_CONNECTIONS = 10_000
#: When to check whether the client reset an answer: after a local and a remote round trip.
RESET_CHECKS_S = (0.002, 0.25)
_NO_LINGER = struct.pack("ii", 1, 0)

M = TypeVar("M")


def reset(transport: asyncio.Transport) -> None:
    """Close with a TCP reset."""
    if not transport.is_closing():
        with suppress(OSError):
            peer = transport.get_extra_info("socket")
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
    transport.abort()


class StreamService(EmulatorService):
    """An emulator that accepts TCP connections, with or without TLS."""

    def __init__(self, document: StreamEmulator, context: EmulatorContext, job: JobContext) -> None:
        super().__init__(document, context, job)
        self.connections: set[Any] = set()
        self.tls = None
        if document.tls:
            self.tls, self.ca = server_identity(document.tls, self.local)

    @abstractmethod
    def connection(self) -> asyncio.Protocol:
        """Make the protocol object for a new client."""

    @abstractmethod
    def no_request(self, peer: str) -> Any:
        """The request to record for a connection that never sent one."""

    async def open(self) -> None:
        self._server = await self.loop.create_server(
            self.connection, sock=self.socket, backlog=socket.SOMAXCONN, ssl=self.tls
        )

    def close(self) -> None:
        self._server.close()
        for connection in list(self.connections):
            connection.transport.abort()

    def admit(self, connection: object, transport: asyncio.Transport) -> bool:
        """Keep a new connection, or reset it and return False if there are too many."""
        if len(self.connections) < MAX_CONNECTIONS:
            self.connections.add(connection)
            return True
        self.fail(peer_of(transport), problem("emulator.too_many_connections", max=MAX_CONNECTIONS))
        reset(transport)
        return False

    def fail(self, peer: str, error: Problem) -> None:
        """Count a failure of a connection that belongs to no request."""
        self.ledger.fail(self.ledger.keep(time.perf_counter(), self.no_request(peer)), error)

    def turn_away(self, peer: str) -> None:
        """Count a client that connected while the emulator was down."""
        self.ledger.turn_away(self.ledger.keep(time.perf_counter(), self.no_request(peer)))


class EmulatorConnection(asyncio.Protocol, Generic[M]):
    """Answers one message at a time, in order.

    While an answer is delayed or the client is not reading, messages wait in `backlog` and reading
    pauses. So a client costs one read and one answer of memory, however much it sends.
    """

    transport: asyncio.Transport

    def __init__(self, service: StreamService) -> None:
        self.service = service
        self.peer = ""
        self.backlog: deque[M] = deque()
        #: The number of reasons not to answer now, such as a delayed reply or a full write buffer.
        self.holds = 0
        #: The exchange whose answer is delayed or being streamed.
        self.owed: RawExchange | None = None
        self._finished_at: float | None = None
        self._was_closed_by_us = False

    @abstractmethod
    def answer(self, message: M) -> None:
        """Decide the reply to a message, and send it now or after its delay."""

    @abstractmethod
    def send(self, exchange: RawExchange) -> None:
        """Write the reply that has been decided for an exchange."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peer = peer_of(transport)
        self.service.admit(self, self.transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.service.connections.discard(self)
        self.holds += 1
        self.backlog.clear()
        if self.owed:
            self._note_leaving(self.owed)

    def eof_received(self) -> bool:
        """Keep the connection open if answers are still due.

        A half-closed client looks the same as one that has left. It counts as having left until it
        has taken an answer without a reset.
        """
        self._finished_at = time.perf_counter()
        if self.owed:
            self._note_leaving(self.owed)
        return self.holds > 0 and not self.service.tls  # TLS cannot stay half open.

    def pause_writing(self) -> None:
        self.holds += 1

    def resume_writing(self) -> None:
        self.service.loop.call_soon(self.release)

    def take(self, message: M) -> None:
        """Answer a message now, or queue it while the connection is on hold."""
        if self.holds:
            self.backlog.append(message)
            self.transport.pause_reading()
        else:
            self.answer(message)

    def release(self) -> None:
        """Remove one hold. If none is left, answer the backlog and resume reading."""
        self.holds -= 1
        while self.backlog and not self.holds:
            self.answer(self.backlog.popleft())
        if self.holds:
            return
        if self._finished_at:
            self.close()
        else:
            self.transport.resume_reading()

    def write(self, data: bytes) -> None:
        """Write, unless the transport is closing, which it is right after a failed write."""
        if not self.transport.is_closing():
            self.transport.write(data)

    def send_after(self, seconds: float, exchange: RawExchange) -> None:
        """Send the reply this long after its request came, and answer nothing else until then."""
        exchange.seconds = seconds
        self.owe(exchange)
        self.service.at(exchange.at + seconds, self._send_late, exchange)

    def owe(self, exchange: RawExchange) -> None:
        """Mark this exchange's answer as due, and hold the connection until `settle`."""
        self.holds += 1
        self.owed, exchange.pending = exchange, True

    def settle(self, exchange: RawExchange) -> None:
        """Release the connection once the answer that `owe` announced has been written."""
        if self.owed is exchange:
            self.owed = None
        if self._finished_at and not self.transport.is_closing():
            self.service.ledger.set_left(exchange, False)
            self._check_for_reset(exchange, RESET_CHECKS_S)
        else:
            self.release()

    def finish(self, exchange: RawExchange) -> None:
        """Close after this answer. For a half-closed client, `settle` first checks for a reset."""
        if self._finished_at and self.owed is exchange:
            self.backlog.clear()
        else:
            self.close()

    def close(self) -> None:
        """Answer nothing more, and close once what was written has left."""
        self.holds += 1
        self._was_closed_by_us = True
        self.transport.close()

    def reset(self) -> None:
        """Answer nothing more, and close at once with a TCP reset."""
        self.holds += 1
        self._was_closed_by_us = True
        reset(self.transport)

    def _send_late(self, exchange: RawExchange) -> None:
        exchange.pending = False
        if self.transport.is_closing():
            self._note_leaving(exchange)
            return
        self.send(exchange)
        if exchange.pending:  # The reply is a stream, which has taken a hold of its own.
            self.release()
        else:
            self.settle(exchange)

    def _note_leaving(self, exchange: RawExchange) -> None:
        if self._was_closed_by_us:
            exchange.pending = False
            if not exchange.left:
                exchange.reply = None
        else:
            self._finished_at = self._finished_at or time.perf_counter()
            self.service.ledger.set_left(exchange, True)
            exchange.seconds = max(self._finished_at - exchange.at, 0)

    def _check_for_reset(self, exchange: RawExchange, waits: tuple[float, ...]) -> None:
        """Find out whether a half-closed client has left: if so, our write brings a reset."""
        peer = self.transport.get_extra_info("socket")
        if self.transport.is_closing() or peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._note_leaving(exchange)
            self.transport.abort()
        elif waits and not self.backlog:
            self.service.loop.call_later(waits[0], self._check_for_reset, exchange, waits[1:])
        else:
            self.release()
