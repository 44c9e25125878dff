"""WebSockets: one connection for each user and `ws_connect`, and the steps that use it."""

from collections import deque
from time import perf_counter
from typing import Any, TypeVar

from msgspec import Struct
from websockets.asyncio.client import ClientConnection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State

from signallab.errors import LabError
from signallab.network.addresses import parse_url
from signallab.problems import problem
from signallab.protocols.ws.commands import WsConfig
from signallab.protocols.ws.nodes import WaitWs, WsClose, WsConnect, WsSend
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from signallab.text import cut
from workers.load.answers import OK, RESET, SENT, Answer
from workers.load.channel import Channel, Waiter
from workers.load.driver import Driver, Endpoint, Outgoing, StreamEndpoint
from workers.load.messages import Greetings, MessageChannel, Question, Test, takes_any
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols import payloads, ws
from workers.protocols.inbox import MAX_MESSAGES

#: Each user keeps at most this much that no wait has taken yet. The oldest message goes first.
MAX_UNREAD_BYTES = 2**20

N = TypeVar("N", WsSend, WaitWs, WsClose)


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


class WsAnswer(Answer, gc=False):
    """A WebSocket message that ended a request."""

    kind: str = "text"


class WsEndpoint(Endpoint):
    """What the `ws_connect` with this id connects to, which may differ from user to user."""

    field = ("connection",)

    def __init__(self, setting: Setting, connection: str) -> None:
        super().__init__(setting)
        self._id = connection
        self._like = setting.plan.connection
        self._greetings = Greetings()

    async def prepare(self) -> None:
        if self._like:
            await check_target(self._like, self.setting)

    async def connect(self, user: User) -> Channel:
        """In a journey only a `ws_connect` step connects. It leaves its node with the user."""
        node = self._like or user.state.pop(self, None)
        if node is None:
            raise LabError("ws.not_connected", connection=self._id)
        options, secrets = self.setting.options, self.setting.plan.secrets.values()
        opened, handshake = await ws.connect(WsConfig.of(node), options, load=True, secrets=secrets)
        self.recorder.connected(handshake.ms / 1000)
        channel = WsChannel(self.setting, opened, handshake.peer)
        await channel.take_early_messages(opened)
        if self._like:
            await self._greetings.wait_out(channel)
        return channel

    async def settle(self) -> None:
        await self._greetings.settle()


async def check_target(node: WsConnect, setting: Setting) -> None:
    """Resolve the node's URL within the fence, so that a bad target fails before the load."""
    address = parse_url(node.url, "ws", "wss")
    await StreamEndpoint(setting, address, connect_to=node.connect_to).prepare()


class ConnectDriver(Driver[WsConnect]):
    """Opens a user's WebSocket. Its latency is the handshake's."""

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000

    def endpoint_for(self, node: WsConnect) -> Endpoint:
        return self.setting.shared(WsEndpoint, node.id)

    def depends_on_user(self) -> bool:
        return True

    def connects_early(self) -> bool:
        return False

    def build(self, user: User) -> Outgoing:
        assert self.endpoint
        node = user.state[self.endpoint] = self.render(user.scope)
        if self.endpoint in user.channels:
            user.channels.pop(self.endpoint).release()
        return Outgoing(self.endpoint, None, node.url)

    def request_line(self, request: Outgoing) -> str:
        return f"GET {request.source}"


class _OnConnection(Driver[N]):
    def endpoint_for(self, node: N) -> Endpoint:
        return self.setting.shared(WsEndpoint, node.connection)

    def keep_as(self, name: str, user: User, request: Outgoing, answer: Answer, ms: float) -> None:
        channel, test = user.channels[request.endpoint], request.message.test
        assert isinstance(channel, WsChannel) and isinstance(answer, WsAnswer)
        kept = payloads.view(answer.body, channel.peer, test(answer.body))
        kept |= {"kind": answer.kind, "json": payloads.json_of(kept["text"]), "ms": round(ms, 3)}
        user.scope.variables[name] = kept


