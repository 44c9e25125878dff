"""A WebSocket connection. The websockets library speaks the protocol, and does no I/O here."""

import asyncio

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import WebSocketURI

from signallab.documents.field_rules import MAX_WS_MESSAGE
from signallab.problems import Problem, problem
from signallab.protocols.ws.commands import WsClosed
from signallab.protocols.ws.nodes import WsConnect
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.channel import Waiter
from workers.engine.context import Context
from workers.engine.messages import MessageChannel, Question
from workers.engine.outcomes import RESET
from workers.engine.system import clock
from workers.protocols.http.requests import Header, Prepared
from workers.protocols.ws.keeping_alive import KeepAlive

#: A server that reads nothing is sent no more than this many automatic replies and pings.
MAX_UNSENT_FRAMES = 1000


class DataMessage(Question, gc=False):
    """A text or binary message to send."""

    opcode: Opcode


class WsChannel(MessageChannel):
    """A WebSocket in a load of one node, where each message has one answer.

    Steps use a subclass.
    """

    def __init__(self, context: Context, url: str, node: WsConnect) -> None:
        super().__init__(context.observer)
        self.url = url
        self.local = self.peer = ""
        self.opened_at = 0.0
        # Of the library's request only the upgrade's headers are sent, so this URI is never used.
        self.protocol = ClientProtocol(
            WebSocketURI(False, "", 80, "", ""),
            subprotocols=[Subprotocol(each) for each in node.protocols] or None,
            max_size=MAX_WS_MESSAGE,
        )
        self._response: Response | None = None
        self._has_responded = asyncio.Event()
        #: The frames of the message that is arriving.
        self._frames: list[Frame] = []
        self._keep_alive = KeepAlive(node, self._send_unasked)
        self._unsent_frames = 0

    async def shake_hands(self, request: Prepared) -> Response:
        """Give the server's answer, which may be a refusal, or raise what is wrong with it."""
        self.local, self.peer = self.transport.ends()
        upgrade = self.protocol.connect().headers
        del upgrade["Host"]
        headers = [Header(name.encode(), value.encode()) for name, value in upgrade.raw_items()]
        began = clock()
        self.transport.write(request.copy(request.headers + headers).as_http1())
        await self._has_responded.wait()
        self.setup_s += max(self.opened_at - began, 0)
        failure = self.protocol.handshake_exc
        if failure and (self._response is None or self._response.status_code == 101):
            raise failure
        assert self._response
        if self.is_connected():
            self._keep_alive.begin()
        return self._response

    def send(self, message: DataMessage, waiter: Waiter) -> Answer | None:  # type: ignore[override]
        """A hot path."""
        return super().send(Question(framed(message), message.test), waiter)

    def release(self) -> None:
        self.waiter, self.is_open = None, False
        self.say_goodbye()

    def say_goodbye(self, code: int = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        self._keep_alive.end()
        if self.is_connected():
            self.protocol.send_close(code, reason)
            self._send_owed()
        self.goodbye_sent()

    def goodbye_sent(self) -> None:
        self.transport.close()

    def is_connected(self) -> bool:
        return self.protocol.state is State.OPEN and not self.transport.is_closing()

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        protocol = self.protocol
        protocol.receive_data(data)
        messages, is_broken = self._messages()
        self._send_owed()
        messages = self._keep_alive.unanswered(messages)
        if is_broken or protocol.close_rcvd or protocol.parser_exc:
            self.transport.close()
            self.ended(messages)
        elif messages:
            self.received(messages)

    def connection_lost(self, exc: Exception | None) -> None:
        self.protocol.receive_eof()  # A refusal's body may end with the connection.
        self.ended(self._keep_alive.unanswered(self._messages()[0]))

    def received(self, messages: list[Frame]) -> None:
        """The whole messages of one read, each as one frame."""
        self.messages_received([bytes(each.data) for each in messages])

    def ended(self, last: list[Frame]) -> None:
        """Called with the last messages when the connection ends, possibly more than once."""
        self.is_open = False
        self.received(last)
        self.deliver(Answer(RESET, error=self.closed_problem()))

    def closed(self) -> WsClosed:
        """The close code and reason, and which side closed the connection."""
        theirs, ours = self.protocol.close_rcvd, self.protocol.close_sent
        lost = None if theirs else problem("transport.reset", target=self.peer)
        if theirs and (self.protocol.close_rcvd_then_sent or not ours):
            return WsClosed(int(theirs.code), theirs.reason, "server", None)
        if ours:
            return WsClosed(int(ours.code), ours.reason, "client", lost)
        return WsClosed(int(CloseCode.ABNORMAL_CLOSURE), "", "lost", lost)

    def closed_problem(self) -> Problem:
        closed, url = self.closed(), cut(self.url, 120)
        return problem("ws.closed", detail=closed.reason or None, url=url, close_code=closed.code)

    def _messages(self) -> tuple[list[Frame], bool]:
        """The messages that have become whole, and whether a text that is not UTF-8 follows."""
        messages: list[Frame] = []
        for event in self.protocol.events_received():
            if isinstance(event, Response):
                self._response, self.opened_at = event, self.arrived()
                self._has_responded.set()
            elif isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._frames.append(event)
                if event.fin and not self._add_whole(messages):
                    return messages, True
        if self.protocol.handshake_exc:
            self._has_responded.set()
        return messages, False

    def _add_whole(self, messages: list[Frame]) -> bool:
        frames, self._frames = self._frames, []
        whole = frames[0]
        if len(frames) > 1:
            whole = Frame(whole.opcode, b"".join(each.data for each in frames))
        try:
            if whole.opcode is Opcode.TEXT:
                str(whole.data, "utf-8")
        except UnicodeDecodeError as error:
            self.protocol.fail(CloseCode.INVALID_DATA, f"{error.reason} at position {error.start}")
            return False
        messages.append(whole)
        return True

    def _send_unasked(self, frame: Frame) -> None:
        if not self.is_connected():
            self._keep_alive.end()
            return
        self._unsent_frames = self._unsent_frames + 1 if self.transport.has_unsent() else 0
        if self._unsent_frames < MAX_UNSENT_FRAMES:
            self.transport.write(frame.serialize(mask=True))

    def _send_owed(self) -> None:
        """Write what the library has queued: pongs and the closing handshake."""
        self.transport.write(b"".join(self.protocol.data_to_send()))


def framed(message: DataMessage) -> bytes:
    """Each frame has a masking key of its own, as RFC 6455 demands."""
    return Frame(message.opcode, message.data).serialize(mask=True)
