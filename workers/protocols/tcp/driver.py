"""TCP: a request is the payload, and `reply` says what its answer looks like and where it ends."""

from functools import partial
from typing import Any

from signallab.errors import located
from signallab.network.addresses import Address, parse_host
from signallab.problems import Problem, problem
from signallab.protocols.framing import framer
from signallab.protocols.tcp.nodes import Tcp
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from signallab.text import CUT
from workers.engine import payloads
from workers.engine.answers import Answer
from workers.engine.channel import Channel
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.driver import Driver
from workers.engine.endpoints import Endpoint, StreamEndpoint, packed, unpacked_tls
from workers.engine.inbox import summary
from workers.engine.messages import Greetings, Question, takes_any
from workers.engine.outcomes import TIMEOUT
from workers.engine.user import Outgoing, Tracer, User
from workers.network.routes import transport_error
from workers.protocols.tcp.channel import (
    ANSWER_S,
    StepChannel,
    TcpChannel,
    TcpTurn,
    leaves_unread,
)


class TcpDriver(Driver):
    """Builds a tcp node's messages.

    A load of this node alone keeps its connections, and by default an answer is a line.
    """

    endpoint_fields = ("host", "port", "tls")
    node: Tcp

    def prepare(self) -> None:
        node, self.may_get_extras = self.node, True
        self.sharing = "in_turn" if node.connection else None
        self.is_timed = self.is_plain_load or not leaves_unread(node)
        self.timeout_s = node.timeout_ms / 1000
        # A step that runs once gets a separate time-out for its answer, after it has written.
        if self.context.plan and node.reply:
            self.timeout_s = node.reply.timeout_ms / 1000
        elif self.context.plan and self.is_timed and not self.is_plain_load:
            self.timeout_s += ANSWER_S
        self._wrap = framer(node.framing).wrap

    def endpoint_for(self, node: Tcp) -> Endpoint:
        server = _server_of(node, self.context)
        if self.is_plain_load or not node.connection:
            return server
        return self.context.shared(NamedEndpoint, server.address, node.connection)

    def message(self, node: Tcp) -> Question | TcpTurn:
        data = from_hex(node.hex) if node.hex else node.payload.encode()
        if data and node.framing:
            with located(field="framing"):
                data = self._wrap(data)
        if not self.is_plain_load:
            return TcpTurn(node, data)
        test = payload_matcher(node.reply.mode, node.reply.pattern) if node.reply else takes_any
        return Question(data, test)

    def depends_on_user(self) -> bool:
        """Each request of a step has a `TcpTurn` of its own."""
        return not self.is_plain_load

    def connects_early(self) -> bool:
        return self.is_plain_load

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        if self.node.kept_as:
            user.keep(self.node.kept_as, _value_of(request.message, answer))

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        node, turn = self.node, request.message
        facts = {"count": len(turn.data), "target": request.endpoint.target}
        if answer.body or node.reply:
            tracer.note("step.tcp", facts | {"answer": summary(_value_of(turn, answer))})
            return
        tracer.note("step.sent", facts)
        if node.variable:
            tracer.warn(problem("tcp.no_answer", ms=round(ANSWER_S * 1000), name=node.variable))

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        turn, target = request.message, request.endpoint.target
        if answer.error:
            failure = answer.error
        elif turn.error:
            failure = transport_error(turn.error, target).problem
        elif not turn.search:
            return super().problem(request, answer)
        elif answer.outcome == TIMEOUT:
            facts = {"source": target, "ms": turn.node.reply.timeout_ms, "dropped": 0}
            failure = problem("wait.timeout", **facts, **turn.search.missed())
        else:
            failure = problem("tcp.closed", target=target, **turn.search.missed())
        return failure.at(field="reply" if turn.search else "host")


class TcpEndpoint(StreamEndpoint):
    """Opens connections to one TCP server."""

    field = ("host",)

    def __init__(self, context: Context, address: Address, tls: bytes) -> None:
        own = unpacked_tls(tls)
        super().__init__(context, address, secure=own is not None, tls=own)
        self._greetings = Greetings()

    async def connect(self, user: User) -> Channel:
        context, route = self.context, await self.route()
        if not (context.plan and isinstance(context.plan.node, Tcp)):
            return await open_channel(route, partial(StepChannel, context), context)
        make = partial(TcpChannel, self.observer, context.plan.node)
        channel = await open_channel(route, make, context)
        await self._greetings.wait_out(channel)
        return channel

    async def settle(self) -> None:
        await self._greetings.settle()


class NamedEndpoint(Endpoint):
    """A connection that steps share by its name. The step that opens it decides on TLS."""

    field = ("host",)

    def __init__(self, context: Context, address: Address, name: str) -> None:
        super().__init__(context, address)
        #: Without TLS until a step has opened it.
        self._server = context.shared(TcpEndpoint, address, packed(None))

    async def prepare(self) -> None:
        await self._server.prepare()

    def destinations(self) -> list[Address]:
        return self._server.destinations()

    async def try_to_connect(self, user: User) -> Channel | Answer:
        assert user.request
        self._server = _server_of(user.request.source, self.context)
        return await self._server.try_to_connect(user)


def _server_of(node: Tcp, context: Context) -> TcpEndpoint:
    return context.shared(TcpEndpoint, Address(parse_host(node.host), node.port), packed(node.tls))


def _value_of(turn: TcpTurn, answer: Answer) -> dict[str, Any]:
    """What a step's variable holds. Silence is an empty answer without `ms`."""
    value = payloads.view(answer.body, turn.peer, turn.search.match if turn.search else None)
    value["text"] += CUT * turn.is_cut
    return value | {"ms": answer.latency_ms if answer.body or turn.search else None}


DRIVERS = {"tcp": TcpDriver}
