"""A client's side of one connection to a broker. No I/O.

Single sends, waits, `listen` and loads all use it. A session lasts for one connection, so the
limits that it obeys are always those of that connection's CONNACK.
"""

import secrets
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec.structs import replace

from signallab.errors import LabError
from signallab.protocols.mqtt import parts as document
from signallab.protocols.mqtt.codec import PacketReader, encode, encode_publish
from signallab.protocols.mqtt.packets import (
    FIRST_FAILURE,
    MAX_PACKET_ID,
    RETURN_CODES,
    V5,
    V311,
    Connack,
    Connect,
    ControlPacket,
    Disconnect,
    Filter,
    NotMqtt,
    Pingreq,
    Pingresp,
    Properties,
    Puback,
    Pubcomp,
    Publish,
    Pubrec,
    Pubrel,
    Reason,
    Suback,
    Subscribe,
    Violation,
    reason_name,
)
from signallab.text import cut
from workers.protocols.mqtt.tunnel import Tunnel

MAX_PACKET = 64 * 2**20
#: `tick` is called this often in a keep-alive, so the broker never waits more than 2/3 of one.
_TICKS = 3
_BAD_LOGIN = (Reason.BAD_USER_NAME_OR_PASSWORD, Reason.NOT_AUTHORIZED)


class Owner(Protocol):
    """The connection that carries a session, and receives its events."""

    @property
    def write(self) -> Callable[[bytes], object]:
        """Sends bytes to the broker."""

    def opened(self) -> None:
        """The broker has accepted the login."""

    def answered(self, packet_id: int, reason: int, detail: str | None) -> None:
        """A publish or a subscribe is complete. A `reason` from 0x80 on is a refusal."""

    @property
    def heard(self) -> Callable[[Publish], None]:
        """Takes each message that the broker delivers."""


