"""MQTT 3.1.1: a request is a PUBLISH, answered by PUBACK or PUBCOMP, and at QoS 0 by nothing."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from signallab.commands.sends import MqttConfig
from signallab.documents.nodes import Mqtt
from signallab.errors import LabError
from signallab.tasks import Tasks
from workers.load.answers import FAILED, OK, RESET, SENT, Answer, failure_of
from workers.load.channel import Channel, Waiter, open_socket
from workers.load.driver import Batcher, Driver, Endpoint, StreamEndpoint
from workers.load.recorder import Recorder
from workers.load.resources import affordable, note_exhaustion
from workers.load.sender import CONNECTING_S
from workers.load.setting import Setting
from workers.load.user import User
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


class MqttDriver(Driver[Mqtt]):
    endpoint_fields = ("host", "port", "username", "password")

    def prepare(self) -> None:
        self.timeout_s = mqtt.ACKNOWLEDGED_S
        self.is_timed = self.node.qos > 0

    def endpoint_for(self, node: Mqtt) -> Endpoint:
        return self.setting.shared(Broker, node.host, node.port, node.username, node.password)

    def message(self, node: Mqtt) -> bytes:
        named = node.topic.encode()
        packet_id = _ID if node.qos else b""
        rest = len(named).to_bytes(2) + named + packet_id + node.payload.encode()
        return bytes((0x30 | node.qos << 1 | node.retain,)) + _remaining_length(len(rest)) + rest

    def batcher(self) -> Batcher | None:
        assert isinstance(self.endpoint, Broker)
        return None if self.node.qos else Publishers(self.endpoint)


class Broker(StreamEndpoint):
    field = ("host",)

    def __init__(
        self, setting: Setting, host: str, port: int, username: str, password: str
    ) -> None:
        self._config = MqttConfig(host, port, username=username, password=password)
        super().__init__(setting, mqtt.broker_of(self._config))

    async def connect(self, user: User | None) -> "Client":
        with transport_errors(self.address, *FAILURES):
            own = await open_socket(await self.route(), self.recorder)
            session = mqtt.Session(self.address, *await asyncio.open_connection(sock=own))
            try:
                await session.log_in(self._config)
            except BaseException:
                session.writer.transport.abort()
                raise
        return Client(session, self.recorder)


class Publishers(Batcher):
    """The clients of a load at QoS 0, which take turns."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._clients: deque[Client] = deque()
        self._tasks = Tasks()
        self._why_none = RESET

    async def open(self, connections: int) -> None:
        tried = [asyncio.Event() for _ in range(affordable(connections, self._broker.recorder))]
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

    def send(self, messages: Sequence[bytes]) -> list[int]:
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
                self._clients.append(client := await self._broker.connect(None))
            except LabError as error:
                failure = failure_of(error, self._broker.address)
                if not note_exhaustion(error, self._broker.recorder) and failure.outcome == FAILED:
                    self._broker.recorder.warn(error.problem)
                self._why_none = failure.outcome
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


class Client(Channel):
    def __init__(self, session: mqtt.Session, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.lost = asyncio.Event()
        self._session = session  # Its writer would close the transport if it were collected.
        self._unread = b""
        self._awaits_answer = False
        self._unpinged = self._pings = 0
        self.take_over(session.writer.transport)

    @property
    def has_room(self) -> bool:
        return self._pings < 2 and not self.transport.get_write_buffer_size()

    def send(self, message: bytes, waiter: Waiter) -> Answer | None:
        self._awaits_answer = bool(message[0] & 6)
        if self._awaits_answer:
            return super().send(message, waiter)
        return self.send_one_way(message, waiter)

    def drained(self) -> None:
        if not self._awaits_answer:
            self.deliver(Answer(SENT))

    def publish(self, messages: Sequence[bytes]) -> None:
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
                self.deliver(Answer(OK))
            else:
                self._unread = b""
                self.fail(Answer(FAILED))

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)

    def release(self) -> None:
        if self.is_open:
            self.write(_DISCONNECT)
        super().release()


DRIVER = MqttDriver
