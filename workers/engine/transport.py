"""One TCP connection, plain or with TLS, that knows when its bytes arrived.

A busy process gets to a socket long after its answer came. Linux stamps each packet on arrival, so
that this delay is not taken for the server's. asyncio's transports drop that stamp, and their TLS
costs more than all the rest of a request.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

from signallab.network.addresses import Address
from signallab.runtime import octets
from workers.engine.system import Poller, Socket, clock

#: The most plain bytes in one TLS record.
_RECORD = 16_384
#: How many connections are served together.
_BATCH = 16


class Receiver:
    """What a transport tells of its connection. The names are those of an asyncio protocol."""

    def data_received(self, data: bytes) -> None:
        raise NotImplementedError

    def connection_lost(self, exc: Exception | None) -> None:
        """Called once, however it has ended."""

    def leaving(self, written: float, now: float) -> None:
        """Bytes that were given to `write` at the time `written` go to the system `now`."""

    def resume_writing(self) -> None:
        """The system could not take all that was written at once, and now has."""


class TlsSession:
    """OpenSSL's state for one connection. It does no I/O itself."""

    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.state = context.wrap_bio(self.incoming, self.outgoing, server_hostname=server_name)
        #: Whether the peer has ended the session, and the error if it has broken.
        self.has_ended = False
        self.error: Exception | None = None
        # `SSLObject.read` and `write` only call this object, through a costly frame of Python.
        inner = self.state._sslobj  # type: ignore[attr-defined]
        self._take, self._read = self.incoming.write, inner.read
        self._give, self._write = self.outgoing.read, inner.write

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
        return pieces[0] if len(pieces) == 1 else octets.joined(pieces)

    def goodbye(self) -> bytes:
        with suppress(ssl.SSLError):
            self.state.unwrap()
        return self.outgoing.read()