class SendDriver(_OnConnection[WsSend]):
    """Sends a ws_send node's messages.

    Without `reply`, a load of this node alone takes the next message for the answer, and a
    journey's step awaits none.
    """

    def prepare(self) -> None:
        reply, like = self.node.reply, self.plan.connection
        timed_by = reply or like
        self.timeout_s = timed_by.timeout_ms / 1000 if timed_by else ws.SEND_S
        self.is_timed = timed_by is not None
        self.may_get_extras = like is not None
        self.reads_answers = self.plan.is_journey and reply is not None

    def message(self, node: WsSend) -> Send:
        test: Test | None = takes_any if self.is_timed else None
        if node.reply:
            test = payload_matcher(node.reply.mode, node.reply.pattern)
        if node.binary:
            return Send(from_hex(node.text), test, Opcode.BINARY)
        return Send(node.text.encode(), test, Opcode.TEXT)

    def keep(self, user: User, request: Outgoing, answer: Answer, took_s: float) -> None:
        if self.node.reply and self.plan.is_journey:
            self.keep_as(self.node.reply.variable, user, request, answer, took_s * 1000)


class WaitDriver(_OnConnection[WaitWs]):
    """Waits for a message on a user's WebSocket.

    Its latency runs from the user's latest request until the message came.
    """

    def prepare(self) -> None:
        self.timeout_s = self.node.timeout_ms / 1000
        self.reads_answers = True

    def depends_on_user(self) -> bool:
        return True

    def build(self, user: User) -> Outgoing:
        assert self.endpoint
        node = self.render(user.scope)
        since = user.acted_at if node.since == "action" else 0
        wait = Wait(payload_matcher(node.mode, node.pattern), since)
        return Outgoing(self.endpoint, wait, user.acted_at)

    def keep(self, user: User, request: Outgoing, answer: Answer, took_s: float) -> None:
        user.acted_at = request.source  # Waiting is no action, so the next wait sees as much.
        self.keep_as(self.node.variable, user, request, answer, took_s * 1000)

    def request_line(self, request: Outgoing) -> str:
        return f"{self.node.mode} {self.node.pattern}".strip()


class CloseDriver(_OnConnection[WsClose]):
    """Closes a user's WebSocket."""

    def prepare(self) -> None:
        self.is_timed = False

    def message(self, node: WsClose) -> Close:
        return Close(node.code, node.reason)


class WsChannel(MessageChannel):
    """Takes over from the library's connection, and goes on with its parser.

    In a journey it stays `is_open` after it has closed, so that it is not opened again unasked.
    """

    def __init__(self, setting: Setting, opened: ClientConnection, peer: str) -> None:
        super().__init__(setting.recorder)
        self.peer = peer
        self._in_journey = setting.plan.is_journey
        self._protocol = opened.protocol
        self._parts: list[bytes] = []
        self._kind = "text"
        self._wait: Wait | None = None
        self._opened_at = perf_counter()
        #: When each message came that no wait has taken, its bytes and its kind.
        self._unread: deque[tuple[float, bytes, str]] = deque()
        self._unread_bytes = 0
        self.take_over(opened.transport)
        self.is_open |= self._in_journey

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
        return super().send(Question(frame, message.test), waiter)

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
            self.transport.close()
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open &= self._in_journey
        self.deliver(self._closed())

    def deliver(self, answer: Answer) -> None:
        if answer.outcome == OK and self._in_journey and not isinstance(answer, WsAnswer):
            answer = WsAnswer(OK, answer.body, answer.size, kind=self._kind)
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
            self.recorder.unsolicited(is_ambiguous=False)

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
                span = max(wait.since, min(at, self._opened_at)), at
                return WsAnswer(OK, message, len(message), notable=True, span=span, kind=kind)
        return None

    def _is_connected(self) -> bool:
        return self._protocol.state is State.OPEN and not self.transport.is_closing()

    def _closed(self) -> Answer:
        theirs = self._protocol.close_rcvd
        code, reason = (int(theirs.code), cut(theirs.reason)) if theirs else (1006, "")
        error = problem("ws.closed", url=self.peer, close_code=code, detail=reason or None)
        return Answer(RESET, error=error)

    def _say_goodbye(self, code: int, reason: str) -> None:
        if self._is_connected():
            self._protocol.send_close(code, reason)
            self._send_owed()
        self.transport.close()

    def _send_owed(self) -> None:
        """Pongs and the closing handshake."""
        owed = self._protocol.data_to_send()
        if owed and not self.transport.is_closing():
            self.write(b"".join(owed))


DRIVERS = {
    "ws_connect": ConnectDriver,
    "ws_send": SendDriver,
    "wait_ws": WaitDriver,
    "ws_close": CloseDriver,
}
