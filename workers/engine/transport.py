"""One TCP connection, plain or with TLS, that knows when its bytes arrived.

A busy process gets to a socket long after its answer came. Linux stamps each packet on arrival, so
that this delay is not taken for the server's. asyncio's transports drop that stamp, and their TLS
costs more than all the rest of a request.
"""

import asyncio
import socket
import ssl
from collections import deque
from contextlib import suppress

from signallab.network.addresses import Address
from workers.engine.system import Poller, Socket

#: The most plain bytes in one TLS record.
_RECORD = 16_384


class Receiver:
    """What a transport tells of its connection. The names are those of an asyncio protocol."""

    def data_received(self, data: bytes) -> None:
        raise NotImplementedError

    def connection_lost(self, exc: Exception | None) -> None:
        """Called once, however it has ended."""

    def pause_writing(self) -> None:
        """The system has not taken all that was written."""

    def resume_writing(self) -> None:
        """Now it has."""


class TlsSession:
    """OpenSSL's state for one connection. It does no I/O itself."""

    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.state = context.wrap_bio(self.incoming, self.outgoing, server_hostname=server_name)
        #: Whether the peer has ended the session, and the error if it has broken.
        self.has_ended = False
        self.error: Exception | None = None
        self._take, self._read = self.incoming.write, self.state.read
        self._give, self._write = self.outgoing.read, self.state.write

    def encrypt(self, plain: bytes) -> bytes:
        """A hot path."""
        self._write(plain)
        return self._give()

    def decrypt(self, data: bytes) -> bytes:
        """The plain bytes of the records that `data` completes. A hot path."""
        self._take(data)
        pieces = []
        try:
            # Reading until OpenSSL asks for more would cost an exception each time.
            while self.incoming.pending and not self.has_ended:
                piece = self._read(_RECORD)
                pieces.append(piece)
                self.has_ended = not piece
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.has_ended = True
            self.error = None if isinstance(error, ssl.SSLZeroReturnError) else error
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    def goodbye(self) -> bytes:
        with suppress(ssl.SSLError):
            self.state.unwrap()
        return self.outgoing.read()


class Transports:
    """The open transports of one loop."""

    def __init__(self) -> None:
        self.poller = Poller()
        self.by_descriptor: dict[int, Transport] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.poller.descriptor, self.serve)

    def serve(self) -> None:
        """A hot path."""
        for descriptor in self.poller.ready():
            # An earlier one's answer may have closed this connection.
            transport = self.by_descriptor.get(descriptor)
            if transport is not None:
                transport.serve()

    def close(self) -> None:
        for transport in list(self.by_descriptor.values()):
            transport.abort()
        self._loop.remove_reader(self.poller.descriptor)
        self.poller.close()


class Transport:
    """Owns a connected socket. Its methods do what those of an asyncio transport do, but it
    reads nothing before the first `resume_reading`."""

    def __init__(
        self,
        transports: Transports,
        connected: socket.socket,
        tls: TlsSession | None,
        receiver: Receiver,
    ) -> None:
        self.socket = Socket(connected)
        self.tls = tls
        #: Why the system has refused a write, after which all that is written is dropped.
        self.write_error: OSError | None = None
        self._transports = transports
        self._connected = connected
        self._descriptor = connected.fileno()
        self._receiver = receiver
        #: What the system has not taken yet, but for the first `_sent` bytes of the first piece.
        self._unsent: deque[bytes] = deque()
        self._sent = 0
        self._is_reading = self._is_closing = False
        transports.by_descriptor[self._descriptor] = self

    def write(self, data: bytes) -> None:
        """A hot path."""
        if self._is_closing or not data:
            return
        try:
            self._send(data if self.tls is None else self.tls.encrypt(data))
        except ssl.SSLError as error:
            self._end_soon(error)

    def serve(self) -> None:
        """The system says that the socket is ready. A hot path."""
        if self._unsent:
            self._send_unsent()
        if not self._is_reading:
            return
        try:
            data = self.socket.receive()
        except OSError as error:
            self._end(error)
            return
        if data is None:
            return
        if not data:
            self._end(None)
        elif self.tls is None:
            self._receiver.data_received(data)
        else:
            self._decrypt(data)

    def pause_reading(self) -> None:
        self._set_reading(False)

    def resume_reading(self) -> None:
        if not self._is_reading:
            self._set_reading(True)
            # The server may have spoken with the end of its handshake.
            if self.tls is not None and self.tls.incoming.pending:
                asyncio.get_running_loop().call_soon(self._decrypt, b"")

    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def ends(self) -> tuple[str, str]:
        """Our address and the peer's, which are empty if the connection has gone."""
        try:
            own, peer = self._connected.getsockname(), self._connected.getpeername()
        except OSError:
            return "", ""
        return str(Address.of(own)), str(Address.of(peer))

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        """Close it once all that was written has left."""
        if self._is_closing:
            return
        if self.tls is not None:
            self._send(self.tls.goodbye())
        self._set_reading(False)
        self._is_closing = True
        if not self._unsent:
            self._end_soon(None)

    def abort(self) -> None:
        self._end_soon(None)

    def _send(self, data: bytes) -> None:
        if self._unsent:
            self._unsent.append(data)
            return
        self._sent = self._taken_of(data, 0)
        if self._sent < len(data):
            self._unsent.append(data)
            self._watch()
            self._receiver.pause_writing()

    def _send_unsent(self) -> None:
        while self._unsent:
            self._sent += self._taken_of(self._unsent[0], self._sent)
            if self._sent < len(self._unsent[0]):
                return
            self._unsent.popleft()
            self._sent = 0
        if self._is_closing:
            self._end_soon(None)
        else:
            self._watch()
            self._receiver.resume_writing()

    def _taken_of(self, data: bytes, start: int) -> int:
        try:
            return self.socket.send(data, start)
        except OSError as error:
            self.write_error = error
            # A server may refuse a long body and close. Reading gives its answer, and then the end.
            return len(data) - start

    def _decrypt(self, data: bytes) -> None:
        tls = self.tls
        assert tls is not None
        plain = tls.decrypt(data)
        if plain and not self._is_closing:
            self._receiver.data_received(plain)
        if tls.has_ended:
            self._end(tls.error)

    def _set_reading(self, is_reading: bool) -> None:
        if is_reading != self._is_reading and not self._is_closing:
            self._is_reading = is_reading
            self._watch()

    def _watch(self) -> None:
        self._transports.poller.watch(self._descriptor, self._is_reading, bool(self._unsent))

    def _end(self, error: Exception | None) -> None:
        if self._close_socket():
            self._receiver.connection_lost(error)

    def _end_soon(self, error: Exception | None) -> None:
        """The receiver has called us, so it hears of the end only at the loop's next turn."""
        if self._close_socket():
            asyncio.get_running_loop().call_soon(self._receiver.connection_lost, error)

    def _close_socket(self) -> bool:
        """Whether it was still open."""
        if self._descriptor < 0:
            return False
        self._is_closing, self._is_reading = True, False
        self._unsent.clear()
        self._watch()
        del self._transports.by_descriptor[self._descriptor]
        self._connected.close()
        self._descriptor = -1
        return True
