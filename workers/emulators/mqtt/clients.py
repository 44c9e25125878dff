"""One client of the broker: the packets it sends, and the messages on their way to it."""

import asyncio
from collections import deque
from contextlib import suppress
from time import perf_counter
from typing import Any, cast

from amqtt.adapters import BufferReader, StreamReaderAdapter
from amqtt.errors import MQTTError, NoDataError
from amqtt.mqtt import packet_class
from amqtt.mqtt.packet import CONNECT, MQTTFixedHeader
from amqtt.mqtt.publish import PublishPacket
from msgspec import Struct

from signallab.documents.emulators import MAX_BODY
from signallab.errors import LabError
from signallab.tasks import Tasks
from workers.emulators.connections import peer_of

#: What a slow subscriber may have waiting. It misses whatever comes beyond either.
MAX_HELD = 1024
MAX_HELD_BYTES = 8 * 2**20
#: Sent at QoS 1 or 2 and not yet acknowledged.
MAX_IN_FLIGHT = 1024
#: Past this many unsent bytes a client counts as slow.
WRITE_BUFFER = 64 * 1024
CONNECT_PATIENCE_S = 30

_VERSION_3_1_1 = b"\x00\x04MQTT\x04"
_OTHER_VERSIONS = (b"\x00\x04MQTT", b"\x00\x06MQIsdp")


class Message(Struct, gc=False):
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload)


class WrongVersion(MQTTError):  # type: ignore[misc]
    """A CONNECT of MQTT 3.1 or 5."""


class Client:
    """Stands for its session in amqtt's tables, which know a session by its `client_id`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, tasks: Tasks
    ) -> None:
        self.client_id = ""
        self.transport = cast(asyncio.Transport, writer.transport)
        self.peer = peer_of(self.transport)
        self.will: Message | None = None
        self.filters: set[str] = set()
        #: Ids of its QoS 2 messages that were routed and that it has not yet released.
        self.unreleased: set[int] = set()
        #: How long it may be silent, and when it last was not.
        self.patience_s: float = CONNECT_PATIENCE_S
        self.heard_at = perf_counter()
        self._reader = StreamReaderAdapter(reader)
        self._writer = writer
        self._tasks = tasks
        self._held: deque[Message] = deque()
        self._held_bytes = 0
        self._in_flight: set[int] = set()
        self._last_id = 0
        self._is_draining = False
        self.transport.set_write_buffer_limits(WRITE_BUFFER)

    async def read(self) -> Any:
        """Its next packet, or None at the end. A packet is read whole before amqtt parses it."""
        header = await MQTTFixedHeader.from_stream(self._reader)
        if header is None:
            return None
        if not self.client_id and header.packet_type != CONNECT:
            raise MQTTError("The first packet must be CONNECT")
        if header.remaining_length > MAX_BODY:
            raise LabError("emulator.too_large", max=MAX_BODY)
        try:
            data = await self._reader.read(header.remaining_length)
        except asyncio.IncompleteReadError:
            raise LabError("emulator.request_unfinished") from None
        self.heard_at = perf_counter()
        is_first = not self.client_id
        if is_first and data.startswith(_OTHER_VERSIONS) and not data.startswith(_VERSION_3_1_1):
            raise WrongVersion("Only MQTT 3.1.1 is spoken")
        body = BufferReader(data)
        with suppress(NoDataError):
            packet = await packet_class(header).from_stream(body, header)
            if not await body.read():
                return packet
        raise MQTTError("A packet's fields do not fit its length")

    def write(self, packet: Any) -> None:
        if not self.transport.is_closing():
            self.transport.write(packet.to_bytes())

    async def give_way(self) -> None:
        """Let others be served. Wait while it is not reading, so that answers cannot pile up."""
        await asyncio.sleep(0)
        if self.transport.get_write_buffer_size() > MAX_HELD_BYTES:
            await self._writer.drain()

    def close(self) -> None:
        """A last packet, such as a refusal, still leaves, unless the client is not reading."""
        if self.transport.get_write_buffer_size() > WRITE_BUFFER:
            self.transport.abort()
        else:
            self.transport.close()

    def deliver(self, message: Message) -> bool:
        """Send a message or hold it. False if it is missed."""
        size = message.size
        if len(self._held) == MAX_HELD or self._held_bytes + size > MAX_HELD_BYTES:
            return False
        self._held.append(message)
        self._held_bytes += size
        self._send_held()
        return True

    def acknowledge(self, packet_id: int) -> None:
        self._in_flight.discard(packet_id)
        self._send_held()

    def _send_held(self) -> None:
        while self._held and not self._is_draining and len(self._in_flight) < MAX_IN_FLIGHT:
            if self.transport.get_write_buffer_size() > WRITE_BUFFER:
                self._is_draining = True
                self._tasks.start("drain", self._drain())
                return
            message = self._held.popleft()
            self._held_bytes -= message.size
            packet_id = self._next_id() if message.qos else None
            self.write(
                PublishPacket.build(
                    message.topic, message.payload, packet_id, False, message.qos, message.retain
                )
            )

    async def _drain(self) -> None:
        with suppress(OSError):
            await self._writer.drain()
            self._is_draining = False
            self._send_held()

    def _next_id(self) -> int:
        while True:
            self._last_id = self._last_id % 65_535 + 1
            if self._last_id not in self._in_flight:
                self._in_flight.add(self._last_id)
                return self._last_id
