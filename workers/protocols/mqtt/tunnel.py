"""MQTT over WebSocket: a stream of bytes carried in binary frames, at either end. No I/O."""

from collections.abc import Callable

from websockets.client import ClientProtocol
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from signallab.protocols.mqtt.packets import NotMqtt, Violation

_SUBPROTOCOLS = [Subprotocol("mqtt")]


class Tunnel:
    """The client's end if it has a `url`, else the server's. `write` gets the bytes to send."""

    def __init__(self, write: Callable[[bytes], object], max_size: int, url: str = "") -> None:
        #: Whether the peer has closed it, so that the connection should be closed too.
        self.has_ended = False
        self._write = write
        #: What was sent before the handshake was over.
        self._early = b""
        self._protocol: ClientProtocol | ServerProtocol
        if url:
            self._protocol = ClientProtocol(
                parse_uri(url), subprotocols=_SUBPROTOCOLS, max_size=max_size
            )
            self._protocol.send_request(self._protocol.connect())
            self._flush()
        else:
            self._protocol = ServerProtocol(subprotocols=_SUBPROTOCOLS, max_size=max_size)

    def send(self, data: bytes) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_binary(data)
            self._flush()
        elif self._protocol.state is State.CONNECTING:
            self._early += data

    def receive(self, data: bytes) -> bytes:
        """The MQTT bytes among what has arrived."""
        protocol, carried = self._protocol, []
        protocol.receive_data(data)
        for event in protocol.events_received():
            if isinstance(event, Request) and isinstance(protocol, ServerProtocol):
                protocol.send_response(protocol.accept(event))
            elif isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                raise Violation("MQTT must be sent in binary WebSocket frames")
            elif isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.CONT):
                carried.append(event.data)
        self._flush()
        failure = protocol.handshake_exc or protocol.parser_exc
        if failure:
            raise NotMqtt(f"WebSocket: {failure}")
        self.has_ended = protocol.close_rcvd is not None
        if self._early and protocol.state is State.OPEN:
            self.send(self._early)
            self._early = b""
        return b"".join(carried)

    def close(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            self._flush()

    def _flush(self) -> None:
        for data in self._protocol.data_to_send():
            if data:  # Empty data means "close the socket", which the owner does.
                self._write(data)