class Transports:
    """The open transports of one loop."""

    def __init__(self) -> None:
        self.poller = Poller()
        self.by_descriptor: dict[int, Transport] = {}
        #: While a batch is being served: the transports whose writes wait for its end.
        self.holding: list[Transport] | None = None
        #: Who waits for each socket that is still connecting.
        self._connecting: dict[int, asyncio.Future[None]] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.poller.descriptor, self.serve)

    def wake_when_ready(self, descriptor: int, ready: asyncio.Future[None], to_write: bool) -> None:
        """For a socket that has no transport yet. Call `forget` afterwards."""
        self._connecting[descriptor] = ready
        self.poller.watch(descriptor, not to_write, to_write)

    def forget(self, descriptor: int) -> None:
        if self._connecting.pop(descriptor, None) is not None:
            self.poller.watch(descriptor, False, False)

    def serve(self) -> None:
        """A hot path."""
        ready = self.poller.ready()
        for descriptor in ready if self._connecting else ():
            waiting = self._connecting.get(descriptor)
            if waiting is not None and not waiting.done():
                waiting.set_result(None)
        for first in range(0, len(ready), _BATCH):
            # An earlier one's answer may have closed a connection.
            batch = [self.by_descriptor.get(each) for each in ready[first : first + _BATCH]]
            self._serve_batch([each for each in batch if each is not None])

    def _serve_batch(self, batch: list["Transport"]) -> None:
        """Each stage is done for all before the next begins. A system call pushes our code out of
        the processor's caches, so going through all stages for each connection takes far longer."""
        for transport in batch:
            transport.receive()
        for transport in batch:
            transport.decrypt()
        holding: list[Transport] = []
        self.holding = holding
        for transport in batch:
            try:
                transport.deliver()
            except Exception as error:  # As in the loop, a fault of ours costs one connection.
                self._loop.call_exception_handler(
                    {"message": "receiver failed", "exception": error}
                )
                transport.abort()
        self.holding = None
        for transport in holding:
            transport.encrypt_held()
        for transport in holding:
            transport.send_held()

    def close(self) -> None:
        for transport in list(self.by_descriptor.values()):
            transport.abort()
        for waiting in self._connecting.values():
            waiting.cancel()
        self._connecting.clear()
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
        #: The pieces still to be sent. The system has taken the first `_sent` bytes of the first.
        self._unsent: list[bytes] = []
        self._sent = 0
        #: Between the stages of a batch: what has come, and whether the end follows it.
        self._received = b""
        self._has_ended = False
        self._error: Exception | None = None
        #: What was written during a batch, before and after encryption, and since when it waits.
        self._held = self._held_encrypted = b""
        self._held_since = 0.0
        self._is_reading = self._is_closing = False
        transports.by_descriptor[self._descriptor] = self

    def write(self, data: bytes) -> None:
        """A hot path."""
        if self._is_closing or not data:
            return
        if self._held:
            self._held += data
            return
        self._held, self._held_since = data, clock()
        if self._transports.holding is None:
            self._flush()
        else:
            self._transports.holding.append(self)

    def receive(self) -> None:
        """The system says that the socket is ready. This and the other stages are hot paths."""
        if self._unsent:
            self._send_unsent()
        if not self._is_reading:
            return
        try:
            data = self.socket.receive()
        except OSError as error:
            self._has_ended, self._error = True, error
            return
        if data is not None:
            self._received, self._has_ended = data, not data

    def decrypt(self) -> None:
        tls = self.tls
        if tls is not None and self._received:
            self._received = tls.decrypt(self._received)
            self._has_ended, self._error = tls.has_ended, tls.error

    def deliver(self) -> None:
        data, self._received = self._received, b""
        if data and not self._is_closing:
            self._receiver.data_received(data)
        if self._has_ended:
            self._end(self._error)

    def encrypt_held(self) -> None:
        if self._held:
            self._held, self._held_encrypted = b"", self._encrypted(self._held)

    def send_held(self) -> None:
        data, self._held_encrypted = self._held_encrypted, b""
        if data:
            self._receiver.leaving(self._held_since, clock())
            self._send(data)

    def pause_reading(self) -> None:
        self._set_reading(False)

    def resume_reading(self) -> None:
        if not self._is_reading:
            self._set_reading(True)
            # The server may have spoken with the end of its handshake.
            if self.tls is not None and self.tls.incoming.pending:
                asyncio.get_running_loop().call_soon(self._deliver_early_bytes)

    def has_unsent(self) -> bool:
        """Send what is held back for the batch, and say whether the system has left any of it."""
        self._flush()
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
        self._flush()
        if self.tls is not None and not self._is_closing:
            self._send(self.tls.goodbye())
        self._set_reading(False)
        self._is_closing = True
        if not self._unsent:
            self._end_soon(None)

    def abort(self) -> None:
        self._end_soon(None)

    def _flush(self) -> None:
        self.encrypt_held()
        self.send_held()

    def _encrypted(self, data: bytes) -> bytes:
        if self.tls is None:
            return data
        try:
            return self.tls.encrypt(data)
        except ssl.SSLError as error:
            self._end_soon(error)
            return b""

    def _send(self, data: bytes) -> None:
        if not data:
            return
        if self._unsent:
            self._unsent.append(data)
            return
        self._sent = self._taken_of(data, 0)
        if self._sent < len(data):
            self._unsent.append(data)
            self._watch()

    def _send_unsent(self) -> None:
        while self._unsent:
            self._sent += self._taken_of(self._unsent[0], self._sent)
            if self._sent < len(self._unsent[0]):
                return
            del self._unsent[0]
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

    def _deliver_early_bytes(self) -> None:
        assert self.tls is not None
        self._received = self.tls.decrypt(b"")
        self._has_ended, self._error = self.tls.has_ended, self.tls.error
        self.deliver()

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
        self._held = self._held_encrypted = b""
        self._watch()
        del self._transports.by_descriptor[self._descriptor]
        self._connected.close()
        self._descriptor = -1
        return True
