"""One client's conversation with the broker, from its CONNECT to its end. No I/O."""

import math
import secrets
from abc import ABC, abstractmethod
from typing import Protocol

from signallab.documents import field_rules
from signallab.documents.emulators.base import MAX_BODY
from signallab.errors import LabError
from signallab.protocols.mqtt.codec import PacketReader, encode
from signallab.protocols.mqtt.packets import (
    FIRST_FAILURE,
    V5,
    V311,
    Connack,
    Connect,
    ControlPacket,
    Disconnect,
    Pingreq,
    Pingresp,
    Puback,
    Pubcomp,
    Publish,
    Pubrec,
    Pubrel,
    Reason,
    Suback,
    Subscribe,
    Unsuback,
    Unsubscribe,
    Violation,
)
from workers.protocols.mqtt.emulator.broker import EmulatedBroker, check_filter
from workers.protocols.mqtt.emulator.sessions import MAX_IN_FLIGHT, BrokerSession

CONNECT_PATIENCE_S = 30
KEEP_ALIVE_GRACE = 1.5
#: The largest body, and its fixed header.
MAX_PACKET = MAX_BODY + 4
MAX_TOPIC_ALIASES = 64
#: What a version 5 client is told in its CONNACK.
_LIMITS = {
    "receive_max": MAX_IN_FLIGHT,
    "topic_alias_max": MAX_TOPIC_ALIASES,
    "max_packet_size": MAX_PACKET,
}
_NEVER_EXPIRES = 2**32 - 1


class BrokerHost(Protocol):
    """The emulator around the broker: it decides who may come in, and records what clients do."""

    broker: EmulatedBroker

    def admits(self, connect: Connect, peer: str) -> Reason: ...

    def saw(
        self, session: BrokerSession, packet: Connect | Subscribe, answer: Connack | Suback
    ) -> None: ...

    def take(self, session: BrokerSession, message: Publish) -> Reason:
        """Route a client's message, and give the reason code for its acknowledgement."""