class ClientSession:
    """A clean session. Its methods raise `LabError`, and an error from `receive` ends it."""

    def __init__(self, config: document.MqttConfig, owner: Owner) -> None:
        self.state: Literal["connecting", "open", "closed"] = "connecting"
        self.version = version_of(config.version)
        #: How often the owner calls `tick` once the session is open. 0 is never.
        self.tick_s = config.keep_alive_s / _TICKS
        self.unanswered_pings = 0
        self._config = config
        self._broker = config.broker()
        self._target = str(self._broker.address)
        self._owner = owner
        self._reader = PacketReader(self.version, MAX_PACKET, first=Connack)
        self._tunnel: Tunnel | None = None
        self._write: Callable[[bytes], object] = owner.write
        self._limits: Properties = {}
        self._room = MAX_PACKET_ID
        self._last_id = 0
        self._in_flight: set[int] = set()
        #: Messages that wait because the broker's Receive Maximum is reached.
        self._waiting: deque[Publish] = deque()
        self._unreleased: set[int] = set()
        self._aliases: dict[str, int] = {}
        self._has_sent = False
        self._silent_ticks = 0

    def start(self) -> None:
        """Log in, once the connection is there."""
        if self._broker.websocket:
            self._tunnel = Tunnel(self._owner.write, MAX_PACKET, self._broker.websocket)
            self._write = self._tunnel.send
        self._send(self._connect())

    def receive(self, data: bytes) -> None:
        """A hot path."""
        self._silent_ticks = 0
        try:
            if self._tunnel:
                data = self._tunnel.receive(data)
            acknowledged = self._reader.lone_puback(data)
            if acknowledged:
                self._complete(acknowledged, 0, None)
            else:
                for packet in self._reader.feed(data):
                    self._take(packet)
        except Violation as violation:
            code = "transport.failed"
            if isinstance(violation, NotMqtt) or violation.reason == Reason.PACKET_TOO_LARGE:
                code = "mqtt.packet_invalid"
            raise LabError(code, target=self._target, detail=cut(str(violation))) from None
        if self._tunnel and self._tunnel.has_ended:
            raise LabError("transport.reset", target=self._target)

    def publish(self, message: Publish) -> int:
        """Send a message, and return the id that `answered` will name. At QoS 0 that is 0."""
        if not message.qos:
            self.send_encoded(self.encoded(message))
            return 0
        message.packet_id = self._next_id()
        if len(self._in_flight) < self._room:
            self._send_in_flight(message)
        else:
            self._check(message, encode_publish(_without_alias(message), self.version))
            self._waiting.append(message)
        return message.packet_id

    def encoded(self, message: Publish) -> bytes:
        """Encode a message.

        The caller must send them in order, as they may set aliases. A hot path.
        """
        if message.properties and "topic_alias" in message.properties:
            return self._with_alias(message)
        data = encode_publish(message, self.version)
        if self._limits:
            self._check(message, data)
        return data

    def send_encoded(self, data: bytes) -> None:
        self._has_sent = True
        self._write(data)

    def subscribe(self, topic_filter: str, qos: int) -> int:
        """Subscribe, and return the packet id. `answered` gets the granted QoS as its reason."""
        is_wild = "+" in topic_filter or "#" in topic_filter
        if is_wild and not self._limits.get("wildcard_subscription_available", True):
            raise self._over("Wildcard Subscription Available", 0)
        is_shared = topic_filter.startswith("$share/")
        if is_shared and not self._limits.get("shared_subscription_available", True):
            raise self._over("Shared Subscription Available", 0)
        packet = Subscribe(self._next_id(), [Filter(topic_filter, qos)])
        self._send(packet)
        return packet.packet_id

    def ping(self) -> None:
        self.unanswered_pings += 1
        self._send(Pingreq())

    def tick(self) -> None:
        """Ping if nothing was sent lately. Raises if the broker has fallen silent."""
        self._silent_ticks += bool(self.unanswered_pings)
        if self._silent_ticks > _TICKS:
            raise LabError("transport.timeout", target=self._target)
        if not self._has_sent:
            self.ping()
        self._has_sent = False

    @property
    def triggers_will(self) -> bool:
        """Whether to end without a DISCONNECT, so that the broker publishes the will."""
        return bool(self._config.will and self._config.will.trigger)

    def disconnect(self) -> None:
        """Say goodbye, upon which the broker hangs up."""
        if self.state == "open" and not self.triggers_will:
            self._send(Disconnect())
        self.state = "closed"

    def _connect(self) -> Connect:
        config, broker = self._config, self._broker
        # Every broker must take an id of up to 23 letters and digits.
        client_id = config.client_id or f"signallab{secrets.token_hex(7)}"
        connect = Connect(self.version, client_id, keep_alive_s=config.keep_alive_s)
        if broker.username or (broker.password and self.version == V311):
            connect.username = broker.username
        if broker.password:
            connect.password = broker.password.encode()
        if config.will:
            will = config.will
            connect.will = Publish(will.topic, will.payload.encode(), will.qos, will.retain)
        return connect

    def _take(self, packet: ControlPacket) -> None:
        if self.state == "connecting":
            self._open(packet)
            return
        match packet:
            case Puback() | Pubcomp():
                self._complete(packet.packet_id, packet.reason, packet.properties)
            case Publish():
                self._hear(packet)
            case Pubrec() if packet.reason >= FIRST_FAILURE:
                self._complete(packet.packet_id, packet.reason, packet.properties)
            case Pubrec():
                self._send(Pubrel(packet.packet_id))
            case Pubrel():
                self._unreleased.discard(packet.packet_id)
                self._send(Pubcomp(packet.packet_id))
            case Pingresp():
                self.unanswered_pings = max(self.unanswered_pings - 1, 0)
            case Suback() if packet.reasons:
                detail = packet.properties.get("reason_str")
                self._owner.answered(packet.packet_id, packet.reasons[0], detail)
            case Disconnect():
                facts = reason_facts(packet.reason, packet.properties.get("reason_str"))
                raise LabError("mqtt.disconnected", target=self._target, **facts)
            case _:
                raise Violation(f"An unexpected {type(packet).__name__.upper()}")

    def _open(self, connack: ControlPacket) -> None:
        assert isinstance(connack, Connack)
        if connack.reason:
            code = "mqtt.login_refused" if connack.reason in _BAD_LOGIN else "mqtt.refused"
            facts = reason_facts(connack.reason, connack.properties.get("reason_str"))
            if self.version == V311:
                facts["reason"] = RETURN_CODES[connack.reason]
            raise LabError(code, target=self._target, **facts)
        self._limits = connack.properties
        self._room = self._limits.get("receive_max", MAX_PACKET_ID)
        if "server_keep_alive" in self._limits:
            self.tick_s = self._limits["server_keep_alive"] / _TICKS
        self.state = "open"
        self._owner.opened()

    def _hear(self, message: Publish) -> None:
        if not message.topic:
            raise Violation("A topic alias was used, though none is allowed")
        if message.packet_id not in self._unreleased:
            self._owner.heard(message)
        if message.qos == 1:
            self._send(Puback(message.packet_id))
        elif message.qos == 2:
            self._unreleased.add(message.packet_id)
            self._send(Pubrec(message.packet_id))

    def _complete(self, packet_id: int, reason: int, properties: Properties | None) -> None:
        if packet_id not in self._in_flight:
            return
        self._in_flight.remove(packet_id)
        if self._waiting:
            self._send_in_flight(self._waiting.popleft())
        detail = properties.get("reason_str") if properties else None
        self._owner.answered(packet_id, reason, detail)

    def _send_in_flight(self, message: Publish) -> None:
        data = self.encoded(message)
        self._in_flight.add(message.packet_id)
        self._has_sent = True
        self._write(data)

    def _with_alias(self, message: Publish) -> bytes:
        """Encode with a topic alias.

        Once the broker's aliases are used up, topics are spelt out.
        """
        message = _without_alias(message)
        topic, alias = message.topic, self._aliases.get(message.topic)
        if alias:
            message.topic = ""
        elif len(self._aliases) < self._limits.get("topic_alias_max", 0):
            alias = len(self._aliases) + 1
        if alias:
            message.properties = (message.properties or {}) | {"topic_alias": alias}
        data = encode_publish(message, self.version)
        self._check(message, data)
        if alias:
            self._aliases[topic] = alias
        return data

    def _check(self, message: Publish, data: bytes) -> None:
        limits = self._limits
        if message.qos > limits.get("max_qos", 2):
            raise self._over("Maximum QoS", limits["max_qos"])
        if message.retain and not limits.get("retain_available", True):
            raise self._over("Retain Available", 0)
        if len(data) > limits.get("max_packet_size", len(data)):
            raise self._over("Maximum Packet Size", limits["max_packet_size"])

    def _over(self, limit: str, value: int) -> LabError:
        return LabError("mqtt.over_limit", target=self._target, limit=limit, value=value)

    def _next_id(self) -> int:
        self._last_id = self._last_id % MAX_PACKET_ID + 1
        while self._last_id in self._in_flight:
            self._last_id = self._last_id % MAX_PACKET_ID + 1
        return self._last_id

    def _send(self, packet: ControlPacket) -> None:
        self.send_encoded(encode(packet, self.version))


