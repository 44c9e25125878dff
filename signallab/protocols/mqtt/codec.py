"""Bytes to packets and back, for clients, loads, the broker and captures.

Messages and acknowledgements without properties are a hot path, and are handled here for both
versions. All other packets go to amqtt (`v311`) or mqtt5 (`v5`). Both libraries accept packets
that the standard forbids, so the rules that they leave out are checked here.
"""

from collections.abc import Iterator
from functools import cache
from typing import Protocol

from signallab.protocols.mqtt.packets import (
    ACKS,
    V5,
    V311,
    Ack,
    Connack,
    Connect,
    ControlPacket,
    Disconnect,
    NotMqtt,
    Pingreq,
    Pingresp,
    Publish,
    Pubrel,
    Reason,
    Subscribe,
    Unsubscribe,
    Violation,
)

_FLAGS = dict.fromkeys((Pubrel.kind, Subscribe.kind, Unsubscribe.kind), 0b0010)
_EMPTY: dict[int, type[ControlPacket]] = {
    each.kind: each for each in (Pingreq, Pingresp, Disconnect)
}
_BYTE = [bytes((value,)) for value in range(256)]
_PROTOCOL_NAME = b"\x00\x04MQTT"
_NAME_IN_3_1 = b"\x00\x06MQIsdp"
_WILL, _WILL_OPTIONS, _PASSWORD, _USERNAME, _RESERVED = 0x04, 0x38, 0x40, 0x80, 0x01


class VersionCodec(Protocol):
    """What the modules `v311` and `v5` offer."""

    def read(self, frame: bytes, body_at: int) -> ControlPacket: ...

    def write(self, packet: ControlPacket) -> bytes: ...


@cache
def library(version: int) -> VersionCodec:
    """The module for a version. It is imported on first use, because amqtt is slow to load."""
    if version == V5:
        from signallab.protocols.mqtt import v5

        return v5
    from signallab.protocols.mqtt import v311

    return v311


class PacketReader:
    """Reads one direction of a connection. A CONNECT sets `version`; otherwise the caller does.

    With `first`, a peer that speaks another protocol is found out at its first byte.
    """

    __slots__ = ("_first", "_needed", "_unread", "max_size", "version")

    def __init__(
        self, version: int = V311, max_size: int = 2**28, first: type[ControlPacket] | None = None
    ) -> None:
        self._first = first
        self.version = version
        self.max_size = max_size
        self._unread = bytearray()
        #: How long `_unread` must grow before it can hold a whole packet.
        self._needed = 0

    @property
    def is_mid_packet(self) -> bool:
        return bool(self._unread)

    def lone_puback(self, data: bytes) -> int:
        """The id if `data` is one plain PUBACK, as most of a publisher's reads are, or else 0."""
        if (
            len(data) == 4
            and data[0] == 0x40
            and data[1] == 2
            and not (self._unread or self._first)
        ):
            return data[2] << 8 | data[3]
        return 0

    def feed(self, data: bytes) -> Iterator[ControlPacket]:
        """The packets that `data` completes. After a `Violation` the reader is of no more use."""
        if self._first and data:
            if data[0] >> 4 != self._first.kind:
                raise NotMqtt(f"The first packet must be {self._first.__name__.upper()}")
            self._first = None
        if self._unread:
            self._unread += data
            if len(self._unread) < self._needed:
                return
            data = bytes(self._unread)
            self._unread.clear()
        start, size, self._needed = 0, len(data), 0
        while start + 1 < size:
            length, body_at = data[start + 1], start + 2
            if length > 127:
                length, body_at = _remaining_length(data, start + 1)
            end = body_at + length
            if end - start > self.max_size:
                raise Violation("The packet is too large", Reason.PACKET_TOO_LARGE)
            if end > size:
                self._needed = end - start
                break
            if data[start] >> 4 == Publish.kind:
                yield _read_publish(data, start, body_at, end, self.version)
            else:
                yield self._read(data[start:end], body_at - start)
            start = end
        if start < size:
            self._unread += data[start:]

    def _read(self, frame: bytes, body_at: int) -> ControlPacket:
        kind, length = frame[0] >> 4, len(frame) - body_at
        if frame[0] & 15 != _FLAGS.get(kind, 0):
            raise Violation(f"Wrong flags in a packet of type {kind}")
        packet: ControlPacket
        if length == 2 and kind in ACKS:
            packet = ACKS[kind](frame[-2] << 8 | frame[-1])
        elif length == 0 and kind in _EMPTY:
            packet = _EMPTY[kind]()
        elif length == 2 and kind == Connack.kind:
            # A broker that lacks version 5 refuses it in the form of 3.1.1.
            packet = library(V311).read(frame, body_at)
        elif kind == Connect.kind:
            self.version = _version_of(frame[body_at:])
            packet = library(self.version).read(frame, body_at)
        else:
            packet = library(self.version).read(frame, body_at)
        if getattr(packet, "packet_id", None) == 0:
            raise Violation("A packet id is 0", Reason.PROTOCOL_ERROR)
        return packet


