"""Finds each connection's protocol, and the messages that each of its packets completes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from signallab.documents.relays import DIRECTIONS
from signallab.protocols.decoding import CapturedMessage, Decoder, Undecodable
from signallab.protocols.http.traffic import HttpDecoder
from signallab.protocols.mqtt.packets import V5, V311
from signallab.protocols.mqtt.traffic import MqttDecoder
from signallab.protocols.osc.traffic import OscDecoder
from signallab.results.packets import Capture, Packet

#: How a client begins in each protocol.
_OPENINGS = {
    "http": re.compile(rb"[A-Z]{3,9} (/|\* |https?:|[\w.-]+:\d)"),
    "mqtt": re.compile(rb"(?s)\x10.{1,4}\x00\x04MQTT"),
    "osc": re.compile(rb"(?s)(\x00...|\xc0)?(/|#bundle)"),
}


class Decoded(NamedTuple):
    """What one packet held. Without a protocol, it could not be read."""

    protocol: str | None
    messages: list[CapturedMessage]
    #: Whether a message goes on in a later packet.
    is_mid_message: bool = False


UNREAD = Decoded(None, [])


def decode(capture: Capture, protocol: str) -> Iterator[tuple[Packet, Decoded]]:
    """Each packet with what it held, read as `protocol`, which may be `auto`."""
    conversations: dict[int, _Conversation] = {}
    for packet in capture.packets:
        number = packet.connection
        if number not in conversations:
            decoder = _decoder(capture.protocol, capture.openings[number], protocol)
            conversations[number] = _Conversation(decoder, packet)
        yield packet, conversations[number].read(packet)


class _Conversation:
    """One connection's packets, fed in order from the first that the ring still has."""

    def __init__(self, decoder: Decoder | None, first: Packet) -> None:
        self._decoder = decoder
        #: The directions in which the next packet may begin in the middle of a message.
        self._lost = {direction for direction in DIRECTIONS if getattr(first, direction)}

    def read(self, packet: Packet) -> Decoded:
        decoder, direction = self._decoder, packet.direction
        if decoder is None:
            return UNREAD
        if packet.event:
            # A reset, or an end that the relay made, ends both directions.
            ended = DIRECTIONS if packet.event == "reset" or packet.faults else (direction,)
            return Decoded(decoder.protocol, [last for each in ended for last in decoder.end(each)])
        try:
            messages = decoder.feed(direction, packet.data)
            if direction in self._lost and not messages:
                raise Undecodable
        except Undecodable:
            decoder.restart(direction)
            self._lost.add(direction)
            return UNREAD
        self._lost.discard(direction)
        return Decoded(decoder.protocol, messages, decoder.is_mid_message(direction))


def _decoder(transport: str, opening: bytes, protocol: str) -> Decoder | None:
    if transport == "udp":
        return OscDecoder("udp") if protocol in ("auto", "osc") else None
    if protocol == "auto":
        protocol = next((name for name, form in _OPENINGS.items() if form.match(opening)), "")
    if protocol == "http":
        return HttpDecoder()
    if protocol == "mqtt":
        return MqttDecoder(V5 if b"MQTT\x05" in opening else V311)
    if protocol == "osc":
        return OscDecoder("tcp-length" if opening.startswith(b"\0") else "tcp-slip")
    return None
