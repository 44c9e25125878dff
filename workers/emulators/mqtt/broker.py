"""amqtt's broker, corrected wherever it departs from MQTT 3.1.1 as mosquitto speaks it.

amqtt reads and writes the packets, and keeps and matches the subscriptions. Its loop over a
session is replaced, because in 0.12.1 that loop

- sends a new client the retained messages of other clients' subscriptions,
- delivers at the subscriber's QoS rather than the lower of the two,
- takes a client id over before it checks the password, and then sends no will,
- never enforces keep-alive, and reads on after a malformed packet,
- drops the messages still queued when their publisher disconnects, and
- queues for a slow subscriber without a limit.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import MQTTError
from amqtt.mqtt import connack, packet
from amqtt.mqtt.pingresp import PingRespPacket
from amqtt.mqtt.puback import PubackPacket
from amqtt.mqtt.pubcomp import PubcompPacket
from amqtt.mqtt.pubrec import PubrecPacket
from amqtt.mqtt.pubrel import PubrelPacket
from amqtt.mqtt.suback import SubackPacket
from amqtt.mqtt.unsuback import UnsubackPacket
from msgspec.structs import replace

from signallab.documents import forms
from signallab.errors import LabError
from workers.emulators.mqtt.clients import Client, Message

MAX_FILTERS = 10_000
MAX_RETAINED = 100_000
MAX_RETAINED_BYTES = 256 * 2**20
#: Who subscribes to a topic is remembered for this many topics of at most this length.
MAX_REMEMBERED = 4096
MAX_REMEMBERED_TOPIC = 512
#: Then the loop gets a turn, so that a burst from one client reaches subscribers as it goes.
PACKETS_PER_TURN = 64
KEEP_ALIVE_GRACE = 1.5
_REFUSED = 0x80


class CorrectedBroker(Broker):  # type: ignore[misc]
    """Every session is clean. `heard` gets each message that a client publishes."""

    def __init__(
        self, heard: Callable[[Client, Message], None], missed: Callable[[], None]
    ) -> None:
        super().__init__({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        self._heard = heard
        self._missed = missed
        self._clients: dict[str, Client] = {}
        self._audiences: dict[str, dict[Client, int]] = {}
        self._retained_bytes = 0

    async def serve(self, client: Client, connect: Any) -> None:
        """See a client that may log in through to its end. Raises if it breaks the protocol."""
        self._join(client, connect)
        for number in itertools.count(1):
            received = await client.read()
            if received is None or self._clients.get(client.client_id) is not client:
                return
            if received.fixed_header.packet_type == packet.DISCONNECT:
                client.will = None
                return
            await self._take(client, received)
            if number % PACKETS_PER_TURN == 0:
                await client.give_way()

    def leave(self, client: Client) -> None:
        if self._clients.get(client.client_id) is not client:
            return
        del self._clients[client.client_id]
        for topic_filter in list(client.filters):
            self._unsubscribe(client, topic_filter)
        if client.will:
            with suppress(LabError):  # There is no room to retain it, and nobody left to tell.
                self.route(client.will)

    def route(self, message: Message) -> None:
        for client, granted in self._audience(message.topic).items():
            self._deliver(
                client, Message(message.topic, message.payload, min(message.qos, granted))
            )
        if message.retain:
            self._retain(message)

    def _join(self, client: Client, connect: Any) -> None:
        if connect.reserved_flag or connect.proto_name != "MQTT" or connect.will_qos > 2:
            raise MQTTError("A malformed CONNECT")
        if connect.payload.client_id_is_random and not connect.clean_session_flag:
            client.write(connack.ConnackPacket.build(0, connack.IDENTIFIER_REJECTED))
            raise MQTTError("A client without an id must ask for a clean session")
        if connect.will_flag:
            forms.topic(connect.will_topic or "", None)
            will = bytes(connect.will_message)
            client.will = Message(
                connect.will_topic, will, connect.will_qos, connect.will_retain_flag
            )
        if earlier := self._clients.get(connect.client_id):
            self.leave(earlier)
            earlier.transport.abort()
        client.client_id = connect.client_id
        client.patience_s = connect.keep_alive * KEEP_ALIVE_GRACE or math.inf
        self._clients[client.client_id] = client
        client.write(connack.ConnackPacket.build(0, connack.CONNECTION_ACCEPTED))

    async def _take(self, client: Client, received: Any) -> None:
        packet_id = getattr(received.variable_header, "packet_id", 0)
        match received.fixed_header.packet_type:
            case packet.PUBLISH:
                self._publish(client, received)
            case packet.PUBACK | packet.PUBCOMP:
                client.acknowledge(packet_id)
            case packet.PUBREC:
                client.write(PubrelPacket.build(packet_id))
            case packet.PUBREL:
                client.unreleased.discard(packet_id)
                client.write(PubcompPacket.build(packet_id))
            case packet.SUBSCRIBE if received.payload.topics:
                await self._subscribe(client, packet_id, received.payload.topics)
            case packet.UNSUBSCRIBE if received.payload.topics:
                for topic_filter in received.payload.topics:
                    self._unsubscribe(client, topic_filter)
                client.write(UnsubackPacket.build(packet_id))
            case packet.PINGREQ:
                client.write(PingRespPacket.build())
            case _:
                raise MQTTError(f"An unexpected {type(received).__name__}")

    def _publish(self, client: Client, received: Any) -> None:
        topic, qos, packet_id = received.topic_name, received.qos, received.packet_id
        if qos > 2 or not topic or "\0" in topic:
            raise MQTTError("A malformed PUBLISH")
        if qos < 2 or packet_id not in client.unreleased:
            self._heard(client, Message(topic, received.data, qos, received.retain_flag))
        if qos == 2:
            client.unreleased.add(packet_id)
        if qos:
            client.write((PubackPacket if qos == 1 else PubrecPacket).build(packet_id))

    async def _subscribe(
        self, client: Client, packet_id: int, asked: list[tuple[str, int]]
    ) -> None:
        for topic_filter, qos in asked:
            forms.topic_filter(topic_filter, None)
            if qos > 2:
                raise MQTTError("A malformed SUBSCRIBE")
        granted = []
        for topic_filter, qos in asked:
            self._unsubscribe(client, topic_filter)  # amqtt would keep the earlier QoS.
            if len(client.filters) == MAX_FILTERS:
                granted.append(_REFUSED)
            else:
                granted.append(await self.add_subscription((topic_filter, qos), client))
                client.filters.add(topic_filter)
        self._audiences.clear()
        client.write(SubackPacket.build(packet_id, granted))
        for (topic_filter, _), qos in zip(asked, granted, strict=True):
            for kept in self.retained_messages.values() if qos != _REFUSED else ():
                if self._matches(kept.topic, topic_filter):
                    self._deliver(client, replace(kept, qos=min(kept.qos, qos)))

    def _unsubscribe(self, client: Client, topic_filter: str) -> None:
        if topic_filter in client.filters:
            client.filters.remove(topic_filter)
            self._del_subscription(topic_filter, client)
            if not self.subscriptions[topic_filter]:
                del self.subscriptions[topic_filter]
            self._audiences.clear()

    def _audience(self, topic: str) -> dict[Client, int]:
        """Each subscriber once, with the highest QoS among its filters that match."""
        if topic in self._audiences:
            return self._audiences[topic]
        audience: dict[Client, int] = {}
        for topic_filter, subscribers in self.subscriptions.items():
            if self._matches(topic, topic_filter):
                for client, qos in subscribers:
                    audience[client] = max(qos, audience.get(client, 0))
        if len(self._audiences) == MAX_REMEMBERED:
            self._audiences.clear()
        if len(topic) <= MAX_REMEMBERED_TOPIC:
            self._audiences[topic] = audience
        return audience

    def _deliver(self, client: Client, message: Message) -> None:
        if not client.deliver(message):
            self._missed()

    def _retain(self, message: Message) -> None:
        retained = self.retained_messages
        if earlier := retained.pop(message.topic, None):
            self._retained_bytes -= earlier.size
        if not message.payload:
            return
        if (
            len(retained) == MAX_RETAINED
            or self._retained_bytes + message.size > MAX_RETAINED_BYTES
        ):
            raise LabError("emulator.retained_full")
        retained[message.topic] = message
        self._retained_bytes += message.size
