"""WebSockets: one connection for each user and `ws_connect`, and the steps that use it."""

from collections import deque
from time import perf_counter
from typing import Any, cast

from msgspec import Struct
from websockets.asyncio.client import ClientConnection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State

from signallab.errors import LabError
from signallab.network.addresses import Address, parse_target, parse_url
from signallab.problems import problem
from signallab.protocols.ws.commands import WsConfig
from signallab.protocols.ws.nodes import WsClose, WsConnect, WsSend
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from signallab.text import cut
from workers.engine import payloads
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.context import Context
from workers.engine.driver import Driver
from workers.engine.endpoints import Endpoint, StreamEndpoint
from workers.engine.inbox import MAX_MESSAGES
from workers.engine.messages import Greetings, MessageChannel, Question, Test, takes_any
from workers.engine.outcomes import OK, RESET, SENT
from workers.engine.user import Outgoing, User
from workers.protocols.ws import client as ws

#: Each user keeps at most this much that no wait has taken yet. The oldest message goes first.
MAX_UNREAD_BYTES = 2**20


class Send(Question, gc=False):
    """Asks a channel to send one message."""

    opcode: Opcode


class Wait(Struct, gc=False):
    """Takes the first message that came after `since` and passes the test."""

    test: Test
    since: float


class Close(Struct, gc=False):
    """Asks a channel to close its WebSocket."""

    code: int
    reason: str


class WsAnswer(Answer):
    """A WebSocket message that ended a request."""

    def __init__(self, data: bytes, kind: str) -> None:
        super().__init__(OK, data)
        self.kind = kind


class WsEndpoint(Endpoint):
    """What the `ws_connect` with this id connects to, which may differ from user to user."""

    field = ("connection",)

    def __init__(self, context: Context, connection: str) -> None:
        super().__init__(context, connection)
        self._id = connection
        self._like = context.plan and context.plan.connection
        self._greetings = Greetings()
        self._destinations: list[Address] = []

    async def prepare(self) -> None:
        if self._like:
            await check_target(self._like, self.context)

    def destinations(self) -> list[Address]:
        return self._destinations

    async def connect(self, user: User) -> Channel:
        """In a journey only a `ws_connect` step connects. It leaves its node with the user."""
        node: Any = self._like or user.logins.pop(self, None)
        if node is None:
            raise LabError("ws.not_connected", connection=self._id)
        options, secrets = self.context.options, self.context.secrets
        opened, handshake = await ws.connect(WsConfig.of(node), options, load=True, secrets=secrets)
        self._destinations = [parse_target(handshake.peer)]
        self.observer.connected(handshake.ms / 1000)
        channel = WsChannel(self.context, opened, handshake.peer)
        await channel.take_early_messages(opened)
        if self._like:
            await self._greetings.wait_out(channel)
        return channel

    async def settle(self) -> None:
        await self._greetings.settle()


async def check_target(node: WsConnect, context: Context) -> None:
    """Resolve the node's URL within the fence, so that a bad target fails before the load."""
    address = parse_url(node.url, "ws", "wss")
    await StreamEndpoint(context, address, connect_to=node.connect_to).prepare()


class ConnectDriver(Driver):
    """Opens a user's WebSocket. Its latency is the handshake's."""

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000

    def endpoint_for(self, node: WsConnect) -> Endpoint:
        return self.context.shared(WsEndpoint, node.id)

    def depends_on_user(self) -> bool:
        return True

    def connects_early(self) -> bool:
        return False

    def build(self, user: User) -> Outgoing:
        assert self.endpoint
        node = user.logins[self.endpoint] = self.render(user.scope)
        if self.endpoint in user.channels:
            user.channels.pop(self.endpoint).release()
        return Outgoing(self.endpoint, None, node.url)

    def request_line(self, request: Outgoing) -> str:
        return f"GET {request.source}"