class ServedClient(ABC):
    """The broker's side of one client. A subclass does the I/O, and calls `receive` and `leave`."""

    def __init__(self, host: BrokerHost) -> None:
        self.peer = ""
        self.version = V311
        self.max_in_flight = MAX_IN_FLIGHT
        self.max_packet_size = math.inf
        self.has_room = True
        self.session: BrokerSession | None = None
        self.has_left = False
        #: How long the client may be silent before it is disconnected.
        self.patience_s: float = CONNECT_PATIENCE_S
        self.reader = PacketReader(max_size=MAX_PACKET, first=Connect)
        self._host = host
        self._aliases: dict[int, str] = {}

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """End the connection after what was sent."""

    def receive(self, data: bytes) -> bool:
        """Act on what has arrived, and say whether it held a whole packet. Raises `Violation`."""
        packet = None
        for packet in self.reader.feed(data):
            if self.has_left:
                break
            if self.session is None:
                self._connect(packet)
            elif type(packet) is Publish:
                self._publish(self.session, packet)
            else:
                self._take(self.session, packet)
        return packet is not None

    def dismiss(self, reason: Reason) -> None:
        """End the connection, and say why wherever the protocol has a way to."""
        self.version = self.reader.version
        if self.session and self.version == V5:
            self._answer(Disconnect(reason))
        elif not self.session and reason == Reason.UNSUPPORTED_PROTOCOL_VERSION:
            self._answer(Connack(reason))
        self.leave()

    def leave(self) -> None:
        if not self.has_left:
            self.has_left = True
            self.close()
            if self.session:
                self._host.broker.leave(self.session)

    def _answer(self, packet: ControlPacket) -> None:
        self.send(encode(packet, self.version))

    def _connect(self, connect: ControlPacket) -> None:
        assert isinstance(connect, Connect)
        self.version, asked = connect.version, connect.properties
        _check_texts(connect)
        if "authentication_method" in asked:
            self._answer(Connack(Reason.BAD_AUTHENTICATION_METHOD))
            raise Violation("Extended authentication is not offered")
        if self.version == V311 and not connect.client_id and not connect.clean:
            self._answer(Connack(Reason.CLIENT_IDENTIFIER_NOT_VALID))
            raise Violation("A client without an id must ask for a clean session")
        reason = self._host.admits(connect, self.peer)
        if reason >= FIRST_FAILURE:
            self._answer(Connack(reason))
            self.leave()
            return
        client_id = connect.client_id or f"auto-{secrets.token_hex(8)}"
        session, is_present = self._host.broker.join(client_id, clean=connect.clean)
        session.peer, session.will = self.peer, connect.will
        lasting = _NEVER_EXPIRES if self.version == V311 and not connect.clean else 0
        session.expiry_s = _seconds(asked.get("session_expiry_interval", lasting))
        self.session = session
        self.patience_s = connect.keep_alive_s * KEEP_ALIVE_GRACE or math.inf
        self.max_in_flight = min(asked.get("receive_max", MAX_IN_FLIGHT), MAX_IN_FLIGHT)
        self.max_packet_size = asked.get("max_packet_size", math.inf)
        assigned = {} if connect.client_id else {"assigned_client_id": client_id}
        connack = Connack(Reason.SUCCESS, is_present, _LIMITS | assigned)
        self._answer(connack)
        self._host.saw(session, connect, connack)
        session.resume(self)

    def _publish(self, session: BrokerSession, message: Publish) -> None:
        """A hot path."""
        if message.properties:
            self._resolve_alias(message)
        if message.qos == 0:
            self._host.take(session, message)
        elif message.qos == 1:
            self._answer(Puback(message.packet_id, self._host.take(session, message)))
        elif message.packet_id in session.unreleased:
            self._answer(Pubrec(message.packet_id))
        elif self.version == V5 and len(session.unreleased) >= MAX_IN_FLIGHT:
            raise Violation("Too many messages are in flight", Reason.RECEIVE_MAXIMUM_EXCEEDED)
        else:
            session.unreleased.add(message.packet_id)
            self._answer(Pubrec(message.packet_id, self._host.take(session, message)))

    def _resolve_alias(self, message: Publish) -> None:
        assert message.properties
        if "subscription_ids" in message.properties:
            raise Violation("A client's PUBLISH has a subscription id", Reason.PROTOCOL_ERROR)
        alias = message.properties.pop("topic_alias", None)
        if alias is None:
            return
        if alias > MAX_TOPIC_ALIASES or not (message.topic or alias in self._aliases):
            raise Violation(f"The topic alias {alias} is not valid", Reason.TOPIC_ALIAS_INVALID)
        message.topic = self._aliases[alias] = message.topic or self._aliases[alias]

    def _take(self, session: BrokerSession, packet: ControlPacket) -> None:
        broker = self._host.broker
        match packet:
            case Puback() | Pubcomp():
                session.complete(packet.packet_id)
            case Pubrec():
                release = session.take_receipt(packet.packet_id, packet.reason)
                if release:
                    self._answer(release)
            case Pubrel():
                is_known = packet.packet_id in session.unreleased
                session.unreleased.discard(packet.packet_id)
                reason = Reason.SUCCESS if is_known else Reason.PACKET_IDENTIFIER_NOT_FOUND
                self._answer(Pubcomp(packet.packet_id, reason))
            case Pingreq():
                self._answer(Pingresp())
            case Subscribe() if packet.filters:
                identifier = packet.properties.get("subscription_id")
                reasons, owed = broker.subscribe(session, packet.filters, identifier)
                suback = Suback(packet.packet_id, reasons)
                self._answer(suback)
                self._host.saw(session, packet, suback)
                broker.send_retained(owed)
            case Unsubscribe() if packet.filters:
                for each in packet.filters:
                    check_filter(each)
                reasons = [broker.unsubscribe(session, each) for each in packet.filters]
                self._answer(Unsuback(packet.packet_id, reasons))
            case Disconnect():
                self._disconnect(session, packet)
            case _:
                name = type(packet).__name__.upper()
                raise Violation(f"An unexpected or empty {name}", Reason.PROTOCOL_ERROR)

    def _disconnect(self, session: BrokerSession, packet: Disconnect) -> None:
        if "session_expiry_interval" in packet.properties:
            expiry_s = _seconds(packet.properties["session_expiry_interval"])
            if expiry_s and not session.expiry_s:
                raise Violation("A clean session cannot be made to last", Reason.PROTOCOL_ERROR)
            session.expiry_s = expiry_s
        if packet.reason == Reason.SUCCESS:
            session.will = None
        self.leave()


def _seconds(expiry_interval: int) -> float:
    return math.inf if expiry_interval == _NEVER_EXPIRES else expiry_interval


def _check_texts(connect: Connect) -> None:
    if "\0" in connect.client_id or "\0" in (connect.username or ""):
        raise Violation("A client id or user name has a null")
    if connect.will:
        try:
            field_rules.topic(connect.will.topic, None)
        except LabError:
            raise Violation("A will's topic is malformed", Reason.TOPIC_NAME_INVALID) from None
