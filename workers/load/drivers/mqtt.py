"""MQTT 3.1.1: a request is a PUBLISH, answered by PUBACK or PUBCOMP, and at QoS 0 by nothing."""

import asyncio
from collections import deque
from contextlib import suppress

from signallab.commands.sends import MqttConfig
from signallab.documents import forms
from signallab.documents.nodes import Mqtt
from signallab.errors import LabError
from signallab.tasks import Tasks
from workers.load.driver import Connection, OneWayDriver
from workers.load.recorder import FAILED, OK, RESET, SENT
from workers.load.slots import CONNECTING_S, affordable, note_exhaustion
from workers.protocols import mqtt
from workers.protocols.mqtt import FAILURES
from workers.protocols.network import transport_errors

#: One packet is under way on a connection, so they can all have the same id.
_ID = b"\x00\x01"
_PUBACK, _PUBREC, _PUBREL, _PUBCOMP = (bytes((kind, 2)) + _ID for kind in b"\x40\x50\x62\x70")
_PINGREQ, _PINGRESP, _DISCONNECT = b"\xc0\x00", b"\xd0\x00", b"\xe0\x00"
#: At QoS 0 a ping follows this many messages, and a client with two unanswered ones waits.
#: Otherwise megabytes in the system's buffers would pass for messages that the broker took.
_PING_AFTER = 128
_RECONNECT_S = 0.1


class MqttDriver(OneWayDriver[Mqtt]):
    async def prepare(self) -> None:
        node = self.node
        self.timeout_s = mqtt.ACKNOWLEDGED_S if node.qos else None
        self._config = MqttConfig(
            node.host, node.port, username=node.username, password=node.password
        )
        self._address = await self.resolved(mqtt.broker_of(self._config), "host")
        topic, payload = self.text(node.topic, "topic"), self.text(node.payload, "payload")
        first = bytes((0x30 | node.qos << 1 | node.retain,))
        packet_id = _ID if node.qos else b""

        def build() -> bytes:
            forms.topic(name := topic(), None)
            named = name.encode()
            rest = len(named).to_bytes(2) + named + packet_id + payload().encode()
            return first + _remaining_length(len(rest)) + rest

        self.build = build
        # For QoS 0:
        self._clients: deque[Client] = deque()
        self._tasks = Tasks()
        self._why_none = RESET

    async def connect(self) -> "Client":
        broker = mqtt.broker_of(self._config)
        with transport_errors(broker, *FAILURES):
            session = mqtt.Session(broker, *await asyncio.open_connection(*self._address))
            try:
                await session.log_in(self._config)
            except BaseException:
                session.writer.transport.abort()
                raise
        return Client(session)

    async def open(self, connections: int) -> None:
        tried = [asyncio.Event() for _ in range(affordable(connections, self.recorder))]
        for each in tried:
            self._tasks.start("client", self._stay_connected(each))
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECTING_S):
                for each in tried:
                    await each.wait()

    def has_room(self) -> bool:
        """Move on to the next client that the broker is reading from."""
        for _ in range(len(self._clients)):
            self._clients.rotate()
            if self._clients[0].is_open and self._clients[0].has_room:
                return True
        return not self._clients

    def send(self, messages: list[bytes]) -> list[int]:
        if self._clients:
            self._clients[0].publish(messages)
        return [SENT if self._clients else self._why_none] * len(messages)

    async def drain(self) -> None:
        """The broker hangs up on DISCONNECT, which shows that it has read all before it."""
        self._tasks.cancel()
        clients = [each for each in self._clients if each.is_open]
        for client in clients:
            client.write(_DISCONNECT)
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECTING_S):
                for client in clients:
                    await client.lost.wait()

    def close(self) -> None:
        self._tasks.cancel()
        for client in self._clients:
            client.close()

    async def _stay_connected(self, tried: asyncio.Event) -> None:
        while True:
            try:
                self._clients.append(client := await self.connect())
            except LabError as error:
                note_exhaustion(error, self.recorder, self._clients)
                self._why_none = self.failure(error)
                tried.set()
                await asyncio.sleep(_RECONNECT_S)
            else:
                tried.set()
                await client.lost.wait()
                self._clients.remove(client)


def _remaining_length(size: int) -> bytes:
    if size < 128:
        return bytes((size,))
    return bytes((size & 127 | 128,)) + _remaining_length(size >> 7)


class Client(Connection):
    def __init__(self, session: mqtt.Session) -> None:
        self.lost = asyncio.Event()
        self._session = session  # Its writer would close the transport if it were collected.
        self._unread = b""
        self._unpinged = self._pings = 0
        self.take_over(session.writer.transport)

    @property
    def has_room(self) -> bool:
        return self._pings < 2 and not self.transport.get_write_buffer_size()

    def publish(self, messages: list[bytes]) -> None:
        self._unpinged += len(messages)
        ping = self._unpinged >= _PING_AFTER
        if ping:
            self._unpinged, self._pings = 0, self._pings + 1
        self.write(b"".join(messages) + _PINGREQ * ping)

    def data_received(self, data: bytes) -> None:
        """A client that only publishes gets only short packets, whose second byte is a length."""
        self._unread += data
        while len(self._unread) >= 2 and len(self._unread) >= (size := 2 + self._unread[1]):
            packet, self._unread = self._unread[:size], self._unread[size:]
            if packet == _PINGRESP:
                self._pings -= 1
            elif packet == _PUBREC:
                self.write(_PUBREL)
            elif packet in (_PUBACK, _PUBCOMP):
                self.answer(OK)
            else:
                self._unread = b""
                self.fail(FAILED)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)

    def leave(self) -> None:
        if self.is_open:
            self.write(_DISCONNECT)
        super().leave()


DRIVER = MqttDriver