class _OnConnection(Driver):
    def endpoint_for(self, node: Any) -> Endpoint:
        return self.context.shared(WsEndpoint, node.connection)

    def keep_as(self, name: str, user: User, request: Outgoing, answer: Answer, ms: float) -> None:
        channel, test = user.channels[request.endpoint], request.message.test
        assert isinstance(channel, WsChannel) and isinstance(answer, WsAnswer)
        kept = payloads.view(answer.body, channel.peer, test(answer.body))
        kept |= {"kind": answer.kind, "json": payloads.json_of(kept["text"]), "ms": round(ms, 3)}
        user.keep(name, kept)


class SendDriver(_OnConnection):
    """Sends a ws_send node's messages.

    Without `reply`, a load of this node alone takes the next message for the answer, and a
    journey's step awaits none.
    """

    def prepare(self) -> None:
        reply, like = self.node.reply, self.context.plan and self.context.plan.connection
        timed_by = reply or like
        self.timeout_s = timed_by.timeout_ms / 1000 if timed_by else ws.SEND_S
        self.is_timed = timed_by is not None
        self.may_get_extras = like is not None

    def message(self, node: WsSend) -> Send:
        test: Test | None = takes_any if self.is_timed else None
        if node.reply:
            test = payload_matcher(node.reply.mode, node.reply.pattern)
        if node.binary:
            return Send(from_hex(node.text), test, Opcode.BINARY)
        return Send(node.text.encode(), test, Opcode.TEXT)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        if self.node.reply and not self.is_plain_load:
            self.keep_as(self.node.reply.variable, user, request, answer, answer.latency_ms)


class WaitDriver(_OnConnection):
    """Waits for a message on a user's WebSocket.

    Its latency runs from the user's latest request until the message came.
    """

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000

    def depends_on_user(self) -> bool:
        return True

    def build(self, user: User) -> Outgoing:
        assert self.endpoint
        node = self.render(user.scope)
        since = user.acted_at if node.since == "action" else 0
        wait = Wait(payload_matcher(node.mode, node.pattern), since)
        return Outgoing(self.endpoint, wait, user.acted_at)

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        user.acted_at = request.source  # Waiting is no action, so the next wait sees as much.
        self.keep_as(self.node.variable, user, request, answer, answer.latency_ms)

    def request_line(self, request: Outgoing) -> str:
        return f"{self.node.mode} {self.node.pattern}".strip()


class CloseDriver(_OnConnection):
    """Closes a user's WebSocket."""

    def prepare(self) -> None:
        self.is_timed = False

    def message(self, node: WsClose) -> Close:
        return Close(node.code, node.reason)


