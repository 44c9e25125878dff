"""TCP: a request is the payload, and `reply` says what its answer looks like and where it ends."""

import asyncio
import re
from time import perf_counter

from signallab.addresses import Address, parse_host
from signallab.documents.framing import Delimiter, Framing
from signallab.documents.nodes import Tcp
from signallab.documents.nodes.tcp import TcpReply
from signallab.errors import LabError
from signallab.framing import Framer, framer
from signallab.matching import payload_matcher
from signallab.text import from_hex
from workers.load.answers import FAILED, OK, SENT, Answer
from workers.load.channel import Channel, Waiter, open_channel
from workers.load.driver import Driver, Endpoint, Outgoing, StreamEndpoint, packed, unpacked_tls
from workers.load.messages import Greetings, MessageChannel, Question, takes_any
from workers.load.recorder import Recorder
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols import payloads
from workers.protocols.tcp import ANSWER_S, MAX_ANSWER

#: An answer that has not ended by this size has failed.
MAX_UNENDED = 2**20

_lines = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)").findall


class TcpQuestion(Question, gc=False):
    """`node` is rendered. It says how the answer ends, and whether the connection stays."""

    node: Tcp


class TcpDriver(Driver[Tcp]):
    """A load of this node alone keeps its connections, and by default an answer is a line."""

    endpoint_fields = ("host", "port", "tls")
    may_get_extras = True

    def prepare(self) -> None:
        node = self.node
        self.timeout_s = node.timeout_ms / 1000
        if node.reply:
            self.timeout_s = node.reply.timeout_ms / 1000
        elif self.plan.is_journey:
            self.timeout_s += ANSWER_S
        self.reads_answers = self.plan.is_journey and node.kept_as is not None
        self._wrap = framer(node.framing).wrap

    def endpoint_for(self, node: Tcp) -> Endpoint:
        address = Address(parse_host(node.host), node.port)
        return self.setting.shared(TcpEndpoint, address, node.connection, packed(node.tls))

    def message(self, node: Tcp) -> TcpQuestion:
        data = from_hex(node.hex) if node.hex else node.payload.encode()
        data = self._wrap(data) if data else data
        test = payload_matcher(node.reply.mode, node.reply.pattern) if node.reply else takes_any
        return TcpQuestion(data, test, node)

    def connects_early(self) -> bool:
        return not self.plan.is_journey

    def keep(self, user: User, request: Outgoing, answer: Answer, took_s: float) -> None:
        question: TcpQuestion = request.message
        if question.node.kept_as and question.test and isinstance(request.endpoint, TcpEndpoint):
            found = question.test(answer.body) if question.node.reply else None
            kept = payloads.view(answer.body, str(request.endpoint.address), found)
            ms = round(took_s * 1000, 3) if answer.body else None
            user.scope.variables[question.node.kept_as] = kept | {"ms": ms}


class TcpEndpoint(StreamEndpoint):
    """`connection` keeps apart the connections that a journey's steps have named."""

    field = ("host",)

    def __init__(self, setting: Setting, address: Address, connection: str, tls: bytes) -> None:
        own = unpacked_tls(tls)
        super().__init__(setting, address, secure=own is not None, tls=own)
        self._greetings = Greetings()

    async def connect(self, user: User) -> Channel:
        in_journey = self.setting.plan.is_journey
        node = self.setting.plan.node

        def make() -> TcpChannel:
            channel = TcpChannel(self.recorder, in_journey=in_journey)
            if isinstance(node, Tcp):
                channel.expect(node)  # So that a greeting is read as its answers are.
            return channel

        channel = await open_channel(await self.route(), make, self.recorder)
        if not in_journey:
            await self._greetings.wait_out(channel)
        return channel

    async def settle(self) -> None:
        await self._greetings.settle()


class TcpChannel(MessageChannel):
    def __init__(self, recorder: Recorder, *, in_journey: bool) -> None:
        super().__init__(recorder)
        self._in_journey = in_journey
        self._node: Tcp | None = None
        self._framer: Framer | None = None
        #: What has come of a message whose end is not marked by a framer.
        self._begun = b""
        self._after_return = False
        self._listening: asyncio.TimerHandle | None = None
        self._sent_at = self._heard_at = 0.0

    def expect(self, node: Tcp) -> None:
        """Read what comes from now on as this node's answers."""
        before, self._node = self._node, node
        if before is None or _ending(before) != _ending(node):
            framing, delimiter = _ending(node)
            self._framer = framer(framing, delimiter) if framing or delimiter != "none" else None

    def send(self, message: TcpQuestion, waiter: Waiter) -> Answer | None:  # type: ignore[override]
        if message.node is not self._node:
            self.expect(message.node)
        if self._begun:  # Such as a prompt, which no line end follows.
            self.unasked(self._begun, looks_right=False)
            self._begun = b""
        if self._in_journey and not message.node.reply:
            self._sent_at = perf_counter()
            self._listening = asyncio.get_running_loop().call_later(ANSWER_S, self._stop_listening)
        return super().send(message, waiter)

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        if self._listening:
            self._begun, self._heard_at = self._begun + data, perf_counter()
            if len(self._begun) > MAX_ANSWER:
                self._stop_listening()
            return
        try:
            self.messages_received(self._messages(data))
        except LabError as error:
            self.fail(Answer(FAILED, error=error.problem))
        if len(self._begun) > MAX_UNENDED:
            self.fail(Answer(FAILED, self._begun))

    def deliver(self, answer: Answer) -> None:
        waiter, node = self.waiter, self._node
        if self._listening:
            self._listening.cancel()
            self._listening = None
        if waiter and node and self._in_journey and (node.close or not node.connection):
            self.release()
        self.waiter = waiter
        super().deliver(answer)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._listening and (self._begun or exc is None):
            self.is_open = False
            self._stop_listening()
        super().connection_lost(exc)

    def _messages(self, data: bytes) -> list[bytes]:
        if self._framer:
            return list(self._framer.feed(data))
        if self._node and self._node.reply:  # It ends as soon as it matches.
            self._begun += data
            if self.waiter and self._test and self._test(self._begun) is None:
                return []
            whole, self._begun = self._begun, b""
            return [whole]
        if self._after_return:  # A CR LF may come in two parts.
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        data = self._begun + data
        ended = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._begun = data[ended:]
        lines: list[bytes] = _lines(data, 0, ended)
        return lines

    def _stop_listening(self) -> None:
        """A journey's step without `reply` takes what came within a short time, as it does once."""
        heard, self._begun = self._begun[:MAX_ANSWER], b""
        span = (self._sent_at, self._heard_at) if heard else None
        self.deliver(Answer(OK if heard else SENT, heard, len(heard), notable=True, span=span))


def _ending(node: Tcp) -> tuple[Framing | None, Delimiter]:
    reply = node.reply or TcpReply()
    return reply.framing or node.framing, reply.delimiter


DRIVER = TcpDriver
