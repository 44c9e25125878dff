"""Reads MQTT from a captured connection."""

from typing import Any

import msgspec

from signallab.documents.relays import DIRECTIONS, Direction
from signallab.protocols.decoding import CapturedMessage, Undecodable
from signallab.protocols.mqtt.codec import PacketReader
from signallab.protocols.mqtt.packets import (
    Connect,
    ControlPacket,
    Publish,
    Subscribe,
    Unsubscribe,
    Violation,
)


class MqttDecoder:
    """`version` is the protocol level of the connection's CONNECT."""

    protocol = "mqtt"

    def __init__(self, version: int) -> None:
        self._version = version
        self._readers = {direction: PacketReader(version) for direction in DIRECTIONS}

    def feed(self, direction: Direction, data: bytes) -> list[CapturedMessage]:
        try:
            return [_message(packet) for packet in self._readers[direction].feed(data)]
        except Violation as error:
            raise Undecodable from error

    def end(self, direction: Direction) -> list[CapturedMessage]:
        return []

    def is_mid_message(self, direction: Direction) -> bool:
        return self._readers[direction].is_mid_packet

    def restart(self, direction: Direction) -> None:
        self._readers[direction] = PacketReader(self._version)


def _message(packet: ControlPacket) -> CapturedMessage:
    kind = type(packet).__name__.upper()
    fields = {"type": kind} | msgspec.structs.asdict(packet)
    if not fields.get("properties"):
        fields.pop("properties", None)
    if isinstance(packet, Publish):
        del fields["payload"]
        return CapturedMessage(f"{kind} {packet.topic}", _as_json(fields), data=packet.payload)
    named = [str(fields.get("packet_id", ""))]
    if isinstance(packet, Connect):
        fields["password"] = packet.password is not None
        named = [packet.client_id]
    elif isinstance(packet, Subscribe):
        named = [each.text for each in packet.filters]
    elif isinstance(packet, Unsubscribe):
        named = packet.filters
    return CapturedMessage(" ".join((kind, *named)).strip(), _as_json(fields))


def _as_json(value: Any) -> Any:
    """Bytes become text, as a payload does."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    return [_as_json(each) for each in value] if isinstance(value, list | tuple) else value
