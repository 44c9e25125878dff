"""An MQTT 3.1.1 client on amqtt's packets. Import it where it is used: amqtt is slow to load.

amqtt's own client gives up on an acknowledgement after 5 s, queues what arrives without limit,
and turns a cancellation into an error of its own.
"""

import asyncio
import secrets
import struct
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from amqtt import mqtt as packets
from amqtt.adapters import BufferReader, StreamReaderAdapter
from amqtt.errors import AMQTTError, CodecError, MQTTError, NoDataError
from amqtt.mqtt.connect import ConnectPayload, ConnectVariableHeader

from signallab.addresses import Address, parse_host
from signallab.commands.sends import MqttConfig
from signallab.errors import LabError
from signallab.options import EngineOptions
from signallab.tasks import Tasks
from workers.protocols import tcp
from workers.protocols.inbox import MAX_BYTES, Inbox, Received
from workers.protocols.network import transport_errors

ACKNOWLEDGED_S = 15
KEEP_ALIVE_S = 60
_GOODBYE_S = 1
#: One packet is under way at a time.
_PACKET_ID = 1
_BAD_LOGIN = (4, 5)
FAILURES = (EOFError, AMQTTError, CodecError, MQTTError, NoDataError, struct.error)


def broker_of(config: MqttConfig) -> Address:
    return Address(parse_host(config.host), config.port)


class Session:
    def __init__(
        self, broker: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.broker = broker
        self.reader = reader
        self.writer = writer

    async def log_in(self, config: MqttConfig) -> None:
        header = ConnectVariableHeader(keep_alive=KEEP_ALIVE_S)
        header.clean_session_flag = True
        header.username_flag = bool(config.username or config.password)
        header.password_flag = bool(config.password)
        # Every broker must take an id of up to 23 letters and digits.
        client_id = config.client_id or f"signallab{secrets.token_hex(7)}"
        payload = ConnectPayload(client_id, username=config.username, password=config.password)
        await self._send(packets.ConnectPacket(variable_header=header, payload=payload))
        if code := (await self._receive(only=packets.CONNACK)).return_code:
            refusal = "mqtt.login_refused" if code in _BAD_LOGIN else "mqtt.refused"
            raise LabError(refusal, target=str(self.broker), reason=code)

    async def publish(self, topic: str, payload: bytes, qos: int, *, retain: bool) -> None:
        number = _PACKET_ID if qos else None
        await self._send(packets.PublishPacket.build(topic, payload, number, False, qos, retain))
        if qos == 1:
            await self._expect(packets.PUBACK)
        elif qos == 2:
            await self._expect(packets.PUBREC)
            await self._send(packets.PubrelPacket.build(_PACKET_ID))
            await self._expect(packets.PUBCOMP)

    async def subscribe(self, topic_filter: str) -> None:
        await self._send(packets.SubscribePacket.build([(topic_filter, 0)], _PACKET_ID))
        if 0x80 in (await self._expect(packets.SUBACK)).payload.return_codes:
            raise LabError("mqtt.subscribe_refused", target=str(self.broker), topic=topic_filter)

    async def deliver(self, inbox: Inbox) -> None:
        """Fill the inbox, but not with retained messages, until the connection ends."""
        try:
            with transport_errors(self.broker, *FAILURES):
                while True:
                    message = await self._expect(packets.PUBLISH)
                    if not message.retain_flag:
                        facts = {"topic": message.topic_name}
                        inbox.put(Received(str(self.broker), bytes(message.data or b""), facts))
        except LabError as error:
            inbox.end(error.problem)

    async def keep_alive(self) -> None:
        with suppress(OSError):  # `deliver` reports the loss.
            while True:
                await asyncio.sleep(KEEP_ALIVE_S / 2)
                await self._send(packets.PingReqPacket())

    async def leave(self) -> None:
        """Let the broker hang up, which shows that it has read all, even what has QoS 0."""
        with suppress(OSError):
            async with asyncio.timeout(_GOODBYE_S):
                await self._send(packets.DisconnectPacket())
                await self.reader.read(1)
        self.writer.close()

    async def _send(self, packet: Any) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.write(packet.to_bytes())
        await self.writer.drain()

    async def _expect(self, kind: int) -> Any:
        while (packet := await self._receive()).fixed_header.packet_type != kind:
            pass
        return packet

    async def _receive(self, only: int | None = None) -> Any:
        header = await packets.MQTTFixedHeader.from_stream(StreamReaderAdapter(self.reader))
        if header is None:
            raise EOFError
        if header.remaining_length > MAX_BYTES or only not in (None, header.packet_type):
            raise LabError("mqtt.packet_invalid", target=str(self.broker))
        body = BufferReader(await self.reader.readexactly(header.remaining_length))
        return await packets.packet_class(header).from_stream(body, fixed_header=header)


@asynccontextmanager
async def connected(
    config: MqttConfig, options: EngineOptions, *, load: bool = False
) -> AsyncIterator[Session]:
    """A clean session. The caller sets the time limit."""
    broker = broker_of(config)
    async with AsyncExitStack() as stack:
        with transport_errors(broker, *FAILURES):
            streams = await stack.enter_async_context(tcp.connected(broker, options, load=load))
            session = Session(broker, *streams)
            await session.log_in(config)
        try:
            yield session
        finally:
            if not session.writer.is_closing():
                session.writer.write(packets.DisconnectPacket().to_bytes())


async def publish_once(
    config: MqttConfig, topic: str, payload: bytes, qos: int, retain: bool, options: EngineOptions
) -> None:
    with transport_errors(broker_of(config), *FAILURES):
        async with asyncio.timeout(ACKNOWLEDGED_S) as limit, connected(config, options) as session:
            await session.publish(topic, payload, qos, retain=retain)
            limit.reschedule(None)
            await session.leave()


class Subscription:
    """Fills `inbox` from a broker. After the broker has hung up, it can be opened again."""

    def __init__(self, config: MqttConfig, topic_filter: str, options: EngineOptions) -> None:
        self.broker = broker_of(config)
        self.inbox = Inbox(f"{self.broker} {topic_filter}")
        self._config = config
        self._filter = topic_filter
        self._options = options
        self._connection = AsyncExitStack()
        self._renewing = asyncio.Lock()

    async def open(self) -> None:
        async with AsyncExitStack() as stack:
            with transport_errors(self.broker, *FAILURES):
                async with asyncio.timeout(ACKNOWLEDGED_S):
                    connection = connected(self._config, self._options)
                    session = await stack.enter_async_context(connection)
                    await session.subscribe(self._filter)
            self.inbox.ended = None
            tasks = await stack.enter_async_context(Tasks())
            tasks.start("deliver", session.deliver(self.inbox))
            tasks.start("keep alive", session.keep_alive())
            self._connection = stack.pop_all()

    async def renew(self) -> None:
        """Subscribe again if the broker has hung up. A failure is the next wait's."""
        async with self._renewing:
            if self.inbox.ended:
                await self.close()
                try:
                    await self.open()
                except LabError as error:
                    self.inbox.end(error.problem)

    async def close(self) -> None:
        await self._connection.aclose()
