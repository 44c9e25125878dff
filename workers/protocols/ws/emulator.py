"""The WebSocket server. The websockets library speaks the protocol, and does no I/O here."""

import asyncio
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from websockets import http11
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from signallab.documents.messages import HexPayload
from signallab.problems import problem
from signallab.protocols.ws.emulator import WsEmulator
from signallab.text import cut
from workers.emulators.context import Render
from workers.emulators.dialogues import MAX_UNREAD, Dialogue, DialogueService
from workers.emulators.exchanges import RawExchange, WordedExchange
from workers.emulators.payloads import payload_renderer
from workers.protocols.http.emulator import requests

MAX_MESSAGE = 2**20
#: The time-out of the opening handshake, and of the client's part of the closing one.
PATIENCE_S = 10
#: A client's mistakes are recorded in its exchange, and must not also fill the job's log.
_QUIET = logging.Logger("signallab.ws", logging.CRITICAL)


class _Binary(bytes):
    """A message that was written as hex, and so goes in a binary frame."""


class WsService(DialogueService):
    """The WebSocket emulator, which takes a client on any path."""

    document: WsEmulator

    def connection(self) -> asyncio.Protocol:
        return WsConnection(self)

    def renderer(self, send: Any) -> Render:
        render = payload_renderer(send)
        return (lambda scope: _Binary(render(scope))) if isinstance(send, HexPayload) else render

    def show(self, exchange: RawExchange) -> WordedExchange:
        worded = super().show(exchange)
        handshake = exchange.request[2] if len(exchange.request) > 2 else {}
        return worded._replace(data=worded.data | handshake)

    def subprotocol(self, offered: Sequence[Subprotocol]) -> Subprotocol | None:
        """The document's first subprotocol that the client offers, or the client's first."""
        wanted = self.document.protocols or offered
        return next((Subprotocol(each) for each in wanted if each in offered), None)


class WsConnection(Dialogue):
    """One client: its handshake, and then its messages as a dialogue."""

    def __init__(self, service: WsService) -> None:
        super().__init__(service)
        self._ws = ServerProtocol(
            select_subprotocol=lambda _, offered: service.subprotocol(offered),
            max_size=MAX_MESSAGE,
            logger=_QUIET,
        )
        #: `path`, `query` and `headers`, once the connection is open.
        self._handshake: dict[str, Any] = {}
        self._message = bytearray()
        self._has_failed = self._has_said_goodbye = False
        self._timer = service.loop.call_later(PATIENCE_S, self.reset)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._ws.receive_data(data)
        for event in self._ws.events_received():
            if isinstance(event, http11.Request):
                self._shake_hands(event)
            elif isinstance(event, Frame) and event.opcode <= Opcode.BINARY:
                self._message += event.data
                if event.fin:
                    self._take_message()
        error = self._ws.handshake_exc or self._ws.parser_exc
        if error and not self._has_failed:
            self._has_failed = True
            detail = cut(str(error)).encode(errors="backslashreplace").decode()
            self.service.fail(self.peer, problem("emulator.request_invalid", detail=detail))
        self._flush()
        if self.transport.get_write_buffer_size() > MAX_UNREAD:  # Each ping is owed a pong.
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        super().eof_received()
        return False  # A WebSocket cannot stay half open.

    def say(self, message: bytes) -> None:
        if self._ws.state is not State.OPEN:
            return
        # A text frame must be UTF-8, which the echo of a binary message may not be.
        if isinstance(message, _Binary) or message.decode(errors="ignore").encode() != message:
            self._ws.send_binary(message)
        else:
            self._ws.send_text(message)
        self._flush()

    def end(self, exchange: RawExchange) -> None:
        if self._ws.state is State.OPEN:
            self._ws.send_close(CloseCode.NORMAL_CLOSURE)
            self._flush()
            self._timer = self.service.loop.call_later(PATIENCE_S, self.reset)
        self.service.listeners.pop(self.peer, None)
        self._has_said_goodbye = True
        self.holds += 1
        self.backlog.clear()
        self.transport.resume_reading()

    def _take_message(self) -> None:
        message, self._message = bytes(self._message), bytearray()
        if not self._has_said_goodbye:
            self.take((message, self.peer, self._handshake))

    def _shake_hands(self, request: http11.Request) -> None:
        if self.service.outages.fault:
            self.service.turn_away(self.peer)
            self._ws.send_response(self._ws.reject(HTTPStatus.SERVICE_UNAVAILABLE, "unavailable\n"))
            return
        try:
            response = self._ws.accept(request)
        except UnicodeEncodeError:  # The library cannot quote a wrong header that is not ASCII.
            response = self._ws.reject(HTTPStatus.BAD_REQUEST, "invalid handshake\n")
        self._ws.send_response(response)
        if self._ws.state is State.OPEN:
            self._timer.cancel()
            headers = [
                (name.encode(), value.encode(errors="surrogateescape"))
                for name, value in request.headers.raw_items()
            ]
            target = request.path.encode(errors="surrogateescape")
            asked = requests.IncomingRequest(b"GET", target, headers, b"", self.peer)
            self._handshake = requests.view(asked, {}, ("path", "query", "headers"))
            self.begin(self._handshake)

    def _flush(self) -> None:
        for data in self._ws.data_to_send():
            if data:
                self.write(data)
            else:  # The library's sign that the connection is over.
                self.transport.close()


SERVICE = WsService
