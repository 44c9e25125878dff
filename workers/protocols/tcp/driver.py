"""TCP: a request is the payload, and `reply` says what its answer looks like and where it ends."""

import asyncio
import re
from functools import partial
from time import perf_counter

from signallab.documents.framing import Delimiter, Framing
from signallab.errors import LabError
from signallab.network.addresses import Address, parse_host
from signallab.protocols.framing import Framer, framer
from signallab.protocols.tcp.nodes import Tcp, TcpReply
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from workers.engine import payloads
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.driver import Driver
from workers.engine.endpoints import Endpoint, StreamEndpoint, packed, unpacked_tls
from workers.engine.messages import Greetings, MessageChannel, Question, takes_any
from workers.engine.observer import Observer
from workers.engine.outcomes import FAILED, OK, RESET, SENT
from workers.engine.user import Outgoing, User
from workers.protocols.tcp.client import ANSWER_S, MAX_ANSWER, Search

#: An answer that has not ended by this size has failed.
MAX_UNENDED = 2**20

_lines = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)").findall


class TcpQuestion(Question, gc=False):
    """What a tcp node sends, together with the node.

    `node` is rendered. It says how the answer ends, and whether the connection stays.
    """

    node: Tcp


class TcpDriver(Driver):
    """Builds a tcp node's messages.

    A load of this node alone keeps its connections, and by default an answer is a line.
    """

    endpoint_fields = ("host", "port", "tls")
    node: Tcp

    def prepare(self) -> None:
        node, self.may_get_extras = self.node, True
        self.timeout_s = node.timeout_ms / 1000
        if node.reply:
            self.timeout_s = node.reply.timeout_ms / 1000
        elif not self.is_plain_load and _leaves_unread(node):
            self.is_timed = False
        elif not self.is_plain_load:
            self.timeout_s += ANSWER_S
        self._wrap = framer(node.framing).wrap

    def endpoint_for(self, node: Tcp) -> Endpoint:
        address = Address(parse_host(node.host), node.port)
        return self.context.shared(TcpEndpoint, address, node.connection, packed(node.tls))

    def message(self, node: Tcp) -> TcpQuestion:
        data = from_hex(node.hex) if node.hex else node.payload.encode()
        data = self._wrap(data) if data else data
        test = payload_matcher(node.reply.mode, node.reply.pattern) if node.reply else takes_any
        return TcpQuestion(data, test, node)

    def connects_early(self) -> bool:
        return self.is_plain_load

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        question: TcpQuestion = request.message
        if question.node.kept_as and question.test and isinstance(request.endpoint, TcpEndpoint):
            found = question.test(answer.body) if question.node.reply else None
            kept = payloads.view(answer.body, str(request.endpoint.address), found)
            ms = answer.latency_ms if answer.body else None
            user.keep(question.node.kept_as, kept | {"ms": ms})


class TcpEndpoint(StreamEndpoint):
    """Opens connections to one TCP server.

    `connection` keeps apart the connections that a journey's steps have named.
    """

    field = ("host",)

    def __init__(self, context: Context, address: Address, connection: str, tls: bytes) -> None:
        own = unpacked_tls(tls)
        super().__init__(context, address, secure=own is not None, tls=own)
        self._greetings = Greetings()

    async def connect(self, user: User) -> Channel:
        if not (self.context.plan and self.context.is_plain_load):
            step_channel = partial(StepChannel, self.observer)
            return await open_channel(await self.route(), step_channel, self.context)
        node = self.context.plan.node

        def make() -> TcpChannel:
            channel = TcpChannel(self.observer)
            if isinstance(node, Tcp):
                channel.expect(node)  # So that a greeting is read as its answers are.
            return channel

        channel = await open_channel(await self.route(), make, self.context)
        await self._greetings.wait_out(channel)
        return channel

    async def settle(self) -> None:
        await self._greetings.settle()


class TcpChannel(MessageChannel):
    """The connection of a load of one node, in which each request has one answer."""

    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self._node: Tcp | None = None
        self._framer: Framer | None = None
        #: What has come of a message whose end is not marked by a framer.
        self._begun = b""
        self._after_return = False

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
        return super().send(message, waiter)

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        try:
            self.messages_received(self._messages(data))
        except LabError as error:
            self.fail(Answer(FAILED, error=error.problem))
        if len(self._begun) > MAX_UNENDED:
            self.fail(Answer(FAILED, self._begun))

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