class WsChannel(MessageChannel):
    """Takes over from the library's connection, and goes on with its parser.

    In a journey it stays `is_open` after it has closed, so that it is not opened again unasked.
    """

    def __init__(self, context: Context, opened: ClientConnection, peer: str) -> None:
        super().__init__(context.observer)
        self.peer = peer
        self._in_journey = not context.is_plain_load
        self._protocol = opened.protocol
        self._parts: list[bytes] = []
        self._kind = "text"
        self._wait: Wait | None = None
        self._opened_at = perf_counter()
        #: When each message came that no wait has taken, its bytes and its kind.
        self._unread: deque[tuple[float, bytes, str]] = deque()
        self._unread_bytes = 0
        self._link: Any = cast(Any, opened.transport)
        self._link.set_protocol(self)
        self.is_open = self._in_journey or not self._link.is_closing()

    async def take_early_messages(self, opened: ClientConnection) -> None:
        """The library has read whatever came with the handshake's answer."""
        frames = opened.recv_messages.frames
        while len(frames):
            self._frames_received([await frames.get(block=False)])

    def send(self, message: Send | Wait | Close | None, waiter: Waiter) -> Answer | None:  # type: ignore[override]
        self._wait = None
        if message is None:
            return Answer(OK)
        if isinstance(message, Wait):
            return self._await(message, waiter)
        if isinstance(message, Close):
            self._say_goodbye(message.code, message.reason)
            return Answer(SENT)
        if not self._is_connected():
            return self._closed()
        # Each frame has a masking key of its own, as RFC 6455 demands.
        frame = Frame(message.opcode, message.data).serialize(mask=True)
        self._has_sent, self._test = True, message.test
        self._link.write(frame)
        if message.test is None and not self._link.get_write_buffer_size():
            return Answer(SENT)
        self.waiter = waiter
        return None

    def arrived(self) -> float:
        return perf_counter()

    def close(self) -> None:
        self.is_open = False
        self._link.abort()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def abandon(self, waiter: Waiter) -> None:
        if self._in_journey:  # As in a run, a wait that times out leaves the connection open.
            self.waiter = None
        else:
            super().abandon(waiter)

    def release(self) -> None:
        self.waiter, self.is_open = None, False
        self._say_goodbye(1000, "")

    def data_received(self, data: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        events = protocol.events_received()
        self._send_owed()
        if protocol.state is not State.OPEN and not self._in_journey:
            self.is_open = False
        self._frames_received(events)
        if protocol.state is not State.OPEN:
            self._link.close()
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open &= self._in_journey
        self.deliver(self._closed())

    def deliver(self, answer: Answer) -> None:
        if answer.outcome == OK and self._in_journey and not isinstance(answer, WsAnswer):
            answer = WsAnswer(answer.body, self._kind)
        super().deliver(answer)

    def unasked(self, message: bytes, *, looks_right: bool) -> None:
        if not self._in_journey:
            super().unasked(message, looks_right=looks_right)
            return
        self._unread.append((perf_counter(), message, self._kind))
        self._unread_bytes += len(message)
        while len(self._unread) > MAX_MESSAGES or (
            self._unread_bytes > MAX_UNREAD_BYTES and len(self._unread) > 1
        ):
            self._unread_bytes -= len(self._unread.popleft()[1])
            self.observer.unsolicited(is_ambiguous=False)

    def _frames_received(self, events: list[Any]) -> None:
        messages = []
        for frame in events:
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                if frame.opcode is not Opcode.CONT:
                    self._kind = "text" if frame.opcode is Opcode.TEXT else "binary"
                self._parts.append(bytes(frame.data))
                if frame.fin:
                    messages.append(b"".join(self._parts))
                    self._parts.clear()
        self.messages_received(messages)
        if self._wait and self.waiter and messages:
            answer = self._take(self._wait)
            if answer:
                self.deliver(answer)

    def _await(self, wait: Wait, waiter: Waiter) -> Answer | None:
        self._test = None
        answer = self._take(wait)
        if answer is None and self._is_connected():
            self._wait, self.waiter = wait, waiter
            return None
        return answer or self._closed()

    def _take(self, wait: Wait) -> Answer | None:
        for unread in self._unread:
            at, message, kind = unread
            if at >= wait.since and wait.test(message) is not None:
                self._unread.remove(unread)
                self._unread_bytes -= len(message)
                answer = WsAnswer(message, kind)
                answer.began, answer.ended = max(wait.since, min(at, self._opened_at)), at
                return answer
        return None

    def _is_connected(self) -> bool:
        return self._protocol.state is State.OPEN and not self._link.is_closing()

    def _closed(self) -> Answer:
        theirs = self._protocol.close_rcvd
        code, reason = (int(theirs.code), cut(theirs.reason)) if theirs else (1006, "")
        error = problem("ws.closed", url=self.peer, close_code=code, detail=reason or None)
        return Answer(RESET, error=error)

    def _say_goodbye(self, code: int, reason: str) -> None:
        if self._is_connected():
            self._protocol.send_close(code, reason)
            self._send_owed()
        self._link.close()

    def _send_owed(self) -> None:
        """Pongs and the closing handshake."""
        owed = self._protocol.data_to_send()
        if owed and not self._link.is_closing():
            self._link.write(b"".join(owed))


DRIVERS = {
    "ws_connect": ConnectDriver,
    "ws_send": SendDriver,
    "wait_ws": WaitDriver,
    "ws_close": CloseDriver,
}