def encode(packet: ControlPacket, version: int) -> bytes:
    """A packet's bytes. Version 3.1.1 leaves out properties and reasons."""
    if isinstance(packet, Publish):
        return encode_publish(packet, version)
    if isinstance(packet, Ack) and (version == V311 or not (packet.reason or packet.properties)):
        first = packet.kind << 4 | _FLAGS.get(packet.kind, 0)
        return (first << 24 | 2 << 16 | packet.packet_id).to_bytes(4)
    if isinstance(packet, Pingreq | Pingresp) or packet == Disconnect():
        return bytes((packet.kind << 4, 0))
    return library(version).write(packet)


def encode_publish(message: Publish, version: int) -> bytes:
    """As `encode`, for the hot paths."""
    if version == V5 and message.properties:
        return library(V5).write(message)
    topic, qos = message.topic.encode(), message.qos
    head = len(topic).to_bytes(2) + topic
    if qos:
        head += message.packet_id.to_bytes(2)
    if version == V5:
        head += b"\0"
    first = _BYTE[0x30 | message.duplicate << 3 | qos << 1 | message.retain]
    length = len(head) + len(message.payload)
    while length > 127:
        first += _BYTE[length & 127 | 128]
        length >>= 7
    return b"".join((first, _BYTE[length], head, message.payload))


def _remaining_length(data: bytes, at: int) -> tuple[int, int]:
    """The length, and where the body begins. For an incomplete length, that is past the data."""
    length = 0
    for place, byte in enumerate(data[at : at + 4]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return length, at + place + 1
    if len(data) >= at + 4:
        raise Violation("A packet's length has more than four bytes")
    return 0, len(data) + 1


def _read_publish(data: bytes, start: int, body_at: int, end: int, version: int) -> Publish:
    first, topic_at = data[start], body_at + 2
    qos = first >> 1 & 3
    topic_end = topic_at + int.from_bytes(data[body_at:topic_at])
    payload_at = topic_end + (2 if qos else 0) + (version == V5)
    if payload_at > end or qos == 3:
        raise Violation("A malformed PUBLISH")
    try:
        topic = data[topic_at:topic_end].decode()
    except UnicodeDecodeError:
        raise Violation("A topic is not UTF-8") from None
    if "+" in topic or "#" in topic or "\0" in topic:
        raise Violation("A topic has a wildcard or a null", Reason.TOPIC_NAME_INVALID)
    packet_id = data[topic_end] << 8 | data[topic_end + 1] if qos else 0
    if qos and not packet_id:
        raise Violation("A packet id is 0", Reason.PROTOCOL_ERROR)
    if version == V5 and data[payload_at - 1]:
        message = library(V5).read(data[start:end], body_at - start)
        assert isinstance(message, Publish)
        return message
    if not topic:
        raise Violation("A PUBLISH has no topic", Reason.PROTOCOL_ERROR)
    payload = data[payload_at:end]
    return Publish(topic, payload, qos, first & 1 == 1, None, packet_id, first & 8 == 8)


def _version_of(connect: bytes) -> int:
    """The version that the body of a CONNECT names. Its flags are checked too."""
    if not connect.startswith((_PROTOCOL_NAME, _NAME_IN_3_1)) or len(connect) < 10:
        raise Violation("A malformed CONNECT")
    version, flags = connect[6:8]
    if connect.startswith(_NAME_IN_3_1) or version not in (V311, V5):
        raise Violation("Only MQTT 3.1.1 and 5 are spoken", Reason.UNSUPPORTED_PROTOCOL_VERSION)
    if flags & _RESERVED or flags >> 3 & 3 == 3:
        raise Violation("A CONNECT has reserved flags")
    if flags & _WILL_OPTIONS and not flags & _WILL:
        raise Violation("A CONNECT has a will's QoS or retain flag, but no will")
    if version == V311 and flags & _PASSWORD and not flags & _USERNAME:
        raise Violation("A CONNECT has a password, but no user name")
    return version