class StepChannel(Channel):
    """A journey's connection, which acts as when the step is run once.

    What a step leaves unread is there for the next, and so is the news that the peer has closed.
    """

    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self._unread = b""
        self._has_ended = False
        self._closes = False
        self._search: Search | None = None
        #: For a step without `reply`, which takes whatever comes within a short time.
        self._listening: asyncio.TimerHandle | None = None
        self._sent_at = self._heard_at = 0.0

    def send(self, message: TcpQuestion, waiter: Waiter) -> Answer | None:
        node = message.node
        if self._has_ended and message.data:
            self.close()
            return Answer(RESET)
        self._closes = node.close or not node.connection
        if _leaves_unread(node):
            sent = self.send_one_way(message.data, waiter) if message.data else Answer(SENT)
            return sent and self._ending_with(sent)
        if not self._has_ended:
            self.transport.write(message.data)
            self.transport.resume_reading()
        self._sent_at = self._heard_at = perf_counter()
        if node.reply:
            self._search = Search(node.reply, node.reply.framing or node.framing)
        else:
            self._listening = asyncio.get_running_loop().call_later(ANSWER_S, self._stop_listening)
        answer = self._look()
        if answer is None:
            self.waiter = waiter
        elif message.data and answer.outcome == OK:  # It was there before the question had left.
            self.observer.unsolicited(is_ambiguous=True)
        return answer and self._ending_with(answer)

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        self._unread += data
        if self._listening:
            self._heard_at = perf_counter()
        if self._search or self._listening:
            answer = self._look()
            if answer:
                self._finish(answer)
        elif len(self._unread) > MAX_UNENDED:
            self.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.waiter and not (self._search or self._listening):
            self._finish(Answer(SENT))

    def abandon(self, waiter: Waiter) -> None:
        self._ending_with(Answer(FAILED))
        self.waiter = None

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_ended = True
        if self.waiter and exc and not (self._listening and self._unread):
            self._finish(Answer(RESET))
        elif self.waiter:
            self._finish(self._look() or Answer(RESET))

    def _look(self) -> Answer | None:
        """The answer of the step under way, if what has arrived settles it."""
        search = self._search
        if search is None:
            is_over = self._listening and (self._has_ended or len(self._unread) > MAX_ANSWER)
            return self._heard() if is_over else None
        data, self._unread = self._unread, b""
        try:
            is_found = search.feed(data) or (self._has_ended and search.end())
        except LabError as error:
            return Answer(FAILED, error=error.problem)
        if not is_found:
            return Answer(RESET) if self._has_ended else None
        self._unread = search.unread()
        return Answer(OK, search.message)

    def _heard(self) -> Answer:
        heard, self._unread = self._unread[:MAX_ANSWER], self._unread[MAX_ANSWER:]
        answer = Answer(OK if heard else SENT, heard)
        if heard:
            answer.began, answer.ended = self._sent_at, self._heard_at
        return answer

    def _stop_listening(self) -> None:
        if self.waiter:
            self._finish(self._heard())

    def _finish(self, answer: Answer) -> None:
        waiter = self.waiter
        self._ending_with(answer)
        self.waiter = waiter
        self.deliver(answer)

    def _ending_with(self, answer: Answer) -> Answer:
        """Leave the connection as the end of a step with this answer leaves it."""
        if self._listening:
            self._listening.cancel()
        self._search = self._listening = None
        if answer.outcome not in (OK, SENT):
            self.close()
        elif self._closes:
            self.release()
        return answer


def _leaves_unread(node: Tcp) -> bool:
    """Whether a journey's step only writes, and leaves what answers to a later one."""
    return bool(node.connection) and not node.kept_as


def _ending(node: Tcp) -> tuple[Framing | None, Delimiter]:
    reply = node.reply or TcpReply()
    return reply.framing or node.framing, reply.delimiter


DRIVERS = {"tcp": TcpDriver}
