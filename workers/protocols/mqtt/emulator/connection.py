"""A client's connection: plain MQTT, or MQTT over WebSocket on the same port."""

import asyncio
from time import perf_counter
from typing import cast

from signallab.documents.emulators.base import MAX_BODY
from signallab.problems import problem
from signallab.protocols.mqtt.packets import Reason, Violation
from signallab.text import cut
from workers.emulators.connections import StreamService
from workers.network.routes import peer_of
from workers.protocols.mqtt.emulator.clients import BrokerHost, ServedClient
from workers.protocols.mqtt.emulator.sessions import MAX_HELD_BYTES
from workers.protocols.mqtt.tunnel import Tunnel

#: Packets are written together, once per turn of the loop or when this many bytes have gathered. A
#: client with more than this many unsent bytes counts as slow.
WRITE_BUFFER = 64 * 1024


class BrokerConnection(ServedClient, asyncio.Protocol):
    """Carries one client's bytes between its socket and the broker, unwrapping WebSocket."""

    transport: asyncio.Transport

    def __init__(self, service: StreamService, host: BrokerHost) -> None:
        super().__init__(host)
        self.heard_at = perf_counter()
        self._service = service
        self._tunnel: Tunnel | None = None
        self._has_begun = False
        self._unsent = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(WRITE_BUFFER)
        self.peer = peer_of(transport)
        self._service.admit(self, self.transport)

    def data_received(self, data: bytes) -> None:
        if self.has_left:
            return
        if not self._has_begun and data.startswith(b"G"):  # GET. A CONNECT begins with 0x10.
            self._tunnel = Tunnel(self._write, MAX_HELD_BYTES)
        self._has_begun = True
        try:
            if self.receive(self._tunnel.receive(data) if self._tunnel else data):
                self.heard_at = perf_counter()
        except Violation as violation:
            error = problem("emulator.request_invalid", detail=cut(str(violation)))
            if violation.reason == Reason.PACKET_TOO_LARGE:
                error = problem("emulator.too_large", max=MAX_BODY)
            self._service.fail(self.peer, error)
            self.dismiss(violation.reason)
        if self._tunnel and self._tunnel.has_ended:
            self.leave()

    def connection_lost(self, exc: Exception | None) -> None:
        self._service.connections.discard(self)
        if not self.has_left and self.reader.is_mid_packet:
            self._service.fail(self.peer, problem("emulator.request_unfinished"))
        self.leave()

    def pause_writing(self) -> None:
        self.has_room = False

    def resume_writing(self) -> None:
        self._service.loop.call_soon(self._catch_up)

    def send(self, data: bytes) -> None:
        """A hot path."""
        if not self._unsent:
            self._service.loop.call_soon(self._flush)
        self._unsent += data
        if len(self._unsent) > WRITE_BUFFER:
            self._flush()

    def close(self) -> None:
        """Close after sending what is queued, such as a refusal, or abort if the client is slow."""
        self._flush()
        if self._tunnel:
            self._tunnel.close()
        if self.has_room:
            self.transport.close()
        else:
            self.transport.abort()

    def _flush(self) -> None:
        if not self._unsent:
            return
        data = bytes(self._unsent)
        self._unsent.clear()
        if self._tunnel:
            self._tunnel.send(data)
        else:
            self._write(data)

    def _write(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        self.transport.write(data)
        # Acknowledgements must not pile up for a client that sends but never reads.
        if not self.has_room and self.transport.get_write_buffer_size() > MAX_HELD_BYTES:
            self.transport.pause_reading()

    def _catch_up(self) -> None:
        if self.has_left or self.transport.is_closing():
            return
        self.has_room = self.transport.get_write_buffer_size() <= WRITE_BUFFER
        self.transport.resume_reading()
        if self.session:
            self.session.send_waiting()