def reason_facts(reason: int, detail: str | None) -> dict[str, Any]:
    """A reason code and the broker's own words, as the facts of an error."""
    return {"reason": reason, "name": reason_name(reason), "detail": cut(detail or "") or None}


def version_of(name: str) -> int:
    """The protocol level for a document's `version`."""
    return V5 if name == "5" else V311


def message_of(given: Any) -> Publish:
    """The message of an `mqtt` node or a single send, once its templates are filled in."""
    properties = properties_of(given.properties)
    return Publish(given.topic, document.payload_of(given), given.qos, given.retain, properties)


def properties_of(given: document.Properties | None) -> Properties | None:
    """A document's properties for a `Publish`. The session picks the number of a topic alias."""
    if given is None:
        return None
    properties: Properties = {
        "content_type": given.content_type,
        "response_topic": given.response_topic,
        "correlation_data": given.correlation_data.encode(),
        "payload_format_indicator": int(given.utf8),
        "user_properties": list(given.user),
        "topic_alias": given.topic_alias,
    }
    properties = {name: value for name, value in properties.items() if value}
    if given.expiry_s is not None:
        properties["message_expiry_interval"] = given.expiry_s
    return properties or None


def _without_alias(message: Publish) -> Publish:
    rest = {
        name: each for name, each in (message.properties or {}).items() if name != "topic_alias"
    }
    return replace(message, properties=rest or None)
