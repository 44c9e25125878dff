"""Reads OSC from captured datagrams, or from a TCP connection."""

from signallab.documents.relays import DIRECTIONS, Direction
from signallab.errors import LabError
from signallab.protocols.decoding import CapturedMessage, Undecodable
from signallab.protocols.osc import codec as osc
from signallab.protocols.osc.parts import Transport


class OscDecoder:
    """Decodes each datagram alone, or a TCP stream by its framing."""

    protocol = "osc"

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        streams = () if transport == "udp" else DIRECTIONS
        self._framers = {direction: osc.stream_framer(transport) for direction in streams}

    def feed(self, direction: Direction, data: bytes) -> list[CapturedMessage]:
        try:
            packets = list(self._framers[direction].feed(data)) if self._framers else [data]
        except LabError as error:
            raise Undecodable from error
        messages: list[CapturedMessage] = []
        for packet in packets:
            decoded = osc.decode(packet)
            if decoded is None:
                raise Undecodable
            is_escaped = self._transport == "tcp-slip"
            messages += (
                CapturedMessage(str(each), each.typed(), is_encoded=is_escaped) for each in decoded
            )
        return messages

    def end(self, direction: Direction) -> list[CapturedMessage]:
        return []

    def is_mid_message(self, direction: Direction) -> bool:
        return bool(self._framers and self._framers[direction].rest)

    def restart(self, direction: Direction) -> None:
        if self._framers:
            self._framers[direction] = osc.stream_framer(self._transport)
