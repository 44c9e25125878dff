"""MQTT's packets, in one form for both versions. What only version 5 has is empty in 3.1.1."""

from enum import IntEnum
from typing import Any, ClassVar

from msgspec import Struct

#: The protocol levels that a CONNECT names.
V311, V5 = 4, 5
MAX_PACKET_ID = 65_535

#: The properties that differ from their defaults, under the names that the mqtt5 library uses.
Properties = dict[str, Any]


class Reason(IntEnum):
    """The reason codes of version 5. From 0x80 on, each is a failure."""

    SUCCESS = 0x00
    DISCONNECT_WITH_WILL = 0x04
    NO_MATCHING_SUBSCRIBERS = 0x10
    NO_SUBSCRIPTION_EXISTED = 0x11
    UNSPECIFIED_ERROR = 0x80
    MALFORMED_PACKET = 0x81
    PROTOCOL_ERROR = 0x82
    IMPLEMENTATION_SPECIFIC_ERROR = 0x83
    UNSUPPORTED_PROTOCOL_VERSION = 0x84
    CLIENT_IDENTIFIER_NOT_VALID = 0x85
    BAD_USER_NAME_OR_PASSWORD = 0x86
    NOT_AUTHORIZED = 0x87
    SERVER_UNAVAILABLE = 0x88
    SERVER_BUSY = 0x89
    BANNED = 0x8A
    SERVER_SHUTTING_DOWN = 0x8B
    BAD_AUTHENTICATION_METHOD = 0x8C
    KEEP_ALIVE_TIMEOUT = 0x8D
    SESSION_TAKEN_OVER = 0x8E
    TOPIC_FILTER_INVALID = 0x8F
    TOPIC_NAME_INVALID = 0x90
    PACKET_IDENTIFIER_IN_USE = 0x91
    PACKET_IDENTIFIER_NOT_FOUND = 0x92
    RECEIVE_MAXIMUM_EXCEEDED = 0x93
    TOPIC_ALIAS_INVALID = 0x94
    PACKET_TOO_LARGE = 0x95
    MESSAGE_RATE_TOO_HIGH = 0x96
    QUOTA_EXCEEDED = 0x97
    ADMINISTRATIVE_ACTION = 0x98
    PAYLOAD_FORMAT_INVALID = 0x99
    RETAIN_NOT_SUPPORTED = 0x9A
    QOS_NOT_SUPPORTED = 0x9B
    USE_ANOTHER_SERVER = 0x9C
    SERVER_MOVED = 0x9D
    SHARED_SUBSCRIPTIONS_NOT_SUPPORTED = 0x9E
    CONNECTION_RATE_EXCEEDED = 0x9F
    MAXIMUM_CONNECT_TIME = 0xA0
    SUBSCRIPTION_IDENTIFIERS_NOT_SUPPORTED = 0xA1
    WILDCARD_SUBSCRIPTIONS_NOT_SUPPORTED = 0xA2


FIRST_FAILURE = 0x80
#: Version 3.1.1 has return codes of its own in a CONNACK. These reasons mean the same.
RETURN_CODES: dict[int, int] = {
    Reason.SUCCESS: 0,
    Reason.UNSUPPORTED_PROTOCOL_VERSION: 1,
    Reason.CLIENT_IDENTIFIER_NOT_VALID: 2,
    Reason.SERVER_UNAVAILABLE: 3,
    Reason.BAD_USER_NAME_OR_PASSWORD: 4,
    Reason.NOT_AUTHORIZED: 5,
}


def reason_name(reason: int) -> str:
    """Such as `quota_exceeded`."""
    return Reason(reason).name.lower()


class Violation(Exception):
    """The peer broke the protocol. `reason` is what a version 5 peer is told."""

    def __init__(self, what: str, reason: Reason = Reason.MALFORMED_PACKET) -> None:
        super().__init__(what)
        self.reason = reason


class NotMqtt(Violation):
    """The peer speaks another protocol."""


class ControlPacket(Struct, gc=False):
    """The base of MQTT's control packets, as they are after decoding or before encoding."""

    #: The packet type: the upper half of its first byte.
    kind: ClassVar[int]


class Publish(ControlPacket):
    """A message, also as a will and while a broker keeps it."""

    kind = 3

    topic: str
    payload: bytes = b""
    qos: int = 0
    retain: bool = False
    #: None when there are none, which spares the hot paths a dictionary.
    properties: Properties | None = None
    packet_id: int = 0
    duplicate: bool = False


class Connect(ControlPacket):
    """A client's first packet: its version, its id, its login and its will."""

    kind = 1

    version: int
    client_id: str
    clean: bool = True
    keep_alive_s: int = 0
    username: str | None = None
    password: bytes | None = None
    will: Publish | None = None
    properties: Properties = {}


class Connack(ControlPacket):
    """The broker's answer to CONNECT. A `reason` of 0 accepts the client."""

    kind = 2

    reason: int = 0
    session_present: bool = False
    properties: Properties = {}


class Ack(ControlPacket):
    """One of the four packets that acknowledge a message."""

    packet_id: int
    reason: int = 0
    properties: Properties | None = None


class Puback(Ack):
    """Acknowledges a message at QoS 1, which completes its delivery."""

    kind = 4


class Pubrec(Ack):
    """The first acknowledgement at QoS 2: the receiver has the message."""

    kind = 5


class Pubrel(Ack):
    """The sender's answer to PUBREC at QoS 2: it will not send the message again."""

    kind = 6


class Pubcomp(Ack):
    """The receiver's answer to PUBREL, which completes a delivery at QoS 2."""

    kind = 7


class Filter(Struct, gc=False):
    """One topic filter of a SUBSCRIBE, with its options."""

    text: str
    qos: int = 0
    no_local: bool = False
    retain_as_published: bool = False
    #: Retained messages are sent: 0 always, 1 for a new subscription, 2 never.
    retain_handling: int = 0


class Subscribe(ControlPacket):
    """Asks the broker for the messages whose topics match these filters."""

    kind = 8

    packet_id: int
    filters: list[Filter]
    properties: Properties = {}


class Suback(ControlPacket):
    """The broker's answer to SUBSCRIBE, which grants or refuses each filter."""

    kind = 9

    packet_id: int
    #: For each filter, the QoS that was granted or the reason for its refusal.
    reasons: list[int]
    properties: Properties = {}


class Unsubscribe(ControlPacket):
    """Asks the broker to end the subscriptions that have these filters."""

    kind = 10

    packet_id: int
    filters: list[str]
    properties: Properties = {}


class Unsuback(ControlPacket):
    """The broker's answer to UNSUBSCRIBE. Only version 5 gives a reason for each filter."""

    kind = 11

    packet_id: int
    reasons: list[int] = []
    properties: Properties = {}


class Pingreq(ControlPacket):
    """Keeps a client's connection alive, and asks the broker for a sign of life."""

    kind = 12


class Pingresp(ControlPacket):
    """The broker's answer to PINGREQ, which shows that it is still there."""

    kind = 13


class Disconnect(ControlPacket):
    """Announces the end of a connection. In version 5 the broker may send it too."""

    kind = 14

    reason: int = 0
    properties: Properties = {}


ACKS: dict[int, type[Ack]] = {each.kind: each for each in (Puback, Pubrec, Pubrel, Pubcomp)}
